"""The console's scene view."""

import numpy as np


def test_scene_grows_and_is_looked_round(page, server, tmp_path):
    page.click(".sample")
    page.wait_for(".caption", "16 frames")
    page.wait_until_idle()
    ahead = page.pixels()
    page.drag(".picture", -80, 40)
    page.wait_until_idle()
    assert np.abs(page.pixels() - ahead).mean() > 5
    page.check_png_command(tmp_path)

    last = server.curl.get("/v1/scenes/room/trajectory").json["frames"][-1]
    pose = {"world_from_camera": last["world_from_camera"]}
    server.curl.post("/v1/scenes/room/frames", pose, body=np.zeros((240, 320), "u2")).ok()
    page.wait_for(".caption", "17 frames")
