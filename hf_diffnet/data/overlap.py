"""Which rows tell the same story, and splits that never put one story on both sides."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from collections.abc import Set as AbstractSet
from typing import Any, TypeVar

from ..errors import DataError
from .text import words

WithStory = Mapping[str, Any]
R = TypeVar("R", bound=WithStory)

_UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")
_SENTENCE_END = re.compile(r"[.!?][\"'”’]?\s|[。！？].")
# In words. In a shorter story one word makes another question, as in "How do you peel an egg?".
SHORTEST_STORY = 12


class _WordsOnly(dict[int, int | None]):
    """A table for `str.translate` that drops spaces, punctuation and invisible characters, and keeps emoji."""

    def __missing__(self, code: int) -> int | None:
        category = unicodedata.category(chr(code))
        # U+FFFD stands for a damaged apostrophe in v1.0 test, which v1.5 mends.
        symbol = category[0] == "S" and (code < 128 or code == 0xFFFD)
        dropped = symbol or category[0] in "PZ" or category in ("Cc", "Cf")
        self[code] = None if dropped else code
        return self[code]


_WORDS_ONLY = _WordsOnly()


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:16]


def story_key(story: Sequence[str] | str) -> str | None:
    """A hash that ignores case, spaces and punctuation, or None for an empty story."""
    text = unicodedata.normalize("NFKC", "".join(story)).casefold()
    kept = text.translate(_WORDS_ONLY) or "".join(text.split())
    return _hash(f"story:{kept}") if kept else None


def row_keys(row: WithStory) -> set[str]:
    """Hashes of a row's story, and of its id if that is a UUID. Model folders store them, so they never change."""
    keys = {key} if (key := story_key(row["story"])) else set()
    identifier = str(row.get("id", "")).strip().lower()
    if _UUID.fullmatch(identifier):
        keys.add(_hash(f"id:{identifier.replace('-', '')}"))
    return keys


def is_generic(story: Sequence[str]) -> bool:
    """Whether unrelated rows may well share this story: it is one question or one short sentence."""
    text = " ".join(story).strip()
    if len(story) > 1 or _SENTENCE_END.search(text):
        return False
    return text.endswith(("?", ":", "？", "：")) or len(words(text)) < SHORTEST_STORY


def _keys_to_store(row: WithStory) -> set[str]:
    """`row_keys`, except that a generic story counts only together with its endings."""
    keys, story = row_keys(row), story_key(row["story"])
    if story and row.get("endings") and is_generic(row["story"]):
        return keys - {story} | {_hash(f"row:{story}:{sorted(story_key(ending) or '' for ending in row['endings'])}")}
    return keys


def all_keys(rows: Iterable[WithStory]) -> frozenset[str]:
    """What a model's folder records of its training rows."""
    return frozenset(key for row in rows for key in _keys_to_store(row))


def corpus_keys(stories: Sequence[WithStory]) -> frozenset[str]:
    """A corpus story holds its own ending, so it also gives away an example that is the same story without it."""
    return all_keys(stories) | all_keys({"story": row["story"][:-1]} for row in stories)


def was_seen(row: WithStory, keys: AbstractSet[str]) -> bool:
    """Whether a record holds the row. One from a corpus, or from an older folder, has a generic story's own hash."""
    return bool(keys) and not keys.isdisjoint(row_keys(row) | _keys_to_store(row))


def count_seen(rows: Iterable[WithStory], keys: AbstractSet[str]) -> int:
    return sum(was_seen(row, keys) for row in rows)


def story_groups(rows: Iterable[WithStory]) -> list[int]:
    """A number for each row, from 0 in order of appearance, equal for rows that overlap directly or through others."""
    parents: list[int] = []
    first_with_key: dict[str, int] = {}

    def root(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    for index, row in enumerate(rows):
        parents.append(index)
        for key in row_keys(row):
            parents[root(index)] = root(first_with_key.setdefault(key, index))
    numbers: dict[int, int] = {}
    return [numbers.setdefault(root(index), len(numbers)) for index in range(len(parents))]


def _shuffled_groups(groups: Sequence[int], seed: int) -> list[list[int]]:
    members: dict[int, list[int]] = {}
    for index, group in enumerate(groups):
        members.setdefault(group, []).append(index)
    # Sorting by a hash gives one order in every version of Python, which `random.shuffle` doesn't promise.
    return [members[group] for group in sorted(members, key=lambda group: _hash(f"{seed}:{group}"))]


def hold_out(rows: Sequence[R], fraction: float, seed: int) -> tuple[list[R], list[R]]:
    """`(kept, held)`, each in the rows' order. Above 0, both get a story; a single story is kept."""
    if not 0 <= fraction < 1:
        raise DataError(f"The fraction of rows to hold out must be at least 0 and below 1, not {fraction}.")
    wanted = max(1, round(fraction * len(rows))) if fraction else 0
    held: set[int] = set()
    for group in _shuffled_groups(story_groups(rows), seed)[:-1]:
        if len(held) >= wanted:
            break
        held.update(group)
    return [row for index, row in enumerate(rows) if index not in held], [rows[index] for index in sorted(held)]


def folds(stories: Sequence[int], k: int, seed: int) -> list[list[int]]:
    """The row indices of `k` folds, as even as the rows' `story_groups` allow."""
    groups = _shuffled_groups(stories, seed)
    if len(groups) < k:
        raise DataError(f"{k} folds need at least {k} distinct stories, and the data has {len(groups)}.")
    parts: list[list[int]] = [[] for _ in range(k)]
    for group in sorted(groups, key=len, reverse=True):
        min(parts, key=len).extend(group)
    return [sorted(part) for part in parts]


def fingerprint(rows: Iterable[WithStory]) -> str:
    """A hash that changes with any id, text or answer, and with the rows' order."""
    digest = hashlib.sha256()
    for row in rows:
        digest.update(json.dumps(dict(row), sort_keys=True).encode())
    return digest.hexdigest()
