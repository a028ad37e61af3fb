"""From stories and endings to the model's tensors."""

import json
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoConfig, AutoModel, AutoTokenizer, BatchFeature, ProcessorMixin, SequenceFeatureExtractor

from .configuration_diffnet import AUTO_MAP, CHOICES
from .files_diffnet import (
    FORMAT_VERSION,
    check_format_version,
    encoder_of,
    find_file,
    hub_options,
    read_json,
    save_code,
    split_hub_options,
    stored_kind,
)
from .layouts_diffnet import Template, first_position
from .rows_diffnet import PROCESSOR_FILE, WORDS_FILE, Row, RowMaker, Text, cut_message, pad_arrays

MIN_LENGTH = 8


# `Trainer` makes its batches with the `pad` of a tokenizer or of a SequenceFeatureExtractor, and of nothing else.
class DiffNetProcessor(RowMaker, ProcessorMixin, SequenceFeatureExtractor):
    """Tokenises stories and their endings for `DiffNetForStoryCloze`.

    With a transformer, a batch holds `input_ids`, `attention_mask`, `token_type_ids` and `segment_ids`, each
    (stories, endings, tokens), or (stories, tokens) beside `position_ids` in the shared layout. `ending_positions`
    and `ending_mask` (stories, endings, ending tokens) say where each ending's own tokens are.

    In the `prose` layout, those are (stories, readings, tokens), beside the older story's `story_ids`.

    With a BiLSTM, it holds `story_ids`, `story_mask`, `ending_ids`, `ending_mask` and `match_features`.

    Args:
        tokenizer: The transformer's tokenizer.
        words: The BiLSTM's vocabulary, in the order of its vectors.
        layout: As in `DiffNetConfig`.
        max_length: The most tokens of a story with one of its endings. In the `prose` layout, how many of the story's
            last tokens are read whole.
        with_story: Whether the transformer sees the story. The frozen BERT of equation 16 may not.
        independent: For a model with a fit. One ending is enough, and how a row is cut depends on no other ending.
    """

    def __init__(
        self,
        tokenizer: Any = None,
        words: Sequence[str] | None = None,
        layout: str = "ending-story",
        max_length: int = 512,
        with_story: bool = True,
        independent: bool = False,
    ) -> None:
        # ProcessorMixin's own constructor, saving and loading insist on a tokenizer, which a BiLSTM doesn't have.
        if tokenizer is None and words is None:
            raise ValueError("DiffNetProcessor needs a tokenizer or words. Use from_encoder or from_pretrained.")
        if layout not in CHOICES["layout"]:
            raise ValueError(f"layout is {layout!r}, and must be one of: {', '.join(CHOICES['layout'])}.")
        if max_length < MIN_LENGTH:
            raise ValueError(f"max_length is {max_length}, and must be at least {MIN_LENGTH}.")
        self.tokenizer, self.chat_template = tokenizer, None
        self.layout, self.max_length, self.with_story = layout, max_length, with_story
        self.independent = independent
        self.word_ids = None if words is None else {word: index for index, word in enumerate(words)}
        self.template = None if tokenizer is None else Template.of(tokenizer)
        if tokenizer is not None:
            self.token_ids(["a"])  # the first call changes the tokenizer's settings, which two threads can't do at once

    @classmethod
    def from_encoder(cls, encoder: str | os.PathLike[str], **settings: Any) -> "DiffNetProcessor":
        """The processor of an encoder. `settings` are the constructor's, and the Hub's, such as `revision`."""
        hub, settings = split_hub_options(settings)
        config = AutoConfig.from_pretrained(encoder, trust_remote_code=False, **hub)
        tokenizer = AutoTokenizer.from_pretrained(encoder, trust_remote_code=False, **hub)
        if len(tokenizer) <= len(set(tokenizer.all_special_ids)):
            raise ValueError(f"{encoder} holds no tokenizer files.")
        with torch.device("meta"):
            offset = first_position(AutoModel.from_config(config))
        limit = min(config.max_position_embeddings - offset, tokenizer.model_max_length)
        return cls(tokenizer, **{**settings, "max_length": min(settings.get("max_length", limit), limit)})

    def __call__(
        self,
        stories: Sequence[Text],
        endings: Sequence[Sequence[str]],
        labels: Sequence[int] | None = None,
        return_tensors: str | None = None,
    ) -> BatchFeature:
        """A padded batch. A story is a string or a list of sentences, and has two or more endings."""
        rows, cut = self.encode(stories, endings)
        if any(cut):
            warnings.warn(cut_message(sum(cut), len(rows)), stacklevel=2)
        batch = self.pad(rows)
        if labels is not None:
            if len(labels) != len(rows):
                raise ValueError(f"There are {len(rows)} stories and {len(labels)} labels.")
            batch["labels"] = torch.as_tensor(labels)
        if return_tensors == "pt":
            return BatchFeature(batch)
        return BatchFeature({name: tensor.tolist() for name, tensor in batch.items()}, tensor_type=return_tensors)

    def token_ids(self, texts: list[str]) -> list[list[int]]:
        return self.tokenizer(texts, add_special_tokens=False, split_special_tokens=True, verbose=False)["input_ids"]

    def special_id(self, name: str) -> int:
        return getattr(self.tokenizer, f"{name}_id")

    def pad(self, rows: Sequence[Row], fixed_shapes: bool = False, **stock: Any) -> dict[str, Tensor]:
        """Rows from `encode` as tensors. `fixed_shapes` rounds lengths up to powers of two, for a TPU.

        With the `stock` options that `Trainer`'s own collator passes, it does what `DiffNetCollator` does.
        """
        if stock:
            return DiffNetCollator(self)(rows)
        arrays = pad_arrays(rows, self.pad_id, self.max_length if fixed_shapes else None)
        return {name: torch.from_numpy(array) for name, array in arrays.items()}

    def to_dict(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "processor_class": type(self).__name__,
            "auto_map": {"AutoProcessor": AUTO_MAP["AutoProcessor"]},
            "has_tokenizer": self.tokenizer is not None,
            "has_words": self.word_ids is not None,
            "layout": self.layout,
            "max_length": self.max_length,
            "with_story": self.with_story,
            "independent": self.independent,
        }

    def __repr__(self) -> str:
        return f"{type(self).__name__}(layout={self.layout!r}, max_length={self.max_length})"

    def save_pretrained(self, save_directory: str | os.PathLike[str], **kwargs: Any) -> list[str]:
        if kwargs.get("push_to_hub"):
            raise ValueError("Use model.push_to_hub, which publishes the processor with the model.")
        folder = Path(save_directory)
        folder.mkdir(parents=True, exist_ok=True)
        if self.tokenizer is not None:
            self.tokenizer.save_pretrained(folder)
        if self.word_ids is not None:
            (folder / WORDS_FILE).write_text(json.dumps(list(self.word_ids)), encoding="utf-8")
        save_code(folder)
        (folder / PROCESSOR_FILE).write_text(json.dumps(self.to_dict(), indent=2) + "\n", encoding="utf-8")
        return [str(folder / PROCESSOR_FILE)]

    @classmethod
    def from_pretrained(
        cls, pretrained_model_name_or_path: str | os.PathLike[str], **kwargs: Any
    ) -> "DiffNetProcessor":
        name, hub = pretrained_model_name_or_path, hub_options(kwargs)
        saved = read_json(name, PROCESSOR_FILE, hub)
        if saved is None:
            raise OSError(f"{name} has no {PROCESSOR_FILE}. For a plain encoder, use DiffNetProcessor.from_encoder.")
        check_format_version(saved.get("format_version"), f"{name}/{PROCESSOR_FILE}")
        saved = {"independent": False} | saved
        settings = {key: kwargs.get(key, saved[key]) for key in ("layout", "max_length", "with_story", "independent")}
        if stored_kind(name, hub.get("subfolder", "")) == "adapter":
            encoder, hub = encoder_of(name, hub)
            return cls.from_encoder(encoder, **settings, **hub)
        tokenizer = words = None
        if saved["has_tokenizer"]:
            # Without its vocabulary, a tokenizer would load all the same, and read every word as unknown.
            for file in ("tokenizer.json", "tokenizer_config.json"):
                if find_file(name, file, hub) is None:
                    raise OSError(f"{name} is incomplete: it has no {file}.")
            tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False, **hub)
        if saved["has_words"] and (words := read_json(name, WORDS_FILE, hub)) is None:
            raise OSError(f"{name} is incomplete: it has no {WORDS_FILE}.")
        return cls(tokenizer, words, **settings)


class EncodersTokenizer:
    """What `AutoTokenizer` turns to for a Diff-Net's folder that holds no tokenizer. An adapter has its encoder's."""

    @staticmethod
    def from_pretrained(name: str | os.PathLike[str], **kwargs: Any) -> Any:
        if stored_kind(name, kwargs.get("subfolder", "")) != "adapter":
            raise OSError(f"{name} holds no tokenizer. For a BiLSTM, use AutoProcessor.")
        encoder, hub = encoder_of(name, hub_options(kwargs))
        return AutoTokenizer.from_pretrained(encoder, **kwargs | hub, trust_remote_code=False)


@dataclass
class DiffNetCollator:
    """A `data_collator` for `transformers.Trainer`. It takes examples as they are read, or the processor's output."""

    processor: DiffNetProcessor

    def __call__(self, rows: Sequence[Mapping[str, Any]]) -> dict[str, Tensor]:
        if "ending_mask" in rows[0]:
            text = ("id", "story", "endings", "label", "labels")
            batch = self.processor.pad([{key: row[key] for key in row if key not in text} for row in rows])
        elif "story" in rows[0]:
            stories, endings = [row["story"] for row in rows], [row["endings"] for row in rows]
            batch = dict(self.processor(stories, endings, return_tensors="pt"))
        else:
            raise ValueError("The rows have no 'story'. Set remove_unused_columns=False in TrainingArguments.")
        labels = [row.get("labels", row.get("label", -1)) for row in rows]
        if any(label != -1 for label in labels):
            batch["labels"] = torch.tensor(labels)
            if not batch["ending_mask"].any(-1).all():  # stays in the batch when Trainer takes the labels out
                batch["for_a_loss"] = torch.ones(len(rows), dtype=torch.bool)
        return batch
