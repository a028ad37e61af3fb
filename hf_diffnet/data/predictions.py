"""A file of someone's answers or scores, and which row of the data each of its lines belongs to.

Each choice is made once for the whole file: which column predicts, which holds ids, and what its numbers mean. Where
two readings would give different results, the file is refused.
"""

import math
import re
import shlex
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from ..errors import DataError
from .examples import LETTERS, Example
from .harness_logs import is_log, read_log, texts_in
from .prediction_files import as_number, as_numbers, is_fraction, read_table
from .problems import Problems, Record, RowError, quote, quote_all
from .schemas import ID_NAMES, INDEX_NAMES, plain
from .sources import load_examples
from .text import wording, words

# Columns' names are compared in the form that `plain` gives.
_PICKS = re.compile(r"(y|model)?(preds?|predictions?|predicted|pick)(labels?|answer|choice|class|index|idx)?")
_SCORES = re.compile(r"(y|pred|predicted)?(score|logit|n?ll|(log)?(p|proba?|probabilit(y|ie)|likelihood))s?")
_LOWER_IS_BETTER = re.compile("nll|loss|perplexity|ppl|rank")
# These hold the right answer as often as a prediction. The first two say where they count from.
_BASES = {"label": 0, "answerrightending": 1}
_ANSWERS = (*_BASES, "answer")
_IDS = (*ID_NAMES, "docid")
_MAYBE_IDS = re.compile(r".*(id|idx|key)|1")
_LETTER = re.compile(r"(?:(?:option|choice|answer|ending)[\s_:]*)?\(?([a-z])[.)]?", re.IGNORECASE)
BY_ORDER = "none"
# A harness's prompt rewords a little, and adds much.
LEAST_STORY_SHARED = 0.8

Columns = Mapping[str, Sequence[Any]]
Group = tuple[str, ...]  # one column of answers or of lists, or a column for each ending's score


@dataclass(frozen=True)
class Texts:
    """What a line says of its row, to be checked against the data."""

    story: str = ""
    endings: tuple[tuple[str, ...], ...] = ()  # each form that the file has them in
    picked: str | None = None


def _text(cell: Any) -> str:
    whole = isinstance(cell, float) and cell.is_integer()
    return "" if cell is None else str(int(cell) if whole else cell).strip()


def _series(columns: Columns) -> dict[str, Group]:
    """The runs of columns of numbers such as score_0, score_1 or A, B, each under what its names share."""
    runs: dict[str, dict[int, str]] = {}
    for name, cells in columns.items():
        found = re.fullmatch(r"(.*?)(?:(\d{1,4})|([a-r]))", plain(name))
        is_score = found and found[2] and found[1] != "p" and _SCORES.fullmatch(found[1])  # even if its cells are bad
        if found and any(_text(cell) if is_score else as_number(cell) is not None for cell in cells):
            runs.setdefault(found[1], {})[int(found[2] or LETTERS.index(found[3].upper()))] = name
    return {
        stem: tuple(run[number] for number in sorted(run))
        for stem, run in runs.items()
        if len(run) > 1 and _only_count(list(map(str, run)))
    }


def _chosen(columns: Columns, wanted: Sequence[str]) -> Group:
    groups = [(name,) if name in columns else tuple(name.split(",")) for name in wanted]
    if len(found := [group for group in dict.fromkeys(groups) if set(group) <= set(columns)]) != 1:
        raise RowError(
            f"it must have just one --prediction-column of {quote_all(wanted)}. The columns are {quote_all(columns)}."
        )
    return found[0]


def _could_be_ids(cells: Sequence[Any]) -> bool:
    return len(set(map(_text, cells))) == len(cells) and not any(map(is_fraction, cells))


def _unnamed(columns: Columns) -> Group:
    """Without a header, a line is an answer or scores with fractions, after an id or not."""
    names = tuple(columns)
    rest = names[1:] if len(names) > 1 and _could_be_ids(columns["1"]) else names
    fractions = [any(map(is_fraction, columns[name])) for name in rest]
    if all(fractions) if len(rest) > 1 else len(names) == 1 or not any(fractions):
        return rest
    raise RowError(
        "there is no header, and the columns could be a score for each ending, or an answer beside something else. "
        f"Say which by number, as in --prediction-column {','.join(names)} or --prediction-column 1."
    )


def _groups(columns: Columns, id_column: str | None) -> list[Group]:
    """The columns that plainly hold predictions, with scores before answers."""
    series = _series(columns)
    lists = [name for name in columns if _SCORES.fullmatch(plain(name)) and as_numbers(columns[name][0])]
    if sure := [
        *((name,) for name in lists),
        *(group for stem, group in series.items() if _SCORES.fullmatch(stem)),
        *((name,) for name in columns if _PICKS.fullmatch(plain(name))),
    ]:
        return sure
    rest = [
        name
        for name, cells in columns.items()
        if plain(name) not in (*_IDS, *INDEX_NAMES, "ending") and name != id_column and any(map(_text, cells))
        if not (plain(name) != "1" and _MAYBE_IDS.fullmatch(plain(name)) and _could_be_ids(cells))
    ]
    if len(rest) == 1 and (plain(rest[0]) in _ANSWERS or rest == ["0"]):  # pandas names a lone column 0
        return [(rest[0],)]
    alone = [group for group in series.values() if set(group) == set(rest)]
    if alone and any(is_fraction(cell) for name in rest for cell in columns[name]):
        return alone
    raise RowError(
        f"no column plainly holds predictions, and not right answers or something else, among {quote_all(rest)}. "
        "Name it with --prediction-column NAME or, for a score an ending, --prediction-column NAME,NAME."
    )


def _score_list(cells: Sequence[Any], group: Group) -> list[float]:
    """One line's scores, from a list in one cell or from a cell each."""
    if len(group) == 1 and not as_numbers(cells[0]):
        raise RowError(f"expected a list of scores, and found {quote(cells[0])}.", group[0])
    given = list(zip(cells, group, strict=True) if len(group) > 1 else ((c, group[0]) for c in as_numbers(cells[0])))
    while given and not _text(given[-1][0]):  # a row with fewer endings
        given.pop()
    scores = []
    for cell, column in given:
        if (score := as_number(cell)) is None or not score < math.inf:
            raise RowError(f"expected a score, and found {quote(cell)}.", column)
        if score > 0 and _LOWER_IS_BETTER.search(plain(column)):
            raise RowError("the highest score wins, and here the lowest seems meant. Negate the numbers.", column)
        scores.append(score)
    return scores


def _meanings(cell: Any, endings: Sequence[str]) -> dict[str, list[int]]:
    """The endings that an answer names, under each way to read it."""
    text, number = _text(cell), as_number(cell)
    letter, places = _LETTER.fullmatch(text), range(len(endings))
    spelt = [at for at in places if endings[at] in (text, text.removeprefix("'"))]
    return {
        "count from 0": [at for at in places if at == number],
        "count from 1": [at for at in places if at + 1 == number],
        "be letters": [at for at in places if letter and at == LETTERS.index(letter[1].upper())],
        "be texts": spelt or [at for at in places if endings[at].casefold().split() == text.casefold().split()],
    }


def _best(scores: Sequence[float]) -> list[int]:
    highest = max(scores, default=0.0)
    return [at for at, score in enumerate(scores) if math.isclose(score, highest, rel_tol=1e-4)]


def _same_endings(theirs: Sequence[str], ours: Sequence[str]) -> bool:
    """One side may have more before each ending, such as its letter."""
    first, second = ([f" {wording(text)}" for text in texts] for texts in (theirs, ours))
    if len(first) != len(second) or sorted(first) == sorted(second):
        return first == second
    return all(a.endswith(b) or b.endswith(a) for a, b in zip(first, second, strict=True))


def _check(texts: Texts, row: Example, scores: Sequence[float]) -> None:
    endings, story = row["endings"], set(words(" ".join(row["story"]))) if texts.story else set()
    if len(scores) != len(endings):
        raise RowError(f"{len(scores)} scores, and the row with id {quote(row['id'])} has {len(endings)} endings.")
    best = (wording(endings[at].lstrip("'")) for at in _best(scores))
    if texts.endings and not any(_same_endings(form, endings) for form in texts.endings):
        found = f"the endings {quote(texts.endings[0])} aren't those"
    elif texts.picked is not None and wording(texts.picked.lstrip("'")) not in best:
        found = f"the picked ending, {quote(texts.picked)}, isn't in that place"
    elif len(story.intersection(words(texts.story))) < LEAST_STORY_SHARED * len(story):
        found = f"the story {quote(texts.story)} isn't that"
    else:
        return
    raise RowError(f"{found} of the row with id {quote(row['id'])}, which has {quote(endings)}.")


def _lists_in(value: Any) -> Iterator[tuple[str, ...]]:
    if isinstance(value, Mapping):
        yield from (texts for item in value.values() for texts in _lists_in(item))
    elif isinstance(value, list) and all(isinstance(item, str) for item in value):
        yield tuple(value)


def _only_count(ids: Sequence[str]) -> bool:
    """Whether ids are just the rows' numbers, and so say nothing about which data they belong to."""
    return any(set(ids) == set(map(str, range(first, first + len(ids)))) for first in (0, 1))


class PredictionsFile:
    """The predictions in a file or a harness log, ready to be matched with rows.

    Args:
        path: The file.
        scoring: For a log, `sum`, `per-char` or `pmi`.
        prediction_column: The column of answers or scores, or several with commas between. Of a list of such names,
            the file must have one.
        id_column: The column of ids, if the file has it, or "none" to match by order.
    """

    def __init__(
        self, path: Path, scoring: str, prediction_column: str | Sequence[str] | None, id_column: str | None
    ) -> None:
        self.source, self.id_column = str(path), id_column
        records = read_table(path)
        self.is_log, self.places = is_log(records[0].values), [record.place for record in records]
        self.columns: dict[str, Sequence[Any]] = {}  # those that don't predict
        self.scores: dict[Group, list[list[float]]] = {}
        self.answers: dict[Group, Sequence[Any]] = {}
        self.texts: list[Texts] = []
        try:
            if self.is_log:
                self._read_log(records, scoring)
            else:
                wanted = [prediction_column] if isinstance(prediction_column, str) else prediction_column
                self._read_table(records, wanted)
        except RowError as error:
            raise DataError(f"{self.source}{error}") from None

    def _read_log(self, records: Sequence[Record], scoring: str) -> None:
        lines, _ = read_log(records, self.source, scoring)
        rows = [line.row() for line in lines]
        self.scores[("filtered_resps",)] = [line.scores(scoring) for line in lines]
        self.columns = {"id": [row["id"] for row in rows], "doc_id": [line.values["doc_id"] for line in lines]}
        if self.id_column in lines[0].doc:
            self.columns[str(self.id_column)] = [line.doc.get(str(self.id_column)) for line in lines]
        self.texts = [
            Texts(" ".join([*row["story"], *texts_in(line.doc)]), (tuple(row["endings"]), *_lists_in(line.doc)))
            for line, row in zip(lines, rows, strict=True)
        ]

    def _read_table(self, records: Sequence[Record], wanted: Sequence[str] | None) -> None:
        problems, lines = Problems(self.source), []
        for place, values in records:
            if isinstance(values, RowError):
                problems.add(place, values)
            else:
                lines.append(values)
        problems.raise_any()
        names = dict.fromkeys(name for line in lines for name in line)
        columns = {name: [line.get(name) for line in lines] for name in names}
        if wanted:
            groups = [_chosen(columns, wanted)]
        else:
            has_header = not columns or list(columns) != [str(at + 1) for at in range(len(columns))]
            groups = _groups(columns, self.id_column) if has_header else [_unnamed(columns)]
        for group in groups:
            if len(group) == 1 and not as_numbers(columns[group[0]][0]):
                self.answers[group] = columns[group[0]]
                continue
            self.scores[group] = []
            for place, line in zip(self.places, lines, strict=True):
                try:
                    self.scores[group].append(_score_list([line.get(name) for name in group], group))
                except RowError as error:
                    problems.add(place, error)
        problems.raise_any()
        self.columns = {name: cells for name, cells in columns.items() if not any(name in group for group in groups)}
        self.texts = [Texts(picked=_text(line["ending"]) if "ending" in line else None) for line in lines]
        with suppress(DataError), warnings.catch_warnings(action="ignore"):  # most such files hold no rows
            kept = [name for name in self.columns if plain(name) not in (*_ANSWERS, "ending")]
            rows = load_examples([{name: line.get(name) for name in kept} for line in lines])
            if len(rows) == len(lines) and not any(map(is_fraction, rows[0]["endings"])):
                self.texts = [
                    Texts(" ".join(row["story"]), (tuple(row["endings"]),), texts.picked)
                    for row, texts in zip(rows, self.texts, strict=True)
                ]

    def _ids(self, name: str, ours: Sequence[str]) -> list[str]:
        """A column as ids. CSV that we write has an apostrophe before one that a spreadsheet would run, such as -5."""
        known = set(ours)
        return [text if text in known else text.removeprefix("'") for text in map(_text, self.columns[name])]

    def _by_id(self, name: str, ours: list[str]) -> list[int] | None:
        """Each row's line by the ids in a column, or None if they aren't the data's."""
        if (theirs := self._ids(name, ours)) == ours:
            return list(range(len(ours)))
        lines = {identifier: at for at, identifier in enumerate(theirs)}
        if len(lines) < len(theirs) or len(set(ours)) < len(ours) or not lines.keys() >= set(ours):
            return None
        is_telling = len(theirs) == len(ours) or self.texts[0] != Texts() or not _only_count(ours)
        return [lines[identifier] for identifier in ours] if is_telling else None

    def _order(self, ours: list[str]) -> list[int]:
        """For each of the data's ids, the index of its line."""
        in_order, columns = list(range(len(self.places))), {} if self.id_column == BY_ORDER else self.columns
        named = [name for name in columns if name == self.id_column]
        named = named or [name for key in _IDS for name in columns if plain(name) == key]
        if named and (found := self._by_id(named[0], ours)):
            return found
        # Where the data's ids are only numbers of rows, a column of anything else might match them by chance.
        others = {} if named or _only_count(ours) else {name: self._by_id(name, ours) for name in columns}
        if matched := {name: found for name, found in others.items() if found}:
            if any(found != min(matched.values()) for found in matched.values()):
                raise DataError(f"{self.source}: the ids could be in {quote_all(matched)}. Choose with --id-column.")
            return min(matched.values())
        counts = f"It has {len(in_order):,} rows, and the data {len(ours):,}."
        if len(ours) != len(in_order) and not named:
            raise DataError(f"{self.source} can't be matched with the data. {counts}")
        for name in named if len(ours) == len(in_order) else ():
            if _only_count(numbers := self._ids(name, ours)):
                return sorted(in_order, key=lambda at: int(numbers[at]))
        if len(ours) == len(in_order) and len(set(self.texts)) == len(ours) and self.texts[0] != Texts():
            return in_order  # the texts differ from row to row, so checking them will show a wrong order
        if named:
            theirs = self._ids(named[0], ours)
            missing = sorted(set(ours) - set(theirs))
            raise DataError(
                f"{self.source} can't be matched with the data by {quote(named[0])}. {counts} "
                + (f"It lacks {len(missing):,} of the data's ids, such as {quote(missing[0])}. " if missing else "")
                + "An id is repeated. " * (len(set(theirs)) < len(theirs) or len(set(ours)) < len(ours))
                + f"If its rows are in the data's order, pass --id-column {BY_ORDER}."
            )
        self._refuse_other_ids(columns, ours)
        return in_order

    def _refuse_other_ids(self, columns: Columns, ours: list[str]) -> None:
        """Before lines are matched by their order, make sure that no column may be ids that say otherwise."""
        numbered = {name for stem, group in _series(columns).items() if stem for name in group}
        for name in (name for name in columns if name not in numbered and _could_be_ids(columns[name])):
            theirs, key = self._ids(name, ours), plain(name)
            numbers = list(map(as_number, theirs))
            rises = all(a is not None and b is not None and a < b for a, b in pairwise(numbers))
            if key in INDEX_NAMES:
                differs = not rises
            elif set(theirs) == set(ours):
                differs = theirs != ours
            else:
                differs = not rises if _only_count(theirs) else bool(_MAYBE_IDS.fullmatch(key))
            if differs:
                raise DataError(
                    f"{self.source}: its rows could be matched by the column {quote(name)} or by their order. Say "
                    f"which, with --id-column {shlex.quote(name)} or --id-column {BY_ORDER}."
                )

    def _picks(self, column: str, cells: Sequence[Any], order: list[int], rows: Sequence[Example]) -> list[list[float]]:
        meanings = [_meanings(cells[at], row["endings"]) for at, row in zip(order, rows, strict=True)]
        ways = {way: [found[way] for found in meanings] for way in meanings[0]}
        if plain(column) in _BASES and all(as_number(cells[at]) is not None for at in order):
            ways = {(way := f"count from {_BASES[plain(column)]}"): ways[way]}
        nearest = max(ways, key=lambda way: sum(map(bool, ways[way])))
        problems = Problems(self.source)
        for at, row, found in zip(order, rows, ways[nearest], strict=True):
            if not found:
                cause = f"the answer {quote(cells[at])} names none of the {len(row['endings'])} endings"
                cause = f"{cause}, if answers {nearest.replace('be ', 'are ')}" if _text(cells[at]) else "no answer"
                problems.add(self.places[at], RowError(f"{cause}.", column))
        problems.raise_any()
        if rivals := [way for way, found in ways.items() if all(found) and found != ways[nearest]]:
            raise DataError(
                f"{self.source}, column {quote(column)}: the answers could {nearest} or {rivals[0]}. Give letters or, "
                "for numbers from 0, call the column 'label' and pass --prediction-column label."
            )
        pairs = zip(rows, ways[nearest], strict=True)
        return [[float(at in found) for at in range(len(row["endings"]))] for row, found in pairs]

    def match(self, rows: Sequence[Example]) -> tuple[list[list[float]], bool]:
        """Each row's scores, and whether the file's scores are probabilities. An answer gets 1, and other endings 0."""
        if not rows:
            return [], True
        order = self._order([row["id"] for row in rows])
        if extra := len(self.places) - len(rows):
            warnings.warn(f"{self.source} has {extra:,} more rows, which the data lacks.", stacklevel=1)
        readings = {group: [scores[at] for at in order] for group, scores in self.scores.items()}
        readings |= {group: self._picks(group[0], cells, order, rows) for group, cells in self.answers.items()}
        (group, scores), *others = readings.items()
        for rival, theirs in others:
            if not all(set(_best(a)) & set(_best(b)) for a, b in zip(scores, theirs, strict=True)):
                raise DataError(
                    f"{self.source}: the predictions could be in {quote_all(group)} or in {quote_all(rival)}, which "
                    "pick different endings. Choose with --prediction-column."
                )
        problems = Problems(self.source)
        for at, row, found in zip(order, rows, scores, strict=True):
            try:
                _check(self.texts[at], row, found)
            except RowError as error:
                problems.add(self.places[at], error)
        problems.raise_any()
        return scores, not self.is_log and all(0 <= score <= 1 for line in self.scores.get(group, ()) for score in line)
