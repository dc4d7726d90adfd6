"""Drives as resources: adding sweeps and photos, what is refused, and the cache on the device."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from harness import Server

from tests.integration import tiny
from tests.integration.calls import Client, call
from tests.integration.tiny import shifted

CAMERA = {"camera": {**tiny.CAMERA, "camera_from_lidar": shifted(0)}}
STILL = {"world_from_lidar": shifted(0)}


def add(curl, name, clouds, **params):
    parts = [("points", cloud) for cloud in clouds]
    return curl.post(f"/v1/drives/{name}/sweeps", params, parts=parts)


def test_sweeps_are_listed_with_their_times_and_poses(curl, name):
    assert curl.put(f"/v1/drives/{name}").status == 201
    path = {"world_from_lidar": [shifted(0), shifted(4)], "pose_times": [10, 10.4]}
    added = add(curl, name, [tiny.cloud(5), tiny.cloud(7)], timestamps=[10.1, 10.3], **path).ok()
    assert added.json == {"index": 0, "added": 2, "sweeps": 2, "warnings": []}
    add(curl, name, [tiny.cloud(9)], world_from_lidar=shifted(4)).ok()
    sweeps = curl.get(f"/v1/drives/{name}/sweeps").json["sweeps"]
    found = [[s["points"], s["timestamp"], s["world_from_lidar"][0][3]] for s in sweeps]
    np.testing.assert_allclose(found, [[5, 10.1, 1], [7, 10.3, 3], [9, 10.4, 4]])
    described = curl.get(f"/v1/drives/{name}").json
    assert (described["points"], round(described["distance"], 6)) == (21, 3)


def test_a_sweep_sent_again_is_harmless_and_another_in_its_place_is_refused(curl, name):
    curl.put(f"/v1/drives/{name}").ok()
    one, two = {"world_from_lidar": shifted(0)}, {"world_from_lidar": [shifted(0), shifted(1)]}
    add(curl, name, [tiny.cloud()], index=0, **one).ok()
    assert add(curl, name, [tiny.cloud()] * 2, index=0, **two).json["added"] == 1
    add(curl, name, [tiny.cloud(9)], index=0, **one).refused(409, "other points")
    add(curl, name, [tiny.cloud()], index=1, **one).refused(409, "pose")
    add(curl, name, [tiny.cloud()], index=3, **one).refused(409, "gap")
    add(curl, name, [tiny.cloud()], timestamps=[0.05], **one).refused(409, "order of time")
    add(curl, name, [tiny.cloud()] * 2, **one).refused(422, "one a sweep")
    add(curl, name, [tiny.cloud()] * 2, timestamps=[5], **two).refused(422, "timestamps")
    add(curl, name, [tiny.cloud()]).refused(422, "world_from_lidar")
    assert curl.get(f"/v1/drives/{name}").json["sweeps"] == 2


def test_times_and_poses_in_other_units_are_named(curl, name):
    curl.put(f"/v1/drives/{name}").ok()
    timed = np.column_stack([tiny.cloud(), np.linspace(0, 1e8, 64)])
    one = {"world_from_lidar": shifted(0), "timestamps": [1e9]}
    add(curl, name, [timed], time_field="time", **one).refused(422, "time_scale")
    add(curl, name, [timed], time_field="time", time_scale=1e-9, **one).ok()
    timed[:, 4] = 1e9 + np.linspace(0.1, 0.2, 64)
    later = {"world_from_lidar": shifted(1000), "timestamps": [1e9 + 0.1], "time_field": "time"}
    add(curl, name, [timed], **later).refused(422, "point_times=absolute")
    assert "metres" in add(curl, name, [timed], point_times="absolute", **later).json["warnings"][0]


def test_milliseconds_and_photos_on_another_clock_are_named(curl, name):
    def warnings_of_photo(time):
        parts = {"photo": np.zeros((12, 16, 3), np.uint8)}
        reply = curl.post(f"/v1/drives/{name}/photos", {"timestamps": [time]}, parts=parts)
        return reply.ok().json["warnings"]

    curl.put(f"/v1/drives/{name}").ok()
    assert not warnings_of_photo(2e9)
    at_20_hz = {"world_from_lidar": [shifted(0), shifted(1)], "timestamps": [0, 50]}
    assert "in seconds" in add(curl, name, [tiny.cloud()] * 2, **at_20_hz).json["warnings"][0]
    assert not warnings_of_photo(3600) and "their clock" in warnings_of_photo(1e8)[0]


def test_a_cameras_poses_are_named_as_they_come(curl, name):
    curl.put(f"/v1/drives/{name}").ok()
    poses = [[0, 0.1 * z, z, 0, 0, 0, 1] for z in range(3)]
    (warning,) = add(curl, name, [tiny.cloud()] * 3, world_from_lidar=poses).json["warnings"]
    assert "2 m along its own z" in warning


def test_a_photo_is_known_by_its_camera_and_time(curl, name):
    def send(part, seed, time):
        photo = (255 * tiny.noise(seed, 12, 16, 3)).astype(np.uint8)
        return curl.post(f"/v1/drives/{name}/photos", {"timestamps": [time]}, parts={part: photo})

    curl.put(f"/v1/drives/{name}").ok()
    sent = [("photo.left", 0, 2), ("photo.left", 0, 2), ("photo.right", 1, 2), ("photo.left", 2, 1)]
    assert [send(*each).ok().json["added"] for each in sent] == [1, 0, 1, 1]
    send("photo.left", 3, 2).refused(409, "left", "another photo")
    photos = curl.get(f"/v1/drives/{name}/photos").json["photos"]
    assert [(p["camera"], p["timestamp"]) for p in photos] == [
        ("left", 2),
        ("right", 2),
        ("left", 1),
    ]


def test_a_wide_lens_colours_the_map_past_90_degrees(curl, name):
    lens = {"width": 140, "height": 140, "K": [38, 0, 70, 0, 38, 70, 0, 0, 1]}
    camera = {**lens, "model": "equidistant", "camera_from_lidar": shifted(0)}
    angles = np.radians([60, 95, 120])
    curl.put(f"/v1/drives/{name}").ok()
    add(curl, name, [5 * np.column_stack([np.sin(angles), 0 * angles, np.cos(angles)])], **STILL)
    photo = {"photo": np.full((140, 140, 3), 9, np.uint8)}
    curl.post(f"/v1/drives/{name}/photos", {"timestamps": [0]}, parts=photo).ok()
    colors = curl.post(f"/v1/drives/{name}/map", {"camera": camera}).arrays["colors"]
    assert colors[:, 0].tolist() == [9, 9, 0]


def test_a_drive_without_sweeps_has_an_empty_map_and_no_depth(curl, name):
    curl.put(f"/v1/drives/{name}").ok()
    assert curl.post(f"/v1/drives/{name}/map", {}).arrays["vertices"].shape == (0, 3)
    curl.post(f"/v1/drives/{name}/depth", CAMERA).refused(409, "no sweeps")
    add(curl, name, [np.zeros((0, 4)), np.zeros((9, 4))], world_from_lidar=[shifted(0)] * 2).ok()
    assert "empty" in curl.post(f"/v1/drives/{name}/depth", CAMERA).summary["warnings"][0]
    assert curl.post(f"/v1/drives/{name}/map", {"format": "las"}).ok().body.startswith(b"LASF")


def test_sweeps_count_against_the_quota():
    with Server("--quota-bytes=100K") as server:
        server.curl.put("/v1/drives/a").ok()
        replies = [add(server.curl, "a", [tiny.cloud(2500)], **STILL) for _ in range(3)]
        assert [reply.status for reply in replies[:2]] == [200, 200]
        replies[2].refused(403, "quota")
        assert server.curl.get("/v1/drives/a").json["sweeps"] == 2


def test_frames_stay_right_while_the_drive_grows_past_its_cache_and_leaves_the_device():
    def frame(client, sweep):
        params = {**CAMERA, "sweeps": sweep, "before": 1, "after": 0}
        return tiny.bits(client(call("POST", "/v1/drives/a/depth", params)))

    def read(start):
        client = Client(server)
        return all(frame(client, i % 36) == wanted[i % 36] for i in range(start, start + 36, 2))

    with Server("--device-memory=24M") as server, ThreadPoolExecutor(3) as pool:
        client = Client(server)
        client(tiny.drive("a")).ok()
        for seed in range(36):
            client(tiny.sweep("a", seed)).ok()
        wanted = [frame(client, i) for i in range(36)]
        held = client.gauge("device_memory_bytes")
        readers = [pool.submit(read, start) for start in (0, 13, 22)]
        for seed in range(36, 60):
            client(tiny.sweep("a", seed)).ok()
            frame(client, seed)
        assert all(reader.result() for reader in readers)
        assert client.gauge("device_memory_bytes") == held > 0
        for number in range(7):  # 4 MiB each
            client(tiny.volume(f"filler{number}", number, side=128)).ok()
        assert client.gauge("device_evictions") > 0 and read(1)
