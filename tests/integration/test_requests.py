"""The request forms, parameters and answers that all operations share."""

import gzip
import io
import json
import subprocess

import numpy as np
import pytest
from harness import npy_bytes, read_safetensors

PROJECT = "/v1/lidar/project"
CAMERA = {"width": 8, "height": 6, "K": [[4, 0, 4], [0, 4, 3], [0, 0, 1]]}
RIG = {"camera": CAMERA, "camera_from_lidar": np.eye(4).tolist()}
POINTS = np.array([[0, 0, 2, 0.5], [1, 0, 4, 0.25]], np.float32)
DEPTH = np.zeros((6, 8), np.float32)
DEPTH[3, 4:6] = 2, 4


def zstd(data, *flags):
    return subprocess.run(["zstd", "-qc", *flags], input=data, capture_output=True).stdout


def depth_of(reply):
    return reply.arrays["depth"]


@pytest.mark.parametrize(
    "form",
    [
        {"body": POINTS},
        {"body": POINTS.tobytes()},
        {"body": POINTS, "headers": {"Transfer-Encoding": "chunked"}},
        {"body": gzip.compress(POINTS.tobytes()), "headers": {"Content-Encoding": "gzip"}},
        {"body": zstd(npy_bytes(POINTS)), "headers": {"Content-Encoding": "zstd"}},
        {"body": POINTS, "headers": {"Content-Type": "application/json"}},
        {"parts": {"points": POINTS}},
    ],
    ids=["npy", "bare", "chunked", "gzip", "zstd", "mislabelled", "multipart"],
)
def test_every_form_gives_the_same(curl, form):
    np.testing.assert_array_equal(depth_of(curl.post(PROJECT, RIG, **form)), DEPTH)


def test_a_scan_that_starts_with_a_brace_is_not_json(curl):
    scan = b'{"' + POINTS.tobytes()[2:]
    np.testing.assert_array_equal(depth_of(curl.post(PROJECT, RIG, body=scan)), DEPTH)


def multipart(*parts):
    heads = (b"--X\r\nContent-Disposition: form-data; name=%s\r\n\r\n%s\r\n" % p for p in parts)
    return b"".join(heads) + b"--X--\r\n"


def test_multipart_as_other_clients_write_it(curl):
    body = multipart(
        (b"params", b"\xef\xbb\xbf" + json.dumps(RIG).encode()),
        (b'"outputs"', b"depth"),
        (b"points", POINTS.tobytes()),
    )
    headers = {"Content-Type": "multipart/form-data; boundary=X; charset=utf-8"}
    reply = curl.post(PROJECT, body=body, headers=headers)
    assert list(reply.arrays) == ["depth"]
    np.testing.assert_array_equal(depth_of(reply), DEPTH)
    curl.post(PROJECT, body=body[:-9], headers=headers).refused(400, "cut short")
    curl.post(PROJECT, RIG, parts={"pionts": POINTS}).refused(422, "pionts", "'points'")


@pytest.mark.parametrize(
    "pose",
    [
        {"camera_from_lidar": [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 1]]},
        {"camera_from_lidar": [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 1, 0, 0, 0, 1]},
        {"camera_from_lidar": "0,0,1, 0,0,0,1"},
        {"lidar_from_camera": [0, 0, -1, 0, 0, 0, 1]},
    ],
)
def test_every_way_to_write_a_pose(curl, pose):
    reply = curl.post(PROJECT, {"camera": CAMERA, **pose}, body=POINTS)
    assert depth_of(reply)[3, 4] == 3


@pytest.mark.parametrize(
    "change, param, words",
    [
        ({"min_dpeth": 1}, "min_dpeth", "'min_depth'"),
        ({"min_depth": "near"}, "min_depth", "must be a number"),
        ({"camera": {**CAMERA, "width": 0}}, "camera.width", "at least 1"),
        ({"camera": {**CAMERA, "width": 1.5}}, "camera.width", "whole number"),
        ({"camera": {**CAMERA, "K": [[1, 2], [3]]}}, "camera.K", "different lengths"),
        ({"camera": {**CAMERA, "K": [4, 0, 0, 0, 4, 0, 4, 3, 1]}}, "camera.K", "transposed"),
        ({"camera_from_lidar": np.diag([2, 2, 2, 1])}, "camera_from_lidar", "scaled"),
        ({"camera_from_lidar": np.diag([1, -1, 1, 1])}, "camera_from_lidar", "mirrored"),
        ({"camera_from_lidar": [0, 0, 0, 0, 0, 0, 0]}, "camera_from_lidar", "quaternion"),
        ({"lidar_from_camera": np.eye(4)}, "lidar_from_camera", "only one"),
        ({"outputs": "depth,dpth"}, "outputs[1]", "intensity"),
        ({"format": "bmp"}, "format", "safetensors"),
    ],
)
def test_a_wrong_value_is_named(curl, change, param, words):
    reply = curl.post(PROJECT, {**RIG, **change}, body=POINTS).refused(422, words)
    assert reply.json["param"] == param
    assert reply.headers["content-type"] == "application/problem+json"


def test_a_parameter_given_twice_is_refused(curl):
    curl.post(PROJECT + "?min_depth=1&min_depth=2", RIG, body=POINTS).refused(422, "twice")
    params = {**RIG, "min_depth": 1}
    curl.post(PROJECT + "?min_depth=1", params, parts={"points": POINTS}).refused(422, "twice")
    curl.put("/v1/heightmaps/x", body=b'{"dz": 1, "dz": 2}').refused(422, "twice")


def test_names_that_look_like_json_page_as_text(curl):
    names = ["1.0", "1.10", "1e3", "true"]
    for name in names:
        curl.put(f"/v1/rigs/{name}", RIG).ok()
    for name in names:
        listed = [rig["name"] for rig in curl.get(f"/v1/rigs?after={name}").json["rigs"]]
        assert [rig for rig in listed if rig in names] == names[names.index(name) + 1 :]
        curl.delete(f"/v1/rigs/{name}").ok()


def test_routes_and_bodies_that_make_no_sense(curl):
    curl.get("/v1/nothing").refused(404, "no route")
    assert curl.get(PROJECT).refused(405, "POST").headers["allow"] == "POST"
    curl.get("/v1/volumes/-x").refused(422, "not a name")
    curl.get("/v1/volumes/a%00b").refused(422, "not a name")
    curl.post(PROJECT, body=b'{"camera": }').refused(400, "JSON", "line 1")
    curl.post(PROJECT, RIG).refused(422, "'points' is missing")
    curl.post(PROJECT, body=b"x", headers={"Content-Encoding": "br"}).refused(415, "zstd")


def test_format_and_accept_choose_the_container(curl):
    reply = curl.post(PROJECT, RIG, body=POINTS, headers={"Accept": "application/x-npy"}).ok()
    np.testing.assert_array_equal(np.load(io.BytesIO(reply.body)), DEPTH)
    assert json.loads(reply.headers["raymill-summary"])["points"] == 2
    for phase in ("decode", "queue", "run", "encode"):
        assert f"{phase};dur=" in reply.headers["server-timing"]
    accept = {"Accept": "application/json;q=0.5, image/png"}
    assert curl.post(PROJECT, RIG, body=POINTS, headers=accept).body.startswith(b"\x89PNG")
    reply = curl.post(PROJECT, {**RIG, "format": "json"}, body=POINTS, headers=accept)
    assert reply.json["points"] == 2


@pytest.mark.parametrize("side", [8, 700, 3000], ids=["one chunk", "parallel", "streamed"])
def test_compressed_answers_hold_the_same_bytes(curl, side):
    camera = {"width": side, "height": side, "K": [side, 0, 0, 0, side, 0, 0, 0, 1]}
    cloud = np.random.default_rng(1).uniform(1, 2, (50000, 4)).astype(np.float32)
    call = {"path": PROJECT, "params": {**RIG, "camera": camera}, "body": cloud}
    plain = curl.post(**call).ok().body
    assert read_safetensors(plain)[0]["depth"].any()
    for coding, unpack in (("zstd", lambda data: zstd(data, "-d")), ("gzip", gzip.decompress)):
        headers = {"Accept-Encoding": coding}
        packed = curl.post(**call, headers=headers)
        assert packed.headers["content-encoding"] == coding
        assert len(packed.body) < len(plain) and unpack(packed.body) == plain
        assert curl.post(**call, headers=headers, options=["--compressed"]).body == plain


def test_the_operating_routes(curl):
    assert curl.get("/healthz").json == {"status": "ok"}
    info = curl.get("/v1/info").json
    assert info["devices"][0]["type"] in ("cpu", "gpu") and info["limits"]["max_body"] == 2 << 30
    assert PROJECT in curl.get("/openapi.json").json["paths"]
    assert b'raymill_requests_total{operation="health",status="200"}' in curl.get("/metrics").body
