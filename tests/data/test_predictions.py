"""`predictions:FILE` in each form that people have, and a function as a model."""

import gzip
import json
import math
import random
import shlex

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_diffnet import DataError, ModelError, System, evaluate_model, explain, load_model
from hf_diffnet.data.writing import write_rows, write_submission

ROWS = [
    {
        "id": "oak",
        "story": ["The kite hit an oak."],
        "endings": ["Noor freed it.", "It swam.", "No."],
        "label": 0,
    },
    {"id": "tap", "story": ["The tap dripped."], "endings": ["It sang.", "Ida fixed the old tap.", "Hm."], "label": 1},
    {"id": "bus", "story": ["Omar ran for the bus."], "endings": ["He flew.", "Ok.", "He caught it."], "label": 2},
]
PICKS = [0, 2, 1]
SCORES = [[-1.5, -2.5, -3.5], [-4.5, -3.5, -2.5], [-2.0, -1.0, -3.0]]


def picks(path, rows=ROWS, **options):
    return [found["label"] for found in load_model(f"predictions:{path}", **options).predict(rows)]


def lines(values):
    return "".join(json.dumps(value) + "\n" for value in values)


TABLE = "\n".join(",".join(map(str, scores)) for scores in SCORES)
FORMS = {
    "from 0": "0\n2\n1\n",
    "from 1": "1\r\n3\r\n2\r\n",
    "letters": "A\nC\nB",
    "one named column": "prediction\nA\nC\nB\n",
    "ids and letters": "bus,B\noak,A\ntap,C\n",
    "ids under a header": "\ufeffID;Answer\nbus;2\noak;1\ntap;3\n",
    "an empty column": ",id,pred\n,bus,B\n,oak,A\n,tap,C\n",
    "texts": "id\tprediction\noak\tNoor freed it.\ntap\tHm.\nbus\tOk.\n",
    "a pick beside the answer": "label,pred\n0,0\n1,2\n2,1\n",
    "a pick under another name, beside the answer": "id,answer,predictions\noak,A,A\ntap,B,C\nbus,C,B\n",
    "y_pred": "label,y_pred\n0,0\n1,2\n2,1\n",
    "numbered extras": "prediction,len_1,len_2,len_3,top1,top2\n0,3,4,2,1,2\n2,5,2,2,0,1\n1,3,2,4,2,0\n",
    "a pick and its confidence": "prediction,score\nA,0.9\nC,0.4\nB,0.7\n",
    "a pick and its scores": "prediction,p0,p1,p2\n" + "\n".join(map(",".join, zip("ACB", TABLE.split(), strict=True))),
    "ids under any name": "which,prediction\nbus,B\noak,A\ntap,C\n",
    "a filtered frame's index": ",prediction\n4,A\n9,C\n17,B\n",
    "a series": ",0\n0,0\n1,2\n2,1\n",
    "a sep line": "sep=;\r\nid;prediction\r\nbus;B\r\noak;A\r\ntap;C\r\n",
    "a JSON list of numbers": "[0, 2, 1]",
    "a JSON list of letters": '[\n "A",\n "C",\n "B"\n]',
    "a JSON list of scores": json.dumps(SCORES),
    "a list a line": lines(SCORES),
    "decimal commas": "s1;s2;s3\n" + TABLE.replace(",", ";").replace(".", ","),
    "decimal commas with no header": TABLE.replace(",", "\t").replace(".", ","),
    "NumPy's cells": "id,probs\n" + "\n".join(f"{r['id']},{np.exp(s)}" for r, s in zip(ROWS, SCORES, strict=True)),
    "numbered from 1, out of order": "id,label\n3,1\n1,0\n2,2\n",
    "scores": TABLE,
    "named scores": f"nll_0,nll_1,nll_2\n{TABLE}",
    "pandas": ",0,1,2\n" + "\n".join(f"{at},{line}" for at, line in enumerate(TABLE.split())),
    "lettered scores": f"A,B,C\n{TABLE}",
    "ids and scores": "\n".join(f"{row['id']},{line}" for row, line in zip(ROWS, TABLE.split(), strict=True)),
    "rows with scores": lines({**row, "scores": scores} for row, scores in zip(ROWS, SCORES, strict=True)),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_picks(form, tmp_path):
    (path := tmp_path / "stored.txt").write_text(FORMS[form], encoding="utf-8", newline="")
    assert picks(path) == PICKS


REFUSED = {
    "0\n2\n": "It has 2 rows, and the data 3",
    "1\n2\n1\n": "could count from 0 or count from 1",
    "id,label\noak,0\ntap,2\ncar,1\n": "lacks 1 of the data's ids, such as 'bus'",
    "id,label\nx,0\ny,2\nz,1\n": "lacks 3 of the data's ids",
    "id,label\noak,0\ntap,2\nbus,1\nbus,0\n": "An id is repeated",
    "id,label\noak,0\ntap,3\nbus,1\n": "row 3, column 'label': the answer '3' names none of the 3 endings",
    "id,label\noak,0\ntap,\nbus,1\n": "row 3, column 'label': no answer",
    "id,note\noak,x\n": "no column plainly holds predictions",
    "s1,s2\n0.1,0.9\n0.1,0.9\n0.1,0.9\n": "2 scores, and the row with id 'oak' has 3 endings",
    "p1,p2,p3\n1,2,3\n1,nan,3\n1,2,3\n": "row 3, column 'p2': expected a score",
    "label,p1,p2,p3\n0,n/a,2,3\n0,1,2,3\n": "row 2, column 'p1': expected a score",
    "id,label,mine\noak,0,0\ntap,1,2\nbus,2,1\n": "among 'label', 'mine'. Name it with --prediction-column",
    lines(ROWS): "among 'story', 'endings', 'label'",
    "top1,top2,top3\n0,1,2\n2,1,0\n1,0,2\n": "among 'top1', 'top2', 'top3'",
    "pred,y_pred\n0,0\n2,2\n1,0\n": "could be in 'pred' or in 'y_pred'",
    "prediction,scores\nA,[1 2 3]\nC,[1 2 3]\nB,[1 2 3]\n": "could be in 'scores' or in 'prediction'",
    "0,0.9\n2,0.6\n1,0.8\n": "--prediction-column 1,2 or --prediction-column 1",
    "{}": "no column plainly holds predictions",
    "uid,prediction\nq,A\nr,C\ns,B\n": "--id-column uid or --id-column none",
    ",prediction\n2,B\n0,A\n1,C\n": "--id-column 'Unnamed: 0' or --id-column none",
    "example_id,prediction\n10,A\n20,C\n30,B\n": "by the column 'example_id' or by their order",
    "a,b,prediction\noak,tap,A\ntap,bus,C\nbus,oak,B\n": "the ids could be in 'a', 'b'",
    "My run\nid,label\noak,0\n": "row 1: 'My run' is no row of the table",
    "score_0,score_1\n(1.5),2\n": "row 2, column 'score_0': expected a score",
    "loss1,loss2,loss3\n1.5,2,3\n": "the lowest seems meant",
    "id,label,ending\noak,0,It swam.\ntap,2,Hm.\nbus,1,Ok.\n": "row 2: the picked ending, 'It swam.', isn't",
}


@pytest.mark.parametrize("text", REFUSED, ids=REFUSED.values())
def test_a_mismatch_is_refused_with_its_place(text, tmp_path):
    (path := tmp_path / "stored.txt").write_text(text)
    with pytest.raises(DataError, match=REFUSED[text]):
        picks(path)


@pytest.mark.parametrize("table", [SCORES, PICKS], ids=["scores", "answers"])
@pytest.mark.parametrize("name", ["saved.txt", "saved.txt.gz"])
def test_numpys_default_output_is_read(table, name, tmp_path):
    np.savetxt(tmp_path / name, table)
    assert picks(tmp_path / name) == PICKS


@pytest.mark.parametrize("table", [SCORES, [[0], [], [2], [1]], [["id", "pred"], ["bus", 1], ["oak", 0], ["tap", 2]]])
def test_a_workbook_is_read_with_or_without_a_header(table, tmp_path):
    book = openpyxl.Workbook()
    for cells in table:
        book.active.append(cells)
    book.save(tmp_path / "stored.xlsx")
    assert picks(tmp_path / "stored.xlsx") == PICKS


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_a_spreadsheets_encodings_are_read(encoding, tmp_path):
    (path := tmp_path / "stored.csv").write_text("id,pred\ntap,C\nbus,B\nnée,A\n", encoding=encoding)
    assert picks(path, [ROWS[0] | {"id": "née"}, *ROWS[1:]]) == PICKS


def test_a_small_file_that_unpacks_past_the_limit_is_refused(tmp_path):
    (path := tmp_path / "stored.gz").write_bytes(gzip.compress(b"0\n" * 20_000_000, 9))
    with pytest.raises(DataError, match="more than its limit"):
        picks(path)


SETTLED = [
    ("id,label,mine\noak,0,0\ntap,1,2\nbus,2,1\n", "--prediction-column mine"),
    ("id,label,mine\noak,0,0\ntap,1,2\nbus,2,1\n", "--prediction-column theirs --prediction-column mine"),
    ("0,0.9\n2,0.6\n1,0.8\n", "--prediction-column 1"),
    ("x,y,z\n3,2,1\n1,2,3\n1,3,2\n", "--prediction-column x,y,z"),
    ("uid,prediction\nq,A\nr,C\ns,B\n", "--id-column none"),
    ("example_id,prediction\n2,B\n0,A\n1,C\n", "--id-column example_id"),
    (",prediction\n2,B\n0,A\n1,C\n", "--id-column 'Unnamed: 0'"),
]


@pytest.mark.parametrize(("text", "flags"), SETTLED)
def test_a_flag_settles_what_was_refused(text, flags, cli, tmp_path):
    write_rows(
        tmp_path / "rows.jsonl", [row | {"id": str(at)} for at, row in enumerate(ROWS)] if "2,B" in text else ROWS
    )
    (tmp_path / "stored.csv").write_text(text)
    words = [f"predictions:{tmp_path / 'stored.csv'}", "--data", tmp_path / "rows.jsonl", "--json"]
    assert cli("evaluate", *words)[0] == 2
    assert json.loads(cli("evaluate", *words, *shlex.split(flags))[1])["accuracy"] == pytest.approx(1 / 3)
    assert [json.loads(line)["label"] for line in cli("predict", *words, *shlex.split(flags))[1].splitlines()] == PICKS


def test_one_id_column_serves_the_data_and_the_predictions(cli, tmp_path):
    rows = [{"example_id": number} | row for number, row in zip((2, 0, 1), ROWS, strict=True)]
    write_rows(tmp_path / "rows.jsonl", [{key: row[key] for key in row if key != "id"} for row in rows])
    (tmp_path / "stored.csv").write_text("example_id,prediction\n1,B\n2,A\n0,C\n")
    words = [f"predictions:{tmp_path / 'stored.csv'}", "--data", tmp_path / "rows.jsonl", "--id-column", "example_id"]
    assert [json.loads(line)["label"] for line in cli("predict", *words, "--json")[1].splitlines()] == PICKS


def test_a_misspelt_prediction_column_is_refused(tmp_path):
    (path := tmp_path / "stored.csv").write_text("prediction,mine\nA,B\nC,B\nB,B\n")
    with pytest.raises(DataError, match="--prediction-column of 'mien'"):
        picks(path, prediction_column="mien")


def test_pandas_index_is_not_taken_for_the_datas_numbers(tmp_path):
    (path := tmp_path / "stored.csv").write_text(",prediction\n0,A\n1,C\n2,B\n")
    assert picks(path, [row | {"id": number} for row, number in zip(ROWS, "201", strict=True)]) == PICKS


def test_answers_that_could_be_numbers_or_texts_are_refused(tmp_path):
    (path := tmp_path / "stored.csv").write_text("prediction\n0\n2\n1\n")
    with pytest.raises(DataError, match="could count from 0 or be texts"):
        picks(path, [row | {"endings": ["1", "2", "0"]} for row in ROWS])


def test_one_logit_outside_0_to_1_makes_every_row_logits(tmp_path):
    rows = [row | {"endings": row["endings"][:2], "label": 0} for row in ROWS[:2]]
    for last, expected in ((0.5, 0.75), (2.5, 1 / (1 + math.exp(-0.5)))):
        (path := tmp_path / "stored.csv").write_text(f"0.75,0.25\n0.5,{last}\n")
        assert load_model(f"predictions:{path}").score(rows)[0][0] == pytest.approx(expected)


def test_a_functions_numbers_are_logits_in_every_row_and_tiny_probabilities_are_refused():
    system = load_model(lambda story, _: [0.75, 0.25, 0.0] if "kite" in story else [2.75, 2.25, 2.0])
    first, second, _ = system.score(ROWS)
    assert first == pytest.approx(second)
    with pytest.raises(ModelError, match="give their logs"):
        load_model(lambda *_: [1e-30, 3e-30, 2e-30]).score(ROWS)


class Ranker(System):
    """Has all that a real ranker says of a row: fits, a conflict in some rows, and cuts."""

    fit_line = (1.0, 0.0)

    def judge(self, examples):
        conflict = {"text": 'She said "no", twice.', "earlier": "-1;\nor so", "probability": 0.9}
        return [
            self.prediction([len(e) / 7 for e in row["endings"]], at == 1, [None, conflict if at else None])
            for at, row in enumerate(examples)
        ]


@pytest.mark.parametrize("name", ["out.jsonl", "out.json", "out.csv", "out.tsv", "out.parquet", "answer.zip"])
def test_our_own_output_gives_the_models_figures(name, tmp_path):
    endings = [["-5", "=1+1 now"], ["--", "+"], ["'@ last, he left.", "No."]]
    ids = ["-1", "=x", "'quoted"]
    rows = [row | {"id": i, "endings": e, "label": 1} for row, i, e in zip(ROWS, ids, endings, strict=True)]
    (write_submission if name.endswith("zip") else write_rows)(tmp_path / name, Ranker().predict(rows))
    stored = load_model(f"predictions:{tmp_path / name}")
    assert [found["label"] for found in stored.predict(rows[::-1])] == [0, 0, 1]
    if not name.endswith("zip"):
        assert np.allclose(stored.score(rows), [found["scores"] for found in Ranker().predict(rows)])


EXTRAS = {
    "label": lambda rng, row: row["label"],
    "answer": lambda rng, row: "ABC"[row["label"]],
    "gold": lambda rng, row: row["endings"][row["label"]],
    "len_1": lambda rng, row: rng.randrange(9),
    "len_2": lambda rng, row: rng.randrange(9),
    "top1": lambda rng, row: rng.random(),
    "top2": lambda rng, row: rng.random(),
    "confidence": lambda rng, row: rng.random(),
    "run_id": lambda rng, row: rng.getrandbits(40),
    "note": lambda rng, row: rng.choice(["", "a, b", "x;y"]),
}


@given(
    st.integers(0, 10_000).map(random.Random),
    st.sampled_from([4, 10, 600]),
    st.sampled_from(["prediction", "scores", "logit_"]),
    st.sampled_from([("id", "r{}"), ("id", "{}"), ("example", "r{}"), None]),
    st.sampled_from([".csv", ".tsv", ".jsonl"]),
)
def test_shuffling_the_rows_or_adding_columns_changes_no_figure(tmp_path_factory, rng, count, form, ids, suffix):
    rows, stored, right = [], [], 0
    for at in range(count):
        identifier, logits = (ids[1] if ids else "r{}").format(at), [rng.gauss(0, 1) for _ in range(3)]
        rows.append({"id": identifier, "story": ["x"], "endings": ["u", "v", "w"], "label": rng.randrange(3)})
        pick = logits.index(max(logits))
        right += pick == rows[-1]["label"]
        own = {"prediction": {form: "ABC"[pick]}, "scores": {form: logits}}
        numbered = {f"logit_{n}": logit for n, logit in enumerate(logits)}
        stored.append(own.get(form, numbered) | ({ids[0]: identifier} if ids else {}))

    def figures(lines):
        write_rows(path := tmp_path_factory.getbasetemp() / f"stored{suffix}", lines)
        return evaluate_model(f"predictions:{path}", rows)

    plain = figures(stored)
    assert plain["accuracy"] == pytest.approx(right / count)
    # In a file with no ids, a column that may hold some is a reason to refuse.
    names = [name for name in rng.sample(list(EXTRAS), rng.randrange(1, 8)) if ids or name != "run_id"]
    wider = [{name: EXTRAS[name](rng, row) for name in names} | line for row, line in zip(rows, stored, strict=True)]
    assert figures(rng.sample(wider, count) if ids else wider) == plain


def test_a_part_of_the_rows_is_matched_only_by_ids_that_mean_something(tmp_path):
    (path := tmp_path / "stored.csv").write_text("bus,B\noak,A\ntap,C\n")
    with pytest.warns(UserWarning, match="has 1 more rows"):
        assert picks(path, ROWS[1:]) == PICKS[1:]
    path.write_text("id,label\n0,0\n1,2\n2,1\n")
    with pytest.raises(DataError, match="It has 3 rows, and the data 2"):
        picks(path, [{"story": row["story"], "endings": row["endings"]} for row in ROWS[1:]])


def test_explain_shows_stored_scores_and_says_once_that_it_has_no_effects(tmp_path):
    (path := tmp_path / "stored.csv").write_text(TABLE)
    report = explain(f"predictions:{path}", ROWS, first=2)
    assert [(story["label"], story["sentences"]) for story in report.to_dict()["stories"]] == [(0, []), (2, [])]
    assert str(report).count("Stored predictions") == report.to_html().count("Stored predictions") == 1


def test_no_output_replaces_the_predictions(cli, tmp_path):
    (path := tmp_path / "stored.csv").write_text(TABLE)
    write_rows(tmp_path / "rows.jsonl", ROWS)
    assert cli("predict", f"predictions:{path}", "--data", tmp_path / "rows.jsonl", "--output", path)[0] == 2
    assert path.read_text() == TABLE
