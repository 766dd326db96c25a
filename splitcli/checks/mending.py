"""The commands that findings offer."""

import shlex
from functools import cached_property
from typing import Any

import numpy as np

from splitcli.pipeline.facts import Facts
from splitcli.pipeline.stored import Parts
from splitcli.recipe import DEFAULT_FOLDS, DEFAULT_SEED, Reading, Recipe, flag
from splitcli.rules import TIME_OPTIONS
from splitcli.storage.inputs import STDIN

_BIND_THE_OLD_SPLIT = ("extend", "id", "key", "like_sklearn")
_NOT_BY_TIME = ("seed", "balance", "min_per_class", "repeats", "leave_one_out")
_CARRIED_OVER = (
    "target",
    "bins",
    "multilabel",
    "label_sep",
    "group",
    "ignore",
    "time",
    "time_format",
    "per",
    "decimal",
)


def _words(option: str, value: Any) -> list[str]:
    if isinstance(value, bool):
        return [flag(option if value else f"no_{option}")]
    values = value if isinstance(value, list | tuple) else [value]
    return [word for each in values for word in (flag(option), str(each))]


class Mender:
    def __init__(self, parts: Parts, recipe: Recipe, sizes: list[int], facts: Facts) -> None:
        self.parts, self.recipe, self.sizes, self.facts = parts, recipe, sizes, facts
        self.needed: dict[str, Any] = {}  # by earlier findings, which a later fix must not undo

    def for_classes(self) -> str:
        if self.recipe.by_time:
            return "Cut elsewhere, or report each class's score on its own."
        if self.recipe.stratified:
            return "The split is stratified already. Collect more of these classes, or merge them."
        return self.resplit(stratify=True)

    @cached_property
    def _groups_recur(self) -> bool:
        """Whether a cut by time would leave too few unseen groups, so that one must be chosen."""
        times, groups = self.facts.times, self.facts.groups
        if times is None or groups is None:
            return False
        in_order = np.sort(times.values)
        is_later, is_seen = times.values >= in_order[self.sizes[0]], np.zeros(len(groups), bool)
        is_seen[groups[~is_later]] = True
        return bool(is_seen[groups[is_later]].mean() > 0.45)

    def _recorded_inputs(self) -> list[str] | None:
        """The files that our own split was made from, if they can be given again."""
        folder, manifest = self.parts.stored.folder, self.parts.stored.manifest
        if not (folder and manifest) or manifest["command"] == "scale":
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
        if folds := len(self.parts.stored.rounds()) * any("/" in name for name in self.parts.names):
            options["folds"] = max(folds, 2)
        else:
            options["ratios"] = ":".join(map(str, self.sizes))
        return [source.name for source in sources] if table.files else ["DATA"], options

    def resplit(self, stratify: bool = False, by_time: bool = False, **changes: Any) -> str:
        """The command that makes the split again, with some options changed."""
        stored = self.parts.stored
        if inputs := self._recorded_inputs():
            options, ending = self.recipe.given(), ["-o", str(stored.folder), "--force"]
            stratify |= self.recipe.stratified
            is_threeway, has_folds = self.recipe.command == "threeway", self.recipe.has_folds
        else:
            (inputs, options), ending = self._from_the_parts(), ["-o", "resplit"]
            stratify, is_threeway, has_folds = bool(self.recipe.target), False, "folds" in options
        options = {"duplicates": "together", **options, **self.needed, **changes}
        if "folds" in changes:  # an addition to the split, not a repair
            has_folds, ending = True, ["-o", "folds"]
        left_out = [*_BIND_THE_OLD_SPLIT, *["seed"] * (options.get("seed") == DEFAULT_SEED)]
        left_out += ["ratios", "train_size", "val_size", "cutoff"] * ("folds" in changes)
        if self._groups_recur:
            unwanted = ("group",) if by_time else (*TIME_OPTIONS, "window", "order")
            options = {name: value for name, value in options.items() if name not in unwanted}
        if "time" in options:
            command = "threeway" if is_threeway and not has_folds else "timeseries"
            options |= {"folds": options.get("folds", DEFAULT_FOLDS)} if has_folds else {}
            left_out += [*_NOT_BY_TIME, *["mark"] * has_folds]
        elif has_folds or is_threeway:
            command = "kfold" if has_folds else "threeway"
        else:
            if "balance" in options and "target" not in options:
                options["target"] = options.pop("balance")
            command = "stratify" if stratify or "balance" in changes else "random"
        words = [
            w
            for name, value in options.items()
            if name not in left_out
            for w in _words(name, value)
        ]
        return shlex.join(["splitcli", command, *inputs, *words, *ending])
