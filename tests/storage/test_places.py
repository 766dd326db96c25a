"""Paths through links, zip archives, web addresses, and URLs that can't work."""

import base64
import gzip
import os
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from splitcli.errors import without_secrets
from tests.helpers import manifest, records, snapshot, write


class Handler(BaseHTTPRequestHandler):
    """Serves the current folder to GET alone. The query `?do=...` picks a fault."""

    def do_GET(self):
        self.server.requests.append((self.path, self.headers["Authorization"]))
        url = urlsplit(self.path)
        action = url.query.partition("do=")[2]
        file = Path(url.query.partition("file=")[2] or unquote(url.path[1:]))
        if action.isdigit() or not file.is_file():
            self.send_error(int(action or 404))
            return
        body = file.read_bytes()
        self.send_response(302 if action.startswith("http") else 200)
        if action.startswith("http"):
            self.send_header("Location", action)
        if action == "gzip":
            body = gzip.compress(body, mtime=0)
            self.send_header("Content-Encoding", "gzip")
        if action != "no-length":
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if action == "cut":
            body = body[: body.index(b"\n", len(body) // 2) + 1]
        self.wfile.write(body)

    def log_message(self, *_):
        pass

    def do_CONNECT(self):
        self.server.requests.append((self.path, None))
        self.send_error(403)


class Server(ThreadingHTTPServer):
    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.requests = []
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, *_):
        """A client may hang up once it has the headers."""

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


@pytest.fixture
def web(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    with Server() as server:
        yield server


@pytest.fixture
def expected(cli):
    """The test part of data.csv."""
    cli("random -o expected", write("data.csv", records()))
    return snapshot("expected")["test.csv"]


@pytest.mark.parametrize("query", ["", "?do=gzip", "?do=no-length", "?sig=a%2Fb%2b%7E/c=d/e"])
def test_a_download_is_the_file_and_its_url_is_sent_as_given(cli, web, expected, query):
    cli("random", f"{web.url}/data.csv{query}")
    assert snapshot()["test.csv"] == expected
    assert {path for path, _ in web.requests} == {f"/data.csv{query}"}
    assert manifest()["inputs"][0]["checksum"] == manifest("expected")["inputs"][0]["checksum"]
    cli("replay splits -o again")
    assert snapshot("again")["test.csv"] == expected


def test_spaces_and_accents_in_a_url(cli, web, expected):
    os.rename("data.csv", "my données.csv")
    cli("random", f"{web.url}/my données.csv")
    assert snapshot()["test.csv"] == expected


def test_urls_that_differ_only_in_their_query_are_two_files(cli, web):
    write("a.csv", records(30))
    write("b.csv", records(20, first=30))
    cli("random", f"{web.url}/get?file=a.csv", f"{web.url}/get?file=b.csv")
    assert manifest()["rows"] == 50


@pytest.mark.parametrize(
    ("action", "cause"),
    [("401", "401"), ("403", "403"), ("503", "503"), ("404", "does not exist"), ("cut", "cut off")],
)
def test_a_failed_download_names_its_cause(cli, web, expected, action, cause):
    error = cli("random", f"{web.url}/data.csv?do={action}", status=2).err
    assert cause in error.replace(web.host, "") and not Path("splits").exists()


def test_proxies_are_heeded(cli, web, expected, monkeypatch):
    with Server() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)
        cli("random", f"{web.url}/data.csv")
        assert "403" in cli("random -o none", f"https://{web.host}/data.csv", status=2).err
        assert {path for path, _ in proxy.requests} == {f"{web.url}/data.csv", web.host}
        assert not web.requests
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        cli("random -o direct", f"{web.url}/data.csv")
        assert web.requests


def test_a_login_goes_to_its_own_host_and_nowhere_else(cli, web, expected):
    with Server() as other:
        url = f"http://user:hush%40@{web.host}/%s?signature=hush&do={other.url}/data.csv"
        shown = [cli("random", url.replace("%s", "data.csv"))]
    shown.append(cli("random -o none", f"http://user:hush%40@{web.host}/no?s=hush", status=2))
    assert {login for _, login in web.requests} == {
        "Basic " + base64.b64encode(b"user:hush@").decode()
    }
    assert {login for _, login in other.requests} == {None}
    assert "hush" not in repr(shown) + repr(snapshot())
    assert manifest()["inputs"][0]["path"] == f"{web.url}/data.csv"


def test_replay_of_a_manifest_on_the_web(cli, web, expected):
    cli("replay -o again", f"{web.url}/expected/manifest.json")
    assert snapshot("again")["test.csv"] == expected


@pytest.fixture
def archive(expected):
    lines = Path("data.csv").read_text().splitlines(keepends=True)
    with zipfile.ZipFile("a.zip", "w", zipfile.ZIP_DEFLATED) as file:
        file.write("data.csv", "t/d.csv")
        file.write("data.csv", "d.csv")
        file.writestr("shards/1.csv", "".join(lines[:100]))
        file.writestr("shards/2.csv", "".join(lines[:1] + lines[100:]))


@pytest.mark.parametrize("member", ["t/d.csv", "d.csv", "shards", "shards/*.csv", "*.csv"])
def test_members_of_an_archive(cli, archive, monkeypatch, member):
    cli("random", f"zip://{member}::a.zip")
    assert manifest()["fingerprint"] == manifest("expected")["fingerprint"]
    monkeypatch.chdir("expected")
    cli("replay ../splits -o ../again")
    assert snapshot("../again") == snapshot("../splits")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("zip://absent.csv::a.zip", "zip://absent.csv::a.zip does not exist"),
        ("zip://d.csv::absent.zip", "absent.zip does not exist"),
        ("zip://d.csv::data.csv", "not a zip file"),
        ("zip://d.csv", "Name the archive"),
        ("tar://d.csv::a.zip", "only zip://"),
        ("data.csv -o zip://out::a.zip --force", "can only be read"),
        ("data.csv -o WEB/out --force", "can only be read"),
        ("data.csv -o nosuch://out", "Protocol not known"),
    ],
)
def test_a_url_that_cannot_work_touches_nothing(cli, web, archive, line, cause):
    before = snapshot(".")
    assert cause in cli("random " + line.replace("WEB", web.url), status=2).err
    assert snapshot(".") == before and not web.requests


@pytest.mark.parametrize(
    "url",
    [
        "az://data@account.blob.core.windows.net/d.csv",
        "abfss://data@account.dfs.core.windows.net/d.csv",
        "http://host:8000/d@2x.csv",
        "zip://d@2x.csv::a.zip",
    ],
)
def test_an_at_sign_is_not_always_a_login(url):
    assert without_secrets(url) == url


def test_a_login_inside_a_chain_is_dropped():
    assert (
        without_secrets("zip://d.csv::ftp://me:a/b@host/a.zip") == "zip://d.csv::ftp://host/a.zip"
    )


@pytest.mark.skipif(os.name != "posix", reason="Windows itself takes link/.. for .")
@pytest.mark.parametrize("address", ["link/../data.csv", "link/../d*.csv", "link/../inner/.."])
def test_two_dots_after_a_link_lead_above_its_target(cli, address):
    write("data.csv", records(10))
    write("far/data.csv", records(50))
    os.mkdir("far/inner")
    os.symlink("far/inner", "link")
    cli("random -o link/../../out", address)
    assert manifest("out")["rows"] == 50
    assert manifest("out")["inputs"][0]["path"] == "../far/data.csv"
