"""`pipeline("story-cloze")`."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import torch
from transformers import Pipeline

from .readings_diffnet import conflicts, likely

# Equal endings can differ in the last bits of a float32. The library's `statistics.winners` allows the same.
TIE_TOLERANCE = 1e-5


class StoryClozePipeline(Pipeline):
    """Takes `{"story": ..., "endings": [...]}`, and gives `{"label": 0, "ending": ..., "scores": [...]}`.

    A list or a `Dataset` of them gives a list, and a generator gives a generator. A tie adds `"tie": True`,
    and a model that has a fit adds `"fit": [...]`. The prose layout adds `"conflicts": [...]`, and a row that was too
    long for the model `"cut": True`.
    """

    _load_processor = False  # the model brings it
    _load_tokenizer = False
    _load_image_processor = False
    _load_video_processor = False
    _load_feature_extractor = False

    def __init__(self, model: Any, processor: Any = None, **kwargs: Any) -> None:
        processor = processor or model.processor
        if processor is None:
            raise ValueError("The model has no processor. Pass processor= to the pipeline.")
        super().__init__(model=model.eval(), processor=processor, **kwargs)

    def _sanitize_parameters(self, local_files_only: bool = False) -> tuple[dict, dict, dict]:
        return {}, {}, {}

    def __call__(self, inputs: Any, batch_size: int | None = None, num_workers: int | None = None) -> Any:
        # The stock batching pads flat tensors, and can't take rows that differ in their number of endings.
        size = batch_size or self._batch_size or 1
        if isinstance(inputs, Mapping | str):
            return next(self._answers([inputs], 1))
        answers = self._answers(inputs, size)
        return list(answers) if hasattr(inputs, "__len__") else answers

    def _answers(self, items: Iterable[Any], size: int) -> Iterator[dict[str, Any]]:
        items = iter(items)
        while batch := list(islice(items, size)):
            yield from self.postprocess(self.forward(self.preprocess(batch)))

    def preprocess(self, items: list[Any]) -> dict[str, Any]:
        for item in items:
            if not isinstance(item, Mapping) or not {"story", "endings"} <= item.keys():
                raise ValueError(f"Each input must be a dict with 'story' and 'endings', and one is {item!r:.80}.")
        rows, cut = self.processor.encode([item["story"] for item in items], [item["endings"] for item in items])
        return {**self.processor.pad(rows), "rows": list(zip(items, cut, strict=True))}

    def _forward(self, inputs: dict[str, Any]) -> dict[str, Any]:
        return {"rows": inputs.pop("rows"), **self.model(**inputs)}

    def postprocess(self, outputs: dict[str, Any]) -> list[dict[str, Any]]:
        answers = []
        for at, (item, cut) in enumerate(outputs["rows"]):
            endings, line = item["endings"], self.model.config.fit_from_logits()
            blank = torch.tensor([bool(line) and not ending.strip() for ending in endings])  # it can't fit
            logits = outputs["logits"][at, : len(endings)].double().masked_fill(blank, torch.finfo().min)
            scores = logits.softmax(-1).tolist()
            best = [i for i, score in enumerate(scores) if math.isclose(score, max(scores), rel_tol=TIE_TOLERANCE)]
            answer = {"label": best[0], "ending": endings[best[0]], "scores": scores}
            if line:
                answer["fit"] = (line[0] * logits + line[1]).sigmoid().tolist()
            if "conflict_logits" in outputs:
                found = torch.column_stack([outputs["conflict_logits"][at], outputs["conflict_sentences"][at]])
                answer["conflicts"] = likely(conflicts(item["story"], endings, found.tolist()))
            answers.append(answer | {name: True for name, is_so in (("tie", len(best) > 1), ("cut", cut)) if is_so})
        return answers

    def save_pretrained(self, save_directory: str | os.PathLike[str], **kwargs: Any) -> None:
        self.model.save_pretrained(save_directory, **kwargs)
        self.processor.save_pretrained(save_directory)
