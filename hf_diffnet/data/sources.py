"""The one way in: from DATA, in any of its forms, to checked rows."""

import hashlib
import logging
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from ..errors import DataError
from ..files import StrPath
from . import limits
from .catalog import COLLECTIONS, collection, hub_records, not_found, parse_hub_name, split_files, split_name
from .cells import is_blank
from .decoding import STDIN, as_path, is_pipe, lines, open_raw, open_text, unpacked, unpacked_name
from .examples import Example, Story
from .formats import arriving_records, file_records, first_line, memory_records, opened_records
from .options import Columns, NoAnswers, ReadOptions
from .overlap import story_key
from .parsing import IN_MEMORY, NEEDS_ANSWERS, Need, flattened, parse_records
from .problems import Record, RowError
from .schemas import GIVEN_LABELS, LABELS_BESIDE, find_schema

if TYPE_CHECKING:
    from datasets import Dataset, Features

# A file, "-" for standard input, a named split or `hub:`.
# Or rows in memory: dicts, a `datasets.Dataset` or a pandas DataFrame.
Data = StrPath | Iterable[Any]

Part = tuple[Iterable[Record], str, ReadOptions]

ROW_BYTES = 340  # a dict and two lists, without their texts
logger = logging.getLogger(__name__)


def _is_hub(data: Data) -> bool:
    return isinstance(data, str) and data.startswith("hub:")


def comes_through_pipe(data: Data) -> bool:
    """Whether DATA is standard input or another pipe, which can be read only once."""
    return isinstance(data, str | os.PathLike) and is_pipe(as_path(data))


def _named_split(data: Data) -> tuple[str, str] | None:
    if not isinstance(data, str) or _is_hub(data) or os.path.exists(data):
        return None
    if data in COLLECTIONS:
        choices = " or ".join(f"{data}:{split}" for split in COLLECTIONS[data].splits)
        raise DataError(f"{data} needs a split: {choices}.")
    match = re.fullmatch(r"([\w.-]{2,}):(\w+)", data)
    return (match[1], split_name(match[1], match[2])) if match else None


def _label_file(data: Data, options: ReadOptions) -> tuple[Path, str] | None:
    """The file of DATA's answers, if there is one, and the column that stands for it."""
    if isinstance(options, NoAnswers):
        return None
    given = options.labels
    if isinstance(given, Mapping):
        given = {_source_name(name): path for name, path in given.items()}.get(_source_name(data))
    elif _named_split(data):
        given = None
    if given is not None:
        return as_path(given), GIVEN_LABELS
    if not isinstance(data, str | os.PathLike):
        return None
    path = as_path(data)
    beside = path.parent / (Path(unpacked_name(path.name)).stem + LABELS_BESIDE)
    return (beside, LABELS_BESIDE) if os.path.isfile(beside) else None


def _answer_lines(path: Path) -> Iterator[str]:
    with open_raw(path) as raw, unpacked(raw, path) as file, open_text(file, str(path)) as text:
        yield from filter(None, map(str.strip, lines(text, str(path))))


def _lacks_answers(record: Record, options: ReadOptions) -> bool:
    with suppress(RowError):  # the parser reports it
        if not isinstance(record.values, RowError):
            schema = find_schema(list(record.values), options)
            return not (schema.label or schema.right)
    return False


def _with_labels(
    records: Iterator[Record], source: str, options: ReadOptions, path: Path, column: str
) -> Iterator[Record]:
    """The records, each with its answer in `column`. A file that was only found beside them yields to their own."""
    first = list(islice(records, 1))
    records = chain(first, records)
    if column == LABELS_BESIDE and not any(_lacks_answers(record, options) for record in first):
        yield from records
        return
    answers = _answer_lines(path)
    rows = found = 0
    for place, values in records:
        if not isinstance(values, RowError) and all(map(is_blank, values.values())):
            continue
        answer = next(answers, None)
        rows, found = rows + 1, found + (answer is not None)
        if answer is not None:
            yield Record(place, values if isinstance(values, RowError) else {**values, column: answer})
    found += sum(1 for _ in answers)
    if found != rows:
        raise DataError(f"{path} has {found:,} answers, but {source} has {rows:,} rows. Each row needs one line.")


def input_files(data: Data, options: ReadOptions | None = None) -> list[Path]:
    """The local files behind DATA, with the file of its answers."""
    options = options or ReadOptions()
    labels = _label_file(data, options)
    return [path for path in _row_files(data, options) + ([labels[0]] if labels else []) if path is not STDIN]


def _row_files(data: Data, options: ReadOptions) -> list[Path]:
    if not isinstance(data, str | os.PathLike):
        return []
    if _is_hub(data):
        folder = Path(parse_hub_name(str(data))[0])
        return sorted(path for path in folder.rglob("*") if path.is_file()) if folder.is_dir() else []
    if named := _named_split(data):
        return split_files(*named, options.data_dir)
    return [as_path(data)]


def _source_name(data: Data) -> str:
    if not isinstance(data, str | os.PathLike):
        return IN_MEMORY
    return str(STDIN if data == "-" else data)


def several(data: Data | Sequence[Data] | None) -> list[Data]:
    """A list of DATA, from one, from several or from None. A list that holds a row is one DATA."""
    if isinstance(data, list | tuple) and data and not any(isinstance(item, Mapping) for item in data):
        return list(data)
    return [] if data is None else [data]


def one_or_more(data: Data | Mapping[str, Any]) -> Data:
    """DATA, where a single row may stand for a list of one. A `DatasetDict` is a mapping too, but no row."""
    is_row = isinstance(data, Mapping) and not any(hasattr(value, "column_names") for value in data.values())
    return [data] if is_row else data


def _downloaded(name: str, split: str, options: ReadOptions) -> Iterator[Record]:
    try:
        yield from hub_records(f"{collection(name).hub}:{split}", ReadOptions())
    except DataError as error:
        raise DataError(f"{not_found(name, [split], options.data_dir)} But {error}") from error


def _parts(data: Data, options: ReadOptions) -> Iterator[Part]:
    """The records of each file behind DATA, with its name and the options that apply to it."""
    if isinstance(data, Mapping):
        raise DataError("Expected rows, and got one mapping. Choose a split of it, or put a single row in a list.")
    if not isinstance(data, str | os.PathLike):
        yield memory_records(data), IN_MEMORY, options
    elif _is_hub(data):
        yield hub_records(str(data), options), str(data), options
    else:
        # The column options describe the user's own file, which one command may read beside a named split.
        named, paths = _named_split(data), _row_files(data, options)
        columns = ReadOptions() if named else options
        for path in paths:
            yield file_records(path, columns), str(path), columns
        if named and not paths:
            yield _downloaded(*named, options), str(data), columns


def _parse(part: Part, labels: tuple[Path, str] | None, need: Need, **how: bool) -> Iterator[Example]:
    records, source, options = part
    records = _with_labels(flattened(records), source, options, *labels) if labels else flattened(records)
    return parse_records(records, source, options, need, **how)


def stream_rows(
    data: Data, options: ReadOptions | None, need: Need, watch: Callable[[Record], Record] | None = None, **how: bool
) -> Iterator[Example]:
    """One pass over DATA. A fault anywhere in it raises by the end of the pass. `how` goes to `parse_records`."""
    options = options or ReadOptions()
    labels = _label_file(data, options)
    if _named_split(data) == ("v1.5", "test") and need in NEEDS_ANSWERS and not labels:
        raise DataError(
            "v1.5:test has no answers: they aren't public. Use v1.5:val, or write the leaderboard's file with "
            "`predict --submission`."
        )
    at_once = isinstance(data, Iterator)  # it may never end, so its first bad row is raised at once
    for records, source, columns in _parts(data, options):
        part = map(watch, records) if watch else records, source, columns
        yield from _parse(part, labels, need, at_once=at_once, **how)


def arriving_rows(data: StrPath, options: ReadOptions, *, lone_endings: bool) -> Iterator[list[Example]]:
    """A pipe's examples, without answers, as soon as they can be used: JSON Lines one by one, others all together."""
    path, options = as_path(data), NoAnswers(**vars(options))
    with open_raw(path) as pipe:
        taken, by_line = first_line(pipe)
        records = (
            arriving_records(pipe, taken, str(path), options) if by_line else opened_records(pipe, path, options, taken)
        )
        rows = _parse((records, str(path), options), None, "endings", at_once=by_line, lone_endings=lone_endings)
        yield from ([row] for row in rows) if by_line else [list(_within_memory(rows, data))]


def _within_memory(rows: Iterable[Example], data: Data) -> Iterator[Example]:
    held = count = 0
    advice = "Use a part of the data. `predict` and `data show` hold one row at a time."
    try:
        for row in rows:
            count += 1
            texts = [row["id"], *row["story"], *row["endings"]]
            held += ROW_BYTES + 16 * len(texts) + sum(map(sys.getsizeof, texts))
            if held > limits.LOADED_BYTES and isinstance(data, str | os.PathLike):
                raise DataError(
                    f"{_source_name(data)}: the first {count:,} rows fill the limit of {limits.LOADED_BYTES:,} bytes "
                    f"of memory. {advice}"
                )
            yield row
    except MemoryError:
        raise DataError(f"{_source_name(data)}: memory reached its limit after {count:,} rows. {advice}") from None


def load_examples(
    data: Data, options: ReadOptions | None = None, *, answers: Literal["required", "optional"] = "optional"
) -> list[Example]:
    """Read and check stories with their endings.

    Args:
        data: A file, a named split such as `"v1.0:test"`, `"hub:ID[:CONFIG]:SPLIT"`, or rows in memory.
        options: Which columns to read, where their names don't say.
        answers: With `"required"`, a row without an answer is refused.

    Returns:
        A dict for each row, with `id`, `story`, `endings` and `label`. The label counts from 0, and is -1 if unknown.

    Raises:
        DataError: If any row is bad. The message names the rows and their columns.

    Example:
        >>> load_examples([{"story": "It rained.", "endings": ["We hid.", "We dried."], "label": "A"}])
        [{'id': '0', 'story': ['It rained.'], 'endings': ['We hid.', 'We dried.'], 'label': 0}]
    """
    if answers not in ("required", "optional"):
        raise DataError(f"answers is 'required' or 'optional', not {answers!r}.")
    return list(_within_memory(stream_rows(data, options, "answers" if answers == "required" else "endings"), data))


def load_with_columns(data: Data, options: ReadOptions | None, need: Need) -> list[Example]:
    """Every example, with its row's other columns."""
    return list(_within_memory(stream_rows(data, options, need, keep_columns=True), data))


class GivenRow(NamedTuple):
    """An example, the row that it was read from, and the columns of that row that were read."""

    example: Example
    values: dict[str, Any]
    id_column: str | None
    ending_columns: tuple[str, ...]
    label_column: str | None
    #: The column that always holds the right ending, if there is one.
    right_column: str | None


def load_as_given(data: Data, options: ReadOptions | None) -> list[GivenRow]:
    """Every example with its answer, beside its row as it came. An answer from another file joins it as `label`."""
    records: list[Any] = []

    def watch(record: Record) -> Record:
        records.append(record.values)
        return record

    rows: Iterable[Any] = _within_memory(stream_rows(data, options, "answers", watch, keep_schema=True), data)
    read = [(row, records[-1]) for row in rows]
    if len(records) == len(read):  # a harness log is read whole before its first row comes
        read = [(row, record) for (row, _), record in zip(read, records, strict=True)]
    nested = len({id(record) for _, record in read}) < len(read)
    given = []
    for row, record in read:
        values, schema = row.pop("values"), row.pop("schema")
        own, label = dict(values if nested else record), schema.label  # one record of RACE holds several questions
        if label in (GIVEN_LABELS, LABELS_BESIDE):
            answer = values[label]
            own["label"], label = int(answer) if answer.isdecimal() else answer, "label"
        given.append(GivenRow(row, own, schema.id, schema.endings, label, schema.right))
    return given


def load_corpus(data: Data, options: ReadOptions | None = None) -> list[Story]:
    """Distinct whole stories. An example gives its story with its right ending."""
    stories: dict[str | None, Story] = {}
    count = 0
    for row in _within_memory(stream_rows(data, options, "corpus"), data):
        count += 1
        story = [*row["story"], row["endings"][row["label"]]] if row["endings"] else row["story"]
        stories.setdefault(story_key(story), {"id": row["id"], "story": story})
    if count > len(stories):
        logger.info(
            f"{_source_name(data)}: merged {count - len(stories):,} repeats, leaving {len(stories):,} distinct stories."
        )
    return list(stories.values())


def dataset_features(endings: bool = True) -> "Features":
    """The `datasets` column types of examples, or without `endings`, of a corpus."""
    from datasets import Features, List, Value

    texts = List(Value("string"))
    return Features(
        {"id": Value("string"), "story": texts} | ({"endings": texts, "label": Value("int64")} if endings else {})
    )


def _to_dataset(examples: Iterator[Example]) -> "Dataset":
    import pyarrow
    from datasets import Dataset

    schema, batches, digest = dataset_features().arrow_schema, [], hashlib.sha256()
    while rows := list(islice(examples, 10_000)):
        batches.append(pyarrow.RecordBatch.from_pylist(rows, schema=schema))
        digest.update(batches[-1].serialize())
    # Left to itself, `datasets` would pickle the whole table to fingerprint it.
    return Dataset(pyarrow.Table.from_batches(batches, schema), fingerprint=digest.hexdigest()[:16])


def read_examples(
    path: StrPath,
    *,
    story_column: Columns = None,
    ending_column: Columns = None,
    label_column: str | None = None,
    label_base: int | None = None,
    labels: StrPath | None = None,
) -> "Dataset":
    """Read a file as `load_examples` does, into a `datasets.Dataset`. The keywords are those of `ReadOptions`."""
    options = ReadOptions(None, story_column, ending_column, label_column, label_base, labels)
    return _to_dataset(_within_memory(stream_rows(path, options, "endings"), path))


def describe_data(data: Data) -> dict[str, Any]:
    """The `name`, `terms` and `language` of DATA, fit for a public model card."""
    if named := _named_split(data):
        entry = collection(named[0])
        return {"name": str(data), "terms": entry.terms, "language": entry.language}
    name, terms = IN_MEMORY, "The trainer's own data, whose authors and terms aren't recorded here."
    if _is_hub(data):
        repository, config, split = parse_hub_name(str(data))
        if os.path.exists(repository) or os.path.isabs(repository):
            name = ":".join(filter(None, [Path(repository).resolve().name, config, split]))
        else:
            name, terms = str(data), f"See https://huggingface.co/datasets/{repository} for its authors and terms."
    elif isinstance(data, str | os.PathLike):
        name = as_path(data).name
    return {"name": name, "terms": terms, "language": None}
