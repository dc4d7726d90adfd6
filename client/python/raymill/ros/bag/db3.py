"""ROS 2's SQLite files."""

import sqlite3
import struct
from collections.abc import Callable, Collection, Iterator
from contextlib import closing
from pathlib import Path

from raymill.ros.bag.storage import Channel, Record, Storage
from raymill.ros.errors import DataError

MAGIC = b"SQLite format 3\0"


def _lacks_pages(path: Path) -> bool:
    with path.open("rb") as file:
        page_bytes, pages = struct.unpack(">16xH10xI", file.read(32).ljust(32, b"\xff"))
    return (65536 if page_bytes == 1 else page_bytes) * pages > path.stat().st_size


class Db3Storage(Storage):
    def __init__(self, path: Path, warn: Callable[[str], None]):
        super().__init__(path, warn)
        self.is_cut = _lacks_pages(path)
        self._last_row = 0
        try:
            with closing(self._connect()) as database:
                self._survey(database)
        except (sqlite3.Error, UnicodeDecodeError, TypeError) as error:
            if not self.is_cut and not self._last_row:
                raise DataError(f"{path} cannot be read as a ROS 2 bag: {error}") from error
            self.is_cut = True

    def _connect(self) -> sqlite3.Connection:
        # A recorder that was killed leaves its last messages in a log beside the file.
        has_log = Path(f"{self.path}-wal").exists()
        how = "mode=ro" if has_log else "immutable=1"
        database = sqlite3.connect(f"{self.path.resolve().as_uri()}?{how}", uri=True)
        if self.is_cut:  # SQLite then opens a file that is shorter than its header says
            database.execute("PRAGMA writable_schema = ON")
        return database

    def _survey(self, database: sqlite3.Connection) -> None:
        for number, topic, type, encoding in database.execute(
            "SELECT id, name, type, serialization_format FROM topics"
        ):
            self.channels[number] = Channel(str(topic), str(type), encoding)
        # In a cut-off file, the first message that cannot be read whole ends the query. The one
        # before it may end in half a page, which reads as zeros, so each waits for the next.
        query = f"SELECT id, topic_id, timestamp, {'data' if self.is_cut else 0} FROM messages"
        held = None
        for row in database.execute(query + " ORDER BY id"):
            if taken := held if self.is_cut else row:
                self._last_row = taken[0]
                self.count(taken[1], taken[2])
            held = row

    def records(self, wanted: Collection[int]) -> Iterator[Record]:
        query = (
            "SELECT topic_id, CAST(timestamp AS INTEGER), CAST(data AS BLOB) FROM messages "
            f"WHERE id <= ? AND topic_id IN ({', '.join('?' * len(wanted))}) ORDER BY id"
        )
        try:
            with closing(self._connect()) as database:
                yield from database.execute(query, [self._last_row, *wanted])
        except (sqlite3.Error, UnicodeDecodeError):
            if not self.is_cut:
                self.warn_of_damage()
