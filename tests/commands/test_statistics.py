from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import binomtest

from hf_diffnet.statistics import best_temperature, calibration_error, compare, holm, wilson_interval


@given(st.integers(0, 500), st.integers(1, 500))
def test_the_interval_is_scipys_on_whole_counts(right, n):
    right = min(right, n)
    assert wilson_interval(right, n) == pytest.approx(binomtest(right, n).proportion_ci(method="wilson"), abs=1e-9)


def test_holms_correction_by_hand():
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


def test_a_paired_interval_is_near_the_normal_one():
    first, second = np.repeat([[1, 0, 1, 0], [0, 1, 1, 0]], [60, 30, 800, 110], axis=1)
    found, half = compare(first, second), 1.96 * (first - second).std() / 1000**0.5
    assert (found["ci_low"], found["ci_high"]) == pytest.approx((0.03 - half, 0.03 + half), abs=0.002)
    assert [found["verdict"], compare(second, first)["verdict"], compare(first, first)["verdict"]] == [
        "better",
        "worse",
        "inconclusive",
    ]


def test_five_wins_to_none_could_be_luck_and_six_could_not():
    five, six = (compare(np.arange(500) < 400 + wins, np.arange(500) < 400) for wins in (5, 6))
    assert [(found["p_value"], found["verdict"]) for found in (five, six)] == [
        (0.0625, "inconclusive"),
        (0.03125, "better"),
    ]


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(1, 300), st.integers(0, 300), st.integers(1, 3))
def test_on_whole_credits_the_p_value_is_mcnemars_however_often_a_seed_is_copied(wins, losses, copies):
    first, second = np.repeat([[1, 0, 1], [0, 1, 1]], [wins, losses, 20], axis=1)
    expected = binomtest(wins, wins + losses).pvalue
    assert compare([first] * copies, second)["p_value"] == pytest.approx(expected, rel=1e-9, abs=0)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.tuples(*[st.sampled_from([0, 3, 4, 6, 12])] * 2), min_size=1, max_size=9))
def test_with_ties_the_p_value_is_the_share_of_all_swaps_that_lead_as_far(twelfths):
    leads = [ours - theirs for ours, theirs in twelfths]
    as_far = [abs(np.dot(signs, leads)) >= abs(sum(leads)) for signs in product((1, -1), repeat=len(leads))]
    assert compare(*np.transpose(twelfths) / 12)["p_value"] == pytest.approx(np.mean(as_far))


def test_drawn_swaps_agree_with_listed_ones(monkeypatch):
    first, second = np.random.default_rng(1).choice([0, 1 / 3, 1 / 2, 1], size=(2, 200))
    listed = compare(first, second)["p_value"]
    monkeypatch.setattr("hf_diffnet.statistics.MAX_EXACT_TOTALS", 10)
    assert 0 < abs(compare(first, second)["p_value"] - listed) < 0.02


def test_seeds_of_one_recipe_seldom_differ_and_those_of_a_better_one_do(monkeypatch):
    monkeypatch.setattr("hf_diffnet.statistics.RESAMPLES", 400)
    rng = np.random.default_rng(0)

    def verdict(gain):
        skill = rng.normal(0.7, 0.06, size=(6, 1)) + np.repeat([[gain], [0]], 3, axis=0)
        runs = rng.random((6, 200)) < skill
        return compare(runs[:3], runs[3:])["verdict"]

    # At a true rate of 5%, more has a chance of 1 in 100. A test of the stories alone errs in a third.
    assert sum(verdict(0) != "inconclusive" for _ in range(100)) <= 11
    assert verdict(-0.5) == "worse"


def test_one_lucky_seed_is_inconclusive():
    usual = np.arange(1000) < 700
    assert compare([usual, usual, np.ones(1000)], [usual] * 3)["verdict"] == "inconclusive"


def test_the_temperature_undoes_overconfidence():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(1500, 2)) * 1.5
    labels = (rng.random(1500) < softmax(logits, axis=1)[:, 1]).astype(int)
    assert best_temperature(3 * logits, labels) == pytest.approx(3, rel=0.12)
    assert best_temperature(3 * logits[:10], labels[:10]) == 1


def test_calibration_error_by_hand():
    scores = [[0.95, 0.05]] * 2 + [[0.35, 0.65]] * 2
    assert calibration_error(scores, [0, 1, 1, 1]) == pytest.approx((0.45 + 0.35) / 2)
