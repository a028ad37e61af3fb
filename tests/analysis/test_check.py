import io
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_diffnet import DataError, ModelError, System, check
from hf_diffnet.analysis import checking

FACT, SLIP, JUNK = "Ivo had sold the <b>boat</b>.", "Ivo rowed the boat home.", "Click here to subscribe."
ECHO = "The old bell rang twice across the grey bay."
FILLER = [f"Day {n} had {n + 1} storms." for n in range(120)]


class Reader(System):
    """It knows one conflict, if it is shown the fact, and one misfit."""

    fit_line = (1, 0)

    def judge(self, examples):
        return [self._one(row["story"], *row["endings"]) for row in examples]

    def _one(self, story, text):
        if SLIP in text and FACT in story:
            return self.prediction([-3], conflicts=[{"text": SLIP, "earlier": FACT, "probability": 0.9}])
        return self.prediction([-9 if JUNK in text else 4])


def found(*sentences):
    report = check(" ".join(sentences), Reader())
    return [(one["kind"], one["text"], one["earlier"] and one["earlier"]["text"]) for one in report.findings]


@given(st.integers(0, 120), st.integers(0, 8))
def test_each_fault_is_found_in_its_own_sentence_however_far_back_its_source_is(between, after):
    assert found(FACT, *FILLER[:between], SLIP, *FILLER[:after]) == [("conflict", SLIP, FACT)]
    assert found(ECHO, *FILLER[:between], ECHO.upper()) == [("repeat", ECHO.upper(), ECHO)]
    assert found(FACT, *FILLER[:between], JUNK, *FILLER[between : between + after]) == [("misfit", JUNK, None)]


@pytest.mark.parametrize(
    ("between", "in_story", "alone", "expected"),
    [(99, 0.4, 0.9, 0.69), (99, 0.9, 0.4, 0.69), (99, 0.9, 0.2, None), (99, 0.2, 0.9, None), (1, 0.4, 0.4, None)]
    + [(1, 0.7, 0.2, 0.65)],
)
def test_a_conflict_must_hold_in_its_story_and_between_its_two_sentences_alone(between, in_story, alone, expected):
    class Unsure(Reader):
        def _one(self, story, text):
            conflict = {"text": SLIP, "earlier": FACT, "probability": alone if story == [FACT] else in_story}
            return self.prediction([0], conflicts=[conflict if SLIP in text else None])

    findings = check(" ".join([FACT, *FILLER[:between], SLIP]), Unsure()).findings
    assert [round(one["probability"], 2) for one in findings] == [expected] * bool(expected)
    assert (Unsure().rank([FACT, "Hm."], [SLIP])[0]["conflict"] is None) == (in_story < 0.5)


def test_a_new_scene_need_not_follow_on_but_must_keep_to_the_facts():
    assert check(f"{FACT}\n\n* * *\n\n{JUNK}", Reader()).to_dict() == {"score": 1.0, "findings": []}
    assert found(FACT, "\n\n# Two\n\n", SLIP) == [("conflict", SLIP, FACT)]


def test_every_sentence_but_the_first_is_judged_once_and_a_row_does_not_grow_with_the_story():
    rows = checking.Checking(" ".join(FILLER * 5)).rows
    assert " ".join(row["endings"][0] for row in rows) == " ".join((FILLER * 5)[1:])
    assert max(len(" ".join(row["story"]).split()) for row in rows) <= checking.RECENT + checking.RECALLED


def test_what_cannot_be_checked_is_refused():
    with pytest.raises(DataError, match="two or more sentences, and the story has 1"):
        check("# One\n\nHe ran.", Reader())
    with pytest.raises(ModelError, match="has a fit"):
        check("He ran. He fell.", lambda story, endings: [0] * len(endings))


def test_the_page_has_the_whole_story_as_text_and_links_a_finding_to_its_source():
    page = check(f"# One\n{FACT}\n{FILLER[0]} {SLIP}", Reader()).to_html()
    marks = dict(re.findall(r'<mark id="(.*?)".*?>(.*?)</mark>', page))
    assert [marks[name] for name in re.findall('href="#(.*?)"', page)[:2]] == [
        SLIP,
        "Ivo had sold the &lt;b&gt;boat&lt;/b&gt;.",
    ]
    assert "<b>" not in page and "# One<br>" in page and FILLER[0] in page


def test_the_command_reads_like_a_linter_and_can_gate(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("hf_diffnet.cli.check.load", lambda *_: Reader())
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.md").write_text(f"# One\n\n{FACT}\n\nIvo rowed the\nboat home.\n", "utf-16", newline="\r\n")
    (tmp_path / "b.html").write_text("He ran. He fell.")
    status, out, _ = cli("check", "a.md", "--fail-on", "repeat,misfit")
    assert (status, out.splitlines()[:2]) == (
        0,
        [f"a.md:5: conflict (91%): {SLIP}", f"    It contradicts a.md:3: {FACT}"],
    )
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(b"He ran. He fell."))))
    status, out, _ = cli("check", "a.md", "-", "--json", "--fail-on", "any", "--output", "both.html")
    assert status == 1 and [len(json.loads(line)["findings"]) for line in out.splitlines()] == [1, 0]
    assert (tmp_path / "both.html").read_text().count("<article>") == 2
    assert cli("check", "b.html", "--output", "b.html")[0] == cli("check", "a.md", "--fail-on", "typo")[0] == 2
    assert (tmp_path / "b.html").read_text() == "He ran. He fell."


def test_the_default_model_checks_a_story(builtin):
    assert 0 < check(" ".join(FILLER[:30])).score < 1
