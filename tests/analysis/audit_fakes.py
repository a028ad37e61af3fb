"""Made-up rows, systems and a tagger, whose right results can be worked out by hand."""

import random

import nltk
import pytest

from hf_diffnet.baselines import style_features as tagger
from hf_diffnet.baselines.style_features import style_features
from hf_diffnet.systems.base import System

VOCABULARY = [a + b + c for a in ("ba", "ke", "mi", "to", "su") for b in ("l", "nd", "r") for c in ("a", "et", "in")]


def _has_tagger():
    try:
        nltk.data.find(f"taggers/{tagger.RESOURCE}/")
    except LookupError:
        return False
    return True


needs_tagger = pytest.mark.skipif(not _has_tagger(), reason="NLTK's part-of-speech tagger is not installed")


def use_fake_tagger(monkeypatch):
    """For a fixture. Capitalised words are names, words in -ed are verbs, and the others stay as they are."""

    def tag(tokens):
        return ["NNP" if token.istitle() else "VBD" if token.endswith("ed") else "X" for token in tokens]

    monkeypatch.setattr(tagger, "tag", tag)
    style_features.cache_clear()
    yield
    style_features.cache_clear()


def row(story, endings=("yes", "no"), label=0, id="row"):
    return {"id": id, "story": list(story), "endings": list(endings), "label": label}


def kinds(findings):
    return [finding["kind"] for finding in findings["findings"]]


def random_rows(n, seed=0, endings=2):
    """Rows in which nothing tells the right ending from a wrong one."""
    rng = random.Random(seed)

    def sentence():
        return " ".join(rng.choices(VOCABULARY, k=rng.randint(3, 6))) + "."

    return [
        row(
            [sentence() for _ in range(3)], [sentence() for _ in range(endings)], rng.randrange(endings), f"{seed}-{at}"
        )
        for at in range(n)
    ]


def plant(rows, word, every=1, right=True):
    """Put `word` in place of the first word of the right (or a wrong) ending of every `every`th row."""
    planted = [{**one, "endings": list(one["endings"])} for one in rows]
    for one in planted[::every]:
        at = one["label"] if right else (one["label"] + 1) % len(one["endings"])
        one["endings"][at] = f"{word} {one['endings'][at].partition(' ')[2]}"
    return planted


class SharedWords(System):
    """An ending's logit is the number of its words that are in the story."""

    def known(self, story):
        return " ".join(story)

    def logits(self, examples):
        def words(text):
            return set(text.lower().replace(".", " ").replace(",", " ").split())

        return [[len(words(self.known(one["story"])) & words(ending)) for ending in one["endings"]] for one in examples]


class LastSentence(SharedWords):
    def known(self, story):
        return " ".join(story[-1:])


def clue_rows(n):
    """Rows whose right ending is named by the last of their three sentences."""
    rows = []
    for at in range(n):
        endings = [f"key{at} wins.", f"decoy{at} wins."]
        story = [f"Opening {at}.", f"Middle {at}.", f"Clue key{at}."]
        rows.append(row(story, endings[::-1] if at % 2 else endings, at % 2, f"clue-{at}"))
    return rows
