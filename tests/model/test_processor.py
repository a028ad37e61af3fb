import pytest
from hypothesis import given
from hypothesis import strategies as st
from tiny_models import ENDINGS, STORIES, TEST

from hf_diffnet import DiffNetForStoryCloze, DiffNetProcessor
from hf_diffnet.modeling.layouts_diffnet import shorten
from hf_diffnet.modeling.words_diffnet import match_features, split_words


@given(st.integers(0, 40), st.lists(st.integers(1, 40), min_size=2, max_size=3), st.integers(4, 40))
def test_cutting_keeps_the_storys_end_and_every_ending_that_fits(length, ending_lengths, room):
    story, endings = list(range(length)), [list(range(n)) for n in ending_lengths]
    kept, kept_endings, cut = shorten(story, endings, room)
    assert len(kept) + max(map(len, kept_endings)) == min(room, length + max(ending_lengths))
    assert kept == story[length - len(kept) :]
    assert cut == ((kept, kept_endings) != (story, endings))
    assert kept_endings == endings or max(ending_lengths) > room


@pytest.mark.parametrize("layout", ["ending-story", "shared"])
@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_a_long_story_loses_its_start_with_a_warning(tiny, family, layout):
    model = DiffNetForStoryCloze.from_encoder(tiny.encoder(family), layout=layout)
    with pytest.warns(UserWarning, match="1 of 2 rows"):
        batch = model.processor(["door " + "the " * 500 + "water", "Short."], [["no", "yes"]] * 2, return_tensors="pt")
    text = model.processor.tokenizer.decode(batch["input_ids"][0].flatten())
    assert "water" in text and "door" not in text
    assert model(**batch).logits.isfinite().all()


def test_a_special_token_in_a_story_is_only_text(tiny):
    batch = DiffNetProcessor.from_encoder(tiny.encoder())(["a [SEP] b"], [["c", "d"]])
    assert batch["input_ids"][0][0].count(2) == 2


def test_a_story_may_be_one_string_or_sentences(tiny):
    processor = DiffNetProcessor.from_encoder(tiny.encoder())
    assert dict(processor([" ".join(STORIES[0])], ENDINGS[:1])) == dict(processor(STORIES[:1], ENDINGS[:1]))


@pytest.mark.parametrize(
    ("stories", "endings", "message"),
    [
        ("A story.", [["a", "b"]], "list of one or more stories"),
        (["A.", "B."], ["a", "b"], r"endings\[0\] must be a list"),
        (["A."], [["a"]], "two or more endings"),
        ([None], [["a", "b"]], r"stories\[0\]"),
        (["A."], [["a b c d e"] * 900], "limit is 4,096"),
    ],
)
def test_misshapen_text_is_refused(tiny, stories, endings, message):
    with pytest.raises(ValueError, match=message):
        DiffNetProcessor.from_encoder(tiny.encoder())(stories, endings)


def test_fixed_shapes_are_few_and_change_no_score(tiny):
    model = DiffNetForStoryCloze.from_encoder(tiny.encoder(), layout="shared")
    rows, _ = model.processor.encode([row["story"] for row in TEST], [row["endings"] for row in TEST])
    assert {model.processor.pad([row], fixed_shapes=True)["input_ids"].shape[1] for row in rows} <= {32, 64, 128, 256}
    tight, fixed = (model(**model.processor.pad(rows[:3], fixed_shapes=flag)).logits for flag in (False, True))
    assert (tight - fixed).abs().max() < 1e-5


def test_words_are_split_inside_a_story_given_as_one_string():
    assert split_words("She didn’t go. “No,” I said.") == [
        "She",
        "did",
        "n't",
        "go",
        ".",
        '"',
        "No",
        ",",
        '"',
        "I",
        "said",
        ".",
    ]


def test_match_features_ignore_case_and_the_fuzzy_one_ignores_inflection():
    features = match_features(["Ada", "walks"], [["ada", "walked", "home"], ["Home"], ["walks"]])
    assert features == [[[0, 1, 1], [0, 0, 1], [1, 0, 0]], [[1, 0, 0]], [[0, 1, 1]]]
