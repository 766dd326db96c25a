"""A 10 GB CSV under a 4 GB memory cap, and what a cluster's client needs. Takes 35 GB of disk."""

import shutil
import sys

from tests.benchmarks.tables import table_file
from tests.benchmarks.timing import OUT, WORK, once, ours, print_table

# Memory that is written to, which is what a container's cap counts too.
CAPPED = (
    "import os, resource, sys; resource.setrlimit(resource.RLIMIT_DATA, (4 * 10**9,) * 2); "
    "os.execv(sys.argv[1], sys.argv[1:])"
)
CLIENT = """
import resource, sys, splitcli
if __name__ == "__main__":
    splitcli.split(sys.argv[1], sys.argv[2], target="label", cluster="local")
    open(sys.argv[2] + "/peak", "w").write(str(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss))
"""


def client_megabytes(rows):
    once([sys.executable, "-c", CLIENT, table_file(WORK, "tall", rows), OUT])
    return [f"{rows:,}", f"{int((OUT / 'peak').read_text()) * 1024 / 1e6:,.0f} MB"]


def run():
    print_table(
        ["Rows", "Client's peak memory"], map(client_megabytes, [1_000_000, 5_000_000, 20_000_000])
    )
    source = table_file(WORK, "tall", 93_000_000)
    capped = once([sys.executable, "-c", CAPPED, *ours("stratify", source, "--target", "label")])
    size = f"{source.stat().st_size / 1e9:.1f} GB"
    print_table(
        ["CSV", "Time", "Peak memory"],
        [[size, f"{capped.seconds:.0f} s", f"{capped.megabytes:,.0f} MB"]],
    )
    shutil.rmtree(OUT)
