"""Quantising a graph's encoder to int8."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from torch import Tensor, nn
from torch.nn import functional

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
