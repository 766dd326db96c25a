"""manifest.json: reading it, writing it and asking it things."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from splitcli.errors import InputError, SplitError
from splitcli.recipe import DEFAULT_FOLDS, Recipe
from splitcli.rules import validate_values
from splitcli.sizes import exact_rows
from splitcli.storage.inputs import MANIFEST
from splitcli.storage.places import Place, blaming

MANIFEST_VERSION = 1
Manifest = dict[str, Any]
Entry = dict[str, Any]  # a file's path, bytes and checksum

_SHAPE: dict[str, type] = {"command": str, "options": dict, "inputs": list, "parts": dict}
_SHAPE |= {"fingerprint": str, "rows": int, "warnings": list, "algorithm_version": int}


def render(value: Any, indent: str = "", key: str = "") -> str:
    """JSON with a line for each class and file, which keeps diffs short."""
    is_dict, inner = isinstance(value, dict), indent + "  "
    items = value.values() if is_dict else value if isinstance(value, list) else ()
    if key == "classes" and value:  # in one call, for there may be 100,000
        lines = json.dumps(value, ensure_ascii=False)[1:-1].replace('}, "', f'}},\n{inner}"')
    elif not any(isinstance(item, dict) for item in items):
        return json.dumps(value, ensure_ascii=False)
    elif is_dict:
        pairs = (
            f"{json.dumps(k, ensure_ascii=False)}: {render(v, inner, k)}" for k, v in value.items()
        )
        lines = f",\n{inner}".join(pairs)
    else:
        lines = f",\n{inner}".join(render(item, inner) for item in value)
    opening, closing = "{}" if is_dict else "[]"
    return f"{opening}\n{inner}{lines}\n{indent}{closing}"


def to_bytes(manifest: Manifest) -> bytes:
    return (render(manifest) + "\n").encode("utf-8", "backslashreplace")


def load(file: Place) -> Manifest | None:
    """None if there is no such file, or it is some other program's."""
    with blaming(file, InputError, "read"):
        if not file.exists():
            return None
        text = file.read()
    try:
        manifest = json.loads(text)
    except (ValueError, RecursionError) as error:
        if b'"manifest_version"' not in text:
            return None
        raise InputError(f"{file} is damaged: {error}.") from None
    if not isinstance(manifest, dict) or "splitcli_version" not in manifest:
        return None
    version = manifest.get("manifest_version")
    if isinstance(version, int) and version > MANIFEST_VERSION:
        raise InputError(
            f"{file} has a newer format (manifest_version {version}, from splitcli "
            f"{manifest['splitcli_version']}) than this splitcli knows. Upgrade splitcli."
        )
    try:
        _validate(manifest)
    except (AttributeError, KeyError, TypeError, ValueError, SplitError) as error:
        raise InputError(f"{file} is damaged, or was edited: {error}") from None
    return manifest


def _validate(manifest: Manifest) -> None:
    for key, kind in _SHAPE.items():
        if not isinstance(manifest[key], kind):
            raise TypeError(f"'{key}' is of the wrong type.")
    for entry in (*files_of(manifest), *manifest["inputs"]):
        if [type(entry[key]) for key in ("path", "bytes", "checksum")] != [str, int, str]:
            raise TypeError("a file's entry is of the wrong type.")
    validate_values(recipe_of(manifest))
    asked_of(manifest)


def load_from(folder: Place) -> Manifest | None:
    return load(folder / MANIFEST)


def data_files_of(manifest: Manifest) -> Iterator[Entry]:
    for holder in (manifest, *manifest["parts"].values()):
        yield from holder.get("files", ())


def files_of(manifest: Manifest) -> list[Entry]:
    """Everything that the split wrote, but the manifest."""
    return [*data_files_of(manifest), *([manifest["ledger"]] if "ledger" in manifest else [])]


def recipe_of(manifest: Manifest) -> Recipe:
    """How the rows were split. A scaled split gives the recipe of the one it was made from."""
    options = json.loads(json.dumps(manifest["options"]))
    command = options.pop("scale", {}).get("split_command", manifest["command"])
    recorded = {"seed": manifest.get("seed"), "algorithm": manifest["algorithm_version"]}
    return Recipe.of({**options, "command": command, **recorded})


def options_of(recipe: Recipe) -> dict[str, Any]:
    options = {name: value for name, value in recipe.given().items() if name != "seed"}
    return {**options, "inferred": recipe.inferred}


def asked_of(manifest: Manifest) -> dict[str, Any]:
    """What the user asked for, without what was found from the data."""
    recipe = recipe_of(manifest)
    asked = {**manifest["options"], "command": manifest["command"], "seed": recipe.random_seed}
    # A default that is typed out asks for nothing new.
    asked |= {
        "inferred": None,
        "order": recipe.row_order,
        "duplicates": recipe.duplicates or "together",
    }
    sizes = recipe.part_sizes()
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
