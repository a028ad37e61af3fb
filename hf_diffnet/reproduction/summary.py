"""From the records of runs to a table: the published figure, our mean and spread, and the paired comparison."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..analysis.probes import FULL, probe_title
from ..statistics import compare, correct_together, wilson_interval
from ..systems.ensemble import vote
from .records import ENTIRE_STORY, RunRecord, earned, first_stories, right_probabilities
from .tables import CAPTIONS, PROBES, PUBLISHED_PROBES, ROWS, TABLES

# From a row's name and a probe, the records of its seeds.
Records = Callable[[str, str], Sequence[RunRecord]]
Line = dict[str, Any]


def _credits(name: str, probe: str, records: Records) -> np.ndarray | None:
    """(seeds, stories), or None for a row that hasn't been run."""
    members = ROWS[name].ensemble_of
    runs = np.array([right_probabilities(record) for record in records(members or name, probe)])
    if len(runs) < (2 if members else 1):
        return None
    return earned(np.array([[vote([[p, 1 - p] for p in story])[0] for story in runs.T]]).round(9) if members else runs)


def _changes(probed: Sequence[RunRecord], whole: Sequence[RunRecord]) -> list[np.ndarray]:
    """What a probe did to each story's credit, for each seed that has been scored both with and without it."""
    before, after = ({r["identity"]["seed"]: right_probabilities(r) for r in side} for side in (whole, probed))
    before |= {r["identity"]["seed"]: right_probabilities(r, ENTIRE_STORY) for r in probed if ENTIRE_STORY in r}
    return [earned(after[seed]) - earned(before[seed]) for seed in after if seed in before]


def _line(name: str, probe: str, published: float | None, against: str | None, records: Records) -> Line:
    line: Line = {"row": name, "published": published, "seeds": len(records(ROWS[name].ensemble_of or name, probe))}
    if (own := _credits(name, probe, records)) is None:
        return line | {"mean": None}
    means = own.mean(1)
    low, high = wilson_interval(float(own.mean(0).sum()), own.shape[1])
    line |= {"mean": float(means.mean()), "ci_low": low, "ci_high": high}
    line["spread"] = float(means.std(ddof=1)) if len(means) > 1 else None
    if probe != FULL:
        if changes := _changes(records(name, probe), records(name, FULL)):
            line |= {"comparison": compare(changes, np.zeros(own.shape[1])), "against": probe_title(FULL).lower()}
    elif against and (other := _credits(against, FULL, records)) is not None:
        line |= {"comparison": compare(own, other), "against": against}
    return line


def _probe_lines(name: str, records: Records) -> list[Line]:
    """Where the probes scored only the first stories, the entire story gets a second line, on those."""
    published = PUBLISHED_PROBES.get(name, {})
    stories = next((r["identity"].get("probe_stories") for probe in PROBES[1:] for r in records(name, probe)), None)

    def line(probe: str, first: int | None) -> Line:
        found = _line(
            name, probe, published.get(probe), None, lambda *run: [first_stories(r, first) for r in records(*run)]
        )
        title = f"{ROWS[name].title}: {probe_title(probe).lower()}" + (f" ({first:,} stories)" if first else "")
        return found | {"probe": probe, "title": title} | ({"stories": first} if first else {})

    probes = (PROBES if stories else PROBES[1:]) if any(records(name, probe) for probe in PROBES) else ()
    return [line(FULL, None), *(line(probe, stories) for probe in probes)]


def summarise_table(table: str, names: Sequence[str], records: Records, retrained: bool = False) -> dict[str, Any]:
    lines: list[Line] = []
    caption = CAPTIONS[table]
    for name in names:
        row = ROWS[name]
        if table == "probes":
            lines += _probe_lines(name, records)
        else:
            lines.append(_line(name, FULL, TABLES[table][name], row.against, records) | {"title": row.title})
    compared = [line for line in lines if "comparison" in line]
    for line, comparison in zip(compared, correct_together([line["comparison"] for line in compared]), strict=True):
        line["comparison"] = comparison
    if table == "probes":
        caption += " Each probe retrains the model." if retrained else " The models are not retrained."
    return {"table": table, "caption": caption, "rows": lines}


def describe_difference(comparison: Mapping[str, Any]) -> str:
    return "{:+.1f} ({:+.1f} to {:+.1f})".format(*(100 * comparison[k] for k in ("difference", "ci_low", "ci_high")))


def _cells(line: Mapping[str, Any]) -> list[str]:
    published = "" if line["published"] is None else f"{line['published']:.2f}".removesuffix("0")
    if line["mean"] is None:
        return [line["title"], line["row"], published, "not run", "", "", ""]
    ours = f"{100 * line['mean']:.1f}" + ("" if line["spread"] is None else f" ± {100 * line['spread']:.1f}")
    difference = verdict = ""
    if found := line.get("comparison"):
        difference = describe_difference(found)
        verdict = f"{found['verdict']} against {line['against']}"
    return [line["title"], line["row"], published, ours, str(line["seeds"]), difference, verdict]


def to_markdown(summary: Mapping[str, Any]) -> str:
    header = ["System", "Row", "Published", "Ours", "Seeds", "Difference (95%)", "Verdict"]
    lines = [header, *map(_cells, summary["rows"])]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    table = ["| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines]
    return "\n".join([summary["caption"], "", *table])
