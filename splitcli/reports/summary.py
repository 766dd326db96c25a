"""A split at a glance."""

from collections import Counter
from heapq import nlargest
from typing import Any

from splitcli.errors import counted, listing
from splitcli.manifest import Manifest, data_files_of
from splitcli.reports.text import Line, class_name, fitted, percent, period, visible, width_of

_MOST_CLASSES, _MOST_PARTS, _LONGEST_BAR = 11, 13, 30
_COLOURS = {"train": "blue", "val": "magenta", "test": "green"}
_DROPPED = {
    "duplicate": "as duplicates",
    "gap": "in the gap",
    "label-end": "whose label ends after the cut",
    "group": "whose group is in an earlier part",
    "window": "before the window",
    "later": "after the val period",
    "unused": "unused",
}


def _bar(part: str, share: float, width: int) -> tuple[str, str]:
    halves = max(round(2 * share * width), share * width > 0)
    bar = "━" * (halves // 2) + "╸" * (halves % 2)
    return bar.ljust(width), _COLOURS.get(part.rpartition("/")[2], "")


def _parts(parts: dict[str, Any], width: int) -> list[Line]:
    shown = (
        dict(list(parts.items())[: _MOST_PARTS - 3]) if len(parts) > _MOST_PARTS else dict(parts)
    )
    shown |= {name: part for name, part in parts.items() if name == "test"}
    notes = {
        name: "  ".join(
            [
                *([counted(part["groups"], "group")] if "groups" in part else []),
                *([period(part["time"])] if "time" in part else []),
            ]
        )
        for name, part in shown.items()
    }
    names, digits = max(map(len, shown)), max(len(f"{part['rows']:,}") for part in shown.values())
    room = width - names - digits - 14
    is_beside = room - max(map(len, notes.values())) >= 12
    bar = max(0, min(_LONGEST_BAR, room - is_beside * (max(map(len, notes.values())) + 2)))
    lines: list[Line] = []
    for name, part in shown.items():
        figures = f"  {part['rows']:>{digits},}  {percent(part['share']):>6}  "
        lines.append(
            [(f"  {name:<{names}}", "bold"), (figures, ""), _bar(name, part["share"], bar)]
        )
        if notes[name] and is_beside:
            lines[-1].append((f"  {notes[name]}", "dim"))
        elif notes[name]:
            lines.append([(f"    {notes[name]}", "dim")])
    more = len(parts) - len(shown)
    return lines + [[(f"  and {more:,} more parts", "dim")]] * bool(more)


def _target(manifest: Manifest) -> str:
    options, classes = manifest["options"], manifest["classes"]
    kinds = [
        options["inferred"].get("labels", {}).get(name, {}).get("kind")
        for name in options["target"]
    ]
    kind = counted(len(classes), "label" if options.get("multilabel") else "class")
    if "continuous" in kinds:
        kind = f"continuous, shown in {counted(len(classes), 'bin')}"
    names = options["target"][:3] + ["..."] * (len(options["target"]) > 3)
    return visible(f"{', '.join(names)}: {kind}")


def _classes(manifest: Manifest, width: int) -> list[Line]:
    classes, parts = manifest["classes"], manifest["parts"]
    largest = set(
        nlargest(
            _MOST_CLASSES if len(classes) <= _MOST_CLASSES else 8,
            classes,
            lambda n: classes[n]["rows"],
        )
    )
    shown = [name for name in classes if name in largest]
    names = min(max(width_of(class_name(name)) for name in shown), max(10, width // 3))
    columns = [name for name in parts if "/" not in name or name.endswith("/val")]
    columns = columns[: max(1, (width - names - 2) // 9)][:6]
    bar = max(0, min(12, (width - names - 2) // len(columns) - 9))
    top = max(parts[part]["classes"][name]["share"] for part in columns for name in shown) or 1
    heads = "".join(f"  {part.removesuffix('/val'):>6} {'':{bar}}" for part in columns)
    lines: list[Line] = [[], [(_target(manifest), "bold")], [(f"  {'':{names}}{heads}", "dim")]]
    for name in shown:
        lines.append([(f"  {fitted(class_name(name), names)}", "")])
        for part in columns:
            share = parts[part]["classes"][name]["share"]
            lines[-1] += [
                (f"  {percent(share):>6} ", "" if share else "red"),
                _bar(part, share / top, bar),
            ]
    more = len(classes) - len(shown)
    return lines + [[(f"  and {more:,} smaller", "dim")]] * bool(more)


def _dropped(dropped: dict[str, int]) -> list[Line]:
    totals = Counter[str]()
    for reason, rows in dropped.items():
        totals[reason.rpartition("/")[2]] += rows
    over = " (summed over folds)" * any("/" in reason for reason in dropped)
    reasons = ", ".join(f"{counted(rows, 'row')} {_DROPPED[why]}" for why, rows in totals.items())
    return [[], [(f"Dropped{over}: ", "yellow"), (reasons, "")]] if dropped else []


def _fitted(manifest: Manifest) -> str:
    how, columns = manifest["options"]["scale"], next(iter(manifest["scaling"].values()))
    steps = [f"{how['impute']} for missing values"] * bool(how["impute"])
    steps += [f"{how['method']} scaling"] * (how["method"] != "none")
    return f"Fitted on train ({', '.join(steps)}): {listing(columns, 20)}"


def _shards(manifest: Manifest) -> list[str]:
    paths = [entry["path"] for entry in data_files_of(manifest)]
    return [f"The rows are in shards, such as {path}." for path in paths[:1] if "/part-" in path]


def summary(manifest: Manifest, where: str | None, remarks: list[str], width: int) -> list[Line]:
    """`where` is None for a dry run."""
    rows, is_scaled = counted(manifest["rows"], "row"), manifest["command"] == "scale"
    done, planned = ("Scaled", "scale") if is_scaled else ("Split", "split")
    title = f"{done} {rows} into {visible(where)}" if where else f"Would {planned} {rows} (dry run)"
    lines: list[Line] = [[(title, "bold")], *_parts(manifest["parts"], width)]
    if is_scaled:
        remarks = [_fitted(manifest), *remarks]
    elif "classes" in manifest:
        lines += _classes(manifest, width)
    lines += _dropped(manifest["dropped"])
    for remark in (*_shards(manifest), *remarks):
        label, colon, text = visible(remark).partition(": ")
        lines += [[], [(label + colon, "cyan" * (label == "Hint")), (text, "")]]
    return lines
