"""A stock transformers classifier that reads a story with one ending: multiple-choice, cross-encoder or NLI."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from ..data.examples import Example
from ..modeling.layouts_diffnet import first_position
from ..modeling.onednn_diffnet import faster_products
from ..modeling.pretrained_diffnet import contradiction_class
from .base import Prediction, System
from .batches import batch_tokens, in_batches
from .threads import scoring_with

# For a model that states no limit, such as T5.
MAX_LENGTH = 8192
TEXT_STAYS_TEXT = {"split_special_tokens": True, "verbose": False}


class PairClassifier(System):
    def __init__(self, kind: str, model: Any, tokenizer: Any) -> None:
        self.kind, self.model, self.tokenizer = kind, model, tokenizer
        positions = getattr(model.config, "max_position_embeddings", -1) - first_position(model.base_model)
        self.max_length = min(tokenizer.model_max_length, positions if positions > 0 else MAX_LENGTH)

    def _encode(self, story: str, ending: str) -> tuple[dict[str, list[int]], bool]:
        """A pair that is too long loses the start of its story, and of its ending only if that can't fit alone."""
        pair = self.tokenizer(story, ending, **TEXT_STAYS_TEXT)
        if (excess := len(pair["input_ids"]) - self.max_length) <= 0:
            return dict(pair), False
        spare = [at for at, text in enumerate(pair.sequence_ids()) if text is not None][:excess]
        return {name: np.delete(values, spare).tolist() for name, values in pair.items()}, True

    def _score(self, logits: Tensor) -> Tensor:
        if self.kind != "nli":
            return logits.flatten()
        against = contradiction_class(self.model.config)
        names = self.model.config.id2label
        at = next(at for at in names if names[at].lower().startswith("entail")) if against is None else against
        log_odds = logits[:, at] - logits[:, [other for other in names if other != at]].logsumexp(-1)
        return log_odds if against is None else -log_odds

    def _run(self, pairs: list[dict[str, list[int]]]) -> list[float]:
        batch = self.tokenizer.pad(pairs, padding=len(pairs) > 1, padding_side="right", return_tensors="pt")
        # A multiple-choice model scores each choice alone, so a whole batch may pass for one question.
        inputs = {k: (v[None] if self.kind == "multiple-choice" else v).to(self.model.device) for k, v in batch.items()}
        with faster_products(inputs["input_ids"]):
            return self._score(self.model(**inputs).logits.float()).tolist()

    def judge(self, examples: Sequence[Example]) -> list[Prediction]:
        pads = None not in (self.tokenizer.pad_token_id, getattr(self.model.config, "pad_token_id", None))
        tokens = batch_tokens(self.model.device.type) * pads
        with scoring_with(self.model):
            rows = [[self._encode(" ".join(row["story"]), ending) for ending in row["endings"]] for row in examples]
            pairs = [pair for row in rows for pair, _ in row]
            scores = iter(in_batches(pairs, lambda pair: (1, len(pair["input_ids"])), self._run, tokens))
        return [self.prediction([next(scores) for _ in row], [cut for _, cut in row]) for row in rows]
