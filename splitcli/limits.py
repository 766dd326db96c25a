"""The sizes at which work is cut up, or changes route. No row's part or place depends on them.

Tests lower them, so that a small table takes the paths of a huge one.
"""

from dataclasses import dataclass


@dataclass
class Limits:
    # Reading
    text_chunk_bytes: int = 1 << 20
    parquet_chunk_bytes: int = 16 << 20
    index_slice_bytes: int = 1 << 20  # of text that is indexed at a time, within the CPU's cache
    search_slice_bytes: int = 1 << 19  # likewise, when benchmark items are searched for
    most_record_bytes: int = 64 << 20
    readers_bytes: int = 320 << 20  # the memory that readers may take, on all threads together
    stream_readers_bytes: int = 100 << 20  # likewise, for text that keeps its order
    most_kept_column_chunks: int = 1 << 15  # of 1 KB each; past this, footers are read again
    least_coded_rows: int = 1 << 13  # a batch ends with each row group that has its own dictionary
    least_probed_rows: int = 20_000  # a smaller table is hashed whole at once
    least_text_probe_bytes: int = 4 << 20
    always_converted_cells: int = 1 << 24  # however rare the keys of JSON are

    # Writing
    memory_budget: int = 640 << 20  # for rows that wait to be reordered
    shard_bytes: int = 256 << 20
    least_task_bytes: int = 1 << 20
    least_bucket_bytes: int = 4 << 20
    most_waiting_bytes: int = 8 << 20  # that early turns may leave in a sink
    cluster_run_bytes: int = 128 << 20  # every bucket reads from every run, so runs are large

    # Writing Parquet
    most_rows_by_columns: int = 1 << 24  # since every part lists its rows in memory
    most_group_rows: int = 1 << 20
    least_group_bytes: int = 64 << 20
    group_rows: int = 120_000  # in a Parquet row group that is written by rows
    least_wide_columns: int = 16
    least_block_bytes: int = 1 << 20
    light_block_bytes: int = 48 << 20  # a larger block of columns is work for all threads


LIMITS = Limits()
