"""Conflicts that are put into people's prose.

Without them, every conflict that a model meets is in model-written text, and it learns that people make none.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate
from random import Random

from ..modeling.sentences_diffnet import COMMON_WORDS
from .lessons import Candidate, Lesson, twin_lines

FACTS = 3
# How many sentences back a description may have been given.
REACH = 14
_OPPOSITES = [
    *("red green blue yellow black white grey brown", "two three four five six seven ten twelve", "left right"),
    *("old young", "big little", "large small", "tall short", "fat thin", "hot cold", "empty full", "open closed"),
    *("wooden iron stone glass", "gold silver brass", "front back", "upper lower", "north south", "east west"),
    *("first second third", "elder younger", "summer winter", "morning evening", "wet dry", "french german english"),
]
_OTHERS = {word: [other for other in line.split() if other != word] for line in _OPPOSITES for word in line.split()}
_DESCRIBED = re.compile(rf"\b(?:[Tt]he|[Hh]is|[Hh]er|[Mm]y|[Tt]heir) ({'|'.join(_OTHERS)}) ([a-z]{{3,}})\b")


def planted(texts: Sequence[list[str]], rng: Random) -> Iterator[Lesson]:
    """Written facts among a passage's sentences, and their twins beside its next one."""
    lines, weights = twin_lines(), list(accumulate(map(len, texts)))
    for _ in range(sum(map(len, texts)) // 20):
        (text,) = rng.choices(texts, cum_weights=weights)
        at = rng.randrange(min(4, len(text) - 1), len(text))
        story, candidates = text[max(0, at - rng.randint(3, 8)) : at], list[Candidate]()
        for fact, *pair in rng.sample(lines, FACTS):
            story.insert(rng.randrange(len(story)), fact)
            form = rng.choice(["{0}", "{1} {0}", "{1} {0}", "{0} {1}"])
            agrees, breaks = (form.format(sentence, text[at]) for sentence in pair)
            candidates += [Candidate(agrees, "agrees"), Candidate(breaks, "conflict", len(candidates), fact)]
        yield Lesson("planted", story, candidates)


def redescribed(texts: Sequence[list[str]], rng: Random) -> Iterator[Lesson]:
    """Where an author says `the green door` twice, one door turns red: in the story, or else in the candidate."""
    places = []
    for text in texts:
        seen: dict[tuple[str, ...], int] = {}
        for at, sentence in enumerate(text):
            for word, noun in (pair for pair in _DESCRIBED.findall(sentence) if pair[1] not in COMMON_WORDS):
                if 0 < at - (first := seen.get((word, noun), at)) <= REACH:
                    places.append((text, first, at, word, noun))
                seen[word, noun] = at
    for text, first, at, word, noun in places:
        story, other = text[max(0, first - rng.randint(0, 2)) : at], rng.choice(_OTHERS[word])
        own, fact = " ".join(text[at : at + rng.randint(1, 2)]), text[first]
        # With two such things in the story, either description may be right.
        if not any(f"{rival} {noun}" in " ".join([*story, own]) for rival in _OTHERS[word]):
            changed, changed_fact, *changed_story = (
                re.sub(rf"\b{word} {noun}\b", f"{other} {noun}", one) for one in (own, fact, *story)
            )
            if rng.random() < 0.5:
                own, changed, fact, story = changed, own, changed_fact, changed_story
            yield Lesson("redescribed", story, [Candidate(own, "agrees"), Candidate(changed, "conflict", 0, fact)])
