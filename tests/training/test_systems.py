import bz2
import gzip
import zipfile
from collections import Counter

import numpy as np
import pytest
import torch
import transformers
from tiny_models import KINDS, ROWS, TEST, TRAIN

from hf_diffnet import DiffNetError, evaluate_model, load_examples, load_model, load_recipe, train
from hf_diffnet.baselines.language_models import LSTMLanguageModel, load_language_model
from hf_diffnet.modeling.transformer_diffnet import TransformerEncoder
from hf_diffnet.systems.ensemble import vote
from hf_diffnet.training import vectors

VECTORS = b"the 1 2\n. . . 3 4\nat name@x.com 5 6\nParis 7 8\nowl 9 10\nelk 11 12\n"


@pytest.mark.parametrize("kind", [*KINDS, "onnx"])
@pytest.mark.slow
def test_every_system_reloads_to_the_accuracy_that_training_reported(tiny, kind):
    from hf_diffnet.storage.folder import read_json

    reported, system = read_json(tiny.trained(kind) / "scores.json")["test"], load_model(tiny.trained(kind))
    found = evaluate_model(system, TEST)
    assert {key: found[key] for key in reported} == pytest.approx(reported, abs=1e-5)
    scores = system.score([*ROWS, {"story": [], "endings": ["🙂", "\u200b"]}])
    assert [len(row) for row in scores] == [2, 3, 2, 2] and [sum(row) for row in scores] == pytest.approx([1] * 4)
    with pytest.warns(UserWarning, match="trained on 120 of these 120"):
        evaluate_model(system, TRAIN)


def test_a_word_outside_the_training_stories_keeps_its_pretrained_vector(tiny):
    system = load_model(tiny.trained("bilstm"))
    stored = {line.split()[0]: line.split()[-8:] for line in tiny.vectors().read_text().splitlines()}
    for word, kept in (("Zeppelin", True), ("the", False)):
        ids = system.processor([word], [["a", "b"]], return_tensors="pt")["story_ids"]
        assert (
            torch.equal(system.model.encoder.vectors(ids)[0, 0], torch.tensor(list(map(float, stored[word.lower()]))))
            == kept
        )


def zipped(path, data):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("glove.txt", data)


@pytest.mark.parametrize(
    "write",
    [
        lambda path: path.write_bytes(VECTORS),
        lambda path: path.write_bytes(b"\xef\xbb\xbf6 2\r\n" + VECTORS.replace(b"\n", b" \r\n")),
        lambda path: path.write_bytes(gzip.compress(VECTORS)),
        lambda path: path.write_bytes(bz2.compress(VECTORS)),
        lambda path: zipped(path, VECTORS),
    ],
)
def test_vectors_are_read_in_any_packing_up_to_the_vocabulary_size(tmp_path, write):
    write(tmp_path / "vectors")
    recipe = load_recipe("bilstm", vectors=tmp_path / "vectors", vocabulary_size=6)
    words, table, trained = vectors.build_vocabulary(Counter({"The": 1, "elk": 1, "at": 1, "Qux": 2}), recipe)
    assert (words, trained) == (["<pad>", "<unk>", "elk", "qux", "the", "Paris"], 5)
    assert table[[2, 4, 5]].tolist() == [[11, 12], [1, 2], [7, 8]]


def test_the_default_vectors_come_from_the_hubs_glove(tmp_path, monkeypatch):
    zipped(tmp_path / "glove.zip", VECTORS)
    files = {("stanfordnlp/glove", "glove.840B.300d.zip"): tmp_path / "glove.zip"}
    monkeypatch.setattr(vectors, "hf_hub_download", lambda *asked: files[asked])
    assert "owl" in vectors.build_vocabulary(Counter(["the"]), load_recipe("bilstm")).words
    files.clear()
    with pytest.raises(DiffNetError, match="--set vectors=FILE"):
        vectors.build_vocabulary(Counter(["the"]), load_recipe("bilstm"))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"the 1 2\nowl 3\n", "line 2"),
        (b"the 1 x\n", "line 1"),
        (b"", "no word"),
        (gzip.compress(VECTORS, mtime=0)[:-9], "cut short"),
    ],
)
def test_faulty_vectors_are_refused(tmp_path, data, message):
    (tmp_path / "vectors").write_bytes(data)
    with pytest.raises(DiffNetError, match=message):
        vectors.read_vectors(tmp_path / "vectors", {"the"}, 10, False)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "texts"), [({}, ("He ran.", "He won.")), ({"encoder_layout": "ending-story"}, ("He won.", "He ran."))]
)
def test_frozen_bert_features_are_the_mean_state_and_are_computed_once(tiny, tmp_path, monkeypatch, changes, texts):
    settings = {"train": "sample:train", "test": "sample:test", **changes}
    train(tiny.recipe("bilstm-bert"), output_dir=tmp_path / "first", **settings)
    system = load_model(tmp_path / "first")
    pair = system.processor.tokenizer(*texts, return_token_type_ids=True, return_tensors="pt")
    stock = transformers.AutoModel.from_pretrained(tiny.encoder())(**pair).last_hidden_state.mean(1)[0]
    np.testing.assert_allclose(
        system.encode(load_examples(ROWS[1:2]))[0][0]["frozen_features"][0], stock.detach(), atol=1e-5
    )
    monkeypatch.delattr(TransformerEncoder, "mean_state")
    train(tiny.recipe("bilstm-bert", seed=1), output_dir=tmp_path / "second", **settings)


def test_a_causal_models_scores_are_its_own_log_probabilities(tiny, tmp_path):
    stock = transformers.AutoModelForCausalLM.from_pretrained(tiny.encoder("gpt2"))
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny.encoder("gpt2"))

    def log_probability(story, ending):
        context, ending = tokenizer([story, ending], add_special_tokens=False)["input_ids"]
        labels = torch.tensor([[-100] * (1 + len(context)) + ending])
        return -len(ending) * stock(torch.tensor([[0, *context, *ending]]), labels=labels).loss.item()

    given, alone = (torch.tensor([log_probability(story, e) for e in ROWS[1]["endings"]]) for story in ("He ran.", ""))
    for kind, expected in (("lm", given), ("pmi", given - alone)):
        train(tiny.recipe(kind, language_model=tiny.encoder("gpt2")), train=TRAIN[:20], output_dir=tmp_path / kind)
        assert load_model(tmp_path / kind).score(ROWS)[1] == pytest.approx(expected.softmax(0).tolist(), abs=1e-4)


def test_the_lstms_scores_follow_the_chain_rule(tiny):
    model = load_language_model(tiny.trained("lm"))
    ids = [model.start_id, *model.token_ids("He ran. He sat.")]
    states = [model.lstm(model.embedding(torch.tensor(ids[:at])))[0][-1] for at in (4, 5, 6)]
    steps = [model.output(state).log_softmax(0)[word].item() for state, word in zip(states, ids[4:], strict=True)]
    assert model.features(load_examples(ROWS))[0][1][1, 0] == pytest.approx(sum(steps), abs=1e-4)


def test_sampled_words_estimate_the_whole_vocabularys_loss_and_only_in_training():
    torch.manual_seed(0)
    model = LSTMLanguageModel(["<s>", "<unk>", *map(str, range(2000))], 8)
    ids, labels = torch.randint(2000, (2, 3, 5))
    labels[0, 3:] = -100
    exact = model(ids, labels)["loss"].item()
    model.chances = torch.linspace(0.02, 0.3, 2002)
    sampled = [model(ids, labels)["loss"].item() for _ in range(100)]
    assert len(set(sampled)) > 90 and np.mean(sampled) == pytest.approx(exact, abs=0.02)
    assert model.eval()(ids, labels)["loss"].item() == pytest.approx(exact)


@pytest.mark.parametrize(("authors_code", "words"), [(True, 2), (False, 3)])
def test_a_saved_lstm_splits_words_as_it_did_in_training(tiny, tmp_path, authors_code, words):
    train(tiny.recipe("lm", authors_code=authors_code), train=TRAIN[:20], output_dir=tmp_path)
    model = load_language_model(tmp_path)
    assert len(model.token_ids("He didn't")) == words and model.token_ids("He didn’t") == model.token_ids("He didn't")


def test_an_encoder_is_refused_as_a_language_model(tiny):
    with pytest.raises(DiffNetError, match="not a causal"):
        load_language_model(tiny.encoder())


def test_a_majority_beats_a_confident_minority_and_a_tie_goes_to_the_mean():
    assert vote([[0.51, 0.49], [0.51, 0.49], [0.0, 1.0]]).argmax() == 0
    assert vote([[0.51, 0.49], [0.1, 0.9]]).argmax() == 1


@pytest.mark.slow
def test_several_models_of_any_kind_vote(tiny):
    folders = [tiny.trained(kind) for kind in ("transformer", "bilstm", "pmi")]
    votes = sum(np.argmax(load_model(folder).score(TEST), 1) for folder in folders)
    assert [prediction["label"] for prediction in load_model(folders).predict(TEST)] == (votes >= 2).tolist()
