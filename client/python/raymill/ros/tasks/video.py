"""The cameras' overlays, side by side, as an H.264 video that keeps the recording's pace."""

import math
from contextlib import ExitStack
from fractions import Fraction
from typing import Any

import numpy as np

from raymill.ros.tasks.cameras import Camera
from raymill.ros.tasks.image_folder import Pictures
from raymill.ros.tasks.session import Session, whole_file

VIDEO_ENDINGS = ("mp4", "mkv")
_TICK = Fraction(1, 1000)  # seconds


class Video(ExitStack):
    def __init__(self, session: Session, cameras: list[Camera]):
        super().__init__()
        self._path = session.options.output
        width, height = (max(each.params[key] for each in cameras) for key in ("width", "height"))
        columns = round(math.sqrt(16 / 9 * len(cameras) * height / width))  # to fill a screen
        columns = min(max(columns, 1), len(cameras))
        self._corners = {
            camera.name: (index // columns * height, index % columns * width)
            for index, camera in enumerate(cameras)
        }
        sides = math.ceil(len(cameras) / columns) * height, columns * width
        self._canvas = np.zeros(
            (*(side + side % 2 for side in sides), 3), np.uint8
        )  # as 4:2:0 needs
        self._stream: Any = None
        self._start, self._ticks = 0, -1

    def _open(self) -> None:
        import av

        partial = self.enter_context(whole_file(self._path))
        self._file = self.enter_context(av.open(str(partial), "w"))
        # The points are a pixel or two wide, and the usual quality smears them.
        self._stream = self._file.add_stream("h264", options={"crf": "18", "preset": "veryfast"})
        self._stream.height, self._stream.width = self._canvas.shape[:2]
        self._stream.pix_fmt = "yuv420p"
        self._stream.time_base = self._stream.codec_context.time_base = _TICK
        self.callback(lambda: self._file.mux(self._stream.encode()))

    def prepare(self, made: list[Pictures]) -> list[Pictures]:
        return made

    def add(self, made: list[Pictures]) -> None:
        """A camera that has no image for a scan keeps its last."""
        import av

        for each in made:
            (top, left), overlay = self._corners[each.view.camera.name], each.arrays["overlay"]
            self._canvas[top : top + overlay.shape[0], left : left + overlay.shape[1]] = overlay
        if not made:
            return
        if self._stream is None:
            self._open()
            self._start = made[0].scan.cloud.stamp
        self._ticks = max(round((made[0].scan.cloud.stamp - self._start) / 1e6), self._ticks + 1)
        frame = av.VideoFrame.from_ndarray(self._canvas, "rgb24")
        frame.pts, frame.time_base = self._ticks, _TICK
        self._file.mux(self._stream.encode(frame))
