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
from transformers import AutoConfig, AutoModel, AutoTokenizer, BatchFeature, ProcessorMixin

from .configuration_diffnet import AUTO_MAP, CHOICES, ONE_SEQUENCE_LAYOUTS
from .files_diffnet import (
    FORMAT_VERSION,
    check_format_version,
    find_file,
    hub_options,
    read_json,
    save_code,
    split_hub_options,
)
from .layouts_diffnet import Template, first_position, fit, fit_apart, paired, shared
from .padding_diffnet import pad_rows
from .words_diffnet import UNKNOWN_WORD, split_words, word_inputs

PROCESSOR_FILE, WORDS_FILE = "processor_config.json", "words.json"
# A row's endings times the tokens of its longest. The head compares every pair of them, so memory grows as the square.
MAX_ENDING_TOKENS = 4096
MIN_LENGTH = 8

Text = str | Sequence[str]
Row = dict[str, Any]


def cut_message(cut: int, rows: int) -> str:
    return (
        f"{cut:,} of {rows:,} rows were longer than the model takes, and were cut: "
        "the start of the story first, and an ending only if it is very long."
    )


def _check_row(index: int, story: Any, endings: Any, fewest: int) -> None:
    if not isinstance(story, str) and not (hasattr(story, "__len__") and all(isinstance(s, str) for s in story)):
        raise ValueError(f"stories[{index}] must be a string or a list of sentences.")
    if isinstance(endings, str) or not hasattr(endings, "__len__") or not all(isinstance(e, str) for e in endings):
        raise ValueError(f"endings[{index}] must be a list of strings: give one list of endings for each story.")
    if len(endings) < fewest:
        raise ValueError(f"A story needs two or more endings, and endings[{index}] has {len(endings)}.")


class DiffNetProcessor(ProcessorMixin):
    """Tokenises stories and their endings for `DiffNetForStoryCloze`.

    With a transformer, a batch holds `input_ids`, `attention_mask`, `token_type_ids` and `segment_ids`, each
    (stories, endings, tokens), or (stories, tokens) beside `position_ids` in the shared layout. `ending_positions`
    and `ending_mask` (stories, endings, ending tokens) say where each ending's own tokens are.

    With a BiLSTM, it holds `story_ids`, `story_mask`, `ending_ids`, `ending_mask` and `match_features`.

    Args:
        tokenizer: The transformer's tokenizer.
        words: The BiLSTM's vocabulary, in the order of its vectors.
        layout: As in `DiffNetConfig`.
        max_length: The most tokens of a story with one of its endings.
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
        if cut:
            warnings.warn(cut_message(cut, len(rows)), stacklevel=2)
        batch = self.pad(rows)
        if labels is not None:
            if len(labels) != len(rows):
                raise ValueError(f"There are {len(rows)} stories and {len(labels)} labels.")
            batch["labels"] = torch.as_tensor(labels)
        if return_tensors == "pt":
            return BatchFeature(batch)
        return BatchFeature({name: tensor.tolist() for name, tensor in batch.items()}, tensor_type=return_tensors)

    def encode(self, stories: Sequence[Text], endings: Sequence[Sequence[str]]) -> tuple[list[Row], int]:
        """Each row's inputs as lists without padding, and how many rows had to be cut."""
        if isinstance(stories, str) or len(stories) != len(endings) or not len(stories):
            raise ValueError("Give a list of one or more stories, and a list of endings for each of them.")
        for index, (story, candidates) in enumerate(zip(stories, endings, strict=True)):
            _check_row(index, story, candidates, 1 if self.independent else 2)
        texts = [
            [" ".join(text.split()) for text in (story if isinstance(story, str) else " ".join(story), *candidates)]
            for story, candidates in zip(stories, endings, strict=True)
        ]
        rows: list[Row] = [{} for _ in texts]
        cut = set()
        if self.template is not None:
            cut |= self._add_tokens(rows, texts, self.template)
        if self.word_ids is not None:
            cut |= self._add_words(rows, texts, self.word_ids)
        for row, (story, *candidates) in zip(rows, texts, strict=True):
            if (size := len(candidates) * max(map(len, row["ending_mask"]))) > MAX_ENDING_TOKENS:
                raise ValueError(
                    f"The story that begins {story[:40]!r} has {len(candidates):,} endings, which pad to {size:,} "
                    f"tokens. The limit is {MAX_ENDING_TOKENS:,}: rank them in smaller groups."
                )
        return rows, len(cut)

    def _add_tokens(self, rows: list[Row], texts: list[list[str]], template: Template) -> set[int]:
        options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}  # "[SEP]" is only text
        tokens = iter(self.tokenizer([text for row in texts for text in row], **options)["input_ids"])
        cut = set()
        for index, row in enumerate(texts):
            story, *endings = (next(tokens) for _ in row)
            endings = [ending or [self.tokenizer.unk_token_id] for ending in endings]
            shorten = fit_apart if self.independent else fit
            story, endings, was_cut = shorten(story * self.with_story, endings, self.max_length - template.size)
            if self.layout in ONE_SEQUENCE_LAYOUTS:
                rows[index] |= shared(story, endings, template)
            else:
                rows[index] |= paired(story, endings, template, ending_first=self.layout == "ending-story")
            cut |= {index} if was_cut else set()
        return cut

    def _add_words(self, rows: list[Row], texts: list[list[str]], ids: Mapping[str, int]) -> set[int]:
        cut = set()
        for index, (story_text, *ending_texts) in enumerate(texts):
            endings = [split_words(text) or [UNKNOWN_WORD] for text in ending_texts]
            story, endings, was_cut = fit(split_words(story_text), endings, self.max_length)
            rows[index].pop("ending_positions", None)  # the head reads the words, and only a mean of the tokens
            rows[index] |= word_inputs(story, endings, ids)
            cut |= {index} if was_cut else set()
        return cut

    def pad(self, rows: Sequence[Row], fixed_shapes: bool = False) -> dict[str, Tensor]:
        """Rows from `encode` as tensors. `fixed_shapes` rounds lengths up to powers of two, for a TPU."""
        pad_id = 0 if self.tokenizer is None else self.tokenizer.pad_token_id
        return pad_rows(rows, pad_id, self.max_length if fixed_shapes else None)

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
        tokenizer = words = None
        if saved["has_tokenizer"]:
            # Without its vocabulary, a tokenizer would load all the same, and read every word as unknown.
            for file in ("tokenizer.json", "tokenizer_config.json"):
                if find_file(name, file, hub) is None:
                    raise OSError(f"{name} is incomplete: it has no {file}.")
            tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False, **hub)
        if saved["has_words"] and (words := read_json(name, WORDS_FILE, hub)) is None:
            raise OSError(f"{name} is incomplete: it has no {WORDS_FILE}.")
        saved = {"independent": False} | saved
        settings = {key: kwargs.get(key, saved[key]) for key in ("layout", "max_length", "with_story", "independent")}
        return cls(tokenizer, words, **settings)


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
