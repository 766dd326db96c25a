from pathlib import Path

from splitcli.executors import Threads
from splitcli.formats.opening import open_table
from splitcli.formats.table import Table
from splitcli.recipe import Reading
from splitcli.storage.inputs import InputFile
from splitcli.storage.places import Place


def opened(path: Path) -> Table:
    files = [InputFile(Place(str(path)), {})]
    return open_table(files, Reading(), Place(str(path.parent)), Threads())
