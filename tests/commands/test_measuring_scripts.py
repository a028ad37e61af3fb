import json
import runpy
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import joblib
import numpy as np
import pytest
import torch
import transformers
from tiny_models import TEST, TRAIN, write_official

from hf_diffnet import System, evaluate_model, load_model, train
from hf_diffnet.data.overlap import hold_out
from hf_diffnet.data.writing import write_rows
from hf_diffnet.reproduction.records import right_probabilities

SCRIPTS = Path(__file__).parents[2] / "scripts/benchmarks"


@pytest.fixture
def run_script(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(SCRIPTS)

    def run(script, *words, status=0):
        monkeypatch.setattr(sys, "argv", [script, *map(str, [*words, "--output", tmp_path / "found.json"])])
        with pytest.raises(SystemExit, match=f"^{status}$"):
            runpy.run_path(str(SCRIPTS / script), run_name="__main__")
        return json.loads((tmp_path / "found.json").read_text())

    return run


@pytest.fixture
def measure(tiny, run_script):
    settings = [f"encoder={tiny.encoder('deberta-v2', nli=True)}", "epochs=1", "precision=fp32", "learning_rate=1e-3"]
    return lambda script, *words, **how: run_script(script, "fast", *words, *(f"--set={v}" for v in settings), **how)


@pytest.mark.slow
def test_each_precision_is_compared_with_float32(run_script, tiny):
    found = run_script("precisions.py", tiny.trained(), "--data", "sample:test")
    scores = {"float32": found["fp32"], "bfloat16": found["bf16"]["against"], "int8": found["int8"]["against"]}
    for dtype, own in scores.items():
        assert evaluate_model(load_model(tiny.trained(), dtype=dtype), TEST).items() <= own.items()
    assert len({own["calibration_error"] for own in scores.values()}) == 3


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


def test_the_leaderboards_model_answers_v1_5_test_and_is_scored_on_unseen_rows_alone(measure, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_DIFFNET_DATA", str(tmp_path))
    rows = [row for row in TRAIN if len(row["story"]) == 4]
    val, hidden, unseen = rows[:20], rows[20:29], rows[29:40]
    write_official(tmp_path / "cloze_test_val__winter2018.csv", val)
    write_official(tmp_path / "cloze_test_test__winter2018.csv", hidden, answers=False)
    write_official(tmp_path / "cloze_test_test__spring2016.csv", val[:3] + unseen)
    with monkeypatch.context() as stopped:
        stopped.setattr("hf_diffnet.data.writing.write_submission", Mock(side_effect=KeyboardInterrupt))
        kept = measure("leaderboard.py", "--model-dir", tmp_path / "model", status=130)
    found, model = measure("leaderboard.py", "--model-dir", tmp_path / "model"), load_model(tmp_path / "model")
    assert found == kept
    assert found["trained_rows"] == 20 and found["unseen_v1.0_test"] == pytest.approx(evaluate_model(model, unseen))
    answers = zipfile.Path(tmp_path / "model/answer.zip", "answer.txt").read_text().split()[1:]
    assert [int(line[-1]) - 1 for line in answers] == [row["label"] for row in model.predict(hidden)]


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
def test_the_speed_benchmark_gives_each_sides_rate_over_a_peer_that_trains_as_many_weights(measure, monkeypatch):
    # Each side does its real work, and reports a known time.
    import stock_peer

    train_peer, freeze, trained = stock_peer.train, stock_peer.freeze, {}

    def counted(model, recipe):
        freeze(model, recipe)
        trained["peer"] = sum(weight.numel() for weight in model.base_model.parameters() if weight.requires_grad)

    def train_ours(recipe, **run):
        scores = train(recipe, **run)
        head = load_model(run["output_dir"]).model.head
        trained["ours"] = scores["trained_parameters"] - sum(weight.numel() for weight in head.parameters())
        return scores | {"training_seconds": 2}

    monkeypatch.setattr("concurrent.futures.ProcessPoolExecutor", lambda *_: ThreadPoolExecutor(1))
    monkeypatch.setattr("hf_diffnet.training.run.train", train_ours)
    monkeypatch.setattr(stock_peer, "freeze", counted)
    monkeypatch.setattr(stock_peer, "train", lambda *run, frozen: train_peer(*run, frozen) and (8 if frozen else 16))
    monkeypatch.setattr(stock_peer, "ON_GPU", False)
    found = measure("speed.py", "--data", "sample:train", "--steps", 2, "--rounds", 1, "--unfrozen", "--random-weights")
    assert found["training_rows"] == 32 and trained["peer"] == trained["ours"]
    rates = {side: (own["stories_per_second"], own["ratio"]) for side, own in found["training"].items()}
    assert rates == {"peer": (4, 1), "ours": (16, 4), "peer, nothing frozen": (2, 0.5)}


def test_the_chapters_are_counted_against_a_model_whose_answers_are_known(monkeypatch):
    monkeypatch.syspath_prepend(SCRIPTS)
    import ranker

    rows = ranker.sets.chapters("reporting")
    kinds = {text: kind for row in rows for text, kind in zip(row["endings"], row["kinds"], strict=True)}

    class Known(System):
        fit_line = (1, 0)

        def logits(self, examples):
            return [[{"good": 1, "drift": 2}.get(kinds[text], -1) for text in row["endings"]] for row in examples]

    found = ranker.chapters(Known(), SimpleNamespace(half="reporting", rows=None))
    names = ("beats_contradiction", "good_fits", "twin_fits", "beats_drift", "beats_swap")
    assert [found[name]["share"] for name in names] == [1, 1, 0, 0, 1]
    assert found["good_first"]["share"] == sum("drift" not in row["kinds"] for row in rows) / len(rows)
    assert len(rows) == len(ranker.sets.chapters("choosing")) >= 75


def test_the_best_epoch_is_sought_among_every_epochs_accuracy_on_test(run_script, tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_DIFFNET_DATA", str(tmp_path))
    rows = [row for row in TRAIN if len(row["story"]) == 4]
    write_official(tmp_path / "cloze_test_val__spring2016.csv", rows[:20])
    write_official(tmp_path / "cloze_test_test__spring2016.csv", rows[20:27])
    with joblib.parallel_config("sequential"):
        found = run_script("best_epoch.py", "--seeds=2", f"--set=vectors={tiny.vectors()}", "--set=lstm_size=6")
    right = np.array(found["test_accuracies_by_seed_and_epoch"]) * 7
    assert right.shape == (2, 14) and right == pytest.approx(right.round())
    assert [found["data"][split]["rows"] for split in ("train", "validation")] == [20, 7]
