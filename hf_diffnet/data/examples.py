"""The rows that every part of the package passes around."""

from string import ascii_uppercase
from typing import TypedDict

UNKNOWN = -1
LETTERS = tuple(ascii_uppercase)


class Prompt(str):
    """A story that a harness put to a language model. It may spell special tokens, as a chat template does."""

    #: What stood between it and each ending.
    joint = " "


class Story(TypedDict):
    """A corpus row, such as one of ROCStories."""

    id: str
    story: list[str]


class Example(Story):
    """A story with two or more endings. `label` counts from 0, and is `UNKNOWN` without an answer."""

    endings: list[str]
    label: int


def bare(row: Example) -> Example:
    """Without the other columns that it may carry."""
    return {"id": row["id"], "story": row["story"], "endings": row["endings"], "label": row["label"]}
