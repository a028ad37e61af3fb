import json
from random import Random

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file
from tiny_models import ENDINGS, FAMILIES, STORIES, TEST, TRAIN, same_weights, weights_of

from hf_diffnet import DiffNetError, DiffNetForStoryCloze, evaluate_model, export_model, load_model, load_recipe, train
from hf_diffnet.data.text import wording
from hf_diffnet.storage.folder import BUILTIN
from hf_diffnet.systems.diffnet import DiffNetSystem
from hf_diffnet.training.junk import KINDS, Junk

STORY = TEST[0]["story"]
POOL = [*(ending for row in TEST[:6] for ending in row["endings"]), "No.", "He ran and ran. " * 40]
SHORT = {"layout": "story-ending"}
FIT = {"head": "linear", "fit_loss_weight": 1.0}


def fits(system, candidates, story=STORY):
    return [found["fit"] for found in sorted(system.rank(story, candidates), key=lambda found: found["index"])]


@pytest.fixture(scope="module", params=["story-first", "story-ending"])
def untrained(tiny, request):
    torch.manual_seed(0)
    model = DiffNetForStoryCloze.from_encoder(tiny.encoder("deberta-v2"), layout=request.param, **FIT)
    torch.nn.init.normal_(model.head.score.weight, std=0.3)
    return load_model(model)


@settings(max_examples=12)
@given(candidates=st.lists(st.sampled_from(POOL), min_size=1, max_size=8), repeats=st.sampled_from([1, 9]))
def test_a_fit_depends_on_no_other_candidate_even_where_the_row_is_cut(untrained, candidates, repeats):
    alone = [fits(untrained, [candidate], STORY * repeats)[0] for candidate in candidates]
    assert fits(untrained, candidates, STORY * repeats) == pytest.approx(alone, abs=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_an_ending_changes_anothers_logit_only_if_the_story_attends_to_it(tiny, family):
    def gap(layout):
        model = DiffNetForStoryCloze.from_encoder(tiny.encoder(family), layout=layout, head="linear")
        torch.nn.init.normal_(model.head.score.weight, std=1)
        first, second = model(**model.processor([STORY] * 2, [POOL[:2], POOL[0:3:2]], return_tensors="pt")).logits
        return abs(first[0] - second[0])

    assert gap("story-first") < 1e-5 < 1e-3 < gap("shared")


def test_a_thousand_candidates_are_ranked_in_batches_of_bounded_size(untrained):
    sizes, candidates = [], [f"He won {n} times." for n in range(1000)]
    hook = untrained.model.register_forward_pre_hook(
        lambda _, __, batch: sizes.append(batch["input_ids"].numel()), with_kwargs=True
    )
    ranked = untrained.rank(STORY, candidates)
    hook.remove()
    assert sorted(found["index"] for found in ranked) == list(range(1000)) and max(sizes) < 2000
    assert [found["fit"] for found in ranked] == sorted((found["fit"] for found in ranked), reverse=True)
    assert ranked[500]["fit"] == pytest.approx(fits(untrained, [ranked[500]["ending"]])[0], abs=1e-5)


def test_scores_are_shares_in_the_order_of_the_fits_and_the_least_fit_decides_none_fits(untrained):
    row = {"story": STORY, "endings": POOL[:5]}
    (found,) = untrained.predict(row)
    assert sum(found["scores"]) == pytest.approx(1) and np.ptp(found["fit"]) > 0.01
    assert np.argsort(found["scores"]).tolist() == np.argsort(found["fit"]).tolist()
    best = max(found["fit"])
    assert [next(untrained.predict(row, min_fit=best + gap))["none_fits"] for gap in (0, 1e-6)] == [False, True]
    assert [ranked["index"] for ranked in untrained.rank(STORY, POOL[:5], top_k=1)] == [found["label"]]


def test_a_system_without_a_fit_ranks_and_says_none(tiny):
    system = load_model(tiny.trained())
    (found,) = system.predict({"story": STORY, "endings": POOL[:4]})
    ranked = system.rank(STORY, POOL[:4])
    assert [item["index"] for item in ranked] == np.argsort(found["scores"])[::-1].tolist()
    assert {found["fit"], found["none_fits"], *(item["fit"] for item in ranked)} == {None}
    assert system.rank(STORY, ["No."]) == [{"index": 0, "ending": "No.", "fit": None, "cut": False, "conflict": None}]


@pytest.mark.parametrize("settings", [{"head": "diffnet"}, {"layout": "shared"}])
def test_a_fit_is_refused_where_endings_bear_on_each_other(tiny, settings):
    with pytest.raises(ValueError, match="no other ending"):
        DiffNetForStoryCloze.from_encoder(tiny.encoder(), **FIT | settings)


def test_the_loss_adds_a_binary_cross_entropy_that_weighs_the_right_ending_as_all_the_others(untrained):
    output = untrained.model(**untrained.processor(STORIES[:2], ENDINGS[:2], labels=[1, 0], return_tensors="pt"))
    (a, b, _), (c, d, e) = output.logits.sigmoid().tolist()
    binary = -np.log(b) - np.log(1 - a) - np.log(c) - (np.log(1 - d) + np.log(1 - e)) / 2
    choice = torch.nn.functional.cross_entropy(output.logits, torch.tensor([1, 0]))
    assert output.loss.item() == pytest.approx(choice.item() + binary / 2, abs=1e-5)


TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1).map(str.strip).filter(bool)


@given(story=st.lists(TEXT, max_size=4), endings=st.lists(TEXT, min_size=2, max_size=3), seed=st.text(max_size=3))
def test_junk_is_text_that_is_no_ending_of_its_row_whatever_the_row_holds(story, endings, seed):
    junk = Junk([{"id": "0", "story": story, "endings": endings, "label": 1}, *TRAIN[:2]])
    row, *_ = junk.mixed_in(4, 0, seed)
    assert row["endings"][: len(endings)] == endings and row["label"] == 1 and len(row["endings"]) == len(endings) + 4
    assert all(text.strip() and wording(text) not in map(wording, endings) for text in row["endings"][len(endings) :])
    assert junk.mixed_in(2, 0.9, seed) == junk.mixed_in(2, 0.9, seed)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_junk_varies(kind):
    junk, rng = Junk(TRAIN), Random(0)
    made = set(filter(None, (junk.candidate(row, kind, rng) for row in junk.rows)))
    assert len(made) > 30 and (kind == "noise" or not [text for text in made if "NAME" in text or "{" in text])


def test_each_epoch_gets_new_junk_and_a_resumed_run_gets_the_same(tiny, tmp_path, monkeypatch):
    seen, encode = [], DiffNetSystem.encode
    run = {"train": TRAIN[:16], "epochs": 2, "validation_fraction": 0, "checkpoint_steps": 1, "resume": True}

    def watch(system, rows):
        seen.append([row["endings"] for row in rows])
        if len(seen) == 4:  # the written rows, the held-out ones, and two epochs
            raise KeyboardInterrupt
        return encode(system, rows)

    train(tiny.recipe("ranker", **SHORT), output_dir=tmp_path / "whole", **run)
    monkeypatch.setattr(DiffNetSystem, "encode", watch)
    with pytest.raises(KeyboardInterrupt):
        train(tiny.recipe("ranker", **SHORT), output_dir=tmp_path / "broken", **run)
    train(tiny.recipe("ranker", **SHORT), output_dir=tmp_path / "broken", **run)
    assert all(first != second and len(first) == 4 for first, second in zip(seen[2], seen[3], strict=True))
    assert same_weights(tmp_path / "broken", tmp_path / "whole")


@pytest.mark.parametrize("family", ["bert", "distilbert", "deberta-v2"])
def test_lora_changes_only_the_upper_layers_matrices_and_each_by_its_rank(tiny, tmp_path, family):
    recipe = tiny.recipe("transformer", encoder=tiny.encoder(family), lora_rank=2, learning_rate=1e-2)
    train(recipe, train=TRAIN[:32], output_dir=tmp_path)
    before, after = weights_of(tiny.encoder(family)), weights_of(tmp_path)
    changes = {name: after.get(f"encoder.transformer.{name}", weight) - weight for name, weight in before.items()}
    ranks = {name: torch.linalg.matrix_rank(change, atol=1e-5) for name, change in changes.items() if change.any()}
    assert list(ranks.values()) == [2] * 5 and all("layer.1." in name for name in ranks)


def test_an_adapter_alone_scores_as_the_model_that_peft_merged(tiny):
    small, whole = (tiny.trained(kind) for kind in ("adapter", "ranker"))
    assert not (small / "model.safetensors").exists()
    assert (
        sum(weight.numel() for weight in load_file(small / "adapter_model.safetensors").values())
        == 4 * 192 + 16 + 34 + 4
    )
    assert fits(load_model(small), POOL[:6]) == pytest.approx(fits(load_model(whole), POOL[:6]), abs=1e-5)
    assert load_model(small).trained_on == load_model(whole).trained_on


def test_the_pipeline_and_an_export_give_the_same_fit(tiny, tmp_path):
    expected = fits(load_model(tiny.trained("adapter")), POOL[:5])
    pick = transformers.pipeline("story-cloze", model=str(tiny.trained("ranker")))
    assert pick({"story": STORY, "endings": POOL[:5]})["fit"] == pytest.approx(expected, abs=1e-5)
    export_model(tiny.trained("adapter"), tmp_path)
    assert fits(load_model(tmp_path), POOL[:5]) == pytest.approx(expected, abs=1e-4)
    assert fits(load_model(tmp_path), POOL[:1]) == pytest.approx(expected[:1], abs=1e-4)


def test_the_fit_is_calibrated_for_a_pool_that_is_half_sensible(tiny, tmp_path):
    cued = [{**row, "endings": ["He won.", row["endings"][0]], "label": 0} for row in TRAIN]
    recipe = tiny.recipe("ranker", **SHORT, variation=0, learning_rate=1e-2)
    assert train(recipe, train=cued[:48], validation=cued[48:], output_dir=tmp_path)["fit_line"][0] > 0
    found = np.array([p["fit"] for p in load_model(tmp_path).predict(Junk(cued[48:]).mixed_in(4, 0, "held out"))])
    assert found.mean(0) @ [1 / 2, 1 / 4, *[1 / 16] * 4] == pytest.approx(0.5, abs=0.005)


def test_the_epoch_is_chosen_among_junk_and_the_reported_accuracy_is_without_it(tiny, tmp_path):
    scores = train(tiny.recipe("ranker", **SHORT, max_steps=1), train=TRAIN[:8], validation=TEST, output_dir=tmp_path)
    plain, spoilt = (
        evaluate_model(tmp_path, rows)["accuracy"] for rows in (TEST, Junk(TEST).mixed_in(4, 0, "held out"))
    )
    assert scores["history"][0]["validation_accuracy"] == spoilt < plain == scores["validation"]["accuracy"]


def test_training_goes_on_from_an_adapter_into_a_whole_model_with_a_fit(tiny, tmp_path):
    scores = train(train=TEST[:9], start_from=tiny.trained("adapter"), output_dir=tmp_path, learning_rate=1e-9)
    assert (scores["recipe"]["junk_endings"], scores["recipe"]["adapter_only"]) == (2, False)
    earlier = fits(load_model(tiny.trained("adapter")), POOL[:4])
    assert fits(load_model(tmp_path), POOL[:4]) == pytest.approx(earlier, abs=1e-4)
    with pytest.raises(DiffNetError, match="is a whole model"):
        train(train=TEST, start_from=tmp_path, output_dir=tmp_path / "more", adapter_only=True)


def test_an_adapter_goes_on_learning_from_where_it_was_and_may_take_in_more_layers(tiny, tmp_path):
    first = tiny.recipe("adapter", learning_rate=1e-2)
    train(first, train=TRAIN[:16], output_dir=tmp_path / "first")
    more = {"train": TEST[:9], "start_from": tmp_path / "first", "adapter_only": True, "learning_rate": 1e-9}
    train(**more, output_dir=tmp_path / "second", frozen_fraction=0)
    before, after = (fits(load_model(tmp_path / name), POOL[:4]) for name in ("first", "second"))
    assert after == pytest.approx(before, abs=1e-4)
    sizes = [sum(f.stat().st_size for f in (tmp_path / name).glob("*.safetensors")) for name in ("first", "second")]
    assert sizes[0] < sizes[1] < 2 * sizes[0]
    with pytest.raises(DiffNetError, match="keep lora_rank=4"):
        train(**more, output_dir=tmp_path / "third", lora_rank=2)


def test_another_encoder_drops_the_pinned_commit():
    assert len(load_recipe("ranker", epochs=1).encoder_revision) == 40
    assert load_recipe("ranker", encoder="other/encoder").encoder_revision is None
    assert load_recipe("ranker", encoder="other/encoder", encoder_revision="dev").encoder_revision == "dev"


def test_train_may_be_repeated_and_the_card_repeats_it(tiny, cli, tmp_path):
    words = tiny.options(tmp_path, "--train", "sample:train", "--train", "sample:test", "--max-steps", 1)
    assert cli("train", *words)[0] == 0
    data = json.loads((tmp_path / "scores.json").read_text())["data"]["train"]
    assert (data["rows"], [part["rows"] for part in data["parts"]]) == (160, [120, 40])
    assert "--train sample:train --train sample:test" in (tmp_path / "README.md").read_text()


def test_the_built_in_ranker_is_small_and_of_todays_recipe():
    folder = BUILTIN / "ranker"
    scores = json.loads((folder / "scores.json").read_text())
    assert sum(path.stat().st_size for path in folder.glob("*.safetensors")) <= 12_000_000
    assert scores["data"]["train"]["name"] == "xstorycloze-en:train and xstorycloze-en:eval"
    assert scores["continued"] and scores["test"] is None
    run = {"seed": 1, "max_steps": 150, "batch_size": 6, "learning_rate": 2.5e-4, "written_lessons": 1.5}
    assert load_recipe(folder / "recipe.yaml") == load_recipe("ranker", adapter_only=True, **run)
