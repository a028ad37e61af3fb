"""The paths under which released modules still import, after they moved."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "hf_diffnet.hub.export": "hf_diffnet.onnx_export",
    "hf_diffnet.systems.loading": "hf_diffnet.loading",
    "hf_diffnet.training.recipe": "hf_diffnet.recipes",
}


class Aliases(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(MOVED[module.__name__])
