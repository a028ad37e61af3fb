"""The docs' figures of `check`."""

from typing import Any

from ranker_tables import share_cell
from result_files import read, table
from speed_tables import processor

SCORERS = {"check": "`check`'s score", "gpt2": "GPT-2's perplexity, negated", "length": "Length alone"}
# Guan et al. (2021) and Wang et al. (2023), on all 1,000 stories of each set.
PUBLISHED = [["UNION, as published", "0.41", "0.33"], ["ChatGPT, as published", "0.44", "0.20"]]
SHARES = {
    "slips among_first_three": "A chapter's planted slip is among the first three findings",
    "slips names_the_fact": "If found as a conflict, it names the right earlier sentence",
    "slips has_other_finding": "The chapter gets some other finding",
    "snac conflict_precision": "SNaC's contradictions: precision",
    "snac conflict_recall": "SNaC's contradictions: recall",
    "snac repeat_precision": "SNaC's repetitions: precision",
    "snac repeat_recall": "SNaC's repetitions: recall",
}


def _figures(name: str) -> Any:
    return read(f"check/{name}.json")["figures"]


def check_ratings() -> str:
    found, sets = _figures("openmeva"), {"roc": "ROC", "wp": "WritingPrompts"}
    lines = [
        [title, *("{r:.2f} ({interval[0]:.2f} to {interval[1]:.2f})".format(**found[f"{name}_{key}"]) for name in sets)]
        for key, title in SCORERS.items()
    ]
    header = [f"{title}, {found[f'{name}_check']['n']} stories" for name, title in sets.items()]
    return table(["Pearson's correlation", *header], lines + PUBLISHED)


def check_findings() -> str:
    found = {title: _figures(name.split()[0]).get(name.split()[1]) for name, title in SHARES.items()}
    return table(
        ["%", "Of", "`check`"], ([title, str(own["n"] if own else 0), share_cell(own)] for title, own in found.items())
    )


def check_books() -> str:
    timed = read("check/books.json")
    form = "{words:,}|{in_1000_words:.1f} ({interval[0]:.1f} to {interval[1]:.1f})|{seconds:.0f}|{peak_memory_gb:.1f}"
    lines = (form.format(**run).split("|") for run in timed["figures"]["runs"])
    header = ["Words of published books", "Findings in 1,000 words", "Seconds", "Peak GB"]
    return f"{table(header, lines)}\n\nThat is in fp32, on two cores of an {processor(timed['hardware'])}."


BLOCKS = (check_ratings, check_findings, check_books)
