"""The docs' tables of `builtin:ranker`, and its card."""

from typing import Any

from result_files import RESULTS, read, table
from speed_tables import processor

from hf_diffnet.storage.card import model_card
from hf_diffnet.storage.folder import BUILTIN, MODEL_ID, SCORES, read_json

BENCHMARKS = {"socialiqa": "Social IQa", "ecare": "e-CARE", "piqa": "PIQA", "codah": "CODAH"}
FIGURES = {
    "accuracy": "Picks the right one of two endings",
    "right_first_with_junk": "Puts it first with five junk candidates added",
    "right_passes": "Right endings with a fit of 0.5 or more",
    "wrong_passes": "Written wrong endings with a fit of 0.5 or more",
    "all_junk_refused": "Rows of five junk candidates in which none fits",
}


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:.1%}"


def ranker_figures() -> str:
    ranker, fast = read("ranker/junk.json"), read("ranker/fast/junk.json")
    lines = [[title, _percent(ranker[key]), _percent(fast.get(key))] for key, title in FIGURES.items()]
    header = ["On v1.0 test", f"`builtin:ranker`, {ranker['n']:,} stories", f"`fast`, {fast['n']:,} stories"]
    return table(header, lines)


def ranker_precisions() -> str:
    found = read("precisions/ranker.json")
    scores = (found["fp32"], read("ranker/junk.json"), found["int8"]["against"])
    return table(
        ["`builtin:ranker`", "fp32", "bf16", "int8"],
        [["Accuracy on v1.0 test", *(_percent(s["accuracy"]) for s in scores)]],
    )


def junk_kinds() -> str:
    ranker, fast = read("ranker/junk.json"), read("ranker/fast/junk.json")
    lines = [
        [
            f"`{kind}`",
            "no" if kind in ranker["unseen"] else "yes",
            own["n"],
            *map(_percent, (own["beats_right"], own["passes"], fast["kinds"][kind]["beats_right"])),
        ]
        for kind, own in ranker["kinds"].items()
    ]
    return table(["Junk", "In training", "Stories", "Beats the right ending", "Fits", "Beats it under `fast`"], lines)


def ranker_elsewhere() -> str:
    long, others = read("ranker/long_stories.json"), read("ranker/other_benchmarks.json")["benchmarks"]
    after = f"The same, after {long['sentences_before']} unrelated sentences"
    lines = [
        ["v1.0 test", long["n"], _percent(long["accuracy"])],
        [after, long["n"], _percent(long["accuracy_after_others"])],
        *([BENCHMARKS[name], own["n"], _percent(own["accuracy"])] for name, own in others.items()),
    ]
    return table(["Data", "Rows", "Accuracy"], lines)


def ranker_scale() -> str:
    found = read("ranker/scale.json")
    lines = [[f"{r['ranked']:,} {r['kind']}", r["seconds"], f"{r['peak_memory_gb']:.1f}"] for r in found["runs"]]
    caption = f"\n\nThis is in fp32, on {found['hardware']['cores']} cores of an {processor(found['hardware'])}."
    return table(["Candidates for one story", "Seconds", "Peak GB so far"], lines) + caption


def ranker_trials() -> str:
    def line(trial: dict[str, Any]) -> list[str]:
        shares = [trial["held_out"]["accuracy"], trial["junk"]["right_first_with_junk"]]
        shares += [trial["other_benchmarks"].get(name, {}).get("accuracy") for name in BENCHMARKS]
        tried = " ".join(f"`{key}={value}`" for key, value in trial["tried"].items())
        return [trial["recipe"]["encoder"].rpartition("-")[2], tried, *map(_percent, shares)]

    lines = sorted(line(read(path)) for path in (RESULTS / "ranker/trials").rglob("*.json"))
    return table(["Encoder", "Tried", "Held-out stories", "First with junk", *BENCHMARKS.values()], lines)


def serving() -> str:
    found = read("speed/serving.json")
    keys = ("clients", "requests", "lost", "wrong", "requests_per_second", "median_ms", "p95_ms")
    header = ["Clients", "Requests", "Lost", "Wrong", "Requests a second", "Median ms", "95th percentile ms"]
    lines = [[run[key] for key in keys] for run in found["runs"]]
    return table(header, lines) + f"\n\nServer and clients share two cores of an {processor(found['hardware'])}."


def builtin_card() -> str:
    """The card that training wrote, with what was measured once the model was frozen."""
    card = str(model_card(read_json(BUILTIN / "ranker" / SCORES)))
    card = card.replace(f'load_model("{MODEL_ID}")', "load_model()").replace(f" --push-to-hub {MODEL_ID}", "")
    measured = f"Once the model was frozen, `scripts/benchmarks/ranker.py` measured this:\n\n{ranker_figures()}"
    measured += f"\n\nThat was in bf16. `scripts/benchmarks/precisions.py` gave the others:\n\n{ranker_precisions()}"
    terms = "It is an adapter that was trained on that data alone, and is shared under the data's terms, CC BY-SA 4.0."
    card = card.replace("## Data\n", f"{measured}\n\n## Data\n").replace("## Training\n", f"{terms}\n\n## Training\n")
    return card.replace(" and publishes it", "").replace("---\n", "---\nlicense: cc-by-sa-4.0\n", 1)


BLOCKS = (ranker_figures, ranker_precisions, junk_kinds, ranker_elsewhere, ranker_scale, ranker_trials, serving)
