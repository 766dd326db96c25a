"""Which rows a split must keep together: what the options say, and what the survey adds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from splitcli.arrays.sorting import merge_components, tied_rows
from splitcli.arrays.types import Array, RowIds
from splitcli.columns.held_out import HeldOut
from splitcli.columns.identity import Probe, Repeats, identical
from splitcli.columns.keys import KeyColumn, groups_of
from splitcli.columns.names import compared_columns
from splitcli.errors import InputError, Notice, counted, listing, quote
from splitcli.expressions import stored_columns
from splitcli.formats.table import Table
from splitcli.inferred import CopyRule, Inferred, SimilarityRule, SurveyRules
from splitcli.pipeline.command_line import DependentRows, by_time, command_line
from splitcli.pipeline.scan import KeyColumns
from splitcli.recipe import Recipe
from splitcli.survey.copies import Copies, guess_probe
from splitcli.survey.similar import choose_similarity, similar_rows
from splitcli.survey.survey import Survey, Ties, read_entities, rows_may_depend, ties_by_rules

_CHOOSE = (
    "Keeping them together would bias the split, and parting them might leak. "
    "Choose with --duplicates together, spread or drop."
)


class Dependence(NamedTuple):
    entities: Sequence[KeyColumn]
    copies: RowIds | None  # the first row of each row's set, or None if all rows are alone
    survey_rules: SurveyRules | None
    similarity: SimilarityRule | None
    remarks: Sequence[str]  # for the summary
    notices: Sequence[Notice]


def _compares_by_survey(recipe: Recipe) -> bool:
    return recipe.duplicates is None and not recipe.like_sklearn and recipe.algorithm > 1


def _cut_keeps_copies_whole(table: Table, recipe: Recipe) -> bool:
    """Equal rows share an instant, and a cut by time never parts an instant."""
    if recipe.time is None:
        return False
    keys = stored_columns(filter(None, (recipe.time, recipe.per)), table.columns)
    return set(keys) <= set(compared_columns(table.columns, recipe.ignore))


def copy_finder(table: Table, recipe: Recipe) -> Probe | Repeats | None:
    """What the scan should gather to find copies, if anything. Scan with its `reader`."""
    columns = compared_columns(table.columns, recipe.ignore)
    if recipe.duplicates != "drop":
        if recipe.like_sklearn or recipe.duplicates in ("similar", "spread"):
            return None
        if _cut_keeps_copies_whole(table, recipe):
            return None
    if _compares_by_survey(recipe):
        return guess_probe(table, columns, recipe.target)
    return Repeats(table, identical(table, columns))


def find_dependence(
    survey: Survey,
    keys: KeyColumns,
    finder: Probe | Repeats | None,
    known: Inferred,
    previous_entities: Sequence[str],
) -> Dependence:
    """Find the entities and copies in a scanned table, by the `known` rules if there are any."""
    table, recipe = survey.table, survey.recipe
    if known.survey:
        entities, notices = read_entities(table, known.survey.entities), list[Notice]()
    else:
        entities, notices = _find_entities(survey, keys.held_out, previous_entities)
    groups = groups_of(entities) if entities else keys.groups

    similarity = None
    if _compares_by_survey(recipe):
        assert not isinstance(finder, Repeats)
        ties = _surveyed_ties(survey, keys, finder, known.survey)
    elif recipe.duplicates == "similar":
        columns = compared_columns(table.columns, recipe.ignore)
        similarity = known.similar or choose_similarity(table, columns, recipe.target)
        ties = Ties(copies=Copies(near=similar_rows(table, similarity)))
    else:
        component_ids = finder.component_ids() if isinstance(finder, Repeats) else None
        ties = Ties(copies=Copies(identical=component_ids, near=component_ids))
    if recipe.duplicates is None:
        _refuse_many_repeats(table, recipe, ties.copies.identical, groups)

    if recipe.algorithm == 1 or recipe.like_sklearn:
        return Dependence(entities, ties.all_sets(), None, similarity, [], notices)
    rules = SurveyRules(tuple(key.name for key in entities), ties.copy_rule, ties.text_rule)
    remarks = _kept_together(entities, ties, groups, recipe)
    return Dependence(entities, ties.all_sets(), rules, similarity, remarks, notices)


def _find_entities(
    survey: Survey, held_out: HeldOut | None, previous: Sequence[str]
) -> tuple[list[KeyColumn], list[Notice]]:
    """The entities to group by. A likely entity or a series raises `DependentRows`."""
    table, recipe = survey.table, survey.recipe
    if recipe.algorithm == 1 or recipe.by_time or not rows_may_depend(recipe):
        return [], []
    if kept := [name for name in previous if name in table.columns]:
        return read_entities(table, kept), []
    if held_out and len(recipe.part_sizes()) == 1 and not recipe.has_folds:
        return _entities_beside_hold_out(survey, held_out), []
    if survey.likely_entity or (survey.series and recipe.target):
        raise _stop(survey)
    notices = []
    if series := survey.series:
        command = command_line(by_time(recipe, series.column), _inputs(table))
        message = (
            f"Columns such as {quote(series.follows)} move with {quote(series.column)}, so a "
            f"shuffle may leak the future. To test on it, run: {command}. If the rows are "
            "independent, give --independent."
        )
        notices.append(Notice("series", message))
    return [key for _, key in survey.named_entities], notices


def _entities_beside_hold_out(survey: Survey, held_out: HeldOut) -> list[KeyColumn]:
    """Nothing is shuffled, so a series is no leak. Entities count unless the cut is in time."""
    if held_out.is_by_time:
        return []
    if likely := survey.likely_entity:
        (key,) = read_entities(survey.table, [likely.column])
        if (held_out.parts[key.component_ids] != held_out.parts).any():
            raise _stop(survey)
    return [key for _, key in survey.named_entities]


def _surveyed_ties(
    survey: Survey, keys: KeyColumns, probe: Probe | None, rules: SurveyRules | None
) -> Ties:
    table, recipe = survey.table, survey.recipe
    if rules is not None:
        ties = ties_by_rules(table, compared_columns(table.columns, recipe.ignore), rules, probe)
    else:
        ties = Ties() if _cut_keeps_copies_whole(table, recipe) else Ties(*survey.copies(probe))
        text_rule, texts = survey.texts(probe)
        if keys.times is None or not _recur(texts.edited, keys.times.values):
            ties = ties._replace(text_rule=text_rule, texts=texts)
    if recipe.key and ties.copy_rule == CopyRule():
        # Keys that are spelled differently are different keys, by the formula of --key.
        ties = ties._replace(copies=ties.copies._replace(near=ties.copies.identical))
    return ties


def _refuse_many_repeats(
    table: Table, recipe: Recipe, component_ids: RowIds | None, groups: RowIds | None
) -> None:
    """Ask what to do with identical rows if they are many, and nothing ties them anyway."""
    if component_ids is None or recipe.key in compared_columns(table.columns, recipe.ignore):
        return
    if groups is not None and (groups[component_ids] == groups).all():
        return
    if cause := too_many_repeats(component_ids):
        raise InputError(
            f"{table.locate(int(np.bincount(component_ids).argmax()))}: {cause}. {_CHOOSE}"
        )


def too_many_repeats(component_ids: RowIds | None) -> str | None:
    """Why identical rows are too many to be kept together unasked, if they are."""
    if component_ids is None:
        return None
    copies = np.bincount(component_ids)
    repeats, most = len(component_ids) - np.count_nonzero(copies), int(copies.max())
    if 2 * repeats > len(component_ids):
        return f"{repeats:,} of {len(component_ids):,} rows repeat an earlier row, such as this one"
    if most > 100 and 20 * most > len(component_ids):
        return f"this row has {most:,} copies among {len(component_ids):,} rows"
    return None


def _recur(component_ids: RowIds | None, times: Array) -> bool:
    """Whether texts come back over time as a product's name does, so that a cut can't part them."""
    if component_ids is None:
        return False
    is_late = times > np.quantile(times, 0.8, method="lower")
    was_seen = np.zeros(len(component_ids), bool)
    was_seen[component_ids[~is_late]] = True
    return bool(4 * np.count_nonzero(was_seen[component_ids[is_late]]) > np.count_nonzero(is_late))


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
        grouped = recipe.updated(group=entity.column)
        choices.append((f"To test on unseen values of {quote(entity.column)}", grouped))
    if series := survey.series:
        within = f" within each {quote(series.per)}" if series.per else ""
        evidence.append(
            f"Rows that follow each other in {quote(series.column)}{within} have nearly the same "
            f"{quote(series.follows)} (agreement {series.score:.2f}, where chance gives 0)."
        )
        choices.append(("To test on the future", by_time(recipe, series.column)))
    choices.append(("If the rows are independent", recipe.updated(independent=True)))
    message = f"{survey.table.name}: a shuffle would leak. {' '.join(evidence)}"
    return DependentRows(message, choices)


def _kept_together(
    entities: Sequence[KeyColumn], ties: Ties, groups: RowIds | None, recipe: Recipe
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
        rows := _rows_beyond(ties.texts.edited, merge_components(groups, ties.copies.near))
    ):
        columns = listing(ties.text_rule.columns)
        kinds.append(f"{counted(rows, 'row')} with the same or an edited text in {columns}")
    if kinds:
        remarks.append(f"Kept together: {', and '.join(kinds)}. To undo: --duplicates spread")
    return remarks


def _rows_beyond(component_ids: RowIds | None, tied_anyway: RowIds | None) -> int:
    """The rows in sets of `component_ids` that `tied_anyway` does not hold whole already."""
    if component_ids is None:
        return 0
    if tied_anyway is None:
        return int(np.count_nonzero(tied_rows(component_ids)))
    is_parted = np.zeros(len(component_ids), bool)
    is_parted[component_ids[tied_anyway[component_ids] != tied_anyway]] = True
    return int(np.count_nonzero(is_parted[component_ids]))
