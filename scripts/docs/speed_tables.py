"""The docs' tables of speed and memory, and of what the speed costs in accuracy."""

from typing import Any

from result_files import difference_of_runs, interval, over_seeds, read, records, table

from hf_diffnet.reproduction.summary import describe_difference

TASKS = {"training": "Training", "scoring": "Scoring", "scoring_8_endings": "Scoring 8 endings"}


def processor(hardware: dict[str, Any]) -> str:
    return f"{hardware['cpu']} {'with' if hardware['cpu_bf16'] else 'without'} bf16"


def speed(name: str, *tasks: str) -> str:
    found, lines = read(f"speed/{name}.json"), []
    for key in tasks or TASKS:
        for side, figures in found[key].items():
            memory = f"{figures['peak_memory_gb']:.1f}" if "peak_memory_gb" in figures else ""
            accuracy = f"{100 * figures['accuracy']:.1f}" if "accuracy" in figures else ""
            lines.append(
                [TASKS[key], side, f"{figures['stories_per_second']:.2f}", f"{figures['ratio']:.2f}", memory, accuracy]
            )
    caption = (
        f"`{found['recipe']['encoder']}`, trained on {found['training_rows']:,} rows of v1.0 val in batches of "
        f"{found['recipe']['batch_size']}, in {found['recipe']['precision']}"
        + ("" if tasks == ("training",) else f", and scored on {found['scored_rows']:,} others")
        + f". Rounds: {found['rounds']}. Processor: {processor(found['hardware'])}."
    )
    if "first_compiled_pass_seconds" in found:
        caption += f" The compiled side's first pass, not counted, took {found['first_compiled_pass_seconds']:.0f} s."
    header = ["Task", "Side", "Stories a second", "Times the peer", "Peak GB", "Accuracy, %"]
    return f"{caption}\n\n{table(header, lines)}"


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
