"""The commands as Typer sees them: help, completion and the wording of usage errors."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from inspect import Parameter, Signature
from typing import Any

import typer
from typer.core import TyperCommand, TyperOption

from splitcli.cli.options import OPTIONS, PANELS, flags_of
from splitcli.cli.usage import ABOUT, HELP, Usage, usage_of
from splitcli.errors import UsageError
from splitcli.rules import CHOICES
from splitcli.version import VERSION

Parsed = tuple[str, list[str], dict[str, Any]]


class _Command(TyperCommand):
    """Refuses an option that takes one value and is given twice, where Typer keeps the last."""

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


def _help(about: str, *examples: str) -> str:
    return f"{about}\n\n\b\n" + "\n".join(f"  splitcli {example}" for example in examples)


def _completer(choices: tuple[str, ...]) -> Callable[[], list[str]]:
    return lambda: list(choices)


def _parameters(usage: Usage) -> Iterator[Parameter]:
    paths = typer.Argument(..., metavar=usage.paths, help=usage.about_paths, show_default=False)
    yield Parameter("paths", Parameter.KEYWORD_ONLY, default=paths, annotation=list[str])
    for panel, options in PANELS.items():
        for name in filter(usage.options.__contains__, options):
            option = options[name]
            declared = typer.Option(
                False if option.kind is bool else None,
                *flags_of(name),
                metavar=option.metavar or " ",  # or a switch would seem to take a value
                help=usage.helps.get(name, option.help),
                show_default=False,
                hidden=name in usage.hidden,
                rich_help_panel=panel,
                autocompletion=_completer(CHOICES[name]) if name in CHOICES else None,
            )
            yield Parameter(name, Parameter.KEYWORD_ONLY, default=declared, annotation=option.kind)


def _command(name: str) -> Callable[..., Parsed]:
    def command(paths: list[str], **options: Any) -> Parsed:
        return name, paths, options

    declared = list(_parameters(usage_of(name)))
    command.__signature__ = Signature(declared)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in declared}
    return command


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"splitcli {VERSION}")
        raise typer.Exit


def _root(
    version: bool = typer.Option(
        False,
        "--version",
        help="Show the version and exit.",
        callback=_print_version,
        is_eager=True,
    ),
) -> None:
    pass


@cache
def build_command() -> Any:
    app = typer.Typer(help=_help(*ABOUT), context_settings={"help_option_names": ["-h", "--help"]})
    app.callback()(_root)
    for name, (about, *examples) in HELP.items():
        register = app.command(name, cls=_Command, help=_help(about, *examples), short_help=about)
        register(_command(name))
    return typer.main.get_command(app)


def _takers(flag: str) -> list[str]:
    names = {name for name in OPTIONS if flag in "/".join(flags_of(name)).split("/")}
    usages = {command: usage_of(command) for command in HELP}
    return [name for name, usage in usages.items() if names & {*usage.options} - {*usage.hidden}]


def parse(arguments: list[str]) -> Parsed | int:
    """The command to run, or an exit status if Typer has answered by itself."""
    try:
        result: Parsed | int = build_command().main(
            arguments or ["--help"], "splitcli", standalone_mode=False
        )
    except SystemExit as stop:  # Typer and Rich exit with 1 on a closed pipe, and 1 means a leak
        if isinstance(stop.__context__, BrokenPipeError):
            return 141
        return 2 if stop.code else 0
    except typer.TyperException as error:
        command = [word for word in arguments[:1] if word in HELP]
        message = getattr(error, "format_message", error.__str__)().rstrip(".")
        takers = _takers(typed) if command and (typed := getattr(error, "option_name", "")) else []
        if takers and command[0] not in takers:
            message = f"{typed} has no effect on {command[0]}; it is for {', '.join(takers)}"
        raise UsageError(f"{message}. See: {' '.join(['splitcli', *command])} --help") from None
    if not arguments or result == 1:
        return 2
    return result
