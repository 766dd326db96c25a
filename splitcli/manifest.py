"""manifest.json: the record of a split, validated as it is read."""

import json
from contextlib import suppress
from functools import cached_property
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from splitcli.errors import InputError, Notice, SplitError, quote
from splitcli.inferred import Inferred, RowKey
from splitcli.options import SPLITS
from splitcli.parts import Part
from splitcli.recipe import DEFAULT_FOLDS, Recipe
from splitcli.sizes import exact_rows
from splitcli.storage.checksums import FileEntry
from splitcli.storage.inputs import MANIFEST
from splitcli.storage.locations import Location, blaming

MANIFEST_VERSION = 1


class ClassCount(Struct):
    rows: int
    share: float


class Period(Struct):
    """ISO text for dates, or else numbers."""

    first: str | int | float
    last: str | int | float


class RecordedWarning(Struct):
    code: str
    message: str


class PartRecord(Struct, omit_defaults=True, kw_only=True):
    rows: int
    share: float
    classes: dict[str, ClassCount] | None = None
    groups: int | None = None
    time: Period | None = None
    held_out: str | None = None  # the group that a fold of --leave-one-out holds out
    files: list[FileEntry]


class LedgerEntry(FileEntry, frozen=True, omit_defaults=True):
    keys: tuple[RowKey, ...] = ()
    match: RowKey | None = None  # in place of `keys`, if algorithm 1 wrote it


class ScaleOptions(Struct):
    """What `scale` was asked, and of which split."""

    method: str
    impute: str | None
    column: tuple[str, ...] | None
    sources: tuple[str, ...] = msgspec.field(name="from")
    split_command: str
    given: dict[str, Any]


class Derivation(Struct, frozen=True, omit_defaults=True):
    """What `clean` or `apply` was asked, and of which split. Paths are relative to the manifest."""

    sources: tuple[str, ...] = msgspec.field(name="from")
    split_command: str
    given: dict[str, Any]
    skip: tuple[str, ...] = ()
    against: tuple[str, ...] = ()
    tables: tuple[str, ...] = ()  # those that follow the split
    on: str | None = None


class ColumnScaling(Struct, omit_defaults=True):
    """What was fitted on one column of train."""

    fill: float | None = None
    mean: float | None = None
    std: float | None = None
    min: float | None = None
    max: float | None = None


class Manifest(Struct, omit_defaults=True, kw_only=True, dict=True):
    """The keys are described in docs/promises.md. `options` is read by the typed properties."""

    manifest_version: int
    splitcli_version: str
    algorithm_version: Annotated[int, Meta(ge=1)]
    command: str
    seed: int
    ratios: dict[str, float]
    options: dict[str, Any]
    inputs: Annotated[list[FileEntry], Meta(min_length=1)]
    rows: int
    classes: dict[str, ClassCount] | None = None
    groups: int | None = None
    time: Period | None = None
    parts: Annotated[dict[str, PartRecord], Meta(min_length=1)]
    scaling: dict[str, dict[str, ColumnScaling]] | None = None  # by train part, then by column
    dropped: dict[str, int]
    fingerprint: str
    warnings: list[RecordedWarning]
    files: list[FileEntry] = []  # with --mark, these hold every part
    ledger: LedgerEntry | None = None

    @property
    def part_names(self) -> list[Part]:
        return list(map(Part, self.parts))

    @cached_property
    def inferred(self) -> Inferred:
        return msgspec.convert(self.options.get("inferred", {}), Inferred)

    @cached_property
    def scale(self) -> ScaleOptions | None:
        return msgspec.convert(self.options.get("scale"), ScaleOptions | None)

    @cached_property
    def derivation(self) -> Derivation | None:
        return msgspec.convert(self.options.get("derived"), Derivation | None)

    @cached_property
    def recipe(self) -> Recipe:
        """How the rows were split. One that was made from another split has that one's recipe."""
        own_keys = ("inferred", "scale", "derived")
        options = {name: value for name, value in self.options.items() if name not in own_keys}
        origin = self.scale or self.derivation
        command = origin.split_command if origin else self.command
        recorded = {"command": command, "seed": self.seed, "algorithm": self.algorithm_version}
        return Recipe.of(options | recorded)

    @property
    def asked(self) -> dict[str, Any]:
        """What the user asked for, in a form that is equal if the same split was meant."""
        if self.derivation:
            return {"command": self.command, "derived": self.derivation}
        scaling = {"command": self.command, "scale": self.scale} if self.scale else {}
        return asked_by(self.recipe) | scaling

    @property
    def data_files(self) -> list[FileEntry]:
        return [*self.files, *(entry for part in self.parts.values() for entry in part.files)]

    @property
    def written_files(self) -> list[FileEntry]:
        """Everything that the split wrote, but the manifest."""
        return [*self.data_files, self.ledger] if self.ledger else self.data_files

    @property
    def notices(self) -> list[Notice]:
        return [Notice(warning.code, warning.message) for warning in self.warnings]

    def require_fingerprint_of(self, recorded: Manifest) -> None:
        """Refuse a replay that gives other rows than the split that was recorded."""
        if self.fingerprint != recorded.fingerprint:
            raise SplitError(
                "The recorded options don't give the recorded fingerprint, so the rows would "
                "differ. The manifest may have been edited."
            )

    def as_dict(self) -> dict[str, Any]:
        return dict(json.loads(self.as_json()))

    def as_json(self) -> bytes:
        return (_render(msgspec.to_builtins(self)) + "\n").encode("utf-8", "backslashreplace")


def recorded_options(recipe: Recipe, inferred: Inferred) -> dict[str, Any]:
    """The manifest's `options`."""
    options = {name: value for name, value in recipe.given().items() if name != "seed"}
    return {**options, "inferred": msgspec.to_builtins(inferred)}


def asked_by(recipe: Recipe) -> dict[str, Any]:
    """A recipe's options with their defaults filled in, since typing one out changes nothing."""
    sizes = recipe.part_sizes()
    asked = recipe.given() | {
        "command": recipe.command,
        "seed": recipe.random_seed,
        "order": recipe.row_order,
        "duplicates": recipe.duplicates or "together",
    }
    if recipe.like_sklearn:  # there, which size is typed changes the rows
        asked["like_sklearn"] = sizes
    if recipe.command == "kfold":
        asked["folds"] = recipe.folds or DEFAULT_FOLDS
    elif not (recipe.folds or recipe.cutoff):
        with suppress(SplitError):
            if all(size.unit == "share" for size in sizes.values() if size):
                asked |= dict.fromkeys(("train_size", "val_size", "test_size"))
                asked["ratios"] = dict(zip(sizes, exact_rows(sizes, 1), strict=True))
    return {name: value for name, value in asked.items() if value is not None}


def _render(value: Any, indent: str = "", key: str = "") -> str:
    """JSON with a line for each class and file, which keeps diffs short."""
    inner = indent + "  "
    items = value.values() if isinstance(value, dict) else value
    if not isinstance(value, dict | list | tuple) or not any(isinstance(i, dict) for i in items):
        return json.dumps(value, ensure_ascii=False)
    if not isinstance(value, dict):
        lines = f",\n{inner}".join(_render(item, inner) for item in value)
        return f"[\n{inner}{lines}\n{indent}]"
    if key == "classes":  # in one call, for there may be 100,000
        lines = json.dumps(value, ensure_ascii=False)[1:-1].replace('}, "', f'}},\n{inner}"')
    else:
        lines = f",\n{inner}".join(
            f"{json.dumps(name, ensure_ascii=False)}: {_render(item, inner, name)}"
            for name, item in value.items()
        )
    return f"{{\n{inner}{lines}\n{indent}}}"


def load_manifest(file: Location) -> Manifest | None:
    """None if there is no such file, or it is some other program's."""
    with blaming(file, InputError, "read"):
        if not file.exists():
            return None
        text = file.read()
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError) as error:
        if b'"manifest_version"' not in text:
            return None
        raise InputError(f"{file} is damaged: {error}.") from None
    if not isinstance(fields, dict) or "splitcli_version" not in fields:
        return None
    version = fields.get("manifest_version")
    if isinstance(version, int) and version > MANIFEST_VERSION:
        raise InputError(
            f"{file} has a newer format (manifest_version {version}, from splitcli "
            f"{fields['splitcli_version']}) than this splitcli knows. Upgrade splitcli."
        )
    try:
        manifest = msgspec.convert(fields, Manifest)
        _validate_options(manifest)
    except (msgspec.ValidationError, SplitError, TypeError) as error:
        raise InputError(f"{file} is damaged, or was edited: {error}") from None
    return manifest


def _validate_options(manifest: Manifest) -> None:
    recipe = manifest.recipe
    msgspec.convert(recipe.given(), Recipe, strict=False)
    recipe.validate_values()
    is_consistent = (manifest.command == "scale") == bool(manifest.scale)
    is_consistent &= (manifest.command in ("clean", "apply")) == bool(manifest.derivation)
    if not is_consistent or recipe.command not in SPLITS:
        raise InputError(f"it has the command {quote(manifest.command)}.")
    _ = manifest.inferred, manifest.asked


def load_from(folder: Location) -> Manifest | None:
    return load_manifest(folder / MANIFEST)
