"""Adapters, ours and PEFT's own, through PEFT and the Auto classes."""

import json
import shutil

import pytest
import torch
import transformers
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file
from tiny_models import ENDINGS, ROWS, STORIES, TRAIN, logits_of

import hf_diffnet
from hf_diffnet import DiffNetError, DiffNetForStoryCloze, ModelError, load_model, train

PROSE = {"layout": "prose", "head": "linear", "fit_loss_weight": 1.0}


def trained_with_peft(model, **options):
    """As training would, it changes every weight that PEFT trains."""
    adapted = get_peft_model(model, LoraConfig(**{"task_type": "SEQ_CLS", "target_modules": ["value_proj"]} | options))
    with torch.no_grad():
        for weight in (weight for weight in adapted.parameters() if weight.requires_grad):
            weight += 0.2 * torch.randn_like(weight)
    return adapted.eval()


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize("targets", [["value_proj"], "all-linear"])
@pytest.mark.parametrize("settings", [{}, PROSE])
def test_peft_saves_all_of_a_new_head(tiny, tmp_path, settings, targets):
    def new(seed):
        torch.manual_seed(seed)
        return DiffNetForStoryCloze.from_encoder(tiny.encoder("deberta-v2"), **settings)

    (adapted := trained_with_peft(new(0), target_modules=targets)).save_pretrained(tmp_path)
    reloaded = PeftModel.from_pretrained(new(1), tmp_path, strict_adapter_check="error")
    torch.testing.assert_close(logits_of(reloaded), logits_of(adapted))
    with pytest.raises(ModelError, match="names no base model"):
        load_model(tmp_path)


@pytest.mark.parametrize("kind", ["transformer", "adapter"])
def test_a_peft_folder_opens_on_the_model_that_it_names(tiny, tmp_path, kind):
    adapted = trained_with_peft(transformers.AutoModel.from_pretrained(tiny.trained(kind)))
    adapted.save_pretrained(folder := tmp_path / "peft")
    (system := load_model(folder)).save_pretrained(tmp_path / "merged")
    for model in (system.model, load_model(tmp_path / "merged").model, transformers.AutoModel.from_pretrained(folder)):
        torch.testing.assert_close(logits_of(model), logits_of(adapted), atol=1e-4, rtol=0)
    assert system.trained_on == load_model(tiny.trained(kind)).trained_on | {"unrecorded"}
    with pytest.raises(DiffNetError, match="Merge it first"):
        train(train=TRAIN, start_from=folder, output_dir=tmp_path / "more")


def test_a_peft_folder_that_does_not_suit_its_base_or_is_pickled_is_refused(tiny, tmp_path):
    trained_with_peft(load_model(tiny.trained()).model).save_pretrained(tmp_path)
    for base, message in ((tiny.encoder("gpt2"), "'causal', for SEQ_CLS"), (tmp_path, "'peft', for SEQ_CLS")):
        edit(tmp_path / "adapter_config.json", base_model_name_or_path=str(base))
        with pytest.raises(ModelError, match=message):
            load_model(tmp_path)
    edit(tmp_path / "adapter_config.json", base_model_name_or_path=str(tiny.trained()), target_modules=["query_proj"])
    with pytest.raises(ModelError, match="Can't open"):
        load_model(tmp_path)
    (tmp_path / "adapter_model.safetensors").rename(tmp_path / "adapter_model.bin")
    with pytest.raises(ModelError, match="pickle"):
        load_model(tmp_path)


@pytest.mark.parametrize("alpha", [8, 24])
def test_our_adapter_is_what_peft_reads_and_writes(tiny, tmp_path, alpha):
    folder = shutil.copytree(tiny.trained("adapter"), tmp_path / "ours")
    edit(folder / "adapter_config.json", lora_alpha=alpha)
    ours = load_model(folder).model
    settings = PROSE | {"fault_lines": ours.config.fault_lines, "nli_head": True}
    base = DiffNetForStoryCloze.from_encoder(tiny.encoder("deberta-v2", nli=True), **settings)
    theirs = PeftModel.from_pretrained(base, folder, strict_adapter_check="error")
    torch.testing.assert_close(logits_of(theirs), logits_of(ours), atol=1e-4, rtol=0)
    theirs.save_pretrained(tmp_path / "theirs")
    torch.testing.assert_close(
        *(load_file(tmp_path / name / "adapter_model.safetensors") for name in ("ours", "theirs"))
    )


def test_the_auto_classes_open_our_adapter_with_their_options(tiny, tmp_path):
    folder = tiny.trained("adapter")
    system, processor = load_model(folder), transformers.AutoProcessor.from_pretrained(folder)
    assert processor(STORIES, ENDINGS) == system.processor(STORIES, ENDINGS)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, padding_side="left")
    assert (tokenizer("He ran."), tokenizer.padding_side) == (system.processor.tokenizer("He ran."), "left")
    for opener in (transformers.AutoModel, transformers.AutoModelForMultipleChoice, DiffNetForStoryCloze):
        model = opener.from_pretrained(folder)
        assert type(model) is DiffNetForStoryCloze and model.trained_on == system.trained_on and not model.training
        torch.testing.assert_close(logits_of(model), logits_of(system.model))
        other = opener.from_pretrained(folder, dtype="bfloat16", head_dropout=0.3)
        assert (other.dtype, other.head.dropout.p) == (torch.bfloat16, 0.3)
    options = {"device_map": {"encoder": "cpu", "head": "disk"}, "offload_folder": tmp_path}
    offloaded = transformers.AutoModel.from_pretrained(folder, **options)
    assert load_model(offloaded).score(ROWS)[0] == pytest.approx(system.score(ROWS)[0], abs=1e-5)


def test_an_adapter_is_saved_whole_and_never_over_itself(tiny, tmp_path):
    system = load_model(folder := shutil.copytree(tiny.trained("adapter"), tmp_path / "adapter"))
    system.save_pretrained(tmp_path / "whole")
    whole = transformers.AutoModel.from_pretrained(tmp_path / "whole")
    torch.testing.assert_close(logits_of(whole), logits_of(system.model))
    assert whole.trained_on == system.trained_on and str(tmp_path) not in (tmp_path / "whole/config.json").read_text()
    with pytest.raises(ValueError, match="kind 'adapter'. Save to another folder"):
        system.save_pretrained(folder)


def test_local_files_only_makes_no_request_for_a_model_or_its_encoder(tiny, hub, tmp_path):
    files = {path.name: path.read_bytes() for path in tiny.encoder("deberta-v2", nli=True).iterdir()}
    hub.repos["me/encoder"] = {"private": False, "files": files, "commits": 1}
    folder = shutil.copytree(tiny.trained("adapter"), tmp_path / "adapter")
    edit(folder / "adapter_config.json", base_model_name_or_path="me/encoder")
    for name in (folder, "me/encoder"):
        hub.faults, cache = [("me/encoder", 500)], tmp_path / str(len(str(name)))
        with pytest.raises(ModelError, match="me/encoder"):
            load_model(name, local_files_only=True, cache_dir=cache)
        assert hub.faults.pop()
        expected = load_model(name, cache_dir=cache).score(ROWS)
        hub.faults = [("me/encoder", 500)]
        assert load_model(name, local_files_only=True, cache_dir=cache).score(ROWS) == expected and hub.faults


@pytest.mark.hub_model
def test_the_ready_model_opens_by_habit_and_gives_ranks_answers():
    story, endings = "Noor's kite was stuck. She climbed up.", ["Click here.", " ", "She freed it.", "She had no kite."]
    ranked = load_model().rank(story, endings)
    pick = transformers.pipeline("story-cloze")
    found = pick({"story": story, "endings": endings})
    assert found["ending"] == ranked[0]["ending"] == "She freed it." and type(pick.model) is DiffNetForStoryCloze
    assert [found["fit"][one["index"]] for one in ranked] == pytest.approx([one["fit"] for one in ranked], abs=1e-4)
    tokenizer = transformers.AutoTokenizer.from_pretrained(hf_diffnet.RANKER_PATH)
    assert tokenizer.tokenize("She climbed") == ["▁She", "▁climbed"]
