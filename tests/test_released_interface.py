"""What the docs show keeps working. `released.json` pins those names, arguments, flags and JSON keys.

To pin what the docs have gained, run this file with `PIN=1`. That adds entries, and never changes or removes one.
"""

import argparse
import inspect
import json
import os
import re
from functools import reduce
from pathlib import Path

import pytest
from tiny_models import TEST, TRAIN, need_tagger, write_official

import hf_diffnet
from hf_diffnet.cli.main import COMMANDS, build_parser

SNAPSHOT = Path(__file__).with_name("released.json")
RELEASED = json.loads(SNAPSHOT.read_text())
ROOT = Path(__file__).parents[1]
DOCS = "\n".join(path.read_text(encoding="utf-8") for path in (ROOT / "README.md", *ROOT.glob("docs/*.md")))
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")
# Keys below these depend on the data or the machine.
FREE_KEYS = re.compile(r"(hardware|input_files)\.")


def pinned(part, now):
    if os.environ.get("PIN"):
        RELEASED[part] = now | RELEASED.get(part, {})
        parts = [
            f'"{name}": {{\n' + ",\n".join(f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in sorted(p.items())) + "\n}"
            for name, p in RELEASED.items()
        ]
        SNAPSHOT.write_text("{\n" + ",\n".join(parts) + "\n}\n")
    return RELEASED[part]


def resolve(name):
    return reduce(getattr, name.split("."), hf_diffnet)


def arguments(value):
    """Each argument's name, its kind and, if it has one, its default."""
    if not callable(value) or (inspect.isclass(value) and issubclass(value, Exception)):
        return []
    return [
        [p.name, p.kind.name, *([] if p.default is p.empty else [repr(p.default)])]
        for p in inspect.signature(value).parameters.values()
        if p.name != "self"
    ]


def breaks(then, now):
    """The ways in which a call that fitted the arguments `then` could fail, or mean something else, `now`."""
    by_name = {argument[0]: argument for argument in now}
    for at, (name, kind, *default) in enumerate(then):
        if name not in by_name:
            yield f"{name} is gone"
        elif default and by_name[name][2:] != default:
            yield f"the default of {name} changed"
        elif kind in POSITIONAL and now[at][:2] not in ([name, kind], [name, POSITIONAL[1]]):
            yield f"{name} moved"
    for name, kind, *default in now:
        if not default and not kind.startswith("VAR_") and name not in [argument[0] for argument in then]:
            yield f"{name} is new and required"


def documented_names():
    """Each name and attribute in the API reference, with the arguments that its section has, or None."""
    found = {}
    reference = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    for name, section in re.findall(r"(?ms)^###? `([\w.]+)`$(.*?)(?=^###? |\Z)", reference):
        words = set(re.findall(r"\w+", section))
        found[name] = [argument for argument in arguments(resolve(name)) if argument[0] in words]
        listed = re.findall(r"(?m)^- `(\w+)`:", section)
        found |= {f"{name}.{attribute}": None for attribute in listed if hasattr(resolve(name), attribute)}
    return found


def test_every_documented_name_stays_and_takes_its_arguments():
    released = pinned("python", now := documented_names())
    for name, then in released.items():
        value = resolve(name)
        assert then is None or not list(breaks(then, arguments(value))), name
    assert now.keys() - released.keys() == set(), "Pin the new names."


@pytest.mark.parametrize(
    ("now", "broken"),
    [
        (lambda a, b=1, new=2, *, c=3: 0, False),
        (lambda a, b=1: 0, True),
        (lambda a, new=2, b=1, *, c=3: 0, True),
        (lambda a, *, b=1, c=3: 0, True),
        (lambda a, b=2, *, c=3: 0, True),
        (lambda a, b=1, *, c=3, new: 0, True),
    ],
)
def test_the_comparison_of_arguments_allows_only_optional_additions(now, broken):
    assert any(breaks(arguments(lambda a, b=1, *, c=3: 0), arguments(now))) == broken


def flags(parser, words=()):
    """For each flag or positional argument: whether it takes a value, whether it is required, and its choices."""
    found = {}
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, inner in action.choices.items():
                found |= flags(inner, (*words, name))
            continue
        for name in action.option_strings or [action.metavar]:
            found[" ".join([*words, name])] = [action.nargs != 0, action.required, list(action.choices or ())]
    return found


def test_every_documented_flag_stays_and_no_other_is_required():
    now = {name: flag for command in COMMANDS for name, flag in flags(build_parser(command)).items()}
    words = set(re.findall(r"[\w-]+", DOCS))
    shown = {name: flag for name, flag in now.items() if name.split()[-1] in words}
    released = pinned("flags", shown)
    for name, (takes_value, required, choices) in released.items():
        assert now[name][0] == takes_value and now[name][1] <= required and set(choices) <= set(now[name][2]), name
    assert shown.keys() - released.keys() == set(), "Pin the new flags."


def keys(value, above=""):
    if isinstance(value, list):
        return {key for item in value for key in keys(item, above)}
    if not isinstance(value, dict) or FREE_KEYS.search(above):
        return set()
    return {found for key, inner in value.items() for found in (above + key, *keys(inner, f"{above}{key}."))}


def json_commands(tiny, folder):
    for split, rows in (("val", TRAIN[:40]), ("test", TEST)):
        write_official(folder / f"cloze_test_{split}__spring2016.csv", rows)
    cued = [row | {"endings": ["Indeed he won.", row["endings"][0]], "label": 0} for row in TRAIN[:30]]
    (folder / "cued.json").write_text(json.dumps(cued))
    model, test = tiny.trained(), ["--data", "sample:test"]
    return {
        "train": ["train", *tiny.options(folder / "model", "--test", "sample:test", "--max-steps", 1)],
        "evaluate": ["evaluate", model, *test, "--against", model],
        "compare": ["compare", model, model, *test],
        "predict": ["predict", model, *test],
        "explain": ["explain", model, *test, "--first", 1],
        "audit": ["audit", *test, "--train", "sample:train", "--model", model, "--clean", folder / "clean.csv"],
        "audit, with a cue": ["audit", "--data", folder / "cued.json"],
        "data show": ["data", "show", "sample:test"],
        "reproduce": ["reproduce", "uw", "--dry-run", "--data-dir", folder, "--output-dir", folder / "tables"],
    }


def test_every_documented_json_key_is_still_printed(tiny, cli, tmp_path):
    need_tagger()
    now = {}
    for name, words in json_commands(tiny, tmp_path).items():
        status, output, error = cli(*words, "--json")
        assert status == 0, error
        now[name] = keys(list(map(json.loads, output.splitlines())))
    now = {f"{name}: {key}": True for name, found in now.items() for key in found}
    quoted = {word for code in re.findall(r"`([\w.]+)`", DOCS) for word in code.split(".")}
    shown = {name: True for name in now if quoted.issuperset(name.partition(": ")[2].split("."))}
    assert pinned("json", shown).keys() - now.keys() == set()
