"""PLY, PCD and LAS answers, parsed here from their specifications."""

import struct

import numpy as np
import pytest
from numpy.lib import recfunctions

from demo import lidar_files as files
from tests.integration import tiny

EXTRA = {"intensity": "f4", "ring": "u2", "stamp": "u8", "classification": "u1", "rgb": "f4"}
FAR = np.array([4e5, 5e6, 300])
LAS_TYPES = [None, "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"]
LAS_RECORD = [("xyz", "3i4"), ("intensity", "u2"), ("returns", "u1"), ("flags", "u1")]
LAS_RECORD += [("classification", "u1"), ("others", "5u1"), ("gps_time", "f8")]


def read_ply(file):
    header, body = file.split(b"end_header\n", 1)
    types = {name: code for code, name in files.PLY_TYPES.items()} | {"uint": "u4"}
    lines = [line.split() for line in header.decode().splitlines()]
    cloud = np.frombuffer(body, [(w[2], types[w[1]]) for w in lines if w[0] == "property"])
    assert ["element", "vertex", str(len(cloud))] in lines
    return cloud


def read_pcd(file):
    header, body = file.split(b"DATA binary\n", 1)
    keys = {line.split()[0]: line.split()[1:] for line in header.decode().splitlines()}
    codes = [kind.lower() + size for kind, size in zip(keys["TYPE"], keys["SIZE"], strict=True)]
    cloud = np.frombuffer(body, list(zip(keys["FIELDS"], codes, strict=True)))
    assert keys["POINTS"] == keys["WIDTH"] == [str(len(cloud))]
    return cloud


def read_las(file):
    """The records, and their coordinates."""
    size, start, _, point_format, record_bytes = struct.unpack_from("<HIIBH", file, 94)
    fields = LAS_RECORD + [("color", "3u2")] * (point_format == 7)
    for at in range(size + 54, start, 192):
        fields.append((file[at + 4 : at + 36].rstrip(b"\0").decode(), LAS_TYPES[file[at + 2]]))
    cloud = np.frombuffer(file, fields, offset=start)
    scale, shift, *bounds = np.frombuffer(file, "f8", 12, 131).reshape(4, 3)
    points = cloud["xyz"] * scale + shift
    assert (cloud.itemsize, len(cloud)) == (record_bytes, *struct.unpack_from("<Q", file, 247))
    np.testing.assert_allclose(np.ravel(bounds), np.ravel([points.max(0), points.min(0)], "F"))
    return cloud, points


def columns(cloud, *names):
    return recfunctions.structured_to_unstructured(cloud[list(names)])


@pytest.fixture(scope="module")
def sent():
    cloud = np.zeros(700, [(axis, "f4") for axis in "xyz"] + list(EXTRA.items()))
    cloud["x"], cloud["y"], cloud["z"], cloud["intensity"] = tiny.cloud(700).T
    cloud["ring"], cloud["classification"] = np.arange(700), np.arange(700) % 9
    cloud["stamp"] = 2**60 + np.arange(700, dtype="u8")
    return cloud


@pytest.mark.parametrize("offset", [0 * FAR, FAR], ids=["near", "far"])
def test_a_maps_files_hold_what_its_arrays_do(curl, name, sent, offset):
    path, photo = f"/v1/drives/{name}", (255 * tiny.noise(0, 12, 16, 3)).astype(np.uint8)
    curl.put(path).ok()
    params = {"world_from_lidar": [*offset, 0, 0, 0, 1], "timestamps": [1e9]}
    curl.post(f"{path}/sweeps", params, body=files.pcd(sent, "binary_compressed")).ok()
    curl.post(f"{path}/photos", {"timestamps": [1e9]}, body=photo).ok()
    camera = {"camera": {**tiny.CAMERA, "camera_from_lidar": tiny.shifted(0)}}
    arrays = curl.post(f"{path}/map", camera).arrays
    ply, pcd, las = (
        curl.post(f"{path}/map", {**camera, "format": format}).ok().body
        for format in ("ply", "pcd", "las")
    )
    curl.delete(path).ok()
    vertices, colors = arrays["vertices"], arrays["colors"]
    np.testing.assert_allclose(vertices - offset, columns(sent, *"xyz"), atol=1e-6)
    assert colors.any(1).sum() > 100

    ply, pcd, (las, las_points) = read_ply(ply), read_pcd(pcd), read_las(las)
    assert np.array_equal(columns(ply, *"xyz"), vertices)
    assert np.array_equal(columns(pcd, *"xyz"), vertices)
    assert abs(las_points - vertices).max() <= 0.0005001
    assert np.array_equal(columns(ply, "red", "green", "blue"), colors)
    assert np.array_equal(pcd["rgb"].copy().view("u4"), colors @ [65536, 256, 1])
    assert np.array_equal(las["color"], 257 * colors.astype(int))
    for cloud in ply, pcd, las:
        assert (cloud["gps_time"] == 1e9).all()
        for field in "ring", "classification":
            assert cloud[field].dtype == EXTRA[field] and np.array_equal(cloud[field], sent[field])
    for intensity in ply["intensity"], pcd["intensity"], las["raw_intensity"]:
        assert np.array_equal(intensity, sent["intensity"])
    assert abs(las["intensity"] - 65535.0 * sent["intensity"]).max() < 0.51
    assert np.array_equal(pcd["stamp"], sent["stamp"]) and np.array_equal(
        las["stamp"], sent["stamp"]
    )


@pytest.mark.parametrize(
    "write",
    [
        lambda cloud: files.pcd(cloud, "ascii"),
        lambda cloud: files.ply(cloud, "ascii"),
        lambda cloud: files.ply(cloud, "binary_big_endian"),
    ],
)
def test_fields_keep_their_types_from_text_and_other_byte_orders(curl, name, sent, write):
    cloud = recfunctions.repack_fields(sent[[*"xyz", "ring", "classification"]])
    curl.put(f"/v1/drives/{name}").ok()
    curl.post(f"/v1/drives/{name}/sweeps", {"world_from_lidar": np.eye(4)}, body=write(cloud)).ok()
    found = read_pcd(curl.post(f"/v1/drives/{name}/map", {"format": "pcd"}).ok().body)
    curl.delete(f"/v1/drives/{name}").ok()
    assert found.dtype.names == (*cloud.dtype.names, "sweep", "gps_time")
    assert recfunctions.repack_fields(found[list(cloud.dtype.names)]).tobytes() == cloud.tobytes()


def test_a_projection_gives_its_cloud_without_the_points_that_are_not_finite(curl):
    points = tiny.cloud(700) * np.float32([1, 1, 1, 200])
    points[600, 1] = np.nan
    params = {"camera": {**tiny.CAMERA, "camera_from_lidar": tiny.shifted(0)}}
    ply, pcd, las = (
        curl.post("/v1/lidar/project", {**params, **more}, body=points).ok().body
        for more in ({"format": "ply", "outputs": "fields"}, {"format": "pcd"}, {"format": "las"})
    )
    points = np.delete(points, 600, 0)
    for cloud in read_ply(ply), read_pcd(pcd):
        assert np.array_equal(columns(cloud, *"xyz", "intensity"), points)
    assert np.array_equal(read_las(las)[0]["intensity"], np.round(points[:, 3]))
