"""The manual's examples run and print what it shows, and its links lead somewhere. CONTRIBUTING.md has the marks."""

import ast
import doctest
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from importlib import import_module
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
FENCE = re.compile(
    r"^(?: *<!-- (?:not run: (?P<reason>\w[^\n]*?)|(?P<real>real model)) -->\n+)?"
    r"(?P<indent> *)```(?P<language>\w*)\n(?P<code>.*?)^(?P=indent)```$",
    re.MULTILINE | re.DOTALL,
)
SHELLS = ("sh", "bash", "shell", "console")
# Any other program might install, download or overwrite something.
PROGRAMS = {"hf-diffnet", "cat", "echo", "head", "printf"}
LINE = re.compile(r"""(?:#.*|'[^']*'|"(?:\\.|[^"])*"|.)+""")  # a quotation may go on over several lines
OPERATORS = re.compile(r"[|&;<>]+")


class Step(NamedTuple):
    """A Python block or a shell line, and the output that the page shows for it, if any."""

    code: str
    shown: str = ""


class Block(NamedTuple):
    place: str
    is_python: bool
    steps: list[Step]
    reason: str | None
    needs_real_model: bool


def shell_steps(code, is_console):
    code = code.replace("\\\n", " ")
    if not is_console:
        return [Step(line) for line in LINE.findall(code)]
    before, *parts = re.split(r"(?m)^\$ ", code)
    assert not before, f"A console block starts with `$ `, and this doesn't:\n{code}"
    return [Step(line := LINE.match(part)[0], part[len(line) :].strip()) for part in parts]


def blocks(text, page="page"):
    found = []
    for fence in FENCE.finditer(text):
        language, code = fence["language"], re.sub(f"(?m)^{fence['indent']}", "", fence["code"])
        line = text.count("\n", 0, fence.start("code"))
        place = f"{page}:{line}"
        if language == "output":
            assert found and not found[-1].steps[-1].shown, f"{place}: no example comes before this output."
            found[-1].steps[-1] = found[-1].steps[-1]._replace(shown=code.strip())
        elif language in ("python", *SHELLS) or (not language and re.search(r"(?m)(^|\| )hf-diffnet ", code)):
            steps = [Step(code)] if language == "python" else shell_steps(code, language == "console")
            found.append(Block(place, language == "python", steps, fence["reason"], bool(fence["real"])))
    return found


def is_shown(printed, shown):
    """`...` matches anything, and a decimal may be off by one in its last digit, as processors round differently."""
    pattern, decimals = "", []
    for part in re.split(r"(\s*\.\.\.\s*|\s+|-?\d+\.\d+)", shown.strip()):
        if re.fullmatch(r"-?\d+\.\d+", part):
            pattern += r"(-?\d+\.\d+(?:e-\d+)?)"
            decimals.append(part)
        else:
            pattern += ".*?" if part.strip() == "..." else r"\s+" if part.isspace() else re.escape(part)
    found = re.fullmatch(pattern, printed.strip(), re.DOTALL)
    return bool(found) and all(
        abs(float(own) - float(text)) < 1.001 * 10 ** -len(text.partition(".")[2])
        for own, text in zip(found.groups(), decimals, strict=True)
    )


def blocks_of(page):
    return blocks((ROOT / page).read_text(encoding="utf-8"), page)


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
    (tmp_path / "my_book.txt").write_text("\n\n".join(" ".join(row["story"]) for row in TRAIN[:12]))
    (tmp_path / "prose").mkdir()
    shutil.copy(tmp_path / "my_book.txt", tmp_path / "prose")
    picks = [{"prompt": row["story"][0], "chosen": row["story"][1], "rejected": "No."} for row in TRAIN[:12]]
    write_rows(tmp_path / "picks.jsonl", picks)
    shortened = shutil.copytree(recipes.RECIPES, tmp_path / "recipes")
    for path in shortened.glob("*.yaml"):
        keys = yaml.safe_load(path.read_text())
        keys.pop("written_lessons", None)
        path.write_text(yaml.safe_dump(keys | ({"max_steps": 2} if "epochs" in keys else {})))
    monkeypatch.setattr(recipes, "RECIPES", shortened)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_DIFFNET_DATA", str(data))
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setattr("datasets.config.HF_ENDPOINT", hub.url)


def run_line(step, place, cli):
    """What the line prints. Where the page shows an error, the line must fail, and its message counts."""
    line, found, fails = step.code, commands(step.code), step.shown.startswith("Error:")
    for program, *words in found:
        ends = program in PROGRAMS and words[:1] != ["serve"]
        assert ends, f"{place}: a test can't run `{line}`. Put <!-- not run: REASON --> above its block."
    if len(found) == 1 and found[0][0] == "hf-diffnet" and found[0] == shlex.split(line, comments=True):
        status, output, error = cli(*found[0][1:])
    else:
        shell = ["bash", "-o", "pipefail", "-c", line]
        done = subprocess.run(shell, capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=300)
        status, output, error = done.returncode, done.stdout, done.stderr
    assert status == (2 if fails else 0), f"{place}: {line}\n{error}"
    return error if fails else output


@pytest.fixture
def run_blocks(cli, capsys):
    """Runs blocks in order. The output of one that needs the real model is compared only if it has that."""

    def run(chosen, with_real_model=False):
        names = {"__name__": "__main__"}
        for block, step in [(one, own) for one in chosen for own in one.steps]:
            if block.is_python:
                capsys.readouterr()
                exec(compile(step.code, block.place, "exec"), names)
                printed = capsys.readouterr().out
            else:
                printed = run_line(step, block.place, cli)
            if step.shown and block.needs_real_model == with_real_model:
                assert is_shown(printed, step.shown), f"{block.place} shows:\n{step.shown}\nIt printed:\n{printed}"

    return run


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if not all(block.reason for block in blocks_of(page))])
def test_a_pages_examples_run_in_their_order_and_print_what_it_shows(page, readers_folder, run_blocks):
    run_blocks([block for block in blocks_of(page) if not (block.reason or block.needs_real_model)])


@pytest.mark.hub_model
@pytest.mark.parametrize("page", [page for page in PAGES if any(block.needs_real_model for block in blocks_of(page))])
def test_the_real_ranker_prints_what_a_page_shows(page, empty_folder, run_blocks):
    run_blocks([block for block in blocks_of(page) if block.needs_real_model], with_real_model=True)


@pytest.mark.parametrize("block", [b for page in PAGES for b in blocks_of(page) if b.reason], ids=lambda b: b.place)
def test_an_example_that_is_not_run_has_the_syntax_the_flags_and_the_targets_of_today(block):
    assert not any(step.shown for step in block.steps), "Output can be shown only for an example that is run."
    if block.is_python:
        compile(block.steps[0].code, block.place, "exec")
        return
    for program, *words in (words for step in block.steps for words in commands(step.code)):
        if program == "hf-diffnet":
            build_parser(words[0]).parse_args(words)
        if program == "make":
            assert f"\n{words[0]}:" in (ROOT / "Makefile").read_text()
        assert [word for word in words if word.startswith("scripts/") and not (ROOT / word).exists()] == []


def docstrings_with_examples():
    for path in sorted((ROOT / "hf_diffnet").rglob("*.py")):
        module = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            text = isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node)
            if code := "".join(example.source for example in doctest.DocTestParser().get_examples(text or "")):
                is_real = any(sign in code for sign in ("load_model()", "builtin:ranker", "RANKER_PATH"))
                marks = [pytest.mark.hub_model if is_real else pytest.mark.slow]
                folder = "empty_folder" if is_real else "readers_folder"
                yield pytest.param(module, text, folder, marks=marks, id=f"{module}:{getattr(node, 'name', '')}")


class Checker(doctest.OutputChecker):
    def check_output(self, want, got, optionflags):
        return is_shown(got, want.replace(doctest.BLANKLINE_MARKER, ""))


def doctest_failures(text, names):
    report = []
    examples = doctest.DocTestParser().get_doctest(text, dict(names), "docstring", None, 0)
    doctest.DocTestRunner(Checker(), verbose=False).run(examples, out=report.append)
    return "".join(report)


@pytest.mark.parametrize(("module", "text", "folder"), list(docstrings_with_examples()))
def test_a_docstrings_examples_print_what_it_shows(module, text, folder, request):
    request.getfixturevalue(folder)
    failures = doctest_failures(text, vars(import_module(module)))
    assert not failures, failures


def test_blocks_are_found_with_their_marks_and_their_output():
    text = (
        "<!-- not run: slow -->\n```sh\na\\\nb\n```\n\n```console\n$ c 'd\ne'\nf\n$ g\n```\n\n```\nhf-diffnet h\n```\n"
        "```\ni\n```\n<!-- real model -->\n```python\nj\n```\n\nThat prints:\n\n```output\nk\n```"
    )
    assert [(block.steps, block.reason, block.needs_real_model) for block in blocks(text)] == [
        ([("a b", "")], "slow", False),
        ([("c 'd\ne'", "f"), ("g", "")], None, False),
        ([("hf-diffnet h", "")], None, False),
        ([("j\n", "k")], None, True),
    ]


@pytest.mark.parametrize(
    ("shown", "agrees"),
    [
        ("fit 0.98 of 12: She won.", True),
        ("fit 0.99 of 12:\n  She ...", True),
        ("fit 0.97 of 12: She won.", False),
        ("fit -0.98 of 12: She won.", False),
        ("fit 0.98 of 13: She won.", False),
        ("fit 0.98 ... He won.", False),
        ("fit 0.98 of 12:", False),
    ],
)
def test_shown_output_may_differ_only_in_spacing_rounding_and_marked_gaps(shown, agrees):
    assert is_shown("fit 0.9825  of 12: She won.\n", shown) == agrees
    assert bool(doctest_failures(f">>> print('fit 0.9825  of 12: She won.')\n{shown}", {})) != agrees


@pytest.mark.parametrize("mark", ["", "<!-- real model -->\n"])
@pytest.mark.parametrize("example", ["```console\n$ echo 12\n{}\n```", "```python\nprint(12)\n```\n```output\n{}\n```"])
def test_a_page_that_shows_other_output_fails(example, mark, run_blocks):
    run_blocks(blocks(mark + example.format(12)), bool(mark))
    with pytest.raises(AssertionError, match=r"It printed:\s+12"):
        run_blocks(blocks(mark + example.format(13)), bool(mark))


def test_a_shown_error_is_compared_with_the_commands_message(run_blocks, empty_folder):
    example = "```console\n$ hf-diffnet data show absent.csv\nError: ...{}...\n```"
    run_blocks(blocks(example.format("absent.csv")))
    with pytest.raises(AssertionError, match="It printed"):
        run_blocks(blocks(example.format("other.csv")))


def test_two_generated_blocks_of_one_name_are_refused(monkeypatch):
    def published():
        return "Another table."

    monkeypatch.syspath_prepend(ROOT / "scripts/docs")
    regenerate = runpy.run_path(str(ROOT / "scripts/docs/update_docs.py"))["regenerate"]
    monkeypatch.setattr("speed_tables.BLOCKS", [published])
    with pytest.raises(SystemExit, match=r"accuracy_tables\.py and speed_tables\.py both have a block `published`"):
        regenerate("<!-- generated: published -->\n<!-- end -->")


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
