"""`check`: where a whole story goes wrong.

The story is cut into passages. Each is judged as a candidate, after the text just before it and the far sentences most
like it. That much is bounded, so time grows linearly.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Literal, NamedTuple

import numpy as np
from rapidfuzz import fuzz
from scipy.special import expit, logit
from tqdm.auto import tqdm

from ..data.examples import Example
from ..data.manuscript import Place, sentences_in
from ..data.text import words
from ..errors import DataError, ModelError
from ..loading import Models, load_model
from ..modeling.readings_diffnet import Conflict, Memory, stems
from ..systems.base import Prediction, warn_of_cuts
from .check_report import CheckReport

# In words. Near the start, where reading is cheap, a passage is at most this share of what came before it.
PASSAGE, PASSAGE_SHARE, RECENT, RECALLED = 30, 0.12, 140, 90
# A fault's odds are divided by these. A misfit is rarer in a story than among the candidates that calibrate a model,
# and a conflict that two readings agree on is likelier than the less sure one says.
RARITY = {"conflict": 0.3, "misfit": 40.0}
REPEAT_WORDS, REPEAT_LIKENESS = 7, 0.85
ROWS_AT_A_TIME = 16
NEEDS_FIT = "A check needs a model that has a fit, such as builtin:ranker."

Kind = Literal["conflict", "repeat", "misfit"]
Judge = Callable[[Sequence[Example]], list[Prediction]]


class Finding(Place):
    kind: Kind
    probability: float
    earlier: Place | None


class Passage(NamedTuple):
    """Sentences, by their places in the story: those that are judged, and those that they are read after."""

    own: range
    context: list[int]


def _weighed(probability: float, rarity: float) -> float:
    return probability / (probability + (1 - probability) * rarity)


def _suspect(found: Prediction) -> Conflict | None:
    return (found.suspects or found.conflicts)[0]


class Checking:
    """One story's check. `rows` is nearly all that `report` will ask a model to judge."""

    def __init__(self, text: str) -> None:
        if not isinstance(text, str):
            raise DataError(f"The story must be one text, not a {type(text).__name__}.")
        self.text, self.sentences = text, sentences_in(text)
        if len(self.sentences) < 2:
            raise DataError(f"A check needs two or more sentences, and the story has {len(self.sentences)}.")
        self.texts = [sentence.text for sentence in self.sentences]
        self.words = list(map(words, self.texts))
        self.passages = list(self._passages())
        self.rows = list(map(self._row, self.passages))

    def _passages(self) -> Iterator[Passage]:
        before = [0, *accumulate(max(1, len(own)) for own in self.words)]
        keys, far, start = list(map(stems, self.texts)), Memory(), 1
        for end in range(2, len(self.texts) + 1):
            enough = before[end] - before[start] >= min(PASSAGE, PASSAGE_SHARE * before[start])
            if enough or end == len(self.texts) or self.sentences[end].opens_scene:
                while (at := len(far)) < start - 1 and before[start] - before[at] > RECENT:
                    far.add(keys[at], min(PASSAGE, before[at + 1] - before[at]))
                yield Passage(range(start, end), [*far.recall(keys[start:end], RECALLED), *range(len(far), start)])
                start = end

    def _row(self, passage: Passage) -> Example:
        story, own = ([self.texts[at] for at in part] for part in (passage.context, passage.own))
        name = f"line {self.sentences[passage.own.start].place['line']}"
        return {"id": name, "story": story, "endings": [" ".join(own)], "label": 0}

    def _one_by_one(self, passage: Passage) -> list[Passage]:
        return [Passage(range(at, at + 1), [*passage.context, *range(passage.own.start, at)]) for at in passage.own]

    def _finding(self, kind: Kind, at: int, probability: float, earlier: int | None = None) -> Finding:
        source = None if earlier is None else self.sentences[earlier].place
        return Finding(kind=kind, **self.sentences[at].place, probability=probability, earlier=source)

    def _repeats(self, passage: Passage) -> Iterator[Finding]:
        for (at,), context in self._one_by_one(passage):
            if len(self.words[at]) >= REPEAT_WORDS:
                likeness, earlier = max((fuzz.ratio(self.words[at], self.words[one]) / 100, one) for one in context)
                if likeness >= REPEAT_LIKENESS:
                    yield self._finding("repeat", at, likeness, earlier)

    def _holder(self, quoted: str, among: Sequence[int]) -> int:
        """The sentence with the middle of a quotation, since a model may split sentences elsewhere than the reader."""
        middle = " ".join(self.texts[at] for at in among).rfind(quoted) + len(quoted) // 2
        return among[int(np.searchsorted(np.cumsum([len(self.texts[at]) + 1 for at in among]), middle, "right"))]

    def _conflict(self, passage: Passage, conflict: Conflict, judge: Judge) -> Finding | None:
        """The two sentences must also conflict when they are read alone, as most false alarms don't."""
        # The less else the first reading saw, the less the second counts.
        weight = min(1, sum(len(self.words[at]) for at in passage.context) / RECENT)
        first, rarity = conflict["probability"], RARITY["conflict"] ** weight
        if _weighed(first, rarity) < 0.5:
            return None
        own, earlier = self._holder(conflict["text"], passage.own), self._holder(conflict["earlier"], passage.context)
        again = _suspect(judge([self._row(Passage(range(own, own + 1), [earlier]))])[0])
        least = min(first, again["probability"]) if again else 0
        probability = _weighed(first ** (1 - weight) * least**weight, rarity)
        return self._finding("conflict", own, probability, earlier) if probability >= 0.5 else None

    def _fault(self, passage: Passage, fit: float | None, conflict: Conflict | None, judge: Judge) -> Finding | None:
        if conflict and (finding := self._conflict(passage, conflict, judge)):
            return finding
        if fit is None or (probability := _weighed(1 - fit, RARITY["misfit"])) < 0.5:
            return None
        alone = judge(list(map(self._row, self._one_by_one(passage)))) if len(passage.own) > 1 else []
        return self._finding("misfit", passage.own[np.argmin([one.logits[0] for one in alone] or [0])], probability)

    def _fit(self, passage: Passage, found: Prediction) -> float | None:
        """A scene need not follow on from the last one, so only a conflict counts against its start."""
        if found.fit is None:
            raise ModelError(NEEDS_FIT)
        if not self.sentences[passage.own.start].opens_scene:
            return found.fit[0]
        return 1 - found.conflicts[0]["probability"] if found.conflicts[0] else None

    def report(self, judge: Judge, progress: bool = False) -> CheckReport:
        """`judge` is a system's."""
        fits, sizes, cut, findings = [], [], [], dict[int, Finding]()
        with tqdm(total=len(self.rows), desc="Checking", unit="passage", delay=3, disable=not progress) as bar:
            for start in range(0, len(self.rows), ROWS_AT_A_TIME):
                some = slice(start, start + ROWS_AT_A_TIME)
                for passage, found in zip(self.passages[some], judge(self.rows[some]), strict=True):
                    if (fit := self._fit(passage, found)) is not None:
                        fits.append(fit)
                        sizes.append(1 + sum(len(self.words[at]) for at in passage.own))
                    finding, repeats = self._fault(passage, fit, _suspect(found), judge), self._repeats(passage)
                    # A sentence has one finding. A repeat is plain to see, so it stands in place of the model's.
                    findings |= {one["start"]: one for one in filter(None, [finding, *repeats])}
                    cut += found.cut
                bar.update(len(self.rows[some]))
        warn_of_cuts(cut)
        ordered = sorted(findings.values(), key=lambda finding: -finding["probability"])
        score = expit(np.average(logit(np.clip(fits, 1e-3, 1 - 1e-3)), weights=sizes)) if fits else 1
        return CheckReport({"score": float(score), "findings": ordered}, self.text)


def check(text: str, model: Models | None = None, *, progress: bool = True) -> CheckReport:
    """Find the sentences of a story that contradict an earlier one, repeat one, or don't follow on.

    Args:
        text: The whole story, as plain text or Markdown, of up to a million characters.
        model: A loaded model, or anything that `load_model` takes, that has a fit. The default is `builtin:ranker`.
        progress: Whether a check that takes more than a few seconds shows a bar.

    Returns:
        A report with a `score` from 0 to 1 and its `findings`, likeliest first. It prints as text, and has `to_dict`
        and `to_html`.

    Example:
        >>> report = check("The old bell rang twice across the bay. The old bell rang twice across the bay.")
        >>> report.findings[0]["kind"], report.findings[0]["earlier"]["start"]
        ('repeat', 0)
    """
    return Checking(text).report(load_model(model).judge, progress)
