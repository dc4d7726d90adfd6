"""Project a lidar's scans into the cameras: depth images, overlays, a video, or a coloured map.

A folder gets OUT/CAMERA/depth/0000000000.png and so on: KITTI's 16-bit PNGs, numbered as the scans
are. A .mp4 or .mkv file is a video of the overlays. A .ply, .pcd or .las file is the map of all
the scans. With several cameras, start a camera's own option with CAMERA=.

  raymill-ros project drive.mcap --outputs depth -o depth
  raymill-ros project drive.bag --before 5 --after 5 --occlusion -o depth
  raymill-ros project drive/ -o overlay.mp4
"""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import raymill
from raymill.ros.errors import BadMessage
from raymill.ros.messages import photo_of
from raymill.ros.tasks import drive
from raymill.ros.tasks.cameras import Cameras
from raymill.ros.tasks.image_folder import OUTPUTS, ImageFolder, Pictures
from raymill.ros.tasks.options import (
    Parser,
    UsageError,
    add_cameras,
    add_resource,
    add_setting,
    number,
)
from raymill.ros.tasks.pipeline import in_order
from raymill.ros.tasks.scans import Scan, Scans
from raymill.ros.tasks.session import Session, check_writable, format_of
from raymill.ros.tasks.video import VIDEO_ENDINGS, Video

_MAP_ENDINGS = ("ply", "pcd", "las")
_THREADS = min(max(os.cpu_count() or 1, 2), 6)


def add_options(parser: Parser) -> None:
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, metavar="OUT", help="a folder, video or cloud")
    add("--outputs", metavar="A,B", help=f"for a folder: {', '.join(OUTPUTS)} (depth)")
    add("--format", choices=["png", "npy"], default="png", help="of a folder's images (png)")
    add("--frames", type=number(1, int), metavar="COUNT", help="only the first so many scans")
    count = number(0, int)
    add_setting(parser, "--before", "COUNT", "earlier scans to use for each (0)", type=count)
    add_setting(parser, "--after", "COUNT", "and later ones (0)", type=count)
    add_setting(parser, "--occlusion", None, "remove the points that a camera cannot see")
    add_setting(parser, "--min-depth", "METRES", "drop nearer points (0.1)")
    add_setting(parser, "--max-depth", "METRES", "drop farther points")
    add_setting(parser, "--voxel-size", "METRES", "thin a map to a point a voxel")
    add_setting(parser, "--colored-only", None, "leave out of a map what no photo shows")
    add_resource(parser, "drive")
    add_cameras(parser)


def _project(session: Session, outputs: list[str], scan: Scan) -> list[Pictures]:
    """One request serves all the cameras, each at its own photo's time."""
    params: dict[str, Any] = {"outputs": outputs, **session.options.params}
    params["cameras"] = {
        view.camera.name: {**view.camera.params, "camera_from_lidar": view.camera_from_scan}
        for view in scan.views
    }
    if scan.twist is not None:
        params |= {**scan.cloud.time_params, "twist": scan.twist, "photo_time": 0}
    shown = [view for view in scan.views if view.image is not None and "overlay" in outputs]
    try:
        photos = {view.camera.name: photo_of(view.image) for view in shown}
        arrays = session.client.project(scan.cloud.points, photo=photos, **params)
    except (BadMessage, raymill.InvalidRequest) as error:
        arrays = session.client.project(scan.cloud.points, **params)  # unless this fails too
        session.report.warn(f"the overlay of scan {scan.number} is on black: {error}")
    return [
        Pictures(scan, view, {name: arrays[f"{view.camera.name}/{name}"] for name in outputs})
        for view in scan.views
    ]


def _outputs(session: Session, is_video: bool) -> list[str]:
    given = session.options.outputs or ("overlay" if is_video else "depth")
    outputs = list(dict.fromkeys(name.strip() for name in given.split(",")))
    if is_video and outputs != ["overlay"]:
        raise UsageError("a video shows the overlay; for other outputs, -o must be a folder")
    if not set(outputs) <= set(OUTPUTS):
        raise UsageError(f"--outputs takes {', '.join(OUTPUTS)}, not {given}")
    if "intensity" in outputs and session.options.format == "png":
        raise UsageError("intensity has no fixed scale, so it needs --format npy")
    return outputs


def run(session: Session) -> None:
    options, path = session.options, session.options.output
    ending = "" if path.is_dir() else path.suffix[1:].lower()
    if ending in _MAP_ENDINGS:
        return drive.save_map(session, format_of(path, *_MAP_ENDINGS))
    if ending in ("png", "npy", "jpg", "tif", "avi", "gif", "webm") or (
        ending not in VIDEO_ENDINGS and path.exists() and not path.is_dir()
    ):
        endings = ", .".join((*VIDEO_ENDINGS, *_MAP_ENDINGS))
        raise UsageError(f"-o takes a folder, or a file that ends in .{endings}; not {path}")
    if is_video := ending in VIDEO_ENDINGS:
        check_writable(path)
    outputs = _outputs(session, is_video)
    rendered = [name for name in outputs if name != "photo"] or ["depth"]

    scans, finder = Scans(session), Cameras(session)
    topics = finder.photo_topics(blind=True)
    if not topics:
        session.topics.choose(None, "--camera", topics, "images and no CameraInfo")
    cameras = finder.on_lidar(topics, scans.topic)
    session.report.note(f"{scans.topic} into {', '.join(topics)}")
    before, after = (options.params.pop(key, 0) for key in ("before", "after"))
    sink: Any = Video(session, cameras) if is_video else ImageFolder(session, outputs)

    results: Iterator[list[Any]]
    if before or after or options.name or options.creation:
        scans.trajectory = session.frames.needed_trajectory(scans.topic, scans.frame, ["odom"])
        stream = scans.read(cameras, "projecting", options.frames)
        pictures = drive.depth_images(session, stream, rendered, before, after)
        results = in_order(sink.prepare, pictures, _THREADS)
    else:
        scans.trajectory = session.frames.trajectory(scans.topic, scans.frame, ["odom"])
        session.report.note(
            f"motion is corrected by the poses from {scans.trajectory.source}"
            if scans.trajectory
            else "there are no poses, so motion is not corrected"
        )
        project = partial(_project, session, rendered)
        stream = scans.read(cameras, "projecting", options.frames, needs_view=True)
        _ = session.client  # started here, and not by several threads at once
        results = in_order(lambda scan: sink.prepare(project(scan)), stream, _THREADS)
    with sink:
        for each in results:
            sink.add(each)
        count = scans.conclude(needs_view=True)
    summary = {
        "lidar": scans.topic,
        "cameras": {camera.name: {"topic": camera.topic, **camera.params} for camera in cameras},
    }
    session.finish(summary, f"wrote {path}, from {count} scans")
