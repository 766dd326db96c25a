"""The commands as Typer sees them, with their help."""

from collections.abc import Callable, Sequence
from functools import partial
from inspect import Parameter, Signature
from typing import Any

import typer

from splitcli.cli import commands
from splitcli.cli.options import names_in, parameters
from splitcli.rules import COMMANDS, TAKEN_BY
from splitcli.version import VERSION

_ABOUT = (
    "Split CSV and Parquet files into train, validation and test sets, and check for leaks.",
    "stratify churn.csv --target churned",
    "timeseries sales.csv --time date --test-size 90d",
    "kfold visits.csv --group patient_id --target diagnosis",
    "check splits",
)
HELP = {
    "random": (
        "Hold out rows at random: 80% train, 20% test.",
        "random data.csv",
        "random data.parquet --test-size 10% --seed 7 -o out",
        "random visits.csv --group patient_id",
    ),
    "stratify": (
        "Hold out rows and keep the target's distribution.",
        "stratify churn.csv --target churned",
        "stratify houses.csv --target price --ratios 70:15:15",
        "stratify churn.csv --target churned --extend splits",
    ),
    "timeseries": (
        "Put the past in train and the future in test.",
        "timeseries sales.csv --time date --cutoff 2025-01-01",
        "timeseries sales.csv --time date --test-size 90d --gap 7d",
        "timeseries sales.csv --time date --folds 4 --val-size 3mo",
    ),
    "threeway": (
        "Make train, val and test: 70%, 15% and 15%.",
        "threeway data.csv",
        "threeway images.csv --target label",
        "threeway sales.csv --time date",
    ),
    "kfold": (
        "Make cross-validation folds.",
        "kfold churn.csv --target churned",
        "kfold visits.csv --group patient_id -k 10 --test-size 0.2",
        "kfold churn.csv --mark fold -o - > marked.csv",
    ),
    "check": (
        "Audit a split, ours or anyone's, for leaks. Exit 1 on a failure.",
        "check splits",
        "check train.csv test.csv --target label --group user_id",
        "check splits --strict --report audit.html",
    ),
    "replay": (
        "Make a recorded split again, or say why it can't.",
        "replay splits/manifest.json",
        "replay manifest.json moved/data.csv -o splits",
    ),
    "scale": (
        "Fit scaling and imputation on train alone, and apply them to every part.",
        "scale splits -o scaled",
        "scale splits -o scaled --method minmax --impute median",
    ),
}
_RUN = ("out", "force", "strict", "json", "quiet")
_KEYS = ("target", "group", "time", "ignore", *names_in("Reading"))


def _help(about: str, *examples: str) -> str:
    return f"{about}\n\n\b\n" + "\n".join(f"  splitcli {example}" for example in examples)


def _declared(name: str) -> tuple[Callable[..., int], str, str, list[Parameter]]:
    if name in COMMANDS:
        names = names_in("Sizes", "Target", "Leaks", "Time", "Stable splits", "Reading", "Output")
        hidden = [option for option, takers in TAKEN_BY.items() if name not in takers]
        about = "A file, - for stdin, a folder, a glob or a URL."
        return partial(commands.split, name), "INPUT...", about, parameters(names, hidden)
    if name == "replay":
        about = "A manifest or its folder, then the input if it has moved."
        options = parameters([*_RUN, "dry_run", "cluster"], out="Default: the manifest's folder.")
        return commands.replay, "MANIFEST [INPUT...]", about, options
    about = "A folder, or the files TRAIN [VAL] TEST."
    helps = {"group": "A column whose values name groups.", "target": "The label."}
    if name == "scale":
        options = parameters(
            [*_KEYS, *names_in("Scaling"), *_RUN], out="Where the scaled parts go.", **helps
        )
        return commands.scale, "FOLDER", about, options
    names = [
        *_KEYS,
        "per",
        "time_format",
        "bins",
        "multilabel",
        "label_sep",
        *names_in("Verdict"),
        *_RUN[2:],
    ]
    per = "The split was by time within each value of this column."
    return commands.check, "FOLDER | TRAIN [VAL] TEST", about, parameters(names, per=per, **helps)


def _command(name: str) -> Callable[..., None]:
    run, metavar, about, options = _declared(name)

    def command(paths: list[str], **given: Any) -> None:
        try:
            status = run(paths, given)
        except BrokenPipeError:  # Typer would exit with 1, which means a leak
            status = 141
        raise typer.Exit(status)

    argument = typer.Argument(..., metavar=metavar, help=about, show_default=False)
    declared = [
        Parameter("paths", Parameter.KEYWORD_ONLY, default=argument, annotation=list[str]),
        *options,
    ]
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


def build_app(arguments: Sequence[str] = ()) -> typer.Typer:
    """Only the command that the arguments name, if any: building the rest would slow each run."""
    named = [name for name in arguments[:1] if name in HELP]
    app = typer.Typer(
        name="splitcli",
        help=_help(*_ABOUT),
        add_completion=not named,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_root)
    for name in named or HELP:
        app.command(name, help=_help(*HELP[name]), short_help=HELP[name][0])(_command(name))
    return app
