"""`compare`, and `evaluate` against several models."""

import json

import pytest
from audit_fakes import plant, random_rows, use_fake_tagger
from scipy.stats import binomtest

from hf_diffnet import DiffNetError, audit, compare_models
from hf_diffnet.data.writing import write_rows

fake_tagger = pytest.fixture(autouse=True)(use_fake_tagger)
ROWS = plant(random_rows(120), "zestfully", every=2)


@pytest.fixture
def stored(tmp_path):
    """The data, and three sets of predictions that are wrong on its first 40, 0 and 6 rows."""
    write_rows(tmp_path / "rows.jsonl", ROWS)
    for wrong in (40, 0, 6):
        write_rows(tmp_path / f"{wrong}.csv", [{"label": row["label"] ^ (at < wrong)} for at, row in enumerate(ROWS)])
    return ["--data", tmp_path / "rows.jsonl"], [f"predictions:{tmp_path}/{wrong}.csv" for wrong in (40, 0, 6)]


def test_systems_are_ranked_and_each_pair_gets_an_exact_test_corrected_for_their_number(stored, cli, tmp_path):
    data, (weak, best, close) = stored
    found = json.loads(cli("compare", weak, best, close, *data, "--json", "--output", tmp_path / "page.html")[1])
    assert [(one["name"], one["accuracy"]) for one in found["systems"]] == [(best, 1), (close, 0.95), (weak, 80 / 120)]
    assert [(pair["first"], pair["second"], pair["p_value"]) for pair in found["pairs"]] == [
        (best, close, pytest.approx(binomtest(0, 6).pvalue)),
        (best, weak, pytest.approx(3 * binomtest(0, 40).pvalue, rel=1e-6, abs=0)),
        (close, weak, pytest.approx(2 * binomtest(0, 34).pvalue, rel=1e-6, abs=0)),
    ]
    hard = [ROWS.index(row) for row in audit(ROWS, hard_rows=True).hard_rows]
    assert found["hard_rows"]["n"] == len(hard) < len(ROWS)
    assert found["systems"][2]["on_hard_rows"]["accuracy"] == pytest.approx(sum(at >= 40 for at in hard) / len(hard))
    assert (tmp_path / "page.html").read_text().count('class="range"') == 6


def test_names_stay_text_and_equal_systems_are_not_told_apart():
    def first(story, endings):
        return [1, 0]

    report = compare_models({"<i>a</i>": first, "b\x1b": first}, ROWS, hard_rows=False)
    assert "<i>" not in report.to_html() and "\x1b" not in str(report)
    assert str(report).startswith(r"<i>a</i> and b\x1b tie, with ") and "leads" not in report.to_html()
    names = [one["name"] for one in compare_models([first, first], ROWS[:3]).to_dict()["systems"]]
    assert names == ["first (1)", "first (2)"]


def test_a_mistyped_model_is_found_before_any_is_scored():
    with pytest.raises(DiffNetError, match="no model folder at ./nowhere"):
        compare_models([lambda *_: pytest.fail("scored"), "./nowhere"], ROWS)
    with pytest.raises(DiffNetError, match="two or more"):
        compare_models(["./nowhere"], ROWS)


def test_evaluate_names_each_model_and_drops_no_against(stored, cli):
    data, (weak, best, close) = stored
    words = ["evaluate", close, *data, "--against", best, "--against", weak]
    found = json.loads(cli(*words, "--json")[1])
    verdicts = [(one["name"], one["comparison"]["verdict"]) for one in found["comparisons"]]
    assert (verdicts, found["against"]["accuracy"]) == ([(best, "worse"), (weak, "better")], 80 / 120)
    named = [line.rpartition(", for ")[2] for line in cli(*words)[1].splitlines() if ", for " in line]
    assert named == [close, best, weak]
