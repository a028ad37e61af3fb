import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hf_diffnet.modeling.attention_diffnet import ATTENTIONS, discriminative_module, modified_aoa
from hf_diffnet.modeling.head_diffnet import Highway, cosine_loss


def softmax(values):
    return [math.exp(value) / sum(map(math.exp, values)) for value in values]


def cosine(a, b):
    return float(a @ b / np.linalg.norm(a) / np.linalg.norm(b))


def algorithm_one(first, second, sign):
    m, n = len(first), len(second)
    sim = [[sign * cosine(first[i], second[j]) for j in range(n)] for i in range(m)]
    alpha = [softmax([sim[i][j] for i in range(m)]) for j in range(n)]
    beta = softmax([max(row) for row in sim])
    return softmax([sum(alpha[j][i] * beta[i] for i in range(m)) for j in range(n)])


def original(first, second, sign):
    sim = sign * first @ second.T
    beta = np.mean([softmax(column) for column in sim.T], axis=0)
    return sum(weight * np.array(softmax(row)) for weight, row in zip(beta, sim, strict=True))


def dot(first, second, sign):
    return softmax([sign * first.mean(0) @ token for token in second])


def sharp(first, second, sign):
    sim = np.array([[10 * sign * cosine(a, b) for b in second] for a in first])
    weights = np.array([np.dot(softmax(column), softmax(sim.max(1))) for column in sim.T])
    return weights / weights.sum()


LOOPS = {"modified": algorithm_one, "original": original, "dot": dot, "sharp": sharp}
LOOPS["mean"] = lambda first, second, sign: [1 / len(second)] * len(second)


@pytest.mark.parametrize("name", ATTENTIONS)
@given(st.integers(1, 6), st.integers(1, 6), st.sampled_from([1, -1]), st.integers(0, 999))
def test_each_attention_equals_a_plain_loop_whatever_the_padding_holds(name, m, n, sign, seed):
    first, second = np.random.default_rng(seed).normal(size=(2, 7, 4))
    masks = torch.arange(7) < m, torch.arange(7) < n
    gamma = ATTENTIONS[name](torch.tensor(first).float(), torch.tensor(second).float(), *masks, sign)
    assert gamma.tolist() == pytest.approx([*LOOPS[name](first[:m], second[:n], sign), *[0] * (7 - n)], abs=5e-6)


def test_each_ending_is_compared_with_each_other_and_averaged():
    states = np.random.default_rng(0).normal(size=(4, 5, 3))
    lengths = [5, 2, 3, 0]
    mask = torch.arange(5) < torch.tensor(lengths)[:, None]
    found = discriminative_module(modified_aoa, torch.tensor(states).float()[None], mask[None])[0]
    real = [states[k, : lengths[k]] for k in range(3)]
    for k, own in enumerate(real):
        expected = np.mean([algorithm_one(real[j], own, -1) @ own for j in range(3) if j != k], axis=0)
        assert found[k].tolist() == pytest.approx(expected, abs=1e-6)


def test_cosine_loss_is_the_mean_over_pairs_of_real_endings():
    outputs = torch.tensor([[[1.0, 0], [0, 2], [3, 3]], [[1, 0], [-1, 0], [9, 9]]])
    present = torch.tensor([[True, True, True], [True, True, False]])
    assert cosine_loss(outputs, present).tolist() == pytest.approx([2 * 0.5**0.5 / 3, -1])


def test_highway_mixes_its_transform_with_its_input():
    layer = Highway(1, "tanh")
    values = {"transform.weight": [[2.0]], "transform.bias": [0.0], "gate.weight": [[0.0]], "gate.bias": [math.log(3)]}
    layer.load_state_dict({name: torch.tensor(value) for name, value in values.items()})
    assert layer(torch.tensor([0.5])).item() == pytest.approx(math.tanh(0.75 * math.tanh(1) + 0.25 * 0.5))
