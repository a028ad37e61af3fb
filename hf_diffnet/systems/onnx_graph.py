"""Writing a Diff-Net as an ONNX graph, which is kept only if it scores as the original does."""

import tempfile
import warnings
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..data.examples import Example
from ..data.sources import load_examples
from ..errors import ModelError
from ..files import write_json
from ..hub.folder import write_trained_on
from .diffnet import DiffNetSystem
from .onnx_int8 import evened_out, quantise
from .onnx_model import FIT, GRAPH, ExportedSystem, onnx_runtime

OPSET = 18
# Protocol buffers hold 2 GB, and the graph is made as one.
MAX_WEIGHT_BYTES = 2_000_000_000
# Weights of this size go to a file of their own, which is mapped in place of being parsed.
MAPPED_BYTES = 1 << 19


class _Logits(nn.Module):
    def __init__(self, model: nn.Module, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *tensors: Tensor) -> Tensor:
        return self.model(**dict(zip(self.names, tensors, strict=True))).logits


def _fold_constants(source: Path, target: Path) -> None:
    """Once, and not at every start. The basic level leaves a graph of standard operators, for any processor."""
    runtime = onnx_runtime()
    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath, options.log_severity_level = str(target), 3
    options.add_session_config_entry("session.disable_prepacking", "1")
    runtime.InferenceSession(str(source), options, providers=["CPUExecutionProvider"])


def _save(source: Path, target: Path) -> None:
    import onnx

    graph = onnx.load(source)
    standard = [opset for opset in graph.opset_import if not opset.domain]  # ONNX Runtime lists all that it knows
    del graph.opset_import[:]
    graph.opset_import.extend(standard)
    onnx.save(graph, target, save_as_external_data=True, location=f"{target.name}.data", size_threshold=MAPPED_BYTES)


def write_graph(
    model: nn.Module, batch: Mapping[str, Tensor], shapes: Mapping[str, str], path: Path, int8: bool
) -> None:
    """`shapes` names each input's dimensions, all of which stay free."""
    if sum(tensor.nbytes for tensor in model.state_dict().values()) > MAX_WEIGHT_BYTES:
        raise ModelError(
            f"The model has more than {MAX_WEIGHT_BYTES:,} bytes of weights, which one ONNX file can't hold."
        )
    names = list(shapes)
    axes = {
        name: dict(enumerate(shape.replace(", ", ",").replace(" ", "_").split(","))) for name, shape in shapes.items()
    }
    with (
        tempfile.TemporaryDirectory(dir=path.parent) as scratch,
        warnings.catch_warnings(action="ignore"),
        torch.no_grad(),
    ):
        traced, folded, quantised = (Path(scratch, f"{stage}.onnx") for stage in ("traced", "folded", "quantised"))
        torch.onnx.export(
            _Logits(model, names).eval(),
            tuple(batch[name] for name in names),
            str(traced),
            input_names=names,
            output_names=["logits"],
            dynamic_axes=axes | {"logits": {0: "stories", 1: "endings"}},
            opset_version=OPSET,
            dynamo=False,  # torch 2.13's newer exporter is several times as slow, and fixes a BiLSTM's shapes
        )
        _fold_constants(traced, folded)
        if int8:
            quantise(folded, quantised)
        _save(quantised if int8 else folded, path)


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


def _compare(original: DiffNetSystem, exported: ExportedSystem, int8: bool, rows: list[Example]) -> dict[str, Any]:
    with warnings.catch_warnings(action="ignore"):  # that these rows were cut is nothing to the user
        pairs = list(zip(original.score(rows), exported.score(rows), strict=True))
    gaps = np.array([np.abs(np.subtract(before, after)).max() for before, after in pairs])
    measure, gap, limit = (
        ("on average", gaps.mean(), INT8_TOLERANCE) if int8 else ("at most", gaps.max(), FLOAT_TOLERANCE)
    )
    if not gap <= limit:
        raise ModelError(
            f"The export's probabilities differ from the original's by {gap:.3g} {measure}, and the limit is {limit}. "
            "Nothing was written." + " Do without int8." * int8
        )
    return {
        "int8": int8,
        "stories": len(rows),
        "largest_difference": float(gaps.max()),
        "mean_difference": float(gaps.mean()),
        "same_answers": sum(int(np.argmax(before) == np.argmax(after)) for before, after in pairs),
    }


def write_export(system: DiffNetSystem, folder: Path, int8: bool, quick: bool = False) -> dict[str, Any]:
    """Fill an empty folder with what `ExportedSystem` reads. Gives how closely it matches the original.

    `quick` checks a seventh of the rows, which is enough where they must match exactly.
    """
    batch = system.processor(["One.", "Two, three."], [["A b.", "C."], ["D.", "E f g.", "H."]], return_tensors="pt")
    encoder = system.model.encoder
    with evened_out(encoder, lambda: system.logits(load_examples("sample:train")[:4])) if int8 else nullcontext():
        write_graph(system.model, batch, encoder.expected_shapes(batch), folder / GRAPH, int8)
    system.processor.save_pretrained(folder)
    if system.fit_line:
        write_json(folder / FIT, {"fit_line": system.fit_line})
    write_trained_on(folder, system.trained_on)
    return _compare(system, ExportedSystem(folder), int8, _check_rows()[:: -7 if quick else 1])
