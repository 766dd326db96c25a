"""A run into a folder that holds a split already: which rows must keep their parts."""

import posixpath
from typing import NamedTuple

import numpy as np

from splitcli import manifest as manifests
from splitcli.engine.plan import Plan
from splitcli.errors import InputError, Notice, OutputError
from splitcli.formats.table import Table
from splitcli.manifest import Manifest, asked_of
from splitcli.pipeline.earlier import PreviousSplit, ledger_from_parts, require_same_parts
from splitcli.pipeline.extend import Extension, current_rows, parted_by_earlier_release
from splitcli.pipeline.matching import match_rows
from splitcli.pipeline.workspace import Workspace
from splitcli.recipe import Recipe
from splitcli.sizes import TRAIN
from splitcli.storage.inputs import STDIN
from splitcli.storage.places import Place
from splitcli.survey.sample import Sample

# Extending in place moves no row, so it may take over from a split that was made in these ways.
_FREE_WHEN_EXTENDING = ("extend", "id", "key", "like_sklearn")


class Rerun(NamedTuple):
    """How a run stands to the splits before it."""

    extension: Extension | None = None
    replayed: PreviousSplit | None = None  # the split to make again, as its manifest says
    redrawn: PreviousSplit | None = None  # one of the same input, which a new draw must equal
    recut: PreviousSplit | None = None  # one by time, whose train must not reach a later part
    notices: tuple[Notice, ...] = ()


def _has_same_input(before: Manifest, table: Table) -> bool:
    if len(before["inputs"]) != len(table.files):
        return False
    pairs = list(zip(table.files, before["inputs"], strict=True))
    if any(file.stamp and file.stamp.size != entry["bytes"] for file, entry in pairs):
        return False
    return all(file.checksummed()["checksum"] == entry["checksum"] for file, entry in pairs)


def input_paths(table: Table, out: Place) -> list[str]:
    """The inputs as a manifest in `out` names them."""
    return [
        file.origin.relative_to(out) if file.stamp or file.origin.remote else STDIN
        for file in table.files
    ]


def _is_same_source(before: Manifest, table: Table, out: Place) -> bool:
    """Whether the input lies where it did. Shards come and go, so their folders stand for them."""
    paths = [{entry["path"] for entry in before["inputs"]}, set(input_paths(table, out))]
    if before["options"].get("inferred", {}).get("sharded") or len(table.files) > 1:
        paths = [set(map(posixpath.dirname, each)) for each in paths]
    return bool(paths[0] & paths[1])


def _to_extend(folder: Place) -> PreviousSplit | None:
    manifest = manifests.load_from(folder)
    if manifest:
        return PreviousSplit(folder, manifest)
    if folder.exists() and any(not name.startswith(".") for name in folder.files()):
        raise InputError(f"--extend {folder} has no manifest.json, so it is not a split of ours.")
    return None


def plan_rerun(
    table: Table, recipe: Recipe, asked: Manifest, base: Place | None, space: Workspace, force: bool
) -> Rerun:
    """Compare a run with the split in its output folder, and with the `base` that it extends.

    `asked` is the heading of the run's own manifest. A run that can't keep the earlier rows in
    their parts raises an error, unless `force` lets it draw afresh.
    """
    own = None
    if space.folder and space.folder.earlier:
        own = PreviousSplit(space.out, space.folder.earlier)
        was_extended_in_place = own.manifest["options"].get("extend") == "."
        free: tuple[str, ...] = ("extend", "id") if was_extended_in_place and not base else ()
        space.folder.require_same(
            asked_of(asked), _FREE_WHEN_EXTENDING if recipe.extend == "." else free
        )
    if base:
        return _extending(table, recipe, asked, base, None if force else own, space.scratch)
    if own is None:
        return Rerun()
    if force:
        is_changed = asked_of(own.manifest) == asked_of(asked) and not _has_same_input(
            own.manifest, table
        )
        if is_changed and _is_same_source(own.manifest, table, space.out) and not recipe.key:
            message = "The input has changed since the last run, and --force drew the parts afresh."
            return Rerun(notices=(Notice("input-changed", message),))
        return Rerun()
    if _has_same_input(own.manifest, table):
        if own.has_ledger() and own.manifest["algorithm_version"] == recipe.algorithm:
            return Rerun(Extension([own], space.scratch, is_replay=True), replayed=own)
        if "ledger" in own.manifest:
            return Rerun(Extension([own], space.scratch))
        return Rerun(redrawn=own)
    if not _is_same_source(own.manifest, table, space.out):
        assert space.folder
        raise space.folder.different(
            f"a split of another input ({own.manifest['inputs'][0]['path']})"
        )
    return _on_changed_input(recipe, own, space.scratch)


def _extending(
    table: Table,
    recipe: Recipe,
    asked: Manifest,
    folder: Place,
    own: PreviousSplit | None,
    scratch: Place,
) -> Rerun:
    base = _to_extend(folder)
    previous = [base] if base else []
    if own and recipe.extend != ".":  # it holds the rows that the last run added to the base
        previous.insert(0, own)
    if not previous:
        notice = Notice("extend-missing", f"There is no split in {folder} yet: starting afresh.")
        return Rerun(Extension([], scratch), notices=(notice,))
    for split in previous:
        require_same_parts(split, recipe)
    last, same = previous[0], {"extend": None}
    is_unchanged = (
        recipe.extend == "."
        and asked_of(last.manifest) | same == asked_of(asked) | same
        and last.manifest["algorithm_version"] == recipe.algorithm
        and _has_same_input(last.manifest, table)
    )
    if is_unchanged and "ledger" not in last.manifest:
        return Rerun(replayed=last)
    if is_unchanged and last.has_ledger():
        return Rerun(Extension([last], scratch, is_replay=True), replayed=last)
    return Rerun(Extension(previous, scratch))


def _on_changed_input(recipe: Recipe, own: PreviousSplit, scratch: Place) -> Rerun:
    changed = "The input has changed since the last run"
    if recipe.by_time:
        advice = "" if recipe.cutoff else " A fixed --cutoff keeps rows in their parts."
        message = f"{changed}, so the test set may have too. No train row left train.{advice}"
        return Rerun(recut=own, notices=(Notice("input-changed", message),))
    if recipe.like_sklearn or recipe.repeats or recipe.leave_one_out:
        raise OutputError(
            f"{changed}, and a split with --like-sklearn, --repeats or --leave-one-out can't keep "
            f"its rows in their parts. Give --force to draw afresh in {own.folder}."
        )
    notice = Notice("input-changed", f"{changed}. The rows that it had then keep their parts.")
    return Rerun(None if recipe.key else Extension([own], scratch), notices=(notice,))


def require_same_draw(previous: PreviousSplit, now: Manifest) -> None:
    """Refuse to move rows of an unchanged input, as newer rules than the folder's would."""
    is_older = previous.manifest["algorithm_version"] < now["algorithm_version"]
    if is_older and previous.manifest["fingerprint"] != now["fingerprint"]:
        raise parted_by_earlier_release(previous)


def _ends_before(earlier: object, later: object) -> bool:
    """Whether one time of a manifest is before another. Dates are ISO text, which sorts."""
    if isinstance(earlier, str) and isinstance(later, str):
        return earlier.removesuffix("+00:00") < later.removesuffix("+00:00")
    return isinstance(earlier, int | float) and isinstance(later, int | float) and earlier < later


def require_train_stays(
    previous: PreviousSplit, now: Manifest, plan: Plan, table: Table, recipe: Recipe, scratch: Place
) -> None:
    """Refuse a new cut by time that would test on rows that a model was trained on."""
    current = None
    for each in plan.rounds():
        train = f"{each.prefix}train"
        later = [name for name in now["parts"] if name == "test" or name == f"{each.prefix}val"]
        end = previous.manifest["parts"][train]["time"]["last"]
        if all(_ends_before(end, now["parts"][name]["time"]["first"]) for name in later):
            continue
        if not previous.has_parts():
            raise previous.nothing_to_recall()
        current = current or current_rows(Sample(table, table.columns, recipe.target), recipe, [])
        match = match_rows(current, ledger_from_parts(previous, current, {train: TRAIN}, scratch))
        moved = np.flatnonzero(match.is_known & (each.codes > TRAIN))
        if len(moved):
            raise OutputError(
                f"The input has changed, and the new cut would move {len(moved):,} of the rows of "
                f"{train} in {previous.folder} to a later part, such as "
                f"{table.locate(int(moved[0]))}. "
                "Give a later --cutoff, or --force to cut afresh."
            )
