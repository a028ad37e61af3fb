import itertools
import json
import math

import pytest
from audit_fakes import SharedWords, row

from hf_diffnet.analysis.explanation import explain
from hf_diffnet.data.text import word_spans
from hf_diffnet.errors import DiffNetError
from hf_diffnet.systems.base import System

ROW = row(["Ann bought flour.", "It rained.", "She baked bread."], ["Ann sold the bread.", "Then it, alas, burned."])


def explained(example, system=None):
    (story,) = explain(system or SharedWords(), example).to_dict()["stories"]
    return story


def effects(removals):
    return {removal["text"]: round(removal["effect"], 9) for removal in removals}


def test_an_effect_is_the_logit_that_a_sentence_or_word_adds():
    story = explained(ROW)
    assert story["scores"][0] == pytest.approx(1 / (1 + math.exp(-1)))
    assert story["scores_without_story"] == [0.5, 0.5]
    assert effects(story["sentences"]) == {"Ann bought flour.": 1, "It rained.": -1, "She baked bread.": 1}
    assert [effects(words) for words in story["words"]] == [
        {"Ann": 1, "sold": 0, "the": 0, "bread": 1},
        {"Then": 0, "it": 1, "alas": 0, "burned": 0},
    ]


def test_a_story_in_one_string_has_the_same_sentences():
    assert explained({**ROW, "story": " ".join(ROW["story"])})["sentences"] == explained(ROW)["sentences"]


def test_removing_a_word_keeps_the_punctuation_and_never_empties_an_ending():
    seen = set()

    class Recorder(SharedWords):
        def logits(self, examples):
            seen.update(ending for example in examples for ending in example["endings"])
            return super().logits(examples)

    explained(row(["A."], ['He said "no" twice.', "Yes."]), Recorder())
    removed = {'said "no" twice.', 'He "no" twice.', 'He said "" twice.', 'He said "no".'}
    assert seen == {'He said "no" twice.', "Yes.", *removed}


@pytest.mark.parametrize(
    ("text", "words"),
    [("She didn't - go!", ["She", "didn't", "go"]), ("他笑了。", ["他", "笑", "了"]), ("वह हँसी।", ["वह", "हँसी"])],
)
def test_words_are_found_in_any_script(text, words):
    assert [text[start:end] for start, end in word_spans(text)] == words


def test_a_certain_system_gives_finite_effects():
    class Certain(System):
        def logits(self, examples):
            return [[0, -math.inf] if len(example["story"]) == 3 else [-math.inf, 0] for example in examples]

    story = json.loads(json.dumps(explained(ROW, Certain()), allow_nan=False))
    assert story["sentences"][0]["effect"] == pytest.approx(2 * math.log(1e12))


def test_a_tie_is_not_shown_as_a_choice():
    report = explain(SharedWords(), {"story": "Hello.", "endings": ["Up we go.", "Down we go."]})
    assert "undecided" in str(report)
    assert "No single sentence moves it." in str(report)
    assert ">picked<" not in report.to_html()


@pytest.mark.parametrize(
    ("rows", "message"),
    [(itertools.repeat(ROW), "at most 50 stories"), ([row(["A."], ["a " * 600] * 2)] * 5, "6,005.*limit is 5,000")],
)
def test_too_much_work_is_refused_before_the_model_is_loaded(rows, message):
    with pytest.raises(DiffNetError, match=message):
        explain("no-such-folder/a/b", rows)


def test_a_sentence_that_counts_against_the_pick_is_not_given_as_its_cause():
    report = explain(
        SharedWords(),
        row(["Cats nap.", "Ann ran.", "Ann ran.", "So far.", "So far."], ["Ann ran so far.", "Cats nap."]),
    )
    assert "Sentence 1 counts most against it." in str(report)
