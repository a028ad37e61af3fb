"""Simple rules that pick an ending without understanding the story. Each gives a score to every line of the table."""

import numpy as np

from ...data.examples import Example
from ...data.text import words
from .endings import Endings

ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth")
LAST, LATER_POSITION, RECURRING = "last", "position_", "recurring"
TITLES = {name: f"Always the {name} ending" for name in (*ORDINALS, LAST)} | {
    "longest": "The longest ending",
    "shortest": "The shortest ending",
    "most_shared_words": "Most words shared with the story",
    RECURRING: "The ending's record in other rows",
}


def rule_title(name: str) -> str:
    return TITLES.get(name) or f"Always ending {name.removeprefix(LATER_POSITION)}"


def is_position(name: str) -> bool:
    return name in (*ORDINALS, LAST) or name.startswith(LATER_POSITION)


def _positions(table: Endings) -> dict[str, np.ndarray]:
    places = np.arange(len(table.owners)) - table.starts[table.owners]
    # One lucky answer in a position that a few long rows alone have would outdo every real cue in the maximum test.
    answers_expected = np.bincount(places, 1 / table.sizes[table.owners])
    tested = (answers_expected >= 1) | (np.bincount(places) >= len(table.rows) / 2)
    scores = {
        ORDINALS[at] if at < len(ORDINALS) else f"{LATER_POSITION}{at + 1}": places == at
        for at in np.flatnonzero(tested)
    }
    return scores | ({LAST: places == table.sizes[table.owners] - 1} if np.ptp(table.sizes) else {})


def _shared_words(row: Example) -> list[int]:
    story = set(words(" ".join(row["story"])))
    return [len(story.intersection(words(ending))) for ending in row["endings"]]


def rule_scores(table: Endings) -> dict[str, np.ndarray]:
    """The rules that need no answers."""
    lengths = np.array([len(ending) for row in table.rows for ending in row["endings"]])
    shared = np.concatenate([_shared_words(row) for row in table.rows])
    return _positions(table) | {"longest": lengths, "shortest": -lengths, "most_shared_words": shared}


def record_scores(table: Endings) -> np.ndarray:
    """How much more often than by chance each ending is right in the rows of other stories."""
    _, in_story = np.unique([table.links, table.stories[table.owners]], axis=1, return_inverse=True)
    everywhere, here = (np.bincount(keys, table.surprise)[keys] for keys in (table.links, in_story.ravel()))
    return (everywhere - here).round(9)
