"""The docs' tables of speed and memory, and of what the speed costs in accuracy."""

from typing import Any

from result_files import difference_of_runs, interval, over_seeds, read, records, table

from hf_diffnet.reproduction.summary import describe_difference

TASKS = {"training": "Training", "scoring": "Scoring", "scoring_8_endings": "Scoring 8 endings"}


def processor(hardware: dict[str, Any]) -> str:
    return f"{hardware['cpu']} {'with' if hardware['cpu_bf16'] else 'without'} bf16"


def speed(*runs: str) -> str:
    """A run is a file's name, or NAME:TASK for one of its tasks alone."""
    setups, notes = [], ""
    cells: dict[str, dict[str, dict[str, str]]] = {task: {} for task in TASKS}
    for name, *tasks in (run.split(":") for run in runs):
        found = read(f"speed/{name}.json")
        recipe, rows = found["recipe"], [found["training_rows"], "" if tasks == ["training"] else found["scored_rows"]]
        setup = [recipe["encoder"].split("/")[-1], processor(found["hardware"]), recipe["precision"]]
        setups.append([f"`{name}`", *setup, recipe["batch_size"], *rows, found["rounds"]])
        for task in tasks or TASKS:
            for side, figures in found[task].items():
                ratio = "" if side == "peer" else f" ({figures['ratio']:.2f}×)"
                memory = f" in {figures['peak_memory_gb']:.1f} GB" if "peak_memory_gb" in figures else ""
                cells[task].setdefault(side, {})[f"`{name}`"] = f"{figures['stories_per_second']:.2f}{ratio}{memory}"
        if seconds := found.get("first_compiled_pass_seconds"):
            notes += f" The compiled side's first pass, not counted, took {seconds:.0f} s."
    names = [setup[0] for setup in setups]
    lines = [
        [TASKS[task], side, *(own.get(name, "") for name in names)]
        for task, sides in cells.items()
        for side, own in sides.items()
    ]
    header = ["Run", "Encoder", "Processor", "Training in", "Batch", "Rows trained", "Rows scored", "Rounds"]
    caption = f"Stories a second, with the ratio to the peer and the peak memory. Scoring is in fp32 or int8.{notes}"
    return "\n\n".join([table(header, setups), caption, table(["Task", "Side", *names], lines)])


def peer(name: str) -> str:
    found, runs = read(f"peer/{name}.json"), records("recipes", name)
    difference = difference_of_runs(runs, [found])
    lines = [
        ["peer", f"{100 * found['test']['accuracy']:.1f}", 1, ""],
        [f"`{name}`", over_seeds([run["test"]["accuracy"] for run in runs]), len(runs), difference],
    ]
    return table(["Side", "Accuracy on v1.0 test, %", "Seeds", "Difference (95%)"], lines)


def quantised(name: str) -> str:
    found = read(f"export/{name}.json")
    difference = describe_difference(found["comparison"])
    lines = [["Original", interval(found["against"]), ""], ["int8", interval(found), difference]]
    return table([f"`{name}` on {found['data']}", "Accuracy, % (95% interval)", "Difference (95%)"], lines)


def predicting() -> str:
    found = read("speed/predict.json")
    lines = [
        [f"{c['rows']:,}", c["first_answer_seconds"], c["seconds"], c["peak_memory_gb"]] for c in found["commands"]
    ]
    return table(["Rows", "Seconds to the first answer", "Seconds in all", "Peak GB"], lines) + (
        f"\n\nOnce the model is loaded, one story takes {found['latency_ms']:.0f} ms. "
        f"Processor: {processor(found['hardware'])}."
    )


def reading() -> str:
    runs = read("reading.json")["runs"]
    cells: dict[tuple[str, str], list[str]] = {}
    for run in runs:
        cells.setdefault((run["format"], run["reader"]), []).append(
            f"{run['seconds']:.1f} s, {run['peak_memory_gb']:.2f} GB"
        )
    sizes = [f"{rows:,} rows" for rows in dict.fromkeys(run["rows"] for run in runs)]
    how = {"iter_examples": "streamed", "load_examples": "loaded"}
    return table(["Format", *sizes], [[f"{kind}, {how[reader]}", *values] for (kind, reader), values in cells.items()])


def xla() -> str:
    runs = read("xla.json")["runs"].items()
    lines = [
        [name, r["steps"], ", ".join(map(str, r["compilations_by_epoch"])), r["values_read_in_steps"]]
        for name, r in runs
    ]
    return table(
        ["Tiny encoder on torch_xla", "Steps", "Compilations in each epoch's steps", "Values read in steps"], lines
    )


BLOCKS = (speed, peer, quantised, predicting, reading, xla)
