"""Writing each part's rows in the order asked, by one of three routes.

- Stream (`by_rows`): the input's order is kept, so rows are written as they are read.
- Shuffle (`by_rows`): rows are reordered by a bucket sort that can spill to disk (`buckets`).
  Text that fits in memory is taken from where it lies (`in_memory`).
- By columns (`by_columns`): Parquet is reordered and encoded a few whole columns at a time.

`copy` chooses the route, `cluster` shares the work among tasks, and `sinks` writes the files.
"""
