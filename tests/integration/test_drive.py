"""Drives as resources: adding sweeps and photos, and what is refused."""

import numpy as np

from tests.integration import tiny
from tests.integration.tiny import shifted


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
