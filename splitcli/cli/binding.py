"""From the declared options to Typer's parameters, so that each is declared only once."""

from collections import Counter
from collections.abc import Callable
from dataclasses import fields
from inspect import Parameter, Signature, getdoc, signature
from typing import Annotated, Any, get_args

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from splitcli.errors import UsageError
from splitcli.options import SPLITS, Option, Options, flag


def _without_types(params: list[Any]) -> list[Any]:
    """Typer would show `<bool>` beside a switch, as if it took a value."""
    for param in params:
        if isinstance(param, TyperOption) and param.is_flag:
            param.metavar = " "
    return params


class Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_types(super().get_params(ctx))


class _Command(TyperCommand):
    """Refuses an option that takes one value and is given twice, where Typer keeps the last."""

    def get_params(self, ctx: Any) -> list[Any]:
        return _without_types(super().get_params(ctx))

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            if count == 1 or not isinstance(option, TyperOption) or ctx.resilient_parsing:
                continue
            is_plain_switch = option.is_flag and not option.secondary_opts
            if not (option.multiple or is_plain_switch):
                flags = " or ".join([option.opts[0], *option.secondary_opts])
                raise UsageError(f"{flags} takes one value, but is given {count} times.")
        return super().parse_args(ctx, args)


def _parameter(command: str, name: str, kind: object, option: Option, panel: str) -> Parameter:
    spelling = f"{flag(name)}/{flag(f'no_{name}')}" if kind == bool | None else flag(name)
    help = option.help_for.get(command, option.help)
    if option.choices:
        separator = " or " if len(option.choices) == 2 else ", "
        help = f"{help} One of: {separator.join(option.choices)}"
    declared = typer.Option(
        spelling,
        *option.flags,
        metavar=option.metavar,
        help=help,
        show_default=False,
        hidden=command not in option.commands,
        rich_help_panel=panel,
        autocompletion=(lambda: list(option.choices)) if option.choices else None,
    )
    typed = list[str] | None if option.is_repeatable else kind
    default = False if kind is bool else None
    return Parameter(
        name, Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[typed, declared]
    )


def _parameters(command: str, group: type[Options]) -> list[Parameter]:
    """The flags of a group that the command takes.

    A splitting command also accepts the others' flags, hidden, to say where those belong.
    """
    parameters = []
    for field in fields(group):
        option = group.declared().get(field.name)
        if option and (
            command in option.commands or (command in SPLITS and {*SPLITS} & {*option.commands})
        ):
            owner = next(base for base in group.__mro__ if field.name in base.__annotations__)
            panel = getattr(owner, "title")  # noqa: B009
            parameters.append(_parameter(command, field.name, field.type, option, panel))
    return parameters


def register(app: typer.Typer, function: Callable[..., int]) -> None:
    """Make a command of a function whose first parameter takes the paths.

    Each further parameter is a group of options: its fields become flags, and the function gets
    them back as one object.
    """
    name = function.__name__
    paths, *groups = signature(function).parameters.values()
    flags = {group: _parameters(name, group.annotation) for group in groups}

    def command(**values: Any) -> int:
        options = {
            group.name: group.annotation.of({one.name: values[one.name] for one in own})
            for group, own in flags.items()
        }
        return function(values[paths.name], **options)

    parameters = [paths, *(parameter for own in flags.values() for parameter in own)]
    command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    about, _, examples = (getdoc(function) or "").partition("\n\n")
    argument = get_args(paths.annotation)[1]
    # \b tells Typer to keep the lines of the examples.
    help = f"{about}\n\n\b\n{examples}\n\n{argument.metavar}: {argument.help}"
    app.command(name, cls=_Command, help=help, short_help=about)(command)
