"""A bag's cameras: which image topics there are, their CameraInfo, and where they are mounted."""

import io
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

import raymill
from raymill.ros import stereo
from raymill.ros.errors import BadMessage, DataError
from raymill.ros.headers import frame_of
from raymill.ros.messages import camera_of, depth_of, is_depth, is_rectified, photo_of
from raymill.ros.poses import OPTICAL_FROM_BODY, inverse, is_body_frame
from raymill.ros.rigs import is_body_name
from raymill.ros.tasks import realsense
from raymill.ros.tasks.session import Session

IMAGES = ("sensor_msgs/Image", "sensor_msgs/CompressedImage")
INFO = "sensor_msgs/CameraInfo"
_TRANSPORT = re.compile("/compressed(Depth)?$")
_OWN_FLAGS = ("camera_info", "calibration", "intrinsics", "camera_from_lidar", "lidar_from_camera")


@dataclass
class Camera:
    name: str
    topic: str | None  # of its images; None if the bag has only its CameraInfo
    frame: str
    params: dict[str, Any]  # a request's `camera`, without an extrinsic
    camera_from_frame: np.ndarray
    given: np.ndarray | None = None  # camera_from_lidar, in place of tf's


def _name_of(topic: str) -> str:
    """front for /front/image_raw/compressed."""
    words = re.findall("[A-Za-z0-9]+", _TRANSPORT.sub("", topic))
    plain = [word for word in words if word not in ("image", "raw", "info")]
    if topic.endswith("/camera_info"):
        plain = plain[:-1]
    return "_".join(plain or words or ["camera"])[-56:].lstrip("_")


def _size_of(image: Any, topic: str) -> tuple[int, int] | None:
    """None if it cannot be decoded, which does not matter to a depth image of a scan."""
    if hasattr(image, "width"):
        return int(image.width), int(image.height)
    try:
        content = depth_of(image) if is_depth(image, topic) else photo_of(image)
        if isinstance(content, bytes):
            return Image.open(io.BytesIO(content)).size
    except (BadMessage, OSError):
        return None
    return content.shape[1], content.shape[0]


def _shared_words(first: str, second: str) -> int:
    pairs = list(zip(first.split("/"), second.split("/"), strict=False))
    return next((at for at, (a, b) in enumerate(pairs) if a != b), len(pairs))


class Cameras:
    def __init__(self, session: Session):
        self._session, self._options, self._topics = session, session.options, session.topics
        self._infos = session.bag.of_type(INFO)
        self._images = session.bag.of_type(*IMAGES)

    def _images_of(self, depth: bool) -> list[str]:
        return [name for name in self._images if is_depth(self._topics.first(name), name) == depth]

    def _distinct(self, topics: list[str]) -> list[str]:
        """One of each set of copies, as `rosbag record -a` makes them: the raw one, or else
        compressedDepth. A depth image that is only compressed is usually a JPEG, or empty."""
        best: dict[str, str] = {}
        for name in sorted(topics, key=lambda name: name.endswith("/compressed")):
            raw = _TRANSPORT.sub("", name)
            best.setdefault(raw, raw if raw in topics else name)
        return sorted(best.values())

    def _given(self, flag: str, topic: str, plain: bool = True) -> list[Any]:
        names = {topic, topic[1:], _name_of(topic), *([""] if plain else [])}
        return [value for name, value in getattr(self._options, flag) if name in names]

    def _check_names(self, topics: list[str]) -> None:
        known = {each for topic in topics for each in (topic, topic[1:], _name_of(topic))}
        for flag in _OWN_FLAGS:
            for name, _ in getattr(self._options, flag):
                if name not in known and (name or len(topics) > 1):
                    raise DataError(
                        f"--{flag.replace('_', '-')} must start with CAMERA=, where CAMERA is "
                        f"{' or '.join(topics)}; or choose one with --camera"
                    )

    def _info_of(self, topic: str) -> str | None:
        """By its name, as image_transport finds it; else by its frame; else the only one."""
        if topic in self._infos:
            return topic
        folder = _TRANSPORT.sub("", topic).rpartition("/")[0]
        if stream := realsense.stream_of(topic):
            folder = f"/{stream}/info"
        beside = [name for name in self._infos if name.rpartition("/")[0] == folder]
        frame = frame_of(self._topics.first(topic))
        framed = [name for name in self._infos if frame == frame_of(self._topics.first(name)) != ""]
        nearest = max((_shared_words(topic, name) for name in framed), default=0)
        framed = [name for name in framed if _shared_words(topic, name) == nearest]
        only = self._infos if len(self._distinct(self._images)) == 1 else []
        return next((found[0] for found in (beside, framed, only) if len(found) == 1), None)

    def depth_topics(self) -> list[str]:
        """Those that have a CameraInfo, if any has: a lidar's range image has none."""
        topics = self._distinct(self._images_of(depth=True))
        return [topic for topic in topics if self._info_of(topic)] or topics

    def depth_topic(self, given: str | None) -> str:
        among = self._images if given else self.depth_topics()
        return self._topics.choose(given, "--depth", among, "depth topics")

    def photo_topics(self, blind: bool = False) -> list[str]:
        """Those that --camera names, or else all that have a camera. If `blind`, a CameraInfo
        without images will do."""
        if self._options.camera:
            among = self._images + (self._infos if blind else [])
            named = (self._topics.named(name, "--camera", among) for name in self._options.camera)
            return list(dict.fromkeys(named))
        photos = self._images_of(depth=False)
        topics = self._distinct([name for name in photos if not name.endswith("/compressedDepth")])
        known = [
            topic
            for topic in topics
            if self._info_of(topic) or any(self._given(flag, topic, False) for flag in _OWN_FLAGS)
        ]
        if known and (others := [topic for topic in topics if topic not in known]):
            self._session.report.note(f"without a CameraInfo, so not used: {', '.join(others)}")
        return known or topics or (self._infos if blind else [])

    def is_known(self, topic: str, plain: bool = True) -> bool:
        """Whether its intrinsics are."""
        return bool(
            self._info_of(topic) or any(self._given(flag, topic, plain) for flag in _OWN_FLAGS[:3])
        )

    def color_topic(self, plain: bool) -> str | None:
        """The camera that colours a mesh, if the bag has one."""
        topics = self.photo_topics()
        if not self._options.camera:
            if topics and not any(self.is_known(topic, plain) for topic in topics):
                self._session.report.warn(
                    f"{topics[0]} has no CameraInfo, so the mesh gets no colour; "
                    f"give --calibration {topics[0]}=FILE, or --no-color"
                )
                return None
            topics = [topic for topic in topics if self._has_color(topic)] or topics
        flag = "--camera, or give --no-color"
        return self._topics.choose(None, flag, topics, "cameras") if topics else None

    def _has_color(self, topic: str) -> bool:
        image = self._topics.first(topic)
        form = (image.format if hasattr(image, "format") else image.encoding).lower()
        return not form.startswith(("mono", "8uc1", "16uc1"))

    def _from_info(self, camera: Camera, topic: str, info: str) -> None:
        message, rectified = self._topics.first(info), self._options.rectified
        is_flat = is_rectified(topic) if rectified is None else rectified
        try:
            found = camera_of(message, is_flat)
        except BadMessage as error:
            raise DataError(f"{info}: {error}; give --calibration FILE") from error
        camera.params = found.params
        if self._session.frames.knows(found.frame) or not camera.frame:
            camera.frame = found.frame
        if camera.given is None:
            camera.camera_from_frame = stereo.camera_from_frame(
                message,
                map(self._topics.first, self._infos),
                is_flat,
                self._options.stereo_frame,
                lambda: self._session.frames.places_around(camera.frame),
                lambda offset: self._session.report.warn(
                    f"{info} puts the rectified camera {offset} from the frame {camera.frame}; "
                    "if that frame is the rectified camera's, give --stereo-frame own"
                ),
            )
        # Converters of data sets, such as KITTI's, call rectified images raw.
        size = np.array([found.params["width"], found.params["height"]])
        raw, flat = (
            np.hypot(*(np.take(each.params["K"], [2, 5]) - size / 2))
            for each in (found, camera_of(message, True))
        )
        if rectified is None and raw > max(0.05 * size[0], 2 * flat):
            self._session.report.warn(
                f"the P of {info} suits its images' size better than its K does; "
                f"if {topic} is rectified, give --rectified"
            )

    def _fit_size(self, camera: Camera, size: tuple[int, int]) -> None:
        known = camera.params.get("width", 0), camera.params.get("height", 0)
        camera.params |= {"width": size[0], "height": size[1]}
        if known == size or not all(known):
            return
        sizes = f"{camera.topic} is {size[0]} x {size[1]}, but its camera {known[0]} x {known[1]}"
        scale = np.divide(size, known)
        if abs(scale[0] / scale[1] - 1) > 0.01:
            raise DataError(f"{sizes}; give --calibration FILE or --camera-info TOPIC")
        self._session.report.warn(f"{sizes}, so the images are taken to be resized")
        matrix = np.reshape(camera.params["K"], (3, 3)).astype(float)
        matrix[:2] *= scale[:, None]
        matrix[:2, 2] += (scale - 1) / 2
        camera.params["K"] = matrix.ravel().tolist()

    def _from_files(self, camera: Camera, files: list[Any], size: dict[str, int]) -> None:
        """The server reads them. What they lack comes from the bag."""
        from_bag, extra = camera.params, dict[str, Any]()
        if self._options.rectified is not None:
            extra["rectified"] = self._options.rectified
        while True:
            try:
                with self._session.report.ignoring("the image is empty"):
                    answer = self._session.client.project(
                        np.zeros((0, 4), np.float32), files, camera=extra, format="json"
                    )
                break
            except raymill.InvalidRequest as error:
                if "no extrinsic" in error.detail and "camera_from_lidar" not in extra:
                    extra["camera_from_lidar"] = np.eye(4)
                elif "has no K" in error.detail and from_bag and "K" not in extra:
                    extra |= from_bag
                elif "no image size" in error.detail and size and "width" not in extra:
                    extra |= size
                else:
                    raise DataError(f"{files[0]}: {error}") from error
        camera.params = answer.summary["camera"]
        extrinsic = np.array(camera.params.pop("camera_from_lidar"))
        if "camera_from_lidar" not in extra:
            camera.given = extrinsic if camera.given is None else camera.given
        elif "K" not in extra and self._options.stereo_frame != "own":
            camera.camera_from_frame = extrinsic  # the identity, or a rectified camera's R and P

    def _camera(self, topic: str, plain: bool) -> Camera:
        """If `plain`, the options that name no camera are this one's."""
        first, is_blind = self._topics.first(topic), topic in self._infos
        frame = realsense.stream_of(topic) or frame_of(first)
        camera = Camera(_name_of(topic), None if is_blind else topic, frame, {}, np.eye(4))
        size = None if is_blind else _size_of(first, topic)
        given = {flag: self._given(flag, topic, plain) for flag in _OWN_FLAGS}
        for pose in given["camera_from_lidar"] + [inverse(m) for m in given["lidar_from_camera"]]:
            camera.given = pose
        info = self._info_of(topic)
        for name in given["camera_info"]:
            info = self._topics.named(name, "--camera-info", self._infos)
        if given["intrinsics"] and size:
            camera.params = {"K": given["intrinsics"][-1]}
        elif info:
            try:
                self._from_info(camera, topic, info)
            except DataError:
                if not given["calibration"]:
                    raise
        elif given["intrinsics"]:
            raise DataError(f"the size of {topic} cannot be read; give --calibration FILE")
        elif not given["calibration"]:
            others = f"--camera-info {' or '.join(self._infos)}, " if self._infos else ""
            raise DataError(
                f"{topic} has no CameraInfo; give {others}--calibration FILE or "
                "--intrinsics fx,fy,cx,cy"
            )
        if given["calibration"]:
            sides = dict(zip(("width", "height"), size or (), strict=False))
            self._from_files(camera, given["calibration"], sides)
        if size:
            self._fit_size(camera, size)
        return camera

    def _settle_axes(self, camera: Camera, seems_body: bool) -> None:
        axes = self._options.camera_axes
        if axes == "body" or (seems_body and not axes):
            camera.camera_from_frame = camera.camera_from_frame @ OPTICAL_FROM_BODY
        if seems_body and not axes:
            self._session.report.warn(
                f"the frame {camera.frame} seems to have z up, so {camera.name} is taken to look "
                "along its x; see --camera-axes"
            )

    def on_lidar(self, topics: list[str], lidar: str) -> list[Camera]:
        """The cameras of those topics, each with a way to a lidar topic's frame."""
        self._check_names(topics)
        frames, frame = self._session.frames, frame_of(self._topics.first(lidar))
        cameras = [self._camera(topic, True) for topic in topics]
        for number, camera in enumerate(cameras):
            if any(camera.name == other.name for other in cameras[:number]):
                camera.name += f"_{number}"
            if camera.given is not None:
                continue
            if not camera.frame or not frame:
                raise DataError(
                    f"{topics[number] if frame else lidar} names no frame; "
                    "give --camera-from-lidar POSE"
                )
            clock = self._topics.clock(lidar)
            frames.check_link(camera.frame, frame, clock, "--camera-from-lidar POSE or ")
            is_upright = "optical" not in frame and frame != camera.frame
            mounting = frames.first_mounting(camera.frame, frame)
            self._settle_axes(camera, is_upright and is_body_frame(camera.frame, mounting))
        return cameras

    def rgbd(self, depth: str, color: str | None) -> tuple[Camera, Camera | None]:
        """A depth camera, and its colour camera. Options that name no camera are the first's."""
        cameras = [self._camera(depth, True), *([self._camera(color, False)] if color else [])]
        for camera in cameras:
            self._settle_axes(camera, is_body_name(camera.frame))
        return cameras[0], cameras[1] if color else None


def camera_from(session: Session, camera: Camera, frame: str, stamp: int) -> np.ndarray:
    """From a lidar's frame, at one time. Raises NoPose."""
    if camera.given is not None:
        return camera.given
    return camera.camera_from_frame @ session.frames.mounting(camera.frame, frame, stamp)
