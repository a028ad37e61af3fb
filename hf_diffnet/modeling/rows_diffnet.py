"""From stories and endings to rows of ids, and padded arrays. It needs no torch, so an export starts quickly."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .layouts_diffnet import ONE_SEQUENCE_LAYOUTS, Template, paired, shared, shorten, shorten_apart
from .readings_diffnet import Story
from .words_diffnet import UNKNOWN_WORD, split_words, word_inputs

PROCESSOR_FILE, WORDS_FILE = "processor_config.json", "words.json"
# A row's endings times the tokens of its longest. The head compares every pair of them, so memory grows as the square.
MAX_ENDING_TOKENS = 4096
SMALLEST_FIXED_LENGTH = 32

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


class RowMaker:
    """A subclass brings the tokenizer, and these settings, which `DiffNetProcessor` describes."""

    template: Template | None
    word_ids: Mapping[str, int] | None
    layout: str
    max_length: int
    with_story: bool
    independent: bool

    def token_ids(self, texts: list[str]) -> list[list[int]]:
        """Without special tokens: "[SEP]" in a text is only text."""
        raise NotImplementedError

    def special_id(self, name: str) -> int:
        """The id of `unk_token` or `pad_token`."""
        raise NotImplementedError

    @property
    def pad_id(self) -> int:
        return 0 if self.template is None else self.special_id("pad_token")

    def story(self, text: Text, window: int | None = None, latest: int | None = None) -> Story:
        """A story in the `prose` layout."""
        assert self.template is not None
        return Story(text, self.token_ids, self.template, self.max_length if window is None else window, latest)

    def encode(self, stories: Sequence[Text], endings: Sequence[Sequence[str]]) -> tuple[list[Row], list[bool]]:
        """Each row's inputs as lists without padding, and whether each row had to be cut."""
        if isinstance(stories, str) or len(stories) != len(endings) or not len(stories):
            raise ValueError("Give a list of one or more stories, and a list of endings for each of them.")
        for index, (story, candidates) in enumerate(zip(stories, endings, strict=True)):
            _check_row(index, story, candidates, 1 if self.independent else 2)
        if self.layout == "prose":
            read = [self.story(story).row(candidates) for story, candidates in zip(stories, endings, strict=True)]
            return read, [False] * len(read)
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
        return rows, [index in cut for index in range(len(rows))]

    def _add_tokens(self, rows: list[Row], texts: list[list[str]], template: Template) -> set[int]:
        tokens = iter(self.token_ids([text for row in texts for text in row]))
        cut = set()
        for index, row in enumerate(texts):
            story, *endings = (next(tokens) for _ in row)
            endings = [ending or [self.special_id("unk_token")] for ending in endings]
            way = shorten_apart if self.independent else shorten
            story, endings, was_cut = way(story * self.with_story, endings, self.max_length - template.size)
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
            story, endings, was_cut = shorten(split_words(story_text), endings, self.max_length)
            rows[index].pop("ending_positions", None)  # the head reads the words, and only a mean of the tokens
            rows[index] |= word_inputs(story, endings, ids)
            cut |= {index} if was_cut else set()
        return cut


def _fixed_length(length: int, max_length: int) -> int:
    rounded = max(SMALLEST_FIXED_LENGTH, 1 << (length - 1).bit_length())
    return min(rounded, max_length) if length <= max_length else rounded


def _pad(name: str, values: Sequence[Any], filler: int, max_length: int | None) -> np.ndarray:
    for_each_ending = not np.isscalar(values[0][0])
    pieces = [[np.asarray(piece) for piece in (value if for_each_ending else [value])] for value in values]
    length = max(len(piece) for row in pieces for piece in row)
    is_float = name == "frozen_features"
    if max_length is not None and not is_float:
        length = _fixed_length(length, max_length)
    shape = (len(pieces), max(map(len, pieces)), length, *pieces[0][0].shape[1:])
    padded = np.full(shape, filler, dtype=np.float32 if is_float else np.int64)
    for row, row_pieces in enumerate(pieces):
        for ending, piece in enumerate(row_pieces):
            padded[row, ending, : len(piece)] = piece
    return padded if for_each_ending else padded[:, 0]


def pad_arrays(rows: Sequence[Mapping[str, Any]], pad_id: int, fixed_up_to: int | None = None) -> dict[str, np.ndarray]:
    """Pad tokens and endings alike. With `fixed_up_to`, lengths are rounded up to a power of two, or to that length."""
    return {
        name: _pad(name, [row[name] for row in rows], pad_id if name == "input_ids" else 0, fixed_up_to)
        for name in rows[0]
    }
