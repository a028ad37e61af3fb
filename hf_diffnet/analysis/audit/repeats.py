"""The rows that repeat others or the training data, and the data without them."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from ...data.examples import Example
from ...data.overlap import all_keys, row_keys, story_key
from ...data.text import wording
from .endings import row_identities
from .near_copies import near_copies

# More rows than this with the same endings are a set of classes, such as yes and no.
MOST_MIRRORED = 10
#: Why `clean` drops a row. The first that applies is given.
REASONS = {
    "conflicting_answer": "have the same story and endings as another, and a different answer",
    "same_endings": "have the same ending twice",
    "overlap": "are in the training data",
    "near_overlap": "nearly repeat a training row",
    "same_row": "repeat an earlier row",
    "near": "nearly repeat an earlier row, with its answer",
    "mirrors_a_dropped_row": "mirror a row that was dropped",
}


def _answer(row: Example) -> str:
    return wording(row["endings"][row["label"]])


def mirror_groups(rows: Sequence[Example]) -> list[int]:
    """A number for each row, equal for a few rows that balance each other: the same endings, with different answers."""
    members: dict[Hashable, list[int]] = {}
    identities = row_identities(rows)
    for at, (_, endings) in enumerate(identities):
        members.setdefault(endings, []).append(at)
    groups = list(range(len(rows)))
    for own in members.values():
        if 1 < len({identities[at] for at in own}) <= MOST_MIRRORED and len({_answer(rows[at]) for at in own}) > 1:
            for at in own:
                groups[at] = own[0]
    return groups


def _repeated(keys: Iterable[Hashable | None]) -> list[int]:
    first: dict[Hashable, int] = {}
    return [at for at, key in enumerate(keys) if key is not None and first.setdefault(key, at) != at]


class Repeats:
    """Each kind of repeat and of overlap, as the positions of its rows."""

    def __init__(self, rows: Sequence[Example], train: Sequence[Example]) -> None:
        self.rows, self.identities = rows, row_identities(rows)
        known = all_keys(train)
        first: dict[Hashable, str] = {}
        self.shared = {at: keys for at, row in enumerate(rows) if (keys := row_keys(row) & known)}
        self.near, across = near_copies(rows, train)
        self.near_overlap = sorted(across.keys() - self.shared.keys())
        same_row = _repeated(self.identities)
        seen = Counter(ending for _, endings in self.identities for ending in set(endings))
        self.kinds = {
            "same_story": _repeated(story_key(row["story"]) for row in rows),
            "same_row": same_row,
            "conflicting_answer": [
                at for at, row in enumerate(rows) if first.setdefault(self.identities[at], _answer(row)) != _answer(row)
            ],
            "same_id": _repeated(row["id"] for row in rows),
            "same_endings": [at for at, (_, own) in enumerate(self.identities) if len(set(own)) < len(own)],
            "endings": [at for at, (_, own) in enumerate(self.identities) if any(seen[text] > 1 for text in own)],
            "near": sorted(self.near.keys() - set(same_row)),
        }

    def _ids(self, positions: Iterable[int]) -> list[str]:
        return [self.rows[at]["id"] for at in positions]

    def findings(self) -> dict[str, Any]:
        """Only `endings` lists the first of several rows. Overlap is by a story's text, or by an id that is a UUID."""
        texts = {at: story_key(self.rows[at]["story"]) for at in self.shared}
        return {
            "repeats": {kind: self._ids(positions) for kind, positions in self.kinds.items()},
            "overlap": len(self.shared),
            "overlap_by_text": sum(texts[at] in keys for at, keys in self.shared.items()),
            "overlap_by_id": sum(bool(keys - {texts[at]}) for at, keys in self.shared.items()),
            "overlap_ids": self._ids(self.shared),
            "near_overlap_ids": self._ids(self.near_overlap),
        }

    def dropped(self) -> dict[int, str]:
        """The rows that cleaning drops, in order, each with its key of `REASONS`."""
        # Nothing tells which of two conflicting answers is right, so both go.
        disputed = {self.identities[at] for at in self.kinds["conflicting_answer"]}
        flawed = {
            "conflicting_answer": [at for at, identity in enumerate(self.identities) if identity in disputed],
            "same_endings": self.kinds["same_endings"],
            "overlap": list(self.shared),
            "near_overlap": self.near_overlap,
        }
        groups = mirror_groups(self.rows)
        broken = {groups[at] for positions in flawed.values() for at in positions}
        causes = flawed | {
            "same_row": self.kinds["same_row"],
            "near": [at for at, copy in self.near.items() if copy.whole and groups[at] != groups[copy.of]],
            "mirrors_a_dropped_row": [at for at, group in enumerate(groups) if group in broken],
        }
        return dict(sorted({at: cause for cause in reversed(REASONS) for at in causes[cause]}.items()))
