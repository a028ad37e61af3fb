"""`hf-diffnet push`."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="the model's folder, or builtin:ranker")
    parser.add_argument("repo", metavar="REPO", help="such as YOUR_NAME/YOUR_MODEL")
    parser.add_argument("--private", action="store_true", help="make the repository private")
    parser.add_argument(
        "--public", action="store_true", help="allow a public repository for a model that lists words of your stories"
    )
    parser.add_argument(
        "--with-hashes", action="store_true", help="put hashes of your own training stories in a public repository"
    )
    parser.add_argument("--revision", metavar="BRANCH", help="commit to this branch, which is created if need be")
    parser.add_argument(
        "--overwrite", action="store_true", help="replace an edited card, or a model of another kind or origin"
    )
    parser.add_argument(
        "--keep-card", action="store_true", help="keep an edited card that gives another model's scores"
    )


def run(arguments: argparse.Namespace) -> None:
    from ..storage.publishing import push

    keys = ("private", "public", "with_hashes", "revision", "overwrite", "keep_card")
    print(push(arguments.model, arguments.repo, **{key: getattr(arguments, key) for key in keys}))
