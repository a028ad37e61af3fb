import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import binomtest

from hf_diffnet.statistics import calibration_error, compare, fit_temperature, holm, wilson_interval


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


def test_one_lucky_seed_is_inconclusive():
    usual = np.arange(1000) < 700
    assert compare([usual, usual, np.ones(1000)], [usual] * 3)["verdict"] == "inconclusive"


def test_the_temperature_undoes_overconfidence():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(1500, 2)) * 1.5
    labels = (rng.random(1500) < softmax(logits, axis=1)[:, 1]).astype(int)
    assert fit_temperature(3 * logits, labels) == pytest.approx(3, rel=0.12)
    assert fit_temperature(3 * logits[:10], labels[:10]) == 1


def test_calibration_error_by_hand():
    scores = [[0.95, 0.05]] * 2 + [[0.35, 0.65]] * 2
    assert calibration_error(scores, [0, 1, 1, 1]) == pytest.approx((0.45 + 0.35) / 2)
