"""Commands that are ready to paste, for the ways out that errors and findings offer."""

import shlex
from collections.abc import Sequence

from splitcli.errors import InputError
from splitcli.options import flag
from splitcli.recipe import DEFAULT_FOLDS, DEFAULT_SEED, Recipe

_NOT_BY_TIME = ("seed", "balance", "min_per_class", "repeats", "leave_one_out", "independent")
BIND_AN_OLD_SPLIT = ("extend", "id", "key", "like_sklearn")


def by_time(recipe: Recipe, column: str) -> Recipe:
    """The split by time that is most like a shuffled one."""
    timed = recipe.without(*_NOT_BY_TIME, *BIND_AN_OLD_SPLIT).updated(time=column)
    if recipe.has_folds:
        return timed.updated(command="timeseries", folds=recipe.folds or DEFAULT_FOLDS, mark=None)
    return timed.updated(command="threeway" if recipe.command == "threeway" else "timeseries")


def command_words(recipe: Recipe, inputs: Sequence[str], *ending: str) -> list[str]:
    words = ["splitcli", recipe.command, *inputs]
    for option, value in recipe.given().items():
        if isinstance(value, bool):
            words.append(flag(option if value else f"no_{option}"))
        elif (option, value) != ("seed", DEFAULT_SEED):
            for each in value if isinstance(value, list) else [value]:
                words += [flag(option), str(each)]
    return [*words, *ending]


def command_line(recipe: Recipe, inputs: Sequence[str], *ending: str) -> str:
    return shlex.join(command_words(recipe, inputs, *ending))


class DependentRows(InputError):
    """Rows that a shuffle would leak, with each way to settle it as a purpose and a recipe."""

    def __init__(self, evidence: str, choices: Sequence[tuple[str, Recipe]]) -> None:
        keywords = [f"{purpose}: {_keywords(recipe)}." for purpose, recipe in choices]
        super().__init__(" ".join([evidence, *keywords]))
        self.evidence, self.choices = evidence, choices

    def with_commands(self, inputs: Sequence[str], extend: str | None, *ending: str) -> InputError:
        """The same error for files, with a note for each line of the commands to paste."""
        error = InputError(self.evidence)
        for purpose, recipe in self.choices:
            error.add_note(f"{purpose}:")
            typed = recipe.updated(extend=extend) if recipe.extend else recipe
            error.add_note(f"  {command_line(typed, inputs, *ending)}")
        inspect = command_line(_inspection(self.choices[-1][1]), inputs, "--deep")
        error.add_note(f"To compare a model's scores first, run: {inspect}")
        return error


def _inspection(recipe: Recipe) -> Recipe:
    """The `inspect` command that reads the table as a split did."""
    declared = Recipe.declared()
    others = [name for name in recipe.given() if "inspect" not in declared[name].commands]
    return recipe.without(*others).updated(command="inspect")


def _keywords(recipe: Recipe) -> str:
    options = recipe.given()
    named = [name for name in ("group", "time", "independent") if name in options]
    return ", ".join(f"{name}={options[name]!r}" for name in named)
