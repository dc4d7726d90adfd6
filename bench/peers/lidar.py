"""One scan into KITTI's camera, from host memory to host memory.

The peers are Open3D, OpenCV and PyTorch, each called in this process.
"""

import io
from collections.abc import Iterator
from typing import Literal

import numpy as np
from harness import DATA
from PIL import Image
from raymill import Result

from bench.peers._rows import Bench, Peer, Row, installed, require
from demo.lidar_street import make_camera, make_street

PACKAGES = {"open3d": "open3d", "cv2": "opencv-python-headless"}  # PyTorch is used if it is there
KITTI = DATA / "lidar/kitti/000001"
CAMERA = make_camera((0.27, 0.06, -0.08))
WIDTH, HEIGHT, K, POSE = (CAMERA[key] for key in ("width", "height", "K", "camera_from_lidar"))

# A depth image, or the filled pixels and their depths.
Depths = np.ndarray | tuple[np.ndarray, np.ndarray]


def as_image(depths: Depths) -> np.ndarray:
    if not isinstance(depths, tuple):
        return depths.ravel()
    image = np.zeros(WIDTH * HEIGHT, np.float32)
    image[depths[0]] = depths[1]
    return image


def agreement(ours: Result, theirs: Depths) -> str:
    image = as_image(ours["depth"] if "depth" in ours else (ours["pixels"], ours["pixel_depth"]))
    differing, filled = (np.abs(image - as_image(theirs)) > 1e-3).sum(), (image > 0).sum()
    return require(differing < filled / 200, f"{differing} of {filled} filled pixels differ")


def in_numpy(scan: np.ndarray) -> Depths:
    seen = (scan[:, :3] @ POSE[:3, :3].T + POSE[:3, 3]) @ K.T
    seen = seen[seen[:, 2] > 0.1]
    return nearest(seen[:, :2] / seen[:, 2:], seen[:, 2])


def nearest(places: np.ndarray, z: np.ndarray) -> np.ndarray:
    u, v = np.floor(places + 0.5).astype(int).T
    inside = np.flatnonzero((u >= 0) & (u < WIDTH) & (v >= 0) & (v < HEIGHT))
    far_first = inside[np.argsort(-z[inside])]
    depth = np.zeros((HEIGHT, WIDTH), np.float32)
    depth[v[far_first], u[far_first]] = z[far_first]
    return depth


def with_open3d(scan: np.ndarray) -> Peer:
    import open3d

    cloud = open3d.t.geometry.PointCloud(open3d.core.Tensor(scan[:, :3].copy()))
    matrices = open3d.core.Tensor(K), open3d.core.Tensor(POSE)

    def work() -> Depths:
        image = cloud.project_to_depth_image(WIDTH, HEIGHT, *matrices, 1.0, 1000.0)
        return image.as_tensor().numpy()

    return Peer("Open3D", work, agreement)


def with_opencv(scan: np.ndarray) -> Peer:
    import cv2

    def work() -> Depths:
        points = scan[:, :3] @ POSE[:3, :3].T + POSE[:3, 3]
        points = points[points[:, 2] > 0.1]
        places = cv2.projectPoints(points, np.zeros(3), np.zeros(3), K, np.zeros(5))[0]
        return nearest(places[:, 0], points[:, 2])

    return Peer("OpenCV", work, agreement)


def with_torch(scan: np.ndarray, on_gpu: bool) -> Peer:
    import torch

    device = "cuda" if on_gpu and torch.cuda.is_available() else "cpu"
    records = torch.from_numpy(scan).pin_memory() if device == "cuda" else torch.from_numpy(scan)
    projection = torch.tensor(K @ POSE[:3], dtype=torch.float32, device=device)
    pixels = WIDTH * HEIGHT

    def work() -> Depths:
        points = records.to(device, non_blocking=True)
        seen = torch.addmm(projection[:, 3], points[:, :3], projection[:, :3].T)
        z = seen[:, 2]
        u, v = torch.floor(seen[:, :2] / seen[:, 2:] + 0.5).long().T
        inside = (z > 0.1) & (u >= 0) & (u < WIDTH) & (v >= 0) & (v < HEIGHT)
        # What misses the image goes to a spare cell, which saves waiting for a compaction.
        cells = torch.where(inside, v * WIDTH + u, pixels)
        depth = torch.full((pixels + 1,), torch.inf, device=device)
        depth.scatter_reduce_(0, cells, torch.where(inside, z, torch.inf), "amin")
        filled = torch.nonzero(depth < torch.inf)[:, 0]
        return filled.cpu().numpy(), depth[filled].cpu().numpy()

    return Peer("PyTorch", work, agreement)


def overlay(bench: Bench) -> Row:
    files = [KITTI.with_suffix(ending).read_bytes() for ending in (".bin", ".txt", ".jpg")]

    def draw(format: Literal["png", "safetensors"]) -> Result:
        return bench.client.project(*files, layout="kitti", outputs="overlay", format=format)

    def check(result: Result) -> str:
        pixels = np.array(Image.open(io.BytesIO(result.content)))
        return require(np.array_equal(pixels, draw("safetensors")["overlay"]), "equals the array")

    title = "a KITTI scan drawn on its JPEG photo, as PNG"
    return Row("lidar/overlay", title, lambda: draw("png"), check, target_ms=10)


def rows(bench: Bench) -> Iterator[Row]:
    recorded = KITTI.with_suffix(".bin")
    scan = np.fromfile(recorded, "f4").reshape(-1, 4) if recorded.exists() else make_street().scan()
    what = "a KITTI scan" if recorded.exists() else "a generated scan"

    def project(*outputs: str) -> Result:
        return bench.client.project(scan, outputs=outputs, camera=CAMERA)

    def check(result: Result) -> str:
        return agreement(result, in_numpy(scan))

    yield Row(
        "lidar/scan",
        f"{what} to sparse pixels",
        lambda: project("pixels", "pixel_depth", "pixel_intensity"),
        check,
        (with_torch(scan, bench.on_gpu) for module in ["torch"] if installed(module)),
        target_ms=0.45,
    )
    image_peers = {"open3d": with_open3d, "cv2": with_opencv}
    yield Row(
        "lidar/depth-image",
        f"{what} to a depth image",
        lambda: project("depth"),
        check,
        (make(scan) for module, make in image_peers.items() if installed(module)),
    )
    if recorded.exists():
        yield overlay(bench)
