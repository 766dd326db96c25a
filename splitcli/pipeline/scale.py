"""`scale`: a new split whose numbers are scaled and filled by what train alone shows."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import xxhash

from splitcli import manifest as manifests
from splitcli.columns.names import with_real_names
from splitcli.errors import InputError, Notice, UsageError, listing, quote
from splitcli.formats.file_source import FileSource
from splitcli.formats.opening import refuse_idle_reading_options
from splitcli.formats.table import Table
from splitcli.manifest import Entry, Manifest
from splitcli.pipeline.describe import heading
from splitcli.pipeline.fitting import Fitted, NotANumber, Scaling, choose_columns, fit, transformed
from splitcli.pipeline.hints import scaling_hints
from splitcli.pipeline.locating import find_stored
from splitcli.pipeline.stored import Stored, open_parts
from splitcli.pipeline.workspace import Outcome, Settings, Workspace, refuse_warnings, workspace
from splitcli.pipeline.write import MARKED
from splitcli.recipe import Recipe
from splitcli.route.copy import Copy, Edits
from splitcli.route.sinks import Selection
from splitcli.rules import validate_values
from splitcli.storage.checksums import differs, summarize
from splitcli.storage.inputs import place
from splitcli.storage.places import Place

_CHOICES = {"method": ("standard", "minmax", "none"), "impute": (None, "mean", "median")}


def _validate(scaling: Scaling, stored: Stored, settings: Settings) -> None:
    for option, choices in _CHOICES.items():
        if (value := getattr(scaling, option)) not in choices:
            raise UsageError(
                f"--{option} {quote(value)} is not one of {listing(filter(None, choices))}."
            )
    if (scaling.method, scaling.impute) == ("none", None):
        raise UsageError("--method none leaves nothing to do without --impute.")
    if settings.out == "-" or settings.cluster:
        raise UsageError("Scaling writes a folder from this machine: no -o - or --cluster.")
    if stored.folder and place(settings.out).identity == stored.folder.identity:
        raise UsageError(f"{stored.folder} is the input, which is never written. Give another -o.")
    if stored.marked and len(stored.rounds()) > 1:
        raise UsageError(
            "Each fold needs its own scaling, so one file can't hold them. Split without --mark."
        )
    stored.require_intact()


def _write(
    space: Workspace,
    fitted: Fitted,
    decimals: dict[str, str],
    is_sharded: bool,
    table: Table,
    name: str,
) -> list[Entry]:
    if space.folder is None:
        return []
    is_sharded |= len(table.files) > 1
    first, held = table.sources[0], set(table.columns)
    assert isinstance(first, FileSource)
    fitted = {column: numbers for column, numbers in fitted.items() if column in held}
    output = first.output(table.sources, pa.schema([(column, pa.float64()) for column in fitted]))
    edits = Edits([partial(transformed, fitted, decimals)])
    copy = Copy(table.pieces, output, edits, None, space.folder.stage, 0 if is_sharded else None)
    try:
        everything = Selection(name, np.zeros(table.rows, np.int8), None)
        return copy.run([everything], space.scratch, space.executor)[name]
    except NotANumber as fault:
        row, column = fault.args
        raise InputError(
            f"{table.locate(row)}: {quote(table.cell(column, row))} in {quote(column)} is not a "
            "number. Mend it, or choose the columns with --column."
        ) from None


class _Scaler:
    """Scales one round after another, and gathers what the manifest needs."""

    def __init__(self, stored: Stored, scaling: Scaling, given: Recipe, space: Workspace) -> None:
        self.stored, self.scaling, self.given, self.space = stored, scaling, given, space
        self.before = stored.manifest or {}
        self.recipe = (
            manifests.recipe_of(self.before) if self.before else Recipe(algorithm=given.algorithm)
        )
        self.body: Manifest = {"parts": {}, "scaling": {}}
        self.notices: list[Notice] = []

    def round(self, names: list[str]) -> None:
        stored, space = self.stored, self.space
        parts = open_parts(
            stored, names, stored.reading(self.given.reading), space.scratch, space.executor
        )
        refuse_idle_reading_options(parts.table, self.given.given())
        self.recipe = self.recipe.updated(with_real_names(self.given, parts.table).given())
        with parts.table.unchanged():
            parts.table.scan([parts.reader])
            codes, sizes = parts.codes_and_sizes()
            train = np.flatnonzero(codes == 0)
            decimals = choose_columns(parts, train, self.recipe, self.scaling)
            fitted = self.body["scaling"][names[0]] = fit(
                parts.table, train, decimals, self.scaling
            )
            write = partial(
                _write, space, fitted, decimals, bool(self.recipe.inferred.get("sharded"))
            )
            self.body |= {"files": write(parts.table, MARKED)} if stored.marked else {}
            for at, name in enumerate(names):
                # Each fold scales the test set its own way, so each gets a copy.
                scaled = names[0].removesuffix("train") + name.rpartition("/")[2]
                entry = {"rows": sizes[at], "share": round(sizes[at] / sum(sizes), 6)}
                files = [] if stored.marked else write(parts.only(at), scaled)
                self.body["parts"][scaled] = {
                    **self.before.get("parts", {}).get(name, entry),
                    "files": files,
                }
        self.rows, self.notices = sum(sizes), parts.table.notices()
        self.hints = scaling_hints(self.recipe)

    def manifest(self, sources: list[str], inputs: list[Place]) -> Manifest:
        out, recipe, before = self.space.out, self.recipe, self.before
        manifest = heading(recipe)
        how = {**self.scaling._asdict(), "from": sources, "split_command": recipe.command}
        manifest["options"]["scale"] = how | {"given": self.given.given()}
        sizes = {name: part["rows"] for name, part in self.body["parts"].items()}
        return {
            **manifest,
            "command": "scale",
            "inputs": [{"path": file.relative_to(out), **summarize(file)} for file in inputs],
            "rows": self.rows,
            **{
                key: before[key]
                for key in ("ratios", "rows", "classes", "groups", "time")
                if key in before
            },
            **self.body,
            "dropped": before.get("dropped", {}),
            "fingerprint": before.get(
                "fingerprint", xxhash.xxh3_128_hexdigest(repr(sizes).encode())
            ),
            "warnings": [notice._asdict() for notice in self.notices],
        }


def scale(
    addresses: Sequence[str],
    scaling: Scaling,
    given: Recipe,
    settings: Settings,
    recorded: list[Entry] | None = None,
) -> Outcome:
    validate_values(given)
    if scaling.column and given.ignore:
        raise UsageError("--ignore has no effect with --column, which names all that is scaled.")
    stored = find_stored(addresses)
    _validate(scaling, stored, settings)
    files = (found.place for part in (stored.marked, *stored.files.values()) for found in part)
    inputs = list({file.path: file for file in files}.values())
    if recorded and (len(recorded) != len(inputs) or any(map(differs, inputs, recorded))):
        raise InputError(f"{' '.join(addresses)} has changed since it was scaled. Run scale again.")
    with workspace(settings) as space:
        scaler = _Scaler(stored, scaling, given, space)
        for names in stored.rounds():
            scaler.round(names)
        manifest = scaler.manifest(
            [place(address).relative_to(space.out) for address in addresses], inputs
        )
        refuse_warnings(settings, scaler.notices)
        if space.folder:
            space.folder.require_same(manifests.asked_of(manifest), ("scale",) if recorded else ())
            space.folder.commit(manifest, inputs)
    hints = [] if scaling.column else scaler.hints
    return Outcome(manifest, scaler.notices, hints, str(space.out))


def replay_scaling(
    folder: Place, manifest: Manifest, addresses: Sequence[str], settings: Settings
) -> Outcome:
    how = manifest["options"]["scale"]
    sources = addresses or [folder.resolve(source).address for source in how["from"]]
    scaling = Scaling(*(how[name] for name in Scaling._fields))
    given = Recipe.of({**how["given"], "algorithm": manifest["algorithm_version"]})
    return scale(sources, scaling, given, settings, manifest["inputs"])
