"""What users have stored must open in every later release. `stored/format-1.json` is never edited.

It holds a tiny folder of each kind: the small files whole, and the name and shape of each tensor. The tensors are
filled by a formula, so no weights are committed, and the scores that they gave are pinned too. To pin a new format,
run this file with the new format's number.
"""

import copy
import json
import sys
import tempfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from tiny_models import KINDS, ROWS, Tiny, need_tagger
from training_steps import before_steps, failing_at

from hf_diffnet import export_model, load_examples, load_model, load_recipe, train
from hf_diffnet.data.overlap import count_seen
from hf_diffnet.training.loop import optimizer_state

STORED = Path(__file__).parent / "stored"
TRAIN = [{"id": str(n), "story": [f"He ran {n}."], "endings": ["He won.", "No, he sat."], "label": 0} for n in range(8)]


def describe(folder, root):
    files = {}
    for path in sorted(path for path in folder.rglob("*") if path.is_file() and path.name != ".lock"):
        name = path.relative_to(folder).as_posix()
        if path.suffix == ".safetensors":
            files[name] = {key: [str(value.dtype), *value.shape] for key, value in load_file(path).items()}
        elif path.suffix == ".json":
            files[name] = json.loads(path.read_text().replace(str(root), "ROOT"))
        else:
            files[name] = path.read_text().replace(str(root), "ROOT") if path.suffix == ".yaml" else ""
    return files


def fill(name, dtype, *shape):
    values = np.sin(np.arange(np.prod(shape, dtype=int)) ** 1.5 + zlib.crc32(name.encode()) % 100).reshape(shape) / 2
    is_positive = name.endswith((":exp_avg_sq", ":step"))
    return np.asarray(values**2 + 1 if is_positive else values, dtype)


def rebuild(files, folder):
    for name, contents in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".safetensors"):
            save_file({key: fill(key, *form) for key, form in contents.items()}, folder / name)
        else:
            (folder / name).write_text(json.dumps(contents) if name.endswith(".json") else contents)
    return folder


def pinned(kind):
    return [json.loads(path.read_text())[kind] for path in sorted(STORED.glob("format-*.json"))]


@pytest.mark.parametrize("kind", [*KINDS, "gpt2"])
def test_a_stored_folder_opens_and_gives_the_scores_that_it_gave(kind, tmp_path):
    if kind.startswith("style"):
        need_tagger()
    for number, stored in enumerate(pinned(kind)):
        system = load_model(folder := rebuild(stored["files"], tmp_path / str(number)))
        assert sum(system.score(ROWS), []) == pytest.approx(stored["scores"], abs=1e-5)
        assert load_recipe(folder / "recipe.yaml").system == stored["files"]["scores.json"]["recipe"]["system"]
        assert count_seen(TRAIN, system.trained_on) == stored["seen"]


def test_a_stored_adapter_with_a_first_stage_gives_its_fits_and_trains_on(tmp_path, caplog):
    stored = json.loads((STORED / "adapter-1.json").read_text().replace("ROOT", tmp_path.as_posix()))
    rebuild(stored["encoder"], tmp_path / "deberta-v2-nli")
    found = load_model(folder := rebuild(stored["files"], tmp_path / "adapter")).predict(ROWS)
    assert [fit for row in found for fit in row["fit"]] == pytest.approx(stored["fits"], abs=1e-5)
    assert train(start_from=folder, train=TRAIN, output_dir=tmp_path / "more")["recipe"]["layout"] == "story-ending"
    assert "has a first stage, which is no longer run" in caplog.text


def test_an_adapter_of_the_first_format_goes_on_learning_as_an_adapter_in_pefts_form(tmp_path):
    stored = json.loads((STORED / "adapter-1.json").read_text().replace("ROOT", tmp_path.as_posix()))
    rebuild(stored["encoder"], tmp_path / "deberta-v2-nli")
    folder = rebuild(stored["files"], tmp_path / "adapter")
    train(start_from=folder, train=TRAIN, output_dir=tmp_path / "more", adapter_only=True, learning_rate=1e-9)
    before, after = load_file(folder / "adapter.safetensors"), load_file(tmp_path / "more/adapter_model.safetensors")
    assert len(before) == len(after)
    for name, weight in before.items():
        np.testing.assert_allclose(after["base_model.model." + name.replace(".default", "")], weight, atol=1e-6)


def test_a_stored_adapter_in_pefts_form_gives_its_fits(tmp_path):
    first, second = (
        json.loads((STORED / f"adapter-{n}.json").read_text().replace("ROOT", tmp_path.as_posix())) for n in (1, 2)
    )
    rebuild(first["encoder"], tmp_path / "deberta-v2-nli")
    found = load_model(rebuild(second["files"], tmp_path / "adapter")).predict(ROWS)
    assert [fit for row in found for fit in row["fit"]] == pytest.approx(second["fits"], abs=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_a_new_folder_has_every_file_key_and_tensor_of_the_newest_format(kind, tiny):
    new = describe(tiny.trained(kind), tiny.root)
    for name, contents in pinned(kind)[-1]["files"].items():
        if name.endswith(".py"):  # a folder carries all its own code, under whichever names
            continue
        ours = name in ("scores.json", "system.json", "processor_config.json") or name.endswith(".safetensors")
        assert name in new and (not ours or set(contents) <= set(new[name])), name


def test_an_export_keeps_its_files_and_the_names_of_its_inputs(tiny):
    stored, system = pinned("onnx")[-1], load_model(tiny.trained("onnx"))
    assert {name for name in stored["files"] if not name.endswith(".py")} <= {
        path.name for path in tiny.trained("onnx").iterdir()
    }
    assert [entry.name for entry in system.session.get_inputs()] == stored["inputs"]


def resumable(start, folder):
    return train(
        train=TRAIN, start_from=start, output_dir=folder, resume=True, epochs=2, batch_size=2, checkpoint_steps=5
    )


def test_a_stored_checkpoint_resumes_from_its_step_with_its_weights_and_its_optimiser(tmp_path):
    found = {}

    def look(loop, _):
        parts = {"weights": loop.weights, "best": loop.best, "optimizer": optimizer_state(loop.optimizer, loop.weights)}
        found[loop.progress.step] = copy.deepcopy(parts)

    for number, (model, checkpoint) in enumerate(zip(pinned("transformer"), pinned("checkpoint"), strict=True)):
        start, folder = rebuild(model["files"], tmp_path / f"start-{number}"), tmp_path / str(number)
        found.clear()
        with before_steps(look):
            scores = resumable(start, rebuild(checkpoint, folder))
        assert list(found) == [5, 6, 7]
        stored = {Path(name).stem: contents for name, contents in checkpoint.items()}
        for part, tensors in found[5].items():
            expected = {key: fill(key, *form).tolist() for key, form in stored[part].items()}
            assert {key: tensor.tolist() for key, tensor in tensors.items()} == expected, part
        assert scores["history"][0] == stored["state"]["progress"]["history"][0]


def pin(root):
    import tiny_models

    tiny_models._COUNTS = tiny_models.Counter(
        ["he", "ran", "won", "sat", "no", "the", "it", "we"]
    )  # a small vocabulary
    tiny, formats = Tiny(root), {}
    for kind in [*KINDS, "gpt2"]:
        recipe = tiny.recipe("lm", language_model=tiny.encoder("gpt2")) if kind == "gpt2" else tiny.recipe(kind)
        if kind in ("lm", "pmi", "style-lm"):
            (root / "corpus.jsonl").write_text("".join(json.dumps(row) + "\n" for row in load_examples(TRAIN)))
            recipe = load_recipe(recipe, corpus=root / "corpus.jsonl")
        train(recipe, train=TRAIN, output_dir=root / "saved" / kind)
        files = describe(root / "saved" / kind, root)
        system = load_model(rebuild(files, root / "rebuilt" / kind))
        formats[kind] = {
            "files": files,
            "scores": sum(system.score(ROWS), []),
            "seen": count_seen(TRAIN, system.trained_on),
        }
    export_model(root / "saved/transformer", root / "onnx")
    inputs = [entry.name for entry in load_model(root / "onnx").session.get_inputs()]
    formats["onnx"] = {"files": list(describe(root / "onnx", root)), "inputs": inputs}
    with failing_at(5), pytest.raises(KeyboardInterrupt):
        resumable(root / "rebuilt/transformer", root / "run")
    return formats | {"checkpoint": {k: v for k, v in describe(root / "run", root).items() if "step-0000000005" in k}}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        lines = [f"{json.dumps(kind)}: {json.dumps(stored)}" for kind, stored in pin(Path(scratch)).items()]
    with open(STORED / f"format-{sys.argv[1]}.json", "x") as file:
        file.write("{\n" + ",\n".join(lines) + "\n}\n")
