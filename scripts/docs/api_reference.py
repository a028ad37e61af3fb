"""The reference of every exported name, read from the source, so that signatures stand as they were written."""

import ast
import re
from collections.abc import Iterator
from importlib.util import resolve_name
from pathlib import Path

from result_files import ROOT

import hf_diffnet

LINE_LENGTH = 100


def _file(module: str) -> Path:
    path = ROOT.joinpath(*module.split("."))
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


def _name(node: ast.stmt) -> str:
    if isinstance(node, ast.Assign | ast.AnnAssign):
        return ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)
    return getattr(node, "name", "")


def _description(node: ast.stmt, lines: list[str]) -> str:
    """A definition's docstring, with its `Args:` as a list, or the `#:` comment above an assignment."""
    if not isinstance(node, ast.FunctionDef | ast.ClassDef):
        return lines[node.lineno - 2].partition("#: ")[2]
    text, _, arguments = (ast.get_docstring(node) or "").partition("Args:\n")
    return text + re.sub(r"(?m)^    (\w+):", r"- `\1`:", arguments)


def _signature(name: str, parameters: list[str], returns: ast.expr | None = None) -> str:
    end = f") -> {ast.unparse(returns)}" if returns else ")"
    line = f"{name}({', '.join(parameters)}{end}"
    if len(line) > LINE_LENGTH:
        line = f"{name}(\n" + "".join(f"    {parameter},\n" for parameter in parameters) + end
    return f"```text\n{line}\n```"


def _parameters(function: ast.FunctionDef) -> list[str]:
    found, depth = [""], 0
    for piece in ast.unparse(function.args).split(", "):
        found[-1] += ", " * bool(depth) + (piece.replace("=", " = ", 1))
        depth += sum(map(piece.count, "([{")) - sum(map(piece.count, ")]}"))
        found += [""] * (not depth)
    return [parameter for parameter in found if parameter not in ("", "self", "cls")]


def _class_parts(node: ast.ClassDef, lines: list[str]) -> Iterator[str]:
    """Only the members that the source describes are a part of the interface."""
    members = {_name(member): member for member in node.body}
    fields = [ast.unparse(member) for member in node.body if isinstance(member, ast.AnnAssign)]
    if isinstance(init := members.get("__init__"), ast.FunctionDef):
        yield _signature(node.name, _parameters(init))
    elif fields and (node.decorator_list or "__post_init__" in members):
        yield _signature(node.name, fields)
    bases = [name for name in map(ast.unparse, node.bases) if name != "ABC"]
    yield _description(node, lines)
    yield f"It is a subclass of {' and '.join(f'`{base}`' for base in bases)}." if bases else ""
    described = {name: text for name, member in members.items() if (text := _description(member, lines))}
    public = {name: text for name, text in described.items() if not re.match(r"_(?!_call__)|$", name)}
    yield "\n".join(f"- `{n}`: {text}" for n, text in public.items() if not isinstance(members[n], ast.FunctionDef))
    for name, text in public.items():
        if isinstance(method := members[name], ast.FunctionDef):
            called = "property" not in map(ast.unparse, method.decorator_list)
            yield f"### `{node.name}.{name}`"
            yield from (_signature(name, _parameters(method), method.returns) * called, text)


def _parts(name: str, module: str) -> Iterator[str]:
    source = _file(module).read_text(encoding="utf-8")
    node, lines = [node for node in ast.parse(source).body if _name(node) == name][-1], source.splitlines()
    if not _description(node, lines):
        raise SystemExit(f"{module}.{name} is exported, so it needs a docstring.")
    yield f"## `{name}`"
    if isinstance(node, ast.ClassDef):
        yield from _class_parts(node, lines)
        return
    if isinstance(node, ast.FunctionDef):
        yield _signature(name, _parameters(node), node.returns)
    yield _description(node, lines)


def api_reference() -> str:
    homes = {
        alias.name: resolve_name(f".{node.module}", "hf_diffnet")
        for node in ast.walk(ast.parse(_file("hf_diffnet").read_text(encoding="utf-8")))
        if isinstance(node, ast.ImportFrom) and node.level
        for alias in node.names
    }
    names = sorted(hf_diffnet.__all__, key=lambda name: (name[0].isupper(), name))
    contents = ", ".join(f"[`{name}`](#{name.lower()})" for name in names)
    return "\n\n".join([contents, *(part for n in names for part in _parts(n, homes.get(n, "hf_diffnet")) if part)])


BLOCKS = (api_reference,)
