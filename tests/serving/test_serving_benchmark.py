import runpy
from pathlib import Path

from serving_fakes import SharedWords, serving

measure = runpy.run_path(str(Path(__file__).parents[2] / "scripts/benchmarks/serving.py"))["measure"]


def test_sixteen_clients_get_their_own_answers_and_the_benchmark_sees_planted_faults():
    rows = [{"id": f"r{n}", "story": f"w{n}", "endings": ["x", "So" + f" w{n}" * (1 + n % 3)]} for n in range(64)]
    expected = list(SharedWords().predict(rows))
    pairs = list(zip(rows, expected, strict=True))
    faults = [(rows[0], expected[1]), (rows[0] | {"story": "REFUSE"}, expected[0])]
    with serving(SharedWords()) as client:
        runs = [measure(client.port, 16, given, seconds=600, tolerance=1e-9) for given in (pairs, pairs + faults)]
    assert [(run["requests"], run["lost"], run["wrong"]) for run in runs] == [(64, 0, 0), (66, 1, 1)]
