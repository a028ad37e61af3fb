"""Near copies, suspect answers, `--clean`, and the columns that an audit's files keep."""

import json
import os
import random

import numpy as np
import pandas
import pytest
from audit_fakes import LastSentence, clue_rows, kinds, plant, random_rows, row, use_fake_tagger
from datasets import load_dataset
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hf_diffnet import ReadOptions, audit, load_examples
from hf_diffnet.analysis.audit import cues, endings, significance
from hf_diffnet.analysis.audit.repeats import Repeats, near_copies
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
    assert near_copies(rows + copies, [])[0] == set(range(30, 40))
    assert near_copies(copies + random_rows(10, seed + 1), rows) == (set(), set(range(10)))


def test_a_story_that_differs_by_a_word_is_near_whatever_its_endings_and_a_short_question_is_not():
    rows = [
        row(["How do you peel an egg?"], ["Crack the shell.", "Use a saw."]),
        row(["How do you peel an orange?"], ["Pull the rind away.", "Freeze it."]),
        row(STORY, WET),
        row([STORY[0], STORY[1].replace("rained", "blew")], WET, 1),
        row([STORY[0], STORY[1].replace("hard", "softly")], ["She walked to school.", "She flew."]),
    ]
    assert near_copies(rows, [])[0] == {3, 4}


def flawed():
    rows = random_rows(12)
    train = [rows[0], {**rows[1], "story": [*rows[1]["story"], "So."]}]
    return train, rows + [
        {**rows[2], "id": "again"},
        {**rows[3], "id": "other answer", "label": 1 - rows[3]["label"]},
        with_one_edit(rows[4], random.Random(0)),
        row(["A story."], ["Twice.", "Twice."], id="doubled"),
        row(["Its mirror."], rows[0]["endings"], 1 - rows[0]["label"], "mirror"),
        row(["Its mirror too."], rows[2]["endings"], 1 - rows[2]["label"], "kept mirror"),
        row(rows[5]["story"], ["Another question.", "Its other choice."], id="same story"),
    ]


def test_clean_writes_the_rest_as_they_came_and_each_dropped_row_with_its_reason(cli, tmp_path):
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
        "0-3": "conflicting_answer",
        "again": "same_row",
        "other answer": "conflicting_answer",
        "doubled": "same_endings",
    }
    findings = json.loads(output)
    assert (status, {one["id"]: one["reason"] for one in findings["clean"]["dropped"]}) == (0, reasons)
    assert (findings["near_overlap_ids"], findings["repeats"]["near"]) == (["0-1"], ["copy of 0-4"])
    kept = load_examples(tmp_path / "clean.csv", ReadOptions(story_column="plot"))
    assert kept == [one for one in rows if one["id"] not in reasons]
    header, first, *_ = (tmp_path / "clean.dropped.csv").read_text().splitlines()
    assert header == "key,id,plot,story,options,gold,dropped_because"
    assert ",=1+1," in first and first.endswith(",overlap")
    hard = [json.loads(line) for line in (tmp_path / "hard.jsonl").read_text().splitlines()]
    assert hard and all(one == own[one["key"]] for one in hard)


SIGNS = """qid,question,A,B,answer,weight
s1,Find y if y + 2 = 9.,7,11,A,-0.25
s2,Find y if y - 2 = 9.,7,11,B,+3
s3,What is 1 - 4?,3,-3,B,=A1
s4,Which language has the .cs suffix?,C#,C,A,007
s5,Which one is Python's null?,none,None,B,
s6,Pick the true claim.,Snow melts.,Snow burns.,A,1e3
s7,Pick the true claim.,Rocks swim.,Rocks sink.,B,"1,5"
"""


def test_rows_that_differ_only_in_a_sign_or_in_case_are_kept_and_cited_by_their_own_ids(cli, tmp_path):
    (tmp_path / "signs.csv").write_text(SIGNS)
    words = ["audit", "--data", tmp_path / "signs.csv", "--story-column", "question", "--json"]
    findings = json.loads(cli(*words, "--clean", tmp_path / "clean.csv")[1])
    assert (tmp_path / "clean.csv").read_bytes() == SIGNS.encode()
    assert (findings["repeats"]["near"], findings["repeats"]["similar_endings"]) == (["s2"], ["s3", "s4", "s5"])
    assert (findings["id_column"], kinds(findings)) == ("qid", ["near"])
    assert json.loads(cli(*words, "--id-column", "A")[1])["repeats"]["same_id"] == ["7"]


def test_one_id_column_names_the_rows_and_matches_the_predictions(cli, tmp_path):
    rows = clue_rows(12)
    write_rows(tmp_path / "rows.csv", [one | {"id": at, "code": one["id"]} for at, one in enumerate(rows)])
    picks = [{"id": one["id"], "label": one["label"] ^ (one["id"] == "clue-3")} for one in rows]
    write_rows(tmp_path / "picks.csv", picks[::-1])
    words = ["--data", tmp_path / "rows.csv", "--model", f"predictions:{tmp_path}/picks.csv", "--id-column", "code"]
    assert [one["id"] for one in json.loads(cli("audit", *words, "--json")[1])["suspect_labels"]] == ["clue-3"]


AWKWARD = st.text("-+=@'\",;\t\né 1.5", max_size=5).map(str.strip)


@settings(suppress_health_check=list(HealthCheck), max_examples=20)
@given(
    st.lists(st.tuples(AWKWARD, AWKWARD), min_size=1, max_size=4),
    st.sampled_from([".csv", ".tsv", ".jsonl", ".parquet"]),
)
def test_cleaning_a_clean_file_returns_it_unchanged(cli, tmp_path, cells, suffix):
    rows = [
        {"note": note, "context": f"Row {at} {sign}".strip(), "B": f"{sign}x", "A": f"{sign}X", "answer": "AB"[at % 2]}
        for at, (note, sign) in enumerate(cells)
    ]
    mine, clean, table = tmp_path / f"mine{suffix}", tmp_path / f"clean{suffix}", pandas.DataFrame(rows)
    if suffix == ".parquet":
        table.to_parquet(mine)
    elif suffix == ".jsonl":
        mine.write_text("".join(json.dumps(one, ensure_ascii=False) + "\n" for one in rows), encoding="utf-8")
    else:
        table.to_csv(mine, sep="," if suffix == ".csv" else "\t", index=False, lineterminator="\n")
    assert cli("audit", "--data", mine, "--clean", clean)[0] == 0
    if suffix == ".parquet":
        assert pandas.read_parquet(clean).equals(table)
    else:
        assert clean.read_bytes() == mine.read_bytes()


NESTED = {"stem": "Why?", "choices": [{"text": "Rain.", "label": "A"}, {"text": "Sun.", "label": "B"}]}


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("ours.csv", 'id,story,endings,label,gap\n\'-1,He ran.,"[""He won."", ""He sat.""]",0,-1.5\n', ""),
        ("bare.tsv", "He ran.\tHe won.\tHe sat.\t0\n", "--story-column 1 --ending-column 2,3 --label-column 4"),
        ("nested.jsonl", json.dumps({"question": NESTED, "answerKey": "B"}) + "\n", ""),
    ],
)
def test_apostrophes_a_missing_header_and_nesting_come_back_as_they_were(cli, tmp_path, name, text, words):
    (tmp_path / name).write_text(text)
    assert cli("audit", "--data", tmp_path / name, *words.split(), "--clean", tmp_path / f"clean-{name}")[0] == 0
    assert (tmp_path / f"clean-{name}").read_text() == text


def test_answers_from_another_file_go_with_their_rows(tmp_path):
    own = [{"goal": goal, "sol1": "Stir.", "sol2": "Wait."} for goal in ("Mix paint.", "Mix paint.", "Dry paint.")]
    write_rows(tmp_path / "dev.jsonl", own)
    (tmp_path / "dev-labels.lst").write_text("0\n0\n1\n")
    assert audit(tmp_path / "dev.jsonl", clean=True).clean_rows == [own[0] | {"label": 0}, own[2] | {"label": 1}]


def test_right_and_wrong_columns_get_one_verdict_from_a_file_a_pipe_and_the_cleaned_file(cli, tmp_path):
    own = [{"story": one["story"], "right": one["endings"][0], "wrong": one["endings"][1]} for one in random_rows(30)]
    write_rows(mine := tmp_path / "mine.jsonl", own)
    reading, writing = os.pipe()
    os.write(writing, mine.read_bytes())
    os.close(writing)
    cli("audit", "--data", mine, "--clean", tmp_path / "clean.csv")
    for data in ([mine], [f"/dev/fd/{reading}"], [tmp_path / "clean.csv"], [mine, "--ending-column", "wrong,right"]):
        assert cli("audit", "--data", *data, "--fail-on", "any")[0] == 0
    os.close(reading)


FORMS = {
    "a list": lambda endings: {"options": endings, "label": 1},
    "a cell of JSON": lambda endings: {"options": json.dumps(endings), "label": "1"},
    "letters": lambda endings: dict(zip("ABC", endings, strict=True)) | {"answer": "(b)"},
    "from 1": lambda endings: {f"ending{n}": text for n, text in enumerate(endings, 1)} | {"AnswerRightEnding": "2"},
    "text": lambda endings: {"choices": endings, "answer": endings[1]},
    "keyed": lambda endings: {"choices": {"text": endings, "label": list("ABC")}, "answerKey": "B"},
    "marked": lambda endings: {"target_scores": dict(zip(endings, (0, 1, 0), strict=True))},
    "lettered": lambda endings: {"options": list(map("({}) {}".format, "ABC", endings)), "answer": "B"},
}


@pytest.mark.parametrize("form", FORMS)
def test_rows_that_are_cleaned_into_csv_read_as_they_did(cli, tmp_path, form):
    own = [
        {"story": one["story"], **FORMS[form]([f"{text}; so" for text in one["endings"]])}
        for one in random_rows(3, endings=3)
    ]
    write_rows(mine := tmp_path / "mine.jsonl", own)
    assert cli("audit", "--data", mine, "--clean", tmp_path / "new.csv")[0] == 0
    assert load_examples(tmp_path / "new.csv") == load_examples(mine)


@pytest.mark.parametrize("form", FORMS)
def test_shuffling_ends_a_favoured_position_and_keeps_each_answer(cli, tmp_path, form):
    rows = random_rows(30, endings=3)
    own = [{"story": one["story"], **FORMS[form](one["endings"]), "gap": -1.5} for one in rows]
    write_rows(mine := tmp_path / "mine.jsonl", own)
    base = ["--label-base", 0] * ("label" in own[0])
    assert (
        cli("audit", "--data", mine, *base, "--fail-on", "position", "--shuffle", new := tmp_path / "new.jsonl")[0] == 1
    )
    assert cli("audit", "--data", new, "--fail-on", "position")[0] == 0
    for before, after in zip(rows, load_examples(new), strict=True):
        assert sorted(after["endings"]) == sorted(before["endings"])
        assert after["endings"][after["label"]] == before["endings"][1]
    assert list(json.loads(new.read_text().splitlines()[0])) == list(rows[0] if form in ("keyed", "marked") else own[0])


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


def test_flipped_answers_are_the_suspects_and_are_not_changed():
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
    assert report.clean_rows == rows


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
