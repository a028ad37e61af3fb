import json
import runpy
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
import transformers
from tiny_models import TEST, TRAIN

from hf_diffnet import System, evaluate_model, export_model, train
from hf_diffnet.data.overlap import hold_out
from hf_diffnet.data.writing import write_rows
from hf_diffnet.reproduction.records import right_probabilities

SCRIPTS = Path(__file__).parents[2] / "scripts/benchmarks"


@pytest.fixture
def run_script(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(SCRIPTS)

    def run(script, *words):
        monkeypatch.setattr(sys, "argv", [script, *map(str, words), "--output", str(tmp_path / "found.json")])
        with pytest.raises(SystemExit, match="0"):
            runpy.run_path(str(SCRIPTS / script), run_name="__main__")
        return json.loads((tmp_path / "found.json").read_text())

    return run


@pytest.fixture
def measure(tiny, run_script):
    settings = [f"encoder={tiny.encoder('deberta-v2', nli=True)}", "epochs=1", "precision=fp32", "learning_rate=1e-3"]
    return lambda script, *words: run_script(script, "fast", *words, *(f"--set={value}" for value in settings))


@pytest.mark.slow
def test_an_int8_export_is_compared_with_its_original(run_script, tiny, tmp_path):
    found = run_script("int8_accuracy.py", tiny.trained(), "--data", "sample:test")
    export_model(tiny.trained(), tmp_path / "int8", int8=True)
    for scores, model in ((found, tmp_path / "int8"), (found["against"], tiny.trained())):
        assert evaluate_model(model, TEST).items() <= scores.items()
    assert found["calibration_error"] != found["against"]["calibration_error"]


def test_the_few_label_curve_starts_from_the_untrained_encoder(measure, tiny):
    found = measure("few_labels.py", "--data", "sample:train", "--sizes", "8", "--seeds", "2")
    _, scored = hold_out(TRAIN, 0.5, seed=0)
    assert found["untrained"] == evaluate_model(tiny.encoder("deberta-v2", nli=True), scored)["accuracy"]
    assert [(p["stories"], p["nli_head"], len(p["accuracies"])) for p in found["points"]] == [
        (8, True, 2),
        (8, False, 2),
    ]


def test_other_languages_are_scored_by_a_model_of_the_english_training_rows(measure, tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_DIFFNET_DATA", str(tmp_path))
    write_rows(tmp_path / "spring2016.val.en.tsv.split_20_80_train.tsv", TRAIN[:32])
    write_rows(tmp_path / "spring2016.val.eu.tsv.split_20_80_eval.tsv", TEST)
    found = measure("languages.py", "--languages", "eu")
    expected = train(tiny.recipe("transformer"), train=TRAIN[:32], test=TEST, output_dir=tmp_path / "model")["test"]
    assert {key: found["languages"]["eu"][key] for key in expected} == pytest.approx(expected, abs=1e-5)


def test_the_peer_learns_the_recipes_rows_and_is_scored_in_the_tests_order(measure, tiny, tmp_path):
    found = measure("peer_accuracy.py", "--train", "sample:train", "--test", "sample:test")
    recipe = tiny.recipe("transformer", encoder=tiny.encoder("deberta-v2", nli=True), batch_size=16)
    kept, _ = hold_out(TRAIN, 0.1, seed=0)
    runpy.run_path(str(SCRIPTS / "stock_peer.py"))["train"](recipe, kept, tmp_path / "peer")
    model = transformers.AutoModelForMultipleChoice.from_pretrained(tmp_path / "peer")
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "peer")

    @torch.no_grad()
    def right(row):
        pair = tokenizer([" ".join(row["story"])] * 2, row["endings"], padding=True, return_tensors="pt")
        return model(**{name: ids[None] for name, ids in pair.items()}).logits.softmax(-1)[0, row["label"]].item()

    expected = list(map(right, TEST))
    assert found["training_rows"] == len(kept) and max(expected) - min(expected) > 0.01
    assert right_probabilities(found).tolist() == pytest.approx(expected, abs=0.0011)


@pytest.mark.slow
def test_the_speed_benchmark_gives_each_sides_rate_over_the_peers(measure, monkeypatch):
    # Each side does its real work, on a clock that gives it a known time.
    import stock_peer

    clock, train_peer, peer_scorer = [0.0], stock_peer.train, stock_peer.scorer

    def taking(seconds, work):
        def timed(*arguments):
            clock[0] += seconds
            return work(*arguments)

        return timed

    def train_ours(recipe, **run):
        return train(recipe, **run) | {"training_seconds": 2 if recipe.frozen_fraction else 4}

    monkeypatch.setattr("time.perf_counter", lambda: clock[0])
    monkeypatch.setattr("concurrent.futures.ProcessPoolExecutor", lambda *_: ThreadPoolExecutor(1))
    monkeypatch.setattr("hf_diffnet.training.run.train", train_ours)
    monkeypatch.setattr(stock_peer, "train", lambda *run: train_peer(*run) and 8)
    monkeypatch.setattr(stock_peer, "scorer", lambda folder: taking(2, peer_scorer(folder)))
    monkeypatch.setattr(System, "score", taking(0.25, System.score))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    found = measure("speed.py", "--data", "sample:train", "--steps", 2, "--stories", 8, "--rounds", 1)
    assert (found["training_rows"], found["scored_rows"]) == (32, 8)
    for task, expected in {
        "training": {"peer": (4, 1), "ours": (16, 4), "ours, nothing frozen": (8, 2)},
        "scoring": {"peer": (4, 1), "ours": (32, 8)},
        "scoring_8_endings": {"peer": (1, 1), "ours": (8, 8)},
    }.items():
        assert {
            side: (found[task][side]["stories_per_second"], found[task][side]["ratio"]) for side in expected
        } == expected
