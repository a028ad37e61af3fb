"""Writing a Diff-Net as an ONNX graph, which is kept only if it scores as the original does."""

import logging
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..data.examples import Example
from ..data.sources import load_examples
from ..errors import ModelError
from ..files import write_json
from ..modeling.files_diffnet import write_trained_on
from .diffnet import DiffNetSystem
from .exported import FIT, GRAPH, ExportedSystem, onnx_runtime

OPSET = 18
# Protocol buffers hold 2 GB, and the graph is made as one.
MAX_WEIGHT_BYTES = 2_000_000_000
# Weights of this size go to a file of their own, which is mapped in place of being parsed.
MAPPED_BYTES = 1 << 19
# A layer's inputs are uneven if one token's largest value is this many times that of the median token.
UNEVEN = 4.0


def _peaks(states: Tensor) -> Tensor:
    return states.abs().amax(-1, keepdim=True).clamp_min(1e-6)


def _scaled_product(layer: nn.Linear, states: Tensor) -> Tensor:
    peaks = _peaks(states)
    products = functional.linear(states / peaks, layer.weight) * peaks
    return products if layer.bias is None else products + layer.bias


@contextmanager
def evened_out(encoder: nn.Module, run: Callable[[], object]) -> Iterator[None]:
    """Inside, each linear layer that `run` gives uneven inputs scales every token to the same size, and back.

    The quantiser has one scale for all tokens. In larger encoders, a few huge ones would round the others to nothing.
    """
    uneven = set()

    def look(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        if (peaks := _peaks(inputs[0])).max() > UNEVEN * peaks.median():
            uneven.add(layer)

    with ExitStack() as stack:
        for layer in encoder.modules():
            if isinstance(layer, nn.Linear):
                stack.enter_context(layer.register_forward_pre_hook(look))
        run()
    with ExitStack() as stack:
        for layer in uneven:
            vars(layer)["forward"] = partial(_scaled_product, layer)
            stack.callback(delattr, layer, "forward")
        yield


def quantise(source: Path, target: Path) -> None:
    import onnx
    from onnxruntime.quantization import QuantType, quantize_dynamic

    # The head is small, and its differences between endings are what the quantiser's noise would drown.
    head = [node.name for node in onnx.load(source).graph.node if "/head/" in node.name]
    logging.disable(logging.WARNING)  # it advises a preprocessing step that fails on free shapes
    try:
        # Without VNNI, a processor's sums of 8-bit products overflow unless the weights keep to 7 bits.
        quantize_dynamic(
            source,
            target,
            ["MatMul"],
            per_channel=True,
            reduce_range=True,
            weight_type=QuantType.QInt8,
            nodes_to_exclude=head,
        )
    finally:
        logging.disable(logging.NOTSET)


class _Outputs(nn.Module):
    def __init__(self, model: nn.Module, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        return self.model(**dict(zip(self.names, tensors, strict=True))).to_tuple()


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
    outputs = ["logits", *(["conflict_logits", "conflict_sentences"] if "owners" in shapes else [])]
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
            _Outputs(model, names).eval(),
            tuple(batch[name] for name in names),
            str(traced),
            input_names=names,
            output_names=outputs,
            dynamic_axes=axes | {name: {0: "stories", 1: "endings"} for name in outputs},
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
    long: Example = {**rows[0], "story": [sentence for row in rows[:14] for sentence in row["story"]]}
    return [*rows, *more, long]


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


def write_export(system: DiffNetSystem, folder: Path, int8: bool) -> dict[str, Any]:
    """Fill an empty folder with what `ExportedSystem` reads. Gives how closely it matches the original."""
    stories, endings = ["Two, three.", "One."], [["D.", "E f g.", "H."], ["A b.", "C."]]
    if system.processor.layout == "prose":  # its graph takes one story, and must be traced with an older part
        stories, endings = ["One, two. " * 30], endings[:1]
    batch = system.processor(stories, endings, return_tensors="pt")
    encoder = system.model.encoder
    with evened_out(encoder, lambda: system.logits(load_examples("sample:train")[:4])) if int8 else nullcontext():
        write_graph(system.model, batch, encoder.expected_shapes(batch), folder / GRAPH, int8)
    system.processor.save_pretrained(folder)
    if system.fit_line:
        write_json(folder / FIT, {"fit_line": system.fit_line})
    write_trained_on(folder, system.trained_on)
    return _compare(system, ExportedSystem(folder), int8, _check_rows())
