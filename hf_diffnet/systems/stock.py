"""A stock transformers classifier that reads a story with one ending: multiple-choice, cross-encoder or NLI."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..data.examples import Example
from ..files import StrPath
from ..modeling.layouts_diffnet import first_position
from ..modeling.onednn_diffnet import faster_products
from ..modeling.pretrained_diffnet import contradiction_class
from .base import Prediction, System
from .batches import batch_tokens, in_batches
from .threads import input_device, scoring_with

# For a model that states no limit, such as T5.
MAX_LENGTH = 8192
TEXT_STAYS_TEXT = {"split_special_tokens": True, "verbose": False}


class StockSystem(System):
    model: Any
    tokenizer: Any

    @property
    def virtual_tokens(self) -> int:
        """Those that PEFT's prompt tuning puts before every text."""
        return getattr(getattr(self.model, "active_peft_config", None), "num_virtual_tokens", 0)

    def save_pretrained(self, save_directory: StrPath, **kwargs: Any) -> None:
        self.model.save_pretrained(str(save_directory), **kwargs)
        self.tokenizer.save_pretrained(save_directory)


def _activation(config: Any) -> nn.Module:
    """What sentence-transformers applies to a cross-encoder's logit. Like it, this follows only torch's names."""
    path = getattr(config, "sentence_transformers", {}).get("activation_fn")
    path = path or getattr(config, "sbert_ce_default_activation_function", None) or ""
    return getattr(nn, path.rpartition(".")[2])() if path.startswith("torch.nn.") else nn.Sigmoid()


class _Classifier(StockSystem):
    def __init__(self, kind: str, model: Any, tokenizer: Any, activation: Any) -> None:
        self.kind, self.model, self.tokenizer, self.activation = kind, model, tokenizer, activation
        if kind == "cross-encoder" and (isinstance(activation, nn.Sigmoid) or activation is torch.sigmoid):
            self.fit_line = (1.0, 0.0)

    def own_scores(self, found: Prediction) -> Sequence[float]:
        if self.kind != "cross-encoder":
            return super().own_scores(found)
        return self.activation(torch.tensor(found.logits)).tolist()

    def _score(self, logits: Tensor) -> Tensor:
        if self.kind != "nli":
            return logits.flatten()
        against = contradiction_class(self.model.config)
        names = self.model.config.id2label
        at = next(at for at in names if names[at].lower().startswith("entail")) if against is None else against
        log_odds = logits[:, at] - logits[:, [other for other in names if other != at]].logsumexp(-1)
        return log_odds if against is None else -log_odds


class PairClassifier(_Classifier):
    def __init__(self, kind: str, model: Any, tokenizer: Any) -> None:
        super().__init__(kind, model, tokenizer, _activation(model.config))
        inner = model.get_base_model() if hasattr(model, "get_base_model") else model
        positions = getattr(model.config, "max_position_embeddings", -1) - first_position(inner.base_model)
        self.max_length = min(tokenizer.model_max_length, positions if positions > 0 else MAX_LENGTH)
        self.max_length -= self.virtual_tokens
        with scoring_with(model):
            self.pads = self._ignores_padding()

    def _ignores_padding(self) -> bool:
        """Not every model does: XLNet reads its last token, and FNet has no mask."""
        if None in (self.tokenizer.pad_token_id, getattr(self.model.config, "pad_token_id", None)):
            return False
        short, long = (self._encode(story, "It was so.")[0] for story in ("He ran.", "He ran and ran. " * 3))
        rounding = max(1e-4, 4 * torch.finfo(self.model.dtype).eps)
        return np.allclose(self._run([short, long])[0], self._run([short]), atol=rounding, rtol=rounding)

    def _encode(self, story: str, ending: str) -> tuple[dict[str, list[int]], bool]:
        """A pair that is too long loses the start of its story and the end of its ending. Each may keep half."""
        pair = self.tokenizer(story, ending, **TEXT_STAYS_TEXT)
        if (excess := len(pair["input_ids"]) - self.max_length) <= 0:
            return dict(pair), False
        first, second = ([at for at, text in enumerate(pair.sequence_ids()) if text == which] for which in (0, 1))
        room = len(first) + len(second) - excess
        kept = min(len(second), max(room - len(first), room // 2))
        spare = first[: len(first) + kept - room] + second[kept:]
        return {name: np.delete(values, spare).tolist() for name, values in pair.items()}, True

    def _run(self, pairs: list[dict[str, list[int]]]) -> list[float]:
        batch = self.tokenizer.pad(pairs, padding=len(pairs) > 1, padding_side="right", return_tensors="pt")
        # A multiple-choice model scores each choice alone, so a whole batch may pass for one question.
        device = input_device(self.model)
        inputs = {k: (v[None] if self.kind == "multiple-choice" else v).to(device) for k, v in batch.items()}
        with faster_products(inputs["input_ids"]):
            return self._score(self.model(**inputs).logits.float()).tolist()

    def judge(self, examples: Sequence[Example]) -> list[Prediction]:
        tokens = batch_tokens(input_device(self.model).type) * self.pads
        with scoring_with(self.model):
            rows = [[self._encode(" ".join(row["story"]), ending) for ending in row["endings"]] for row in examples]
            pairs = [pair for row in rows for pair, _ in row]
            scores = iter(in_batches(pairs, lambda pair: (1, len(pair["input_ids"])), self._run, tokens))
        return [self.prediction([next(scores) for _ in row], [cut for _, cut in row]) for row in rows]


class CrossEncoderSystem(_Classifier):
    """A `CrossEncoder` of sentence-transformers, which applies its own prompt, template and layers."""

    def __init__(self, kind: str, model: Any) -> None:
        super().__init__(kind, model, model.tokenizer, model.activation_fn)

    def _run(self, pairs: list[tuple[str, str, int]]) -> list[float]:
        options = {"activation_fn": nn.Identity(), "convert_to_tensor": True, "show_progress_bar": False}
        return self._score(self.model.predict([pair[:2] for pair in pairs], **options)).tolist()

    def judge(self, examples: Sequence[Example]) -> list[Prediction]:
        prompt = self.model.prompts.get(self.model.default_prompt_name)

        def measured(*pair: str) -> tuple[Any, ...]:
            return *pair, self.model.preprocess([pair], prompt=prompt)["input_ids"].shape[-1]

        with scoring_with(self.model):
            rows = [[measured(" ".join(row["story"]), ending) for ending in row["endings"]] for row in examples]
            pairs, tokens = [pair for row in rows for pair in row], batch_tokens(self.model.device.type)
            scores = iter(in_batches(pairs, lambda pair: (1, pair[2]), self._run, tokens))
        most = self.model.max_seq_length
        return [self.prediction([next(scores) for _ in row], [pair[2] >= most for pair in row]) for row in rows]
