"""Frames from any sensor: other cameras, masks, rigs and lidars."""

import numpy as np
import pytest
import raymill
from harness import Server

from demo import fusion as furnished
from demo.fusion_shapes import Box, distance, look_at, photograph, pinhole, pixel_rays
from tests.integration.client_support import token_of

RED, GREEN, BLUE, GREY = (220, 30, 30), (30, 200, 30), (30, 30, 220), (120, 120, 120)
POST = Box((0.9, -0.1, -1), (1.0, 0.1, 2), RED)
ROOM = [
    POST,
    Box((2, -9, -9), (3, 9, 9), GREEN),
    Box((-3, -9, -9), (-2, 9, 9), BLUE),
    Box((-9, -9, -2), (9, 9, -1), GREY),
    Box((-9, 1.5, -9), (9, 3, 9), GREY),
    Box((-9, -3, -9), (9, -1.5, 9), GREY),
]
CAMERA, WIDE = pinhole(80, 60, 70), pinhole(64, 64, 40)
AHEAD, BEHIND = look_at((0, 0, 0), (1, 0, 0)), look_at((0, 0.2, 0), (-1, 0.2, 0))
BESIDE = look_at((0, -0.2, 0), (1, -0.15, 0))
CAMERAS = {
    "front": (CAMERA, AHEAD),
    "back": (WIDE, BEHIND),
    "rgb": (pinhole(200, 120, 110), BESIDE),
}
RIG = {
    "cameras": {
        name: {**camera, "lidar_from_camera": pose} for name, (camera, pose) in CAMERAS.items()
    }
}
LIDAR = {"camera": None, "lidar": {"width": 512}, "max_depth": 6}


def shoot(name, world_from_rig=np.eye(4)):  # noqa: B008
    camera, pose = CAMERAS[name]
    return photograph(ROOM, pixel_rays(camera), world_from_rig @ pose)


def moved(x, turn=0.0):
    cos, sin = np.cos(turn), np.sin(turn)
    return np.array([[cos, -sin, 0, x], [sin, cos, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])


def sweep(pose_at):
    """A clockwise turn of 0.1 s, which faces +x at time 0: x, y, z, intensity and time."""
    columns = []
    for times in np.linspace(-0.05, 0.05, 480, endpoint=False).reshape(60, 8):
        bearing, up = np.meshgrid(-20 * np.pi * times, np.radians(np.arange(-30, 11, 2)))
        rays = np.dstack([np.cos(up) * np.cos(bearing), np.cos(up) * np.sin(bearing), np.sin(up)])
        ranges = photograph(ROOM, rays, pose_at(times.mean()))[0]
        columns.append(np.dstack([rays * ranges[..., None], 0 * up, 0 * up + times.mean()]))
    return np.concatenate(columns, 1).reshape(-1, 5).astype(np.float32)


class Scene:
    def __init__(self, curl, name, **settings):
        self.curl, self.path = curl, f"/v1/scenes/{name}"
        curl.put(self.path, {"camera": CAMERA, "voxel_size": 0.04, **settings}).ok()

    def send(self, parts, **params):
        return self.curl.post(f"{self.path}/frames", params, parts=parts)

    def mesh(self):
        return self.curl.get(f"{self.path}/mesh").ok().arrays

    def error(self, share=90):
        return np.percentile(np.abs(distance(ROOM, self.mesh()["vertices"])), share)

    def colors_at(self, x):
        """Of the middle of the wall there."""
        mesh = self.mesh()
        inside = (np.abs(mesh["vertices"] - [x, 0, 0]) < [0.05, 0.8, 0.3]).all(1)
        assert inside.sum() > 100
        return mesh["colors"][inside].astype(int)


def share_of(colors, color):
    return (np.abs(colors - color).max(1) < 30).mean()


def test_each_frame_may_have_its_own_camera(curl, name):
    scene, (front, _), (back, blue) = Scene(curl, name), shoot("front"), shoot("back")
    scene.send({"depth": back}, world_from_camera=BEHIND).refused(422, "64 x 64", "80 x 60")
    parts = {"depth": back, "color": blue}
    scene.send(parts, world_from_camera=BEHIND, camera={"K": WIDE["K"]}).ok()
    assert scene.error() < 0.01 and share_of(scene.colors_at(-2), BLUE) > 0.95

    both, parts = Scene(curl, name + "-both"), [("depth", front), ("depth", back)]
    both.send(parts, frame_cameras=[CAMERA]).refused(422, "2 frames and 1 frame_cameras")
    both.send(parts, world_from_camera=[AHEAD, BEHIND], frame_cameras=[CAMERA, WIDE]).ok()
    assert both.error() < 0.01 and np.ptp(both.mesh()["vertices"][:, 0]) > 3.9
    changed = {"world_from_camera": [AHEAD, BEHIND], "frame_cameras": [CAMERA, pinhole(64, 64, 41)]}
    both.send(parts, index=0, **changed).refused(409, "index 1")


def test_a_larger_picture_is_averaged_down(curl, name):
    stripes = np.zeros((180, 240, 3), np.uint8)
    stripes[:, ::3] = 240
    scene, depth = Scene(curl, name), shoot("front")[0]
    scene.send({"depth": depth, "color": stripes[:100]}).refused(422, "240 x 100", "color_camera")
    scene.send({"depth": depth, "color": stripes}, world_from_camera=AHEAD).ok()
    assert np.abs(scene.colors_at(2) - 80).max() <= 1


def test_color_from_another_camera_stays_off_what_it_cannot_see(curl, name):
    parts = {"depth": shoot("front")[0], "color": shoot("rgb")[1]}
    camera = {"K": CAMERAS["rgb"][0]["K"], "depth_from_color": np.linalg.inv(AHEAD) @ BESIDE}
    scene = Scene(curl, name)
    scene.send(parts, world_from_camera=AHEAD, color_camera=camera).ok()
    wall = scene.colors_at(2)
    assert share_of(wall, GREEN) > 0.7 and (wall[:, 0] - wall[:, 1]).max() < 30

    curl.put(f"/v1/rigs/{name}", RIG).ok()
    mounted = Scene(curl, name + "-rig")
    parts = {"depth.front": parts["depth"], "color.rgb": parts["color"]}
    mounted.send(parts, world_from_camera=AHEAD, rig=name).ok()
    assert np.abs(mounted.colors_at(2) - wall).max() <= 1


def test_a_color_camera_in_other_units_gets_warnings(curl, name):
    parts = {"depth": shoot("front")[0], "color": shoot("front")[1]}
    camera = {"K": pinhole(240, 180, 210)["K"], "color_from_depth": [15, 0, 0, 0, 0, 0, 1]}
    reply = Scene(curl, name).send(parts, world_from_camera=AHEAD, color_camera=camera).ok()
    size, baseline = reply.summary["warnings"]
    assert "pictures are 80 x 60" in size and "240 x 180" in size and "15 m" in baseline


def test_a_mask_leaves_out_its_zeros(curl, name):
    scene, (depth, _) = Scene(curl, name), shoot("front")
    wall, given = depth > 1.2, {"world_from_camera": AHEAD}
    frames = scene.send({"depth": np.array([depth] * 2), "mask": wall}, **given).ok().json
    assert [frame["valid_pixels"] for frame in frames["frames"]] == [wall.sum()] * 2
    assert not frames["warnings"] and distance([POST], scene.mesh()["vertices"]).min() > 0.3

    masks = np.array([wall, 0 * wall], np.uint8)
    answer = scene.send({"depth": np.array([depth] * 2), "mask": masks}, **given).ok().json
    assert [frame["valid_pixels"] for frame in answer["frames"]] == [wall.sum(), 0]
    assert len(answer["warnings"]) == 1 and "nonzero" in answer["warnings"][0]
    scene.send({"depth": depth, "mask": masks}).refused(422, "2 mask", "one for all")
    scene.send({"depth": depth, "mask": wall[:9]}).refused(422, "mask", "80 x 9")
    scene.send({"depth": depth, "mask": ~wall}, index=0, **given).refused(409)


def test_masked_pixels_take_no_part_in_tracking(curl, name):
    shots = [
        photograph(furnished.ROOM, pixel_rays(CAMERA), pose) for pose in furnished.walk(3, 0.01)
    ]
    depth, color = (np.array(each) for each in zip(*shots, strict=True))
    mask = np.tile(np.arange(80) >= 20, (60, 1))

    def track(suffix):
        parts = {"depth": depth, "color": color, "mask": mask}
        return Scene(curl, name + suffix, max_depth=6).send(parts).ok().json["frames"]

    frames = track("-clear")
    depth[1:, ~mask] -= 0.02
    color[1:, ~mask] = RED
    assert track("-spoilt") == frames and {frame["status"] for frame in frames} == {"tracked"}


def rig_parts(poses):
    return [(f"depth.{name}", shoot(name, pose)[0]) for pose in poses for name in ("back", "front")]


def test_a_rigs_cameras_give_a_frame_each(curl, name):
    curl.put(f"/v1/rigs/{name}", RIG).ok()
    scene, poses = Scene(curl, name), [moved(0), moved(0.1, 0.2)]
    wanted = [pose @ camera for pose in poses for camera in (BEHIND, AHEAD)]
    for given in {"world_from_lidar": poses}, {"world_from_camera": wanted[::2]}:
        frames = scene.send(rig_parts(poses), rig=name, timestamps=[5, 6], **given).ok().json
        assert [frame["timestamp"] for frame in frames["frames"]] == [5, 5, 6, 6]
        assert np.allclose([frame["world_from_camera"] for frame in frames["frames"]], wanted)
    assert scene.error() < 0.01

    depth = shoot("front")[0]
    scene.send({"depth.front": depth}).refused(422, "needs rig")
    scene.send({"depth": depth}, rig=name).refused(422, "depth.front")
    scene.send({"depth.back": depth}, rig=name).refused(422, "80 x 60", "64 x 64")
    scene.send({"depth.front": depth}, rig="none").refused(404, "rig")
    scene.send(rig_parts(poses)[:3], rig=name).refused(422, "1 depth.front")


@pytest.mark.parametrize("timed_by", ["time_field", "spin", "twist"])
def test_scans_are_deskewed_and_fused(curl, name, timed_by):
    """The lidar goes at 3 m/s and turns at 2 rad/s, so an uncorrected wall is 20 cm off."""
    times = [0, 0.1]
    poses = [moved(-0.5 + 3 * time, 2 * time) for time in times]
    scans = [sweep(lambda t, at=at: moved(-0.5 + 3 * (at + t), 2 * (at + t))) for at in times]
    spin = {"lidar": {**LIDAR["lidar"], "spin": "clockwise"}} if timed_by == "spin" else {}
    scene = Scene(curl, name, **LIDAR | spin)
    params = {"world_from_lidar": poses, "timestamps": times}
    if timed_by == "twist":
        params = {"world_from_lidar": poses[0], "twist": [3, 0, 0, 0, 0, 114.6], "timestamps": [0]}
    if timed_by != "spin":
        params["time_field"] = "4"
    parts = [("points", scan) for scan in scans[: len(params["timestamps"])]]
    answer = scene.send(parts, **params).ok().json
    assert not answer["warnings"] and answer["frames"][0]["status"] == "given"
    assert np.allclose(answer["frames"][0]["world_from_camera"], poses[0] @ AHEAD)
    assert scene.error() < 0.03 and len(scene.mesh()["vertices"]) > 5000


def test_scans_say_what_they_lack(curl, name):
    scene, scan = Scene(curl, name, **LIDAR), sweep(lambda _: moved(0))
    given = {"world_from_lidar": moved(0)}
    scene.send({"points": scan}).refused(422, "world_from_lidar")
    scene.send({"points": scan}, world_from_camera=AHEAD).refused(422, "world_from_lidar")
    scene.send({"points": scan, "color": shoot("rgb")[1]}, **given).refused(422, "rig")
    scene.send({"points": scan, "depth": shoot("front")[0]}, **given).refused(422, "another")
    scene.send({"depth": shoot("front")[0]}).refused(422, "camera", "points")
    scene.send({"points": scan}, twist=[1] * 6, **given).refused(422, "time_field")
    overhead = Scene(curl, name + "-up", **LIDAR | {"lidar": {"width": 67}})
    overhead.send({"points": np.float32([[0, 0, 2, 0]] * 9)}, **given).ok()
    for points, params, word in [
        (scan, {"time_field": "4"}, "twist"),
        (1000 * scan, {}, "max_depth"),
        (0 * scan, {}, "max_depth"),
    ]:
        assert word in scene.send({"points": points}, **given, **params).ok().json["warnings"][0]
    assert curl.post(f"{scene.path}/render").ok().arrays["depth"].max() > 1.9


def test_a_scan_takes_its_colors_from_a_camera(curl, name):
    scene, camera = Scene(curl, name, **LIDAR), {"K": CAMERAS["rgb"][0]["K"]}
    parts = {"points": sweep(lambda _: moved(0)), "color": shoot("rgb")[1]}
    for extrinsic, status in ("color_from_depth", 422), ("lidar_from_camera", 200):
        params = {"color_camera": {**camera, extrinsic: BESIDE}, "world_from_lidar": moved(0)}
        assert scene.send(parts, **params).status == status
    wall = scene.colors_at(2)
    assert share_of(wall, GREEN) > 0.7 and share_of(wall, RED) == 0


def test_the_python_client_names_a_rigs_parts(curl, name):
    (depth, color), given = shoot("front"), {"rig": name, "world_from_lidar": moved(0)}
    with raymill.Client(curl.url, token=token_of(curl)) as client:
        client.put_rig(name, **RIG)
        scene = client.put_scene(name, lidar={"width": 512}, voxel_size=0.1)
        scene.add_scans(sweep(lambda _: moved(0)), {"rgb": shoot("rgb")[1]}, **given)
        assert "colors" in scene.mesh()
        added = scene.add_frames({"front": depth}, {"front": color}, {"front": depth > 1}, **given)
        assert added.summary["frames"][0]["valid_pixels"] == (depth > 1).sum()


def test_every_sensor_replays_to_the_same_bits_without_its_rig(name):
    depth, color = shoot("front")
    scans = [("points", sweep(lambda _, x=x: moved(x))) for x in (0, 0.01)]
    photos = [("color.rgb", shoot("rgb")[1]), ("color.back", shoot("back")[1])] * 2
    with Server() as server:
        server.curl.put(f"/v1/rigs/{name}", RIG).ok()
        scene = Scene(server.curl, name, lidar={"width": 512, "spin": "clockwise"})
        moving = {"world_from_lidar": [moved(0), moved(0.01, 1e-3)], "timestamps": [0.1, 0.2]}
        scene.send(scans + photos, rig=name, **moving).ok()
        assert share_of(scene.colors_at(-2), BLUE) > 0.9 < share_of(scene.colors_at(2), GREEN) + 0.2
        masked = [*rig_parts([moved(0)]), ("mask.front", depth > 1.2), ("color.front", color)]
        scene.send(masked, rig=name, world_from_lidar=moved(0)).ok()
        beside = {**CAMERA, "distortion": [0.1, 0, 0, 0], "color_from_depth": moved(0.02, 0.01)}
        parts = {"depth": shoot("back")[0], "color": color}
        scene.send(parts, camera=WIDE, color_camera=beside, world_from_camera=BEHIND).ok()
        server.curl.delete(f"/v1/rigs/{name}").ok()
        before = server.curl.get(f"{scene.path}/export").ok().body
        server.kill()
        assert server.start().curl.get(f"{scene.path}/export").ok().body == before
