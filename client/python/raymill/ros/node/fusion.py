"""Depth images or lidar scans into a scene."""

from abc import abstractmethod
from typing import Any

import numpy as np

from raymill import errors
from raymill.ros.errors import DataError
from raymill.ros.headers import SECOND, frame_of, stamp_of
from raymill.ros.messages import DEPTH_SCALE, Camera, cloud_of, depth_of, photo_of
from raymill.ros.node.context import Context
from raymill.ros.node.localizer import Localizer
from raymill.ros.node.stored import Stored
from raymill.ros.node.workers import Job
from raymill.ros.pairing import Match
from raymill.ros.poses import inverse
from raymill.ros.rigs import color_params
from raymill.ros.sweeps import OWN_BODY

# Coarser than the server's own, since every triangle is published again and again.
_DEPTH_SCENE = {"voxel_size": 0.05, "depth_scale": DEPTH_SCALE}
_LIDAR_SCENE = {"voxel_size": 0.2, "min_depth": OWN_BODY, "max_depth": 40, "lidar": {}}


class Fusion(Job):
    name = "fuse"

    def __init__(self, context: Context):
        super().__init__(context)
        name = context.settings.scene_name
        self.scene = context.client.scene(name or context.identity)
        self.stored = Stored(self.scene, bool(name), context.log)
        self.inbox = context.inbox(self.topic, ("color",), self._can_place)
        self._is_empty = True

    @abstractmethod
    def _can_place(self, message: Any) -> bool: ...

    @abstractmethod
    def _fuse(self, match: Match) -> None: ...

    def close(self) -> None:
        self.stored.close()

    def _open(self, defaults: dict[str, Any]) -> None:
        if not self.stored.is_open:
            params = defaults | self.context.settings.group("scene")
            params["replace"] = True
            description = self.stored.open(lambda: self.scene.put(**params))
            self._is_empty = description["frames"] == description["lost_frames"]

    def _color(self, match: Match, source: str) -> tuple[Any, Camera, np.ndarray] | None:
        """The photo, its camera and camera_from_source. A frame is worth fusing without them."""
        context = self.context
        if (photo := context.photo(self.inbox, match, "color")) is None:
            return None
        try:
            camera = context.camera("color", source if self.topic == "points" else "", match.stamp)
            return photo_of(photo), camera, context.camera_from(camera, source, match.stamp)
        except DataError as error:
            context.log.warning(f"fuse: frames are fused without colour: {error}")
            return None

    def process(self, match: Match) -> bool:
        try:
            self._fuse(match)
        except errors.NotFound:
            self.stored.note_loss()
            self._fuse(match)
        return True


class DepthFusion(Fusion):
    topic = "depth/image"

    def __init__(self, context: Context):
        self._localizer = Localizer(context) if context.settings.track else None
        self._is_lost = False  # as far as the log says
        super().__init__(context)

    def _can_place(self, message: Any) -> bool:
        context = self.context
        if (info := context.info("depth")) is None:
            return False
        frame, stamp = frame_of(info), stamp_of(message)
        if self._localizer:
            return self._localizer.can_place(frame, stamp)
        return context.frames.is_settled(context.settings.map_frame, frame, stamp)

    def _fuse(self, match: Match) -> None:
        context, stamp, localizer = self.context, match.stamp, self._localizer
        depth, camera = depth_of(match.item), context.camera("depth")
        self._open(_DEPTH_SCENE | {"camera": camera.params})
        params: dict[str, Any] = {"camera": camera.params, "timestamps": stamp / SECOND}
        if not localizer:
            world = context.settings.map_frame
            params["camera_from_world"] = context.camera_from(camera, world, stamp, "map_frame")
        elif self._is_empty:
            params |= {"world_from_camera": localizer.start(camera, stamp), "track": True}
        photo = None
        if color := self._color(match, camera.frame):
            photo, lens, color_from_frame = color
            color_from_depth = color_from_frame @ inverse(camera.camera_from_frame)
            params |= color_params(camera.params, lens.params, color_from_depth)

        (answer,) = self.scene.add_frames(depth, photo, **params).summary["frames"]
        self.stored.note_change(stamp)
        if answer["status"] == "lost":
            self.doubt = (
                f"tracking is lost, so no pose is published: {'; '.join(answer['reasons'])}"
            )
            self._is_lost |= context.log.warning(f"fuse: {self.doubt}")
            return
        self._is_empty, self.doubt = False, ""
        if self._is_lost:
            self._is_lost = False
            context.log.all_clear("fuse: tracking has resumed")
        # The frame that starts a scene is "given", and says nothing of where the camera is.
        if localizer and answer["status"] == "tracked":
            try:
                localizer.publish(camera, stamp, np.array(answer["world_from_camera"]))
            except DataError as error:
                self.doubt = str(error)
                context.log.error(f"fuse: {error}")


class LidarFusion(Fusion):
    topic = "points"

    def _can_place(self, message: Any) -> bool:
        world = self.context.settings.map_frame
        return self.context.frames.is_settled(world, frame_of(message), stamp_of(message))

    def _fuse(self, match: Match) -> None:
        context, cloud, world = self.context, cloud_of(match.item), self.context.settings.map_frame
        params: dict[str, Any] = {"timestamps": cloud.stamp / SECOND}
        params["world_from_lidar"] = context.lookup(world, cloud.frame, cloud.stamp, "map_frame")
        if (twist := context.twist(cloud, world)) is not None:
            params |= cloud.time_params | {"twist": twist}
        photo = None
        if color := self._color(match, cloud.frame):
            photo, lens, camera_from_lidar = color
            params["color_camera"] = lens.params | {"camera_from_lidar": camera_from_lidar}
        self._open(_LIDAR_SCENE)
        self.scene.add_scans(cloud.points, photo, **params)
        self.stored.note_change(cloud.stamp)
