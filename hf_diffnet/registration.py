"""Tells transformers' Auto classes and `pipeline` about Diff-Net.

That needs torch, which takes seconds to import. So it waits until both are loaded, as they are by the time that a
program has `AutoModel` in hand. transformers has no entry point for this, so its imports are watched.
"""

import sys
from collections.abc import Sequence
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_WATCHED = ("transformers.", "hf_diffnet.modeling.")


def _register() -> None:
    from transformers import AutoConfig, AutoModel, AutoModelForMultipleChoice, AutoProcessor, AutoTokenizer
    from transformers.pipelines import PIPELINE_REGISTRY

    from . import RANKER_PATH
    from .modeling.configuration_diffnet import TASK, DiffNetConfig
    from .modeling.modeling_diffnet import DiffNetForStoryCloze
    from .modeling.pipeline_diffnet import StoryClozePipeline
    from .modeling.processing_diffnet import DiffNetProcessor, EncodersTokenizer

    AutoConfig.register(DiffNetConfig.model_type, DiffNetConfig, exist_ok=True)
    AutoModel.register(DiffNetConfig, DiffNetForStoryCloze, exist_ok=True)
    AutoModelForMultipleChoice.register(DiffNetConfig, DiffNetForStoryCloze, exist_ok=True)
    AutoProcessor.register(DiffNetConfig, DiffNetProcessor, exist_ok=True)
    AutoTokenizer.register(DiffNetConfig, EncodersTokenizer, exist_ok=True)
    PIPELINE_REGISTRY.register_pipeline(TASK, StoryClozePipeline, AutoModel, {"model": (RANKER_PATH, "main")}, "text")


class _Watcher(MetaPathFinder):
    """Registers after a watched import that no other encloses, since only then is none of the modules half loaded."""

    busy = False

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if self.busy or not f"{name}.".startswith(_WATCHED):
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec: Any = finder.find_spec(name, path, target)
            if spec is not None:
                spec.loader = spec.loader and _WatchedLoader(spec.loader, self)
                return spec
        return None

    def register_if_loaded(self) -> None:
        if sys.modules.get("torch") and sys.modules.get("transformers") and self in sys.meta_path:
            sys.meta_path.remove(self)
            _register()


class _WatchedLoader:
    def __init__(self, loader: Any, watcher: _Watcher) -> None:
        self._loader, self._watcher = loader, watcher

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._watcher.busy = True
        try:
            self._loader.exec_module(module)
        finally:
            self._watcher.busy = False
        self._watcher.register_if_loaded()


def register_with_transformers() -> None:
    sys.meta_path.insert(0, watcher := _Watcher())
    watcher.register_if_loaded()
