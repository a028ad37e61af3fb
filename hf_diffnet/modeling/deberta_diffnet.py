"""DeBERTa-v3's forward pass on its stock modules, with the same numbers for less work.

The stock layer projects all 512 relative positions on every call, and takes no positions for each row. This one
projects those in use, and its last layer computes only the tokens that the head reads. Without dropout, padding takes
part in nothing but the attention.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from .onednn_diffnet import MIN_TOKENS
from .tensors_diffnet import can_read_values, take_tokens

SIZE_STEP = 32

Relative = tuple[Tensor, Tensor | slice]


def is_deberta_v3(config: Any) -> bool:
    return bool(
        config.model_type == "deberta-v2"
        and config.relative_attention
        and getattr(config, "share_att_key", False)
        and getattr(config, "position_buckets", -1) > 0
        and not getattr(config, "conv_kernel_size", 0)
        and sorted(config.pos_att_type or ()) == ["c2p", "p2c"]
    )


class Packing:
    """Moves states between (rows, L, H) and (kept tokens, H). Without `kept` (rows, L), it leaves them as they are."""

    def __init__(self, kept: Tensor | None, rounded: bool = True) -> None:
        self.places = None
        if kept is not None:
            tokens = kept.flatten().nonzero()[:, 0]
            # oneDNN keeps a kernel for each size that it meets, so a batch is rounded up with unread tokens.
            spare = -len(tokens) % SIZE_STEP if rounded and len(tokens) >= MIN_TOKENS else 0
            self.kept = functional.pad(tokens, (0, spare))
            self.places = (kept.flatten().cumsum(0) - 1).reshape(kept.shape)

    def pack(self, states: Tensor) -> Tensor:
        return states if self.places is None else states.flatten(0, 1).index_select(0, self.kept)

    def unpack(self, states: Tensor) -> Tensor:
        """A token that wasn't kept gets the state of the last one that was. So the very first must be kept."""
        return states if self.places is None else functional.embedding(self.places, states)


def _bucket(distances: Tensor, near: int, longest: int) -> Tensor:
    """A distance up to `near` is its own bucket. Past that, buckets widen as a logarithm, up to `longest`."""
    far = distances.abs().clamp_min(near) / near
    steps = (far.log() / torch.tensor((longest - 1) / near).log() * (near - 1)).ceil().long()
    return torch.where(distances.abs() <= near, distances, distances.sign() * (near + steps))


def position_rows(encoder: nn.Module, reach: int | Tensor, device: torch.device) -> Tensor:
    """Which rows of the table of positions stand for the distances from 1 - reach to reach - 1."""
    buckets = encoder.position_buckets
    distances = torch.arange(1 - reach, reach, device=device)
    return (_bucket(distances, buckets // 2, encoder.max_relative_positions) + buckets).clamp(0, 2 * buckets - 1)


def position_table(encoder: nn.Module, device: torch.device) -> Tensor:
    # The modules are called, and their weights not read, since offloading brings a weight back only for a call.
    table = encoder.rel_embeddings(torch.arange(2 * encoder.position_buckets, device=device))
    return getattr(encoder, "LayerNorm", nn.Identity())(table)


def _relative_embeddings(encoder: nn.Module, reach: int | Tensor, device: torch.device) -> Relative:
    table, rows = position_table(encoder, device), position_rows(encoder, reach, device)
    # In an exported graph, the whole table's projections are constants.
    return (table, rows) if torch.jit.is_tracing() else (table[rows], slice(None))


def _by_head(states: Tensor, heads: int) -> Tensor:
    """(..., tokens, H) to (..., heads, tokens, H / heads)."""
    return states.reshape(*states.shape[:-1], heads, -1).transpose(-2, -3)


def _position_scores(content: Tensor, positions: Tensor, distance: Tensor) -> Tensor:
    """Each token of `content` (rows, heads, A, D) times the position (heads, P, D) at its `distance` (..., A, B)."""
    rows, heads, tokens, size = content.shape
    # One product for each head. Broadcasting over the rows would copy the positions for each of them.
    products = torch.bmm(content.permute(1, 0, 2, 3).reshape(heads, rows * tokens, size), positions.transpose(1, 2))
    return products.reshape(heads, rows, tokens, -1).transpose(0, 1).gather(-1, distance)


def _bias(query: Tensor, key: Tensor, as_keys: Tensor, as_queries: Tensor, distance: Tensor, mask: Tensor) -> Tensor:
    """What the relative positions, projected `as_keys` and `as_queries`, and the mask add to the attention's scores."""
    hidden = torch.finfo(query.dtype).min
    if torch.jit.is_tracing():  # ONNX Runtime broadcasts for free, and pays for each change of the axes' order
        to_position = (query @ as_keys.transpose(1, 2)).gather(-1, distance)
        from_position = (as_queries @ key.transpose(2, 3)).gather(-2, distance)
        return to_position + from_position + torch.where(mask, 0.0, hidden).to(query.dtype)
    to_position = _position_scores(query, as_keys, distance)
    from_position = _position_scores(key, as_queries, distance.transpose(2, 3)).transpose(2, 3)
    return torch.where(mask, to_position + from_position, hidden)


def _pairs(distance: Tensor, mask: Tensor, heads: int) -> tuple[Tensor, Tensor]:
    """The distances from queries to keys, and the mask, by head. An exported graph copies these, so once."""
    return distance[:, None].expand(-1, heads, -1, -1), mask[:, None]


def _layer(
    layer: nn.Module,
    queries: Tensor,
    states: Tensor,
    relative: Relative,
    pairs: tuple[Tensor, Tensor],
    asking: Packing,
    asked: Packing,
) -> Tensor:
    attention = layer.attention.self
    heads = attention.num_attention_heads
    scale = 1 / math.sqrt(3 * attention.attention_head_size)
    query = _by_head(asking.unpack(attention.query_proj(queries)), heads)
    key = _by_head(asked.unpack(attention.key_proj(states)), heads)
    value = _by_head(asked.unpack(attention.value_proj(states)), heads)

    table, rows = attention.pos_dropout(relative[0]), relative[1]
    as_keys = (_by_head(attention.key_proj(table), heads) * scale)[:, rows]
    as_queries = (_by_head(attention.query_proj(table), heads) * scale)[:, rows]
    bias = _bias(query, key, as_keys, as_queries, *pairs)

    dropout = attention.dropout.p if attention.training else 0.0
    context = functional.scaled_dot_product_attention(query, key, value, bias, dropout_p=dropout, scale=scale)
    attended = layer.attention.output(asking.pack(context.transpose(1, 2).flatten(2)), queries)
    return layer.output(layer.intermediate(attended), attended)


def run_deberta(
    model: nn.Module,
    tokens: dict[str, Tensor],
    token_type_ids: Tensor,
    positions: Tensor,
    mask: Tensor,
    wanted: Tensor,
    every_layer: list[Tensor] | None = None,
) -> Tensor:
    """The last states (rows, W, H) of the tokens `wanted` (rows, W). `mask` (rows, L, L) says who attends to whom.

    `tokens` holds `input_ids` or `inputs_embeds`. `every_layer` gets the embeddings and each layer's states.
    """
    states = model.embeddings(**tokens, token_type_ids=token_type_ids, position_ids=positions)
    # An exported graph may follow the values. On a TPU, every shape must follow from the inputs' shapes.
    reach = positions.shape[1] if positions.device.type == "xla" else positions.max() + 1
    relative = _relative_embeddings(model.encoder, reach, states.device)
    distance = positions[:, :, None] - positions[:, None, :] + (reach - 1)
    heads = model.config.num_attention_heads
    pairs = _pairs(distance, mask, heads)
    # Dropout keeps the padding, so that a seed draws the same wherever it runs.
    packs = not (model.training and model.config.hidden_dropout_prob) and can_read_values(states)
    asking = asked = Packing(mask.any(1) if packs else None)
    states = asked.pack(states)

    for layer in model.encoder.layer:
        if every_layer is not None:
            every_layer.append(asked.unpack(states))
        queries = states
        if layer is model.encoder.layer[-1]:
            queries, distance, mask = (take_tokens(whole, wanted) for whole in (asked.unpack(states), distance, mask))
            pairs = _pairs(distance, mask, heads)
            # An ending's padding asks for one token over and over.
            asking = Packing(wanted != functional.pad(wanted[:, :-1], (1, 0), value=-1) if packs else None)
            queries = asking.pack(queries)
        inputs = (layer, queries, states, relative, pairs, asking, asked)
        recompute = layer.gradient_checkpointing and layer.training
        states = checkpoint(_layer, *inputs, use_reentrant=False) if recompute else _layer(*inputs)
    states = asking.unpack(states)
    if every_layer is not None:
        every_layer.append(states)
    return states
