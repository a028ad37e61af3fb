"""The docs' tables of what the audit finds, and of how often it is right."""

from typing import Any

from result_files import read, table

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
SHOWN_RULES = {"first": "First", "longest": "Longest", "most_shared_words": "Most shared words"}
CUES = {"word": "A word in the right ending", "position": "The answer is third", "shortest": "The answer is shortest"}


def _starred(result: dict[str, Any]) -> str:
    return f"{100 * result['accuracy']:.1f}" + ("\\*" if result["found"] else "")


def _classifier(train: str | None) -> str:
    return f"Trained on {train}" if train else "Cross-validated"


def _rate(case: dict[str, Any]) -> str:
    return f"{case['count']} of {case['trials']} ({100 * case['ci_low']:.0f} to {case['ci_high']:.0%})"


def audit_findings() -> str:
    lines = [
        [
            found["data"],
            _classifier(found["train"]),
            f"{_starred(alone := found['ending_only'])} ({100 * alone['ci_low']:.1f} to {100 * alone['ci_high']:.1f})",
            *(_starred(found["rules"][name]) for name in SHOWN_RULES),
            f"{found['features_found']:,} of {found['features_tried']:,}",
            f"{found['overlap']:,} of {found['n']:,}" if found["train"] else "",
        ]
        for found in read("audit/findings.json")["audits"]
    ]
    header = ["Data", "Classifier", "Endings alone (95% interval)", *SHOWN_RULES.values(), "Features beyond chance"]
    return table([*header, "Rows seen in training"], lines)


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


BLOCKS = (audit_findings, audit_features, audit_hard_rows, audit_false_alarms, audit_power)
