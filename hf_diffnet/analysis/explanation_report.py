"""Explanations for the terminal, as JSON and as a page."""

from collections.abc import Iterator, Mapping
from typing import Any

from ..data.examples import UNKNOWN
from .report import Report, paragraph, percent

Explained = Mapping[str, Any]

LISTED_WORDS = 3
# In log-odds. An effect below this rounds to 0.00, and isn't named as a cause.
NEGLIGIBLE = 0.005
# A story's bars and shading are scaled to its largest effect, or to this, so that tiny effects look tiny.
SMALLEST_SCALE = 1.0
KEY = (
    "Each sentence and word was removed in turn. Its effect is the change that it makes to an ending's log-odds: "
    "plus supports the ending, and minus counts against it."
)


def headline(story: Explained) -> str:
    pick = story["label"]
    if story["tie"]:
        return f"The model is undecided: its best endings tie at {percent(story['scores'][pick], 0)}."
    return f"The model picks ending {pick + 1}, with {percent(story['scores'][pick])}."


def summary(story: Explained) -> str:
    pick = story["label"]
    parts = [f"Without the story, ending {pick + 1} gets {percent(story['scores_without_story'][pick])}."]
    sizes = [abs(sentence["effect"]) for sentence in story["sentences"]]
    if max(sizes, default=0) >= NEGLIGIBLE:
        parts.append(f"Sentence {sizes.index(max(sizes)) + 1} moves it most.")
    elif sizes:
        parts.append("No single sentence moves it.")
    if story["answer"] != UNKNOWN:
        parts.append(f"The answer is ending {story['answer'] + 1}.")
    return " ".join(parts)


def signed(effect: float) -> str:
    return f"{effect:+.2f}" if abs(effect) >= NEGLIGIBLE else "0.00"


def pieces(ending: str, words: list[Explained]) -> Iterator[tuple[str, float | None]]:
    """The whole ending in order: each word with its effect, and what lies between them with None."""
    done = 0
    for word in words:
        yield from ((ending[done : word["start"]], None), (word["text"], word["effect"]))
        done = word["end"]
    yield ending[done:], None


def scale(removals: list[Explained]) -> float:
    return max([SMALLEST_SCALE, *(abs(removal["effect"]) for removal in removals)])


def _story_lines(story: Explained) -> Iterator[str]:
    pick = story["label"]
    yield paragraph(f"Story {story['id']}. {headline(story)}")
    yield paragraph(summary(story))
    if story["sentences"]:
        yield f"  Effect on ending {pick + 1}, and its probability without the sentence"
    for number, sentence in enumerate(story["sentences"], 1):
        without = percent(sentence["scores_without"][pick])
        yield paragraph(sentence["text"], f"  {signed(sentence['effect']):>6} {without:>7}  {number}. ")
    for at, (ending, words) in enumerate(zip(story["endings"], story["words"], strict=True)):
        yield paragraph(ending, f"  Ending {at + 1}, {percent(story['scores'][at])}: ")
        ranked = sorted(words, key=lambda word: -abs(word["effect"]))[:LISTED_WORDS]
        if named := [f"{w['text']} {signed(w['effect'])}" for w in ranked if abs(w["effect"]) >= NEGLIGIBLE]:
            yield paragraph(", ".join(named), "    Strongest words: ")
    yield ""


class Explanation(Report):
    template = "explanation.html.jinja"

    def __str__(self) -> str:
        return "\n".join(
            [*(line for story in self._findings["stories"] for line in _story_lines(story)), paragraph(KEY)]
        )

    def _context(self) -> dict[str, Any]:
        helpers = {helper.__name__: helper for helper in (headline, summary, signed, pieces, scale)}
        return {"title": "Explanation", "stories": self._findings["stories"], "key": KEY, **helpers}
