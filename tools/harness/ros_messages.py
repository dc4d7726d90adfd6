"""What a robot's drivers publish, as the fields of messages, and real recordings to fill them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from raymill.ros.headers import SECOND
from raymill.ros.messages import StampedPose
from raymill.ros.node.outgoing import header, transform
from raymill.ros.node.ports import Fields
from raymill.ros.poses import pose_from


def cloud(stamp: int, frame: str, points: np.ndarray) -> Fields:
    """Rows of x, y, z, intensity and perhaps time."""
    names = ["x", "y", "z", "intensity", "time"][: points.shape[1]]
    fields = [{"name": name, "offset": 4 * at, "datatype": 7} for at, name in enumerate(names)]
    size = {"height": 1, "width": len(points), "point_step": 4 * len(names), "row_step": 0}
    data = {"is_bigendian": False, "data": np.ascontiguousarray(points, np.float32)}
    return {"header": header(stamp, frame), "fields": fields, **size, **data}


def image(stamp: int, frame: str, pixels: np.ndarray) -> Fields:
    encoding = {"uint8": "rgb8", "uint16": "16UC1", "float32": "32FC1"}[pixels.dtype.name]
    size = {"height": pixels.shape[0], "width": pixels.shape[1], "step": pixels[0].nbytes}
    data = {"encoding": encoding, "is_bigendian": 0, "data": np.ascontiguousarray(pixels)}
    return {"header": header(stamp, frame), **size, **data}


def compressed(stamp: int, frame: str, file: Path) -> Fields:
    data = np.fromfile(file, np.uint8)
    return {"header": header(stamp, frame), "format": "bgr8; jpeg compressed bgr8", "data": data}


def camera_info(frame: str, camera: dict[str, Any]) -> Fields:
    matrix = np.reshape(camera["K"], (3, 3)).astype(float)
    lens = {"distortion_model": "plumb_bob", "d": [0.0] * 5, "k": matrix.ravel().tolist()}
    lens |= {"r": np.eye(3).ravel().tolist(), "p": (matrix @ np.eye(3, 4)).ravel().tolist()}
    whole = {"binning_x": 0, "binning_y": 0}
    region = dict.fromkeys(["x_offset", "y_offset", "width", "height"], 0)
    size = {"width": camera["width"], "height": camera["height"]}
    return {"header": header(0, frame), **size, **lens, **whole, "roi": region}


def links(stamp: int, *each: tuple[str, str, np.ndarray]) -> Fields:
    """A TFMessage, from each link's parent, child and parent_from_child."""
    poses = [StampedPose(stamp, parent, child, pose_from(pose)) for parent, child, pose in each]
    return {"transforms": [transform(pose)["transforms"][0] for pose in poses]}


@dataclass
class Kitti:
    camera: dict[str, Any]
    camera_from_lidar: np.ndarray
    scan: np.ndarray
    photo: Path


def kitti(data: Path) -> Kitti:
    """A whole scan, and camera 2."""
    lines = (data / "lidar/kitti/000001.txt").read_text().strip().splitlines()
    rows = {line.split(":")[0]: np.array(line.split()[1:], float).reshape(3, -1) for line in lines}
    matrix, pose = rows["P2"][:, :3], np.eye(4)
    pose[:3] = rows["R0_rect"] @ rows["Tr_velo_to_cam"]
    pose[:3, 3] += np.linalg.solve(matrix, rows["P2"][:, 3])
    scan = np.fromfile(data / "lidar/kitti/000001.bin", np.float32).reshape(-1, 4)
    # As rigid as tf makes it.
    rigid = StampedPose(0, "", "", pose_from(pose)).matrix
    camera = {"width": 1242, "height": 375, "K": matrix.tolist()}
    return Kitti(camera, rigid, scan, data / "lidar/kitti/000001.jpg")


def tum_files(folder: Path, listing: str) -> list[tuple[int, Path]]:
    rows = np.genfromtxt(folder / listing, str)
    return [(round(float(time) * 1e6) * (SECOND // 10**6), folder / name) for time, name in rows]


def pixels(file: Path) -> np.ndarray:
    return np.asarray(Image.open(file))


def tum_metres(file: Path) -> np.ndarray:
    return pixels(file).astype(np.float32) / np.float32(5000)
