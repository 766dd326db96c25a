"""A plan in numbers: the body of the manifest."""

from collections import Counter
from typing import Any

import numpy as np
import xxhash

from splitcli.arrays.sorting import chunks, tally
from splitcli.arrays.types import Array
from splitcli.engine.plan import DROPS, Plan
from splitcli.engine.timeline import Times
from splitcli.errors import UsageError
from splitcli.manifest import MANIFEST_VERSION, Manifest, options_of
from splitcli.pipeline.compromises import absent_classes, missed_sizes, short_classes
from splitcli.pipeline.facts import Facts
from splitcli.recipe import ROLES, Recipe
from splitcli.sizes import exact_rows
from splitcli.version import VERSION


def heading(recipe: Recipe) -> Manifest:
    return {
        "manifest_version": MANIFEST_VERSION,
        "splitcli_version": VERSION,
        "algorithm_version": recipe.algorithm,
        "command": recipe.command,
        "seed": recipe.random_seed,
        "ratios": {},
        "options": options_of(recipe),
        "inputs": [],
    }


def _classes(names: list[str], counts: Array, rows: int) -> dict[str, Any]:
    entries = zip(names, counts.tolist(), np.round(counts / rows, 6).tolist(), strict=True)
    return {name: {"rows": count, "share": share} for name, count, share in entries}


def count_groups(groups: Array, held: Array | None = None) -> int:
    is_seen = np.zeros(len(groups), bool)
    is_seen[groups if held is None else groups[held]] = True
    return int(np.count_nonzero(is_seen))


def time_range(times: Times, held: Array | None = None) -> dict[str, Any]:
    values = (
        times.values[at] if held is None else times.values[at].compress(held[at])
        for at in chunks(len(times.values))
    )
    ends = np.array([(some.min(), some.max()) for some in values if len(some)])
    return {"first": times.show(ends.min()), "last": times.show(ends.max())}


def _entry(
    facts: Facts, rows: int, classes: dict[str, Any] | None, held: Array | None
) -> dict[str, Any]:
    entry: dict[str, Any] = {"rows": rows}
    entry |= {} if held is None else {"share": round(rows / facts.table.rows, 6)}
    entry |= {} if classes is None else {"classes": classes}
    entry |= {} if facts.groups is None else {"groups": count_groups(facts.groups, held)}
    return entry | ({"time": time_range(facts.times, held)} if facts.times else {})


def describe(facts: Facts, plan: Plan) -> Manifest:
    recipe, labels, total = facts.recipe, facts.labels, facts.table.rows
    shown = labels.shown_order() if labels else np.zeros(0, np.intp)
    names = [labels.names[at] for at in shown.tolist()] if labels else []
    parts: dict[str, Any] = {}
    fingerprint, absences, dropped = xxhash.xxh3_128(), {}, Counter[str]()
    fewest = np.full(len(names), total)
    for each in plan.rounds():
        fingerprint.update(np.maximum(each.codes, -1).astype(np.int8, copy=False).data)
        table = labels.strata.table(each.codes, len(ROLES))[shown] if labels else None
        for name, role in each.parts().items():
            held = each.codes == role
            if not (rows := int(np.count_nonzero(held))):
                raise UsageError(f"{name} would be empty. {_why_empty(recipe)}")
            classes = None if table is None else _classes(names, table[:, role], rows)
            parts[name] = _entry(facts, rows, classes, held) | {"files": []}
            if table is not None:
                absences[name] = table[:, role] == 0
                fewest = np.minimum(fewest, table[:, role])
        for reason, code in DROPS.items() if each.codes.min() < 0 else ():
            is_shared = reason == "duplicate" and recipe.duplicates == "drop"
            if rows := int(np.count_nonzero(each.codes == code)):
                dropped[("" if is_shared else each.prefix) + reason] = rows
    totals = tally(labels.strata.ids, labels.strata.count)[shown] if labels else None
    notices = [*facts.table.notices(), *facts.notices, *plan.notices]
    notices += missed_sizes(facts, plan, {name: part["rows"] for name, part in parts.items()})
    if labels and labels.strata.along is None:
        notices += absent_classes(names, absences)
    if recipe.min_per_class and totals is not None:
        apart = sum(not name.endswith("/train") for name in parts) // (recipe.repeats or 1)
        notices += short_classes(names, fewest, totals, recipe.min_per_class, apart)
    return {
        **heading(recipe),
        "ratios": _ratios(recipe, parts, total - dropped["duplicate"]),
        **_entry(facts, total, None if totals is None else _classes(names, totals, total), None),
        "parts": parts,
        "dropped": dict(dropped),
        "fingerprint": fingerprint.hexdigest(),
        "warnings": [notice._asdict() for notice in notices],
    }


def _why_empty(recipe: Recipe) -> str:
    if recipe.key:
        return "There are too few values of --key for these sizes."
    if recipe.by_time:
        return "All its rows are dropped: shorten --gap, or check --label-end and --window."
    return "There are too few rows or groups that are free to move."


def _ratios(recipe: Recipe, parts: dict[str, Any], rows: int) -> dict[str, float]:
    """The shares that were asked for or, if the sizes weren't shares, those that came out."""
    sizes = recipe.part_sizes()
    if recipe.has_folds or recipe.cutoff or any(s and s.unit != "share" for s in sizes.values()):
        return {
            name.rpartition("/")[2]: part["share"]
            for name, part in parts.items()
            if "/" not in name or name.startswith("fold-1/")
        }
    if recipe.like_sklearn and all(sizes.values()):
        return {name: round(float(size.amount), 6) for name, size in sizes.items() if size}
    shares = zip(sizes, exact_rows(sizes, rows), strict=True)
    return {name: round(float(exact / rows), 6) for name, exact in shares}
