"""The console's X-ray, registration and lidar views on real data, at desktop and phone width.

RAYMILL_RECORDINGS names a folder with kitti-sample, as in test_calibration.py. With
RAYMILL_SCREENSHOTS set to a folder, each step leaves a picture there.
"""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import BIN, Server
from harness.console import DESKTOP, PHONE, Console
from harness.curl import read_safetensors

from tests.reference.drr.siddon import target_error

POINT = r"Depth ([\d.]+) m · intensity \S+ at \((\d+), (\d+)\)"


class Visit(Console):
    def step(self, name):
        self.wait_until_idle()
        self.read("main", "it.scrollTo(0, 0)")
        self.keep_screenshot(f"{name}-{'phone' if self.size == PHONE else 'desktop'}")
        self.check_page()

    def point(self, right, down):
        if self.size == PHONE:
            self.touch(".picture", [(right, down)])
        else:
            self.hover(".picture", right, down)


@pytest.fixture
def server():
    with Server() as server:
        yield server


@pytest.fixture(params=[DESKTOP, PHONE], ids=["desktop", "phone"])
def page(server, request):
    with Visit(server.url) as page:
        page.size = request.param
        yield page


@pytest.fixture
def kitti():
    if "RAYMILL_RECORDINGS" not in os.environ:
        pytest.skip("needs RAYMILL_RECORDINGS; see the top of this file")
    return Path(os.environ["RAYMILL_RECORDINGS"], "kitti-sample/KITTI_SAMPLE")


def test_xrays_of_real_scans(page, data, tmp_path):
    page.show("xray", page.size)
    page.step("xray-empty")
    page.drop(".stage", data / "ct/head_ge_dicom.tar.xz")
    page.wait_for(".facts", "512 × 512")
    page.fill("[name=primary]", 90)
    page.fill("[name=quantity]", "mip")
    page.wait_for(".legend", "HU")
    page.step("xray-head")

    page.drop(".stage", data / "ct/slab.nrrd", data / "ct/slab_labels.nii.gz")
    page.wait_for(".legend", "Label 1")
    page.fill("[name=quantity]", "attenuation")
    page.fill("[name=primary]", 0)
    page.fill("[name=secondary]", 35)
    page.click("#all-labels")
    page.wait_until_idle()
    page.point(-40, 0)
    value, column, row = page.readout_numbers(r"Attenuation (\S+) at \((\d+), (\d+)\) · labels .*5")
    image = read_safetensors(page.run_command(tmp_path).read_bytes())[0]["image"][0]
    assert value == pytest.approx(image[int(row), int(column)], rel=1e-3)
    page.step("xray-labels")


def test_a_real_wrist_is_registered_from_a_start_set_by_hand(page, server, data, tmp_path):
    wrist = data / "xray/wrist"
    geometry = json.loads((wrist / "geometry.json").read_text())
    reference = np.array(geometry["frames"]["2"]["world_from_radius"])
    page.show("register", page.size)
    names = "radius.nii.gz", "2_cam1.png", "2_cam2.png", "geometry.json"
    page.drop(".stage", *(wrist / name for name in names))
    page.wait_for(".caption", "Start pose")
    rough = {"shift_x": 100, "shift_y": 150, "shift_z": 85, "turn_x": 90, "turn_z": 180}
    for field, value in rough.items():
        page.fill(f"[name={field}]", value)
    page.step("register-start")
    page.click("#run-registration")
    page.wait_for(".verdict.good")
    found = json.loads(page.download("Pose", tmp_path).read_text())["world_from_volume"]
    error = target_error(found, reference, server.curl.get("/v1/volumes/radius").json)
    print(f"{error:.2f} mm from the reference")
    assert error < 1
    page.step("register-good")
    page.click("#zoom-to-ct")
    page.step("register-zoomed")

    # The other bone does not fit there.
    page.drop(".stage", wrist / "metacarpal3.nii.gz")
    page.wait_for(".verdict", gone=True)
    (tmp_path / "start.json").write_text(json.dumps({"initial": reference.tolist()}))
    page.drop(".stage", tmp_path / "start.json")
    page.fill("[name=search]", "off")
    page.click("#run-registration")
    assert "Uncertainty" not in page.wait_for(".verdict.failed")
    page.step("register-failed")


def test_a_dropped_kitti_drive_is_nudged_and_calibrated(page, kitti, tmp_path):
    page.show("lidar", page.size)
    page.step("lidar-empty")
    page.drop(".stage", kitti / "RAW/2011_09_26")
    page.wait_for(".caption", "0000000000.bin")
    published = json.loads(page.download("as given", tmp_path).read_text())["camera_from_lidar"]
    page.fill("[name=frame]", 20)
    for field, value in {"turn_y": 2, "turn_x": -1, "shift_x": 0.08}.items():
        page.fill(f"[name={field}]", value)
    page.step("lidar-nudged")
    page.click("#calibrate")
    page.wait_for(".verdict.good")
    found = json.loads(page.download("good", tmp_path).read_text())["camera_from_lidar"]
    error = found @ np.linalg.inv(published)
    degrees = np.degrees(np.arccos((np.trace(error[:3, :3]) - 1) / 2))
    print(f"{degrees:.2f} degrees and {np.linalg.norm(error[:3, 3]):.3f} m from the published one")
    assert degrees < 0.3 and np.linalg.norm(error[:3, 3]) < 0.08
    page.point(10, 30)
    page.readout_numbers(POINT)
    page.step("lidar-calibrated")


def test_a_drive_that_the_command_stored(page, server, kitti, tmp_path):
    folder = kitti / "ODOMETRY/sequences/04"
    subprocess.run(
        [BIN / "raymill", "--url", server.url, "drive", folder, "--name", "04"], check=True
    )
    page.show("lidar", page.size)
    page.wait_for(".warning", "calibration")
    page.drop(".stage", folder / "calib.txt", folder / "image_2/000000.png")
    page.wait_for(".caption", "0.00 s")
    page.fill("[name=frame]", 25)
    page.fill("[name=neighbours]", 5)
    page.wait_until_idle()
    page.point(10, 30)
    depth, column, row = page.readout_numbers(POINT)
    image = read_safetensors(page.run_command(tmp_path).read_bytes())[0]["depth"][0]
    assert depth == pytest.approx(image[int(row), int(column)], abs=0.006)
    page.step("lidar-stored")
    page.fill("[name=output]", "dense_depth")
    page.fill("[name=opacity]", 60)
    page.click("#check")
    page.wait_for(".verdict.good", "it has not moved")
    page.step("lidar-checked")


@pytest.mark.parametrize(
    "folder, names",
    [
        ("nuscenes", ["LIDAR_TOP.pcd.bin", "CAM_FRONT.jpg", "calibration.json"]),
        ("opencalib", ["calib.pcd", "calib.jpg", "calib.txt"]),
    ],
)
def test_single_frames_of_other_rigs(page, data, folder, names, tmp_path):
    page.show("lidar", page.size)
    page.drop(".stage", *(data / "lidar" / folder / name for name in names))
    page.wait_for(".caption", "points")
    page.step(f"lidar-{folder}")
    assert (np.load(page.download("npy", tmp_path)) > 0).sum() > 3000
