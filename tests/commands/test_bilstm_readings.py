"""A reading that patched nothing, or the wrong thing, would be reported as ruled out."""

import runpy
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import torch
from tiny_models import TEST

from hf_diffnet import load_model

SCRIPT = runpy.run_path(str(Path(__file__).parents[2] / "scripts/benchmarks/bilstm_readings.py"))


def logits_under(changes, folder):
    with ExitStack() as stack:
        for change in changes:
            stack.enter_context(patch.object(*change))
        return np.array(load_model(folder).logits(TEST[:6]))


@pytest.mark.parametrize(("kind", "ours"), [("bilstm", "ours"), ("bilstm-bert", "story-ending+mean")])
def test_our_reading_is_the_model_as_it_is_and_each_other_one_is_a_different_model(tiny, kind, ours):
    folder = tiny.trained(kind)
    found = {name: logits_under(changes, folder) for name, changes in SCRIPT["READINGS"][kind].items()}
    np.testing.assert_allclose(found[ours], logits_under([], folder), atol=1e-5)
    assert len({values.round(4).tobytes() for values in found.values()}) == len(found)


def test_the_hard_lstm_is_the_stock_one_but_for_its_gates():
    torch.manual_seed(0)
    lstm, vectors = torch.nn.LSTM(5, 4, batch_first=True), torch.randn(3, 7, 5)
    torch.testing.assert_close(SCRIPT["hard_lstm"](lstm, vectors, torch.sigmoid)[0], lstm(vectors)[0])
    assert SCRIPT["hard_sigmoid"](torch.tensor([-3.0, 0, 1.25, 3])).tolist() == [0, 0.5, 0.75, 1]


def test_keras_drops_punctuation_and_unknown_words_and_pads_without_a_mask():
    words = SCRIPT["keras_words"]("He didn't, Zed!")
    inputs = SCRIPT["keras_inputs"](["he"], [words], {"<unk>": 1, "he": 2, "didn't": 3}, side="before", drop=True)
    assert inputs["ending_ids"] == [[0] * 18 + [2, 3]] and inputs["ending_mask"] == [[1] * 20]
    assert inputs["match_features"][0][17:] == [[0, 0, 0], [0, 1, 1], [0, 0, 0]]
