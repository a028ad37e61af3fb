"""Figures as the commands print them."""

from collections.abc import Mapping
from typing import Any


def describe_accuracy(result: Mapping[str, Any]) -> str:
    notes = [
        f"{result[key]:,} {words}"
        for key, words in (("ties", "tied"), ("seen_in_training", "seen in training"))
        if result[key]
    ]
    return (
        f"{result['accuracy']:.1%} of {result['n']:,} stories "
        f"(95% interval {result['ci_low']:.1%} to {result['ci_high']:.1%})" + "".join(f", {note}" for note in notes)
    )
