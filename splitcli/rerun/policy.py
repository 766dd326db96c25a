"""A run into a folder that holds a split already: which rows must keep their parts."""

import posixpath
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from splitcli.commit import Workspace
from splitcli.engine.plan import Plan
from splitcli.errors import InputError, Notice, OutputError
from splitcli.formats.table import Table
from splitcli.manifest import Manifest, PartRecord, asked_by, load_from
from splitcli.parts import Part
from splitcli.recipe import Recipe
from splitcli.rerun.matching import match_rows
from splitcli.rerun.pins import Extension, current_rows, parted_by_algorithm_1
from splitcli.rerun.previous import PreviousSplit, ledger_from_parts, require_same_parts
from splitcli.storage.inputs import STDIN
from splitcli.storage.locations import Location
from splitcli.survey.sample import Sample


class Rerun(NamedTuple):
    """How a run stands to the splits before it."""

    extension: Extension | None = None
    replayed: PreviousSplit | None = None  # the split to make again, as its manifest says
    redrawn: PreviousSplit | None = None  # one of the same input, which a new draw must equal
    recut: PreviousSplit | None = None  # one by time, whose train must not reach a later part
    notices: tuple[Notice, ...] = ()

    def verified(
        self, manifest: Manifest, plan: Plan, table: Table, recipe: Recipe, scratch: Location
    ) -> Manifest:
        """Refuse a plan that moves rows which must stay, and else return the manifest to write."""
        if self.redrawn:
            _require_same_draw(self.redrawn, manifest)
        if self.recut:
            _require_train_stays(self.recut, manifest, plan, table, recipe, scratch)
        if self.replayed is None:
            return manifest
        manifest.require_fingerprint_of(self.replayed.manifest)
        return replace(manifest, warnings=self.replayed.manifest.warnings)


def _has_same_input(before: Manifest, table: Table) -> bool:
    if len(before.inputs) != len(table.files):
        return False
    pairs = list(zip(table.files, before.inputs, strict=True))
    if any(file.stamp and file.stamp.size != entry.bytes for file, entry in pairs):
        return False
    return all(file.checksummed().checksum == entry.checksum for file, entry in pairs)


def input_paths(table: Table, out: Location) -> list[str]:
    """The inputs as a manifest in `out` names them."""
    return [
        file.origin.relative_to(out) if file.stamp or file.origin.remote else STDIN
        for file in table.files
    ]


def _is_same_source(before: Manifest, table: Table, out: Location) -> bool:
    """Whether the input lies where it did. Shards come and go, so their folders stand for them."""
    paths = [{entry.path for entry in before.inputs}, set(input_paths(table, out))]
    if before.inferred.sharded or len(table.files) > 1:
        paths = [set(map(posixpath.dirname, each)) for each in paths]
    return bool(paths[0] & paths[1])


def _to_extend(folder: Location) -> PreviousSplit | None:
    manifest = load_from(folder)
    if manifest:
        return PreviousSplit(folder, manifest)
    if folder.exists() and any(not name.startswith(".") for name in folder.files()):
        raise InputError(f"--extend {folder} has no manifest.json, so it is not a split of ours.")
    return None


def _free_options(before: Manifest, recipe: Recipe) -> list[str]:
    """The options in which a run may differ from its folder's split, since they move no row."""
    free = ["independent"] if before.algorithm_version == 1 else []
    if recipe.extend == ".":
        free += ["extend", "id", "key", "like_sklearn"]
    elif before.recipe.extend == "." and not recipe.extend:
        free += ["extend", "id"]
    return free


def plan_rerun(
    table: Table, recipe: Recipe, base: Location | None, space: Workspace, force: bool
) -> Rerun:
    """Compare a run with the split in its output folder, and with the `base` that it extends.

    A run that can't keep the previous rows in their parts raises an error, unless `force` lets it
    draw afresh.
    """
    own = None
    if space.folder and space.folder.previous:
        own = PreviousSplit(space.out, space.folder.previous)
        space.folder.require_same(asked_by(recipe), _free_options(own.manifest, recipe))
    if base:
        return _extending(table, recipe, base, None if force else own, space.scratch)
    if own is None:
        return Rerun()
    if force:
        is_changed = own.manifest.asked == asked_by(recipe) and not _has_same_input(
            own.manifest, table
        )
        if is_changed and _is_same_source(own.manifest, table, space.out) and not recipe.key:
            message = "The input has changed since the last run, and --force drew the parts afresh."
            return Rerun(notices=(Notice("input-changed", message),))
        return Rerun()
    if _has_same_input(own.manifest, table):
        if own.has_ledger() and own.manifest.algorithm_version == recipe.algorithm:
            return Rerun(Extension([own], space.scratch, is_replay=True), replayed=own)
        if own.manifest.ledger:
            return Rerun(Extension([own], space.scratch))
        return Rerun(redrawn=own)
    if not _is_same_source(own.manifest, table, space.out):
        assert space.folder
        raise space.folder.different(f"a split of another input ({own.manifest.inputs[0].path})")
    return _on_changed_input(recipe, own, space.scratch)


def _extending(
    table: Table,
    recipe: Recipe,
    folder: Location,
    own: PreviousSplit | None,
    scratch: Location,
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
        and last.manifest.asked | same == asked_by(recipe) | same
        and last.manifest.algorithm_version == recipe.algorithm
        and _has_same_input(last.manifest, table)
    )
    if is_unchanged and last.manifest.ledger is None:
        return Rerun(replayed=last)
    if is_unchanged and last.has_ledger():
        return Rerun(Extension([last], scratch, is_replay=True), replayed=last)
    return Rerun(Extension(previous, scratch))


def _on_changed_input(recipe: Recipe, own: PreviousSplit, scratch: Location) -> Rerun:
    changed = "The input has changed since the last run"
    if recipe.by_time:
        advice = "" if recipe.cutoff else " A fixed --cutoff keeps rows in their parts."
        message = f"{changed}, so the test set may have too. No row of train is tested on.{advice}"
        return Rerun(recut=own, notices=(Notice("input-changed", message),))
    if recipe.like_sklearn or recipe.repeats or recipe.leave_one_out:
        raise OutputError(
            f"{changed}, and a split with --like-sklearn, --repeats or --leave-one-out can't keep "
            f"its rows in their parts. Give --force to draw afresh in {own.folder}."
        )
    notice = Notice("input-changed", f"{changed}. The rows that it had then keep their parts.")
    return Rerun(None if recipe.key else Extension([own], scratch), notices=(notice,))


def _require_same_draw(previous: PreviousSplit, now: Manifest) -> None:
    """Refuse to move rows of an unchanged input, as other rules for copies would."""
    if previous.manifest.fingerprint == now.fingerprint:
        return
    if previous.manifest.algorithm_version < now.algorithm_version:
        raise parted_by_algorithm_1(previous)
    raise OutputError(
        f"{previous.folder} holds a different split of this input. Give --force to replace it, "
        "or choose another folder with -o."
    )


def _ends_before(earlier: PartRecord, later: PartRecord) -> bool:
    """Whether one part's last time is before another's first. Dates are ISO text, which sorts."""
    if earlier.time is None or later.time is None:
        return False
    end, start = earlier.time.last, later.time.first
    if isinstance(end, str) and isinstance(start, str):
        return end.removesuffix("+00:00") < start.removesuffix("+00:00")
    return not isinstance(end, str) and not isinstance(start, str) and end < start


def _require_train_stays(
    previous: PreviousSplit,
    now: Manifest,
    plan: Plan,
    table: Table,
    recipe: Recipe,
    scratch: Location,
) -> None:
    """Refuse a new cut by time that would test on rows that a model was trained on."""
    current = None
    for each in plan.rounds():
        first, code = next(iter(each.parts.items()))
        train = Part(first)
        later = [
            name for name in now.part_names if name != train and name.fold in (train.fold, None)
        ]
        if all(_ends_before(previous.manifest.parts[train], now.parts[name]) for name in later):
            continue
        if not previous.has_parts():
            raise previous.nothing_to_recall()
        if current is None:
            sample = Sample(table, table.columns, recipe.target)
            current = current_rows(sample, recipe, [], by_value=False)
        match = match_rows(current, ledger_from_parts(previous, current, {train: code}, scratch))
        moved = np.flatnonzero(match.is_known & (each.codes >= 0) & (each.codes != code))
        if len(moved):
            raise OutputError(
                f"The input has changed, and the new cut would move {len(moved):,} of the rows of "
                f"{train} in {previous.folder} to a later part, such as "
                f"{table.locate(int(moved[0]))}. "
                "Give a later --cutoff, or --force to cut afresh."
            )
