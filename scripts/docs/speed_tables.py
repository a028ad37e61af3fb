"""The docs' tables of speed and memory, and of what the speed costs in accuracy."""

from typing import Any

from result_files import difference_of_runs, interval, over_seeds, read, records, table

from hf_diffnet.reproduction.summary import describe_difference


def processor(hardware: dict[str, Any]) -> str:
    return f"{hardware['cpu']} {'with' if hardware['cpu_bf16'] else 'without'} bf16"


def _rounds(side: dict[str, Any], digits: int) -> str:
    each = side["each_round"]
    return f"{side['stories_per_second']:.{digits}f} ({min(each):.{digits}f} to {max(each):.{digits}f})"


def training(*names: str) -> str:
    def line(found: dict[str, Any]) -> list[Any]:
        recipe, sides = found["recipe"], found["training"]
        ours, theirs, unfrozen = sides["ours"], sides["peer"], sides.get("peer, nothing frozen")
        rates = [f"{_rounds(side, 2)}, {side['peak_memory_gb']:.1f} GB" for side in (ours, theirs)]
        further = f"{ours['stories_per_second'] / unfrozen['stories_per_second']:.1f}×" if unfrozen else ""
        settings = [f"`{recipe['name']}`", recipe["precision"], f"{found['rounds']} of {found['training_rows']}"]
        return [*settings, *rates, f"{ours['ratio']:.2f}×", further]

    header = ["Recipe", "In", "Rounds of rows", "Ours", "`Trainer`", "Ratio", "If `Trainer` freezes nothing"]
    return table(header, [line(read(f"speed/train-{name}.json")) for name in names])


def scoring(name: str) -> str:
    found = read(f"speed/score-{name}.json")
    lines, digits = [], 1 if found["candidates"] == 2 else 2
    for precision in (*found["matrix_rate"], "int8"):
        cells, best = [], []
        for who in ("ours", "peer"):
            sides = {side.split()[0]: own for side, own in found[who].items() if side.endswith(precision)}
            cells.append("<br>".join(f"{backend}: {_rounds(own, digits)}" for backend, own in sides.items()))
            best.append(max(own["stories_per_second"] for own in sides.values()))
        peak = found["matrix_rate"].get(precision)
        share = f"{best[0] * found['operations_per_story'] / peak:.0%} of {peak / 1e9:.0f} GFLOPS" if peak else ""
        lines.append([precision, *cells, f"{best[0] / best[1]:.1f}×", share])
    caption = (
        f"`{found['recipe']['name']}` on the {processor(found['hardware'])}, in {found['rounds']} rounds. "
        f"Stories: {found['stories']}, with {found['candidates']} candidates each."
    )
    header = ["In", "Ours", "`CrossEncoder`", "Best to best", "Our share of the matrix rate"]
    fastest = max(own["stories_per_second"] for side, own in found["peer"].items() if side.endswith("fp32"))
    for layout, own in found.get("other_layouts", {}).items():
        ratio = f"{own['stories_per_second'] / fastest:.1f}×"
        lines.append([f"fp32, with `layout={layout}`", f"torch: {_rounds(own, digits)}", "As in fp32", ratio, ""])
    return f"{caption}\n\n{table(header, lines)}"


def peer(name: str) -> str:
    found, runs = read(f"peer/{name}.json"), records("recipes", name)
    difference = difference_of_runs(runs, [found])
    lines = [
        ["peer", f"{100 * found['test']['accuracy']:.1f}", 1, ""],
        [f"`{name}`", over_seeds([run["test"]["accuracy"] for run in runs]), len(runs), difference],
    ]
    return table(["Side", "Accuracy on v1.0 test, %", "Seeds", "Difference (95%)"], lines)


def precisions(*names: str) -> str:
    def line(found: dict[str, Any]) -> list[str]:
        def against_fp32(pair: dict[str, Any]) -> str:
            lost = pair["comparison"]
            gained = {"difference": -lost["difference"], "ci_low": -lost["ci_high"], "ci_high": -lost["ci_low"]}
            return f"{100 * pair['against']['accuracy']:.1f}, {describe_difference(lost | gained)}"

        others = [against_fp32(found[precision]) if precision in found else "" for precision in ("bf16", "int8")]
        return [f"`{found['recipe']['name']}` on the {processor(found['hardware'])}", interval(found["fp32"]), *others]

    header = ["Accuracy on v1.0 test, %", "fp32 (95% interval)", "bf16, and its difference", "int8, and its difference"]
    return table(header, [line(read(f"precisions/{name}.json")) for name in names])


def first_answer() -> str:
    runs = read("speed/predict.json")["one_story"]
    titles = {
        "import": "Importing transformers' classes, and nothing else",
        "torch": "`fast`",
        "export": "`fast`, exported",
        "int8": "`fast` with `--precision int8`",
        "builtin, torch": "`builtin:ranker` with `--device cpu`, or without the `onnx` extra",
        "builtin": "`builtin:ranker`",
    }
    seconds = {name: runs[name]["first_answer_seconds"] for name in titles}
    lines = [
        [
            title,
            f"{seconds[name]:.2f}",
            f"{seconds[name] / seconds['import']:.2f}",
            f"{runs[name]['peak_memory_gb']:.1f}",
        ]
        for name, title in titles.items()
    ]
    return table(["One story", "Seconds to the answer", "Against the import", "Peak GB"], lines)


def predicting(name: str = "predict") -> str:
    found = read(f"speed/{name}.json")
    runs, titles = found["test"], {"stock": "A script on transformers alone", "torch": "`predict`"}
    lines = [
        [
            titles.get(name, f"`predict --precision {name}`"),
            f"{run['seconds']:.0f}",
            f"{runs['stock']['seconds'] / run['seconds']:.1f}×",
            f"{run['peak_memory_gb']:.1f}",
        ]
        for name, run in runs.items()
    ]
    return table([f"`fast` on {found['rows']:,} stories", "Seconds", "Ratio", "Peak GB"], lines)


def busy() -> str:
    found = read("speed/busy.json")
    lines: dict[int, list[Any]] = {}
    for run in found["runs"]:
        lines.setdefault(run["spins"], [f"{run['spins']:,}"]).append(run["seconds"])
    title = f"Seconds for {found['steps']} steps of `{found['recipe']}`, alone"
    return table(["`GOMP_SPINCOUNT`", title, "Beside three busy processes"], list(lines.values()))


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


BLOCKS = (training, scoring, peer, precisions, first_answer, predicting, busy, reading, xla)
