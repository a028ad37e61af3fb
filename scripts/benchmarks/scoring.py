"""Time a model's scoring in each precision against sentence-transformers' CrossEncoder on each of its back ends.

`make check-speed` gives the peer an environment of its own, and runs this. Both sides have the same encoder, rows
and cores, and take turns. Run it on an idle machine. bf16 is left out on a processor that lacks it.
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
from ranker_rows import chapters, example, run_of

from hf_diffnet import export_model, load_examples, load_model
from hf_diffnet.data.examples import Example
from hf_diffnet.environment import cpu_has_bf16, describe_environment
from hf_diffnet.files import write_json
from hf_diffnet.modeling.sentences_diffnet import prose_sentences
from hf_diffnet.storage.folder import SCORES, fetch, read_json

# OpenVINO's telemetry is off where CI is set.
QUIET = {"CI": "true", "ORT_DISABLE_TELEMETRY": "1"}
FLOATS = {"fp32": torch.float32} | ({"bf16": torch.bfloat16} if cpu_has_bf16() else {})


def seconds_of(work: Callable[[], Any]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def with_candidates(rows: list[Example], stories: int, count: int) -> list[Example]:
    """The first stories, each with its own two endings and then those of the next ones."""
    endings = [ending for row in rows for ending in row["endings"]]
    return [{**row, "endings": endings[2 * at : 2 * at + count]} for at, row in enumerate(rows[:stories])]


def chapter(count: int) -> list[Example]:
    """The first 300 words of a test chapter, with paragraphs of the chapters as its candidates."""
    rows = chapters("choosing")
    story = run_of(prose_sentences(max((row["story"] for row in rows), key=len)), 0, 300)
    return [example(story, [text for row in rows for text in row["endings"]][:count])]


def our_sides(model: str, int8: bool, scratch: Path) -> dict[str, Any]:
    sides = {f"torch {name}": load_model(model, device="cpu", dtype=dtype) for name, dtype in FLOATS.items()}
    if int8:
        export_model(model, scratch / "export")
        sides |= {"ONNX fp32": load_model(scratch / "export"), "ONNX int8": load_model(model, dtype="int8")}
    return sides


def benchmark(options: argparse.Namespace, scratch: Path) -> dict[str, Any]:
    recipe = read_json(fetch(options.model) / SCORES)["recipe"]
    rows = with_candidates(load_examples("v1.0:val"), options.stories, options.candidates)
    rows = chapter(options.candidates) if options.chapter else rows
    pairs = [(" ".join(row["story"]), ending) for row in rows for ending in row["endings"]]
    command = [options.python, Path(__file__).with_name("cross_encoder_peer.py")]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=os.environ | QUIET
    ) as peer:

        def ask(line: str) -> Any:
            assert peer.stdin and peer.stdout
            print(line, file=peer.stdin, flush=True)
            return json.loads(peer.stdout.readline())

        theirs, versions = ask(
            json.dumps([recipe["encoder"], str(scratch / "peer"), pairs, "bf16" in FLOATS, not options.chapter])
        )
        passes = {("peer", side): partial(ask, side) for side in theirs}
        for side, system in our_sides(options.model, not options.chapter, scratch).items():
            system.score(rows[:1])
            passes["ours", side] = partial(seconds_of, partial(system.score, rows))
        rounds = [{key: one_pass() for key, one_pass in passes.items()} for _ in range(options.rounds)]
    rates: dict[str, Any] = {"peer": {}, "ours": {}}
    for who, side in passes:
        each = [round(len(rows) / seconds[who, side], 3) for seconds in rounds]
        rates[who][side] = {"stories_per_second": statistics.median(each), "each_round": each}
    settings = {"recipe": recipe, "stories": len(rows), "candidates": options.candidates, "rounds": options.rounds}
    return settings | rates | {"peer_versions": versions} | describe_environment()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="a Python that has sentence-transformers with its onnx and openvino extras")
    parser.add_argument("model", help="a Diff-Net that `train` wrote")
    parser.add_argument("--chapter", action="store_true", help="rank paragraphs after 300 words, without int8")
    parser.add_argument("--stories", type=int, default=160)
    parser.add_argument("--candidates", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--output", required=True)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        write_json(given.output, benchmark(given, Path(temporary)))
