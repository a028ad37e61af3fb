"""What a push gives away of the user's stories, what it replaces, and what is then known of a model's training."""

import json

import pytest

from hf_diffnet import DiffNetForStoryCloze, ModelError, evaluate_model, load_examples, load_model, push
from hf_diffnet.data.overlap import all_keys
from hf_diffnet.data.sources import describe_data
from hf_diffnet.storage.publishing import check_repository

NAME = "me/model"
NAMED, OWN = describe_data("sample:train"), describe_data("diary.csv")
HASHES = ["0123456789abcdef"]
SCORES = {
    "named splits": {"data": {"train": NAMED, "test": OWN}},
    "own file": {"data": {"train": OWN}},
    "both": {"data": {"train": NAMED | {"parts": [NAMED, OWN]}}},
    "own validation rows": {"data": {"train": NAMED, "validation": OWN}},
    "own corpus": {"data": {"train": NAMED}, "corpus": OWN},
    "a Hub data set, which may be private": {"data": {"train": describe_data("hub:me/diary:train")}},
    "an earlier model": {"data": {"train": NAMED}, "continued": True},
}


@pytest.fixture
def folder(tmp_path):
    """Makes a model's folder, in which only the files' names and the records mean anything."""

    def make(*names, trained="own file"):
        files = dict.fromkeys(names, "{}") | {"scores.json": json.dumps(SCORES[trained])}
        files["trained_on.json"] = json.dumps(HASHES)
        files["system.json"] = json.dumps({"format_version": 1, "kind": "onnx", "files": list(files)})
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        return tmp_path

    return make


def has_hashes(hub):
    return any(HASHES[0].encode() in content for content in hub.repos[NAME]["files"].values())


@pytest.mark.parametrize("trained", SCORES)
def test_a_public_repository_gets_only_the_hashes_of_named_splits(trained, folder, hub, cli):
    status, _, error = cli("push", folder("model.onnx", trained=trained), NAME)
    assert status == 0 and not hub.repos[NAME]["private"]
    assert has_hashes(hub) == ("--with-hashes" not in error) == (trained == "named splits")


@pytest.mark.parametrize("flag", ["--with-hashes", "--private"])
def test_own_hashes_are_published_when_asked_or_in_private(flag, folder, hub, cli):
    assert cli("push", folder("model.onnx"), NAME, flag)[0] == 0 and has_hashes(hub)


@pytest.mark.parametrize("words", ["words.json", "style.json", "language_model.json"])
def test_a_model_with_the_users_words_is_private_unless_asked(words, folder, hub, cli):
    assert "is private" in cli("push", folder(words), "me/new")[2]
    push(folder(words, trained="named splits"), "me/named")
    hub.repos[NAME] = {"private": False, "files": {}, "commits": 0}
    status, _, error = cli("push", folder(words), NAME)
    assert status == 2 and "--public" in error and not hub.repos[NAME]["files"]
    assert cli("push", folder(words), NAME, "--public")[0] == 0 and not has_hashes(hub)
    assert [repo["private"] for repo in hub.repos.values()] == [True, False, False]


@pytest.mark.parametrize(
    ("system", "trained", "private"),
    [
        ("bilstm", "own file", True),
        ("bilstm", "named splits", False),
        ("lm", "own corpus", True),
        ("transformer", "own file", False),
    ],
)
def test_training_creates_the_repository_that_its_push_will_need(system, trained, private, hub):
    check_repository(NAME, False, system, {"corpus": None} | SCORES[trained])
    assert hub.repos[NAME]["private"] == private


@pytest.fixture
def model(tiny):
    """With a whole record: five of the sample's test stories."""
    model = DiffNetForStoryCloze.from_encoder(tiny.encoder())
    model.trained_on = all_keys(load_examples("sample:test")[:5])
    return model


def test_a_stock_model_is_replaced_only_with_overwrite_and_then_wholly(tiny, model, hub):
    stock = {path.name: path.read_bytes() for path in tiny.encoder().iterdir()} | {"vocab.txt": b"a", "notes.md": b"b"}
    hub.repos[NAME] = {"private": False, "files": dict(stock), "commits": 0}
    with pytest.raises(ModelError, match="didn't train"):
        model.push_to_hub(NAME)
    assert hub.repos[NAME]["files"] == stock
    model.push_to_hub(NAME, overwrite=True)
    model.push_to_hub(NAME)
    assert hub.repos[NAME]["files"].keys() & {"vocab.txt", "notes.md"} == {"notes.md"}


def test_an_exports_large_weights_go_with_it(folder, hub):
    push(folder("model.onnx", "model.onnx.data"), NAME)
    push(folder("model.onnx"), NAME)
    assert "model.onnx.data" not in hub.repos[NAME]["files"]


def test_a_model_whose_hashes_were_left_out_has_an_unknown_overlap(model, hub):
    model.push_to_hub(NAME)
    model.push_to_hub("me/asked", with_hashes=True)
    assert evaluate_model(NAME, "sample:test")["seen_in_training"] is None
    with pytest.warns(UserWarning, match="trained on 5 of"):
        assert evaluate_model("me/asked", "sample:test")["seen_in_training"] == 5


def test_training_in_another_loop_makes_the_overlap_unknown(model, tmp_path, cli):
    with pytest.warns(UserWarning, match="trained on 5 of"):
        assert evaluate_model(model, "sample:test")["seen_in_training"] == 5
    model.train().eval().save_pretrained(tmp_path)
    with pytest.warns(UserWarning, match="trained on at least 5 of"):
        assert "overlap with training unknown" in cli("evaluate", tmp_path, "--data", "sample:test")[1]


def test_a_system_with_no_record_has_an_unknown_overlap_and_so_has_its_ensemble(model):
    def shortest(story, endings):
        return [-len(ending) for ending in endings]

    rows = load_examples("sample:test")[5:]
    found = [
        evaluate_model(load_model(each), rows)["seen_in_training"] for each in (model, shortest, [model, shortest])
    ]
    assert found == [0, None, None]
