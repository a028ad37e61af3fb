"""Logs that the real lm-evaluation-harness wrote, as MODEL and as DATA. `harness_logs/make_logs.py` makes them."""

import json
import os
from pathlib import Path
from statistics import mean

import pytest

from hf_diffnet import DataError, evaluate_model, load_examples, load_model

LOGS = Path(__file__).parent / "harness_logs"
SAMPLE = load_examples("sample:test")[:6]
ANSWERS = [row["label"] for row in SAMPLE]
METRICS = {"sum": "acc", "per-char": "acc_norm", "pmi": "acc_mutual_info"}
READABLE = sorted({path.stem for path in LOGS.glob("*.jsonl")} - {"several_true", "mutual_info_0_4_8"})


def lines_of(name):
    return [json.loads(line) for line in (LOGS / f"{name}.jsonl").read_text(encoding="utf-8").splitlines()]


def saved(folder, lines):
    (path := folder / "log.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def picks(path, data, **options):
    return [found["label"] for found in load_model(f"predictions:{path}", **options).predict(load_examples(data))]


@pytest.mark.parametrize("name", READABLE)
def test_a_log_gives_the_true_answers_and_the_harnesss_accuracies(name):
    path, lines = LOGS / f"{name}.jsonl", lines_of(name)
    assert [row["label"] for row in load_examples(path)] == ANSWERS
    for scoring in (scoring for scoring, metric in METRICS.items() if metric in lines[0]):
        found = evaluate_model(load_model(f"predictions:{path}", scoring=scoring), path)
        assert found["accuracy"] == pytest.approx(mean(line[METRICS[scoring]] for line in lines))


@pytest.mark.parametrize("name", ["plain", "letters", "delimiter", "no_context", "chat", "mutual_info"])
def test_a_logs_endings_are_the_data_sets_own(name):
    assert [row["endings"] for row in load_examples(LOGS / f"{name}.jsonl")] == [row["endings"] for row in SAMPLE]


def test_a_logs_story_is_its_prompt_which_may_be_empty_or_end_before_a_blank():
    first = {name: load_examples(LOGS / f"{name}.jsonl")[0] for name in ("delimiter", "no_context", "blank_of_three")}
    text = SAMPLE[0]["story"][-1]
    assert [row["story"] for row in first.values()] == [[f"{text}\nWhat happened next in the story:"], [], [text]]
    assert first["blank_of_three"]["endings"][2] == "Nobody knew. So it went."


@pytest.mark.parametrize("name", ["plain", "delimiter", "chat"])
def test_a_language_model_gets_the_tokens_that_the_harness_gave_it(name, tiny, monkeypatch):
    from tiny_models import make_tokenizer
    from tokenizers import pre_tokenizers

    tokenizer = make_tokenizer("gpt2", plain=True)
    tokenizer.backend_tokenizer.normalizer = None
    tokenizer.backend_tokenizer.pre_tokenizer = pre_tokenizers.Split("", "isolated")  # so that spacing shows
    system, queries = load_model(tiny.encoder("gpt2"), tokenizer=tokenizer), []
    monkeypatch.setattr(system, "likelihoods", lambda wholes: queries.extend(wholes) or [[0.0, 0.0]] * len(wholes))
    system.judge(load_examples(LOGS / f"{name}.jsonl"))
    for query, line in zip(queries, lines_of(name), strict=True):
        expected = [tokenizer(one["arg_0"] + one["arg_1"]).input_ids for one in line["arguments"].values()]
        assert [query.context + tokens for tokens in query.continuations] == expected


def test_an_old_log_with_mutual_information_is_read_in_its_true_order():
    path = LOGS / "mutual_info_0_4_8.jsonl"
    numbers = [[float(one[0]) for one in line["filtered_resps"]] for line in lines_of(path.stem)]
    with pytest.warns(UserWarning, match="before 0.4.9"):
        assert [row["label"] for row in load_examples(path)] == ANSWERS
        assert picks(path, path) == [int(b > a) for a, b, _, _ in numbers]
        assert picks(path, path, scoring="pmi") == [int(b - d > a - c) for a, b, c, d in numbers]


@pytest.mark.parametrize("name", ["plain", "text_target"])
def test_a_log_is_matched_with_the_data_sets_own_rows_in_any_order_of_its_lines(name, tmp_path):
    rows, lines = [row | {"story": row["story"][-1:]} for row in SAMPLE], lines_of(name)
    found = picks(saved(tmp_path, lines[::2] + lines[1::2]), rows)
    assert [pick == answer for pick, answer in zip(found, ANSWERS, strict=True)] == [line["acc"] for line in lines]
    with pytest.raises(DataError, match=r"line 1: the endings .* aren't those"):
        picks(LOGS / f"{name}.jsonl", [row | {"endings": row["endings"][::-1]} for row in rows])
    with pytest.raises(DataError, match="line 1: the story"):
        picks(LOGS / f"{name}.jsonl", [row | {"story": ["A ship sank."]} for row in rows])


def test_a_log_with_its_requests_as_lists_is_read(tmp_path):
    lines = [
        line | {"arguments": [list(one.values()) for one in line["arguments"].values()]} for line in lines_of("plain")
    ]
    assert load_examples(saved(tmp_path, lines)) == load_examples(LOGS / "plain.jsonl")


def changed(**changes):
    first, second, *rest = lines_of("plain")
    return [first, second | {key: change(second) for key, change in changes.items()}, *rest]


REFUSED = {
    "line 2: the line records the target .* on 1 of 6 lines": changed(acc=lambda line: 1 - line["acc"]),
    "line 2: .* scores no choices": changed(arguments=lambda _: {"0": {"arg_0": "Q", "arg_1": {"until": ["."]}}}),
    "line 2, column 'filtered_resps'": changed(filtered_resps=lambda _: [["nan"], ["-1"]]),
    "line 2: the row has several right answers": changed(target=lambda _: "[0, 1]"),
    "line 1: the row has several right answers": lines_of("several_true"),
    "repeats the rows with doc_id '0', '1'": lines_of("plain") * 2,
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_log_that_would_give_a_wrong_figure_is_refused_as_data_and_as_a_model(cause, tmp_path):
    path = saved(tmp_path, REFUSED[cause])
    for read in (lambda: load_examples(path), lambda: load_model(f"predictions:{path}")):
        with pytest.raises(DataError, match=cause):
            read()


def test_a_scoring_that_the_log_lacks_or_contradicts_is_refused(tmp_path):
    path = saved(tmp_path, changed(acc_norm=lambda line: 1 - line["acc_norm"]))
    assert len(picks(path, path)) == 6
    for scoring, cause in (("per-char", "line 2: .*acc_norm"), ("pmi", "doesn't hold what --scoring pmi needs")):
        with pytest.raises(DataError, match=cause):
            picks(path, path, scoring=scoring)


def test_targets_that_fit_as_positions_and_as_texts_are_refused(tmp_path):
    lines = [{key: line[key] for key in line if not key.startswith("acc")} for line in lines_of("digit_text")]
    with pytest.raises(DataError, match="a choice's position or the target as a choice's text"):
        load_examples(saved(tmp_path, lines))


@pytest.mark.real_data
def test_a_real_models_log_gives_the_accuracies_that_it_records():
    path = Path(os.environ["HF_DIFFNET_DATA"], "benchmarks/harness_logs/samples_arc_easy.jsonl")
    if not path.is_file():
        pytest.skip("there is no harness log under HF_DIFFNET_DATA")
    log = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    for scoring in ("sum", "per-char"):
        for data in (path, [line["doc"] for line in log]):
            found = zip(picks(path, data, scoring=scoring), log, strict=True)
            assert [pick == int(line["target"]) for pick, line in found] == [line[METRICS[scoring]] for line in log]
