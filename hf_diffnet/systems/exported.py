"""An exported Diff-Net on ONNX Runtime. It imports neither torch nor transformers, which take seconds."""

import json
import os
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from ..errors import ModelError, first_line
from ..modeling.files_diffnet import check_format_version
from ..modeling.layouts_diffnet import Template
from ..modeling.rows_diffnet import PROCESSOR_FILE, WORDS_FILE, Row, RowMaker, pad_arrays
from ..storage.folder import read_json
from .batches import batch_tokens, in_batches
from .encoded import EncodedSystem, row_shape

GRAPH, FIT = "model.onnx", "fit.json"
# Seconds for the session to get into C++, where it runs beside the tokenizer. That one holds Python's lock throughout.
HEAD_START = 0.05
# In the prose layout, the most readings in one run of the graph.
READINGS = 16


def onnx_runtime() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # it is read once, as the library starts
    try:
        import onnxruntime
    except ImportError as error:
        raise ModelError('ONNX needs an extra: run pip install ".[onnx]" in the folder of hf-diffnet.') from error
    return onnxruntime


def _threads() -> int:
    """As many as torch has or would have, within the CPU quota and the affinity, which ONNX Runtime ignores."""
    from joblib import cpu_count

    if torch := sys.modules.get("torch"):
        return min(torch.get_num_threads(), cpu_count())
    given = os.environ.get("OMP_NUM_THREADS", "")
    return given.isdecimal() and int(given) or cpu_count(only_physical_cores=True)


def open_session(graph: Path) -> Any:
    runtime = onnx_runtime()
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = _threads(), 3
    # On a CPU, the fused kernel is several times as slow as the sum and the normalisation that it replaces.
    settings = {"providers": ["CPUExecutionProvider"], "disabled_optimizers": ["SkipLayerNormFusion"]}
    try:
        return runtime.InferenceSession(str(graph), options, **settings)
    except Exception as error:  # its errors share no narrower class
        if "external" not in str(error).lower():
            raise
        raise ModelError(f"{graph}.data is damaged or cut short: {first_line(error)}") from error


class SavedRowMaker(RowMaker):
    """Reads the files that `DiffNetProcessor` saved, with the tokenizers library alone."""

    def __init__(self, folder: Path) -> None:
        saved = read_json(folder / PROCESSOR_FILE)
        check_format_version(saved.get("format_version"), folder / PROCESSOR_FILE)
        self.layout, self.max_length, self.with_story = saved["layout"], saved["max_length"], saved["with_story"]
        self.independent = saved.get("independent", False)
        self.template = self.word_ids = None
        if saved["has_words"]:
            self.word_ids = {word: at for at, word in enumerate(json.loads((folder / WORDS_FILE).read_bytes()))}
        if saved["has_tokenizer"]:
            self.special_tokens = read_json(folder / "tokenizer_config.json")
            self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
            self.tokenizer.no_padding()
            self.tokenizer.no_truncation()
            self.tokenizer.encode_special_tokens = True
            pair = self.tokenizer.encode("a", "a")
            self.template = Template.around(pair.ids, pair.type_ids, pair.sequence_ids)

    def token_ids(self, texts: list[str]) -> list[list[int]]:
        return [found.ids for found in self.tokenizer.encode_batch_fast(texts, add_special_tokens=False)]

    def special_id(self, name: str) -> int:
        return self.tokenizer.token_to_id(self.special_tokens[name]) or 0


class ExportedSystem(EncodedSystem):
    def __init__(self, folder: Path) -> None:
        onnx_runtime()
        with ThreadPoolExecutor(1) as pool:  # each takes a few tenths of a second
            session = pool.submit(open_session, folder / GRAPH)
            wait([session], HEAD_START)
            self.folder, self.row_maker, self.session = folder, SavedRowMaker(folder), session.result()
        self.fit_line = read_json(folder / FIT)["fit_line"] if self.row_maker.independent else None

    @cached_property
    def processor(self) -> Any:
        from ..modeling.processing_diffnet import DiffNetProcessor

        return DiffNetProcessor.from_pretrained(self.folder)

    def _run(self, rows: list[Row]) -> list[np.ndarray]:
        batch = pad_arrays(rows, self.row_maker.pad_id)
        (logits,) = self.session.run(None, {entry.name: batch[entry.name] for entry in self.session.get_inputs()})
        return [values[: len(row["ending_mask"])] for row, values in zip(rows, logits, strict=True)]

    def _run_prose(self, row: Row) -> np.ndarray:
        """A few readings at a time, each as a candidate of its own. A candidate's worst reading counts."""
        shared = {name: row[name] for name in row if name.startswith("story")}
        parts = []
        for at in range(0, len(row["owners"]), READINGS):
            some = {name: row[name][at : at + READINGS] for name in row.keys() - shared.keys()}
            count = len(some["owners"])
            batch = pad_arrays([some | shared | {"owners": range(1, count + 1), "ending_mask": [[1]] * count}], 0)
            found = self.session.run(None, {entry.name: batch[entry.name] for entry in self.session.get_inputs()})
            parts.append(np.column_stack([values[0] for values in found]))
        tables = np.split(np.concatenate(parts), np.flatnonzero(np.diff(row["owners"])) + 1)
        return np.array([[table[:, 0].min(), *table[table[:, 1].argmax(), 1:]] for table in tables])

    def run(self, rows: Sequence[Row]) -> list[np.ndarray]:
        if self.row_maker.layout == "prose":
            return list(map(self._run_prose, rows))
        return in_batches(rows, row_shape, self._run, batch_tokens("cpu"))
