"""Rows that repeat each other, their own endings, or the training data."""

from collections.abc import Hashable, Sequence
from typing import Any

from ..data.examples import Example
from ..data.overlap import all_keys, row_keys, story_key
from .endings import row_identities
from .words import wording


def _repeated(rows: Sequence[Example], keys: Sequence[Hashable | None]) -> list[str]:
    first: dict[Hashable, int] = {}
    return [rows[at]["id"] for at, key in enumerate(keys) if key is not None and first.setdefault(key, at) != at]


def _conflicting(rows: Sequence[Example], identities: Sequence[Hashable]) -> list[str]:
    first: dict[Hashable, str] = {}
    answers = [wording(row["endings"][row["label"]]) for row in rows]
    return [rows[at]["id"] for at, key in enumerate(identities) if first.setdefault(key, answers[at]) != answers[at]]


def find_repeats(rows: Sequence[Example]) -> dict[str, list[str]]:
    """For each kind of repeat, the ids of its rows. The first of several equal rows is not a repeat."""
    identities = row_identities(rows)
    return {
        "same_story": _repeated(rows, [story_key(row["story"]) for row in rows]),
        "same_row": _repeated(rows, identities),
        "conflicting_answer": _conflicting(rows, identities),
        "same_id": _repeated(rows, [row["id"] for row in rows]),
        "same_endings": [row["id"] for row in rows if len(set(map(wording, row["endings"]))) < len(row["endings"])],
    }


def find_overlap(rows: Sequence[Example], train: Sequence[Example]) -> dict[str, Any]:
    """The rows that are also in `train`: by their story's text, by an id that is a UUID, and by either."""
    known = all_keys(train)
    shared = [(row["id"], story_key(row["story"]), row_keys(row) & known) for row in rows]
    return {
        "overlap": sum(bool(keys) for _, _, keys in shared),
        "overlap_by_text": sum(text in keys for _, text, keys in shared),
        "overlap_by_id": sum(bool(keys - {text}) for _, text, keys in shared),
        "overlap_ids": [identifier for identifier, _, keys in shared if keys],
    }
