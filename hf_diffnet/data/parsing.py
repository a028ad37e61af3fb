"""From the records of any format to checked examples: first a row's cells, then its answer, then the whole row."""

import ast
import json
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from ..errors import DataError
from . import limits
from .examples import UNKNOWN, Example
from .layouts import Layout, find_layout, plain
from .options import ReadOptions
from .problems import Problems, Record, RowError, quote, quote_all

_STRING = r"""(?:"(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+')"""
_LIST = re.compile(rf"\[\s*+(?:{_STRING}\s*+,?\s*+)*+\]")
_LIST_START = re.compile(rf"\[\s*+{_STRING}\s*+,")
_SURROGATE = re.compile("[\ud800-\udfff]")


def is_blank(value: object) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float) and value != value)  # pandas holds a gap as NaN


def to_text(value: object, column: str) -> str:
    """A cell's text without the space around it, and "" for an empty cell."""
    if not isinstance(value, str):
        if is_blank(value):
            return ""
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise RowError(f"expected text, and found {quote(value)}.", column)
        value = str(value)
    if len(value) > limits.FIELD_CHARACTERS:
        raise RowError(f"{len(value):,} characters, and the limit is {limits.FIELD_CHARACTERS:,}.", column)
    if "\0" in value or (not value.isascii() and _SURROGATE.search(value)):
        raise RowError(f"{quote(value)} holds a NUL or half a surrogate pair, so the text is damaged.", column)
    return value.strip()


def _broken_list(text: str, column: str) -> RowError:
    return RowError(f"{quote(text)} looks like a list of texts, but is broken.", column)


def _spelt_list(text: str, column: str) -> list[Any] | None:
    """The list that a cell spells as JSON, or as Python or NumPy print one. None if it's ordinary text."""
    if not _LIST.fullmatch(text):
        if _LIST_START.match(text):
            raise _broken_list(text, column)
        return None
    try:
        return list(json.loads(text))
    except ValueError:
        pass
    try:
        with warnings.catch_warnings(action="ignore"):
            # One string at a time: NumPy leaves out the commas, and Python would then join the strings.
            return [ast.literal_eval(string) for string in re.findall(_STRING, text)[: limits.SENTENCES + 1]]
    except (SyntaxError, ValueError):
        raise _broken_list(text, column) from None


def to_texts(values: Mapping[str, Any], columns: Sequence[str], what: str, fewest: int, most: int) -> list[str]:
    """The sentences or endings in one column's list, or in a column each. A row may leave the last columns empty."""
    if len(columns) > 1:
        texts = [to_text(values[column], column) for column in columns]
        while len(texts) > fewest and not texts[-1]:
            texts.pop()
        if "" in texts:
            raise RowError(f"the {what} is empty.", columns[texts.index("")])
    else:
        column = columns[0]
        items = values[column]
        if isinstance(items, str) and items.lstrip().startswith("["):
            spelt = _spelt_list(items.strip(), column)
            items = items if spelt is None else spelt
        if not isinstance(items, list | tuple):
            items = [] if is_blank(items) else [items]
        if not items and fewest:
            raise RowError("the story is empty." if what == "sentence" else "there are no endings.", column)
        texts = [to_text(item, column) for item in items[: most + 1]]
        if "" in texts:
            raise RowError(f"{what} {texts.index('') + 1} of {len(items)} is empty.", column)
    if len(texts) > most:
        raise RowError(f"more than the limit of {most:,} {what}s.", columns[-1])
    if len(texts) < fewest:
        raise RowError(f"one ending only, {quote(texts[0])}. A row needs two or more.", columns[0])
    return texts


_WHOLE_NUMBER = re.compile(r"([+-]?\d{1,9})(?:[.,]0*)?(?:[eE][+-]?0+)?")
_LETTER = re.compile(r"\(?([A-Za-z])[.)]?")


def _as_number(value: object) -> int | None:
    if isinstance(value, str):
        match = _WHOLE_NUMBER.fullmatch(value.strip())
        return int(match[1]) if match else None
    if isinstance(value, float):
        return int(value) if value.is_integer() else None
    return value if isinstance(value, int) and not isinstance(value, bool) else None


def _with_text(text: str, endings: Sequence[str]) -> list[int]:
    def loose(words: str) -> list[str]:
        return words.casefold().split()

    exact = [index for index, ending in enumerate(endings) if ending == text]
    return exact or [index for index, ending in enumerate(endings) if loose(ending) == loose(text)]


class AnswerReader:
    """Reads the answers of one file, and afterwards checks that they count from where they were taken to."""

    def __init__(self) -> None:
        self.first_number: tuple[str, str] | None = None
        self.saw_zero = False
        self.base_is_open = False
        self.one_past_the_end: tuple[str, str] | None = None
        self.further_out = False

    def read(self, value: object, endings: Sequence[str], place: str, column: str, base: int | None) -> int:
        """`base` is None where neither the column's name nor an option gives it."""
        if is_blank(value):
            return UNKNOWN
        number = _as_number(value)
        if number is None:
            return self._from_text(value, endings, column)
        if base is None and _with_text(str(value).strip(), endings):
            raise RowError(
                f"{quote(value)} could be an ending's number or its text. If it's a number, pass --label-base.", column
            )
        if number == UNKNOWN:
            return UNKNOWN
        self.first_number = self.first_number or (place, column)
        self.saw_zero |= number == 0
        self.base_is_open |= base is None
        first = base or 0
        if first <= number < first + len(endings):
            return number - first
        if first == 0 and number == len(endings):
            self.one_past_the_end = self.one_past_the_end or (place, column)
        else:
            self.further_out = True
        hint = " If the answers count from 0, pass --label-base 0." if number == 0 else ""
        last = first + len(endings) - 1
        raise RowError(
            f"the answer {quote(number)} is out of range. With {len(endings)} endings it is {first} to {last}.{hint}",
            column,
        )

    def _from_text(self, value: object, endings: Sequence[str], column: str) -> int:
        meanings: set[int] = set()
        if isinstance(value, str):
            meanings.update(_with_text(value.strip(), endings))
            letter = _LETTER.fullmatch(value.strip())
            if letter and (index := ord(letter[1].lower()) - ord("a")) < len(endings):
                meanings.add(index)
        if len(meanings) > 1:
            raise RowError(f"the answer {quote(value)} could mean more than one ending. Give its number.", column)
        if not meanings:
            raise RowError(
                f"the answer {quote(value)} isn't the number, letter or text of one of the {len(endings)} endings.",
                column,
            )
        return meanings.pop()

    def check_base(self, source: str, bad_rows: int) -> None:
        if self.saw_zero or self.further_out:
            return
        if self.one_past_the_end:
            place, column = self.one_past_the_end
            raise DataError(
                f"{source}, {place}, column {quote(column)}: the answer is out of range, and none is 0, so the "
                "column seems to count from 1. If it does, pass --label-base 1 (label_base=1 in Python)."
            )
        if self.base_is_open and self.first_number and not bad_rows:
            place, column = self.first_number
            raise DataError(
                f"{source}, {place}, column {quote(column)}: the answers could count from 0 or from 1. "
                "Say which with --label-base (label_base in Python)."
            )


# What each row must have. "corpus" is whole stories, with or without endings to choose from, and "story" is any row
# that is plainly a corpus's or an example's. Rows without endings get an empty list of them.
# "scoring" is for `System.score`, whose results line up with its rows. There may be no rows, and a story may be empty.
Need = Literal["answers", "endings", "corpus", "story", "scoring"]
NATIVE = ("id", "story", "question", "endings", "label")
NEEDS_ANSWERS = ("answers", "corpus")

IN_MEMORY = "rows in memory"
CORPUS_EXTRAS = ("", "unnamed0", "index", "title", "storytitle")
COPA_QUESTIONS = {"cause": "What was the cause?", "effect": "What was the effect?"}


def _layout(names: tuple[str, ...], options: ReadOptions, need: Need) -> Layout:
    if need == "scoring" and {"story", "endings"} <= set(names):  # a program's rows carry keys of its own
        return replace(find_layout([name for name in names if name in NATIVE], options), fewest_sentences=0)
    layout = find_layout(names, options, corpus=need in ("corpus", "story"))
    if layout.endings:
        return layout
    # Other columns may be endings under names that we don't know, and passing for a corpus would hide that.
    others = [name for name in names if name not in (*layout.story, layout.id) and plain(name) not in CORPUS_EXTRAS]
    if others and need == "story":
        return find_layout(names, options)
    if others:
        warnings.warn(f"The corpus is read from {quote_all(layout.story)}, without {quote_all(others)}.", stacklevel=1)
    return layout


def _identifier(values: Mapping[str, Any], layout: Layout, position: int) -> str:
    if layout.id is None:
        return str(position)
    value = values[layout.id]
    whole = int(value) if isinstance(value, float) and value.is_integer() else value
    return to_text(whole, layout.id) or str(position)


def _example(values: Mapping[str, Any], layout: Layout, position: int, lone_endings: bool) -> Example:
    story = to_texts(values, layout.story, "sentence", layout.fewest_sentences, limits.SENTENCES)
    if layout.question and (question := to_text(values[layout.question], layout.question)):
        story.append(COPA_QUESTIONS.get(question.lower(), question))
    # Only a list says that one ending is meant. A bare text, or an empty column, is more likely a mistake.
    is_list = len(layout.endings) == 1 and isinstance(values[layout.endings[0]], list | tuple)
    endings = (
        to_texts(values, layout.endings, "ending", 1 if lone_endings and is_list else 2, limits.ENDINGS)
        if layout.endings
        else []
    )
    return {"id": _identifier(values, layout, position), "story": story, "endings": endings, "label": UNKNOWN}


def _prefix_endings(example: Example, start: str) -> None:
    if len(start) * len(example["endings"]) > limits.ROW_CHARACTERS:
        raise RowError(f"the endings are longer than the limit of {limits.ROW_CHARACTERS:,} characters a row.")
    example["endings"] = [f"{start} {ending}".strip() for ending in example["endings"]]


def parse_records(
    records: Iterable[Record],
    source: str,
    options: ReadOptions,
    need: Need,
    *,
    at_once: bool = False,
    lone_endings: bool = False,
) -> Iterator[Example]:
    """Yield examples until a row is bad. Then read on, unless `at_once`, and raise one error for all the bad rows.

    `lone_endings` allows a list of one ending, which a system with a fit can judge.
    """
    problems, unanswered, answers = Problems(source), Problems(source), AnswerReader()
    columns: tuple[str, ...] | None = None
    refused: tuple[str, ...] | None = None
    position = answered = 0
    for place, values in records:
        try:
            if isinstance(values, RowError):
                raise values
            if all(map(is_blank, values.values())) and not (need == "scoring" and source == IN_MEMORY):
                continue
            if (names := tuple(values)) != columns:
                layout, columns = _layout(names, options, need), names
            example = _example(values, layout, position, lone_endings)
            if layout.label and layout.endings:
                value = values[layout.label]
                example["label"] = answers.read(value, example["endings"], place, layout.label, layout.label_base)
            elif layout.right:
                example["label"] = layout.endings.index(layout.right)
            if layout.ending_start:
                _prefix_endings(example, to_text(values[layout.ending_start], layout.ending_start))
        except RowError as error:
            if columns is None and not isinstance(values, RowError):
                if tuple(values) == refused:
                    break  # the fault is in the file's columns, and every row would repeat it
                refused = tuple(values)
            problems.add(place, error)
            if problems.full or at_once:
                break
            continue
        position += 1
        if example["label"] != UNKNOWN:
            answered += 1
        elif need in NEEDS_ANSWERS and layout.endings:
            unanswered.add(place, RowError("no answer, though other rows have one.", layout.label))
        if not problems.count and not unanswered.count:
            yield example

    answers.check_base(source, problems.count)
    problems.raise_any()
    if not position and need != "scoring":
        raise DataError(f"{source} has no rows.")
    if unanswered.count and not answered:
        raise DataError(
            f"{source} has no answers, so it can be predicted but not trained on or scored. "
            "If a column holds them, name it with --label-column."
        )
    unanswered.raise_any()
