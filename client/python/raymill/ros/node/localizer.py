"""The tracked camera's place in tf, by REP 105.

A frame may have one parent, and the camera's already has one. So the pose is published as the link
from the map to the top of the camera's tree: to odom if the robot has odometry, and else to
base_link or the camera's own root."""

import time

import numpy as np

from raymill.ros.errors import DataError
from raymill.ros.headers import SECOND
from raymill.ros.messages import Camera, StampedPose
from raymill.ros.node import outgoing
from raymill.ros.node.context import TF, Context
from raymill.ros.poses import OPTICAL_FROM_BODY, inverse, pose_from

# Without odom_frame, the top of the tree is a guess. tf gets this long after the first frame to
# show all of its links.
_SETTLING_SECONDS = 0.5


class Localizer:
    def __init__(self, context: Context):
        self._context = context
        self._map, self._odom = context.settings.map_frame, context.settings.odom_frame
        self._tf = context.ports.output("/tf", TF, "patches")
        self._pose = context.ports.output("~/pose", "geometry_msgs/PoseStamped")
        self._first_asked: float | None = None
        self._last: StampedPose | None = None

    def _top(self, camera_frame: str) -> str:
        return self._odom or self._context.frames.top(camera_frame)

    def _is_joined(self, top: str) -> bool:
        """Whether other nodes' transforms lead from there to the map."""
        return self._context.frames.top(top) == self._context.frames.top(self._map)

    def _base(self, camera_frame: str) -> str:
        """The frame that an empty scene's first pose is looked up in."""
        top = self._top(camera_frame)
        return self._map if self._is_joined(top) else top

    def can_place(self, camera_frame: str, stamp: int) -> bool:
        self._first_asked = self._first_asked or time.monotonic()
        if not self._odom and time.monotonic() - self._first_asked < _SETTLING_SECONDS:
            return False
        return self._context.frames.is_settled(self._base(camera_frame), camera_frame, stamp)

    def start(self, camera: Camera, stamp: int) -> np.ndarray:
        """map_from_camera for an empty scene's first frame. The map starts where the top frame is,
        and after a lost scene where the last link puts it."""
        context, base = self._context, self._base(camera.frame)
        base_from_camera = inverse(context.camera_from(camera, base, stamp, "odom_frame"))
        if self._last and self._last.child == base:
            return self._last.matrix @ base_from_camera
        if base != camera.frame and "optical" not in base:
            return base_from_camera
        context.log.info(
            f"fuse: tf has nothing above {base}, so {self._map} starts at the camera, which is "
            "taken to be level"
        )
        return inverse(OPTICAL_FROM_BODY)

    def _rival(self, top: str) -> str:
        """Why the link cannot be published, if another node's transforms forbid it."""
        if self._is_joined(top):
            return (
                f"tf already joins {self._map} to the camera, so the tracked pose is not published "
                "there; set track to false to use tf's poses, or choose another map_frame"
            )
        if self._context.frames.top(top) != top:
            return (
                f"{top} already has a parent in tf, so the tracked pose is not published there; "
                "leave odom_frame out, or set track to false"
            )
        return ""

    def publish(self, camera: Camera, stamp: int, map_from_camera: np.ndarray) -> None:
        """The pose goes out even if the link cannot."""
        context, top = self._context, self._top(camera.frame)
        map_from_frame = map_from_camera @ camera.camera_from_frame
        pose = outgoing.pose(pose_from(map_from_frame))
        self._pose.publish({"header": outgoing.header(stamp, self._map), "pose": pose})
        if rival := self._rival(top):
            raise DataError(rival)
        map_from_top = map_from_frame @ inverse(
            context.lookup(top, camera.frame, stamp, "odom_frame")
        )
        link = StampedPose(stamp, self._map, top, pose_from(map_from_top))
        ahead = round(context.settings.transform_tolerance * SECOND)
        if dated := context.frames.add_own(link, ahead):
            self._tf.publish(outgoing.transform(dated))
            if not self._last or self._last.child != top:
                context.log.info(
                    f"fuse: publishing the tracked pose as tf from {self._map} to {top}"
                )
            self._last = link
