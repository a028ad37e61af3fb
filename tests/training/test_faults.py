import errno
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from tiny_models import ROWS, TRAIN, same_weights
from training_steps import before_steps, failing_at, signalled_at

from hf_diffnet import DiffNetError, load_model, train
from hf_diffnet.data.writing import write_rows
from hf_diffnet.storage import folder as folders
from hf_diffnet.training import checkpoints

LONG = ("--epochs", "3", "--set", "checkpoint_steps=2", "--set", "patience=3")


def disk_full(*_, **__):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize(("number", "status"), [(signal.SIGKILL, -9), (signal.SIGTERM, 143)])
@pytest.mark.slow
def test_resuming_after_a_kill_in_mid_epoch_reaches_the_same_weights(tiny, tmp_path, cli, number, status):
    words = ["train", *tiny.options(tmp_path / "broken", *LONG)]
    done = subprocess.run([sys.executable, *signalled_at(11, number), *words], capture_output=True, text=True)
    assert done.returncode == status and "Traceback" not in done.stderr
    assert sorted(os.listdir(tmp_path / "broken/checkpoints")) == ["step-0000000008", "step-0000000010"]
    assert "--resume" in cli(*words)[2]
    assert "Resuming after step 10" in cli(*words, "--resume")[2]
    cli("train", *tiny.options(tmp_path / "whole", *LONG))
    assert same_weights(tmp_path / "broken", tmp_path / "whole")
    assert not (tmp_path / "broken/checkpoints").exists()
    assert "finished already" in cli(*words, "--resume")[2]


@pytest.mark.parametrize("kind", ["bilstm", "lm"])
@pytest.mark.slow
def test_the_other_networks_resume_to_the_same_scores(tiny, tmp_path, kind):
    recipe = tiny.recipe(kind, epochs=2, checkpoint_steps=3)
    with failing_at(7), pytest.raises(KeyboardInterrupt):
        train(recipe, train=TRAIN, output_dir=tmp_path / "broken")
    for name in ("broken", "whole"):
        train(recipe, train=TRAIN, output_dir=tmp_path / name, resume=True)
    assert load_model(tmp_path / "broken").score(ROWS) == load_model(tmp_path / "whole").score(ROWS)


@pytest.mark.parametrize("key", ["vectors", "corpus", "encoder", "start_from"])
@pytest.mark.slow
def test_a_finished_run_does_not_stand_for_one_whose_input_changed_under_the_same_name(tiny, tmp_path, key):
    place, kind = tmp_path / "input", {"vectors": "bilstm", "corpus": "lm"}.get(key, "transformer")
    if key == "corpus":
        write_rows(place := place.with_suffix(".csv"), TRAIN[:20])
    elif key == "vectors":
        shutil.copy(tiny.vectors(), place)
    else:
        shutil.copytree(tiny.encoder() if key == "encoder" else tiny.trained(), place)
    run = {key: place, "train": TRAIN[:8], "output_dir": tmp_path / "run", "resume": True, "validation_fraction": 0}
    recipe = tiny.recipe(kind)
    scores = train(recipe, **run)
    assert train(recipe, **run) == scores

    edited = place / "model.safetensors" if place.is_dir() else place
    edited.write_bytes(edited.read_bytes()[:-2] + b"7\n")
    with pytest.raises(DiffNetError, match="made with other data or settings"):
        train(recipe, **run)
    if key != "start_from":  # which is opened for its recipe
        place.rename(tmp_path / "elsewhere")
        assert train(recipe, **run) == scores


def test_a_finished_run_is_known_by_whether_it_went_on_from_a_model(tiny, tmp_path):
    run = {"train": TRAIN[:8], "output_dir": tmp_path, "resume": True, "validation_fraction": 0}
    other_layout = tiny.recipe("transformer", layout="story-ending")
    scores = train(other_layout, start_from=tiny.trained(), **run)
    assert train(other_layout, start_from=tiny.trained(), **run) == scores
    with pytest.raises(DiffNetError, match="made with other data or settings"):
        train(tiny.recipe("transformer"), **run)


def test_a_run_begun_on_a_recipes_earlier_settings_resumes_once_they_are_set(tiny, tmp_path, cli):
    words = ["train", "--recipe", "bert-large", "--encoder", tiny.encoder(), "--train", "sample:train", "--resume"]
    words += ["--set=precision=fp32", "--set=checkpoint_steps=1", "--output-dir"]
    earlier = ["--set=epochs=2", "--set=learning_rate=2e-5"]
    with failing_at(3):
        cli(*words, tmp_path / "broken", *earlier)
    status, _, error = cli(*words, tmp_path / "broken")
    assert status == 2 and "epochs (was 2, now 3); learning_rate (was 2e-05, now 3e-05)" in error
    assert "Resuming after step 3" in cli(*words, tmp_path / "broken", *earlier)[2]
    cli(*words, tmp_path / "whole", *earlier)
    assert same_weights(tmp_path / "broken", tmp_path / "whole")


def test_resuming_with_edited_data_or_settings_is_refused(tiny, tmp_path):
    data, recipe = tmp_path / "data.csv", tiny.recipe("transformer", checkpoint_steps=1)
    write_rows(data, TRAIN)
    with failing_at(2), pytest.raises(KeyboardInterrupt):
        train(recipe, train=data, output_dir=tmp_path / "run")
    with pytest.raises(DiffNetError, match=r"seed \(was 0, now 5\)"):
        train(recipe, train=data, output_dir=tmp_path / "run", resume=True, seed=5)
    write_rows(data, [{**row, "label": 0} for row in TRAIN])
    with pytest.raises(DiffNetError, match="the training data"):
        train(recipe, train=data, output_dir=tmp_path / "run", resume=True)


@pytest.mark.slow
def test_a_model_is_replaced_only_with_overwrite_and_survives_ctrl_c(tiny, tmp_path, cli):
    folder = shutil.copytree(tiny.trained("bilstm"), tmp_path / "model")
    (folder / "notes.txt").write_text("mine")
    for extra in ([], ["--resume"]):
        status, _, error = cli("train", *tiny.options(folder, *extra))
        assert status == 2 and "--overwrite" in error
    with failing_at(3):
        assert cli("train", *tiny.options(folder, "--overwrite"))[0] == 130
    assert same_weights(folder, tiny.trained("bilstm"))
    assert cli("train", *tiny.options(folder, "--overwrite"))[0] == 0
    assert load_model(folder).model.config.encoder_type == "transformer"
    assert (folder / "notes.txt").read_text() == "mine" and not (folder / "words.json").exists()


def test_a_users_readme_is_not_replaced_in_silence(tiny, tmp_path, cli):
    (tmp_path / "README.md").write_text("mine")
    assert cli("train", *tiny.options(tmp_path))[0] == 2
    assert (tmp_path / "README.md").read_text() == "mine"


@pytest.mark.slow
def test_a_full_disk_leaves_the_last_checkpoint_and_the_old_model(tiny, tmp_path, monkeypatch):
    folder = shutil.copytree(tiny.trained("bilstm"), tmp_path / "model")
    run = {"train": "sample:train", "output_dir": folder, "checkpoint_steps": 2}
    with failing_at(3), pytest.raises(KeyboardInterrupt):
        train(tiny.recipe("transformer"), overwrite=True, **run)
    for module, message, newest in ((checkpoints, "checkpoint", 2), (folders, "save the model", 7)):
        with monkeypatch.context() as patch, pytest.raises(DiffNetError, match=f"{message}.*No space left"):
            patch.setattr(module, "sync", disk_full)
            train(tiny.recipe("transformer"), resume=True, **run)
        assert max(os.listdir(folder / "checkpoints")) == f"step-{newest:010d}" and not list(folder.rglob(".partial*"))
        assert same_weights(folder, tiny.trained("bilstm"))
    train(tiny.recipe("transformer"), resume=True, **run)
    assert same_weights(folder, tiny.trained())


@pytest.mark.parametrize("moves", range(5))
def test_a_kill_at_any_point_of_replacing_a_model_leaves_a_whole_one(tmp_path, monkeypatch, moves):
    def write(text, names):
        with folders.claim(tmp_path), folders.new_model(tmp_path, "diffnet") as staging:
            for name in names:
                (staging / name).write_text(text)
            monkeypatch.setattr(os, "replace", dying if text == "new" else real)

    def dying(source, target, left=[moves]):  # noqa: B006
        if ".incoming" in str(source):
            left[0] -= 1
            if left[0] < 0:
                raise SystemExit
        real(source, target)

    real, names = os.replace, ["a", "config.json", "model.safetensors", "z"]
    write("old", ["config.json", "model.safetensors", "old-only"])
    with pytest.raises(SystemExit):
        write("new", names)
    monkeypatch.undo()
    assert not (tmp_path / "config.json").exists() or all((tmp_path / name).read_text() == "new" for name in names)
    assert folders.read_manifest(folders.fetch(tmp_path), "model")["files"] == names
    assert [(tmp_path / name).read_text() for name in names] == ["new"] * 4 and not (tmp_path / "old-only").exists()


def test_a_nan_loss_stops_the_run_and_saves_no_model(tiny, tmp_path, cli):
    status, _, error = cli("train", *tiny.options(tmp_path, "--learning-rate", "1e30"))
    assert status == 2 and "NaN" in error and not list(tmp_path.rglob("*.safetensors"))


@pytest.mark.parametrize("error", [MemoryError(), RuntimeError("DefaultCPUAllocator: can't allocate memory")])
def test_running_out_of_memory_names_the_settings_to_lower(tiny, tmp_path, cli, error):
    with failing_at(0, error):
        status, _, message = cli("train", *tiny.options(tmp_path))
    assert status == 2 and "--batch-size" in message and "gradient_checkpointing" in message


def test_a_second_run_in_one_folder_is_refused(tiny, tmp_path, cli):
    with folders.claim(tmp_path):
        status, _, error = cli("train", *tiny.options(tmp_path, "--overwrite"))
    assert status == 2 and "Another run" in error


@pytest.mark.parametrize("mistake", ["--encoder=./absent", "--test=absent.csv"])
def test_overwrite_keeps_an_unfinished_run_until_every_input_has_opened(tiny, tmp_path, cli, mistake):
    with failing_at(3):
        cli("train", *tiny.options(tmp_path, *LONG))
    status, _, error = cli("train", *tiny.options(tmp_path, "--overwrite", mistake))
    assert status == 2 and "absent" in error and os.listdir(tmp_path / "checkpoints") == ["step-0000000002"]
    with failing_at(1):
        cli("train", *tiny.options(tmp_path, "--overwrite"))
    assert not (tmp_path / "checkpoints").exists()


@pytest.mark.skipif(not os.path.exists("/proc/self/maps"), reason="needs Linux's list of mapped files")
def test_a_resumed_run_keeps_no_checkpoint_mapped_which_windows_could_not_delete(tiny, tmp_path, cli):
    with failing_at(9):
        cli("train", *tiny.options(tmp_path, *LONG))
    maps = []
    with before_steps(lambda *_: maps.append(Path("/proc/self/maps").read_text())):
        assert cli("train", *tiny.options(tmp_path, *LONG, "--resume"))[0] == 0
    assert len(maps) == 13 and str(tmp_path) not in maps[0]
