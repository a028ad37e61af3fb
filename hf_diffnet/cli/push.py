"""`hf-diffnet push`."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="the model's folder")
    parser.add_argument("repo", metavar="REPO", help="such as YOUR_NAME/YOUR_MODEL")
    parser.add_argument("--private", action="store_true", help="make the repository private")


def run(arguments: argparse.Namespace) -> None:
    from ..hub.publishing import push

    print(push(arguments.model, arguments.repo, private=arguments.private))
