"""A repository describes one model, and loses nothing without the user's say."""

import pytest
import transformers
from huggingface_hub import ModelCard
from tiny_models import ROWS

from hf_diffnet import DiffNetForStoryCloze, ModelError, load_model, push
from hf_diffnet.storage import publishing

NAME = "me/model"


@pytest.fixture
def files(tiny, hub):
    """Those of a repository that holds a trained BiLSTM, and a file of the user's."""
    push(tiny.trained("bilstm"), NAME)
    hub.repos[NAME]["files"]["notes.txt"] = b"mine"
    return hub.repos[NAME]["files"]


@pytest.fixture
def model(tiny):
    return DiffNetForStoryCloze.from_pretrained(tiny.trained())


def names_in(folder):
    return {path.name for path in folder.iterdir()} - {".lock"}


def test_a_push_leaves_nothing_of_the_earlier_model(files, model, tmp_path):
    model.save_pretrained(tmp_path / "plain")
    push(tmp_path / "plain", NAME)
    assert files.keys() == names_in(tmp_path / "plain") | {"README.md", "notes.txt"}
    assert b"bilstm" not in files["README.md"] and ModelCard(files["README.md"].decode()).data.eval_results is None


def test_another_kind_of_model_replaces_one_only_with_overwrite(tiny, files, cli):
    before = dict(files)
    status, _, error = cli("push", tiny.trained("onnx"), NAME)
    assert status == 2 and "model.safetensors would be deleted" in error and files == before
    assert cli("push", tiny.trained("onnx"), NAME, "--overwrite")[0] == 0
    assert files.keys() == names_in(tiny.trained("onnx")) | {"notes.txt"}


@pytest.mark.parametrize("edit", [lambda card: card + b"\nMy note.", lambda card: card.replace(b"## Use", b"My note.")])
def test_an_edited_card_is_replaced_only_with_overwrite(tiny, files, model, edit):
    files["README.md"] = edited = edit(files["README.md"])
    with pytest.warns(UserWarning, match="keeps its own card"):
        push(tiny.trained("bilstm"), NAME)
    before = dict(files)
    for attempt in (lambda: push(tiny.trained(), NAME), lambda: model.push_to_hub(NAME)):
        with pytest.raises(ValueError, match="another model's scores"):
            attempt()
    assert files == before
    model.push_to_hub(NAME, keep_card=True)
    model.push_to_hub(NAME)
    assert files["README.md"] == edited and "scores.json" not in files
    push(tiny.trained(), NAME, overwrite=True)
    assert b"My note" not in files["README.md"] and b"hf-diffnet fast" in files["README.md"]


def test_the_users_metadata_outlives_a_generated_card_and_tags_are_added(files, model):
    files["README.md"] = files["README.md"].replace(b"---\n", b"---\nlicense: mit\n", 1)
    model.push_to_hub(NAME, tags=["mine"])
    model.push_to_hub(NAME)
    data = ModelCard(files["README.md"].decode()).data
    assert data.license == "mit" and {"mine", "diffnet"} <= set(data.tags) and data.eval_results is None


def test_saving_to_a_new_branch_leaves_main_and_loads_by_revision(tiny, files, model, tmp_path, cli):
    before = dict(files)
    model.save_pretrained(tmp_path / "saved", push_to_hub=True, repo_id=NAME, revision="dev", with_hashes=True)
    assert files == before
    assert load_model(NAME, revision="dev", token="hf_read").score(ROWS) == load_model(model).score(ROWS)
    words = ["--data", "sample:test", "--json"]
    assert cli("predict", NAME, *words, "--revision", "dev")[1] == cli("predict", tiny.trained(), *words)[1]
    assert cli("evaluate", NAME, *words, "--revision", "dev")[1] == cli("evaluate", tiny.trained(), *words)[1]
    with pytest.raises(ModelError, match="on this machine"):
        load_model(tmp_path / "saved", revision="dev")


def test_an_encoder_is_taken_from_its_revision(tiny, hub):
    main, dev = (
        {path.name: path.read_bytes() for path in tiny.encoder(name).iterdir()} for name in ("bert", "roberta")
    )
    hub.repos[NAME] = {"private": False, "files": main, "branches": {"dev": dev}}
    model = DiffNetForStoryCloze.from_encoder(NAME, revision="dev", token="hf_read")
    assert (model.config.encoder_config["model_type"], len(model.processor.template.between)) == ("roberta", 2)


def test_a_misspelt_option_creates_no_repository(hub, model):
    with pytest.raises(TypeError, match="tagz"):
        model.push_to_hub(NAME, tagz=["mine"])
    assert not hub.repos


def test_a_hub_that_is_busy_for_a_moment_fails_no_push(tiny, hub, monkeypatch):
    monkeypatch.setattr(publishing, "RETRY_SECONDS", (0, 0))
    hub.faults += [("/create", 503), ("/commit/", 503), ("/commit/", 502)]
    push(tiny.trained(), NAME)
    assert hub.repos[NAME]["commits"] == 1 and not hub.faults


def test_a_record_of_training_stories_that_cannot_be_fetched_is_not_taken_for_an_empty_one(files, hub, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: None)
    hub.faults += [("trained_on.json", 500)] * 50
    with pytest.raises(OSError):
        transformers.AutoModel.from_pretrained(NAME)
    hub.faults.clear()
    assert len(transformers.AutoModel.from_pretrained(NAME).trained_on) >= 120


def test_an_adapter_is_pushed_as_a_whole_model(tiny, hub):
    push(tiny.trained("adapter"), NAME)
    (expected,) = load_model(tiny.trained("adapter")).predict(ROWS[0])
    assert transformers.pipeline("story-cloze", model=NAME)(ROWS[0])["fit"] == pytest.approx(expected["fit"], abs=1e-5)
    assert load_model(NAME).trained_on == load_model(tiny.trained("adapter")).trained_on
