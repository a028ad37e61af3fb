"""What `check` found, as a linter's lines and as the story with its findings marked."""

from collections.abc import Iterator, Sequence
from typing import Any

from ..data.manuscript import LINE_BREAK
from .report import TEMPLATES, Findings, Report, on_one_line

KINDS = {"conflict": "contradicts", "repeat": "repeats", "misfit": "doesn't follow on"}


def _flat(text: str) -> str:
    return on_one_line(" ".join(text.split()))


class CheckReport(Report):
    """A story's `score` and `findings`. Its `name` stands before each line number."""

    template = "check.html.jinja"

    def __init__(self, findings: dict[str, Any], text: str, name: str = "story") -> None:
        super().__init__(findings)
        self.text, self.name = text, name

    @property
    def score(self) -> float:
        """From 0 to 1: how well the story hangs together."""
        return self._findings["score"]

    @property
    def findings(self) -> list[dict[str, Any]]:
        """Each with its `kind`, `text`, `start`, `end`, `line`, `probability` and `earlier` sentence."""
        return self.to_dict()["findings"]

    def _summary(self) -> str:
        count = len(self._findings["findings"])
        return f"{count or 'no'} finding{'s' * (count != 1)}, and a score of {self.score:.2f} out of 1"

    def __str__(self) -> str:
        name, lines = on_one_line(self.name), []
        for one in self.findings:
            lines.append(f"{name}:{one['line']}: {one['kind']} ({one['probability']:.0%}): {_flat(one['text'])}")
            if earlier := one["earlier"]:
                lines.append(f"    It {KINDS[one['kind']]} {name}:{earlier['line']}: {_flat(earlier['text'])}")
        return "\n".join([*lines, f"{name}: {self._summary()}."])

    def _pieces(self) -> Iterator[tuple[int | None, Findings | None, list[str]]]:
        """The whole text, each piece with its start if something points to it, its finding, and its lines."""
        own = {one["start"]: one for one in self.findings}
        spans = {(place["start"], place["end"]) for one in own.values() for place in (one, one["earlier"]) if place}
        done = 0
        for start, end in sorted(spans):
            yield None, None, LINE_BREAK.split(self.text[done:start])
            yield start, own.get(start), LINE_BREAK.split(self.text[start:end])
            done = end
        yield None, None, LINE_BREAK.split(self.text[done:])

    def _context(self) -> dict[str, Any]:
        story = {"name": self.name, "summary": self._summary(), "findings": self.findings, "pieces": self._pieces()}
        return {"title": f"Check of {self.name}", "kinds": KINDS, "stories": [story]}


def one_page(reports: Sequence[CheckReport]) -> str:
    contexts = [report._context() for report in reports]
    stories = [story for context in contexts for story in context["stories"]]
    page = TEMPLATES.get_template("page.html.jinja")
    return page.render(contexts[0], content=CheckReport.template, stories=stories)
