"""Try changes to `ranker` on half of v1.0 val, and score them on the other half and on other benchmarks' dev rows.

    python scripts/benchmarks/ranker_trials.py --set encoder=cross-encoder/nli-deberta-v3-xsmall \\
        --try layout=story-first --try layout=story-ending --try mix=socialiqa+ecare

No test split is read. `mix` adds training rows of other benchmarks, from the folder `benchmarks` of HF_DIFFNET_DATA.
CODAH is never mixed in, so it shows what carries over to a kind of text that no trial has seen.
"""

import argparse
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

from public_sets import benchmark_rows
from ranker_figures import against_junk, on_other_benchmarks

from hf_diffnet import evaluate_model, load_examples, load_model, load_recipe, train
from hf_diffnet.cli.main import run_guarded
from hf_diffnet.data.overlap import hold_out
from hf_diffnet.files import write_json
from hf_diffnet.recipes import parse_assignments
from hf_diffnet.training.junk import KINDS


def trial(changes: dict[str, str], arguments: argparse.Namespace) -> dict[str, Any]:
    settings = parse_assignments(arguments.set) | changes
    mixed = [benchmark_rows(name, "train", arguments.mixed_rows) for name in settings.pop("mix", "").split("+") if name]
    kept, held = hold_out(load_examples("v1.0:val"), 0.5, seed=0)
    with tempfile.TemporaryDirectory() as folder:
        recipe = load_recipe("ranker", validation_fraction=0, **settings)
        scores = train(recipe, train=[kept, *mixed], output_dir=folder)
        system = load_model(folder)
        figures = {
            "held_out": evaluate_model(system, held),
            "junk": against_junk(system, held[: arguments.junk_stories], KINDS),
            "other_benchmarks": on_other_benchmarks(system, arguments.other_rows),
        }
    return {"tried": changes, "mixed_rows": arguments.mixed_rows, **scores, **figures}


def run(arguments: argparse.Namespace) -> None:
    for words in arguments.trials:
        path = Path(arguments.output_dir, re.sub(r"[^\w.=-]+", "+", words) + ".json")
        if not path.exists():
            write_json(path, trial(parse_assignments(words.split(",")), arguments))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--try", dest="trials", action="append", required=True, metavar="KEY=VALUE[,KEY=VALUE]")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="holds for every trial")
    parser.add_argument("--mixed-rows", type=int, default=400, help="of each benchmark that is mixed in")
    parser.add_argument("--junk-stories", type=int, default=150)
    parser.add_argument("--other-rows", type=int, default=400)
    parser.add_argument("--output-dir", default="results/ranker/trials")
    sys.exit(run_guarded(lambda: run(parser.parse_args())))
