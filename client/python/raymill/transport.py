"""Persistent connections to one server, shared among threads, and the retries that are safe."""

import contextlib
import http.client
import io
import ipaddress
import os
import random
import select
import shutil
import time
from dataclasses import dataclass
from urllib.parse import urlsplit

import numpy as np

from raymill import errors
from raymill.message import File, Message

_FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 5.0
_CONNECT_TIMEOUT = 10.0


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: memoryview  # decompressed, and writable
    wire_size: int


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _was_closed(connection: http.client.HTTPConnection) -> bool:
    """An idle connection has something to read only when the server has hung up."""
    watcher = select.poll()
    watcher.register(connection.sock, select.POLLIN)
    return bool(watcher.poll(0))


def _send(connection: http.client.HTTPConnection, message: Message, prefix: str) -> None:
    connection.putrequest(message.method, prefix + message.target, skip_accept_encoding=True)
    for name, value in message.headers.items():
        connection.putheader(name, value)
    connection.endheaders()
    for piece in message.body:
        if not isinstance(piece, File):
            connection.sock.sendall(piece)
        elif piece.size:
            with piece.path.open("rb") as file:
                if connection.sock.sendfile(file, 0, piece.size) != piece.size:
                    raise errors.Error(f"{piece.path} shrank while it was being sent")


def _read_body(response: http.client.HTTPResponse) -> memoryview:
    """Straight into the memory that the result's arrays will view."""
    if response.length is None:
        chunks = io.BytesIO()
        shutil.copyfileobj(response, chunks, 1 << 20)
        return chunks.getbuffer()
    body = np.empty(response.length, np.uint8).data
    if response.readinto(body) != len(body):
        raise http.client.HTTPException("it was cut short")
    response.close()
    return body


def _decompress(packed: memoryview) -> memoryview:
    import zstandard  # only remote clients pay for loading it

    plain = io.BytesIO()
    try:
        with zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True) as reader:
            shutil.copyfileobj(reader, plain, 1 << 20)
    except zstandard.ZstdError as error:
        raise http.client.HTTPException(str(error)) from error
    return plain.getbuffer()


class Transport:
    def __init__(self, url: str, token: str, timeout: float | None, retry_seconds: float):
        self.url = (url if "://" in url else "http://" + url).rstrip("/")
        parts = urlsplit(self.url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError(f"{url!r} is not an http or https URL")
        self.loopback = _is_loopback(parts.hostname)
        self._secure = parts.scheme == "https"
        self._address = parts.hostname, parts.port or (443 if self._secure else 80)
        self._prefix = parts.path
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._timeout = timeout
        self._retry_seconds = retry_seconds
        self._idle: list[http.client.HTTPConnection] = []
        self._process = os.getpid()

    def close(self) -> None:
        idle, self._idle = self._idle, []
        for connection in idle:
            connection.close()

    def _connection(self) -> http.client.HTTPConnection:
        if self._process != os.getpid():  # a forked child must not talk on its parent's sockets
            self._process = os.getpid()
            self.close()
        with contextlib.suppress(IndexError):
            while _was_closed(connection := self._idle.pop()):
                connection.close()
            return connection
        kind = http.client.HTTPSConnection if self._secure else http.client.HTTPConnection
        connection = kind(*self._address, timeout=self._timeout or _CONNECT_TIMEOUT)
        try:
            connection.connect()
        except OSError as error:
            cause = error.strerror or str(error)
            raise errors.Unreachable(
                f"no server answers at {self.url} ({cause}); start raymilld there, or give "
                "another URL"
            ) from None
        connection.sock.settimeout(self._timeout)
        return connection

    def _attempt(self, message: Message) -> Answer:
        connection = self._connection()
        try:
            try:
                _send(connection, message, self._prefix)
                sent = True
            except ConnectionError:  # refused before its body was read: the answer says why
                sent = False
            response = connection.getresponse()
            packed = _read_body(response)
            zstd = response.headers.get("Content-Encoding") == "zstd"
            body = _decompress(packed) if zstd else packed
        except BaseException as error:
            connection.close()
            if isinstance(error, TimeoutError):
                raise errors.Timeout(f"{self.url} was silent for {self._timeout} s") from None
            if isinstance(error, OSError | http.client.HTTPException):
                raise errors.Unreachable(f"no complete answer from {self.url}: {error}") from None
            raise
        if sent and connection.sock:
            self._idle.append(connection)
        else:
            connection.close()
        return Answer(response.status, response.headers, body, len(packed))

    def exchange(self, message: Message) -> Answer:
        """A successful answer. 429 and 503 did no work, so they are tried again."""
        message.headers.update(self._headers)
        answer = self._attempt(message)
        deadline, least = time.monotonic() + self._retry_seconds, _FIRST_PAUSE
        while answer.status in (429, 503):
            asked = answer.headers.get("Retry-After", "")
            pause = max(least, int(asked) if asked.isdecimal() else 0)
            pause *= random.SystemRandom().uniform(1, 1.25)  # clients refused together part
            if time.monotonic() + pause > deadline:
                break
            time.sleep(pause)
            least = min(2 * least, _LONGEST_PAUSE)
            answer = self._attempt(message)
        if not 200 <= answer.status < 300:
            raise errors.from_answer(self.url, answer.status, answer.body)
        return answer
