import json
import os
import shutil
import subprocess
import sys
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from huggingface_hub import constants
from hypothesis import given
from hypothesis import strategies as st
from tiny_models import FAMILIES, ROWS, TEST, TRAIN
from transformers.modeling_outputs import MultipleChoiceModelOutput

from hf_diffnet import DiffNetError, DiffNetProcessor, export_model, load_model, train
from hf_diffnet.systems import exporting
from hf_diffnet.systems.diffnet import DiffNetSystem
from hf_diffnet.systems.exported import ExportedSystem, SavedRowMaker, open_session
from hf_diffnet.systems.exporting import evened_out, write_graph

STORY = ["--story", "He ran.", "--ending", "He won.", "--ending", "He sat."]


@pytest.mark.parametrize(
    ("kind", "family", "layout"),
    [("transformer", "bert", "ending-story"), ("transformer", "roberta", "shared"), ("bilstm-bert", "bert", None)],
)
@pytest.mark.slow
def test_an_export_scores_any_shape_as_the_original_does(tiny, tmp_path, kind, family, layout):
    recipe = tiny.recipe(kind, encoder=tiny.encoder(family), max_steps=1, **({"layout": layout} if layout else {}))
    train(recipe, train=TRAIN[:20], output_dir=tmp_path / "model")
    export_model(tmp_path / "model", tmp_path / "onnx")
    rows = [*ROWS, {"story": TRAIN[0]["story"], "endings": [row["endings"][0] for row in TRAIN[:8]]}]
    for exported, original in zip(
        *(load_model(tmp_path / name).score(rows) for name in ("onnx", "model")), strict=True
    ):
        assert exported == pytest.approx(original, abs=1e-4)


@pytest.mark.slow
def test_int8_is_close_and_an_export_that_is_not_is_discarded(tiny, tmp_path, monkeypatch):
    check = export_model(tiny.trained(), tmp_path / "good", int8=True)
    assert 1e-5 < check["mean_difference"] < 0.05
    monkeypatch.setattr("hf_diffnet.systems.exporting.INT8_TOLERANCE", 1e-9)
    with pytest.raises(DiffNetError, match="Nothing was written"):
        export_model(tiny.trained(), tmp_path / "bad", int8=True)
    assert not list((tmp_path / "bad").rglob("*.onnx"))


def test_int8_keeps_ordinary_tokens_beside_a_huge_one(tmp_path):
    class Encoder(torch.nn.Linear):
        def __call__(self, states):
            return MultipleChoiceModelOutput(logits=super().__call__(states))

    torch.manual_seed(0)
    encoder, states = Encoder(64, 64), torch.randn(2, 9, 64)
    states[:, 0] *= 1000
    right = encoder(states).logits.detach()

    def error(context):
        with context:
            write_graph(encoder, {"states": states}, {"states": "rows, tokens"}, tmp_path / "graph", int8=True)
        (found,) = open_session(tmp_path / "graph").run(None, {"states": states.numpy()})
        return (torch.tensor(found) - right)[:, 1:].abs().mean()

    assert error(evened_out(encoder, lambda: encoder(states))) < 0.02 and error(nullcontext()) > 0.2
    assert torch.equal(encoder(states).logits, right)


@pytest.mark.parametrize("family", FAMILIES)
def test_an_export_reads_any_text_as_its_processor_does(tiny, tmp_path, family):
    processor = DiffNetProcessor.from_encoder(tiny.encoder(family), max_length=32)
    processor.tokenizer("a", truncation=True, max_length=4, padding="max_length")  # these get saved with it
    processor.save_pretrained(tmp_path)
    saved = SavedRowMaker(tmp_path)
    texts = st.lists(st.text(max_size=5) | st.sampled_from(["He ran.", " [SEP] ", "</s>", "\u200b"])).map("".join)

    @given(texts, st.lists(texts, min_size=2, max_size=3))
    def check(story, endings):
        assert saved.encode([story], [endings]) == processor.encode([story], [endings])

    check()
    assert saved.pad_id == processor.pad_id


@pytest.mark.slow
def test_large_weights_lie_beside_the_graph_and_load_from_the_hub(tiny, hub, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(exporting, "MAPPED_BYTES", 1024)
    export_model(tiny.trained(), folder := tmp_path / "onnx")
    assert cli("push", folder, "ann/export")[0] == 0
    assert load_model("ann/export").score(ROWS) == load_model(folder).score(ROWS)
    assert isinstance(load_model(folder).processor, DiffNetProcessor)
    os.truncate(folder / "model.onnx.data", 2000)
    with pytest.raises(DiffNetError, match=r"model\.onnx\.data is damaged or cut short"):
        load_model(folder)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="This system has no CPU affinity")
@pytest.mark.parametrize("with_torch", [False, True])
def test_onnx_runtime_gets_no_more_threads_than_the_process_has_cores(tiny, monkeypatch, with_torch):
    graph, cores = tiny.trained("onnx") / "model.onnx", os.sched_getaffinity(0)
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setattr(torch, "get_num_threads", lambda: 64)
    monkeypatch.setitem(sys.modules, "torch", torch if with_torch else None)
    os.sched_setaffinity(0, [min(cores)])
    try:
        assert open_session(graph).get_session_options().intra_op_num_threads == 1
    finally:
        os.sched_setaffinity(0, cores)


@pytest.fixture
def exports(tiny, tmp_path, monkeypatch):
    """An empty cache. Gives the list that each export is added to."""
    made, write = [], exporting.write_export
    monkeypatch.setattr(constants, "HF_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(exporting, "write_export", lambda *run, int8: made.append(run) or write(*run, int8))
    return made


@pytest.mark.slow
def test_the_built_in_model_answers_with_no_export_and_its_export_without_torch(builtin, exports, cli, tmp_path):
    original = json.loads(cli("predict", *STORY, "--json")[1])
    assert isinstance(load_model(), DiffNetSystem) and not exports
    assert cli("export", "builtin:ranker", "--output-dir", tmp_path / "onnx")[0] == 0
    code = (
        f"import sys, hf_diffnet.cli.main as cli; cli.main({['predict', str(tmp_path / 'onnx'), *STORY, '--json']});"
        "assert not {'torch', 'transformers', 'scipy'} & set(sys.modules)"
    )
    found = json.loads(subprocess.check_output([sys.executable, "-c", code], text=True))
    assert found["fit"] == pytest.approx(original["fit"], abs=1e-4)


@pytest.mark.slow
def test_a_cached_export_is_made_again_if_it_is_damaged_or_its_model_or_a_version_changes(
    tiny, exports, tmp_path, monkeypatch
):
    model = shutil.copytree(tiny.trained(), tmp_path / "model")

    def scores():
        return load_model(model, dtype="int8").score(TEST)

    first = scores()
    assert scores() == first and len(exports) == 1
    (graph,) = (tmp_path / "home").rglob("model.onnx")
    graph.write_bytes(bytes(graph.stat().st_size))
    assert scores() == first and len(exports) == 2
    monkeypatch.setattr("hf_diffnet.systems.int8.version", lambda _: "0")
    assert scores() == first and len(exports) == 3
    network = load_model(tiny.trained()).model
    network.config.temperature *= 2
    network.save_pretrained(model)
    assert scores() != first and len(exports) == 4 and len(list((tmp_path / "home").rglob("model.onnx"))) == 1


@pytest.mark.slow
def test_int8_says_when_it_has_nowhere_to_keep_its_export(builtin, monkeypatch):
    monkeypatch.setattr(constants, "HF_HOME", __file__)
    with pytest.raises(DiffNetError, match="Couldn't keep an export of builtin:ranker"):
        load_model(dtype="int8")


@pytest.mark.slow
def test_precision_changes_the_scores_a_little_and_is_refused_where_it_cannot_apply(tiny, cli):
    def scores(*words):
        return json.loads(cli("predict", tiny.trained(), *STORY, "--json", *words)[1])["scores"]

    assert scores("--precision", "fp32") == scores()
    for precision in ("bf16", "fp16", "int8"):
        assert 0 < np.abs(np.subtract(scores("--precision", precision), scores())).max() < 0.1
    assert isinstance(load_model(tiny.trained(), dtype="int8"), ExportedSystem)
    assert load_model(tiny.trained(), dtype="bfloat16").model.head.score.weight.dtype == torch.float32
    for model, words, message in (
        (tiny.encoder("gpt2"), [], "int8 is for a Diff-Net"),
        (tiny.trained(), ["--device", "cuda"], "int8 runs on the CPU"),
    ):
        status, _, error = cli("predict", model, *STORY, "--precision", "int8", *words)
        assert status == 2 and message in error
