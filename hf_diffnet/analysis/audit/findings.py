"""An audit's findings in plain words. The terminal and the page show the same sections."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ...data.examples import Example
from ..probes import FULL, MAX_POSITION, NO_STORY, WITHOUT
from ..report import Bar, Findings, Report, bar_lines, interval, on_one_line, paragraph, percent
from .cues import CROSS_VALIDATED, FOLDS
from .endings import SAMPLE_CHARACTERS
from .hard_rows import MIN_STORIES
from .repeats import REASONS
from .rules import LATER_POSITION, RECURRING, is_position, rule_title

LISTED_IDS = 5
# From this share of the rows, recurring endings are worth a line at the top.
MANY_RECURRING = 0.1
REPEAT_TITLES = {
    "same_story": "Rows that repeat an earlier story",
    "same_row": "Rows that repeat an earlier story and its endings",
    "conflicting_answer": "Repeated rows with a different answer",
    "same_id": "Rows that repeat an earlier id",
    "same_endings": "Rows in which two endings are the same",
    "endings": "Rows with an ending that recurs in another row",
    "near": "Rows that nearly repeat an earlier row, or its story",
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


def _some_ids(ids: Sequence[str]) -> str:
    more = f" and {len(ids) - LISTED_IDS:,} more" if len(ids) > LISTED_IDS else ""
    return ", ".join(ids[:LISTED_IDS]) + more


def headline(findings: Findings) -> str:
    accuracy, chance = percent(findings["ending_only_accuracy"], 0), percent(findings["chance"], 0)
    return f"The endings alone give {accuracy}, where chance is {chance}."


def _verdict(findings: Findings) -> str:
    if findings["found_nothing"]:
        return f"The audit found nothing that gives the answers away in these {_count(findings['n'])}."
    causes = ["the style of the endings"] if findings["ending_only"]["found"] else []
    found = {name: rule["accuracy"] > findings["chance"] for name, rule in findings["rules"].items() if rule["found"]}
    # Where one rule wins, its opposites lose, and naming those adds nothing.
    winning = [rule_title(name).lower() for name, above in found.items() if above]
    causes += winning or [f'avoiding the pick of "{rule_title(name).lower()}"' for name in found]
    if findings["features_found"]:
        causes.append("particular words or patterns")
    return f"Answers can be guessed without understanding the story. Beyond chance: {'; '.join(causes)}."


def _model_verdict(model: Findings) -> str:
    if not (blind := model["probes"].get(NO_STORY)):
        return (
            f"The model gets {percent(model['accuracy'], 0)}. Stored predictions can't be asked about a changed story. "
            "To see whether it reads the story, give those that it made with none as --without-story."
        )
    reading = {
        "worse": "It uses the story.",
        "better": "The story misleads it.",
        "inconclusive": "These rows don't show that it needs the story.",
    }[blind["change"]["verdict"]]
    return (
        f"The model gets {percent(model['accuracy'], 0)} with the story and {percent(blind['accuracy'], 0)} "
        f"without it, and picks the same ending both times in {percent(blind['same_pick'], 0)} of the rows. {reading}"
    )


def summary(findings: Findings) -> list[str]:
    lines = [_verdict(findings)]
    if findings["answers_come_first"]:
        lines.append("The data's layout puts every answer first, so position is not counted as a cue.")
    if (recurring := len(findings["repeats"]["endings"])) >= MANY_RECURRING * findings["n"]:
        lines.append(f"Endings recur across rows, in {recurring:,} of {findings['n']:,}. The tests allow for that.")
    if findings["overlap"]:
        lines.append(
            f"The training data holds {findings['overlap']:,} of the {_count(findings['n'])}, "
            "so the figure for the endings alone is not a fair test. The verdict rests on one that is: "
            f"{percent(findings['ending_only']['fair_accuracy'], 0)}."
        )
    if model := findings["model"]:
        lines.append(_model_verdict(model))
        if model["seen_in_training"]:
            lines.append(f"The model was trained on {model['seen_in_training']:,} of these rows, which flatters it.")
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
            results[rule_title(name)] = result
    if findings["rules"]["first"]["found"] and findings["rules"]["first"]["accuracy"] == 1:
        lines.append("Every answer is first. If the endings are shuffled before they are used, that is no cue.")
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
    repeats = findings["repeats"].items()
    lines = [f"{REPEAT_TITLES[kind]}: {len(ids):,} ({_some_ids(ids)})." for kind, ids in repeats if ids]
    lines = lines or ["No story, ending or id is repeated."]
    if findings["overlap"]:
        lines.append(
            f"Rows that are also in {findings['train']}: {findings['overlap']:,}, of which "
            f"{findings['overlap_by_text']:,} match by text and {findings['overlap_by_id']:,} by id "
            f"({_some_ids(findings['overlap_ids'])})."
        )
    elif findings["train"]:
        lines.append(f"No row is also in {findings['train']}, by text or by id.")
    if ids := findings["near_overlap_ids"]:
        lines.append(f"Rows that nearly repeat one of {findings['train']}: {len(ids):,} ({_some_ids(ids)}).")
    return Section("Repeats and overlap", lines)


def _cleaning(findings: Findings) -> Section:
    lines = [f"Cleaning keeps {findings['clean']['n']:,} of {_count(findings['n'])}."]
    for reason, words in REASONS.items():
        if ids := [row["id"] for row in findings["clean"]["dropped"] if row["reason"] == reason]:
            lines.append(f"Dropped because they {words}: {len(ids):,} ({_some_ids(ids)}).")
    return Section("Cleaning", lines)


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


def sections(findings: Findings) -> list[Section]:
    model = findings["model"]
    parts = [
        _shortcuts(findings),
        model and len(model["probes"]) > 1 and _probes(model),
        _features(findings),
        _repeats(findings),
        findings["clean"] and _cleaning(findings),
        findings["hard_rows"] and _hard_rows(findings),
        model and _mistakes(model),
    ]
    return [part for part in parts if part]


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
    template = "audit.html.jinja"

    def __init__(self, findings: dict[str, Any], hard_rows: list[Example] | None) -> None:
        super().__init__(findings)
        #: The harder test set, in the data's order. None unless the audit was asked for it, or was given a model.
        self.hard_rows = hard_rows
        #: With `clean`: the rows that are kept, and the others, each with its reason in `dropped_because`.
        self.clean_rows: list[Example] | None = None
        self.dropped_rows: list[dict[str, Any]] | None = None

    def __str__(self) -> str:
        lines = [headline(self._findings), *map(paragraph, summary(self._findings))]
        return "\n".join(lines + [line for section in sections(self._findings) for line in _section_lines(section)])

    def _context(self) -> dict[str, Any]:
        return {
            "title": f"Audit of {self._findings['data']}",
            "headline": headline(self._findings),
            "summary": summary(self._findings),
            "sections": sections(self._findings),
            "chance": self._findings["chance"],
        }
