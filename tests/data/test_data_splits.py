"""Named splits, the builder, the Hub's layouts and the data command."""

import json
import shutil

import datasets
import pytest

from hf_diffnet.cli.main import main
from hf_diffnet.data.builder import load_story_cloze
from hf_diffnet.data.options import ReadOptions
from hf_diffnet.data.sources import describe_data, input_files, load_corpus, load_examples
from hf_diffnet.data.writing import write_rows
from hf_diffnet.errors import DataError

HEADER = (
    "InputStoryid,InputSentence1,InputSentence2,InputSentence3,InputSentence4,"
    "RandomFifthSentenceQuiz1,RandomFifthSentenceQuiz2,AnswerRightEnding"
)
VAL = "cloze_test_val__spring2016 - cloze_test_ALL_val.csv"
TEST = "cloze_test_test__spring2016 - cloze_test_ALL_test.csv"
NAMES = {
    VAL: "v1.0:val",
    TEST: "v1.0:test",
    "cloze_test_val__winter2018-cloze_test_ALL_val - 1 - 1.csv": "v1.5:validation",
    "cloze_test_test__winter2018-cloze_test_ALL_test - 1.csv": "v1.5:test",
    "spring2016.val.es.tsv.split_20_80_eval.tsv": "xstorycloze-es:eval",
    "spring2016.val.en.tsv.split_20_80_train.tsv": "xstorycloze-en:train",
}


def official(path, identifier="x"):
    path.parent.mkdir(parents=True, exist_ok=True)
    text = f"{HEADER}\n{identifier},One.,Two.,Three.,Four.,Wrong.,Right.,2\n"
    path.write_text(text.replace(",", "\t") if path.suffix == ".tsv" else text)
    return {"id": identifier, "story": ["One.", "Two.", "Three.", "Four."], "endings": ["Wrong.", "Right."], "label": 1}


@pytest.fixture(autouse=True)
def data_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_DIFFNET_DATA", str(tmp_path))


def test_each_split_finds_its_own_file_in_any_subfolder(tmp_path):
    expected = {split: official(tmp_path / "a" / "b" / name, split) for name, split in NAMES.items()}
    assert {split: load_examples(split)[0] for split in expected} == expected


@pytest.mark.parametrize(
    "name", ["cloze_test_val__spring2016.csv", "Cloze_Test_Val__Spring2016_-_cloze_test_ALL_val (1).csv", VAL + ".gz"]
)
def test_renamed_files_are_found(tmp_path, name):
    official(tmp_path / name)
    assert input_files("v1.0:val") == [tmp_path / name]
    with pytest.raises(DataError, match="cloze_test_test__spring2016.*--data-dir.*cs.rochester.edu"):
        input_files("v1.0:test")


def test_two_files_for_one_split_must_be_equal(tmp_path):
    official(tmp_path / VAL)
    official(tmp_path / "copy" / VAL)
    assert len(load_examples("v1.0:val")) == 1
    official(tmp_path / "copy" / VAL, "edited")
    with pytest.raises(DataError, match="Files that differ"):
        load_examples("v1.0:val")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("v1.0:train", "no train split.*v1.0:val"),
        ("v1.5:test", "no answers.*--submission"),
        ("v2.0:test", "no data set 'v2.0'"),
        ("v1.0", "needs a split"),
        ("sample:dev", "train and test"),
        ("hub:only-an-id", "of the form"),
    ],
)
def test_a_split_that_cannot_serve_says_what_can(data, message):
    with pytest.raises(DataError, match=message):
        load_examples(data, answers="required")


def test_column_options_leave_named_splits_alone(tmp_path):
    row = official(tmp_path / VAL)
    assert load_examples("v1.0:val", ReadOptions(story_column="plot", label_base=0)) == [row]


def test_rocstories_joins_its_parts_with_or_without_a_header(tmp_path):
    first, second = [f"Al did {n}." for n in range(5)], [f"Bo, too, did {n}." for n in range(5)]
    header = "storyid,storytitle,sentence1,sentence2,sentence3,sentence4,sentence5"
    (tmp_path / "ROCStories__spring2016 - ROCStories_spring2016.csv").write_text(f"{header}\nx,Al,{','.join(first)}")
    (tmp_path / "ROCStories_more.tsv").write_text("\t".join(second) + "\n" + "\t".join(first))
    assert [row["story"] for row in load_corpus("rocstories:train")] == [first, second]
    assert list(load_story_cloze("rocstories")["train"]["story"]) == [first, second]
    with pytest.raises(DataError, match="no wrong endings"):
        load_examples("rocstories:train")


def test_the_builder_gives_the_splits_at_hand_and_sees_an_edit(tmp_path):
    row = official(tmp_path / VAL)
    before = load_story_cloze("v1.0", tmp_path)
    assert list(before) == ["validation"] and list(before["val"]) == [row]
    edited = official(tmp_path / VAL, "y")
    assert list(load_story_cloze("v1.0", tmp_path)["validation"].map(lambda row: row)) == [edited]


def test_the_builder_raises_the_readers_own_errors(tmp_path):
    with pytest.raises(DataError, match="cloze_test_val__spring2016.*cloze_test_test__spring2016"):
        load_story_cloze("v1.0")
    (tmp_path / VAL).write_text(f"{HEADER}\nx,a,b,c,d,e,f,3\n")
    with pytest.raises(DataError, match="row 2, column 'AnswerRightEnding'"):
        load_story_cloze("v1.0")


@pytest.fixture
def offline(monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)


def test_an_export_opens_with_the_stock_loader(tmp_path, offline):
    rows = {"validation": [official(tmp_path / VAL, "v")], "test": [official(tmp_path / TEST, "t")]}
    command = ["data", "export", "v1.0", "--output-dir", str(tmp_path / "out")]
    assert main(command) == main(command) == 0
    opened = datasets.load_dataset(str(tmp_path / "out"), cache_dir=str(tmp_path / ".cache"))
    assert {split: list(part) for split, part in opened.items()} == rows
    assert str(tmp_path) not in (tmp_path / "out" / "README.md").read_text()


def test_an_export_spares_another_readme(tmp_path):
    (tmp_path / "README.md").write_text("My notes")
    assert main(["data", "export", "sample", "--output-dir", str(tmp_path)]) == 2
    assert (tmp_path / "README.md").read_text() == "My notes"


def test_the_hub_layout_is_read_by_config_and_split(tmp_path, offline):
    row = {"story_id": "x", **{f"input_sentence_{n}": f"Es {n}." for n in range(1, 5)}}
    row |= {"sentence_quiz1": "No.", "sentence_quiz2": "Sí.", "answer_right_ending": 2}
    copy = tmp_path / "copy"
    write_rows(copy / "es" / "eval.parquet", [row])
    files = "  data_files:\n  - split: eval\n    path: es/eval.parquet\n"
    (copy / "README.md").write_text(f"---\nconfigs:\n- config_name: es\n{files}---\n")
    expected = {"id": "x", "story": ["Es 1.", "Es 2.", "Es 3.", "Es 4."], "endings": ["No.", "Sí."], "label": 1}
    assert load_examples(f"hub:{copy}:es:eval") == [expected]
    assert describe_data(f"hub:{copy}:es:eval")["name"] == "copy:es:eval"
    with pytest.raises(DataError, match="The splits are eval"):
        load_examples(f"hub:{copy}:es:test")
    shutil.rmtree(copy)
    with pytest.raises(DataError, match="can't be loaded"):
        load_examples(f"hub:{copy}:es:eval")


def test_a_description_holds_no_folder(tmp_path):
    assert describe_data(tmp_path / "mine.csv")["name"] == "mine.csv"
    assert describe_data("xstorycloze-eu:eval")["language"] == "eu"
    assert "model-written" in describe_data("sample:train")["terms"]


def test_show_prints_rows_without_control_characters(tmp_path, capsys):
    row = {"id": "a", "story": ["\x1b[2J猫\x9b\u2028🙂"], "endings": ["Up\x07.", "Down."], "label": 1}
    write_rows(tmp_path / "rows.jsonl", [row])
    assert main(["data", "show", str(tmp_path / "rows.jsonl")]) == 0
    text = capsys.readouterr().out
    assert "\\x1b[2J猫\\x9b\\u2028🙂" in text and "* [1] Down." in text
    assert main(["data", "show", str(tmp_path / "rows.jsonl"), "--json"]) == 0
    line = capsys.readouterr().out
    assert json.loads(line) == row and line.rstrip("\n").isprintable()


def test_show_prints_no_row_of_a_bad_file(tmp_path, capsys):
    (tmp_path / "rows.csv").write_text("story,ending1,ending2,label\ns,a,b,1\ns,a,b,2\n")
    assert main(["data", "show", str(tmp_path / "rows.csv")]) == 2
    assert capsys.readouterr().out == ""
    assert main(["data", "show", str(tmp_path / "rows.csv"), "--label-base", "1"]) == 0
