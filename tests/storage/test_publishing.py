import ast
import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest
import transformers
from fake_hub import READ_TOKEN
from huggingface_hub import ModelCard
from tiny_models import KINDS, ROWS, TRAIN, same_weights

from hf_diffnet import load_model, train
from hf_diffnet.data.writing import write_rows
from hf_diffnet.storage.card import MODEL_ID

CARD_ROW = {"story": "It rained all night.", "endings": ["The road was wet.", "The road was dry."]}


def in_fresh_process(hub, home, code):
    settings = {
        "HF_ENDPOINT": hub.url,
        "HF_HOME": home,
        "HF_HUB_CACHE": home / "hub",
        "HF_MODULES_CACHE": home / "modules",
    }
    environment = os.environ | {key: str(value) for key, value in settings.items()} | {"HF_HUB_DISABLE_XET": "1"}
    done = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True, stdin=subprocess.DEVNULL
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def usage_example(card):
    return re.search(r"```python\n(.*?)```", card, re.DOTALL)[1]


@pytest.mark.slow
def test_each_way_of_pushing_makes_one_commit_that_loads_by_id(tiny, hub, cli, tmp_path):
    folder = shutil.copytree(tiny.trained("bilstm"), tmp_path / "bilstm")
    (folder / "secret.csv").write_text("the user's own")
    assert cli("push", folder, "me/pushed")[0] == 0
    assert cli("push", tiny.trained("pmi"), "me/baseline")[0] == 0
    assert cli("train", *tiny.options(tmp_path / "trained", "--push-to-hub", "me/trained", "--private"))[0] == 0
    code = f"""
import json, hf_diffnet, transformers
transformers.AutoModel.from_pretrained({str(tiny.trained())!r}).push_to_hub("me/method", private=True)
for name in ("pushed", "baseline", "trained", "method"):
    system = hf_diffnet.load_model("me/" + name)
    print(json.dumps([system.score({ROWS!r})[0], len(system.trained_on)]))
"""
    found = map(json.loads, in_fresh_process(hub, tmp_path / "home", code))
    for (scores, seen), source in zip(
        found, (folder, tiny.trained("pmi"), tmp_path / "trained", tiny.trained()), strict=True
    ):
        np.testing.assert_allclose(scores, load_model(source).score(ROWS)[0], atol=1e-6)
        assert seen == len(load_model(source).trained_on) > 0
    states = {name: (repo["commits"], repo["private"]) for name, repo in hub.repos.items()}
    assert states == {
        "me/pushed": (1, False),
        "me/baseline": (1, False),
        "me/trained": (1, True),
        "me/method": (1, True),
    }
    assert (folder / "model.safetensors").read_bytes() in hub.blobs.values()  # went the way of a large file
    assert "secret.csv" not in hub.repos["me/pushed"]["files"]
    assert not [
        name for repo in hub.repos.values() for name, data in repo["files"].items() if str(tiny.root).encode() in data
    ]

    pasted = usage_example(hub.repos["me/pushed"]["files"]["README.md"].decode())
    alone = f"import sys\nsys.modules['hf_diffnet'] = None\n{pasted}{pasted.replace('me/pushed', 'me/method')}"
    assert ["'scores'" in line for line in in_fresh_process(hub, tmp_path / "empty", alone)] == [True, True]


@pytest.mark.parametrize("token", ["hf_wrong", READ_TOKEN])
def test_a_refused_token_stops_training_before_it_starts(tiny, hub, cli, tmp_path, monkeypatch, token):
    hub.repos["me/model"] = {"private": False, "files": {}, "commits": 0}
    monkeypatch.setenv("HF_TOKEN", token)
    status, _, error = cli("train", *tiny.options(tmp_path, "--push-to-hub", "me/model"))
    assert status == 2 and "hf auth login" in error and not list(tmp_path.rglob("*.safetensors"))


def test_a_server_error_loses_nothing_and_the_advice_works(tiny, hub, cli, tmp_path):
    hub.broken = True
    status, _, error = cli("train", *tiny.options(tmp_path, "--push-to-hub", "me/model", "--private"))
    assert status == 2 and "500" in error and hub.repos["me/model"]["commits"] == 0
    hub.broken = False
    assert cli(*shlex.split(error.split("To try again: hf-diffnet")[1]))[0] == 0
    assert hub.repos["me/model"]["files"]["model.safetensors"] == (tmp_path / "model.safetensors").read_bytes()


def test_private_never_uploads_to_a_public_repository(tiny, hub, cli):
    hub.repos["me/model"] = {"private": False, "files": {}, "commits": 0}
    assert "is public" in cli("push", tiny.trained(), "me/model", "--private")[2]
    assert not hub.repos["me/model"]["files"] and not hub.blobs


@pytest.mark.parametrize("kind", [*KINDS, "onnx"])
@pytest.mark.slow
def test_a_card_has_a_usage_example_that_runs_and_no_local_path(tiny, kind, capsys):
    text = (tiny.trained(kind) / "README.md").read_text()
    exec(usage_example(text).replace(MODEL_ID, str(tiny.trained(kind))), {})
    printed = ast.literal_eval(capsys.readouterr().out.splitlines()[-1])
    (expected,) = load_model(tiny.trained(kind)).score(CARD_ROW)
    assert (printed["scores"] if "pipeline" in usage_example(text) else printed[0]) == pytest.approx(expected, abs=1e-5)
    assert str(tiny.root) not in text and "cui2020" in text and "schwartz2017" in text and "odel-written" in text


@pytest.mark.parametrize(("head", "name"), [("diffnet", "Diff-Net"), ("linear", "A plain head")])
def test_a_card_names_the_head_that_the_model_has(tiny, tmp_path, head, name):
    train(tiny.recipe("transformer", head=head), train=TRAIN[:20], output_dir=tmp_path)
    assert f"two or more. {name} on a fine-tuned transformer" in (tmp_path / "README.md").read_text()


def test_a_language_models_card_names_its_corpus(tiny):
    assert "\n- corpus: sample:train, 120 stories. " in (tiny.trained("lm") / "README.md").read_text()


def test_a_cards_metadata_holds_the_results_with_their_interval(tiny):
    data, test = (
        ModelCard.load(tiny.trained() / "README.md").data,
        json.loads((tiny.trained() / "scores.json").read_text())["test"],
    )
    values = [result.metric_value for result in data.eval_results if result.dataset_split == "test"]
    assert values == pytest.approx([test["accuracy"], test["ci_low"], test["ci_high"]], abs=1e-4)
    assert (data.language, data.library_name, data.base_model) == ("en", "transformers", None)


def test_the_cards_command_rebuilds_the_model(tiny, cli, tmp_path, monkeypatch):
    command = re.search(
        r"^hf-diffnet (train .*) --output-dir", (tiny.trained() / "README.md").read_text(), re.MULTILINE
    )[1]
    monkeypatch.chdir(tiny.root)
    assert cli(*shlex.split(command), "--output-dir", tmp_path)[0] == 0
    assert same_weights(tmp_path, tiny.trained())


def test_a_files_name_stays_text_in_the_card(tiny, tmp_path):
    write_rows(tmp_path / "<img src=x> [a](b)|.jsonl", TRAIN[:20])
    train(tiny.recipe("transformer"), train=tmp_path / "<img src=x> [a](b)|.jsonl", output_dir=tmp_path / "model")
    prose = re.sub(r"```.*?```", "", ModelCard.load(tmp_path / "model/README.md").text, flags=re.DOTALL)
    assert "img src=x" in prose and "<img" not in prose and "[a]" not in prose


def test_a_pipeline_saves_a_folder_that_loads(tiny, tmp_path):
    transformers.pipeline("story-cloze", model=str(tiny.trained())).save_pretrained(tmp_path)
    assert load_model(tmp_path).score(ROWS) == load_model(tiny.trained()).score(ROWS)


def test_the_models_own_push_guards_privacy_and_replaces_an_earlier_models_claims(tiny, hub, cli):
    cli("push", tiny.trained("bilstm"), "me/model")
    model, repo = load_model(tiny.trained()).model, hub.repos["me/model"]
    with pytest.raises(ValueError, match="is public"):
        model.push_to_hub("me/model", private=True)
    hub.broken = True
    with pytest.raises(Exception, match="Call push_to_hub again"):
        model.push_to_hub("me/model")
    hub.broken = False
    model.push_to_hub("me/model")
    assert repo["commits"] == 2 and "system.json" not in repo["files"] and b"bilstm" not in repo["files"]["README.md"]
