import pytest
import torch
from tiny_models import FAMILIES, TRAIN
from torch.nn import functional

from hf_diffnet import DiffNetForStoryCloze
from hf_diffnet.training import operations
from hf_diffnet.training.operations import OwnOperations, has_own_operations


@pytest.mark.parametrize("family", FAMILIES)
def test_dropout_draws_from_its_own_seed_and_never_from_torchs_generator(tiny, family):
    model = DiffNetForStoryCloze.from_encoder(tiny.encoder(family)).train()
    batch = model.processor([TRAIN[0]["story"]], [TRAIN[0]["endings"]], return_tensors="pt")
    state, logits = torch.get_rng_state(), []
    for seed in (0, 0, 1):
        with OwnOperations(seed):
            logits.append(model(**batch).logits.tolist())
    assert has_own_operations(model, torch.device("cpu"))
    assert logits[0] == logits[1] != logits[2] and torch.equal(state, torch.get_rng_state())


def test_the_dropout_is_the_stock_one():
    torch.manual_seed(0)
    (query, key, value), bias = torch.randn(3, 2, 2, 6, 4), torch.randn(2, 1, 6, 6)
    with OwnOperations(0):
        dropped = functional.dropout(torch.ones(100_000), 0.25)
        attended = functional.scaled_dot_product_attention(query, key, value, bias, dropout_p=1e-9, scale=0.3)
    assert dropped.unique().tolist() == pytest.approx([0, 4 / 3]) and dropped.mean() == pytest.approx(1, abs=0.01)
    torch.testing.assert_close(attended, functional.scaled_dot_product_attention(query, key, value, bias, scale=0.3))


def test_other_encoders_and_gradient_checkpointing_keep_the_stock_operations(tiny):
    other, checkpointed = (DiffNetForStoryCloze.from_encoder(tiny.encoder(family)) for family in ("albert", "bert"))
    checkpointed.activation_checkpointing_enable()
    assert not any(has_own_operations(model, torch.device("cpu")) for model in (other, checkpointed))


@pytest.mark.parametrize("above_frozen", [False, True])
@pytest.mark.parametrize("shape", [(1, 8), (3, 50, 8), (2, 2, 64, 8)])
def test_the_linear_layer_for_amx_has_the_stock_ones_output_and_gradients(monkeypatch, shape, above_frozen):
    torch.manual_seed(0)
    layer, states, upstream = torch.nn.Linear(8, 5), torch.randn(shape), torch.randn(*shape[:-1], 5)
    wanted = [*layer.parameters()] + ([] if above_frozen else [states.requires_grad_()])

    def run(has_amx):
        monkeypatch.setattr(operations, "HAS_AMX", has_amx)
        with torch.autocast("cpu"), OwnOperations(0):
            output = layer(states)
        assert ("Bf16Linear" in output.grad_fn.name()) == has_amx
        return output, *torch.autograd.grad((output * upstream).sum(), wanted)

    torch.testing.assert_close(run(True), run(False), rtol=0.02, atol=0.02)


def test_amx_leaves_fp32_alone(monkeypatch):
    monkeypatch.setattr(operations, "HAS_AMX", True)
    layer, states = torch.nn.Linear(8, 5), torch.randn(3, 8)
    with OwnOperations(0):
        output = layer(states)
    assert torch.equal(output, layer(states))
