"""VGA depth frames of TUM's fr1_xyz, or of a generated room, tracked and fused.

The peer is Open3D's point-to-plane ICP and scalable TSDF volume, on the CPU.
"""

import io
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from harness import DATA
from PIL import Image
from raymill import Result

from bench.peers._rows import Bench, Peer, Row, installed, require
from demo.fusion import ROOM, walk
from demo.fusion_shapes import add_noise, path_error, photograph, pinhole, pixel_rays

PACKAGES = {"open3d": "open3d"}
DEPTH_SCALE = 5000
MAX_DEPTH = 4.0
VOXEL = 0.01
BATCH = 100


@dataclass
class Recording:
    name: str
    camera: dict[str, Any]
    frames: list[np.ndarray]
    positions: np.ndarray  # true, [n, 3]
    times: np.ndarray


def tum() -> Recording:
    folder = DATA / "depth/tum_fr1_xyz"
    rows, truth = np.genfromtxt(folder / "depth.txt", str), np.loadtxt(folder / "groundtruth.txt")
    times = rows[:, 0].astype(float)
    matrix = [[517.3, 0, 318.6], [0, 516.5, 255.3], [0, 0, 1]]
    return Recording(
        "tum_fr1_xyz",
        {"width": 640, "height": 480, "K": matrix},
        [np.array(Image.open(folder / path), np.uint16) for path in rows[:, 1]],
        np.transpose([np.interp(times, truth[:, 0], truth[:, axis]) for axis in (1, 2, 3)]),
        times,
    )


def room() -> Recording:
    camera, poses, random = pinhole(640, 480, 525), walk(BATCH, 0.4), np.random.default_rng(0)
    depths = (add_noise(photograph(ROOM, pixel_rays(camera), pose)[0], random) for pose in poses)
    frames = [(depth * DEPTH_SCALE).round().astype(np.uint16) for depth in depths]
    return Recording("room", camera, frames, poses[:, :3, 3], np.arange(len(poses)) / 30)


def open3d_poses(recording: Recording) -> Iterator[np.ndarray]:
    """Frame-to-frame projective ICP with KFusion's iterations: Open3D's quickest tracker."""
    import open3d as o3d

    odometry, integration = o3d.t.pipelines.odometry, o3d.pipelines.integration
    matrix = np.array(recording.camera["K"], float)
    intrinsic = o3d.camera.PinholeCameraIntrinsic(640, 480, matrix)
    volume = integration.ScalableTSDFVolume(
        VOXEL, 4 * VOXEL, integration.TSDFVolumeColorType.NoColor
    )
    criteria = [odometry.OdometryConvergenceCriteria(count) for count in (4, 5, 10)]
    black = np.zeros((480, 640, 3), np.uint8)
    pose, previous = np.eye(4), None
    for frame in recording.frames:
        image = o3d.t.geometry.RGBDImage(o3d.t.geometry.Image(black), o3d.t.geometry.Image(frame))
        if previous is not None:
            step = odometry.rgbd_odometry_multi_scale(
                image,
                previous,
                o3d.core.Tensor(matrix),
                depth_scale=DEPTH_SCALE,
                depth_max=MAX_DEPTH,
                criteria_list=criteria,
                method=odometry.Method.PointToPlane,
            )
            pose = pose @ step.transformation.numpy()
        previous = image
        legacy = o3d.geometry.RGBDImage.create_from_color_and_depth(
            o3d.geometry.Image(black), o3d.geometry.Image(frame), DEPTH_SCALE, MAX_DEPTH, False
        )
        volume.integrate(legacy, intrinsic, np.linalg.inv(pose))
        yield pose


def path_check(recording: Recording, poses: list[Any], limit_mm: float = 15) -> str:
    positions = np.array(poses)[:, :3, 3]
    error_mm = 1000 * path_error(positions, recording.positions[: len(positions)])
    return require(error_mm < limit_mm, f"{error_mm:.1f} mm of path error on {recording.name}")


def poses_in(result: Result) -> list[Any]:
    return [frame["world_from_camera"] for frame in result.summary["frames"]]


def new_scene(bench: Bench, recording: Recording, durable: bool) -> None:
    settings: dict[str, Any] = {
        "camera": recording.camera,
        "depth_scale": DEPTH_SCALE,
        "voxel_size": VOXEL,
    }
    bench.client.put_scene("bench", **settings, durable=durable, replace=True)


def tracked(bench: Bench, recording: Recording) -> Row:
    new_scene(bench, recording, durable=False)
    scene, frames = bench.client.scene("bench"), iter(recording.frames)
    tracker, theirs = open3d_poses(recording), []
    peer = Peer(
        "Open3D, on the CPU",
        lambda: theirs.append(next(tracker)),
        lambda *_: path_check(recording, theirs, 100),
    )
    return Row(
        "fusion/tracked",
        "a tracked VGA depth frame, not durable",
        lambda: scene.add_frames(next(frames)),
        lambda _: path_check(recording, poses_in(scene.trajectory())),
        [peer] if installed("open3d") else [],
        target_ms=0.55,
        calls=len(recording.frames) - 1,
    )


def saved(pixels: np.ndarray, format: str, **options: int) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, format, **options)
    return file.getvalue()


def batch(bench: Bench, recording: Recording) -> Row:
    """The recordings have no colour, so each photo is bands of depth with a camera's noise."""
    frames = recording.frames[:BATCH]
    noise = np.random.default_rng(0).integers(0, 12, (480, 640, 3), np.uint8)
    bands = 120 + 100 * np.sin(np.arange(1 << 16)[:, None] / [150, 230, 370])
    palette = bands.astype(np.uint8)
    with ThreadPoolExecutor() as pool:
        depths = list(pool.map(lambda frame: saved(frame, "PNG"), frames))
        photos = list(pool.map(lambda z: saved(palette[z] + noise, "JPEG", quality=90), frames))
    return Row(
        "fusion/batch",
        f"{BATCH} PNG and JPEG frames in one durable call",
        lambda: bench.client.scene("bench").add_frames(depths, photos),
        lambda result: path_check(recording, poses_in(result)),
        items=BATCH,
        target_ms=1.2,
        prepare=lambda: new_scene(bench, recording, durable=True),
    )


def rows(bench: Bench) -> Iterator[Row]:
    recording = tum() if (DATA / "depth/tum_fr1_xyz").is_dir() else room()
    for name, make in ("fusion/tracked", tracked), ("fusion/batch", batch):
        if bench.wants(name):
            yield make(bench, recording)
            bench.client.scene("bench").delete()
