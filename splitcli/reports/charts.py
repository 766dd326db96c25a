"""The charts of the HTML report, drawn with plain elements so that they need no script."""

from collections.abc import Mapping
from html import escape
from typing import Any

import numpy as np

from splitcli.checks.finding import Plot
from splitcli.reports.text import class_name, percent, period, visible


def safe(text: object) -> str:
    return escape(visible(str(text)))


def _role(part: str) -> str:
    return safe(part.rpartition("/")[2])


def legend(parts: Mapping[str, Any]) -> str:
    keys = (f'<span><i class="{_role(name)}"></i>{safe(name)}</span>' for name in parts)
    return f'<p class="legend">{"".join(keys)}</p>'


def class_chart(parts: Mapping[str, Any]) -> str:
    shares = {
        name: {label: rows / part["rows"] for label, rows in part["classes"].items()}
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


def time_line(parts: Mapping[str, Any]) -> str:
    spans = {
        name: [_instant(part["time"][end]) for end in ("first", "last")]
        for name, part in parts.items()
    }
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
            f"<small>{safe(period(parts[name]['time']))}</small></div>"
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
