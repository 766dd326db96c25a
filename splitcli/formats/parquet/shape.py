"""What a Parquet file's schema implies. Shards with one schema share this."""

from itertools import accumulate

import pyarrow as pa

from splitcli.formats.arrow import leaf_count, takeable_type
from splitcli.formats.base import distinct_names


class Shape:
    def __init__(self, schema: pa.Schema) -> None:
        self.written_names, kinds = schema.names, schema.types
        self.names = distinct_names(self.written_names)
        self.types = dict(zip(self.names, kinds, strict=True))
        self.is_takeable = kinds == list(map(takeable_type, kinds))
        # Arrow can't join nested dictionaries from several row groups.
        self.joins_groups = not any(kind.num_fields and "dictionary" in str(kind) for kind in kinds)
        # Where each column's values are among those of the file. A nested one has several.
        ends = list(accumulate(map(leaf_count, kinds), initial=0))
        self.stored_columns = dict(zip(self.names, map(range, ends, ends[1:]), strict=True))
