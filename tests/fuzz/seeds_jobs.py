"""Short histories of each kind of resource, with every parameter in the query."""

import json

import numpy as np
from harness import npy_bytes

from demo import heightmap_geotiff as geotiff
from tests.integration import tiny
from tests.integration.calls import call

CAMERA = {"width": 32, "height": 24, "K": [28, 0, 15.5, 0, 28, 11.5, 0, 0, 1]}
STILL = tiny.shifted(0)
SPECTRUM = {"energies": [40, 70], "weights": [2, 1]}


def step(method, path, params=None, **files):
    form = call(method, f"/v1/{path}", parts=list(files.items())) if files else None
    query = "&".join(f"{key}={json.dumps(value)}" for key, value in (params or {}).items())
    kind = form.headers["Content-Type"] if form else ""
    return f"{method}\n/v1/{path}\n{query}\n{kind}\n\n".encode() + (form.body if form else b"")


def histories(start, *endings):
    return [b"\n--next\n".join([*start, ending]) for ending in endings]


def volumes():
    voxels = (2000 * tiny.noise(0, 6, 5, 7)).astype(np.int16)
    labels = (voxels // 700).astype(np.uint8)
    create = step("PUT", "volumes/a", {"spacing": [2, 3, 4]}, volume=voxels, labels=labels)
    size, image = {"width": 16, "height": 12}, tiny.noise(1, 16, 16)
    pinhole = {"K": CAMERA["K"], "camera_from_world": [0, 0, 60, 0, 0, 0, 1], "sid": 120}
    matrix = {"P": [20, 0, 8, 0, 0, 20, 6, 0, 0, 0, 1, 50]}
    views = [{"carm": {"primary": 30}}, {"parallel": {}}, pinhole, matrix]
    first = {"views": views[:1]}
    return histories(
        [create],
        *[step("POST", "volumes/a/drr", {**size, "views": [view]}) for view in views],
        step("POST", "volumes/a/drr", {**size, "orbit": {"count": 3}, "labels": [[1], [2]]}),
        step("POST", "volumes/a/drr", {**size, "spectrum": SPECTRUM}),
        step("POST", "volumes/a/drr", {**size, "outputs": ["jacobian"]}),
        step("POST", "volumes/a/gradient", first, image=image),
        step("POST", "volumes/a/backproject", first, image=image),
        step("POST", "volumes/a/score", {**first, "poses": [STILL]}, image=image),
        step("POST", "volumes/a/register", first, image=image, mask=np.uint8(image > 0.1)),
    )


def corner(shift):
    rows, columns = np.mgrid[:24, :32]
    return (1000 + 9 * abs(columns - 16 + shift) + 7 * abs(rows - 12)).astype(np.uint16)


def scenes():
    create = step("PUT", "scenes/a", {"camera": CAMERA, "voxel_size": 0.06})
    posed = step("POST", "scenes/a/frames", {"world_from_camera": STILL}, depth=corner(0))
    colour = np.full((24, 32, 3), 99, np.uint8)
    return histories(
        [create, posed],
        step("POST", "scenes/a/frames", depth=corner(1), color=colour),
        step("GET", "scenes/a/mesh"),
        step("GET", "scenes/a/trajectory"),
        step("POST", "scenes/a/render"),
        step("POST", "scenes/a/query", points=tiny.noise(0, 4, 3)),
        step("POST", "scenes/a/costmap", {"up": "-y", "min_height": -0.2, "max_height": 0.2}),
        step("POST", "scenes/a/esdf", {"bounds": [0, 0, 0.8, 0.4, 0.4, 1.2]}),
    ) + histories(
        [],
        step("POST", "depth/filter", {"camera": CAMERA}, depth=corner(0)),
        step("POST", "depth/align", {"camera": CAMERA}, source=corner(0), target=corner(1)),
    )


def heightmaps():
    grid = {"width": 9, "height": 7, "origin": [-4, 4], "cell_size": 1, "z_min": 0, "z_max": 8}
    heights, path = 2 + 3 * tiny.noise(0, 7, 9), "heightmaps/a/observations/"
    added = step("PUT", path + "b", height=heights, variance=heights / 9)
    rolling = step("PUT", "heightmaps/a", {**grid, "window": 2})
    points = step("PUT", path + "c", {"world_from_sensor": STILL}, points=tiny.cloud(16))
    tiff = geotiff.write(heights, {**geotiff.place((5e5, 4e6), (1, 1), 32631), geotiff.NODATA: "0"})
    placed = step("PUT", "heightmaps/a", {"z_min": 0, "z_max": 8}, template=tiff)
    moved = step("PATCH", "heightmaps/a", {"origin": [2, -1]})
    return histories(
        [step("PUT", "heightmaps/a", grid), added],
        step("GET", "heightmaps/a/estimate"),
        step("GET", "heightmaps/a/occupancy"),
        step("POST", "heightmaps/a/occupancy", {"prior": [-1]}),
        step("GET", path),
        step("DELETE", path + "b"),
    ) + [
        *histories([rolling, added, points, moved], step("GET", "heightmaps/a/estimate")),
        *histories(
            [rolling, points, moved, added],
            step("GET", "heightmaps/a/estimate", {"outputs": "height,slope,traversability"}),
            step("DELETE", path + "c"),
        ),
        *histories([placed], step("PUT", path + "b", height=tiff)),
    ]


def lidar():
    camera = {**tiny.CAMERA, "camera_from_lidar": STILL, "distortion": [0.1, 0, 0, 0]}
    points, photo = tiny.cloud(24), npy_bytes(np.full((12, 16, 3), 99, np.uint8))
    moving = {"twist": [1, 0, 0, 0, 0, 9], "time_field": 3, "photo_time": 0.5}
    return histories(
        [step("PUT", "rigs/a", {"camera": camera})],
        step("POST", "rigs/a/project", {"occlusion": True}, points=points, photo=photo),
    ) + histories(
        [],
        step("POST", "lidar/project", {"camera": camera, **moving}, points=points),
        step("POST", "lidar/calibrate", {"camera": camera}, points=points, photo=photo),
        step("POST", "lidar/range", {"width": 32, "height": 8}, points=points),
        step("POST", "lidar/birdseye", {"bounds": [-2, -2, 0, 2, 2, 6]}, points=points),
    )


def drives():
    camera = {"camera": {**tiny.CAMERA, "camera_from_lidar": STILL}}
    photo = npy_bytes(np.full((12, 16, 3), 99, np.uint8))
    sweep = step("POST", "drives/a/sweeps", {"world_from_lidar": STILL}, points=tiny.cloud(24))
    photos = step("POST", "drives/a/photos", {"timestamps": [0]}, photo=photo)
    return histories(
        [step("PUT", "drives/a", {"spin": "clockwise"}), sweep, sweep, photos],
        step("POST", "drives/a/depth", {**camera, "timestamps": [0.02], "outputs": "overlay"}),
        step("POST", "drives/a/map", {**camera, "voxel_size": 0.5, "format": "las"}),
    )


def seeds() -> dict[str, list[bytes]]:
    return {"jobs": volumes() + scenes() + heightmaps() + lidar() + drives()}
