"""Which files hold which part of a split, by its manifest or else by their names."""

import re
from collections.abc import Sequence

from splitcli import manifest as manifests
from splitcli.errors import InputError, Notice, UsageError, listing
from splitcli.pipeline.stored import Stored, from_manifest
from splitcli.recipe import ROLES
from splitcli.storage.inputs import MANIFEST, InputFile, data_files, find_inputs, hive_of, natural
from splitcli.storage.places import Place, blaming, place

_ROLE_WORDS = {
    "train": "train|training",
    "val": "val|valid|validation|dev|eval",
    "test": "test|testing|holdout",
}
_TABLE = re.compile(
    r"(?i)\.(csv|tsv|txt|data|tab|psv|jsonl|ndjson|parquet|pq)(\.(gz|zst|bz2|xz))?$"
)


def _words(name: str) -> set[str]:
    return set(re.split("[^a-z]+", _TABLE.sub("", name).lower()))


def _roles_named(name: str) -> list[int]:
    return [at for at, role in enumerate(ROLES) if _words(name) & {*_ROLE_WORDS[role].split("|")}]


def _from_files(addresses: Sequence[str]) -> Stored:
    names = ROLES if len(addresses) == 3 else ROLES[::2]
    stored = Stored({n: find_inputs([a]).files for n, a in zip(names, addresses, strict=True)})
    first, *later = (place(address).name for address in addresses)
    if _roles_named(first) in ([1], [2]) and [0] in map(_roles_named, later):
        message = f"{first} comes first, so it is taken as train. The order is TRAIN [VAL] TEST."
        stored.notices.append(Notice("parts-swapped", message))
    return stored


def _from_names(folder: Place) -> Stored:
    found: dict[tuple[str, int], list[InputFile]] = {}
    for name in filter(_TABLE.search, data_files(folder)):
        roles = _roles_named(name)
        if len(roles) == 1 and not _words(name) & {"submission", "labels", "y"}:
            fold = re.match(r"(?i)(fold[-_ ]?\d+)[/_-]", name)
            file = folder / name
            found.setdefault((f"{fold[1]}/" if fold else "", roles[0]), []).append(
                InputFile(file, hive_of(file, folder.path))
            )
    ordered = sorted(found, key=lambda key: (not key[0], natural(key[0]), key[1]))
    stored = Stored({prefix + ROLES[role]: found[prefix, role] for prefix, role in ordered}, folder)
    if any(len(names) < 2 for names in stored.rounds()):
        raise InputError(
            f"{folder} has no {MANIFEST}, and its file names don't show a train part and a val or "
            f"test part (found: {listing(stored.files) or 'none'}). Name the files: TRAIN [VAL] "
            "TEST."
        )
    return stored


def find_stored(addresses: Sequence[str]) -> Stored:
    if len(addresses) in (2, 3):
        return _from_files(addresses)
    if len(addresses) != 1:
        raise UsageError("Give a folder, or two or three files: TRAIN [VAL] TEST.")
    folder = place(addresses[0])
    folder = folder.parent if folder.name == MANIFEST else folder
    with blaming(folder, InputError, "read"):
        if not folder.is_folder():
            what = (
                "is one file. Give a folder, or TRAIN [VAL] TEST"
                if folder.exists()
                else "does not exist"
            )
            raise InputError(f"{folder} {what}.")
    manifest = manifests.load_from(folder)
    return from_manifest(folder, manifest) if manifest else _from_names(folder)
