"""A map that follows change, and what planners take from it. Cameras look along z, y down."""

import io

import numpy as np
import pytest
from harness import Server
from PIL import Image

from demo.fusion_shapes import Box, photograph, pinhole, pixel_rays

CAMERA = pinhole(96, 72, 80)
STILL = np.eye(4)
MAN = Box((-0.25, -0.8, 1.5), (0.25, 0.9, 1.8))
FLOOR = Box((-20, 0.9, -1), (20, 1, 20))
BAND = {"up": "-y", "min_height": -0.7, "max_height": 0.3}


def wall(z):
    return Box((-20, -20, z), (20, 20, z + 0.1))


def moved(x):
    return np.eye(4) + x * np.eye(4, k=3)


class Scene:
    def __init__(self, curl, name, **settings):
        self.curl, self.path, self.random = curl, f"/v1/scenes/{name}", np.random.default_rng(1)
        curl.put(self.path, {"camera": CAMERA, "voxel_size": 0.05, **settings}).ok()

    def see(self, solids, frames, pose=STILL, noise=0.0, colored=False, **params):
        """`noise` is times the depth squared."""
        depth, color = photograph(solids, pixel_rays(CAMERA), pose)
        depth = depth + noise * depth**2 * self.random.normal(size=(frames, *depth.shape))
        parts = {"depth": depth.astype(np.float32)}
        parts |= {"color": np.array([color] * frames)} if colored else {}
        self.curl.post(
            f"{self.path}/frames", {"world_from_camera": pose, **params}, parts=parts
        ).ok()

    def mesh(self, **params):
        return self.curl.get(f"{self.path}/mesh", params).ok()

    def vertices(self):
        return self.mesh().arrays["vertices"]

    def distance(self, *point):
        bounds = np.add.outer([-0.005, 0.005], point).ravel()
        esdf = self.curl.post(f"{self.path}/esdf", {"bounds": bounds, "voxel_size": 0.01})
        return esdf.arrays["distance"].item()

    def costmap(self, **params):
        return self.curl.post(f"{self.path}/costmap", BAND | params)


@pytest.mark.parametrize("stay", [5, 120])
def test_a_man_who_leaves_is_gone_and_an_obstacle_when_he_is_back(curl, name, stay):
    scene = Scene(curl, name)
    scene.see([MAN, wall(6)], stay, noise=0.0025)
    assert scene.distance(0, 0, 1.55) < 0 and np.isnan(scene.distance(0, 0, 2.5))
    scene.see([wall(6)], 5, noise=0.0025)
    assert not len(scene.vertices())
    assert scene.distance(0, 0, 1.55) == scene.distance(0, 0, 3.8) == 10
    assert np.isnan(scene.distance(0, 0, 4.2)) and np.isnan(scene.distance(1.5, 0, 1.5))
    scene.see([wall(6)], 100)
    scene.see([MAN, wall(6)], 5, noise=0.0025)
    assert scene.distance(0, 0, 1.2) == pytest.approx(0.3, abs=0.025)
    assert scene.distance(0, 0, 1.55) < 0 and not scene.distance(0, 0, 1.75) > 0


def test_the_air_behind_a_door_that_opens_is_free(curl, name):
    sides = [Box((-9, -9, 2), (-0.4, 9, 2.1)), Box((0.4, -9, 2), (9, 9, 2.1)), wall(3.5)]
    scene = Scene(curl, name)
    scene.see([*sides, wall(2.02)], 120)
    assert np.isnan(scene.distance(0, 0, 2.8))
    scene.see(sides, 5)
    assert scene.distance(0, 0, 2.9) == pytest.approx(0.6, abs=0.03)
    assert scene.distance(0, 0, 2.03) > 0.3 and np.isnan(scene.distance(1.2, 0, 2.8))


@pytest.mark.parametrize("voxel", [0.05, 0.02])
def test_a_box_appears_before_a_well_known_wall_and_goes(curl, name, voxel):
    scene = Scene(curl, name, voxel_size=voxel)
    scene.see([wall(2)], 110, noise=0.0025)
    scene.see([wall(2), Box((-0.3, -0.3, 1.75), (0.3, 0.3, 2))], 6, noise=0.0025)
    depth = curl.post(f"{scene.path}/render", {"outputs": "depth"}).arrays["depth"]
    assert np.abs(depth[26:46, 38:58] - 1.75).max() < 0.02
    scene.see([wall(2)], 6, noise=0.0025)
    assert np.abs(scene.vertices()[:, 2] - 2).max() < 0.02


@pytest.mark.parametrize("far", [1, 4, 10])
def test_max_weight_means_the_same_at_every_depth(curl, name, far):
    scene = Scene(curl, name, max_weight=2, max_depth=12, camera=pinhole(96, 72, 800))
    for z, frames in (far, 150), (far + 0.04, 8):
        depth = np.full((frames, 72, 96), z, np.float32)
        curl.post(f"{scene.path}/frames", {"world_from_camera": STILL}, body=depth).ok()
    depth = curl.post(f"{scene.path}/render", {"outputs": "depth"}).arrays["depth"]
    assert (depth[36, 48] - far) / 0.04 == pytest.approx(0.96, abs=0.01)


def test_noise_and_dropouts_leave_a_thin_pole_and_a_wall_alone(curl, name):
    scene, random = Scene(curl, name, voxel_size=0.02), np.random.default_rng(2)
    solids = [Box((-0.02, -2, 1.2), (0.02, 2, 1.24)), Box((-9, -9, 2.5), (-0.5, 9, 2.6)), wall(6)]
    for _ in range(4):
        # The pose is off by about a pixel, and a tenth of the readings are far ones.
        poses = [moved(x) for x in random.normal(size=15) * 0.01]
        depth = np.array([photograph(solids, pixel_rays(CAMERA), pose)[0] for pose in poses])
        depth += 0.0025 * depth**2 * random.normal(size=depth.shape)
        depth[random.random(depth.shape) < 0.1] = 9
        curl.post(f"{scene.path}/frames", {"world_from_camera": STILL}, body=depth).ok()
        x, y, z = scene.vertices().T
        assert len(np.unique(np.round(y[(z < 1.22) & (np.abs(y) < 0.4)] / 0.02 - 0.5))) >= 40
        assert np.abs(z[(z > 2) & (x < -0.6)] - 2.5).mean() < 0.004


def test_what_is_not_seen_decays_and_its_memory_is_used_again(curl, name):
    scene = Scene(curl, name, decay=2, voxel_size=0.1)
    scene.see([wall(2)], 1, timestamps=[100])
    scene.see([wall(2)], 1, moved(10), timestamps=[101.9])
    assert scene.distance(0, 0, 1.5) == pytest.approx(0.5, abs=0.01)
    before = scene.mesh(since=0)
    scene.see([wall(2)], 1, moved(10), timestamps=[102.2])
    assert np.isnan(scene.distance(0, 0, 1.5)) and scene.vertices()[:, 0].min() > 5
    removed = scene.mesh(since=before.summary["version"]).arrays["removed_blocks"].tolist()
    assert all(block in removed for block in before.arrays["blocks"].tolist() if block[0] < 6)

    held, mesh = curl.get(scene.path).json, scene.mesh().arrays
    scene.see([wall(2)], 520, moved(10), timestamps=[102.2] * 520)
    for count in "blocks", "free_blocks":
        assert curl.get(scene.path).json[count] < 0.65 * held[count]
    assert np.allclose(scene.vertices(), mesh["vertices"], atol=1e-5)
    assert scene.mesh(since=before.summary["version"]).summary["whole"]


def patched(blocks, reply):
    """Each block's triangles, with their corners' positions, normals and colours."""
    mesh = reply.arrays
    blocks = {} if reply.summary["whole"] else dict(blocks)
    for block in mesh["removed_blocks"].tolist():
        blocks.pop(tuple(block), None)
    corners = np.hstack([mesh["vertices"], mesh["normals"], mesh["colors"]])[mesh["triangles"]]
    parts = np.split(corners, np.cumsum(mesh["block_triangles"]))[:-1]
    return blocks | {
        tuple(b): p.tobytes() for b, p in zip(mesh["blocks"].tolist(), parts, strict=True)
    }


def test_patches_make_the_whole_mesh_through_a_restart_and_an_export(curl, name):
    red = Box((-0.2, -0.2, 1.2), (0.2, 0.2, 1.4), (200, 20, 20))
    steps = [([wall(2), red], 3, 0), ([wall(2)], 2, 4), ([wall(2)], 2, 0), ([wall(2)], 3, 0)]
    steps += [([wall(2), red], 2, 0), ([wall(2), red], 4, 0.3)]
    with Server() as server:
        scene, twin = Scene(server.curl, name, decay=1000), Scene(curl, name, decay=1000)
        kept, version, removed = {0: {}, 2.5: {}}, 0, 0
        for number, (solids, frames, x) in enumerate(steps):
            for each in scene, twin:
                each.see(solids, frames, moved(x), noise=0.002, colored=True)
            if number in (2, 4):  # while voxels are in doubt
                server.kill()
                scene.curl = server.start().curl
                curl.put(
                    f"{twin.path}?replace=true", body=curl.get(f"{twin.path}/export").body
                ).ok()
            for weight in kept:
                patch, whole = (scene.mesh(since=v, min_weight=weight) for v in (version, 0))
                kept[weight] = patched(kept[weight], patch)
                assert kept[weight] == patched({}, whole)
            assert number == 0 or len(patch.arrays["blocks"]) < max(len(kept[0]), 1)
            assert patch.summary["whole"] == (number == 0)
            version, removed = (
                patch.summary["version"],
                removed + len(patch.arrays["removed_blocks"]),
            )
        assert removed and kept[0] != kept[2.5] != {}
        assert np.array_equal(
            scene.mesh(since=0).arrays["triangles"], scene.mesh().arrays["triangles"]
        )
        same = scene.mesh(since=version)
        assert not same.arrays["triangles"].size and not same.summary["warnings"]
        assert scene.mesh(since=version + 1).summary["whole"]
        assert scene.curl.get(f"{scene.path}/export").body == curl.get(f"{twin.path}/export").body
    curl.get(f"{twin.path}/mesh", {"since": 1, "min_area": 1}).refused(422, "min_weight")
    curl.get(f"{twin.path}/mesh", {"since": 1, "format": "ply"}).refused(422, "safetensors")


def test_the_costmap_has_what_is_in_the_band(curl, name):
    pole, low = Box((0.5, -2, 2.02), (0.56, 0.9, 2.08)), Box((-1, 0.78, 2.2), (-0.6, 0.9, 2.6))
    scene = Scene(curl, name, voxel_size=0.025)
    scene.see([FLOOR, wall(3.02), pole, low], 2)
    reply = scene.costmap(
        bounds=[-1, 0, 1, 4], cell_size=0.1, robot_radius=0.2, inflation_radius=0.6
    )
    occupancy, clearance, cost = (reply.arrays[key] for key in ("occupancy", "clearance", "cost"))
    assert occupancy.shape == (40, 20) and occupancy.dtype == cost.dtype == np.int8
    assert np.array(reply.summary["world_from_grid"]) @ [1.5, 2, 0, 1] == pytest.approx(
        [0.5, 0.7, 2, 1]
    )
    assert occupancy[20, 15] == 100 and np.all(occupancy[30, :14] == 100)
    assert (
        not occupancy[18:29, :14].any() and np.all(occupancy[33:] == -1) and occupancy[2, 0] == -1
    )
    assert np.array_equal(np.isnan(clearance), occupancy == -1)
    assert clearance[20, 10:16] == pytest.approx([0.5, 0.4, 0.3, 0.2, 0.1, 0])
    assert cost[20, 8:16].tolist() == [0, 0, 7, 25, 56, 99, 99, 100] and cost[2, 0] == -1

    cut = scene.costmap(bounds=[-1, 0, 0.3, 2.5], cell_size=0.1)
    assert np.array_equal(cut.arrays["clearance"], clearance[:25, :13], equal_nan=True)
    lower = scene.costmap(bounds=[-1, 0, 1, 4], cell_size=0.1, min_height=-0.85, up=[0, -2, 0])
    assert lower.arrays["occupancy"][22, 2] == 100 and lower.arrays["occupancy"][22, 8] == 0
    whole = scene.costmap(outputs="occupancy,map_image")
    grey = np.choose(np.sign(whole.arrays["occupancy"]) + 1, [205, 254, 0])
    assert np.array_equal(whole.arrays["map_image"][::-1], grey) and set(grey[-1]) == {205}
    picture = Image.open(io.BytesIO(scene.costmap(format="png").ok().body))
    assert np.array_equal(np.array(picture).sum(-1)[::-1] == 0, grey == 0)

    assert "check up" in scene.costmap(min_height=5, max_height=6).summary["warnings"][0]
    assert "min_weight" in scene.costmap(min_weight=50).summary["warnings"][0]
    scene.costmap(up="+z").refused(422, "one of x, y, z")
    scene.costmap(up=[0, 0, 0]).refused(422, "direction")
    scene.costmap(min_height=1).refused(422, "max_height")
    scene.costmap(bounds=[1, 0, 0, 1]).refused(422, "minima")
    scene.costmap(cell_size=1e-4).refused(413, "cell_size")
    scene.costmap(bounds=[1e7, 0, 1e7 + 1, 1]).refused(422, "reach")
