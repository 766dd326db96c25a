"""`inspect`: survey a table, and recommend the command that splits it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from splitcli.checks.suggestions import unused_folder
from splitcli.columns.names import compared_columns, with_real_names
from splitcli.commit import DEFAULT_FOLDER
from splitcli.errors import Notice, listing, without_secrets
from splitcli.executors import executor_for
from splitcli.formats.opening import open_table, refuse_idle_reading_options, require_same_columns
from splitcli.formats.table import Table
from splitcli.inferred import Inferred
from splitcli.options import Settings
from splitcli.pipeline.command_line import command_words
from splitcli.pipeline.evidence import Observation, observations
from splitcli.pipeline.hints import with_label_lists
from splitcli.pipeline.recommend import (
    groups_to_keep,
    has_scattered_classes,
    recommend,
)
from splitcli.pipeline.scan import scan_key_columns
from splitcli.pipeline.split_scores import Score, compare_splits
from splitcli.recipe import Recipe
from splitcli.storage.inputs import find_inputs, location_of
from splitcli.storage.locations import temporary_folder
from splitcli.survey.copies import guess_probe
from splitcli.survey.model import NoScore
from splitcli.survey.roles import Role, column_roles
from splitcli.survey.survey import Survey, Ties


@dataclass(frozen=True)
class Inspection:
    """The result of `inspect`."""

    subject: str
    rows: int
    roles: dict[str, Role]  # of every column
    findings: list[Observation]
    recipe: Recipe  # the split that is recommended
    command: list[str]  # the same, as the words of a command line
    scores: list[Score] | None  # None without --deep, and empty if no model could be fitted
    warnings: list[Notice]


def inspect_files(
    addresses: Sequence[str], recipe: Recipe, deep: bool, settings: Settings
) -> Inspection:
    """Inspect the table in some files. Nothing is written."""
    _validate(recipe)
    files, _ = find_inputs(addresses, location_of(DEFAULT_FOLDER))
    with executor_for(None, settings.progress) as executor, temporary_folder() as scratch:
        table = open_table(files, recipe.reading(), scratch, executor)
        require_same_columns(table, converting=False)
        with table.unchanged():
            inspection = inspect_table(table, recipe, deep, addresses)
    # The command must not be refused over another split that lies in the default folder.
    folder = unused_folder(DEFAULT_FOLDER)
    if folder == DEFAULT_FOLDER:
        return inspection
    return replace(inspection, command=[*inspection.command, "-o", folder])


def inspect_table(table: Table, recipe: Recipe, deep: bool, inputs: Sequence[str]) -> Inspection:
    """Inspect an opened table. `inputs` stand for it in the recommended command."""
    _validate(recipe)
    refuse_idle_reading_options(table, recipe.given())
    recipe = with_label_lists(table, with_real_names(recipe, table))
    probe = guess_probe(table, compared_columns(table.columns, recipe.ignore), recipe.target)
    stratified = recipe.updated(command="stratify")
    keys = scan_key_columns(table, stratified, Inferred(), [probe.reader if probe else None])
    warnings = [*table.notices(), *keys.notices]
    target = recipe.target
    if has_scattered_classes(keys):
        message = f"Most values of {listing(target)} occur once, so it is not used as a target."
        warnings.append(Notice("target-unused", message))
        recipe = recipe.without("target", "multilabel")
        keys = scan_key_columns(table, recipe, Inferred())

    survey = Survey(table, recipe, table.columns)
    ties = Ties(*survey.copies(probe), *survey.texts(probe))
    advice = recommend(survey, keys, ties)
    warnings += advice.notices
    if recipe.target and not advice.recipe.target:
        message = (
            f"The command leaves out {listing(target)}: most held-out rows would be of classes "
            "that train lacks."
        )
        warnings.append(Notice("target-unused", message))
    roles = column_roles(survey, groups_to_keep(survey))
    roles |= {name: "target" for name in target if name in roles}

    scores = None
    if deep:
        try:
            scores = compare_splits(survey, keys, ties, advice)
        except NoScore as reason:
            scores = []
            warnings.append(Notice("no-scores", f"--deep gives no scores, because {reason}."))
    return Inspection(
        subject=without_secrets(table.name),
        rows=table.rows,
        roles=roles,
        findings=observations(survey, keys, ties, roles, advice),
        recipe=advice.recipe,
        command=_command(advice.recipe, table.columns, inputs),
        scores=scores,
        warnings=warnings,
    )


def _validate(recipe: Recipe) -> None:
    recipe.validate_values()
    recipe.validate_needs(recipe.given(), recipe.given())


def _command(recipe: Recipe, columns: Sequence[str], inputs: Sequence[str]) -> list[str]:
    """A column whose name can't be pasted, such as one of two lines, is given by its position."""
    positions = {name: f"#{at + 1}" for at, name in enumerate(columns) if not name.isprintable()}
    words = command_words(recipe, list(map(without_secrets, inputs)))
    return [positions.get(word, word) for word in words]
