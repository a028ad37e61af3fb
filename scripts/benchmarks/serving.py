"""Time a small request to `serve`, alone and beside the largest that are allowed, and check every answer.

python scripts/benchmarks/serving.py builtin:ranker

Run it on an idle machine, with a model that has a fit. It writes nothing if an answer is lost or wrong.
"""

import argparse
import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import Any

from hf_diffnet.cli.serve import TOKEN_VARIABLE
from hf_diffnet.data import limits
from hf_diffnet.environment import describe_environment
from hf_diffnet.files import write_json
from hf_diffnet.serving.scheduler import WHOLE, WORK, work

TIMEOUT_SECONDS = 120
TOLERANCE = 1e-3
SMALL = {
    "query": "Ravi had lost his only key on the bus. When he got home, he rang the bell and waited in the rain.",
    "texts": ["He took out his key and let himself in.", "His sister opened the door."],
}
Json = dict[str, Any]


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


def send(port: int, route: str, body: Json | None = None) -> HTTPConnection:
    connection = HTTPConnection("127.0.0.1", port, timeout=TIMEOUT_SECONDS)
    connection.request("POST" if body else "GET", route, json.dumps(body) if body else None)
    return connection


def ask(port: int, route: str, body: Json | None = None) -> Any:
    with closing(send(port, route, body)) as connection:
        return json.loads(connection.getresponse().read())


def largest(size: float) -> dict[str, tuple[str, Json]]:
    """A request at each limit, or at that share of it."""
    lines = Path(__file__).with_name("chapters.jsonl").read_text("utf-8").splitlines()
    chapters = list(map(json.loads, lines))
    book = "\n\n".join(chapter["story"] for chapter in chapters)
    story, passage = book[: int(size * limits.FIELD_CHARACTERS)], book[-int(size * 11_000) :]

    def cost(text: str) -> int:
        return work({"id": "", "story": [story], "endings": [text], "label": -1})

    texts = [passage] * int(size * WORK // cost(passage))  # each fills a slice
    longest = book[: int(size * (WHOLE - cost("")))]
    return {
        "most work": ("/rerank", {"query": story, "texts": texts}),
        "longest check": ("/check", {"text": story}),
        "longest candidate": ("/rerank", {"query": story, "texts": [longest]}),
    }


def small_requests(port: int, count: int, expected: list[Json]) -> Json:
    seconds = []
    for number in range(count):
        time.sleep(0.1 * (1 + number % 4))  # so that they come at every stage of the other request's work
        started = time.perf_counter()
        answer = ask(port, "/rerank", SMALL)
        seconds.append(time.perf_counter() - started)
        if any(abs(one["score"] - other["score"]) > TOLERANCE for one, other in zip(answer, expected, strict=True)):
            sys.exit(f"A small request got {answer}, and not {expected}.")
    return {"median_seconds": round(median(seconds), 3), "slowest_seconds": round(max(seconds), 3)}


def beside(port: int, route: str, body: Json, count: int, expected: list[Json]) -> Json:
    with closing(send(port, route, body)):
        time.sleep(1)
        found = small_requests(port, count, expected)
        if not ask(port, "/health")["work"]:
            sys.exit(f"The large request to {route} was refused, or ended before the small ones did.")
    left = time.perf_counter()
    while ask(port, "/health")["queue"]:
        time.sleep(0.1)
    return found | {"seconds_to_drop": round(time.perf_counter() - left, 1)}


def benchmark(model: str, requests: int, size: float) -> Json:
    with server(model) as port:
        *_, expected = (ask(port, "/rerank", SMALL) for _ in range(3))  # a model's first passes are slower
        alone = small_requests(port, requests, expected)
        runs = {name: beside(port, *large, requests, expected) for name, large in largest(size).items()}
    environment = describe_environment()
    environment["versions"] |= {name: version(name) for name in ("fastapi", "uvicorn")}
    settings = {"model": Path(model).name, "requests": requests, "size": size}
    return {"settings": settings, "alone": alone, "beside": runs, **environment}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--requests", type=int, default=15, help="small ones, beside each large one")
    parser.add_argument("--size", type=float, default=1, help="the large requests' share of the limits")
    parser.add_argument("--output", default="results/speed/serving.json")
    options = vars(parser.parse_args())
    output = options.pop("output")
    write_json(output, found := benchmark(**options))
    print(json.dumps({name: found[name] for name in ("alone", "beside")}, indent=2))
