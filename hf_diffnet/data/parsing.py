"""From the records of any format to checked examples."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

from ..errors import DataError
from . import limits
from .answers import AnswerReader
from .cells import is_blank, to_text, to_texts
from .examples import UNKNOWN, Example
from .layouts import Layout, find_layout, plain
from .options import ReadOptions
from .problems import Problems, Record, RowError, quote_all

# What each row must have. "corpus" is whole stories, with or without endings to choose from, and "story" is any row
# that is plainly a corpus's or an example's. Rows without endings get an empty list of them.
Need = Literal["answers", "endings", "corpus", "story"]
NEEDS_ANSWERS = ("answers", "corpus")

CORPUS_EXTRAS = ("", "unnamed0", "index", "title", "storytitle")
COPA_QUESTIONS = {"cause": "What was the cause?", "effect": "What was the effect?"}


def _layout(names: tuple[str, ...], options: ReadOptions, need: Need) -> Layout:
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


def _example(values: Mapping[str, Any], layout: Layout, position: int) -> Example:
    story = to_texts(values, layout.story, "sentence", layout.fewest_sentences, limits.SENTENCES)
    if layout.question and (question := to_text(values[layout.question], layout.question)):
        story.append(COPA_QUESTIONS.get(question.lower(), question))
    endings = to_texts(values, layout.endings, "ending", 2, limits.ENDINGS) if layout.endings else []
    return {"id": _identifier(values, layout, position), "story": story, "endings": endings, "label": UNKNOWN}


def _prefix_endings(example: Example, start: str) -> None:
    if len(start) * len(example["endings"]) > limits.ROW_CHARACTERS:
        raise RowError(f"the endings are longer than the limit of {limits.ROW_CHARACTERS:,} characters a row.")
    example["endings"] = [f"{start} {ending}".strip() for ending in example["endings"]]


def parse_records(records: Iterable[Record], source: str, options: ReadOptions, need: Need) -> Iterator[Example]:
    """Yield examples until a row is bad. Then read on, and raise one error for all the bad rows."""
    problems, unanswered, answers = Problems(source), Problems(source), AnswerReader()
    columns: tuple[str, ...] | None = None
    refused: tuple[str, ...] | None = None
    position = answered = 0
    for place, values in records:
        try:
            if isinstance(values, RowError):
                raise values
            if all(map(is_blank, values.values())):
                continue
            if (names := tuple(values)) != columns:
                layout, columns = _layout(names, options, need), names
            example = _example(values, layout, position)
            if layout.label and layout.endings:
                value = values[layout.label]
                example["label"] = answers.read(value, example["endings"], place, layout.label, layout.label_base)
            if layout.ending_start:
                _prefix_endings(example, to_text(values[layout.ending_start], layout.ending_start))
        except RowError as error:
            if columns is None and not isinstance(values, RowError):
                if tuple(values) == refused:
                    break  # the fault is in the file's columns, and every row would repeat it
                refused = tuple(values)
            problems.add(place, error)
            if problems.full:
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
    if not position:
        raise DataError(f"{source} has no rows.")
    if unanswered.count and not answered:
        raise DataError(
            f"{source} has no answers, so it can be predicted but not trained on or scored. "
            "If a column holds them, name it with --label-column."
        )
    unanswered.raise_any()
