"""The `prose` layout: a story of any length, read once, and short readings of each candidate against it.

the story, once    [CLS] older sentences… [SEP]
a reading          [CLS] latest sentences… [SEP] a piece of a candidate [SEP]     it attends to the story too
a recall           [CLS] opening and far sentences… [SEP] the piece [SEP]           it attends to nothing else
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypedDict

import numpy as np

from .layouts_diffnet import Template
from .sentences_diffnet import COMMON_WORDS, names_of, plain, prose_sentences, unwrapped, with_capitals, with_stop

# All in tokens. A story of up to SHORT_STORY is copied whole into each reading, and a longer one's last LATEST.
SHORT_STORY, LATEST = 72, 44
PIECE, RECALL = 128, 176
# A longer sentence is handled in parts.
PART = 64
# The values of `segment_ids`. Special tokens have 0.
STORY, CANDIDATE = 1, 2
MIN_CONFLICT = 0.5


class Conflict(TypedDict):
    """A candidate's sentence, the earlier sentence that it contradicts, and how likely that is."""

    text: str
    earlier: str
    probability: float


class Part(NamedTuple):
    sentence: int  # counted from 1, and 0 in a candidate's earlier piece
    ids: list[int]
    stems: frozenset[str]


def candidate_sentences(candidate: str) -> list[str]:
    return prose_sentences(unwrapped(candidate))


def conflicts(story: str | Sequence[str], candidates: Sequence[str], outputs: Any) -> list[Conflict | None]:
    """Each candidate's likeliest. `outputs` has its log-odds, and its two sentences' numbers."""
    sentences, found = prose_sentences(story), list[Conflict | None]()
    for candidate, (log_odds, own, earlier) in zip(candidates, outputs, strict=False):
        probability = float(np.exp(-np.logaddexp(0, -log_odds)))
        texts = candidate_sentences(candidate)[int(own) - 1 :]
        if earlier and texts:
            found.append(Conflict(text=texts[0], earlier=sentences[int(earlier) - 1], probability=probability))
        else:
            found.append(None)
    return found


def likely(found: Sequence[Conflict | None]) -> list[Conflict | None]:
    return [one if one and one["probability"] >= MIN_CONFLICT else None for one in found]


def _size(parts: Sequence[Part]) -> int:
    return sum(len(part.ids) for part in parts)


def _last(parts: Sequence[Part], room: int) -> int:
    """Where the longest end of `parts` that fits `room` starts."""
    start = len(parts)
    while start and (room := room - len(parts[start - 1].ids)) >= 0:
        start -= 1
    return start


def _pieces(parts: Sequence[Part]) -> Iterator[tuple[int, int]]:
    start = 0
    for end in range(1, len(parts) + 1):
        if end == len(parts) or _size(parts[start : end + 1]) > PIECE:
            yield start, end
            start = end


def stems(text: str) -> frozenset[str]:
    words = (word for word in re.findall(r"\w+", text.lower()) if word not in COMMON_WORDS)
    return frozenset(re.sub(r"(?<=...)(?:ing|ed|es|s|e)$", "", word)[:6] for word in words)


class Memory:
    """Far sentences, each known by its stems and its size, which are searched for those like a new text."""

    def __init__(self) -> None:
        self.sizes: list[int] = []
        self.places: dict[str, list[int]] = {}

    def __len__(self) -> int:
        return len(self.sizes)

    def add(self, own: frozenset[str], size: int) -> None:
        for stem in own:
            self.places.setdefault(stem, []).append(len(self))
        self.sizes.append(size)

    def _likeness(self, own: frozenset[str]) -> np.ndarray:
        """Rare words count most, and most of all where they first occur, since that is where facts are set."""
        scores = np.zeros(len(self))
        for places in (self.places[stem] for stem in sorted(own) if stem in self.places):
            rarity = math.log(1 + len(self) / len(places))
            scores[places] += rarity
            scores[places[0]] += 1 + rarity / 2
        return scores

    def recall(self, sentences: Sequence[frozenset[str]], room: int) -> list[int]:
        """The new sentences take turns to pick the far one most like them. Ties go to the earliest."""
        picks = [np.argsort(-self._likeness(own), kind="stable")[:room].tolist() for own in sentences]
        chosen = []
        for at in dict.fromkeys(at for turn in zip(*picks, strict=True) for at in turn):
            if self.sizes[at] > room:
                break
            chosen.append(at)
            room -= self.sizes[at]
        return sorted(chosen)


class Story:
    """A story, tokenised once. Its last `window` tokens are read whole, and the rest is searched for each candidate."""

    def __init__(
        self,
        text: str | Sequence[str],
        token_ids: Callable[[list[str]], list[list[int]]],
        template: Template,
        window: int,
        latest: int | None = None,
    ) -> None:
        self.token_ids, self.template = token_ids, template
        self.sentences = prose_sentences(text)
        cleaned = [plain(sentence) for sentence in self.sentences]
        self.names = names_of(cleaned)
        parts = self._parts(with_capitals(cleaned, self.names))
        if latest is None:
            latest = SHORT_STORY if _size(parts) <= SHORT_STORY else max(LATEST, len(parts[-1].ids))
        split = _last(parts, min(latest, window))
        start = _last(parts, window)
        self.far, self.older, self.latest = parts[:start], parts[start:split], parts[split:]
        self.opening = range(start - _last(self.far[::-1], PART))  # it sets facts, so it is always recalled
        self.memory = Memory()
        for part in self.far:
            self.memory.add(part.stems, len(part.ids))

    def _parts(self, sentences: list[str]) -> list[Part]:
        parts = []
        for number, (text, ids) in enumerate(
            zip(sentences, self.token_ids(sentences) if sentences else [], strict=True), 1
        ):
            own = stems(text)
            parts += [Part(number, ids[at : at + PART], own) for at in range(0, len(ids), PART)]
        return parts

    def _tokens(self, context: Sequence[Part], piece: Sequence[Part] = ()) -> tuple[list[int], ...]:
        """The ids, the segments and the sentences' numbers."""
        spans = [(self.template.before, 0, 0), *((part.ids, STORY, part.sentence) for part in context)]
        spans += [(self.template.between, 0, 0), *((part.ids, CANDIDATE, part.sentence) for part in piece)]
        spans += [(self.template.after, 0, 0)] * bool(piece)
        tokens = [(token, segment, number) for ids, segment, number in spans for token in ids]
        return tuple(map(list, zip(*tokens, strict=True)))

    def _readings(self, candidate: str) -> Iterator[tuple[Any, ...]]:
        texts = with_capitals([plain(sentence) for sentence in candidate_sentences(candidate)], self.names)
        parts = self._parts([*texts[:-1], *map(with_stop, texts[-1:])]) or self._parts(["?"])
        for start, end in _pieces(parts):
            before = [part._replace(sentence=0) for part in parts[_last(parts[:start], PART) : start]]
            yield *self._tokens([*self.latest, *before], parts[start:end]), 0
            if self.far:
                recalled = self.memory.recall([part.stems for part in parts[start:end]], RECALL)
                yield *self._tokens([self.far[at] for at in sorted({*self.opening, *recalled})], parts[start:end]), 1

    def row(self, candidates: Sequence[str]) -> dict[str, Any]:
        """The model's inputs. `owners` says which candidate each reading is of, counted from 1."""
        readings = [(*found, owner) for owner, text in enumerate(candidates, 1) for found in self._readings(text)]
        names = ("input_ids", "segment_ids", "sentence_ids", "recalls", "owners")
        row: dict[str, Any] = dict(zip(names, map(list, zip(*readings, strict=True)), strict=True))
        ids, _, numbers = self._tokens(self.older)
        return row | {
            "attention_mask": [[1] * len(reading) for reading in row["input_ids"]],
            "ending_mask": [[1] for _ in candidates],
            "story_ids": ids,
            "story_mask": [int(bool(self.older))] * len(ids),
            "story_sentence_ids": numbers,
        }
