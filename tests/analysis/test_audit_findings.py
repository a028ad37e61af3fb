import json
import math
from collections import Counter

import pytest
from audit_fakes import LastSentence, clue_rows, kinds, plant, random_rows, row, use_fake_tagger
from scipy import sparse
from scipy.stats import binomtest

from hf_diffnet.analysis.audit import audit
from hf_diffnet.analysis.audit.endings import Endings
from hf_diffnet.analysis.audit.significance import maximum_test
from hf_diffnet.baselines.style_features import style_features
from hf_diffnet.data.overlap import all_keys, count_seen, row_keys
from hf_diffnet.data.text import words
from hf_diffnet.errors import DataError


@pytest.fixture(autouse=True)
def fake_tagger(monkeypatch):
    yield from use_fake_tagger(monkeypatch)


@pytest.mark.parametrize("side", ["right", "wrong"])
def test_a_planted_word_is_the_top_feature_and_is_listed_once(side):
    rows = plant(random_rows(120), "zestfully", every=3, right=side == "right")
    findings = audit(rows).to_dict()
    (top,) = findings["features"]
    assert (top["feature"], top["kind"], top["marks"], top["example_id"]) == ("zestfully", "word", side, "0-0")
    assert (top[f"in_{side}"], top["in_right"] * top["in_wrong"]) == (pytest.approx(1 / 3), 0)
    assert abs(top["z"]) == pytest.approx(math.sqrt(40))
    assert top["example"].startswith("zestfully")
    assert not findings["found_nothing"]


def test_the_p_value_of_a_lone_property_is_the_sign_tests_doubled():
    table = Endings.of([row([f"story {at}"], label=int(at >= 24)) for at in range(40)])
    tested = maximum_test(table, sparse.csr_matrix([[1.0], [0.0]] * 40), seed=0)
    assert tested.p_values[0] == pytest.approx(2 * binomtest(24, 40).pvalue, abs=0.06)


@pytest.mark.parametrize("firsts", range(20, 32))
def test_stopping_early_changes_no_verdict(firsts):
    table = Endings.of([row([f"story {at}"], label=int(at >= firsts)) for at in range(40)])
    values = sparse.csr_matrix([[1.0], [0.0]] * 40)
    assert maximum_test(table, values, 0, stop_early=True).found == maximum_test(table, values, 0).found


def test_the_table_counts_what_the_style_classifier_does():
    rows = random_rows(40) + [row(["Odd."], ["...", "START START 猫猫猫猫猫猫 a"])] * 5
    texts, table = [text for one in rows for text in one["endings"]], Endings.of(rows)
    expected = [style_features(text) + Counter(f"word:{word}" for word in set(words(text))) for text in texts]
    assert table.names == sorted(name for name, count in sum(expected, Counter()).items() if count >= 5)
    assert table.counts.toarray().tolist() == [[own[name] for name in table.names] for own in expected]


def test_rows_without_a_cue_seldom_raise_an_alarm():
    alarms = sum(not audit(random_rows(60, seed), seed=seed).to_dict()["found_nothing"] for seed in range(25))
    assert alarms <= 4  # at a true rate of 5%, more has a chance of 1 in 100


def test_copies_of_a_row_are_not_evidence_and_stay_in_one_fold():
    findings = audit([one for one in random_rows(40) for _ in range(8)]).to_dict()
    assert kinds(findings) == ["same_row", "same_id"]
    assert findings["ending_only_accuracy"] < 0.7  # a classifier that had seen a copy would be near 1


def test_the_classifier_learns_from_the_training_data_alone():
    train = plant(random_rows(40), "zest")
    same, opposite = (plant(random_rows(30, seed=1), "zest", right=right) for right in (True, False))
    assert audit(same, train=train).to_dict()["ending_only_accuracy"] == 1
    report = audit(opposite, train=train)
    assert report.to_dict()["ending_only_accuracy"] == 0
    assert "below chance" in str(report)


def test_rules_and_chance_match_a_count_by_hand():
    rows = [
        row(["The cat sat."], ["A cat", "Nothing at all"], 0),
        row(["Rain fell."], ["Dry", "Rain fell again"], 1),
        row(["He ran."], ["aa", "bb", "cc", "d"], 1),
    ]
    findings = audit(rows, train=random_rows(10)).to_dict()
    assert findings["chance"] == pytest.approx((1 / 2 + 1 / 2 + 1 / 4) / 3)
    assert {name: 3 * rule["accuracy"] for name, rule in findings["rules"].items()} == pytest.approx(
        {
            "first": 1,
            "second": 2,
            "last": 1,
            "longest": 1 + 1 / 3,
            "shortest": 1,
            "most_shared_words": 2 + 1 / 4,
            "recurring": 1 + 1 / 4,
        }
    )


def found_rules(findings):
    """The rules that are beyond chance, and above it."""
    return [name for name, rule in findings["rules"].items() if rule["found"] and rule["accuracy"] > findings["chance"]]


@pytest.mark.parametrize(
    ("endings", "at", "name", "title"),
    [
        (2, 0, "first", "always the first ending"),
        (4, 2, "third", "always the third ending"),
        (12, 10, "position_11", "always ending 11"),
    ],
)
def test_a_favoured_position_is_named(endings, at, name, title):
    rows = [one | {"label": at} if n % 3 else one for n, one in enumerate(random_rows(45, endings=endings))]
    report = audit(rows)
    assert found_rules(report.to_dict()) == [name]
    assert report.to_dict()["rules"][name]["accuracy"] == sum(one["label"] == at for one in rows) / 45
    assert f'[position] The rule "{title}" gets' in str(report)


def test_the_last_position_is_found_among_rows_of_any_width():
    rows = [one | {"label": width - 1} for width in range(2, 10) for one in random_rows(3, width, width)]
    assert found_rules(audit(rows).to_dict()) == ["last"]


def test_one_wide_row_does_not_hide_a_cue_in_the_others():
    rows = [one | {"label": int(at < 10)} for at, one in enumerate(random_rows(50))]
    assert found_rules(audit(rows + random_rows(1, seed=1, endings=60)).to_dict()) == ["first"]


def test_the_shortest_ending_is_a_cue_of_its_own():
    rows = random_rows(45, endings=4)
    for one in rows[::2]:
        one["label"] = min(range(4), key=lambda at: len(one["endings"][at]))
    assert "shortest" in found_rules(audit(rows).to_dict())


@pytest.mark.parametrize("form", [list, iter])
def test_a_layout_that_puts_the_answer_first_is_no_cue(form):
    rows = [one | {"label": 0} for one in random_rows(30)]
    columns = [
        {"story": one["story"], "correct_ending": one["endings"][0], "wrong_ending": one["endings"][1]} for one in rows
    ]
    report = audit(form(columns), hard_rows=True)
    findings = report.to_dict()
    assert (findings["answers_come_first"], findings["found_nothing"], len(report.hard_rows)) == (True, True, 30)
    assert (findings["rules"]["first"]["accuracy"], findings["rules"]["first"]["found"]) == (1, False)
    assert "One column holds every right ending" in str(report) and "Always the first" not in str(report)
    assert found_rules(audit(form(rows)).to_dict()) == ["first"]


def test_a_list_of_training_data_is_read_as_one(tmp_path):
    rows, train = random_rows(20), plant(random_rows(9, seed=1), "zest")
    (tmp_path / "part.json").write_text(json.dumps(train[6:] + rows[:2]))
    several = audit(rows, train=[train[:3], iter(train[3:6]), tmp_path / "part.json"]).to_dict()
    assert (several["overlap"], several["train"].endswith(", part.json")) == (2, True)
    assert several | {"train": None} == audit(rows, train=train + rows[:2]).to_dict() | {"train": None}
    with pytest.raises(DataError, match="row 2"):
        audit(rows, train=[train[0], "sample:train"])


def test_each_kind_of_repeat_names_its_rows():
    rows = [
        row(["One day."], ["up", "down"], 0, "a"),
        row(["One day."], ["down", "up"], 1, "swapped"),
        row(["One day."], ["up", "down"], 1, "conflict"),
        row(["one  day!"], ["Up", "down."], 0, "alike"),
        row(["One day."], ["left", "right"], 0, "new endings"),
        row(["Another."], ["same", "same"], 0, "a"),
        row(["A third."], ["Twice.", "twice"], 0, "case"),
    ]
    findings = audit(rows).to_dict()
    assert findings["repeats"] == {
        "same_story": ["swapped", "conflict", "alike", "new endings"],
        "same_row": ["swapped", "conflict"],
        "conflicting_answer": ["conflict"],
        "same_id": ["a"],
        "same_endings": ["a"],
        "similar_endings": ["case"],
        "endings": ["a", "swapped", "conflict", "alike"],
        "near": ["alike"],
    }
    assert kinds(findings) == ["conflicting_answer", "same_row", "same_endings", "same_id", "near"]
    assert not findings["found_nothing"]


def test_overlap_is_by_text_or_by_uuid_and_is_flagged_at_the_top():
    first, second = (f"{digit * 8}-0000-4000-8000-000000000000" for digit in "12")
    train = [row(["Red sky."], id="1"), row(["Blue sea."], id=first), row(["Old oak."], id=second)]
    rows = [
        row(["Red sky."], id="9"),
        row(["Mar azul."], id=first),
        row(["Old oak."], id=second),
        row(["New."], id="1"),
    ]
    report = audit(rows, train=train)
    assert [report.to_dict()[key] for key in ("overlap", "overlap_by_text", "overlap_by_id")] == [3, 2, 2]
    assert "also in the training data: 3 (id 9, " in str(report).split("\n\n")[0]
    assert not report.to_dict()["found_nothing"]


@pytest.mark.parametrize(
    "question",
    ["Which of these is true?", "Which one of the following statements about the natural world is most surely true?"],
)
def test_a_shared_generic_question_is_no_overlap_and_no_shared_story(question):
    rows, train = ([one | {"story": [question]} for one in random_rows(40, seed)] for seed in (0, 1))
    system = LastSentence()
    system.trained_on = all_keys(train + rows[:1])
    findings = audit(plant(rows[1:], "zest") + rows[:1], train=train + rows[:1], model=system).to_dict()
    assert (findings["overlap_ids"], findings["near_overlap_ids"]) == (["0-0"], [])
    assert (findings["model"]["seen_in_training"], findings["features"][0]["feature"]) == (1, "zest")
    assert count_seen(rows, frozenset(row_keys(train[0]))) == 40  # a stored record of the story alone still matches


@pytest.mark.parametrize("train", [None, plant(random_rows(100, seed=1), "zest", every=2)], ids=["alone", "trained"])
def test_the_hard_rows_lose_the_cue_and_are_not_biased_the_other_way(train):
    rows = plant(random_rows(300), "zest", every=2)
    hard = audit(rows, train=train, hard_rows=True).hard_rows
    assert hard == [one for one in rows if one in hard]
    assert len(hard) > 100
    assert sum("zest" in one["endings"][one["label"]] for one in hard) < 12  # of 150
    for source in (None, train):
        fresh = audit(hard, train=source, seed=5).to_dict()
        assert fresh["found_nothing"]
        assert fresh["ending_only_accuracy"] == pytest.approx(0.5, abs=0.1)


def test_all_rows_are_hard_without_a_cue_and_none_with_one_in_every_row():
    rows = random_rows(40)
    assert audit(rows).hard_rows is None
    assert audit(rows, hard_rows=True).hard_rows == rows
    assert audit(plant(rows, "zest"), hard_rows=True).hard_rows == []


def test_a_models_mistakes_come_surest_first_with_its_training_overlap():
    rows = [
        *random_rows(12),
        row(["a b"], ["a b c", "d"], 1, "sure"),
        row(["a b c d e f g h"], ["z", "a b c d e f g h"], 0, "surest"),
    ]
    system = LastSentence()
    system.trained_on = all_keys(rows[:3])
    report = audit(rows, model=system)
    model = json.loads(json.dumps(report.to_dict(), allow_nan=False))["model"]
    logits = system.logits(rows)
    assert model["mistakes"] == sum(one[r["label"]] < max(one) for one, r in zip(logits, rows, strict=True))
    assert (model["confident_mistakes"][0]["id"], model["confident_mistakes"][0]["predicted"]) == ("surest", 1)
    assert model["seen_in_training"] == 3
    assert "trained on 3 of these rows" in str(report)


def test_a_model_is_scored_on_the_hard_rows_alone():
    rows = plant(random_rows(80), "zest", every=2)
    report = audit(rows, model=LastSentence())
    earned = [
        (one[r["label"]] == max(one)) / one.count(max(one))
        for one, r in zip(LastSentence().logits(report.hard_rows), report.hard_rows, strict=True)
    ]
    assert 0 < len(earned) < len(rows)
    assert report.to_dict()["model"]["on_hard_rows"]["accuracy"] == pytest.approx(sum(earned) / len(earned))


def test_the_report_opens_with_its_verdict_and_each_finding_with_its_next_step():
    rows = random_rows(120)
    assert str(audit(rows)).startswith("The audit found nothing wrong in 120 rows.\n\n")
    report = audit([one | {"label": int(at % 10 > 0)} for at, one in enumerate(rows)], train=rows[:2])
    assert str(report).splitlines()[:3] == [
        "2 findings in 120 rows: answers can be guessed, and rows overlap training data.",
        '- [position] The rule "always the second ending" gets 90%, where chance is 50%.',
        "  Next: --shuffle FILE writes the data with its endings in a random order.",
    ]
    assert report.to_html().count("<p>Next: ") == 2


@pytest.mark.parametrize("n", [1, 4, 40])
def test_the_report_says_when_there_are_too_few_rows_to_tell(n):
    report = audit(random_rows(n))
    assert report.to_dict()["too_few_rows"] and str(report).startswith("Too few rows to tell")


def test_the_report_names_the_model():
    assert (
        "The model LastSentence gets 100% with the story and 50% without it, and picks the same ending both times in "
        "50% of the rows. It uses the story."
    ) in " ".join(str(audit(clue_rows(20), model=LastSentence())).split())


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([*random_rows(9), row(["a"], label=-1)], "answer"),
        ([row([f"s{at}"], ["a" * 60_000, "b" * 60_001]) for at in range(500)], "500,000 endings and 60,000,000"),
    ],
    ids=["no answer", "too large"],
)
def test_data_that_cannot_be_audited_is_refused(rows, message):
    with pytest.raises(DataError, match=message):
        audit(rows)
