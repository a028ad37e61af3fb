"""Rows of our own, in the layouts in which public data sets are published."""

import gzip
import json
import os
from collections import Counter
from pathlib import Path

import openpyxl
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_diffnet.data.options import ReadOptions
from hf_diffnet.data.sources import input_files, load_as_given, load_examples, read_examples
from hf_diffnet.errors import DataError

S, Q, A, B = "Mo dropped an egg.", "What happened?", "It flew.", "It broke."
PIQA = {"goal": S, "sol1": A, "sol2": B}
SOCIAL = {"context": S, "question": Q, "answerA": A, "answerB": B, "answerC": "It sang."}


def seen(data, **options):
    return [(row["story"], row["endings"], row["label"]) for row in load_examples(data, ReadOptions(**options))]


@pytest.fixture
def write(tmp_path):
    def to(name, *lines):
        text = "".join((line if isinstance(line, str) else json.dumps(line)) + "\n" for line in lines).encode()
        (tmp_path / name).write_bytes(gzip.compress(text) if name.endswith(".gz") else text)
        return tmp_path / name

    return to


def pairs(keys):
    return [{"text": text, "label": key} for text, key in zip([A, B], keys, strict=True)]


LAYOUTS = {
    "e-CARE": (
        {"premise": S, "ask-for": "effect", "hypothesis1": A, "hypothesis2": B, "label": 1},
        [S, "What was the effect?"],
    ),
    "ARC": ({"question": {"stem": Q, "choices": pairs("AB")}, "answerKey": "B"}, [Q]),
    "ARC by number": ({"question": {"stem": Q, "choices": pairs("12")}, "answerKey": "2"}, [Q]),
    "keys out of order": ({"question": Q, "choices": pairs("BA"), "answerKey": "A"}, [Q]),
    "CommonsenseQA": (
        {"question": Q, "question_concept": "egg", "choices": {"label": ["A", "B"], "text": [A, B]}, "answerKey": "B"},
        [Q],
    ),
    "OpenBookQA": ({"question_stem": Q, "choices": {"text": [A, B], "label": ["A", "B"]}, "answerKey": "B"}, [Q]),
    "MMLU": ({"question": Q, "subject": "eggs", "choices": [A, B], "answer": 1}, [Q]),
    "a column a letter": ({"question": Q, "A": A, "B": B, "answer": "B"}, [Q]),
    "RACE": ({"example_id": "x", "article": S, "question": Q, "options": [A, B], "answer": "B"}, [S, Q]),
    "RACE by article": ({"id": "x", "article": S, "questions": [Q], "options": [[A, B]], "answers": ["B"]}, [S, Q]),
    "by letter": ({"context": S, "options": {"B": B, "A": A, "C": None}, "answer": "Option B"}, [S]),
    "MuTual": ({"id": "x", "article": S, "options": [A, B], "answers": "B"}, [S]),
    "Cosmos QA": ({"context": S, "question": Q, "answer0": A, "answer1": B, "label": 1}, [S, Q]),
    "AGIEval": ({"passage": S, "question": Q, "options": [f"(A){A}", f"(B){B}"], "label": "B"}, [S, Q]),
    "AGIEval with no passage": ({"passage": None, "question": Q, "options": [A, B], "label": ["B"]}, [Q]),
    "BIG-bench": ({"input": Q, "target_scores": {A: 0, B: 1}}, [Q]),
    "PIQA on the Hub": (PIQA | {"label": 1}, [S]),
    "Social IQa on the Hub": (SOCIAL | {"answerC": "", "label": "2"}, [S, Q]),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("row", "story"), LAYOUTS.values(), ids=LAYOUTS)
def test_a_published_layout_needs_no_options(write, tmp_path, row, story):
    pandas.DataFrame([row]).to_parquet(tmp_path / "rows.parquet")
    for data in (write("rows.jsonl", row), [row], tmp_path / "rows.parquet"):
        assert seen(data) == [(story, [A, B], 1)]


def test_a_frame_holds_nested_choices_as_arrays(tmp_path):
    pandas.DataFrame([LAYOUTS["OpenBookQA"][0]]).to_parquet(tmp_path / "rows.parquet")
    assert seen(pandas.read_parquet(tmp_path / "rows.parquet")) == [([Q], [A, B], 1)]


@given(st.permutations("ABCD"), st.permutations("ABCD"), st.sampled_from("ABCD"))
def test_a_key_names_its_ending_whatever_the_endings_say(keys, texts, answer):
    [(_, endings, label)] = seen([{"question": Q, "choices": {"text": texts, "label": keys}, "answerKey": answer}])
    assert endings == texts and keys[label] == answer


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"question": Q, "choices": pairs("12"), "answerKey": 0}, "isn't among the endings' keys"),
        ({"question": Q, "choices": pairs("AC"), "answerKey": "B"}, "isn't the number, letter or text"),
        ({"question": Q, "choices": pairs("AA")}, "a key of its own"),
        ({"question": Q, "choices": {"yes": "a", "no": "b"}}, "expected text"),
        ({"input": Q, "target_scores": {A: 1, B: 1}}, "2 right endings"),
        ({"input": Q, "target_scores": {A: 1, B: 0.5}}, "1 for right or 0 for wrong"),
        ({"question": Q, "options": [A, B], "label": ["A", "B"]}, "2 answers"),
        ({"passage": None, "question": "", "options": [A, B]}, "the story is empty"),
        ({"sentence": "The _ hit the _.", "option1": A, "option2": B}, "2 blanks"),
        ({"sentence": "_ fell.", "option1": A, "option2": B}, "starts with its blank"),
        ({"article": S, "questions": [Q, Q], "options": [[A, B]]}, "differ in length"),
        ({"story": S, "right": [A, B], "wrong": "x"}, "2 right endings"),
    ],
)
def test_a_broken_layout_is_named(row, message):
    with pytest.raises(DataError, match=f"row 1.*{message}"):
        seen([row])


def test_a_question_as_the_story_names_the_columns_that_it_leaves_out():
    with pytest.warns(UserWarning, match="from 'question', without 'support'"):
        assert seen([{"support": S, "question": Q, "choices": [A, B]}]) == [([Q], [A, B], -1)]


@pytest.mark.parametrize(
    "options",
    [{"story_column": "context"}, {"ending_column": "answerA,answerB,answerC"}, {"story_column": "context,question"}],
)
def test_an_option_for_one_column_changes_nothing_else(write, options):
    write("dev-labels.lst", "2")
    assert seen(write("dev.jsonl", SOCIAL), **options) == [([S, Q], [A, B, "It sang."], 1)]


@pytest.mark.parametrize(
    "lines",
    [
        ["story,wrong_ending,correct_ending", f"{S},{A},{B}"],
        ["question,distractor2,distractor1,correct_answer", f"{S},,{A},{B}"],
        [{"story": S, "right_ending": B, "incorrect_answers": [A]}],
        [
            "startphrase,gold-ending,distractor-0,distractor-1,gold-source,distractor-0-type,sent1,sent2",
            f"{S} It,broke.,flew.,,gold,likely,{S},It",
        ],
    ],
)
def test_columns_of_right_and_wrong_endings_put_the_answer_first(write, lines):
    assert seen(write("rows", *lines)) == [([S], [B, A], 0)]
    assert load_as_given(write("rows", *lines), None)[0].label_column is None


def test_the_right_column_stays_right_in_any_order(write):
    path = write("rows.csv", "story,right,wrong", f"{S},{B},{A}")
    assert seen(path, ending_column="wrong,right") == [([S], [A, B], 1)]


@pytest.mark.parametrize("name", ["dev.jsonl", "dev.jsonl.gz"])
def test_answers_beside_a_file_count_as_its_data_set_counts(write, name):
    labels = write("dev-labels.lst", "1", "1", "")
    assert [label for *_, label in seen(write(name, PIQA, "", PIQA))] == [1, 1]
    assert [label for *_, label in seen(write(name, SOCIAL, SOCIAL))] == [0, 0]
    assert input_files(write(name, PIQA)) == [labels.with_name(name), labels]
    with pytest.raises(DataError, match="dev-labels.lst has 2 answers, but .* has 1 rows"):
        seen(write(name, PIQA))
    assert seen(write(name, PIQA | {"label": 0})) == [([S], [A, B], 0)]


def test_given_labels_replace_any_others_and_go_to_the_data_that_they_are_for(write):
    one, other = write("one.jsonl", PIQA | {"label": 0}), write("other.jsonl", PIQA)
    labels = write("answers.txt", "1")
    assert read_examples(one, labels=labels)[0]["label"] == 1
    assert [seen(data, labels={one: labels})[0][2] for data in (str(one), other)] == [1, -1]
    with pytest.raises(DataError, match="1 answers, but .* has 3 rows"):
        seen(write("long.jsonl", PIQA, PIQA, PIQA), labels=labels)


def test_the_labels_option_is_for_one_data_and_is_never_overwritten(write, cli):
    data, labels = write("one.jsonl", PIQA), write("answers.csv", "1")
    assert json.loads(cli("data", "show", data, "--labels", labels, "--json")[1])["label"] == 1
    assert "is an input" in cli("predict", "nothing", "--data", data, "--labels", labels, "--output", labels)[2]


def test_a_file_with_no_header_takes_columns_by_number(write):
    path = write("rows.tsv", f'o\t"Oh," said Mo, 3, 4\t{A}\t{B}\t1', "o\t2\t3\tanswer\t0")
    with pytest.raises(DataError, match="no header, give its columns by number"):
        seen(path)
    rows = seen(path, story_column="2", ending_column=["3", "4"], label_column="5")
    assert rows == [(['"Oh," said Mo, 3, 4'], [A, B], 1), (["2"], ["3", "answer"], 0)]
    with pytest.raises(DataError, match="no column '6' for --label-column"):
        seen(path, story_column="2", ending_column="3,4", label_column="6")


def test_a_label_base_says_that_a_letter_is_no_text(write):
    path, columns = write("rows.csv", f"{Q},B,A,A"), {"story_column": "1", "ending_column": "2,3", "label_column": "4"}
    with pytest.raises(DataError, match="more than one ending.*--label-base"):
        seen(path, **columns)
    assert seen(path, **columns, label_base=0) == [([Q], ["B", "A"], 0)]


@pytest.mark.parametrize(("header", "story", "endings"), [("0,1,2", "0", "1,2"), ("story,ending1,ending2", "1", "2,3")])
def test_a_header_stays_one_when_the_options_are_numbers(write, header, story, endings):
    assert seen(write("rows.csv", header, f"{S},{A},{B}"), story_column=story, ending_column=endings) == [
        ([S], [A, B], -1)
    ]


COPA = (
    '<copa-corpus><item id="4" asks-for="effect" most-plausible-alternative="2">'
    f"<p>{S}</p><a1>{A}</a1><a2>{B}</a2></item></copa-corpus>"
)


def test_copas_xml_reads_as_its_json_and_its_dtd_is_left_alone(write):
    write("copa.dtd", "no DTD")
    path = write(
        "copa.xml", '<?xml version="1.0" encoding="ISO-8859-1"?>', '<!DOCTYPE copa-corpus SYSTEM "copa.dtd">', COPA
    )
    assert load_examples(path) == load_examples(
        [{"idx": 4, "premise": S, "question": "effect", "choice1": A, "choice2": B, "label": 1}]
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f'<!DOCTYPE copa-corpus [<!ENTITY a "b">]>{COPA}', "declares XML entities"),
        (COPA[:-5], "broken XML.*line 1"),
        (COPA.replace("a2", "a1"), "item 1: a tag occurs twice"),
        ('<?xml version="1.0"?><rows/>', "XML that isn't COPA's"),
    ],
)
def test_other_xml_is_refused(write, text, message):
    with pytest.raises(DataError, match=message):
        seen(write("copa.xml", text))


@pytest.mark.parametrize(
    ("answer", "endings", "label"),
    [
        ("NA", [A, B], -1),
        ("NaN", [A, B], -1),
        ("n/a", [A, B], -1),
        ("N/A", [A, "n/a"], 1),
        ("NA", [A, "NA"], 1),
        ("option_b", [A, B], 1),
        ("Choice (A)", [A, B], 0),
        ("Option A", [A, "Option A"], 1),
    ],
)
def test_an_endings_own_text_comes_before_na_and_named_letters(answer, endings, label):
    assert seen([{"story": S, "endings": endings, "answer": answer}])[0][2] == label


def test_many_answers_with_no_zero_are_refused_until_the_base_is_given():
    def read(labels, **options):
        rows = seen([{"story": S, "endings": list("wxyz"), "label": label} for label in labels], **options)
        return [label for *_, label in rows]

    many = [1, 2, 3] * 20
    with pytest.raises(DataError, match="none of the 60 answers is 0.*--label-base 1.*--label-base 0"):
        read(many)
    assert (read(many, label_base=0), read(many, label_base=1)) == (many, [0, 1, 2] * 20)
    assert (read([*many, 0]), read([1, 2, 3])) == ([*many, 0], [1, 2, 3])


@pytest.mark.parametrize(("first", "second"), [("jar", "1"), ("bag", "2")])
def test_each_ending_fills_the_blank_and_takes_the_rest_of_the_sentence(first, second):
    row = {"qID": "w", "sentence": "It fell, as the _'s lid was wet.", "option1": "jar", "option2": "bag"}
    endings, label = ["jar's lid was wet.", "bag's lid was wet."], int(second) - 1
    for answer in (first, second):
        assert load_examples([row | {"answer": answer}]) == [
            {"id": "w", "story": ["It fell, as the"], "endings": endings, "label": label}
        ]
    assert seen([row | {"label": label}])[0][2] == label


def test_a_sentence_without_a_blank_stays_whole_and_its_base_stays_open():
    row = {"sentence": "Call my_name.", "option1": A, "option2": B}
    assert seen([row | {"label": 1}]) == [(["Call my_name."], [A, B], 1)]
    with pytest.raises(DataError, match="from 0 or from 1"):
        seen([row | {"answer": 1}])


@given(
    st.lists(st.text("xyz1 ", min_size=1).map(str.strip).filter(bool), min_size=2, max_size=6, unique=True),
    st.sampled_from(["({}){}", "({}) {}", "{}){}", "{}) {}"]),
    st.data(),
)
def test_letters_before_the_endings_go_and_the_answer_stays(texts, style, data):
    lettered = [style.format(letter, text) for letter, text in zip("ABCDEF", texts, strict=False)]
    label = data.draw(st.integers(0, len(texts) - 1))
    for answer in ("ABCDEF"[label], lettered[label], label):
        assert seen([{"question": Q, "options": lettered, "label": answer}]) == [([Q], texts, label)]
    assert seen([{"story": S, "endings": lettered}])[0][1] == lettered


@pytest.mark.parametrize(
    "options",
    [
        ["A. Lincoln", "B. Franklin"],
        ["A: Hello.", "B: Hi."],
        ["(A)", "(B)"],
        ["(B) Red", "(A) Blue"],
        ["(A) Red", "Blue"],
        ["(A) only", "(B) only"],
        ["(A) and (B)", "(B) and (C)"],
    ],
)
def test_a_letter_that_may_be_part_of_the_ending_stays(options):
    assert seen([{"question": Q, "options": options}])[0][1] == options


@given(st.lists(st.sampled_from(["A", "B", "1", "2", "Yes.", "No."]), min_size=2, unique=True), st.data())
def test_the_ending_that_is_marked_is_the_answer_whatever_the_endings_say(texts, data):
    right = data.draw(st.sampled_from(texts))
    row = {"input": Q, "target": "free text", "target_scores": {text: int(text == right) for text in texts}}
    assert seen([row]) == [([Q], texts, texts.index(right))]


def test_marked_endings_are_read_from_a_task_file_from_parquet_and_from_a_named_column(write, tmp_path):
    rows = [{"input": Q, "target_scores": {A: 0, B: 1}}, {"input": S, "target_scores": {"x": 1, "y": 0}}]
    pandas.DataFrame(rows).to_parquet(tmp_path / "rows.parquet")
    for path in (write("task.json", {"name": "eggs", "keywords": ["a"], "examples": rows}), tmp_path / "rows.parquet"):
        assert seen(path) == [([Q], [A, B], 1), ([S], ["x", "y"], 0)]
    for cell in ({A: 0, B: 1}, {"choices": [A, B], "labels": [0, 1]}):
        assert seen([{"question": Q, "mc1_targets": cell}], ending_column="mc1_targets") == [([Q], [A, B], 1)]


@pytest.mark.filterwarnings("ignore:The story is read from")
@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["Question,Best Answer,Correct Answers,Incorrect Answers", f"{Q},a,a; b,c; d"], "endings joined by ';'"),
        (["question,correct_answer,incorrect_answers", f"{Q},a,c|d"], "endings joined by '|'"),
        (["question,options", f"{Q},a; b"], "endings joined by ';'"),
        ([[[[S], [{"question": Q, "choice": [A, B]}], "1"]]], "the row is a list"),
        ([{"question": Q, "mc1_targets": {A: 0, B: 1}}], "no column holds the endings"),
    ],
)
def test_a_layout_that_is_not_read_gets_its_true_cause_and_the_way_to_convert_it(write, cli, lines, cause):
    status, _, error = cli("data", "show", write("rows", *lines))
    assert status == 2 and cause in error and "'Other layouts' in docs/data.md" in error


@given(st.lists(st.text(st.characters(categories=["L", "P"]), min_size=1), min_size=1, max_size=4))
def test_a_story_reads_back_from_any_way_that_python_prints_it(story):
    numpy_str = f"[{', '.join(f'np.str_({sentence!r})' for sentence in story)}]"
    for cell in (repr(story), repr(tuple(story)), numpy_str):
        assert seen([{"story": cell, "endings": [A, B]}])[0][0] == story


@pytest.mark.parametrize("story", ['("Hello")', '("Hi", she said.)'])
def test_speech_in_brackets_stays_text(story):
    assert seen([{"story": story, "endings": [A, B]}])[0][0] == [story]


@pytest.mark.parametrize("shown", ["0%", '"$"#,##0.00', "# ?/?", '0.0 "kg"'])
def test_a_number_that_a_workbook_shows_with_a_sign_is_not_read_without_it(tmp_path, shown):
    book = openpyxl.Workbook()
    book.active.append(["story", "ending1", "ending2", "label"])
    book.active.append([Q, 0.5, 2, 1])
    book.active["C2"].number_format, book.active["D2"].number_format = "#,##0_);(#,##0)", shown
    book.save(tmp_path / "rows.xlsx")
    assert seen(tmp_path / "rows.xlsx") == [([Q], ["0.5", "2"], 1)]
    book.active["B2"].number_format = shown
    book.save(tmp_path / "rows.xlsx")
    with pytest.raises(DataError, match="row 2, column 'ending1'.*0.5.*format"):
        seen(tmp_path / "rows.xlsx")


@pytest.mark.parametrize("name", ["rows.json", "rows.jsonl", "rows.xml", "rows.parquet"])
def test_a_csv_is_read_under_any_name(write, name):
    assert seen(write(name, "story,ending1,ending2", f"[{S}],{A},{B}")) == [([f"[{S}]"], [A, B], -1)]


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("name", "options", "counts"),
    [
        ("socialiqa/dev.jsonl", {}, [643, 654, 657]),
        ("piqa/valid.jsonl", {}, [910, 928]),
        ("ecare/dev.jsonl", {}, [1066, 1066]),
        (
            "codah/full_data.tsv",
            {"story_column": "2", "ending_column": "3,4,5,6", "label_column": "7", "label_base": 0},
            [689, 684, 697, 706],
        ),
    ],
)
def test_the_real_files_read_with_their_answers(name, options, counts):
    path = Path(os.environ["HF_DIFFNET_DATA"], "benchmarks", name)
    if not path.exists():
        pytest.skip(f"needs {name}")
    assert Counter(label for *_, label in seen(path, **options)) == dict(enumerate(counts))
