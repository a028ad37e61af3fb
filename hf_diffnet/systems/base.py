"""`System`, which every command scores with, and the `Prediction` that it gives for each row."""

import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, TypedDict

import numpy as np

from ..data import limits
from ..data.examples import Example
from ..data.options import NoAnswers
from ..data.problems import quote
from ..data.sources import Data, one_or_more, stream_rows
from ..errors import DataError, DiffNetError, ModelError
from ..files import StrPath
from ..modeling.readings_diffnet import Conflict, likely
from ..modeling.rows_diffnet import cut_message
from ..statistics import softmax, winners
from .batches import Cache, uncached

# Rows scored at a time: enough to group them by length, few enough that memory stays flat.
CHUNK_ROWS = 512
MIN_FIT = 0.5
LOWEST_LOGIT = float(np.finfo(np.float32).min)

Rows = Data | Mapping[str, Any]


class Ranked(TypedDict):
    """One candidate in the result of `System.rank`."""

    index: int
    ending: str
    fit: float | None
    cut: bool
    conflict: Conflict | None


@dataclass(frozen=True)
class Prediction:
    """What a system says of one row. Each list has an item for each ending.

    Attributes:
        logits: Numbers whose softmax is the `scores`.
        cut: Whether the ending, or its story, was too long for the model and lost a part.
        fit: The probability that the ending is a sensible continuation, or None if the system can't say.
        conflicts: The ending's conflict with the story, or None if the system found none.
        suspects: Its likeliest conflict, however unlikely, at which `check` takes a second look.
    """

    logits: np.ndarray
    cut: list[bool]
    fit: list[float] | None
    conflicts: list[Conflict | None]
    suspects: Sequence[Conflict | None] = ()

    @cached_property
    def scores(self) -> list[float]:
        """The probability that each ending is the right one."""
        return softmax(self.logits).tolist()

    def to_dict(self, example: Example, min_fit: float = MIN_FIT) -> dict[str, Any]:
        """The row as `System.predict` gives it."""
        best = winners(self.scores)
        return {
            "id": example["id"],
            "label": best[0],
            "ending": example["endings"][best[0]],
            "scores": self.scores,
            "tie": len(best) > 1,
            "fit": self.fit,
            "none_fits": self.fit and max(self.fit) < min_fit,
            "conflicts": self.conflicts,
            "cut": any(self.cut),
        }


def warn_of_cuts(cut: Sequence[bool]) -> None:
    """For results that have no place for a mark. `cut` has an item for each row."""
    if any(cut):
        warnings.warn(cut_message(sum(cut), len(cut)), stacklevel=3)


class System:
    """Anything that gives each ending of a story a probability. `load_model` makes one.

    `score`, `predict` and `stream` take DATA, a DataFrame, a Dataset, any iterable of rows, or one row. They raise
    `DataError` for a bad row. A subclass writes `logits`, or `judge` if it has more to say, and gets the rest.

    Example:
        >>> class Shortest(System):
        ...     def logits(self, examples):
        ...         return [[-len(ending) for ending in example["endings"]] for example in examples]
        >>> Shortest().rank("It rained.", ["We all got wet.", "We ran."])[0]["ending"]
        'We ran.'
    """

    #: Hashes of the stories and ids that it was trained on.
    trained_on: frozenset[str] = frozenset()
    #: For a system that judges each ending alone: the slope and intercept from an ending's logit to its fit's log-odds.
    fit_line: Sequence[float] | None = None
    #: True if it only repeats stored answers. It then needs all the rows at once, and takes no changed ones.
    stored: bool = False
    #: For a language model: how an ending's log-likelihood becomes its score.
    scoring: str | None = None
    #: Where the outputs of `frozen_model` are kept between runs, if anywhere.
    cache: Cache = staticmethod(uncached)

    def frozen_model(self) -> Any:
        """The network whose outputs depend on no label and no seed, or None."""
        return None

    def check(self, examples: Iterable[Example]) -> None:
        """Raise `DataError` for a row that is past this system's limits, without scoring any."""

    def logits(self, examples: Sequence[Example]) -> Sequence[Sequence[float] | np.ndarray]:
        """For each example, one number an ending, whose softmax is its probability. A story may be empty."""
        if type(self).judge is System.judge:
            raise NotImplementedError(f"{type(self).__name__} must have its own `logits` or `judge`.")
        return [found.logits for found in self.judge(examples)]

    def judge(self, examples: Sequence[Example]) -> list[Prediction]:
        """A `Prediction` for each example. They are checked already, and few enough to score at once."""
        return [self.prediction(row) for row in self.logits(examples)]

    def prediction(
        self, logits: Any, cut: bool | Sequence[bool] = False, conflicts: list[Conflict | None] | None = None
    ) -> Prediction:
        """A `Prediction` from one row's logits, with the fits that `fit_line` gives them."""
        values = np.asarray(logits, dtype=np.float64)
        fit = np.exp(-np.logaddexp(0, -np.polyval(self.fit_line, values))).tolist() if self.fit_line else None
        conflicts = conflicts or [None] * len(values)
        return Prediction(values, np.broadcast_to(cut, len(values)).tolist(), fit, likely(conflicts), conflicts)

    def judged(self, examples: Iterable[Example]) -> Iterator[tuple[Example, Prediction]]:
        """Any number of checked examples, each with its `Prediction`, holding only a chunk in memory."""
        rows = iter(examples)
        while chunk := list(islice(rows, None if self.stored else CHUNK_ROWS)):
            yield from zip(chunk, self.judge(chunk), strict=True)

    def _read(self, rows: Rows, answers: bool = False) -> Iterator[Example]:
        if isinstance(rows, list) and rows and isinstance(rows[0], tuple | list):
            raise DataError("A row is a dict with `story` and `endings`. For (story, text) pairs, call score_pairs.")
        options = None if answers else NoAnswers()
        return stream_rows(one_or_more(rows), options, "scoring", lone_endings=bool(self.fit_line))

    def stream(self, examples: Rows) -> Iterator[tuple[Example, list[float]]]:
        """Each example with its probabilities, in order. It warns at the first row that is cut."""
        warned = False
        for example, found in self.judged(self._read(examples, answers=True)):
            if any(found.cut) and not warned:
                warned = True
                warnings.warn(f"The row with id {example['id']!r} was too long, and was cut.", stacklevel=2)
            yield example, found.scores

    def score(self, examples: Rows) -> list[list[float]]:
        """For each example, the probability of each of its endings. It warns if rows were cut."""
        return scores_of(self, self._read(examples))

    def predict(self, examples: Rows, *, min_fit: float = MIN_FIT) -> Iterator[dict[str, Any]]:
        """For each example its `id`, `label`, `ending`, `scores`, `tie`, `fit`, `none_fits`, `conflicts` and `cut`.

        A tie goes to the lowest index. `fit` has each ending's own probability of being a sensible continuation, and
        `none_fits` says that all are under `min_fit`. Both are None for a system that has no fit.
        """
        if not 0 <= min_fit <= 1:
            raise DiffNetError(f"The least fit must be from 0 to 1, not {min_fit}.")
        for example, found in self.judged(self._read(examples)):
            yield found.to_dict(example, min_fit)

    def rank(self, story: str | Sequence[str], candidates: Iterable[str], top_k: int | None = None) -> list[Ranked]:
        """Order candidate continuations of a story, best first.

        Args:
            story: The text so far, or a list of its sentences or paragraphs.
            candidates: One or more texts. A blank one comes last, with a fit of 0.
            top_k: How many to give. The default is all.

        Returns:
            For each, its `index` among the candidates, the `ending` as it was given, its `fit`, whether it was `cut`,
            and its `conflict` with the story or None. `fit` is None for a system that has none.
        """
        if top_k is not None and top_k < 1:
            raise DiffNetError(f"top_k must be 1 or more, not {top_k}.")
        given, row = row_to_rank(story, candidates)
        found = self.judge([row])[0] if len(row["endings"]) > (0 if self.fit_line else 1) else None
        return self.ranked(given, found)[:top_k]

    def score_pairs(self, pairs: Iterable[Sequence[Any]]) -> np.ndarray:
        """The fit of each (story, text) pair, as an array. A blank text gets 0, and it warns if pairs were cut.

        A cross-encoder gives what `CrossEncoder.predict` does. Any other system must have a fit.
        """
        (lowest,) = self.own_scores(self.prediction([LOWEST_LOGIT]))
        stories: dict[tuple[str, ...], list[tuple[int, str]]] = {}  # so that each is read once
        count = 0
        for count, pair in enumerate(pairs, 1):
            try:
                if isinstance(pair, str | Mapping) or not isinstance(pair, Collection) or len(pair) != 2:
                    raise DataError(f"it is {quote(pair)}, and must be a story and a text.")
                story, text = pair
                row = row_to_rank(story, [text])[1]
            except DataError as error:
                raise DataError(f"Pair {count}: {error}") from error
            stories.setdefault(tuple(row["story"]), []).extend((count - 1, text) for text in row["endings"])
        groups = [
            (story, own[at : at + limits.ENDINGS])
            for story, own in stories.items()
            for at in range(0, len(own), limits.ENDINGS)
        ]
        rows = (Example(id="", story=list(story), endings=[text for _, text in own], label=-1) for story, own in groups)
        scores, cut = np.full(count, lowest), []
        for (_, own), (_, found) in zip(groups, self.judged(rows), strict=True):
            scores[[at for at, _ in own]] = self.own_scores(found)
            cut += found.cut
        warn_of_cuts(cut)
        return scores

    def own_scores(self, found: Prediction) -> Sequence[float]:
        if found.fit is None:
            raise ModelError("This model has no fit: it only compares a story's endings. Use rank or score.")
        return found.fit

    def save_pretrained(self, save_directory: StrPath, **kwargs: Any) -> None:
        """Save a transformers model as transformers does, for `load_model` and the Auto classes.

        `builtin:ranker` is saved whole, with its encoder.
        """
        raise ModelError(f"A {type(self).__name__} is no transformers model. Copy its folder, if it has one.")

    def ranked(self, candidates: Sequence[str], found: Prediction | None) -> list[Ranked]:
        """`found` is the prediction for the candidates that aren't blank, or None if they needed none."""
        filled = [at for at, text in enumerate(candidates) if text.strip()]
        found = found or self.prediction([0.0] * len(filled))
        results = [
            Ranked(
                index=at,
                ending=candidates[at],
                fit=found.fit[n] if found.fit else None,
                cut=found.cut[n],
                conflict=found.conflicts[n],
            )
            for n, at in sorted(enumerate(filled), key=lambda pair: -found.logits[pair[0]])
        ]
        return results + [
            Ranked(index=at, ending=text, fit=0.0 if self.fit_line else None, cut=False, conflict=None)
            for at, text in enumerate(candidates)
            if not text.strip()
        ]


def row_to_rank(story: str | Sequence[str], candidates: Iterable[str]) -> tuple[list[str], Example]:
    """The candidates as they came, and a checked example of those that aren't blank."""
    if isinstance(candidates, str | Mapping) or not isinstance(candidates, Iterable):
        raise DataError(f"The candidates must be a list of texts, not a {type(candidates).__name__}.")
    given = list(islice(candidates, limits.ENDINGS + 1))
    if odd := [at for at, text in enumerate(given) if not isinstance(text, str)]:
        raise DataError(f"Candidate {odd[0] + 1} is {quote(given[odd[0]])}, and must be text.")
    # In a list, a story that starts like a list of sentences stays one text.
    parts = [story] if isinstance(story, str) else story
    parts = (
        [part for part in parts if not isinstance(part, str) or part.strip()] if isinstance(parts, Iterable) else parts
    )
    endings = [text if text.strip() else "-" for text in given]
    (row,) = stream_rows([{"story": parts, "endings": endings}], None, "scoring", lone_endings=True)
    return given, {**row, "endings": [text.strip() for text in given if text.strip()]}


def scores_of(system: System, examples: Iterable[Example]) -> list[list[float]]:
    """`System.score`, for examples that are checked already."""
    found = [(prediction.scores, any(prediction.cut)) for _, prediction in system.judged(examples)]
    warn_of_cuts([cut for _, cut in found])
    return [scores for scores, _ in found]
