"""Algorithm 1, the attentions that the ablations put in its place, and the two modules built on them.

Each attention takes `first` (..., M, H), `second` (..., N, H) and their boolean masks (..., M) and (..., N), and gives
the weights γ (..., N) of `second`'s tokens. Leading dimensions broadcast. `sign` is the transformation η: 1 or -1.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

SHARP_TEMPERATURE = 0.1
# Finite, so that a row of nothing but padding gives no NaN.
_HIDDEN = torch.finfo(torch.float32).min


def _softmax(scores: Tensor, mask: Tensor, dim: int) -> Tensor:
    return torch.where(mask, scores, _HIDDEN).softmax(dim)


def _dot(first: Tensor, second: Tensor) -> Tensor:
    return torch.einsum("...mh,...nh->...mn", first, second)


def _cosine(first: Tensor, second: Tensor) -> Tensor:
    return _dot(functional.normalize(first, dim=-1), functional.normalize(second, dim=-1))


def _shares(weights: Tensor) -> Tensor:
    return weights / weights.sum(-1, keepdim=True).clamp_min(1e-12)


def _alpha_beta(sim: Tensor, first_mask: Tensor, second_mask: Tensor) -> Tensor:
    """Lines 3 to 6 of Algorithm 1, and the product αᵀβ of line 7."""
    alpha = _softmax(sim, first_mask[..., :, None], dim=-2)  # (M, N)
    row_maxima = torch.where(second_mask[..., None, :], sim, _HIDDEN).amax(-1)
    beta = _softmax(row_maxima, first_mask, dim=-1)  # (M,)
    return (alpha * beta[..., None]).sum(-2)


def modified_aoa(first: Tensor, second: Tensor, first_mask: Tensor, second_mask: Tensor, sign: int = 1) -> Tensor:
    """Algorithm 1. Every entry of αᵀβ is near 1/M, so these weights are nearly flat: they explain nothing."""
    sim = sign * _cosine(first, second)
    return _softmax(_alpha_beta(sim, first_mask, second_mask), second_mask, dim=-1)


def sharp_aoa(first: Tensor, second: Tensor, first_mask: Tensor, second_mask: Tensor, sign: int = 1) -> Tensor:
    """Algorithm 1 with a temperature on the cosines, and a division by the sum in place of the last softmax."""
    sim = sign * _cosine(first, second) / SHARP_TEMPERATURE
    return _shares(_alpha_beta(sim, first_mask, second_mask) * second_mask)


def original_aoa(first: Tensor, second: Tensor, first_mask: Tensor, second_mask: Tensor, sign: int = 1) -> Tensor:
    """Attention-over-attention as in Cui et al. (2017): ablation L3."""
    sim = sign * _dot(first, second)
    alpha = _softmax(sim, second_mask[..., None, :], dim=-1)
    columns = _softmax(sim, first_mask[..., :, None], dim=-2)
    beta = (columns * _shares(second_mask.float())[..., None, :]).sum(-1)
    return (alpha * beta[..., None]).sum(-2)


def dot_attention(first: Tensor, second: Tensor, first_mask: Tensor, second_mask: Tensor, sign: int = 1) -> Tensor:
    """One dot-product attention, whose query is the mean of `first`: ablation L6."""
    query = (first * _shares(first_mask.float())[..., None]).sum(-2, keepdim=True)
    return _softmax(sign * _dot(query, second)[..., 0, :], second_mask, dim=-1)


def plain_mean(first: Tensor, second: Tensor, first_mask: Tensor, second_mask: Tensor, sign: int = 1) -> Tensor:
    """Equal weights, which never look at `first`: the control."""
    return _shares(second_mask.float())


Attention = Callable[[Tensor, Tensor, Tensor, Tensor, int], Tensor]
ATTENTIONS: dict[str, Attention] = {
    "modified": modified_aoa,
    "sharp": sharp_aoa,
    "original": original_aoa,
    "dot": dot_attention,
    "mean": plain_mean,
}


def other_endings(present: Tensor) -> Tensor:
    """From which endings are real (stories, endings), each pair of two different ones (stories, endings, endings)."""
    index = torch.arange(present.shape[1], device=present.device)
    return present[:, :, None] & present[:, None, :] & (index[:, None] != index[None, :])


def match_module(attention: Attention, story: Tensor, endings: Tensor, story_mask: Tensor, mask: Tensor) -> Tensor:
    """Equations 8 and 9. From `story` (stories, 1 or endings, S, H) and `endings` (stories, endings, N, H), M^E."""
    gamma = attention(story, endings, story_mask, mask, 1)
    return (gamma[..., None] * endings).sum(-2)


def discriminative_module(attention: Attention, endings: Tensor, mask: Tensor) -> Tensor:
    """Equations 10 and 11. D^E (stories, endings, H): each ending against each of the others, averaged."""
    gamma = attention(endings[:, None], endings[:, :, None], mask[:, None], mask[:, :, None], -1)
    gamma = (gamma * _shares(other_endings(mask.any(-1)).float())[..., None]).sum(2)
    return (gamma[..., None] * endings).sum(-2)
