"""How a model fares against junk, on long stories and on other benchmarks. The scripts beside this one call it."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import islice
from random import Random
from typing import Any

import numpy as np
from public_sets import benchmark_rows
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from hf_diffnet import System, evaluate_model
from hf_diffnet.data.examples import Example
from hf_diffnet.data.text import words
from hf_diffnet.systems.base import MIN_FIT
from hf_diffnet.training.junk import Junk, Kind, Material, phrase

BENCHMARKS = ("socialiqa", "ecare", "piqa", "codah")
JUNK_IN_A_ROW = 5


def _keywords(given: Material) -> str:
    topic = [word for word in dict.fromkeys(words(" ".join(given.story))) if word not in ENGLISH_STOP_WORDS]
    return ", ".join(given.rng.sample(topic, min(5, len(topic))))


def _spliced(given: Material) -> str:
    first, second = given.words, given.other[0].split()
    return " ".join(first[: max(2, len(first) // 2)] + second)


def _misspelt(given: Material) -> str:
    return " ".join("".join(given.rng.sample(word, len(word))) for word in given.words) + "."


# No model is trained on these.
UNSEEN: dict[str, Kind] = {
    "code": partial(
        phrase,
        [
            "{for i in range(10): print(i)|def main(): return 0|import os, sys|x = y + 1;|return false;}",
            "SELECT {*|name|id} FROM {users|stories} WHERE name = 'NAME';",
            "<{div|p|span} class='{story|main}'></{div|p}>",
        ],
    ),
    "question": partial(
        phrase,
        [
            "{What|Why|How} did NAME {do next|feel|do that|decide}?",
            "{What|Which} is the {moral|main idea|best title} of {the|this} story?",
        ],
    ),
    "chat": partial(phrase, ["{lol|haha|omg|brb|idk} {same|so true|first comment|anyone here}{| 😂| 👍👍|!!!}"]),
    "proverb": partial(
        phrase,
        [
            "{A rolling stone gathers no moss|Still waters run deep|All roads lead to Rome|Walls have ears}.",
            "{Too many cooks spoil the broth|A watched pot never boils|Every dog has its day}.",
        ],
    ),
    "keywords": _keywords,
    "spliced": _spliced,
    "misspelt": _misspelt,
}


def on_other_benchmarks(system: System, count: int) -> dict[str, Any]:
    return {name: evaluate_model(system, benchmark_rows(name, "dev", count)) for name in BENCHMARKS}


def _junk_for(junk: Junk, row: Example, count: int | None, rng: Random) -> dict[str, str]:
    kinds = list(junk.kinds) if count is None else rng.sample(list(junk.kinds), len(junk.kinds))
    return dict(islice(((kind, text) for kind in kinds if (text := junk.candidate(row, kind, rng))), count))


def against_junk(
    system: System, rows: Sequence[Example], kinds: Mapping[str, Kind], count: int | None = None
) -> dict[str, Any]:
    """Each story gets `count` candidates of different kinds, or one of every kind. Five of them stand for its junk.

    A fit depends on no other candidate, so the junk's fits in this row are those of a row that holds junk alone.
    """
    rng, junk = Random(0), Junk(rows, kinds)
    made = [_junk_for(junk, row, count, rng) for row in junk.rows]
    mixed = [{**row, "endings": [*row["endings"], *own.values()]} for row, own in zip(rows, made, strict=True)]
    by_kind: dict[str, list[tuple[bool, bool]]] = {kind: [] for kind in kinds}
    stories, triples = [], []
    for row, own, prediction in zip(rows, made, system.predict(mixed), strict=True):
        written, values = np.split(prediction["fit"] or prediction["scores"], [len(row["endings"])])
        right, wrong = written[row["label"]], np.delete(written, row["label"]).max()
        for kind, value in zip(own, values, strict=True):
            by_kind[kind].append((value >= right, value >= MIN_FIT))
        best = max(rng.sample(list(values), JUNK_IN_A_ROW))
        stories.append([right > wrong, right > max(wrong, best), right >= MIN_FIT, wrong >= MIN_FIT, best < MIN_FIT])
        triples.append((right, wrong, values[0]))

    def means(names: Sequence[str], lines: Sequence[Sequence[bool]], without_fit: int) -> dict[str, float]:
        found = list(zip(names, np.mean(lines, 0).tolist(), strict=True))
        return {"n": len(lines), **dict(found if system.fit_line else found[:without_fit])}

    figures: dict[str, Any] = means(
        ("accuracy", "right_first_with_junk", "right_passes", "wrong_passes", "all_junk_refused"), stories, 2
    )
    if system.fit_line:
        figures["fit_calibration_error"] = _calibration_error(np.array(triples))
    return figures | {"kinds": {kind: means(("beats_right", "passes"), lines, 1) for kind, lines in by_kind.items()}}


def _calibration_error(fits: np.ndarray) -> float:
    """Over ten bins, in a pool of half right endings, a quarter wrong ones and a quarter junk: the three columns."""
    gaps = (fits - [1, 0, 0]) * [0.5, 0.25, 0.25] / len(fits)
    return float(np.abs(np.bincount(np.minimum(fits * 10, 9).astype(int).ravel(), gaps.ravel())).sum())
