import json
import math
import os

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tiny_models import TEST, TRAIN, same_weights, weights_of
from training_steps import failing_at

import hf_diffnet
from hf_diffnet import load_model, load_recipe, train
from hf_diffnet.errors import RecipeError
from hf_diffnet.training import devices, train_diffnet
from hf_diffnet.training.loop import Validation, epoch_batches, own_passes, rate_factor
from hf_diffnet.training.networks import make_trainable, new_transformer


def planted(rows):
    return [
        {**r, "endings": [f"{'yes' if k == r['label'] else 'no'} {e}" for k, e in enumerate(r["endings"])]}
        for r in rows
    ]


@pytest.mark.parametrize("kind", ["transformer", "bilstm"])
@pytest.mark.slow
def test_training_learns_a_planted_word(tiny, tmp_path, kind):
    recipe = tiny.recipe(kind, epochs=8, patience=8, learning_rate=0.02, batch_size=8, epoch_decay=1)
    if kind == "transformer":  # its random embeddings say too little to stay frozen
        recipe = load_recipe(recipe, freeze_embeddings=False, learning_rate=0.005, dropout=0)
    assert train(recipe, train=planted(TRAIN), test=planted(TEST), output_dir=tmp_path)["test"]["accuracy"] >= 0.9


@pytest.mark.slow
def test_the_same_seed_gives_the_same_model_and_another_does_not(tiny, tmp_path):
    for seed in (0, 1):
        train(tiny.recipe("transformer", seed=seed), train="sample:train", output_dir=tmp_path / str(seed))
    assert same_weights(tmp_path / "0", tiny.trained()) and not same_weights(tmp_path / "1", tiny.trained())


def test_the_stored_recipe_rebuilds_the_model(tiny, tmp_path):
    train(tiny.trained() / "recipe.yaml", train="sample:train", output_dir=tmp_path)
    assert same_weights(tmp_path, tiny.trained())


@pytest.mark.parametrize("family", ["bert", "deberta-v2"])
@pytest.mark.parametrize("changes", [{"batch_size": 4, "gradient_accumulation": 4}, {"gradient_checkpointing": True}])
@pytest.mark.slow
def test_accumulation_and_checkpointing_change_no_score(tiny, tmp_path, family, changes):
    recipe = tiny.recipe("transformer", encoder=tiny.encoder(family), dropout=0, head_dropout=0)
    for name, own in (("plain", {}), ("changed", changes)):
        train(recipe, train=TRAIN[:45], output_dir=tmp_path / name, **own)
    plain, changed = (torch.tensor(load_model(tmp_path / name).score(TEST)) for name in ("plain", "changed"))
    torch.testing.assert_close(changed, plain, atol=1e-4, rtol=0)


@pytest.mark.slow
def test_the_best_epoch_is_kept_and_training_stops_early(tiny, tmp_path, monkeypatch):
    recipe = tiny.recipe("transformer", schedule="exponential", warmup=0)
    accuracies = iter([0.5, 0.9, 0.6, 0.7, 1.0])
    with monkeypatch.context() as patch:
        patch.setattr(train_diffnet, "Validation", lambda loss, _, logits: Validation(loss, next(accuracies), logits))
        scores = train(recipe, train=TRAIN[:32], validation=TEST, output_dir=tmp_path / "long", epochs=9, patience=2)
    train(recipe, train=TRAIN[:32], output_dir=tmp_path / "two", epochs=2, validation_fraction=0)
    assert (scores["best_epoch"], len(scores["history"])) == (2, 4)
    assert same_weights(tmp_path / "long", tmp_path / "two")


@pytest.mark.slow
def test_the_bilstm_keeps_its_last_epoch_whatever_the_held_out_rows_say(tiny, tmp_path, monkeypatch):
    recipe, accuracies = tiny.recipe("bilstm", epochs=3), iter([0.9, 0.6, 0.5])
    monkeypatch.setattr(train_diffnet, "Validation", lambda loss, _, logits: Validation(loss, next(accuracies), logits))
    assert train(recipe, train=TRAIN[:32], validation=TEST, output_dir=tmp_path / "watched")["best_epoch"] == 3
    train(recipe, train=TRAIN[:32], output_dir=tmp_path / "blind", validation_fraction=0)
    assert same_weights(tmp_path / "watched", tmp_path / "blind")


def test_the_folder_holds_the_scores_that_the_saved_model_gives_and_no_story(tiny):
    folder = tiny.trained()
    scores = json.loads((folder / "scores.json").read_text())
    assert scores["test"]["accuracy"] == hf_diffnet.evaluate_model(folder, "sample:test")["accuracy"]
    assert (scores["trained_rows"], scores["validation"]["n"]) == (108, 12)
    assert scores["versions"]["torch"] == torch.__version__
    contents = b"".join(file.read_bytes() for file in folder.iterdir())
    assert not [row["id"] for row in TRAIN if row["story"][0].encode() in contents]


def test_frozen_weights_stay_and_the_others_move(tiny, tmp_path):
    train(
        tiny.recipe("transformer", encoder=tiny.encoder(), frozen_fraction=0.5), train=TRAIN[:32], output_dir=tmp_path
    )
    before, after = weights_of(tiny.encoder()), weights_of(tmp_path)
    moved = {
        name
        for name in before
        if "pooler" not in name and not torch.equal(before[name], after["encoder.transformer." + name])
    }
    assert moved and all(name.startswith("encoder.layer.1.") for name in moved)


def test_from_goes_on_with_a_models_weights_recipe_and_record(tiny, tmp_path):
    scores = train(
        train=TEST, start_from=tiny.trained(), output_dir=tmp_path, learning_rate=1e-9, head_learning_rate=1e-9
    )
    torch.testing.assert_close(weights_of(tmp_path), weights_of(tiny.trained()), atol=1e-6, rtol=0)
    assert scores["recipe"]["name"] == "fast" and not same_weights(tmp_path, tiny.trained())
    with pytest.warns(UserWarning, match="160 of these 160 rows"):
        hf_diffnet.evaluate_model(tmp_path, TRAIN + TEST)


def test_a_test_split_that_was_trained_on_is_reported(tiny, tmp_path):
    with pytest.warns(UserWarning, match="trained on 10 of these 20 rows"):
        scores = train(tiny.recipe("transformer"), train=TRAIN[:20], test=TRAIN[10:30], output_dir=tmp_path)
    assert scores["test"]["seen_in_training"] == 10


def test_bf16_trains_and_saves_float32(tiny, tmp_path):
    scores = train(tiny.recipe("transformer", precision="bf16"), train=TRAIN[:32], output_dir=tmp_path)
    assert scores["precision"] == "bf16" and math.isfinite(scores["history"][0]["train_loss"])
    assert {weight.dtype for weight in weights_of(tmp_path).values()} == {torch.float32}


@pytest.mark.parametrize(("has_bf16", "expected"), [(True, "bf16"), (False, "fp32")])
def test_auto_precision_follows_the_processor(monkeypatch, has_bf16, expected):
    monkeypatch.delenv("ACCELERATE_MIXED_PRECISION", raising=False)
    monkeypatch.setattr(devices, "cpu_has_bf16", lambda: has_bf16)
    assert devices.choose_precision("auto", torch.device("cpu")) == expected


@pytest.mark.slow
def test_the_tpu_launchers_bf16_casts_activations_and_not_weights(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", "no")
    monkeypatch.setenv("XLA_USE_BF16", "1")
    scores = train(tiny.recipe("transformer", precision="auto", max_steps=1), train=TRAIN[:16], output_dir=tmp_path)
    assert scores["precision"] == "bf16" and "XLA_USE_BF16" not in os.environ


def test_fp16_scales_the_loss_and_resumes_with_its_scale(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "choose_precision", lambda *_: "fp16")  # which a CPU is never given
    run = {"train": TRAIN[:48], "checkpoint_steps": 1, "resume": True, "validation_fraction": 0, "epochs": 3}
    with failing_at(7), pytest.raises(KeyboardInterrupt):
        train(tiny.recipe("transformer"), output_dir=tmp_path / "broken", **run)
    state = json.loads((tmp_path / "broken/checkpoints/step-0000000007/state.json").read_text())
    assert 1 < state["progress"]["scaler"]["scale"] <= 2**16
    for name in ("broken", "whole"):
        history = train(tiny.recipe("transformer"), output_dir=tmp_path / name, **run)["history"]
    assert same_weights(tmp_path / "broken", tmp_path / "whole")
    monkeypatch.undo()
    exact = train(tiny.recipe("transformer"), output_dir=tmp_path / "fp32", **run)["history"]
    assert [epoch["train_loss"] for epoch in history] == pytest.approx([e["train_loss"] for e in exact], abs=1e-3)
    assert not same_weights(tmp_path / "fp32", tmp_path / "whole")


def test_tensorboard_gets_the_loss_of_every_step(tiny, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    train(tiny.recipe("transformer"), train="sample:train", output_dir=tmp_path, report_to=["tensorboard"])
    events = EventAccumulator(str(tmp_path / "logs")).Reload()
    assert [event.step for event in events.Scalars("loss")] == list(range(1, 8))
    assert len(events.Scalars("validation_accuracy")) == 1


@given(st.lists(st.integers(1, 99), min_size=1, max_size=200), st.integers(1, 5), st.integers(1, 3), st.integers(1, 3))
def test_every_row_is_trained_on_once_an_epoch(lengths, size, accumulation, processes):
    recipe = load_recipe("fast", batch_size=size)
    seen = []
    for batch in epoch_batches(lengths, size * accumulation * processes, 0, 0, True):
        shares = [own_passes(batch, recipe, process, processes) for process in range(processes)]
        assert len({len(passes) for passes in shares}) == 1
        seen += [row for passes in shares for rows in passes for row in rows]
    assert sorted(seen) == list(range(len(lengths)))


def test_batches_are_grouped_by_length():
    assert all(max(batch) - min(batch) == 3 for batch in epoch_batches(range(64), 4, 0, 0, True))


def test_the_learning_rate_warms_up_and_decays():
    linear = [rate_factor(load_recipe("fast", warmup=0.4), step, 5, 5) for step in range(5)]
    assert linear == pytest.approx([0.5, 1, 1, 2 / 3, 1 / 3])
    assert [rate_factor(load_recipe("bilstm"), step, 2, 6) for step in (1, 2, 5)] == pytest.approx([1, 0.8, 0.64])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_recipe_file_reads_as_people_type_it(tmp_path, encoding):
    path = tmp_path / "mine.yaml"
    path.write_bytes("extends: bilstm\r\nlearning_rate: 3e-5\r\nmatch_features: [fuzzy]\r\n".encode(encoding))
    assert load_recipe(path) == load_recipe("bilstm", name="mine", learning_rate="0.00003", match_features="fuzzy")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("extends: fast\nepoch: 3", r"'epoch' in .*mine.yaml.*Did you mean 'epochs'"),
        ("extends: fast\nepochs: 2.5", "valid integer"),
        ("extends: fast\nepochs: true", "valid integer"),
        ("extends: fast\nlearning_rate: .nan", "finite number"),
        ("extends: fast\nepochs: 1\nepochs: 2", "twice.*line 3"),
        ("extends: fast\nformat_version: 2", "format version 2"),
        ("epochs: 3", "extends"),
        ("a: [", "not valid YAML"),
        ("", "key: value"),
    ],
)
def test_a_faulty_recipe_file_is_refused(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(RecipeError, match=message):
        load_recipe(tmp_path / "mine.yaml")


@pytest.mark.parametrize("family", ["bert", "deberta-v2"])
def test_gradient_checkpointing_computes_each_trained_layer_twice(tiny, family):
    recipe = tiny.recipe("transformer", encoder=tiny.encoder(family), gradient_checkpointing=True, frozen_fraction=0.5)
    model, calls = new_transformer(recipe), []
    make_trainable(model, recipe)
    for depth, layer in enumerate(model.encoder.layers()):
        layer.intermediate.register_forward_pre_hook(lambda *_, depth=depth: calls.append(depth))
    model.train()(**model.processor(["A."], [["b", "c"]], labels=[0], return_tensors="pt")).loss.backward()
    assert calls == [0, 1, 1]


@pytest.mark.slow
def test_from_with_another_recipe_keeps_the_models_encoder_and_layout(tiny, tmp_path):
    recipe = train("bert-large", train=TEST, start_from=tiny.trained(), output_dir=tmp_path, max_steps=1)["recipe"]
    assert (recipe["encoder"], recipe["layout"], recipe["batch_size"]) == ("deberta-v2-nli", "shared", 8)
    with pytest.raises(RecipeError, match="transformer model"):
        train("bilstm", train=TEST, start_from=tiny.trained(), output_dir=tmp_path / "other")
