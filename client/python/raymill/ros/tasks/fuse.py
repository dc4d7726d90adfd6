"""Fuse a depth camera's frames, or a lidar's scans, into a mesh.

Depth frames are tracked unless --poses is given. Scans always take the bag's poses. -o takes .ply,
.glb, .safetensors, or .png for the last view.

  raymill-ros fuse room.bag -o mesh.ply --trajectory path.txt
  raymill-ros fuse drive.mcap --lidar /points --voxel-size 0.2 -o street.ply
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import raymill
from raymill.ros.errors import BadMessage, DataError, NoPose
from raymill.ros.headers import SECOND
from raymill.ros.messages import depth_of, photo_of
from raymill.ros.poses import inverse
from raymill.ros.rigs import color_params
from raymill.ros.tasks import realsense
from raymill.ros.tasks.cameras import Camera, Cameras
from raymill.ros.tasks.frames import NO_POSE
from raymill.ros.tasks.options import (
    Parser,
    UsageError,
    add_cameras,
    add_resource,
    add_setting,
    number,
)
from raymill.ros.tasks.pipeline import batches, in_order
from raymill.ros.tasks.scans import NOT_VALID, Scans
from raymill.ros.tasks.session import Session, check_writable, format_of, save
from raymill.ros.tasks.topics import CLOUD

Scene = raymill.Scene[raymill.Result]
_BATCH_FRAMES, _BATCH_SCANS = 12, 8
_WORLDS = ["map", "odom"]
_HALF_SWEEP = 0.1  # seconds on each side of a scan's stamp, in which its points lie


def add_options(parser: Parser) -> None:
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, metavar="FILE", help="where the mesh goes")
    add("--trajectory", type=Path, metavar="FILE", help="also the path, as TUM text or .json")
    add("--depth", metavar="TOPIC", help="the depth images, where there is a choice")
    add("--poses", action="store_true", help="use the bag's poses instead of tracking")
    add("--frames", type=number(1, int), metavar="COUNT", help="only the first so many")
    add("--no-color", action="store_true", help="leave the colour pictures out")
    add_setting(parser, "--depth-scale", "UNITS", "a metre, in 16-bit depth (1000)", "creation")
    add_setting(parser, "--voxel-size", "METRES", "the resolution (0.01; scans 0.1)", "creation")
    add_setting(parser, "--max-depth", "METRES", "ignore what is farther (4; scans 40)", "creation")
    add_setting(parser, "--min-weight", "FRAMES", "drop surface that fewer readings made (0)")
    add_setting(parser, "--min-area", "M2", "drop smaller pieces of the mesh (0)")
    add_resource(parser, "scene")
    add_cameras(parser)


@dataclass
class _Reading:
    """A depth frame or a scan."""

    seconds: float
    content: Any
    photo: Any = None
    params: dict[str, Any] = field(default_factory=dict)  # that a whole request must share
    path: list[tuple[float, np.ndarray]] = field(default_factory=list)  # poses, with their times

    def kind(self) -> object:
        return self.photo is None, self.params


def _photo(session: Session, topic: str | None, image: Any) -> Any:
    try:
        return photo_of(image)
    except BadMessage as error:
        session.report.warn(f"{topic}: {error}, so frames get no colour")
        return None


def _color_camera(session: Session, depth: Camera, color: Camera, stamp: int) -> dict[str, Any]:
    between = np.eye(4)
    if color.frame != depth.frame:
        between = session.frames.mounting(color.frame, depth.frame, stamp)
    color_from_depth = color.camera_from_frame @ between @ inverse(depth.camera_from_frame)
    return color_params(depth.params, color.params, color_from_depth)


def _depth_frames(session: Session, scene: Scene, finder: Cameras) -> Iterator[_Reading]:
    options, topics = session.options, session.topics
    topic = finder.depth_topic(options.depth)
    colors = None if options.no_color else finder.color_topic(plain=False)
    depth, color = finder.rgbd(topic, colors)
    if color and color.frame != depth.frame:
        session.frames.check_link(color.frame, depth.frame, topics.clock(topic), "--no-color or ")
    trajectory = None
    if options.poses or options.odometry or options.world_frame:
        if not (trajectory := session.frames.trajectory(topic, depth.frame, _WORLDS)):
            root = session.frames.root(depth.frame)
            raise DataError(
                f"neither tf nor odometry moves {depth.frame}, whose root is {root}; give "
                "--odometry TOPIC or --transform PARENT,CHILD=POSE, or leave out --poses"
            )
    frames = topics.frames(topic, [colors] if colors else [], "fusing", options.frames)
    poses = f"poses in {trajectory.world}, from {trajectory.source}" if trajectory else "tracked"
    session.report.note(f"{topic}, coloured from {colors or 'no camera'}; {poses}")
    scale = realsense.depth_scale(session.bag, topic)
    session.create(scene, camera=depth.params, depth_scale=scale, durable=bool(options.name))

    plain = 0
    for frame in frames:
        try:
            reading = _Reading(frame.stamp / SECOND, depth_of(frame.message))
            if trajectory:
                pose = trajectory.at(frame.stamp) @ inverse(depth.camera_from_frame)
                reading.path = [(reading.seconds, pose)]
            if color and colors in frame.photos:
                reading.photo = _photo(session, colors, frame.photos[colors].item)
                if reading.photo is not None:
                    reading.params = _color_camera(session, depth, color, frame.stamp)
        except NoPose as error:
            topics.leave_out(NO_POSE, error)
        except BadMessage as error:
            topics.leave_out(NOT_VALID, error)
        else:
            plain += colors not in frame.photos
            yield reading
    if colors and plain:
        session.report.warn(f"for {plain} depth frames, {topics.no_photo(colors)}")


def _lidar_scans(session: Session, scene: Scene, finder: Cameras) -> Iterator[_Reading]:
    options, scans = session.options, Scans(session)
    colors = None if options.no_color else finder.color_topic(plain=True)
    cameras = finder.on_lidar([colors] if colors else [], scans.topic)
    session.report.note(f"{scans.topic}, coloured from {colors or 'no camera'}")
    scans.trajectory = path = session.frames.needed_trajectory(scans.topic, scans.frame, _WORLDS)
    defaults = {"lidar": {}, "voxel_size": 0.1, "min_depth": 0.5, "max_depth": 40}
    session.create(scene, durable=bool(options.name), **defaults)

    for scan in scans.read(cameras, "fusing", options.frames):
        reading = _Reading(scan.seconds, scan.cloud.points, params=scan.cloud.time_params)
        for step in (-_HALF_SWEEP, 0, _HALF_SWEEP):
            pose = scan.pose @ path.motion(scan.cloud.stamp, step)
            reading.path.append((scan.seconds + step, pose))
        for view in scan.views:
            if (photo := _photo(session, colors, view.image)) is not None:
                # Poses that differ by rounding alone can then share a request.
                extrinsic = {"camera_from_lidar": view.camera_from_scan.round(9).tolist()}
                reading.photo = photo
                reading.params["color_camera"] = view.camera.params | extrinsic
        yield reading
    scans.warn_of_photos()


def _send(scene: Scene, are_scans: bool, batch: list[_Reading]) -> None:
    params: dict[str, Any] = {"timestamps": [each.seconds for each in batch], **batch[0].params}
    photos = None if batch[0].photo is None else [each.photo for each in batch]
    if are_scans:  # the poses around the scans give the motion during them
        path = [batch[0].path[0], *(each.path[1] for each in batch), batch[-1].path[2]]
        params["pose_times"], params["world_from_lidar"] = map(list, zip(*path, strict=True))
        scene.add_scans([each.content for each in batch], photos, **params)
    else:
        params["world_from_camera"] = [pose for each in batch for _, pose in each.path] or None
        scene.add_frames([each.content for each in batch], photos, **params)


def _send_what_is_whole(
    session: Session, scene: Scene, are_scans: bool, batch: list[_Reading]
) -> list[str]:
    """The server refuses a whole request for one damaged file, so its frames then go one by one.
    Gives the refusals of those that are left out."""
    try:
        _send(scene, are_scans, batch)
        return []
    except raymill.InvalidRequest as error:
        refusal = error.detail
    again = partial(_send_what_is_whole, session, scene, are_scans)
    if len(batch) > 1:
        refusals = [why for each in batch for why in again([each])]
        if len(refusals) == len(batch):  # which is no one frame's fault
            raise DataError(refusal)
        return refusals
    if batch[0].photo is None:
        return [refusal]
    batch[0].photo = None
    batch[0].params.pop("color_camera", None)
    if not (refusals := again(batch)):
        session.report.warn(f"a frame gets no colour: {refusal}")
    return refusals


def _takes_scans(session: Session, finder: Cameras) -> bool:
    options = session.options
    if options.lidar and options.depth:
        raise UsageError("give --lidar or --depth, not both")
    if options.lidar or options.depth:
        return bool(options.lidar)
    clouds, depths = session.bag.of_type(CLOUD), finder.depth_topics()
    if clouds and not any(finder.is_known(topic) for topic in depths):
        return True
    choices = [f"--depth {name}" for name in depths] + [f"--lidar {name}" for name in clouds]
    if len(choices) > 1:
        raise DataError(f"the bag has several things to fuse; give {' or '.join(choices)}")
    session.topics.choose(None, "", choices, "depth images and no PointCloud2")
    return False


def _check_tracking(session: Session, scene: Scene) -> int:
    """Later frames can find those that were lost, so only the trajectory at the end counts. Gives
    the number of lost ones."""
    frames = scene.trajectory().summary["frames"]
    lost = Counter(each.get("reason", "unknown") for each in frames if each["status"] == "lost")
    for reason, _ in lost.most_common(1):
        if lost.total() + 1 >= len(frames):  # the first usable frame needs no tracking
            raise DataError(
                f"no frame could be tracked ({reason}): check --depth-scale and the camera, "
                "or use the bag's poses with --poses"
            )
        session.report.warn(
            f"tracking was lost on {lost.total()} of {len(frames)} frames (mostly {reason}), "
            "which the mesh lacks"
        )
    return lost.total()


def run(session: Session) -> None:
    options = session.options
    format = format_of(options.output, "ply", "glb", "safetensors", "png")
    if options.trajectory:
        check_writable(options.trajectory)
    finder = Cameras(session)
    are_scans = _takes_scans(session, finder)
    scene = session.client.scene(session.resource_name())
    readings = (_lidar_scans if are_scans else _depth_frames)(session, scene, finder)
    size = _BATCH_SCANS if are_scans else _BATCH_FRAMES
    send = partial(_send_what_is_whole, session, scene, are_scans)
    for refusals in in_order(send, batches(readings, size, _Reading.kind)):
        for refusal in refusals:
            session.topics.leave_out(NOT_VALID, refusal)
    what = "scans" if are_scans else "depth frames"
    count = session.topics.conclude(what)
    lost = _check_tracking(session, scene)

    session.report.step("rendering" if format == "png" else "meshing")
    params = {"format": format, **options.params}
    result = (
        scene.render(**{"outputs": "shaded", **params}) if format == "png" else scene.mesh(**params)
    )
    save(options.output, result.content)
    if path := options.trajectory:
        is_json = path.suffix.lower() == ".json"
        save(path, scene.trajectory(format="json" if is_json else "tum").content)
    note = f"wrote {options.output}, from {count} {what}"
    session.finish({**result.summary, "lost_frames": lost}, note)
