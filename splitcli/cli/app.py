"""The commands. Each docstring is the help, and the heavy imports wait until a command runs."""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Annotated, Any

import typer

from splitcli.cli import console
from splitcli.cli.binding import Group, register
from splitcli.errors import UsageError
from splitcli.options import Depth, Join, Policy, Scaling, Settings
from splitcli.recipe import Recipe
from splitcli.version import VERSION
lazy from splitcli.commands.apply import apply as apply_split
lazy from splitcli.commands.check import check_files
lazy from splitcli.commands.clean import clean as clean_split
lazy from splitcli.commands.inspect import inspect_files
lazy from splitcli.commands.replay import replay as replay_split
lazy from splitcli.commands.scale import scale as scale_split
lazy from splitcli.commands.split import split_files
lazy from splitcli.commit import Outcome
lazy from splitcli.reports.files import require_writable, write_report
lazy from splitcli.reports.inspection import as_json as inspection_as_json
lazy from splitcli.reports.inspection import as_lines
lazy from splitcli.reports.summary import summary
lazy from splitcli.reports.verdict import as_json as report_as_json
lazy from splitcli.reports.verdict import verdict


def _paths(metavar: str, help: str) -> Any:
    """Hidden from Typer's panel, which would show a Python type. `register` describes it."""
    return typer.Argument(metavar=metavar, help=help, hidden=True)


Inputs = Annotated[list[str], _paths("INPUT", "Files, - for stdin, a folder, a glob or a URL.")]
SplitPaths = Annotated[list[str], _paths("FOLDER | TRAIN [VAL] TEST", "A split, ours or anyone's.")]
ApplyPaths = Annotated[list[str], _paths("SPLIT INPUT", "A split, then the table that follows it.")]
ReplayPaths = Annotated[
    list[str],
    _paths("MANIFEST [INPUT]", "A manifest or its folder, then the input if it has moved."),
]


def inspect(inputs: Inputs, recipe: Recipe, depth: Depth, settings: Settings) -> int:
    """Show how the rows depend on each other, and the split to use.

    splitcli inspect data.csv --target label
    splitcli inspect visits.csv --target diagnosis --deep
    """
    with console.progress_bar(settings.quiet) as progress:
        inspection = inspect_files(inputs, recipe, depth.deep, replace(settings, progress=progress))
    if settings.json:
        console.emit(inspection_as_json(inspection).encode())
    else:
        console.show(as_lines(inspection, console.width()), sys.stdout)
    console.warn(inspection.warnings)
    return 0


def random(inputs: Inputs, recipe: Recipe, settings: Settings) -> int:
    """Hold out rows at random: 80% train, 20% test.

    splitcli random data.csv
    splitcli random data.parquet --test-size 10% --seed 7 -o out
    splitcli random visits.csv --group patient_id
    """
    return _split("random", inputs, recipe, settings)


def stratify(inputs: Inputs, recipe: Recipe, settings: Settings) -> int:
    """Hold out rows and keep the target's distribution.

    splitcli stratify churn.csv --target churned
    splitcli stratify houses.csv --target price --ratios 70:15:15
    splitcli stratify churn.csv --target churned --extend splits
    """
    return _split("stratify", inputs, recipe, settings)


def timeseries(inputs: Inputs, recipe: Recipe, settings: Settings) -> int:
    """Put the past in train and the future in test.

    splitcli timeseries sales.csv --time date --cutoff 2025-01-01
    splitcli timeseries sales.csv --time date --test-size 90d --gap 7d
    splitcli timeseries sales.csv --time date --folds 4 --val-size 3mo
    """
    return _split("timeseries", inputs, recipe, settings)


def threeway(inputs: Inputs, recipe: Recipe, settings: Settings) -> int:
    """Make train, val and test: 70%, 15% and 15%.

    splitcli threeway data.csv
    splitcli threeway images.csv --target label
    splitcli threeway sales.csv --time date
    """
    return _split("threeway", inputs, recipe, settings)


def kfold(inputs: Inputs, recipe: Recipe, settings: Settings) -> int:
    """Make cross-validation folds.

    splitcli kfold churn.csv --target churned
    splitcli kfold visits.csv --group patient_id -k 10 --test-size 0.2
    splitcli kfold churn.csv --mark fold -o - > marked.csv
    """
    return _split("kfold", inputs, recipe, settings)


def check(paths: SplitPaths, recipe: Recipe, policy: Policy, settings: Settings) -> int:
    """Audit a split, ours or anyone's, for leaks. Exit 1 on a failure.

    splitcli check splits
    splitcli check train.csv test.csv --target label --group user_id
    splitcli check splits --strict --report audit.html
    splitcli check corpus.jsonl --against benchmark.jsonl --report rows.csv
    """
    for address in policy.report:
        require_writable(address, paths, policy.against)
    with console.progress_bar(settings.quiet) as progress:
        report = check_files(paths, recipe, policy, replace(settings, progress=progress))
    for address in policy.report:
        write_report(report, address)
    if settings.json:
        console.emit(report_as_json(report).encode())
    elif not settings.quiet:
        console.show(verdict(report, console.width() if sys.stdout.isatty() else None), sys.stdout)
    console.warn(report.warnings)
    return 0 if report.ok else 1


def clean(paths: SplitPaths, recipe: Recipe, policy: Policy, settings: Settings) -> int:
    """Repair a leaky split: keep its test set, and drop the rows that leak into it.

    splitcli clean train.csv test.csv --target label -o cleaned
    splitcli clean splits --group user_id -o cleaned --report dropped.csv
    splitcli clean corpus.jsonl --against benchmark.jsonl -o cleaned
    """

    def clean_and_report(settings: Settings) -> Outcome:
        for address in policy.report:
            require_writable(address, paths, policy.against)
        outcome, dropped = clean_split(paths, recipe, policy, settings)
        for address in policy.report:
            require_writable(address, [outcome.where] if outcome.where else paths)
            write_report(dropped, address)
        return outcome

    return _write(clean_and_report, settings)


def apply(paths: ApplyPaths, join: Join, recipe: Recipe, settings: Settings) -> int:
    """Make another table follow a split, by position or by a key.

    splitcli apply splits labels.csv -o label-splits
    splitcli apply splits orders.csv --on id=customer_id -o order-splits
    splitcli apply marked.csv --mark split -o splits
    """
    return _write(partial(apply_split, paths[0], paths[1:], join.on, recipe), settings)


def replay(paths: ReplayPaths, settings: Settings) -> int:
    """Make a recorded split again, or say why it can't.

    splitcli replay splits/manifest.json
    splitcli replay manifest.json moved/data.csv -o splits
    """
    return _write(partial(replay_split, paths[0], paths[1:]), settings)


def scale(paths: SplitPaths, scaling: Scaling, recipe: Recipe, settings: Settings) -> int:
    """Fit scaling and imputation on train alone, and apply them to every part.

    splitcli scale splits -o scaled
    splitcli scale splits -o scaled --method minmax --impute median
    """
    return _write(partial(scale_split, paths, scaling, recipe), settings)


COMMANDS: tuple[Callable[..., int], ...] = (
    inspect,
    random,
    stratify,
    timeseries,
    threeway,
    kfold,
    check,
    clean,
    apply,
    replay,
    scale,
)


def _split(command: str, inputs: list[str], recipe: Recipe, settings: Settings) -> int:
    return _write(partial(split_files, inputs, replace(recipe, command=command)), settings)


def _write(command: Callable[[Settings], Outcome], settings: Settings) -> int:
    """Run a command that writes a split, and show what came of it."""
    if settings.json and settings.out == "-":
        raise UsageError("--json and -o - would both write to stdout.")
    with console.progress_bar(settings.quiet) as progress:
        outcome = command(replace(settings, progress=progress))
    if settings.json:
        console.emit(outcome.with_every_warning().as_json())
    elif not settings.quiet:
        stream = sys.stderr if settings.out == "-" else sys.stdout
        console.show(summary(outcome, console.width()), stream)
    console.warn(outcome.warnings)
    return 0


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"splitcli {VERSION}")
        raise typer.Exit


Version = Annotated[
    bool,
    typer.Option(
        "--version",
        help="Show the version and exit.",
        callback=_print_version,
        is_eager=True,
    ),
]


def _root(version: Version = False) -> None:
    """Split CSV, JSON Lines and Parquet files into train, val and test sets, and check for leaks.

    \b
    splitcli stratify churn.csv --target churned
    splitcli timeseries sales.csv --time date --test-size 90d
    splitcli kfold visits.csv --group patient_id --target diagnosis
    splitcli check splits
    """


@cache
def build_command(only: str | None = None) -> Any:
    """The Typer program. Building a command takes time, so a run asks for `only` its own."""
    app = typer.Typer(cls=Group, context_settings={"help_option_names": ["-h", "--help"]})
    app.callback()(_root)
    for function in COMMANDS:
        if only in (None, function.__name__):
            register(app, function)
    return typer.main.get_command(app)
