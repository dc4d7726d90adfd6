"""MCAP, of ROS 1 or ROS 2 messages. A record is a byte for its kind, a length, and its content."""

import struct
from collections.abc import Callable
from pathlib import Path

from raymill.ros.bag.chunks import Chunk, ChunkedStorage, End, Entry, Index, Message, Read
from raymill.ros.bag.storage import Channel

MAGIC = b"\x89MCAP0\r\n"
_FOOTER, _SCHEMA, _CHANNEL, _MESSAGE, _CHUNK, _INDEX = range(2, 8)
_STATISTICS, _DATA_END = 11, 15
_FOOTER_BYTES = 29


def _text(read: Read, at: int) -> tuple[str, int]:
    (length,) = struct.unpack("<I", read(at, 4))
    if len(text := bytes(read(at + 4, min(length, 1 << 16)))) != length:
        raise ValueError
    return text.decode(), at + 4 + length


class McapStorage(ChunkedStorage):
    first_record = len(MAGIC)

    def __init__(self, path: Path, warn: Callable[[str], None]):
        self._types = {0: ""}
        super().__init__(path, warn)

    def parse(self, read: Read, at: int) -> tuple[Entry, int]:
        head = read(at, 37)
        kind, length = struct.unpack_from("<BQ", head)
        body, end = at + 9, at + 9 + length
        if kind == _MESSAGE and length >= 22:
            channel, _, recorded = struct.unpack_from("<HIQ", head, 9)
            return Message(channel, recorded, body + 22), end
        if kind == _INDEX:
            return Index(*struct.unpack_from("<H", head, 9)), end
        if kind == _CHUNK:
            compression, sized = _text(read, body + 28)
            return Chunk(compression, sized + 8, *struct.unpack_from("<I", head, 33)), end
        if kind == _SCHEMA:
            self._types[struct.unpack_from("<H", head, 9)[0]] = _text(read, body + 2)[0]
        elif kind == _CHANNEL:
            number, schema = struct.unpack_from("<HH", head, 9)
            topic, after = _text(read, body + 4)
            channel = Channel(topic, self._types[schema], _text(read, after)[0])
            self.channels.setdefault(number, channel)
        elif kind in (0, _MESSAGE):
            raise ValueError
        return (End() if kind in (_DATA_END, _FOOTER) else None), end

    def read_summary(self, read: Read) -> bool:
        footer = self.size - len(MAGIC) - _FOOTER_BYTES
        self.is_cut = footer < 0 or read(self.size - len(MAGIC), len(MAGIC)) != MAGIC
        if self.is_cut:
            return False
        (at,) = struct.unpack("<Q", read(footer + 9, 8))
        counts: dict[int, int] = {}
        while 0 < at < footer:
            if read(at, 1)[0] == _STATISTICS:
                self.start, self.end, length = struct.unpack("<QQI", read(at + 35, 20))
                counts = dict(struct.iter_unpack("<HQ", read(at + 55, length)))
            try:
                at = self.parse(read, at)[1]
            except KeyError:  # a summary need not repeat the schemas
                return False
        for number, channel in self.channels.items():
            channel.count = counts.get(number, 0)
        return bool(counts) and set(counts) <= set(self.channels)
