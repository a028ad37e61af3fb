import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit
from tiny_models import ROWS, TEST, need_tagger

import hf_diffnet
from hf_diffnet import DataError, DiffNetForStoryCloze, System, audit, evaluate_model, explain, load_model
from hf_diffnet.data.writing import write_rows
from hf_diffnet.systems import base


class Longest(System):
    def logits(self, examples):
        return [[len(ending) for ending in example["endings"]] for example in examples]


CALLS = [Longest().score, lambda rows: list(Longest().predict(rows)), lambda rows: list(Longest().stream(rows))]


@pytest.mark.parametrize("call", CALLS)
def test_every_form_of_the_same_rows_gives_the_same_result(call, tmp_path):
    write_rows(tmp_path / "rows.csv", TEST)
    frames = [pd.DataFrame(TEST), pd.read_csv(tmp_path / "rows.csv", dtype={"id": str})]
    forms = ["sample:test", tmp_path / "rows.csv", iter(TEST), datasets.Dataset.from_list(TEST), *frames]
    assert len(expected := call(TEST)) == 40
    assert [call(form) for form in (*forms, frames[1].to_dict("records"))] == [expected] * 7
    assert call(TEST[0]) == expected[:1] and call([]) == []


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"story": "He ran.", "endings": "He won."}, "one ending only"),
        ({"story": "He ran.", "endings": ["He won.", " "]}, "ending 2 of 2 is empty"),
        ({"story": "He ran.", "endings": ["He won.", ["He sat."]]}, "expected text"),
        ({"story": "He ran."}, "no column holds the endings"),
        ({"story": None, "endings": None}, "no endings"),
        ("He ran.", "expected a dict"),
    ],
)
def test_a_bad_row_is_named(call, row, message):
    with pytest.raises(DataError, match=f"row 2.*{message}"):
        call([ROWS[0], row])


def test_a_programs_own_keys_and_an_empty_story_are_no_fault():
    extra = {"answer": 1, "context": "x", "options": {}}
    rows = [{"story": story, "endings": ("a", "bb"), **extra} for story in ("", [], "He ran.")]
    assert [found["ending"] for found in Longest().predict(rows)] == ["bb"] * 3


def test_an_endless_stream_is_answered_and_its_first_bad_row_is_raised(monkeypatch):
    monkeypatch.setattr(base, "CHUNK_ROWS", 2)
    answers = Longest().predict({"story": "A.", "endings": ["b", "c" * (n != 4)]} for n in count())
    assert len(list(islice(answers, 4))) == 4
    with pytest.raises(DataError, match="row 5"):
        next(answers)


def test_every_call_says_which_row_was_cut(tiny):
    system, long = load_model([tiny.trained(), tiny.trained()]), {**TEST[0], "story": TEST[0]["story"] * 30}
    assert [found["cut"] for found in system.predict([long, TEST[1]])] == [True, False]
    assert [system.rank(row["story"], row["endings"])[0]["cut"] for row in (long, TEST[1])] == [True, False]
    with pytest.warns(UserWarning, match="1 of 2 rows"):
        system.score([long, TEST[1]])
    with pytest.warns(UserWarning, match="was too long"):
        next(system.stream([long]))
    with pytest.warns(UserWarning, match="1 of 2 rows"):
        assert evaluate_model(system, [long, TEST[1]])["rows_cut"] == 1


def test_rank_gives_the_text_as_it_came_with_a_blank_one_last_whatever_the_story_starts_with():
    ranked = Longest().rank('["Go," he said.', (text for text in [" a\n", " ", "**bb** "]))
    assert [(found["index"], found["ending"]) for found in ranked] == [(2, "**bb** "), (0, " a\n"), (1, " ")]


@pytest.mark.parametrize("table", [datasets.Dataset.from_dict, pd.DataFrame])
def test_rank_takes_a_tables_column(table):
    assert [found["index"] for found in Longest().rank("He ran.", table({"text": ["a", "bb"]})["text"])] == [1, 0]


class LongestAlone(System):
    fit_line = (1.0, 0.0)

    def logits(self, examples):
        return [[len(text) - len(" ".join(row["story"])) for text in row["endings"]] for row in examples]


@pytest.mark.parametrize("form", [list, iter, np.array, lambda pairs: pd.DataFrame(pairs).values])
def test_pairs_get_their_fits_in_their_order_and_a_blank_text_gets_0(form, monkeypatch):
    monkeypatch.setattr("hf_diffnet.data.limits.ENDINGS", 2)
    pairs = [("a", "bb"), ("ccc", "d"), ("a", " "), ("a", "e"), ("", "f"), ("a", "bb")]
    found = LongestAlone().score_pairs(form(pairs))
    assert found == pytest.approx(expit([1, -2, -np.inf, 0, 1, 1])) and LongestAlone().score_pairs([]).shape == (0,)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: LongestAlone().score_pairs(("ab", "cd")), "Pair 1: it is 'ab'"),
        (lambda: LongestAlone().score_pairs([("a", "b"), ("a", None)]), "Pair 2: .* must be text"),
        (lambda: LongestAlone().score_pairs([("a", "b", "c")]), "must be a story and a text"),
        (lambda: Longest().score_pairs([("a", "b")]), "has no fit"),
        (lambda: list(LongestAlone().predict([("a", "b")])), "call score_pairs"),
        (lambda: Longest().save_pretrained("nowhere"), "is no transformers model"),
    ],
)
def test_what_a_system_cannot_do_with_pairs_or_save_is_refused(call, message):
    with pytest.raises(hf_diffnet.DiffNetError, match=message):
        call()


@pytest.mark.parametrize(
    ("candidates", "message"), [("ab", "a list of texts"), (["a", None], "Candidate 2"), ([], "no endings")]
)
def test_rank_refuses_what_are_no_candidates(candidates, message):
    with pytest.raises(DataError, match=message):
        Longest().rank("He ran.", candidates)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["transformer", "ranker", "bilstm", "lm", "onnx", "causal", "nli"])
def test_one_model_gives_the_same_answers_from_many_threads(tiny, kind):
    import torch

    stock = {"causal": ("gpt2",), "nli": ("albert", True)}
    system = load_model(tiny.encoder(*stock[kind]) if kind in stock else tiny.trained(kind))
    parts, threads = [TEST[at : at + 12] for at in range(16)], torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        with ThreadPoolExecutor(8) as pool:
            together = list(pool.map(system.score, parts))
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(torch.get_num_threads).result() == 2
    finally:
        torch.set_num_threads(threads)
    torch.testing.assert_close(together, list(map(system.score, parts)), atol=1e-4, rtol=0)


@pytest.mark.slow
def test_a_model_in_the_middle_of_training_is_scored_as_its_folder_and_left_training(tiny):
    need_tagger()
    model = DiffNetForStoryCloze.from_pretrained(tiny.trained()).train()
    model.head.eval()
    modes = [module.training for module in model.modules()]
    for use in (
        lambda given: evaluate_model(given, TEST) | {"seen_in_training": None},  # unknown, once it is in training
        lambda given: explain(given, pd.DataFrame(TEST[:2])).to_dict(),
        lambda given: audit(TEST[:12], model=given, model_name="mine").to_dict(),
    ):
        assert use(model) == use(tiny.trained())
    assert [module.training for module in model.modules()] == modes
    with pytest.raises(hf_diffnet.ModelError, match="A Linear is no model"):
        load_model(torch.nn.Linear(1, 1))


@pytest.mark.slow
def test_a_type_checker_sees_the_type_of_every_export(tmp_path):
    lines = [f"from hf_diffnet import {name}\nreveal_type({name})" for name in hf_diffnet.__all__]
    (tmp_path / "user.py").write_text("\n".join([*lines, "from hf_diffnet import misspelt"]))
    command = [sys.executable, "-m", "mypy", tmp_path / "user.py"]
    output = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True).stdout
    assert output.count("Revealed type") == len(lines) and 'is "Any"' not in output
    assert output.count("error:") == 1 and "misspelt" in output


def test_importing_the_package_and_transformers_loads_no_torch():
    code = "import sys, hf_diffnet, transformers; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
