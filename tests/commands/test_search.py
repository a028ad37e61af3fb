"""A trial that patched nothing, or the wrong thing, would be reported as no gain."""

import importlib
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from tiny_models import TEST, TRAIN, weights_of

from hf_diffnet import load_model, train
from hf_diffnet.training import loop


@pytest.fixture
def search(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "scripts/benchmarks")
    return importlib.import_module("search")


def test_averaging_ends_with_the_mean_of_the_last_steps(search, tiny, tmp_path, monkeypatch):
    def trained(steps, name):
        recipe = tiny.recipe("transformer", max_steps=steps, schedule="exponential", warmup=0)
        train(recipe, train=TRAIN, output_dir=tmp_path / name)
        return weights_of(tmp_path / name)

    third, fourth = trained(3, "third"), trained(4, "fourth")
    monkeypatch.setattr(*search.average("0.5"))
    torch.testing.assert_close(trained(4, "mean"), {name: (third[name] + fourth[name]) / 2 for name in third})


def test_layer_decay_lowers_the_rate_from_the_top_layer_down(search, tiny):
    names = ["head.out.weight", "a.layer.1.weight", "a.layer.0.weight", "a.embeddings.weight"]
    weights = {name: torch.nn.Parameter(torch.ones(2, 2)) for name in names}
    recipe = replace(tiny.recipe("transformer"), learning_rate=8, head_learning_rate=100)
    optimizer = search.layer_decay("0.5")[2](weights, recipe, torch.device("cpu"))
    assert [group["lr"] for group in optimizer.param_groups] == [100, 8, 4, 2]
    assert loop.make_optimizer(weights, recipe, torch.device("cpu")).param_groups[1]["lr"] == 8


def test_reading_all_tokens_takes_every_one_but_the_first(search, tiny, monkeypatch):
    monkeypatch.setattr(*search.reads("all"))
    (row,) = load_model(tiny.encoder("deberta-v2", nli=True)).encode(TEST[:1])
    for ids, positions, mask in zip(row["input_ids"], row["ending_positions"], row["ending_mask"], strict=True):
        assert positions == list(range(1, len(ids))) and sum(mask) == len(positions)


def test_each_fold_starts_from_the_model_of_the_other_benchmarks(search, tiny, monkeypatch):
    calls = []

    def recording(recipe, **arguments):
        calls.append(arguments)
        return train(recipe, **arguments)

    monkeypatch.setattr(search, "train", recording)
    monkeypatch.setattr(search, "benchmark_rows", lambda name, *_: {"a": TEST[:4], "b": TEST[4:8]}[name])
    search.run_trial(tiny.recipe("transformer"), {"after": "a+b"}, TRAIN[:16], 2)
    first, *folds = calls
    assert first["train"] == [TEST[:4], TEST[4:8]]
    assert [fold["start_from"] for fold in folds] == [first["output_dir"]] * 2
