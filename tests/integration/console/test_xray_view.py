"""The console's X-ray view."""

import numpy as np


def test_xray_is_steered_by_mouse_and_keys(page, tmp_path):
    page.wait_for(".empty", "Drop a CT")
    page.click(".sample")
    page.wait_for(".caption", "LAO 0° · CRA 0°")
    page.wait_until_idle()
    frontal = page.pixels()
    page.drag(".picture", -100, 0)
    page.wait_for(".caption", "LAO 30°")
    page.press("ArrowDown")
    page.wait_for(".caption", "LAO 30° · CAU 5°")
    page.wait_until_idle()
    assert np.abs(page.pixels() - frontal).mean() > 5
    page.check_png_command(tmp_path)


def test_xray_takes_dropped_files_and_explains_bad_ones(page, server, tmp_path):
    header = "NRRD0004\ntype: short\ndimension: 3\nsizes: 4 5 6\nspacings: 2 2 2\n"
    scan = tmp_path / "<b>my scan.nrrd"
    scan.write_bytes(f"{header}endian: little\nencoding: raw\n\n".encode() + bytes(240))
    page.drop(".stage", scan)
    page.wait_for(".facts", "4 × 5 × 6")
    assert server.curl.get("/v1/volumes/b-my-scan").ok().json["size"] == [4, 5, 6]

    scan.write_text("a shopping list")
    page.drop(".stage", scan)
    page.wait_for(".message", server.curl.put("/v1/volumes/list", body=scan).json["detail"])
