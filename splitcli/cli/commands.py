"""What each command does. The heavy imports wait until one runs, so that --help is quick."""

import sys
from typing import TYPE_CHECKING, Any

from splitcli.cli import console
from splitcli.errors import UsageError
from splitcli.recipe import Recipe

if TYPE_CHECKING:
    from collections.abc import Callable

    from splitcli.pipeline.workspace import Outcome, Settings

Options = dict[str, Any]
_SETTINGS = ("out", "force", "dry_run", "strict", "cluster")


def _make(options: Options, make: "Callable[[Settings], Outcome]", out: str = "splits") -> int:
    """Run something that writes a split. The options that say how are taken from `options`."""
    from splitcli.manifest import to_bytes
    from splitcli.pipeline.workspace import Settings
    from splitcli.reports.summary import summary

    as_json, quiet = options.pop("json"), options.pop("quiet")
    given = {name: value for name in _SETTINGS if (value := options.pop(name, None)) is not None}
    settings = Settings(**{"out": out, **given}, hints=not (quiet or as_json))
    if as_json and settings.out == "-":
        raise UsageError("--json and -o - would both write to stdout.")
    with console.progress_bar(quiet) as progress:
        outcome = make(settings._replace(progress=progress))
    if as_json:
        warnings = [warning._asdict() for warning in outcome.warnings]
        console.emit(to_bytes({**outcome.manifest, "warnings": warnings}))
    elif not quiet:
        where = None if settings.dry_run else outcome.where
        lines = summary(outcome.manifest, where, outcome.remarks, console.width())
        console.show(lines, sys.stderr if settings.out == "-" else sys.stdout)
    console.warn(outcome.warnings)
    return 0


def split(command: str, paths: list[str], options: Options) -> int:
    from splitcli.pipeline.split import split_files

    return _make(
        options,
        lambda settings: split_files(Recipe.of({**options, "command": command}), paths, settings),
    )


def replay(paths: list[str], options: Options) -> int:
    from splitcli.pipeline.replay import replay

    return _make(options, lambda settings: replay(paths[0], paths[1:], settings), out="")


def scale(paths: list[str], options: Options) -> int:
    from splitcli.pipeline.fitting import Scaling
    from splitcli.pipeline.scale import scale

    if options["out"] is None:
        raise UsageError("scale needs a folder for the scaled parts: -o OUT.")
    how = options.pop("method") or "standard", options.pop("impute"), options.pop("column") or []
    return _make(
        options, lambda settings: scale(paths, Scaling(*how), Recipe.of(options), settings)
    )


def check(paths: list[str], options: Options) -> int:
    from splitcli.checks.audit import check_files
    from splitcli.checks.policy import Policy
    from splitcli.reports.files import report_writers
    from splitcli.reports.verdict import as_json, verdict

    wants_json, quiet = options.pop("json"), options.pop("quiet")
    writers = report_writers(options.pop("report") or [], paths)
    policy = Policy.of({name: options.pop(name) for name in Policy._fields})
    with console.progress_bar(quiet) as progress:
        cluster = options.pop("cluster")
        report = check_files(paths, Recipe.of(options), policy, cluster, progress)
    for write in writers:
        write(report)
    if wants_json:
        console.emit(as_json(report).encode())
    elif not quiet:
        console.show(verdict(report, console.width() if sys.stdout.isatty() else None), sys.stdout)
    console.warn(report.warnings)
    return 0 if report.ok else 1
