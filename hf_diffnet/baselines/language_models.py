"""The systems `lm`, `pmi` and `style-lm`, on the UW system's LSTM or on any causal model."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from nltk.tokenize import casual_tokenize
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoModelForCausalLM, AutoTokenizer

from ..data.examples import Example
from ..files import StrPath
from ..modeling.layouts_diffnet import shorten
from ..modeling.pretrained_diffnet import load_weights, refuse_missing
from ..modeling.tensors_diffnet import IGNORED_LABEL
from ..modeling.words_diffnet import PLAIN_QUOTES, UNKNOWN_WORD, split_words
from ..systems import causal
from ..systems.base import Prediction, System
from ..systems.batches import Cache, batch_tokens, in_batches, uncached
from ..systems.causal import MAX_LOGITS, padded
from ..systems.threads import scoring_with
from .style import StyleClassifier

START = "<s>"
MAX_LENGTH = 1024
LSTM_SETTINGS, LSTM_WEIGHTS = "language_model.json", "language_model.safetensors"

# Token ids, and how many of them, at the end, are to be predicted.
Query = tuple[list[int], int]


def lower_words(text: str, authors_code: bool = False) -> list[str]:
    return [word.lower() for word in (casual_tokenize if authors_code else split_words)(text.translate(PLAIN_QUOTES))]


class LanguageModel(nn.Module, ABC):
    start_id: int
    max_length = MAX_LENGTH

    @abstractmethod
    def token_ids(self, text: str, follows_text: bool) -> list[int]: ...

    @abstractmethod
    def _log_probabilities(self, queries: Sequence[Query]) -> list[np.ndarray]: ...

    @abstractmethod
    def save(self, folder: Path) -> None: ...

    def features(self, examples: Sequence[Example], cache: Cache = uncached) -> tuple[list[np.ndarray], list[bool]]:
        """For each ending, log p(ending | story), log p(ending) and their difference. And which rows were cut."""
        queries: list[Query] = []
        cut = []
        for example in examples:
            story = self.token_ids(" ".join(example["story"]), follows_text=False)
            was_cut = False
            for context in (story, []):
                endings = [self.token_ids(text, bool(context)) or [self.start_id] for text in example["endings"]]
                context, endings, shortened = shorten(context, endings, self.max_length - 1)
                queries += [([self.start_id, *context, *ending], len(ending)) for ending in endings]
                was_cut |= shortened
            cut.append(was_cut)
        values = iter(cache(self._log_probabilities, queries))
        pairs = [
            np.array([next(values) for _ in range(2 * len(row["endings"]))], float).reshape(2, -1) for row in examples
        ]
        return [np.stack([given, alone, given - alone], axis=1) for given, alone in pairs], cut


class LSTMLanguageModel(LanguageModel):
    """One LSTM layer over lower-cased words."""

    def __init__(self, words: Sequence[str], size: int, dropout: float = 0.0, authors_code: bool = False) -> None:
        super().__init__()
        self.authors_code = authors_code
        self.word_ids = {word: index for index, word in enumerate(words)}
        self.start_id, self.vocabulary_size = self.word_ids[START], len(words)
        self.embedding = nn.Embedding(len(words), size)
        self.lstm = nn.LSTM(size, size, batch_first=True)
        self.dropout = nn.Dropout(dropout)
        self.output = nn.Linear(size, len(words))
        self.chances: Tensor | None = None  # for each word, that a training step on a CPU scores it

    def look_up(self, words: Sequence[str]) -> list[int]:
        return [self.word_ids.get(word, self.word_ids[UNKNOWN_WORD]) for word in words]

    def token_ids(self, text: str, follows_text: bool = False) -> list[int]:
        return self.look_up(lower_words(text, self.authors_code))

    def _states(self, ids: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):  # as in `BiLSTMEncoder`
            return self.dropout(self.lstm(self.dropout(self.embedding(ids)))[0])

    @torch.no_grad()
    def _log_probabilities(self, queries: Sequence[Query]) -> list[np.ndarray]:
        device = next(self.parameters()).device

        def run(batch: list[Query]) -> np.ndarray:
            # Padding follows the text, so a causal model never sees it.
            targets = padded([[IGNORED_LABEL] * (len(ids) - n - 1) + ids[-n:] for ids, n in batch], IGNORED_LABEL)
            count = targets.shape[1] - min(len(ids) - n - 1 for ids, n in batch)
            logits = self.output(self._states(padded([ids[:-1] for ids, _ in batch]).to(device))[:, -count:]).float()
            losses = functional.cross_entropy(
                logits.flatten(0, 1), targets[:, -count:].flatten().to(device), reduction="none"
            )
            return -losses.reshape(len(batch), count).sum(1, keepdim=True).cpu().numpy()

        tokens = min(batch_tokens(device.type), 2 * MAX_LOGITS // self.vocabulary_size)
        return in_batches(queries, lambda query: (1, len(query[0])), run, tokens)

    def forward(self, input_ids: Tensor, labels: Tensor) -> dict[str, Tensor]:
        weight, bias, real = self.output.weight, self.output.bias, labels != IGNORED_LABEL
        if self.training and self.chances is not None and labels.is_cpu:
            # The batch's own words, and a sample of the others, each of which stands in for those like it.
            chances = self.chances.index_fill(0, labels[real], 1)
            drawn = (torch.rand_like(chances) < chances).nonzero()[:, 0]
            weight, bias = weight.index_select(0, drawn), (bias - chances.log())[drawn]
            labels = torch.where(real, torch.searchsorted(drawn, labels), labels)
        logits = functional.linear(self._states(input_ids), weight, bias)
        total = functional.cross_entropy(logits.flatten(0, 1), labels.flatten(), reduction="sum")
        return {"loss": total / real.sum().clamp_min(1)}

    def save(self, folder: Path) -> None:
        settings = {"size": self.lstm.hidden_size, "words": list(self.word_ids), "authors_code": self.authors_code}
        (folder / LSTM_SETTINGS).write_text(json.dumps(settings), encoding="utf-8")
        save_file({name: value.cpu().clone() for name, value in self.state_dict().items()}, folder / LSTM_WEIGHTS)


class CausalLanguageModel(LanguageModel):
    """A pretrained model such as GPT-2."""

    def __init__(self, name: StrPath) -> None:
        super().__init__()
        self.tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        self.model, missing = load_weights(AutoModelForCausalLM, name, dtype=torch.float32, trust_remote_code=False)
        self.scorer = causal.CausalSystem(self.model, self.tokenizer, "sum")
        self.start_id = self.scorer.start
        refuse_missing(name, missing)
        self.max_length = min(MAX_LENGTH, getattr(self.model.config, "max_position_embeddings", MAX_LENGTH))

    def token_ids(self, text: str, follows_text: bool) -> list[int]:
        options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
        return self.tokenizer(" " * follows_text + " ".join(text.split()), **options)["input_ids"]

    def _log_probabilities(self, queries: Sequence[Query]) -> list[np.ndarray]:
        return self.scorer.likelihoods([causal.Query(ids[:-count], [ids[-count:]]) for ids, count in queries])

    def save(self, folder: Path) -> None:
        self.model.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)


def load_language_model(name: StrPath) -> LanguageModel:
    """From the folder of an `lm`, `pmi` or `style-lm` system, or from any causal model's folder or Hub id."""
    if not (Path(name) / LSTM_SETTINGS).is_file():
        return CausalLanguageModel(name).eval()
    settings = json.loads((Path(name) / LSTM_SETTINGS).read_text(encoding="utf-8"))
    model = LSTMLanguageModel(settings["words"], settings["size"], authors_code=settings.get("authors_code", False))
    model.load_state_dict(load_file(Path(name) / LSTM_WEIGHTS))
    return model.eval()


_COLUMNS = {"lm": 0, "pmi": 2}


class LanguageModelSystem(System):
    def __init__(self, kind: str, language_model: LanguageModel, style: StyleClassifier | None = None) -> None:
        self.kind, self.language_model, self.style = kind, language_model, style

    def frozen_model(self) -> LanguageModel:
        return self.language_model

    def features(self, examples: Sequence[Example]) -> tuple[list[np.ndarray], list[bool]]:
        with scoring_with(self.language_model):
            return self.language_model.features(examples, self.cache)

    def judge(self, examples: Sequence[Example]) -> list[Prediction]:
        features, cut = self.features(examples)
        if self.style is not None:
            return list(map(self.prediction, self.style.logits(examples, features), cut))
        return list(map(self.prediction, (values[:, _COLUMNS[self.kind]] for values in features), cut))

    def save(self, folder: Path) -> None:
        self.language_model.save(folder)
        if self.style is not None:
            self.style.save(folder)

    @classmethod
    def load(cls, kind: str, folder: Path, **place: Any) -> "LanguageModelSystem":
        style = StyleClassifier.load(folder) if kind == "style-lm" else None
        return cls(kind, load_language_model(folder).to(**place), style)
