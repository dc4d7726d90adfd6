"""The console's lidar view."""

import re
import subprocess

import numpy as np
from PIL import Image


def test_lidar_overlays_dropped_files(page, tmp_path):
    cloud, photo, calibration = (tmp_path / name for name in ("it's <b>;.npy", "p.png", "c.txt"))
    np.save(cloud, np.array([[x, 0, 10] for x in range(-3, 4)] + [[0, 0, -5]], "f4"))
    Image.linear_gradient("L").convert("RGB").save(photo)
    calibration.write_text(
        "P2: 200 0 128 0 0 200 128 0 0 0 1 0\nR0_rect: 1 0 0 0 1 0 0 0 1\n"
        "Tr_velo_to_cam: 1 0 0 0 0 1 0 0 0 0 1 0\n"
    )
    page.drop(".stage", cloud, photo, calibration)
    page.wait_for(".caption", "8 points on 7 pixels")
    page.wait_for("#lidar-files", cloud.name)
    page.wait_until_idle()
    assert np.ptp(page.pixels()[128, 128]) > 30  # a coloured point on the grey photo
    page.check_png_command(tmp_path)

    page.click("textarea")
    page.type('{"min_depth": 20}')
    page.click(".stage")
    page.wait_for(".caption", "on 0 pixels")
    assert page.read(".warning")

    calibration.write_text("no camera")
    page.drop(".stage", calibration)
    page.wait_for(".picture", gone=True)
    page.wait_for(".message", "calibration")


def test_lidar_sample_fills_the_street(page, server, tmp_path):
    page.click(".sample")
    page.wait_for("#lidar-files", "scan.pcd")
    caption = page.wait_for(".caption", "pixels")
    assert int(re.search(r"on ([\d,]+)", caption)[1].replace(",", "")) > 5000
    page.wait_until_idle()
    archive = server.curl.get("/console/samples.tar").ok().body
    subprocess.run(["tar", "x"], input=archive, cwd=tmp_path, check=True)
    page.check_png_command(tmp_path / "large/street")
