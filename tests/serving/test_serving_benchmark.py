import runpy
from pathlib import Path

import pytest
from serving_fakes import PATIENCE, SharedWords, serving

benchmark = runpy.run_path(str(Path(__file__).parents[2] / "scripts/benchmarks/serving.py"))


@pytest.mark.parametrize(
    ("name", "least"), [("most work", 1.18e6), ("longest check", 8e5), ("longest candidate", 49e3)]
)
def test_the_largest_requests_are_allowed_and_near_their_limits(name, least):
    route, body = benchmark["largest"](1)[name]
    key, system = "text" if "text" in body else "query", SharedWords()
    with serving(system) as client:
        held = client.send(route, body | {key: f"HOLD {body[key][5:]}"})
        assert system.holding.wait(PATIENCE) and client.ask("/health")[1]["work"] > least
        held.close()


def test_the_benchmark_stops_at_a_wrong_answer():
    with serving(SharedWords()) as client, pytest.raises(SystemExit, match="A small request got"):
        benchmark["small_requests"](client.port, 1, [{"score": 2}] * 2)
