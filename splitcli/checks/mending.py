"""The commands that findings offer."""

import os
import shlex
from functools import cached_property
from itertools import chain, count
from typing import Any

import numpy as np

from splitcli.checks.structure import Structure
from splitcli.pipeline.command_line import command_line
from splitcli.pipeline.describe import count_groups
from splitcli.pipeline.facts import Facts
from splitcli.pipeline.stored import Parts
from splitcli.recipe import DEFAULT_FOLDS, DEFAULT_SEED, ROLES, Reading, Recipe
from splitcli.rules import TIME_OPTIONS
from splitcli.sizes import none_empty
from splitcli.storage.inputs import STDIN

_BIND_THE_OLD_SPLIT = ("extend", "id", "key", "like_sklearn")
_LEAST_FOLD_ROWS = 4
_PART_SIZES = ("train_size", "val_size", "test_size")
_NOT_BY_TIME = ("seed", "balance", "min_per_class", "repeats", "leave_one_out")
_CARRIED_OVER = (
    "target",
    "bins",
    "multilabel",
    "label_sep",
    "group",
    "independent",
    "ignore",
    "time",
    "time_format",
    "per",
    "decimal",
)


def _unused(folder: str) -> str:
    names = chain([folder], (f"{folder}-{number}" for number in count(2)))
    return next(name for name in names if not os.path.lexists(name))


def _command(was: str, options: dict[str, Any], stratify: bool) -> tuple[str, dict[str, Any]]:
    """The command for these options, and those of them that it takes."""
    has_folds = was == "kfold" or "folds" in options
    if "time" in options:
        unwanted = (*_NOT_BY_TIME, *["mark"] * has_folds)
        options = {name: value for name, value in options.items() if name not in unwanted}
        if has_folds:
            return "timeseries", {**options, "folds": options.get("folds", DEFAULT_FOLDS)}
        return ("threeway" if was == "threeway" else "timeseries"), options
    if has_folds or was == "threeway":
        return ("kfold" if has_folds else "threeway"), options
    if "balance" in options and "target" not in options:
        options = {"target" if name == "balance" else name: v for name, v in options.items()}
    return ("stratify" if stratify else "random"), options


class Mender:
    def __init__(
        self, parts: Parts, recipe: Recipe, sizes: list[int], facts: Facts, structure: Structure
    ) -> None:
        self.parts, self.recipe, self.sizes, self.facts = parts, recipe, sizes, facts
        self.structure = structure
        # What earlier findings need, which a later fix must not undo. None takes an option away.
        self.needed: dict[str, Any] = structure.needed_options()

    def for_classes(self) -> str:
        if self.recipe.by_time:
            labels = self.facts.labels
            each = "range of the target" if labels and labels.strata.along is not None else "class"
            return f"Cut elsewhere, or report the score for each {each} on its own."
        if self.recipe.stratified:
            return "The split is stratified already. Collect more of these classes, or merge them."
        return self.resplit(stratify=True)

    def for_groups(self) -> str:
        if self.groups_recur and self._was_by_time:
            return (
                "To test on later rows of the same groups, leave out --group. To test on unseen "
                f"groups instead: {self.resplit(by_time=False, beside='by-group')}"
            )
        return self.resplit(by_time=False)

    def for_copies(self, has_many_repeats: bool) -> str:
        """The default keeps every kind of copy together, but asks where most rows repeat."""
        if has_many_repeats:
            self.needed["duplicates"] = "together"
        else:
            self.needed.setdefault("duplicates", None)
        return self.resplit()

    def for_size(self) -> str:
        if self._folds:
            return "Average over the folds."
        if self.recipe.per:
            return "Hold out more rows of each series."
        groups, has_test = self.facts.groups, len(self.sizes) == len(ROLES)
        folds = min(DEFAULT_FOLDS, sum(self.sizes) // _LEAST_FOLD_ROWS)
        if groups is not None and not self._was_by_time:
            folds = min(folds, count_groups(groups) - has_test)
        if folds < 2:
            return "Collect more data."
        sizes: dict[str, Any] = {"folds": folds}
        if (test := self.recipe.size("test_size")) and test.is_span:  # vals as long might not fit
            sizes["val_size"] = f"{100 * self.sizes[0] / sum(self.sizes) / (folds + 1):.2g}%"
        elif has_test and not test:
            sizes["test_size"] = f"{100 * self.sizes[-1] / sum(self.sizes):.3g}%"
        return self.resplit(beside="folds", **sizes)

    @property
    def _was_by_time(self) -> bool:
        manifest = self.parts.stored.manifest
        return bool(manifest and "time" in manifest["options"])

    @cached_property
    def groups_recur(self) -> bool:
        """Whether a cut by time would leave too few unseen groups, so that one must be chosen."""
        return self._recur(self._folds)

    @property
    def _folds(self) -> int:
        return len(self.parts.stored.rounds()) * ("/" in self.parts.names[0])

    def _recur(self, folds: int) -> bool:
        times, groups = self.facts.times, self.facts.groups
        if times is None or groups is None:
            return False
        ends = np.cumsum([1] * (folds + 1) if folds else self.sizes)
        cuts = np.sort(times.values)[ends[:-1] * len(groups) // ends[-1]]
        periods = np.searchsorted(cuts, times.values, "right")
        first_periods = np.full(len(groups), len(cuts))
        np.minimum.at(first_periods, groups, periods)
        seen = np.bincount(periods, first_periods[groups] < periods)
        return bool((seen > 0.45 * np.bincount(periods)).any())

    def _recorded_inputs(self) -> list[str] | None:
        """The files that our own split was made from, if they can be given again."""
        folder, manifest = self.parts.stored.folder, self.parts.stored.manifest
        if not (folder and manifest):
            return None
        paths = [entry["path"] for entry in manifest["inputs"]]
        places = [folder.resolve(path) for path in paths]
        if STDIN in paths or not all(place.remote or place.exists() for place in places):
            return None
        return list(map(str, places))

    def _from_the_parts(self) -> tuple[list[str], dict[str, Any]]:
        """With no input to go back to, the parts together are the table."""
        table, given = self.parts.table, self.recipe.given()
        options = {
            name: given[name] for name in (*_CARRIED_OVER, *Reading._fields) if name in given
        }
        if self.parts.stored.manifest:  # our parts have no title
            options.pop("skip_rows", None)
        sources = [s for s in table.sources if set(s.columns) == set(table.sources[0].columns)]
        if len({source.form for source in sources}) > 1:
            options["format"] = sources[0].format
        if self._folds:
            options["folds"] = max(self._folds, 2)
        elif self.sizes != none_empty([4, 1], sum(self.sizes)):
            options["ratios"] = ":".join(map(str, self.sizes))
        return [source.name for source in sources] if table.files else ["DATA"], options

    def _scaled_from(self) -> str | None:
        folder, manifest = self.parts.stored.folder, self.parts.stored.manifest
        if not (folder and manifest and manifest["command"] == "scale"):
            return None
        return shlex.join(str(folder.resolve(one)) for one in manifest["options"]["scale"]["from"])

    def resplit(
        self,
        stratify: bool = False,
        by_time: bool | None = None,
        beside: str | None = None,
        **changes: Any,
    ) -> str:
        """The command that makes the split again with some options changed, or another `beside` it.

        `by_time` chooses between time and groups, where both can't be had.
        """
        if source := self._scaled_from():  # all rows would have had a say in the scaling
            return f"Check {source} with the same options, mend that, and scale it again."
        if inputs := self._recorded_inputs():
            options, command = self.recipe.given(), self.recipe.command
            stratify |= self.recipe.stratified
        else:
            (inputs, options), command = self._from_the_parts(), "random"
            stratify, beside = bool(self.recipe.target), beside or "resplit"
        options = {**options, **self.needed, **changes}
        options = {name: value for name, value in options.items() if value is not None}
        left_out = [*_BIND_THE_OLD_SPLIT, *["seed"] * (options.get("seed") == DEFAULT_SEED)]
        if "folds" in changes:
            left_out += {"ratios", "train_size", "val_size", "cutoff"} - changes.keys()
        left_out += ["ignore"] * (options.get("duplicates") == "spread")
        must_choose = self._recur(changes["folds"]) if "folds" in changes else self.groups_recur
        if by_time is None:
            by_time = self._was_by_time or self.structure.is_in_time_order
        if must_choose and by_time:
            left_out += ["group"]
        elif must_choose:
            spans = [n for n in _PART_SIZES if (size := self.recipe.size(n)) and size.is_span]
            left_out += [*TIME_OPTIONS, "order", *spans, *["val_size"] * ("folds" in options)]
        options = {name: value for name, value in options.items() if name not in left_out}
        if "time" in options:
            options.pop("independent", None)
        command, options = _command(command, options, stratify or "balance" in changes)
        ending = [_unused(beside)] if beside else [str(self.parts.stored.folder), "--force"]
        return command_line(Recipe.of({**options, "command": command}), inputs, "-o", *ending)
