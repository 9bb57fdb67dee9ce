"""Real servers on the loopback address."""

import os
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import filelock
import pytest


def free_ports(count):
    with ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            for _ in range(count)
        ]


@contextmanager
def running(*command, **options):
    process = subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options
    )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0 or time.sleep(0.1)


def seaweed():
    """SeaweedFS from the PATH, or else installed from conda-forge into the environment."""
    prefix = Path(sys.prefix, "seaweedfs")
    with filelock.FileLock(f"{prefix}.lock"):
        if not (shutil.which("weed") or (prefix / "bin/weed").exists()) and shutil.which(
            "micromamba"
        ):
            subprocess.run(
                ["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", "seaweedfs"]
            )
    return needed(
        shutil.which("weed") or shutil.which(prefix / "bin/weed"),
        "SeaweedFS, or micromamba to install it",
    )


def needed(found, what):
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
    return found


class Proxy:
    """Passes connections on to a port, counts GET requests, and can cut answers short."""

    def __init__(self, port):
        self.gets, self.cuts, self._port = Counter(), 0, port
        self._server = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._server.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._server.accept()[0]
                server = socket.create_connection(("127.0.0.1", self._port))
                for ends in [(client, server, True), (server, client, False)]:
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, target, requests):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if requests:
                    self.gets.update(re.findall(rb"^GET \S*/(shards/\S+)", data))
                elif self.cuts and len(data) > 10_000:
                    self.cuts -= 1
                    target.sendall(data[:5000])
                    break
                target.sendall(data)
        for end in (source, target):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        source.close()

    def close(self):
        self._server.shutdown(socket.SHUT_RDWR)
        self._server.close()


class _Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        if not self.server.answer(self):
            super().do_GET()

    def reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)
        return True

    def log_message(self, *_):
        pass


@contextmanager
def web_server(folder):
    """`python -m http.server`, which ignores Range. Set `answer` to take over some requests."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, directory=folder)) as server:
        server.paths, server.answer = [], lambda request: False
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def torchrun(script, count, *arguments):
    (port,) = free_ports(1)
    command = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        f"--nproc-per-node={count}",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    done = subprocess.run(
        [*command, script, *map(str, arguments)],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
