"""Where and how a run works, apart from what it is asked to make."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from splitcli.errors import Notice, UsageError
from splitcli.executors import Progress, Threads, executor_for
from splitcli.manifest import Manifest
from splitcli.output import Folder, open_folder
from splitcli.storage.inputs import STDIN, place
from splitcli.storage.places import Place, temporary_folder


class Settings(NamedTuple):
    out: str = "splits"
    force: bool = False
    dry_run: bool = False
    strict: bool = False
    cluster: str | None = None
    progress: Progress | None = None
    hints: bool = False


class Outcome(NamedTuple):
    manifest: Manifest
    warnings: list[Notice]  # the manifest's, and those that concern this run alone
    remarks: list[str]  # for the summary
    where: str


class Workspace(NamedTuple):
    out: Place  # what the manifest's paths are relative to
    folder: Folder | None  # None when nothing is to be committed
    scratch: Place  # where every task of the executor can read
    executor: Threads


@contextmanager
def workspace(settings: Settings) -> Iterator[Workspace]:
    if not settings.out:
        raise UsageError("-o is empty. Give a folder.")
    out, folder = place("." if settings.out == STDIN else settings.out), None
    with ExitStack() as stack:
        if not (settings.dry_run or settings.out == STDIN):
            folder = stack.enter_context(open_folder(out, settings.force))
        # Beside the output, a killed run's leavings are cleared by the next.
        if folder and (settings.cluster or not out.remote):
            scratch = folder.stage / ".scratch"
        else:
            scratch = stack.enter_context(temporary_folder())
        executor = stack.enter_context(executor_for(settings.cluster, settings.progress))
        yield Workspace(out, folder, scratch, executor)


def refuse_warnings(settings: Settings, warnings: list[Notice]) -> None:
    if settings.strict and warnings:
        messages = " ".join(warning.message for warning in warnings)
        raise UsageError(f"{messages} With --strict that is an error, and nothing was written.")
