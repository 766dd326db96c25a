"""Names for NumPy arrays that say what they hold."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
RowIds = Array  # integers: positions of rows in a table, from 0
Mask = Array  # bool
Codes = Array  # small integers, each an index into a list of parts, classes or values
Counts = Array  # integers
Hashes = Array  # uint64
Floats = Array  # float64, with NaN for a missing value
