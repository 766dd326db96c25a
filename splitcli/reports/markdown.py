"""An audit as Markdown, for a CI summary."""

import re

from splitcli.checks.finding import Report
from splitcli.reports.text import visible
from splitcli.reports.verdict import footnotes, headline

_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}


def _text(text: str) -> str:
    marks = r"[\\`*\[\]|~#$!<>&@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\."
    return re.sub(marks, lambda match: _ENTITIES.get(match[0], "\\" + match[0]), visible(text))


def _command(text: str) -> str:
    if not text.startswith("splitcli "):
        return _text(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {visible(text)} {fence}"


def render(report: Report) -> str:
    lines = [f"## splitcli check: {headline(report)}", "", "| Part | Rows |", "|---|--:|"]
    lines += [f"| {_text(name)} | {part['rows']:,} |" for name, part in report.parts.items()]
    for finding in report.findings:
        lines += [
            "",
            f"### {finding.severity.upper()}: {finding.check}",
            "",
            _text(finding.message),
            "",
        ]
        lines += [f"- {_text(example)}" for example in finding.examples] + [""] * bool(
            finding.examples
        )
        lines += [_text(finding.why), "", f"Fix: {_command(finding.fix)}"]
    for note in footnotes(report):
        lines += ["", _text(note)]
    return "\n".join(lines) + "\n"
