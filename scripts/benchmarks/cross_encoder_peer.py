"""sentence-transformers' CrossEncoder on each of its back ends. `scoring.py` runs it in its own Python.

It reads the encoder's name, a scratch folder, the pairs and whether to try bf16 and int8 from the first line of its
input, and prints its sides. Each later line names a side, and is answered with the seconds of one pass.
"""

import json
import sys
import time
from contextlib import redirect_stdout
from importlib.metadata import version
from typing import Any

from sentence_transformers import CrossEncoder, export_dynamic_quantized_onnx_model

BATCH = 32
LIBRARIES = ("sentence-transformers", "transformers", "torch", "onnxruntime", "openvino")


def load_sides(encoder: str, folder: str, bf16: bool, int8: bool) -> dict[str, Any]:
    def load(backend: str, name: str = encoder, **options: Any) -> Any:
        return CrossEncoder(name, device="cpu", backend=backend, model_kwargs=options)

    sides = {"torch fp32": load("torch")}
    sides["torch fp32"].save_pretrained(folder)
    sides["ONNX fp32"] = load("onnx", folder)
    sides["ONNX fp32"].save_pretrained(folder)
    if int8:
        export_dynamic_quantized_onnx_model(sides["ONNX fp32"], "avx512_vnni", folder, file_suffix="int8")
        sides["ONNX int8"] = load("onnx", folder, file_name="onnx/model_int8.onnx")
    sides["OpenVINO fp32"] = load("openvino", folder, ov_config={"INFERENCE_PRECISION_HINT": "f32"})
    sides["OpenVINO fp32"].save_pretrained(folder)
    if bf16:
        sides["torch bf16"] = load("torch", dtype="bfloat16")
        sides["OpenVINO bf16"] = load("openvino", folder, ov_config={"INFERENCE_PRECISION_HINT": "bf16"})
    return sides


if __name__ == "__main__":
    encoder, folder, pairs, bf16, int8 = json.loads(input())
    with redirect_stdout(sys.stderr):
        loaded = load_sides(encoder, folder, bf16, int8)
    pairs.sort(key=lambda pair: len(loaded["torch fp32"].tokenizer(*pair)["input_ids"]))  # the least padding
    for peer in loaded.values():
        peer.predict(pairs[:4])
    print(json.dumps([list(loaded), {name: version(name) for name in LIBRARIES}]), flush=True)
    for line in sys.stdin:
        started = time.perf_counter()
        loaded[line.strip()].predict(pairs, batch_size=BATCH, show_progress_bar=False)
        print(time.perf_counter() - started, flush=True)
