"""The network of the `prose` layout: DeBERTa-v3 on a story and its readings, and the verdict on each candidate.

A reading's positions go on from the story's, so with no older story it gives the stock encoder's states.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .deberta_diffnet import SIZE_STEP, Packing, position_rows, position_table
from .onednn_diffnet import faster_products
from .readings_diffnet import CANDIDATE
from .tensors_diffnet import can_read_values

PROSE_SHAPES = {
    **dict.fromkeys(("input_ids", "attention_mask", "segment_ids", "sentence_ids"), "stories, readings, tokens"),
    **dict.fromkeys(("owners", "recalls"), "stories, readings"),
    **dict.fromkeys(("story_ids", "story_mask", "story_sentence_ids"), "stories, story tokens"),
    "ending_mask": "stories, endings, one",
}
# In tokens: what attention takes at a time, and what the other layers do. They bound the memory of any batch.
BLOCK_TOKENS, PASS_TOKENS = {"cpu": 448}, {"cpu": 2304}
DEVICE_TOKENS = 8192
# Log-odds that count for nothing, and are finite in float16.
NEVER = -1e4


class Findings(NamedTuple):
    """For each reading. Faults are log-odds, in two columns: that it doesn't follow on, and that it breaks a fact."""

    faults: Tensor  # (readings, 2)
    token_faults: Tensor  # (readings, tokens, 2)
    sources: Tensor  # (readings, story tokens + tokens): the chance that each one's sentence is what is contradicted
    sentences: Tensor  # (readings, 2): the numbers of the candidate's sentence and the story's that conflict most


def _skew(scores: Tensor, columns: Any) -> Tensor:
    """From (..., A, A + columns - 1), the view whose [a, b] is [a, A - 1 - a + b]. It spares a gather."""
    *batch, rows, width = scores.shape
    return scores.flatten(-2)[..., rows - 1 : -1].reshape(*batch, rows, width - 1)[..., :columns]


def _times(states: Tensor, others: Tensor) -> Tensor:
    """(heads, sequences, T, D) by (heads, N, D), with no copy of `others` for each sequence."""
    return (states.flatten(1, 2) @ others.transpose(1, 2)).reshape(*states.shape[:3], -1)


class _Block:
    """A story, or some readings that may attend to one: `ids` and `real` are (sequences, tokens)."""

    def __init__(self, ids: Tensor, real: Tensor, story: "_Block | None" = None, seen: Tensor | None = None) -> None:
        self.ids, self.real, self.story = ids, real, story
        self.visible = real if seen is None else torch.cat([seen, real], 1)
        self.packing = Packing(None if torch.jit.is_tracing() else real, rounded=False)
        self.is_story = seen is None
        self.memory: dict[int, tuple[Tensor, Tensor]] = {}  # a story's keys and values by layer, (heads, tokens, D)
        self.pointers: Any = 0  # where a reading's tokens point: a learnt mix of the upper layers' attention
        self.states = ids


class _Encoder:
    """One call's passes, which share the projections of the relative positions."""

    def __init__(self, model: Any, pointer: Tensor, reach: Any) -> None:
        self.model, self.pointer, self.zero = model, pointer, reach - 1
        self.heads = model.config.num_attention_heads
        self.scale = 1 / math.sqrt(3 * model.config.hidden_size / self.heads)
        table, rows = position_table(model.encoder, pointer.device), position_rows(model.encoder, reach, pointer.device)
        if can_read_values(rows):
            table, rows = table[int(rows[0]) : int(rows[-1]) + 1], rows - rows[0]
        self.positions = [  # (heads, distances, D): falling as keys, and rising as queries
            (
                self._by_head(own.key_proj(table))[:, rows.flip(0)],
                self._by_head(own.query_proj(table) * self.scale)[:, rows],
            )
            for own in (layer.attention.self for layer in model.encoder.layer)
        ]

    def _by_head(self, states: Tensor) -> Tensor:
        """(..., H) to (heads, ..., D)."""
        return states.reshape(*states.shape[:-1], self.heads, -1).movedim(states.dim() - 1, 0).contiguous()

    def _attend(self, depth: int, block: _Block, *packed: Tensor) -> Tensor:
        query, key, value = (self._by_head(block.packing.unpack(states)) for states in packed)
        (as_keys, as_queries), zero = self.positions[depth], self.zero
        story = block.story.memory[depth] if block.story else None
        tokens, before = query.shape[2], 0 if story is None else story[0].shape[1]
        content = query @ key.transpose(2, 3)
        scores = content + _skew(_times(key, as_queries[:, zero - tokens + 1 : zero + tokens]), tokens).transpose(2, 3)
        if story is not None:
            shared = _skew(story[0] @ as_queries[:, zero + 1 : zero + before + tokens].transpose(1, 2), tokens)
            earlier = _times(query, story[0])
            scores = torch.cat([earlier + shared.transpose(1, 2).contiguous()[:, None], scores], -1)
        scores += _skew(_times(query, as_keys[:, zero - before - tokens + 1 : zero + tokens]), before + tokens)
        if not (can_read_values(query) and block.visible.all()):
            scores += torch.where(block.visible, 0.0, NEVER)[:, None].to(scores.dtype)
        if story is None:
            context = scores.softmax(-1) @ value
        else:
            to_story, to_own = scores.softmax(-1).split([before, tokens], -1)
            context = _times(to_story, story[1].transpose(1, 2)) + to_own @ value
        if block.is_story:
            block.memory[depth] = key[:, 0], value[:, 0]
        elif depth >= len(self.pointer) // 2:
            parts = [earlier, content] if story else [content]
            mixed = [(self.pointer[depth, None] @ part.flatten(1)).reshape(part.shape[1:]) for part in parts]
            block.pointers = block.pointers + torch.cat(mixed, -1).float()
        return block.packing.pack(context.permute(1, 2, 0, 3).flatten(2))

    def run(self, blocks: Sequence[_Block]) -> None:
        """The blocks' tokens go through the linear layers together. A story comes before its readings."""
        parts = [block.packing.pack(self.model.embeddings(block.ids)) for block in blocks]
        if torch.jit.is_tracing():
            states, sizes = parts[0], None
        else:  # oneDNN keeps a kernel for each size that it meets, so the size is rounded up with unread tokens
            sizes = [*map(len, parts), -sum(map(len, parts)) % SIZE_STEP]
            states = torch.cat([*parts, spare := parts[0][:1].expand(sizes[-1], -1).detach()])
        states = states.to(self.positions[0][0].dtype)
        # Only the last story can have readings in a later pass.
        finished = [block for block in blocks if block.is_story][:-1]
        for depth, layer in enumerate(self.model.encoder.layer):
            own = layer.attention.self
            projected = own.query_proj(states) * self.scale, own.key_proj(states), own.value_proj(states)
            if sizes is None:
                context = self._attend(depth, blocks[0], *projected)
            else:
                split = zip(blocks, *(whole.split(sizes) for whole in projected), strict=False)
                context = torch.cat([*(self._attend(depth, *one) for one in split), spare.to(states.dtype)])
                for story in finished:
                    story.memory.clear()
            attended = layer.attention.output(context, states)
            states = layer.output(layer.intermediate(attended), attended)
        for block, last in zip(blocks, [states] if sizes is None else states.split(sizes), strict=False):
            block.states = block.packing.unpack(last)


def _by_sentence(weights: Tensor, numbers: Tensor) -> Tensor:
    """For each token, the sum of the weights in its sentence."""
    return ((numbers[:, :, None] == numbers[:, None]) * weights[:, None]).sum(-1)


def _findings(head: Any, block: _Block, given: Mapping[str, Tensor], story_numbers: Tensor) -> Findings:
    states, own = block.states.to(head.score.weight.dtype), given["segment_ids"] == CANDIDATE
    follows, tokens = head.score(states[:, 0])[:, 0].float(), head.faults(states).float()
    if head.nli:
        agrees = head.nli(states)
        follows, tokens = follows + agrees[:, 0], tokens - torch.stack([agrees * 0, agrees / 2], -1)
    # The numbers of the story's sentences that each reading sees, with 0 on every other token.
    numbers = torch.cat([story_numbers.expand(own.shape[0], -1), given["sentence_ids"] * ~own], 1) * block.visible
    reads, sees = given["recalls"] == 0, numbers > 0
    tokens = torch.where(own[..., None] & torch.stack([reads, sees.any(-1)], -1)[:, None], tokens, NEVER)
    misfit = torch.cat([torch.where(reads, -follows, NEVER)[:, None], tokens[..., 0]], 1).logsumexp(1)
    blame = torch.where(own, tokens[..., 1].detach(), 2 * NEVER).softmax(-1)
    looks = torch.where(sees[:, None], block.pointers, NEVER).softmax(-1)
    sources = _by_sentence((looks * blame[..., None]).sum(1), numbers)
    own_numbers = given["sentence_ids"] * own
    worst = own_numbers.gather(1, _by_sentence(blame, own_numbers).argmax(1, keepdim=True))
    sentences = torch.cat([worst, numbers.gather(1, sources.argmax(1, keepdim=True))], 1)
    return Findings(torch.stack([misfit, tokens[..., 1].logsumexp(1)], 1), tokens, sources, sentences)


def _blocks(inputs: Mapping[str, Tensor]) -> Iterator[tuple[_Block, Tensor]]:
    """Each story, and then its readings by length, with their places in the batch."""
    ids, real = inputs["input_ids"].flatten(0, 1), inputs["attention_mask"].flatten(0, 1).bool()
    lengths, room = real.sum(1), BLOCK_TOKENS.get(ids.device.type, DEVICE_TOKENS)
    # Readings that need no older story go together, whichever stories they are of, under the number -1.
    numbers = torch.arange(len(inputs["story_ids"]), device=ids.device)[:, None]
    needs = torch.where((inputs["story_mask"][:, :1] > 0) & (inputs["recalls"] == 0), numbers, -1).flatten()
    for number in needs[lengths > 0].unique().tolist():
        story, before = None, int(inputs["story_mask"][number].sum()) if number >= 0 else 0
        places = ((needs == number) & (lengths > 0)).nonzero()[:, 0]
        if before:
            story = _Block(inputs["story_ids"][number, None, :before], real.new_ones(1, before))
            yield story, places[:0]
        places = places[lengths[places].argsort(descending=True, stable=True)]
        while len(places):
            longest = int(lengths[places[0]])
            some, places = places.tensor_split([max(1, room // longest)])
            yield _Block(ids[some, :longest], real[some, :longest], story, real.new_ones(len(some), before)), some


def _passes(inputs: Mapping[str, Tensor]) -> Iterator[list[tuple[_Block, Tensor]]]:
    room, size = PASS_TOKENS.get(inputs["input_ids"].device.type, DEVICE_TOKENS), 0
    blocks: list[tuple[_Block, Tensor]] = []
    for block, places in _blocks(inputs):
        if blocks and size + block.ids.numel() > room:
            yield blocks
            blocks, size = [], 0
        blocks.append((block, places))
        size += block.ids.numel()
    yield blocks


def read(transformer: Any, head: Any, inputs: Mapping[str, Tensor]) -> Findings:
    """The findings of every reading in a batch, story after story. An exported graph takes one story."""
    flat = {name: inputs[name].flatten(0, 1) for name in ("segment_ids", "sentence_ids", "recalls")}
    (_, readings, tokens), story_tokens = inputs["input_ids"].shape, inputs["story_ids"].shape[1]
    device = inputs["input_ids"].device
    pointer = head.pointer(torch.arange(head.pointer.num_embeddings, device=device)).to(transformer.dtype)
    with faster_products(inputs["input_ids"]):
        encoder = _Encoder(transformer, pointer, story_tokens + tokens)
        if torch.jit.is_tracing():
            story = _Block(inputs["story_ids"], inputs["story_mask"] > 0)
            seen = story.real & (flat["recalls"] == 0)[:, None]
            encoder.run([story])
            encoder.run([block := _Block(inputs["input_ids"][0], inputs["attention_mask"][0] > 0, story, seen)])
            return _findings(head, block, flat, inputs["story_sentence_ids"])

        count, sizes = len(flat["recalls"]), ((2,), (tokens, 2), (story_tokens + tokens,))
        faults, token_faults, sources = (torch.full((count, *size), NEVER, device=device) for size in sizes)
        sentences = flat["recalls"].new_zeros(count, 2)
        for blocks in _passes(inputs):
            encoder.run([block for block, _ in blocks])
            for block, some in (pair for pair in blocks if not pair[0].is_story):
                longest = block.ids.shape[1]
                before = block.visible.shape[1] - longest
                given = {name: part[some, :longest] if part.dim() > 1 else part[some] for name, part in flat.items()}
                with torch.autocast(device.type, enabled=False):
                    found = _findings(head, block, given, inputs["story_sentence_ids"][some[:1] // readings, :before])
                faults[some], token_faults[some, :longest], sentences[some] = *found[:2], found.sentences
                sources[some, :before] = found.sources[:, :before]
                sources[some, story_tokens : story_tokens + longest] = found.sources[:, before:]
        return Findings(faults, token_faults, sources, sentences)


def worst_readings(values: Tensor, inputs: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
    """For each candidate (stories, endings), the highest of its readings' `values`, and which reading has it."""
    owners = inputs["owners"]
    owned = owners[:, None] == torch.arange(1, inputs["ending_mask"].shape[1] + 1, device=owners.device)[:, None]
    return torch.where(owned, values.reshape(owners.shape)[:, None], 10 * NEVER).max(-1)


def verdicts(found: Findings, inputs: Mapping[str, Tensor], lines: Any) -> tuple[Tensor, Tensor, Tensor]:
    """Each candidate's log-odds of fitting, those of a conflict, and the sentences in conflict. Odds of faults add."""
    slopes, intercepts = found.faults.new_tensor(lines).T
    faults = found.faults * slopes + intercepts
    conflicts, where = worst_readings(faults[:, 1], inputs)
    sentences = found.sentences.reshape(where.shape[0], -1, 2).gather(1, torch.stack([where, where], -1))
    return -worst_readings(faults.logsumexp(1), inputs)[0], conflicts, sentences
