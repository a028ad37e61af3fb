"""How a system lets training keep the outputs of its frozen parts."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Compute = Callable[[Sequence[Any]], list[np.ndarray]]
Cache = Callable[[Compute, Sequence[Any]], list[np.ndarray]]


def uncached(compute: Compute, inputs: Sequence[Any]) -> list[np.ndarray]:
    return compute(inputs)
