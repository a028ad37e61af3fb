import threading
import time

import pytest
import torch
from tiny_models import FAMILIES, TEST, TRAIN, same_weights
from torch.nn import functional
from training_steps import failing_at

from hf_diffnet import DiffNetForStoryCloze, load_model, train
from hf_diffnet.training import cpu_speedups
from hf_diffnet.training.cpu_speedups import OwnOperations, has_own_operations, side_by_side
from hf_diffnet.training.loop import Loop


@pytest.fixture(autouse=True)
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def threads_of_a_new_thread():
    seen = []
    (thread := threading.Thread(target=lambda: seen.append(torch.get_num_threads()))).start()
    thread.join()
    return seen[0]


def test_work_runs_two_at_a_time_in_order_with_the_callers_settings_and_half_its_threads():
    both = threading.Barrier(2, timeout=30)

    def work(item):
        both.wait()
        return item, torch.get_num_threads(), torch.is_grad_enabled(), (torch.eye(2) @ torch.eye(2)).dtype

    with torch.no_grad(), torch.autocast("cpu"):
        assert list(side_by_side(work, range(4))) == [(item, 1, False, torch.bfloat16) for item in range(4)]
    assert torch.get_num_threads() == threads_of_a_new_thread() == 2


def test_an_error_in_one_batch_reaches_the_caller_and_the_threads_are_given_back():
    with pytest.raises(ZeroDivisionError):
        list(side_by_side(lambda item: 1 / item, [1, 0, 2]))
    assert threads_of_a_new_thread() == 2


@pytest.mark.parametrize("kind", ["transformer", "bilstm"])
def test_batches_have_the_scores_of_their_rows_alone(tiny, kind):
    system = load_model(tiny.trained(kind))
    alone = [system.score(row)[0] for row in TEST]
    torch.testing.assert_close(system.score(TEST), alone, atol=2e-5, rtol=0)


@pytest.mark.parametrize("family", ["bert", "deberta-v2"])
def test_without_dropout_halves_train_the_model_that_whole_batches_do(tiny, tmp_path, family):
    settings = {"dropout": 0, "head_dropout": 0, "batch_size": 5, "gradient_accumulation": 3}
    recipe = tiny.recipe("transformer", encoder=tiny.encoder(family), **settings)
    for threads in (1, 2):
        torch.set_num_threads(threads)
        train(recipe, train=TRAIN[:40], output_dir=tmp_path / str(threads))
    torch.testing.assert_close(*(list(load_model(tmp_path / name).score(TEST)) for name in "12"), atol=1e-4, rtol=0)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_the_model_is_the_same_whichever_half_is_slower_and_across_a_stop(tiny, tmp_path, monkeypatch, precision):
    recipe = tiny.recipe("transformer", batch_size=4, gradient_accumulation=2, checkpoint_steps=1, precision=precision)
    loss, delayed = Loop._loss, []

    def run(slower, **options):
        def late(self, batch, rows):
            if batch.index(rows[0]) % 2 == slower and len(rows) == 2:
                delayed.append(time.sleep(0.03))
            return loss(self, batch, rows)

        monkeypatch.setattr(Loop, "_loss", late)
        train(recipe, train=TRAIN[:27], output_dir=tmp_path / str(slower), **options)

    run(0)
    with pytest.raises(KeyboardInterrupt), failing_at(2):
        run(1)
    run(1, resume=True)
    assert delayed and same_weights(tmp_path / "0", tmp_path / "1")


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
        monkeypatch.setattr(cpu_speedups, "HAS_AMX", has_amx)
        with torch.autocast("cpu"), OwnOperations(0):
            output = layer(states)
        assert ("Bf16Linear" in output.grad_fn.name()) == has_amx
        return output, *torch.autograd.grad((output * upstream).sum(), wanted)

    torch.testing.assert_close(run(True), run(False), rtol=0.02, atol=0.02)


def test_amx_leaves_fp32_alone(monkeypatch):
    monkeypatch.setattr(cpu_speedups, "HAS_AMX", True)
    layer, states = torch.nn.Linear(8, 5), torch.randn(3, 8)
    with OwnOperations(0):
        output = layer(states)
    assert torch.equal(output, layer(states))
