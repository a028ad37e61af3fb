"""Time `serve` with 1 and 16 clients on loopback, and check every answer against the model's own.

python scripts/benchmarks/serving.py builtin:ranker

Run it on an idle machine. It scores each story three times, and writes nothing if an answer is lost or wrong.
"""

import argparse
import http.client
import json
import os
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from importlib.metadata import version
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np

from hf_diffnet import load_examples, load_model
from hf_diffnet.cli.serve import TOKEN_VARIABLE
from hf_diffnet.environment import describe_environment
from hf_diffnet.files import write_json

CLIENTS = (1, 16)
TIMEOUT_SECONDS = 120
Row = dict[str, Any]


@contextmanager
def server(model: str) -> Iterator[int]:
    """The port of a server in a process of its own."""
    command = [sys.executable, "-m", "hf_diffnet", "serve", model, "--port", "0"]
    env = {name: value for name, value in os.environ.items() if name != TOKEN_VARIABLE}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=env) as process:
        assert process.stderr is not None
        try:
            for line in process.stderr:
                print(line, end="", file=sys.stderr)
                if line.startswith("Serving on"):
                    break
            else:
                sys.exit("The server didn't start.")
            threading.Thread(target=sys.stderr.writelines, args=[process.stderr]).start()  # a full pipe would stop it
            yield int(line.rsplit(":", 1)[1])
        finally:
            process.terminate()
            try:
                process.wait(TIMEOUT_SECONDS)
            finally:
                process.kill()


def ask(connection: http.client.HTTPConnection, row: Row) -> Row | None:
    try:
        connection.request("POST", "/predict", json.dumps(row).encode())
        response = connection.getresponse()
        body = response.read()
    except (OSError, http.client.HTTPException):
        connection.close()
        return None
    return json.loads(body) if response.status == 200 else None


def difference(answer: Row, row: Row, expected: Row) -> float:
    """The largest gap between two probabilities, or 1 if the answer is about another row."""
    if answer["id"] != row["id"] or len(answer["scores"]) != len(row["endings"]):
        return 1.0
    if answer["ending"] != row["endings"][answer["label"]]:
        return 1.0
    got, wanted = (found["scores"] + (found["fit"] or []) for found in (answer, expected))
    return float(np.abs(np.subtract(got, wanted)).max())


def measure(port: int, clients: int, pairs: list[tuple[Row, Row]], seconds: float, tolerance: float) -> Row:
    """Each client keeps one connection, and sends its next row when it has its answer."""
    left, latencies, differences = deque(pairs), [], []
    started = time.perf_counter()

    def client(_number: int) -> None:
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=TIMEOUT_SECONDS)) as connection:
            while (sent := time.perf_counter()) < started + seconds:
                try:
                    row, expected = left.popleft()
                except IndexError:
                    return
                answer = ask(connection, row)
                latencies.append(time.perf_counter() - sent)
                if answer is not None:
                    differences.append(difference(answer, row, expected))

    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(client, range(clients)))
    taken = time.perf_counter() - started
    return {
        "clients": clients,
        "requests": len(latencies),
        "lost": len(latencies) - len(differences),
        "wrong": sum(gap > tolerance for gap in differences),
        "largest_difference": max(differences, default=None),
        "seconds": round(taken, 2),
        "requests_per_second": round(len(differences) / taken, 2),
        "median_ms": round(1000 * float(np.median(latencies)), 1),
        "p95_ms": round(1000 * float(np.percentile(latencies, 95)), 1),
    }


def benchmark(model: str, data: str, requests: int, seconds: float, tolerance: float) -> Row:
    examples = enumerate(islice(cycle(load_examples(data)), requests))
    rows = [{"id": f"request-{n}", "story": row["story"], "endings": row["endings"]} for n, row in examples]
    pairs = list(zip(rows, load_model(model).predict(rows), strict=True))
    with server(model) as port:
        measure(port, 1, pairs[:3], seconds, tolerance)  # a model's first passes are slower
        runs = [measure(port, clients, pairs, seconds, tolerance) for clients in CLIENTS]
    environment = describe_environment()
    environment["versions"] |= {name: version(name) for name in ("fastapi", "uvicorn")}
    names = {key: Path(name).name if Path(name).exists() else name for key, name in (("model", model), ("data", data))}
    settings = names | {"requests": requests, "seconds": seconds, "tolerance": tolerance}
    return {"settings": settings, "runs": runs, **environment}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--data", default="v1.0:val")
    parser.add_argument("--requests", type=int, default=112, help="for each number of clients, with one story each")
    parser.add_argument("--seconds", type=float, default=90, help="after this long, clients send no more")
    parser.add_argument("--tolerance", type=float, default=1e-3, help="how far batching may move a probability")
    parser.add_argument("--output", default="results/speed/serving.json")
    options = vars(parser.parse_args())
    output = options.pop("output")
    found = benchmark(**options)
    print(json.dumps(found["runs"], indent=2))
    if any(run["lost"] or run["wrong"] for run in found["runs"]):
        sys.exit("Some requests were lost or got a wrong answer.")
    write_json(output, found)
