"""ROS 1 bags and MCAP files are both a run of records. Messages lie in chunks, which may be
compressed, and after each chunk come records that say which channels it holds. A summary at the end
lists the channels. Without it the file is read through once."""

import bz2
import os
import struct
import zlib
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import lz4.frame
import zstandard

from raymill.ros.bag.storage import Record, Storage
from raymill.ros.errors import DataError

Read = Callable[[int, int], bytes | memoryview]  # up to so many bytes, from an offset

# These give what they can of a stream that is cut off.
_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "bz2": bz2.BZ2Decompressor,
    "lz4": lz4.frame.LZ4FrameDecompressor,
    "zstd": lambda: zstandard.ZstdDecompressor().decompressobj(),
}
# Each topic is read on its own, and the topics' chunks are mostly the same ones.
_CACHE_BYTES = 16 << 20
_CRC_BYTES = 1 << 18
DAMAGE = (struct.error, KeyError, ValueError, IndexError)


class Message(NamedTuple):
    channel: int
    recorded: int
    start: int


class Chunk(NamedTuple):
    compression: str  # empty for none
    start: int
    crc: int = 0  # of its records, if not 0


class Index(NamedTuple):
    channel: int


class End(NamedTuple):
    pass


Entry = Message | Chunk | Index | End | None


class ChunkedStorage(Storage):
    first_record = 0

    def __init__(self, path: Path, warn: Callable[[str], None]):
        super().__init__(path, warn)
        self.size = path.stat().st_size
        self._cache: OrderedDict[int, memoryview] = OrderedDict()
        self._intact: dict[int, bool] = {}  # by the chunk's start
        with path.open("rb", buffering=0) as file:
            try:
                if self.read_summary(self._reader(file.fileno())):
                    return
            except DAMAGE:
                self.is_cut = True
        self.channels.clear()
        for channel, recorded, _ in self._walk(None):
            self.count(channel, recorded)

    def parse(self, read: Read, at: int) -> tuple[Entry, int]:
        """The record at an offset, and its end. One that describes a channel is noted in
        `channels`. Raises one of DAMAGE."""
        raise NotImplementedError

    def read_summary(self, read: Read) -> bool:
        """Fills in the channels and times, if the file's end has them; sets `is_cut`."""
        raise NotImplementedError

    def records(self, wanted: Collection[int]) -> Iterator[Record]:
        return self._walk(wanted)

    def _reader(self, descriptor: int) -> Read:
        return lambda at, count: os.pread(descriptor, min(count, self.size), min(at, self.size))

    def _walk(self, wanted: Collection[int] | None) -> Iterator[Record]:
        """With None, it gives every message, without its content."""
        with self.path.open("rb", buffering=0) as file:
            yield from self._run(self._reader(file.fileno()), self.first_record, self.size, wanted)

    def _run(
        self, read: Read, at: int, size: int, wanted: Collection[int] | None, inner: bool = False
    ) -> Iterator[Record]:
        while at < size:
            try:
                entry, end = self.parse(read, at)
            except DAMAGE:
                break
            if isinstance(entry, End):
                return
            if isinstance(entry, Chunk) and not inner:
                if wanted is None or self._may_hold(read, end, wanted):
                    yield from self._run_chunk(read, entry, end, wanted)
            elif end > size:
                break
            elif isinstance(entry, Message) and (wanted is None or entry.channel in wanted):
                content = b"" if wanted is None else read(entry.start, end - entry.start)
                yield entry.channel, entry.recorded, content
            at = end
        if at != size and not self.is_cut:
            self.warn_of_damage()

    def _may_hold(self, read: Read, at: int, wanted: Collection[int]) -> bool:
        """By the index records from `at` on. A cut-off file may lack the last of them."""
        indexed = False
        try:
            while True:
                entry, at = self.parse(read, at)
                if not isinstance(entry, Index):
                    return not indexed
                if entry.channel in wanted:
                    return True
                indexed = True
        except DAMAGE:
            return True

    def _run_chunk(
        self, read: Read, chunk: Chunk, end: int, wanted: Collection[int] | None
    ) -> Iterator[Record]:
        if not chunk.compression:
            if not self._is_intact(read, chunk, end):
                self.warn_of_damage()
                return iter(())
            return self._run(read, chunk.start, min(end, self.size), wanted, inner=True)
        if (content := self._cache.get(chunk.start)) is None:
            content = self._cache[chunk.start] = self._unpack(read, chunk, end)
            while len(self._cache) > 2 and sum(map(len, self._cache.values())) > _CACHE_BYTES:
                self._cache.popitem(last=False)
        return self._run(lambda at, count: content[at : at + count], 0, len(content), wanted, True)

    def _is_intact(self, read: Read, chunk: Chunk, end: int) -> bool:
        """For a chunk that is not compressed. Each is checked once, however many topics it has."""
        if chunk.crc and end <= self.size and chunk.start not in self._intact:
            crc = 0
            for at in range(chunk.start, end, _CRC_BYTES):
                crc = zlib.crc32(read(at, min(_CRC_BYTES, end - at)), crc)
            self._intact[chunk.start] = crc == chunk.crc
        return self._intact.get(chunk.start, True)

    def _unpack(self, read: Read, chunk: Chunk, end: int) -> memoryview:
        if chunk.compression not in _DECOMPRESSORS:
            raise DataError(f"{self.path} has the unknown compression {chunk.compression!r}")
        packed = read(chunk.start, end - chunk.start)
        try:
            content = _DECOMPRESSORS[chunk.compression]().decompress(packed)
            if end > self.size or not chunk.crc or zlib.crc32(content) == chunk.crc:
                return memoryview(content)
        except (OSError, RuntimeError, zstandard.ZstdError):
            pass
        self.warn_of_damage()
        return memoryview(b"")

    def release(self) -> None:
        self._cache.clear()
