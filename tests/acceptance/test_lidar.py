"""Lens models against OpenCV, occlusion on many streets, and huge clouds. -s shows the figures."""

import os
from pathlib import Path

import numpy as np
import pytest
from harness import Server

from demo.lidar_street import LASERS_128, make_camera, make_street, unit

PROJECT = "/v1/lidar/project"
SPREADS = {
    "plumb_bob": [0.25, 0.1, 0.003, 0.003, 0.03],
    "rational_polynomial": [0.4, 0.1, 0.003, 0.003, 0.02, 0.4, 0.1, 0.02],
    "rational_polynomial, with prism and tilt": [0.4, 0.1, 0.003, 0.003, 0.02, 0.4, 0.1, 0.02]
    + [0.003] * 4
    + [0.05] * 2,
    "equidistant": [0.06, 0.03, 0.02, 0.01],
}


@pytest.fixture(scope="module")
def curl():
    with Server() as server:
        yield server.curl


def grows_up_to(project, points):
    """Whether the model, sampled from the axis out to each point's angle, rises all the way."""
    angles = np.linspace(0, np.pi / 2, 20000, endpoint=False)
    reach = project(np.column_stack([np.sin(angles), 0 * angles, np.cos(angles)]))[:, 0]
    falls = np.flatnonzero(np.diff(reach) <= 0)
    limit = angles[falls[0]] if len(falls) else np.pi
    angle = np.arctan2(np.hypot(points[:, 0], points[:, 1]), points[:, 2])
    return angle < limit - 2e-4, angle > limit + 2e-4


@pytest.mark.parametrize("model", SPREADS)
def test_lens_models_agree_with_opencv(curl, model):
    cv2 = pytest.importorskip("cv2")
    opencv = cv2.fisheye.projectPoints if model == "equidistant" else cv2.projectPoints
    errors, folded = [], 0
    for seed in range(100):
        random = np.random.default_rng(seed)
        size = random.integers(600, 4000, 2)
        focal = size[0] * random.uniform(0.35, 1.2) * random.uniform(0.98, 1.02, 2)
        centre = size * random.uniform(0.45, 0.55, 2)
        matrix = np.array([[focal[0], 0, centre[0]], [0, focal[1], centre[1]], [0, 0, 1]])
        distortion = random.normal(0, SPREADS[model])
        pose = np.column_stack([cv2.Rodrigues(random.normal(0, 1, 3))[0], random.normal(0, 1, 3)])
        scan = random.normal(0, 20, (5000, 3)).astype("f4")
        camera = {"width": size[0], "height": size[1], "K": matrix, "model": model.split(",")[0]}
        camera |= {"distortion": distortion, "camera_from_lidar": pose}
        uv = curl.post(PROJECT, {"camera": camera, "outputs": "uv"}, body=scan).arrays["uv"]

        def project(points, coefficients=distortion, matrix=matrix):
            places = opencv(points[None], np.zeros(3), np.zeros(3), matrix, coefficients)[0]
            return places.reshape(-1, 2)

        points = scan @ pose[:, :3].T + pose[:, 3]
        expected = project(points)
        radial = distortion * (model == "equidistant" or ~np.isin(SPREADS[model], [0.003, 0.05]))
        before, past = grows_up_to(lambda rays, radial=radial: project(rays, radial), points)
        inside = (points[:, 2] > 0.1) & ((expected >= -0.5) & (expected < size - 0.5)).all(1)
        assert np.isnan(uv[past]).all()
        folded += (inside & past).sum()
        errors.append(np.linalg.norm((uv - expected)[inside & before], axis=1))
    errors = np.concatenate(errors)
    print(f"\n{model}: {len(errors)} points, worst {errors.max():.5f} px; {folded} ghosts left out")
    assert errors.max() < 0.01


def test_the_omnidirectional_model_agrees_with_opencv(curl):
    cv2 = pytest.importorskip("cv2")
    errors, behind = [], 0
    for seed in range(100):
        random = np.random.default_rng(seed)
        size, xi = random.integers(600, 4000), random.uniform(0.5, 3)
        focal = size * (1 + xi) * random.uniform(0.2, 0.4)
        matrix = np.array([[focal, 0.5, size * 0.51], [0, 1.01 * focal, size * 0.49], [0, 0, 1]])
        distortion = random.normal([0, 0.5, 0, 0], [0.1, 0.1, 0.003, 0.003])
        scan = random.normal(0, 20, (5000, 3)).astype("f4")
        camera = {"width": size, "height": size, "K": matrix, "model": "omnidirectional", "xi": xi}
        camera |= {"distortion": distortion, "depth_measure": "range"}
        params = {"camera": camera, "camera_from_lidar": np.eye(4), "outputs": "uv"}
        uv = curl.post(PROJECT, params, body=scan).arrays["uv"]
        still = np.zeros(3), np.zeros(3)
        places = cv2.omnidir.projectPoints(scan[None].astype("f8"), *still, matrix, xi, distortion)
        expected, cosine = places[0][0], unit(scan)[:, 2]
        inside = ((expected >= -0.5) & (expected < size - 0.5)).all(1)
        assert np.isnan(uv[cosine < -min(xi, 1 / xi) - 1e-5]).all()
        seen = inside & (cosine > -min(xi, 1 / xi) + 1e-5)
        behind += (cosine[seen] < 0).sum()
        errors.append(np.linalg.norm((uv - expected)[seen], axis=1))
    errors = np.concatenate(errors)
    print(f"\nomnidirectional: {len(errors)} points, {behind} behind, worst {errors.max():.5f} px")
    assert behind and errors.max() < 0.01


EYES = {
    "left": (0, 0.5, 0),
    "right": (0, -0.5, 0),
    "below": (0, 0, -0.5),
    "ahead": (0.5, 0, 0),
    "ahead, right and below": (0.29, -0.29, -0.29),
    "left and above": (0, 0.35, 0.35),
}
ABOVE = (0, 0, 0.5)


@pytest.fixture(scope="module")
def streets():
    return [(street, street.scan()) for street in map(make_street, range(100, 110))]


def is_blocked_above(street, scan, points, eye):
    """Whether what hides each point from the eye is higher than any ray of the scan."""
    rays = unit(points[:, :3] - np.array(eye))
    blocked_at = eye + rays * street.cast(np.array(eye, float), rays)[0][:, None]
    return unit(blocked_at)[:, 2] > unit(scan[:, :3])[:, 2].max()


def check_occlusion(curl, place, eye, streets):
    params = {"camera": make_camera(eye), "occlusion": True, "outputs": "uv,visible"}
    shares = []
    for street, scan in streets:
        arrays = curl.post(PROJECT, params, body=scan).arrays
        inside = ((arrays["uv"] >= -0.5) & (arrays["uv"] < (1241.5, 374.5))).all(1)
        hidden, removed = street.hidden(scan[inside], eye), ~arrays["visible"][inside]
        unseen = is_blocked_above(street, scan, scan[inside][hidden & ~removed], eye)
        shares.append(
            (removed[hidden].mean(), removed[~hidden].mean(), unseen.sum() / hidden.sum())
        )
    of_hidden, of_visible, above_scan = np.transpose(shares)
    print(f"\n{place}: hidden {of_hidden.mean():.1%} (least {of_hidden.min():.1%}), ", end="")
    print(f"visible {of_visible.mean():.2%} (most {of_visible.max():.2%})")
    print(f"{above_scan.mean():.1%} of the hidden stay, behind something above the highest laser")
    assert of_hidden.mean() >= 0.9 and of_visible.mean() <= 0.02


@pytest.mark.parametrize("place", EYES)
def test_occlusion(curl, streets, place):
    check_occlusion(curl, place, EYES[place], streets)


@pytest.mark.xfail(strict=True, reason="the highest laser passes under the crowns of trees")
def test_occlusion_from_above_a_low_scan(curl, streets):
    check_occlusion(curl, "above", ABOVE, streets)


def test_occlusion_from_above(curl, streets):
    taller = [(street, street.scan(LASERS_128)) for street, _ in streets]
    check_occlusion(curl, "above, 128 lasers", ABOVE, taller)


def cpu_seconds(server):
    user, system = Path(f"/proc/{server.process.pid}/stat").read_text().split()[13:15]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def test_memory_grows_in_proportion(tmp_path):
    params = {"camera": make_camera((0, 0, 0)), "layout": "kitti", "outputs": "depth,index"}
    million = np.random.default_rng(0).normal(0, 20, (10**6, 4)).astype("f4")
    for millions in 2, 5, 10, 20:
        with (tmp_path / "scan").open("wb") as file:
            for copy in range(millions):
                (million + np.float32(0.01 * copy)).tofile(file)
        with Server() as server:
            server.curl.post(PROJECT, params, body=million[:9].tobytes()).ok()
            before, started = server.memory("VmRSS"), cpu_seconds(server)
            replies = [server.curl.post(PROJECT, params, body=tmp_path / "scan") for _ in range(3)]
            grown, spent = server.memory() - before, (cpu_seconds(server) - started) / len(replies)
        print(f"\n{millions} million: {spent:.2f} CPU s, {grown / 2**20:.0f} MiB more", end="")
        counts = replies[0].summary
        assert counts["filled_pixels"] + sum(counts["dropped"].values()) == millions * 10**6
        assert grown < 3 * 16 * millions * 10**6 + 2**25
