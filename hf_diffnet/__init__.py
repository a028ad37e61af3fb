"""Pick the right ending of a story, and show whether a model had to read the story to do it."""

from importlib import import_module
from pathlib import Path
from typing import Any

from .registration import register_with_transformers

__version__ = "0.1.0"

METRIC_PATH = str(Path(__file__).parent / "metric" / "story_cloze")

# Resolved on first use, so that `--help` and reading a file never wait for torch.
_EXPORTS = {
    "DiffNetCollator": "modeling.processing_diffnet",
    "DiffNetConfig": "modeling.configuration_diffnet",
    "DiffNetError": "errors",
    "DiffNetForStoryCloze": "modeling.modeling_diffnet",
    "DiffNetProcessor": "modeling.processing_diffnet",
    "ReadOptions": "data.options",
    "audit": "analysis.audit",
    "evaluate_model": "analysis.evaluation",
    "explain": "analysis.explanation",
    "export_model": "hub.export",
    "load_examples": "data.sources",
    "load_model": "systems.loading",
    "load_recipe": "training.recipe",
    "load_story_cloze": "data.builder",
    "read_examples": "data.sources",
    "train": "training.run",
}
__all__ = ["METRIC_PATH", *_EXPORTS]


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_EXPORTS[name]}", __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


register_with_transformers()
