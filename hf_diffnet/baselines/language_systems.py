"""The systems `lm`, `pmi` and `style-lm`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..data.examples import Example
from ..systems.base import System
from .language_models import LanguageModel, load_language_model
from .style import StyleClassifier

_COLUMNS = {"lm": 0, "pmi": 2}


class LanguageModelSystem(System):
    def __init__(self, kind: str, language_model: LanguageModel, style: StyleClassifier | None = None) -> None:
        self.kind, self.language_model, self.style = kind, language_model, style

    def frozen_model(self) -> LanguageModel:
        return self.language_model

    def features(self, examples: Sequence[Example]) -> list[np.ndarray]:
        features, cut = self.language_model.features(examples, self.cache)
        self.rows_cut += cut
        return features

    def logits(self, examples: Sequence[Example]) -> list[np.ndarray]:
        features = self.features(examples)
        if self.style is not None:
            return self.style.logits(examples, features)
        return [values[:, _COLUMNS[self.kind]] for values in features]

    def save(self, folder: Path) -> None:
        self.language_model.save(folder)
        if self.style is not None:
            self.style.save(folder)

    @classmethod
    def load(cls, kind: str, folder: Path, device: str) -> "LanguageModelSystem":
        style = StyleClassifier.load(folder) if kind == "style-lm" else None
        return cls(kind, load_language_model(folder).to(device), style)
