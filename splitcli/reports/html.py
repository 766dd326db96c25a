"""An audit as one HTML page that needs nothing else."""

from collections.abc import Iterable, Mapping
from html import escape
from importlib.resources import files

import numpy as np

from splitcli.checks.findings import Finding, PartSummary, Plot, Report
from splitcli.manifest import Period
from splitcli.parts import Part
from splitcli.reports.summary import period
from splitcli.reports.text import class_name, percent, visible
from splitcli.reports.verdict import colour, footnotes, headline

_HEADLINE_CLASSES = {"green": "pass", "yellow": "warn", "red": "fail"}
_MOST_PARTS = 40
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def safe(text: object) -> str:
    return escape(visible(str(text)))


def _role(part: str) -> str:
    return safe(Part(part).role)


def legend(parts: Iterable[str]) -> str:
    keys = (f'<span><i class="{_role(name)}"></i>{safe(name)}</span>' for name in parts)
    return f'<p class="legend">{"".join(keys)}</p>'


def class_chart(parts: Mapping[Part, PartSummary]) -> str:
    shares = {
        name: {label: rows / part.rows for label, rows in (part.classes or {}).items()}
        for name, part in parts.items()
    }
    top = max(share for classes in shares.values() for share in classes.values()) or 1
    rows = []
    for label in next(iter(shares.values())):
        bars = "".join(
            f'<div class="bar"><i class="{_role(name)}" style="width:{85 * share / top:.2f}%"></i>'
            f"{safe(percent(share))}</div>"
            for name, classes in shares.items()
            for share in [classes.get(label, 0)]
        )
        rows.append(f'<div class="label">{safe(class_name(label))}</div><div>{bars}</div>')
    return f'{legend(parts)}<div class="chart">{"".join(rows)}</div>'


def _instant(shown: str | float) -> float:
    if isinstance(shown, str):
        return float(np.datetime64(shown.removesuffix("+00:00"), "ms").astype(np.int64))
    return shown


def time_line(periods: Mapping[Part, Period]) -> str:
    spans = {name: (_instant(time.first), _instant(time.last)) for name, time in periods.items()}
    start = min(first for first, _ in spans.values())
    length = max(last for _, last in spans.values()) - start or 1
    rows = []
    for name, (first, last) in spans.items():
        place = (
            f"margin-left:{99 * (first - start) / length:.2f}%;"
            f"width:{99 * (last - first) / length:.2f}%"
        )
        rows.append(
            f'<div class="label">{safe(name)}</div><div><div class="bar track">'
            f'<i class="{_role(name)}" style="{place}"></i></div>'
            f"<small>{safe(period(periods[name]))}</small></div>"
        )
    return f'<div class="chart">{"".join(rows)}</div>'


def histogram(plot: Plot) -> str:
    top = max(max(shares) for shares in plot.shares.values()) or 1
    bins = []
    for at, label in enumerate(plot.labels):
        bars = "".join(
            f'<i class="{_role(part)}" style="height:{100 * shares[at] / top:.1f}%" '
            f'title="{safe(part)}: {safe(percent(shares[at]))}"></i>'
            for part, shares in plot.shares.items()
        )
        name = safe(class_name(label))
        bins.append(f'<div><div class="bin">{bars}</div><small title="{name}">{name}</small></div>')
    caption = f"<b>{safe(plot.column)}</b> distance {plot.distance:.2f}"
    return (
        f'<figure><figcaption>{caption}</figcaption><div class="bins">{"".join(bins)}</div>'
        "</figure>"
    )


def _finding(finding: Finding) -> str:
    examples = "".join(f"<li>{safe(example)}</li>" for example in finding.examples)
    fix = (
        f"<code>{safe(finding.fix)}</code>"
        if finding.fix.startswith("splitcli ")
        else safe(finding.fix)
    )
    return (
        f'<article class="{finding.severity}"><h3><b>{finding.severity.upper()}</b>'
        f"{finding.check}</h3>"
        f'<p>{safe(finding.message)}</p><ul class="dim">{examples}</ul>'
        f'<p class="dim">{safe(finding.why)}</p><p>Fix: {fix}</p></article>'
    )


def as_html(report: Report) -> str:
    parts = dict(list(report.parts.items())[:_MOST_PARTS])
    sizes = ", ".join(f"{name} {part.rows:,}" for name, part in parts.items())
    body = [
        f'<h1 class="{_HEADLINE_CLASSES[colour(report)]}">{headline(report)}</h1>',
        f'<p class="dim">{safe(report.subject)}: {safe(sizes)}</p>',
        *map(_finding, report.findings),
        *(f'<p class="dim">{safe(note)}</p>' for note in footnotes(report)),
    ]
    if labelled := dict([item for item in parts.items() if item[1].classes][:6]):
        body += ["<h2>Largest classes</h2>", class_chart(labelled)]
    if timed := {name: part.time for name, part in parts.items() if part.time}:
        body += ["<h2>Time line</h2>", time_line(timed)]
    if report.plots:
        plots = f'<div class="plots">{"".join(map(histogram, report.plots))}</div>'
        body += ["<h2>Columns that differ most</h2>", legend(report.plots[0].shares), plots]
    style = (files(__package__) / "report.css").read_text("utf-8")
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f"<title>splitcli check: {headline(report)}</title><style>\n{style}</style></head>\n<body>"
        "\n" + "\n".join(body) + "\n</body></html>\n"
    )
