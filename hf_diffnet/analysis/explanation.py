"""Which sentences and words decided a prediction, measured by removing each one and scoring again."""

import math
from collections.abc import Iterator, Mapping
from itertools import islice, pairwise
from typing import Any

from ..data.examples import UNKNOWN, Example
from ..data.options import ReadOptions
from ..data.sources import Data, one_or_more, stream_rows
from ..data.text import word_spans
from ..errors import DataError, DiffNetError
from ..loading import Models, load_model
from ..modeling.sentences_diffnet import prose_sentences, split_sentences
from ..statistics import winners
from ..systems.base import System, scores_of, warn_of_cuts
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


STORED = "Stored predictions can't be asked about a changed story or ending, so there are no effects to show."


def headline(story: Explained) -> str:
    pick = story["label"]
    if story["tie"]:
        return f"The model is undecided: its best endings tie at {percent(story['scores'][pick], 0)}."
    return f"The model picks ending {pick + 1}, with {percent(story['scores'][pick])}."


def summary(story: Explained) -> str:
    pick = story["label"]
    blind = story["scores_without_story"]
    parts = [f"Without the story, ending {pick + 1} gets {percent(blind[pick])}."] if blind else []
    sizes = [abs(sentence["effect"]) for sentence in story["sentences"]]
    if max(sizes, default=0) >= NEGLIGIBLE:
        at = sizes.index(max(sizes))
        verb = "moves it most" if story["sentences"][at]["effect"] > 0 else "counts most against it"
        parts.append(f"Sentence {at + 1} {verb}.")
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

    @property
    def _key(self) -> str:
        return KEY if all(story["scores_without_story"] for story in self._findings["stories"]) else STORED

    def __str__(self) -> str:
        return "\n".join(
            [*(line for story in self._findings["stories"] for line in _story_lines(story)), paragraph(self._key)]
        )

    def _context(self) -> dict[str, Any]:
        helpers = {helper.__name__: helper for helper in (headline, summary, signed, pieces, scale)}
        return {"title": "Explanation", "stories": self._findings["stories"], "key": self._key, **helpers}


MAX_STORIES = 50
MAX_REMOVALS = 5_000
# Keeps the log-odds finite for a system that gives an ending a probability of 0.
FLOOR = 1e-12


def _removable_words(ending: str) -> list[tuple[int, int]]:
    spans = word_spans(ending)
    return spans if len(spans) > 1 else []  # without its only word, it would be no ending


def _without(text: str, start: int, end: int) -> str:
    before, after = text[:start], text[end:]
    return ((before if after[:1].strip() and not before.endswith(" ") else before.rstrip()) + after).strip()


def variants(example: Example) -> Iterator[Example]:
    """The row itself, without its story, without each sentence, and without each word of each ending."""
    sentences, endings = split_sentences(example["story"]), example["endings"]
    yield example
    yield {**example, "story": []}
    for at in range(len(sentences)):
        yield {**example, "story": sentences[:at] + sentences[at + 1 :]}
    for at, ending in enumerate(endings):
        for span in _removable_words(ending):
            yield {**example, "endings": [*endings[:at], _without(ending, *span), *endings[at + 1 :]]}


def _count_removals(example: Example) -> int:
    return len(split_sentences(example["story"])) + sum(len(_removable_words(ending)) for ending in example["endings"])


def _log_odds(scores: list[float], ending: int) -> float:
    others = sum(score for at, score in enumerate(scores) if at != ending)
    return math.log(max(scores[ending], FLOOR) / max(others, FLOOR))


def _unexplained(example: Example, scores: list[float]) -> dict[str, Any]:
    best = winners(scores)
    return {
        "id": example["id"],
        "endings": example["endings"],
        "answer": example["label"],
        "label": best[0],
        "tie": len(best) > 1,
        "scores": scores,
        "cut": False,
        "scores_without_story": None,
        "sentences": [],
        "words": [[] for _ in example["endings"]],
    }


def _explain_one(system: System, example: Example) -> dict[str, Any]:
    found = [prediction for _, prediction in system.judged(variants(example))]
    warn_of_cuts([any(found[0].cut)])
    scored = (prediction.scores for prediction in found)
    scores, without_story = next(scored), next(scored)
    best = winners(scores)

    def removal(text: str, ending: int) -> dict[str, Any]:
        without = next(scored)
        effect = _log_odds(scores, ending) - _log_odds(without, ending)
        return {"text": text, "effect": effect, "scores_without": without}

    sentences = [removal(sentence, best[0]) for sentence in split_sentences(example["story"])]
    words = [
        [{**removal(ending[start:end], at), "start": start, "end": end} for start, end in _removable_words(ending)]
        for at, ending in enumerate(example["endings"])
    ]
    return _unexplained(example, scores) | {
        "cut": any(found[0].cut),
        "scores_without_story": without_story,
        "sentences": sentences,
        "words": words,
    }


def _first(every_row: Iterator[Example], count: int | None) -> list[Example]:
    rows = list(islice(every_row, min(count or MAX_STORIES + 1, MAX_STORIES + 1)))
    if len(rows) > MAX_STORIES:
        raise DiffNetError(
            f"explain takes at most {MAX_STORIES} stories, and got more. "
            "Pass fewer, or use --first N on the command line. `audit --model` covers a whole data set."
        )
    if (removals := sum(map(_count_removals, rows))) > MAX_REMOVALS:
        raise DiffNetError(
            f"explain scores a row again for each sentence of its story and each word of its endings. "
            f"These rows have {removals:,}, and the limit is {MAX_REMOVALS:,}. Pass fewer or shorter ones."
        )
    return rows


def explain(
    model: Models | None,
    examples: Data | Mapping[str, Any],
    *,
    options: ReadOptions | None = None,
    first: int | None = None,
) -> Explanation:
    """Show which sentences and words decided a model's picks, for one row, a few rows or a file.

    An `effect` is the log-odds of an ending with the sentence or word, minus those without it.
    A sentence's is for the ending that was picked, and a word's for the ending that holds it.
    `first` takes only that many rows.
    """
    if first is not None and first < 1:
        raise DiffNetError(f"--first must be 1 or more, not {first}.")
    every_row = stream_rows(one_or_more(examples), options, "endings")
    rows = _first(every_row, first)
    system = load_model(model)
    if system.stored:
        return Explanation({"stories": list(map(_unexplained, rows, scores_of(system, [*rows, *every_row])))})
    return Explanation({"stories": [_explain_one(system, row) for row in rows]})


# `reason` scores a story again without each of this many passages, which are its last sentences, or their pairs.
PASSAGES, PASSAGE_SENTENCES = 4, 2
# In log-odds: the least effect that is given as a reason.
TELLING = 0.2


def reason(system: System, row: Example, index: int, min_fit: float) -> dict[str, Any]:
    """Why one ending fits or doesn't: a plain `sentence`, the `quotes` that follow it, and the `figures` behind it.

    It takes a few passes, however long the row is. For a system without a fit, to fit is to be the best ending.
    """
    if system.fit_line:
        row, index = {**row, "endings": [row["endings"][index]]}, 0
    elif len(row["endings"]) < 2:
        raise DataError("This model only compares candidates, so it needs two or more.")

    def values(*changes: Any) -> list[float]:
        return [(found.fit or found.scores)[index] for found in system.judge([{**row, **one} for one in changes])]

    def said(sentence: str, *quotes: str) -> dict[str, Any]:
        return {"sentence": sentence, "quotes": quotes, "figures": [{"of": of, "value": one} for of, one in figures]}

    (found,) = system.judge([row])
    value = (found.fit or found.scores)[index]
    fits, figures = value >= min_fit if found.fit else index in winners(found.scores), [("As it is", value)]
    if conflict := found.conflicts[index]:
        figures.append(("The chance that this is a contradiction", conflict["probability"]))
        return said("It contradicts something earlier in the story.", conflict["text"], conflict["earlier"])

    own = prose_sentences(row["endings"][index])
    if found.fit and not fits and len(own) > 1:
        cuts = sorted({math.ceil(len(own) * n / PASSAGES) for n in range(PASSAGES + 1)})
        (starts,) = system.judge([{**row, "endings": [" ".join(own[:end]) for end in cuts[1:-1]]}])
        fit = [*(starts.fit or ()), value]
        figures += [(f"If it stopped after: {own[end - 1]}", one) for end, one in zip(cuts[1:-1], fit, strict=False)]
        if at := next(at for at, one in enumerate(fit) if one < min_fit):
            return said("It starts well, and stops fitting here.", " ".join(own[cuts[at] : cuts[at + 1]]))

    story = prose_sentences(row["story"])
    reach = min(len(story), PASSAGES * PASSAGE_SENTENCES)
    spans = list(pairwise(sorted({len(story) - reach * n // PASSAGES for n in range(PASSAGES + 1)})))
    passages = [" ".join(story[start:end]) for start, end in spans]
    without = values(*({"story": story[:start] + story[end:]} for start, end in spans))
    figures += [(f"Without: {passage}", one) for passage, one in zip(passages, without, strict=True)]
    # Only a passage that pushes the way of the verdict is a reason for it.
    pushes = [
        (_log_odds([value, 1 - value], 0) - _log_odds([one, 1 - one], 0)) * (1 if fits else -1) for one in without
    ]
    push, passage = max(zip(pushes, passages, strict=True))
    verdicts = ("It doesn't fit", "It fits") if found.fit else ("Another is better", "It is the best")
    if fits and push >= TELLING:
        return said(f"{verdicts[1]}, and of the story's last lines it follows most from this.", passage)
    if fits:
        return said(f"{verdicts[1]}, and that rests on no one passage of the story's last lines.")
    if push >= TELLING and (not found.fit or max(without) >= min_fit):
        return said(f"{verdicts[0]}, since it goes badly with this passage.", passage)
    return said(f"{verdicts[0]}, since it doesn't follow on well from where the story stops.", story[-1])
