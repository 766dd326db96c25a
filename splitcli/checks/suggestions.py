"""The fixes that findings suggest: commands that split again, with only the flags they need."""

import os
import shlex
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import chain, count
from typing import Any

import numpy as np

from splitcli.checks.structure import Structure
from splitcli.options import TimeOptions
from splitcli.parts import usual_parts
from splitcli.pipeline.command_line import BIND_AN_OLD_SPLIT, by_time, command_line
from splitcli.pipeline.describe import count_groups
from splitcli.pipeline.scan import KeyColumns
from splitcli.recipe import DEFAULT_FOLDS, Recipe
from splitcli.sizes import apportion_nonempty
from splitcli.storage.inputs import STDIN, resolve
from splitcli.stored import OpenParts

_LEAST_FOLD_ROWS = 4
_PART_SIZES = ("train_size", "val_size", "test_size")


def unused_folder(name: str) -> str:
    names = chain([name], (f"{name}-{number}" for number in count(2)))
    return next(name for name in names if not os.path.lexists(name))


class Suggestions:
    """Fixes for one round of a split. Each trades no leak for another."""

    def __init__(
        self,
        parts: OpenParts,
        recipe: Recipe,
        sizes: Sequence[int],
        keys: KeyColumns,
        structure: Structure,
        duplicates: Callable[[], str | None],
    ) -> None:
        """`duplicates` gives the value of --duplicates under which no copies would cross."""
        self.parts = parts
        self.recipe = recipe
        self.sizes = list(sizes)
        self.keys = keys
        self.structure = structure
        self.duplicates = duplicates
        self.manifest = parts.stored.manifest
        self.was_by_time = parts.stored.recipe.by_time
        self.folds = parts.stored.round_count if parts.names[0].fold else 0

    def for_classes(self) -> str:
        if self.recipe.hold_out:
            return "Hold out other rows, or report the score for each class on its own."
        if self.recipe.by_time:
            labels = self.keys.labels
            each = "range of the target" if labels and labels.strata.along is not None else "class"
            return f"Cut elsewhere, or report the score for each {each} on its own."
        if self.recipe.stratified:
            return "The split is stratified already. Collect more of these classes, or merge them."
        return self.resplit(stratify=True)

    def for_groups(self) -> str:
        if self.groups_recur and self.was_by_time:
            return (
                "To test on later rows of the same groups, leave out --group. To test on unseen "
                f"groups instead: {self.resplit(prefer_time=False, beside='by-group')}"
            )
        return self.resplit(prefer_time=False)

    def for_places(self, grid: str) -> str:
        """Keep each cell of a grid whole, and the groups that are whole already."""
        groups = [column.name for column in self.keys.group_columns]
        return self.resplit(prefer_time=False, group=[*groups, grid], time=None, per=None)

    def for_size(self) -> str:
        if self.folds:
            return "Average over the folds."
        if self.recipe.per:
            return "Hold out more rows of each series."
        groups, has_test = self.keys.groups, len(self.sizes) > 2
        total = sum(self.sizes)
        folds = min(DEFAULT_FOLDS, total // _LEAST_FOLD_ROWS)
        if groups is not None and not self.was_by_time:
            folds = min(folds, count_groups(groups) - has_test)
        if folds < 2:
            return "Collect more data."
        sizes: dict[str, Any] = dict.fromkeys(("ratios", "train_size", "val_size", "cutoff"))
        test = self.recipe.size("test_size")
        if test and test.is_span:  # vals as long might not fit
            sizes["val_size"] = f"{100 * self.sizes[0] / total / (folds + 1):.2g}%"
        elif has_test and not test:
            sizes["test_size"] = f"{100 * self.sizes[-1] / total:.3g}%"
        return self.resplit(beside="folds", folds=folds, **sizes)

    @cached_property
    def groups_recur(self) -> bool:
        """Whether a cut by time would leave too few unseen groups, so that one must be chosen."""
        return self._recur(self.folds)

    def _recur(self, folds: int) -> bool:
        times, groups = self.keys.times, self.keys.groups
        if times is None or groups is None:
            return False
        ends = np.cumsum([1] * (folds + 1) if folds else self.sizes)
        cuts = np.sort(times.values)[ends[:-1] * len(groups) // ends[-1]]
        periods = np.searchsorted(cuts, times.values, "right")
        first_periods = np.full(len(groups), len(cuts))
        np.minimum.at(first_periods, groups, periods)
        seen = np.bincount(periods, first_periods[groups] < periods)
        return bool((seen > 0.45 * np.bincount(periods)).any())

    def resplit(
        self,
        stratify: bool = False,
        prefer_time: bool | None = None,
        beside: str | None = None,
        **changes: Any,
    ) -> str:
        """The command that makes the split again with some options changed, or another `beside` it.

        `prefer_time` chooses between time and groups, where both can't be had.
        """
        folder = self.parts.stored.folder
        if folder and self.manifest and self.manifest.scale:  # the scaler would see rows of test
            source = shlex.join(str(resolve(folder, one)) for one in self.manifest.scale.sources)
            return f"Check {source} with the same options, fix that, and scale it again."
        if inputs := self._recorded_inputs():
            recipe = self.recipe
            stratify = stratify or recipe.stratified or "balance" in changes
        else:
            inputs, recipe = self._from_the_parts()
            stratify, beside = bool(recipe.target) or "balance" in changes, beside or "resplit"
        needed = self.structure.needed_options() | {"duplicates": self.duplicates()}
        recipe = recipe.without(*BIND_AN_OLD_SPLIT).updated(**needed | changes)
        if recipe.duplicates == "spread":
            recipe = recipe.without("ignore")
        if self._recur(changes["folds"]) if "folds" in changes else self.groups_recur:
            if prefer_time is None:
                prefer_time = self.was_by_time or self.structure.is_in_time_order
            recipe = recipe.without("group") if prefer_time else _without_time(recipe)
        ending = [unused_folder(beside)] if beside else [str(folder), "--force"]
        return command_line(_with_command(recipe, stratify), inputs, "-o", *ending)

    def _recorded_inputs(self) -> list[str]:
        """The files that our own split was made from, if they can be given again."""
        folder = self.parts.stored.folder
        if not (folder and self.manifest) or self.manifest.derivation:
            return []
        paths = [entry.path for entry in self.manifest.inputs]
        locations = [resolve(folder, path) for path in paths]
        if STDIN in paths or not all(
            location.remote or location.exists() for location in locations
        ):
            return []
        return list(map(str, locations))

    def _from_the_parts(self) -> tuple[list[str], Recipe]:
        """With no input to go back to, the parts together are the table."""
        table, declared = self.parts.table, Recipe.declared()
        given = self.recipe.given()
        options = {name: given[name] for name in given if "check" in declared[name].commands}
        if self.parts.mark:
            options |= {"mark": None, "ignore": [*self.recipe.ignore, self.parts.mark]}
        if self.manifest:  # our parts have no title
            options.pop("skip_rows", None)
        sources = [s for s in table.sources if set(s.columns) == set(table.sources[0].columns)]
        if len({source.form for source in sources}) > 1:
            options["format"] = sources[0].format
        if self.folds:
            options["folds"] = max(self.folds, 2)
        elif self.sizes != apportion_nonempty([4, 1], sum(self.sizes)):
            options["ratios"] = self.sizes
        if not self.folds and self.parts.names != usual_parts(len(self.sizes)):
            pairs = zip(self.parts.names, self.sizes, strict=True)
            options["ratios"] = ",".join(f"{name}={rows}" for name, rows in pairs)
        inputs = [str(source.file.origin) for source in sources] if table.files else ["DATA"]
        return inputs, Recipe.of(options)


def _without_time(recipe: Recipe) -> Recipe:
    spans = [name for name in _PART_SIZES if (size := recipe.size(name)) and size.is_span]
    return recipe.without(
        *TimeOptions.declared(), "order", *spans, *(["val_size"] if recipe.folds else [])
    )


def _with_command(recipe: Recipe, stratify: bool) -> Recipe:
    """The recipe under the command that takes its options."""
    if recipe.time:
        return by_time(recipe, recipe.time)
    if recipe.in_order:
        return recipe
    if recipe.has_folds or recipe.command == "threeway":
        return recipe.updated(command="kfold" if recipe.has_folds else "threeway")
    if recipe.balance and not recipe.target:
        recipe = recipe.updated(target=recipe.balance, balance=None)
    return recipe.updated(command="stratify" if stratify else "random")
