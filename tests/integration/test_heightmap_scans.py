"""Robot maps, dense clouds, and the outputs for driving."""

import re

import numpy as np
import pytest
from harness import Server

MANUAL = {"width": 400, "height": 400, "cell_size": 0.1, "origin": [-20, 20]}
MANUAL |= {"z_min": -1, "z_max": 2, "dz": 0.05, "window": 20, "durable": False}
HALL = {"width": 120, "height": 100, "cell_size": 0.1, "origin": [-4, 5]}
HALL |= {"z_min": -1, "z_max": 6, "dz": 0.05, "mode": "robot", "window": 3}
TERRAIN = "step,roughness,traversability"

CENTRES = np.arange(-0.95, 1, 0.1)
FLOOR = np.float32([(x, y, 0) for y in CENTRES for x in CENTRES])
IN_BOX = np.abs(FLOOR[:, :2]).max(axis=1) < 0.3
BOX = FLOOR + np.float32(IN_BOX[:, None] * [0, 0, 0.5])

WALL = ([7.02, -5, 0], [7.5, 5, 4])
CRATE = ([2.02, -0.48, 0], [2.98, 0.48, 0.8])
POLE = ([1.52, 2.02, 0], [1.58, 2.08, 1.5])
SIGN = ([4, 1, 2.6], [5, 4, 3])


class Map:
    def __init__(self, curl, name, settings):
        self.curl, self.path, self.scans = curl, f"/v1/heightmaps/{name}", 0
        curl.put(self.path, {**settings, "replace": True}).ok()

    def add(self, body, params=None):
        self.scans += 1
        return self.curl.put(f"{self.path}/observations/{self.scans}", params, body=body).ok().json

    def read(self, bounds=None, **params):
        return self.curl.get(f"{self.path}/estimate", {"bounds": bounds, **params}).ok().arrays

    def bits(self):
        return [image.tobytes() for image in self.read().values()]


def lidar(boxes, x=0.0, seed=0):
    """A sensor 1.2 m up, over a floor with boxes on it: its returns and their parameters."""
    random = np.random.default_rng(seed)
    turn, rise = np.meshgrid(np.radians(np.arange(-70, 70, 0.4)), np.radians(np.arange(-45, 40)))
    rays = np.dstack([np.cos(turn), np.sin(turn), np.tan(rise)]).reshape(-1, 3) + 1e-9
    sensor = np.array([x, 0, 1.2])
    hit = np.where(rays[:, 2] < 0, -sensor[2] / rays[:, 2], np.inf)
    for corners in boxes:
        ends = (np.array(corners)[:, None] - sensor) / rays
        enters, leaves = ends.min(axis=0).max(axis=1), ends.max(axis=0).min(axis=1)
        hit = np.where((enters > 0) & (enters < leaves), np.minimum(hit, enters), hit)
    points = (rays * hit[:, None])[hit < 30]
    points += random.normal(0, 0.004, points.shape)
    return np.float32(points), {"world_from_sensor": [*sensor, 0, 0, 0, 1]}


def under(box):
    return [*box[0][:2], *box[1][:2]]


@pytest.mark.parametrize(
    "settings, params",
    [
        (MANUAL, {"sigma": 0.03, "world_from_sensor": [0, 0, 0, 0, 0, 0, 1]}),
        ({**MANUAL, "window": None, "mode": "robot"}, {}),
    ],
    ids=["a window alone", "mode=robot"],
)
def test_a_new_box_wins_and_stays_when_out_of_sight(curl, name, settings, params):
    yard, box = Map(curl, name, settings), [-0.3, -0.3, 0.3, 0.3]
    for _ in range(20):
        yard.add(FLOOR, params)
    for scans in range(1, 10):
        yard.add(BOX, params)
        if scans <= 2:
            seen = yard.read(box, beta=0, mode_radius=0.1)
            np.testing.assert_allclose(seen["height"], 0.5, atol=1e-4)
            np.testing.assert_allclose(seen["confidence"], [0.5, 0.9][scans - 1], atol=1e-4)
            assert (seen["count"] == scans).all()
        if scans in (1, 3):
            ends = yard.read(box, outputs="low,high")
            np.testing.assert_allclose(ends["low"], -0.05 if scans == 1 else 0.47, atol=0.015)
            np.testing.assert_allclose(ends["high"], 0.55 if scans == 1 else 0.53, atol=0.015)
    for _ in range(20):
        added = yard.add(FLOOR[~IN_BOX], params)
    assert added["observations"] == 20 and curl.get(yard.path).json["mode"] == "robot"
    heights = yard.read([-1, -1, 1, 1])["height"]
    np.testing.assert_allclose(heights[::-1].ravel(), BOX[:, 2], atol=1e-4)
    yard.add(FLOOR, params)
    yard.add(FLOOR, params)
    np.testing.assert_allclose(yard.read(box)["height"], 0, atol=1e-4)


def test_a_survey_with_a_window_still_forgets(curl, name):
    small = {"width": 20, "height": 20, "origin": [-1, 1], "window": 1}
    image = np.where(IN_BOX, np.nan, 0).reshape(20, 20)
    for mode, first, second in [("survey", BOX, FLOOR[~IN_BOX]), (None, np.zeros((20, 20)), image)]:
        yard = Map(curl, name, {**MANUAL, **small, "mode": mode})
        yard.add(first)
        assert "no effect" in yard.add(second, {"clearance": 1})["warnings"][0]
        np.testing.assert_array_equal(np.isnan(yard.read()["height"]), np.isnan(image))


@pytest.mark.parametrize(
    "settings, sigma",
    [
        ({"window": None, "dz": None}, None),
        ({}, None),
        ({"cell_size": 0.05, "origin": [-9.97, 9.97]}, None),
        ({"cell_size": 0.02, "origin": [-4.02, 4]}, 0.03),
    ],
)
def test_a_dense_floor_is_not_raised_by_its_noise(curl, name, settings, sigma):
    floor = np.repeat(FLOOR[IN_BOX], 100, axis=0)
    floor[:, 2] = np.random.default_rng(0).normal(0, 0.03, len(floor))
    floor[0, 2] = 0.4  # a thin pole, in the first cell
    floor[100:200, 2] = np.linspace(0, 0.25, 100)  # a kerb's face, in the second
    heights = {}
    for highest in (None, True):
        yard = Map(curl, name, {**MANUAL, **settings})
        yard.add(floor, {"highest": highest, "sigma": sigma})
        found = yard.read([-0.3, -0.3, 0.3, 0.3])["height"][::-1]
        heights[highest] = found[~np.isnan(found)]
    assert np.abs(heights[None][2:]).max() < 0.01 and heights[True][2:].mean() > 0.06
    np.testing.assert_allclose(heights[None][:2], [0.4, 0.25], atol=0.01)


def test_rays_clear_what_has_gone_and_nothing_else(curl, name):
    hall = Map(curl, name, HALL)
    for step in range(4):
        hall.add(*lidar([WALL, CRATE, POLE], 0.1 * step, step))
    assert np.nanmax(hall.read(under(CRATE))["height"]) == pytest.approx(0.8, abs=0.03)
    assert hall.add(*lidar([WALL, POLE], 0.4))["cleared"] > 20
    assert not (hall.read(under(CRATE))["height"] > 0.05).any()
    assert hall.read(under(POLE))["height"].item() == pytest.approx(1.5, abs=0.06)
    assert (hall.read([7, -3, 7.1, 3])["height"] > 3.5).all()


def test_a_car_that_hides_its_own_trail_leaves_none(curl, name):
    hall = Map(curl, name, HALL)
    parked = ([3.02, 2.02, 0], [3.5, 2.98, 1])
    hall.add(np.zeros((100, 120)))
    for seed in range(5):
        hall.add(*lidar([parked], seed=seed))
    for front in np.arange(6.05, 1, -0.5):
        hall.add(*lidar([parked, ([front, -0.9, 0], [front + 4, 0.9, 1.5])]))
    assert np.nanmax(hall.read([1, -0.8, 1.1, 0.8])["height"]) > 1.4
    assert not (hall.read([3.1, -0.8, 8, 0.8])["height"] > 0.05).any()
    assert np.nanmax(hall.read(under(parked))["height"]) == pytest.approx(1, abs=0.03)


def test_a_fence_seen_from_near_outlasts_far_rays_that_miss_it(curl, name):
    hall = Map(curl, name, HALL)
    fence = ([5.02, -1, 0], [5.08, 1, 1])
    for seed in range(5):
        hall.add(*lidar([WALL, fence], 4, seed))
    for x, stays in [(-3, True), (4, False)]:
        for seed in range(3):
            hall.add(*lidar([WALL], x, seed))
        assert list(hall.read([5, -0.2, 5.1, 0.2])["height"].ravel() > 0.8) == [stays] * 4


def test_overhangs_are_ignored_unless_they_are_low(curl, name):
    for clearance, blocked in [(None, False), (3.5, True), (0, True)]:
        hall = Map(curl, name, HALL)
        points, pose = lidar([WALL, SIGN])
        added = hall.add(points, {**pose, "clearance": clearance})
        assert (added["overhanging"] > 100) != blocked
        assert (np.nanmax(hall.read(under(SIGN))["height"]) > 0.05) == blocked


def test_the_robots_own_body_is_dropped(curl, name):
    hall = Map(curl, name, HALL)
    body = np.float32([[0, 0, 0], [0.3, 0, -0.2], [1, 0, -1.2]])
    pose = {"world_from_sensor": [0, 0, 1.2, 0, 0, 0, 1]}
    assert hall.add(body, pose)["nodata"] == 1
    assert hall.add(body, {**pose, "min_range": 0.5})["nodata"] == 2
    assert "clear nothing" in hall.add(FLOOR)["warnings"][0]
    curl.put(f"{hall.path}-2", {**HALL, "width": 3000, "height": 3000}).refused(422, "move it")


def drive(hall, order=lambda points: points):
    for step in range(6):
        hall.curl.patch(hall.path, {"origin": [0.3 * step - 4, 5 + 0.2 * (step % 2)]}).ok()
        points, pose = lidar([WALL, SIGN, CRATE if step < 4 else POLE], 0.3 * step, step)
        hall.add(order(points), pose)


def test_a_robot_map_is_the_same_to_the_bit_however_it_is_made():
    with Server() as server:
        hall, other = Map(server.curl, "hall", HALL), Map(server.curl, "other", HALL)
        drive(hall)
        drive(other, np.random.default_rng(0).permutation)
        wanted = hall.bits()
        assert other.bits() == wanted

        points, pose = lidar([CRATE])
        hall.add(points, pose)
        changed = hall.bits()
        assert changed != wanted
        server.curl.put(f"{hall.path}/observations/7", {**pose, "replace": True}, body=points).ok()
        assert hall.bits() == changed
        server.curl.delete(f"{hall.path}/observations/7").ok()
        assert hall.bits() == wanted

        export = server.curl.get(f"{hall.path}/export").ok().body
        server.curl.delete(other.path).ok()
        server.curl.put(other.path, body=export).ok()
        server.stop()
        server.start()
        hall.curl = other.curl = server.curl
        assert hall.bits() == wanted and other.bits() == wanted


def edited(export, pattern, text):
    """The export with the first match overwritten, and without its checksum."""
    changed, count = re.subn(pattern, lambda found: text.ljust(len(found[0])), export, count=1)
    assert count
    return changed.replace(b'"checksum"', b'"a remark"')


def test_a_window_of_clouds_stored_without_a_mode_stays_a_survey(curl, name):
    yard = Map(curl, name, {**MANUAL, "mode": "survey"})
    for cloud in (FLOOR, FLOOR, FLOOR, BOX):
        yard.add(cloud)
    wanted = yard.bits()
    export = edited(curl.get(f"{yard.path}/export").body, rb',\\"mode\\":\\"survey\\"', b"")
    curl.delete(yard.path).ok()
    assert "mode" not in curl.put(yard.path, body=export).ok().json
    assert yard.bits() == wanted
    assert "cleared" not in yard.add(BOX)


def test_an_export_with_damaged_rays_is_refused(curl, name):
    hall = Map(curl, name, HALL)
    hall.add(*lidar([WALL]))
    export = curl.get(f"{hall.path}/export").body
    for rays in (b"0,0,121,99", b"0,0,-1,100", b"0,0,0,100"):
        damaged = edited(export, rb"0,0,120,100(?=,40,50)", rays)
        curl.put(f"{hall.path}-2", body=damaged).refused(422, "damaged")


def test_a_map_in_feet_is_as_traversable_as_one_in_metres(curl, name):
    ground, path, judged = np.zeros((12, 40)), f"/v1/heightmaps/{name}", []
    ground[:, 20:] = 0.06
    for crs, unit in ("EPSG:32618", 1), ("EPSG:2263", 1200 / 3937):
        grid = {"width": 40, "height": 12, "z_min": -1, "z_max": 1, "origin": [1e6 / 2, 2e5]}
        curl.put(path, {**grid, "crs": crs, "cell_size": 0.1 / unit, "replace": True}).ok()
        curl.put(f"{path}/observations/a", body=ground / unit).ok()
        judged.append(curl.get(f"{path}/estimate?outputs=traversability").arrays["traversability"])
    np.testing.assert_allclose(*judged, atol=0.01)
    assert 0.3 < judged[1].min() < 0.7


def test_step_roughness_and_traversability(curl, name):
    row, column = np.mgrid[:12, :40]
    ground = np.where(column < 10, 0.1 * (9 - column) * np.tan(np.radians(15)), 0)
    ground[:, 20:] += 0.5
    ground[:, 30:] += 0.02 * (-1.0) ** (row + column)[:, 30:]
    ground[5, 25] = np.nan
    grid = {"width": 40, "height": 12, "origin": [0, 0], "window": None, "dz": 0.01}
    site = Map(curl, name, {**MANUAL, **grid})
    site.add(ground, {"sigma": 0.01})
    step, roughness, easy = (site.read(outputs=TERRAIN)[key][5] for key in TERRAIN.split(","))
    places = [4, 15, 19, 20, 24, 25, 35]
    np.testing.assert_allclose(step[places], [0.0268, 0, 0.5, 0.5, 0, np.nan, 0.04], atol=1e-3)
    rough = [0, 0, 0.118, 0.118, 0, np.nan, 0.02]
    np.testing.assert_allclose(roughness[places], rough, atol=1e-3)
    np.testing.assert_allclose(easy[places], [0.5, 1, 0, 0, 1, np.nan, 0.8], atol=0.01)
    part = site.read([1.3, -0.6, 1.9, -0.5], outputs="traversability", footprint=0.7)
    np.testing.assert_allclose(part["traversability"], [[1, 1, 1, 1, 0, 0]], atol=0.01)
    wide = {"outputs": "step", "footprint": 5}
    curl.get(f"{site.path}/estimate", wide).refused(422, "footprint", "33")


def test_holes_are_filled_level_with_ground_near_the_lowest_height(curl, name):
    yard = Map(curl, name, {**MANUAL, "mode": "robot"})
    yard.add(FLOOR[~IN_BOX], {"sigma": 0.03})
    assert np.isnan(yard.read([-1, -1, 1, 1])["height"]).sum() == IN_BOX.sum()
    np.testing.assert_allclose(yard.read([-1, -1, 1, 1], fill=True)["height"], 0, atol=0.01)
