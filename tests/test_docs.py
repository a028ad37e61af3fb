"""The manual's examples run, and its links lead somewhere. CONTRIBUTING.md says how to mark a block that can't run."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
import yaml
from tiny_models import TEST, TRAIN, logged, need_tagger, write_official

from hf_diffnet import recipes
from hf_diffnet.cli.main import build_parser
from hf_diffnet.data.writing import write_rows

ROOT = Path(__file__).parents[1]
PAGES = sorted(
    path.relative_to(ROOT).as_posix()
    for pattern in ("*.md", "docs/**/*.md", "results/*.md", "hf_diffnet/**/README.md")
    for path in ROOT.glob(pattern)
)
FENCE = re.compile(r"^(?: *<!-- not run: (\w.*?) -->\n+)?( *)```(\w*)\n(.*?)^\2```$", re.MULTILINE | re.DOTALL)
SHELLS = ("sh", "bash", "shell", "console")
# Any other program might install, download or overwrite something.
PROGRAMS = {"hf-diffnet", "cat", "echo", "head", "printf"}
LINE = re.compile(r"""(?:#.*|'[^']*'|"(?:\\.|[^"])*"|.)+""")  # a quotation may go on over several lines
OPERATORS = re.compile(r"[|&;<>]+")


class Block(NamedTuple):
    place: str
    is_python: bool
    code: str
    reason: str | None


def blocks(text, page="page"):
    for found in FENCE.finditer(text):
        reason, indent, language, code = found.groups()
        code = re.sub(f"(?m)^{indent}", "", code).replace("\\\n", " " if language != "python" else "\\\n")
        if language == "console":
            code = "\n".join(re.findall(r"(?m)^\$ (.*)", code))
        if language in ("python", *SHELLS) or (not language and re.search(r"(?m)(^|\| )hf-diffnet ", code)):
            line = text.count("\n", 0, found.start(4))
            yield Block(f"{page}:{line}", language == "python", code, reason)


def blocks_of(page):
    return list(blocks((ROOT / page).read_text(encoding="utf-8"), page))


def commands(line):
    """The words of each program in a line, without the files that it is redirected to."""
    words = shlex.shlex(line, posix=True, punctuation_chars="|&;<>")
    words.whitespace_split = True
    found = [[]]
    for word in words:
        if not OPERATORS.fullmatch(word):
            found[-1].append(word)
        elif word[0] in "<>":
            next(words)
        else:
            found.append([])
    return [command for command in found if command]


@pytest.fixture
def readers_folder(tiny, builtin, hub, tmp_path, monkeypatch):
    """What the pages take a reader to have. A folder named like a Hub id is loaded in place of that model."""
    need_tagger()
    for name in (f"cross-encoder/nli-deberta-v3-{size}" for size in ("xsmall", "base", "large")):
        shutil.copytree(tiny.encoder("deberta-v2", nli=True), tmp_path / name)
    shutil.copytree(tiny.encoder("gpt2"), tmp_path / "openai-community/gpt2")
    for name in ("out/demo", "my-model"):
        shutil.copytree(tiny.trained(), tmp_path / name)
    (data := tmp_path / "story-cloze").mkdir()
    for season in ("spring2016", "winter2018"):
        write_official(data / f"cloze_test_val__{season}.csv", TRAIN[:24])
        write_official(data / f"cloze_test_test__{season}.csv", TEST[:16], answers=season == "spring2016")
    for split, rows in (("train", TRAIN[:12]), ("eval", TRAIN[12:24])):
        write_official(data / f"spring2016.val.en.tsv.split_20_80_{split}.tsv", rows)
    write_rows(tmp_path / "log.jsonl", [logged(at, row, [-1, -2]) for at, row in enumerate(TEST[:12])])
    write_rows(data / "ROCStories.csv", [{"story": [*row["story"], row["endings"][0]]} for row in TRAIN[24:64]])
    write_rows(tmp_path / "my_train.csv", TRAIN[:24])
    write_rows(tmp_path / "my_test.csv", TEST)
    (tmp_path / "mine.csv").write_text("plot,left,right,pick\nHe ran.,He won.,He sat.,1\n")
    (tmp_path / "full_data.tsv").write_text("a1\tHe ran.\tHe won.\tHe sat.\tHe fell.\tHe flew.\t0\n")
    (tmp_path / "anatomy_test.csv").write_text("He ran.,He won.,He sat.,He fell.,He flew.,A\n")
    write_rows(tmp_path / "stories.jsonl", TEST[:4])
    shortened = shutil.copytree(recipes.RECIPES, tmp_path / "recipes")
    for path in shortened.glob("*.yaml"):
        keys = yaml.safe_load(path.read_text())
        path.write_text(yaml.safe_dump(keys | ({"max_steps": 2} if "epochs" in keys else {})))
    monkeypatch.setattr(recipes, "RECIPES", shortened)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_DIFFNET_DATA", str(data))
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setattr("datasets.config.HF_ENDPOINT", hub.url)


def run_line(line, place, cli):
    found = commands(line)
    for program, *words in found:
        ends = program in PROGRAMS and words[:1] != ["serve"]
        assert ends, f"{place}: a test can't run `{line}`. Put <!-- not run: REASON --> above its block."
    if len(found) == 1 and found[0][0] == "hf-diffnet" and found[0] == shlex.split(line, comments=True):
        status, _, error = cli(*found[0][1:])
    elif found:
        shell = ["bash", "-o", "pipefail", "-c", line]
        done = subprocess.run(shell, capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=300)
        status, error = done.returncode, done.stderr
    assert not found or status == 0, f"{place}: {line}\n{error}"


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if not all(block.reason for block in blocks_of(page))])
def test_a_pages_examples_run_in_their_order(page, readers_folder, cli):
    names = {"__name__": "__main__"}
    for block in (block for block in blocks_of(page) if not block.reason):
        if block.is_python:
            exec(compile(block.code, block.place, "exec"), names)
        else:
            for line in LINE.findall(block.code):
                run_line(line, block.place, cli)


@pytest.mark.parametrize("block", [b for page in PAGES for b in blocks_of(page) if b.reason], ids=lambda b: b.place)
def test_an_example_that_is_not_run_has_the_syntax_the_flags_and_the_targets_of_today(block):
    if block.is_python:
        compile(block.code, block.place, "exec")
        return
    for program, *words in (words for line in LINE.findall(block.code) for words in commands(line)):
        if program == "hf-diffnet":
            build_parser(words[0]).parse_args(words)
        if program == "make":
            assert f"\n{words[0]}:" in (ROOT / "Makefile").read_text()
        assert [word for word in words if word.startswith("scripts/") and not (ROOT / word).exists()] == []


def test_blocks_are_found_with_their_marks_and_without_their_output():
    text = (
        "<!-- not run: slow -->\n```sh\na \\\nb\n```\n\n```console\n$ c\nd\n```\n\n```\nhf-diffnet e\n```\n```\nf\n```"
    )
    found = [(block.code.split(), block.reason) for block in blocks(text)]
    assert found == [(["a", "b"], "slow"), (["c"], None), (["hf-diffnet", "e"], None)]


def test_two_generated_blocks_of_one_name_are_refused(monkeypatch):
    def gaps():
        return "Another table."

    monkeypatch.syspath_prepend(ROOT / "scripts/docs")
    regenerate = runpy.run_path(str(ROOT / "scripts/docs/update_docs.py"))["regenerate"]
    monkeypatch.setattr("speed_tables.BLOCKS", [gaps])
    with pytest.raises(SystemExit, match=r"accuracy_tables\.py and speed_tables\.py both have a block `gaps`"):
        regenerate("<!-- generated: gaps -->\n<!-- end -->")


def prose_of(path):
    return FENCE.sub("", path.read_text(encoding="utf-8"))


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for link in re.findall(r'(?:\]\(|src=")(?!\w+:)([^)"]+)', prose_of(ROOT / page)):
        name, _, anchor = link.partition("#")
        target = (ROOT / page).parent / name if name else ROOT / page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", prose_of(target))
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], link
