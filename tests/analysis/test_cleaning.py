"""Near copies, suspect answers, `--clean`, and the columns that an audit's files keep."""

import json
import random

import numpy as np
import pytest
from audit_fakes import LastSentence, clue_rows, plant, random_rows, row, use_fake_tagger
from datasets import load_dataset
from hypothesis import given
from hypothesis import strategies as st

from hf_diffnet import audit, load_examples
from hf_diffnet.analysis.audit import cues, endings, significance
from hf_diffnet.analysis.audit.near_copies import near_copies
from hf_diffnet.analysis.audit.repeats import Repeats
from hf_diffnet.data.writing import write_rows

fake_tagger = pytest.fixture(autouse=True)(use_fake_tagger)
STORY = ["Ida left her bike outside by the shed.", "It rained hard all through the night."]
WET = ["The saddle was soaked.", "The saddle was dusty."]


def with_one_edit(one, rng):
    texts = [*one["story"], *one["endings"]]
    words = texts[at := rng.randrange(len(texts))].split()
    place = rng.randrange(len(words))
    words[place : place + 1] = rng.choice([["zebra"], ["zebra", words[place]], []])
    texts[at] = " ".join(words)
    return {**one, "id": f"copy of {one['id']}", "story": texts[:3], "endings": texts[3:]}


@given(st.integers(0, 10_000))
def test_a_row_with_one_word_changed_added_or_dropped_is_found_and_no_other(seed):
    rng, rows = random.Random(seed), random_rows(30, seed)
    copies = [with_one_edit(one, rng) for one in rows[:10]]
    assert near_copies(rows + copies, [])[0] == {30 + at: (at, True) for at in range(10)}
    assert near_copies(copies + random_rows(10, seed + 1), rows) == ({}, {at: (at, True) for at in range(10)})


def test_a_short_question_or_a_mirrored_row_that_differs_by_a_word_is_no_copy():
    rows = [
        row(["How do you peel an egg?"], ["Crack the shell.", "Use a saw."]),
        row(["How do you peel an orange?"], ["Pull the rind away.", "Freeze it."]),
        row(STORY, WET),
        row([STORY[0], STORY[1].replace("rained", "blew")], WET, 1),
        row([STORY[0], STORY[1].replace("hard", "softly")], ["She walked to school.", "She flew."]),
    ]
    assert {at: copy.whole for at, copy in near_copies(rows, [])[0].items()} == {4: False}


def flawed():
    rows = random_rows(12)
    train = [rows[0], {**rows[1], "story": [*rows[1]["story"], "So."]}]
    return train, rows + [
        {**rows[2], "id": "again"},
        {**rows[3], "id": "other answer", "label": 1 - rows[3]["label"]},
        with_one_edit(rows[4], random.Random(0)),
        row(["A story."], ["Twice.", "twice"], id="doubled"),
        row(["Its mirror."], rows[0]["endings"], 1 - rows[0]["label"], "mirror"),
        row(["Its mirror too."], rows[2]["endings"], 1 - rows[2]["label"], "kept mirror"),
        row(rows[5]["story"], ["Another question.", "Its other choice."], id="same story"),
    ]


def test_clean_writes_the_rest_with_the_users_columns_and_each_dropped_row_with_its_reason(cli, tmp_path):
    train, rows = flawed()
    own = [
        {"key": at, "id": one["id"], "plot": one["story"], "story": "=1+1", "options": one["endings"], "gold": letter}
        for at, one in enumerate(rows)
        for letter in "AB"[one["label"]]
    ]
    write_rows(tmp_path / "mine.jsonl", own)
    write_rows(tmp_path / "train.jsonl", [{**one, "plot": one["story"]} for one in train])
    words = ["--data", tmp_path / "mine.jsonl", "--train", tmp_path / "train.jsonl", "--story-column", "plot", "--json"]
    status, output, _ = cli("audit", *words, "--clean", tmp_path / "clean.csv", "--hard-rows", tmp_path / "hard.jsonl")
    reasons = {
        "0-0": "overlap",
        "0-1": "near_overlap",
        "0-3": "conflicting_answer",
        "again": "same_row",
        "other answer": "conflicting_answer",
        "copy of 0-4": "near",
        "doubled": "same_endings",
        "mirror": "mirrors_a_dropped_row",
    }
    findings = json.loads(output)
    assert (status, {one["id"]: one["reason"] for one in findings["clean"]["dropped"]}) == (0, reasons)
    assert (findings["near_overlap_ids"], findings["repeats"]["near"]) == (["0-1"], ["copy of 0-4"])
    assert load_examples(tmp_path / "clean.csv") == [one for one in rows if one["id"] not in reasons]
    header, first, *_ = (tmp_path / "clean.dropped.csv").read_text().splitlines()
    assert header == "id,story,endings,label,key,original_story,dropped_because"
    assert first.endswith(",0,'=1+1,overlap")
    hard = [json.loads(line) for line in (tmp_path / "hard.jsonl").read_text().splitlines()]
    assert hard and all(one == rows[one["key"]] | {"key": one["key"], "original_story": "=1+1"} for one in hard)


def test_clean_rows_are_clean():
    train, rows = flawed()
    assert Repeats(audit(rows, train=train, clean=True).clean_rows, train).dropped() == {}


def test_the_hard_rows_keep_mirrored_rows_together():
    pairs = plant(random_rows(60, seed=1), "zestfully", every=2)
    mirrors = [row([f"Mirror {one['id']}."], one["endings"], 1 - one["label"], f"m{one['id']}") for one in pairs]
    rows = plant(random_rows(150), "zestfully", every=2) + pairs + mirrors
    kept = {one["id"] for one in audit(rows, hard_rows=True).hard_rows}
    assert 0 < len(kept) < len(rows)
    assert [one["id"] in kept for one in pairs] == [one["id"] in kept for one in mirrors]


def test_flipped_answers_are_the_suspects_and_are_flagged_but_not_changed():
    rows = clue_rows(40)
    for at in (3, 8):
        rows[at]["label"] = 1 - rows[at]["label"]
    rows[8]["story"][-1], rows[8]["endings"][0] = "Clue key8 twice.", "key8 twice wins."
    report = audit(rows, model=LastSentence(), clean=True)
    assert report.to_dict()["suspect_labels"] == [
        {"id": "clue-8", "label": 1, "suggested": 0, "confidence": pytest.approx(1 / (1 + np.exp(-2)))},
        {"id": "clue-3", "label": 0, "suggested": 1, "confidence": pytest.approx(1 / (1 + np.exp(-1)))},
    ]
    assert report.to_dict()["model"]["suspect_warnings"] == []
    assert [one["label"] for one in report.clean_rows] == [one["label"] for one in rows]
    assert [one["suggested_label"] for one in report.clean_rows[2:4]] == [None, 1]


def test_the_report_says_when_the_model_is_too_weak_or_was_trained_on_the_data(tiny):
    report = audit(load_examples("sample:train")[:40], model=tiny.trained())
    assert report.to_dict()["model"]["suspect_warnings"] == ["too_weak", "trained_on_it"]
    assert "too weak on this data" in " ".join(str(report).split())


def test_the_share_of_same_picks_without_the_story_for_a_live_model_and_for_two_files(cli, tmp_path):
    rows = clue_rows(20)  # without the story every row is a tie, which goes to the first ending
    assert audit(rows, model=LastSentence()).to_dict()["model"]["same_pick_without_story"] == 0.5
    write_rows(tmp_path / "rows.jsonl", rows)
    write_rows(tmp_path / "with.jsonl", LastSentence().predict(rows))
    (tmp_path / "without.lst").write_text("".join(f"{at % 2 if at < 15 else 1 - at % 2}\n" for at in range(20)))
    words = ["audit", "--data", tmp_path / "rows.jsonl", "--model", f"predictions:{tmp_path / 'with.jsonl'}"]
    model = json.loads(cli(*words, "--json", "--without-story", f"predictions:{tmp_path / 'without.lst'}")[1])["model"]
    assert (model["same_pick_without_story"], list(model["probes"])) == (0.75, ["full", "no_story"])
    assert json.loads(cli(*words, "--json")[1])["model"]["same_pick_without_story"] is None
    text = " ".join(cli(*words)[1].split())
    assert text.count("Stored predictions can't") == 1 and "Probes" not in text


def test_training_data_that_holds_the_audited_rows_raises_no_alarm_about_style():
    rows = random_rows(150)
    alone = audit(rows, train=rows).to_dict()["ending_only"]
    assert alone["accuracy"] > 0.7 and not alone["found"]
    assert alone["fair_accuracy"] == pytest.approx(audit(rows).to_dict()["ending_only_accuracy"], abs=0.05)


def test_large_data_is_counted_and_tested_in_parts_with_the_same_findings(monkeypatch):
    rows = plant(random_rows(300), "zestfully", every=3)
    whole = audit(rows).to_dict()
    monkeypatch.setattr(significance, "VALUES_AT_ONCE", 2000)
    assert audit(rows).to_dict() == whole
    monkeypatch.setattr(endings, "SAMPLE_CHARACTERS", 5000)
    monkeypatch.setattr(cues, "MOST_LEARNT", 10_000)
    sampled = audit(rows).to_dict()
    assert sampled["features_tried"] < whole["features_tried"] and sampled["ending_only"]["found"]
    assert sampled["features"][0] == whole["features"][0]


def test_data_export_takes_a_users_file_with_its_other_columns(cli, tmp_path):
    (path := tmp_path / "my <b>.csv").write_text("plot,topic,ending1,ending2,answer\nHe ran.,sport,He won.,He sat.,B\n")
    words = ["data", "export", path, "--story-column", "plot", "--output-dir", tmp_path / "set", "--split", "test"]
    assert cli(*words)[0] == cli(*words)[0] == 0
    assert list(load_dataset(str(tmp_path / "set"), cache_dir=tmp_path / "cache")["test"]) == [
        {"id": "0", "story": ["He ran."], "endings": ["He won.", "He sat."], "label": 1, "topic": "sport"}
    ]
    assert "<b>" not in (tmp_path / "set/README.md").read_text()
