"""Every URL scheme of the docs that needs a server of its own."""

import os
import ssl
import subprocess
import zipfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import fsspec
import pytest
lazy import paramiko

from splitcli.storage.inputs import location_of
from tests.helpers import manifest, records, snapshot, spawn, write
from tests.storage.test_places import Server
from tests.tools.servers import azure_server, file_server, gcs_server, s3_server

pytestmark = pytest.mark.tools
# With a connection string, the account's name in a URL is never looked up.
ACCOUNT_URL = "abfss://lake@tests.dfs.core.windows.net"


class Store(NamedTuple):
    url: str
    files: Any  # another way in, to put and fetch files
    root: str  # the URL's path in `files`


@pytest.fixture(autouse=True)
def no_ssh_keys(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)


@pytest.fixture(scope="module", params=["s3", "gs", "az", "abfss", "ftp", "sftp"])
def server(request, tmp_path_factory):
    scheme, folder = request.param, tmp_path_factory.mktemp("server")
    with ExitStack() as stack:
        if scheme in ("ftp", "sftp"):
            url = stack.enter_context(file_server(scheme, folder))
            yield Store(url, fsspec.filesystem("file", auto_mkdir=True), str(folder))
            return
        starters = {"s3": s3_server(), "gs": gcs_server(folder)}
        _, files, environment = stack.enter_context(starters.get(scheme, azure_server()))
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        for name, value in environment.items():
            patch.setenv(name, value)
        yield Store(ACCOUNT_URL if scheme == "abfss" else f"{scheme}://lake", files, "lake")


def host_key(url):
    address = urlsplit(url)
    with paramiko.Transport((address.hostname, address.port)) as transport:
        transport.start_client()
        return transport.get_remote_server_key()


def remember_host(url, key):
    """Write the test's own known_hosts file."""
    address, file = urlsplit(url), Path.home() / ".ssh" / "known_hosts"
    file.parent.mkdir(exist_ok=True)
    file.write_text(f"[{address.hostname}]:{address.port} {key.get_name()} {key.get_base64()}\n")


@pytest.fixture
def store(server, tmp_path, no_ssh_keys):
    """A folder on the server, for one test."""
    if server.url.startswith("sftp"):
        remember_host(server.url, host_key(server.url))
    return Store(f"{server.url}/{tmp_path.name}", server.files, f"{server.root}/{tmp_path.name}")


def upload(store, *files):
    for file in files:
        store.files.pipe_file(f"{store.root}/{file}", Path(file).read_bytes())


def fetched(store, folder="splits"):
    root = f"{store.root}/{folder}/"
    return {name.removeprefix(root): store.files.cat_file(name) for name in store.files.find(root)}


def succeed(line):
    """In a process of its own, since fsspec keeps its connections to earlier servers."""
    done = spawn(*line.split(), text=True)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    assert "hush" not in done.stdout


def test_split_replace_check_and_replay(cli, store):
    upload(store, write("data.csv", records(6000)))
    cli("kfold data.csv -k 2")
    succeed(f"kfold {store.url}/data.csv -k 2 -o {store.url}/splits")
    assert fetched(store) == snapshot()
    cli("random data.csv --force")
    succeed(f"random {store.url}/data.csv -o {store.url}/splits --force")
    assert fetched(store) == snapshot()
    succeed(f"check {store.url}/splits")
    succeed(f"replay {store.url}/splits -o again")
    assert snapshot("again")["test.csv"] == snapshot()["test.csv"]


def test_clean_and_apply(cli, store):
    rows = records(600)
    upload(store, write("train.csv", rows[:510]), write("test.csv", rows[500:]))
    upload(store, write("orders.csv", {"order": range(1200), "id": [*range(600)] * 2}))
    succeed(f"clean {store.url}/train.csv {store.url}/test.csv -o {store.url}/splits")
    succeed(f"apply {store.url}/splits {store.url}/orders.csv --on id -o {store.url}/orders")
    cli("clean train.csv test.csv -o splits")
    cli("apply splits orders.csv --on id -o orders")
    assert fetched(store) == snapshot() and fetched(store, "orders") == snapshot("orders")
    succeed(f"replay {store.url}/splits -o again")
    assert snapshot("again")["train.csv"] == snapshot()["train.csv"]


def test_a_glob_and_a_folder_of_parquet(cli, store):
    rows = records(300)
    upload(store, *[write(f"table/n={n}/part.parquet", rows[n::3]) for n in range(3)])
    cli("random table")
    succeed(f"random {store.url}/table/*/*.parquet -o {store.url}/splits")
    assert fetched(store) == snapshot()
    succeed(f"random {store.url}/table -o near")
    assert manifest("near")["fingerprint"] == manifest()["fingerprint"]
    assert "hush" not in repr(manifest("near"))


def test_a_member_of_an_archive(cli, store):
    with zipfile.ZipFile("a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(write("data.csv", records()), "t/d.csv")
    upload(store, "a.zip")
    cli("random data.csv")
    succeed(f"random zip://t/d.csv::{store.url}/a.zip -o {store.url}/splits")
    succeed(f"replay {store.url}/splits -o again")
    assert snapshot("again")["test.csv"] == fetched(store)["test.csv"] == snapshot()["test.csv"]
    assert "hush" not in repr(fetched(store)) + repr(snapshot("again"))


@pytest.mark.parametrize("scheme", ["ftp", "sftp"])
def test_a_server_that_cannot_rename_keeps_the_earlier_split(cli, tmp_path, scheme):
    cli("threeway", write("data.csv", records()))
    before = snapshot()
    with file_server(scheme, tmp_path, "no-rename") as url:
        error = cli(f"random data.csv --force -o {url}/splits", status=2).err
        refused = cli(
            "random", url.replace("hush", "hushed") + "/data.csv", "-o", "no", status=2
        ).err
    assert "Can't write to" in error and "Authentication failed" in refused
    assert "hush" not in error + refused
    assert snapshot() == before and sorted(os.listdir("splits")) == sorted(before)


def test_an_unknown_sftp_host_is_a_warning_and_a_changed_one_an_error(tmp_path):
    write("data.csv", records())
    with file_server("sftp", tmp_path) as url, file_server("sftp", tmp_path) as other:
        unknown = spawn("random", f"{url}/data.csv", text=True)
        remember_host(url, host_key(other))
        changed = spawn("random", f"{url}/data.csv", "-o", "refused", text=True)
    assert unknown.returncode == 0 and "Unknown host key" in unknown.stderr
    assert changed.returncode == 2 and "host key" in changed.stderr
    assert "hush" not in unknown.stderr + changed.stderr and not Path("refused").exists()


@pytest.mark.parametrize("scheme", ["ftp", "sftp"])
def test_ranges_of_a_file_on_a_server(tmp_path, scheme):
    data = write("data.csv", records(6000)).read_bytes()
    with file_server(scheme, tmp_path) as url:
        file = location_of(f"{url}/data.csv")
        for start, stop in [(0, 10), (70_000, 150_000), (5, 5), (9, None), (0, len(data))]:
            assert file.read(start, stop) == data[start:stop]


@pytest.mark.parametrize("outcome", ["success", "failed"])
def test_a_staged_blob_is_kept_until_azure_has_copied_it(monkeypatch, outcome):
    from azure.storage.blob.aio import BlobClient

    get_properties, statuses = BlobClient.get_blob_properties, ["pending", "pending", outcome]
    source_was_there = []

    async def slow_copy(blob, **options):
        """Azurite copies at once, which Azure does not promise."""
        properties = await get_properties(blob, **options)
        if blob.blob_name == "target" and statuses:
            properties.copy.status = statuses.pop(0)
            source_was_there.append(await files._exists("lake/source"))
        return properties

    with azure_server() as (_, files, environment):
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        fsspec.get_filesystem_class("az").clear_instance_cache()
        files.pipe_file("lake/source", b"rows")
        monkeypatch.setattr(BlobClient, "get_blob_properties", slow_copy)
        source, target = location_of("az://lake/source"), location_of("az://lake/target")
        if outcome == "failed":
            with pytest.raises(OSError, match="ended as failed"):
                source.move_to(target)
        else:
            source.move_to(target)
        assert source_was_there == [True] * 3
        assert source.exists() == (outcome == "failed")


def test_a_member_of_an_archive_behind_a_signed_url(cli):
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.write(write("data.csv", records()))
    cli("random data.csv")
    with s3_server() as (_, files, _):
        files.put_file("a.zip", "lake/a.zip")
        succeed(f"random zip://data.csv::{files.sign('lake/a.zip')} -o far")
    assert snapshot("far")["test.csv"] == snapshot()["test.csv"]
    assert manifest("far")["inputs"][0]["path"].endswith("/lake/a.zip")


def test_https_needs_a_trusted_certificate(cli, monkeypatch):
    command = (
        "openssl req -x509 -newkey ed25519 -nodes -keyout key.pem -out cert.pem -subj /CN=test"
    )
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*command.split(), *names], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("cert.pem", "key.pem")
    cli("random", write("data.csv", records()))
    monkeypatch.setenv("no_proxy", "*")
    with Server(context) as server:
        line = f"random https://{server.host}/data.csv -o far"
        assert "certificate" in cli(line, status=2).err
        monkeypatch.setenv("SSL_CERT_FILE", "cert.pem")
        cli(line)
    assert snapshot("far")["test.csv"] == snapshot()["test.csv"]
