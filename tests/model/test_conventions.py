"""What works on a stock transformers model works on this one."""

import shutil

import pytest
import torch
import transformers
from safetensors.torch import save_file
from tiny_models import ENDINGS, ROWS, STORIES, TRAIN, logits_of, weights_of

from hf_diffnet import (
    DiffNetCollator,
    DiffNetError,
    DiffNetForStoryCloze,
    evaluate_model,
    load_examples,
    load_model,
    load_recipe,
    train,
)

FORMS = [("bert", "story-ending"), ("roberta", "shared"), ("deberta-v2", "story-ending"), ("deberta-v2", "shared")]
# Each with the most tokens that its table of 128 positions allows.
FAMILIES = dict.fromkeys(["albert", "bert", "convbert", "deberta", "distilbert", "electra", "modernbert"], 128)
FAMILIES |= dict.fromkeys(["camembert", "data2vec-text", "longformer", "mpnet", "roberta-prelayernorm"], 126)


def build(tiny, family, layout="story-ending", **options):
    torch.manual_seed(0)
    model = DiffNetForStoryCloze.from_encoder(tiny.encoder(family), layout=layout, **options)
    return model, model.processor(STORIES, ENDINGS, return_tensors="pt")


@pytest.mark.parametrize("family", FAMILIES)
def test_an_encoder_of_any_family_trains_saves_and_scores_at_its_length_limit(tiny, tmp_path, family):
    rows = [{**row, "story": row["story"] * 9} for row in TRAIN[:4]]
    recipe = tiny.recipe("transformer", encoder=tiny.encoder(family), layout="ending-story", validation_fraction=0)
    with pytest.warns(UserWarning, match="4 of 4 rows"):
        reported = train(recipe, train=rows, test=rows, output_dir=tmp_path)["test"]["calibration_error"]
        system = load_model(tmp_path)
        assert (
            system.processor(STORIES[:1], [["ab " * 99, "No."]], return_tensors="pt")["input_ids"].shape[-1]
            == FAMILIES[family]
        )
        assert evaluate_model(system, rows)["calibration_error"] == pytest.approx(reported, abs=1e-5)


@pytest.mark.parametrize("family", ["modernbert", "distilbert", "albert"])
def test_dropout_sets_every_rate_of_the_encoder(tiny, family):
    model, batch = build(tiny, family, dropout=0.25)
    rates = {part.p for part in model.encoder.modules() if isinstance(part, torch.nn.Dropout)}
    assert rates == {0.25}


@pytest.mark.parametrize("family", ["bert", "deberta-v2"])
def test_hidden_states_are_the_stock_encoders(tiny, family):
    model, batch = build(tiny, family)
    inputs = {name: batch[name][1] for name in ("input_ids", "attention_mask", "token_type_ids")}
    stock = transformers.AutoModel.from_pretrained(tiny.encoder(family))(**inputs, output_hidden_states=True)
    output, real = model(**batch, output_hidden_states=True), inputs["attention_mask"].bool()
    assert len(output.hidden_states) == 3 and model(**batch).hidden_states is None
    for ours, theirs in zip(output.hidden_states, stock.hidden_states, strict=True):
        torch.testing.assert_close(ours[3:6][real], theirs[real], atol=1e-5, rtol=0)
    torch.testing.assert_close(output.logits, logits_of(model))


@pytest.mark.parametrize("form", FORMS)
def test_embeddings_may_stand_for_ids_and_get_a_gradient(tiny, form):
    model, batch = build(tiny, *form)
    embeds = model.get_input_embeddings()(batch.pop("input_ids")).detach().requires_grad_()
    output = model(**batch, inputs_embeds=embeds, labels=torch.tensor([0, 1, 0]))
    torch.testing.assert_close(output.logits, logits_of(model))
    assert torch.autograd.grad(output.loss, embeds)[0].any()


@pytest.mark.parametrize("task_type", ["SEQ_CLS", "FEATURE_EXTRACTION"])
def test_peft_takes_a_task_type(tiny, task_type):
    from peft import LoraConfig, get_peft_model

    model, batch = build(tiny, "deberta-v2", "shared")
    before = logits_of(model)
    adapted = get_peft_model(model, LoraConfig(task_type=task_type, target_modules=["value_proj"]))
    output = adapted(**batch, labels=torch.tensor([0, 1, 0]))
    output.loss.backward()
    torch.testing.assert_close(output.logits, before)
    assert all(weight.grad.any() for name, weight in adapted.named_parameters() if "lora_B" in name)
    assert load_model(adapted).score(ROWS)[0] == pytest.approx(before[0, :2].softmax(0).tolist(), abs=1e-5)


@pytest.mark.parametrize("family", ["bert", "deberta-v2"])
def test_added_tokens_survive_saving(tiny, tmp_path, family):
    model, _ = build(tiny, family)
    model.processor.tokenizer.add_tokens(["zzyzx"])
    assert model.resize_token_embeddings(len(model.processor.tokenizer)).num_embeddings == len(
        model.processor.tokenizer
    )
    model.save_pretrained(tmp_path)
    row = ["zzyzx"], [["zzyzx won.", "No."]]
    torch.testing.assert_close(logits_of(DiffNetForStoryCloze.from_pretrained(tmp_path), *row), logits_of(model, *row))


@pytest.mark.parametrize("form", FORMS)
def test_the_attention_implementation_reaches_the_encoder_and_changes_no_score(tiny, tmp_path, form):
    model, _ = build(tiny, *form)
    model.save_pretrained(tmp_path)
    loaded = DiffNetForStoryCloze.from_pretrained(tmp_path, attn_implementation="eager")
    for eager in (loaded, build(tiny, *form, attn_implementation="eager")[0]):
        assert eager.encoder.transformer.config._attn_implementation == "eager"
        torch.testing.assert_close(logits_of(eager), logits_of(model), atol=1e-5, rtol=0)
    fused = DiffNetForStoryCloze.from_pretrained(tmp_path, attn_implementation="sdpa")
    assert form[0] == "deberta-v2" or fused.encoder.transformer.config._attn_implementation == "sdpa"


@pytest.mark.parametrize("kind", ["transformer", "bilstm-bert"])
@pytest.mark.parametrize("device_map", [{"encoder": "disk", "head": "cpu"}, "auto"])
def test_a_model_offloaded_to_disk_scores_the_same(tiny, tmp_path, kind, device_map):
    options = {"device_map": device_map, "offload_folder": tmp_path, "max_memory": {"cpu": 30_000}}
    model = transformers.AutoModel.from_pretrained(tiny.trained(kind), **options)
    assert "disk" in model.hf_device_map.values()
    expected = load_model(tiny.trained(kind)).score(ROWS)
    assert sum(load_model(model).score(ROWS), []) == pytest.approx(sum(expected, []), abs=1e-5)


def test_label_smoothing_spreads_over_the_endings_that_a_story_has(tiny, tmp_path):
    model, _ = build(tiny, "bert", dropout=0.0, head_dropout=0.0)
    rows = load_examples([{**row, "label": 1} for row in ROWS])
    arguments = transformers.TrainingArguments(tmp_path, label_smoothing_factor=0.3, remove_unused_columns=False)
    trainer = transformers.Trainer(model, arguments, DiffNetCollator(model.processor), eval_dataset=rows)
    assert 0 < trainer.evaluate()["eval_loss"] < 10

    logits = model(**model.processor(STORIES, ENDINGS, return_tensors="pt")).logits
    own = [row[: len(endings)].log_softmax(0) for row, endings in zip(logits, ENDINGS, strict=True)]
    by_hand = -sum(0.7 * row[1] + 0.1 * row.sum() for row in own) / 3
    found = trainer.compute_loss(model.train(), trainer.data_collator(rows))
    torch.testing.assert_close(*(torch.autograd.grad(loss, model.head.score.weight) for loss in (found, by_hand)))


@pytest.mark.parametrize("form", FORMS)
def test_a_replica_as_data_parallel_makes_one_scores_the_same(tiny, form):
    """torch's own `replicate` needs a GPU. Like it, this leaves each weight a plain attribute."""
    model, batch = build(tiny, *form)
    replicas = {part: part._replicate_for_data_parallel() for part in model.modules()}
    for part, replica in replicas.items():
        replica._modules = {name: replicas.get(child) for name, child in part._modules.items()}
        for name, weight in part._parameters.items():
            setattr(replica, name, None if weight is None else weight.clone())
    assert not list(replicas[model].parameters())
    torch.testing.assert_close(replicas[model](**batch).logits, logits_of(model))


@pytest.mark.parametrize(
    ("family", "nli", "lost"),
    [
        ("bert", False, "layer.1."),
        ("bert", True, "layer.0."),
        ("deberta-v2", True, "classifier"),
        ("gpt2", False, "h.1."),
    ],
)
def test_a_pretrained_folder_that_lacks_tensors_is_refused(tiny, tmp_path, family, nli, lost):
    folder = shutil.copytree(tiny.encoder(family, nli), tmp_path / "encoder")
    save_file({k: v for k, v in weights_of(folder).items() if lost not in k}, folder / "model.safetensors")
    recipe = (
        tiny.recipe("lm", language_model=folder) if family == "gpt2" else tiny.recipe("transformer", encoder=folder)
    )
    with pytest.raises(DiffNetError, match=f"lacks .* such as .*{lost}"):
        load_model(folder) if nli else train(recipe, train=TRAIN, output_dir=tmp_path / "model")


def test_an_encoder_needs_no_pooler(tiny, tmp_path):
    folder = shutil.copytree(tiny.encoder(), tmp_path / "encoder")
    save_file({k: v for k, v in weights_of(folder).items() if "pooler" not in k}, folder / "model.safetensors")
    found = DiffNetForStoryCloze.from_encoder(folder).encoder.transformer.state_dict()
    torch.testing.assert_close(dict(found), weights_of(folder))


def test_a_pickled_encoder_is_refused_with_a_way_to_convert_it_that_works(tiny, tmp_path, cli):
    folder = shutil.copytree(tiny.encoder(), tmp_path / "encoder")
    torch.save(weights_of(folder), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    status, _, error = cli("train", *tiny.options(tmp_path / "model", "--encoder", folder))
    assert status == 2 and "pickle" in error
    code = error[error.index("transformers.Auto") : error.index(", do the same")]
    for line in (code, code.replace("AutoModel", "AutoTokenizer")):
        exec(line, {"transformers": transformers, "FOLDER": tmp_path / "converted"})
    assert (
        cli("train", *tiny.options(tmp_path / "model", "--encoder", tmp_path / "converted", "--max-steps", 1))[0] == 0
    )


@pytest.mark.parametrize("weights_at", ["main", "refs/pr/3"])
def test_a_cached_encoder_trains_offline_and_its_commit_is_recorded(tiny, tmp_path, monkeypatch, weights_at):
    """Where the main branch has only a pickle, the safetensors are in a pull request."""
    repository, commits = tmp_path / "cache/models--me--encoder", {"main": "a" * 40, "refs/pr/3": "b" * 40}
    for revision, commit in commits.items():
        without = shutil.ignore_patterns(*["model.safetensors"] * (revision != weights_at))
        shutil.copytree(tiny.encoder(), repository / "snapshots" / commit, ignore=without)
        (repository / "refs" / revision).parent.mkdir(parents=True, exist_ok=True)
        (repository / "refs" / revision).write_text(commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    run = {"train": TRAIN[:16], "output_dir": tmp_path / "model", "encoder": "me/encoder", "resume": True}
    scores = train(tiny.recipe("transformer"), **run)
    assert load_recipe(tmp_path / "model/recipe.yaml").encoder_revision == commits[weights_at]
    assert f"encoder_revision={commits[weights_at]}" in (tmp_path / "model/README.md").read_text()
    assert train(tiny.recipe("transformer"), **run) == scores


@pytest.mark.parametrize("kind", ["bilstm", "lm"])
def test_an_lstm_is_kept_out_of_a_gpus_autocast(tiny, kind):
    """cuDNN would run it in float16, whichever type was asked for."""
    system, casts = load_model(tiny.trained(kind), device="cpu"), set()

    def look(module, _):
        casts.update([torch.is_autocast_enabled("cuda")] * isinstance(module, torch.nn.LSTM))

    torch.set_autocast_enabled("cuda", True)
    try:
        with torch.nn.modules.module.register_module_forward_pre_hook(look):
            system.score(ROWS[0])
    finally:
        torch.set_autocast_enabled("cuda", False)
    assert casts == {False}


def test_dtype_and_device_are_applied_or_refused(tiny, monkeypatch):
    assert build(tiny, "bert", dtype="bfloat16")[0].head.score.weight.dtype == torch.bfloat16
    half = load_model(tiny.trained(), dtype=torch.bfloat16)
    assert half.model.dtype == torch.bfloat16
    assert half.score(ROWS)[0] == pytest.approx(load_model(tiny.trained()).score(ROWS)[0], abs=0.1)
    for options, message in (({"dtype": "int4"}, "dtype is 'int4'"), ({"device": "gpu"}, "device 'gpu' can't")):
        with pytest.raises(DiffNetError, match=message):
            load_model(tiny.trained(), **options)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda check_available: torch.device("meta"))
    assert load_model(tiny.trained()).model.device.type == "meta"
