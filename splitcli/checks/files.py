"""Checks on the files themselves: that they are the recorded ones, and have the same columns."""

import re
import shlex
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from splitcli.checks.findings import Finding, NotChecked
from splitcli.checks.view import SplitView, check
from splitcli.columns.names import SAVED_INDEX
from splitcli.columns.numbers import read_numbers
from splitcli.errors import counted, listing, quote
from splitcli.formats.base import Source
from splitcli.storage.inputs import data_files
from splitcli.storage.locations import Location
from splitcli.stored import JSON_FORMATS, StoredSplit, is_intact

_LIKE_A_TARGET = re.compile(r"(?i)targets?|labels?|class|y|outcome|survived|category")


INTEGRITY_WHY = "A score can't be traced to a split whose files are not the recorded ones."


def integrity(stored: StoredSplit) -> Iterator[Finding]:
    """It needs no rows, so it runs once, before the parts are opened."""
    folder, manifest = stored.folder, stored.manifest
    if folder is None or manifest is None:
        raise NotChecked("there is no manifest to hold the files against")
    every_part = manifest.part_names
    if manifest.ledger and not is_intact(folder, manifest.ledger):
        message = f"{folder / manifest.ledger.path} is missing or differs from the manifest."
        restore = "Restore it, or run the split's command again, which rebuilds it from the parts."
        yield Finding("fail", every_part, message, restore)
    fix = shlex.join(["splitcli", "replay", str(folder), "--force"])
    holders = [(every_part, manifest.rows, manifest.files)]
    holders += [
        ([name], manifest.parts[name].rows, manifest.parts[name].files) for name in every_part
    ]
    for parts, rows, entries in holders:
        for entry in entries:
            file = folder / entry.path
            if not is_intact(folder, entry):
                fault = "differs from the manifest" if file.exists() else "is missing"
                yield Finding("fail", parts, f"{file} {fault}.", fix, rows)
        for stray in _strays(folder, {entry.path for entry in entries}):
            message = f"{stray} is not in the manifest, but a loader would read it."
            yield Finding("fail", parts, message, f"Move {stray} elsewhere.")


def _strays(folder: Location, listed: set[str]) -> Iterator[Location]:
    """The files among a part's shards that are not listed."""
    for shards in {path.rpartition("/")[0] for path in listed if "/part-" in path}:
        if (folder / shards).exists():
            paths = (f"{shards}/{name}" for name in data_files(folder / shards))
            yield from (folder / path for path in paths if path not in listed)


def _stored_type(source: Source, name: str) -> str | None:
    """Without what a writer chooses freely: dictionaries, and the width of offsets."""
    kind = source.types.get(name)
    if kind is None or pa.types.is_null(kind):
        return None
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return re.sub(r"large_|_view|(?<=list<)\w+: ", "", str(kind))


def _is_usual(view: SplitView, key: str, holder: int, other: int) -> bool:
    """Whether a JSON key is too common in one part to be absent from the other by chance."""
    (cells,) = view.table.texts([key], view.sample[view.codes[view.sample] == holder])
    return bool((cells.null_count / len(cells)) ** view.sizes[other] < view.chance)


def _in_same_order(first: Source, other: Source) -> bool:
    common = [name for name in first.columns if name in other.column_set]
    return common == [name for name in other.columns if name in first.column_set]


def _columns(view: SplitView, first: Source, other: Source, part: int) -> Iterator[Finding]:
    names, rows, targets = view.named((0, part)), view.sizes[part], view.recipe.target
    # pandas stores an index as a column, or as metadata alone, and reads both back as the index.
    indexes = set(filter(SAVED_INDEX.fullmatch, view.table.columns)) if first.types else set()
    known = indexes.union(first.columns), indexes.union(other.columns)
    lacking = [name for name in first.columns if name not in known[1] and name not in targets]
    extra = [name for name in other.columns if name not in known[0]]
    lacking = [
        n for n in lacking if other.format not in JSON_FORMATS or _is_usual(view, n, 0, part)
    ]
    extra = [n for n in extra if first.format not in JSON_FORMATS or _is_usual(view, n, part, 0)]
    if not targets and len(lacking) == 1 and _LIKE_A_TARGET.fullmatch(lacking[0]) and not extra:
        message = f"{other.name} has no column {quote(lacking[0])}, which looks like the target."
        yield Finding("note", names, message, "Name it with --target.", rows, lacking[0])
    elif lacking or extra:
        sides = [
            f"only {s.name} has {listing(odd)}"
            for s, odd in ((first, lacking), (other, extra))
            if odd
        ]
        fix = "Give every part the same columns. If one is the target, name it with --target."
        yield Finding(
            "fail", names, f"Columns differ: {'; '.join(sides)}.", fix, rows, [*lacking, *extra][0]
        )
    elif not {first.format, other.format} & JSON_FORMATS and not _in_same_order(first, other):
        message = f"{first.name} and {other.name} have their columns in different orders."
        yield Finding("note", names, message, "Select columns by name when loading.", rows)
    for name in view.columns:
        kinds = _stored_type(first, name), _stored_type(other, name)
        if None not in kinds and kinds[0] != kinds[1]:
            message = f"{quote(name)} is {kinds[0]} in {first.name} and {kinds[1]} in {other.name}."
            yield Finding("fail", names, message, "Write both with one schema.", rows, name)


def _text_types(view: SplitView) -> Iterator[Finding]:
    """Text has no types, but a column of numbers in one part and of words in another differs."""
    codes = view.codes[view.sample]
    for name, column in view.profiles.items():
        if name in view.recipe.ignore or not 0 < column.numeric_share < 1:
            continue
        is_word = read_numbers(column.values).unread[column.codes]
        words, filled = (
            np.bincount(codes[f], minlength=len(view.names)) for f in (is_word, ~column.missing)
        )
        for part in range(1, len(view.names)):
            numeric, wordy = sorted((0, part), key=lambda at: float(words[at] / (filled[at] or 1)))
            if not words[numeric] and filled[numeric] > 1 and 2 * words[wordy] > filled[wordy]:
                # So many words among so few numbers could be chance only in a tiny part.
                if (1 - words[wordy] / (filled[wordy] + filled[numeric])) ** filled[numeric] > 0.3:
                    continue
                message = (
                    f"{quote(name)} holds numbers in {view.names[numeric]}, but "
                    f"{counted(int(words[wordy]), 'text value')} in {view.names[wordy]}."
                )
                examples = view.examples(view.sample[is_word & (codes == wordy)], [name])
                fix = "Spell the column the same way in every part."
                yield Finding(
                    "fail", view.named((0, part)), message, fix, view.sizes[part], name, examples
                )


@check("schema", why="A model fitted on one part can't be applied to another whose columns differ.")
def schema(view: SplitView) -> Iterator[Finding]:
    first, seen = view.table.sources[0], set()
    # Where folds share a table, its files are not one round's parts.
    others = [] if view.parts.shares_table and not view.parts.mark else view.table.sources[1:]
    for source in others:
        part = view.parts.owner[source]
        if source.form != first.form and (part, source.form) not in seen:
            seen.add((part, source.form))
            yield from _columns(view, first, source, part)
    if view.is_sampled and not all(source.types for source in view.table.sources):
        yield from _text_types(view)
