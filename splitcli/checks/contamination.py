"""The check for rows that contain a benchmark's items."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from splitcli.arrays.sorting import distinct
from splitcli.checks.benchmarks import Contamination, find_contamination
from splitcli.checks.findings import Finding, NotChecked, Offenders
from splitcli.columns.free_text import LEAST_WORDS
from splitcli.errors import InputError, counted
from splitcli.formats.opening import open_table
from splitcli.formats.table import Table
from splitcli.recipe import Dialect
from splitcli.storage.inputs import find_inputs
from splitcli.storage.locations import Location
from splitcli.stored import OpenParts

WHY = "A model that was trained on a benchmark's items scores on it from memory."
_EXAMPLES = 3


def open_benchmarks(addresses: Sequence[str], scratch: Location, like: Table) -> list[Table]:
    """Open each address as a table of its own, on the workers of another table."""
    benchmarks = []
    for address in addresses:
        files = find_inputs([address]).files
        table = open_table(files, Dialect(), scratch, like.executor)
        is_delimited = table.sources[0].format in ("csv", "tsv")
        if is_delimited and any(len(name.split()) >= LEAST_WORDS for name in table.columns):
            # A sentence is an item, and not the name of a column.
            table = open_table(files, Dialect(header=False), scratch, like.executor)
        benchmarks.append(table)
    return benchmarks


def search(parts: OpenParts, benchmarks: Sequence[Table]) -> list[Contamination]:
    """Look for the benchmarks' items in every column of the parts."""
    if not benchmarks:
        return []
    columns = [name for name in parts.table.columns if name != parts.mark]
    found = find_contamination(parts.table, columns, benchmarks)
    for one in found:
        if not one.items:
            raise InputError(f"--against {one.benchmark.name} has no text to search for.")
    return found


def contamination(
    parts: OpenParts, searched: Callable[[], list[Contamination]], fix: str
) -> Iterator[Finding]:
    """A finding for each benchmark and each part that contains some of its items.

    In test it is a warning, since no model is trained there, and `clean` keeps test whole.
    `searched` gives the result of `search`, which folds of one table share.
    """
    found = searched()
    if not found:
        raise NotChecked("no benchmark is given", "--against")
    codes, sizes = parts.codes_and_sizes()
    for benchmark, items, all_rows, all_item_rows in found:
        for at, name in enumerate(parts.names):
            is_here = codes[all_rows] == at
            rows, item_rows = all_rows[is_here], all_item_rows[is_here]
            if not len(rows):
                continue
            count = len(distinct(rows))
            message = (
                f"{len(distinct(item_rows)):,} of the {counted(items, 'item')} of "
                f"{benchmark.name} are in {count:,} of the {sizes[at]:,} rows of {name}."
            )
            examples = [
                f"{parts.table.locate(int(row))} contains {benchmark.locate(int(item))}"
                for row, item in np.c_[rows, item_rows][:_EXAMPLES]
            ]
            offenders = Offenders(rows, item_rows, benchmark)
            finding = Finding("fail", [name], message, fix, count, None, examples, offenders)
            if at == parts.test:
                finding.severity = "warn"
                finding.fix = "To remove them, clean the whole table before you split it."
            yield finding
