"""Models of sentence-transformers, in memory and as it saves them, against its own `predict`."""

import sys

import pytest
import torch
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.base.modules import Dense, Transformer
from sentence_transformers.sentence_transformer.modules import Pooling
from test_other_models import EXAMPLES, NLI, stock

from hf_diffnet import ModelError, load_model

PAIRS = [(" ".join(row["story"]), ending) for row in EXAMPLES[:4] for ending in row["endings"]]
SETTINGS = {
    "plain": {},
    "identity": {"activation_fn": torch.nn.Identity()},
    "tanh": {"activation_fn": torch.nn.Tanh()},
    "prompt": {"prompts": {"next": "what is next? "}, "default_prompt_name": "next"},
}


def cross_encoder(form, folder):
    if form == "causal":
        _, tokenizer = stock("CausalLM", "llama", folder)
        tokenizer.chat_template = "{% for m in messages %}{{ m.role }}: {{ m.content }} {% endfor %} so:"
        tokenizer.save_pretrained(folder)
        return CrossEncoder(str(folder))
    stock("SequenceClassification", "bert", folder, num_labels=1, intermediate_size=32)
    if form == "dense":
        scorer = Dense(16, 1, module_output_name="scores")
        return CrossEncoder(modules=[Transformer(str(folder)), Pooling(16), scorer])
    return CrossEncoder(str(folder), **SETTINGS[form])


@pytest.mark.parametrize("form", [*SETTINGS, "causal", "dense"])
def test_pairs_get_the_scores_of_predict_in_memory_from_a_folder_and_saved_again(form, tmp_path):
    model = cross_encoder(form, tmp_path / "base")
    model.save_pretrained(str(tmp_path / "saved"), create_model_card=False)
    expected = model.predict(PAIRS)
    assert expected.std() > 1e-3
    load_model(tmp_path / "saved").save_pretrained(tmp_path / "again")
    for source in (model, tmp_path / "saved", tmp_path / "again"):
        system = load_model(source)
        assert system.score_pairs(PAIRS) == pytest.approx(expected, abs=1e-5)
        (best,) = system.rank(PAIRS[0][0], EXAMPLES[0]["endings"], top_k=1)
        assert best["index"] == expected[:2].argmax()
        assert best["fit"] == (None if form in ("identity", "tanh") else pytest.approx(expected[:2].max(), abs=1e-5))


def test_the_activation_that_older_releases_saved_is_followed(tmp_path):
    older = {"sbert_ce_default_activation_function": "torch.nn.modules.linear.Identity"}
    stock("SequenceClassification", "bert", tmp_path, num_labels=1, intermediate_size=32, **older)
    assert load_model(tmp_path).score_pairs(PAIRS) == pytest.approx(
        CrossEncoder(str(tmp_path)).predict(PAIRS), abs=1e-5
    )


def test_a_cross_encoder_of_three_classes_is_an_nli_model_and_marks_its_cuts(tmp_path):
    stock("SequenceClassification", "albert", tmp_path, id2label=NLI, intermediate_size=32)
    system, rows = load_model(CrossEncoder(str(tmp_path))), EXAMPLES[:2]
    assert sum(system.score(rows), []) == pytest.approx(sum(load_model(tmp_path).score(rows), []), abs=1e-5)
    assert system.judge([{"story": ["He ran."], "endings": ["a " * 200, "b"]}])[0].cut == [True, False]
    with pytest.raises(ModelError, match="A SentenceTransformer is no model"):
        load_model(SentenceTransformer(str(tmp_path)))


def test_only_a_folder_with_more_than_a_classifier_needs_the_library(tmp_path, monkeypatch):
    for form in ("plain", "prompt"):
        cross_encoder(form, tmp_path / "base").save_pretrained(str(tmp_path / form), create_model_card=False)
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    assert load_model(tmp_path / "plain").fit_line
    with pytest.raises(ModelError, match="pip install sentence-transformers"):
        load_model(tmp_path / "prompt")


def test_a_pickled_layer_is_refused(tmp_path):
    cross_encoder("dense", tmp_path / "base").save_pretrained(str(tmp_path / "saved"), create_model_card=False)
    (tmp_path / "saved/2_Dense/model.safetensors").rename(tmp_path / "saved/2_Dense/pytorch_model.bin")
    with pytest.raises(ModelError, match="pytorch_model.bin is a pickle"):
        load_model(tmp_path / "saved")


def test_its_layers_are_downloaded_and_no_other_subfolder_is(hub, tmp_path):
    model = cross_encoder("dense", tmp_path / "base")
    model.save_pretrained(str(folder := tmp_path / "saved"), create_model_card=False)
    files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*.*")}
    hub.repos["me/ranker"] = {"private": False, "files": files | {"onnx/a.json": b"", "10k/a.json": b""}, "commits": 1}
    assert load_model("me/ranker").score_pairs(PAIRS) == pytest.approx(model.predict(PAIRS), abs=1e-5)
    assert not list((tmp_path / "hub-cache").rglob("a.json"))
