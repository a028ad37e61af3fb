"""Time `predict` as a whole command, on one story and on v1.0 test, against stock transformers.

python scripts/benchmarks/predict_command.py MODEL --output results/speed/predict.json

Run it on an idle machine. Each command on one story runs once before it is timed, which fills the caches.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download

from hf_diffnet import load_examples
from hf_diffnet.data.writing import write_rows
from hf_diffnet.environment import cpu_has_bf16, describe_environment
from hf_diffnet.files import write_json
from hf_diffnet.storage.folder import SCORES, read_json

OURS = ["-m", "hf_diffnet"]
IMPORT = "from transformers import AutoModelForMultipleChoice, AutoTokenizer; print()"


def time_command(words: list[Any]) -> dict[str, float]:
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, "-u", *words], stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        times = [time.perf_counter() - started for _ in process.stdout]
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, words)
    seconds, peak = time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9
    return {"first_answer_seconds": times[0], "seconds": seconds, "peak_memory_gb": peak}


def in_turns(commands: dict[str, list[Any]], rounds: int) -> dict[str, Any]:
    runs = [{name: time_command(words) for name, words in commands.items()} for _ in range(rounds)]
    return {
        name: {key: round(statistics.median(run[name][key] for run in runs), 2) for key in runs[0][name]}
        for name in commands
    }


def benchmark(model: str, rounds: int, scratch: Path) -> dict[str, Any]:
    rows, recipe = load_examples("v1.0:test"), read_json(Path(model, SCORES))["recipe"]
    write_rows(data := scratch / "rows.jsonl", rows)
    subprocess.run([sys.executable, *OURS, "export", model, "--output-dir", scratch / "export"], check=True)
    ways: dict[str, list[Any]] = {
        "torch": [model],
        "bf16": [model, "--precision=bf16"],
        "int8": [model, "--precision=int8"],
        "export": [scratch / "export"],
    }
    story = ["--story", " ".join(rows[0]["story"]), *(f"--ending={ending}" for ending in rows[0]["endings"])]
    one = {"import": ["-c", IMPORT]} | {n: [*OURS, "predict", *ways[n], *story] for n in ways if n != "bf16"}
    encoder = snapshot_download(recipe["encoder"], allow_patterns=["*.json", "*.model", "*.safetensors"])
    whole = {"stock": [Path(__file__).with_name("stock_peer.py"), encoder, data]}
    precisions = ["torch", "bf16", "int8"] if cpu_has_bf16() else ["torch", "int8"]
    whole |= {name: [*OURS, "predict", *ways[name], "--data", data] for name in precisions}
    in_turns(one, 1)
    figures = {"one_story": in_turns(one, 5 * rounds), "test": in_turns(whole, rounds)}
    return {"recipe": recipe, "rows": len(rows), "rounds": rounds, **figures, **describe_environment()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a folder that `train` wrote")
    parser.add_argument("--rounds", type=int, default=1, help="on v1.0 test; one story gets five times as many")
    parser.add_argument("--output", required=True)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        write_json(arguments.output, benchmark(arguments.model, arguments.rounds, Path(temporary)))
