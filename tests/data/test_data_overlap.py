import hashlib

import pytest

from hf_diffnet.data.overlap import all_keys, count_seen, fingerprint, folds, hold_out, row_keys, story_groups
from hf_diffnet.data.sources import load_corpus, load_examples
from hf_diffnet.errors import DataError
from hf_diffnet.modeling.sentences_diffnet import split_sentences

UUID = "00000000-1111-4222-8333-abcdefabcdef"
ROWS = [{"id": str(index), "story": [f"Story {index % 20}."]} for index in range(40)]


def keys(*story, id="0"):
    return row_keys({"id": id, "story": list(story)})


def test_the_keys_that_model_folders_store_never_change():
    texts = ["story:zoësdogate2pies", "id:00000000111142228333abcdefabcdef"]
    assert keys("Zoë's dog", "ate $2 pies!", id=UUID) == {hashlib.sha256(t.encode()).hexdigest()[:16] for t in texts}


def test_case_spaces_punctuation_and_composition_are_ignored():
    assert keys("Zoë’s  dog.", "It ran!") == keys("ZOE\u0308'S DOG, it ran", id="7")


def test_stories_in_any_script_keep_their_own_keys():
    stories = ["🙂", "🙃", "猫。", "狗。", "काम", "कीम", "?!", "..."]
    assert len(set().union(*map(keys, stories))) == len(stories)
    assert keys() == keys(" ") == set()


def test_groups_join_through_a_shared_uuid():
    pairs = [("1", "A cat."), ("1", "A dog."), (UUID, "Un gato."), (UUID.upper(), "a cat")]
    rows = [{"id": identifier, "story": [story]} for identifier, story in pairs]
    assert story_groups(rows) == [0, 1, 0, 0]
    assert count_seen(rows, all_keys(rows[3:])) == 3


def test_holding_out_keeps_a_story_on_one_side():
    kept, held = hold_out(ROWS, 0.25, seed=1)
    assert len(held) == 10 and sorted(kept + held, key=lambda row: int(row["id"])) == ROWS
    assert not {row["story"][0] for row in kept} & {row["story"][0] for row in held}
    assert hold_out(ROWS, 0.25, seed=1)[1] == held != hold_out(ROWS, 0.25, seed=2)[1]


@pytest.mark.parametrize(("count", "fraction", "held"), [(20, 0, 0), (3, 0.01, 1), (3, 0.99, 2), (1, 0.5, 0)])
def test_holding_out_leaves_something_to_train_on(count, fraction, held):
    assert len(hold_out(ROWS[:count], fraction, seed=0)[1]) == held


def test_folds_cover_each_row_once_and_split_no_story():
    parts = folds(story_groups(ROWS), 5, seed=0)
    assert sorted(sum(parts, [])) == list(range(40))
    assert [(len(part), len({index % 20 for index in part})) for part in parts] == [(8, 4)] * 5
    with pytest.raises(DataError, match="21 distinct stories"):
        folds(story_groups(ROWS), 21, seed=0)


def test_a_fingerprint_changes_with_any_content():
    row = {"id": "a", "story": ["It fell."], "endings": ["x", "y"], "label": 0}
    changes = [{}, {"id": "b"}, {"story": ["It fell!"]}, {"endings": ["y", "x"]}, {"label": 1}]
    assert len({fingerprint([row | change]) for change in changes}) == len(changes)
    assert fingerprint([row]) == fingerprint([dict(reversed(row.items()))])


@pytest.mark.parametrize(
    "sentences",
    [
        ["Dr. Lee paid $3.50 at 5 p.m. that day.", '"Why?" she asked.', "So did I.", "J. Park left!"],
        ['He said "Go."', "we went.", "it rained"],
        ["猫睡了。", "「醒来！」", "它没动？"],
        ["वह घर गया।", "वह सो गया।"],
        ["¿Llueve?", "¡Sí!", "🙂"],
    ],
)
def test_one_string_is_split_into_its_sentences(sentences):
    assert split_sentences(" ".join(sentences)) == split_sentences([" ".join(sentences)]) == sentences


def test_a_story_in_parts_stays():
    assert split_sentences(["One. Two.", "Three."]) == ["One. Two.", "Three."]
    assert split_sentences("") == split_sentences([]) == []


@pytest.mark.real_data
def test_the_official_splits_overlap_as_counted_by_other_means():
    splits = [load_examples(name) for name in ("v1.0:val", "v1.0:test", "v1.5:val", "v1.5:test")]
    split_keys = [all_keys(rows) for rows in splits]
    assert [[count_seen(rows, seen) for seen in split_keys] for rows in splits] == [
        [1871, 0, 1556, 103],
        [0, 1871, 15, 756],
        [1556, 15, 1571, 0],
        [103, 755, 0, 1571],
    ]


@pytest.mark.real_data
@pytest.mark.parametrize("language", ["en", "es", "eu", "zh"])
def test_xstorycloze_is_the_validation_split_in_every_language(language):
    seen = all_keys(load_examples("v1.0:val"))
    splits = [load_examples(f"xstorycloze-{language}:{split}", answers="required") for split in ("train", "eval")]
    assert [count_seen(rows, seen) for rows in splits] == [360, 1511]


@pytest.mark.real_data
def test_rocstories_gives_distinct_stories_of_five_sentences():
    stories = load_corpus("rocstories:train")
    assert len(stories) >= 35_346 and {len(row["story"]) for row in stories} == {5}
