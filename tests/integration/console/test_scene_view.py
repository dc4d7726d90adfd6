"""The console's scene view."""

import json
import re

import numpy as np
import pytest
from harness.console import MARKUP, PHONE, png_pixels
from PIL import Image

from demo.fusion_shapes import distance, pinhole
from tests.integration.rgbd import CAMERA, facing, record
from tests.integration.test_fusion_loops import SOLIDS, create, send

FAR = np.array([5e5, 4e6, 100])


@pytest.fixture(scope="module")
def lap():
    true = facing(np.cumsum([0, 2, 4] + [6] * 63), 0.3)
    return true, *record(SOLIDS, true)


@pytest.fixture(autouse=True)
def no_scenes(server):
    for scene in server.curl.get("/v1/scenes").json["scenes"]:
        server.curl.delete(f"/v1/scenes/{scene['name']}").ok()


def wait_for_mesh(page, curl, scene):
    whole = curl.get(f"{scene}/mesh?outputs=vertices").ok().summary
    page.wait_for(".caption", f"{whole['frames']} frames · {whole['triangles']:,} triangles")
    page.wait_until_idle()


def wait_for_change(page, action):
    before = page.pixels()
    action()
    page.wait_until(lambda: np.abs(page.pixels() - before).mean() > 1, "another picture")
    page.wait_until_idle()


def height_range(page):
    page.fill("[name=coloring]", "height")
    page.wait_until_idle()
    return [
        float(end)
        for end in re.match(r"(\S+)\s+Height \(m\)\s+(\S+)", page.read(".legend")).groups()
    ]


def position(page):
    text = page.wait_for(".readout", ", z ")
    return np.array(re.search(r"x (\S+), y (\S+), z (\S+) m", text).groups(), float)


def test_the_sample_is_steered_and_saved(page, server, tmp_path):
    page.click(".sample")
    page.wait_for(".caption", "16 frames")
    wait_for_mesh(page, server.curl, "/v1/scenes/room")
    whole = page.pixels()
    assert np.ptp(whole, axis=2).mean() > 5  # in colour
    wait_for_change(page, lambda: page.drag(".picture", -80, 40))
    assert page.read("[name=viewpoint]", "it.value") == "free"
    wait_for_change(page, lambda: page.scroll(".picture", -200))
    wait_for_change(page, lambda: page.press("ArrowLeft"))
    wait_for_change(page, lambda: page.press("0"))
    assert np.array_equal(page.pixels(), whole)

    assert np.array_equal(png_pixels(page.download("PNG", tmp_path).read_bytes()), whole)
    ply = server.curl.get("/v1/scenes/room/mesh?format=ply").body
    assert page.download("PLY", tmp_path).read_bytes() == ply
    assert b"block_triangles" in page.run_command(tmp_path).read_bytes()
    assert (tmp_path / "mesh.ply").read_bytes() == ply


def test_the_mesh_grows_by_patches_and_follows_a_loop(page, server, lap):
    """Focal lengths that are 2% off make the turn drift, so that closing the loop moves the map."""
    true, depth, color = lap
    scene = create(server.curl, "lap", camera=pinhole(160, 120, 134), durable=False)
    send(server.curl, scene, depth[:8], color[:8], world_from_camera=true[0], track=True)
    wait_for_mesh(page, server.curl, scene)
    send(server.curl, scene, depth[8:14], color[8:14])
    wait_for_mesh(page, server.curl, scene)
    assert int(re.search(r"since=(\d+)", page.read(".command pre"))[1]) > 0
    wait_for_change(page, lambda: page.fill("[name=viewpoint]", "follow"))
    patched = page.pixels()
    page.show("scene")
    wait_for_mesh(page, server.curl, scene)
    wait_for_change(page, lambda: page.fill("[name=viewpoint]", "follow"))
    assert np.abs(page.pixels() - patched).mean() < 0.05 < patched.std()

    send(server.curl, scene, depth[14:16] * 0, color[14:16])
    page.wait_for(".verdict", "The latest frame is lost")
    send(server.curl, scene, depth[14:], color[14:])
    wait_for_mesh(page, server.curl, scene)
    assert page.read(".verdict") is None
    [earlier, later], *_ = server.curl.get(f"{scene}/trajectory?loops=true").json["loops"]
    page.wait_for("#scene-events", "Frames 14 to 15 lost: no depth")
    page.wait_for("#scene-events", f"Loop from frame {later} back to {earlier}")
    for mark in (0xFF, 0x4D, 0x6A), (0x3E, 0xE6, 0xC4):
        assert np.all(page.pixels() == mark, axis=2).sum() > 20

    create(server.curl, "lap", replace=True)  # whose versions start again
    send(server.curl, scene, depth[30:32], world_from_camera=true[30:32])
    wait_for_mesh(page, server.curl, scene)
    assert page.read("#scene-events") is None


def test_a_far_scene_is_read_by_touch_on_a_phone(page, server, lap):
    true, depth, _ = (array[:6].copy() for array in lap)
    true[:, :3, 3] += FAR
    scene = create(server.curl, "far", durable=False)
    send(server.curl, scene, depth, world_from_camera=true)
    page.show("scene", PHONE)
    wait_for_mesh(page, server.curl, scene)
    page.fill("[name=viewpoint]", "follow")
    low, high = height_range(page)
    assert low == pytest.approx(100, abs=0.1) and 101 < high < 102.7

    page.touch(".picture", [(20, -20)])
    assert abs(distance(SOLIDS, position(page)[None] - FAR)[0]) < 0.04
    pinch = [[(-gap, 0), (gap, 0)] for gap in (20, 25, 30)]
    wait_for_change(page, lambda: page.touch(".picture", *pinch))
    wait_for_change(page, lambda: page.touch(".picture", [(0, 0)], [(20, 0)], [(40, 0)]))
    pan = [[(-20, down), (20, down)] for down in (0, 15, 30)]
    wait_for_change(page, lambda: page.touch(".picture", *pan))


def test_a_dropped_recording_gets_its_photos_and_times(page, server, lap, tmp_path):
    """As in TUM's recordings, photos have times of their own. The last frame has none."""
    _, depth, color = lap
    folder = tmp_path / MARKUP
    for name in "depth", "rgb", MARKUP:
        (folder / name).mkdir(parents=True)
    times = [9.9, 10.0, 10.1, 10.2]
    for index, time in enumerate(times):
        millimetres = Image.fromarray((1000 * depth[index]).astype("u2"))
        millimetres.save(folder / f"depth/{time:.3f}.png")
        if index < 3:
            Image.fromarray(color[index]).save(folder / f"rgb/{time - 0.02:.3f}.png")
    Image.fromarray(color[0]).save(folder / MARKUP / "cover.jpg")
    (folder / "intrinsics.json").write_text(json.dumps(CAMERA))
    page.fill("[name=voxel_size]", 0.04)
    page.drop(".stage", folder)
    page.wait_for(".caption", "4 frames")
    page.wait_until_idle()
    assert f"{MARKUP}/rgb are used" in page.read(".warnings")
    assert "1 frame, which got no colour" in page.read(".warnings")
    scene = "/v1/scenes/" + page.read("[name=resource]", "it.value")
    described, frames = server.curl.get(scene).json, server.curl.get(f"{scene}/trajectory").json
    assert described["colored"] and described["lost_frames"] == 0
    assert np.allclose(np.ravel(described["camera"]["K"]), np.ravel(CAMERA["K"]))
    assert [frame["timestamp"] for frame in frames["frames"]] == times
    assert height_range(page)[0] == pytest.approx(-1.3, abs=0.1)  # the floor, from a tilted camera

    (tmp_path / f"{MARKUP}.png").write_text("a shopping list")
    page.drop(".stage", tmp_path / f"{MARKUP}.png")
    page.wait_for(".message", f"{MARKUP}.png is no depth frame")
