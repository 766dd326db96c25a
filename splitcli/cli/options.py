"""Every option, declared once. A command picks those that it takes."""

from typing import Any, NamedTuple

from splitcli.recipe import flag


class Option(NamedTuple):
    kind: Any
    metavar: str | None
    help: str
    flags: tuple[str, ...] = ()


def _text(metavar: str, help: str, *flags: str) -> Option:
    return Option(str | None, metavar, help, flags)


def _many(metavar: str, help: str) -> Option:
    return Option(list[str] | None, metavar, help)


def _number(help: str, *flags: str) -> Option:
    return Option(int | None, "N", help, flags)


def _switch(help: str, *flags: str) -> Option:
    return Option(bool, None, help, flags)


PANELS: dict[str, dict[str, Option]] = {
    "Sizes": {
        "ratios": _text("A:B[:C]", "Weights of the parts: 80:20, 70:15:15, 0.8,0.2."),
        "train_size": _text("SIZE", "Share or rows for train. Default: the rest."),
        "val_size": _text("SIZE", "A share (0.1, 10%), rows (200) or, by time, a span (30d)."),
        "test_size": _text("SIZE", "Likewise. With folds, test is set aside first."),
        "folds": _number("Number of folds. kfold's default is 5.", "--folds", "-k"),
        "repeats": _number("Draw the folds this many times."),
        "leave_one_out": _switch("A fold for each row or, with --group, each group."),
        "seed": _number("Default: 42.", "--seed", "--random-state"),
    },
    "Target": {
        "target": _many("COL", "The label. Repeat it, or give a pattern, for combinations."),
        "balance": _many("COL", "A feature to spread like a target."),
        "bins": _number("Quantile bins for a numeric target. 0: each value is a class."),
        "multilabel": _switch("The targets are 0/1 columns, or one column of lists."),
        "label_sep": _text("TEXT", "What joins the labels in a list. Default: a comma."),
        "min_per_class": _number("At least this many rows of each class in each part."),
    },
    "Leaks": {
        "group": _many("COL", "Rows that share a value stay in one part."),
        "independent": _switch("Rows are independent: look for no entity or series."),
        "duplicates": _text(
            "HOW", "Copies: together, similar, spread or drop. Default: as the survey finds."
        ),
        "ignore": _many("COL", "Leave a column, such as an id, out when comparing rows."),
    },
    "Time": {
        "time": _many(
            "COL", "Dates, times or numbers. Repeat it to join year, month, day, hour..."
        ),
        "time_format": _text("FORMAT", "day-first, month-first, epoch-s, ... or '%d/%m/%Y'."),
        "cutoff": _many(
            "TIME", "The first instant of the next part. For val: twice, or --val-size."
        ),
        "gap": _text("SPAN", "Drop the rows this close before each cut. Val keeps its size."),
        "label_end": _text("COL", "Drop rows whose label is not known until the cut or later."),
        "per": _text("COL", "Cut each value's rows on their own."),
        "window": _text("SPAN", "Train is only this long. With --folds, it slides."),
    },
    "Stable splits": {
        "key": _text("COL", "A row's part depends on this value and the seed alone."),
        "extend": _text("FOLDER", "Rows and groups of that earlier split keep their parts."),
        "id": _text("COL", "With --extend, match rows by this column, not by content."),
        "like_sklearn": _switch("The rows and order that train_test_split gives."),
    },
    "Reading": {
        "header": Option(
            bool | None, None, "Whether the first row is names.", ("--header/--no-header",)
        ),
        "delimiter": _text(
            "CHAR", "A character, tab, whitespace or ::. Default: found from the file."
        ),
        "encoding": _text("NAME", "Default: by the byte-order mark, else UTF-8."),
        "skip_rows": _number("Lines to leave out above the header."),
        "header_rows": _number("Header rows to copy into every part. The first gives the names."),
        "no_quotes": _switch("Quotes are plain text, as in many TSV files."),
        "decimal": _text("MARK", "The decimal mark, . or , if the numbers leave it open."),
    },
    "Scaling": {
        "method": _text("HOW", "standard (default), minmax or none."),
        "impute": _text("HOW", "Fill missing values with train's mean or median."),
        "column": _many("COL", "Default: numeric columns but the target, group, time and ids."),
    },
    "Verdict": {
        "fail_on": _many("CHECK", "Fail on this check's warnings too."),
        "skip": _many("CHECK", "Leave this check out."),
        "max_overlap": _text("SIZE", "Overlap to tolerate: a share of the part (0.5%) or rows."),
        "deep": _switch("Also train a model to tell the parts apart."),
        "report": _many("FILE", "Write a report: .html, .md, or JUnit .xml."),
    },
    "Output": {
        "out": _text("FOLDER", "A folder or URL. Default: splits.", "--out", "-o"),
        "order": _text("ORDER", "shuffle, input or time. Default: time if by time, else shuffle."),
        "mark": _text("COL", "Write one file with a part or fold column. To stdout with -o -."),
        "format": _text("FORMAT", "Convert to csv, tsv, parquet or jsonl."),
        "cluster": _text("ADDRESS", "Run on a Dask cluster. 'local' starts one."),
        "force": _switch("Replace a different split."),
        "dry_run": _switch("Decide and report, but write nothing."),
        "strict": _switch("Treat warnings as failures."),
        "json": _switch("Print JSON instead of the summary."),
        "quiet": _switch("No summary or progress.", "--quiet", "-q"),
    },
}


OPTIONS = {name: option for panel in PANELS.values() for name, option in panel.items()}


def flags_of(name: str) -> tuple[str, ...]:
    return OPTIONS[name].flags or (flag(name),)


def names_in(*panels: str) -> list[str]:
    return [name for panel in panels for name in PANELS[panel]]
