"""A folder of each camera's images, with a table of their stamps."""

from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from io import BytesIO
from typing import Any, TextIO

import numpy as np

from raymill import pictures
from raymill.ros.headers import SECOND
from raymill.ros.messages import photo_of
from raymill.ros.tasks.scans import Scan, View
from raymill.ros.tasks.session import Session, save

OUTPUTS = ("depth", "dense_depth", "intensity", "overlay", "photo")
_KITTI_SCALE = 256  # units a metre


@dataclass
class Pictures:
    """What was made of one scan for one camera."""

    scan: Scan
    view: View
    arrays: dict[str, np.ndarray]


def _npy(array: np.ndarray) -> bytes:
    np.save(file := BytesIO(), array)
    return file.getvalue()


def _photo_file(view: View) -> tuple[str, bytes]:
    """A compressed one stays as it was recorded."""
    if not isinstance(photo := photo_of(view.image), bytes):
        return "png", pictures.png(photo)
    return {0x89: "png", 0xFF: "jpg"}.get(photo[0], "tif"), photo


def _seconds(stamp: int) -> str:
    return "{}{}.{:09}".format("-" * (stamp < 0), *divmod(abs(stamp), SECOND))


class ImageFolder(ExitStack):
    def __init__(self, session: Session, outputs: list[str]):
        super().__init__()
        self._path, self._format = session.options.output, session.options.format
        self._outputs, self._warn = outputs, session.report.warn
        self._tables: dict[str, TextIO] = {}
        self._counts: Counter[str] = Counter()

    def __exit__(self, kind: Any, *details: Any) -> None:
        super().__exit__(kind, *details)
        for name, count in self._counts.items() if kind is None else ():
            for folder in (self._path / name / output for output in self._outputs):
                if (stale := sum(1 for _ in folder.glob("[0-9]*")) - count) > 0:
                    self._warn(
                        f"{folder} still has {stale} files of an earlier run; frames.csv lists "
                        "the new ones"
                    )

    def _png(self, array: np.ndarray) -> bytes:
        if array.dtype == np.float32:
            units = np.minimum(array, np.float32(256))
            units *= _KITTI_SCALE
            units += 0.5
            if (is_far := units >= 65536).any():
                units[is_far] = 0
                self._warn(
                    "a PNG cannot hold depths of 256 m or more, so those are left out; give "
                    "--format npy, and check that the points are in metres"
                )
            array = units.astype(np.uint16)
        return pictures.png(array)

    def prepare(self, made: list[Pictures]) -> list[tuple[str, str]]:
        """Writes the images, in any thread. Gives each camera's line for its table."""
        lines = []
        for each in made:
            name, number = each.view.camera.name, f"{each.scan.number:010}"
            for output in self._outputs:
                if output != "photo":
                    encode = self._png if self._format == "png" else _npy
                    ending, content = self._format, encode(each.arrays[output])
                elif each.view.image is not None:
                    ending, content = _photo_file(each.view)
                else:
                    continue
                (folder := self._path / name / output).mkdir(parents=True, exist_ok=True)
                save(folder / f"{number}.{ending}", content)
            stamps = _seconds(each.scan.cloud.stamp), _seconds(each.view.stamp)
            lines.append((name, f"{number},{stamps[0]},{stamps[1]}\n"))
        return lines

    def add(self, lines: list[tuple[str, str]]) -> None:
        for name, line in lines:
            if name not in self._tables:
                (self._path / name).mkdir(parents=True, exist_ok=True)
                table = self.enter_context((self._path / name / "frames.csv").open("w"))
                table.write("frame,scan_stamp,photo_stamp\n")
                self._tables[name] = table
            self._tables[name].write(line)
            self._counts[name] += 1
