"""Time `predict` on a file and on one ten times as long, and one story's latency. Run it on an idle machine.

python scripts/benchmarks/predict_command.py MODEL --output results/speed/predict.json
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from hf_diffnet import load_examples, load_model
from hf_diffnet.data.writing import write_rows
from hf_diffnet.environment import describe_environment
from hf_diffnet.files import write_json
from hf_diffnet.hub.folder import SCORES, read_json


def time_command(model: str, *options: str) -> dict[str, Any]:
    started = time.perf_counter()
    command = [sys.executable, "-u", "-m", "hf_diffnet", "predict", model, "--json", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        times = [round(time.perf_counter() - started, 2) for _ in process.stdout]
        peak = os.wait4(process.pid, 0)[2].ru_maxrss * 1024 / 1e9
    return {
        "rows": len(times),
        "first_answer_seconds": times[0],
        "seconds": times[-1],
        "peak_memory_gb": round(peak, 2),
    }


def benchmark(model: str, count: int) -> dict[str, Any]:
    rows = load_examples("v1.0:val")
    runs = [time_command(model, "--story", " ".join(rows[0]["story"]), *(f"--ending={e}" for e in rows[0]["endings"]))]
    with tempfile.TemporaryDirectory() as scratch:
        for size in (count, 10 * count):
            write_rows(Path(scratch, "rows.jsonl"), islice(cycle(rows[:count]), size))
            runs.append(time_command(model, "--data", str(Path(scratch, "rows.jsonl"))))
    system, latencies = load_model(model), []
    for row in rows[:100]:
        started = time.perf_counter()
        system.score([row])
        latencies.append(time.perf_counter() - started)
    recipe = read_json(Path(model, SCORES))["recipe"]
    return {
        "recipe": recipe,
        "commands": runs,
        "latency_ms": round(1000 * statistics.median(latencies), 1),
        **describe_environment(),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--rows", type=int, default=512)
    parser.add_argument("--output", required=True)
    arguments = parser.parse_args()
    write_json(arguments.output, benchmark(arguments.model, arguments.rows))
