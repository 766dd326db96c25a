"""A split at a glance."""

from collections import Counter
from collections.abc import Iterable
from heapq import nlargest

from splitcli.commit import Outcome
from splitcli.errors import counted, listing, quote
from splitcli.manifest import Manifest, PartRecord, Period, ScaleOptions
from splitcli.parts import Part
from splitcli.reports.text import Line, class_name, fitted, percent, visible, width_of

_MOST_CLASSES, _MOST_PARTS, _LONGEST_BAR = 11, 13, 30
_COLOURS = {"train": "blue", "val": "magenta", "test": "green"}
_VERBS = {"scale": ("Scaled", "scale"), "clean": ("Cleaned", "clean")}
_DROPPED = {
    "duplicate": "as duplicates",
    "gap": "in the gap",
    "label-end": "whose label ends after the cut",
    "group": "whose group is in an earlier part",
    "window": "before the window",
    "later": "after the val period",
    "unused": "unused",
    "held-out": "tied to a held-out row",
    "unmatched": "with a key that no part has",
    "unmarked": "with no part",
}


def period(time: Period) -> str:
    ends = [str(time.first), str(time.last)]
    if all(end.endswith("T00:00:00") for end in ends):
        ends = [end[:-9] for end in ends]
    return " to ".join(end.replace("T", " ").replace("+00:00", "Z") for end in ends)


def _bar(part: str, share: float, width: int) -> tuple[str, str]:
    halves = max(round(2 * share * width), share * width > 0)
    bar = "━" * (halves // 2) + "╸" * (halves % 2)
    return bar.ljust(width), _COLOURS.get(Part(part).role, "cyan")


def _parts(parts: dict[str, PartRecord], width: int) -> list[Line]:
    """A line for each part, with its groups and times beside it or, if they don't fit, below."""
    listed = list(parts.items())
    if len(listed) > _MOST_PARTS and any(part.held_out is not None for _, part in listed):
        listed = [(name, part) for name, part in listed if not Part(name).is_train_of_fold]
    shown = dict(listed[: _MOST_PARTS - 3] if len(listed) > _MOST_PARTS else listed)
    shown |= {name: part for name, part in parts.items() if not Part(name).fold}
    notes = {}
    for name, part in shown.items():
        groups = "" if part.groups is None else counted(part.groups, "group")
        if part.held_out is not None:
            groups = visible(f"holds out {quote(part.held_out)}")
        notes[name] = f"{groups}  {period(part.time) if part.time else ''}".strip()
    names, digits = max(map(len, shown)), max(len(f"{part.rows:,}") for part in shown.values())
    room = width - names - digits - 14
    is_beside = room - max(map(len, notes.values())) >= 12
    bar = max(0, min(_LONGEST_BAR, room - is_beside * (max(map(len, notes.values())) + 2)))
    lines: list[Line] = []
    for name, part in shown.items():
        figures = f"  {part.rows:>{digits},}  {percent(part.share):>6}  "
        lines.append([(f"  {name:<{names}}", "bold"), (figures, ""), _bar(name, part.share, bar)])
        if notes[name] and is_beside:
            lines[-1].append((f"  {notes[name]}", "dim"))
        elif notes[name]:
            lines.append([(f"    {notes[name]}", "dim")])
    more = len(parts) - len(shown)
    return [*lines, [(f"  and {more:,} more parts", "dim")]] if more else lines


def _target(manifest: Manifest, classes: int) -> str:
    recipe, kinds = manifest.recipe, manifest.inferred.labels
    kind = counted(classes, "label" if recipe.multilabel else "class")
    if any(name in kinds and kinds[name].kind == "continuous" for name in recipe.target):
        kind = f"continuous, shown in {counted(classes, 'bin')}"
    names = ", ".join(recipe.target[:3]) + (", ..." if len(recipe.target) > 3 else "")
    return visible(f"{names}: {kind}")


def _classes(manifest: Manifest, width: int) -> list[Line]:
    """The largest classes' shares in each part."""
    classes = manifest.classes or {}
    by_part = {
        Part(name): part.classes
        for name, part in manifest.parts.items()
        if part.classes and not Part(name).is_train_of_fold
    }
    if not by_part:
        return []
    count = _MOST_CLASSES if len(classes) <= _MOST_CLASSES else 8
    largest = set(nlargest(count, classes, lambda name: classes[name].rows))
    shown = [name for name in classes if name in largest]
    names = min(max(width_of(class_name(name)) for name in shown), max(10, width // 3))
    columns = list(by_part)[: max(1, (width - names - 2) // 9)][:6]
    bar = max(0, min(12, (width - names - 2) // len(columns) - 9))
    top = max(by_part[part][name].share for part in columns for name in shown) or 1
    heads = "".join(f"  {part.fold or part:>6} {'':{bar}}" for part in columns)
    title = _target(manifest, len(classes))
    lines: list[Line] = [[], [(title, "bold")], [(f"  {'':{names}}{heads}", "dim")]]
    for name in shown:
        line = [(f"  {fitted(class_name(name), names)}", "")]
        for part in columns:
            share = by_part[part][name].share
            line += [
                (f"  {percent(share):>6} ", "" if share else "red"),
                _bar(part, share / top, bar),
            ]
        lines.append(line)
    more = len(classes) - len(shown)
    return [*lines, [(f"  and {more:,} smaller", "dim")]] if more else lines


def _dropped(dropped: dict[str, int]) -> list[Line]:
    totals = Counter[str]()
    for reason, rows in dropped.items():
        totals[Part(reason).role] += rows
    over = " (summed over folds)" if any(Part(reason).fold for reason in dropped) else ""
    reasons = ", ".join(
        f"{counted(rows, 'row')} {_DROPPED.get(why, f'for {why}')}" for why, rows in totals.items()
    )
    return [[], [(f"Dropped{over}: ", "yellow"), (reasons, "")]] if dropped else []


def _fitted(how: ScaleOptions, columns: Iterable[str]) -> str:
    steps = [f"{how.impute} for missing values"] if how.impute else []
    if how.method != "none":
        steps.append(f"{how.method} scaling")
    return f"Fitted on train ({', '.join(steps)}): {listing(columns, 20)}"


def summary(outcome: Outcome, width: int) -> list[Line]:
    manifest, _, remarks, where = outcome
    rows = counted(manifest.rows, "row")
    done, planned = _VERBS.get(manifest.command, ("Split", "split"))
    title = f"{done} {rows} into {visible(where)}" if where else f"Would {planned} {rows} (dry run)"
    lines: list[Line] = [[(title, "bold")], *_parts(manifest.parts, width)]
    if manifest.scale and manifest.scaling:
        remarks = [_fitted(manifest.scale, next(iter(manifest.scaling.values()))), *remarks]
    else:
        lines += _classes(manifest, width)
    lines += _dropped(manifest.dropped)
    files = manifest.data_files
    if files and "/part-" in files[0].path:
        remarks = [f"The rows are in shards, such as {files[0].path}.", *remarks]
    for remark in remarks:
        lines += [[], [(visible(remark), "cyan" if remark.startswith("Hint") else "")]]
    return lines
