"""Time each speed-up that changes torch or the process, by switching it off, and write results/speed/speedups.json.

python scripts/benchmarks/speedups.py

It needs HF_DIFFNET_DATA and an idle Linux machine with an even number of cores.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, nullcontext
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest.mock import patch

from hf_diffnet.cli.process import tune_process
from hf_diffnet.environment import describe_environment
from hf_diffnet.files import write_json

STARTING, TRAINING, SCORING, BUSY = "starting", "training", "scoring", "training beside three busy processes"
# Each speed-up's work, and what switches it off: a new value for a name in the package, or for a variable.
SPEEDUPS: list[tuple[str, str, dict[str, Any]]] = [
    ("Half-batches side by side", TRAINING, {"training.loop.can_share_threads": lambda _: False}),
    ("Our own dropout", TRAINING, {"training.cpu_speedups.OwnOperations": nullcontext}),
    ("Keeping freed memory", TRAINING, {"cli.process._KEEP_MEMORY": {}}),
    ("Huge pages", TRAINING, {"THP_MEM_ALLOC_ENABLE": "0"}),
    ("Huge pages", SCORING, {"THP_MEM_ALLOC_ENABLE": "0"}),
    ("oneDNN, where it is faster", SCORING, {"modeling.onednn_diffnet.onednn_is_faster": lambda: False}),
    ("Sleeping sooner", BUSY, {"GOMP_SPINCOUNT": "300000"}),
    ("Collecting garbage seldom", STARTING, {"cli.process.gc.set_threshold": lambda _: None}),
]


def seconds(work: str, off: int | None, given: argparse.Namespace, folder: Path) -> float:
    """The work's time, in a process of its own, with all but one of the speed-ups."""
    for name, value in ({} if off is None else SPEEDUPS[off][2]).items():
        (patch.dict(os.environ, {name: value}) if name.isupper() else patch(f"hf_diffnet.{name}", value)).start()
    tune_process(trains=work in (TRAINING, BUSY))
    started = time.perf_counter()
    from hf_diffnet import load_examples, load_model, train

    import_module("hf_diffnet.training.train_diffnet")
    if work == SCORING:
        model, rows = load_model(folder), load_examples(given.data)[: given.stories]
        model.score(rows[:16])
        started = time.perf_counter()
        model.score(rows)
    if work in (STARTING, SCORING):
        return time.perf_counter() - started
    with ExitStack() as stack:
        for _ in range(3 * (work == BUSY)):
            stack.callback(stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"])).kill)
        steps = max(1, given.steps // 3) if work == BUSY else given.steps
        settings: dict[str, Any] = {"max_steps": steps, "validation_fraction": 0, "precision": "fp32"}
        return train(given.recipe, train=given.data, output_dir=folder, overwrite=True, **settings)["training_seconds"]


def measure(work: str, off: int | None, given: argparse.Namespace, folder: Path) -> float:
    # A fork spares the imports, but torch has then read its variables already.
    is_fresh = work == STARTING or (off is not None and any(map(str.isupper, SPEEDUPS[off][2])))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn" if is_fresh else "fork")) as process:
        return round(process.submit(seconds, work, off, given, folder).result(), 2)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--recipe", default="fast")
    parser.add_argument("--data", default="v1.0:val")
    parser.add_argument("--steps", type=int, default=8, help="to train, and a third as many on the busy machine")
    parser.add_argument("--stories", type=int, default=160, help="to score")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--output", default=Path(__file__).parents[2] / "results/speed/speedups.json")
    given = parser.parse_args()
    tune_process(trains=False)
    import_module("hf_diffnet.training.train_diffnet")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "model")
        measure(TRAINING, None, given, folder)  # it warms the disk's cache, and leaves a model to score
        times = defaultdict(list)
        for _ in range(given.rounds):
            for work in (TRAINING, SCORING, BUSY, STARTING):
                for off in (None, *(at for at, speedup in enumerate(SPEEDUPS) if speedup[1] == work)):
                    times[work, off].append(measure(work, off, given, folder))
    runs = [
        {"speedup": name, "work": work, "seconds": times[work, None], "without": times[work, off]}
        for off, (name, work, _) in enumerate(SPEEDUPS)
    ]
    settings = {key: getattr(given, key) for key in ("recipe", "data", "steps", "stories", "rounds")}
    write_json(given.output, {**settings, "runs": runs, **describe_environment()})
