"""Find or check a camera's extrinsic, from the bag's scans and photos.

The search starts from the extrinsic in tf. -o takes a .json for the answer, or a .png for overlays
before and after. The exit code is 1 unless the verdict is good.

  raymill-ros calibrate drive.mcap --save camera.json -o check.png
  raymill-ros calibrate drive.bag --camera /front/image_raw --check-only
"""

import json
from pathlib import Path
from typing import Any

import numpy as np

from raymill.ros.errors import DataError
from raymill.ros.headers import SECOND
from raymill.ros.messages import photo_of
from raymill.ros.poses import inverse, pose_from
from raymill.ros.tasks.cameras import Camera, Cameras
from raymill.ros.tasks.options import Parser, UsageError, add_cameras, add_setting, number
from raymill.ros.tasks.scans import Scan, Scans
from raymill.ros.tasks.session import Session, check_writable, format_of, save

_MOST_FRAMES = 64
_NOTICEABLE_DELAY = 0.01  # seconds; a centimetre at a walk
_NOTICEABLE_SHIFT, _NOTICEABLE_TURN = 0.02, 0.1  # metres and degrees: a good answer's uncertainty


def add_options(parser: Parser) -> None:
    add = parser.add_argument
    add("-o", "--output", type=Path, metavar="FILE", help="a .json or a .png")
    add("--save", type=Path, metavar="FILE", help="if the verdict is good, a calibration file")
    add("--frames", type=number(1, int), default=10, metavar="COUNT", help="evenly spread (10)")
    add_setting(parser, "--check-only", None, "only say whether the extrinsic still holds")
    add_setting(parser, "--search-degrees", "DEGREES", "how far the start may be turned (5)")
    add_setting(parser, "--search-m", "METRES", "how far the start may be shifted (0.2)")
    add_cameras(parser)


def _spread(session: Session, scans: Scans, camera: Camera) -> list[tuple[Scan, Any]]:
    """Of each of --frames equal parts of the recording, the usable scan nearest to its middle.
    Each comes with the lidar's velocity, if that is known."""
    bag, wanted = session.bag, session.options.frames
    start, end = session.topics.window()
    per_nanosecond = bag.topics[scans.topic].count / (bag.end + 1 - bag.start)
    first, count = (
        round((start - bag.start) * per_nanosecond),
        round((end - start) * per_nanosecond),
    )
    count = max(count, 1)
    chosen: dict[int, tuple[int, Scan, Any]] = {}
    for scan in scans.read([camera], "choosing frames", None, needs_view=True):
        part = min(max((scan.number - first) * wanted // count, 0), wanted - 1)
        distance = abs(scan.number - first - (2 * part + 1) * count // (2 * wanted))
        if part not in chosen or distance < chosen[part][0]:
            twist = scan.twist
            if twist is None and scans.trajectory:
                twist = scans.trajectory.twist(scan.cloud.stamp)
            chosen[part] = distance, scan, twist
    scans.conclude()
    return [(scan, twist) for _, scan, twist in chosen.values()]


def _warn_of_stamps(session: Session, twists: np.ndarray, delays: np.ndarray) -> None:
    """At a steady speed, a false delay fits the photos as well as a shift of the camera does, so
    neither the verdict nor the uncertainty can show it."""
    metres, degrees = np.linalg.norm((delays @ twists / len(delays)).reshape(2, 3), axis=1)
    if metres > _NOTICEABLE_SHIFT or degrees > _NOTICEABLE_TURN:
        session.report.warn(
            f"the answer depends on the stamps: they put the photos {1000 * delays.mean():.0f} ms "
            f"from their scans, in which the robot moves {100 * metres:.0f} cm and turns "
            f"{degrees:.2f} degrees. The uncertainty does not cover an error in them. If the lidar "
            "triggers the camera, give --synchronized; or use frames at a standstill"
        )


def _shift_per_millisecond(chosen: list[tuple[Scan, Any]]) -> float | None:
    """How many metres an error in the photos' stamps moves the answer. None without poses."""
    if chosen[0][1] is None:
        return None
    return float(np.linalg.norm(np.mean([twist[:3] for _, twist in chosen], axis=0))) / 1000


def _with_motion(session: Session, chosen: list[tuple[Scan, Any]]) -> tuple[list[Any], dict]:
    """The clouds, and the parameters that move their points to the photos' times."""
    clouds = [scan.cloud.points for scan, _ in chosen]
    delays = [scan.views[0].delay for scan, _ in chosen]
    if chosen[0][1] is None:
        if (longest := max(map(abs, delays))) > _NOTICEABLE_DELAY:
            session.report.warn(
                f"photos are up to {longest:.3f} s from their scans, and there are no poses, so "
                "the answer is right only if the robot stood still"
            )
        return [points[:, :4] for points in clouds], {}
    twists = [twist.tolist() for _, twist in chosen]
    if "spin" in session.options.params:
        return [points[:, :4] for points in clouds], {"twist": twists}
    _warn_of_stamps(session, np.array(twists), np.abs(delays))
    clouds = [np.pad(points, ((0, 0), (0, 5 - points.shape[1]))) for points in clouds]
    return clouds, {"twist": twists, "time_field": "time", "photo_time": delays}


def _axes(values: dict[str, Any] | None) -> str:
    if not values or None in values.values():
        return "unknown"
    along, about = (
        ", ".join("free" if each is None else f"{each:.3g}" for each in values[key])
        for key in ("translation_m", "rotation_degrees")
    )
    return f"{along} m along x, y, z; {about} degrees about them"


def _print(found: dict[str, Any]) -> None:
    print("verdict:", found["verdict"])
    for reason in found["reasons"]:
        print("reason:", reason)
    print("moved:", {None: "cannot tell", True: "yes", False: "no"}[found["moved"]])
    print("change:", _axes(found["change"]))
    print("uncertainty:", _axes(found["uncertainty"]))
    if (shift := found["shift_per_millisecond_m"]) is not None:
        print(f"timing: each millisecond of error in the stamps adds {shift:.4f} m")
    print("camera_from_lidar:", np.round(found["camera_from_lidar"], 6).tolist())
    link = found["transform"]
    pose = ",".join(f"{each:.6f}" for each in link["pose"])
    print(f"transform: {link['parent']},{link['child']}={pose}")


def run(session: Session) -> None:
    options = session.options
    format = format_of(options.output, "json", "png") if options.output else "json"
    if options.save:
        check_writable(options.save)
    if options.frames > _MOST_FRAMES:
        raise UsageError(f"--frames takes a count from 1 to {_MOST_FRAMES}")
    scans, finder = Scans(session), Cameras(session)
    topic = session.topics.choose(None, "--camera", finder.photo_topics(), "cameras")
    (camera,) = finder.on_lidar([topic], scans.topic)
    scans.trajectory = session.frames.trajectory(scans.topic, scans.frame, ["odom"])
    chosen = _spread(session, scans, camera)
    views = [scan.views[0] for scan, _ in chosen]
    if not all(np.allclose(view.mounting, views[0].mounting, atol=1e-3) for view in views):
        raise DataError(
            f"tf moves {camera.frame} against {scans.frame}, so there is no one extrinsic; "
            "give --camera-from-lidar POSE, or a part of the bag with --start and --duration"
        )
    session.report.note(f"{len(chosen)} scans of {scans.topic}, with photos of {topic}")

    session.report.step("calibrating")
    clouds, params = _with_motion(session, chosen)
    params |= {"camera": {**camera.params, "camera_from_lidar": views[0].mounting}}
    params |= {"format": format, **options.params}
    result = session.client.calibrate(clouds, [photo_of(view.image) for view in views], **params)
    lidar_from_frame = inverse(np.array(result.summary["camera_from_lidar"]))
    link = pose_from(lidar_from_frame @ camera.camera_from_frame)
    found = {
        **result.summary,
        "transform": {"parent": scans.frame, "child": camera.frame, "pose": link},
        "timestamps": [scan.cloud.stamp / SECOND for scan, _ in chosen],
        "shift_per_millisecond_m": _shift_per_millisecond(chosen),
        "warnings": session.report.warnings,
    }

    session.report.clear()
    text = json.dumps(found, indent=2)
    if options.output:
        save(options.output, result.content if format == "png" else f"{text}\n".encode())
    print(text) if options.json else _print(found)
    if found["verdict"] != "good":
        unsaved = ", so it was not saved" if options.save else ""
        raise DataError(f"the calibration is {found['verdict']}{unsaved}: {found['reasons'][0]}")
    if options.save:
        save(options.save, f"{json.dumps(found['camera'], indent=2)}\n".encode())
