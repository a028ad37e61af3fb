"""Learning from plain prose, from preferences and from the written lessons."""

import gzip
import json
from pathlib import Path
from random import Random
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tiny_models import TEST, TRAIN, same_weights

from hf_diffnet import DataError, RecipeError, load_examples, load_model, train
from hf_diffnet.data.prose import load_prose
from hf_diffnet.data.text import wording
from hf_diffnet.modeling.sentences_diffnet import prose_sentences
from hf_diffnet.training import lessons, planted, train_prose
from hf_diffnet.training.lessons import Candidate, Lesson

BOOK = "# One\n\n" + "\n\n".join(" ".join(row["story"]) for row in TRAIN[:30]) + " Zoë’s café shut."
TEXTS = [[sentence for row in rows for sentence in row["story"]] for rows in (TRAIN[:20], TRAIN[20:21], TEST)]


@given(st.integers(0, 10_000))
def test_a_passages_good_candidate_is_what_comes_next_and_no_other_is(seed):
    (lesson,) = lessons.passages(TEXTS, 1, Random(seed))
    good, *others = lesson.candidates
    assert lesson.story and any(" ".join([*lesson.story, good.text]) in " ".join(text) for text in TEXTS)
    assert good.kind == "good" and all(one.kind != "good" and one.text.strip() not in ("", good.text) for one in others)


def test_the_written_text_is_whole_and_shares_nothing_with_the_test_chapters():
    twins, scenes = (
        list(lessons.twins(Random(0))),
        [s for held in (False, True) for made in (lessons.scenes, lessons.forks) for s in made(held, Random(0))],
    )
    broken = [(lesson, one) for lesson in twins + scenes for one in lesson.candidates if one.kind == "conflict"]
    assert len(broken) > 7000
    assert all(
        one.fact in " ".join(lesson.story) and lesson.candidates[one.rival].text != one.text for lesson, one in broken
    )
    taught = {wording(text) for lesson in twins + scenes for text in prose_sentences(lesson.story)}
    chapters = (Path(__file__).parents[2] / "scripts/benchmarks/chapters.jsonl").read_bytes().splitlines()
    tested = {wording(text) for line in chapters for text in prose_sentences(json.loads(line)["story"])}
    assert not [text for text in taught & tested if len(text.split()) > 8]


@given(st.integers(0, 10_000))
def test_a_forks_good_line_takes_the_side_that_its_story_took(seed):
    scene = {"story": "It was {day|night}. He had {a dog|no pet}.", "next": ["{Sun|Stars} shone.", "{Rex|Nobody} ran."]}
    agrees = {"It was day.": "Sun shone.", "It was night.": "Stars shone."}
    agrees |= {"He had a dog.": "Rex ran.", "He had no pet.": "Nobody ran."}
    with patch.object(lessons, "_scenes", lambda _: [scene]):
        (lesson,) = lessons.forks(True, Random(seed))
    twins = lesson.candidates[1::2]
    assert " ".join(twin.fact for twin in twins) == lesson.story[0]
    assert all(lesson.candidates[twin.rival].text == agrees[twin.fact] != twin.text for twin in twins)


def test_a_twin_is_marked_where_it_differs_and_points_to_its_fact(tiny):
    system = load_model(tiny.trained("ranker"))
    twins = [
        Candidate("It was late. He had a car.", "good"),
        Candidate("It was late. He had a dog.", "conflict", 0, "no dog"),
    ]
    row = train_prose.encode(system, Lesson("scenes", ["We left. He had no dog. It rained."], twins))
    marked = [token for token, mark in zip(row["input_ids"][1], row["marks"][1], strict=True) if mark]
    assert (row["facts"], marked, any(row["marks"][0])) == ([0, 2], system.processor.token_ids(["dog."])[0], False)


@pytest.mark.slow
def test_training_teaches_a_conflict_and_which_sentence_it_is_with(tiny, tmp_path, monkeypatch):
    def taught(_texts, rng):
        while True:
            story = rng.sample(["We left.", "It rained.", "He had no dog.", "It was late."], 4)
            yield Lesson(
                "twins",
                story,
                [Candidate("He had a car.", "good"), Candidate("He had a dog.", "conflict", 0, "no dog")],
            )

    monkeypatch.setattr(train_prose, "_written", taught)
    for written in ("scenes", "forks"):
        monkeypatch.setattr(train_prose, written, lambda *_: ())
    recipe = tiny.recipe("ranker", written_lessons=250, learning_rate=2e-2, validation_fraction=0, frozen_fraction=0)
    train(recipe, train=TRAIN[:2], output_dir=tmp_path)
    good, bad = load_model(tmp_path).rank("It rained. He had no dog. We left.", ["He had a dog.", "He had a car."])
    assert good["fit"] > 0.5 > bad["fit"] and good["conflict"] is None
    assert (bad["conflict"]["text"], bad["conflict"]["earlier"]) == ("He had a dog.", "He had no dog.")


@pytest.mark.slow
def test_plain_prose_trains_the_same_model_however_it_was_saved_or_stopped(builtin, cli, tmp_path, monkeypatch):
    for name, data in (
        ("a/book.txt", BOOK.encode()),
        ("b/book.md.gz", gzip.compress(BOOK.replace("\n", "\r\n").encode("utf-16"))),
    ):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_bytes(data)

    def run(name):
        words = ["--text", tmp_path / name, "--output-dir", tmp_path / f"{name}-out", "--set", "checkpoint_steps=1"]
        return cli("train", "--from", "builtin:ranker", "--resume", *words)

    assert "the next words beat a later passage" in run("a")[1]
    encode, calls = train_prose.encode, []

    def stop(*given):
        if len(calls) == 9:
            raise KeyboardInterrupt
        return calls.append(1) or encode(*given)

    with monkeypatch.context() as patch:
        patch.setattr(train_prose, "encode", stop)
        assert run("b")[0] != 0
    assert run("b")[0] == 0 and same_weights(tmp_path / "a-out", tmp_path / "b-out")
    assert load_model(tmp_path / "a-out").score(TEST[:2]) != load_model().score(TEST[:2])
    assert "--text a " in (tmp_path / "a-out/README.md").read_text()


@pytest.mark.slow
def test_preferences_in_the_form_of_trl_move_the_chosen_text_up(builtin, tmp_path):
    rows = [{"prompt": " ".join(row["story"]), "chosen": "He won.", "rejected": "He sat."} for row in TRAIN[:64]]
    (tmp_path / "picks.jsonl").write_text("\n".join(map(json.dumps, rows)))
    train(
        start_from="builtin:ranker",
        train=tmp_path / "picks.jsonl",
        output_dir=tmp_path / "out",
        learning_rate=2e-2,
        epochs=3,
    )
    assert {
        load_model(tmp_path / "out").rank(row["story"], ["He sat.", "He won."])[0]["index"] for row in TEST[:9]
    } == {1}


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.docx", b"PK\x03\x04", "not plain text"),
        ("a.txt", b"{\\rtf1 Hello.}", "not plain text"),
        ("a.jsonl", b'{"text": "A."}\n{"body": "B."}', "line 2: the row has no `text`"),
    ],
)
def test_a_file_that_is_no_prose_is_refused(tmp_path, name, data, message):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(DataError, match=message):
        load_prose([tmp_path / name])


def test_text_is_refused_where_it_is_too_short_or_the_recipe_cannot_use_it(tmp_path):
    (short := tmp_path / "a.txt").write_text("He ran. He won.")
    with pytest.raises(DataError, match="gives 2 sentences"):
        train("ranker", text=short, output_dir=tmp_path / "out")
    with pytest.raises(RecipeError, match="needs the prose layout"):
        train("fast", text=short, output_dir=tmp_path / "out")
    with pytest.raises(DataError, match="nothing to train on"):
        train("ranker", output_dir=tmp_path / "out")


def test_preferences_read_the_same_as_texts_and_as_messages():
    texts = {"rejected": "He sat; he slept.", "prompt": "He ran.", "chosen": "He won."}
    chat = {
        name: [{"role": "user", "content": "He ran."}][: name != "prompt"] + [{"role": "assistant", "content": text}]
        for name, text in texts.items()
    }
    expected = {"id": "0", "story": ["He ran."], "endings": ["He won.", "He sat; he slept."], "label": 0}
    assert load_examples([texts]) == load_examples([chat]) == [expected]


def test_conflicts_are_calibrated_against_their_own_twins_and_not_against_easier_text(monkeypatch):
    def held(twins, plain):
        pair = Lesson("scenes", [], [Candidate("", "good"), Candidate("", "conflict")])
        yield from [(pair, np.array([[-5.0, at % 5], [-5.0, at % 5 + 2]])) for at in range(twins)]
        yield from [(Lesson("passages", [], [Candidate("", "good")]), np.array([[-5.0, -9.0]]))] * plain

    def line(plain):
        monkeypatch.setattr(train_prose, "_held_out_faults", lambda *_: list(held(60, plain)))
        system = SimpleNamespace(model=SimpleNamespace(config=SimpleNamespace()))
        return train_prose.calibrate(system, SimpleNamespace(calibrate=True), None)["fault_lines"][1]

    slope, intercept = line(500)
    assert [slope, intercept] == line(0) and 3 < -intercept / slope < 4.5


def test_a_planted_or_changed_fact_is_in_its_story_and_only_the_twin_breaks_it():
    texts = [["We came late.", "The green door was shut.", "Nobody spoke.", "I tried the green door."] + ["Rain."] * 40]
    for seed in range(20):
        (changed,) = planted.redescribed(texts, Random(seed))
        good, twin = changed.candidates
        colour = twin.fact.split()[1]
        assert twin.fact in changed.story and f"{colour} door" in good.text and f"{colour} door" not in twin.text
    lesson, twins = next(planted.planted(texts, Random(0))), {line[0]: line[1:] for line in lessons.twin_lines()}
    assert set(lesson.story) & set(texts[0]) and len(lesson.candidates) == 2 * planted.FACTS
    for twin in lesson.candidates[1::2]:
        agrees, breaks = twins[twin.fact]
        assert twin.fact in lesson.story and agrees in lesson.candidates[twin.rival].text and breaks in twin.text
