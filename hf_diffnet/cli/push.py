"""`hf-diffnet push`."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="the model's folder, or builtin:ranker")
    parser.add_argument("repo", metavar="REPO", help="such as YOUR_NAME/YOUR_MODEL")
    parser.add_argument("--private", action="store_true", help="make the repository private")
    parser.add_argument("--revision", metavar="BRANCH", help="commit to this branch, which is created if need be")
    parser.add_argument("--overwrite", action="store_true", help="replace an edited card, or another kind of model")
    parser.add_argument(
        "--keep-card", action="store_true", help="keep an edited card that gives another model's scores"
    )


def run(arguments: argparse.Namespace) -> None:
    from ..hub.publishing import push

    options = {key: getattr(arguments, key) for key in ("private", "revision", "overwrite", "keep_card")}
    print(push(arguments.model, arguments.repo, **options))
