"""An audit's findings in plain words. The terminal and the page show the same sections."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ..probes import FULL, MAX_POSITION, NO_STORY, WITHOUT
from ..report import Bar, Findings, Report, bar_lines, interval, on_one_line, paragraph, percent
from .cues import CROSS_VALIDATED, FOLDS, LAST, LATER_POSITION, MIN_STORIES, ORDINALS, RECURRING, is_position
from .endings import SAMPLE_CHARACTERS

LISTED_IDS = 5
# The size at which the audit's power was measured. With fewer rows, finding no cue says little.
ENOUGH_ROWS = 100
# Each rule's kind of finding, and its title.
RULES = {name: ("position", f"Always the {name} ending") for name in (*ORDINALS, LAST)} | {
    "longest": ("length", "The longest ending"),
    "shortest": ("length", "The shortest ending"),
    "most_shared_words": ("shared_words", "Most words shared with the story"),
    RECURRING: ("recurring", "The ending's record in other rows"),
}
GUESSED, REPEATED = "answers can be guessed", "the data has repeats"
LEAKED, ALIKE = "rows overlap training data", "some rows may be copies"
_HARD_ROWS = "or test on the rows that --hard-rows FILE writes."
_CLEAN = "--clean FILE writes the data without them."
_DOUBTFUL = "Read them, and remove those that are copies. --clean keeps them, since one sign can change an answer."
#: Each kind of finding, with its part of the verdict and its next step.
KINDS = {
    "position": (GUESSED, "--shuffle FILE writes the data with its endings in a random order."),
    "length": (GUESSED, f"Even out the endings' lengths, {_HARD_ROWS}"),
    "shared_words": (GUESSED, f"Let right and wrong endings use the story's words equally, {_HARD_ROWS}"),
    "recurring": (GUESSED, f"Give each row endings of its own, {_HARD_ROWS}"),
    "style": (GUESSED, f"Have right and wrong endings written in the same way, {_HARD_ROWS}"),
    "features": (GUESSED, f"Rewrite the endings that have them, {_HARD_ROWS}"),
    "conflicting_answer": (REPEATED, f"Correct the answers, or drop both rows: {_CLEAN}"),
    "same_row": (REPEATED, _CLEAN),
    "same_endings": (REPEATED, f"Replace one of the two endings, or drop the rows: {_CLEAN}"),
    "same_id": (REPEATED, "Give each row its own id, or name another column with --id-column."),
    "near": (ALIKE, _DOUBTFUL),
    "overlap": (LEAKED, _CLEAN),
    "near_overlap": (ALIKE, _DOUBTFUL),
    "seen_in_training": (LEAKED, "Measure it on rows that it hasn't seen. --train with --clean FILE writes those."),
}
ROW_TITLES = {
    "conflicting_answer": "Repeated rows with a different answer",
    "same_row": "Rows that repeat an earlier story and its endings",
    "same_endings": "Rows in which two endings are the same",
    "same_id": "Rows that repeat an earlier id",
    "near": "Rows that nearly repeat an earlier row, or its story",
    "overlap": "Rows that are also in the training data",
    "near_overlap": "Rows that nearly repeat a training row, or its story",
    "same_story": "Rows that repeat an earlier story",
    "endings": "Rows with an ending that recurs in another row",
    "similar_endings": "Rows in which two endings differ only in case, spacing or signs",
}
SUSPECT_WARNINGS = {
    "too_weak": "The model is too weak on this data to be trusted: most of these are likely its own mistakes.",
    "trained_on_it": "The model was trained on rows of this data, so it may have learnt their wrong answers too.",
    "no_scores": "The model is equally sure of each, so their order means nothing.",
}


@dataclass(frozen=True)
class Section:
    title: str
    paragraphs: Sequence[str]
    bars: Sequence[Bar] = ()
    features: Sequence[Findings] = ()
    mistakes: Sequence[Findings] = ()


def _count(number: int, noun: str = "row") -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _row_lines(findings: Findings) -> dict[str, str]:
    """For each kind of repeat or overlap that the data has, its number and its first ids."""
    ids = findings["repeats"] | {"overlap": findings["overlap_ids"], "near_overlap": findings["near_overlap_ids"]}
    named = f"{findings['id_column']} " if findings["id_column"] else "counting from 0, at "
    return {
        kind: f"{title}: {len(own):,} ({named}{', '.join(own[:LISTED_IDS])}{' and more' * (len(own) > LISTED_IDS)})."
        for kind, title in ROW_TITLES.items()
        if (own := ids[kind])
    }


def _rule(name: str) -> tuple[str, str]:
    return RULES.get(name) or ("position", f"Always ending {name.removeprefix(LATER_POSITION)}")


def _listed(findings: Findings) -> list[dict[str, str]]:
    """One finding for each kind that the audit found."""
    texts, chance = _row_lines(findings), f"where chance is {percent(findings['chance'], 0)}"
    # Where one rule wins, its opposites lose. The winner comes last, and stands for its kind.
    for name, rule in sorted(findings["rules"].items(), key=lambda item: item[1]["accuracy"]):
        if rule["found"]:
            kind, title = _rule(name)
            backwards = ", so avoiding its pick works" * (rule["accuracy"] < findings["chance"])
            texts[kind] = f'The rule "{title.lower()}" gets {percent(rule["accuracy"], 0)}, {chance}{backwards}.'
    if (style := findings["ending_only"])["found"]:
        texts["style"] = f"The style of the endings alone gives {percent(style['fair_accuracy'], 0)}, {chance}."
    if features := findings["features"]:
        strongest = ", ".join(f'"{feature["feature"]}"' for feature in features[:3])
        texts["features"] = f"Particular words or patterns mark right or wrong endings, above all {strongest}."
    if (model := findings["model"]) and (seen := model["seen_in_training"]):
        texts["seen_in_training"] = f"{model['name']} was trained on {seen:,} of these rows, which flatters it."
    return [
        {"kind": kind, "text": texts[kind], "next_step": step} for kind, (_, step) in KINDS.items() if kind in texts
    ]


def _verdict(findings: Findings) -> str:
    rows = _count(findings["n"])
    if faults := list(dict.fromkeys(KINDS[finding["kind"]][0] for finding in findings["findings"])):
        return f"{_count(len(findings['findings']), 'finding')} in {rows}: {', and '.join(faults)}."
    if findings["too_few_rows"]:
        return f"Too few rows to tell: the audit found nothing in {rows}."
    return f"The audit found nothing wrong in {rows}."


def _model_verdict(model: Findings) -> str:
    gets = f"The model {model['name']} gets {percent(model['accuracy'], 0)}"
    if not (blind := model["probes"].get(NO_STORY)):
        return (
            f"{gets}. Stored predictions can't be asked about a changed story. "
            "To see whether it reads the story, give those that it made with none as --without-story."
        )
    reading = {
        "worse": "It uses the story.",
        "better": "The story misleads it.",
        "inconclusive": "These rows don't show that it needs the story.",
    }[blind["change"]["verdict"]]
    return (
        f"{gets} with the story and {percent(blind['accuracy'], 0)} without it, "
        f"and picks the same ending both times in {percent(blind['same_pick'], 0)} of the rows. {reading}"
    )


def _notes(findings: Findings) -> list[str]:
    lines = [_model_verdict(findings["model"])] if findings["model"] else []
    if findings["too_few_rows"]:
        lines.append(
            f"With under {ENOUGH_ROWS} different rows or {MIN_STORIES} stories, only a very strong cue can show. "
            "Add rows to rule out others."
        )
    if findings["answers_come_first"]:
        lines.append("One column holds every right ending, so position is not counted as a cue.")
    return lines


def _shortcut_bar(title: str, result: Findings, chance: float) -> Bar:
    side = "above chance" if result["accuracy"] > chance else "below chance, so avoiding its pick works"
    note = side if result["found"] else "could be chance"
    if result.get("method") == CROSS_VALIDATED and result["ci_high"] < chance:
        note = "no cue: in cross-validation, only a figure above chance is one"
    if result.get("fair_accuracy", result["accuracy"]) != result["accuracy"]:
        side = "above chance" if result["found"] else "could be chance"
        note = f"{percent(result['fair_accuracy'])} in a fair test, which {'is ' * result['found']}{side}"
    return Bar(title, result, note, result["found"])


def _shortcuts(findings: Findings) -> Section:
    source = f"trained on {findings['train']}" if findings["train"] else f"cross-validated in {FOLDS} folds"
    lines = [
        f"Accuracy, with its 95% interval. The first is a style classifier that never sees a story, {source}. "
        "The verdicts allow for the number of checks, so they are stricter than the intervals."
    ]
    results = {"The endings alone": findings["ending_only"]}
    for name, result in findings["rules"].items():
        minor = name.startswith((RECURRING, LATER_POSITION)) or (findings["answers_come_first"] and is_position(name))
        if result["found"] or not minor:
            results[_rule(name)[1]] = result
    if findings["ending_only"]["fair_accuracy"] != findings["ending_only_accuracy"]:
        lines.append("The training data holds stories of these rows, so the classifier's verdict rests on a fair test.")
    return Section(
        "Shortcuts", lines, bars=[_shortcut_bar(title, result, findings["chance"]) for title, result in results.items()]
    )


def _features(findings: Findings) -> Section:
    tried = f"Of {_count(findings['features_tried'], 'feature')} tried (words, word patterns and runs of characters)"
    if not findings["features"]:
        lines = [f"{tried}, none marks right or wrong endings beyond chance. More rows would show weaker ones."]
    else:
        lines = [
            f"{tried}, {findings['features_found']:,} went beyond chance. These are the strongest, "
            "with one standing for any that occur in much the same endings."
        ]
    if findings["features_sampled"]:
        lines.append(
            f"The data is large, so the features are those of a random {SAMPLE_CHARACTERS:,} characters of its "
            "endings, and the classifier learnt from about as many. Every row was scored and tested."
        )
    if any(feature["kind"] == "pattern" for feature in findings["features"]):
        lines.append(
            "In a pattern, START opens the ending, and a Penn tag stands for a word: "
            "NN a noun, NNP a name, VB a verb, JJ an adjective, RB an adverb."
        )
    return Section("Giveaway features", lines, features=findings["features"])


def _repeats(findings: Findings) -> Section:
    lines = [f"{text} That alone is no fault." for kind, text in _row_lines(findings).items() if kind not in KINDS]
    if not any(findings["repeats"].values()):
        lines.append("No story, ending or id is repeated.")
    if findings["train"] and not findings["overlap"]:
        lines.append(f"No row is also in {findings['train']}, by text or by id.")
    if clean := findings["clean"]:
        reasons = Counter(row["reason"] for row in clean["dropped"])
        lines.append(f"Cleaning keeps {clean['n']:,} of {_count(findings['n'])}.")
        lines += [f"It drops {ROW_TITLES[reason].lower()}: {number:,}." for reason, number in reasons.items()]
    return Section("Repeats and overlap", lines)


def _hard_rows(findings: Findings) -> Section:
    hard, model = findings["hard_rows"], findings["model"]
    if not hard["n"]:
        return Section("Hard rows", [f"There are none: no set of {MIN_STORIES} or more stories was left at chance."])
    if hard["n"] == findings["n"]:
        return Section("Hard rows", ["All the rows count as hard, since nothing gives them away."])
    text = (
        f"Dropping the easiest rows leaves {hard['n']:,} of {findings['n']:,}. On those, the endings alone give "
        f"{percent(hard['ending_only_accuracy'])}, where chance is {percent(hard['chance'])}."
    )
    if model:
        result = model["on_hard_rows"]
        text += f" The model gets {percent(result['accuracy'])} ({interval(result)})."
    return Section("Hard rows", [text])


def _probe_bar(probe: Findings, key: str) -> Bar:
    if key == FULL:
        return Bar(probe["title"], probe, "", False)
    change = probe["change"]
    note = "{:+.1f} points ({:+.1f} to {:+.1f}), ".format(
        *(100 * change[k] for k in ("difference", "ci_low", "ci_high"))
    )
    note += change["verdict"]
    if probe["rows_changed"] < probe["n"]:
        note += f"; changes {_count(probe['rows_changed'])}"
    return Bar(probe["title"], probe, note, change["verdict"] != "inconclusive")


def _probes(model: Findings) -> Section:
    text = (
        "The model's accuracy when the story is changed at test time, and the paired difference from the entire story, "
        "each with its 95% interval. The verdicts are corrected for the number of probes."
    )
    if f"{WITHOUT}{MAX_POSITION}" in model["probes"]:
        text += f" Past sentence {MAX_POSITION}, only the last is removed on its own."
    return Section("Probes", [text], bars=[_probe_bar(probe, key) for key, probe in model["probes"].items()])


def _mistakes(model: Findings) -> Section:
    listed = model["confident_mistakes"]
    text = f"The model picks a wrong ending in {_count(model['mistakes'])}."
    if len(listed) < model["mistakes"]:
        text += f" It is surest of these {len(listed)}."
    if listed:
        text += " Where a good model is this sure, the data's answer may be the wrong one: --json ranks all such rows."
    warnings = [SUSPECT_WARNINGS[key] for key in model["suspect_warnings"] if listed or key == "trained_on_it"]
    return Section("Confident mistakes", [text, *warnings], mistakes=listed)


def _sections(findings: Findings) -> list[Section]:
    model = findings["model"]
    parts = [
        _shortcuts(findings),
        model and len(model["probes"]) > 1 and _probes(model),
        _features(findings),
        _repeats(findings),
        findings["hard_rows"] and _hard_rows(findings),
        model and _mistakes(model),
    ]
    return [part for part in parts if part and part.paragraphs]


def _feature_lines(features: Sequence[Findings]) -> Iterator[str]:
    for side in ("right", "wrong"):
        listed = [feature for feature in features if feature["marks"] == side]
        if listed:
            yield f"  {f'Marks {side} endings':<38} in right  in wrong  Example"
        for feature in listed:
            name = on_one_line(f'{feature["kind"]} "{feature["feature"]}"')
            shares = f"{percent(feature['in_right']):>8}  {percent(feature['in_wrong']):>8}"
            yield f"    {name:<36} {shares}  {on_one_line(feature['example'])}"


def _mistake_lines(mistakes: Sequence[Findings]) -> Iterator[str]:
    for row in mistakes:
        yield paragraph(f"{row['id']}: {' '.join(row['story'])}", "  ")
        for name, at in (("picked", row["predicted"]), ("answer", row["label"])):
            yield paragraph(row["endings"][at], f"    {name} {percent(row['scores'][at]):>6}  ")


def _section_lines(section: Section) -> Iterator[str]:
    yield from ("", section.title)
    yield from (paragraph(text, "  ") for text in section.paragraphs)
    yield from bar_lines(section.bars)
    yield from _feature_lines(section.features)
    yield from _mistake_lines(section.mistakes)


class AuditReport(Report):
    """What `audit` found. Each list holds the data's own rows, in their order, or is None if it wasn't asked for.

    Attributes:
        hard_rows: The rows that nothing gives away. A model asks for them too.
        clean_rows: The rows that aren't sure copies.
        dropped_rows: The others, each with its reason in `dropped_because`.
        shuffled_rows: All the rows, with their endings in a random order.
    """

    template = "audit.html.jinja"

    def __init__(self, findings: dict[str, Any], **rows: list[dict[str, Any]]) -> None:
        listed = _listed(findings)
        super().__init__({"found_nothing": not listed, "findings": listed, **findings})
        self.hard_rows, self.shuffled_rows = rows.get("hard_rows"), rows.get("shuffled_rows")
        self.clean_rows, self.dropped_rows = rows.get("clean_rows"), rows.get("dropped_rows")

    def __str__(self) -> str:
        found = self._findings
        lines = [paragraph(_verdict(found))]
        for finding in found["findings"]:
            lines += [
                paragraph(f"[{finding['kind']}] {finding['text']}", "- "),
                paragraph(finding["next_step"], "  Next: "),
            ]
        lines += map(paragraph, _notes(found))
        return "\n".join(lines + [line for section in _sections(found) for line in _section_lines(section)])

    def _context(self) -> dict[str, Any]:
        found = self._findings
        return {
            "title": f"Audit of {found['data']}",
            "headline": _verdict(found),
            "findings": found["findings"],
            "notes": _notes(found),
            "sections": _sections(found),
            "chance": found["chance"],
        }
