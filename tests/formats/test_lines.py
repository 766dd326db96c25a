"""Reading some rows of a text file."""

from pathlib import Path

import numpy as np
import pytest

from splitcli.formats.files import File
from tests.formats.helpers import opened


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\n\n"])
def test_a_few_rows_cost_only_their_bytes(tmp_path: Path, monkeypatch, line_end):
    path = tmp_path / "data.csv"
    path.write_bytes(line_end.join(["id,x", *(f"{n},{'x' * 50}" for n in range(30_000))]).encode())
    table = opened(path)
    table.scan([])
    sizes = []
    read = File.read

    def measured(file, start, stop):
        sizes.append(stop - start)
        return read(file, start, stop)

    monkeypatch.setattr(File, "read", measured)
    rows = [0, 1, 3, 9000, 9001, 29_999]
    assert table.texts(["id"], np.array(rows))[0].to_pylist() == list(map(str, rows))
    assert sum(sizes) < 500
