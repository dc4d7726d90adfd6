"""Point clouds, windows and maps that move."""

import numpy as np

YARD = {"width": 400, "height": 400, "origin": [-20, 20], "cell_size": 0.1}
YARD |= {"z_min": -1, "z_max": 2, "dz": 0.05, "window": 20}


def scan(random, robot_x, box_x):
    """A turned sensor 0.6 m up sees the floor, a ceiling and a box 0.8 m high."""
    points = random.uniform(-3, 3, (12000, 3)) * [1, 1, 0.005] + [robot_x, 0, 0]
    points[np.abs(points[:, :2] - [box_x, 1]).max(axis=1) < 0.5, 2] += 0.8
    points[::5, 2] = 2.6
    x, y, z = (points - [robot_x, 0, 0.6]).T
    pose = [robot_x, 0, 0.6, 0, 0, 0.5**0.5, 0.5**0.5]
    return np.stack([y, -x, z], axis=1).astype(np.float32), {"world_from_sensor": pose}


def test_a_window_follows_an_obstacle_that_moves(curl, name):
    path, random = f"/v1/heightmaps/{name}", np.random.default_rng(0)
    curl.put(path, YARD).ok()

    def height_at(x):
        around = {"bounds": [x - 0.4, 0.6, x + 0.4, 1.4], "beta": 0, "mode_radius": 0.1}
        return curl.get(f"{path}/estimate", around).arrays["height"]

    for step in range(40):
        robot_x = 0.03 * step
        curl.patch(path, {"origin": [robot_x - 20, 20], "snap": True}).ok()
        points, pose = scan(random, robot_x, -1 if step < 20 else 2)
        added = curl.put(f"{path}/observations/{step}", {**pose, "sigma": 0.03}, body=points).ok()
        if step == 19:
            np.testing.assert_allclose(height_at(-1), 0.8, atol=0.04)
            np.testing.assert_allclose(height_at(2), 0, atol=0.04)
    np.testing.assert_allclose(height_at(-1), 0, atol=0.04)
    np.testing.assert_allclose(height_at(2), 0.8, atol=0.04)
    assert (added.json["observations"], added.json["out_of_range"]) == (20, 2400)
    curl.get(f"{path}/observations/19").refused(404)


def test_a_moved_map_keeps_the_ground_in_place(curl, name):
    path = f"/v1/heightmaps/{name}"
    curl.put(path, {"width": 5, "height": 4, "cell_size": 0.5, "z_min": 0, "z_max": 30}).ok()
    curl.put(f"{path}/observations/a", body=np.arange(20.0).reshape(4, 5) + 5).ok()
    before = curl.get(f"{path}/estimate").arrays["height"]
    assert curl.patch(path, {"origin": [1, 0.5]}).json["origin"] == [1, 0.5]
    wanted = np.full((4, 5), np.nan)
    wanted[1:, :3] = before[:3, 2:]
    np.testing.assert_array_equal(curl.get(f"{path}/estimate").arrays["height"], wanted)
    curl.patch(path, {"origin": [1.2, 0.5]}).refused(422, "whole cells", "[1, 0.5]")
    curl.patch(path, {"origin": [100, 0]}).ok()
    assert "reaches" in curl.get(f"{path}/estimate").summary["warnings"][0]


def test_clouds_come_in_any_format_and_cost_only_their_extent(curl, name):
    path = f"/v1/heightmaps/{name}"
    grid = {"width": 100000, "height": 100000, "origin": [5e5, 4.01e6], "cell_size": 0.1}
    curl.put(path, {**grid, "z_min": 0, "z_max": 1000}).ok()
    near = np.tile([[0.05, 0.05, 1.25], [0.05, 0.05, 3.25], [0.15, 0.05, 2.25]], (6, 1))
    shift = [5.09e5, 4.001e6, 100]
    text = "".join(f"{x:.3f} {y:.3f} {z:.3f}\n" for x, y, z in near + shift)
    ply = "ply\nformat ascii 1.0\nelement vertex 18\n"
    ply += "".join(f"property double {axis}\n" for axis in "xyz") + "end_header\n" + text
    pose = {"world_from_sensor": [*shift, 0, 0, 0, 1]}
    records = np.pad(near, ((0, 0), (0, 1))).astype("<f4").tobytes()
    bounds = [5.09e5, 4.001e6, 5.09e5 + 0.2, 4.001e6 + 0.1]
    for index, (params, body) in enumerate(
        [({}, ply.encode()), ({}, near + shift), (pose, records)]
    ):
        added = curl.put(f"{path}/observations/{index}", params, body=body).ok().json
        np.testing.assert_allclose(added["bounds"], bounds, rtol=0, atol=1e-6)
    result = curl.get(f"{path}/estimate", {"bounds": bounds, "beta": 0}).arrays
    np.testing.assert_allclose(result["height"], [[103.25, 102.25]], atol=1e-3)
    assert len(curl.get(f"{path}/export").ok().body) < 5000
    curl.put(f"{path}/observations/lost", body=near).refused(422, "misses", "world_from_sensor")
    curl.get(f"{path}/occupancy").refused(413, "bounds")
