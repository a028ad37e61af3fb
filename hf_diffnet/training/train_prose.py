"""Training a model of the `prose` layout on its lessons, and calibrating its two faults."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from functools import partial
from itertools import islice
from random import Random
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from ..data.overlap import fingerprint
from ..modeling.modeling_diffnet import DiffNetForStoryCloze
from ..modeling.prose_diffnet import NEVER, Findings, read, worst_readings
from ..modeling.readings_diffnet import CANDIDATE, STORY
from ..modeling.rows_diffnet import Row
from ..modeling.tensors_diffnet import IGNORED_LABEL
from ..recipes.keys import TransformerRecipe
from ..statistics import MIN_ROWS, platt_line
from ..systems.diffnet import DiffNetSystem
from ..systems.encoded import row_shape
from .job import Job
from .lessons import Lesson, forks, from_rows, passages, scenes, twins
from .loop import Progress, Task
from .planted import planted, redescribed

# For each kind of candidate, whether it is a misfit and whether it is a conflict. ORDER: only more so than its rival.
UNKNOWN, NO, YES, ORDER = range(4)
_TARGETS = {"good": (NO, NO), "agrees": (UNKNOWN, NO), "later": (ORDER, NO), "misfit": (YES, NO)}
_TARGETS |= {"wrong": (YES, UNKNOWN), "conflict": (UNKNOWN, YES)}
# For each fault: the kinds of candidate without it and with it, and how many with it the calibration allows for beside
# each good one.
POOL = ((("good",), ("misfit", "wrong"), 0.7), (("good", "agrees"), ("conflict",), 0.3))
WORDS_FOR_A_PASSAGE = 40
HELD_OUT_PASSAGES, FEWEST_HELD_OUT_WRITTEN = 200, 60


def _differences(row: Row, reading: int, rival: int) -> list[int]:
    """The places where a reading's candidate differs from its rival's, if the two are mostly the same."""
    own, other = (
        [at for at, segment in enumerate(row["segment_ids"][which]) if segment == CANDIDATE]
        for which in (reading, rival)
    )
    ids = [row["input_ids"][rival][at] for at in other], [row["input_ids"][reading][at] for at in own]
    match = SequenceMatcher(None, *ids, autojunk=False)
    changes = [(start, end) for tag, _, _, start, end in match.get_opcodes() if tag != "equal"]
    return [at for start, end in changes for at in own[start : end + 1]] if match.ratio() > 0.4 else own


def encode(system: DiffNetSystem, lesson: Lesson) -> Row:
    """The model's inputs, with `targets`, `rivals`, each reading's `facts`, and `marks` on the tokens at fault."""
    story = system.processor.story(lesson.story, lesson.window, lesson.latest)
    row = story.row([candidate.text for candidate in lesson.candidates])
    row["targets"] = [list(_TARGETS[candidate.kind]) for candidate in lesson.candidates]
    row["rivals"] = [candidate.rival for candidate in lesson.candidates]
    row["marks"], row["facts"] = [[0] * len(ids) for ids in row["input_ids"]], [0] * len(row["owners"])
    text, ends = " ".join(story.sentences), np.cumsum([len(part) + 1 for part in story.sentences])
    for reading, owner in enumerate(row["owners"]):
        candidate = lesson.candidates[owner - 1]
        if candidate.fact:
            number = 1 + int(np.searchsorted(ends, text.find(candidate.fact) + len(candidate.fact) // 2))
            seen = [
                n
                for n, kind in zip(*(row[key][reading] for key in ("sentence_ids", "segment_ids")), strict=True)
                if kind == STORY
            ]
            row["facts"][reading] = number * (
                number in seen + row["story_sentence_ids"] * (not row["recalls"][reading])
            )
        if row["facts"][reading] or (row["targets"][owner - 1][0] == YES and not row["recalls"][reading]):
            for at in _differences(row, reading, row["owners"].index(candidate.rival + 1)):
                row["marks"][reading][at] = 1
    for owner, candidate in enumerate(lesson.candidates, 1):
        if candidate.fact and not any(
            fact for fact, own in zip(row["facts"], row["owners"], strict=True) if own == owner
        ):
            row["targets"][owner - 1][1] = UNKNOWN  # the fact wasn't recalled
    return row


def _worst_faults(found: Findings, inputs: Mapping[str, Tensor]) -> Tensor:
    """(stories, candidates, 2)."""
    return torch.stack([worst_readings(column, inputs)[0] for column in found.faults.T], -1)


class _Learner(nn.Module):
    """The model's own parts under their own names, with the loss of a lesson."""

    def __init__(self, model: DiffNetForStoryCloze) -> None:
        super().__init__()
        self.encoder, self.head = model.encoder, model.head

    def forward(self, labels: Tensor, **inputs: Tensor) -> dict[str, Tensor]:
        found, targets = read(self.encoder.transformer, self.head, inputs), inputs["targets"]
        faults = _worst_faults(found, inputs)
        rivals = faults.gather(1, inputs["rivals"][..., None].expand_as(faults))
        losses = softplus(faults) * (targets == NO) + softplus(-faults) * (targets == YES) * faults.new_tensor(
            [0.6, 0.5]
        )
        losses = (losses + softplus(rivals - faults) * (targets >= YES)).sum((1, 2))

        # Where the tokens at fault are known, the fault must be found in them, and a conflict in no other sentence.
        marks, facts = inputs["marks"].flatten(0, 1).bool(), inputs["facts"].flatten()
        own, numbers = (inputs["segment_ids"] == CANDIDATE).flatten(0, 1), inputs["sentence_ids"].flatten(0, 1)
        tokens = torch.where((facts > 0)[:, None], found.token_faults[..., 1], found.token_faults[..., 0])
        near = ((numbers[:, :, None] == numbers[:, None]) & marks[:, None]).any(-1)
        weights = torch.where(facts > 0, 0.5, 0.3 * (marks != own).any(1)) * marks.any(1)
        located = softplus(-tokens.masked_fill(~marks, NEVER).logsumexp(1)) * weights
        located = located + 0.3 * softplus(tokens.masked_fill(near, NEVER).logsumexp(1)) * (facts > 0)
        earlier = inputs["story_sentence_ids"].repeat_interleave(inputs["owners"].shape[1], 0)
        is_fact = torch.cat([earlier, numbers * ~own], 1) == facts[:, None]
        located = located - 0.3 * (found.sources * is_fact).amax(1).clamp_min(1e-6).log() * (facts > 0)
        return {"loss": ((losses + located.reshape(len(losses), -1).sum(1)) * (labels != IGNORED_LABEL)).mean() / 4}


def _size(lesson: Lesson) -> int:
    """Roughly the characters that the encoder reads, so that a batch's halves take equal time."""
    story = sum(map(len, lesson.story))
    copied = min(story, 150 if lesson.latest is None else 4 * lesson.latest) + 800 * (
        story > 2200 or bool(lesson.window)
    )
    return min(story, 2200) + sum(copied + len(candidate.text) for candidate in lesson.candidates)


def _passage_count(texts: Sequence[list[str]], most: int) -> int:
    return min(most, -(-sum(len(sentence.split()) for text in texts for sentence in text) // WORDS_FOR_A_PASSAGE))


def _written(texts: Sequence[list[str]], rng: Random) -> Iterator[Lesson]:
    shares: dict[Callable[[Random], Iterator[Lesson]], int] = {
        partial(forks, False): 5,
        partial(scenes, False): 2,
        twins: 1,
        partial(planted, texts): 7,
        partial(redescribed, texts): 5,
    }
    waiting = {make: list[Lesson]() for make in shares}
    while True:
        (make,) = rng.choices(list(shares), list(shares.values()))
        if not waiting[make]:
            waiting[make] = list(make(rng))
            rng.shuffle(waiting[make])
        if waiting[make]:
            yield waiting[make].pop()
        else:  # the texts give none of these
            shares[make] = 0


def lessons_of(recipe: TransformerRecipe, job: Job, epoch: int) -> list[Lesson]:
    rng, texts = Random(f"{recipe.seed} {epoch}"), job.splits.texts
    own = [
        *from_rows(job.splits.train, recipe.junk_endings, recipe.variation, f"{recipe.seed} {epoch}"),
        *passages(texts, _passage_count(texts, recipe.passages), rng),
    ]
    return [*own, *islice(_written(texts, rng), round(recipe.written_lessons * len(own)))]


def _held_out_faults(system: DiffNetSystem, recipe: TransformerRecipe, job: Job) -> list[tuple[Lesson, np.ndarray]]:
    """Each held-out lesson, with its candidates' two faults before calibration."""
    rng, texts, model = Random(0), job.splits.held_texts, system.model
    held = [
        *from_rows(job.splits.validation, 1, 0, "held out"),
        *passages(texts, _passage_count(texts, HELD_OUT_PASSAGES), rng),
    ]
    written = [*scenes(True, rng), *forks(True, rng)] if recipe.written_lessons else []
    held += rng.sample(written, min(len(written), max(FEWEST_HELD_OUT_WRITTEN, len(held) // 4)))
    held += islice(redescribed(texts, rng), len(held) // 8 if recipe.written_lessons else 0)

    def faults(batch: dict[str, Tensor]) -> Tensor:
        return _worst_faults(read(model.encoder.transformer, model.head, batch), batch)

    with torch.autocast(model.device.type, torch.bfloat16, job.precision == "bf16"):
        return list(zip(held, system.batched([encode(system, one) for one in held], faults, row_shape), strict=True))


def _line(good: Sequence[float], bad: Sequence[float], share: float) -> list[float]:
    """Platt scaling, for a pool with `share` of bad candidates to each good one."""
    if min(len(good), len(bad)) < MIN_ROWS:
        return [1.0, 0.0]
    weights = [1.0] * len(good) + [share * len(good) / len(bad)] * len(bad)
    return platt_line(np.clip([*good, *bad], -30, 30), np.arange(len(weights)) >= len(good), weights) or [1.0, 0.0]


def calibrate(system: DiffNetSystem, recipe: TransformerRecipe, job: Job) -> dict[str, Any]:
    """Set the model's `fault_lines`. Gives them, and how good candidates fare on the held-out lessons."""
    held = _held_out_faults(system, recipe, job)
    lines = [[1.0, 0.0], [1.0, 0.0]]
    for column, (good_kinds, kinds, share) in enumerate(POOL * recipe.calibrate):
        # Only a fault's own lessons count. A good twin touches a fact, so it looks more like a conflict than most text.
        pairs = [
            (one.kind, row[column])
            for lesson, rows in held
            if any(one.kind in kinds for one in lesson.candidates) or not column
            for one, row in zip(lesson.candidates, rows, strict=True)
        ]
        good, bad = ([value for kind, value in pairs if kind in wanted] for wanted in (good_kinds, kinds))
        lines[column] = _line(good, bad, share)
    system.model.config.fault_lines = lines
    outcomes: dict[str, list[bool]] = {}
    for lesson, faults in held:
        odds = np.logaddexp(*(faults * np.array(lines)[:, 0] + np.array(lines)[:, 1]).T)
        for candidate, own in zip(lesson.candidates, odds, strict=True):
            name, won = (
                ("fits", own <= 0)
                if candidate.kind in ("good", "agrees")
                else (f"beats_{candidate.kind}", odds[candidate.rival] < own)
            )
            outcomes.setdefault(f"{lesson.source}_{name}", []).append(won)
    held_out = {name: {"n": len(won), "share": round(float(np.mean(won)), 4)} for name, won in outcomes.items()}
    return {"fault_lines": lines, "held_out": held_out}


def train_prose(system: DiffNetSystem, recipe: TransformerRecipe, job: Job, starting_weights: str) -> Progress:
    """Every epoch has new passages and junk, so the last one is kept."""
    lessons = lessons_of(recipe, job, 0)

    def renew(epoch: int) -> list[int]:
        if epoch:
            lessons[:] = lessons_of(recipe, job, epoch)
        return list(map(_size, lessons))

    def collate(numbers: list[int]) -> dict[str, Tensor]:
        return system.pad([encode(system, lessons[n]) for n in numbers]) | {"labels": torch.zeros(len(numbers))}

    given = [*job.splits.train, *({"story": text} for text in job.splits.texts)]
    hashes = {"training data": fingerprint(given), "starting weights": starting_weights}
    return job.train(_Learner(system.model), Task([0] * len(lessons), collate, None, hashes, renew), recipe)
