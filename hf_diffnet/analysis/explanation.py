"""Which sentences and words decided a prediction, measured by removing each one and scoring again."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from ..data.examples import Example
from ..data.options import ReadOptions
from ..data.sentences import split_sentences
from ..data.sources import Data, load_examples
from ..errors import DiffNetError
from ..systems.base import System
from ..systems.loading import ModelSource, load_model
from .explanation_report import Explanation
from .statistics import winners
from .words import word_spans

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


def _variants(example: Example) -> Iterator[Example]:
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


def _explain_one(system: System, example: Example) -> dict[str, Any]:
    scored = iter(system.score(_variants(example)))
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
    return {
        "id": example["id"],
        "endings": example["endings"],
        "answer": example["label"],
        "label": best[0],
        "tie": len(best) > 1,
        "scores": scores,
        "scores_without_story": without_story,
        "sentences": sentences,
        "words": words,
    }


def _read(examples: Data | Mapping[str, Any], options: ReadOptions | None) -> list[Example]:
    if isinstance(examples, Mapping):
        examples = [examples]
    elif not isinstance(examples, str | os.PathLike):
        examples = list(islice(examples, MAX_STORIES + 1))
    rows = load_examples(examples, options, answers="optional")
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
    return list(rows)


def explain(
    model: ModelSource | Sequence[ModelSource] | None,
    examples: Data | Mapping[str, Any],
    *,
    options: ReadOptions | None = None,
) -> Explanation:
    """Explain the predictions of `model`, a system or what `load_model` takes, for one row, a few rows, or DATA.

    An `effect` is the log-odds of an ending with the sentence or word, minus those without it.
    A sentence's is for the ending that was picked, and a word's for the ending that holds it.
    """
    rows = _read(examples, options)
    system = load_model(model)
    return Explanation({"stories": [_explain_one(system, row) for row in rows]})
