"""A file of someone's answers or scores, and which row of the data each of its lines belongs to."""

import json
import math
import re
import warnings
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..errors import DataError
from . import limits
from .cells import AnswerReader, as_number, is_blank, to_text
from .examples import UNKNOWN, Example
from .formats import file_records
from .harness_logs import as_row, is_log, log_likelihoods
from .layouts import ANSWER_NAMES, ENDING_STEMS, ID_NAMES, LABEL_BASES, plain
from .options import AnyTable, ReadOptions
from .parsing import parse_records
from .problems import Problems, Record, RowError, quote, quote_all
from .text import wording, words

# In the form that `plain` gives. The first that a file has is used.
IDS = (*ID_NAMES, "docid", "qid", "questionid", "index", "unnamed0")
SCORE_LISTS = ("scores", "logits", "probabilities", "probs", "loglikelihoods", "logprobs")
PICKS = ("prediction", "predicted", "pred", "pick", "predictedlabel", "answerrightending", "answer", "label")
_LOWER_IS_BETTER = re.compile("nll|loss|perplexity|ppl|rank")
_NUMBER = re.compile(r"[-+]?([\d.,]*\d(e[-+]?\d+)?|inf|nan)", re.IGNORECASE)
_FRACTION = re.compile(r"[-+]?\d*\.\d+(e[-+]?\d+)?", re.IGNORECASE)
SUBMISSION = "answer.txt"
# A harness's prompt rewords a little, and adds much.
LEAST_STORY_SHARED = 0.8


@dataclass(frozen=True)
class Stored:
    """One line: `scores`, or else a `pick` from the column `picked_in`. The texts are there to be checked."""

    place: str
    id: str | None
    scores: list[float] | None = None
    pick: Any = None
    picked_in: str = ""
    ending: str | None = None
    story: str | None = None
    endings: tuple[Sequence[str], ...] = ()  # the forms that the file has them in
    position: int | None = None


def _records(path: Path) -> Iterator[Record]:
    with suppress(OSError, KeyError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        if archive.getinfo(SUBMISSION).file_size > limits.SMALL_BYTES:
            raise DataError(f"{path}: {SUBMISSION} is past the limit of {limits.SMALL_BYTES:,} bytes.")
        with TemporaryDirectory() as folder:
            yield from file_records(Path(archive.extract(SUBMISSION, folder)), AnyTable())
        return
    yield from file_records(path, AnyTable())


def _number(value: Any, column: str) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        if not math.isnan(number := float(value)) and number != math.inf:
            if number > 0 and _LOWER_IS_BETTER.search(plain(column)):
                raise RowError("the highest score wins, and here the lowest seems meant. Negate the numbers.", column)
            return number
    raise RowError(f"expected a score, and found {quote(value)}.", column)


def _score_columns(values: Mapping[str, Any]) -> list[str]:
    """The one series of numbered or lettered columns that holds numbers, such as score_0, score_1."""
    series: dict[str, list[tuple[str, str]]] = {}
    for name in values:
        if (found := re.fullmatch(r"(.*?)(\d+|[a-r])", plain(name))) and found[1] not in ENDING_STEMS:
            series.setdefault(found[1], []).append((found[2].zfill(4), name))
    numeric = [
        [name for _, name in sorted(members)]
        for members in series.values()
        if len(members) > 1 and any(_NUMBER.fullmatch(str(values[name])) for _, name in members)
    ]
    if len(numeric) > 1:
        raise RowError(f"the scores could be in {' or in '.join(map(quote_all, numeric))}. Remove all but one set.")
    return numeric[0] if numeric else []


def _scores(values: Mapping[str, Any], listed: str | None) -> list[float] | None:
    if listed is None:
        cells = [(values[name], name) for name in _score_columns(values)]
        while cells and is_blank(cells[-1][0]):  # a row with fewer endings
            cells.pop()
        return [_number(*cell) for cell in cells] or None
    cell = values[listed]
    with suppress(TypeError, ValueError):
        cell = json.loads(cell)
    if not isinstance(cell, list):
        raise RowError(f"expected a list of scores, and found {quote(cell)}.", listed)
    return [_number(value, listed) for value in cell]


def _text_lists(value: Any) -> Iterator[list[str]]:
    if isinstance(value, Mapping):
        yield from (texts for item in value.values() for texts in _text_lists(item))
    elif isinstance(value, list) and all(isinstance(item, str) for item in value):
        yield value


def _from_log(place: str, line: Mapping[str, Any], scoring: str) -> Stored:
    row = as_row(line)
    return Stored(
        place,
        to_text(row["id"], "id"),
        log_likelihoods(line, scoring),
        story=" ".join([*row["story"], *map(str, line["doc"].values() if isinstance(line["doc"], Mapping) else ())]),
        endings=(list(map(str, row["endings"])), *_text_lists(line["doc"])),
        position=as_number(line["doc_id"]),
    )


def _named(values: Mapping[str, Any]) -> Mapping[str, Any]:
    """Without a header, a line is an answer, an id and an answer, or scores with or without an id."""
    if list(values) != [str(number) for number in range(1, len(values) + 1)]:
        return values
    cells = list(values.values())
    if len(cells) <= 2 and not any(_FRACTION.fullmatch(str(cell)) for cell in cells):
        return dict(zip(("id", "answer")[-len(cells) :], cells, strict=True))
    return values if _NUMBER.fullmatch(str(cells[0])) else {"id": cells[0], "scores": cells[1:]}


def _from_table(place: str, values: Mapping[str, Any]) -> Stored:
    names = {plain(name) or "unnamed0": name for name in values if plain(name) or not is_blank(values[name])}
    identifier, listed, picked_in = (
        next((names[key] for key in keys if key in names), None) for keys in (IDS, SCORE_LISTS, PICKS)
    )
    stored = Stored(place, None if identifier is None else to_text(values[identifier], identifier))
    stored = replace(stored, scores=_scores(values, listed))
    if stored.scores is None and picked_in is None:
        raise RowError(
            "no column holds answers or scores. Call it 'prediction' or 'scores', or number them, as in 'score_0', "
            f"'score_1'. The columns are {quote_all(values)}."
        )
    if picked_in:
        stored = replace(stored, pick=values[picked_in], picked_in=picked_in)
    if "ending" in names:
        stored = replace(stored, ending=to_text(values[names["ending"]], names["ending"]))
    texts = {name: value for name, value in values.items() if plain(name) not in ANSWER_NAMES}
    with suppress(DataError), warnings.catch_warnings(action="ignore"):  # most such files hold no rows
        (row,) = parse_records([Record(place, texts)], "", ReadOptions(), "endings")
        if not all(_FRACTION.fullmatch(ending) for ending in row["endings"]):
            stored = replace(stored, story=" ".join(row["story"]), endings=(row["endings"],))
    return stored


def read_predictions(path: Path, scoring: str) -> list[Stored]:
    problems, lines = Problems(str(path)), []
    for place, values in _records(path):
        try:
            if isinstance(values, RowError):
                raise values
            lines.append(_from_log(place, values, scoring) if is_log(values) else _from_table(place, _named(values)))
        except RowError as error:
            problems.add(place, error)
            if problems.full or not lines:
                break
    problems.raise_any()
    if not lines:
        raise DataError(f"{path} holds no predictions.")
    return lines


def _only_count(ids: Sequence[str | None]) -> bool:
    """Whether ids are just the rows' numbers, and so say nothing about which data they belong to."""
    return any(set(ids) == set(map(str, range(first, first + len(ids)))) for first in (0, 1))


def _paired(lines: Sequence[Stored], rows: Sequence[Example], source: str) -> Sequence[Stored]:
    theirs, ours = [line.id for line in lines], [row["id"] for row in rows]
    if theirs == ours:
        return lines
    by_id = dict(zip(theirs, lines, strict=True))
    has_text = bool(lines[0].endings or lines[0].ending)
    missing = [identifier for identifier in ours if identifier not in by_id]
    if not missing and len(by_id) == len(lines) and len(set(ours)) == len(ours):
        if len(lines) == len(rows):
            return [by_id[identifier] for identifier in ours]
        if has_text or not _only_count(ours):
            warnings.warn(f"{source} has {len(lines) - len(rows):,} more rows, which the data lacks.", stacklevel=1)
            return [by_id[identifier] for identifier in ours]
    if len(lines) == len(rows):
        if all(line.position is not None for line in lines):
            return sorted(lines, key=lambda line: line.position or 0)
        if _only_count(theirs):
            return sorted(lines, key=lambda line: int(line.id or 0))
        if set(theirs) == {None} or (len(missing) == len(rows) and (has_text or _only_count(ours))):
            return lines
    cause = f"It has {len(lines):,} rows, and the data {len(rows):,}."
    if missing and set(theirs) != {None}:
        cause += f" It lacks {len(missing):,} of the data's ids, such as {quote(missing[0])}."
    elif len(by_id) < len(lines) and set(theirs) != {None} or len(set(ours)) < len(ours):
        cause += " An id is repeated."
    raise DataError(f"{source} can't be matched with the data, by id or by order. {cause}")


def _base(lines: Sequence[Stored], rows: Sequence[Example], source: str) -> int | None:
    """Whether picks count from 0 or from 1."""
    picks = [(as_number(line.pick), len(row["endings"])) for line, row in zip(lines, rows, strict=True)]
    if lines[0].scores or all(number is None for number, _ in picks):
        return None
    if (named := LABEL_BASES.get(plain(lines[0].picked_in))) is not None:
        return named
    if any(number in (0, width) for number, width in picks):
        return int(all(number != 0 for number, _ in picks))
    raise DataError(
        f"{source}: the answers could count from 0 or from 1. Give letters, or call the column 'label' for 0."
    )


def _check_text(line: Stored, row: Example, scores: list[float]) -> None:
    endings = list(map(wording, row["endings"]))
    if len(scores) != len(endings):
        raise RowError(f"{len(scores)} scores, and the row with id {quote(row['id'])} has {len(endings)} endings.")
    best = [
        ending for ending, score in zip(endings, scores, strict=True) if math.isclose(score, max(scores), rel_tol=1e-4)
    ]
    story = set(words(" ".join(row["story"])))
    if line.endings and not any(list(map(wording, texts)) == endings for texts in line.endings):
        found = f"the endings {quote(line.endings[0])} aren't those"
    elif line.ending is not None and wording(line.ending) not in best:
        found = f"the picked ending, {quote(line.ending)}, isn't in that place"
    elif line.story and len(story.intersection(words(line.story))) < LEAST_STORY_SHARED * len(story):
        found = f"the story {quote(line.story)} isn't that"
    else:
        return
    raise RowError(f"{found} of the row with id {quote(row['id'])}, which has {quote(row['endings'])}.")


def match(lines: Sequence[Stored], rows: Sequence[Example], source: str) -> list[list[float]]:
    """Each row's scores, by id or else by order. A pick gets 1, and the other endings 0."""
    lines = _paired(lines, rows, source)
    base, problems, found = _base(lines, rows, source), Problems(source), []
    for line, row in zip(lines, rows, strict=True):
        try:
            if (scores := line.scores) is None:
                pick = AnswerReader().read(line.pick, row["endings"], (), line.place, line.picked_in, base)
                if pick == UNKNOWN:
                    raise RowError("there is no answer.", line.picked_in)
                scores = [float(at == pick) for at in range(len(row["endings"]))]
            _check_text(line, row, scores)
            found.append(scores)
        except RowError as error:
            problems.add(line.place, error)
    problems.raise_any()
    return found
