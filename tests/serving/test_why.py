import math

import pytest
from serving_fakes import SharedWords

from hf_diffnet.analysis.explanation import reason

STORY = ["Ola fed hens. It rained. One hen ran off."]


class Dislikes(SharedWords):
    """A word in both the story and the ending counts for it, but "cats" does the opposite, and "junk" always does."""

    def judge(self, examples):
        found = []
        for row, one in zip(examples, super().judge(examples), strict=True):
            cats = "cats" in " ".join(row["story"])
            against = [9 * (("cats" in text and cats) or "junk" in text) for text in row["endings"]]
            found.append(self.prediction(one.logits - against, False, one.conflicts))
        return found


def why(ending, story=STORY):
    return reason(Dislikes(), {"id": "0", "story": story, "endings": ["Other.", ending], "label": -1}, 1, 0.5)


@pytest.mark.parametrize(
    ("ending", "story", "opening", "quotes"),
    [
        ("Ola found the hen ran.", STORY, "It fits, and of", ["One hen ran off."]),
        ("Ola fed him.", ["Ola fed hens. Ola fed dogs."], "It fits, and that rests on no", []),
        ("Snow fell.", STORY, "It doesn't fit, since it doesn't follow on", ["One hen ran off."]),
        ("Ola fed cats.", ["Ola fed hens. No cats came. So."], "It doesn't fit, since it goes", ["No cats came."]),
        ("Ola fed us. We ate. Buy junk. Bye.", STORY, "It starts well", ["Buy junk."]),
        ("NEVER so.", STORY, "It contradicts", ["NEVER so.", STORY[0]]),
    ],
)
def test_a_reason_quotes_what_decided_the_verdict(ending, story, opening, quotes):
    found = why(ending, story)
    assert found["sentence"].startswith(opening) and list(found["quotes"]) == quotes


def test_the_figures_are_the_candidates_own_fits():
    logits = {"As it is": 2, "Without: Ola fed hens.": 1, "Without: It rained.": 2, "Without: One hen ran off.": 0}
    expected = [{"of": of, "value": pytest.approx(1 / (1 + math.exp(-logit)))} for of, logit in logits.items()]
    assert why("Ola found the hen ran.")["figures"] == expected


def test_a_long_story_and_candidate_take_a_few_passes():
    system = SharedWords()
    reason(system, {"id": "0", "story": ["He ran. " * 500], "endings": ["She sat. " * 50], "label": -1}, 0, 0.5)
    assert list(map(len, system.batches)) == [1, 1, 4]
