"""Depth from real drives, and the memory of a long one. With `pytest -s`, each test prints its
figures. RAYMILL_RECORDINGS names a folder with kitti-sample and sfnd, as in test_calibration.py."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import raymill
from harness import BIN, Server

from tests.integration.calls import Client

pytestmark = pytest.mark.filterwarnings("ignore::raymill.RaymillWarning")

RAW = "kitti-sample/KITTI_SAMPLE/RAW/2011_09_26"
ODOMETRY = "kitti-sample/KITTI_SAMPLE/ODOMETRY/sequences/04"


@pytest.fixture(scope="module")
def root():
    if "RAYMILL_RECORDINGS" not in os.environ:
        pytest.skip("needs RAYMILL_RECORDINGS; see the top of this file")
    return Path(os.environ["RAYMILL_RECORDINGS"])


@pytest.fixture
def server():
    with Server() as server:
        yield server


def test_behind_a_braking_car(server, root, data):
    client = raymill.Client(server.url)
    folder = root / "sfnd/images/KITTI/2011_09_26/velodyne_points/data"
    scans = sorted(folder.iterdir())[10:21]
    poses = np.loadtxt(data / "lidar/kitti-drive/poses.txt").reshape(-1, 3, 4)
    rig = client.put_rig("car", data / "lidar/kitti/000001.txt", data / "lidar/kitti-drive/15.jpg")
    drive = client.put_drive("braking")
    drive.add_sweeps(scans, world_from_lidar=poses)
    own = rig.project(scans[5])["depth"]
    images = {
        "one sweep": own,
        "all points": rig.project(scans, poses=poses)["depth"],
        "default": drive.depth(rig="car", sweeps=5)["depth"][0],
        "occlusion": drive.depth(rig="car", sweeps=5, occlusion=True)["depth"][0],
    }
    figures = {}
    for name, depth in images.items():
        car = depth[240:300, 580:690]
        off = abs(car[car > 0] - 6.85)
        lost = (abs(depth - own) > 0.1)[own > 0].mean()
        figures[name] = (depth > 0).mean(), np.median(car[car > 0]), (off < 0.1).mean(), lost
        print(
            name,
            "filled {:.1%}, car at {:.2f} m, {:.1%} within 0.1 m, own pixels lost {:.1%}".format(
                *figures[name]
            ),
        )
    filled, car, within, lost = figures["default"]
    assert filled > 0.15 and abs(car - 6.85) < 0.02 and lost < 0.02
    assert within > figures["one sweep"][2] - 0.01 > figures["all points"][2] + 0.5
    visible = rig.project(scans[5], occlusion=True)["depth"]
    assert (abs(images["occlusion"] - visible) < 1e-4)[visible > 0].mean() > 0.999

    def on_car(**params):
        x, y, z = drive.map(first_sweep=5, last_sweep=5, **params)["vertices"].T
        return ((abs(x - 7.25) < 0.75) & (abs(y) < 1) & (z > -1.4)).sum()

    kept, seen = on_car(), on_car(before=0, after=0)
    print(f"the map keeps {kept} of the car's {seen} points")
    assert kept < seen / 100


@pytest.mark.parametrize("name", ["raw 0009", "odometry 04"])
def test_against_a_sweep_left_out(server, root, name):
    """The truth is that sweep's own projection, without its hidden points."""
    client, is_raw = raymill.Client(server.url), name.startswith("raw")
    folder = root / (f"{RAW}/2011_09_26_drive_0009_sync" if is_raw else ODOMETRY)
    files = sorted((root / RAW).glob("calib_*_to_cam.txt")) if is_raw else folder / "calib.txt"
    client.put_rig("car", files, next(folder.glob("image_*2/**/*.png")))
    command = [BIN / "raymill", "drive", folder, "--name", "whole", "--url", server.url, "-q"]
    subprocess.run(command, check=True)
    whole, scans = client.drive("whole"), sorted(folder.rglob("*.bin"))
    sweeps, about = whole.sweeps().summary["sweeps"], whole.describe().summary
    poses, times = (np.array([s[key] for s in sweeps]) for key in ("world_from_lidar", "timestamp"))
    rows = {"the nearest sweep": [], "all points": [], "depth": [], "dense_depth": []}
    for left_out in range(5, 46, 5):
        truth = whole.depth(rig="car", sweeps=left_out, before=0, after=0, occlusion=True)
        kept = [i for i in range(left_out - 5, left_out + 6) if i != left_out]
        drive = client.put_drive("rest", spin=about["spin"], sweep_duration=about["sweep_duration"])
        clouds = [scans[i] for i in kept]
        drive.add_sweeps(clouds, world_from_lidar=poses[kept], timestamps=times[kept])
        at = {"rig": "car", "timestamps": times[left_out], "world_from_lidar": poses[left_out]}
        both = drive.depth(**at, occlusion=True, outputs="depth,dense_depth")
        piled = client.rig("car").project(clouds, poses=poses[kept], photo_pose=poses[left_out])
        images = [drive.depth(**at, before=0, after=0, occlusion=True)["depth"][0], piled["depth"]]
        drive.delete()
        for row, depth in zip(
            rows.values(), [*images, both["depth"][0], both["dense_depth"][0]], strict=True
        ):
            compared = (depth > 0) & (truth["depth"][0] > 0)
            error, true = abs(depth - truth["depth"][0])[compared], truth["depth"][0][compared]
            row.append(
                [(depth > 0).mean(), np.median(error), error.mean(), (error > true / 20).mean()]
            )
    doubted = [i for i in range(51) if whole.depth(rig="car", sweeps=i, format="json").warnings]
    print("the poses are doubted at", doubted)
    assert len(doubted) <= 8 * is_raw
    mapped = whole.map(first_sweep=5, last_sweep=45, every=5, format="json").summary
    print(f"the map drops {mapped['moved'] / (mapped['moved'] + mapped['points']):.1%} as moved")
    means = {key: np.mean(row, axis=0) for key, row in rows.items()}
    for key, figures in means.items():
        print("| {} | {} | {:.0%} | {:.2f} | {:.2f} | {:.1%} |".format(name, key, *figures))
    assert means["depth"][0] > 0.15 and means["depth"][3] < 0.6 * means["all points"][3]


def test_memory_does_not_follow_a_drives_length(data):
    """One real scan, stored again and again; then a frame at every tenth sweep, and a map."""
    scan, peaks = data / "lidar/kitti/000001.bin", []
    for count in 60, 600:
        with Server() as server:
            client = raymill.Client(server.url)
            client.put_rig("car", data / "lidar/kitti/000001.txt", data / "lidar/kitti/000001.jpg")
            drive = client.put_drive("long", spin="clockwise")
            for i in range(count):
                drive.add_sweeps(scan, world_from_lidar=[i / 10, 0, 0, 0, 0, 0, 1])
            for i in range(0, count, 10):
                drive.depth(rig="car", sweeps=i, format="png")
            drive.map(every=10, before=0, after=0, format="las")
            stored = drive.describe().summary["stored_bytes"]
            peaks.append((server.memory(), Client(server).gauge("device_memory_bytes")))
            print(f"{count} sweeps, {stored >> 20} MiB: host, device", np.array(peaks[-1]) // 2**20)
    assert (np.array(peaks[1]) < 1.25 * np.array(peaks[0])).all()
