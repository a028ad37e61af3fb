import pytest
from audit_fakes import needs_tagger

from hf_diffnet.analysis.audit import audit
from hf_diffnet.analysis.audit.repeats import Repeats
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
    assert Repeats(load_examples("v1.5:val"), load_examples("v1.0:val")).findings()["overlap"] == 1556
