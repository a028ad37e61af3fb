"""Training on the two halves of a batch side by side, with a result that doesn't depend on which is quicker."""

from collections.abc import Callable, Collection

from torch import Tensor

from ..systems.threads import side_by_side
from .operations import OwnOperations, draw_seed


def backward_in_halves(loss_of: Callable[[list[int]], Tensor], rows: list[int], weights: Collection[Tensor]) -> Tensor:
    """Add the gradient of the rows' loss to the weights', and give that loss. `loss_of` gives a part's share of it."""

    def run(half: tuple[list[int], int]) -> Tensor:
        with OwnOperations(half[1]):
            loss = loss_of(half[0])
        loss.backward()
        return loss.detach()

    # Two numbers have the same sum in either order, and three may not. So an earlier pass's gradients wait aside.
    earlier = [(weight, weight.grad) for weight in weights if weight.grad is not None]
    for weight in weights:
        weight.grad = None
    first, second = side_by_side(run, [(rows[start::2], draw_seed()) for start in (0, 1)])
    for weight, gradient in earlier:
        weight.grad = gradient.add_(weight.grad)
    return first + second
