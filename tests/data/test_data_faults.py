"""What is wrong or too large gets a message with the file, row and column."""

import gzip
import io
import json
import subprocess
import sys
import zipfile

import numpy
import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from hf_diffnet.data import limits
from hf_diffnet.data.sources import load_examples
from hf_diffnet.errors import DataError

HEAD = "story,ending1,ending2,label\nIt rained.,We hid.,We dried.,0\n"
LINE = '{"story": "It rained.", "endings": ["We hid.", "We dried."]}\n'
OFFICIAL = "InputSentence1,InputSentence2,InputSentence3,{}RandomFifthSentenceQuiz1,RandomFifthSentenceQuiz2\n"

FAULTS = {
    "empty-story.csv": (HEAD + " ,a,b,0\n", "row 3, column 'story': the story is empty"),
    "empty-ending.csv": (HEAD + "s,a,,0\n", "row 3, column 'ending2': the ending is empty"),
    "short.csv": (HEAD + "s,a\n", "row 3, column 'ending2': missing"),
    "long.csv": (HEAD + "Well, it rained.,a,b,0\n", "row 3: 5 cells"),
    "open-quote.csv": (HEAD + '"s,a,b,0\ns,a,b,0\n', "row 3: a quotation mark"),
    "after-a-break.csv": (HEAD + '"s\nt",a,b,0\ns,a,b,7\n', r"row 4 \(line 5\), column 'label'"),
    "twice.csv": ("story,ending1,ending1\ns,a,b\n", "row 1: .*one name"),
    "gap.csv": ("story,ending1,ending3\ns,a,b\n", "row 1: a column seems to be missing"),
    "no-fourth.csv": (OFFICIAL.format("") + "a,b,c,e,f\n", "'InputSentence4' is missing"),
    "empty-fourth.csv": (OFFICIAL.format("InputSentence4,") + "a,b,c,,e,f\n", "row 2, column 'InputSentence4'"),
    "broken-list.csv": ('story,ending1,ending2\n"[""a"", null]",a,b\n', "column 'story'.*list"),
    "roc.csv": ("storyid,storytitle,sentence1,sentence2,sentence3,sentence4,sentence5\n1,t,a,b,c,d,e\n", "ROCStories"),
    "header.csv": ("story,ending1,ending2\n", "has no rows"),
    "empty.csv": ("\n \n", "is empty"),
    "page.csv": ("\n<!DOCTYPE html><html></html>", "web page"),
    "pointer.parquet": ("version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS pointer"),
    "cut.csv.gz": (gzip.compress(HEAD.encode(), mtime=0)[:-9], "damaged gzip"),
    "cut.parquet": ("PAR1 and no more", "can't be read as Parquet"),
    "cut.xlsx": ("PK\x03\x04 and no more", "can't be read as an Excel workbook"),
    "one.jsonl": (LINE + '{"story": "s", "endings": ["a"]}', "line 2, column 'endings': one ending only"),
    "broken.jsonl": (LINE + '{"story": ', "line 2: broken JSON"),
    "cut.json": ("[" + LINE + "," + LINE, "broken JSON"),
    "key.jsonl": (LINE + '{"story": "a", "story": "b"}', "line 2, column 'story': the key occurs twice"),
    "nested.jsonl": (LINE + '{"story": [["a"]], "endings": ["a", "b"]}', "column 'story': expected text"),
    "half.jsonl": (LINE + '{"story": "\\ud83d", "endings": ["a", "b"]}', "line 2, column 'story'.*surrogate"),
    "field.csv": (HEAD + "s" * 100_001 + ",a,b,0\n", "row 3, column 'story': 100,001 characters.*100,000"),
    "endings.jsonl": (json.dumps({"story": "s", "endings": ["a"] * 1001}), "limit of 1,000 endings"),
    "deep.jsonl": (LINE[:-2] + ', "x": ' + "[" * 32 + "]" * 32 + "}", "line 1: .*32 levels"),
    "no-comma.json": ("[" + LINE + LINE + "]", "Expected ',' or ']' after a row on line 2"),
    "second.json": ("[\n" + LINE + ',{"story": "s", "endings": ["a"]}]', r"row 2 \(line 3\), column 'endings'"),
    "deeper.json": ("[" * 100_000, "32 levels"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_named_with_its_place(tmp_path, name):
    content, message = FAULTS[name]
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    with pytest.raises(DataError, match=f"{name}.*{message}"):
        load_examples(tmp_path / name)


def test_a_row_at_every_limit_is_read(tmp_path):
    row = {"story": "s" * 100_000, "endings": ["a"] * 1000, "x": json.loads("[" * 31 + "]" * 31)}
    (tmp_path / "large.jsonl").write_text(json.dumps(row))
    assert load_examples(tmp_path / "large.jsonl")[0]["endings"] == row["endings"]


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    with pytest.raises(DataError, match="absent.csv: no such file"):
        load_examples(tmp_path / "absent.csv")
    with pytest.raises(DataError, match="is a folder"):
        load_examples(tmp_path)


def test_several_bad_rows_are_reported_at_once(tmp_path):
    (tmp_path / "bad.jsonl").write_text('{"story": "s"}\n' + LINE + "{\n" * 12)
    with pytest.raises(DataError, match=r"(?s)13 bad rows.*line 1: .*line 3: .*line 11: .*and 3 more"):
        load_examples(tmp_path / "bad.jsonl")


def test_missing_answers_matter_only_where_they_are_required(tmp_path):
    (tmp_path / "some.csv").write_text(HEAD + "s,a,b,\n")
    assert [row["label"] for row in load_examples(tmp_path / "some.csv")] == [0, -1]
    with pytest.raises(DataError, match="row 3, column 'label': no answer"):
        load_examples(tmp_path / "some.csv", answers="required")


def test_loading_stops_at_the_limit_on_memory(monkeypatch):
    monkeypatch.setattr(limits, "LOADED_BYTES", 10_000)
    with pytest.raises(DataError, match="limit of 10,000 bytes of memory"):
        load_examples("sample:train")


def test_json_past_its_limit_is_refused_and_json_lines_has_none(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "JSON_BYTES", 50)
    (tmp_path / "rows.json").write_text(f"[{LINE}]")
    (tmp_path / "rows.jsonl").write_text(LINE)
    with pytest.raises(DataError, match="limit of 50 bytes.*JSON Lines"):
        load_examples(tmp_path / "rows.json")
    assert len(load_examples(tmp_path / "rows.jsonl")) == 1


def gzip_bomb(path):
    path.write_bytes(gzip.compress(HEAD.encode()) + gzip.compress(b"a" * 10_000_000) * 300)


def long_row(path):
    path.write_bytes(gzip.compress(LINE.encode() + b'{"story": [' + b"[]," * 4_000_000))


def empty_lines(path):
    path.write_bytes(gzip.compress(LINE.encode() + b"\n" * 30_000_000))


def workbook_with(path, cells):
    plain = io.BytesIO()
    openpyxl.Workbook().save(plain)
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as target:
        for name in source.namelist():
            sheet = b"<worksheet><sheetData><row>" + cells + b"</row></sheetData></worksheet>"
            target.writestr(name, sheet if name.endswith("sheet1.xml") else source.read(name))


def workbook_bomb(path):
    workbook_with(path, b" " * 40_000_000)


def workbook_with_a_vast_row(path):
    workbook_with(path, b"<c/>" * 7_000_000)


def parquet_that_repeats_one_text(path):
    count = 100_000  # ten gigabytes in one row
    texts = pyarrow.DictionaryArray.from_arrays(numpy.zeros(count, "int32"), ["a" * 100_000])
    table = pyarrow.table({"story": ["s"], "endings": pyarrow.ListArray.from_arrays([0, count], texts)})
    pyarrow.parquet.write_table(table, path, store_schema=False)


def parquet_bomb(path):
    pyarrow.parquet.write_table(pyarrow.table({"story": ["a" * 50_000_000]}), path, compression="zstd")


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
@pytest.mark.parametrize(
    "write",
    [
        gzip_bomb,
        long_row,
        empty_lines,
        workbook_bomb,
        workbook_with_a_vast_row,
        parquet_that_repeats_one_text,
        parquet_bomb,
    ],
)
def test_a_small_file_that_unpacks_past_a_limit_is_refused_within_two_gigabytes(tmp_path, write):
    write(tmp_path / "small")
    code = (
        "import resource, sys; resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9,) * 2);"
        "from hf_diffnet.cli.main import main; sys.exit(main(['data', 'show', sys.argv[1]]))"
    )
    result = subprocess.run([sys.executable, "-c", code, tmp_path / "small"], capture_output=True, text=True)
    assert result.returncode == 2 and "limit" in result.stderr.replace(str(tmp_path), ""), result.stderr
