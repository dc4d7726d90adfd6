"""KITTI's scans as streets, against the points and colours that `raymill drive` gives them.

With `pytest -s`, it prints the manual's figures. RAYMILL_RECORDINGS is as in test_calibration.py.
"""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import BIN, Server, read_safetensors
from scipy.spatial import cKDTree

RAW, ODOMETRY = "RAW/2011_09_26/2011_09_26_drive_0009_sync", "ODOMETRY/sequences/04"


def run(url, task, drive, scans, output):
    folder = Path(os.environ["RAYMILL_RECORDINGS"]) / "kitti-sample/KITTI_SAMPLE" / drive
    command = [
        BIN / "raymill",
        task,
        folder,
        "--url",
        url,
        "-o",
        output,
        "--json",
        "--frames",
        scans,
    ]
    done = subprocess.run(command, check=True, capture_output=True)
    assert b"warning" not in done.stderr
    return read_safetensors(output.read_bytes())[0], json.loads(done.stdout)


@pytest.mark.skipif("RAYMILL_RECORDINGS" not in os.environ, reason="needs RAYMILL_RECORDINGS")
@pytest.mark.parametrize("drive, scans", [(RAW, "2"), (RAW, "51"), (ODOMETRY, "51")])
def test_the_mesh_lies_on_the_drives_points_and_has_their_colors(tmp_path, drive, scans):
    with Server("--device-memory", "2G") as server:
        mesh, summary = run(server.url, "fuse", drive, scans, tmp_path / "mesh.safetensors")
        cloud, _ = run(server.url, "drive", drive, scans, tmp_path / "map.safetensors")
    path = np.array([frame["world_from_camera"] for frame in summary["trajectory"]])[:, :3, 3]
    returns = cKDTree(cloud["vertices"], balanced_tree=False)
    astray = np.isinf(returns.query(mesh["vertices"][::23], distance_upper_bound=0.5)[0]).mean()
    points, colors = cloud["vertices"][::97], cloud["colors"][::97].astype(int)
    off_path = cKDTree(path).query(points)[0]
    near = (off_path > 2.5) & (off_path < 20)
    points, colors = points[near], colors[near]
    reach, nearest = cKDTree(mesh["vertices"], balanced_tree=False).query(points)
    off = np.abs(np.sum((points - mesh["vertices"][nearest]) * mesh["normals"][nearest], 1))
    covered, seen = (reach < 0.2).mean(), colors.any(1)
    tints = np.abs(mesh["colors"][nearest] - colors)[seen].mean(1)
    print(
        f"\n{len(mesh['triangles'])} triangles; of {len(points)} points within 20 m of the path, "
        f"{covered:.1%} are within 20 cm of the mesh, at a median of {1000 * np.median(off):.0f} "
        f"mm; colours differ by a median of {np.median(tints):.0f} of 255; "
        f"{astray:.1%} of the mesh is over 50 cm from every point"
    )
    assert covered > 0.8 and np.median(off) < 0.06 and np.median(tints) < 20
    assert astray < (0.05 if scans == "51" else 0.1)
