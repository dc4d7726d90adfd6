"""A recording, of one file or many: its topics, and each topic's messages."""

import heapq
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice
from operator import attrgetter
from pathlib import Path
from typing import Any

import zstandard
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from ruamel.yaml import YAML, YAMLError

from raymill.ros.bag import db3, mcap, ros1
from raymill.ros.bag.storage import Channel, Storage
from raymill.ros.errors import DataError

_KINDS = {ros1.MAGIC: ros1.Ros1Storage, mcap.MAGIC: mcap.McapStorage, db3.MAGIC: db3.Db3Storage}
_ENDINGS = (".bag", ".bag.active", ".mcap", ".db3", ".mcap.zstd", ".db3.zstd")
_ZSTD = b"\x28\xb5\x2f\xfd"
TF_TYPES = ("tf2_msgs/TFMessage", "tf/tfMessage")


@cache
def _decoder(encoding: str, type: str) -> Callable[[bytes | memoryview], Any]:
    """Only ROS's standard types are read, and those have not changed, so the definitions in a bag
    are not needed. Older ROS 2 bags have none."""
    name = (TF_TYPES[0] if type in TF_TYPES else type).replace("/", "/msg/")
    store = get_typestore(Stores.ROS1_NOETIC if encoding == "ros1" else Stores.ROS2_HUMBLE)
    if type in TF_TYPES and name not in store.types:
        store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", name))
    decode = store.deserialize_ros1 if encoding == "ros1" else store.deserialize_cdr

    def decoded(content: bytes | memoryview) -> Any:
        try:
            return decode(memoryview(content), name)
        except SerdeError:
            if (encoding, type) != ("ros1", "sensor_msgs/Image"):
                raise
            return decode(memoryview(content)[:-4], name)  # RealSense's SDK appends a float

    return decoded


def _listed_files(folder: Path) -> list[str]:
    """Those that its metadata.yaml names, if that can be read."""
    try:
        listing = YAML(typ="safe").load(folder / "metadata.yaml")["rosbag2_bagfile_information"]
        return [Path(name).name for name in listing["relative_file_paths"]]
    except (OSError, YAMLError, KeyError, TypeError, ValueError):
        return []


def _files_of(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = {file for file in path.iterdir() if file.name.endswith(_ENDINGS)}
    # Playing a compressed bag leaves each file's content beside it.
    files -= {Path(f"{file}.zstd") for file in files}
    if not (visible := sorted(file for file in files if not file.name.startswith("."))):
        raise DataError(f"the folder {path} holds no .bag, .db3 or .mcap file")
    return visible


class Bag:
    """Use it in a `with`. `paths` are files, or folders of them. `faults` says what is cut off."""

    def __init__(self, paths: Sequence[Path], warn: Callable[[str], None]):
        self._warn = warn
        self._scratch = tempfile.TemporaryDirectory(prefix="raymill-ros-")
        self.faults: list[str] = []
        paths = [path.parent if path.name == "metadata.yaml" else path for path in paths]
        for folder in filter(Path.is_dir, paths):
            for name in _listed_files(folder):
                if not (folder / name).exists() and not (folder / name).with_suffix("").exists():
                    self.faults.append(f"{folder} lacks its file {name}")
        files = dict.fromkeys(file for path in paths for file in _files_of(path))
        opened = [storage for file in files if (storage := self._open(file, file))]
        self._files = sorted(
            (each for each in opened if each.start <= each.end), key=attrgetter("start")
        )

        self.topics: dict[str, Channel] = {}
        for channel in (each for file in self._files for each in file.channels.values()):
            if channel.count:
                topic = self.topics.setdefault(channel.topic, replace(channel, count=0))
                topic.count += channel.count
        if not self.topics:
            raise DataError(
                f"{self.faults[0]}, and no message can be read"
                if self.faults
                else f"{paths[0]} holds no messages"
            )
        self.start = int(self._files[0].start)
        self.end = int(max(file.end for file in self._files))

    def __enter__(self) -> "Bag":
        return self

    def __exit__(self, *_: object) -> None:
        self._scratch.cleanup()

    def _open(self, path: Path, name: Path) -> Storage | None:
        with path.open("rb") as file:
            head = file.read(16)
        if head.startswith(_ZSTD):
            return self._open(self._unpacked(path), name)
        for magic, kind in _KINDS.items():
            if head.startswith(magic):
                storage = kind(path, self._warn)
                storage.release()
                if storage.is_cut:
                    self.faults.append(f"{name} is cut off")
                return storage
            if magic.startswith(head):
                self.faults.append(f"{name} is cut off" if head else f"{name} is empty")
                return None
        raise DataError(f"{name} is no bag: it is neither ROS 1's format 2.0, db3 nor MCAP")

    def _unpacked(self, path: Path) -> Path:
        unpacked = Path(tempfile.mkdtemp(dir=self._scratch.name)) / path.stem
        with path.open("rb") as packed, unpacked.open("wb") as file:
            try:
                shutil.copyfileobj(zstandard.ZstdDecompressor().stream_reader(packed), file)
            except zstandard.ZstdError:
                self._warn(f"{path} is damaged, so some of its messages are left out")
        return unpacked

    def of_type(self, *types: str) -> list[str]:
        """The topics' names."""
        return sorted(
            name
            for name, topic in self.topics.items()
            if topic.type in types and topic.encoding in ("ros1", "cdr")
        )

    def _decoded(self, files: list[Storage], topic: str) -> Iterator[tuple[int, Any]]:
        type = self.topics[topic].type
        for file in files:
            wanted = {
                number: channel
                for number, channel in file.channels.items()
                if channel.topic == topic and (channel.type == type or channel.type in TF_TYPES)
            }
            # Counting spares the rest of the file, as for /tf_static.
            count, whole = sum(channel.count for channel in wanted.values()), 0
            for number, recorded, content in islice(file.records(wanted), count):
                encoding = wanted[number].encoding
                try:
                    if encoding == "cdr" and content[:4] == _ZSTD:
                        content = zstandard.ZstdDecompressor().decompressobj().decompress(content)
                    message = _decoder(encoding, type)(content)
                except (SerdeError, zstandard.ZstdError):
                    self._warn(f"{topic} has messages that are no valid {type}; they are left out")
                else:
                    whole += 1
                    yield recorded, message
            if whole < count and not file.is_cut:
                self._warn(
                    f"only {whole} of the {count} messages of {topic} in {file.path} are read"
                )
            file.release()

    def messages(self, topic: str) -> Iterator[tuple[int, Any]]:
        """Each with its time of recording. Any number of these may be under way at once."""
        runs: list[list[Storage]] = []  # of files that follow each other, as a split bag's do
        for file in self._files:
            run = next((run for run in runs if run[-1].end <= file.start), None)
            if run is None:
                runs.append(run := [])
            run.append(file)
        return heapq.merge(*(self._decoded(run, topic) for run in runs), key=lambda each: each[0])
