"""Standard input, readers that leave early, and what `predict` does with a fit."""

import gzip
import io
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas
import pytest

from hf_diffnet import loading
from hf_diffnet.systems.base import System

ROWS = [{"id": f"r{n}", "story": ["Mo ran."], "endings": ["No.", "He won."][::step]} for n, step in enumerate([1, -1])]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)


class Longest(System):
    def logits(self, examples):
        return [[len(ending) - 5 for ending in example["endings"]] for example in examples]


class Fitting(Longest):
    fit_line = (1, 0)  # "No." fits with 1 / (1 + e^2) = 0.12, and "He won." with 0.88


@pytest.fixture
def run(cli, monkeypatch):
    def with_system(system, *words, stdin=b""):
        monkeypatch.setattr(loading, "load_model", lambda *_, **__: system)
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        return cli(*words)

    return with_system


def start(*words):
    code = (
        f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r}); from {Path(__file__).stem} import *;"
        "from hf_diffnet.cli.main import main; loading.load_model = lambda *_, **__: Longest(); sys.exit(main())"
    )
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen([sys.executable, "-c", code, *map(str, words)], text=True, **pipes)


def test_each_line_is_answered_before_the_next_is_sent_and_a_bad_one_ends_the_run(monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    with ThreadPoolExecutor(1) as reader, start("predict", "--data", "-", "--json") as process:
        try:
            for row, label in zip(ROWS, [1, 0], strict=True):
                print(json.dumps(row), file=process.stdin, flush=True)
                answer = json.loads(reader.submit(process.stdout.readline).result(timeout=120))
                assert (answer["id"], answer["label"]) == (row["id"], label)
            print('\n{"story": oops}', file=process.stdin, flush=True)
            assert process.wait(60) == 2 and "standard input, line 4: broken JSON" in process.stderr.read()
        finally:
            process.kill()


def test_the_output_file_is_whole_when_the_reader_leaves(tmp_path):
    (tmp_path / "rows.jsonl").write_text(LINES * 1000)
    with start("predict", "--data", tmp_path / "rows.jsonl", "--json", "--output", tmp_path / "out.jsonl") as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.wait(120) == 0
    assert [json.loads(line)["label"] for line in (tmp_path / "out.jsonl").read_text().splitlines()] == [1, 0] * 1000


FORMATS = {
    "lines": b"\xef\xbb\xbf\r\n" + LINES.replace("\n", "\r\n").encode(),
    "gzip": gzip.compress(LINES.encode()),
    "utf-16": LINES.encode("utf-16"),
    "wrapped": json.dumps({"data": ROWS}).encode(),
    "indented": json.dumps(ROWS, indent=2).encode(),
    "csv": pandas.DataFrame(ROWS).to_csv(index=False).encode(),
    "parquet": pandas.DataFrame(ROWS).to_parquet(),
}


@pytest.mark.parametrize("form", FORMATS)
def test_standard_input_may_have_any_format(run, form):
    shown = run(Longest(), "data", "show", "-", "--json", stdin=FORMATS[form])[1]
    assert [json.loads(line) for line in shown.splitlines()] == [row | {"label": -1} for row in ROWS]
    answers = run(Longest(), "predict", "--data", "-", stdin=FORMATS[form])[1]
    assert answers == "r0  [1]  98.2%  He won.\nr1  [0]  98.2%  He won.\n"


@pytest.mark.parametrize(
    ("stdin", "answers", "message"),
    [
        (b"", 0, "standard input is empty"),
        (LINES.encode() + b'{"story": "\xe9"}', 2, "standard input, line 3: the text isn't UTF-8"),
        (LINES.encode() + b'{"story": "A.", "endings": ["B."]}', 2, "line 3, column 'endings': one ending only"),
        (b"story,ending1,ending2\ns,a,b\ns,a,\n", 0, "standard input, row 3"),
    ],
)
def test_a_fault_on_standard_input_has_its_place(run, stdin, answers, message):
    status, out, error = run(Longest(), "predict", "--data", "-", stdin=stdin)
    assert (status, len(out.splitlines())) == (2, answers) and message in error


def test_each_line_that_is_cut_is_marked(run):
    class Cutting(Longest):
        def judge(self, examples):
            return [self.prediction(row, cut=True) for row in self.logits(examples)]

    assert run(Cutting(), "predict", "--data", "-", stdin=LINES.encode())[1].count("(cut)") == 2


def test_explain_reads_standard_input(run, monkeypatch):
    monkeypatch.setattr("hf_diffnet.analysis.explanation.load_model", lambda *_, **__: Longest())
    out = run(Longest(), "explain", "--data", "-", "--json", stdin=LINES.encode())[1]
    assert [story["id"] for story in json.loads(out)["stories"]] == ["r0", "r1"]


def test_the_text_shows_fits_only_for_a_system_that_has_them(run):
    story = ["predict", "--story", "Mo ran.", "--ending", "No.", "--ending", "He won."]
    assert run(Longest(), *story, "--min-fit", 0.9)[1] == "    1.8%  No.\n*  98.2%  He won.\n"
    fits = "    1.8%  fit 0.12  No.\n*  98.2%  fit 0.88  He won.\n"
    assert run(Fitting(), *story)[1] == fits
    assert run(Fitting(), *story, "--min-fit", 0.9)[1] == fits + "None fits: every fit is under 0.9.\n"
    out = run(Fitting(), "predict", "--data", "-", "--min-fit", 0.9, stdin=LINES.encode())[1]
    assert out.splitlines()[0] == "r0  [1]  98.2%  fit 0.12 0.88  He won. (none fits)"
    assert "--min-fit must be from 0 to 1" in run(Fitting(), *story, "--min-fit", "nan")[2]


def test_one_ending_is_enough_only_with_a_fit(run, tmp_path):
    (tmp_path / "rows.jsonl").write_text(LINES * 300 + '{"story": "Mo ran.", "endings": ["No."]}')
    for words, message in (
        (["--data", tmp_path / "rows.jsonl"], "line 601, column 'endings': one ending only"),
        (["--story", "Mo ran.", "--ending", "No."], "two or more --ending"),
    ):
        last = json.loads(run(Fitting(), "predict", *words, "--json")[1].splitlines()[-1])
        assert (last["scores"], last["fit"], last["none_fits"]) == ([1], [pytest.approx(0.1192, abs=1e-4)], True)
        status, out, error = run(Longest(), "predict", *words, "--json")
        assert (status, out) == (2, "") and message in error


@pytest.mark.parametrize(("system", "none_fits"), [(Longest(), None), (Fitting(), False)])
def test_parquet_holds_the_fit_or_its_absence(run, tmp_path, monkeypatch, system, none_fits):
    monkeypatch.setattr("hf_diffnet.data.writing.ROW_GROUP", 1)
    assert run(system, "predict", "--data", "-", "--output", tmp_path / "out.parquet", stdin=LINES.encode())[0] == 0
    written = pandas.read_parquet(tmp_path / "out.parquet")
    assert list(written["none_fits"]) == [none_fits] * 2 and list(written["fit"].isna()) == [none_fits is None] * 2
