"""The docs' tables of `builtin:ranker`, and its card."""

from pathlib import Path
from typing import Any

from result_files import RESULTS, read, table
from speed_tables import processor

from hf_diffnet.reproduction.summary import describe_difference
from hf_diffnet.storage.card import model_card, rebuild_command
from hf_diffnet.storage.folder import BUILTIN, MODEL_ID, SCORES, read_json

BASELINES = {"Stock encoder": "nli", "GPT-2's PMI": "gpt2"}
FIGURES = {
    "passages own_fits": "WritingPrompts: the author's next words fit",
    "passages other_fits": "Another story's words fit",
    "passages beats_later": "The author's next words beat a later passage",
    "passages beats_other": "They beat another story's",
    "chapters good_first": "Chapters: the good paragraph is first of four",
    "chapters beats_contradiction": "It beats its twin, which breaks a fact",
    "chapters good_fits": "It fits",
    "chapters twin_has_conflict": "The twin's conflict is reported",
    "chapters names_the_fact": "That report names the right sentence",
    "chapters good_has_conflict": "The good paragraph gets a conflict",
    "far_facts beats_contradiction": "It beats the twin with five other chapters after the fact",
    "first_line beats_contradiction": "It beats the twin with the fact in the first line of 15,000 words",
    "cohesentia auc": "CoheSentia: area under the ROC curve",
    "cloze accuracy": "Story Cloze v1.0 test: the right ending wins",
    "cloze first_among_junk": "It is first with five junk candidates added",
    "cloze all_junk_refused": "None of five junk candidates fits",
}
FAULTS = {"swap": "a swapped character", "pov": "a changed point of view", "drift": "drift", "breakoff": "breaking off"}
FAULTS |= {"chatter": "an assistant's chatter", "refusal": "a refusal"}


def _figure(name: str, folder: str = "") -> Any:
    measurement, key = name.split()
    path = RESULTS / "ranker" / folder / f"{measurement}.json"
    return read(path)["figures"].get(key) if path.exists() else None


def _percent(name: str) -> str:
    return f"{_figure(name)['share']:.0%}"


def share_cell(found: Any) -> str:
    return "{:.1f} ({:.0f} to {:.0f})".format(*(100 * x for x in (found["share"], *found["interval"]))) if found else ""


def ranker_figures() -> str:
    lines = [
        [title, f"{_figure(name)['n']:,}", *(share_cell(_figure(name, folder)) for folder in ("", *BASELINES.values()))]
        for name, title in FIGURES.items()
    ]
    return table(["%", "Rows", "`builtin:ranker`", *BASELINES], lines)


def ranker_headline() -> str:
    return (
        f"On stories by people, the ranker passes {_percent('passages own_fits')} of an author's next words, and "
        f"{_percent('passages other_fits')} of another story's. On model-written chapters, it puts the good paragraph "
        f"first of four in {_percent('chapters good_first')}, and ahead of a twin that breaks a fact in "
        f"{_percent('chapters beats_contradiction')}. It gets {_figure('cloze accuracy')['share']:.1%} on the Story "
        "Cloze Test. [Ranking](docs/ranking.md#how-well-it-does) has the method and the intervals."
    )


def ranker_details() -> str:
    faults = ", ".join(f"{title} in {_percent(f'chapters beats_{kind}')}" for kind, title in FAULTS.items())
    forms = [found["share"] for found in read("ranker/forms.json")["figures"].values()]
    sizes = (1, 5, 50)
    lines = [
        [f"A {unit}", *(share_cell(_figure(f"lengths {unit}_after_{size}")) for size in sizes)]
        for unit in ("sentence", "paragraph")
    ]
    return (
        f"On about 28 chapters each, the good paragraph beats {faults}. Of junk of kinds that were kept out of "
        f"training, {_percent('cloze unseen_junk_fits')} fits. In {len(forms)} forms of presentation, from "
        f"{min(forms):.1%} to {max(forms):.1%} of right endings fit.\n\n"
    ) + table(["An author's next words that fit, %", *(f"After {size}" for size in ("1 sentence", 5, 50))], lines)


def ranker_adapted() -> str:
    found = read("ranker/adapt.json")["figures"]

    def line(name: str) -> list[str]:
        shares = (f"{100 * found[when][name]['share']:.1f}" for when in ("before", "after"))
        title = FIGURES[f"passages {name}"].replace("WritingPrompts: the", "The")
        return [title, *shares, describe_difference(found["changes"][name])]

    conclusive = sum(change["verdict"] != "inconclusive" for change in found["changes"].values())
    return (
        f"One seed was trained on the first {found['words']:,} words of Wodehouse's *Piccadilly Jim*, and scored on "
        f"{found['after']['own_fits']['n']} passages of the rest. "
        f"Of these changes, {conclusive or 'none'} is conclusive.\n\n"
    ) + table(["%", "Before", "After", "Change"], map(line, ("own_fits", "other_fits", "beats_later", "beats_other")))


def ranker_speed() -> str:
    timed, scaled = read("speed/score-ranker.json"), read("ranker/scale.json")
    scale = scaled["figures"]

    def line(precision: str) -> list[str]:
        ours, theirs = (
            min((1 / own["stories_per_second"], name) for name, own in timed[who].items() if name.endswith(precision))
            for who in ("ours", "peer")
        )
        return [
            precision,
            f"{ours[0]:.1f}",
            f"{theirs[0]:.1f} on {theirs[1].split()[0]}",
            f"{theirs[0] / ours[0]:.1f}×",
        ]

    header = ["Seconds for 16 paragraphs after 300 words", "Ours", "`CrossEncoder`'s best back end", "Ratio"]
    return table(header, [line(side.split()[1]) for side in timed["ours"]]) + (
        f"\n\n`make check-speed` takes the median of {timed['rounds']} rounds, with the same encoder, on two cores of "
        f"an {processor(timed['hardware'])}. A story of {scale['words']:,} words with {scale['candidates']} candidates "
        f"takes {scale['seconds']:.0f} seconds and {scale['peak_memory_gb']:.1f} GB in fp32, "
        f"on an {processor(scaled['hardware'])}."
    )


def builtin_card() -> str:
    """The card that training wrote, with its sources, and with what was measured once the model was frozen."""
    scores = read_json(BUILTIN / "ranker" / SCORES)
    scores["data"]["text"]["terms"] = "Its sources are listed below."
    first = rebuild_command(read("ranker/first_run.json")).replace("out/model", "out/first")
    card = str(model_card(scores)).replace("```sh\n", f"```sh\n{first}\n").replace("EARLIER_MODEL", "out/first")
    card = card.replace("This command rebuilds", "These commands rebuild").replace("It ran on", "The second ran on")
    card = card.replace(f'load_model("{MODEL_ID}")', "load_model()").replace(f" --push-to-hub {MODEL_ID}", "")
    measured = f"`scripts/benchmarks/ranker.py` measured this. The chapters are model-written.\n\n{ranker_figures()}"
    sources = Path(__file__).with_name("ranker_sources.md").read_text(encoding="utf-8")
    terms = f"{sources}\nThe adapter is shared under XStoryCloze's terms, CC BY-SA 4.0."
    card = card.replace("This model has not been scored.", measured).replace(
        "## Training\n", f"{terms}\n\n## Training\n"
    )
    return card.replace(" and publishes it", "").replace("---\n", "---\nlicense: cc-by-sa-4.0\n", 1)


BLOCKS = (ranker_figures, ranker_headline, ranker_details, ranker_adapted, ranker_speed)
