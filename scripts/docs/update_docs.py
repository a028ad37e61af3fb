"""Rewrite model_cards/, the plot, and each `<!-- generated: NAME -->` block of the README and docs/, from results/.

`--check` only compares.
"""

import re
import sys
from typing import Any

import accuracy_tables
import speed_tables
from plot_recipes import plot
from result_files import ROOT, minutes, records

from hf_diffnet.files import write_text
from hf_diffnet.hub.card import model_card
from hf_diffnet.recipes import recipe_names
from hf_diffnet.recipes.keys import LSTM
from hf_diffnet.reproduction.records import RunRecord
from hf_diffnet.reproduction.tables import ROWS

BLOCK = re.compile(r"(<!-- generated: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)


def accuracy_against_time() -> str:
    return plot(
        {
            name: (timed, [100 * run["test"]["accuracy"] for run in records("recipes", name)])
            for name in recipe_names()
            if (timed := minutes(name))
        }
    )


def card(name: str, run: RunRecord) -> str:
    if source := ROWS[name].language_model_of:  # the run names that row's folder, which no reader has
        (trained_lstm, *_) = records("uw", source)
        run = run | {"recipe": run["recipe"] | {"language_model": LSTM}, "corpus": trained_lstm["corpus"]}
    return str(model_card(run))


def regenerate(text: str) -> str:
    makers: dict[str, Any] = {f.__name__: f for f in (*accuracy_tables.BLOCKS, *speed_tables.BLOCKS)}

    def block(found: re.Match[str]) -> str:
        name, *arguments = found[2].split()
        return f"{found[1]}{makers[name](*arguments)}\n{found[3]}"

    return BLOCK.sub(block, text)


if __name__ == "__main__":
    pages = {page: regenerate(page.read_text("utf-8")) for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
    for name in recipe_names():
        pages |= {ROOT / f"model_cards/{name}.md": card(name, run) for run in records("recipes", name)[:1]}
    pages[ROOT / "docs/images/recipes.svg"] = accuracy_against_time()
    for page, new in pages.items():
        if not page.exists() or new != page.read_text("utf-8"):
            if "--check" in sys.argv:
                sys.exit(f"{page.name} is behind results/. Run `make docs`.")
            write_text(page, new)
