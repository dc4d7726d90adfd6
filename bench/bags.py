"""Scans a second from a bag to depth PNGs: make bench-bags

The bag repeats a KITTI scan and its photo, on a moving car. The time is all that a user of
`raymill-ros project` waits, from the program's start. Beside it is the loop that people write with
rosbags, numpy and Pillow, and the two must give the same images.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from harness import DATA, Server
from harness.bags import FORMATS, BagWriter
from PIL import Image
from raymill import Client
from raymill.ros.poses import inverse, pose_from
from rosbags.highlevel import AnyReader

KITTI = DATA / "lidar/kitti"
PEER_SCANS = 50
ROWS = {
    "one scan a frame": [],
    "with occlusion": ["--occlusion"],
    "eleven scans a frame": ["--before", "5", "--after", "5"],
}


def write_bag(path: Path, format: str, camera: dict[str, Any], scans: int) -> None:
    points = np.fromfile(KITTI / "000001.bin", "f4").reshape(-1, 4)
    photo = (KITTI / "000001.jpg").read_bytes()
    mounting = pose_from(inverse(np.array(camera["camera_from_lidar"])))
    with BagWriter(path, format) as bag:
        bag.write("/tf_static", 0, bag.tf(0, [("lidar", "camera_optical", mounting)]))
        for tick in range(10 * scans):  # tf comes at 100 Hz
            stamp, pose = tick * 10**7, (tick / 1e4, 0, 0, 0, 0, 0, 1)
            bag.write("/tf", stamp, bag.tf(stamp, [("odom", "lidar", pose)]))
            if tick % 10 == 0:
                bag.write("/points", stamp, bag.cloud(stamp, "lidar", points))
                bag.write("/camera/image", stamp, bag.compressed(stamp, "", "jpeg", photo))
                info = bag.camera_info(stamp, "camera_optical", camera)
                bag.write("/camera/camera_info", stamp, info)


def by_hand(path: Path, camera: dict[str, Any], out: Path) -> float:
    """Scans a second. It has the camera already, and pairs nothing."""
    matrix = (np.array(camera["K"]) @ np.array(camera["camera_from_lidar"])[:3]).astype("f4")
    height, width = camera["height"], camera["width"]
    with AnyReader([path]) as reader:
        start, count = time.perf_counter(), min(reader.topics["/points"].msgcount, PEER_SCANS)
        clouds = reader.messages(reader.topics["/points"].connections)
        for connection, _, content in islice(clouds, count):
            points = reader.deserialize(content, connection.msgtype).data.view("f4").reshape(-1, 4)
            seen = points[:, :3] @ matrix[:, :3].T + matrix[:, 3]
            x, y, z = seen[seen[:, 2] > 0.1].T
            u, v = np.floor(x / z + 0.5).astype(int), np.floor(y / z + 0.5).astype(int)
            inside = np.flatnonzero((u >= 0) & (u < width) & (v >= 0) & (v < height))
            inside = inside[np.argsort(-z[inside])]
            depth = np.zeros((height, width), np.uint16)
            depth[v[inside], u[inside]] = np.rint(256 * z[inside])
            Image.fromarray(depth).save(out, compress_level=1)
        return count / (time.perf_counter() - start)


def by_command(url: str, path: Path, out: Path, flags: list[str]) -> float:
    """Seconds."""
    shutil.rmtree(out, ignore_errors=True)
    command = [sys.executable, "-m", "raymill.ros", "project", "--url", url, "-q"]
    start = time.perf_counter()
    subprocess.run([*command, str(path), "-o", str(out), *flags], check=True)
    return time.perf_counter() - start


def check(folder: Path, peer: Path, scans: int, is_plain: bool) -> None:
    """Filters take points away, and neighbours add some."""
    paths = sorted(folder.glob("camera/depth/*.png"))
    ours, theirs = (np.asarray(Image.open(path)).astype(int) for path in (paths[-1], peer))
    same = (abs(ours - theirs) <= 1)[theirs > 0].mean()
    if len(paths) != scans or same < (0.999 if is_plain else 0.9):
        sys.exit(f"wrong result: {len(paths)} images, and {same:.2%} of the pixels agree")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scans", type=int, default=500)
    options = parser.parse_args()
    with Server() as server, tempfile.TemporaryDirectory() as name:
        folder, client = Path(name), Client(server.url)
        files = [KITTI / f"000001.{ending}" for ending in ("bin", "txt", "jpg")]
        camera = client.project(files[0], files[1], photo=files[2], format="json").summary["camera"]
        device = client.info()["devices"][0]["name"]
        print(f"{device}, {os.cpu_count()} cores; {options.scans} scans of 120,268 points")
        for format in reversed(FORMATS):
            (folder / "bag").mkdir()
            path, out = folder / f"bag/drive.{format}", folder / "out"
            write_bag(path, format, camera, options.scans)
            peer = by_hand(path, camera, folder / "peer.png")
            print(f"{format:5}{'rosbags, numpy and Pillow':28}{peer:6.0f} scans a second")
            for row, flags in islice(ROWS.items(), len(ROWS) if format == "mcap" else 1):
                by_command(server.url, path, out, [*flags, "--frames", "2"])  # compiles kernels
                seconds = by_command(server.url, path, out, flags)
                check(out, folder / "peer.png", options.scans, not flags)
                rate = options.scans / seconds
                print(
                    f"{format:5}{row:28}{rate:6.0f} scans a second, in {seconds:.1f} s", flush=True
                )
            shutil.rmtree(folder / "bag")


if __name__ == "__main__":
    main()
