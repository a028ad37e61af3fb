"""The docs' tables of what the audit finds, and of how often it is right."""

from typing import Any

from ranker_tables import BENCHMARKS
from result_files import over_seeds, read, table
from speed_tables import processor

# Features of v1.0 test that the page shows, and what it calls them.
SHOWN_FEATURES = {
    "START NNP": "A name comes first (`START NNP`)",
    "hated": '"hated"',
    "never": '"never"',
    "decided": '"decided"',
    "JJ": "An adjective (`JJ`)",
    "!": '"!"',
    "and": '"and"',
}
NAMES = BENCHMARKS | {"hellaswag": "HellaSwag"}
# Chizhov et al. (2025): the accuracy with and without the context, and the share of rows with the same pick.
PUBLISHED = {
    "pythia-1b": (45.3, 37.1, 70.9),
    "llama-3.2-1b": (62.1, 46.9, 68.9),
    "qwen2.5-32b-instruct": (83.6, 61.3, 71.5),
}
CUES = {"word": "A word in the right ending", "position": "The answer is third", "shortest": "The answer is shortest"}


def _starred(result: dict[str, Any]) -> str:
    return f"{100 * result['accuracy']:.1f}" + ("\\*" if result["found"] else "")


def _classifier(train: str | None) -> str:
    return f"Trained on {train}" if train else "Cross-validated"


def _rate(case: dict[str, Any]) -> str:
    return f"{case['count']} of {case['trials']} ({100 * case['ci_low']:.0f} to {case['ci_high']:.0%})"


def audit_findings() -> str:
    def line(found: dict[str, Any]) -> list[str]:
        alone, repeats = found["ending_only"], found["repeats"]
        rules = [f"`{name}` {100 * rule['accuracy']:.1f}" for name, rule in found["rules"].items() if rule["found"]]
        return [
            NAMES.get(found["data"], found["data"]) + f", trained on {found['train']}" * bool(found["train"]),
            f"{found['n']:,}",
            f"{100 * found['chance']:.0f}",
            f"{_starred(alone)} ({100 * alone['ci_low']:.1f} to {100 * alone['ci_high']:.1f})",
            ", ".join(rules) or "None",
            f"{found['features_found']:,} of {found['features_tried']:,}",
            f"{repeats['same_row']}, {repeats['near']}, {repeats['conflicting_answer']}",
            f"{found['overlap']:,}" if found["train"] else "",
        ]

    header = ["Data", "Rows", "Chance", "Endings alone (95% interval)", "Rules beyond chance", "Features beyond chance"]
    audits = read("audit/findings.json")["audits"] + read("audit/public.json")["audits"]
    return table([*header, "Copies, near copies, conflicts", "Rows seen in training"], map(line, audits))


def audit_features() -> str:
    found = {feature["feature"]: feature for feature in read("audit/findings.json")["audits"][0]["features"]}
    lines = [
        [title, f"{found[name]['in_right']:.1%}", f"{found[name]['in_wrong']:.1%}"]
        for name, title in SHOWN_FEATURES.items()
    ]
    return table(["Feature of v1.0 test", "In right endings", "In wrong endings"], lines)


def audit_hard_rows() -> str:
    lines = []
    for found in read("audit/hard_rows.json")["sets"]:
        fresh = found["fresh_audits"]
        accuracies = [100 * one["ending_only_accuracy"] for one in fresh]
        lines.append(
            [
                found["data"],
                _classifier(found["train"]),
                f"{found['hard_rows']['n']:,} of {found['rows']:,}",
                f"{sum(one['found_nothing'] for one in fresh)} of {len(fresh)}",
                f"{min(accuracies):.1f} to {max(accuracies):.1f}",
            ]
        )
    return table(["Data", "Classifier", "Hard rows", "Fresh audits that found nothing", "Their endings alone"], lines)


def _by_design(corner: str, cells: dict[tuple[str, str], str]) -> str:
    titles, designs = (list(dict.fromkeys(keys)) for keys in zip(*cells, strict=True))
    lines = [[title, *(cells[title, design] for design in designs)] for title in titles]
    return table([corner, *(design.capitalize() for design in designs)], lines)


def audit_false_alarms() -> str:
    cells = {
        (f"{case['endings']} endings" + ", with `--train`" * case["trained"], case["design"]): _rate(case)
        for case in read("audit/false_alarms.json")["cases"]
    }
    return _by_design("False alarms", cells)


def audit_power() -> str:
    cells = {
        (f"{CUES[case['cue']]}, in {case['share_of_rows']:.0%} of rows", case["design"]): _rate(case)
        for case in read("audit/power.json")["cases"]
    }
    return _by_design("Planted cue", cells)


def without_story() -> str:
    lines = []
    for name, published in PUBLISHED.items():
        probes = read("audit/without_story.json")["models"][name]
        ours = (probes["full"]["accuracy"], probes["no_story"]["accuracy"], probes["no_story"]["same_pick"])
        lines.append([name, *(f"{100 * own:.2f} ({theirs})" for own, theirs in zip(ours, published, strict=True))])
    return table(["Model", "With the story", "Without it", "Same pick"], lines)


def suspect_labels() -> str:
    found = read("audit/suspect_labels.json")
    shares, count = found["share_of_top_suspects"], found["flipped"]
    return (
        f"With {count} answers of v1.0 test flipped, which is 5%, {over_seeds(shares)}% of `{found['model']}`'s top "
        f"{count} suspects are flipped ones. That is the mean and standard deviation over {len(shares)} draws."
    )


def near_copies() -> str:
    found = read("audit/near.json")
    lines = [
        [NAMES.get(name, name), f"{own['found']} of {own['copies']}", f"{own['real_rows_flagged'] / own['rows']:.2%}"]
        for name, own in found["sets"].items()
    ]
    times = " and ".join(f"{s} s for {int(rows):,}" for rows, s in found["processor_seconds"].items())
    caption = f"\n\nThe search takes {times} rows of HellaSwag's size, in processor time."
    return table(["Data", "Planted copies found", "Other rows flagged"], lines) + caption


def audit_scale() -> str:
    found = read("audit/scale.json")
    return (
        f"`audit --clean` on {found['n']:,} rows of HellaSwag's size, with {found['characters']:,} characters of "
        f"endings, peaks at {found['peak_memory_gb']:.1f} GB. It takes {found['processor_seconds'] / 60:.0f} minutes "
        f"of processor time on an {found['hardware']['cpu']}."
    )


def harness() -> str:
    found = read("harness.json")
    lines = []
    for name, own in found["sets"].items():
        theirs, ours = (min(run[key] for run in own["runs"]) for key in ("seconds", "our_seconds"))
        picks = [f"{picks['same_picks']} of {own['n']}" for picks in own["picks"].values()]
        lines.append(
            [name, *picks, f"{own['largest_difference']:.5f}", f"{theirs:.1f}", f"{ours:.1f} ({theirs / ours:.2f}×)"]
        )
    header = ["Data", "Same pick as `acc`", "As `acc_norm`", "Largest gap in log-likelihood", "Its seconds", "Ours"]
    caption = f"\n\nThat is lm-eval {own['runs'][0]['lm_eval']}, on two cores of an {processor(found['hardware'])}."
    return table(header, lines) + caption


BLOCKS = (
    *(audit_findings, audit_features, audit_hard_rows, audit_false_alarms, audit_power),
    *(without_story, suspect_labels, near_copies, audit_scale, harness),
)
