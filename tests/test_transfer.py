"""Retrying and resuming, against a loopback server that fails as planned and counts what it sends."""

import gzip
import hashlib
import random
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from protoadapt.data.catalogue import Dataset, Part, Source
from protoadapt.data.downloads import UnobtainableError, fetch

CONTENT, OTHER = (random.Random(seed).randbytes(1_500_000) for seed in (0, 1))
DATE = "Sat, 01 Jan 2022 00:00:00 GMT"


class Host(BaseHTTPRequestHandler):
    """A request gets the next entry of the plan, over the usual answer. A status of 0 hangs up at once."""

    def do_GET(self):
        state = self.server.state
        how = state.usual | (state.plan.pop(0) if state.plan else {})
        content, headers, status = how["content"], dict(how["headers"]), how.get("status", 200)
        state.starts.append(start := int(self.headers.get("Range", "bytes=0-")[6:-1]))
        if not status:
            return
        tags = {value for value in headers.values() if not value.startswith("W/")}
        is_same = self.headers["If-Range"] in tags or how.get("ignores") == "If-Range"
        body = content if status == 200 else b""
        if body and start and is_same and how.get("ignores") != "Range":
            body = content[start:][: how.get("most")]
            span = f"{start}-{start + len(body) - 1}" if body else "*"
            status, headers["Content-Range"] = 206 if body else 416, f"bytes {span}/{len(content)}"
        self.send_response(status)
        length = {"Transfer-Encoding": "chunked"} if "chunked" in how else {"Content-Length": str(len(body))}
        for header in (headers | length).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(b"%x\r\n" % len(body) if "chunked" in how else b"")
        state.sent += len(body := body[: how.get("cut")])
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def host(monkeypatch):
    """Pauses are recorded, and not waited for."""
    usual = {"content": CONTENT, "headers": {"ETag": '"one"'}}
    state = SimpleNamespace(usual=usual, plan=[], starts=[], sent=0, pauses=[])
    monkeypatch.delenv("PROTOADAPT_MIRROR_ONLY")
    for module in ("protoadapt.data.transfer", "urllib3.util.retry"):
        monkeypatch.setattr(f"{module}.time", SimpleNamespace(sleep=state.pauses.append, time=time.time))
    with ThreadingHTTPServer(("127.0.0.1", 0), Host) as http:
        http.state, state.url = state, f"http://127.0.0.1:{http.server_port}/file"
        threading.Thread(target=http.serve_forever, args=(0.005,), daemon=True).start()
        yield state
        http.shutdown()


def fetched(*urls, name="toy.mat", content=CONTENT):
    sources = [Source(name, f"sha256:{hashlib.sha256(content).hexdigest()}", url) for url in urls]
    (file,) = fetch(Dataset("toy", "features", {"a": "A"}), Part(["a"], sources))
    assert {each.name for each in file.parent.iterdir() if each.suffix != ".lock"} == {name}
    return file.read_bytes()


def killed_at_first_pause(host, monkeypatch):
    def kill(_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("protoadapt.data.transfer.time.sleep", kill)
        fetched(host.url)


@pytest.mark.parametrize("version", [{"ETag": '"one"'}, {"ETag": 'W/"one"', "Last-Modified": DATE}])
def test_two_cuts_and_a_429_cost_no_byte(version, host, capsys):
    host.usual["headers"] = version
    host.plan += [{"cut": 1_100_001}, {"status": 429, "headers": {"Retry-After": "7"}}, {"cut": 12_345}]
    assert fetched(host.url) == CONTENT
    assert host.sent == len(CONTENT)
    assert host.starts == [0, 1_100_001, 1_100_001, 1_112_346]
    assert sum(host.pauses) == 7 and "again in 7 s" in capsys.readouterr().err


@pytest.mark.parametrize(
    "plan",
    [
        [{"status": 503}, {"status": 0}, {"status": 500}],
        [{"cut": 100}] * 20,
        [{"cut": 100, "chunked": True}],
        [{"cut": 100}, {"most": 500}],
        [{"cut": 100}, *[{"status": 0}] * 4],
    ],
    ids=["errors", "more cuts than tries", "within a chunk", "a short range", "away for a while"],
)
def test_other_troubles_cost_no_byte(plan, host):
    host.plan += plan
    assert fetched(host.url) == CONTENT
    assert host.sent == len(CONTENT)


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ({}, {"ignores": "Range"}),
        ({"content": OTHER, "headers": {"ETag": '"old"'}}, {}),
        ({"content": OTHER, "headers": {"ETag": '"old"'}}, {"ignores": "If-Range", "most": 10}),
        ({"content": OTHER}, {"headers": {}, "ignores": "If-Range"}),
    ],
    ids=["no ranges", "a changed file", "a changed file that is sent in part", "no version"],
)
def test_what_cannot_be_resumed_starts_again(first, later, host):
    host.usual |= later
    host.plan += [first | {"cut": 1000}]
    assert fetched(host.url) == CONTENT
    assert host.sent == 1000 + later.get("most", 0) + len(CONTENT)


@pytest.mark.parametrize("name", ["toy.mat", "toy.tar.gz"])
def test_an_encoded_response_gives_the_file(name, host):
    packed = gzip.compress(CONTENT, 0)
    host.usual = {"content": packed, "headers": {"ETag": '"one"', "Content-Encoding": "gzip"}}
    host.plan += [{"cut": 1000}]
    content, resumed_at = (packed, 1000) if name.endswith(".gz") else (CONTENT, 0)
    assert fetched(host.url, name=name, content=content) == content
    assert host.starts == [0, resumed_at]


@pytest.mark.parametrize(
    ("left", "more"),
    [
        (CONTENT[:1000], len(CONTENT) - 1000),
        (CONTENT, 0),
        (bytes(1000), 2 * len(CONTENT) - 1000),
    ],
    ids=["midway", "during the check", "with damage"],
)
def test_a_killed_download_goes_on_in_the_next_run(left, more, host, store, monkeypatch):
    host.plan += [{"cut": 1000}]
    killed_at_first_pause(host, monkeypatch)
    (partial,) = store.glob("downloads/.*.mat")
    assert partial.read_bytes() == CONTENT[:1000]
    partial.write_bytes(left)
    assert fetched(host.url) == CONTENT
    assert host.sent == 1000 + more


@pytest.mark.parametrize(
    ("always", "cause", "requests", "waited"),
    [
        ({"status": 404}, "404", 1, 0),
        ({"status": 503}, "503", 6, 15),
        ({"status": 429, "headers": {"Retry-After": "86400"}}, "429", 6, 600),
        ({"cut": 1000, "ignores": "Range"}, "ProtocolError", 7, 31),
        ({"content": OTHER}, "incomplete, corrupt or another file", 1, 0),
    ],
)
def test_trying_comes_to_an_end(always, cause, requests, waited, host):
    host.usual |= always
    with pytest.raises(UnobtainableError, match=f"Tried {host.url}: {cause}"):
        fetched(host.url)
    assert (len(host.starts), sum(host.pauses)) == (requests, waited)


def test_a_dead_host_is_passed_over_at_once(host):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert fetched(f"http://127.0.0.1:{deaf.getsockname()[1]}/file", host.url) == CONTENT
    assert host.pauses == []


def test_two_runs_at_once_download_once(host):
    host.plan += [{"cut": 1000}]
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(fetched, [host.url] * 2)) == [CONTENT] * 2
    assert host.sent == len(CONTENT)
