"""The versions and hardware that stand beside every model and measured figure."""

import os
import platform
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Any

from . import __version__

LIBRARIES = ("torch", "transformers", "accelerate", "datasets", "huggingface-hub", "nltk", "scikit-learn", "numpy")
# These change how fast a processor trains, so a timing says which were set.
ALLOCATOR_VARIABLES = ("MALLOC_", "GLIBC_TUNABLES")


def _proc_field(file: str, name: str) -> str | None:
    path = Path("/proc") / file
    lines = path.read_text().splitlines() if path.exists() else []
    return next((line.split(":", 1)[1].strip() for line in lines if line.startswith(name)), None)


def cpu_has(flag: str) -> bool:
    return flag in (_proc_field("cpuinfo", "flags") or "").split()


def cpu_has_bf16() -> bool:
    """Whether the processor computes in bfloat16. Without that, autocast is slower than float32, or crashes."""
    return cpu_has("avx512_bf16") or cpu_has("amx_bf16")


def peak_memory_gb() -> float | None:
    """The most memory that this process has held, on Linux."""
    peak = _proc_field("self/status", "VmHWM")
    return round(int(peak.split()[0]) * 1024 / 1e9, 3) if peak else None


def describe_environment() -> dict[str, Any]:
    """The `versions` and the `hardware` of this process. It doesn't import torch to ask about threads or a GPU."""
    hardware: dict[str, Any] = {
        "cpu": _proc_field("cpuinfo", "model name") or platform.processor() or platform.machine(),
        "cores": os.cpu_count(),
        "cpu_bf16": cpu_has_bf16(),
    }
    if torch := sys.modules.get("torch"):
        hardware["threads"] = torch.get_num_threads()
        hardware["gpu"] = torch.cuda.get_device_name() if torch.cuda.is_available() else None
    if allocator := {name: value for name, value in os.environ.items() if name.startswith(ALLOCATOR_VARIABLES)}:
        hardware["allocator"] = allocator
    versions = {"hf-diffnet": __version__, "python": platform.python_version(), **{n: version(n) for n in LIBRARIES}}
    return {"versions": versions, "hardware": hardware}
