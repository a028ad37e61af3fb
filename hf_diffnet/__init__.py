"""Pick the right ending of a story, and show whether a model had to read the story to do it."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .errors import DataError, DiffNetError, ModelError, RecipeError, TrainingError
from .registration import register_with_transformers

__version__ = "0.1.0"

#: The folder of the metric, for `evaluate.load`.
METRIC_PATH = str(Path(__file__).parent / "metric" / "story_cloze")
#: The folder of `builtin:ranker`, for transformers' Auto classes.
RANKER_PATH = str(Path(__file__).parent / "builtin" / "ranker")

# Resolved on first use, so that `--help` and reading a file never wait for torch.
_LAZY = {
    "DiffNetCollator": "modeling.processing_diffnet",
    "DiffNetConfig": "modeling.configuration_diffnet",
    "DiffNetForStoryCloze": "modeling.modeling_diffnet",
    "DiffNetProcessor": "modeling.processing_diffnet",
    "ReadOptions": "data.options",
    "System": "systems.base",
    "audit": "analysis.audit",
    "check": "analysis.checking",
    "compare_models": "analysis.comparison",
    "evaluate_model": "analysis.evaluation",
    "explain": "analysis.explanation",
    "export_model": "onnx_export",
    "load_examples": "data.sources",
    "load_model": "loading",
    "load_recipe": "recipes",
    "load_story_cloze": "data.builder",
    "push": "storage.publishing",
    "read_examples": "data.sources",
    "reproduce": "reproduction.plan",
    "train": "training.run",
}
# Spelt out, since a type checker reads no computed list.
__all__ = [
    "METRIC_PATH", "RANKER_PATH",
    "DataError", "DiffNetCollator", "DiffNetConfig", "DiffNetError", "DiffNetForStoryCloze",
    "DiffNetProcessor", "ModelError", "ReadOptions", "RecipeError", "System", "TrainingError", "audit",
    "check", "compare_models", "evaluate_model", "explain", "export_model", "load_examples", "load_model",
    "load_recipe", "load_story_cloze", "push", "read_examples", "reproduce", "train",
]  # fmt: skip

if TYPE_CHECKING:
    from .analysis.audit import audit
    from .analysis.checking import check
    from .analysis.comparison import compare_models
    from .analysis.evaluation import evaluate_model
    from .analysis.explanation import explain
    from .data.builder import load_story_cloze
    from .data.options import ReadOptions
    from .data.sources import load_examples, read_examples
    from .loading import load_model
    from .modeling.configuration_diffnet import DiffNetConfig
    from .modeling.modeling_diffnet import DiffNetForStoryCloze
    from .modeling.processing_diffnet import DiffNetCollator, DiffNetProcessor
    from .onnx_export import export_model
    from .recipes import load_recipe
    from .reproduction.plan import reproduce
    from .storage.publishing import push
    from .systems.base import System
    from .training.run import train
else:

    def __getattr__(name: str) -> Any:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f".{_LAZY[name]}", __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


register_with_transformers()
