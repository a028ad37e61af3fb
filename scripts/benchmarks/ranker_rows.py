"""The rows that `ranker.py` measures on. Each set has a half for choosing settings, and a half for reporting."""

import gzip
import json
import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from hf_diffnet.data.examples import Example
from hf_diffnet.data.prose import load_prose
from hf_diffnet.data.text import words
from hf_diffnet.modeling.sentences_diffnet import prose_sentences
from hf_diffnet.training.junk import Kind, Material, phrase

HALVES = ("choosing", "reporting")
# Model-written and model-labelled. No writer of the training text saw them.
CHAPTERS = Path(__file__).with_name("chapters.jsonl")

# builtin:ranker was trained on none of these.
BOOKS = {
    "choosing": ("p-g-wodehouse_piccadilly-jim", "willa-cather_o-pioneers"),
    "reporting": ("edith-wharton_the-age-of-innocence", "john-buchan_the-thirty-nine-steps"),
}

FORMS: dict[str, Callable[[str], str]] = {
    "plain": str,
    "numbered": "1. {}".format,
    "bullet": "- {}".format,
    "label": "Option B: {}".format,
    "bold": "**{}**".format,
    "quoted": "“{}”".format,
    "capitals": str.upper,
    "lower case": str.lower,
    "no full stop": lambda text: text.rstrip("."),
}


def _keywords(given: Material) -> str:
    topic = [word for word in dict.fromkeys(words(" ".join(given.story))) if word not in ENGLISH_STOP_WORDS]
    return ", ".join(given.rng.sample(topic, min(5, len(topic))))


def _misspelt(given: Material) -> str:
    return " ".join("".join(given.rng.sample(word, len(word))) for word in given.words) + "."


# No model is trained on these.
UNSEEN: dict[str, Kind] = {
    "code": partial(
        phrase,
        [
            "{for i in range(10): print(i)|def main(): return 0|import os, sys|x = y + 1;|return false;}",
            "SELECT {*|name|id} FROM {users|stories} WHERE name = 'NAME';",
            "<{div|p|span} class='{story|main}'></{div|p}>",
        ],
    ),
    "question": partial(
        phrase,
        [
            "{What|Why|How} did NAME {do next|feel|do that|decide}?",
            "{What|Which} is the {moral|main idea|best title} of {the|this} story?",
        ],
    ),
    "chat": partial(phrase, ["{lol|haha|omg|brb|idk} {same|so true|first comment|anyone here}{| 😂| 👍👍|!!!}"]),
    "proverb": partial(
        phrase,
        [
            "{A rolling stone gathers no moss|Still waters run deep|All roads lead to Rome|Walls have ears}.",
            "{Too many cooks spoil the broth|A watched pot never boils|Every dog has its day}.",
        ],
    ),
    "keywords": _keywords,
    "misspelt": _misspelt,
}


def data_file(name: str) -> Path:
    return Path(os.environ["HF_DIFFNET_DATA"], name)


def book(name: str) -> Path:
    return data_file(f"prose/books/{name}.txt.gz")


def rated(name: str, half: str) -> list[Any]:
    items = json.loads(gzip.decompress(data_file(f"rated/{name}.json.gz").read_bytes()))
    return list(items.values())[HALVES.index(half) :: 2]


def example(story: Sequence[str], endings: Sequence[str], label: int = 0) -> Example:
    return {"id": "", "story": [" ".join(story)], "endings": list(endings), "label": label}


def chapters(half: str) -> list[dict[str, Any]]:
    return [row for row in map(json.loads, CHAPTERS.read_bytes().splitlines()) if row["half"] == half]


def around_fact(row: dict[str, Any]) -> tuple[str, str, str]:
    """A chapter's story before the sentence that sets its fact, that sentence, and the rest."""
    return row["story"].partition(next((s for s in prose_sentences(row["story"]) if row["fact"] in s), row["fact"]))


def writing_prompts(half: str) -> list[list[str]]:
    texts = load_prose([data_file("rated/writingprompts.jsonl.gz")])
    return list(map(prose_sentences, texts[HALVES.index(half) :: 2]))


def run_of(sentences: Sequence[str], start: int, fewest: int) -> list[str]:
    """The sentences from `start` that first make `fewest` words, or none if the text ends before that."""
    for end in range(start + 1, len(sentences) + 1):
        if len(" ".join(sentences[start:end]).split()) >= fewest:
            return list(sentences[start:end])
    return []


def passages(texts: Sequence[list[str]], others: Sequence[list[str]], count: int) -> list[Example]:
    """80 to 180 words of a text, with its next words, a later passage of it and one of another, of like length."""
    rng = Random(0)
    rows: list[Example] = []
    for at in range(20 * count):
        text, other, size = texts[at % len(texts)], rng.choice(others), rng.randint(5, 38)
        start = rng.randrange(max(1, len(text) - 12))
        story = run_of(text, start, rng.randint(80, 180))
        own = run_of(text, start + len(story), size)
        later = run_of(text, start + len(story) + len(own) + rng.randint(3, 20), size)
        stranger = run_of(other, rng.randrange(len(other)), size)
        if story and own and later and stranger and other is not text:
            rows.append(example(story, [" ".join(part) for part in (own, later, stranger)]))
        if len(rows) == count:
            break
    return rows


def cohesentia(half: str) -> Iterator[tuple[Example, bool]]:
    """Each sentence after the first on which all raters agree, and whether they found it coherent."""
    for story in (story["IncrementalData"] for story in rated("cohesentia_train", half)):
        for at, sentence in enumerate(story["sentences"]):
            marked = {str(at) in reasons for reasons in story["reasons"].values()}
            if at and len(marked) == 1 and sentence.strip():
                yield example(story["sentences"][:at], [sentence]), marked == {False}
