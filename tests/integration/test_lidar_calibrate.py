"""Calibration on real frames, and on a generated street whose truth is exact."""

import functools
import json
import re

import numpy as np
import pytest
import raymill
from PIL import Image

from demo.lidar_street import LASERS_64, make_camera, make_street
from tests.integration import tiny
from tests.integration.client_support import token_of
from tests.integration.test_client_command import Shell
from tests.reference.calibration import axis_errors, disturbed, kitti_camera, pose_error

ROUTE = "/v1/lidar/calibrate"
CAMERA = make_camera((0.3, 0.1, -0.1), 620, 188)
TRUTH = CAMERA["camera_from_lidar"]
ROUGH = {**CAMERA, "camera_from_lidar": disturbed(TRUTH, 2, 0.1, seed=0)}
SPEED, SWEEP_S = 15, 0.1


@functools.cache
def street(seed):
    scene = make_street(seed)
    scan = scene.scan(LASERS_64[:44])
    return scan[scan[:, 0] > 0.8 * abs(scan[:, 1])], scene.photo(CAMERA)


def streets():
    return [list(each) for each in zip(street(0), street(1), strict=True)]


def driven(scan):
    """As a lidar that turns clockwise records it at SPEED, with each point's time."""
    times = -np.arctan2(scan[:, 1], scan[:, 0]) * SWEEP_S / (2 * np.pi)
    return np.column_stack([scan[:, 0] - SPEED * times, scan[:, 1:], times]).astype(np.float32)


def parts_of(scans, photos, photo_part="photo"):
    return [("points", scan) for scan in scans] + [(photo_part, photo) for photo in photos]


def assert_good(found, truth, degrees, metres):
    assert (found["verdict"], found["reasons"], found["converged"]) == ("good", [], True)
    assert (pose_error(found["camera_from_lidar"], truth) < (degrees, metres)).all()


@pytest.fixture(scope="module")
def kitti(data):
    """Calibrates from three frames behind a braking car, or from what replaces them."""
    intrinsics, published = kitti_camera(data / "lidar/kitti/000001.txt")
    frames = [data / f"lidar/kitti-drive/{number}" for number in ("00", "30", "60")]
    scans = [np.fromfile(f"{frame}.bin", np.float32).reshape(-1, 4) for frame in frames]
    photos = [frame.with_suffix(".jpg") for frame in frames]

    def calibrate(curl, start, scans=scans, photos=photos, **params):
        params = {"K": intrinsics, "camera_from_lidar": start, **params}
        return curl.post(ROUTE, params, parts=parts_of(scans, photos)).ok().json

    calibrate.published, calibrate.scans, calibrate.photos = published, scans, photos
    return calibrate


def test_real_frames_give_the_published_calibration_in_any_order_of_points(curl, kitti):
    start = disturbed(kitti.published, 2, 0.1, seed=1)
    found = kitti(curl, start)
    assert_good(found, kitti.published, 0.45, 0.08)
    assert found["moved"] is True
    assert max(found["uncertainty"]["rotation_degrees"]) < 0.2
    random = np.random.default_rng(0)
    others = [random.permutation(scan * np.float32([1, 1, 1, 256])) for scan in kitti.scans]
    assert kitti(curl, start, others)["camera_from_lidar"] == found["camera_from_lidar"]


@pytest.mark.parametrize("degrees, verdict, moved", [(0, "good", False), (1, "failed", True)])
def test_a_check_says_whether_the_rig_has_moved(curl, kitti, degrees, verdict, moved):
    given = disturbed(kitti.published, degrees, 0, seed=2)
    found = kitti(curl, given, check_only=True)
    assert (found["verdict"], found["moved"]) == (verdict, moved)
    assert ("has moved" in str(found["warnings"])) == moved
    np.testing.assert_allclose(found["camera_from_lidar"], given, atol=1e-6)


def test_photos_of_another_place_fail(curl, kitti, data):
    found = kitti(curl, kitti.published, kitti.scans[:2], [data / "lidar/kitti/000001.jpg"] * 2)
    assert (found["verdict"], found["moved"]) == ("failed", None)
    assert "taken with its sweep" in found["reasons"][0]


def test_a_frame_with_the_wrong_photo_is_named(curl):
    scans, photos = streets()
    parts = parts_of([*scans, scans[0]], [*photos, photos[1][::-1].copy()])
    found = curl.post(ROUTE, ROUGH, parts=parts).ok().json
    assert "frame 2 does not match" in found["reasons"][-1]
    assert found["agreement"][2] < 0.1 < 0.5 < min(found["agreement"][:2])


def test_a_start_that_is_farther_than_stated_and_a_lone_frame_are_doubtful(curl):
    scan, photo = street(0)
    found = curl.post(ROUTE, {**ROUGH, "search_m": 0.06}, parts=parts_of([scan], [photo])).ok().json
    assert found["verdict"] == "doubtful"
    assert "search_m" in str(found["reasons"]) and "one frame" in str(found["reasons"])


def test_an_answer_within_its_deviation_of_the_limit_is_doubtful(curl):
    found = curl.post(ROUTE, {**ROUGH, "search_m": 0.115}, parts=parts_of(*streets())).ok().json
    assert np.linalg.norm(found["change"]["translation_m"]) < 0.115
    assert found["verdict"] == "doubtful" and "search_m" in found["reasons"][0]


@pytest.mark.parametrize("scale, word", [(1.02, "shorter"), (0.98, "longer")])
def test_a_wrong_focal_length_is_named_and_widens_the_uncertainty(curl, scale, word):
    camera = {**ROUGH, "K": np.reshape(CAMERA["K"], (3, 3)) * [scale, scale, 1], "search_m": 0.5}
    found = curl.post(ROUTE, camera, parts=parts_of(*streets())).ok().json
    assert found["verdict"] == "doubtful"
    percent = re.search(rf"focal length that is (.*)% {word}", found["reasons"][0])[1]
    assert float(percent) == pytest.approx(2, abs=0.5)
    along_view = abs(axis_errors(found["camera_from_lidar"], TRUTH)[5])
    assert 0.05 < along_view < 2 * found["uncertainty"]["translation_m"][2]


def test_markings_that_the_lidar_sees_to_one_side_do_not_move_the_pose(curl):
    """Each return has the intensity of the next one, as from a receiver that lags."""
    scans, photos = streets()
    scans = [np.column_stack([scan[:, :3], np.roll(scan[:, 3], 1)]) for scan in scans]
    assert_good(curl.post(ROUTE, ROUGH, parts=parts_of(scans, photos)).ok().json, TRUTH, 0.1, 0.02)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"twist": [SPEED, 0, 0, 0, 0, 0]},
        {"twist": [[-SPEED, 0, 0, 0, 0, 0]] * 2, "spin": "counterclockwise"},
        {"twist": [SPEED, 0, 0, 0, 0, 0], "time_field": "time", "photo_time": 0},
    ],
    ids=["estimated", "by azimuth", "for each frame", "by time"],
)
def test_motion_during_a_sweep_is_allowed_for(curl, params):
    scans, photos = streets()
    scans = [driven(scan)[:, : 5 if "time_field" in params else 4].copy() for scan in scans]
    found = curl.post(ROUTE, {**ROUGH, **params}, parts=parts_of(scans, photos)).ok().json
    assert_good(found, TRUTH, 0.2, 0.04)
    skew = 0 if params else -SPEED * SWEEP_S / (2 * np.pi)
    np.testing.assert_allclose(found["skew"], [skew, 0, 0], atol=0.05)


def test_sweeps_that_are_moved_as_a_whole_have_their_skew_estimated(curl):
    scans, photos = streets()
    scans = [driven(scan) * np.float32([1, 1, 1, 1, 0]) for scan in scans]
    params = {**ROUGH, "twist": [SPEED, 0, 0, 0, 0, 0], "time_field": "time", "photo_time": 0}
    found = curl.post(ROUTE, params, parts=parts_of(scans, photos)).ok().json
    assert_good(found, TRUTH, 0.2, 0.04)
    np.testing.assert_allclose(found["skew"], [-SPEED * SWEEP_S / (2 * np.pi), 0, 0], atol=0.05)


def test_a_drive_is_calibrated_from_its_own_times_and_poses(curl, name):
    """Each photo is taken 20 ms after its sweep's time, and so 0.3 m farther on."""
    client, (scans, photos) = raymill.Client(curl.url, token=token_of(curl)), streets()
    drive, times, delay = client.drive(name), np.array([0.0, 0.1]), 0.02
    drive.put()
    sweeps = [driven(scan) + np.float32([SPEED * delay, 0, 0, 0, 0]) for scan in scans]
    poses = [[SPEED * time, 0, 0, 0, 0, 0, 1] for time in times]
    drive.add_sweeps(sweeps, timestamps=times, world_from_lidar=poses, time_field="time")
    client.rig(name).put(cameras={"front": ROUGH, "back": CAMERA})
    route = f"/v1/drives/{name}/calibrate"
    curl.post(route, {"rig": name}).refused(422, "camera_name")
    curl.post(route, {"rig": name, "camera_name": "front"}).refused(409, "no photo")
    drive.add_photos(photos, "front", timestamps=times + delay)
    found = drive.calibrate(rig=name, camera_name="front").summary
    assert_good(found, TRUTH, 0.2, 0.04)
    assert found["timestamps"] == list(times + delay)
    late = {"rig": name, "camera_name": "front", "time_range": [0.1, 1], "search_degrees": 1}
    assert curl.post(route, late).ok().json["timestamps"] == [0.1 + delay]


def test_a_rig_gives_a_file_that_is_read_back_and_overlays_that_match_it(curl, name):
    client, (scans, photos) = raymill.Client(curl.url, token=token_of(curl)), streets()
    client.rig(name).put(cameras={"back": CAMERA, "front": ROUGH})
    saved = client.rig(name).calibrate(scans, {"front": photos}, format="calibration")
    assert_good(saved.summary, TRUTH, 0.15, 0.03)
    drawn = client.calibrate(scans, photos, camera=ROUGH, outputs="overlay", overlay_frame=1)
    style = {"outputs": "overlay", "overlay_radius": 0}
    before = client.project(scans[1], photo=photos[1], camera=ROUGH, **style)["overlay"]
    after = client.project(scans[1], saved.content, photos[1], **style)["overlay"]
    assert (before != after).mean() > 0.05
    np.testing.assert_array_equal(drawn["overlay"], np.vstack([before, after]))


def test_the_command_saves_only_a_good_calibration(curl, tmp_path):
    for index, (scan, photo) in enumerate([street(0), street(1)]):
        for folder in ("scans", "photos"):
            (tmp_path / folder).mkdir(exist_ok=True)
        np.save(tmp_path / f"scans/{index}.npy", scan)
        Image.fromarray(photo).save(tmp_path / f"photos/{index}.png")
    (tmp_path / "rough.json").write_text(json.dumps(ROUGH, default=np.ndarray.tolist))
    shell = Shell(tmp_path, RAYMILL_URL=curl.url, RAYMILL_TOKEN=token_of(curl))
    line = "calibrate scans photos --calibration"
    assert b"verdict: good" in shell(f"{line} rough.json --save camera.json -o overlay.png")
    assert Image.open(tmp_path / "overlay.png").size == (620, 2 * 188)
    assert shell(f"{line} camera.json --check-only --json")["moved"] is False
    moved = shell.start(f"{line} rough.json --check-only --save other.json")
    output, errors = moved.communicate()
    assert moved.returncode == 1 and b"moved: yes" in output and b"not saved" in errors
    assert not (tmp_path / "other.json").exists()
    shell.fails("calibrate scans photos/0.png", 2, "2 scans and 1 photos")


def test_a_view_without_edges_fails_and_keeps_the_start(curl):
    scan, photo = street(0)
    behind = scan * np.float32([-1, 1, 1, 1])
    found = curl.post(ROUTE, CAMERA, parts=parts_of([behind], [photo])).ok().json
    assert found["verdict"] == "failed" and "inverted" in found["reasons"][0]
    assert found["uncertainty"]["translation_m"] == [None] * 3
    np.testing.assert_allclose(found["camera_from_lidar"], TRUTH)


def test_an_inverted_start_is_named(curl):
    scan, photo = street(0)
    inverted = {**CAMERA, "camera_from_lidar": np.linalg.inv(TRUTH), "search_degrees": 1}
    found = curl.post(ROUTE, inverted, parts=parts_of([scan], [photo])).ok().json
    assert found["verdict"] == "failed" and "likely inverted" in found["warnings"][-1]


def test_a_blank_photo_fails(curl):
    scans, photos = streets()
    parts = parts_of(scans, [np.full_like(photos[0], 90)] * 2)
    assert curl.post(ROUTE, CAMERA, parts=parts).ok().json["verdict"] == "failed"


def test_bad_requests_name_their_cause(curl):
    scan, photo = tiny.cloud(), np.zeros((188, 620, 3), np.uint8)
    one, still = parts_of([scan], [photo]), [0] * 6
    for params, parts, status, words in [
        ({}, parts_of([scan] * 2, [photo]), 422, "2 points parts and 1 photo"),
        ({}, parts_of([scan] * 2, [photo, photo[1:]]), 422, "frame 1 is 620 by 187"),
        ({}, parts_of([scan] * 65, [photo[:2, :2]]), 413, "limit is 64"),
        ({}, [*one, ("photo.left", photo)], 422, "one camera in each request"),
        ({}, parts_of([scan], [photo], "photo.left"), 422, "no camera"),
        ({"twist": still * 2}, one, 422, "twist has 12 numbers"),
        ({"spin": "clockwise"}, one, 422, "spin needs twist"),
        ({"overlay_frame": 1}, one, 422, "overlay_frame"),
        ({"model": "orthographic"}, one, 422, "orthographic"),
    ]:
        curl.post(ROUTE, {**CAMERA, **params}, parts=parts).refused(status, words)
