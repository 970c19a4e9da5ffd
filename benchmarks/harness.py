"""Starting the real server, and timing requests with as little client as possible."""

import contextlib
import json
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

COMMAND = str(Path(sys.executable).with_name("inspectline"))


def inspectline(*arguments):
    result = subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr)
    return result.stdout


class Client:
    def __init__(self, port):
        self._socket = socket.create_connection(("127.0.0.1", port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._reader = self._socket.makefile("rb")

    def request(self, method, path, body=b""):
        head = f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
        self._socket.sendall(head.encode())
        self._socket.sendall(body)
        status, length = self._reader.readline(), 0
        while (line := self._reader.readline()).strip():
            if line.lower().startswith(b"content-length:"):
                length = int(line[15:])
        answer = self._reader.read(length)
        if b" 200 " not in status:
            raise RuntimeError(f"{status!r}: {answer!r}")
        return answer

    def inspect(self, recipe, body, query=""):
        return self.request("POST", f"/v1/recipes/{recipe}/inspect?{query}", body)

    def metric(self, name):
        lines = self.request("GET", "/metrics").decode().splitlines()
        return sum(
            float(line.split()[-1]) for line in lines if line.startswith(f"inspectline_{name}")
        )


@contextlib.contextmanager
def serving(recipes, *options):
    """A client of `inspectline serve` with default settings, on loopback."""
    with tempfile.TemporaryDirectory() as data:
        command = [COMMAND, "serve", str(recipes), "--port", "0", "--data", data, *options]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                line = next(line for line in process.stderr if '"port"' in line or "Error:" in line)
                yield Client(json.loads(line)["port"])
            finally:
                process.terminate()


def milliseconds(call, count, pause=0.0):
    """The times of `call(0)`, `call(1)` and so on, after a warm-up."""
    times = []
    for index in range(count + max(count // 10, 1)):
        if pause:
            time.sleep(pause)
        start = time.perf_counter()
        call(index)
        times.append(1000 * (time.perf_counter() - start))
    return np.array(times[-count:])
