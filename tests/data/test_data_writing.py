"""What we write reads back, and any bytes give examples or our own error."""

import csv
import gzip
import io
import os
import tempfile
import warnings
import zipfile
from pathlib import Path

import openpyxl
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_diffnet.data.sources import load_examples
from hf_diffnet.data.writing import check_output_format, write_rows, write_submission
from hf_diffnet.errors import DataError

SUFFIXES = [".jsonl", ".json", ".csv", ".tsv", ".parquet"]
ROW = {"id": "a", "story": ["It rained."], "endings": ["We hid.", "We dried."], "label": 0}
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)

awkward = st.sampled_from([*"\"',;\t\n|=+-@[]{}\\ ", "None", "007", "🙂"])
letters = st.characters(codec="utf-8", exclude_characters="\0\r\ufeff")
texts = st.lists(awkward | letters, min_size=1, max_size=6).map("".join).map(str.strip).filter(bool)


@st.composite
def examples(draw, texts=texts):
    endings = draw(st.lists(texts, min_size=2, max_size=4))
    story, label = draw(st.lists(texts, min_size=1, max_size=3)), draw(st.integers(-1, len(endings) - 1))
    return {"id": draw(texts), "story": story, "endings": endings, "label": label}


def flat(rows):
    yield ["id", "sentence1", "sentence2", "sentence3", "ending1", "ending2", "ending3", "ending4", "label"]
    for row in rows:
        yield [row["id"], *(row["story"] + [""] * 3)[:3], *(row["endings"] + [""] * 4)[:4], row["label"]]


def as_workbook(rows):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for cells in flat(rows):
        book.active.append(cells)
    book.save(content)
    return content.getvalue()


def read_bytes(content, suffix):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"rows{suffix}")
        path.write_bytes(content)
        return load_examples(path)


def written(rows, suffix):
    if suffix == ".xlsx":
        return as_workbook(rows)
    with tempfile.TemporaryDirectory() as folder:
        write_rows(path := Path(folder, f"rows{suffix}"), iter(rows))
        return path.read_bytes()


@seeded
@given(st.lists(examples(), min_size=1, max_size=3))
def test_any_examples_that_we_write_read_back(rows):
    for suffix in SUFFIXES:
        assert read_bytes(written(rows, suffix), suffix) == rows


@seeded
@given(
    st.lists(examples(), min_size=1, max_size=3),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from([bytes, gzip.compress]),
)
def test_any_examples_in_a_stock_csv_read_back(rows, separator, encoding, pack):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(flat(rows))
    assert read_bytes(pack(text.getvalue().encode(encoding)), ".csv") == rows


@settings(seeded, max_examples=15)
@given(st.lists(examples(st.text("aé猫🙂07,\"'\n ", min_size=1).map(str.strip).filter(bool)), min_size=1, max_size=3))
def test_any_examples_in_a_workbook_read_back(rows):
    assert read_bytes(as_workbook(rows), ".xlsx") == rows


@pytest.mark.parametrize("suffix", [*SUFFIXES, ".xlsx"])
def test_any_bytes_give_examples_or_our_own_error(suffix):
    sound = written([ROW, ROW], suffix)

    @seeded
    @given(st.integers(0, len(sound)), st.integers(0, 4) | st.just(len(sound)), st.binary(max_size=20))
    def check(start, length, noise):
        for content in (noise, sound[:start] + noise + sound[start + length :]):
            try:
                with warnings.catch_warnings(action="ignore"):
                    rows = read_bytes(content, suffix)
            except DataError:
                continue
            assert rows and all(row["story"] and row["label"] < len(row["endings"]) >= 2 for row in rows)

    check()


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "'=1", "＝1"])
def test_no_cell_can_run_as_a_formula(text):
    prediction = {"id": text, "label": 0, "ending": text, "scores": [0.75, 0.25], "tie": False}
    cells = list(csv.reader(io.StringIO(written([prediction], ".csv").decode())))
    assert cells == [list(prediction), [f"'{text}", "0", f"'{text}", "[0.75, 0.25]", "false"]]
    row = {"id": text, "story": [text], "endings": [text, "b"], "label": -1}
    assert read_bytes(written([row], ".csv"), ".csv") == [row]


def test_an_apostrophe_in_another_tools_file_stays():
    assert read_bytes(b"id,story,ending1,ending2\n1,'-ish' he said.,a,b", ".csv")[0]["story"] == ["'-ish' he said."]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_failed_write_leaves_the_old_file(tmp_path, suffix):
    def rows():
        yield ROW
        raise KeyboardInterrupt

    (path := tmp_path / f"rows{suffix}").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_rows(path, rows())
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_no_rows_can_be_written(suffix):
    with pytest.raises(DataError, match="no rows|is empty"):
        read_bytes(written([], suffix), suffix)


def test_parquet_takes_a_column_whose_type_shows_only_after_the_first_row_group(tmp_path):
    early = {"conflicts": [None, None], "fit": None, "score": 1}
    conflict = {"text": "Jo ran.", "earlier": "Jo had died.", "probability": 0.75}
    rows = [*[early] * 10_000, {"conflicts": [None, conflict], "fit": [0.5], "score": 0.5}, *[early] * 10_000]
    write_rows(tmp_path / "out.parquet", iter(rows))
    assert pyarrow.parquet.read_table(tmp_path / "out.parquet").to_pylist() == rows


def test_parquet_refuses_a_column_of_two_types(tmp_path, monkeypatch):
    monkeypatch.setattr("hf_diffnet.data.writing.ROW_GROUP", 1)
    with pytest.raises(DataError, match="one type for each column"):
        write_rows(tmp_path / "out.parquet", [{"a": 1}, {"a": "x"}])


@pytest.mark.skipif(os.name != "posix", reason="modes are POSIX's")
@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o444, 0o666])
def test_a_replaced_file_keeps_its_mode_and_is_private_while_it_is_written(tmp_path, suffix, mode):
    def rows():
        yield ROW
        assert [file.stat().st_mode & 0o777 for file in tmp_path.glob(".partial-*")] == [0o600]

    (path := tmp_path / f"rows{suffix}").write_text("old")
    path.chmod(mode)
    write_rows(path, rows())
    assert path.stat().st_mode & 0o777 == mode and load_examples(path) == [ROW]


def test_an_unknown_output_format_is_refused():
    with pytest.raises(DataError, match=".jsonl, .json, .csv"):
        check_output_format("rows.docx")


def test_a_submission_counts_from_one_and_takes_two_endings_only(tmp_path):
    path = tmp_path / "submission.zip"
    write_submission(path, [{"id": "a", "label": 1, "scores": [0, 1]}, {"id": "b", "label": 0, "scores": [1, 0]}])
    with pytest.raises(DataError, match="'c' has 3 endings"):
        write_submission(path, [{"id": "c", "label": 0, "scores": [1, 0, 0]}])
    with zipfile.ZipFile(path) as archive:
        assert archive.read("answer.txt") == b"InputStoryid,AnswerRightEnding\na,2\nb,1\n"
