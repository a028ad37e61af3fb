"""`predictions:FILE` in each form that people have, and a harness log as DATA."""

import json
import os
import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tiny_models import TEST, logged

from hf_diffnet import DataError, evaluate_model, explain, load_examples, load_model
from hf_diffnet.data.writing import write_rows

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


LOG = [logged(at, row, scores) for at, (row, scores) in enumerate(zip(ROWS, SCORES, strict=True))]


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
    "numbered from 1, out of order": "id,label\n3,1\n1,0\n2,2\n",
    "scores": TABLE,
    "named scores": f"nll_0,nll_1,nll_2\n{TABLE}",
    "pandas": ",0,1,2\n" + "\n".join(f"{at},{line}" for at, line in enumerate(TABLE.split())),
    "lettered scores": f"A,B,C\n{TABLE}",
    "ids and scores": "\n".join(f"{row['id']},{line}" for row, line in zip(ROWS, TABLE.split(), strict=True)),
    "rows with scores": lines({**row, "scores": scores} for row, scores in zip(ROWS, SCORES, strict=True)),
    "a harness log": lines(LOG),
    "a harness log from two processes": lines(LOG[::2] + LOG[1::2]),
    "an older harness log": lines(
        line | {"arguments": [list(pair.values()) for pair in line["arguments"].values()], "target": 0} for line in LOG
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_picks(form, tmp_path):
    (path := tmp_path / "stored.txt").write_text(FORMS[form], encoding="utf-8", newline="")
    assert picks(path) == PICKS


def changed(at, **changes):
    return lines(line | changes if n == at else line for n, line in enumerate(LOG))


REFUSED = {
    "0\n2\n": "It has 2 rows, and the data 3",
    "1\n2\n1\n": "could count from 0 or from 1",
    "id,label\noak,0\ntap,2\ncar,1\n": "lacks 1 of the data's ids, such as 'bus'",
    "id,label\nx,0\ny,2\nz,1\n": "lacks 3 of the data's ids",
    "id,label\noak,0\ntap,2\nbus,1\nbus,0\n": "An id is repeated",
    "id,label\noak,0\ntap,3\nbus,1\n": "row 3, column 'label': the answer 3 is out of range",
    "id,label\noak,0\ntap,\nbus,1\n": "row 3, column 'label': there is no answer",
    "id,note\noak,x\n": "no column holds answers or scores",
    "s1,s2\n0.1,0.9\n0.1,0.9\n0.1,0.9\n": "2 scores, and the row with id 'oak' has 3 endings",
    "s1,s2,s3\n1,2,3\n1,nan,3\n1,2,3\n": "row 3, column 's2': expected a score",
    "label,s1,s2,s3\n0,n/a,2,3\n": "row 2, column 's1': expected a score",
    "s1;s2;s3\n0,5;0,2;0,3\n": "expected a score, and found '0,5'",
    "My run\nid,label\noak,0\n": "row 1: the header is narrower",
    "loss1,loss2,loss3\n1.5,2,3\n": "the lowest seems meant",
    "id,label,ending\noak,0,It swam.\ntap,2,Hm.\nbus,1,Ok.\n": "row 2: the picked ending, 'It swam.', isn't",
    changed(1, arguments=LOG[2]["arguments"]): "line 2: the endings .* aren't those of the row with id 'tap'",
    lines([logged(0, ROWS[0] | {"story": ["A ship sank."]}, SCORES[0]), *LOG[1:]]): "line 1: the story",
    changed(0, arguments={"gen_args_0": {"arg_0": "Q", "arg_1": {"until": ["."]}}}): "line 1: .* scores no choices",
}


@pytest.mark.parametrize("text", REFUSED, ids=REFUSED.values())
def test_a_mismatch_is_refused_with_its_place(text, tmp_path):
    (path := tmp_path / "stored.txt").write_text(text)
    with pytest.raises(DataError, match=REFUSED[text]):
        picks(path)


@pytest.mark.parametrize("name", ["out.jsonl", "out.json", "out.csv", "out.tsv", "out.parquet", "answer.zip"])
def test_our_own_output_gives_the_models_accuracy(name, tiny, cli, tmp_path):
    rows = [row for row in TEST if len(row["endings"]) == 2]
    write_rows(tmp_path / "rows.jsonl", rows)
    flag = "--submission" if name.endswith("zip") else "--output"
    assert cli("predict", tiny.trained(), "--data", tmp_path / "rows.jsonl", flag, tmp_path / name)[0] == 0
    result = evaluate_model(f"predictions:{tmp_path / name}", rows[::-1], against=tiny.trained())
    assert (result["accuracy"], result["comparison"]["ci_high"]) == (result["against"]["accuracy"], 0)


@given(st.integers(0, 1000), st.sampled_from([2, 3, 10, 600]))
def test_rows_are_matched_by_id_in_any_order_and_by_order_past_a_chunk(tmp_path_factory, seed, count):
    rng, path = random.Random(seed), tmp_path_factory.getbasetemp() / "shuffled.csv"
    rows = [{"id": f"r{n}", "story": ["x"], "endings": ["a", "b"], "label": rng.randrange(2)} for n in range(count)]
    stored = [{"id": row["id"], "label": row["label"]} for row in rng.sample(rows, count)]
    write_rows(path, stored if seed % 2 else [{"label": row["label"]} for row in rows])
    assert picks(path, rows) == [row["label"] for row in rows]


def test_a_part_of_the_rows_is_matched_only_by_ids_that_mean_something(tmp_path):
    (path := tmp_path / "stored.csv").write_text("bus,B\noak,A\ntap,C\n")
    with pytest.warns(UserWarning, match="has 1 more rows"):
        assert picks(path, ROWS[1:]) == PICKS[1:]
    path.write_text("id,label\n0,0\n1,2\n2,1\n")
    with pytest.raises(DataError, match="It has 3 rows, and the data 2"):
        picks(path, [{"story": row["story"], "endings": row["endings"]} for row in ROWS[1:]])


def test_a_log_is_scored_as_acc_as_acc_norm_and_as_acc_mutual_info(tmp_path):
    (path := tmp_path / "log.jsonl").write_text(lines(LOG))
    assert picks(path, scoring="per-char") == [0, 1, 2]
    with pytest.raises(DataError, match="doesn't hold what --scoring pmi needs"):
        picks(path, scoring="pmi")
    requests = [["Go.", " a"], ["Go.", " b"], ["", " a"], ["", " b"]]
    path.write_text(lines([LOG[0] | {"arguments": requests, "filtered_resps": [[-1], [-2], [-1], [-5]]}]))
    assert [picks(path, path, scoring=scoring) for scoring in ("sum", "pmi")] == [[0], [1]]


def test_a_log_is_data_too_with_the_texts_of_lettered_choices_and_of_differing_contexts(tmp_path):
    lettered = logged(7, ROWS[1] | {"endings": list("ABC")}, SCORES[1], doc={"id": "q", "choices": ["x", "y", "z"]})
    gap = LOG[0] | {"arguments": [["It fits as the box", " is big."], ["It fits as the bag", " is big."]], "doc_id": 9}
    (path := tmp_path / "log.jsonl").write_text(lines([LOG[2], lettered, gap]))
    assert [list(row.values()) for row in load_examples(path)] == [
        ["2", ["Story: Omar ran for the bus.\nNext:"], ROWS[2]["endings"], 2],
        ["q", ["Story: The tap dripped.\nNext:"], ["x", "y", "z"], 1],
        ["9", ["It fits as the"], ["box is big.", "bag is big."], 0],
    ]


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


@pytest.mark.real_data
def test_a_real_harness_log_gives_the_accuracies_that_it_records():
    path = Path(os.environ["HF_DIFFNET_DATA"], "benchmarks/harness_logs/samples_arc_easy.jsonl")
    if not path.is_file():
        pytest.skip("there is no harness log under HF_DIFFNET_DATA")
    log = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    for scoring, metric in (("sum", "acc"), ("per-char", "acc_norm")):
        for data in (path, [line["doc"] for line in log]):
            right = [
                pick == int(line["target"]) for pick, line in zip(picks(path, data, scoring=scoring), log, strict=True)
            ]
            assert right == [line[metric] for line in log]
