"""`replay`: make a recorded split again."""

from collections.abc import Sequence
from dataclasses import replace

from splitcli.commands.apply import apply
from splitcli.commands.clean import clean
from splitcli.commands.recorded import reopen
from splitcli.commands.scale import replay_scaling
from splitcli.commands.split import split_table_into
from splitcli.commit import Outcome, workspace
from splitcli.errors import InputError, UsageError
from splitcli.manifest import Derivation, load_manifest
from splitcli.options import Policy, Settings
from splitcli.recipe import Recipe
from splitcli.rerun.previous import PreviousSplit
from splitcli.storage.inputs import MANIFEST, STDIN, location_of, resolve
from splitcli.storage.locations import blaming
from splitcli.version import ALGORITHM_VERSION

_SAY_WHERE = "Say where the input is: splitcli replay MANIFEST INPUT"


def replay(address: str, addresses: Sequence[str], settings: Settings) -> Outcome:
    """Replay the manifest at `address`. `addresses` name its input, if that has moved."""
    recorded = _load(address)
    folder, manifest = recorded
    settings = replace(settings, out=settings.out or folder.address)
    if manifest.scale:
        return replay_scaling(folder, manifest, manifest.scale, addresses, settings)
    if manifest.derivation:
        return _derive_again(recorded, manifest.derivation, addresses, settings)
    if settings.out == STDIN and not manifest.recipe.mark:
        raise UsageError("-o - writes one table, and this split was not made with --mark.")
    with workspace(settings) as space:
        source, rerun = reopen(recorded, addresses, space, _SAY_WHERE)
        if space.folder:
            space.folder.require_same(manifest.asked)
        return split_table_into(source, rerun, settings, space)


def _derive_again(
    recorded: PreviousSplit, how: Derivation, addresses: Sequence[str], settings: Settings
) -> Outcome:
    """Run `clean` or `apply` again. `addresses` replace its arguments, or only apply's INPUT."""
    folder, manifest = recorded

    def resolved(paths: Sequence[str]) -> tuple[str, ...]:
        return tuple(path if path == STDIN else resolve(folder, path).address for path in paths)

    paths = list(addresses or resolved([*how.sources, *how.tables]))
    if how.tables and len(addresses) == len(how.tables):
        paths = [*resolved(how.sources), *addresses]
    if STDIN in paths and not addresses:
        raise UsageError(f"This split was read from a pipe. {_SAY_WHERE}")
    given = Recipe.of(how.given)
    if manifest.command == "apply":
        return apply(paths[0], paths[1:], how.on, given, settings, manifest)
    policy = Policy(against=resolved(how.against), skip=how.skip)
    return clean(paths, given, policy, settings, manifest)[0]


def _load(address: str) -> PreviousSplit:
    file = location_of(address)
    with blaming(file, InputError, "read"):
        file = file / MANIFEST if file.is_folder() else file
        manifest = load_manifest(file)
        if manifest is None:
            fault = "is not a splitcli manifest" if file.exists() else "does not exist"
            raise InputError(f"{file} {fault}.")
    if manifest.algorithm_version > ALGORITHM_VERSION:
        raise InputError(
            f"{file} was made by a newer splitcli ({manifest.splitcli_version}). Upgrade splitcli."
        )
    return PreviousSplit(file.parent, manifest)
