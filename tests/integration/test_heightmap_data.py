"""Real elevation models, and test vectors made by brute force."""

import json

import numpy as np
import pytest
from harness import Server
from PIL import Image

from demo import heightmap_geotiff as geotiff
from demo.heightmap_scene import median, observe, rmse
from tests.integration.calls import Client, call


@pytest.fixture
def vectors(data):
    file = data.parent / "specs/heightmap-vectors.json"
    if not file.exists():
        pytest.skip(f"needs {file}")
    return json.loads(file.read_text())


def create(curl, path, case, side):
    z_min = case["z_top"] - case["voxels"] * case["dz"]
    grid = {"width": side, "height": side, "z_min": z_min, "z_max": case["z_top"], "dz": case["dz"]}
    curl.put(path, {**grid, "replace": True}).ok()


def assert_close(got, wanted, name):
    assert (np.abs(np.ravel(got) - wanted) <= 1e-4 * np.maximum(1, np.abs(wanted))).all(), name


def assert_estimate(curl, path, case, wanted, tolerance, **params):
    params |= {"mode_radius": 2 * case["dz"], "outputs": "height,variance,confidence,median"}
    for output, values in curl.get(f"{path}/estimate", params).arrays.items():
        centre = values.flat[values.size // 2]
        allowed = max(tolerance, 1e-3) if output in ("height", "median") else tolerance
        assert abs(centre - wanted[output]) <= allowed if wanted else not centre > 0, case["name"]


@pytest.fixture
def server():
    with Server() as started:
        yield started


def test_the_column_vectors_are_met(server, name, vectors):
    path, curl, send = f"/v1/heightmaps/{name}", server.curl, Client(server)
    for case in vectors["columns"]:
        create(curl, path, case, 1)
        for index, seen in enumerate(case["observations"]):
            params = {"sigma": seen["variance"] ** 0.5, "outlier_rate": seen["outlier_rate"]}
            body = np.array([[seen["height"]]], float)
            for repeat in range(seen["repeat"]):
                send(call("PUT", f"{path}/observations/{index}-{repeat}", params, body)).ok()
        wanted, prior = case["expected"], np.array(case["prior_log_odds"])
        outputs = "evidence,message,log_odds,visibility"
        got = curl.post(f"{path}/occupancy", {"outputs": outputs}, body=prior).arrays
        assert (1024 * got["evidence"].ravel()).tolist() == wanted["total"], case["name"]
        assert_close(got["message"], wanted["message"], case["name"])
        assert_close(got["log_odds"], wanted["occupancy_log_odds"], case["name"])
        weights = (got["visibility"].astype(float) + got["evidence"]).ravel()
        weights = np.append(weights - np.logaddexp(0, -prior), -np.logaddexp(0, prior).sum())
        chances = np.exp(weights - np.logaddexp.reduce(weights))
        assert_close(chances[:-1], wanted["surface_probability"], case["name"])
        if np.allclose(prior, -np.log(len(prior) - np.arange(len(prior)))):
            assert_estimate(curl, path, case, wanted["estimate"], 1e-4, beta=0)


def test_the_smoothing_vectors_are_met(curl, name, vectors):
    path = f"/v1/heightmaps/{name}"
    for case in vectors["smoothing"]:
        create(curl, path, case, 3)
        params = {"sigma": case["variance"] ** 0.5, "outlier_rate": case["outlier_rate"]}
        curl.put(f"{path}/observations/a", params, body=np.array(case["heights"], float)).ok()
        params = {key: case[key] for key in ("beta", "tau", "rho")}
        wanted = case["expected_centre"]["estimate"]
        assert_estimate(curl, path, case, wanted, 2e-3, fill=True, **params)


@pytest.mark.parametrize("patches, share", [(False, 0.5), (True, 1)])
def test_noisy_copies_of_nimes_fuse_better_than_their_median(curl, name, data, patches, share):
    file, path = data / "elevation/nimes_lidar_dsm_1m.tif", f"/v1/heightmaps/{name}"
    truth, random = np.array(Image.open(file)), np.random.default_rng(0)
    models = [observe(truth, random, patches=patches, spread=25) for _ in range(5)]
    curl.put(path, body=file).ok()
    for index, model in enumerate(models):
        curl.put(f"{path}/observations/{index}", body=model).ok()
    before = curl.get(f"{path}/estimate")
    assert rmse(before.arrays["height"], truth) < share * rmse(median(models), truth)
    curl.put(f"{path}/observations/extra", body=observe(truth, random)).ok()
    curl.delete(f"{path}/observations/extra").ok()
    assert curl.get(f"{path}/estimate").body == before.body


def test_patterson_branch_shows_its_real_offsets(curl, name, data):
    path = f"/v1/heightmaps/{name}"
    files = {year: data / f"elevation/patterson_branch_{year}.tif" for year in (2004, 2012, 2016)}
    assert curl.put(path, body=files[2016]).json["crs"] == "EPSG:3358"
    curl.put(f"{path}/observations/2016", body=files[2016]).ok()
    for year, offset in ((2004, -0.112), (2012, -0.019)):
        tried = curl.put(f"{path}/observations/{year}", {"dry_run": True}, body=files[year]).json
        assert tried["median_difference"] == pytest.approx(offset, abs=0.01)
    for year in (2004, 2012):
        assert curl.put(f"{path}/observations/{year}", body=files[year]).json["used"] == 450**2
    mean = np.mean([np.array(Image.open(file)) for file in files.values()], axis=0)
    height = curl.get(f"{path}/estimate").arrays["height"]
    assert np.isfinite(height).all() and np.median(np.abs(height - mean)) < 0.03


def test_bilbao_comes_back_in_place_with_its_zeros(curl, name, data):
    file, path = data / "elevation/bilbao_dem_5m.tif", f"/v1/heightmaps/{name}"
    curl.put(path, body=file).ok()
    curl.put(f"{path}/observations/a", body=file).ok()
    bands, tags = geotiff.read(curl.get(f"{path}/estimate", {"format": "tiff"}).ok().body)
    original = Image.open(file)
    assert (np.array(original) == 0).any() and geotiff.NODATA not in tags
    np.testing.assert_allclose(bands[0], np.array(original), rtol=0, atol=0.05)
    for tag in (geotiff.PIXEL_SCALE, geotiff.TIE_POINT, geotiff.KEYS):
        assert tags[tag] == list(original.tag_v2[tag])
