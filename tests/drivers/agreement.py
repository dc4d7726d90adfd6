"""Whether the four jobs give the same answers on two devices, for the sample files.

    agreement.py save SAMPLES ANSWERS.npz      runs them on this driver's device
    agreement.py compare FIRST.npz OTHER.npz   prints the differences, and fails at a large one

A job may be missing only because the driver lacks an extension. docs/devices.md has the results.
"""

import sys
from pathlib import Path

import numpy as np
from harness import Server

# The largest difference, and the share of values that may exceed it: a point or a ray that lies on
# an edge within rounding may fall on either side.
TOLERANCES = {
    "drr exact, of the largest": (1e-5, 0),
    "drr linear, of the largest": (1e-3, 0),
    "fusion poses, m": (1e-3, 0),
    "fusion depth, m": (1e-3, 0.01),
    "fusion normals": (0.05, 0.01),
    "fusion colour, levels": (2, 0.01),
    "fusion mesh, mean position and normal": (1e-3, 0),
    "fusion ESDF, m": (0.01, 0.01),
    "heightmap height, m": (1e-3, 0.001),
    "heightmap interval, m": (0.01, 0.001),
    "lidar depth, m": (1e-4, 0.001),
    "lidar depth with occlusion, m": (1e-4, 0.001),
    "lidar dense depth, m": (1e-3, 0.001),
}


def drr(curl, samples):
    curl.put("/v1/volumes/chest", body=samples / "large/chest.nii.gz").ok()
    orbit = {"count": 5, "secondary": 15}
    for method in "exact", "linear":
        params = {"width": 131, "height": 97, "quantity": "attenuation", "method": method}
        image = curl.post("/v1/volumes/chest/drr", {**params, "orbit": orbit}).arrays["image"]
        yield f"{method}, of the largest", image / image.max()


def fusion(curl, samples):
    room, scene = samples / "room", "/v1/scenes/room"
    camera = {"width": 320, "height": 240, "K": np.loadtxt(room / "camera-intrinsics.txt")}
    settings = {"camera": camera, "depth_scale": 5000, "max_depth": 6, "voxel_size": 0.02}
    curl.put(scene, settings).ok()
    folders = {"depth": "depth", "color": "rgb"}
    parts = [(part, room / f"{name}/{i}.png") for i in range(4) for part, name in folders.items()]
    frames = curl.post(f"{scene}/frames", parts=parts).summary["frames"]
    assert {frame["status"] for frame in frames[1:]} == {"tracked"}
    yield "poses, m", [frame["world_from_camera"] for frame in frames]
    view = curl.post(f"{scene}/render", {"outputs": ["depth", "normal", "color"]}).arrays
    yield "depth, m", view["depth"]
    yield "normals", view["normal"]
    yield "colour, levels", view["color"]
    mesh = curl.get(f"{scene}/mesh").arrays
    means = [mesh[name].mean(0, float) for name in ("vertices", "normals")]
    yield "mesh, mean position and normal", means
    grid = {"bounds": [-1, -1, 1, 1, 1, 4], "voxel_size": 0.06}
    yield "ESDF, m", curl.post(f"{scene}/esdf", grid).arrays["distance"]


def heightmap(curl, samples):
    town, models = "/v1/heightmaps/town", sorted(samples.glob("large/town/*.tif"))
    curl.put(town, body=models[0]).ok()
    for model in models:
        curl.put(f"{town}/observations/{model.stem}", body=model).ok()
    estimate = curl.get(f"{town}/estimate", {"outputs": "height,low,high", "fill": True}).arrays
    yield "height, m", estimate["height"]
    yield "interval, m", [estimate["low"], estimate["high"]]


def lidar(curl, samples):
    names = {"points": "scan.pcd", "calibration": "calibration.yaml", "photo": "photo.jpg"}
    parts = {part: samples / "large/street" / name for part, name in names.items()}
    yield "depth, m", curl.post("/v1/lidar/project", parts=parts).arrays["depth"]
    params = {"occlusion": True, "outputs": ["depth", "dense_depth"]}
    filtered = curl.post("/v1/lidar/project", params, parts=parts).arrays
    yield "depth with occlusion, m", filtered["depth"]
    yield "dense depth, m", filtered["dense_depth"]


def save(samples, file):
    answers = {}
    with Server(warm=True) as server:
        server.wait_until_ready()
        info = server.curl.get("/v1/info").json
        for job, test in info["jobs"].items():
            if test["status"] != "on":
                assert "lacks the extension" in test["reason"], f"{job}: {test}"
                print(f"{job} is off: {test['reason']}")
        for job in drr, fusion, heightmap, lidar:
            if info["jobs"][job.__name__]["status"] == "on":
                for name, values in job(server.curl, Path(samples)):
                    answers[f"{job.__name__} {name}"] = values
    np.savez_compressed(file, device=info["devices"][0]["name"], **answers)


def differences(first, other):
    """Of the values that either has: 0 and NaN mean absent. NaN against a number is infinite."""
    first, other = first.astype(float), other.astype(float)
    present = (np.nan_to_num(first) != 0) | (np.nan_to_num(other) != 0)
    return np.nan_to_num(np.abs(first - other)[present], nan=np.inf)


def compare(first_file, other_file):
    first, other = np.load(first_file), np.load(other_file)
    print(f"{other['device']} against {first['device']}")
    failed = []
    for name in sorted(set(other) - {"device"}):
        tolerance, share = TOLERANCES[name]
        found = differences(first[name], other[name])
        beyond = np.mean(found > tolerance)
        print(f"  {name}: at most {found.max():.2g}; {beyond:.3%} beyond {tolerance:g}")
        failed += [name] if beyond > share else []
    if failed:
        sys.exit(f"They disagree: {'; '.join(failed)}")


if __name__ == "__main__":
    {"save": save, "compare": compare}[sys.argv[1]](*sys.argv[2:])
