"""Small requests for the tests of the store and the cluster, whose results show what was kept."""

import numpy as np

ASYNC = {"Prefer": "respond-async"}
CAMERA = {"width": 64, "height": 48, "K": [[60, 0, 31.5], [0, 60, 23.5], [0, 0, 1]]}


def create_map(curl, name, side=32):
    grid = {"width": side, "height": side, "origin": [0, side], "cell_size": 1}
    return curl.put(f"/v1/heightmaps/{name}", {**grid, "z_min": 0, "z_max": 16})


def observe(curl, name, number, side=32, **more):
    heights = np.random.default_rng(number).uniform(1, 15, (side, side)).astype(np.float32)
    return curl.put(f"/v1/heightmaps/{name}/observations/o{number}", body=heights, **more)


def observed(curl, name):
    numbers, page = set(), {"limit": 1000}
    while True:
        reply = curl.get(f"/v1/heightmaps/{name}/observations", page).ok().json
        numbers |= {int(item["id"][1:]) for item in reply["observations"]}
        if not reply["next"]:
            return numbers
        page["after"] = reply["next"]


def heights(curl, name):
    return curl.get(f"/v1/heightmaps/{name}/estimate").arrays["height"]


def create_volume(curl, name, side=32, seed=0):
    voxels = np.random.default_rng(seed).integers(-500, 1000, (side,) * 3, dtype=np.int16)
    placing = {"spacing": [200 / side] * 3, "origin": [-100] * 3}
    return curl.put(f"/v1/volumes/{name}", placing, body=voxels)


def render(curl, name, size=32, count=1, **more):
    views = [{"carm": {"primary": 7 * view}} for view in range(count)]
    request = {"width": size, "height": size, "views": views}
    return curl.post(f"/v1/volumes/{name}/drr", request, **more)


def result_of(curl, accepted):
    assert accepted.status == 202, accepted.body
    job = accepted.headers["location"]
    assert curl.get(job, {"wait": 300}).ok().json["status"] == "succeeded"
    return curl.get(f"{job}/result").ok()


def project(curl):
    """A job without state: one point, on the optical axis."""
    camera = {**CAMERA, "camera_from_lidar": np.eye(4)}
    return curl.post("/v1/lidar/project", {"camera": camera}, body=np.float32([[0, 0, 2]]))
