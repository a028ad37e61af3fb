"""Rows that share endings or stories must neither make a cue nor hide one."""

import random

import numpy as np
import pytest
from audit_fakes import plant, random_rows, row, use_fake_tagger
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy import sparse

from hf_diffnet.analysis.audit import audit
from hf_diffnet.analysis.audit.cues import Cues
from hf_diffnet.analysis.audit.endings import Endings
from hf_diffnet.analysis.audit.significance import shared_covariance
from hf_diffnet.statistics import accuracy

quickly = settings(max_examples=25, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))


@pytest.fixture(autouse=True)
def fake_tagger(monkeypatch):
    yield from use_fake_tagger(monkeypatch)


def dealt(hands, seed=0, stories=None):
    """A row for each hand, which is the numbers of its endings, the right one first."""
    source, rng, rows = random_rows(1 + max(len(hands), np.max(hands)), seed), random.Random(seed), []
    for at, hand in enumerate(hands):
        order = rng.sample(hand, len(hand))
        story = source[stories[at] if stories else at]["story"]
        rows.append(row(story, [source[n]["endings"][0] for n in order], order.index(hand[0]), str(at)))
    return rows


MIRRORED = [(at, at ^ 1) for at in range(100)]
RING = [(at, (at + 1) % 100) for at in range(100)]


@pytest.mark.parametrize(
    "hands",
    [MIRRORED, RING, [(at, (at + 7) % 100, (at + 31) % 100) for at in range(100)]],
    ids=["mirrored", "ring", "three"],
)
def test_endings_that_change_sides_give_nothing_away(hands):
    rows = dealt(hands)
    report = audit(rows, hard_rows=True)
    findings = report.to_dict()
    assert findings["ending_only_accuracy"] == pytest.approx(findings["chance"], abs=0.1)
    assert (findings["found_nothing"], report.hard_rows) == (True, rows)
    assert findings["repeats"]["endings"] == [one["id"] for one in rows]
    assert "recurs in another row: 100" in str(report)


def test_a_rows_mirror_in_the_training_data_teaches_nothing():
    rows = dealt(MIRRORED)
    findings = audit(rows[::2], train=rows[1::2]).to_dict()
    assert (findings["ending_only_accuracy"], findings["found_nothing"]) == (0.5, True)


def test_mirrors_that_differ_by_a_word_are_not_blamed_on_style():
    rows = [one | {"endings": [f"{text} n{one['id']}" for text in one["endings"]]} for one in dealt(MIRRORED)]
    report = audit(rows)
    assert report.to_dict()["ending_only"]["ci_high"] < 0.5 and report.to_dict()["found_nothing"]
    assert "only a figure above chance" in str(report)


def test_a_cue_is_found_where_borrowing_joins_every_row():
    findings = audit(plant(dealt(RING), "zestfully", every=3)).to_dict()
    assert [feature["feature"] for feature in findings["features"]] == ["zestfully"]


@pytest.mark.parametrize(
    ("hands", "stories"),
    [
        ([(at - at % 6, 60 + at) for at in range(60)], [at - at % 6 for at in range(60)]),
        ([(at, 60 + at // 4) for at in range(60)], None),
    ],
    ids=["each story six times", "each wrong ending four times"],
)
def test_the_words_of_a_reused_ending_are_not_features(hands, stories):
    tables = (Endings.of(dealt(hands, seed, stories)) for seed in range(5))
    assert sum(Cues(table, {}, 0).features.found.any() for table in tables) <= 1


def test_a_word_in_one_storys_answer_counts_at_most_once_however_often_the_story_is_asked():
    rows = dealt([(max(at, 19), 200 + at) for at in range(200)], stories=[max(at, 19) for at in range(200)])
    table = Endings.of(plant(rows[:20], "zest") + rows[20:])
    columns, tested = table.tested_columns, Cues(table, {}, 0).features
    (z,) = tested.z[columns == table.names.index("word:zest")]
    assert 0.7 < z <= 1  # one toss of a coin gives 1, and twenty would give 4.5


def test_wrong_endings_from_a_small_pool_are_a_cue_but_not_one_of_style():
    report = audit(dealt([(at, 60 + at // 3) for at in range(60)]))
    assert report.to_dict()["rules"]["recurring"]["accuracy"] == 1
    assert [finding["kind"] for finding in report.to_dict()["findings"]] == ["recurring"]


@pytest.mark.parametrize("right", [0, 4], ids=["never right", "as often as any"])
def test_an_ending_in_every_row_is_a_cue_if_it_leans_and_hides_no_other(right):
    rows = plant(random_rows(80, endings=3), "zestfully", every=3)
    for at, one in enumerate(rows):
        one["endings"].append("neither")
        one["label"] = 3 if right and at % right == 0 else one["label"]
    marks = {feature["feature"]: feature["marks"] for feature in audit(rows).to_dict()["features"]}
    assert (marks["zestfully"], marks.get("neither")) == ("right", None if right else "wrong")


def test_a_favoured_answer_of_two_is_learnt():
    findings = audit(dealt([(0, 1) if at % 4 else (1, 0) for at in range(80)])).to_dict()
    assert (findings["ending_only_accuracy"], findings["ending_only"]["found"]) == (0.75, True)


@quickly
@given(st.integers(0, 99), st.integers(2, 4))
def test_folds_keep_small_groups_whole_beside_one_that_must_be_split(seed, size):
    hands = [(at, 100 + at // size) for at in range(20)] + [(at, at + 1) for at in range(20, 50)]
    parts = Endings.of(dealt(hands)).folds(5, seed)
    fold_of = {at: number for number, part in enumerate(parts) for at in part}
    assert sorted(sum(parts, [])) == list(range(50)) and list(map(len, parts)) == [10] * 5
    assert all(fold_of[at] == fold_of[at - at % size] for at in range(20))


@quickly
@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5), st.integers(-2, 2)), min_size=1, max_size=6))
def test_the_covariance_is_a_plain_loops(cases):
    table = Endings.of([row([f"s{s}"], [f"e{e}", f"own{at}"], at % 2) for at, (s, e, _) in enumerate(cases)])
    leads = np.array([lead for *_, lead in cases], dtype=float)
    expected = 0
    for kind in (0, 1):
        for shared in {case[kind] for case in cases}:
            group = (leads - leads.mean())[[case[kind] == shared for case in cases]]
            expected += (len(group) > 1) * (group.sum() ** 2 - (1 - len(group) / len(cases)) * (group**2).sum())
    assert shared_covariance(table, sparse.csr_matrix(leads[:, None])) == pytest.approx([expected], abs=1e-9)


@quickly
@given(st.lists(st.lists(st.sampled_from([-1.0, 0.0, 2.0, 2.000001]), min_size=2, max_size=4), min_size=1, max_size=6))
def test_a_tables_accuracy_is_the_one_that_models_get(scores):
    table = Endings.of([row(["s"], "abcd"[: len(one)], 1) for one in scores])
    assert table.accuracy(np.concatenate(scores)) == pytest.approx(accuracy(scores, [1] * len(scores)))
