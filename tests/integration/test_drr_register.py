"""Registration and scores."""

import io

import numpy as np
import pytest
from PIL import Image

from demo.drr_files import RAS_FROM_LPS, nifti
from demo.drr_phantom import chest
from tests.reference.drr.siddon import motion, target_error

PATH = "/v1/volumes/drr-register"
SIZE = {"width": 96, "height": 96}
TRUTH = motion([6, -8, 7], [8, -6, 9])
PINHOLE = {
    "K": [[190, 0, 47.5], [0, 190, 47.5], [0, 0, 1]],
    "camera_from_world": motion([90, 0, 0], [0, 0, 900]),
    "sid": 1300,
}
SPINE, RIBS = [4], [5, 6]
VIEWS = [PINHOLE, {"carm": {"primary": 80, "secondary": 10, "pixel": 8}}]


@pytest.fixture(scope="module")
def volume(curl):
    hu, labels, affine = chest(5.0)
    parts = [("volume", nifti(hu, affine)), ("labels", nifti(labels, affine))]
    yield curl.put(PATH, parts=parts).ok().json
    curl.delete(PATH)


@pytest.fixture(scope="module")
def moved_views(curl, volume):
    still = curl.post(f"{PATH}/drr", {**SIZE, "views": VIEWS, "format": "json"}).summary["views"]
    return [{"P": view["P"] @ TRUTH} for view in still]


@pytest.fixture(scope="module")
def xrays(curl, moved_views):
    params = {**SIZE, "views": moved_views, "method": "linear", "mu_water": 0.02, "photons": 1e5}
    return list(curl.post(f"{PATH}/drr", params).arrays["image"])


def ask(curl, route, images, masks=(), **params):
    parts = [("image", image) for image in images] + [("mask", mask) for mask in masks]
    return curl.post(f"{PATH}/{route}", {"views": VIEWS, **params}, parts=parts)


def saved(array, kind):
    buffer = io.BytesIO()
    Image.fromarray(array).save(buffer, kind)
    return buffer.getvalue()


def test_two_views_give_the_motion_and_corrected_views(curl, volume, xrays, moved_views):
    files = [saved((xrays[0] * 60000).astype(np.uint16), "PNG"), saved(xrays[1], "TIFF")]
    found = ask(curl, "register", files, search=12).ok().json
    assert found["converged"] and found["score"] > 0.9 and not found["warnings"]
    assert target_error(found["world_from_volume"], TRUTH, volume) < 1
    assert "K" in found["views"][0]
    params = {**SIZE, "views": found["views"] + moved_views, "quantity": "attenuation"}
    images = curl.post(f"{PATH}/drr", params).arrays["image"]
    assert np.abs(images[:2] - images[2:]).mean() < 0.01 * images.mean()


def test_a_mask_hides_an_instrument_in_ras_from_an_initial_pose(curl, volume, xrays):
    integrals, mask = -np.log(xrays), np.ones((96, 96), np.uint8)
    integrals[:, 20:44, 10:50], mask[20:44, 10:50] = 500, 0
    integrals[0, 30, 30] = np.nan
    views = [
        {**PINHOLE, "camera_from_world": PINHOLE["camera_from_world"] @ RAS_FROM_LPS},
        VIEWS[1],
    ]
    initial = RAS_FROM_LPS @ motion([4, -4, 4], [4, -4, 4]) @ RAS_FROM_LPS
    params = {"views": views, "frame": "RAS", "quantity": "attenuation", "initial": initial}
    found = ask(curl, "register", integrals, [mask], search="off", **params).ok().json
    in_lps = RAS_FROM_LPS @ found["world_from_volume"] @ RAS_FROM_LPS
    assert found["converged"] and target_error(in_lps, TRUTH, volume) < 1


def register(curl, images, **params):
    """A narrow search, which keeps the test short."""
    return ask(curl, "register", images, **{"search": 12, **params}).ok().json


def error_of(found, volume, truth=TRUTH):
    return target_error(found["world_from_volume"], truth, volume)


def test_the_search_finds_a_start_that_the_local_step_does_not(curl, volume, xrays):
    close_up = [xray[24:72, 24:72] for xray in xrays]
    K = [[190, 0, 23.5], [0, 190, 23.5], [0, 0, 1]]
    far = motion([-30, 32, -34], [-35, 30, -33], volume["center"]) @ TRUTH
    params = {"views": [{**PINHOLE, "K": K}, VIEWS[1]], "initial": far}
    local = register(curl, close_up, search="off", quantity="transmission", **params)
    assert error_of(local, volume) > 5 and local["verdict"] == "failed" and not local["converged"]
    assert local["warnings"] == local["reasons"][:1]
    found = register(curl, close_up, search="default", **params)
    assert error_of(found, volume) < 1 and found["verdict"] == "good" and not found["reasons"]
    assert min(found["agreement"]) > 0.9 and found["rival"]["share"] < 0.8
    assert 0.01 < max(found["uncertainty"]["translation_mm"]) < 1


def test_a_wide_search_turns_the_volume_over_and_repeats_itself(curl, volume, xrays):
    params = {"initial": motion([170, 0, 60], [0, 0, 0], volume["center"]), "search": "wide"}
    small = [xray.reshape(24, 4, 24, 4).mean((1, 3)) for xray in xrays[1:]]
    params |= {"views": [{"carm": {**VIEWS[1]["carm"], "pixel": 32}}], "search_mm": 15, "seed": 7}
    found = register(curl, small, **params)
    assert np.abs(found["world_from_volume"] - TRUTH)[:3, :3].max() < 0.05
    again = [register(curl, xrays, search=5, seed=7)["world_from_volume"] for _ in range(2)]
    assert again[0] == again[1]


def test_a_round_field_an_instrument_and_a_tone_curve_need_no_mask(curl, volume, xrays):
    v, u = np.indices((96, 96)) - 47.5
    dimming = np.where(np.abs(u + v - 10) < 2, 0.1, 1) * (np.hypot(u, v) < 36)
    white_bone = [np.uint8(255 * (1 - (xray * dimming) ** 0.3) * (dimming > 0)) for xray in xrays]
    found = register(curl, white_bone)
    assert found["converged"] and error_of(found, volume) < 1
    assert found["quantities"] == ["attenuation"] * 2 and found["masked"][0] > 0.5
    params = {"quantity": "attenuation", "initial": TRUTH, "search": "off", "auto_mask": False}
    assert register(curl, white_bone, **params)["masked"] == [0, 0]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda a, b: [a, b[:, ::-1]], "view 1 fits better mirrored"),
        (lambda a, b: [b, a], "views 0 and 1 fit better swapped"),
        (lambda a, b: [1.1 - a, 1.1 - b], "dark and light exchanged"),
        (lambda a, b: [a, np.random.default_rng(0).uniform(0.1, 1, b.shape)], "poor in view 1"),
    ],
)
def test_a_wrong_view_is_named(curl, xrays, spoil, cause):
    found = register(curl, spoil(*xrays), initial=TRUTH, search="off", quantity="transmission")
    assert found["verdict"] == "failed" and cause in found["reasons"][0]


def test_one_view_admits_that_depth_is_weak(curl, volume, xrays):
    found = register(curl, xrays[:1], views=VIEWS[:1], initial=TRUTH, search="off")
    across, depth, up = found["uncertainty"]["translation_mm"]
    assert found["converged"] and "depth is weak" in found["reasons"][0]
    assert depth > 5 * max(across, up)
    parallel = [{"parallel": {"pixel": 5}}]
    xray = curl.post(f"{PATH}/drr", {**SIZE, "views": parallel}).arrays["image"]
    found = register(curl, xray, views=parallel, search="off")
    assert found["converged"] and found["uncertainty"]["translation_mm"][1] is None


def test_a_second_direction_tests_a_guessed_scale(curl, xrays):
    views = [PINHOLE, {"carm": {"primary": 80}}]
    fitted = curl.post(f"{PATH}/drr", {**SIZE, "views": views}).arrays["image"]
    found = register(curl, fitted, views=views, search="off")
    assert found["converged"] and not found["warnings"]
    views[1] = {"carm": {"primary": 80, "secondary": 10}}
    found = register(curl, xrays, views=views, initial=TRUTH, search="off")
    assert not found["converged"] and "geometry of view 1 is assumed" in found["warnings"][1]


def test_a_guessed_scale_or_a_false_match_is_not_good(curl, xrays):
    xray = curl.post(f"{PATH}/drr", SIZE).arrays["image"]
    found = register(curl, xray, views=[{"carm": {}}], search="off")
    assert found["verdict"] == "doubtful" and "scale of view 0 is a guess" in found["reasons"][0]
    noise = np.random.default_rng(0).uniform(0.1, 1, (32, 32))
    found = register(curl, [noise], views=[{"carm": {}}])
    assert not found["converged"] and "poor" in found["warnings"][0]
    assert "geometry of view 0 is assumed" in found["warnings"][1]
    for params in {"initial": motion([0, 0, 0], [0, 0, 1e4])}, {"threshold": 1e5}:
        found = register(curl, xrays, **params)
        assert found["verdict"] == "failed" and "not in these views" in found["warnings"][0]


def test_a_rod_may_turn_about_its_axis_and_is_not_good(curl, name):
    """The X-rays are of finer voxels, or the steps of the volume's own would show its turn."""
    path = f"/v1/volumes/{name}"

    def put_rod(side):
        z, y, x = (np.indices([side] * 3) + 0.5) * 40 / side - 20
        hu = 2000 * np.clip(12 - np.hypot(x, y), 0, 1) * (np.abs(z) < 16) - 1000
        grid = {"spacing": [40 / side] * 3, "origin": [20 / side] * 3, "replace": True}
        curl.put(path, grid, body=np.float32(hu)).ok()

    put_rod(100)
    views = [{"carm": {"primary": primary, "pixel": 1.3}} for primary in (10, 80)]
    images = curl.post(
        f"{path}/drr", {"width": 64, "height": 64, "views": views, "method": "linear"}
    )
    put_rod(40)
    params = {"views": views, "search_mm": 1, "search_degrees": 20, "quantity": "transmission"}
    found = curl.post(f"{path}/register", params, parts=[("image", images.arrays["image"])]).json
    curl.delete(path)
    assert found["verdict"] == "doubtful" and "another pose" in found["reasons"][0]


def integrals_of(curl, labels, pose):
    still = curl.post(f"{PATH}/drr", {**SIZE, "views": VIEWS, "format": "json"}).summary["views"]
    params = {**SIZE, "views": [{"P": view["P"] @ pose} for view in still], "method": "linear"}
    params |= {"labels": [labels], "outputs": "channels", "quantity": "attenuation"}
    return curl.post(f"{PATH}/drr", params).arrays["channels"][:, 0]


def test_each_body_has_its_own_pose_in_each_frame(curl, volume):
    poses = [
        [motion([0, 0, 2 * step], [3 * step, 0, 0]), motion([0, 0, 0], [0, 4, -3 * step])]
        for step in (1, 2, 3)
    ]
    bodies = [{"labels": RIBS}, {"labels": SPINE}]
    frames = [
        sum(
            integrals_of(curl, body["labels"], pose) for body, pose in zip(bodies, row, strict=True)
        )
        for row in poses
    ]
    params = {"quantity": "attenuation", "search": 6}
    found = register(curl, list(np.stack(frames, 1)), bodies=bodies, **params)
    assert found["verdict"] == "good" and len(found["frames"]) == 3
    for frame, row in zip(found["frames"], poses, strict=True):
        for body, given, pose in zip(frame["bodies"], bodies, row, strict=True):
            center = np.linalg.solve(pose, [*body["uncertainty"]["center"], 1])
            voxels = np.linalg.norm((body["world_from_volume"] - pose) @ center) / 5
            assert voxels < 0.25
            assert body["labels"] == given["labels"]
    alone = register(curl, frames[0], labels=RIBS, **params)
    assert alone["world_from_volume"] == found["frames"][0]["bodies"][0]["world_from_volume"]


def test_a_sequence_names_a_bad_frame_and_goes_on(curl, volume, xrays):
    noise = np.random.default_rng(0).uniform(0.1, 1, (96, 96))
    found = register(curl, [np.stack([x, noise, x]) for x in xrays], initial=TRUTH, search="off")
    assert [frame["verdict"] for frame in found["frames"]] == ["good", "failed", "good"]
    assert found["verdict"] == "failed" and found["reasons"][0].startswith("frame 1: ")
    assert error_of(found["frames"][2], volume) < 1


def test_scores_peak_at_the_truth_and_ignore_batching(curl, xrays):
    poses = [motion([0, 0, 0], [0, 0, shift]) @ TRUTH for shift in np.arange(-120, 121) * 1.5]
    scores = ask(curl, "score", xrays, poses=poses).arrays["scores"]
    assert scores.shape == (241, 2) and (scores.argmax(0) == 120).all()
    alone = ask(curl, "score", xrays, poses=poses[200:201], format="json").json["scores"]
    assert np.array_equal(np.float32(alone), scores[200:201])


def test_ncc_is_the_correlation_of_the_integrals(curl, xrays):
    still = curl.post(f"{PATH}/drr", {**SIZE, "views": VIEWS, "quantity": "attenuation"})
    scores = ask(curl, "score", xrays, poses=[np.eye(4)], metric="ncc").arrays["scores"][0]
    for score, xray, image in zip(scores, xrays, still.arrays["image"], strict=True):
        assert score == pytest.approx(np.corrcoef(-np.log(xray).ravel(), image.ravel())[0, 1], 1e-4)


def test_one_npy_may_hold_all_images_or_masks(curl, xrays):
    masks = [np.tri(96, dtype=bool), np.tri(96, dtype=bool).T]
    apart = ask(curl, "score", xrays, masks, poses=[TRUTH]).arrays["scores"]
    stacked = ask(curl, "score", [np.stack(xrays)], [np.stack(masks)], poses=[TRUTH])
    assert apart.min() > 0.9 and np.array_equal(stacked.arrays["scores"], apart)
    ask(curl, "register", [np.stack(xrays * 2)]).refused(422, "[views, height, width]")


def test_wrong_requests_name_their_cause(curl, xrays):
    ask(curl, "register", xrays[:1]).refused(422, "2 views and 1 image")
    ask(curl, "register", [xrays[0], np.stack(xrays)]).refused(422, "one picture")
    ask(curl, "register", [xrays[0], b"not a picture"]).refused(415, "npy, PNG")
    ask(curl, "register", [xrays[0], xrays[1] * 0]).refused(422, "blank")
    ask(curl, "register", [xrays[0], xrays[1] * np.nan]).refused(422, "nan")
    ask(curl, "register", xrays, [np.ones((9, 9))]).refused(422, "the mask is [9, 9]")
    ask(curl, "register", xrays, [xrays[0] * 0]).refused(422, "all zeros")
    ask(curl, "register", xrays, width=100).refused(422, "width of 96")
    ask(curl, "register", xrays, labels=[999]).refused(422, "no label 999")
    ask(curl, "register", xrays, labels=[1], bodies=[{"labels": [1]}]).refused(422, "not both")
    ask(curl, "register", xrays, search="far").refused(422, "wide")
    ask(curl, "score", xrays, poses=[np.eye(4) * [2, 2, 2, 1]]).refused(422, "scaled")


def test_a_spectrum_which_has_no_jacobian_is_registered_too(curl, volume, moved_views):
    beam = {"spectrum": {"energies": [40, 80], "weights": [1, 1]}}
    params = {**SIZE, **beam, "views": moved_views, "method": "linear"}
    images = list(curl.post(f"{PATH}/drr", params).arrays["image"])
    found = register(curl, images, search="off", initial=motion([4, -6, 5], [6, -4, 7]), **beam)
    assert found["converged"] and target_error(found["world_from_volume"], TRUTH, volume) < 1
