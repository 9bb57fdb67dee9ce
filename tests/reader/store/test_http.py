"""Packs on a plain web server that misbehaves."""

import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from servers import running, wait_for, web_server
from support import noise, not_on_windows

import packer
import reader
from reader.store import remote

PIXELS = noise(60, 70, 1)
PAGE = b"\n<!DOCTYPE html><html><body>Please log in</body></html>"


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(remote, "_FIRST_PAUSE", 0)
    packer.write([{"image": PIXELS}] * 4, tmp_path / "p", fields={"image": {"kind": "image"}})
    with web_server(tmp_path) as server:
        server.read = lambda name="p": reader.Pack(f"{server.url}/{name}", cache=tmp_path / "c")[0]
        server.count = lambda end: sum(path.endswith(end) for path in server.paths)
        yield server


def test_a_large_shard_from_a_server_that_ignores_ranges(server, tmp_path):
    pixels = noise(6000, 7000, 1)
    packer.write([{"image": pixels}], tmp_path / "large", fields={"image": {"kind": "image"}})
    assert np.array_equal(server.read("large")["image"], pixels)
    assert server.count(".npy") == 1


@pytest.mark.parametrize("end", [".npy", ".json"])
@pytest.mark.parametrize("fault", ["cut", "cut with no length", "empty", 429, 500, 503])
def test_a_passing_fault_is_tried_again(server, end, fault):
    def answer(request):
        if not request.path.endswith(end) or server.count(end) > 2:
            return False
        if isinstance(fault, int):
            return request.reply(fault)
        data = Path(request.translate_path(request.path)).read_bytes()
        length = {"Content_Length": len(data)} if fault == "cut" else {}
        return request.reply(200, b"" if fault == "empty" else data[: len(data) // 2], **length)

    server.answer = answer
    assert np.array_equal(server.read()["image"], PIXELS)
    assert server.count(end) == 3


@pytest.mark.parametrize("end", [".npy", ".json"])
@pytest.mark.parametrize(
    ("status", "words", "tries"),
    [
        (401, "401.*credentials", 1),
        (403, "403.*credentials", 1),
        (404, "is missing|is not a pack", 1),
        (410, "410.*check the URL", 1),
        (200, "web page.*credentials", 1),
        (502, "502.*tried 6 times", 6),
    ],
)
def test_a_lasting_fault_is_named(server, end, status, words, tries):
    server.answer = lambda request: request.path.endswith(end) and request.reply(status, PAGE)
    with pytest.raises(reader.PackError, match=words):
        server.read()
    assert server.count(end) == tries


def test_redirects(server):
    server.answer = lambda r: "/old/" in r.path and r.reply(302, Location=f"/p/{r.path[5:]}")
    assert np.array_equal(server.read("old")["image"], PIXELS)
    server.answer = lambda request: request.reply(302, Location=request.path)
    with pytest.raises(reader.PackError, match="redirects without end"):
        server.read()


STALLED = """
import signal, sys, time, reader
signal.signal(signal.SIGINT, signal.default_int_handler)
reader.Loader
reader.threads._PATIENCE = 1000
batches = iter(reader.Loader(reader.Dataset(sys.argv[1], cache=sys.argv[2]), threads=2))
for batch in batches:
    pass
"""


@not_on_windows
def test_ctrl_c_while_the_server_stalls(server, tmp_path):
    over = threading.Event()
    server.answer = lambda request: request.path.endswith(".npy") and over.wait()
    with running(sys.executable, "-c", STALLED, f"{server.url}/p", tmp_path / "c") as process:
        try:
            wait_for(lambda: server.count(".npy"), 200)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == -signal.SIGINT
        finally:
            over.set()
    assert not list(tmp_path.glob("c/shards/*.part"))


@not_on_windows
def test_an_exit_while_a_thread_waits_for_the_server(server, tmp_path):
    over = threading.Event()
    samples = [{"image": noise(60, 70, seed=i)} for i in range(4)]
    packer.write(samples, tmp_path / "q", fields={"image": {"kind": "image"}}, shard_size=1)
    last = reader.Pack(tmp_path / "q")._store.manifest.shards[1].pixels["image"].name
    server.answer = lambda request: request.path.endswith(last) and over.wait()
    command = [sys.executable, "-c", STALLED.replace("pass", "break")]
    try:
        done = subprocess.run(
            [*command, f"{server.url}/q", tmp_path / "c"], capture_output=True, timeout=200
        )
    finally:
        over.set()
    assert done.returncode == 0
    assert b"Traceback" not in done.stderr
