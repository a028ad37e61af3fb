"""`make check-xla`: train on torch_xla's CPU device, and count compilations and reads of values inside steps."""

import tempfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
from tiny_models import TEST, Tiny
from torch_xla.debug import metrics
from training_steps import around_steps

from hf_diffnet import load_model, train
from hf_diffnet.environment import describe_environment
from hf_diffnet.files import write_json

EPOCHS = 4


def count(name):
    return (metrics.metric_data(name) or [0])[0]


def measure(recipe, folder):
    steps = []

    def counted(loop, _, take):
        assert loop.on_tpu, "Accelerate didn't choose the XLA device. Set PJRT_DEVICE=CPU."
        before = np.array([count("CompileTime"), count("TransferFromDeviceTime")])
        take()
        steps.append([count("CompileTime"), count("TransferFromDeviceTime")] - before)

    with around_steps(counted):
        scores = train(recipe, train="sample:train", test="sample:test", output_dir=folder)
    compilations, reads = np.array(steps).reshape(EPOCHS, -1, 2).sum(1).T.tolist()
    on_cpu = np.mean(np.argmax(load_model(folder).score(TEST), 1) == [row["label"] for row in TEST])
    assert sum(reads) == 0 and compilations[0] > 0 and compilations[-1] <= 1, (compilations, reads)
    assert on_cpu == scores["test"]["accuracy"]
    return {"steps": len(steps), "compilations_by_epoch": compilations, "values_read_in_steps": sum(reads)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        tiny, figures = Tiny(Path(scratch)), {}
        for family, layout in (("bert", "ending-story"), ("deberta-v2", "shared")):
            recipe = tiny.recipe(
                "transformer", encoder=tiny.encoder(family), layout=layout, epochs=EPOCHS, patience=EPOCHS
            )
            figures[f"{family}, {layout}"] = measure(recipe, Path(scratch, f"trained-{family}"))
    print(figures)
    settings = {
        "device": "xla:CPU",
        "torch_xla": version("torch_xla"),
        "data": "sample:train",
        "encoders": "tiny, random",
    }
    write_json(Path(__file__).parents[1] / "results/xla.json", {**settings, "runs": figures, **describe_environment()})
