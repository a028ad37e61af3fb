"""Time the audit of HellaSwag with stored predictions, and write results/audit/speed/NAME.json.

python scripts/benchmarks/audit_speed.py [--rows N] [--name NAME]

It needs HF_DIFFNET_DATA and an idle machine. It times the `hf-diffnet audit` command of whichever package Python finds,
so PYTHONPATH can point to another commit's.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from public_sets import benchmark_rows, folder_of

from hf_diffnet.environment import describe_environment
from hf_diffnet.files import write_json

PREDICTIONS = "pythia-1b"


def measure(count: int | None) -> dict[str, Any]:
    rows = benchmark_rows("hellaswag", "dev")[:count]
    _, *lines = (folder_of("hellaswag") / "with_context" / f"{PREDICTIONS}.csv").read_text().splitlines()
    scores = [{"id": row["id"], "scores": json.loads(f"[{line}]")} for row, line in zip(rows, lines, strict=False)]
    with tempfile.TemporaryDirectory() as folder:
        for name, table in (("rows", rows), ("scores", scores)):
            Path(folder, f"{name}.jsonl").write_text("".join(json.dumps(line) + "\n" for line in table))
        words = ["audit", "--json", "--data", f"{folder}/rows.jsonl", "--model", f"predictions:{folder}/scores.jsonl"]
        # Without -P, a package in the working directory would come before PYTHONPATH's.
        command, started = [sys.executable, "-P", "-m", "hf_diffnet", *words], time.perf_counter()
        found = json.loads(subprocess.check_output(command, env=os.environ | {"OMP_NUM_THREADS": "1"}))
        seconds = time.perf_counter() - started
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    shortcuts = {"ending_only": found["ending_only"], **found["rules"]}
    return {
        "settings": {"data": "hellaswag", "rows": len(rows), "predictions": PREDICTIONS, "threads": 1},
        "seconds": round(seconds, 1),
        "processor_seconds": round(usage.ru_utime + usage.ru_stime, 1),
        "peak_memory_gb": round(usage.ru_maxrss * 1024 / 1e9, 2),
        "verdicts": {
            "shortcuts": [name for name, result in shortcuts.items() if result["found"]],
            **{key: found[key] for key in ("ending_only_accuracy", "features_tried", "features_found")},
        },
        "hard_rows": found["hard_rows"]["n"],
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, metavar="N", help="audit only the first N rows (default: all)")
    parser.add_argument("--name", default="current", help="the name of the code that is timed (default: current)")
    parser.add_argument("--output-dir", type=Path, default=Path(__file__).parents[2] / "results" / "audit" / "speed")
    arguments = parser.parse_args()
    settings = {"command": " ".join(["python scripts/benchmarks/audit_speed.py", *sys.argv[1:]])}
    write_json(
        arguments.output_dir / f"{arguments.name}.json", settings | describe_environment() | measure(arguments.rows)
    )
