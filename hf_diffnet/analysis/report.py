"""What every report shares: its forms, and the rule that a user's text stays text in each of them."""

import copy
import re
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from ..data.text import printable

WIDTH = 100

Findings = Mapping[str, Any]


def on_one_line(text: str) -> str:
    return printable(re.sub("[\t\n\r]", " ", text))


def paragraph(text: str, indent: str = "") -> str:
    """Text wrapped for the terminal. `indent` opens the first line, and the others align with it."""
    return textwrap.fill(
        on_one_line(text), WIDTH, initial_indent=indent, subsequent_indent=" " * len(indent), break_on_hyphens=False
    )


def percent(share: float, digits: int = 1) -> str:
    return f"{share:.{digits}%}"


def interval(result: Findings) -> str:
    return f"{100 * result['ci_low']:.1f} to {100 * result['ci_high']:.1f}"


@dataclass(frozen=True)
class Bar:
    title: str
    #: An accuracy with its interval.
    result: Findings
    note: str
    marked: bool


def bar_lines(bars: Sequence[Bar]) -> Iterator[str]:
    width = max((len(bar.title) for bar in bars), default=0)
    for bar in bars:
        figure = f"{percent(bar.result['accuracy']):>6} {f'({interval(bar.result)})':<16}"
        yield f"  {on_one_line(bar.title):<{width}}  {figure} {bar.note}".rstrip()


def _finalize(value: Any) -> Any:
    return on_one_line(value) if isinstance(value, str) and not isinstance(value, Markup) else value


TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_finalize,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters["percent"] = percent
TEMPLATES.filters["interval"] = interval


class Report(ABC):
    """Prints as text, displays in a notebook, and converts to JSON's types or to one HTML file."""

    template: ClassVar[str]

    def __init__(self, findings: dict[str, Any]) -> None:
        self._findings = findings

    @abstractmethod
    def __str__(self) -> str: ...

    @abstractmethod
    def _context(self) -> dict[str, Any]:
        """The template's variables, among them the page's `title`."""

    def __repr__(self) -> str:
        return str(self)

    def to_dict(self) -> dict[str, Any]:
        return copy.deepcopy(self._findings)

    def to_html(self) -> str:
        """A whole page, which loads nothing and runs no script."""
        return TEMPLATES.get_template("page.html.jinja").render(content=self.template, **self._context())

    def _repr_html_(self) -> str:
        return TEMPLATES.get_template("fragment.html.jinja").render(content=self.template, **self._context())
