"""The console's scene and heightmap views on real data and at full size, at both widths.

With RAYMILL_SCREENSHOTS set to a folder, it leaves screenshots there. `pytest -s` prints how long
the large cases take, in a Chromium that draws in software.
"""

import itertools
import os
import re
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
from harness import DATA, Server
from harness.console import DESKTOP, PHONE, Console

SURVEYS = sorted(DATA.glob("elevation/patterson_branch_*.tif"))
WIDTHS = {"desktop": DESKTOP, "phone": PHONE}
RECORDINGS = {
    "desk_loop": (193, {"intrinsics": "615 615 320 240"}),
    "fr1_rpy": (722, {"intrinsics": "517.3 516.5 318.6 255.3", "depth_scale": 5000}),
    "realsense_loop": (827, {"voxel_size": 0.02}),
}
# Frames that the canvas has finished, and the page's longest pause, since this was last run.
WATCH = """(() => {
  const seen = window.watched ?? {};
  window.watched = {frames: 0, pause: 0};
  if (!("frames" in seen)) {
    const gl = WebGL2RenderingContext.prototype, finish = gl.deleteSync;
    gl.deleteSync = function (fence) { watched.frames++; finish.call(this, fence); };
    new PerformanceObserver((tasks) => {
      for (const task of tasks.getEntries()) watched.pause = Math.max(watched.pause, task.duration);
    }).observe({type: "longtask"});
  }
  return seen;
})()"""


@pytest.fixture
def server():
    with Server() as server:
        yield server


@pytest.fixture
def page(server, monkeypatch):
    monkeypatch.setattr("harness.browser.WAIT_SECONDS", 900)
    with Console(server.url) as page:
        yield page
        page.check_page()


def recording(name):
    folder = Path(os.environ.get("RAYMILL_RECORDINGS", "")) / name
    if not folder.is_dir():
        pytest.skip(f"needs {name} in RAYMILL_RECORDINGS; see rgbd_recordings.py")
    return folder


def timed(page, label, action):
    start = time.perf_counter()
    action()
    page.wait_until_idle()
    print(f"{label}: {time.perf_counter() - start:.2f} s")


def thinned(folder, copy, step):
    """A copy of a recording with every so many frames."""
    for images in "depth", "color":
        (copy / images).mkdir(parents=True)
        for file in sorted((folder / images).iterdir())[::step]:
            shutil.copy(file, copy / images)
    shutil.copy(folder / "camera_intrinsic.json", copy)
    return copy


def check_position(page, curl, scene):
    """What the cursor reads lies on the server's surface."""
    gaps = []
    for right, down in itertools.product(range(-120, 121, 40), repeat=2):
        page.hover(".picture", right, down)
        if found := re.match(r"x (\S+), y (\S+), z (\S+) m", page.readout()):
            query = {"points": [[float(part) for part in found.groups()]]}
            gaps.append(abs(curl.post(f"{scene}/query", query).arrays["distance"][0]))
    assert len(gaps) > 5 and np.nanmedian(gaps) < 0.002


@pytest.mark.parametrize("name", RECORDINGS)
def test_a_dropped_recording_grows_into_the_servers_mesh(page, server, name, tmp_path):
    (frames, settings), folder, scene = RECORDINGS[name], recording(name), f"/v1/scenes/{name}"
    page.show("scene")
    for field, value in settings.items():
        page.fill(f"[name={field}]", value)
    is_long = name == "realsense_loop"
    page.drop(".stage", thinned(folder, tmp_path / name, 3) if is_long else folder)
    page.wait_for(".caption", "triangles")
    page.wait_until(lambda: int(page.read(".caption").split()[0]) > frames / 3, "growth")
    page.keep_screenshot(f"scene-{name}-growing")
    page.wait_for(".caption", f"{frames} frames")
    page.wait_until_idle()
    whole = server.curl.get(f"{scene}/mesh?outputs=vertices").ok().summary
    assert f"{whole['triangles']:,} triangles" in page.read(".caption")
    assert server.curl.get(scene).json["colored"]
    loops = server.curl.get(f"{scene}/trajectory?loops=true&count=1").json["loops"]
    assert (page.read("#scene-events") or "").count("Loop from frame") == len(loops)
    assert loops or not is_long

    for width, size in WIDTHS.items():
        page.show("scene", size)
        page.wait_for(".caption", "triangles")
        page.wait_until_idle()
        check_position(page, server.curl, scene)
        page.hover(".picture", 0, 10)
        page.keep_screenshot(f"scene-{name}-{width}")
        page.fill("[name=coloring]", "height")
        page.fill("[name=viewpoint]", "above")
        page.wait_until_idle()
        page.keep_screenshot(f"scene-{name}-{width}-height")
        page.check_page()


def test_a_mesh_of_two_million_triangles(page, server):
    folder, scene = recording("fr1_rpy"), "/v1/scenes/fine"
    camera = {"width": 640, "height": 480, "K": [517.3, 0, 318.6, 0, 516.5, 255.3, 0, 0, 1]}
    settings = {"camera": camera, "depth_scale": 5000, "voxel_size": 0.005, "durable": False}
    server.curl.put(scene, settings).ok()
    frames = np.genfromtxt(folder / "rgbd_assoc.txt", str)[::2].tolist()

    def add(count):
        parts = [("depth", folder / row[3]) for row in frames[:count]]
        parts += [("color", folder / row[1]) for row in frames[:count]]
        server.curl.post(f"{scene}/frames", parts=parts).ok()
        del frames[:count]

    def triangles():
        return server.curl.get(f"{scene}/mesh?outputs=vertices").ok().summary["triangles"]

    while triangles() < 2e6:
        add(10)
    caption = f"{triangles():,} triangles"
    timed(
        page, f"{caption} shown", lambda: (page.show("scene"), page.wait_for(".caption", caption))
    )
    timed(page, "a full frame", lambda: page.fill("[name=coloring]", "shaded"))
    page.fill("[name=coloring]", "photos")
    page.wait_until_idle()

    page.evaluate(WATCH)
    start = time.perf_counter()
    page.touch(".picture", *([(right, 0)] for right in range(0, 120, 2)))
    seconds, seen = time.perf_counter() - start, page.evaluate(WATCH)
    print(
        f"a drag: {seen['frames'] / seconds:.1f} frames a second, longest pause {seen['pause']} ms"
    )
    page.wait_until_idle()
    timed(page, "a reading", lambda: page.hover(".picture", 5, 5))
    page.keep_screenshot("scene-two-million")

    add(1)
    timed(page, "one more frame", lambda: page.wait_for(".caption", caption, gone=True))
    assert f"{triangles():,} triangles" in page.read(".caption")
    print(page.read(".timing"), "· longest pause", page.evaluate(WATCH)["pause"], "ms")


@pytest.mark.parametrize("width", WIDTHS)
def test_real_surveys_are_compared(page, server, tmp_path, width):
    page.show("heightmap", WIDTHS[width])
    page.drop(".stage", *SURVEYS)
    page.wait_for(".caption", "3 observations")
    page.wait_until_idle()
    page.hover(".picture", 20, 20)
    x, y, height = map(float, re.match(r"x (\S+), y (\S+): (\S+)", page.readout()).groups())
    near = {"bounds": [x - 0.1, y - 0.1, x + 0.1, y + 0.1], "outputs": "height"}
    cells = server.curl.get("/v1/heightmaps/patterson_branch_2004/estimate", near).arrays["height"]
    assert np.abs(cells - height).min() < 0.006
    page.keep_screenshot(f"heightmap-{width}")
    page.click(".zoom-in")
    page.fill("[name=layer]", "uncertainty")
    page.wait_for(".legend", "interval")
    page.wait_until_idle()
    page.keep_screenshot(f"heightmap-{width}-uncertainty")
    page.fill("[name=layer]", "difference")
    page.click("[name=profile]")
    page.wait_for(".profile output", "observation")
    page.drag(".line-end", 0, -60)
    page.wait_until_idle()
    page.keep_screenshot(f"heightmap-{width}-difference")
    table = np.genfromtxt(page.download("CSV", tmp_path), delimiter=",", names=True)
    assert 0 < np.nanmedian(np.abs(table["observed"] - table["height"])) < 0.5


def test_a_map_of_ten_thousand_cells_a_side(page, server):
    """Three real surveys, each mirrored over and over to fill it."""
    small, large = "/v1/heightmaps/small", "/v1/heightmaps/large"
    grid = server.curl.put(small, body=SURVEYS[0]).ok().json
    settings = {"width": 10_000, "height": 10_000, "durable": False}
    server.curl.put(large, settings | {key: grid[key] for key in ("z_min", "z_max")}).ok()
    for file in SURVEYS:
        server.curl.put(f"{small}/observations/{file.stem}", body=file).ok()
        asked = {"outputs": "observed", "observation": file.stem}
        heights = server.curl.get(f"{small}/estimate", asked).ok().arrays["observed"]
        heights = np.pad(heights, [(0, 10_000 - side) for side in heights.shape], "symmetric")
        server.curl.put(f"{large}/observations/{file.stem}", body=heights).ok()
    server.curl.get(f"{small}/estimate?outputs=height,low,high,hillshade").ok()  # compiles kernels

    def exact_reading():
        page.hover(".picture", 30, 30)
        page.wait_until(lambda: re.match(r"x \S+, y \S+: \d", page.read(".readout")))

    timed(page, "overview", lambda: (page.show("heightmap"), page.wait_for(".caption", "preview")))
    page.evaluate(WATCH)
    timed(page, "one cell's exact value", exact_reading)
    timed(
        page,
        "a profile",
        lambda: (page.click("[name=profile]"), page.wait_for(".profile", "A to B")),
    )
    page.keep_screenshot("heightmap-large")
    page.click("[name=profile]")
    while "preview" in page.read(".caption"):
        timed(page, "a zoom", lambda: page.click(".zoom-in"))
        print(page.read(".caption"), "·", page.read(".timing"))
    timed(page, "a pan", lambda: page.drag(".picture", 200, 0))
    print("longest pause", page.evaluate(WATCH)["pause"], "ms")
    page.keep_screenshot("heightmap-large-close")
