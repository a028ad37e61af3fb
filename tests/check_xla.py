"""`make check-xla`: train through `accelerate launch` and its TPU launcher, on torch_xla's CPU device.

The launcher imports this file and calls `main`, which runs `scripts/train.py` and counts the compilations and the
reads of values inside steps.
"""

import json
import os
import runpy
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch
from tiny_models import TEST, Tiny
from torch_xla.debug import metrics
from training_steps import around_steps

from hf_diffnet import load_model
from hf_diffnet.environment import describe_environment
from hf_diffnet.files import write_json

ROOT = Path(__file__).parents[1]
EPOCHS = 4
RUNS = [("bert", "ending-story", "fp32"), ("deberta-v2", "shared", "fp32"), ("deberta-v2", "shared", "bf16")]


def counters():
    return np.array([(metrics.metric_data(name) or [0])[0] for name in ("CompileTime", "TransferFromDeviceTime")])


def main():
    steps = []

    def counted(loop, _, take):
        assert loop.on_tpu, "Accelerate didn't choose the XLA device. Set PJRT_DEVICE=CPU."
        before = counters()
        take()
        steps.append((counters() - before).tolist())

    with around_steps(counted):
        runpy.run_path(str(ROOT / "scripts/train.py"))["main"]()
    print(json.dumps(steps))


def measure(tiny, family, layout, precision):
    folder = tiny.root / f"trained-{family}-{precision}"
    settings = [f"--set={value}" for value in (f"layout={layout}", f"patience={EPOCHS}", "precision=auto")]
    words = tiny.options(folder, "--encoder", tiny.encoder(family), "--epochs", EPOCHS, "--test", "sample:test")
    launcher = [
        sys.executable,
        "-m",
        "accelerate.commands.launch",
        "--config_file",
        ROOT / "scripts/accelerate/tpu.yaml",
    ]
    # On a real TPU, this is how the launcher passes on `--mixed_precision bf16`.
    environment = os.environ | ({"XLA_USE_BF16": "1"} if precision == "bf16" else {})
    command = [*launcher, __file__, *words, *settings, "--json"]
    output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout
    scores, steps = map(json.loads, output.splitlines())
    compilations, reads = np.array(steps).reshape(EPOCHS, -1, 2).sum(1).T.tolist()
    assert sum(reads) == 0 and compilations[0] > 0 and compilations[-1] <= 1, (compilations, reads)
    system = load_model(folder, device="cpu")
    assert np.mean(np.argmax(system.score(TEST), 1) == [row["label"] for row in TEST]) == scores["test"]["accuracy"]
    weight = system.model.head.score.weight
    assert scores["precision"] == precision and not torch.equal(weight, weight.bfloat16().float())
    return {"steps": len(steps), "compilations_by_epoch": compilations, "values_read_in_steps": sum(reads)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        figures = {", ".join(run): measure(Tiny(Path(scratch)), *run) for run in RUNS}
    print(figures)
    settings = {
        "device": "xla:CPU",
        "torch_xla": version("torch_xla"),
        "data": "sample:train",
        "encoders": "tiny, random",
    }
    write_json(ROOT / "results/xla.json", {**settings, "runs": figures, **describe_environment()})
