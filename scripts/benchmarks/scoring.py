"""Time a model's scoring in each precision against sentence-transformers' CrossEncoder on each of its back ends.

`make check-speed` gives the peer an environment of its own, and runs this. Both sides have the same encoder, rows
and cores, and take turns. Run it on an idle machine.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

from hf_diffnet import export_model, load_examples, load_model
from hf_diffnet.data.examples import Example
from hf_diffnet.environment import describe_environment
from hf_diffnet.files import write_json
from hf_diffnet.hub.folder import SCORES, fetch, read_json
from hf_diffnet.modeling.products_diffnet import faster_products

# OpenVINO's telemetry is off where CI is set.
QUIET = {"CI": "true", "ORT_DISABLE_TELEMETRY": "1"}


def seconds_of(work: Callable[[], Any]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


@torch.no_grad()
def matrix_rate(dtype: torch.dtype) -> float:
    """Operations a second in the fastest of twenty large products."""
    states, weight = torch.randn(1536, 768, dtype=dtype), torch.randn(3072, 768, dtype=dtype)
    with faster_products(states):
        best = min(seconds_of(partial(functional.linear, states, weight, None)) for _ in range(20))
    return 2 * states.numel() * len(weight) / best


def with_candidates(rows: list[Example], stories: int, count: int) -> list[Example]:
    """The first stories, each with its own two endings and then those of the next ones."""
    endings = [ending for row in rows for ending in row["endings"]]
    return [{**row, "endings": endings[2 * at : 2 * at + count]} for at, row in enumerate(rows[:stories])]


def our_sides(model: str, scratch: Path) -> dict[str, Any]:
    sides = {
        "torch fp32": load_model(model, device="cpu"),
        "torch bf16": load_model(model, device="cpu", dtype="bfloat16"),
    }
    for precision in ("fp32", "int8"):
        export_model(model, scratch / precision, int8=precision == "int8")
        sides[f"ONNX {precision}"] = load_model(scratch / precision)
    return sides


def benchmark(options: argparse.Namespace, scratch: Path) -> dict[str, Any]:
    recipe = read_json(fetch(options.model) / SCORES)["recipe"]
    rows = with_candidates(load_examples("v1.0:val"), options.stories, options.candidates)
    pairs = [(" ".join(row["story"]), ending) for row in rows for ending in row["endings"]]
    command = [options.python, Path(__file__).with_name("cross_encoder_peer.py")]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=os.environ | QUIET
    ) as peer:

        def ask(line: str) -> Any:
            assert peer.stdin and peer.stdout
            print(line, file=peer.stdin, flush=True)
            return json.loads(peer.stdout.readline())

        theirs, versions = ask(json.dumps([recipe["encoder"], str(scratch / "peer"), pairs]))
        ours = our_sides(options.model, scratch)
        for system in ours.values():
            system.score(rows[:1])
        passes = {("peer", side): partial(ask, side) for side in theirs}
        passes |= {("ours", side): partial(seconds_of, partial(system.score, rows)) for side, system in ours.items()}
        rounds = [{key: one_pass() for key, one_pass in passes.items()} for _ in range(options.rounds)]
    rates: dict[str, Any] = {"peer": {}, "ours": {}}
    for who, side in passes:
        each = [round(len(rows) / seconds[who, side], 3) for seconds in rounds]
        rates[who][side] = {"stories_per_second": statistics.median(each), "each_round": each}
    with FlopCounterMode(display=False) as counter:
        ours["torch fp32"].score(rows)
    matrix = {"fp32": matrix_rate(torch.float32), "bf16": matrix_rate(torch.bfloat16)}
    counts = {"operations_per_story": counter.get_total_flops() // len(rows), "matrix_rate": matrix}
    settings = {"recipe": recipe, "stories": len(rows), "candidates": options.candidates, "rounds": options.rounds}
    return settings | rates | counts | {"peer_versions": versions} | describe_environment()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="a Python that has sentence-transformers with its onnx and openvino extras")
    parser.add_argument("model", help="a Diff-Net that `train` wrote")
    parser.add_argument("--stories", type=int, default=160)
    parser.add_argument("--candidates", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--output", required=True)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        write_json(given.output, benchmark(given, Path(temporary)))
