"""`hf-diffnet train`, and `scripts/train.py`."""

import argparse
import json
from typing import Any

from ..errors import DiffNetError
from ..recipes import DEFAULT_RECIPE, parse_assignments, recipe_names
from .evaluate import describe_accuracy
from .options import add_data_options, read_options

_SHORTCUTS = {"encoder": "NAME", "seed": "N", "epochs": "N", "max_steps": "N", "batch_size": "N", "learning_rate": "X"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    recipes = f"{', '.join(recipe_names())}, or a YAML file (default: {DEFAULT_RECIPE}, or that of --from)"
    parser.add_argument("--recipe", metavar="NAME|FILE", help=recipes)
    parser.add_argument(
        "--train",
        action="append",
        metavar="DATA",
        help="a file, or a split such as xstorycloze-en:train; repeat it for several",
    )
    parser.add_argument(
        "--text", nargs="+", action="extend", metavar="PATH", help="files or folders of plain prose, with no labels"
    )
    parser.add_argument("--validation", metavar="DATA", help="chooses the epoch (default: rows held out of --train)")
    parser.add_argument("--test", metavar="DATA", help="scored once, at the end")
    parser.add_argument("--output-dir", required=True, metavar="DIR", help="the model's folder")
    for key, metavar in _SHORTCUTS.items():
        parser.add_argument("--" + key.replace("_", "-"), metavar=metavar, help=f"the same as --set {key}={metavar}")
    parser.add_argument("--revision", metavar="REF", help="the same as --set encoder_revision=REF")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="change a key of the recipe")
    parser.add_argument("--from", dest="start_from", metavar="MODEL", help="go on training this model")
    parser.add_argument("--resume", action="store_true", help="go on from the last checkpoint in DIR")
    parser.add_argument("--overwrite", action="store_true", help="replace the model or the unfinished run in DIR")
    parser.add_argument(
        "--report-to", action="append", default=[], metavar="NAME", help="a tracker, such as tensorboard"
    )
    parser.add_argument("--push-to-hub", metavar="REPO", help="publish the model when it is trained")
    parser.add_argument("--private", action="store_true", help="make that repository private")
    parser.add_argument("--json", action="store_true", help="print the scores as one JSON object")
    add_data_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from ..recipes import load_recipe
    from ..training.inputs import starting_recipe
    from ..training.run import train

    changes: dict[str, Any] = parse_assignments(arguments.set)
    changes |= {key: getattr(arguments, key) for key in _SHORTCUTS if getattr(arguments, key) is not None}
    changes |= {"encoder_revision": arguments.revision} if arguments.revision else {}
    if arguments.start_from and changes.keys() & {"encoder", "encoder_revision"}:
        raise DiffNetError("--from brings its own encoder. Leave out --encoder and --revision.")
    if arguments.private and not arguments.push_to_hub:
        raise DiffNetError("--private goes with --push-to-hub.")
    scores = train(
        load_recipe(arguments.recipe or starting_recipe(arguments.start_from), **changes),
        train=arguments.train,
        text=arguments.text,
        validation=arguments.validation,
        test=arguments.test,
        output_dir=arguments.output_dir,
        start_from=arguments.start_from,
        resume=arguments.resume,
        overwrite=arguments.overwrite,
        report_to=arguments.report_to,
        push_to_hub=arguments.push_to_hub,
        private=arguments.private,
        options=read_options(arguments),
    )
    from accelerate import PartialState

    if not PartialState().is_main_process:
        return
    if arguments.json:
        print(json.dumps(scores))
        return
    for split in ("validation", "test"):
        if scores[split]:
            print(f"{split.capitalize()}: {describe_accuracy(scores[split])}")
    if found := scores.get("held_out", {}).get("passages_beats_later"):
        print(f"Held-out text: the next words beat a later passage in {found['share']:.1%} of {found['n']:,} places.")
    print(f"The model is in {arguments.output_dir}")
