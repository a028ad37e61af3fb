"""What `reproduce` stored is found again, and only for the run that stored it."""

from dataclasses import asdict

import pytest

from hf_diffnet import DiffNetError, load_recipe
from hf_diffnet.files import write_json
from hf_diffnet.reproduction.records import matching, model_folder, run_name, save_record

RECIPE = asdict(load_recipe("fast"))
IDENTITY = RECIPE | {"inputs": ["val", "test"]}
# As it was stored before there were keys for LoRA, and while there were keys for a first stage.
STORED = {key: value for key, value in RECIPE.items() if key not in ("lora_rank", "adapter_only")}
STORED |= {"corpus_stories": 0, "teacher": None}
NAME = "seed-0-93fa4415"


def test_a_record_without_a_key_stands_only_for_that_keys_default(tmp_path):
    save_record(tmp_path, {"system": "transformer", "seed": 0}, {})
    assert matching(tmp_path, {"seed": 0, "frozen_fraction": 0.0})
    assert not matching(tmp_path, {"seed": 0, "frozen_fraction": 0.5})


def test_a_record_of_a_later_release_is_refused(tmp_path):
    write_json(tmp_path / "seed-0-later.json", {"format_version": 99})
    with pytest.raises(DiffNetError, match=r"seed-0-later.json has format version 99.*Upgrade"):
        matching(tmp_path, {})


@pytest.mark.parametrize(("stories", "matches"), [(0, 1), (4000, 0)])
def test_a_record_with_a_first_stage_is_of_another_run(tmp_path, stories, matches):
    save_record(tmp_path, STORED | {"corpus": "rocstories:train", "corpus_stories": stories}, {})
    assert len(matching(tmp_path, RECIPE)) == matches


def test_a_key_renames_a_run_only_when_it_leaves_its_default():
    without = {key: value for key, value in IDENTITY.items() if key != "lora_rank"}
    assert run_name(without) == run_name(IDENTITY) == run_name(IDENTITY | {"probe_stories": None})
    changes = [{}, {"lora_rank": 4}, {"probe_stories": 5}, {"inputs": ["val", "other"]}, {"split_seed": 1}]
    assert len({run_name(IDENTITY | change) for change in changes}) == len(changes)


def store(root, what, settings):
    if what == "record":
        (root / "models" / NAME).mkdir(parents=True)
        write_json(
            root / f"runs/{NAME}.json", {"format_version": 1, "identity": settings | {"inputs": ["val", "test"]}}
        )
    elif what.endswith("scores.json"):
        write_json(root / "models" / NAME / what, {"recipe": settings})
    else:
        kept = {key: value for key, value in settings.items() if key not in ("name", "encoder")}
        write_json(root / "models" / NAME / what, {"identity": kept | {"processes": 1}})


@pytest.mark.parametrize(
    "what", ["record", "scores.json", "fold-0/scores.json", "checkpoints/step-0000000050/state.json"]
)
@pytest.mark.parametrize("change", [{}, {"epochs": 9}, {"corpus_stories": 4000}])
def test_a_stored_model_or_checkpoint_is_found_by_its_settings(tmp_path, what, change):
    store(tmp_path, what, STORED | change)
    found = model_folder(tmp_path / "models", tmp_path / "runs", IDENTITY)
    assert found == tmp_path / "models" / (run_name(IDENTITY) if change else NAME)


@pytest.mark.parametrize("change", [{"inputs": ["val", "other"]}, {"encoder": "other"}, {"lora_rank": 4}, {"seed": 1}])
def test_a_finished_runs_folder_is_given_to_no_other_run(tmp_path, change):
    store(tmp_path, "record", STORED)
    assert model_folder(tmp_path / "models", tmp_path / "runs", IDENTITY | change).name != NAME


@pytest.mark.parametrize(("corpus", "is_found"), [("then", True), ("now", False)])
def test_a_language_model_without_a_record_is_found_only_for_its_own_corpus(tmp_path, corpus, is_found):
    recipe = asdict(load_recipe("lm"))
    write_json(tmp_path / NAME / "scores.json", {"recipe": recipe, "input_files": {"corpus": ["then"]}})
    assert (model_folder(tmp_path, tmp_path, recipe | {"inputs": ["val", "test", corpus]}).name == NAME) == is_found
