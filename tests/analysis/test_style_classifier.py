from collections import Counter
from itertools import combinations

import numpy as np
import pytest
from audit_fakes import plant, random_rows, row, use_fake_tagger
from sklearn.linear_model import LogisticRegression

from hf_diffnet.baselines.style import StyleClassifier, choose_c
from hf_diffnet.baselines.style_features import style_features
from hf_diffnet.errors import DataError, DiffNetError, ModelError


@pytest.fixture(autouse=True)
def fake_tagger(monkeypatch):
    yield from use_fake_tagger(monkeypatch)


def picks(logits):
    return [int(np.argmax(one)) for one in logits]


def labels(rows):
    return [one["label"] for one in rows]


def test_features_are_length_character_grams_and_masked_word_grams():
    patterns = ["NNP", "VBD", ".", "START NNP", "NNP VBD", "VBD .", "START NNP VBD", "NNP VBD .", "START NNP VBD ."]
    characters = ["Al f", "l fe", " fed", "fed ", "ed ."]
    expected = {"length": 3, **{f"pattern:{p}": 1 for p in patterns}, **{f"characters:{c}": 1 for c in characters}}
    assert style_features("Al fed.") == expected


def test_the_authors_features_run_over_the_start_token_and_split_at_every_word_boundary():
    features = style_features("Al can't.", True)
    characters = {name.removeprefix("characters:") for name in features if name.startswith("characters:")}
    assert characters == {"START Al can ' t ."[at : at + 4] for at in range(15)}
    assert features["length"] == 5


def test_the_authors_c_is_the_best_on_single_endings_under_a_stock_regression():
    train, held_out = (plant(random_rows(60, seed=seed, endings=3), "zest", every=2) for seed in (0, 1))
    counted = [style_features(ending, True) for one in train for ending in one["endings"]]
    names = [name for name, total in sum(counted, Counter()).items() if total >= 5]
    tops = [max(features[name] for features in counted) for name in names]

    def endings(rows):
        values = [[style_features(e, True)[name] for name in names] for one in rows for e in one["endings"]]
        return np.array(values) / tops, [at == one["label"] for one in rows for at in range(3)]

    alone = {c: LogisticRegression(C=c).fit(*endings(train)).score(*endings(held_out)) for c in (0.001, 0.1, 30)}
    assert len(set(alone.values())) == 3
    for pair in combinations(alone, 2):
        assert choose_c(train, held_out, pair, authors_code=True) == max(pair, key=alone.get)


def test_the_authors_leave_extra_features_unscaled():
    train = random_rows(60)
    small, large = (
        StyleClassifier.fit(train, c=0.01, extra=log_probabilities(train, unit), authors_code=True).extra_weights[0]
        for unit in (0.001, 0.01)
    )
    assert large / small == pytest.approx(10, rel=0.1)


def test_scores_equal_a_stock_regression_on_common_features_scaled_by_their_maximum():
    train, test = plant(random_rows(40), "zest", every=2), random_rows(10, seed=1)
    counted = [style_features(ending) for one in train for ending in one["endings"]]
    names = [name for name, total in sum(counted, Counter()).items() if total >= 5]
    tops = [max(features[name] for features in counted) for name in names]

    def matrix(rows):
        return np.array([[style_features(e)[name] for name in names] for one in rows for e in one["endings"]]) / tops

    right = [at == one["label"] for one in train for at in (0, 1)]
    expected = LogisticRegression(C=0.05).fit(matrix(train), right).decision_function(matrix(test)).reshape(-1, 2)
    classifier = StyleClassifier.fit(train, c=0.05)
    assert set(classifier.weights) == set(names)
    assert np.diff(classifier.logits(test)) == pytest.approx(np.diff(expected), abs=1e-4)


def test_a_cue_is_learnt_among_three_endings_and_the_story_plays_no_part():
    classifier = StyleClassifier.fit(plant(random_rows(40, endings=3), "zest"), c=0.05)
    test = plant(random_rows(20, seed=1, endings=3), "zest")
    assert picks(classifier.logits(test)) == labels(test)
    assert classifier.score(test) == classifier.score([{**one, "story": []} for one in test])


def log_probabilities(rows, unit=1.0):
    """A feature that is far below 0 and higher for the right ending, and one that never changes."""
    return [np.array([[unit * (-90 + (at == one["label"])), -0.1] for at in (0, 1)]) for one in rows]


def test_extra_features_count_the_same_in_any_unit():
    train, test = random_rows(60), random_rows(20, seed=1)
    small, large = (
        StyleClassifier.fit(train, c=0.01, extra=log_probabilities(train, unit)).logits(
            test, log_probabilities(test, unit)
        )
        for unit in (0.001, 1000)
    )
    assert picks(small) == labels(test)
    assert np.diff(small) == pytest.approx(np.diff(large), abs=1e-4)


@pytest.mark.parametrize("extra", [None, [], [np.zeros((3, 2))], [np.zeros((2, 1))], [np.full((2, 2), -np.inf)]])
def test_missing_or_misshapen_extra_features_are_refused(extra):
    train = random_rows(10)
    classifier = StyleClassifier.fit(train, c=0.01, extra=log_probabilities(train))
    with pytest.raises(DiffNetError, match="extra feature"):
        classifier.logits(train[:1], extra)


@pytest.mark.parametrize("authors_code", [False, True])
def test_a_saved_classifier_scores_the_same(tmp_path, authors_code):
    rows = plant(random_rows(20), "zèst")
    extra = log_probabilities(rows)
    classifier = StyleClassifier.fit(rows, c=0.02, extra=extra, authors_code=authors_code)
    classifier.save(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["style.json", "style.safetensors"]
    assert np.array_equal(StyleClassifier.load(tmp_path).logits(rows, extra), classifier.logits(rows, extra))


@pytest.mark.parametrize("name", ["style.json", "style.safetensors"])
def test_a_cut_file_is_a_model_error(tmp_path, name):
    StyleClassifier.fit(random_rows(10), c=0.02).save(tmp_path)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:20])
    with pytest.raises(ModelError, match="no whole style classifier"):
        StyleClassifier.load(tmp_path)


def test_c_is_the_most_accurate_on_the_held_out_rows_and_the_smallest_in_a_tie():
    train, held_out = plant(random_rows(60), "zest", every=3), plant(random_rows(60, seed=1), "zest", every=3)
    right = {
        c: np.equal(picks(StyleClassifier.fit(train, c=c).logits(held_out)), labels(held_out)).sum() for c in (1e-4, 10)
    }
    assert len(set(right.values())) == 2
    assert choose_c(train, held_out, list(right)) == max(right, key=right.get)
    assert choose_c(train, [row([], ["same", "same"])], [0.05, 0.001, 0.01]) == 0.001


def test_rows_too_few_for_any_feature_give_a_tie():
    rows = [row([], ["a", "b"])]
    assert StyleClassifier.fit(rows, c=0.01).score(rows) == [[0.5, 0.5]]


def test_a_row_without_an_answer_is_named():
    with pytest.raises(DataError, match="'blank' has no answer"):
        StyleClassifier.fit([*random_rows(3), row([], label=-1, id="blank")], c=0.01)
