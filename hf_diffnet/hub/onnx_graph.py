"""Writing a module as an ONNX graph, and quantising it."""

import logging
import tempfile
import warnings
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor, nn

from ..errors import ModelError

OPSET = 18
# Protocol buffers hold 2 GB, and the graph is one file.
MAX_WEIGHT_BYTES = 2_000_000_000


class _Logits(nn.Module):
    def __init__(self, model: nn.Module, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *tensors: Tensor) -> Tensor:
        return self.model(**dict(zip(self.names, tensors, strict=True))).logits


def _quantise(source: Path, target: Path) -> None:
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
        traced = Path(scratch) / path.name if int8 else path
        torch.onnx.export(
            _Logits(model, names).eval(),
            tuple(batch[name] for name in names),
            str(traced),
            input_names=names,
            output_names=["logits"],
            dynamic_axes=axes | {"logits": {0: "stories", 1: "endings"}},
            opset_version=OPSET,
            dynamo=False,
        )
        if int8:
            _quantise(traced, path)
