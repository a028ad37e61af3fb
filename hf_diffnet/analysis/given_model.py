"""The `model` argument of `audit` and `explain`."""

from typing import Any

from ..systems.base import System


def as_system(model: Any) -> System:
    if isinstance(model, System):
        return model
    from ..systems.loading import load_model  # an audit of the data alone never needs the model code

    return load_model(model)
