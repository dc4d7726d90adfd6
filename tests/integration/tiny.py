"""The smallest useful requests for each kind of resource, for tests of the server around them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tests.integration.calls import Call, call

CAMERA = {"width": 16, "height": 12, "K": [[14, 0, 7.5], [0, 14, 5.5], [0, 0, 1]]}


def noise(seed, *shape):
    return np.random.default_rng(seed).random(shape, np.float32)


def shifted(x):
    return [x, 0, 0, 0, 0, 0, 1]


def volume(name, seed=0, side=6):
    voxels = (2000 * noise(seed, side, side, side)).astype(np.int16)
    return call("PUT", f"/v1/volumes/{name}", {"spacing": [2, 2, 2]}, voxels)


def drr(name, side=8):
    params = {"width": side, "height": side, "views": [{"carm": {"primary": 30}}]}
    return call("POST", f"/v1/volumes/{name}/drr", params)


def endless(name):
    """Minutes of work even for a GPU, in short slices, on `volume(name, side=64)`."""
    orbit = {"from": 0, "to": 360, "count": 4000}
    params = {"width": 16384, "height": 16384, "orbit": orbit, "format": "json"}
    return call("POST", f"/v1/volumes/{name}/drr", params)


def scene(name, seed=0, **settings):
    params = {"camera": CAMERA, "voxel_size": 0.05 + seed % 100 / 1e4, **settings}
    return call("PUT", f"/v1/scenes/{name}", params)


def depth(seed):
    return (1000 + 60 * noise(seed, 12, 16)).astype(np.uint16)


def frame(name, seed):
    pose = {"world_from_camera": shifted(seed % 7 / 20)}
    return call("POST", f"/v1/scenes/{name}/frames", pose, depth(seed))


def mesh(name):
    return call("GET", f"/v1/scenes/{name}/mesh")


def heightmap(name, seed=0, side=8):
    grid = {"width": side, "height": side, "origin": [0, 0], "cell_size": 1, "z_min": 0}
    return call("PUT", f"/v1/heightmaps/{name}", {**grid, "z_max": 8 + seed % 100})


def observation(name, seed, side=8):
    path = f"/v1/heightmaps/{name}/observations/o{seed}"
    return call("PUT", path, body=2 + 3 * noise(seed, side, side))


def robot_map(name, seed=0):
    return heightmap(name, seed).with_query("mode=robot&window=1")


def scan(name, seed):
    path, pose = f"/v1/heightmaps/{name}/observations/s{seed}", [0, 0, 6, 0, 0, 0, 1]
    return call("PUT", path, {"world_from_sensor": pose}, noise(seed, 64, 3) * [8, -8, -4])


def estimate(name):
    return call("GET", f"/v1/heightmaps/{name}/estimate")


def rig(name, seed=0):
    camera = {**CAMERA, "camera_from_lidar": shifted(seed % 100 / 50)}
    return call("PUT", f"/v1/rigs/{name}", {"camera": camera})


def cloud(points=64):
    return noise(0, points, 4) * np.float32([4, 3, 2, 1]) + np.float32([-2, -1.5, 3, 0])


def project(name):
    return call("POST", f"/v1/rigs/{name}/project", body=cloud())


def project_once():
    params = {"camera": {**CAMERA, "camera_from_lidar": shifted(0)}}
    return call("POST", "/v1/lidar/project", params, parts=[("points", cloud())])


def drive(name, seed=0):
    return call("PUT", f"/v1/drives/{name}", {"sweep_duration": 0.1 + seed % 100 / 1e3})


def sweep(name, seed):
    pose = {"world_from_lidar": shifted(seed % 7 / 20)}
    return call("POST", f"/v1/drives/{name}/sweeps", pose, cloud(16) + np.float32(seed % 5))


def drive_map(name):
    return call("POST", f"/v1/drives/{name}/map", {"before": 0, "after": 0})


@dataclass(frozen=True)
class Kind:
    collection: str
    create: Callable[..., Call]
    read: Callable[[str], Call]
    change: Callable[[str, int], Call] | None = None

    def path(self, name):
        return f"/v1/{self.collection}/{name}"

    def delete(self, name):
        return Call("DELETE", self.path(name))

    def build(self, client, name, seed=0):
        """Creates one with a short history."""
        assert client(self.create(name, seed)).ok().status == 201
        for step in range(2 if self.change else 0):
            client(self.change(name, seed + step)).ok()

    def content(self, client, name):
        """Its result's arrays in a form that == compares bit for bit, or None if it is absent."""
        reply = client(self.read(name))
        return None if reply.status == 404 else bits(reply)

    def __str__(self):
        return self.collection


def bits(reply):
    return {name: (array.shape, array.tobytes()) for name, array in reply.arrays.items()}


VOLUMES = Kind("volumes", volume, drr)
SCENES = Kind("scenes", scene, mesh, frame)
HEIGHTMAPS = Kind("heightmaps", heightmap, estimate, observation)
ROBOT_MAPS = Kind("heightmaps", robot_map, estimate, scan)
RIGS = Kind("rigs", rig, project)
DRIVES = Kind("drives", drive, drive_map, sweep)
KINDS = [VOLUMES, SCENES, HEIGHTMAPS, RIGS, DRIVES]


def other_reads(name):
    """The remaining reading routes, for a resource of each kind by that name."""
    views = {"views": [{"carm": {"primary": 30}}]}
    image = [("image", noise(1, 16, 16))]
    paired = [("points", cloud(4)), ("photo", np.zeros((12, 16, 3), np.uint8))]
    frames = [("source", depth(0)), ("target", depth(1))]
    return [
        project_once(),
        drr(name).with_query("format=png"),
        drr(name).with_query("dtype=uint16&pack=delta").with_headers({"Accept-Encoding": "zstd"}),
        call("POST", f"/v1/volumes/{name}/score", {**views, "poses": [shifted(1)]}, parts=image),
        call("POST", f"/v1/scenes/{name}/render"),
        call("POST", f"/v1/scenes/{name}/query", body=noise(0, 4, 3)),
        call("POST", f"/v1/scenes/{name}/esdf", {"bounds": [0, 0, 0.8, 0.4, 0.4, 1.2]}),
        call(
            "POST",
            f"/v1/scenes/{name}/costmap",
            {"up": "-y", "min_height": -0.2, "max_height": 0.2},
        ),
        call("GET", f"/v1/scenes/{name}/trajectory"),
        mesh(name).with_query("format=ply"),
        mesh(name).with_query("format=glb&min_area=0.01"),
        call("POST", "/v1/depth/filter", {"camera": CAMERA}, depth(0)),
        call("POST", "/v1/depth/align", {"camera": CAMERA}, parts=frames),
        call("GET", f"/v1/heightmaps/{name}/occupancy"),
        call("GET", f"/v1/heightmaps/{name}/observations"),
        estimate(name).with_query("format=tiff"),
        call("POST", f"/v1/heightmaps/{name}/change", {"align": True}, 2 + 3 * noise(9, 8, 8)),
        estimate(name).with_query("outputs=traversability"),
        call("POST", f"/v1/drives/{name}/depth", {"rig": name}),
        call("POST", f"/v1/rigs/{name}/calibrate", {"outputs": "overlay"}, parts=paired),
        call("POST", "/v1/lidar/range", body=cloud()),
        call("POST", "/v1/lidar/birdseye", {"bounds": [-2, -2, 0, 2, 2, 6]}, cloud()),
    ]
