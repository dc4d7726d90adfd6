"""The kinds of file that bags come in: whole, split, compressed, cut off and damaged."""

import shutil
import sqlite3
import struct
import zlib

import numpy as np
import pytest
from raymill.ros.errors import DataError
from raymill.ros.headers import stamp_of

import tests.integration.ros_support  # noqa: F401  (it skips without rosbags)

# isort: split
from harness.bags import BagWriter
from raymill.ros.bag.reader import Bag
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

from demo.ros_bags import street_bag

COUNT = 20
KINDS = [
    *(("bag", compression) for compression in ("", "bz2", "lz4")),
    *(("db3", compression) for compression in ("", "message", "file")),
    *(("mcap", compression) for compression in ("", "storage", "message", "file")),
]


def points_of(number):
    return np.random.default_rng(number).random((4000, 4), np.float32)


def write(path, format, compression="", numbers=range(COUNT)):
    """Gives the file."""
    with BagWriter(path, format, compression, chunk_bytes=200_000) as bag:
        for number in numbers:
            bag.write("/points", number, bag.cloud(number, "top", points_of(number)))
            bag.write("tf", number, bag.tf(number, [("odom", "top", (number, 0, 0, 0, 0, 0, 1))]))
    return path if format == "bag" else next(path.glob(f"*.{format}*"))


def read(*paths):
    """The numbers of the clouds, which must be whole; the faults; and the warnings."""
    warnings = []
    with Bag(paths, warnings.append) as bag:
        numbers = []
        for recorded, message in bag.messages("/points"):
            assert stamp_of(message) == recorded
            assert message.data.tobytes() == points_of(recorded).tobytes()
            numbers.append(recorded)
        if not warnings:
            assert bag.topics["/points"].count == len(numbers) and bag.start == numbers[0]
            assert len(list(bag.messages("/tf"))) >= len(numbers) - 1
        return numbers, bag.faults, warnings


@pytest.mark.parametrize("format, compression", KINDS)
def test_whole_and_cut_off(tmp_path, format, compression):
    file = write(tmp_path / "bag", format, compression)
    odd = (tmp_path / "bag").rename(tmp_path / "my ?#bag")
    file = odd / file.name if odd.is_dir() else odd
    assert read(odd) == read(file) == ([*range(COUNT)], [], [])

    content, cut = file.read_bytes(), tmp_path / "cut"
    for share in (0.4, 0.77, 1 - 5 / len(content)):
        cut.write_bytes(content[: int(share * len(content))])
        numbers, faults, warnings = read(cut)
        assert numbers == [*range(len(numbers))] and len(numbers) >= share * COUNT - 4
        assert faults == [f"{cut} is cut off"] and not warnings
    for length in (0, 5, 20, 100, 5000):
        cut.write_bytes(content[:length])
        with pytest.raises(DataError, match="is (cut off|empty), and no message can be read"):
            read(cut)


@pytest.mark.parametrize("format, compression", [("bag", "lz4"), ("mcap", "storage"), ("mcap", "")])
def test_damage_costs_only_the_messages_near_it(tmp_path, format, compression):
    file = write(tmp_path / "bag", format, compression)
    content = bytearray(file.read_bytes())
    start = content.index(
        {"lz4": b"\x04\x22\x4d\x18", "storage": b"\x28\xb5\x2f\xfd"}.get(compression, b"top")
    )
    content[start - 4 * (not compression) : start + 4] = b"\xff" * (4 if compression else 8)
    file.write_bytes(content)
    numbers, faults, warnings = read(file)
    assert 0 < numbers[0] < COUNT and numbers == [*range(numbers[0], COUNT)]
    assert not faults and "left out" in warnings[0]
    assert f"only {len(numbers)} of the {COUNT} messages" in warnings[-1]


def test_a_plain_chunks_checksum_is_checked(tmp_path):
    """rosbags writes none, so the test adds it to the first chunk."""
    file = write(tmp_path / "bag", "mcap", "")
    content, at = bytearray(file.read_bytes()), 8
    while content[at] != 6:
        at += 9 + struct.unpack_from("<Q", content, at + 1)[0]
    end = at + 9 + struct.unpack_from("<Q", content, at + 1)[0]
    struct.pack_into("<I", content, at + 33, zlib.crc32(content[at + 49 : end]))
    file.write_bytes(content)
    assert read(file) == ([*range(COUNT)], [], [])
    content[end - 20] ^= 1
    file.write_bytes(content)
    numbers, _, warnings = read(file)
    assert 0 not in numbers and "is damaged" in warnings[0]


def test_the_bag_of_a_recorder_that_was_killed(tmp_path):
    """It has no index, and its last chunk has no length yet."""
    content = bytearray(write(tmp_path / "whole.bag", "bag", numbers=range(6)).read_bytes())
    at = content.index(b"index_pos=") + 10
    content[at : at + 8] = bytes(8)
    at = content.rindex(b"size=") + 9
    end = at + 4 + struct.unpack_from("<I", content, at)[0]
    content[at - 4 : at + 4] = bytes(8)
    (file := tmp_path / "killed.bag.active").write_bytes(content[:end])
    assert read(file) == ([*range(6)], [f"{file} is cut off"], [])


def test_a_db3_without_definitions_whose_last_messages_are_in_its_log(tmp_path):
    file = write(tmp_path / "bag", "db3", numbers=range(4))
    with sqlite3.connect(file, isolation_level=None) as database:
        database.execute("DROP TABLE message_definitions")
        rows = database.execute("SELECT * FROM messages WHERE timestamp > 1").fetchall()
        database.execute("DELETE FROM messages WHERE timestamp > 1")
        database.execute("PRAGMA journal_mode = WAL")
        database.executemany("INSERT INTO messages VALUES (?, ?, ?, ?)", rows)
        shutil.copytree(file.parent, tmp_path / "killed", ignore=shutil.ignore_patterns("*.yaml"))
    assert read(tmp_path / "killed") == ([*range(4)], [], [])


@pytest.mark.parametrize("format", ["bag", "db3", "mcap"])
def test_split_bags_are_read_in_order_of_time(tmp_path, format):
    (folder := tmp_path / "split").mkdir()
    for name, numbers in {"10": range(6, 9), "2": range(0, 6, 2), "9": range(1, 6, 2)}.items():
        write(tmp_path / name, format, numbers=numbers).rename(folder / f"{name}.{format}")
    assert read(folder) == read(*folder.iterdir()) == ([*range(9)], [], [])
    names = f"[old/2.{format}, 11.{format}]"
    (folder / "metadata.yaml").write_text(
        f"rosbag2_bagfile_information:\r\n  relative_file_paths: {names}\r\n"
    )
    assert read(folder / "metadata.yaml")[1] == [f"{folder} lacks its file 11.{format}"]
    (folder / "metadata.yaml").write_text("rosbag2_bagfile_information: [")
    assert read(folder) == ([*range(9)], [], [])


def test_what_is_no_bag_is_named(tmp_path):
    with pytest.raises(DataError, match="holds no .bag, .db3 or .mcap"):
        read(tmp_path)
    (tmp_path / "notes.bag").write_text("Monday, north car park")
    with pytest.raises(DataError, match="notes.bag is no bag"):
        read(tmp_path)
    sqlite3.connect(tmp_path / "other.db3").execute("CREATE TABLE other (x)")
    with pytest.raises(DataError, match="cannot be read as a ROS 2 bag: no such table"):
        read(tmp_path / "other.db3")


def test_the_sample_bag_reads_as_rosbags_reads_it(tmp_path):
    (path := tmp_path / "street.mcap").write_bytes(street_bag())
    store = get_typestore(Stores.ROS2_HUMBLE)
    with AnyReader([path], default_typestore=store) as theirs, Bag([path], pytest.fail) as ours:
        assert {name: topic.msgcount for name, topic in theirs.topics.items()} == {
            name: topic.count for name, topic in ours.topics.items()
        }
        for name, topic in theirs.topics.items():
            assert [(time, data) for _, time, data in theirs.messages(topic.connections)] == [
                (time, bytes(store.serialize_cdr(message, topic.msgtype)))
                for time, message in ours.messages(name)
            ]
