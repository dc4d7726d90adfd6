"""Requests as values, sent from this process: for tests that make thousands, or cut one short."""

import http.client
import json
import socket
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import quote, urlsplit

import numpy as np
from harness import Curl, Reply, npy_bytes

BOUNDARY = "a-boundary-that-no-part-holds"
ASYNC = {"Prefer": "respond-async"}
# What a client sees when the server closes the connection, or dies, before a whole answer.
NO_ANSWER = (OSError, http.client.HTTPException)


@dataclass(frozen=True)
class Call:
    method: str
    path: str
    body: bytes = b""
    headers: dict = field(default_factory=dict)

    def with_headers(self, headers):
        return replace(self, headers={**self.headers, **headers})

    def with_query(self, query):
        return replace(self, path=self.path + ("&" if "?" in self.path else "?") + query)

    def head(self):
        lines = [f"{self.method} {self.path} HTTP/1.1"]
        headers = {"Host": "localhost", "Content-Length": len(self.body), **self.headers}
        lines += [f"{name}: {value}" for name, value in headers.items() if value is not None]
        return ("\r\n".join(lines) + "\r\n\r\n").encode("latin-1")


def _bytes(file):
    if isinstance(file, Path):
        return file.read_bytes()
    return npy_bytes(file) if isinstance(file, np.ndarray) else file


def _json(value):
    return json.dumps(value, default=lambda array: array.tolist())


def _part(name, file):
    filename = file.name if isinstance(file, Path) else "f"
    disposition = f'form-data; name="{name}"; filename="{filename}"'
    return f"--{BOUNDARY}\r\nContent-Disposition: {disposition}\r\n\r\n".encode() + _bytes(file)


def call(method, path, params=None, body=None, parts=()):
    """`params` go where `Curl.request` puts them."""
    if parts:
        parts = [*parts, *([("params", _json(params).encode())] if params else [])]
        form = b"".join(_part(name, file) + b"\r\n" for name, file in parts)
        kind = {"Content-Type": f"multipart/form-data; boundary={BOUNDARY}"}
        return Call(method, path, form + f"--{BOUNDARY}--\r\n".encode(), kind)
    if body is None and method not in ("GET", "DELETE"):
        return Call(method, path, _json(params or {}).encode())
    query = "&".join(f"{key}={quote(_json(value))}" for key, value in (params or {}).items())
    request = Call(method, path, b"" if body is None else _bytes(body))
    return request.with_query(query) if query else request


def connect(server):
    address = urlsplit(server.url)
    opened = socket.create_connection((address.hostname, address.port), timeout=120)
    opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return opened


def read_reply(opened):
    with http.client.HTTPResponse(opened) as answer:
        answer.begin()
        headers = {name.lower(): value for name, value in answer.getheaders()}
        return Reply(answer.status, headers, answer.read())


class InProcessCurl(Curl):
    """Runs curl only for a request that has options or headers for it."""

    def request(self, method, path, params=None, *, body=None, parts=(), **for_curl):
        if for_curl or self.options:
            return super().request(method, path, params, body=body, parts=parts, **for_curl)
        parts = list(parts.items() if isinstance(parts, dict) else parts)
        request = call(method, path, params, body, parts)
        with connect(self) as opened:
            opened.sendall(request.head() + request.body)
            return read_reply(opened)


class Client:
    """Calling it sends a Call. It keeps its connection, and follows the server over restarts."""

    def __init__(self, server, token=None):
        self.server = server
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._socket = self._process = None

    def __call__(self, request):
        if self._socket is None or self._process is not self.server.process:
            self.close()
            self._socket, self._process = connect(self.server), self.server.process
        try:
            self._socket.sendall(request.with_headers(self.headers).head() + request.body)
            reply = read_reply(self._socket)
        except NO_ANSWER:
            self.close()
            raise
        if reply.headers.get("connection", "").lower() == "close":
            self.close()
        return reply

    def close(self):
        if self._socket:
            self._socket.close()
        self._socket = None

    __del__ = close

    def get(self, path):
        return self(Call("GET", path))

    def submit(self, request):
        """The path of the asynchronous job."""
        accepted = self(request.with_headers(ASYNC))
        assert accepted.status == 202, accepted.body
        return accepted.headers["location"]

    def result(self, job):
        return self.get(f"{job}/result?wait=100")

    def gauge(self, name):
        lines = self.get("/metrics").ok().body.decode().splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(f"raymill_{name}"))


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "it did not come to pass"
        time.sleep(0.02)
    return outcome
