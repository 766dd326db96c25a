"""Parquet: read as Arrow arrays, and written with the input's schema, metadata and codec."""
