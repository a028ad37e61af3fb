import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_diffnet import DataError
from hf_diffnet.data.manuscript import LINE_BREAK, sentences_in

PARAGRAPHS = [
    ["“Go home, Mr. Pask.", "It’s late,” she said.", "He left at 5 p.m. that day with Dr. J. Ann Smith."],
    ['"No?" he asked.', 'She said, "One.', 'Two."', "*It was cold.*", "Part one of the job was over."],
    ["'Go.", "Now!' she said.", "The dogs' bowl held 3.5 litres of 😀."],
]
SENTENCES = [sentence for paragraph in PARAGRAPHS for sentence in paragraph]
BREAKS = ["# One", "## It ends.", "CHAPTER IV.", "Chapter 3: The storm", "The Salt House", "* * *", "---", "~~~", "12"]
FRONTS = ["", "\ufeff", "---\ntitle: It rained.\n---\n", "+++\ndraft = true\n+++\n", "The Salt House\nby Ann Lee\n\n"]
FRONTS += ["Title\n=====\n\nCopyright © 2020 Ann Lee. All rights reserved.\n\n", "<!-- Mend this.\nAnd this. -->\n"]


@given(
    st.sampled_from(FRONTS),
    st.sampled_from(BREAKS),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["\n", "\n\n", "\n \n\n"]),
    st.integers(30, 200),
)
def test_a_story_has_the_same_sentences_however_it_was_saved(front, heading, newline, gap, width):
    first, second, third = (textwrap.fill(" ".join(paragraph), width) for paragraph in PARAGRAPHS)
    text = (front + gap.join([first, second, heading, third, "THE END"])).replace("\n", newline)
    found = sentences_in(text)
    assert [sentence.text for sentence in found] == SENTENCES
    assert [sentence.text for sentence in found if sentence.opens_scene] == [SENTENCES[0], "'Go."]


@given(st.lists(st.sampled_from([*SENTENCES, *BREAKS, *"\n\r \"“'(.a", "\n\n", "\u00a0", "他跑了。"])).map("".join))
def test_each_sentence_is_where_its_place_says_and_none_overlaps(text):
    end = 0
    for place, _ in sentences_in(text):
        assert end <= place["start"] < place["end"] and text[place["start"] : place["end"]] == place["text"]
        assert place["line"] == 1 + len(LINE_BREAK.findall(text[: place["start"]]))
        end = place["end"]


def test_a_line_with_no_full_stop_is_still_read():
    assert [one.text for one in sentences_in("Tom had no dog\n\nHe walked his dog")] == [
        "Tom had no dog",
        "He walked his dog",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [("He ran. " * 125_001, "the limit is 1,000,000"), ("Hi.\n\n" + "on " * 7000, "Line 3 starts a sentence")],
    ids=["story", "sentence"],
)
def test_past_a_limit_it_is_refused(text, message):
    with pytest.raises(DataError, match=message):
        sentences_in(text)
