"""The commands: what each is for, takes and runs."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from splitcli.cli import commands
from splitcli.cli.options import names_in
from splitcli.rules import COMMANDS, TAKEN_BY

ABOUT = (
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
_RUN = ("out", "force", "dry_run", "strict", "json", "quiet")
_KEYS = ("target", "group", "time", "ignore", *names_in("Reading"))


class Usage(NamedTuple):
    run: Callable[[list[str], dict[str, Any]], int]
    paths: str
    about_paths: str
    options: Sequence[str]
    helps: Mapping[str, str] = {}  # where an option means something a little different
    hidden: Sequence[str] = ()  # parsed all the same, so that a refusal can say where they belong


def usage_of(name: str) -> Usage:
    if name in COMMANDS:
        options = names_in("Sizes", "Target", "Leaks", "Time", "Stable splits", "Reading", "Output")
        hidden = [option for option, takers in TAKEN_BY.items() if name not in takers]
        about = "Files, - for stdin, a folder, a glob or a URL."
        return Usage(partial(commands.split, name), "INPUT", about, options, hidden=hidden)
    if name == "replay":
        about = "A manifest or its folder, then the input if it has moved."
        options, helps = [*_RUN, "cluster"], {"out": "Default: the manifest's folder."}
        return Usage(commands.replay, "MANIFEST [INPUT]", about, options, helps)
    about = "A folder, or the files TRAIN [VAL] TEST."
    helps = {"group": "A column whose values name groups.", "target": "The label."}
    if name == "scale":
        helps["out"] = "Where the scaled parts go."
        return Usage(commands.scale, "FOLDER", about, [*_KEYS, *names_in("Scaling"), *_RUN], helps)
    helps["per"] = "The split was by time within each value of this column."
    options = [*_KEYS, "independent", "per", "time_format", "bins", "multilabel", "label_sep"]
    options += [*names_in("Verdict"), "cluster", "strict", "json", "quiet"]
    return Usage(commands.check, "FOLDER | TRAIN [VAL] TEST", about, options, helps)
