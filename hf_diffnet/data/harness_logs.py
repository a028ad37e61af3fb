"""The lines that lm-evaluation-harness writes with `--log_samples`, which hold both a row and a model's scores."""

from collections.abc import Mapping
from os.path import commonprefix
from typing import Any

from .examples import LETTERS
from .layouts import ID_NAMES
from .problems import RowError

Line = Mapping[str, Any]
NO_CHOICES = "this line of a harness log scores no choices. Only a task of the type multiple_choice can be read."


def is_log(values: Line) -> bool:
    return {"doc_id", "doc", "arguments", "filtered_resps"} <= values.keys()


def _requests(line: Line) -> list[tuple[str, str]]:
    """Each choice's context and continuation. Older releases write them as lists."""
    given = line["arguments"]
    try:
        pairs = [(r["arg_0"], r["arg_1"]) for r in given.values()] if isinstance(given, Mapping) else given
        requests = [(context + "", continuation + "") for context, continuation in pairs]
    except (KeyError, TypeError, ValueError):
        raise RowError(NO_CHOICES) from None
    if len(requests) < 2:
        raise RowError(NO_CHOICES)
    half = len(requests) // 2  # for acc_mutual_info, each choice is scored again with no context
    return requests[:half] if requests[half:] == [("", text) for _, text in requests[:half]] and half > 1 else requests


def as_row(line: Line) -> dict[str, Any]:
    """The row as the model saw it. Where the model chose among letters, the choices' texts stand for those."""
    requests, doc = _requests(line), line["doc"] if isinstance(line["doc"], Mapping) else {}
    story = commonprefix([context for context, _ in requests])
    if any(context != story for context, _ in requests):  # as in WinoGrande, the contexts hold what differs
        story = story[: story.rfind(" ") + 1]
    endings = [(context[len(story) :] + text).strip() for context, text in requests]
    choices = doc.get("choices", doc.get("options"))
    choices = choices.get("text") if isinstance(choices, Mapping) else choices
    target = line.get("target")
    if isinstance(target, str) and target.strip() in endings and not target.strip().isdecimal():
        target = endings.index(target.strip())
    lettered = tuple(ending.strip("()") for ending in endings) == LETTERS[: len(endings)]
    if lettered and isinstance(choices, list) and len(choices) == len(endings):
        endings = choices
    identifier = next((doc[name] for name in ID_NAMES if name in doc), line["doc_id"])
    return {"id": identifier, "story": [story] if story.strip() else [], "endings": endings, "label": target}


def log_likelihoods(line: Line, scoring: str) -> list[float]:
    """What the harness compares for `acc` (sum), `acc_norm` (per-char) or `acc_mutual_info` (pmi)."""
    requests = _requests(line)
    try:
        values = [float(response[0]) for response in line["filtered_resps"]]
    except (IndexError, KeyError, TypeError, ValueError):
        raise RowError("expected a log-likelihood for each choice.", "filtered_resps") from None
    given, alone = values[: len(requests)], values[len(requests) :]
    if scoring == "per-char":
        return [value / (len(text.removeprefix(" ")) or 1) for value, (_, text) in zip(given, requests, strict=False)]
    if scoring == "pmi" and len(alone) == len(given):
        return [value - other for value, other in zip(given, alone, strict=True)]
    if scoring != "sum":
        raise RowError(f"the log doesn't hold what --scoring {scoring} needs. Use sum or per-char.")
    return given
