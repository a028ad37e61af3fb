"""`export_model`: a Diff-Net as an ONNX folder, kept only if it scores as the original does."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np

from ..data.examples import Example
from ..data.sources import load_examples
from ..errors import ModelError
from ..files import StrPath, write_json
from ..systems.diffnet import DiffNetSystem
from ..systems.exported import GRAPH, ExportedSystem, onnx_runtime
from ..systems.loading import load_model
from .card import model_card
from .folder import CARD, RECIPE, SCORES, claim, fetch, new_model, read_json, refuse_replacing, write_trained_on
from .onnx_graph import write_graph

# On probabilities: the largest difference in float32, and the mean difference in int8.
FLOAT_TOLERANCE, INT8_TOLERANCE = 1e-3, 0.1


def _check_rows() -> list[Example]:
    """The bundled stories, some with more endings or a longer story than the graph was traced with."""
    rows = load_examples("sample:test")
    more: list[Example] = [
        {**row, "story": other["story"] * n + row["story"], "endings": row["endings"] + other["endings"][:n]}
        for n in (1, 2)
        for row, other in zip(rows[:4], rows[4:8], strict=True)
    ]
    return rows + more


def _compare(original: DiffNetSystem, exported: ExportedSystem, int8: bool) -> dict[str, Any]:
    rows = _check_rows()
    pairs = list(zip(original.score(rows), exported.score(rows), strict=True))
    gaps = np.array([np.abs(np.subtract(before, after)).max() for before, after in pairs])
    measure, gap, limit = (
        ("on average", gaps.mean(), INT8_TOLERANCE) if int8 else ("at most", gaps.max(), FLOAT_TOLERANCE)
    )
    if not gap <= limit:
        raise ModelError(
            f"The export's probabilities differ from the original's by {gap:.3g} {measure}, and the limit is {limit}. "
            "Nothing was written." + " Export it without --int8." * int8
        )
    return {
        "int8": int8,
        "stories": len(rows),
        "largest_difference": float(gaps.max()),
        "mean_difference": float(gaps.mean()),
        "same_answers": sum(int(np.argmax(before) == np.argmax(after)) for before, after in pairs),
    }


def export_model(model: StrPath, output_dir: StrPath, *, int8: bool = False, overwrite: bool = False) -> dict[str, Any]:
    """Write a folder that `load_model` runs on ONNX Runtime. Gives how closely it matches the original."""
    onnx_runtime()
    system, source, folder = load_model(model, device="cpu"), fetch(model), Path(output_dir).expanduser()
    if not isinstance(system, DiffNetSystem):
        raise ModelError(f"export takes a Diff-Net, and {model} holds a baseline or an exported model.")
    if folder.exists() and folder.samefile(source):
        raise ModelError(f"{folder} is the model itself. Export it to another folder.")
    with claim(folder):
        if not overwrite:
            refuse_replacing(folder)
        with new_model(folder, "onnx") as staging:
            batch = system.processor(
                ["One.", "Two, three."], [["A b.", "C."], ["D.", "E f g.", "H."]], return_tensors="pt"
            )
            write_graph(system.model, batch, system.model.encoder.expected_shapes(batch), staging / GRAPH, int8)
            system.processor.save_pretrained(staging)
            check = _compare(system, ExportedSystem(staging), int8)
            write_trained_on(staging, system.trained_on)
            if (source / SCORES).is_file() and (source / RECIPE).is_file():
                scores = read_json(source / SCORES) | {"export": check}
                write_json(staging / SCORES, scores)
                shutil.copyfile(source / RECIPE, staging / RECIPE)
                model_card(scores).save(staging / CARD)
    return check
