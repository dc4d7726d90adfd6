"""The console's lidar view."""

import json
import shutil

import numpy as np
import pytest
from harness.console import MARKUP, png_pixels
from harness.curl import read_safetensors
from PIL import Image

POINT = r"Depth ([\d.]+) m · intensity \S+ at \((\d+), (\d+)\)"
STILL = [0, 0, 0, 0, 0, 0, 1]


@pytest.fixture
def wall(tmp_path):
    """Seven points 10 m ahead of a camera that sits at the lidar, and one behind it."""
    cloud, photo, calibration = (
        tmp_path / f"it's {MARKUP};.{end}" for end in ("npy", "png", "txt")
    )
    np.save(cloud, np.array([[x, 0, 10] for x in range(-3, 4)] + [[0, 0, -5]], "f4"))
    Image.linear_gradient("L").convert("RGB").save(photo)
    calibration.write_text(
        "P2: 200 0 128 0 0 200 128 0 0 0 1 0\nR0_rect: 1 0 0 0 1 0 0 0 1\n"
        "Tr_velo_to_cam: 1 0 0 0 0 1 0 0 0 0 1 0\n"
    )
    return cloud, photo, calibration


def saved_camera(page, folder):
    return json.loads(page.download("Calibration", folder).read_text())


def test_files_come_one_at_a_time_and_names_stay_text(page, wall, tmp_path):
    cloud, photo, calibration = wall
    page.drop(".stage", cloud)
    page.wait_for(".warning", "Now drop the camera's calibration")
    page.drop(".stage", calibration)
    page.wait_for(".message", "no image size")
    page.fill("[name=far]", 20)  # with no picture to recolour
    page.drop(".stage", photo)
    page.wait_for(".caption", f"{cloud.name} · 7 points")
    page.wait_until_idle()
    assert MARKUP in page.read("#lidar-files") and MARKUP in page.read("#calibration-files")
    assert "1 point" in page.read("#lidar-counts") and "Depth (m)" in page.read(".legend")
    saved = png_pixels(page.download("Picture", tmp_path).read_bytes())
    assert np.ptp(saved[257, 257]) > 100 and np.abs(saved[100, 100] - 50).max() <= 1
    arrays = read_safetensors(page.run_command(tmp_path).read_bytes())[0]
    assert list(arrays["pixels"]) == [128 * 256 + 128 + 20 * x for x in range(-3, 4)]
    assert np.load(page.download("npy", tmp_path))[128, 148] == 10

    cloud.rename(tmp_path / "moved")
    page.fill("[name=shift_x]", 0.1)
    page.wait_for(".message", f"{cloud.name} has changed or moved")

    page.drop(".stage", (tmp_path / "moved").rename(cloud))
    page.wait_for("#lidar-files", "none")
    page.wait_for("[aria-busy=true]", gone=True)
    calibration.write_text("no camera")
    page.drop(".stage", calibration)
    page.wait_for(".message", "holds no camera")
    assert page.read(".picture") is None


def test_each_of_the_six_nudges_moves_the_points_its_own_way(page, wall, tmp_path):
    page.drop(".stage", *wall)
    page.wait_for(".caption", "7 points")
    # Where the point at (3, 0, 10) goes.
    for field, value, expected in [
        ("shift_x", 0.5, (198, 128)),
        ("shift_y", 0.5, (188, 138)),
        ("shift_z", 2, (178, 128)),
        ("turn_x", 2, (188, 121)),
        ("turn_y", 2, (196, 128)),
        ("turn_z", 5, (188, 133)),
    ]:
        page.click("#reset-extrinsic")
        page.fill(f"[name={field}]", value)
        page.wait_until_idle()
        scale = page.read(".picture", "it.clientHeight") / 256
        page.hover(".picture", *(scale * (np.array(expected) - 127.5) + 3))
        assert tuple(page.readout_numbers(POINT)[1:]) == expected, field

    page.click("#reset-extrinsic")
    page.click(".modes [value=turn]")
    page.drag(".picture", 7 * scale, -5 * scale)
    page.wait_until_idle()
    assert list(page.readout_numbers(POINT)) == [9.99, 135, 123]
    page.click("[name=unchanged]")
    page.wait_for(".caption", "unchanged")
    page.hover(".picture")
    assert list(page.readout_numbers(POINT)) == [10, 128, 128]
    x, y, z = np.array(saved_camera(page, tmp_path)["camera_from_lidar"])[:3, 2]
    assert (200 * x / z, 200 * y / z) == pytest.approx((7, -5), abs=0.3)


def test_the_sample_is_stepped_checked_and_calibrated(page, server, samples, tmp_path):
    page.click(".sample")
    page.wait_for(".caption", "0.bin")
    page.click(".picture")
    page.press("PageDown")
    page.wait_for(".caption", "1.bin")
    page.click("#check")
    page.wait_for(".verdict.failed", "it has moved")
    assert page.download("Calibration", tmp_path).name == "camera-failed.json"

    page.click("#calibrate")
    page.wait_for(".verdict.good", "calibration from 3 frames")
    page.wait_until_idle()
    assert float(page.read("[name=turn_y]", "it.value")) == pytest.approx(2, abs=0.15)
    saved = page.download("Calibration", tmp_path)
    stored = server.curl.put("/v1/rigs/found", parts={"calibration": saved}).ok().json["camera"]
    server.curl.delete("/v1/rigs/found").ok()
    again = json.loads(page.run_command(samples).read_text())
    assert np.allclose(stored["camera_from_lidar"], again["camera_from_lidar"], atol=1e-9)
    page.fill("[name=shift_x]", 0.1)
    page.wait_for(".verdict", gone=True)


def test_a_folder_in_kittis_layout_is_played(page, wall, tmp_path):
    cloud, photo, calibration = wall
    drive = tmp_path / "04"
    for folder in ("velodyne", "image_2", "image_3"):
        (drive / folder).mkdir(parents=True)
    for frame in range(3):
        np.save(drive / f"velodyne/{frame:06}.npy", np.load(cloud)[frame:])
        shutil.copy(photo, drive / f"image_2/{frame:06}.png")
    shutil.copy(photo, drive / "image_3/000000.png")
    (drive / "times.txt").write_text("0\n0.1\n0.2\n")
    (drive / "calib.txt").write_text(
        calibration.read_text() + "P3: 200 0 128 -100 0 200 128 0 0 0 1 0\n"
    )
    page.drop(".stage", drive)
    page.wait_for(".caption", "000000.npy · 7 points")
    page.click("#play")
    page.wait_for(".caption", "000002.npy · 5 points")
    page.wait_for("#play", "Play")
    assert len(read_safetensors(page.run_command(tmp_path).read_bytes())[0]["pixels"]) == 5
    page.fill("[name=photos]", "04/image_3")
    page.wait_for(".warning", "No photo has the name of 2 clouds")
    assert saved_camera(page, tmp_path)["camera_from_lidar"][0][3] == -0.5


def test_each_camera_gets_the_calibration_of_its_name(page, wall, tmp_path):
    cloud, photo, calibration = wall
    drive = tmp_path / "drive"
    for folder in ("calib", "label", "front", "left"):
        (drive / folder).mkdir(parents=True)
    shutil.copy(cloud, drive / "0.npy")
    (drive / "label/0.json").write_text("[]")
    for name, focal_length in ("front", "200"), ("left", "100"):
        shutil.copy(photo, drive / name / "0.png")
        (drive / f"calib/{name}.txt").write_text(
            calibration.read_text().replace("200", focal_length)
        )
    page.drop(".stage", drive)
    page.wait_for(".command", '"K":[[200,')
    page.fill("[name=photos]", "drive/left")
    page.wait_for(".command", '"K":[[100,')
    page.wait_until_idle()
    assert page.read(".warning") is None


def test_another_clients_drive_grows_and_is_calibrated(page, server, samples, tmp_path):
    curl, path = server.curl, "/v1/drives/town"

    def add(frame):
        sweep = {"timestamps": [frame], "world_from_lidar": STILL}
        curl.post(f"{path}/sweeps", sweep, parts={"points": samples / f"scans/{frame}.bin"}).ok()
        photo = {"photo.front": samples / f"photos/{frame}.jpg"}
        curl.post(f"{path}/photos", {"timestamps": [frame]}, parts=photo).ok()

    curl.put(path).ok()
    page.wait_for(".warning", "no sweeps yet")
    add(0)
    page.wait_for(".warning", "store a rig")
    cameras = {
        "calibration.back": samples / "calibration.yaml",
        "calibration.front": samples / "rough.yaml",
    }
    curl.put("/v1/rigs/car", parts=cameras).ok()
    page.wait_for(".caption", "0.00 s")
    page.fill("[name=turn_y]", 1)
    add(1)
    add(2)
    page.wait_for("[name=frame][max='2']")
    page.fill("[name=frame]", 2)
    page.wait_for(".caption", "2.00 s")
    page.wait_until_idle()
    assert page.read("[name=turn_y]", "it.value") == "1"

    page.hover(".picture", 30, 90)
    depth, column, row = page.readout_numbers(POINT)
    image = read_safetensors(page.run_command(tmp_path).read_bytes())[0]["front/depth"][0]
    assert depth == pytest.approx(image[int(row), int(column)], abs=0.006)
    page.fill("[name=opacity]", 0)
    saved = png_pixels(page.download("Picture", tmp_path).read_bytes())[::2, ::2]
    assert np.abs(saved - np.asarray(Image.open(samples / "photos/2.jpg"))).mean() < 4

    page.click("#calibrate")
    page.wait_for(".verdict.good")
    assert float(page.read("[name=turn_y]", "it.value")) == pytest.approx(2, abs=0.15)
    cameras["calibration.front"] = samples / "calibration.yaml"
    curl.put("/v1/rigs/car", {"replace": True}, parts=cameras).ok()
    page.wait_for(".verdict", gone=True)
    assert page.read("[name=turn_y]", "it.value") == "0"
    curl.delete(path).ok()
    page.wait_for(".empty")
    assert page.read(".verdict") is None
