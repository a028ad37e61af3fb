"""Finds the command, runs it, and turns a user's mistake into a message and status 2."""

import argparse
import errno
import logging
import os
import signal
import sys
import tempfile
import threading
import traceback
import warnings
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from importlib import import_module

from .. import __version__
from ..errors import DiffNetError
from .process import outliving_readers, tune_process

COMMANDS = {
    "train": "Train a system from a recipe",
    "evaluate": "Measure accuracy, with its 95% interval",
    "compare": "Rank several models on one data set",
    "predict": "Pick the ending of one story, or of each story in a file",
    "check": "Find where a whole story contradicts itself, repeats itself or loses its way",
    "explain": "Show which sentences and words decided a prediction",
    "serve": "Answer over HTTP, with a page for trying the model",
    "audit": "Check whether a data set or a model needs the story",
    "data": "Show or export data as it is read",
    "export": "Write a model as ONNX",
    "push": "Publish a model folder on the Hugging Face Hub",
    "reproduce": "Put the papers' figures beside ours",
}
# Their work is what they write, and goes on if the reader of their messages leaves.
_WRITERS = ("train", "export", "push", "reproduce")


def build_parser(command: str | None = None) -> argparse.ArgumentParser:
    """The parser, with the options of `command` alone, so that no other command's module is imported."""
    parser = argparse.ArgumentParser(prog="hf-diffnet", description="Pick the right ending of a story.")
    parser.add_argument("--version", action="version", version=f"hf-diffnet {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = commands.add_parser(name, help=summary.replace("%", "%%"), description=summary + ".")
        if name == command:
            module = import_module(f".{name}", __package__)
            module.add_arguments(subparser)
            subparser.set_defaults(run=module.run)
    return parser


def _stop(number: int, _frame: object) -> None:
    raise SystemExit(128 + number)  # unwinds, so that temporary files are removed


def _show_messages() -> None:
    logger = logging.getLogger("hf_diffnet")
    logger.handlers = [logging.StreamHandler(sys.stderr)]
    logger.setLevel(logging.INFO)
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    if hasattr(sys.stdout, "reconfigure"):  # a story must not fail on a terminal that lacks its script
        sys.stdout.reconfigure(errors="backslashreplace")


def run_guarded(action: Callable[[], int | None]) -> int:
    """Run a command, and give its exit status: the one that it returns, or 2 for an error."""
    _show_messages()
    # Only the main thread may handle signals, and a TPU's launcher runs the command in another.
    in_main_thread = threading.current_thread() is threading.main_thread()
    previous = signal.signal(signal.SIGTERM, _stop) if in_main_thread else None
    status = None
    try:
        status = action()
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has what it wanted
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (DiffNetError, OSError) as error:
        unnamed = isinstance(error, OSError) and error.errno == errno.ENOSPC and not error.filename
        place = f", for standard output or a temporary file in {tempfile.gettempdir()}" if unnamed else ""
        print(f"Error: {error}{place}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    except Exception:  # Python's own status for it, 1, would pass for a finding of --fail-on
        traceback.print_exc()
        return 2
    finally:
        if in_main_thread:
            signal.signal(signal.SIGTERM, previous)
    return status or 0


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    tune_process(trains=words[:1] in (["train"], ["reproduce"]))
    arguments = build_parser(words[0] if words else None).parse_args(words)
    with outliving_readers() if arguments.command in _WRITERS else nullcontext():
        return run_guarded(lambda: arguments.run(arguments))
