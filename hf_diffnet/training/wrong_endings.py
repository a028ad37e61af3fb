"""Turning whole stories into examples, with a wrong ending that is hard to tell from the right one.

A random story's ending gives itself away: it has another topic, another name and other pronouns. So the wrong ending
comes from a story on the same topic, takes this story's main name, and looks like the right one from outside.
"""

import re
from collections import Counter
from collections.abc import Sequence
from collections.abc import Set as AbstractSet
from typing import NamedTuple

from sklearn import config_context
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, HashingVectorizer, TfidfTransformer
from sklearn.neighbors import NearestNeighbors

from ..data.examples import Example, Story
from ..data.text import LETTERS, UNSPACED, wording

NEIGHBOURS = 30
_WORD = re.compile(rf"[{UNSPACED}]|{LETTERS}")  # it stops at an apostrophe, so that a possessive is still the name
_PRONOUNS = {
    form: forms.split()[0]
    for forms in (
        "he him his himself",
        "she her hers herself",
        "i me my mine myself",
        "we us our ours ourselves",
        "they them their theirs themselves",
    )
    for form in forms.split()
}


class _Text(NamedTuple):
    people: list[str]  # names, and one form of each pronoun
    topic: list[str]


def find_names(stories: Sequence[Story]) -> set[str]:
    """The words that, inside a sentence, have their capital at least as often as not."""
    inside: Counter[str] = Counter()
    seen: set[str] = set()
    for story in stories:
        for words in map(_WORD.findall, story["story"]):
            inside.update(words[1:])
            seen.update(words)
    return {
        word
        for word in seen
        if word.istitle() and word.lower() not in _PRONOUNS and inside[word] >= inside[word.lower()]
    }


def names_in(sentences: Sequence[str], names: AbstractSet[str]) -> list[str]:
    """The most frequent first."""
    return [word for word, _ in Counter(_WORD.findall(" ".join(sentences))).most_common() if word in names]


def _read(sentences: Sequence[str], names: AbstractSet[str]) -> _Text:
    text = _Text([], [])
    for word in _WORD.findall(" ".join(sentences)):
        if word in names or word.lower() in _PRONOUNS:
            text.people.append(_PRONOUNS.get(word.lower(), word))
        elif word.lower() not in ENGLISH_STOP_WORDS:
            text.topic.append(word.lower())
    return text


def _neighbours(texts: Sequence[_Text], count: int) -> list[list[int]]:
    """For each of the first `count` texts, those with the nearest topics, nearest first and itself among them."""
    counts = HashingVectorizer(analyzer=list, alternate_sign=False, norm=None).transform(text.topic for text in texts)
    vectors = TfidfTransformer().fit_transform(counts)
    search = NearestNeighbors(n_neighbors=min(NEIGHBOURS + 1, len(texts)), metric="cosine").fit(vectors)
    with config_context(working_memory=128):
        return search.kneighbors(vectors[:count], return_distance=False).tolist()


def renamed(ending: str, old: str | None, new: str | None) -> str:
    return _WORD.sub(lambda word: new if new and word[0] == old else word[0], ending)


def _most_alike(right: str, candidates: Sequence[str], story: _Text, names: AbstractSet[str]) -> str:
    """The first candidate that brings in as many new people as `right`, then repeats as many of the story's words."""

    def outside(ending: str) -> tuple[int, int]:
        text = _read([ending], names)
        return len(set(text.people) - set(story.people)), len(set(text.topic) & set(story.topic))

    wanted = outside(right)
    return min(candidates, key=lambda ending: [abs(a - b) for a, b in zip(outside(ending), wanted, strict=True)])


def with_wrong_endings(stories: Sequence[Story], count: int) -> list[Example]:
    """The first `count` stories, each with its last sentence as the right ending. Any story may lend a wrong one.

    A story is left out if all its neighbours end as it does.
    """
    names = find_names(stories)
    texts = [_read(story["story"][:-1], names) for story in stories]
    main_names = [next(iter(names_in(story["story"][:-1], names)), None) for story in stories]
    examples: list[Example] = []
    for at, near in enumerate(_neighbours(texts, count)):
        *sentences, right = stories[at]["story"]
        lent = (renamed(stories[other]["story"][-1], main_names[other], main_names[at]) for other in near)
        if candidates := [ending for ending in lent if wording(ending) != wording(right)]:
            wrong = _most_alike(right, candidates, texts[at], names)
            # No Diff-Net's score depends on the endings' order.
            examples.append({"id": stories[at]["id"], "story": sentences, "endings": [right, wrong], "label": 0})
    return examples
