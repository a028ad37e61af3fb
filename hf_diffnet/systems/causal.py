"""Any causal language model, which prefers the ending that it finds likeliest after the story.

The tokens and the sums are those of lm-evaluation-harness. But a story is read once for all its endings, and logits are
made only for the endings' tokens, a bounded number at a time.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ..data.examples import Example, Prompt
from ..errors import ModelError
from ..modeling.onednn_diffnet import faster_products
from .base import Prediction
from .batches import batch_tokens, in_batches
from .stock import TEXT_STAYS_TEXT, StockSystem
from .threads import input_device, scoring_with

# Tokens times the vocabulary: 256 MB in float32.
MAX_LOGITS = 1 << 26
# The harness's, for a model that states no limit.
DEFAULT_LENGTH = 2048
# Attention grows as the square of a sequence, so endings share one only up to this many of their tokens.
SHARED_TOKENS = 256


class Query(NamedTuple):
    """Token ids: a context, and continuations that each follow it."""

    context: list[int]
    continuations: list[list[int]]

    @property
    def length(self) -> int:
        """A continuation's last token is predicted and never read."""
        return len(self.context) + sum(len(tokens) - 1 for tokens in self.continuations)


def padded(sequences: Sequence[Sequence[int]], filler: int = 0) -> Tensor:
    return pad_sequence([torch.tensor(ids) for ids in sequences], batch_first=True, padding_value=filler)


@torch.no_grad()
def _start_token(model: Any, tokenizer: Any) -> int:
    """What stands for an empty context. transformers opens BERT as a causal model too, and this refuses it."""
    starts = [token for token in (tokenizer.bos_token_id, tokenizer.eos_token_id) if token is not None]
    first, second = model(torch.tensor([[5, 6, 7], [5, 6, 8]], device=input_device(model))).logits[:, -3]
    if not starts or not torch.allclose(first, second, atol=1e-5, rtol=max(1e-4, torch.finfo(first.dtype).eps)):
        name = model.name_or_path or "The model"
        raise ModelError(f"{name} is not a causal language model. Choose one such as openai-community/gpt2.")
    return starts[0]


def _lay_out(query: Query) -> tuple[list[int], list[int], list[int], list[int]]:
    """One sequence's ids, positions and branches (0 for the context), and the place that predicts each target."""
    end = len(query.context)
    ids, positions, branches, places = list(query.context), list(range(end)), [0] * end, []
    for branch, (*read, _) in enumerate(query.continuations, 1):
        places += [end - 1, *range(len(ids), len(ids) + len(read))]
        ids += read
        positions += range(end, end + len(read))
        branches += [branch] * len(read)
    return ids, positions, branches, places


class CausalSystem(StockSystem):
    def __init__(self, model: Any, tokenizer: Any, scoring: str) -> None:
        self.model, self.tokenizer, self.scoring = model, tokenizer, scoring
        config = model.config.get_text_config()
        self.max_length = (getattr(config, "max_position_embeddings", None) or DEFAULT_LENGTH) - self.virtual_tokens
        # A mask of ours takes the place of the model's own, and so of its sliding window.
        windows = (getattr(config, name, None) for name in ("sliding_window", "window_size", "attention_chunk_size"))
        self.longest_shared = min([self.max_length, *filter(None, windows)])
        with scoring_with(model):
            self.start = _start_token(model, tokenizer)
            if not self._can_share():
                self.longest_shared = 0

    def _can_share(self) -> bool:
        """Not every model follows a given mask and positions: one with ALiBi or a recurrence doesn't."""
        if self.virtual_tokens or self.model.config._attn_implementation not in ("eager", "sdpa"):
            return False  # these take only a mask of padding, and a GPU doesn't recover from trying another
        query = Query([5, 6], [[7, 8, 9, 10, 11], [12, 13, 14]])
        apart = np.concatenate(self._run([Query(query.context, [tokens]) for tokens in query.continuations]))
        with suppress(RuntimeError, TypeError, ValueError, IndexError):
            return np.allclose(self._run([query])[0], apart, atol=0, rtol=max(2e-6, torch.finfo(self.model.dtype).eps))
        return False

    def _log_probabilities(self, inputs: dict[str, Tensor], places: tuple[Tensor, Tensor], targets: Tensor) -> Tensor:
        """A hook hands the output layer the states at `places`, a part at a time.

        The model itself is called for each part, so that what it does after that layer, such as a cap, still applies.
        """
        head = self.model.get_output_embeddings()
        size = max(1, MAX_LOGITS // len(head.weight))
        parts: list[Tensor] = []

        def choose(_: Any, arguments: tuple[Tensor]) -> Tensor:
            if not parts:
                states = arguments[0][:, -inputs["input_ids"].shape[1] :]  # a tuned prompt's come first
                parts.extend(states[tuple(index.to(states.device) for index in places)].split(size))
            return parts[len(found)][None]

        found: list[Tensor] = []
        with head.register_forward_pre_hook(choose), faster_products(targets):
            for wanted in targets.split(size):
                logits = self.model(**inputs, use_cache=False).logits[0].float()
                found.append(-torch.nn.functional.cross_entropy(logits, wanted.to(logits.device), reduction="none"))
                inputs = {"input_ids": inputs["input_ids"][:1, :1]}
        return torch.cat(found)

    def _run(self, queries: list[Query]) -> list[np.ndarray]:
        ids, positions, branches, places = zip(*map(_lay_out, queries), strict=True)
        device = input_device(self.model)
        inputs = {"input_ids": padded(ids).to(device)}  # padding follows the text, which therefore never sees it
        if any(len(query.continuations) > 1 for query in queries):
            branch = padded(branches).to(device)[:, None, None]
            seen = ((branch == branch.mT) | (branch == 0)).tril()
            inputs["attention_mask"] = (~seen).to(self.model.dtype) * torch.finfo(self.model.dtype).min
            inputs["position_ids"] = padded(positions).to(device)
        pairs = torch.tensor([(row, at) for row, own in enumerate(places) for at in own], device=device)
        continuations = [tokens for query in queries for tokens in query.continuations]
        targets = torch.tensor([token for tokens in continuations for token in tokens], device=device)
        each = self._log_probabilities(inputs, pairs.unbind(1), targets).cpu().double()
        sums = iter(each.split(list(map(len, continuations))))
        return [np.array([float(next(sums).sum()) for _ in query.continuations]) for query in queries]

    def _tokens(self, story: str, endings: Sequence[str]) -> Query:
        """The story and each ending are tokenised together, and then parted."""
        joint, options = " ", TEXT_STAYS_TEXT | {"add_special_tokens": bool(story)}
        if isinstance(story, Prompt):
            joint, opened = story.joint, story.startswith(self.tokenizer.decode(self.start))
            options |= {"split_special_tokens": False, "add_special_tokens": not opened}
        context, *whole = self.tokenizer([story, *(story + joint + ending for ending in endings)], **options).input_ids
        if story and context[-1:] == [self.tokenizer.eos_token_id]:  # a tokenizer that closes every text
            context, whole = context[:-1], [tokens[:-1] for tokens in whole]
        return Query(context or [self.start], [tokens[len(context) :] or [self.start] for tokens in whole])

    def _parts(self, whole: Query) -> Iterator[Query]:
        """As few sequences as serve. One that is too long loses the start of its context, and then its own end."""
        part = Query(whole.context, [])
        for tokens in whole.continuations:
            grown = Query(whole.context, [*part.continuations, tokens])
            if part.continuations and grown.length > min(self.longest_shared, len(whole.context) + SHARED_TOKENS):
                yield self._cut(part)
                grown = Query(whole.context, [tokens])
            part = grown
        yield self._cut(part)

    def _cut(self, query: Query) -> Query:
        if query.length <= self.max_length:
            return query
        tokens = query.continuations[0][: self.max_length]
        return Query(query.context[len(tokens) - 1 - self.max_length :], [tokens])

    def likelihoods(self, wholes: Sequence[Query]) -> list[np.ndarray]:
        """The log-probability of each continuation."""
        parts = [list(self._parts(whole)) for whole in wholes]
        queries, tokens = [part for own in parts for part in own], batch_tokens(input_device(self.model).type)

        def shape(query: Query) -> tuple[int, int]:
            count = 1 + (query.length > self.longest_shared)  # so that these share no batch, and keep the model's mask
            return count, -(-query.length // count)

        with scoring_with(self.model):
            found = iter(in_batches(queries, shape, self._run, tokens))
        return [np.concatenate([next(found) for _ in own]) for own in parts]

    def judge(self, examples: Sequence[Example]) -> list[Prediction]:
        with scoring_with(self.model):
            stories = [row["story"][0] if len(row["story"]) == 1 else " ".join(row["story"]) for row in examples]
            wholes = [self._tokens(story, row["endings"]) for story, row in zip(stories, examples, strict=True)]
            sums = self.likelihoods(wholes)
            if self.scoring == "pmi":
                sums = list(
                    map(np.subtract, sums, self.likelihoods([self._tokens("", row["endings"]) for row in examples]))
                )
        found = []
        for total, query, row in zip(sums, wholes, examples, strict=True):
            units: Any = {"per-token": query.continuations, "per-char": row["endings"]}.get(str(self.scoring))
            cut = [len(query.context) + len(tokens) - 1 > self.max_length for tokens in query.continuations]
            found.append(self.prediction(total / list(map(len, units)) if units else total, cut))
        return found
