"""Which columns are read, and what an answer means."""

import pytest

from hf_diffnet.data.options import ReadOptions
from hf_diffnet.data.sources import load_corpus, load_examples, read_examples
from hf_diffnet.errors import DataError

STORY = {"story": "The kettle boiled.", "endings": ["Ida made tea.", "Ida froze it."]}


def labels(values, column="label", **options):
    return [row["label"] for row in load_examples([{**STORY, column: v} for v in values], ReadOptions(**options))]


@pytest.mark.parametrize(
    "second", [1, 1.0, "1", "1.0", "1,0", " 1 ", "1E+00", "１", "B", "b", "(b)", ["B"], [1], "ida  froze it."]
)
def test_every_spelling_of_an_answer_gives_one_index(second):
    assert labels([0, second]) == [0, 1]


@pytest.mark.parametrize("column", ["AnswerRightEnding", "answer_right_ending"])
def test_the_official_column_counts_from_one(column):
    assert labels([1, " 2 ", "A", "", -1], column) == [0, 1, 0, -1, -1]
    with pytest.raises(DataError, match="row 1.*1 to 2.*--label-base 0"):
        labels([0], column)


def test_a_label_column_that_counts_from_one_is_refused_until_the_option_says_so():
    with pytest.raises(DataError, match="row 2, column 'label'.*seems to count from 1.*--label-base 1"):
        labels([1, 2, 1])
    assert labels([1, 2, 1], label_base=1) == [0, 1, 0]


def test_an_unknown_column_needs_a_zero_or_the_option():
    assert labels([1, 0], "answer") == [1, 0]
    with pytest.raises(DataError, match="from 0 or from 1"):
        labels([1, 1], "answer")
    assert labels([1, 1], "answer", label_base=1) == [0, 0]


@pytest.mark.parametrize("value", [2, -2, 0.5, True, "C", "Ida left.", [0, 1], [[0]], float("inf"), "9" * 5000])
def test_an_answer_that_names_no_ending_is_refused(value):
    with pytest.raises(DataError, match="row 2, column 'label'"):
        labels([0, value])


@pytest.mark.parametrize(("endings", "answer"), [(["B", "A"], "A"), (["Yes.", "Yes."], "Yes."), (["1", "0"], "0")])
def test_an_answer_with_two_meanings_is_refused(endings, answer):
    with pytest.raises(DataError, match="could"):
        load_examples([{"story": "Pick.", "endings": endings, "answer": answer}])


@pytest.mark.parametrize("options", [ReadOptions(), ReadOptions(story_column="sent1")])
def test_swag_keeps_the_start_of_each_ending(options):
    row = {"video-id": "v", "startphrase": "A dog sits. It", "sent1": "A dog sits.", "sent2": "It", "label": 2}
    row |= {"ending0": "barks.", "ending1": "flies.", "ending2": "naps.", "ending3": "reads.", "gold-source": "gold"}
    endings = ["It barks.", "It flies.", "It naps.", "It reads."]
    assert load_examples([row], options) == [{"id": "0", "story": ["A dog sits."], "endings": endings, "label": 2}]


def test_hellaswag_keeps_its_whole_context():
    row = {"ind": 4, "activity_label": "Dogs", "ctx_a": "A dog sits.", "ctx_b": "it", "ctx": "A dog sits. it"}
    row |= {"endings": ["barks.", "flies."], "label": "1"}
    assert load_examples([row]) == [{"id": "4", "story": ["A dog sits. it"], "endings": row["endings"], "label": 1}]


@pytest.mark.parametrize("question", ["cause", "effect"])
def test_copa_keeps_its_question(question):
    row = {"premise": "The ice melted.", "choice1": "It was hot.", "choice2": "It was late.", "question": question}
    assert load_examples([row])[0]["story"] == ["The ice melted.", f"What was the {question}?"]


def test_numbered_columns_go_by_number_and_rows_may_leave_the_last_empty():
    full = {"story": "Count.", **{f"ending{n}": str(n) for n in sorted(range(1, 12), key=str)}}
    short = full | {f"ending{n}": "" for n in range(3, 12)}
    assert [row["endings"] for row in load_examples([full, short])] == [[str(n) for n in range(1, 12)], ["1", "2"]]


def test_options_name_other_columns(tmp_path):
    path = tmp_path / "own.csv"
    path.write_text("Good,Set up,Bad,Turn,Pick\nShe won.,Mia ran.,She swam.,She led.,2\n")
    rows = read_examples(
        path, story_column=["set up", "Turn"], ending_column="Bad,Good", label_column="pick", label_base=1
    )
    assert list(rows) == [
        {"id": "0", "story": ["Mia ran.", "She led."], "endings": ["She swam.", "She won."], "label": 1}
    ]
    with pytest.raises(DataError, match="row 1: there is no column 'Plot' for --story-column.*'Set up'"):
        read_examples(path, story_column="Plot")


def test_rival_columns_are_not_chosen_between():
    with pytest.raises(DataError, match="'story' or in 'context'.*--story-column"):
        load_examples([{**STORY, "context": "It was cold."}])


def test_a_corpus_takes_the_right_ending_and_merges_repeats(caplog):
    rows = [{**STORY, "label": 0}, {**STORY, "story": "the kettle boiled", "label": 0}, {**STORY, "label": 1}]
    with caplog.at_level("INFO", "hf_diffnet"):
        stories = [row["story"] for row in load_corpus(rows)]
    assert stories == [["The kettle boiled.", "Ida made tea."], ["The kettle boiled.", "Ida froze it."]]
    assert "merged 1 " in caplog.text
    with pytest.raises(DataError, match="no answers"):
        load_corpus([STORY])


def test_a_corpus_says_which_columns_it_leaves_out():
    with pytest.warns(UserWarning, match="without 'finale'"):
        load_corpus([{"story": "It rained.", "finale": "It stopped."}])
