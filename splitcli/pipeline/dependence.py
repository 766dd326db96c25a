"""Which rows a split must keep together: what the options say, and what the survey adds."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import msgspec
import numpy as np

from splitcli.arrays.sorting import merged, tied_rows
from splitcli.arrays.types import Array
from splitcli.columns.identity import Repeats, identical
from splitcli.columns.keys import KeyColumn
from splitcli.columns.names import compared_columns
from splitcli.columns.profile import profiles, sample_size
from splitcli.columns.similar import choose_likeness, similar_rows
from splitcli.engine.seeded import sample_of
from splitcli.errors import InputError, Notice, counted, listing, quote
from splitcli.formats.derived import stored_columns
from splitcli.formats.table import Reader, Table
from splitcli.inferred import CopyRule, SurveyRules
from splitcli.pipeline.command_line import DependentRows, by_time, command_line
from splitcli.recipe import Recipe
from splitcli.survey.copies import Copies, guess_probe
from splitcli.survey.survey import Survey, Ties, read_entities, rows_may_depend, ties_by_rules

_CHOOSE = (
    "Keeping them together would bias the split, and parting them might leak. "
    "Choose with --duplicates together, spread or drop."
)


class Dependence(NamedTuple):
    """`copies` is int32 of shape (rows,): the first row of each row's set, or None for no sets."""

    entities: Sequence[KeyColumn]
    copies: Array | None
    remarks: Sequence[str]  # for the summary
    notices: Sequence[Notice]


def recorded_rules(recipe: Recipe) -> SurveyRules | None:
    recorded = recipe.inferred.get("survey")
    return None if recorded is None else msgspec.convert(recorded, SurveyRules)


class DependenceSearch:
    """Scan the table with `reader`, then call `find`."""

    def __init__(self, table: Table, recipe: Recipe) -> None:
        self.table, self.recipe = table, recipe
        self.survey = Survey(table, recipe, table.columns)
        self.columns = compared_columns(table.columns, recipe.ignore)
        is_default = recipe.duplicates is None and not recipe.like_sklearn
        self.is_surveyed = is_default and recipe.algorithm > 1
        # Equal rows share an instant, and the cut keeps an instant whole.
        times = stored_columns([recipe.time], table.columns) if recipe.time else []
        self.is_settled = bool(times) and {*times, recipe.per} <= {*self.columns, None}
        wants_identical = recipe.duplicates == "drop" or (
            (is_default or recipe.duplicates == "together") and not self.is_settled
        )
        self.probe, self.repeats = None, None
        if wants_identical and self.is_surveyed:
            self.probe = guess_probe(table, self.columns, recipe.target)
        elif wants_identical:
            self.repeats = Repeats(table, identical(table, self.columns))
        finder = self.probe or self.repeats
        self.reader: Reader[Any] | None = finder.reader if finder else None

    def find(
        self, groups: Array | None, times: Array | None, kept_entities: Sequence[str] = ()
    ) -> Dependence:
        """`groups` are those that --group makes, and `kept_entities` those of a previous split."""
        recipe, rules = self.recipe, recorded_rules(self.recipe)
        entities, notices = self._entities(rules, kept_entities)
        groups = reduce(merged, [entity.first for entity in entities], groups)
        ties = self._ties(rules, times)
        if recipe.duplicates is None:
            self._refuse_many(ties.copies.identical, groups)
        if recipe.algorithm > 1 and not recipe.like_sklearn:
            found = SurveyRules(tuple(key.name for key in entities), ties.copy_rule, ties.text_rule)
            recipe.inferred["survey"] = msgspec.json.decode(msgspec.json.encode(found))
        remarks = _kept_together(entities, ties, groups, recipe) if recipe.algorithm > 1 else []
        return Dependence(entities, ties.all_sets(), remarks, notices)

    def _entities(
        self, rules: SurveyRules | None, kept: Sequence[str]
    ) -> tuple[list[KeyColumn], list[Notice]]:
        recipe, survey = self.recipe, self.survey
        if rules is not None:
            return read_entities(self.table, rules.entities), []
        if recipe.algorithm == 1 or recipe.by_time or not rows_may_depend(recipe):
            return [], []
        kept = [name for name in kept if name in self.table.columns]
        if kept:
            return read_entities(self.table, kept), []
        if survey.likely_entity or (survey.series and recipe.target):
            raise _stop(survey)
        notices = []
        if series := survey.series:
            command = command_line(by_time(recipe, series.column), _inputs(self.table))
            message = (
                f"Columns such as {quote(series.follows)} move with {quote(series.column)}, so a "
                f"shuffle may leak the future. To test on it, run: {command}. If the rows are "
                "independent, give --independent."
            )
            notices.append(Notice("series", message))
        return [key for _, key in survey.named_entities], notices

    def _ties(self, rules: SurveyRules | None, times: Array | None) -> Ties:
        if not self.is_surveyed:
            first = self.repeats.first() if self.repeats else None
            if self.recipe.duplicates == "similar":
                return Ties(copies=Copies(near=self._similar()))
            return Ties(copies=Copies(identical=first, near=first))
        if rules is not None:
            ties = ties_by_rules(self.table, self.columns, rules, self.probe)
        else:
            copy_rule, copies = (
                (None, Copies()) if self.is_settled else self.survey.copies(self.probe)
            )
            ties = Ties(copy_rule, copies, *self.survey.texts())
            if times is not None and _recur(ties.texts.edited, times):
                ties = Ties(copy_rule, copies)
        if self.recipe.key and ties.copy_rule == CopyRule():
            # Keys that are spelled differently are different keys, by the formula of --key.
            ties = ties._replace(copies=ties.copies._replace(near=ties.copies.identical))
        return ties

    def _refuse_many(self, first: Array | None, groups: Array | None) -> None:
        if first is None or self.recipe.key in self.columns:
            return
        if groups is not None and (groups[first] == groups).all():
            return
        if cause := too_many_repeats(first):
            where = self.table.locate(int(np.bincount(first).argmax()))
            raise InputError(f"{where}: {cause}. {_CHOOSE}")

    def _similar(self) -> Array | None:
        table, inferred = self.table, self.recipe.inferred
        if "similar" not in inferred:
            rows = sample_of(table.rows, sample_size(table), seed=0)
            columns = profiles(table, self.columns, rows)
            inferred["similar"] = choose_likeness(columns, self.recipe.target, table.rows)
        return similar_rows(table, inferred["similar"])


def too_many_repeats(first: Array | None) -> str | None:
    """Why identical rows are too many to be kept together unasked, if they are."""
    if first is None:
        return None
    copies = np.bincount(first)
    repeats, most = len(first) - np.count_nonzero(copies), int(copies.max())
    if 2 * repeats > len(first):
        return f"{repeats:,} of {len(first):,} rows repeat an earlier row, such as this one"
    if most > 100 and 20 * most > len(first):
        return f"this row has {most:,} copies among {len(first):,} rows"
    return None


def _recur(first: Array | None, times: Array) -> bool:
    """Whether texts come back over time as a product's name does, so that a cut can't part them."""
    if first is None:
        return False
    is_late = times > np.quantile(times, 0.8, method="lower")
    was_seen = np.zeros(len(first), bool)
    was_seen[first[~is_late]] = True
    return bool(4 * np.count_nonzero(was_seen[first[is_late]]) > np.count_nonzero(is_late))


def _inputs(table: Table) -> list[str]:
    names = [str(file.origin) for file in table.files]
    return names if 0 < len(names) <= 3 else ["INPUT"]


def _stop(survey: Survey) -> InputError:
    """The evidence that rows depend on each other, and the commands that settle it."""
    recipe = survey.recipe
    evidence, choices = [], []
    if entity := survey.likely_entity:
        evidence.append(
            f"Rows that share a value of {quote(entity.column)} have nearly the same "
            f"{quote(entity.target)} (agreement {entity.score:.2f}, where chance gives 0)."
        )
        grouped = recipe.updated({"group": entity.column})
        choices.append((f"To test on unseen values of {quote(entity.column)}", grouped))
    if series := survey.series:
        within = f" within each {quote(series.per)}" if series.per else ""
        evidence.append(
            f"Rows that follow each other in {quote(series.column)}{within} have nearly the same "
            f"{quote(series.follows)} (agreement {series.score:.2f}, where chance gives 0)."
        )
        choices.append(("To test on the future", by_time(recipe, series.column)))
    choices.append(("If the rows are independent", recipe.updated({"independent": True})))
    message = f"{survey.table.name}: a shuffle would leak. {' '.join(evidence)}"
    return DependentRows(message, choices)


def _kept_together(
    entities: Sequence[KeyColumn], ties: Ties, groups: Array | None, recipe: Recipe
) -> list[str]:
    """A line for each thing that the survey kept together, with the flag that undoes it."""
    remarks = []
    if entities:
        names = " or ".join(quote(entity.name) for entity in entities)
        remarks.append(f"Kept together: rows with the same {names}. To undo: --independent")
    kinds = []
    if recipe.duplicates is None and (rows := _rows_beyond(ties.copies.near, groups)):
        left_out = [*ties.copy_rule.row_ids, *ties.copy_rule.target] if ties.copy_rule else []
        but_for = (
            f" but for {listing(left_out)}" if left_out and ties.copies.near is not None else ""
        )
        kinds.append(f"{counted(rows, 'row')} with a copy{but_for}")
    if ties.text_rule and (
        rows := _rows_beyond(ties.texts.edited, merged(groups, ties.copies.near))
    ):
        columns = listing(ties.text_rule.columns)
        kinds.append(f"{counted(rows, 'row')} with the same or an edited text in {columns}")
    if kinds:
        remarks.append(f"Kept together: {', and '.join(kinds)}. To undo: --duplicates spread")
    return remarks


def _rows_beyond(first: Array | None, tied_anyway: Array | None) -> int:
    """The rows in sets of `first` that `tied_anyway` does not hold whole already."""
    if first is None:
        return 0
    if tied_anyway is None:
        return int(np.count_nonzero(tied_rows(first)))
    is_parted = np.zeros(len(first), bool)
    is_parted[first[tied_anyway[first] != tied_anyway]] = True
    return int(np.count_nonzero(is_parted[first]))
