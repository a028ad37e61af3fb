"""The UW style classifier (Schwartz et al., 2017): logistic regression on each ending, without its story."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save
from scipy import sparse
from scipy.optimize import brentq
from scipy.special import expit
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression

from ..data.examples import Example
from ..errors import DataError, DiffNetError, ModelError
from ..files import atomic_path, write_json
from ..statistics import credits
from ..systems.base import System
from .style_features import style_features

C_CANDIDATES = (0.001, 0.005, 0.01, 0.02, 0.05)
MIN_OCCURRENCES = 5
NAMES_FILE, WEIGHTS_FILE = "style.json", "style.safetensors"

#: For each example, an (endings, k) array of dense features, such as a language model's scores.
Extra = Sequence[np.ndarray] | None


def count_features(examples: Sequence[Example], authors_code: bool = False) -> tuple[sparse.csr_matrix, list[str]]:
    """The (endings, features) counts of all the examples' endings in order, and the features' names."""
    vectorizer = DictVectorizer()
    features = (style_features(ending, authors_code) for example in examples for ending in example["endings"])
    return sparse.csr_matrix(vectorizer.fit_transform(features)), vectorizer.feature_names_


def right_endings(examples: Sequence[Example]) -> np.ndarray:
    """For all the examples' endings in order, whether it is the right one."""
    for example in examples:
        if not 0 <= example["label"] < len(example["endings"]):
            raise DataError(f"Row {example['id']!r} has no answer, and the style classifier needs one for every row.")
    return np.array([at == example["label"] for example in examples for at in range(len(example["endings"]))])


def fit_weights(
    counts: sparse.csr_matrix, right: np.ndarray, c: float, dense: np.ndarray | None = None, standardise: bool = True
) -> np.ndarray:
    """A weight for each column of `counts` and then of `dense`, to apply to unscaled values. A rare feature's is 0.

    The intercept and the dense means add the same amount to each ending, so no ranking or softmax needs them.
    """
    dense = np.empty((len(right), 0)) if dense is None else dense
    precision = np.result_type(counts.dtype, np.float32)  # an audit's small integers need half the memory traffic
    counts = sparse.csr_matrix((counts.data.astype(precision), counts.indices, counts.indptr), counts.shape)
    common = np.flatnonzero(np.ones(len(right), precision) @ counts >= MIN_OCCURRENCES)
    columns = np.concatenate([common, counts.shape[1] + np.arange(dense.shape[1])])
    weights = np.zeros(counts.shape[1] + dense.shape[1])
    if not len(columns):
        return weights
    # Log-probabilities are negative and far from 0, so a maximum is no scale for them.
    spread = np.where(standardise & (np.ptp(dense, axis=0) > 0), dense.std(axis=0), 1.0)
    values, scale = counts[:, common], np.concatenate([np.ones(len(common)), spread])
    repeated = np.flatnonzero(values.data > 1)
    np.maximum.at(scale, values.indices[repeated], values.data[repeated].astype(float))
    if dense.size:
        values = sparse.hstack([values, sparse.csr_matrix(dense - dense.mean(axis=0))], format="csr")
    values.data *= (1 / scale).astype(precision)[values.indices]
    regression = LogisticRegression(C=c, max_iter=1000).fit(values, right)
    weights[columns] = regression.coef_[0] / scale
    return weights


def _dense(examples: Sequence[Example], extra: Extra, width: int | None = None) -> list[np.ndarray]:
    """`extra`, checked against the examples and, if given, the number of features that a classifier knows."""
    if extra is None:
        extra = [np.empty((len(example["endings"]), 0)) for example in examples]
    if len(extra) != len(examples):
        raise DiffNetError(f"There are extra features for {len(extra)} rows, and {len(examples)} rows.")
    arrays = [np.asarray(values, dtype=float) for values in extra]
    for example, values in zip(examples, arrays, strict=True):
        shape = (len(example["endings"]), arrays[0].shape[-1] if width is None else width)
        if values.shape != shape:
            raise DiffNetError(f"Row {example['id']!r} needs extra features of shape {shape}, not {values.shape}.")
        if not np.isfinite(values).all():
            raise DiffNetError(f"An extra feature of row {example['id']!r} is not a finite number.")
    return arrays


class StyleClassifier(System):
    """Scores an ending by the weighted sum of its style features, and of any extra ones."""

    def __init__(
        self, weights: dict[str, float], extra_weights: np.ndarray, c: float, authors_code: bool = False
    ) -> None:
        self.weights = weights
        self.extra_weights = extra_weights
        self.c = c
        self.authors_code = authors_code

    @classmethod
    def fit(cls, examples: Sequence[Example], *, c: float, extra: Extra = None, authors_code: bool = False) -> Self:
        """Learn from rows with answers. `c` is the inverse of the strength of the L2 penalty."""
        if not len(examples):
            raise DataError("The style classifier has no rows to train on.")
        if not 0 < c < math.inf:
            raise DiffNetError(f"The style classifier's C must be a positive number, not {c}.")
        right, dense = right_endings(examples), np.vstack(_dense(examples, extra))
        counts, names = count_features(examples, authors_code)
        weights = fit_weights(counts, right, c, dense, standardise=not authors_code)
        used = {names[column]: float(weights[column]) for column in np.flatnonzero(weights[: len(names)])}
        return cls(used, weights[len(names) :], c, authors_code)

    def _style(self, ending: str) -> float:
        features = style_features(ending, self.authors_code)
        return sum(self.weights.get(name, 0.0) * count for name, count in features.items())

    def logits(self, examples: Sequence[Example], extra: Extra = None) -> list[np.ndarray]:
        return [
            np.array([self._style(ending) for ending in example["endings"]]) + values @ self.extra_weights
            for example, values in zip(examples, _dense(examples, extra, len(self.extra_weights)), strict=True)
        ]

    def save(self, folder: Path) -> None:
        tensors = {"weights": np.array(list(self.weights.values())), "extra_weights": self.extra_weights}
        with atomic_path(Path(folder) / WEIGHTS_FILE) as partial:
            partial.write_bytes(save(tensors))
        settings = {"c": self.c, "authors_code": self.authors_code, "features": list(self.weights)}
        write_json(Path(folder) / NAMES_FILE, settings)

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            saved = json.loads((Path(folder) / NAMES_FILE).read_text(encoding="utf-8"))
            tensors = load_file(Path(folder) / WEIGHTS_FILE)
            weights = dict(zip(saved["features"], tensors["weights"].tolist(), strict=True))
            return cls(weights, tensors["extra_weights"], saved["c"], saved.get("authors_code", False))
        except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
            raise ModelError(
                f"{folder} holds no whole style classifier ({NAMES_FILE} and {WEIGHTS_FILE}): {error}"
            ) from error


def _threshold(scores: np.ndarray, right: np.ndarray) -> float:
    """The regression's intercept, negated: with it, the training endings' probabilities add up to the right ones."""
    return brentq(lambda at: expit(scores - at).sum() - right.sum(), scores.min() - 50, scores.max() + 50)


def choose_c(
    train: Sequence[Example],
    held_out: Sequence[Example],
    candidates: Sequence[float] = C_CANDIDATES,
    extra_train: Extra = None,
    extra_held_out: Extra = None,
    authors_code: bool = False,
) -> float:
    """The C whose classifier is most accurate on `held_out`. A tie goes to the smallest, the simplest model.

    The authors' code first counts the endings that are rightly called right or wrong, each on its own.
    """
    if not len(held_out) or not len(candidates):
        raise DiffNetError("Choosing the style classifier's C needs held-out rows and at least one value to try.")
    right = right_endings(held_out)
    labels = [example["label"] for example in held_out]

    def earned(c: float) -> tuple[int, float]:
        classifier = StyleClassifier.fit(train, c=c, extra=extra_train, authors_code=authors_code)
        logits, alone = classifier.logits(held_out, extra_held_out), 0
        if authors_code:
            threshold = _threshold(np.concatenate(classifier.logits(train, extra_train)), right_endings(train))
            alone = np.equal(np.concatenate(logits) > threshold, right).sum()
        return alone, credits([row.tolist() for row in logits], labels).sum()

    return max(sorted(candidates), key=earned)
