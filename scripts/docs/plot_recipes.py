"""The README's plot of accuracy against training time."""

import io
from collections.abc import Mapping, Sequence
from statistics import mean, stdev
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from hf_diffnet.reproduction.tables import TABLES

PUBLISHED: dict[str, Any] = {
    "TransBERT (Li et al. 2019)": 91.8,
    "BERT-large and Diff-Net (Cui et al. 2020)": TABLES["overall"]["bert-large"],
    "BiLSTM Diff-Net (Cui et al. 2020)": TABLES["overall"]["bilstm"],
    "Style and LSTM (Schwartz et al. 2017)": TABLES["overall"]["style-lm"],
}
_TICKS = [0.1, 0.3, 1, 3, 10, 30, 100]


def plot(recipes: Mapping[str, tuple[float, Sequence[float]]]) -> str:
    """An SVG, from each recipe's minutes and its seeds' accuracies in percent."""
    # Text stays text and ids are fixed, so that the same figures give the same file on every machine.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "hf-diffnet"}):
        figure = Figure(figsize=(7, 4))
        axes = figure.add_axes((0.09, 0.13, 0.88, 0.84))
        for title, accuracy in PUBLISHED.items():
            axes.axhline(accuracy, color="0.6", linestyle="--", linewidth=0.8)
            axes.annotate(
                f"{title}: {accuracy}", (_TICKS[0], accuracy), (4, 2), textcoords="offset points", color="0.35", size=8
            )
        for name, (minutes, accuracies) in recipes.items():
            point, spread = (minutes, mean(accuracies)), stdev(accuracies) if len(accuracies) > 1 else None
            axes.errorbar(*point, yerr=spread, fmt="o", color="#0b5cad", capsize=3)
            side, offset = ("right", (-8, -6)) if minutes > _TICKS[-2] else ("left", (8, -1))
            axes.annotate(name, point, offset, textcoords="offset points", ha=side, color="#0b5cad", weight="bold")
        axes.set(xscale="log", xlim=(_TICKS[0], 1.3 * _TICKS[-1]), ylim=(68, 99))
        axes.set(xlabel="Minutes to train on two CPU cores", ylabel="Accuracy on v1.0 test, %")
        axes.set_xticks(_TICKS, list(map(str, _TICKS)))
        axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
        text = io.StringIO()
        figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
    return text.getvalue()
