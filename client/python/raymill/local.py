"""A connection over a Unix socket, whose large pieces travel through lent memory. docs/local.md has
the protocol."""

import os
import socket
import struct
from typing import cast

import numpy as np

from raymill import cuda, errors, memory
from raymill.connection import Answer, BadAnswer, Connection
from raymill.dlpack import ALIGNMENT, Span
from raymill.loans import Loans
from raymill.memory import Block, HostBlock
from raymill.message import File, Message, Piece

# Bytes. Less is quicker through the socket.
_SMALLEST_SHARED = 32 << 10
# Less of an answer is copied out of its block, which is then free again.
_SMALLEST_LEASED = 64 << 10
# More is seldom sent twice, so its block would only be in the way.
_LARGEST_UPLOAD = 256 << 20
_MOST_SPLICES = 256
_ANSWERS_REMEMBERED = 4
_ROUTES_REMEMBERED = 64


def open_shortcut(host: str, port: int) -> socket.socket | None:
    """To the server that has this loopback port, if it is the same user's."""
    shortcut = socket.socket(socket.AF_UNIX)
    shortcut.setblocking(False)  # a stranger's full backlog must not hold this up
    if shortcut.connect_ex(f"\0raymill/{host}/{port}") == 0:
        credentials = shortcut.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        if struct.unpack("iII", credentials)[1] == os.geteuid():
            return shortcut
    shortcut.close()
    return None


def _aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def _copy_in(block: HostBlock, offset: int, piece: Piece) -> None:
    room = block.bytes[offset : offset + len(piece)]
    if isinstance(piece, File):
        with piece.path.open("rb") as file:
            if file.readinto(room) != piece.size:
                raise EOFError(f"{piece.path} shrank while it was being sent")
    else:
        room[:] = cast(memoryview, piece)


class LocalConnection(Connection):
    def __init__(self, opened: socket.socket, timeout: float | None, url: str, headers: str):
        super().__init__(opened, timeout)
        self._url = url
        self._headers = headers
        self._loans = Loans()
        self._answer_sizes: dict[str, list[int]] = {}  # the latest, by the last word of the path

    def close(self) -> None:
        super().close()
        self._loans.close()

    def _ask(self, method: str, target: str, descriptor: int) -> None:
        self._socket.sendall(f"{method} {target} HTTP/1.1\r\n{self._headers}\r\n".encode())
        answer = self._receive(interim=True)
        if answer.status == 100:
            socket.send_fds(self._socket, [b"\0"], [descriptor])
            answer = self._receive()
        if answer.status != 204:
            raise errors.from_answer(self._url, answer.status, answer.headers, answer.body)
        self._is_eager = "raymill-eager" in answer.headers

    def _share(
        self, body: list[Piece], chosen: list[int], gpu: int | None, busy: list[int]
    ) -> dict[int, str]:
        """Copies those pieces to a block, and says where each now is."""
        size = sum([_aligned(len(body[index])) for index in chosen])
        if gpu is None and size > _LARGEST_UPLOAD:
            return {}
        if not (taken := self._loans.take(self._ask, gpu, size, busy)):
            return {}
        number, block = taken
        places, copies, offset = {}, [], 0
        for index in chosen:
            piece = body[index]
            if isinstance(piece, Span):
                copies.append((block.address + offset, piece.address, piece.size))
            else:
                _copy_in(cast(HostBlock, block), offset, piece)
            places[index] = f"{number}:{offset}:{len(piece)}"
            offset += _aligned(len(piece))
        if gpu is not None:
            cuda.gpu(gpu).copy(copies)
        return places

    def _splice_out(self, message: Message, busy: list[int]) -> tuple[str, list[Piece]]:
        """The header that names the pieces which are now in blocks, and the others."""
        body, count = message.body, 0
        by_gpu: dict[int | None, list[int]] = {}
        for index, piece in enumerate(body):
            gpu = piece.gpu if isinstance(piece, Span) else None
            if len(piece) >= (_SMALLEST_SHARED if gpu is None else 1) and count < _MOST_SPLICES:
                by_gpu.setdefault(gpu, []).append(index)
                count += 1
        places: dict[int, str] = {}
        for gpu, chosen in by_gpu.items():
            try:
                places |= self._share(body, chosen, gpu, busy)
            except errors.NoCuda:
                if message.gpu is not None:
                    raise
        if not places:
            return "", body
        splices, rest, position = [], [], 0
        for index, piece in enumerate(body):
            if index in places:
                splices.append(f"{position}:{places[index]}")
            else:
                rest.append(piece)
                position += len(piece)
        return f"Raymill-Splices: {','.join(splices)}\r\n", rest

    def _splice_in(self, answer: Answer, block: Block) -> int:
        """Gives the answer its pieces, and returns how much of the block they reach."""
        splices = [
            [int(field) for field in splice.split(":")]
            for splice in answer.headers["raymill-splices"].split(",")
        ]
        reach = max([offset + size for _, _, offset, size in splices])
        if reach > block.size:
            raise BadAnswer("it overruns the memory that was lent for it")
        if block.gpu is not None and not block.suits(reach):
            block = cuda.copy_of(block.gpu, block.address, reach)
        with memory.lock:
            if not isinstance(block, HostBlock):
                lease = block.lease()
            elif reach >= _SMALLEST_LEASED and block.suits(reach) and self._loans.may_lease():
                whole = block.leased_bytes()
            else:
                whole = np.array(block.bytes[:reach]).data
        pieces: list[memoryview | Span] = []
        taken = 0
        for position, _, offset, size in splices:
            if position > taken:
                pieces.append(answer.body[taken:position])
            if block.gpu is None:
                pieces.append(whole[offset : offset + size])
            else:
                pieces.append(Span(block.gpu, block.address + offset, size, lease))
            taken = position
            answer.wire_size += size
        if taken < len(answer.body):
            pieces.append(answer.body[taken:])
        answer.pieces = pieces
        return reach

    def _remember(self, route: str, size: int) -> None:
        if route not in self._answer_sizes and size < _SMALLEST_SHARED:
            return
        if len(self._answer_sizes) > _ROUTES_REMEMBERED:
            self._answer_sizes.clear()
        sizes = self._answer_sizes.setdefault(route, [])
        sizes.append(size)
        del sizes[:-_ANSWERS_REMEMBERED]

    def exchange(self, head: str, message: Message) -> Answer:
        """An answer is expected to be as large as the route's last few. If it is larger, it comes
        through the socket; or, bound for a GPU, it is asked for again with more room."""
        self.sent_whole = False
        self._loans.trim(self._ask)
        busy: list[int] = []
        header, body = self._splice_out(message, busy)
        route = message.target.partition("?")[0].rpartition("/")[2]
        expected = max(self._answer_sizes.get(route) or [0])
        if message.gpu is None and (expected < _SMALLEST_SHARED or message.compressed):
            answer = self._round_trip(head + header, body)
            self._remember(route, answer.wire_size)
            return answer
        while True:
            self.sent_whole = False
            taken = self._loans.take(self._ask, message.gpu, max(expected, 1), busy)
            offer = f"Raymill-Answer-Memory: {taken[0]}\r\n" if taken else ""
            answer = self._round_trip(head + header + offer, body)
            if not taken or "raymill-memory-needed" not in answer.headers:
                break
            expected = max(int(answer.headers["raymill-memory-needed"]), taken[1].size + 1)
            busy.remove(taken[0])
        missed = len(answer.body) if len(answer.body) >= _SMALLEST_SHARED else 0
        is_spliced = taken and "raymill-splices" in answer.headers
        reach = self._splice_in(answer, taken[1]) if taken and is_spliced else 0
        self._remember(route, reach + missed)
        return answer
