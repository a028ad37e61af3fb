"""What a model of the `prose` layout learns from: a story, and candidates whose faults are known.

Lessons come from labelled rows, from plain prose, whose own next words are right, and from the text in `written/`.
"""

import json
import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate
from pathlib import Path
from random import Random
from typing import Any, Literal, NamedTuple

from ..data.examples import Example
from ..modeling.sentences_diffnet import plain, prose_sentences, sentence_spans
from .junk import KINDS, Junk, Material, find_names, names_in, renamed

WRITTEN = Path(__file__).with_name("written")
FACTS_IN_A_LESSON = 6
HELD_OUT_SCENES = 8  # one in this many
# The fewest and the most sentences of a passage's story, and how often each range is drawn.
_STORY_SENTENCES = {(1, 1): 8, (2, 6): 40, (7, 22): 46, (45, 150): 6}
# The kinds of junk that can stand in a paragraph, and how often each is drawn.
_SPOILERS = {"off_topic": 3, "fragment": 4, "spliced": 3, "copy": 2, "near_copy": 1, "wrong_person": 2, "viewpoint": 3}
_SPOILERS |= {"loop": 1, "shuffled": 1, "broken_grammar": 2, "noise": 1, "assistant": 4, "web": 2}
_FORK = re.compile(r"\{([^{}|]*)\|([^{}|]*)\}")
_THIRD_PERSON = {"i": "he", "my": "his", "me": "him", "myself": "himself"}
_FIRST_PERSON = {"he": "I", "she": "I", "his": "my", "him": "me", "himself": "myself", "herself": "myself"}

# `agrees` keeps to the facts, and need not follow on. `later` is only worse than its rival. `wrong` may be a conflict.
Kind = Literal["good", "agrees", "later", "misfit", "wrong", "conflict"]


class Candidate(NamedTuple):
    text: str
    kind: Kind
    rival: int = 0  # the candidate that it should lose to
    fact: str | None = None  # words of the sentence that it contradicts


class Lesson(NamedTuple):
    source: str
    story: Sequence[str]
    candidates: list[Candidate]
    window: int | None = None  # as in `readings_diffnet.Story`
    latest: int | None = None


def from_rows(rows: Sequence[Example], junk: int, variation: float, seed: str) -> Iterator[Lesson]:
    for given, row in zip(rows, Junk(rows).mixed_in(junk, variation, seed), strict=True):
        kinds: list[Kind] = ["wrong" if at < len(given["endings"]) else "misfit" for at in range(len(row["endings"]))]
        kinds[row["label"]] = "good"
        candidates = [Candidate(text, kind, row["label"]) for text, kind in zip(row["endings"], kinds, strict=True)]
        yield Lesson("rows", row["story"], candidates)


def sentences_of(text: str) -> list[str]:
    """Without headings and scene breaks, which end in no punctuation."""
    sentences = map(plain, prose_sentences(text))
    return [sentence for sentence in sentences if re.search(r"\w.*[^\w\s]$", sentence)]


def _take(sentences: Sequence[str], start: int, words: float) -> list[str]:
    """The run of sentences from `start` that is nearest to that many words."""
    sizes = list(accumulate(len(sentence.split()) for sentence in sentences[start : start + 8]))
    count = 1 + min(range(len(sizes)), key=lambda at: abs(sizes[at] - words) + 100 * (sizes[at] < 4))
    return list(sentences[start : start + count])


def _other_viewpoint(story: Sequence[str], text: str) -> str:
    narration = re.sub(r'"[^"]*"?', "", " ".join(story))
    forms = _THIRD_PERSON if re.search(r"\b(I|my)\b", narration) else _FIRST_PERSON
    if '"' in text or len(story) < 4:
        return text
    return re.sub(r"[\w']+", lambda word: forms.get(word[0].lower(), word[0]), text)


def _spoilt(story: list[str], good: list[str], other: list[str], rng: Random) -> str:
    """The good candidate with junk in place of one sentence, or beside them."""
    names = find_names([story + good + other])
    while True:
        (kind,) = rng.choices(list(_SPOILERS), list(_SPOILERS.values()))
        at = len(good) - 1 if kind in ("fragment", "off_topic") or rng.random() < 0.3 else rng.randrange(len(good))
        if kind == "viewpoint":
            text = _other_viewpoint(story, " ".join(good))
        else:
            junk = KINDS[kind](
                Material(rng, story[-12:], good[at], names_in(story, names), other, names_in(other, names))
            )
            beside = kind in ("assistant", "web") and rng.random() < 0.6
            text = " ".join([*good[: at + beside], junk, *good[at + 1 :]]) if junk and junk.strip() else ""
        if text and text.rstrip(".") != " ".join(good).rstrip("."):
            return text


def passages(texts: Sequence[list[str]], count: int, rng: Random) -> Iterator[Lesson]:
    """An author's next words, against two of a later passage, another text and junk, all of one length."""
    weights = list(accumulate(map(len, texts)))
    strangers = [sentences_of(scene["story"]) for scene in _scenes()]
    for _ in range(count):
        text, elsewhere = rng.choices(texts, cum_weights=weights, k=2)
        if elsewhere is text or rng.random() < 0.1:
            elsewhere = rng.choice(strangers)
        ((fewest, most),) = rng.choices(list(_STORY_SENTENCES), list(_STORY_SENTENCES.values()))
        at = rng.randrange(min(fewest, len(text) - 1), len(text))
        story = text[max(0, at - rng.randint(fewest, most)) : at]
        good = _take(text, at, rng.choice([5, 10, 15, 25, 40, 55]))
        words = sum(len(sentence.split()) for sentence in good)
        other = _take(elsewhere, rng.randrange(len(elsewhere)), words)
        candidates = [Candidate(" ".join(good), "good"), Candidate(" ".join(other), "misfit")]
        if at + len(good) + 3 < len(text):
            later = rng.randrange(at + len(good) + 3, min(len(text), at + len(good) + 40))
            candidates.append(Candidate(" ".join(_take(text, later, words)), "later"))
        names = find_names([story + other])
        if (own := names_in(story, names)) and (strange := names_in(other, names)) and rng.random() < 0.25:
            candidates[1] = Candidate(renamed(candidates[1].text, strange[0], own[0]), "misfit")
        if fewest < 45:
            candidates.append(Candidate(_spoilt(story, good, other, rng), "misfit"))
        others = rng.sample(candidates[1:], min(2, len(candidates) - 1))
        yield Lesson("passages", story, [candidates[0], *others])


@cache
def _scenes(kind: str = "scenes") -> list[dict[str, Any]]:
    paths = sorted(WRITTEN.glob(f"{kind}-*.jsonl"))
    return [json.loads(line) for path in paths for line in path.read_bytes().splitlines()]


def _part(kind: str, held_out: bool) -> Iterator[dict[str, Any]]:
    return (scene for at, scene in enumerate(_scenes(kind)) if (at % HELD_OUT_SCENES == 0) == held_out)


def scenes(held_out: bool, rng: Random) -> Iterator[Lesson]:
    """Each good paragraph with its twins, and the first with the other faults too. Some facts must be recalled."""
    kinds: dict[str, Kind] = {"good": "good", "contradiction": "conflict", "swap": "wrong"}
    for scene in _part("scenes", held_out):
        written = scene["candidates"]
        for at in (at for at, given in enumerate(written) if given["kind"] == "good"):
            own = [
                given for given in written if given.get("twin", at if at else None) == at and given["kind"] != "good"
            ]
            candidates = [
                Candidate(given["text"], kinds.get(given["kind"], "misfit"), 0, given.get("fact"))
                for given in (written[at], *own)
            ]
            far = not held_out and at and rng.random() < 0.15
            yield Lesson("scenes", [scene["story"]], candidates, 80 if far else None)


def forks(held_out: bool, rng: Random) -> Iterator[Lesson]:
    """Each fact of a scene takes one of its two sides at random. So only the story tells a good line from its twin."""
    for scene in _part("forks", held_out):
        story, chosen = scene["story"], []
        for line in scene["next"]:
            fork, (side, other) = next(_FORK.finditer(story)), [(1, 2), (2, 1)][rng.randrange(2)]
            story = story[: fork.start()] + fork[side] + story[fork.end() :]
            chosen.append(
                (fork.start() + len(fork[side]) // 2, _FORK.sub(rf"\{side}", line), _FORK.sub(rf"\{other}", line))
            )
        far, spans = not held_out and rng.random() < 0.1, sentence_spans(story)
        candidates: list[Candidate] = []
        for place, good, twin in chosen[: 2 if far else None]:
            fact = next(story[start:end] for start, end in spans if place < end)
            candidates += [Candidate(good, "good"), Candidate(twin, "conflict", len(candidates), fact)]
        # A shorter copy of the story's end in each reading makes the lesson a third cheaper.
        latest = None if held_out or rng.random() < 0.3 else 20
        yield Lesson("forks", [story], candidates, 80 if far else None, latest)


def twin_lines() -> list[list[str]]:
    return [line.split("\t") for path in sorted(WRITTEN.glob("*.tsv")) for line in path.read_text("utf-8").splitlines()]


def twins(rng: Random) -> Iterator[Lesson]:
    """Several facts make a story. Each has a later sentence that keeps to it, and a twin of that one that doesn't."""
    lines = twin_lines()
    rng.shuffle(lines)
    while lines:
        recalled = rng.random() < 0.3
        some = [lines.pop() for _ in range(min(len(lines), 3 if recalled else FACTS_IN_A_LESSON))]
        candidates: list[Candidate] = []
        for fact, agrees, breaks in some:
            candidates += [Candidate(agrees, "agrees"), Candidate(breaks, "conflict", len(candidates), fact)]
        yield Lesson("twins", [fact for fact, _, _ in some], candidates, None, 200 if recalled else 0)
