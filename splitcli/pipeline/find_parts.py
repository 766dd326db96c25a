"""Which files are which part of a split: by its manifest, by their order, or by their names."""

import re
from collections.abc import Sequence

from splitcli.errors import InputError, Notice, UsageError, listing
from splitcli.manifest import load_from
from splitcli.parts import ROLES, Part, usual_parts
from splitcli.storage.inputs import (
    MANIFEST,
    InputFile,
    data_files,
    find_inputs,
    hive_of,
    location_of,
    natural,
)
from splitcli.storage.locations import Location, blaming
from splitcli.stored import StoredSplit, from_manifest

_ROLE_WORDS = {
    "train": "train|training",
    "val": "val|valid|validation|dev|eval",
    "test": "test|testing|holdout",
}
_TABLE = re.compile(
    r"(?i)\.(csv|tsv|txt|data|tab|psv|jsonl?|ndjson|parquet|pq)(\.(gz|zst|bz2|xz))?$"
)
_FOLD = re.compile(r"(?i)(?:^|[/_-])(?:k|cv_?)?(fold|split(?=[-_]?\d+/))([-_ =]?\d+)(?=[/_.-])")
# Hive keys that say which part a row is in, whatever their values.
_PART_KEY = re.compile(r"(?i)split|subset|(k|cv_?)?fold|is_?(train|val|valid|test)")


def _words(name: str) -> set[str]:
    return set(re.split("[^a-z]+", _TABLE.sub("", name).lower()))


def roles_named(name: str) -> list[int]:
    """The positions in ROLES of those that some word of a name stands for."""
    return [at for at, role in enumerate(ROLES) if _words(name) & {*_ROLE_WORDS[role].split("|")}]


def _without_part_keys(parts: dict[Part, list[InputFile]]) -> dict[Part, list[InputFile]]:
    """Leave out the Hive columns that only name the parts, or that some part lacks.

    With a column such as `split`, no row of one part would ever equal a row of another.
    """
    values: list[dict[str, set[str]]] = []
    for files in parts.values():
        values.append({})
        for file in files:
            for key, value in file.hive.items():
                values[-1].setdefault(key, set()).add(value)

    def is_data(key: str) -> bool:
        if not all(key in part for part in values):
            return False
        if set.intersection(*(part[key] for part in values)):
            return True
        names_roles = all(roles_named(value) for part in values for value in part[key])
        return not (names_roles or _PART_KEY.fullmatch(key))

    kept = set(filter(is_data, values[0])) if values else set()
    return {
        name: [
            InputFile(
                file.location, {key: value for key, value in file.hive.items() if key in kept}
            )
            for file in files
        ]
        for name, files in parts.items()
    }


def names_the_part(column: str, values: Sequence[str]) -> bool:
    """Whether a column that has one value in each part only says which part that is."""
    return bool(_PART_KEY.fullmatch(column)) or all(map(roles_named, values))


def _from_files(addresses: Sequence[str]) -> StoredSplit:
    names = usual_parts(len(addresses))
    parts = {name: find_inputs([at]).files for name, at in zip(names, addresses, strict=True)}
    stored = StoredSplit(_without_part_keys(parts))
    first, *later = (location_of(address).name for address in addresses)
    if roles_named(first) in ([1], [2]) and [0] in map(roles_named, later):
        message = f"{first} comes first, so it is taken as train. The order is TRAIN [VAL] TEST."
        stored.notices.append(Notice("parts-swapped", message))
    return stored


def _role_of(name: str, hive: dict[str, str]) -> int | None:
    """The place in ROLES of the part that a file's relative name shows, if it shows just one.

    A key such as `split=` decides first, then plain names, and other keys (`env=dev`) last.
    """
    plain = "/".join(step for step in name.split("/") if "=" not in step)
    if _words(plain) & {"submission", "labels", "y"}:
        return None
    by_part_key = " ".join(value for key, value in hive.items() if _PART_KEY.fullmatch(key))
    # Writers of Hive folders give files any ending: `.json`, or none.
    if not _TABLE.search(name) and not roles_named(" ".join(hive.values())):
        return None
    for text in (by_part_key, plain, name, name.rpartition("/")[2]):
        if len(roles := roles_named(text)) == 1:
            return roles[0]
    return None


def _from_names(folder: Location) -> StoredSplit:
    by_fold: dict[str, dict[int, list[InputFile]]] = {}
    names = data_files(folder, refuse_lakes=True)
    # Beside other tables, a file such as `test_results.json` is a report and not a part.
    if any(_TABLE.search(name) and not name.endswith((".json", ".txt")) for name in names):
        names = [name for name in names if "=" in name or not name.endswith(".json")]
    for name in names:
        file = InputFile(folder / name, hive_of(folder / name, folder.path))
        if (role := _role_of(name, file.hive)) is not None:
            fold = _FOLD.search(name)
            prefix = f"{fold[1]}{fold[2].replace('=', '-')}" if fold else ""
            prefix = re.sub("(?i)split", "fold", prefix)
            by_fold.setdefault(prefix, {}).setdefault(role, []).append(file)
    # Folds of one part each, as in `split=train/fold=1`, are slices of that part and not splits.
    are_splits = any(len(roles) > 1 for prefix, roles in by_fold.items() if prefix)
    parts: dict[Part, list[InputFile]] = {}
    for prefix in sorted(by_fold, key=lambda prefix: (not prefix, natural(prefix))):
        for role, files in sorted(by_fold[prefix].items()):
            parts.setdefault(Part.of(prefix if are_splits else None, ROLES[role]), []).extend(files)
    if not are_splits:
        parts = {role: parts[role] for role in usual_parts(3) if role in parts}
    stored = StoredSplit(_without_part_keys(parts), folder)
    if any(len(names) < 2 for names in stored.rounds()):
        raise InputError(
            f"{folder} has no {MANIFEST}, and its file names don't show a train part and a val or "
            f"test part (found: {listing(stored.files) or 'none'}). Name the files: TRAIN [VAL] "
            "TEST."
        )
    return stored


def find_stored(addresses: Sequence[str]) -> StoredSplit:
    """The split that a folder holds, or that two or three files make."""
    if len(addresses) in (2, 3):
        return _from_files(addresses)
    if len(addresses) != 1:
        raise UsageError("Give a folder, or two or three files: TRAIN [VAL] TEST.")
    folder = location_of(addresses[0])
    folder = folder.parent if folder.name == MANIFEST else folder
    with blaming(folder, InputError, "read"):
        if not folder.is_folder():
            what = (
                "is one file. Give a folder, or TRAIN [VAL] TEST"
                if folder.exists()
                else "does not exist"
            )
            raise InputError(f"{folder} {what}.")
    manifest = load_from(folder)
    return from_manifest(folder, manifest) if manifest else _from_names(folder)
