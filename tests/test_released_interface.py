"""A program written against a release keeps working. `released.json` pins its names, arguments, flags and JSON keys.

To pin what was added, run this file with `PIN=1`. That adds entries, and never changes or removes one.
"""

import argparse
import inspect
import json
import os
import pkgutil
import re
from importlib import import_module
from pathlib import Path

import pytest
from tiny_models import TEST, TRAIN, need_tagger, write_official

import hf_diffnet
from hf_diffnet.cli.main import COMMANDS, build_parser

SNAPSHOT = Path(__file__).with_name("released.json")
RELEASED = json.loads(SNAPSHOT.read_text())
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")
# Keys below these depend on the data or the machine.
FREE_KEYS = re.compile(r"(hardware\.allocator|input_files)\.")


def pinned(part, now):
    if os.environ.get("PIN"):
        RELEASED[part] = now | RELEASED.get(part, {})
        parts = [
            f'"{name}": {{\n' + ",\n".join(f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in sorted(p.items())) + "\n}"
            for name, p in RELEASED.items()
        ]
        SNAPSHOT.write_text("{\n" + ",\n".join(parts) + "\n}\n")
    return RELEASED[part]


def resolve(path):
    module, _, names = path.partition(":")
    found = import_module(module)
    for name in filter(None, names.split(".")):
        found = getattr(found, name)
    return found


def arguments(value):
    """Each argument's name, its kind and, if it has one, its default."""
    if not callable(value) or (inspect.isclass(value) and issubclass(value, Exception)):
        return []
    return [
        [p.name, p.kind.name, *([] if p.default is p.empty else [repr(p.default)])]
        for p in inspect.signature(value).parameters.values()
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


def public_paths():
    paths = ["hf_diffnet.systems.base:System", "hf_diffnet.cli.main:main"]
    for name in hf_diffnet.__all__:
        home = getattr(getattr(hf_diffnet, name), "__module__", "hf_diffnet")
        paths += [f"hf_diffnet:{name}", f"{home}:{name}"]
    for module in ("hf_diffnet.errors", "hf_diffnet.metric.scoring"):
        own = [name for name, value in vars(resolve(module)).items() if getattr(value, "__module__", "") == module]
        paths += [
            f"{module}:{name}" for name in own if name.endswith("Error") or "scoring" in module and name[0] != "_"
        ]
    for path in [path for path in paths if path.startswith(("hf_diffnet:", "hf_diffnet.systems.base"))]:
        if inspect.isclass(owner := resolve(path)):
            methods = [name for name in vars(owner) if name[0] != "_" or name == "__call__"]
            paths += [f"{path}.{name}" for name in methods if name != "cache"]
    files = pkgutil.iter_modules(resolve("hf_diffnet.modeling").__path__)
    return paths + [f"hf_diffnet.modeling.{file.name}" for file in files]


def test_every_released_name_imports_from_where_it_did_and_takes_its_arguments():
    released = pinned("python", {path: arguments(resolve(path)) for path in public_paths()})
    assert {path: found for path in released if (found := [*breaks(released[path], arguments(resolve(path)))])} == {}
    assert {f"hf_diffnet:{name}" for name in hf_diffnet.__all__} <= released.keys(), "Pin the new exports."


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


def test_every_released_flag_stays_and_no_other_is_required():
    now = {name: flag for command in COMMANDS for name, flag in flags(build_parser(command)).items()}
    released = pinned("flags", now)
    for name, (takes_value, required, choices) in released.items():
        assert now[name][0] == takes_value and now[name][1] <= required and set(choices) <= set(now[name][2]), name
    assert now.keys() <= released.keys(), "Pin the new flags."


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
    small = [f"--set={value}" for value in (f"vectors={tiny.vectors()}", "lstm_size=4", "epochs=1")]
    reproduce = ["--seeds", 1, *small, "--data-dir", folder, "--output-dir", folder / "tables"]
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
        "reproduce": ["reproduce", "ablations", "--rows", "bilstm", "tanh", *reproduce],
        "reproduce probes": ["reproduce", "probes", "--rows", "bilstm", "--probe-stories", 4, *reproduce],
    }


def test_every_released_json_key_is_still_printed(tiny, cli, tmp_path):
    need_tagger()
    now = {}
    for name, words in json_commands(tiny, tmp_path).items():
        status, output, error = cli(*words, "--json")
        assert status == 0, error
        now[name] = keys(list(map(json.loads, output.splitlines())))
    now = {f"{name}: {key}": True for name, found in now.items() for key in found}
    assert pinned("json", now).keys() - now.keys() == set()
