"""`make check-gpu`: tiny models train and score on a CUDA GPU. The CPU in fp32 is their reference."""

import numpy as np
import pytest
import torch
from tiny_models import FAMILIES, KINDS, ROWS, TEST, TRAIN, weights_of
from training_steps import before_steps, failing_at

from hf_diffnet import load_model, train

if not torch.cuda.is_available():
    pytest.exit("torch finds no CUDA GPU, so nothing was checked.", returncode=1)

NETWORKS = [kind for kind in KINDS if kind != "style"] + ["ranker", "adapter"]
PRECISIONS = {"fp32": ("float32", 1e-3), "bf16": ("bfloat16", 0.05), "fp16": ("float16", 0.01)}


def assert_scores_as_on_the_cpu(folder, precision):
    dtype, tolerance = PRECISIONS[precision]
    expected = np.concatenate(load_model(folder, device="cpu").score(TEST + ROWS))
    before = torch.cuda.memory_stats().get("allocation.all.allocated", 0)
    found = np.concatenate(load_model(folder, dtype=dtype).score(TEST + ROWS))
    assert torch.cuda.memory_stats()["allocation.all.allocated"] > before
    assert found == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("kind", NETWORKS)
def test_every_network_trains_on_the_gpu_and_scores_there_as_on_the_cpu(tiny, tmp_path, kind, precision):
    devices = set()
    with before_steps(lambda loop, _: devices.update(weight.device.type for weight in loop.weights.values())):
        scores = train(tiny.recipe(kind, precision=precision), train=TRAIN, test=TEST, output_dir=tmp_path)
    assert devices == {"cuda"} and scores["precision"] == precision
    assert_scores_as_on_the_cpu(tmp_path, precision)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("layout", ["ending-story", "shared", "story-first"])
@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_and_layout_scores_on_the_gpu_as_on_the_cpu(tiny, tmp_path, family, layout, precision):
    recipe = tiny.recipe("transformer", encoder=tiny.encoder(family), layout=layout, precision=precision)
    train(recipe, train=TRAIN, output_dir=tmp_path, calibrate=False)
    assert_scores_as_on_the_cpu(tmp_path, precision)


@pytest.mark.parametrize("precision", PRECISIONS)
def test_a_resumed_run_learns_what_a_whole_one_does(tiny, tmp_path, precision):
    recipe = tiny.recipe("transformer", precision=precision, epochs=4, validation_fraction=0, checkpoint_steps=1)
    with failing_at(11), pytest.raises(KeyboardInterrupt):
        train(recipe, train=TRAIN, output_dir=tmp_path / "broken")
    broken, whole = (
        [
            epoch["train_loss"]
            for epoch in train(recipe, train=TRAIN, output_dir=tmp_path / name, resume=True)["history"]
        ]
        for name in ("broken", "whole")
    )
    assert broken == pytest.approx(whole, abs=2e-3) and whole[-1] < whole[0] - 0.02  # a GPU adds in any order
    assert {weight.dtype for weight in weights_of(tmp_path / "broken").values()} == {torch.float32}


def test_auto_chooses_bf16_on_a_gpu_that_has_it(tiny, tmp_path):
    scores = train(tiny.recipe("transformer", precision="auto"), train=TRAIN, output_dir=tmp_path, max_steps=1)
    assert scores["precision"] == ("bf16" if torch.cuda.get_device_capability() >= (8, 0) else "fp32")
