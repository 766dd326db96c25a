"""pandas gives each file's categories the smallest codes that fit. Those of all files may not."""

from collections.abc import Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from splitcli.executors import Threads
from splitcli.formats.arrow import with_wide_codes
from splitcli.formats.parquet.piece import ParquetPiece
from splitcli.formats.parquet.source import Parquet


def _categories(names: list[str], piece: ParquetPiece) -> list[list[pa.Array]]:
    """For each batch, those of each column."""
    return [[column.dictionary for column in batch.columns] for batch in piece.decode(names)]


def crowded_columns(sources: Sequence[Parquet]) -> list[str]:
    """Those whose codes must be wider than in the first file."""
    types = sources[0].types
    names = [name for name, kind in types.items() if kind != with_wide_codes(kind)]
    if not names or sum(len(source.groups) for source in sources) == 1:
        return []
    pieces = [piece for source in sources for piece in source.pieces()]
    batches = (one for own in Threads().map(partial(_categories, names), pieces) for one in own)
    return [
        name
        for name, categories in zip(names, zip(*batches, strict=True), strict=True)
        if len(pc.unique(pa.chunked_array(categories))) >= 2 ** (types[name].bit_width - 1)
    ]
