"""Parquet: read as Arrow arrays, and written with the input's schema, metadata and codecs.

`source` is the entry point. It joins `reader` to `writer`, and `metadata` says what a part's
key-value metadata is. Only `footer` and `thrift` know the bytes of the format.

`pyarrow.parquet` loads the clients of three clouds, so it is imported lazily.
"""
