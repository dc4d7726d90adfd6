"""Estimates without some observations, with one observation's own heights, and with a stride."""

import numpy as np
import pytest

from tests.integration.elevations import CORNER, UTM31, tiff

ROWS, COLUMNS = np.mgrid[:30, :45]
RAMP = (100 + COLUMNS / 4 - ROWS / 8).astype("f4")


def noisy(seed):
    return RAMP + np.random.default_rng(seed).normal(0, 0.2, RAMP.shape).astype("f4")


def create(curl, name, observations, **params):
    path = f"/v1/heightmaps/{name}"
    grid = {"origin": CORNER, "width": 45, "height": 30, "z_min": 90, "z_max": 120}
    curl.put(path, grid | {"crs": f"EPSG:{UTM31}", "dz": 0.1} | params).ok()
    for id, heights in observations.items():
        curl.put(f"{path}/observations/{id}", body=heights).ok()
    return path


def test_leaving_observations_out_is_as_removing_them(curl, name):
    path = create(curl, name, {"a": noisy(1), "may-1": noisy(2), "b": noisy(3), "may-2": noisy(4)})
    whole = curl.get(f"{path}/estimate").ok().arrays
    fewer = curl.get(f"{path}/estimate?without=may-*").ok()
    assert fewer.summary["observations"] == 2 and whole["count"].min() == 4
    assert np.array_equal(curl.get(f"{path}/estimate").arrays["height"], whole["height"])
    nothing = curl.get(f"{path}/estimate?without=a,b,may-*&stride=2").ok()
    assert np.isnan(nothing.arrays["height"]).all() and "every" in nothing.summary["warnings"][0]
    curl.get(f"{path}/estimate?without=a,c").refused(422, "'c'")
    for id in "may-1", "may-2":
        curl.delete(f"{path}/observations/{id}").ok()
    for output, values in curl.get(f"{path}/estimate").arrays.items():
        assert np.array_equal(fewer.arrays[output], values), output


def test_an_observation_is_read_back_as_it_went_in(curl, name):
    corner = tiff(noisy(2)[:10, :20])
    path = create(curl, name, {"a": noisy(1), "corner": corner, "empty": RAMP * np.nan})
    wanted = np.full_like(RAMP, np.nan)
    wanted[:10, :20] = noisy(2)[:10, :20]
    for id, heights in ("corner", wanted), ("empty", RAMP * np.nan):
        for stride in 1, 3:
            params = {"outputs": "observed", "observation": id, "stride": stride}
            observed = curl.get(f"{path}/estimate", params).ok().arrays["observed"]
            middles = heights[stride // 2 :: stride, stride // 2 :: stride]
            np.testing.assert_allclose(observed, middles, atol=1e-4)
    curl.get(f"{path}/estimate?outputs=observed").refused(422, "observation")
    curl.get(f"{path}/estimate?outputs=observed&observation=b").refused(422, "observation")


@pytest.mark.parametrize("stride", [2, 5])
def test_a_stride_gives_the_same_ground_on_wider_cells(curl, name, stride):
    path = create(curl, name, {"a": RAMP})
    bounds = np.add([11, -27, 38, -4], [*CORNER, *CORNER]).tolist()
    params = {"stride": stride, "bounds": bounds, "outputs": "height,slope"}
    reply = curl.get(f"{path}/estimate", params).ok()
    summary, (height, slope) = reply.summary, (reply.arrays[it] for it in ("height", "slope"))
    assert summary["cell_size"] == [stride, stride]
    assert summary["ground_cell_size"] == pytest.approx([stride, stride], rel=1e-3)
    assert np.abs(np.subtract(summary["bounds"], bounds)).max() <= stride / 2 + 1
    left, top = np.abs(np.subtract(summary["origin"], CORNER)).astype(int) + stride // 2
    middles = RAMP[top::stride, left::stride][: summary["height"], : summary["width"]]
    np.testing.assert_allclose(height, middles, atol=1e-3)
    np.testing.assert_allclose(slope[1:-1, 1:-1], np.degrees(np.arctan(5**0.5 / 8)), atol=0.05)

    file = curl.get(f"{path}/estimate", params | {"format": "tiff"}).ok().body
    copy = curl.put(f"{path}-copy", body=file).ok().json
    assert (copy["bounds"], copy["cell_size"]) == (summary["bounds"], summary["cell_size"])
    curl.get(f"{path}/estimate?stride=100").refused(422, "stride", "45 x 30")


def test_a_robot_map_takes_neither(curl, name):
    path = create(curl, name, {"a": RAMP}, mode="robot")
    curl.get(f"{path}/estimate?stride=2").refused(422, "stride", "robot")
    curl.get(f"{path}/estimate?without=a").refused(422, "without", "robot")
