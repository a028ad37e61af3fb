"""Cross-validate other readings of the paper's BiLSTM within v1.0 val.

python scripts/benchmarks/bilstm_readings.py bilstm --set vectors=FILE --output-dir results/readings

`bilstm` is built as Keras would have built it, one difference at a time. `bilstm-bert` gets each input and pooling for
its features. The readings are patched in here, so that the model has no setting that gains nothing.
"""

import argparse
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor, nn

from hf_diffnet.cli.main import run_guarded
from hf_diffnet.files import write_json
from hf_diffnet.modeling import layouts_diffnet, rows_diffnet, words_diffnet
from hf_diffnet.modeling.bilstm_diffnet import WordVectors
from hf_diffnet.modeling.head_diffnet import Highway
from hf_diffnet.recipes import load_recipe, parse_assignments
from hf_diffnet.systems.diffnet import DiffNetSystem
from hf_diffnet.training import fit_diffnet, networks
from hf_diffnet.training.cross_validation import cross_validate

# No ending in Story Cloze has more words.
PADDED_WORDS = 20
POOLINGS = ("mean", "ending-mean", "first-token")
_KNOWN: dict[str, np.ndarray] = {}
_FILTERED = re.compile(r"""[!"#$%&()*+,\-./:;<=>?@\[\\\]^_`{|}~]""")

Patch = tuple[Any, str, Any]


def keras_words(text: str) -> list[str]:
    """Lower case, and no punctuation but the apostrophe."""
    return _FILTERED.sub(" ", text.lower()).split()


def keras_inputs(
    story: Sequence[str], endings: Sequence[Sequence[str]], ids: Mapping[str, int], side: str | None, drop: bool
) -> dict[str, Any]:
    """With `drop`, unknown words are left out. With a `side`, each ending is padded there, and nothing is masked."""
    if drop:
        endings = [[word for word in ending if word in ids or word.lower() in ids] or ending for ending in endings]
    inputs = words_diffnet.word_inputs(story, endings, ids)
    for name, filler in (("ending_ids", 0), ("ending_mask", 1), ("match_features", [0, 0, 0])) if side else ():
        for values in inputs[name]:
            place = 0 if side == "before" else len(values)
            values[place:place] = [filler] * (PADDED_WORDS - len(values))
    return inputs


def trained_padding(self: WordVectors, ids: Tensor, forward: Any = WordVectors.forward) -> Tensor:
    self.trained.padding_idx = None
    return forward(self, ids)


def hard_sigmoid(values: Tensor) -> Tensor:
    return (0.2 * values + 0.5).clamp(0, 1)


def hard_lstm(self: nn.LSTM, vectors: Tensor, gate: Any = hard_sigmoid) -> tuple[Tensor, None]:
    state = cell = vectors.new_zeros(len(vectors), self.hidden_size)
    states = []
    for step in (vectors @ self.weight_ih_l0.T + self.bias_ih_l0 + self.bias_hh_l0).unbind(1):
        enter, keep, new, leave = torch.addmm(step, state, self.weight_hh_l0.T).chunk(4, -1)
        cell = gate(keep) * cell + gate(enter) * new.tanh()
        states.append(state := gate(leave) * cell.tanh())
    return torch.stack(states, 1), None


def keras_highway(self: Highway, inputs: Tensor) -> Tensor:
    """Keras 1's layer, whose transform is linear by default. The paper's SELU follows it."""
    gate = self.gate(inputs).sigmoid()
    return self.activation(gate * self.transform(inputs) + (1 - gate) * inputs)


def _pooled(system: DiffNetSystem, batch: Mapping[str, Tensor]) -> Tensor:
    """(stories, endings, POOLINGS, H)."""
    encoder, real = system.frozen_model(), batch["attention_mask"]
    states = encoder._states(batch, encoder._every_token(batch)).unflatten(0, real.shape[:2])
    tokens = torch.stack([real, batch["segment_ids"] == 2, real.cumsum(-1) == 1], 2).float()
    return tokens / tokens.sum(-1, keepdim=True).clamp_min(1) @ states


def _features(order: str, pooling: str) -> list[Patch]:
    """One pass of BERT serves every pooling, fold and seed."""

    def paired(story: list[int], endings: Any, template: Any, ending_first: bool) -> dict[str, Any]:
        return layouts_diffnet.paired(story * (order != "ending"), endings, template, order != "story-ending")

    def features(system: DiffNetSystem, rows: Sequence[dict[str, Any]]) -> list[np.ndarray]:
        new = [row for row in rows if str(row) not in _KNOWN]
        found = system._batched(new, partial(_pooled, system), lambda r: (len(r["input_ids"]), len(r["input_ids"][0])))
        _KNOWN.update(zip(map(str, new), found, strict=True))
        return [_KNOWN[str(row)][:, POOLINGS.index(pooling)] for row in rows]

    return [
        (rows_diffnet, "paired", paired),
        (DiffNetSystem, "_frozen_features", features),
        (fit_diffnet, "keep_features", lambda system: None),  # its keys know nothing of the pooling
    ]


def _inputs(side: str | None = None, drop: bool = False) -> list[Patch]:
    return [
        (rows_diffnet, "word_inputs", partial(keras_inputs, side=side, drop=drop)),
        (WordVectors, "forward", trained_padding),
    ]


_TOKENISER = [(module, "split_words", keras_words) for module in (rows_diffnet, networks)]
_LSTM, _HIGHWAY = [(nn.LSTM, "forward", hard_lstm)], [(Highway, "forward", keras_highway)]
KERAS: dict[str, list[Patch]] = {
    "ours": [],
    "padding-before": _inputs("before"),
    "padding-after": _inputs("after"),
    "tokeniser": _TOKENISER,
    "unknown-words-dropped": _inputs(drop=True),
    "hard-sigmoid": _LSTM,
    "highway": _HIGHWAY,
    "all-padding-before": _inputs("before", drop=True) + _TOKENISER + _LSTM + _HIGHWAY,
    "all-padding-after": _inputs("after", drop=True) + _TOKENISER + _LSTM + _HIGHWAY,
}
FEATURES = {
    f"{order}+{pooling}": _features(order, pooling)
    for order in ("ending-story", "story-ending", "ending")
    for pooling in POOLINGS
    if (order, pooling) != ("ending", "ending-mean")  # it is the mean
}
READINGS = {"bilstm": KERAS, "bilstm-bert": FEATURES}


def measure(arguments: argparse.Namespace) -> None:
    for seed in range(arguments.seeds):
        for name, changes in READINGS[arguments.recipe].items():
            path = Path(arguments.output_dir, arguments.recipe, f"{name}+seed={seed}.json")
            if path.exists() or (arguments.readings and name not in arguments.readings):
                continue
            # The plain mean stands for the flat attention, and spares the story's LSTM. Keras shuffles at random.
            settings = {"seed": seed, "attention": "mean", "group_by_length": False} | parse_assignments(arguments.set)
            recipe = load_recipe(arguments.recipe, **settings)
            with ExitStack() as stack:
                for change in changes:
                    stack.enter_context(patch.object(*change))
                result = cross_validate(recipe, arguments.data, arguments.folds)
            write_json(path, {"reading": name, **result})
            print(name, seed, result["accuracy_by_epoch"], result["loss_by_epoch"][-1], flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("recipe", choices=READINGS)
    parser.add_argument("--readings", nargs="+", choices=[*KERAS, *FEATURES], help="default: all of the recipe's")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--data", default="v1.0:val")
    parser.add_argument("--folds", type=int, default=3)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--output-dir", required=True)
    sys.exit(run_guarded(lambda: measure(parser.parse_args())))
