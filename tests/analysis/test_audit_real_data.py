import random

import pytest
from audit_fakes import needs_tagger
from nltk.tag import PerceptronTagger
from nltk.tokenize import NLTKWordTokenizer

from hf_diffnet.analysis.audit import audit
from hf_diffnet.analysis.audit.repeats import Repeats
from hf_diffnet.baselines.style_features import tag, tokenize
from hf_diffnet.data.sources import load_examples


@needs_tagger
def test_the_bundled_stories_give_no_answer_away():
    findings = audit(load_examples("sample:train") + load_examples("sample:test")).to_dict()
    assert (findings["n"], findings["found_nothing"]) == (160, True)
    assert not any(findings["repeats"].values())


@needs_tagger
@pytest.mark.real_data
def test_the_endings_alone_are_near_the_published_figure():
    result = audit("v1.0:test", train="v1.0:val").to_dict()["ending_only"]
    assert result["accuracy"] == pytest.approx(0.724, abs=0.03)


@pytest.mark.real_data
def test_nearly_all_of_v15_val_is_in_v10_val():
    assert len(Repeats(load_examples("v1.5:val"), load_examples("v1.0:val")).overlap) == 1556


@pytest.mark.real_data
def test_stories_with_a_word_added_are_near_copies_whatever_their_answer():
    rows = load_examples("v1.0:val")[:100]
    copies = [{**row, "id": "", "story": ["Once", *row["story"]], "label": at % 2} for at, row in enumerate(rows)]
    assert len(Repeats(rows + copies, []).kinds["near"]) >= 98
    assert len(Repeats(copies, rows).near_overlap) >= 98


@needs_tagger
def test_the_tags_are_those_of_nltks_own_tagger():
    stock = PerceptronTagger()
    for row in load_examples("sample:test"):
        tokens = tokenize(" ".join([*row["story"], *row["endings"], "1999 blue-green qzx 7th"]))
        assert tag(tokens) == [penn_tag for _, penn_tag in stock.tag(tokens)]


def test_the_tokens_are_those_of_nltks_own_tokenizer():
    rng, stock = random.Random(0), NLTKWordTokenizer()
    pieces = [*" .,()[]?!;/-':", " ", ". ", ", ", ") ", "] ", "a", "Bo", "7", "CanNot", "wanna", "n't"]
    for text in ("".join(rng.choices(pieces, k=rng.randrange(7))) for _ in range(5000)):
        assert tokenize(text) == stock.tokenize(text), text
