"""Rewrite model_cards/, the plot, and each `<!-- generated: NAME ARGUMENTS -->` block of the README and docs/.

NAME is a function in the `BLOCKS` of any module in this folder.
"""

import argparse
import re
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from plot_recipes import plot
from ranker_tables import builtin_card
from result_files import ROOT, minutes, records

from hf_diffnet.files import write_text
from hf_diffnet.recipes import keys_of, load_recipe, recipe_names
from hf_diffnet.recipes.keys import LSTM
from hf_diffnet.reproduction.records import RunRecord
from hf_diffnet.reproduction.tables import ROWS
from hf_diffnet.storage.card import model_card

BLOCK = re.compile(r"(<!-- generated: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)
MEASURED = [name for name in recipe_names() if name in ROWS]


def accuracy_against_time() -> str:
    return plot(
        {
            name: (timed, [100 * run["test"]["accuracy"] for run in records("recipes", name)])
            for name in MEASURED
            if (timed := minutes(name))
        }
    )


def card(name: str, run: RunRecord) -> str:
    if source := ROWS[name].language_model_of:  # the run names that row's folder, which no reader has
        (trained_lstm, *_) = records("uw", source)
        run = run | {"recipe": run["recipe"] | {"language_model": LSTM}, "corpus": trained_lstm["corpus"]}
    known = keys_of(load_recipe(name))  # a record keeps the keys of the release that made it
    return str(model_card(run | {"recipe": {key: value for key, value in run["recipe"].items() if key in known}}))


def block_makers() -> dict[str, Callable[..., str]]:
    makers: dict[str, Callable[..., str]] = {}
    for path in sorted(Path(__file__).parent.glob("*.py")):
        for maker in getattr(import_module(path.stem), "BLOCKS", ()):
            if (first := makers.setdefault(maker.__name__, maker)) is not maker:
                sys.exit(f"{first.__module__}.py and {path.name} both have a block `{maker.__name__}`. Rename one.")
    return makers


def regenerate(text: str) -> str:
    makers = block_makers()

    def block(found: re.Match[str]) -> str:
        name, *arguments = found[2].split()
        return f"{found[1]}{makers[name](*arguments)}\n{found[3]}"

    return BLOCK.sub(block, text)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", nargs="*", type=Path, help="only these pages")
    parser.add_argument("--check", action="store_true", help="only compare")
    options = parser.parse_args()
    chosen = options.pages or [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    pages = {page: regenerate(page.read_text("utf-8")) for page in chosen}
    if not options.pages:
        for name in MEASURED:
            pages |= {ROOT / f"model_cards/{name}.md": card(name, run) for run in records("recipes", name)[:1]}
        pages[ROOT / "hf_diffnet/builtin/ranker/README.md"] = builtin_card()
        pages[ROOT / "docs/images/recipes.svg"] = accuracy_against_time()
    stale = [page for page, new in pages.items() if not page.exists() or new != page.read_text("utf-8")]
    if stale and options.check:
        sys.exit(f"Behind results/ or the docstrings: {', '.join(page.name for page in stale)}. Run `make docs`.")
    for page in stale:
        write_text(page, pages[page])
