"""`export_model`: a Diff-Net as an ONNX folder, kept only if it scores as the original does."""

import shutil
from pathlib import Path
from typing import Any

from .errors import ModelError
from .files import StrPath, write_json
from .loading import load_model
from .storage.card import model_card
from .storage.folder import CARD, RECIPE, SCORES, claim, fetch, guard_output, new_model, read_json
from .systems.diffnet import DiffNetSystem
from .systems.exported import onnx_runtime
from .systems.exporting import write_export


def export_model(
    model: StrPath, output_dir: StrPath, *, int8: bool = False, overwrite: bool = False, revision: str | None = None
) -> dict[str, Any]:
    """Export a Diff-Net to a folder that `load_model` runs on ONNX Runtime, without torch.

    `int8` quantises the encoder, and `revision` is that of a model on the Hub. It returns how closely the export
    matches the original, and writes nothing if they differ too much.
    """
    onnx_runtime()
    system = load_model(model, device="cpu", revision=revision)
    if not isinstance(system, DiffNetSystem):
        raise ModelError(f"export takes a Diff-Net, and {model} holds a baseline, a stock model or an exported one.")
    source, folder = fetch(model, revision), Path(output_dir).expanduser()
    with claim(folder):
        guard_output(folder, overwrite, source)
        with new_model(folder, "onnx") as staging:
            check = write_export(system, staging, int8)
            if (source / SCORES).is_file() and (source / RECIPE).is_file():
                scores = read_json(source / SCORES) | {"export": check}
                write_json(staging / SCORES, scores)
                shutil.copyfile(source / RECIPE, staging / RECIPE)
                model_card(scores).save(staging / CARD)
    return check
