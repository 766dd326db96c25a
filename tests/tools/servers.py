"""Real servers on loopback, for as long as a test needs them."""

import base64
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from tests.helpers import ROOT

HOST = "127.0.0.1"
AZURE_KEY = base64.b64encode(b"made-up-azure-key").decode()


def free_port():
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


def wait_until(is_ready, seconds=90):
    deadline = time.monotonic() + seconds
    while not is_ready():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


@contextmanager
def running(*command, port=None, log=subprocess.DEVNULL, **environment):
    process = subprocess.Popen(
        list(map(str, command)), stdout=log, stderr=log, env=os.environ | environment
    )
    try:
        wait_until(lambda: port is None or is_listening(port) or process.poll() is not None)
        assert process.poll() is None, f"{command[0]} did not start"
        yield process
    finally:
        process.kill()
        process.wait()


@contextmanager
def s3_server():
    """The process, and the environment that leads to it. It has a bucket, `lake`."""
    import s3fs

    port = free_port()
    with running("moto_server", "-H", HOST, "-p", port, port=port) as process:
        endpoint = f"http://{HOST}:{port}"
        store = s3fs.S3FileSystem(endpoint_url=endpoint, use_listings_cache=False)
        store.mkdir("lake")
        yield process, store, {"AWS_ENDPOINT_URL": endpoint}


@contextmanager
def azure_server():
    import adlfs

    port = free_port()
    options = ["--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck", "--silent"]
    command = ["azurite-blob", "--blobHost", HOST, "--blobPort", port, *options]
    with running(*command, port=port, AZURITE_ACCOUNTS=f"tests:{AZURE_KEY}") as process:
        connection = (
            f"DefaultEndpointsProtocol=http;AccountName=tests;AccountKey={AZURE_KEY};"
            f"BlobEndpoint=http://{HOST}:{port}/tests;"
        )
        store = adlfs.AzureBlobFileSystem(connection_string=connection, use_listings_cache=False)
        store.mkdir("lake")
        yield process, store, {"AZURE_STORAGE_CONNECTION_STRING": connection}


@contextmanager
def gcs_server(folder):
    import gcsfs

    port = free_port()
    command = ["gcp-storage-emulator", "-d", folder, "start", "--in-memory", "--quiet"]
    with running(
        *command, "-H", HOST, "--port", port, "--default-bucket", "lake", port=port
    ) as process:
        endpoint = f"http://{HOST}:{port}"
        store = gcsfs.GCSFileSystem(token="anon", endpoint_url=endpoint, use_listings_cache=False)
        yield process, store, {"STORAGE_EMULATOR_HOST": endpoint}


@contextmanager
def file_server(protocol, folder, *options):
    """The URL of an FTP or SFTP server whose root is the folder. The password is `hush`."""
    port = free_port()
    python = ROOT / ".venv-servers" / Path(sys.executable).parent.name / "python"
    script = Path(__file__).with_name("file_server.py")
    with running(python, script, protocol, HOST, port, folder, *options, port=port):
        yield f"{protocol}://user:hush@{HOST}:{port}"


@contextmanager
def dask_cluster(**environment):
    """The scheduler's address, and its two workers' processes."""
    from distributed import Client

    port, dask = free_port(), [sys.executable, "-m", "dask"]
    address, quiet = (
        f"tcp://{HOST}:{port}",
        ["--host", HOST, "--no-dashboard", "--dashboard-address", f"{HOST}:0"],
    )
    worker = [*dask, "worker", address, *quiet, "--no-nanny", "--nthreads", 1]
    with (
        running(*dask, "scheduler", "--port", port, *quiet, port=port),
        running(*worker, **environment) as first,
        running(*worker, **environment) as second,
    ):
        with Client(address) as client:
            client.wait_for_workers(2, timeout=90)
        yield address, [first, second]
