"""Ordinary files give the same examples as a clean one."""

import bz2
import csv
import gzip
import io
import json
import lzma
import os
import subprocess
import sys

import openpyxl
import pandas
import pyarrow
import pyarrow.parquet
import pytest

from hf_diffnet.data.sources import load_examples
from hf_diffnet.errors import DataError

HEADER = ["id", "sentence1", "sentence2", "ending1", "ending2", "label"]
CELLS = [
    ["007", "Zoë baked a pie.", "It cooled, slowly; she waited.", "None", 'She said "never".', "0"],
    ["b", "Omar’s bike had a flat.", "He found\na pump.", "NA", "He rode home.", "1"],
]
EXPECTED = [{"id": row[0], "story": row[1:3], "endings": row[3:5], "label": int(row[5])} for row in CELLS]


def table(rows=(HEADER, *CELLS), separator=",", **settings):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n", **settings).writerows(rows)
    return text.getvalue()


def read(tmp_path, content, name="stories.csv"):
    path = tmp_path / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return load_examples(path)


def workbook(**sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_separators_line_ends_and_quoting_change_nothing(tmp_path, separator, line_end, quoting):
    assert read(tmp_path, table(separator=separator, quoting=quoting).replace("\n", line_end)) == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_unicode_encodings_change_nothing_even_under_gzip(tmp_path, encoding):
    assert read(tmp_path, table().encode(encoding)) == EXPECTED
    assert read(tmp_path, gzip.compress(json.dumps(EXPECTED).encode(encoding)), "stories.json.gz") == EXPECTED


def test_windows_1252_is_read_with_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="Windows-1252"):
        assert read(tmp_path, table().encode("cp1252")) == EXPECTED


@pytest.mark.parametrize(
    "body",
    ["Кошка спала.,a,b\n".encode("cp1251"), "猫睡着了,a,b\n".encode("gbk"), b"caf\xe9,a,b\n" + "café,a,b\n".encode()],
)
def test_other_and_mixed_encodings_are_refused_rather_than_garbled(tmp_path, body):
    with pytest.raises(DataError, match="line 2: the text isn't UTF-8"):
        read(tmp_path, b"story,ending1,ending2\n" + body)


def test_a_title_and_empty_rows_are_skipped(tmp_path):
    rows = [["Stories, spring term"], [], HEADER, CELLS[0], [""] * 6, CELLS[1], []]
    with pytest.warns(UserWarning, match="the header is row 3"):
        assert read(tmp_path, table(rows, ";")) == EXPECTED


def test_rows_above_the_header_are_not_taken_for_a_title(tmp_path):
    with pytest.raises(DataError, match="row 1: this looks like data"):
        read(tmp_path, table([CELLS[0], HEADER, CELLS[1]]))


def test_a_repeated_header_is_no_example(tmp_path):
    with pytest.warns(UserWarning, match="repeats its header"):
        assert read(tmp_path, table([HEADER, CELLS[0], HEADER, CELLS[1]])) == EXPECTED


def test_an_index_column_another_order_and_other_spellings_change_nothing(tmp_path):
    header = ["", " Label", "ENDING 2", "Ending_1", "Sentence 2", "sentence-1 ", "ID"]
    assert read(tmp_path, table([header, *([i, *reversed(row)] for i, row in enumerate(CELLS))])) == EXPECTED


def test_a_tsv_with_lone_quotation_marks_loses_no_row(tmp_path):
    lines = ["story\tending1\tending2", '"Run, he said.\ta\tb', "Plain.\tc\td", 'She said stop"\t"Go" won.\t"Oh."']
    rows = read(tmp_path, "\n".join(lines), "stories.tsv")
    assert [[*row["story"], *row["endings"]] for row in rows] == [line.split("\t") for line in lines[1:]]


def test_a_workbook_is_read_from_the_sheet_that_has_the_stories(tmp_path):
    rows = [[*HEADER, "check"], *([*row[:5], float(row[5]), "#REF!"] for row in CELLS)]
    assert read(tmp_path, workbook(Notes=[["Checked in May"]], Data=rows), "stories.xlsx") == EXPECTED


def test_a_workbook_with_two_tables_is_ambiguous(tmp_path):
    with pytest.raises(DataError, match="sheets 'Train', 'Test'"):
        read(tmp_path, workbook(Train=[HEADER, CELLS[0]], Test=[HEADER, CELLS[1]]), "stories.xlsx")


def test_an_excel_error_is_not_text(tmp_path):
    with pytest.raises(DataError, match=r"row 2, column 'ending1'.*#NAME"):
        read(tmp_path, workbook(Data=[HEADER, ["a", "One.", "Two.", "#NAME?", "Three.", 0]]), "stories.xlsx")


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(EXPECTED, indent=2),
        json.dumps({"version": 1, "data": EXPECTED}),
        "\n\n".join(map(json.dumps, EXPECTED)),
        "".join(json.dumps(row, indent=1) for row in EXPECTED),
        pandas.DataFrame(EXPECTED).to_json(),
    ],
)
@pytest.mark.parametrize("name", ["stories.json", "stories.jsonl", "stories"])
def test_the_shapes_of_json_agree(tmp_path, text, name):
    assert read(tmp_path, text, name) == EXPECTED


@pytest.mark.parametrize(("pack", "suffix"), [(gzip.compress, "gz"), (bz2.compress, "bz2"), (lzma.compress, "xz")])
def test_a_packed_file_is_read_under_any_name_unless_it_is_damaged(tmp_path, pack, suffix):
    packed = pack(table().encode())
    assert read(tmp_path, packed, f"stories[1].csv.{suffix}") == read(tmp_path, packed) == EXPECTED
    for damaged in (packed[:-9], packed[:20] + bytes(20) + packed[40:]):
        with pytest.raises(DataError, match="damaged"):
            read(tmp_path, damaged)


@pytest.mark.filterwarnings("ignore:.*Windows-1252")
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("text", ["€9 Zoë", "L'été dernier, à Noël, Hélène a été très déçue.", "£5 ½ × © ™ ° “x” — …"])
def test_text_that_a_detector_of_encodings_gets_wrong_is_read_rightly(tmp_path, text, encoding):
    rows = read(tmp_path, table([["story", "ending1", "ending2"], [text, "a", "b"]]).encode(encoding))
    assert rows[0]["story"] == [text]


def test_lists_as_pandas_and_numpy_print_them_stay_lists(tmp_path):
    assert read(tmp_path, pandas.DataFrame(EXPECTED).to_csv()) == EXPECTED
    assert read(tmp_path, pyarrow.Table.from_pylist(EXPECTED).to_pandas().to_csv()) == EXPECTED


@pytest.mark.parametrize(
    "settings",
    [{}, {"row_group_size": 1}, {"use_dictionary": False, "column_encoding": {"id": "DELTA_BYTE_ARRAY"}}],
)
def test_parquet_is_read_however_it_is_encoded(tmp_path, settings):
    frame = pandas.DataFrame(EXPECTED).assign(source=[{"site": "a"}, None], kind=pandas.Categorical(["x", "y"]))
    pyarrow.parquet.write_table(pyarrow.Table.from_pandas(frame), tmp_path / "stories.parquet", **settings)
    assert load_examples(tmp_path / "stories.parquet") == EXPECTED


def test_rows_in_memory_are_read_like_a_file():
    frame = pyarrow.Table.from_pylist(EXPECTED).to_pandas()
    assert load_examples(frame) == load_examples(iter(EXPECTED)) == EXPECTED


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="needs /dev/fd")
def test_a_pipe_is_read_like_a_file():
    reading, writing = os.pipe()
    os.write(writing, table().encode())
    os.close(writing)
    with open(reading, "rb"):
        assert load_examples(f"/dev/fd/{reading}") == EXPECTED


def test_reading_a_csv_imports_no_heavy_library(tmp_path):
    read(tmp_path, table())
    code = (
        "import sys; from hf_diffnet.cli.main import main; main(['data', 'show', sys.argv[1]]);"
        "assert not {'torch', 'transformers', 'datasets', 'pyarrow', 'openpyxl'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "stories.csv"], check=True, capture_output=True)
