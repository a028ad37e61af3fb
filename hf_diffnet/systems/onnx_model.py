"""An exported Diff-Net on ONNX Runtime."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..errors import ModelError
from ..hub.folder import read_json
from ..modeling.processing_diffnet import DiffNetProcessor, Row
from .base import batch_tokens, in_batches
from .diffnet import ProcessorSystem, row_shape

GRAPH, FIT = "model.onnx", "fit.json"


def onnx_runtime() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # it is read once, as the library starts
    try:
        import onnxruntime
    except ImportError as error:
        raise ModelError('ONNX needs an extra: run pip install ".[onnx]" in the folder of hf-diffnet.') from error
    return onnxruntime


def open_session(graph: Path) -> Any:
    runtime = onnx_runtime()
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 3
    # On a CPU, the fused kernel is several times as slow as the sum and the normalisation that it replaces.
    return runtime.InferenceSession(
        str(graph), options, providers=["CPUExecutionProvider"], disabled_optimizers=["SkipLayerNormFusion"]
    )


class ExportedSystem(ProcessorSystem):
    def __init__(self, folder: Path) -> None:
        self.session = open_session(folder / GRAPH)
        self.processor = DiffNetProcessor.from_pretrained(folder)
        self.fit_line = read_json(folder / FIT)["fit_line"] if self.processor.independent else None

    def _run(self, rows: list[Row]) -> list[np.ndarray]:
        batch = self.processor.pad(rows)
        (logits,) = self.session.run(
            None, {entry.name: batch[entry.name].numpy() for entry in self.session.get_inputs()}
        )
        return [values[: len(row["ending_mask"])] for row, values in zip(rows, logits, strict=True)]

    def run(self, rows: Sequence[Row]) -> list[np.ndarray]:
        return in_batches(rows, row_shape, self._run, batch_tokens("cpu"))
