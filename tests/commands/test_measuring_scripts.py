import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers
from tiny_models import TEST, TRAIN

from hf_diffnet import evaluate_model, export_model, train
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


def test_the_speed_benchmark_gives_each_sides_rate_over_the_peers(tiny, tmp_path):
    # A process of its own, since the script starts more, which must be able to import it.
    words = ["fast", "--data", "sample:train", "--steps", "8", "--stories", "8", "--rounds", "1"]
    settings = [f"--set={value}" for value in (f"encoder={tiny.encoder('deberta-v2')}", "batch_size=2", "epochs=8")]
    command = [sys.executable, SCRIPTS / "speed.py", *words, *settings, "--output", tmp_path / "found.json"]
    subprocess.run(command, check=True, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    found = json.loads((tmp_path / "found.json").read_text())
    assert (found["training_rows"], found["scored_rows"], found["recipe"]["precision"]) == (16, 8, "fp32")
    for task in ("training", "scoring", "scoring_8_endings"):
        ours, peer = (found[task][side] for side in ("ours", "peer"))
        assert ours["ratio"] == round(ours["stories_per_second"] / peer["stories_per_second"], 2)
