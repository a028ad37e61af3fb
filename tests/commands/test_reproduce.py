import json
import shutil
import zipfile

import numpy as np
import pytest
from tiny_models import TEST, TRAIN, need_tagger, write_official

from hf_diffnet import evaluate_model
from hf_diffnet.files import write_json
from hf_diffnet.modeling.transformer_diffnet import TransformerEncoder
from hf_diffnet.reproduction.plan import chains
from hf_diffnet.reproduction.records import save_record
from hf_diffnet.reproduction.runs import Run, Runner, recipe_of, run_of
from hf_diffnet.reproduction.summary import summarise_table
from hf_diffnet.reproduction.tables import ROWS


@pytest.fixture
def reproduce(tiny, cli, tmp_path):
    (tmp_path / "data").mkdir()
    for season in ("spring2016", "winter2018"):
        write_official(tmp_path / f"data/cloze_test_val__{season}.csv", TRAIN[:40])
        write_official(tmp_path / f"data/cloze_test_test__{season}.csv", TEST, answers=season == "spring2016")

    vectors = [f"vectors={tiny.vectors()}"]

    def run(*words, small=vectors):
        settings = [word for value in (*small, "lstm_size=4", "epochs=1") for word in ("--set", value)]
        status, output, error = cli(
            "reproduce", *words, *settings, "--data-dir", tmp_path / "data", "--output-dir", tmp_path / "out"
        )
        assert status == 0, error
        return (json.loads(output)["rows"] if "--json" in words else output), error

    return run


def test_every_row_names_a_recipe_and_keys_that_exist():
    assert {recipe_of(row, 3, {}).seed for row in ROWS.values()} == {3}


@pytest.mark.slow
def test_the_table_holds_the_models_mean_and_spread_and_finished_runs_are_skipped(reproduce, tmp_path):
    (full, ablated), error = reproduce("ablations", "--rows", "bilstm", "tanh", "--seeds", 3, "--json")
    assert "0 of 6 runs are finished" in error and " min more" in error
    test, models = (
        tmp_path / "data/cloze_test_test__spring2016.csv",
        list((tmp_path / "out/models/v1.0/bilstm").iterdir()),
    )
    accuracies = [evaluate_model(folder, test)["accuracy"] for folder in models]
    assert (full["published"], full["seeds"]) == (77.6, 3)
    assert (full["mean"], full["spread"]) == pytest.approx((np.mean(accuracies), np.std(accuracies, ddof=1)))
    assert ablated["comparison"]["difference"] == pytest.approx(ablated["mean"] - full["mean"])
    voted = evaluate_model(models, test)["accuracy"]

    shutil.rmtree(tmp_path / "out/models")
    (ensemble,), error = reproduce("overall", "--rows", "bilstm-ensemble", "--seeds", 3, "--json")
    assert "3 of 3 runs are finished" in error and ensemble["mean"] == pytest.approx(voted)
    assert not [
        row for row in TEST for file in (tmp_path / "out").rglob("*.json") if row["story"][0] in file.read_text()
    ]

    write_official(test, TEST[5:])
    table, error = reproduce("overall", "--rows", "bilstm", "--seeds", 3, "--dry-run")
    assert "0 of 3 runs" in error and "not run" in table


@pytest.mark.slow
def test_v15_is_cross_validated_and_gets_a_submission(reproduce, tmp_path):
    (row,), _ = reproduce("v1.5", "--rows", "bilstm", "--seeds", 1, "--json")
    (record,) = (json.loads(path.read_text()) for path in (tmp_path / "out/runs").rglob("*.json"))
    assert record["out_of_fold"]["n"] == sum(len(r["story"]) == 4 for r in TRAIN[:40])
    assert row["mean"] == record["out_of_fold"]["accuracy"]
    answers = zipfile.ZipFile(tmp_path / "out/submissions/bilstm.zip").read("answer.txt").splitlines()
    assert len(answers) == 1 + sum(len(r["story"]) == 4 for r in TEST)


@pytest.mark.parametrize(
    ("flags", "models", "label"), [([], 1, "not retrained"), (["--retrain-probes"], 9, "retrains")]
)
@pytest.mark.slow
def test_probes_say_whether_they_retrain(reproduce, tmp_path, flags, models, label):
    table, _ = reproduce("probes", "--rows", "bilstm", "--seeds", 1, *flags)
    assert label in table and "no story" in table and "75.9" in table and "not run" not in table
    assert len(list((tmp_path / "out").rglob("model.safetensors"))) == models


def test_one_probe_can_be_retrained_alone(reproduce, tmp_path):
    lines, _ = reproduce(
        "probes", "--rows", "bilstm", "--seeds", 1, "--retrain-probes", "--which-probes=no_story", "--json"
    )
    assert [line["probe"] for line in lines if line["mean"] is not None] == ["no_story"]
    assert [path.parents[1].name for path in (tmp_path / "out").rglob("model.safetensors")] == ["no_story"]


@pytest.mark.parametrize(("table", "probe"), [("probes", "no-story"), ("overall", "no_story")])
def test_a_probe_that_the_table_lacks_is_refused_with_the_names(cli, tmp_path, table, probe):
    status, _, error = cli("reproduce", table, "--which-probes", probe, "--output-dir", tmp_path)
    assert status == 2 and "without_sentence_4, no_story" in error


def test_a_probe_is_compared_with_the_same_seed_on_the_whole_story():
    def records(name, probe):
        runs = {0: "900 900 900 100", 1: "100 100 100 100"} if probe == "full" else {0: "900 900 100 100"}
        return [{"identity": {"seed": seed}, "right_thousandths": scores} for seed, scores in runs.items()]

    whole, probed, *_ = summarise_table("probes", ["bilstm"], records)["rows"]
    assert (whole["mean"], probed["mean"], probed["comparison"]["difference"]) == (0.375, 0.5, -0.25)


@pytest.mark.slow
def test_probes_on_the_first_stories_are_compared_on_those_and_do_not_stand_for_all(reproduce, tmp_path):
    words = ["probes", "--rows", "bilstm", "--seeds", 1, "--json"]
    (whole, first, *probes), _ = reproduce(*words, "--probe-stories", 12)
    (model,) = (tmp_path / "out/models/v1.0/bilstm").iterdir()
    rows = [row for row in TEST if len(row["story"]) == 4]
    backwards = [row | {"story": row["story"][::-1]} for row in rows[:12]]
    (reverse,) = (line for line in probes if line["probe"] == "reversed")
    for line, scored in ((whole, rows), (first, rows[:12]), (reverse, backwards)):
        assert line["mean"] == pytest.approx(evaluate_model(model, scored)["accuracy"])
    assert [line["comparison"]["difference"] for line in probes] == pytest.approx(
        [line["mean"] - first["mean"] for line in probes]
    )
    assert "stories" not in whole and all("(12 stories)" in line["title"] for line in (first, *probes))
    assert "9 of 9 runs" in reproduce(*words, "--probe-stories", 12)[1]

    everything, error = reproduce(*words)
    assert "1 of 9 runs" in error and len(everything) == 9
    assert reproduce(*words, "--probe-stories", 10_000, "--dry-run")[0] == everything


def test_probes_of_a_model_that_was_trained_again_are_compared_with_that_model(reproduce, tmp_path):
    (whole,), _ = reproduce("overall", "--rows", "bilstm", "--seeds", 1, "--json")
    (path,) = (tmp_path / "out/runs").rglob("*.json")
    elsewhere = json.loads(path.read_text())
    elsewhere["history"][0]["train_loss"] += 1e-6
    elsewhere["right_thousandths"] = " ".join(["999"] * elsewhere["test"]["n"])
    path.write_text(json.dumps(elsewhere))
    (recorded, *probes), _ = reproduce("probes", "--rows", "bilstm", "--seeds", 1, "--json")
    assert recorded["mean"] == 1 != whole["mean"]
    assert [line["mean"] - line["comparison"]["difference"] for line in probes] == pytest.approx([whole["mean"]] * 8)


@pytest.mark.parametrize(("table", "count", "message"), [("probes", 0, "1 or more"), ("overall", 5, "only the table")])
def test_a_number_of_probe_stories_that_cannot_apply_is_refused(cli, tmp_path, table, count, message):
    status, _, error = cli("reproduce", table, "--probe-stories", count, "--output-dir", tmp_path)
    assert status == 2 and message in error


def test_the_estimate_counts_a_probed_model_once_and_only_if_it_must_be_trained(tmp_path, monkeypatch):
    monkeypatch.setattr(Runner, "_digest", lambda _, source: source)
    runner, whole = Runner(tmp_path, {}, None), run_of("probes", "bert-large", 0)
    probes = [run_of("probes", "bert-large", 0, probe) for probe in ("reversed", "no_story")]
    assert runner.total_minutes(probes) == runner.total_minutes([whole, *probes]) == 160 + 2 * 24
    write_json(runner._model_folder(whole) / "system.json", {})
    assert runner.total_minutes(probes) == 2 * 24


@pytest.mark.parametrize(("row", "key"), [("bert-large", "encoder"), ("pmi", "language_model")])
def test_two_model_folders_of_one_name_make_two_runs(row, key, tmp_path, monkeypatch):
    monkeypatch.setattr(Runner, "_digest", lambda _, source: source)
    run, runners = Run("v1.0", ROWS[row], 0), []
    for parent, weights in (("a", "one"), ("b", "another"), ("moved", "one")):
        (folder := tmp_path / parent / "final").mkdir(parents=True)
        (folder / "model.safetensors").write_text(weights)
        runners.append(Runner(tmp_path, {key: str(folder)}, None))
    save_record(tmp_path / "runs" / run.place, runners[0].identity(run), {})
    assert [runner.finished(run) is not None for runner in runners] == [True, False, True]


@pytest.mark.slow
def test_two_jobs_give_the_table_of_one(reproduce, tmp_path):
    words = ["ablations", "--rows", "bilstm", "tanh", "--seeds", 2, "--json"]
    together, error = reproduce(*words, "--jobs", 2)
    assert "Finished 4 of 4" in error
    shutil.rmtree(tmp_path / "out")
    assert together == reproduce(*words)[0]


def test_runs_that_share_a_model_or_its_outputs_stay_in_one_job(tmp_path):
    names = ["tanh", "lm", "pmi", "bilstm-bert", "lm-gpt2", "style-lm-gpt2", "fast"]
    runs = [run_of("overall", name, seed) for seed in (0, 1) for name in names]
    runs += [run_of("probes", "fast", 0, "reversed"), run_of("v1.5", "fast", 0)]
    found = chains(Runner(tmp_path, {}, None), runs)
    assert sorted(" ".join(f"{run.row.name}:{run.seed}" for run in chain) for chain in found) == [
        "bilstm-bert:0 bilstm-bert:1",
        "fast:0",
        "fast:0 fast:0",
        "fast:1",
        "lm-gpt2:0 style-lm-gpt2:0 lm-gpt2:1 style-lm-gpt2:1",
        "lm:0 pmi:0",
        "lm:1 pmi:1",
        "tanh:0",
        "tanh:1",
    ]


def test_a_second_seed_runs_the_frozen_bert_on_no_story_of_either_split(reproduce, tiny, monkeypatch):
    small = [f"vectors={tiny.vectors()}", f"encoder={tiny.encoder('bert')}"]
    reproduce("overall", "--rows", "bilstm-bert", "--seeds", 1, small=small)
    monkeypatch.delattr(TransformerEncoder, "mean_state")
    (row,), _ = reproduce("overall", "--rows", "bilstm-bert", "--seeds", 2, "--json", small=small)
    assert row["seeds"] == 2


def test_pmi_reuses_the_lstm_of_lm(reproduce, tmp_path):
    reproduce("uw", "--rows", "pmi", "lm", "--seeds", 1, small=["corpus=sample:train"])
    (scores,) = (tmp_path / "out/models/v1.0/pmi").rglob("scores.json")
    assert "history" not in json.loads(scores.read_text())
    assert "corpus: sample:train, 120 stories" in scores.with_name("README.md").read_text()


@pytest.mark.slow
def test_the_seeds_of_style_lm_are_splits_that_share_one_lstm(reproduce, tmp_path):
    need_tagger()
    reproduce("uw", "--rows", "style-lm", "--seeds", 2, small=["corpus=sample:train"])
    models = tmp_path / "out/models/v1.0"
    (lstm,) = models.glob("lm/*/language_model.safetensors")
    scores = [json.loads(path.read_text()) for path in sorted(models.glob("style-lm/*/scores.json"))]
    assert [one["recipe"]["split_seed"] for one in scores] == [0, 1]
    assert {one["data"]["train"]["rows"] - one["trained_rows"] for one in scores} == {4}
    assert {path.read_bytes() for path in models.glob(f"style-lm/*/{lstm.name}")} == {lstm.read_bytes()}
