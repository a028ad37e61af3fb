"""The docs' tables of speed and memory, and of what the speed costs in accuracy."""

from statistics import median
from typing import Any

from result_files import difference_of_runs, read, records, table

from hf_diffnet.reproduction.summary import describe_difference


def processor(hardware: dict[str, Any]) -> str:
    return f"{hardware['cpu']} {'with' if hardware['cpu_bf16'] else 'without'} bf16"


def _maker(hardware: dict[str, Any]) -> str:
    return "Xeon" if "Xeon" in hardware["cpu"] else hardware["cpu"].removeprefix("AMD ")


def _rates(found: dict[str, Any], precision: str, ours: float, theirs: float) -> list[str]:
    setting = f"`{found['recipe']['name']}`, {precision}, {_maker(found['hardware'])}"
    digits = 1 if theirs >= 2 else 2
    return [setting, f"{ours:.{digits}f}", f"{theirs:.{digits}f}", f"{ours / theirs:.1f}×"]


def training(*names: str) -> str:
    def line(found: dict[str, Any]) -> list[str]:
        ours, theirs = (found["training"][side]["stories_per_second"] for side in ("ours", "peer"))
        return _rates(found, found["recipe"]["precision"], ours, theirs)

    lines = [line(read(f"speed/train-{name}.json")) for name in names]
    return table(["Stories a second", "Ours", "`Trainer`", "Ratio"], lines)


def scoring(*names: str) -> str:
    def best(back_ends: dict[str, Any], precision: str) -> float:
        return max(own["stories_per_second"] for name, own in back_ends.items() if name.endswith(precision))

    lines = [
        _rates(found, precision, best(found["ours"], precision), best(found["peer"], precision))
        for found in (read(f"speed/score-{name}.json") for name in names)
        for precision in dict.fromkeys(side.split()[1] for side in found["ours"])
    ]
    return table(["Stories a second", "Ours", "`CrossEncoder`", "Ratio"], lines)


def peer(name: str) -> str:
    difference = difference_of_runs(records("recipes", name), [read(f"peer/{name}.json")])
    return f"`{name}`'s accuracy differs from a fully trained peer's by {difference} points."


def precisions() -> str:
    def change(file: str, precision: str) -> str:
        lost = read(f"precisions/{file}.json")[precision]["comparison"]
        # Subtracted from 0, since a negated zero would print as -0.0.
        gained = {"difference": 0 - lost["difference"], "ci_low": -lost["ci_high"], "ci_high": -lost["ci_low"]}
        return describe_difference(lost | gained)

    bf16, int8 = change("fast-bf16", "bf16"), change("fast", "int8")
    return f"On v1.0 test, bf16 changes `fast`'s accuracy by {bf16} points, and int8 by {int8}."


def first_answer() -> str:
    found = read("speed/predict.json")
    titles = {"stock": "transformers alone", "torch": "fp32", "int8": "int8", "export": "Exported"}

    def seconds(part: str, way: str, key: str) -> str:
        return f"{found[part][way][key]:.1f}" if way in found[part] else ""

    lines = [
        [title, seconds("one_story", way, "first_answer_seconds"), seconds("test", way, "seconds")]
        for way, title in titles.items()
    ]
    return table([f"Seconds with `{found['recipe']['name']}`", "One story", f"{found['rows']:,} stories"], lines)


def speedups() -> str:
    def line(run: dict[str, Any]) -> list[str]:
        ratios = sorted(off / on for on, off in zip(run["seconds"], run["without"], strict=True))
        return [
            run["speedup"],
            run["work"].capitalize(),
            f"{median(ratios):.2f}× ({ratios[0]:.2f} to {ratios[-1]:.2f})",
        ]

    return table(["Setting", "Work", "Time without it"], map(line, read("speed/speedups.json")["runs"]))


def reading() -> str:
    runs = read("reading.json")["runs"]
    rows = max(run["rows"] for run in runs)

    def cost(reader: str) -> str:
        own = [run for run in runs if (run["rows"], run["reader"]) == (rows, reader)]
        seconds, memory = [run["seconds"] for run in own], max(run["peak_memory_gb"] for run in own)
        return f"in {min(seconds):.0f} to {max(seconds):.0f} seconds and {memory:.2f} GB"

    return f"Depending on the format, {rows:,} rows stream {cost('iter_examples')}, and load {cost('load_examples')}."


def xla() -> str:
    runs = read("xla.json")["runs"].values()
    first = max(run["compilations_by_epoch"][0] for run in runs)
    later = max(sum(run["compilations_by_epoch"][1:]) for run in runs)
    return f"On `torch_xla`'s CPU device, tiny models compile {first} times in the first epoch and {later} times later."


BLOCKS = (training, scoring, peer, precisions, first_answer, speedups, reading, xla)
