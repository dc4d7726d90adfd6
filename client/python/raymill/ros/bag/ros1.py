"""ROS 1's bag, version 2.0. A record is a header of NAME=VALUE fields, and then data."""

import struct

from raymill.ros.bag.chunks import Chunk, ChunkedStorage, End, Entry, Index, Message, Read
from raymill.ros.bag.storage import Channel
from raymill.ros.headers import SECOND

MAGIC = b"#ROSBAG V2.0\n"
_MESSAGE, _BAG_HEADER, _INDEX, _CHUNK, _CHUNK_INFO, _CONNECTION = range(2, 8)
_LONGEST_HEADER = 1 << 20


def _fields(header: bytes | memoryview) -> dict[bytes, bytes]:
    fields, at, header = {}, 0, bytes(header)
    while at < len(header):
        end = at + 4 + struct.unpack_from("<I", header, at)[0]
        name, fields[name] = header[at + 4 : end].split(b"=", 1)
        at = end
    return fields


def _number(field: bytes) -> int:
    return int.from_bytes(field, "little")


def _time(field: bytes) -> int:
    seconds, nanoseconds = struct.unpack("<II", field)
    return seconds * SECOND + nanoseconds


def _record(read: Read, at: int) -> tuple[dict[bytes, bytes], int, int]:
    """Its fields, and where its data starts and ends."""
    (length,) = struct.unpack("<I", read(at, 4))
    header = read(at + 4, min(length, _LONGEST_HEADER) + 4)
    start = at + 8 + length
    return _fields(header[:-4]), start, start + struct.unpack_from("<I", header, length)[0]


class Ros1Storage(ChunkedStorage):
    first_record = len(MAGIC)

    def parse(self, read: Read, at: int) -> tuple[Entry, int]:
        fields, start, end = _record(read, at)
        kind = fields[b"op"][0]
        if kind == _MESSAGE:
            return Message(_number(fields[b"conn"]), _time(fields[b"time"]), start), end
        if kind == _INDEX:
            return Index(_number(fields[b"conn"])), end
        if kind == _CHUNK:
            # A recorder writes a chunk's length when it has finished the chunk.
            end = self.size + 1 if self.is_cut and end == start else end
            return Chunk(fields[b"compression"].decode().replace("none", ""), start), end
        if kind == _CONNECTION and (number := _number(fields[b"conn"])) not in self.channels:
            type = _fields(read(start, end - start))[b"type"].decode()
            self.channels[number] = Channel(fields[b"topic"].decode(), type, "ros1")
        return (End() if kind == _CHUNK_INFO else None), end

    def read_summary(self, read: Read) -> bool:
        header = _record(read, self.first_record)[0]
        at = _number(header[b"index_pos"])
        self.is_cut = not at
        if self.is_cut:
            return False
        for _ in range(_number(header[b"conn_count"])):
            at = self.parse(read, at)[1]
        for _ in range(_number(header[b"chunk_count"])):
            fields, start, at = _record(read, at)
            self.start = min(self.start, _time(fields[b"start_time"]))
            self.end = max(self.end, _time(fields[b"end_time"]))
            for number, count in struct.iter_unpack("<II", read(start, at - start)):
                self.channels[number].count += count
        self.is_cut = at > self.size
        return not self.is_cut
