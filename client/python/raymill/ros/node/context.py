"""What all jobs share: the server, tf, and one subscription to each topic."""

import contextlib
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from raymill.client import Client
from raymill.ros import stereo
from raymill.ros.errors import DataError, NoLink, NoPose
from raymill.ros.headers import SECOND, stamp_of
from raymill.ros.messages import Camera, Cloud, camera_of, is_rectified
from raymill.ros.node.frames import Frames
from raymill.ros.node.inbox import Inbox
from raymill.ros.node.log import Log
from raymill.ros.node.ports import Ports
from raymill.ros.node.settings import Settings
from raymill.ros.pairing import Match
from raymill.ros.poses import OPTICAL_FROM_BODY, inverse, is_body_frame
from raymill.ros.rigs import is_body_name
from raymill.ros.sweeps import twist_of

CLOUD, IMAGE, INFO = (f"sensor_msgs/{name}" for name in ("PointCloud2", "Image", "CameraInfo"))
COMPRESSED, TF = "sensor_msgs/CompressedImage", "tf2_msgs/TFMessage"


class Context:
    """`identity` is a name for the server's resources that no other running node has."""

    def __init__(self, settings: Settings, ports: Ports, log: Log, client: Client, identity: str):
        self.settings, self.ports, self.log = settings, ports, log
        self.client, self.identity = client, identity
        self.frames = Frames()
        self._changed = threading.Condition()
        self._takers: dict[str, list[Callable[[Any], None]]] = {}
        self._infos: dict[str, Any] = {}
        self._unlatched: set[str] = set()  # cameras
        self._has_body_axes: dict[str, bool] = {}
        ports.subscribe("/tf", TF, self._add_transforms)
        ports.subscribe("/tf_static", TF, lambda message: self._add_transforms(message, True), True)

    def _add_transforms(self, message: Any, static: bool = False) -> None:
        self.frames.add(message, static)
        with self._changed:
            self._changed.notify_all()

    def _listen(self, topic: str, kind: str, take: Callable[[Any], None]) -> None:
        """Jobs share a subscription, so that a scan is deserialised once."""
        name = self.ports.resolve(topic)
        if name not in self._takers:
            takers = self._takers[name] = []

            def hand_out(message: Any) -> None:
                for each in takers:
                    each(message)

            is_file = kind == IMAGE and name.endswith(("/compressed", "/compressedDepth"))
            self.ports.subscribe(topic, COMPRESSED if is_file else kind, hand_out)
        self._takers[name].append(take)

    def _watch(self, camera: str) -> None:
        self._listen(f"{camera}/camera_info", INFO, partial(self._infos.__setitem__, camera))
        self._unlatched.add(camera)

    def seek_latched_infos(self) -> None:
        """Some drivers publish CameraInfo only once, which sensor QoS would miss."""
        for camera in self._unlatched - set(self._infos):
            if self.ports.is_latched(topic := f"{camera}/camera_info"):
                self._unlatched.remove(camera)
                self.ports.subscribe(topic, INFO, partial(self._infos.__setitem__, camera), True)

    def inbox(
        self, topic: str, cameras: tuple[str, ...], can_place: Callable[[Any], bool]
    ) -> Inbox:
        """For `points` or a camera's image, with the photos of `cameras`."""
        settings = self.settings
        inbox = Inbox(cameras, can_place, self._changed, settings.max_offset, settings.max_wait)
        self._listen(topic, kind_of(topic), inbox.add)
        if kind_of(topic) == IMAGE:
            self._watch(topic.removesuffix("/image"))
        for camera in cameras:
            self._watch(camera)
            self._listen(f"{camera}/image", IMAGE, partial(inbox.add_photo, camera))
        return inbox

    def wait_for(self, condition: Callable[[], bool]) -> None:
        """Until tf makes it true, or for max_wait."""
        with self._changed:
            self._changed.wait_for(condition, self.settings.max_wait)

    def advice(self, topic: str) -> str:
        """For a topic that is silent."""
        kinds = (IMAGE, COMPRESSED) if kind_of(topic) == IMAGE else (kind_of(topic),)
        others = [name for kind in kinds for name in self.ports.published(kind)]
        if self.ports.resolve(topic) in others:
            unfit = "its publisher is silent, or best effort while reliable is true"
            return unfit if self.settings.reliable else "its publisher is silent"
        among = f", such as {' or '.join(others[:6])}" if others else ""
        return f"name its topic with -r {topic}:=TOPIC{among}"

    def info(self, camera: str) -> Any:
        """The camera's newest CameraInfo, or None."""
        return self._infos.get(camera)

    def camera(self, name: str, lidar: str = "", stamp: int = 0) -> Camera:
        """A depth or colour camera, or one that looks at the points of the frame `lidar`."""
        topic = f"{name}/camera_info"
        if (info := self.info(name)) is None:
            raise DataError(f"no CameraInfo on {self.ports.resolve(topic)}; {self.advice(topic)}")
        rectified = self.settings.rectified == "true"
        if self.settings.rectified == "auto":
            rectified = is_rectified(self.ports.resolve(f"{name}/image"))
        camera = camera_of(info, rectified)
        camera.camera_from_frame = stereo.camera_from_frame(
            info,
            [*self._infos.values()],
            rectified,
            self.settings.stereo_frame,
            lambda: self.frames.places_around(camera.frame, stamp_of(info)),
            lambda offset: self.log.warning(
                f"{self.ports.resolve(topic)} puts the rectified camera {offset} from the frame "
                f"{camera.frame}; set stereo_frame to own if that frame is the rectified camera's, "
                "or else to shared"
            ),
        )
        if self._is_body(camera.frame, lidar, stamp):
            camera.camera_from_frame = camera.camera_from_frame @ OPTICAL_FROM_BODY
        return camera

    def _is_body(self, frame: str, lidar: str, stamp: int) -> bool:
        """Whether a camera's frame has x forward. That is guessed once, as the camera may turn."""
        if self.settings.camera_axes != "auto":
            return self.settings.camera_axes == "body"
        if frame not in self._has_body_axes:
            is_body = is_body_name(frame)
            if lidar:
                is_upright = "optical" not in lidar and lidar != frame
                is_body = is_upright and is_body_frame(frame, self.lookup(frame, lidar, stamp))
            if is_body:
                self.log.warning(
                    f"the frame {frame} seems to have z up, so its camera is taken to look along "
                    "its x; see camera_axes"
                )
            self._has_body_axes[frame] = is_body
        return self._has_body_axes[frame]

    def photo(self, inbox: Inbox, match: Match, camera: str) -> Any:
        """The frame's partner, or None. It warns if the camera runs and has none."""
        if camera in match.partners:
            return match.partners[camera].item
        if (newest := inbox.newest_photo(camera)) is not None:
            self.log.warning(
                f"a frame has no photo on {self.ports.resolve(camera + '/image')} within max_offset"
                f", {self.settings.max_offset:g} s; the newest is "
                f"{(newest - stamp_of(match.item)) / SECOND:+.3f} s from it"
            )
        return None

    def lookup(self, target: str, source: str, stamp: int, setting: str = "") -> np.ndarray:
        """target_from_source. An error names the cure; `setting` is the one that gave `target`."""
        try:
            return self.frames.lookup(target, source, stamp)
        except NoLink as error:
            cure = f"publish it, or set {setting}" if setting else "publish it on /tf_static"
            raise NoLink(f"{error}; {cure}") from None
        except NoPose as error:
            cure = "raise max_wait if tf is only late, or put the sensor and tf on one clock"
            raise NoPose(f"{error}; {cure}") from None

    def camera_from(self, camera: Camera, source: str, stamp: int, setting: str = "") -> np.ndarray:
        """To the optical axes of the camera's image."""
        return camera.camera_from_frame @ inverse(self.lookup(source, camera.frame, stamp, setting))

    def twist(self, cloud: Cloud, world: str) -> np.ndarray | None:
        """The lidar's velocity while it took points that have times. tf seldom reaches the end of
        a scan that has just come, and then the velocity before the scan's stamp serves."""
        if not cloud.is_timed:
            return None
        first, last = float(cloud.points[:, 4].min()), float(cloud.points[:, 4].max())
        for span in (first, last), (first - last, 0):
            with contextlib.suppress(NoPose):
                stamps = [cloud.stamp + round(time * SECOND) for time in span]
                start, end = (self.lookup(world, cloud.frame, stamp) for stamp in stamps)
                return twist_of(inverse(start) @ end, last - first)
        self.log.warning("tf does not span a scan, so its points are not corrected for motion")
        return None


def kind_of(topic: str) -> str:
    return {"points": CLOUD, "image": IMAGE, "camera_info": INFO}[topic.rpartition("/")[2]]
