"""Lidar scans into cameras: depth images and overlays."""

from dataclasses import dataclass
from typing import Any

from raymill.ros.errors import DataError
from raymill.ros.headers import frame_of, stamp_of
from raymill.ros.messages import Cloud, cloud_of, photo_of
from raymill.ros.node import outgoing
from raymill.ros.node.context import IMAGE, INFO, Context
from raymill.ros.node.ports import Fields, Output
from raymill.ros.node.workers import Job
from raymill.ros.pairing import Match
from raymill.ros.poses import inverse


@dataclass
class _Camera:
    depth: Output
    info: Output
    overlay: Output
    is_faulty: bool = False  # then scans do not wait for it, which would delay the other cameras


@dataclass
class _Shot:
    """A camera's part in one request."""

    params: dict[str, Any]
    header: Fields
    photo: Any


class Projection(Job):
    """It stores nothing on the server, so a restart costs only the scans that come meanwhile."""

    name, topic = "project", "points"

    def __init__(self, context: Context):
        super().__init__(context)
        output = context.ports.output
        self._cameras = {
            name: _Camera(
                output(f"~/{name}/depth", IMAGE),
                output(f"~/{name}/camera_info", INFO),
                output(f"~/{name}/overlay", IMAGE),
            )
            for name in context.settings.cameras
        }
        self.inbox = context.inbox(self.topic, context.settings.cameras, self._can_place)

    def _wanted(self) -> dict[str, _Camera]:
        return {
            name: camera
            for name, camera in self._cameras.items()
            if camera.depth.is_wanted() or camera.overlay.is_wanted()
        }

    def _can_place(self, scan: Any) -> bool:
        context, lidar, stamp = self.context, frame_of(scan), stamp_of(scan)
        infos = [context.info(name) for name, each in self._wanted().items() if not each.is_faulty]
        if None in infos:
            return False
        frames = [frame_of(info) for info in infos]
        if infos and context.settings.odom_frame:
            frames.append(context.settings.odom_frame)
        return all(context.frames.is_settled(frame, lidar, stamp) for frame in frames)

    def _shot(self, name: str, cloud: Cloud, match: Match) -> _Shot:
        context, odom = self.context, self.context.settings.odom_frame
        camera, stamp = context.camera(name, cloud.frame, cloud.stamp), cloud.stamp
        photo = context.photo(self.inbox, match, name)
        camera_from_lidar = context.camera_from(camera, cloud.frame, stamp)
        if odom and photo is not None:
            then = context.lookup(odom, cloud.frame, stamp, "odom_frame")
            stamp = stamp_of(photo)
            self._await(odom, camera.frame, stamp)
            now = context.lookup(odom, camera.frame, stamp, "odom_frame")
            camera_from_lidar = camera.camera_from_frame @ inverse(now) @ then
        params = camera.params | {"camera_from_lidar": camera_from_lidar}
        return _Shot(params, outgoing.header(stamp, camera.frame), photo)

    def _await(self, target: str, source: str, stamp: int) -> None:
        """A photo may be a little newer than its scan, and than tf."""
        self.context.wait_for(lambda: self.context.frames.is_settled(target, source, stamp))

    def _shots(self, wanted: dict[str, _Camera], cloud: Cloud, match: Match) -> dict[str, _Shot]:
        """One camera's fault does not stop the others."""
        shots, faults = {}, []
        for name, camera in wanted.items():
            try:
                shots[name] = self._shot(name, cloud, match)
            except DataError as error:
                faults.append(error)
            camera.is_faulty = name not in shots
        if not shots:
            for camera in wanted.values():
                camera.is_faulty = False
            raise DataError("; ".join(dict.fromkeys(map(str, faults))))
        for fault in faults:
            self.context.log.error(f"{self.name}: {fault}")
        self.doubt = str(faults[0]) if faults else ""
        return shots

    def process(self, match: Match) -> bool:
        if not (wanted := self._wanted()):
            return False
        context, settings, cloud = self.context, self.context.settings, cloud_of(match.item)
        shots = self._shots(wanted, cloud, match)
        measured = [name for name in shots if wanted[name].depth.is_wanted()]
        drawn = [name for name in shots if wanted[name].overlay.is_wanted()]
        depth = "dense_depth" if settings.dense else "depth"
        if not (outputs := [depth] * bool(measured) + ["overlay"] * bool(drawn)):
            return False
        # A camera's name in ROS may have slashes, which one in a request may not.
        keys = {name: f"c{index}" for index, name in enumerate(shots)}
        photos = {}
        for name in drawn:
            if shots[name].photo is not None:
                photos[keys[name]] = photo_of(shots[name].photo)
            elif self.inbox.newest_photo(name) is None:
                topic = f"{name}/image"
                silent = f"no photo on {context.ports.resolve(topic)}, so overlays are on black"
                context.log.warning(f"{silent}; {context.advice(topic)}")
        params: dict[str, Any] = settings.group("project") | {"outputs": outputs}
        if settings.odom_frame and (twist := context.twist(cloud, settings.odom_frame)) is not None:
            params |= cloud.time_params | {"twist": twist, "photo_time": 0}
        cameras = {keys[name]: shot.params for name, shot in shots.items()}
        result = context.client.project(
            cloud.points, photo=photos or None, cameras=cameras, **params
        )

        for name in measured:
            header, pixels = shots[name].header, result[f"{keys[name]}/{depth}"]
            wanted[name].depth.publish(outgoing.depth_image(header, pixels))
        for name in drawn:
            header, pixels = shots[name].header, result[f"{keys[name]}/overlay"]
            wanted[name].overlay.publish(outgoing.color_image(header, pixels))
        for name, shot in shots.items():
            if wanted[name].info.is_wanted():
                wanted[name].info.publish({"header": shot.header}, like=context.info(name))
        return True
