import builtins
import json
import os
import shutil
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from scipy.stats import binomtest
from tiny_models import TEST, TRAIN

from hf_diffnet import load_model
from hf_diffnet.cli.main import COMMANDS
from hf_diffnet.data.writing import write_rows
from hf_diffnet.systems import base

STORY = ["--story", "He ran.", "--ending", "He won.", "--ending", "He sat."]


def test_help_answers_without_importing_torch():
    code = (
        "import contextlib, sys\nfrom hf_diffnet.cli.main import COMMANDS, main\n"
        "for words in [[], *([name] for name in COMMANDS)]:\n"
        "    with contextlib.suppress(SystemExit): main([*words, '--help'])\n"
        "assert not {'torch', 'transformers', 'datasets', 'sklearn'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0 and done.stdout.count("usage:") == len(COMMANDS) + 1, done.stderr


def test_evaluate_gives_the_accuracy_of_predicts_answers_with_wilsons_interval(tiny, cli):
    predictions = list(
        map(json.loads, cli("predict", tiny.trained(), "--data", "sample:test", "--json")[1].splitlines())
    )
    assert [p["id"] for p in predictions] == [row["id"] for row in TEST]
    right = sum(p["label"] == row["label"] for p, row in zip(predictions, TEST, strict=True))
    found = json.loads(cli("evaluate", tiny.trained(), "--data", "sample:test", "--json")[1])
    assert (found["accuracy"], found["n"], found["seen_in_training"]) == (right / 40, 40, 0)
    assert (found["ci_low"], found["ci_high"]) == pytest.approx(binomtest(right, 40).proportion_ci(method="wilson"))


def test_a_tie_earns_its_chance_share(tiny, cli, tmp_path):
    write_rows(tmp_path / "ties.jsonl", [{**row, "endings": row["endings"][:1] * 4, "label": 0} for row in TEST])
    found = json.loads(cli("evaluate", tiny.trained(), "--data", tmp_path / "ties.jsonl", "--json")[1])
    assert (found["accuracy"], found["ties"]) == (0.25, 40)
    first = json.loads(cli("predict", tiny.trained(), "--data", tmp_path / "ties.jsonl", "--json")[1].splitlines()[0])
    assert (first["label"], first["tie"]) == (0, True)


def test_evaluate_counts_training_rows_despite_case_and_new_ids(tiny, cli, tmp_path):
    write_rows(
        tmp_path / "a.csv", [{**r, "id": "x", "story": [s.upper() for s in r["story"]]} for r in TRAIN[:7] + TEST[:3]]
    )
    with pytest.warns(UserWarning, match=r"7 of these 10 rows \(70%\)"):
        assert (
            json.loads(cli("evaluate", tiny.trained(), "--data", tmp_path / "a.csv", "--json")[1])["seen_in_training"]
            == 7
        )


def test_against_compares_two_models(tiny, cli):
    found = json.loads(
        cli("evaluate", tiny.trained(), "--against", tiny.trained("lm"), "--data", "sample:test", "--json")[1]
    )
    assert found["comparison"]["difference"] == pytest.approx(found["accuracy"] - found["against"]["accuracy"])
    assert "+0.0 points" in cli("evaluate", tiny.trained(), "--against", tiny.trained(), "--data", "sample:test")[1]


def test_cut_rows_are_counted_once_over_all_chunks(tiny, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(base, "CHUNK_ROWS", 2)
    write_rows(tmp_path / "long.jsonl", [{**row, "story": row["story"] * 30} for row in TEST[:3]] + TEST[3:5])
    with pytest.warns(UserWarning, match="3 of 5 rows"):
        assert (
            json.loads(cli("evaluate", tiny.trained(), "--data", tmp_path / "long.jsonl", "--json")[1])["rows_cut"] == 3
        )


def test_predictions_stream(tiny, monkeypatch):
    monkeypatch.setattr(base, "CHUNK_ROWS", 4)
    rows = iter(TEST)
    next(load_model(tiny.trained()).predict(rows))
    assert len(list(rows)) == 36


def test_a_submission_counts_from_one(tiny, cli, tmp_path):
    write_rows(tmp_path / "in.jsonl", [{**row, "label": -1} for row in TEST])
    files = ["--submission", tmp_path / "answer.zip", "--output", tmp_path / "out.jsonl"]
    assert cli("predict", tiny.trained(), "--data", tmp_path / "in.jsonl", *files)[:2] == (0, "")
    answers = [
        f"{p['id']},{p['label'] + 1}" for p in map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    ]
    text = zipfile.ZipFile(tmp_path / "answer.zip").read("answer.txt").decode()
    assert len(answers) == 40 and text.splitlines() == ["InputStoryid,AnswerRightEnding", *answers]


def test_an_nli_model_says_that_it_is_untrained(tiny, cli):
    status, output, error = cli("predict", tiny.encoder(nli=True), *STORY)
    assert status == 0 and "untrained" in error and output.count("*") == 1 and "He sat." in output


def test_without_a_model_the_built_in_one_answers(builtin, cli):
    words = [*STORY, "--json", "--device", "cpu"]
    for command in ("predict", "explain"):
        assert cli(command, *words) == cli(command, builtin, *words)


def test_an_output_never_replaces_its_input_or_the_model(tiny, cli, tmp_path):
    write_rows(tmp_path / "in.csv", TEST)
    (tmp_path / "link.csv").symlink_to(tmp_path / "in.csv")
    for output in (tmp_path / "link.csv", tiny.trained() / "config.json"):
        before = output.read_bytes()
        assert cli("predict", tiny.trained(), "--data", tmp_path / "in.csv", "--output", output)[0] == 2
        assert output.read_bytes() == before


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train --recipe fats --train sample:train --output-dir out", "Did you mean 'fast'"),
        ("train --set epoch=1 --train sample:train --output-dir out", "Did you mean 'epochs'"),
        ("train --set epochs --train sample:train --output-dir out", "KEY=VALUE"),
        ("train --epochs 0 --train sample:train --output-dir out", "epochs in the options is '0'"),
        ("train --report-to nowhere --train sample:train --output-dir out", "tracker 'nowhere'"),
        ("train --train missing.csv --output-dir out", "missing.csv"),
        ("train --train v1.0:train --output-dir out", "v1.0:val"),
        ("train --train sample:train --test bad.jsonl --output-dir out", "bad.jsonl"),
        ("evaluate ./absent --data bad.jsonl", "label"),
        ("evaluate ./absent --data v1.5:test", "no answers"),
        ("evaluate ./absent --data sample:test", "no model folder at ./absent"),
        ("predict ./absent --data bad.jsonl", "bad.jsonl"),
        ("explain --story A --ending B", "two or more"),
        ("predict --data sample:test --output out.doc", ".csv"),
        ("reproduce tables --output-dir out", "no table 'tables'"),
        ("reproduce uw --rows bilstm --output-dir out", "no row 'bilstm'"),
        ("reproduce uw --set vectors=x --output-dir out", "'vectors'"),
        ("push ./absent me/model", "no model folder"),
    ],
)
def test_a_mistake_gets_one_message_and_status_two(cli, tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bad.jsonl").write_text('{"story": "A.", "endings": ["b", "c"], "label": 7}\n{"story": "B."}\n')
    status, output, error = cli(*words.split())
    assert (status, output) == (2, "") and message in error and error.count("Error:") == 1
    assert not (tmp_path / "out").exists()


def edit(name, **changes):
    return lambda folder: (folder / name).write_text(json.dumps(json.loads((folder / name).read_text()) | changes))


def cut_short(name):
    return lambda folder: (folder / name).write_bytes((folder / name).read_bytes()[:-9])


def remove(*names):
    return lambda folder: [(folder / name).unlink() for name in names]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (remove("model.safetensors"), "lacks model.safetensors"),
        (remove("tokenizer.json"), "lacks tokenizer.json"),
        (remove("system.json", "tokenizer.json"), "tokenizer.json"),
        (remove("system.json", "processor_config.json"), "processor_config.json"),
        (remove("system.json", "config.json"), "holds no model"),
        (
            lambda folder: (folder / "model.safetensors").write_text("version https://git-lfs"),
            "model.safetensors is damaged",
        ),
        *[
            (cut_short(name), f"{name} is damaged")
            for name in ("model.safetensors", "tokenizer.json", "trained_on.json")
        ],
        (lambda folder: (folder / "system.json").write_text("{"), "system.json is damaged"),
        (edit("system.json", format_version=2), "format version 2"),
        (edit("config.json", format_version=2), "format version 2"),
        (edit("processor_config.json", format_version=2), "format version 2"),
        (edit("system.json", kind="future"), "'future'"),
        (edit("system.json", files=["../outside"]), "plain file names"),
    ],
)
def test_a_faulty_model_folder_is_named(tiny, cli, tmp_path, damage, message):
    damage(shutil.copytree(tiny.trained(), tmp_path / "model"))
    status, _, error = cli("predict", tmp_path / "model", *STORY)
    assert status == 2 and message in error


def test_a_plain_encoder_and_a_trained_model_are_not_taken_for_each_other(tiny, cli, tmp_path):
    assert "train --encoder" in cli("predict", tiny.encoder(), *STORY)[2]
    assert "--from" in cli("train", *tiny.options(tmp_path, "--encoder", tiny.trained()))[2]


def test_without_a_network_a_download_fails_with_a_message(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    for words in (
        ["predict", "me/absent", *STORY],
        ["train", "--encoder", "me/absent", "--train", "sample:train", "--output-dir", tmp_path],
    ):
        status, _, error = cli(*words)
        assert status == 2 and "me/absent" in error and "network" in error


@pytest.mark.real_data
@pytest.mark.filterwarnings("ignore:.*were cut")
def test_a_model_trained_on_v10_val_has_seen_most_of_v15_val_and_all_of_xstorycloze(tiny, cli, tmp_path):
    assert cli("train", *tiny.options(tmp_path, "--train", "v1.0:val", "--max-steps", 1))[0] == 0
    for data, seen in (("v1.5:val", 1556), ("xstorycloze-es:train", 360)):
        with pytest.warns(UserWarning, match="was trained on"):
            assert json.loads(cli("evaluate", tmp_path, "--data", data, "--json")[1])["seen_in_training"] == seen


def test_a_row_past_the_models_limit_is_named_before_any_answer(tiny, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(base, "CHUNK_ROWS", 2)
    rows = [*TEST[:5], {**TEST[5], "id": "crowded", "endings": [f"He ran and ran {n} times." for n in range(700)]}]
    write_rows(tmp_path / "rows.jsonl", rows)
    for command in (["predict", tiny.trained(), tiny.trained("lm")], ["evaluate", tiny.trained()]):
        status, output, error = cli(*command, "--data", tmp_path / "rows.jsonl")
        assert (status, output) == (2, "") and "id 'crowded'" in error and "4,096" in error


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl", "out.parquet"])
def test_a_full_disk_is_reported_with_the_outputs_name(tiny, cli, tmp_path, name):
    resource = pytest.importorskip("resource")
    model, limits = tiny.trained("lm"), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        status, _, error = cli("predict", model, "--data", "sample:test", "--output", tmp_path / name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 2 and str(tmp_path / name) in error and not list(tmp_path.iterdir())


def test_a_command_runs_outside_the_main_thread_as_on_a_tpu(cli):
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(cli, "data", "show", "sample:test").result()[0] == 0


@pytest.mark.parametrize(("chosen", "expected"), [({}, "1"), ({"ORT_DISABLE_TELEMETRY": "0"}, "0")])
def test_onnx_runtimes_telemetry_is_off_when_it_is_imported_unless_the_user_chose(monkeypatch, chosen, expected):
    from hf_diffnet.systems.exported import onnx_runtime

    seen, real = [], builtins.__import__

    def watch(name, *rest):
        seen.extend([os.environ.get("ORT_DISABLE_TELEMETRY")] * (name == "onnxruntime"))
        return real(name, *rest)

    monkeypatch.setattr(os, "environ", {k: v for k, v in os.environ.items() if "TELEMETRY" not in k} | chosen)
    monkeypatch.setattr(builtins, "__import__", watch)
    onnx_runtime()
    assert seen[0] == expected
