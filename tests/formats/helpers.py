from pathlib import Path

from splitcli.executors import Threads
from splitcli.formats.opening import open_table
from splitcli.formats.table import Table
from splitcli.recipe import Dialect
from splitcli.storage.inputs import InputFile
from splitcli.storage.locations import Location


def opened(path: Path) -> Table:
    files = [InputFile(Location(str(path)), {})]
    return open_table(files, Dialect(), Location(str(path.parent)), Threads())
