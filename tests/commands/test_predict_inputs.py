"""`predict` reads no answers, and never replaces its input."""

import io
import json
import sys

import pytest

from hf_diffnet import loading
from hf_diffnet.errors import DataError
from hf_diffnet.systems.base import System

CSV = "story,ending1,ending2,{}\nMo ran.,No.,He won.,{}\n"


class Longest(System):
    def logits(self, examples):
        return [[len(ending) for ending in example["endings"]] for example in examples]


@pytest.fixture(autouse=True)
def longest(monkeypatch):
    monkeypatch.setattr(loading, "load_model", lambda *_, **__: Longest())


@pytest.mark.parametrize(
    "text",
    [
        CSV.format("label", "7"),
        CSV.format("label", "maybe"),
        CSV.format("answer", "1"),
        CSV.format("answer,gold", "A,B"),
        '{"story": "Mo ran.", "endings": ["No.", "He won."], "label": [0, 1]}\n',
        '{"input": "Mo ran.", "target_scores": {"No.": 1, "He won.": 1}}\n',
    ],
)
def test_a_bad_answer_stops_no_prediction(cli, tmp_path, monkeypatch, text):
    (path := tmp_path / "rows").write_text(text)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    for data in (path, "-"):
        assert json.loads(cli("predict", "--data", data, "--json")[1])["ending"] == "He won."
    assert [row["label"] for row in Longest().predict(path)] == [1] and len(Longest().score(path)) == 1
    with pytest.raises(DataError):
        list(Longest().stream(path))  # which hands the answer on


def test_the_file_on_standard_input_is_not_replaced(cli, tmp_path, monkeypatch):
    (path := tmp_path / "s.csv").write_text(text := CSV.format("label", "1"))
    with open(path) as file:
        monkeypatch.setattr(sys, "stdin", file)
        status, _, error = cli("predict", "--data", "-", "--output", path)
        assert (status, path.read_text()) == (2, text) and "is an input" in error
        assert cli("predict", "--data", "-", "--output", tmp_path / "other.csv")[0] == 0
