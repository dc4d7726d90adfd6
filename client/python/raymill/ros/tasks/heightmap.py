"""Merge a lidar's scans into a heightmap, as a robot does: newer scans win, and rays clear.

The map is in the bag's world frame, and covers the lidar's path. A .tif gets the bands height,
variance, confidence and count; a .png is a hillshade; .npy and .safetensors are arrays.

  raymill-ros heightmap drive.mcap -o ground.tif
  raymill-ros heightmap drive.bag --outputs traversability --cell-size 0.1 -o drivable.png
"""

import math
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

import raymill
from raymill.ros.errors import BadMessage, DataError, NoPose
from raymill.ros.headers import SECOND
from raymill.ros.messages import cloud_of
from raymill.ros.sweeps import OWN_BODY, still_points
from raymill.ros.tasks.frames import Frames
from raymill.ros.tasks.options import (
    Parser,
    UsageError,
    add_resource,
    add_setting,
    add_settings,
    number,
    numbers,
)
from raymill.ros.tasks.pipeline import in_order
from raymill.ros.tasks.report import Report
from raymill.ros.tasks.scans import Scan, Scans
from raymill.ros.tasks.session import Session, format_of, save

_WORLDS = ["map", "odom"]
_MOST_CELLS = 2048  # a side, of a robot's map
_LONGEST_REACH = 50  # metres
_BELOW, _ABOVE = 10, 20  # metres from the lidar's path that the map's layers cover
_PATH_STEP = SECOND // 4


def add_options(parser: Parser) -> None:
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, metavar="FILE", help="where the map goes")
    add("--frames", type=number(1, int), metavar="COUNT", help="only the first so many scans")
    add(
        "--cell-size", type=number(1e-3), metavar="METRES", help="0.05 to 0.2, by the lidar's reach"
    )
    add("--bounds", type=numbers, metavar="X,Y,X,Y", help="the map's least corner and its greatest")
    add_setting(parser, "--dz", "METRES", "layer thickness (0.05)", "creation")
    add_setting(parser, "--sigma", "METRES", "a return's noise (a quarter of a cell)", "each")
    add_setting(parser, "--min-range", "METRES", "nearer returns are of the robot (0.5)", "each")
    add_setting(parser, "--clearance", "METRES", "ignore what hangs this high (2)", "each")
    add_settings(parser, "--each", "each", "any parameter of each scan")
    add_setting(parser, "--outputs", "A,B", "such as height, slope or traversability", type=str)
    add_resource(parser, "map")


def _reach(session: Session, topic: str) -> float:
    """How far nearly all of the first scan's returns lie."""
    try:
        points = cloud_of(session.topics.first(topic)).points
    except BadMessage:
        return _LONGEST_REACH
    ranges = np.linalg.norm(points[:, :3], axis=1)
    ranges = ranges[np.isfinite(ranges) & (ranges > 0)]
    return min(float(np.quantile(ranges, 0.995)), _LONGEST_REACH) if len(ranges) else _LONGEST_REACH


def _path_box(session: Session, scans: Scans) -> np.ndarray:
    """The least and greatest position of the lidar. It reads the poses ahead of the scans."""
    options, bag = session.options, session.bag
    silent = Report(quiet=True)
    with silent.ignoring(""):
        frames = Frames(session.topics, options, silent)
        trajectory = frames.needed_trajectory(scans.topic, scans.frame, _WORLDS)
    clock, (start, end) = session.topics.clock(scans.topic), session.topics.window()
    start = max(int(start), clock.recorded)
    if options.frames:
        period = (bag.end - clock.recorded) / max(bag.topics[scans.topic].count - 1, 1)
        end = min(end, start + options.frames * options.every * period + 1)
    box, fault = np.array([[math.inf] * 3, [-math.inf] * 3]), "--start and --duration leave none"
    first, last, due = start - clock.lag, end - clock.lag, -math.inf
    for stamp in chain([first], (pose.stamp for _, pose in trajectory.readings())):
        if last <= stamp < last + _PATH_STEP:
            break
        if not max(first, due) <= stamp < last:
            continue
        session.report.step("measuring the path", (stamp - first) / (last - first))
        try:
            place = trajectory.at(stamp)[:3, 3]
            box = np.array([np.minimum(box[0], place), np.maximum(box[1], place)])
            due = stamp + _PATH_STEP
        except NoPose as error:
            fault = f"{error}; see --time-offset and --no-poses"
    if not np.isfinite(box).all():
        raise DataError(f"no scan has a pose: {fault}")
    return box


def _check_up(session: Session, scans: Scans, box: np.ndarray) -> None:
    """The world of a visual odometry is often its first camera's frame, whose z is forward."""
    world, (*across, rise) = scans.trajectory.world if scans.trajectory else "", box[1] - box[0]
    if "optical" in world or rise > max(2, math.hypot(*across)):
        cause = "it is an optical frame" if "optical" in world else "the lidar travels along it"
        session.report.warn(
            f"the z of {world} may not be up, as {cause}; if it is not, add a level frame with "
            f"--transform level,{world}=POSE --world-frame level"
        )


def _grid(session: Session, scans: Scans) -> dict[str, Any]:
    options, reach, box = session.options, _reach(session, scans.topic), _path_box(session, scans)
    _check_up(session, scans, box)
    bounds = options.bounds or [*(box[0, :2] - reach), *(box[1, :2] + reach)]
    low, high = np.reshape(bounds, (2, 2))
    cell = options.cell_size or (0.05 if reach < 15 else 0.1 if reach < 25 else 0.2)
    finest = math.ceil(max(high - low) / (_MOST_CELLS - 2) * 20) / 20
    if cell < max(high - low) / (_MOST_CELLS - 2) and options.creation.get("mode") != "survey":
        text = f"the map is {max(high - low):.0f} m across, so its cells must be {finest:g} m"
        cure = "for finer ones, give --bounds, --duration or --create mode=survey"
        if options.cell_size:
            raise DataError(f"{text}; {cure}")
        session.report.warn(f"{text}; {cure}")
        cell = finest
    low, high = np.floor(low / cell + 1e-6), np.ceil(high / cell - 1e-6)
    width, height = np.maximum(high - low, 1).astype(int).tolist()
    session.report.note(f"{scans.topic}, in {width} x {height} cells of {cell:g} m")
    return {
        "width": width,
        "height": height,
        "cell_size": cell,
        "origin": [round(low[0] * cell, 9), round(high[1] * cell, 9)],
        "z_min": math.floor(box[0, 2] - _BELOW),
        "z_max": math.ceil(box[1, 2] + _ABOVE),
        "dz": 0.05,
    }


def run(session: Session) -> None:
    options = session.options
    format = format_of(options.output, "tif", "tiff", "png", "npy", "safetensors")
    if (bounds := options.bounds) and not (
        len(bounds) == 4 and all(np.less(bounds[:2], bounds[2:]))
    ):
        raise UsageError("--bounds takes the least x and y, and then the greatest")
    scans = Scans(session)
    scans.trajectory = session.frames.needed_trajectory(scans.topic, scans.frame, _WORLDS)
    grid = _grid(session, scans)
    heightmap = session.client.heightmap(session.resource_name())
    session.create(heightmap, mode="robot", durable=bool(options.name), **grid)
    each = {
        "min_range": OWN_BODY if options.creation.get("mode") != "survey" else None,
        **options.each,
    }

    def add(scan: Scan) -> tuple[int, int, str]:
        """The numbers of returns, in all and outside the map, and why the scan was refused."""
        points = still_points(scan.cloud, scan.twist)
        try:
            added = heightmap.add(str(scan.number), points, world_from_sensor=scan.pose, **each)
        except raymill.InvalidRequest as error:
            if "misses the map" not in error.detail:
                raise
            return len(points), len(points), error.detail
        return len(points), added.summary["outside"], ""

    returns = outside = 0
    for own, missed, refusal in in_order(add, scans.read([], "mapping", options.frames)):
        returns, outside = returns + own, outside + missed
        if refusal:
            session.topics.leave_out("they lie outside the map", refusal)
    used = scans.conclude()
    if outside > 0.05 * returns and not bounds:
        session.report.warn(f"{outside / returns:.0%} of the returns miss the map; see --bounds")
    session.report.step("estimating")
    outputs = {"png": "hillshade", "npy": "height"}.get(format)
    result = heightmap.estimate(**{"format": format, "outputs": outputs, **options.params})
    save(options.output, result.content)
    summary = {**result.summary, "world_frame": scans.trajectory.world}
    session.finish(summary, f"wrote {options.output}, from {used} scans")
