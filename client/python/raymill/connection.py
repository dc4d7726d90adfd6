"""One HTTP/1.1 connection. http.client alone takes longer than a GPU takes to render an X-ray, so
this speaks only what the service and its proxies need, in as few system calls as it can."""

import select
import socket
import ssl
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from raymill import errors
from raymill.dlpack import Span
from raymill.message import File, Message, Piece

_SMALL = 16384  # bytes that are cheaper to copy than to send on their own
_LONGEST_HEAD = 1 << 20
_WATCHED_BYTES, _WATCHED_SECONDS = 4 << 20, 0.5  # between two reports of progress
# A thread that sleeps wakes late, with cold caches. So where the server says that it pays, answers
# that come this soon are awaited without sleeping.
_EAGER_SECONDS = 0.005
# Under the server's default of 30 s, so that a request does not cross the server's hanging up.
_LONGEST_IDLE_SECONDS = 20


class BadAnswer(OSError):
    pass


@dataclass(slots=True)
class Answer:
    status: int
    headers: dict[str, str]  # by lower-case name
    body: memoryview  # writable
    wire_size: int
    # If some came through lent memory: the whole body, of which `body` is only the rest.
    pieces: list[memoryview | Span] | None = None

    def whole(self) -> memoryview:
        if self.pieces is None:
            return self.body
        pieces = [piece.download() if isinstance(piece, Span) else piece for piece in self.pieces]
        return pieces[0] if len(pieces) == 1 else memoryview(bytearray().join(pieces))


class Connection:
    def __init__(self, opened: socket.socket, timeout: float | None):
        self._socket = opened
        self._socket.settimeout(timeout)
        self._fill_flags = 0 if isinstance(opened, ssl.SSLSocket) or timeout else socket.MSG_WAITALL
        self._ahead = b""  # received, and not yet taken
        self._idle_since = time.monotonic()
        self._watcher = select.poll()
        self._watcher.register(self._socket, select.POLLIN)
        self._is_eager = False
        self._last_wait = 0.0
        self.watch: Callable[[float], None] | None = None  # the message's
        self.reusable = True
        self.reused = False  # it has carried an earlier answer
        self.sent_whole = False  # the latest request; a server acts on no less

    def close(self) -> None:
        self._socket.close()

    def was_dropped(self) -> bool:
        """An idle connection has something to read only when the server has hung up."""
        idle_seconds = time.monotonic() - self._idle_since
        return idle_seconds > _LONGEST_IDLE_SECONDS or bool(self._watcher.poll(0))

    def exchange(self, head: str, message: Message) -> Answer:
        """`head` lacks the body's length, and its last line break."""
        self.sent_whole = False
        if message.gpu is not None:
            raise errors.NoCuda(
                "device='cuda' needs a server on this machine, reached by unix:PATH or as the same "
                "user on a loopback port"
            )
        return self._round_trip(head, message.body)

    def _round_trip(self, head: str, body: list[Piece]) -> Answer:
        self.sent_whole = False
        size = sum(map(len, body))
        head += f"Content-Length: {size}\r\n\r\n" if size or head[0] == "P" else "\r\n"
        try:
            self._send(head.encode(), body, size)
            self.sent_whole = True
        except (ConnectionError, ssl.SSLEOFError):  # refused early: the answer says why
            self.reusable = False
        sent_at, now, ready = time.monotonic(), time.monotonic, self._watcher.poll
        if self._is_eager and self._last_wait < _EAGER_SECONDS:
            while not ready(0) and now() - sent_at < _EAGER_SECONDS:
                pass
        if self.watch and not self._ahead:
            self._await_answer(self.watch)
        answer = self._receive()
        self._idle_since = now()
        self._last_wait = self._idle_since - sent_at
        self.reused = True
        return answer

    def _await_answer(self, watch: Callable[[float], None]) -> None:
        timeout, since = self._socket.gettimeout(), time.monotonic()
        self._socket.settimeout(min(timeout or _WATCHED_SECONDS, _WATCHED_SECONDS))
        try:
            while True:
                try:
                    self._ahead = self._socket.recv(_SMALL)
                    return
                except TimeoutError as error:
                    if error.errno or (timeout and time.monotonic() - since >= timeout):
                        raise
                watch(1)
        finally:
            self._socket.settimeout(timeout)

    def _send(self, waiting: bytes, body: list[Piece], size: int) -> None:
        sent = 0
        for given in body:
            piece = given.download() if isinstance(given, Span) else given
            if not isinstance(piece, File) and len(piece) + len(waiting) < _SMALL:
                waiting += piece
                continue
            self._socket.sendall(waiting)
            waiting = b""
            step = _WATCHED_BYTES if self.watch else max(len(piece), 1)
            for start in range(0, len(piece), step):
                if self.watch:
                    self.watch((sent + start) / size)
                if isinstance(piece, File):
                    self._send_file(piece, start, min(step, len(piece) - start))
                else:
                    self._socket.sendall(piece[start : start + step])
            sent += len(piece)
        if waiting:
            self._socket.sendall(waiting)

    def _send_file(self, piece: File, start: int, count: int) -> None:
        with piece.path.open("rb") as file:
            if self._socket.sendfile(file, start, count) != count:
                raise EOFError(f"{piece.path} shrank while it was being sent")

    def _take_until(self, mark: bytes) -> bytes:
        while (end := self._ahead.find(mark)) < 0:
            more = self._socket.recv(_SMALL)
            if not more or len(self._ahead) > _LONGEST_HEAD:
                raise BadAnswer("it is not HTTP" if more else "it was cut short")
            self._ahead += more
        taken, self._ahead = self._ahead[:end], self._ahead[end + len(mark) :]
        return taken

    def _take(self, size: int) -> memoryview:
        """Straight into the memory that a result's arrays will view."""
        if size == len(self._ahead):
            room, self._ahead = memoryview(bytearray(self._ahead)), b""
            return room
        room = np.empty(size, np.uint8).data
        filled = min(size, len(self._ahead))
        room[:filled], self._ahead = self._ahead[:filled], self._ahead[filled:]
        while filled < size:
            count = self._socket.recv_into(room[filled:], 0, self._fill_flags)
            if not count:
                raise BadAnswer("it was cut short")
            filled += count
        return room

    def _take_chunks(self) -> memoryview:
        body = bytearray()
        while size := int(self._take_until(b"\r\n").partition(b";")[0], 16):
            body += self._take(size)
            self._take_until(b"\r\n")
        while self._take_until(b"\r\n"):  # trailers
            pass
        return memoryview(body)

    def _take_rest(self) -> memoryview:
        self.reusable = False
        body = bytearray(self._ahead)
        while more := self._socket.recv(1 << 20):
            body += more
        return memoryview(body)

    def _receive(self, interim: bool = False) -> Answer:
        try:
            return self._read_answer(100 if interim else 200)
        except (ValueError, IndexError):
            raise BadAnswer("it is not HTTP") from None

    def _read_answer(self, least_status: int) -> Answer:
        status = 0
        while status < least_status:
            first, *lines = self._take_until(b"\r\n\r\n").decode("latin-1").split("\r\n")
            status = int(first.split(" ")[1])
        headers = {}
        for line in lines:
            name, _, value = line.partition(":")
            headers[name.lower()] = value.strip()
        if first.startswith("HTTP/1.0") or headers.get("connection", "").lower() == "close":
            self.reusable = False
        if status in (100, 204, 304):
            body = self._take(0)
        elif "transfer-encoding" in headers:
            body = self._take_chunks()
        elif "content-length" in headers:
            body = self._take(int(headers["content-length"]))
        else:
            body = self._take_rest()
        return Answer(status, headers, body, len(body))
