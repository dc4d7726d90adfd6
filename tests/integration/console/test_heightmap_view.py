"""The console's heightmap view."""

import re

import numpy as np
import pytest
from harness.console import MARKUP, PHONE

from tests.integration.elevations import CORNER, tiff


@pytest.fixture(autouse=True)
def no_maps(server):
    for each in server.curl.get("/v1/heightmaps").json["heightmaps"]:
        server.curl.delete(f"/v1/heightmaps/{each['name']}").ok()


def reading(page, right=0, down=0):
    """x, y and the height under the mouse, and the whole text."""
    page.hover("header")
    page.wait_for(".readout", "x ", gone=True)
    page.hover(".picture", right, down)
    text = page.wait_until(lambda: re.match(r"x (\S+), y (\S+): (-?\d\S*) ", page.read(".readout")))
    return *map(float, text.groups()), text.string


def choose(page, layer, legend):
    page.fill("[name=layer]", layer)
    page.wait_for(".legend", legend)
    page.wait_until_idle()


def test_adjoining_tiles_are_both_shown_with_their_range(page, tmp_path):
    west, east = tmp_path / f"{MARKUP}.tif", tmp_path / "east.tif"
    west.write_bytes(tiff(np.full((16, 16), 10, "f4")))
    east.write_bytes(tiff(np.full((16, 16), 11, "f4"), origin=(CORNER[0] + 16, CORNER[1])))
    page.drop(".stage", west, east)
    page.wait_for(".caption", "2 observations")
    page.wait_until_idle()
    assert "32 × 16" in page.read(".facts") and "10.00 to 11.00 m" in page.read(".facts")
    assert page.read(".legend").split() == ["10", "Height", "(m)", "11"]
    assert [reading(page, right)[2] for right in (-150, 150)] == [10, 11]

    x, y, *_ = reading(page, -150)
    page.drag(".picture", 200, 0)  # of which the second half moves the map
    page.wait_until_idle()
    assert reading(page, -50)[:2] == pytest.approx((x, y), abs=0.11)

    page.fill("[name=placing]", "align")
    page.drop(".stage", west, east)  # which share no ground
    page.wait_for(".verdict.failed", "The alignment of east.tif")
    page.drop(".stage", west, east.rename(tmp_path / "!.tif"))
    page.wait_for(".verdict.failed", west.name)
    east.write_bytes(west.read_bytes()[:100])
    page.drop(".stage", west, east)
    page.wait_for(".message", "No map was made: east.tif: the TIFF")
    page.drop(".stage", west.rename(tmp_path / f"{MARKUP}.prj"))
    page.wait_for(".message", f"{MARKUP}.prj is no elevation model")


def test_an_observation_is_hidden_and_deleted_only_when_asked(page, server, tmp_path):
    path = "/v1/heightmaps/town"
    page.click(".sample")
    page.wait_for(".caption", "5 observations")
    page.wait_until_idle()
    of_five = page.pixels()
    page.click("[aria-label='Show survey-2']")
    page.wait_for(".caption", "4 of 5 observations")
    page.wait_until_idle()
    of_four = page.pixels()
    assert not np.array_equal(of_four, of_five)
    outputs = {"outputs": "height,low,high,hillshade", "without": "survey-2"}
    assert (
        page.run_command(tmp_path).read_bytes() == server.curl.get(f"{path}/estimate", outputs).body
    )
    outputs |= {"outputs": "height,low,high", "format": "tiff"}
    saved = page.download("Whole map", tmp_path).read_bytes()
    assert saved == server.curl.get(f"{path}/estimate", outputs).body

    for answer, status in ("false", 200), ("true", 404):
        page.evaluate(f"window.confirm = (question) => (window.asked = question, {answer}), 0")
        page.click("[aria-label='Delete survey-2']")
        page.wait_until_idle()
        assert "survey-2" in page.evaluate("asked")
        assert server.curl.get(f"{path}/observations/survey-2").status == status
    assert page.read(".caption") == "4 observations" and np.array_equal(page.pixels(), of_four)


def test_uncertainty_and_difference_are_the_servers(page, server):
    path, size = "/v1/heightmaps/plain", {"width": 12, "height": 8, "z_min": 0, "z_max": 20}
    heights = np.random.default_rng(0).normal(10, 0.3, (3, 8, 12)).astype("f4")
    server.curl.put(path, size).ok()
    for id, each in zip("abc", heights, strict=True):
        server.curl.put(f"{path}/observations/{id}", body=each).ok()
    page.wait_for(".caption", "3 observations")
    surface = server.curl.get(f"{path}/estimate?outputs=height,low,high").arrays

    choose(page, "uncertainty", "95% interval (m)")
    x, y, height, text = reading(page, 95, 25)
    cell = int(-y), int(x)
    assert height == pytest.approx(surface["height"][cell], abs=0.006)
    assert f"uncertainty {(surface['high'] - surface['low'])[cell]:.2f} m" in text
    choose(page, "difference", "Observation − surface (m)")
    page.fill("[name=observation]", "b")
    page.wait_for(".command pre", "observation=b")
    page.wait_until_idle()
    difference = heights[1] - surface["height"]
    assert f"difference {difference[cell]:.2f} m" in reading(page, 95, 25)[3]
    red, _, blue = page.pixels().transpose(2, 0, 1)
    assert np.array_equal(
        (red > blue)[abs(difference) > 0.1], difference[abs(difference) > 0.1] > 0
    )


def test_a_profile_in_degrees_is_measured_on_the_ground_on_a_phone(page, server, tmp_path):
    """At 60 degrees north, a thousandth of a degree east is 55.8 m."""
    rows, columns = np.mgrid[:20, :60]
    file = tiff((100 + columns - rows / 2).astype("f4"), epsg=4326, origin=(10, 60.01), cell=0.001)
    server.curl.put("/v1/heightmaps/north", body=file).ok()
    server.curl.put("/v1/heightmaps/north/observations/a", body=file).ok()
    page.show("heightmap", PHONE)
    page.wait_for(".caption", "1 observation")
    box = page.read(".picture canvas", "it.getBoundingClientRect().toJSON()")
    assert box["width"] / box["height"] == pytest.approx(1.5, abs=0.03)

    page.click("[name=profile]")
    level = page.wait_for(".profile output", "A to B")
    assert float(re.search(r"([\d.]+) m", level)[1]) == pytest.approx(0.7 * 60 * 55.8, rel=0.01)
    page.touch(".line-end", *([(step, -2 * step)] for step in range(0, 30, 5)))
    page.wait_for(".profile output", level, gone=True)
    page.wait_until_idle()
    page.touch(".profile", [(0, 0)])
    page.wait_for(".profile output", "m from A: height")
    table = np.genfromtxt(page.download("CSV", tmp_path), delimiter=",", names=True)
    cells = np.floor([(table["x"] - 10) / 0.001, (60.01 - table["y"]) / 0.001])
    assert np.ptp(cells[1]) > 0
    assert np.abs(table["height"] - (100 + cells[0] - cells[1] / 2)).max() < 0.01

    page.touch(".picture", *([(-gap, 40), (gap, 40)] for gap in range(20, 70, 10)))
    width = "it.getBoundingClientRect().width"
    page.wait_until(lambda: page.read(".picture canvas", width) > 1.5 * box["width"], "a pinch")


def test_a_large_map_is_previewed_and_sharpens(page, server):
    rows, columns = np.mgrid[:750, :1000]
    heights = (columns % 2 + rows / 100).astype("f4")
    path = "/v1/heightmaps/large"
    server.curl.put(path, {"width": 1000, "height": 750, "z_min": -1, "z_max": 10}).ok()
    server.curl.put(f"{path}/observations/a", body=heights).ok()
    page.wait_for(".caption", "preview at 1/2 resolution")
    page.wait_until_idle()
    # The preview holds only odd columns, so an even one's height comes from the cell itself.
    even = next(it for right in range(9) if 0.1 < (it := reading(page, right))[0] % 2 < 0.9)
    assert even[2] == pytest.approx(-even[1] / 100, abs=0.02)

    choose(page, "uncertainty", "interval")
    page.wait_for(".warning", "too wide")
    page.click(".zoom-in")
    page.wait_for(".caption", "preview", gone=True)
    page.wait_until_idle()
    assert "bounds=" in page.read(".command pre") and "stride" not in page.read(".command pre")
    assert page.read(".warning") is None
