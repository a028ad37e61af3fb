"""An audit's findings for the terminal, as JSON and as a page."""

from collections.abc import Iterator, Sequence
from typing import Any

from ..data.examples import Example
from .audit_wording import Bar, Findings, Section, headline, interval, sections, summary
from .report import Report, paragraph, percent, printable


def _bar_lines(bars: Sequence[Bar]) -> Iterator[str]:
    width = max((len(bar.title) for bar in bars), default=0)
    for bar in bars:
        figure = f"{percent(bar.result['accuracy']):>6} {f'({interval(bar.result)})':<16}"
        yield f"  {bar.title:<{width}}  {figure} {bar.note}".rstrip()


def _feature_lines(features: Sequence[Findings]) -> Iterator[str]:
    for side in ("right", "wrong"):
        listed = [feature for feature in features if feature["marks"] == side]
        if listed:
            yield f"  {f'Marks {side} endings':<38} in right  in wrong  Example"
        for feature in listed:
            name = printable(f'{feature["kind"]} "{feature["feature"]}"')
            shares = f"{percent(feature['in_right']):>8}  {percent(feature['in_wrong']):>8}"
            yield f"    {name:<36} {shares}  {printable(feature['example'])}"


def _mistake_lines(mistakes: Sequence[Findings]) -> Iterator[str]:
    for row in mistakes:
        yield paragraph(f"{row['id']}: {' '.join(row['story'])}", "  ")
        for name, at in (("picked", row["predicted"]), ("answer", row["label"])):
            yield paragraph(row["endings"][at], f"    {name} {percent(row['scores'][at]):>6}  ")


def _section_lines(section: Section) -> Iterator[str]:
    yield from ("", section.title)
    yield from (paragraph(text, "  ") for text in section.paragraphs)
    yield from _bar_lines(section.bars)
    yield from _feature_lines(section.features)
    yield from _mistake_lines(section.mistakes)


class AuditReport(Report):
    template = "audit.html.jinja"

    def __init__(self, findings: dict[str, Any], hard_rows: list[Example] | None) -> None:
        super().__init__(findings)
        #: The harder test set, in the data's order. None unless the audit was asked for it, or was given a model.
        self.hard_rows = hard_rows

    def __str__(self) -> str:
        lines = [headline(self._findings), *map(paragraph, summary(self._findings))]
        return "\n".join(lines + [line for section in sections(self._findings) for line in _section_lines(section)])

    def _context(self) -> dict[str, Any]:
        return {
            "title": f"Audit of {self._findings['data']}",
            "headline": headline(self._findings),
            "summary": summary(self._findings),
            "sections": sections(self._findings),
            "chance": self._findings["chance"],
            "interval": interval,
        }
