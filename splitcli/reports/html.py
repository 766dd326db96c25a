"""An audit as one HTML page that needs nothing else."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from html import escape
from importlib.resources import files

import numpy as np

from splitcli.checks.findings import Finding, Plot, Report, RowPair
from splitcli.errors import counted
from splitcli.manifest import Period
from splitcli.parts import ROLES, Part
from splitcli.reports.summary import period
from splitcli.reports.text import class_name, percent, visible
from splitcli.reports.verdict import advice_and_command, colour, footnotes, headline

_HEADLINE_CLASSES = {"green": "pass", "yellow": "warn", "red": "fail"}
_MOST_PARTS, _MOST_NAMED_PARTS, _MOST_OPEN_FINDINGS = 40, 8, 3
_OTHER_COLOURS = 6  # in report.css, for parts that are not train, val or test
_MOST_CHARACTERS, _CONTEXT_CHARACTERS = 400, 80
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def safe(text: object) -> str:
    return escape(visible(str(text)))


def _colours(parts: Sequence[str]) -> dict[str, str]:
    """Each part's CSS class. A user's own name for a part is never one."""
    roles = {part: Part(part).role for part in parts}
    others = list(dict.fromkeys(role for role in roles.values() if role not in ROLES))
    return {
        part: role if role in ROLES else f"other-{others.index(role) % _OTHER_COLOURS}"
        for part, role in roles.items()
    }


def _figure(title: str, parts: Sequence[str], chart: str) -> str:
    keys = (
        f'<span><i class="{css}"></i>{safe(name)}</span>' for name, css in _colours(parts).items()
    )
    legend = f'<p class="legend">{"".join(keys)}</p>'
    return f"<figure><figcaption>{safe(title)}</figcaption>{legend}{chart}</figure>"


def _axis(title: str) -> str:
    return f'<small class="axis">{safe(title)}</small>'


def bar_chart(plot: Plot, title: str) -> str:
    """A row of bars for each value, each with its share written beside it."""
    top = max(max(shares) for shares in plot.shares.values()) or 1
    colours = _colours(list(plot.shares))
    rows = [f'<div class="label">{_axis(plot.column)}</div>{_axis("Share of rows")}']
    for at, label in enumerate(plot.labels):
        bars = "".join(
            f'<div class="bar"><i class="{colours[part]}" '
            f'style="width:{80 * shares[at] / top:.2f}%"></i>{safe(percent(shares[at]))}</div>'
            for part, shares in plot.shares.items()
        )
        name = safe(class_name(label[:_CONTEXT_CHARACTERS]))
        rows.append(f'<div class="label">{name}</div><div>{bars}</div>')
    return _figure(title, list(plot.shares), f'<div class="chart">{"".join(rows)}</div>')


def _instant(shown: str | float) -> float:
    """A number that places one end of a `Period` on an axis."""
    if not isinstance(shown, str):
        return shown
    stamp = shown if "T" in shown else f"1970-01-01T{shown}"  # a time of day has no date
    return float(np.datetime64(stamp.removesuffix("+00:00"), "ms").astype(np.int64))


def time_line(periods: Mapping[Part, Period]) -> str:
    spans = {name: (_instant(time.first), _instant(time.last)) for name, time in periods.items()}
    start = min(first for first, _ in spans.values())
    length = max(last for _, last in spans.values()) - start or 1
    colours = _colours(list(periods))
    rows = [f'<div class="label">{_axis("Part")}</div>{_axis("Time, from first row to last")}']
    for name, (first, last) in spans.items():
        place = (
            f"margin-left:{99 * (first - start) / length:.2f}%;"
            f"width:{99 * (last - first) / length:.2f}%"
        )
        rows.append(
            f'<div class="label">{safe(name)}</div><div><div class="bar track">'
            f'<i class="{colours[name]}" style="{place}"></i></div>'
            f"<small>{safe(period(periods[name]))}</small></div>"
        )
    # Each row names its part, so the legend needs only the roles.
    roles = list(dict.fromkeys(name.role for name in periods))
    return _figure(
        "The time that each part covers", roles, f'<div class="chart">{"".join(rows)}</div>'
    )


def histogram(plot: Plot, title: str) -> str:
    top = max(max(shares) for shares in plot.shares.values()) or 1
    colours, bins = _colours(list(plot.shares)), []
    for at, label in enumerate(plot.labels):
        bars = "".join(
            f'<i class="{colours[part]}" style="height:{100 * shares[at] / top:.1f}%" '
            f'title="{safe(part)}: {safe(percent(shares[at]))}"></i>'
            for part, shares in plot.shares.items()
        )
        name = safe(class_name(label))
        bins.append(f'<div><div class="bin">{bars}</div><small title="{name}">{name}</small></div>')
    ticks = f'<div class="ticks"><small>{top:.0%}</small><small>0%</small></div>'
    measure = f"Characters in {plot.column}" if plot.kind == "lengths" else plot.column
    chart = (
        f'{_axis("Share of rows")}<div class="bins">{ticks}{"".join(bins)}</div>'
        f'<div class="below">{_axis(f"{measure}, by the lower end of each range")}</div>'
    )
    return _figure(title, list(plot.shares), chart)


def _chart(plot: Plot) -> str:
    draw = bar_chart if plot.kind == "values" else histogram
    return draw(plot, f"{plot.column} in each part")


def _excerpts(texts: Sequence[str]) -> list[str]:
    """Long texts cut to the stretch where they first differ."""
    start = 0
    if max(map(len, texts)) > _MOST_CHARACTERS and texts[0] != texts[1]:
        differing = (at for at, (a, b) in enumerate(zip(*texts, strict=False)) if a != b)
        start = max(0, next(differing, min(map(len, texts))) - _CONTEXT_CHARACTERS)
    end = start + _MOST_CHARACTERS
    opening = "…" if start else ""
    return [opening + text[start:end] + ("…" if len(text) > end else "") for text in texts]


def _marked(original: str, copy: str) -> list[str]:
    """Both texts as HTML, with the words and spaces in which they differ marked."""
    sides = [re.findall(r"[\w.]+|.", text, re.DOTALL) for text in _excerpts([original, copy])]
    marked = ["", ""]
    for change, *ends in SequenceMatcher(None, sides[0], sides[1], autojunk=False).get_opcodes():
        for at, words in enumerate(sides):
            text = safe("".join(words[ends[2 * at] : ends[2 * at + 1]]))
            marked[at] += f"<mark>{text}</mark>" if text and change != "equal" else text
    return marked


def side_by_side(pair: RowPair) -> str:
    rows = []
    for name, cells in pair.cells.items():
        original, copy = _marked(*cells)
        rows.append(f"<tr><th>{safe(name)}</th><td>{original}</td><td>{copy}</td></tr>")
    if pair.other_columns:
        others = counted(pair.other_columns, "more column")
        rows.append(f'<tr><td colspan="3" class="dim">and {others}</td></tr>')
    heads = "".join(f"<th>{safe(place)}</th>" for place in pair.places)
    return f"<table><thead><tr><th>Column</th>{heads}</tr></thead>{''.join(rows)}</table>"


def _folded(summary: str, content: str) -> str:
    return f"<details><summary>{safe(summary)}</summary>{content}</details>"


def _fix(label: str, fix: str) -> str:
    advice, command = advice_and_command(fix)
    words = [safe(advice)] if advice else []
    if command:
        words.append(f"<code>{safe(command)}</code>")
    return f"<p>{label}: {' '.join(words)}</p>"


def _finding(finding: Finding) -> str:
    body = [
        f"<h3><b>{finding.severity.upper()}</b>{finding.check}</h3>",
        f"<p>{safe(finding.message)}</p>",
    ]
    if finding.pairs:
        first, *others = map(side_by_side, finding.pairs)
        body.append(first)
        if others:
            body.append(_folded(counted(len(others), "more example"), "".join(others)))
    elif finding.examples:
        examples = "".join(f"<li>{safe(example)}</li>" for example in finding.examples)
        body.append(f'<ul class="dim">{examples}</ul>')
    if finding.plot:
        body.append(_chart(finding.plot))
    body += [f'<p class="dim">{safe(finding.why)}</p>', _fix("Fix", finding.fix)]
    if finding.alternative:
        body.append(_fix("Or", finding.alternative))
    return f'<article class="{finding.severity}">{"".join(body)}</article>'


def _findings(findings: Sequence[Finding]) -> list[str]:
    """The first few of each check in full view, and the rest folded away below them."""
    seen = Counter[tuple[str, str]]()
    shown, folded = [], dict[str, list[str]]()
    for finding in findings:
        seen[finding.check, finding.severity] += 1
        if seen[finding.check, finding.severity] <= _MOST_OPEN_FINDINGS:
            shown.append(_finding(finding))
        else:
            folded.setdefault(finding.check, []).append(_finding(finding))
    for check, articles in folded.items():
        shown.append(
            _folded(f"{counted(len(articles), 'more finding')} of {check}", "".join(articles))
        )
    return shown


def _class_chart(report: Report) -> str | None:
    """The largest classes in the parts or, with folds, in the first fold's."""
    labelled = {name: part for name, part in report.parts.items() if part.classes}
    if not labelled:
        return None
    fold = next(iter(labelled)).fold
    labels = list(next(iter(labelled.values())).classes or {})
    shares: dict[str, list[float]] = {}
    for name, part in labelled.items():
        if name.fold in (fold, None) and part.classes and list(part.classes) == labels:
            shares[name] = [rows / part.rows for rows in part.classes.values()]
    return bar_chart(Plot("Class", labels, shares), "The largest classes in each part")


def as_html(report: Report) -> str:
    sizes = [f"{name} {part.rows:,}" for name, part in report.parts.items()]
    if len(sizes) > _MOST_NAMED_PARTS:
        sizes[_MOST_NAMED_PARTS:] = [f"and {counted(len(sizes) - _MOST_NAMED_PARTS, 'more part')}"]
    body = [
        f'<h1 class="{_HEADLINE_CLASSES[colour(report)]}">{headline(report)}</h1>',
        f'<p class="dim">{safe(report.subject)}: {safe(", ".join(sizes))}</p>',
        *_findings(report.findings),
        *(f'<p class="dim">{safe(note)}</p>' for note in footnotes(report)),
    ]
    if classes := _class_chart(report):
        body += ["<h2>Largest classes</h2>", classes]
    if timed := [(name, part.time) for name, part in report.parts.items() if part.time]:
        body += ["<h2>Time line</h2>", time_line(dict(timed[:_MOST_PARTS]))]
    if report.plots:
        plots = f'<div class="plots">{"".join(map(_chart, report.plots))}</div>'
        body += ["<h2>Columns that differ most</h2>", plots]
    style = (files(__package__) / "report.css").read_text("utf-8")
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f"<title>splitcli check: {headline(report)}</title><style>\n{style}</style></head>\n<body>"
        "\n" + "\n".join(body) + "\n</body></html>\n"
    )
