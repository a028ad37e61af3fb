"""Candidates that no story should end with, as generators and retrievers produce them, and rows that hold them."""

import re
import string
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from random import Random
from typing import NamedTuple

import yaml
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from ..data.examples import Example
from ..data.text import LETTERS, UNSPACED, wording, words
from ..modeling.sentences_diffnet import split_sentences

PHRASES: dict[str, list[str]] = yaml.safe_load(Path(__file__).with_name("junk_phrases.yaml").read_bytes())
MOST_STORIES_BEFORE = 7
ATTEMPTS = 20
_WORD = re.compile(rf"[{UNSPACED}]|{LETTERS}")  # it stops at an apostrophe, so that a possessive is still the name
_OTHER_PERSON = {"he": "she", "him": "her", "his": "her", "himself": "herself", "she": "he", "her": "his"}


def find_names(stories: Sequence[Sequence[str]]) -> set[str]:
    """The words that, inside a sentence, have their capital at least as often as not."""
    sentences = [_WORD.findall(sentence) for story in stories for sentence in story]
    inside = Counter(word for found in sentences for word in found[1:])
    capitals = {word for found in sentences for word in found if word.istitle()}
    least = int(len(stories) == 1)  # in one story, a word that only ever opens a sentence is seldom a name
    capitals = {word for word in capitals if word.lower() not in ENGLISH_STOP_WORDS}
    return {word for word in capitals if inside[word] >= max(least, inside[word.lower()])}


def names_in(sentences: Sequence[str], names: set[str]) -> list[str]:
    """The most frequent first."""
    return [word for word, _ in Counter(_WORD.findall(" ".join(sentences))).most_common() if word in names]


def renamed(text: str, old: str, new: str) -> str:
    return _WORD.sub(lambda word: new if word[0] == old else word[0], text)


class Material(NamedTuple):
    """What one junk candidate is made from."""

    rng: Random
    story: list[str]
    right: str
    names: list[str]  # in the story, the most frequent first
    other: list[str]  # another story's sentences, and its right ending
    other_names: list[str]

    @property
    def words(self) -> list[str]:
        return self.right.rstrip(".!?").split() or [self.right]

    def maybe(self) -> bool:
        return self.rng.random() < 0.5

    def tidy(self, parts: Sequence[str]) -> str:
        """Mostly with a capital and a full stop, so that their absence isn't what gives junk away."""
        text = " ".join(parts)
        return text if self.rng.random() < 0.25 else f"{text[:1].upper()}{text[1:].rstrip('.,!?')}."


def _other_ending(given: Material) -> str:
    return given.other[-1]


def _off_topic(given: Material) -> str:
    """A part of another story, often with this one's main name."""
    start = given.rng.randrange(len(given.other))
    text = " ".join(given.other[start : start + given.rng.choice([1, 1, 1, 2])])
    return renamed(text, given.other_names[0], given.names[0]) if given.names and given.other_names else text


def _copy(given: Material) -> str:
    start = given.rng.randrange(len(given.story))
    return " ".join(given.story[start : start + given.rng.choice([1, 1, 1, 1, 2, 4])])


def _near_copy(given: Material) -> str:
    rng, parts = given.rng, given.rng.choice(given.story).split()
    at = rng.randrange(len(parts))
    opener = rng.choice(["Then", "And", "So", "In the end,", "Finally,", "Again,", "Yes,"])
    changed = [
        parts[:at] + parts[at + 1 :],
        [*parts[:at], rng.choice(["really", "just", "also", "very", "then"]), *parts[at:]],
        [opener, parts[0] if parts[0] in given.names else parts[0].lower(), *parts[1:]],
        [rng.choice(["He", "She", "They", *given.names]), *parts[1:]],
        [part.lower() for part in parts],
    ]
    return given.tidy(rng.choice(changed))


def _loop(given: Material) -> str:
    rng, parts = given.rng, given.words
    end, times = rng.randint(1, len(parts)), rng.randint(2, 4)
    stuck = parts[max(0, end - rng.randint(1, 4)) : end]
    stuck = ["and", *stuck] if rng.random() < 0.25 else stuck
    if rng.random() < 0.3:
        return " ".join([given.right] * rng.randint(2, 3))
    return given.tidy(parts[:end] + stuck * times + parts[end:] * given.maybe())


def _fragment(given: Material) -> str:
    rng, parts = given.rng, given.words
    # Cut after such a word, a sentence is plainly unfinished. Cut elsewhere, it may still be whole.
    dangling = [at for at, word in enumerate(parts[:-1], 1) if word in ("the", "a", "an", "to", "of", "and", "was")]
    if dangling and given.maybe():
        return " ".join(parts[: rng.choice(dangling)]) + rng.choice(["", "", ".", "..."])
    size = rng.randint(1, max(1, len(parts) // 2))
    return " ".join(rng.choice([parts[:size], parts[:size], parts[-size:]]))


def _spliced(given: Material) -> str:
    """It starts well and rambles on, as a generator does that has lost its way."""
    rng, parts = given.rng, given.words[: max(2, len(given.words) // 2)]
    for _ in range(rng.randint(1, 4)):
        more = rng.choice(given.other + given.story[-2:]).rstrip(".!?").split()
        parts = parts + more[rng.randint(0, len(more) // 2) :][:9]
    return given.tidy(parts)


def _shuffled(given: Material) -> str | None:
    parts = given.right.split() if given.maybe() else given.words
    kept = int(given.rng.random() < 0.3)  # the subject may stay first
    if len(parts) < 3 + kept:
        return None
    parts[kept:] = given.rng.sample(parts[kept:], len(parts) - kept)
    return " ".join(parts) if given.maybe() else given.tidy(parts)


def _broken_grammar(given: Material) -> str | None:
    rng, parts = given.rng, given.words
    bare = [word for word in parts if word.lower() not in ENGLISH_STOP_WORDS]
    if len(parts) - len(bare) >= 3 and bare and rng.random() < 0.3:
        return given.tidy(bare)
    for at in rng.sample(range(len(parts)), min(len(parts), max(2, len(parts) // 3))):
        stray = rng.choice(["the", "of", "is", "to", "are", "a", "did", "be", "which", "them"])
        parts[at] = rng.choice([f"{parts[at]} {stray}", f"{stray} {parts[at]}", f"{parts[at]}ing", stray])
    return given.tidy(parts)


def _wrong_person(given: Material) -> str | None:
    """The right ending, of somebody who isn't in the story."""
    present, (subject, *rest) = set(words(" ".join(given.story))), given.right.split()
    stranger = next((name for name in given.other_names if name.lower() not in present), None)
    opposite = {"He": {"she", "her"}, "She": {"he", "him", "his"}}.get(subject)
    if opposite and not opposite & present and present & _OTHER_PERSON.keys() and (given.maybe() or not stranger):
        return given.tidy([_OTHER_PERSON.get(word.lower(), word) for word in (subject, *rest)])
    if stranger and given.names and given.names[0] in given.right:
        return renamed(given.right, given.names[0], stranger)
    return " ".join([stranger, *rest]) if stranger and subject in ("He", "She", "I", "They", "We") else None


def _noise(given: Material) -> str:
    rng, size = given.rng, given.rng.randint(2, 9)
    if given.maybe():
        return given.tidy(rng.choices(" ".join(given.story + given.other * given.maybe()).split(), k=size + 2))
    letters = rng.choice([string.ascii_lowercase, string.digits, string.punctuation, string.printable[:94]])
    return " ".join("".join(rng.choices(letters, k=rng.randint(1, 5))) for _ in range(size // 2))


def phrase(templates: Sequence[str], given: Material) -> str:
    text = re.sub(r"\{(.*?)\}", lambda choice: given.rng.choice(choice[1].split("|")), given.rng.choice(templates))
    return text.replace("NAME", (given.names or ["Sam"])[0])


# A kind gives None for a row that it can't spoil.
Kind = Callable[[Material], str | None]
KINDS: dict[str, Kind] = {
    "other_ending": _other_ending,
    "off_topic": _off_topic,
    "copy": _copy,
    "near_copy": _near_copy,
    "loop": _loop,
    "fragment": _fragment,
    "spliced": _spliced,
    "shuffled": _shuffled,
    "broken_grammar": _broken_grammar,
    "wrong_person": _wrong_person,
    "noise": _noise,
    **{name: partial(phrase, templates) for name, templates in PHRASES.items()},
}
# How often each is drawn for training. Those that are soon learnt keep a weight of 1.
_WEIGHTS = {"other_ending": 4, "off_topic": 4, "fragment": 3} | dict.fromkeys(
    ("copy", "near_copy", "shuffled", "filler", "wrong_person", "broken_grammar"), 2
)


class Junk:
    """Makes junk for some rows, from those rows alone."""

    def __init__(self, rows: Sequence[Example], kinds: Mapping[str, Kind] = KINDS) -> None:
        self.rows: list[Example] = [{**row, "story": split_sentences(row["story"])} for row in rows]
        self.kinds, self.names = kinds, find_names([row["story"] for row in self.rows])

    def _another_story(self, row: Example, rng: Random) -> list[str]:
        for _ in range(ATTEMPTS):
            if (other := rng.choice(self.rows))["story"] != row["story"]:
                return [*other["story"], other["endings"][other["label"]]]
        return [rng.choice(["The bridge was painted in May.", "A storm closed the harbour."])]

    def candidate(self, row: Example, kind: str, rng: Random) -> str | None:
        """One of a kind, which is none of the row's own endings."""
        story, other = row["story"] or ["."], self._another_story(row, rng)
        right = row["endings"][row["label"]]
        text = self.kinds[kind](
            Material(rng, story, right, names_in(story, self.names), other, names_in(other, self.names))
        )
        return text if text and text.strip() and wording(text) not in map(wording, row["endings"]) else None

    def candidates(self, row: Example, count: int, rng: Random) -> list[str]:
        kinds = rng.choices(list(self.kinds), [_WEIGHTS.get(kind, 1) for kind in self.kinds], k=count * ATTEMPTS)
        return list(islice(filter(None, (self.candidate(row, kind, rng) for kind in kinds)), count))

    def after_other_stories(self, row: Example, count: int, rng: Random) -> Example:
        before = [sentence for _ in range(count) for sentence in self._another_story(row, rng)[:-1]]
        return {**row, "story": before + row["story"]}

    def _varied(self, row: Example, count: int, share: float, rng: Random) -> Example:
        """Each change befalls `share` of the rows. They keep length and typing from becoming signs of junk."""
        if len(row["story"]) > 2 and rng.random() < share:
            moved = rng.randint(1, 2)
            start = " ".join(row["story"][-moved:])
            row = {**row, "story": row["story"][:-moved], "endings": [f"{start} {end}" for end in row["endings"]]}
        row = {**row, "endings": row["endings"] + self.candidates(row, count, rng)}
        if rng.random() < share:
            retype = rng.choice([str.lower, lambda text: text.rstrip(".") or text])
            row["endings"] = list(map(retype, row["endings"]))
        if rng.random() < share:
            row = self.after_other_stories(row, round(rng.triangular(1, MOST_STORIES_BEFORE, 1)), rng)
        return row

    def mixed_in(self, count: int, variation: float, seed: str) -> list[Example]:
        """The rows, each with `count` junk candidates after its own endings."""
        rng = Random(seed)
        return [self._varied(row, count, variation, rng) for row in self.rows]
