"""The docs' tables of what the audit finds, and of how often it is right."""

from typing import Any

from result_files import read, table
from speed_tables import processor

NAMES = {"socialiqa": "Social IQa", "ecare": "e-CARE", "piqa": "PIQA", "codah": "CODAH", "hellaswag": "HellaSwag"}
# Chizhov et al. (2025): the accuracy with and without the context, and the share of rows with the same pick.
PUBLISHED = {
    "pythia-1b": (45.3, 37.1, 70.9),
    "llama-3.2-1b": (62.1, 46.9, 68.9),
    "qwen2.5-32b-instruct": (83.6, 61.3, 71.5),
}


def audit_findings() -> str:
    def line(found: dict[str, Any]) -> list[str]:
        rules = [f"`{name}`" for name, rule in found["rules"].items() if rule["found"]]
        return [
            NAMES.get(found["data"], found["data"]) + f", trained on {found['train']}" * bool(found["train"]),
            f"{found['ending_only_accuracy']:.1%}"
            + "\\*" * found["ending_only"]["found"]
            + f" ({found['chance']:.0%})",
            ", ".join(rules) or "None",
        ]

    *cloze, later = read("audit/findings.json")["audits"]
    lines = table(
        ["Data", "Endings alone (chance)", "Rules beyond chance"],
        map(line, cloze + read("audit/public.json")["audits"]),
    )
    return f"{lines}\n\nOf the {later['n']:,} rows of {later['data']}, {later['overlap']:,} are in {later['train']}."


def audit_hard_rows() -> str:
    found = read("audit/hard_rows.json")["sets"][0]
    fresh = [one["found_nothing"] for one in found["fresh_audits"]]
    return (
        f"Of {found['data']}'s {found['rows']:,} rows, {found['hard_rows']['n']:,} are hard. "
        f"With new seeds, {sum(fresh)} of {len(fresh)} audits found no cue in them."
    )


def _count(cases: list[dict[str, Any]]) -> str:
    return f"{sum(case['count'] for case in cases):,} of {sum(case['trials'] for case in cases):,}"


def audit_error_rates() -> str:
    alarms, power = read("audit/false_alarms.json"), read("audit/power.json")["cases"]
    independent = [case for case in alarms["cases"] if case["design"] == "independent"]
    others = [case for case in alarms["cases"] if case not in independent]
    words = " and ".join(
        f"{_count([case for case in power if (case['cue'], case['share_of_rows']) == ('word', share)])} times at "
        f"{share:.0%} of rows"
        for share in sorted({case["share_of_rows"] for case in power if case["cue"] == "word"})
    )
    return (
        f"On sets of {alarms['rows']} rows with endings dealt at random, {_count(independent)} audits raised a false "
        f"alarm, and {_count(others)} where rows shared endings. A planted word was named {words}."
    )


def without_story() -> str:
    gaps = []
    for name, published in PUBLISHED.items():
        probes = read("audit/without_story.json")["models"][name]
        ours = (probes["full"]["accuracy"], probes["no_story"]["accuracy"], probes["no_story"]["same_pick"])
        gaps += [abs(100 * own - theirs) for own, theirs in zip(ours, published, strict=True)]
    return (
        f"On {len(PUBLISHED)} models' HellaSwag scores with and without the story, our figures are within "
        f"{max(gaps):.2f} points of those of Chizhov et al. (2025)."
    )


def near_copies() -> str:
    found = read("audit/near.json")
    planted = [{"count": own["found"], "trials": own["copies"]} for own in found["sets"].values()]
    stories = found["stories"]
    return (
        f"The search found {_count(planted)} rows with one word changed or added, and {stories['found']:,} of "
        f"{stories['n']:,} stories with a word added and other endings."
    )


def audit_speed() -> str:
    found, earlier = (read(f"audit/speed/{name}.json") for name in ("current", "f20ded3"))
    return (
        f"Auditing {found['settings']['rows']:,} HellaSwag rows with stored predictions takes {found['seconds']:.0f} "
        f"seconds and {found['peak_memory_gb']:.1f} GB on one core of an {found['hardware']['cpu']}. "
        f"Commit f20ded3 takes {earlier['seconds']:.0f} seconds there."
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
    *(audit_findings, audit_hard_rows, audit_error_rates, audit_speed),
    *(without_story, near_copies, harness),
)
