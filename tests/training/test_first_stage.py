import json

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tiny_models import ENDINGS, STORIES, TEST, TRAIN, same_weights
from training_steps import before_steps, failing_at

from hf_diffnet import DiffNetError, ReadOptions, load_model, load_recipe, train
from hf_diffnet.data.overlap import count_seen
from hf_diffnet.data.writing import write_rows
from hf_diffnet.recipes import publishable, to_yaml
from hf_diffnet.reproduction.runs import recipe_of
from hf_diffnet.reproduction.tables import ROWS
from hf_diffnet.systems.diffnet import DiffNetSystem
from hf_diffnet.training.first_stage import corpus_examples
from hf_diffnet.training.inputs import read_splits
from hf_diffnet.training.wrong_endings import find_names, with_wrong_endings

LABELLED, UNLABELLED = TRAIN[:40], TRAIN[40:]


def stories(*texts):
    return [{"id": str(n), "story": text.split("|")} for n, text in enumerate(texts)]


@pytest.fixture
def staged(tiny, tmp_path):
    write_rows(tmp_path / "corpus.jsonl", UNLABELLED)
    return tiny.recipe("transformer", corpus=tmp_path / "corpus.jsonl", corpus_stories=64, checkpoint_steps=1)


@pytest.fixture
def teacher_recipe(tiny, tmp_path):
    recipe = tiny.recipe("transformer", checkpoint_steps=1, epochs=2)
    (tmp_path / "teacher.yaml").write_text(to_yaml(publishable(recipe) | {"encoder": recipe.encoder}))
    return tmp_path / "teacher.yaml"


def test_a_wrong_ending_has_the_storys_topic_name_and_pronouns():
    corpus = stories(
        "Ines baked bread.|She kneaded the dough.|Ines ate her bread.",
        "Omar baked bread.|He kneaded the dough.|Omar burnt his bread.",
        "Ola sailed a boat.|She raised the sail.|Ola moored her boat.",
        "Uma baked bread.|She sliced it.|Uma's bread hurt her teeth.",
    )
    (example,) = with_wrong_endings(corpus, 1)
    assert example["story"] == ["Ines baked bread.", "She kneaded the dough."]
    assert example["endings"] == ["Ines ate her bread.", "Ines's bread hurt her teeth."] and example["label"] == 0


def test_a_word_that_only_opens_sentences_with_its_capital_is_no_name():
    assert find_names(stories("Luckily Ines came.|She had luckily found Bill.|I paid.")) == {"Ines", "Bill"}


@given(st.lists(st.lists(st.text("aAb 雨.'", max_size=6), min_size=2, max_size=3), min_size=1, max_size=6))
@pytest.mark.slow
def test_any_stories_keep_their_own_ending_beside_a_different_one(texts):
    corpus = [{"id": str(n), "story": story} for n, story in enumerate(texts)]
    for example in with_wrong_endings(corpus, 4):
        right, wrong = example["endings"]
        assert int(example["id"]) < 4 and [*example["story"], right] == texts[int(example["id"])] and wrong != right


def test_no_story_of_a_labelled_or_an_official_test_split_is_used_or_lends_its_ending(staged, tmp_path):
    (tmp_path / "data").mkdir()
    write_rows(tmp_path / "data/cloze_test_test__spring2016.csv", UNLABELLED[:10])
    given = {"train": UNLABELLED[10:20], "validation": UNLABELLED[20:25], "test": UNLABELLED[25:30]}
    options = ReadOptions(data_dir=tmp_path / "data")
    examples, keys, details = corpus_examples(staged, read_splits(staged, given, options), options)
    assert {example["id"] for example in examples} == {row["id"] for row in UNLABELLED[30:]}
    lent = {example["endings"][1] for example in examples}
    assert not lent & {row["endings"][row["label"]] for row in UNLABELLED[:30]}
    assert (count_seen(UNLABELLED[:30], keys), count_seen(UNLABELLED[30:], keys)) == (0, 50)
    assert (details["in_labelled_splits"], details["checked_against"]) == (30, ["v1.0:test"])


@pytest.mark.slow
def test_the_first_stage_changes_the_model_and_is_on_its_record_and_card(staged, tmp_path):
    scores = train(staged, train=LABELLED, output_dir=tmp_path / "staged")
    train(staged, train=LABELLED, output_dir=tmp_path / "plain", corpus_stories=0)
    assert not same_weights(tmp_path / "staged", tmp_path / "plain")
    assert scores["corpus"]["stories"] == 64 and scores["corpus"]["history"][0]["step"] == 4
    assert count_seen(UNLABELLED, load_model(tmp_path / "staged").trained_on) == 64
    assert "corpus: corpus.jsonl, 64 stories" in (tmp_path / "staged/README.md").read_text()
    assert str(tmp_path) not in json.dumps(scores)
    assert "corpus" not in train(train=TEST, start_from=tmp_path / "staged", output_dir=tmp_path / "further")


@pytest.mark.slow
def test_the_student_gets_the_teachers_answer_to_each_story_and_its_record(tiny, staged, tmp_path):
    teacher, taught = load_model(tiny.trained()), []

    def watch(loop, batch):
        inputs = loop.task.collate(batch)
        assert ("teacher_scores" in inputs) == (loop.stage == "corpus")
        if loop.stage:
            taught.append(inputs.pop("teacher_scores"))
            torch.testing.assert_close(taught[-1], teacher.model(**inputs).logits.softmax(1))

    with before_steps(watch):
        scores = train(staged, train=TEST, output_dir=tmp_path / "student", teacher=tiny.trained())
    assert 0 < scores["corpus"]["teacher_accuracy"] == torch.cat(taught).argmax(1).eq(0).sum() / 64 < 1
    assert "a teacher, trained-transformer." in (tmp_path / "student/README.md").read_text()
    assert count_seen(TRAIN, load_model(tmp_path / "student").trained_on) == len(TRAIN)


def test_the_loss_on_a_teachers_scores_is_their_cross_entropy(tiny):
    model = load_model(tiny.trained()).model
    model.config.update({"cosine_loss_weight": 0, "temperature": 1.0})
    batch = model.processor(STORIES, ENDINGS, labels=[0, 1, -100], return_tensors="pt")
    teacher = torch.tensor([[0.25, 0.75, 0], [0.5, 0.125, 0.375], [1, 0, 0]])
    output = model(**batch, teacher_scores=teacher)
    first, second = output.logits[0, :2].log_softmax(0), output.logits[1].log_softmax(0)
    torch.testing.assert_close(output.loss, -(teacher[0, :2] @ first + teacher[1] @ second) / 2)
    with pytest.raises(ValueError, match="teacher_scores has shape"):
        model(**batch, teacher_scores=teacher[:, :2])


@pytest.mark.parametrize("stage", ["teacher", "corpus", ""])
@pytest.mark.slow
def test_a_run_stopped_in_any_stage_resumes_to_the_same_weights(staged, teacher_recipe, tmp_path, monkeypatch, stage):
    run = {"train": LABELLED, "teacher": teacher_recipe}
    train(staged, output_dir=tmp_path / "whole", **run)
    steps = []

    def stop_once(loop, _):
        steps.append((loop.stage, loop.progress.step))
        if steps[-1] == (stage, 2) and steps.count(steps[-1]) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(DiffNetSystem, "logits", lambda *_: pytest.fail("scored again"))  # the answers are cached
    with before_steps(stop_once):
        with pytest.raises(KeyboardInterrupt):
            train(staged, output_dir=tmp_path / "broken", **run)
        with pytest.raises(DiffNetError, match="unfinished run"):
            train(staged, output_dir=tmp_path / "broken", **run)
        train(staged, output_dir=tmp_path / "broken", resume=True, **run)
    assert len(steps) == len(set(steps)) + 1 and same_weights(tmp_path / "broken", tmp_path / "whole")
    assert not (tmp_path / "broken/checkpoints").exists()


def test_a_resumed_runs_time_includes_what_every_stage_took_before(staged, tmp_path):
    with failing_at(7), pytest.raises(KeyboardInterrupt):
        train(staged, train=LABELLED, output_dir=tmp_path / "run", epochs=4, corpus_stories=8)
    for path in tmp_path.glob("run/checkpoints/**/state.json"):
        state = json.loads(path.read_text())
        state["progress"]["seconds"] = 2e6 if "corpus" in path.parts else 1e6
        path.write_text(json.dumps(state))
    scores = train(staged, train=LABELLED, output_dir=tmp_path / "run", epochs=4, corpus_stories=8, resume=True)
    assert (scores["training_seconds"], scores["seconds"]) == pytest.approx((1e6, 3e6), rel=0.01)


@pytest.mark.slow
def test_resuming_with_a_teacher_that_the_run_did_not_have_is_refused(staged, teacher_recipe, tmp_path):
    with failing_at(2), pytest.raises(KeyboardInterrupt):
        train(staged, train=LABELLED, output_dir=tmp_path / "run")
    with pytest.raises(DiffNetError, match="the teacher's weights"):
        train(staged, train=LABELLED, output_dir=tmp_path / "run", resume=True, teacher=teacher_recipe)


@pytest.mark.slow
def test_every_stage_trains_in_the_precision_asked_for(staged, tmp_path, monkeypatch):
    from hf_diffnet.modeling.transformer_diffnet import TransformerEncoder

    casts, forward = set(), TransformerEncoder.forward
    monkeypatch.setattr(
        TransformerEncoder, "forward", lambda *given: casts.add(torch.is_autocast_enabled("cpu")) or forward(*given)
    )
    train(staged, train=LABELLED, output_dir=tmp_path / "run", precision="bf16", max_steps=1)
    assert casts == {True}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"teacher": "base", "corpus_stories": 0}, "needs stories to answer"),
        ({"teacher": "style"}, "must be a Diff-Net"),
        ({"corpus_stories": 100_001}, "from 0 to 100000"),
        ({"corpus": "sample:test"}, "Of its 40 stories, 40 are in a labelled split"),
    ],
)
@pytest.mark.slow
def test_a_first_stage_that_cannot_work_is_refused(staged, tmp_path, changes, message):
    with pytest.raises(DiffNetError, match=message):
        train(staged, train=TEST, output_dir=tmp_path / "run", **changes)


def test_a_recipe_that_is_its_own_teacher_is_refused(staged, teacher_recipe, tmp_path):
    teacher_recipe.write_text(f"extends: fast\ncorpus_stories: 8\nteacher: {teacher_recipe}\n")
    with pytest.raises(DiffNetError, match="a teacher of its own"):
        train(staged, train=LABELLED, output_dir=tmp_path / "run", teacher=teacher_recipe)


def test_reproduce_gives_a_corpus_only_to_the_rows_that_read_one():
    assert recipe_of(ROWS["fast"], 0, {"corpus": "mine.csv"}) == load_recipe("fast")
    assert recipe_of(ROWS["fast"], 0, {"corpus": "mine.csv", "corpus_stories": 9}).corpus == "mine.csv"
