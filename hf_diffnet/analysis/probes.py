"""Table 5 of the Diff-Net paper for any system: change the story, keep the endings, and score again."""

from collections.abc import Sequence

import numpy as np
from tqdm.auto import tqdm

from ..data.examples import UNKNOWN, Example
from ..data.overlap import story_groups
from ..errors import DataError
from ..modeling.sentences_diffnet import split_sentences
from ..statistics import Accuracy, Comparison, accuracy, compare, correct_together, credits
from ..systems.base import System, scores_of

# Each position costs a pass over the data. Past this one, only a story's last sentence gets a probe.
MAX_POSITION = 10

FULL, NO_STORY = "full", "no_story"
WITHOUT = "without_sentence_"
TITLES = {
    FULL: "Entire story",
    "without_last_sentence": "Without the last sentence",
    NO_STORY: "No story",
    "reversed": "Sentences reversed",
    "shuffled": "Sentences shuffled",
    "other_story": "Another row's story",
}


class Probe(Accuracy):
    title: str
    rows_changed: int
    #: The share of rows on which it picks the same ending as with the entire story.
    same_pick: float
    #: This probe minus the entire story, corrected for the number of probes. None for the entire story itself.
    change: Comparison | None


def probe_title(key: str) -> str:
    return TITLES.get(key) or f"Without sentence {key.removeprefix(WITHOUT)}"


def _shuffled(story: list[str], rng: np.random.Generator) -> list[str]:
    order = story
    while order == story and len(set(story)) > 1:
        order = [story[at] for at in rng.permutation(len(story))]
    return order


def _other_stories(examples: Sequence[Example], rng: np.random.Generator) -> list[list[str]] | None:
    """For each row a different story, even where rows share one. None if the data has only one story."""
    groups = story_groups(examples)
    story_of = {group: example["story"] for group, example in zip(groups, examples, strict=True)}
    if len(story_of) < 2:
        return None
    ring = rng.permutation(list(story_of)).tolist()
    following = dict(zip(ring, ring[1:] + ring[:1], strict=True))
    return [list(story_of[following[group]]) for group in groups]


def probe_examples(examples: Sequence[Example], seed: int = 0) -> dict[str, list[Example]]:
    """The rows under each probe, in their order, with their ids, endings and answers.

    The keys are `full`, `without_sentence_1` and so on, `without_last_sentence` (unless it repeats a numbered probe),
    `no_story`, `reversed`, `shuffled` and `other_story` (if there are two stories).
    A row that a probe doesn't apply to, such as a story too short for it, stays as it is.
    """
    rng = np.random.default_rng(seed)
    stories = [split_sentences(example["story"]) for example in examples]
    lengths = {len(story) for story in stories}
    longest = max(lengths, default=0)
    probes = {FULL: stories}
    for at in range(min(longest, MAX_POSITION)):
        probes[f"{WITHOUT}{at + 1}"] = [story[:at] + story[at + 1 :] for story in stories]
    if len(lengths) > 1 or longest > MAX_POSITION:
        probes["without_last_sentence"] = [story[:-1] for story in stories]
    probes[NO_STORY] = [[] for _ in stories]
    probes["reversed"] = [story[::-1] for story in stories]
    probes["shuffled"] = [_shuffled(story, rng) for story in stories]
    if others := _other_stories(examples, rng):
        probes["other_story"] = others
    return {
        key: [
            example if new == old else {**example, "story": new}
            for example, old, new in zip(examples, stories, changed, strict=True)
        ]
        for key, changed in probes.items()
    }


def run_probes(
    system: System,
    examples: Sequence[Example],
    seed: int = 0,
    *,
    scores: Sequence[list[float]] | None = None,
    blind_scores: Sequence[list[float]] | None = None,
) -> dict[str, Probe]:
    """Each probe's accuracy and paired change, without retraining.

    Pass the unchanged rows' `scores`, and the `blind_scores` of those without a story, if they are known. Stored
    predictions have no probes but those.
    """
    labels = [example["label"] for example in examples]
    if UNKNOWN in labels:
        raise DataError(f"Row {examples[labels.index(UNKNOWN)]['id']!r} has no answer, and the probes need one.")
    scores = scores_of(system, examples) if scores is None else scores
    probes: dict[str, Probe] = {}
    changes: dict[str, Comparison] = {}
    if system.stored:
        blind: list[Example] = [{**example, "story": []} for example in examples]
        asked = {FULL: list(examples)} | ({} if blind_scores is None else {NO_STORY: blind})
    else:
        asked = probe_examples(examples, seed)
    for key, rows in tqdm(asked.items(), "Probes", leave=False, disable=None):
        changed = [at for at, row in enumerate(rows) if row["story"] != examples[at]["story"]]
        if key == NO_STORY and blind_scores is not None:
            probed = blind_scores
        else:
            fresh = dict(zip(changed, scores_of(system, [rows[at] for at in changed]), strict=True))
            probed = [fresh.get(at, row) for at, row in enumerate(scores)]
        probes[key] = {
            "title": probe_title(key),
            **accuracy(probed, labels),
            "rows_changed": len(changed),
            "same_pick": float(np.mean([np.argmax(a) == np.argmax(b) for a, b in zip(probed, scores, strict=True)])),
            "change": None,
        }
        if key != FULL:
            changes[key] = compare(credits(probed, labels), credits(scores, labels), seed)
    for key, change in zip(changes, correct_together(list(changes.values())), strict=True):
        probes[key]["change"] = change
    return probes
