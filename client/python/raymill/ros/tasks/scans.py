"""A lidar's scans, each with its pose and with what the cameras saw at about its time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from raymill.ros.errors import BadMessage, DataError, NoPose
from raymill.ros.headers import SECOND, frame_of
from raymill.ros.messages import Cloud, cloud_of
from raymill.ros.poses import inverse
from raymill.ros.tasks.cameras import Camera, camera_from
from raymill.ros.tasks.frames import NO_POSE, Trajectory
from raymill.ros.tasks.session import Session
from raymill.ros.tasks.topics import Frame

NOT_VALID = "they are not valid"


@dataclass
class View:
    camera: Camera
    image: Any  # the message, or None
    stamp: int  # the image's own
    delay: float  # seconds from the scan to the image, as far as they count
    mounting: np.ndarray  # camera_from_lidar
    motion: np.ndarray  # the lidar's pose after the delay, in its frame at the scan's stamp

    @property
    def camera_from_scan(self) -> np.ndarray:
        return self.mounting @ inverse(self.motion)


@dataclass
class Scan:
    number: int
    cloud: Cloud
    pose: np.ndarray | None = None  # world_from_lidar
    twist: np.ndarray | None = None  # while its points were taken, if they have times
    views: list[View] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        return self.cloud.stamp / SECOND


class Scans:
    def __init__(self, session: Session):
        self._session, self._topics = session, session.topics
        self.topic = session.topics.lidar()
        self.frame = frame_of(session.topics.first(self.topic))
        self.trajectory: Trajectory | None = None
        self._missed: Counter[str] = Counter()

    def _view(self, frame: Frame, camera: Camera) -> View | None:
        image, stamp = None, frame.stamp
        if camera.topic:
            if camera.topic not in frame.photos:
                return None
            image, stamp = frame.photos[camera.topic].item, frame.photos[camera.topic].stamp
        delay = 0 if self._session.options.synchronized else stamp - frame.stamp
        mounting = camera_from(self._session, camera, self.frame, frame.stamp + delay)
        motion = np.eye(4)
        if self.trajectory and delay:
            motion = self.trajectory.motion(frame.stamp, delay / SECOND)
        return View(camera, image, stamp, delay / SECOND, mounting, motion)

    def _scan(self, frame: Frame, cameras: Sequence[Camera]) -> Scan:
        if frame_of(frame.message) != self.frame:
            raise BadMessage(f"their frame is {frame_of(frame.message)}, not {self.frame}")
        options = self._session.options
        scan = Scan(
            frame.number, cloud_of(frame.message, options.intensity_field, options.time_field)
        )
        scan.cloud.stamp = frame.stamp
        if not len(scan.cloud.points):
            raise BadMessage("a cloud has no points")
        if self.trajectory:
            scan.pose = self.trajectory.at(frame.stamp)
            if scan.cloud.has_unusable_times:
                self._session.report.warn(
                    f"the times of the points of {self.topic} fit no scan, so the motion during "
                    "a scan is not corrected; see --time-field"
                )
            if scan.cloud.is_timed:
                times = scan.cloud.points[:, 4]
                span = float(times.min()), float(times.max())
                scan.twist = self.trajectory.twist(frame.stamp, *span)
        scan.views = [view for camera in cameras if (view := self._view(frame, camera))]
        return scan

    def read(
        self, cameras: Sequence[Camera], stage: str, most: int | None, needs_view: bool = False
    ) -> Iterator[Scan]:
        """A scan has a view for each camera that has an image near enough."""
        others = [camera.topic for camera in cameras if camera.topic]
        for frame in self._topics.frames(self.topic, others, stage, most):
            try:
                scan = self._scan(frame, cameras)
            except NoPose as error:
                self._topics.leave_out(NO_POSE, error)
            except BadMessage as error:
                self._topics.leave_out(NOT_VALID, error)
            else:
                if needs_view and not scan.views:
                    self._topics.leave_out(self._topics.no_photo(others[0]))
                    continue
                self._missed.update(topic for topic in others if topic not in frame.photos)
                yield scan

    def warn_of_photos(self) -> None:
        for topic, count in self._missed.items():
            self._session.report.warn(f"for {count} scans, {self._topics.no_photo(topic)}")

    def conclude(self, needs_view: bool = False) -> int:
        """The number of scans that were used."""
        used = self._topics.conclude("scans")
        for topic, count in self._missed.items():
            if needs_view and count == used:
                raise DataError(f"no scan has a photo: {self._topics.no_photo(topic)}")
        self.warn_of_photos()
        return used
