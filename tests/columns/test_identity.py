import random

import numpy as np
import pyarrow as pa
import pytest

from splitcli.columns.identity import Probe, hash_by_value

NUMBERS = ["1", "1.50", "-3", "-0", "1e5", "0.12345678901234567", "inf", "12345678901234.5e3"]
CODES = ["007", "12345678901234567890", "12345678901234567891"]
MISSING = [None, "", "NA", "null", "-", "?", "NaN", "\\N"]
OTHERS = ["n", "--", " 1", "1,5", "Café", "ＡＢ", "TRUE", "2024-01-31T00:00:00Z", " NA "]


@pytest.mark.parametrize("loose", [False, True])
@pytest.mark.parametrize("extra", [[], MISSING, CODES + MISSING, OTHERS + CODES + MISSING])
def test_a_cell_hashes_alike_whatever_shares_its_column(extra, loose):
    cells = random.Random(0).choices(NUMBERS + extra, k=200)
    # A word beside them sends the cells through the rules for text, one by one.
    expected = hash_by_value(pa.array([*cells, "word"]), 2, loose)[:, :-1]
    column = pa.array(cells, pa.string())
    for stored in (column, column.cast(pa.binary()), column.dictionary_encode()):
        assert (hash_by_value(stored, 2, loose) == expected).all()
        assert (hash_by_value(stored[7:], 2, loose) == expected[:, 7:]).all()


def test_missing_values_are_one_value_among_numbers():
    hashes = hash_by_value(pa.array(MISSING + NUMBERS + CODES), 1)[0]
    assert len(set(hashes[: len(MISSING)])) == 1
    assert len(set(hashes)) == 1 + len(NUMBERS) + len(CODES)


def test_a_wide_table_that_begins_blank_is_still_probed(cli, monkeypatch):
    suspects = []
    find = Probe.suspects
    monkeypatch.setattr(Probe, "suspects", lambda self: suspects.append(find(self)) or suspects[-1])
    pixels = np.random.default_rng(0).integers(0, 256, (21_000, 100))
    pixels[:, :60] = 0
    pixels[-1] = pixels[0]
    header = ",".join(f"p{at}" for at in range(100))
    np.savetxt("images.csv", pixels, "%d", ",", header=header, comments="")
    cli("random images.csv")
    assert {0, 20_999} <= set(suspects[0]) and len(suspects[0]) < 100
