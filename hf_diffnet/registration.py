"""Tells transformers' Auto classes and `pipeline` about Diff-Net.

That needs torch, which takes seconds to import. So it happens at once only if transformers is loaded already, and
otherwise at the moment when something imports it.
"""

import sys
from collections.abc import Sequence
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def _register() -> None:
    from transformers import AutoConfig, AutoModel, AutoModelForMultipleChoice, AutoProcessor
    from transformers.pipelines import PIPELINE_REGISTRY

    from .modeling.configuration_diffnet import TASK, DiffNetConfig
    from .modeling.modeling_diffnet import DiffNetForStoryCloze
    from .modeling.pipeline_diffnet import StoryClozePipeline
    from .modeling.processing_diffnet import DiffNetProcessor

    AutoConfig.register(DiffNetConfig.model_type, DiffNetConfig, exist_ok=True)
    AutoModel.register(DiffNetConfig, DiffNetForStoryCloze, exist_ok=True)
    AutoModelForMultipleChoice.register(DiffNetConfig, DiffNetForStoryCloze, exist_ok=True)
    AutoProcessor.register(DiffNetConfig, DiffNetProcessor, exist_ok=True)
    PIPELINE_REGISTRY.register_pipeline(TASK, StoryClozePipeline, pt_model=AutoModel, type="text")


class _RegisteringLoader:
    """Runs transformers' own loader, then registers."""

    def __init__(self, loader: Any, finder: MetaPathFinder) -> None:
        self._loader, self._finder = loader, finder

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        if self._finder in sys.meta_path:
            sys.meta_path.remove(self._finder)
        _register()


class _TransformersFinder(MetaPathFinder):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != "transformers":
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec: Any = finder.find_spec(name, path, target)
            if spec is not None:
                spec.loader = _RegisteringLoader(spec.loader, self)
                return spec
        return None


def register_with_transformers() -> None:
    if "transformers" in sys.modules:
        _register()
    else:
        sys.meta_path.insert(0, _TransformersFinder())
