import hashlib
import io
import os
import tarfile
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from halolib.catalogues import download
from halolib.catalogues.download import DownloadError, fetch

CONTENT = b"ra,dec\n" + b"1.5,2.5\n" * 5000


def sha256(data):
    return hashlib.sha256(data).hexdigest()


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A loopback server of `pages`, with an empty cache and a registry that points only at it."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append(self.path)
            body = server.pages.get(self.path)
            if server.busy.get(self.path):
                status, wait = server.busy[self.path].pop(0)
                self.send_response(status)
                self.send_header("Retry-After", wait)
                self.send_header("Content-Length", "0")
                self.end_headers()
                return
            self.send_response(404 if body is None else 200)
            self.send_header("Content-Type", "text/html")
            self.send_header("Content-Length", str(len(body or b"")))
            self.end_headers()
            self.wfile.write((body or b"")[: server.stop_after])

        def log_message(self, *_):
            pass

    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.url = f"http://127.0.0.1:{server.server_port}"
    server.pages, server.requests, server.stop_after = {"/a.csv": CONTENT}, [], None
    server.entry = {"dataset": "toy", "file": "a.csv", "sha256": sha256(CONTENT)}
    server.entry["source"] = f"{server.url}/a.csv"
    server.cached = lambda: [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
    monkeypatch.setattr(download, "registry", lambda: {("toy", "a.csv"): server.entry})
    monkeypatch.setenv("HALOLIB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HALOLIB_DATA", str(tmp_path / "data"))
    server.busy, server.pauses = {}, []
    clock = SimpleNamespace(sleep=server.pauses.append, time=time.time)
    monkeypatch.setattr(download, "time", clock)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)  # So pip knows of no index but ours.
    monkeypatch.delenv("PIP_EXTRA_INDEX_URL", raising=False)
    monkeypatch.setenv("PIP_INDEX_URL", f"{server.url}/simple/")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_a_file_is_fetched_once_and_again_if_it_is_damaged(server):
    path = fetch("toy", "a.csv")
    assert fetch("toy", "a.csv").read_bytes() == CONTENT and len(server.requests) == 1
    path.write_bytes(CONTENT[:-1])
    assert fetch("toy", "a.csv").read_bytes() == CONTENT and server.cached() == [path]


@pytest.mark.parametrize(
    ("page", "stop_after", "cause"),
    [(CONTENT, 1000, "IncompleteRead"), (b"another file", None, "hash"), (None, None, "404")],
    ids=["interrupted", "changed", "gone"],
)
def test_a_failed_download_leaves_nothing(server, page, stop_after, cause):
    server.pages["/a.csv"], server.stop_after = page, stop_after
    with pytest.raises(DownloadError, match=f"{cause}.*--data"):
        fetch("toy", "a.csv")
    assert server.cached() == []


def test_the_local_folder_comes_first_and_is_checked(server, tmp_path):
    local = tmp_path / "data" / "toy" / "a.csv"
    local.parent.mkdir(parents=True)
    local.write_bytes(CONTENT)
    assert fetch("toy", "a.csv") == local
    local.write_bytes(b"edited")
    with pytest.raises(DownloadError, match="hash differs"):
        fetch("toy", "a.csv")
    assert local.read_bytes() == b"edited" and server.requests == server.cached() == []


def test_a_busy_server_is_given_the_time_that_it_asks_for(server):
    server.busy["/a.csv"] = [
        (429, "7"),
        (503, formatdate(time.time() + 60, usegmt=True)),
        (500, ""),
    ]
    assert fetch("toy", "a.csv").read_bytes() == CONTENT
    assert server.pauses == [7, pytest.approx(55, abs=5), 2]


@pytest.mark.parametrize(("answers", "requests"), [([(503, "")] * 9, 4), ([(429, "3600")], 1)])
def test_retries_end(server, answers, requests):
    server.busy["/a.csv"] = answers
    with pytest.raises(DownloadError, match=r"503|wait 3600 s"):
        fetch("toy", "a.csv")
    assert len(server.requests) == requests


def publish(server, genuine=True):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        member = tarfile.TarInfo("toy-1.0/tests/a.csv")
        member.size = len(CONTENT)
        archive.addfile(member, io.BytesIO(CONTENT))
    server.pages["/toy-1.0.tar.gz"] = buffer.getvalue()
    server.pages["/simple/toy/"] = b'<a href="/toy-1.0.tar.gz">toy-1.0.tar.gz</a>'
    server.entry["source"] = f"toy==1.0#sha256={sha256(buffer.getvalue() if genuine else b'')}"


def test_a_busy_index_is_tried_again(server):
    publish(server)
    server.busy = {"/simple/toy/": [(429, "3")], "/toy-1.0.tar.gz": [(503, "5")]}
    assert fetch("toy", "a.csv").read_bytes() == CONTENT
    assert server.pauses == [3, 5]


def test_the_index_is_the_one_in_pips_own_settings(server, tmp_path, monkeypatch):
    (tmp_path / "pip.conf").write_text(f"[global]\nindex-url = {server.url}/simple/\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    assert download._pip_settings()["index-url"] == os.environ["PIP_INDEX_URL"]
    monkeypatch.delenv("PIP_INDEX_URL")
    assert download._pip_settings()["index-url"] == f"{server.url}/simple/"


@pytest.mark.parametrize("genuine", [True, False])
def test_a_file_inside_a_source_distribution(server, genuine):
    publish(server, genuine)
    if genuine:
        assert fetch("toy", "a.csv").read_bytes() == CONTENT
    else:
        with pytest.raises(DownloadError, match=r"(?i)hash"):
            fetch("toy", "a.csv")
    assert len(server.cached()) == genuine
