"""Arranging a story's and its endings' tokens into a transformer's sequences.

`segment_ids` is 1 on the story and the separator after it, and 2, 3, ... on each ending with its own special tokens.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

ONE_SEQUENCE_LAYOUTS = ("shared", "story-first")

Token = TypeVar("Token")


class Template(NamedTuple):
    """The special tokens around a pair of texts, and the second text's type id."""

    before: list[int]
    between: list[int]
    after: list[int]
    second_type: int

    @classmethod
    def of(cls, tokenizer: Any) -> "Template":
        pair = tokenizer("a", "a", return_token_type_ids=True)
        return cls.around(pair["input_ids"], pair["token_type_ids"], pair.sequence_ids())

    @classmethod
    def around(cls, ids: list[int], types: list[int], texts: list[int | None]) -> "Template":
        """From an encoded pair. `texts` says which of the two each token is from."""
        first, second = ([place for place, text in enumerate(texts) if text == which] for which in (0, 1))
        if first[0] != 1:
            raise ValueError("The tokenizer puts no [CLS] token first. Diff-Net needs a text encoder, such as BERT.")
        return cls(ids[:1], ids[first[-1] + 1 : second[0]], ids[second[-1] + 1 :], types[second[0]])

    @property
    def size(self) -> int:
        return len(self.before) + len(self.between) + len(self.after)


def first_position(transformer: Any) -> int:
    """RoBERTa and its kin count their positions from just after the padding id."""
    table = getattr(getattr(transformer, "embeddings", None), "position_embeddings", None)
    return 0 if (padding := getattr(table, "padding_idx", None)) is None else padding + 1


def shorten(story: list[Token], endings: list[list[Token]], room: int) -> tuple[list[Token], list[list[Token]], bool]:
    """Make the story and any one ending fit `room` tokens, and say whether that cut anything.

    The story loses its start, since its last sentence matters most. An ending is cut only if it can't fit alone.
    """
    longest = max(map(len, endings))
    if len(story) + longest <= room:
        return story, endings, False
    if longest > room:
        longest = room - min(len(story), room // 4)
    return story[len(story) - (room - longest) :], [ending[:longest] for ending in endings], True


def shorten_apart(
    story: list[Token], endings: list[list[Token]], room: int
) -> tuple[list[Token], list[list[Token]], bool]:
    """As `shorten`, but no ending bears on another: the story gets up to three quarters of the room."""
    kept = story[-(room - room // 4) :]
    left = room - len(kept)
    return kept, [ending[:left] for ending in endings], len(kept) < len(story) or max(map(len, endings)) > left


def paired(story: list[int], endings: Sequence[list[int]], template: Template, ending_first: bool) -> dict[str, Any]:
    """One sequence for each ending, as the tokenizer would make it from a pair of texts."""
    inputs: dict[str, list[list[int]]] = {}
    for ending in endings:
        first, second = (ending, story) if ending_first else (story, ending)
        head, tail = [*template.before, *first, *template.between], [*second, *template.after]
        start = 1 if ending_first else len(head)
        segments = (2, 1) if ending_first else (1, 2)
        sequence = {
            "input_ids": head + tail,
            "attention_mask": [1] * (len(head) + len(tail)),
            "token_type_ids": [0] * len(head) + [template.second_type] * len(tail),
            "segment_ids": [2] + [segments[0]] * (len(head) - 1) + [segments[1]] * len(tail),
            "ending_positions": list(range(start, start + len(ending))),
            "ending_mask": [1] * len(ending),
        }
        for name, values in sequence.items():
            inputs.setdefault(name, []).append(values)
    return inputs


def shared(story: list[int], endings: Sequence[list[int]], template: Template) -> dict[str, Any]:
    """One sequence for all endings. Each has its own [CLS] at position 0, and goes on from the story's last position.

    tokens     story… [SEP]   [CLS] first… [SEP]   [CLS] second… [SEP]
    position   1 … s            0   s+1 …            0   s+1 …
    """
    ids = [*story, *template.between]
    end = len(ids) + 1
    positions, types, segments, places = list(range(1, end)), [0] * len(ids), [1] * len(ids), []
    for segment, ending in enumerate(endings, start=2):
        tail = [*ending, *template.after]
        places.append(list(range(len(ids) + 1, len(ids) + 1 + len(ending))))
        ids += template.before + tail
        positions += [0, *range(end, end + len(tail))]
        types += [0] + [template.second_type] * len(tail)
        segments += [segment] * (1 + len(tail))
    return {
        "input_ids": ids,
        "attention_mask": [1] * len(ids),
        "token_type_ids": types,
        "position_ids": positions,
        "segment_ids": segments,
        "ending_positions": places,
        "ending_mask": [[1] * len(ending) for ending in endings],
    }
