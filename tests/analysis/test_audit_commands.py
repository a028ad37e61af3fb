import json

import pytest
from audit_fakes import SharedWords, plant, random_rows, use_fake_tagger

from hf_diffnet.cli.main import main


@pytest.fixture(autouse=True)
def fake_tagger(monkeypatch):
    yield from use_fake_tagger(monkeypatch)


@pytest.fixture(autouse=True)
def loaded(monkeypatch, tmp_path):
    """The names of the models that a command asked for."""
    names = []
    monkeypatch.chdir(tmp_path)
    for module in ("audit", "explanation"):
        monkeypatch.setattr(
            f"hf_diffnet.analysis.{module}.load_model", lambda name: names.append(name) or SharedWords()
        )
    return names


def write(path, rows):
    path.write_text("".join(json.dumps(one) + "\n" for one in rows))
    return rows


def test_audit_prints_json_and_writes_the_page_and_the_hard_rows(tmp_path, capsys, loaded):
    rows = write(tmp_path / "rows.jsonl", plant(random_rows(80), "zest", every=2))
    write(tmp_path / "train.jsonl", rows[:1] + plant(random_rows(30, seed=1), "zest"))
    write(tmp_path / "more.jsonl", rows[1:3])
    command = "audit --data rows.jsonl --train train.jsonl --model mine --json --output a.html --hard-rows hard.jsonl"
    assert main([*command.split(), "--train", "more.jsonl"]) == 0
    findings = json.loads(capsys.readouterr().out)
    assert (findings["overlap"], loaded) == (3, ["mine"])
    assert "The model mine gets" in (tmp_path / "a.html").read_text()
    hard = [json.loads(line) for line in (tmp_path / "hard.jsonl").read_text().splitlines()]
    assert hard == [one for one in rows if one["id"] in findings["hard_rows"]["ids"]]


def test_no_hard_rows_is_an_error_after_the_report(tmp_path, capsys):
    write(tmp_path / "rows.jsonl", plant(random_rows(20), "zest"))
    assert main(["audit", "--data", "rows.jsonl", "--hard-rows", "hard.jsonl"]) == 2
    printed = capsys.readouterr()
    assert printed.out.startswith("2 findings in 20 rows: answers can be guessed.")
    assert "hard.jsonl was not written" in printed.err
    assert not (tmp_path / "hard.jsonl").exists()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("audit --data rows.jsonl --model m --hard-rows ./rows.jsonl", "is an input"),
        ("audit --data sample:test --train rows.jsonl --model m --output rows.jsonl", "is an input"),
        ("audit --data sample:test --train rows.jsonl --train sample:train --output rows.jsonl", "is an input"),
        ("audit --data rows.jsonl --model m --output x.json --hard-rows x.json", "Two outputs"),
        ("audit --data rows.jsonl --model m --hard-rows hard.txt", "must be one of"),
        ("audit --data rows.jsonl --model m --output .", "is a folder"),
        ("audit --data rows.jsonl --model m --output rep.md", "must end in .html"),
        ("compare a b --data rows.jsonl --output rep.json", "must end in .html"),
        ("explain --data rows.jsonl --output rep.txt", "must end in .html"),
        ("audit --data rows.jsonl --model m --shuffle rows.jsonl", "is an input"),
        ("audit --data rows.jsonl --model m --fail-on postion", "doesn't know 'postion'"),
        ("audit --data rows.jsonl --model m --fail-on overlap", "without --train"),
        ("audit --data rows.jsonl --id-column qid", "has no column 'qid'"),
        ("audit --data rows.jsonl --id-column story", "a text or a whole number"),
        ("audit --data rows.jsonl --model m --seed -1", "0 or more"),
        ("explain --data rows.jsonl --output rows.jsonl", "is an input"),
        ("explain . --data sample:test --output rows.jsonl", "is an input"),
        ("explain --data rows.jsonl --first 0", "1 or more"),
        ("explain --data sample:train", "--first N"),
    ],
)
def test_a_mistake_is_refused_before_any_work(tmp_path, capsys, loaded, command, message):
    write(tmp_path / "rows.jsonl", random_rows(10))
    before = (tmp_path / "rows.jsonl").read_bytes()
    assert main(command.split()) == 2
    assert message in capsys.readouterr().err
    assert (loaded, (tmp_path / "rows.jsonl").read_bytes()) == ([], before)


@pytest.mark.parametrize(
    ("words", "status"),
    [
        ("--data first.jsonl", 0),
        ("--data first.jsonl --fail-on any", 1),
        ("--data first.jsonl --fail-on same_row,position", 1),
        ("--data first.jsonl --fail-on same_row", 0),
        ("--data rows.jsonl --fail-on any", 0),
        ("--data rows.jsonl --train rows.jsonl --fail-on overlap", 1),
        ("--data missing.jsonl --fail-on any", 2),
    ],
)
def test_fail_on_gives_status_1_for_such_a_finding_and_2_stays_for_errors(tmp_path, words, status):
    write(tmp_path / "first.jsonl", [one | {"label": 0} for one in write(tmp_path / "rows.jsonl", random_rows(30))])
    assert main(["audit", *words.split()]) == status


def test_explain_takes_a_typed_story_and_the_default_model(tmp_path, capsys, loaded):
    story = ["--story", "It was late. Tom found a bed.", "--ending", "We sang.", "--ending", "Tom slept."]
    assert main(["explain", *story, "--output", "why.html"]) == 0
    assert "picks ending 2, with 73.1%" in capsys.readouterr().out
    assert "Sentence 2 moves it most." in (tmp_path / "why.html").read_text()
    assert loaded == [None]


def test_explain_takes_the_first_rows_of_a_large_file(capsys):
    assert main(["explain", "mine", "--data", "sample:train", "--first", "2", "--json"]) == 0
    stories = json.loads(capsys.readouterr().out)["stories"]
    assert [story["id"] for story in stories] == ["sample-train-001", "sample-train-002"]


def test_a_kind_that_could_never_fail_is_refused_beside_any_too(cli):
    status, _, error = cli("audit", "--data", "sample:test", "--fail-on", "any,overlap")
    assert status == 2 and "could never fail without --train" in error
