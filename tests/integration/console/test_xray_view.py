"""The console's X-ray view."""

import re

import numpy as np
import pytest
from harness.console import MARKUP, PHONE, png_pixels
from harness.curl import read_safetensors
from PIL import Image


@pytest.fixture
def chest(page, server, samples):
    """The page, showing the small sample CT and no other."""
    for volume in server.curl.get("/v1/volumes").json["volumes"]:
        server.curl.delete(f"/v1/volumes/{volume['name']}").ok()
    page.show("xray")
    page.drop(".stage", samples / "ct.nii.gz")
    page.wait_for(".caption", "LAO 0° · CRA 0°")
    page.fill("[name=size]", 256)
    page.wait_until_idle()
    return page


def probed(page):
    value, column, row = re.search(r"(\S+)(?: HU)? at \((\d+), (\d+)\)", page.readout()).groups()
    return float(value), int(row), int(column)


def test_the_c_arm_is_steered_and_the_readout_has_the_commands_values(chest, tmp_path):
    frontal = chest.pixels()
    chest.drag(".picture", -100, 0)
    chest.wait_for(".caption", "LAO 30°")
    chest.press("ArrowDown")
    chest.wait_for(".caption", "LAO 30° · CRA 3°")
    chest.wait_until_idle()
    assert np.abs(chest.pixels() - frontal).mean() > 2
    for quantity, unit in [("attenuation", "∫μ dx"), ("mip", "HU")]:
        chest.fill("[name=quantity]", quantity)
        chest.wait_for(".legend", unit)
        chest.hover(".picture", 40, -70)
        value, row, column = probed(chest)
        image = read_safetensors(chest.run_command(tmp_path).read_bytes())[0]["image"][0]
        assert column > 140 > 110 > row and value == pytest.approx(image[row, column], rel=1e-3)
        assert np.array_equal(np.load(chest.download("npy", tmp_path))[0], image)
    assert np.array_equal(Image.open(chest.download("TIFF", tmp_path)), image)


def test_the_window_sets_the_greys_of_the_saved_picture(chest, tmp_path):
    chest.fill("[name=size]", 512)
    chest.wait_until_idle()
    chest.fill("[name=level]", 5)
    chest.fill("[name=window]", 4)
    assert chest.read(".legend").split("\n") == ["3", "Attenuation (∫μ dx)", "7"]
    values = np.load(chest.download("npy", tmp_path))[0]
    saved = png_pixels(chest.download("PNG", tmp_path).read_bytes())
    assert np.abs(saved[..., 0] - 255 * ((values - 3) / 4).clip(0, 1)).max() < 0.51
    chest.click(".modes [value=window]")
    chest.drag(".picture", 300, 0)
    assert chest.read("[name=window]", "it.value") == "8"
    chest.click(".automatic")
    assert chest.read(".legend").startswith("0\n")


def test_keys_zoom_pan_and_read(chest):
    chest.click(".modes [value=pan]")
    chest.read(".picture", "it.focus()")
    chest.press("ArrowRight", shift=True)
    assert probed(chest)[1:] == pytest.approx((128, 128), abs=1)
    for _ in range(5):
        chest.press("ArrowRight")
    shifted = 128 - probed(chest)[2]
    for key in "0+++":
        chest.press(key)
    for _ in range(5):
        chest.press("ArrowRight")
    assert shifted > 15 and 128 - probed(chest)[2] == pytest.approx(shifted / 1.25**3, abs=1.5)
    assert chest.read(".caption") == "LAO 0° · CRA 0°"


def test_fingers_read_steer_and_pinch(chest):
    chest.show("xray", PHONE)
    chest.wait_for(".caption")
    chest.wait_until_idle()
    chest.touch(".picture", [(60, 0)], [(62, 1)])
    far = probed(chest)[2] - 255.5
    assert chest.read(".crosshair") == "" and chest.read(".caption") == "LAO 0° · CRA 0°"
    chest.touch(".picture", [(-30, 0), (30, 0)], [(-60, 0), (60, 0)])
    chest.touch(".picture", [(62, 1)])
    chest.wait_until(lambda: abs(probed(chest)[2] - 255.5 - far / 2) < 3, "half the distance")
    chest.touch(".picture", [(0, 0)], [(-50, 0)], [(-100, 0)])
    chest.wait_for(".caption", "LAO 30°")


def test_a_segmentation_is_added_chosen_and_coloured(chest, server, samples, tmp_path):
    plain = np.load(chest.download("npy", tmp_path))
    chest.drop(".stage", samples / "ct_labels.nii.gz")
    chest.wait_for(".legend", "Label 5")
    chest.wait_until_idle()
    assert not server.curl.get("/v1/volumes/ct").json["labels"]
    assert chest.read("[name=resource]", "it.value") == "ct-labelled"
    assert np.array_equal(np.load(chest.download("npy", tmp_path)), plain)

    chest.click("#no-labels")
    chest.click("[name=label_1]")
    chest.fill("[data-key='1'] [type=color]", "#ff0000")
    chest.wait_until_idle()
    lungs = read_safetensors(chest.run_command(tmp_path).read_bytes())[0]["channels"][0, 0] > 0
    saved = png_pixels(chest.download("PNG", tmp_path).read_bytes())[::2, ::2]
    is_red = saved[..., 0] > saved[..., 2] + 20
    assert 0.05 < lungs.mean() < 0.4 and (is_red == lungs).mean() > 0.98
    chest.hover(".picture", -70, -40)
    assert chest.readout().endswith("· label 1")


def test_bad_files_are_explained_and_names_stay_text(page, server, tmp_path):
    header = "NRRD0004\ntype: short\ndimension: 3\nsizes: 4 5 6\nspacings: 2 2 2\nendian: little\n"
    scan = tmp_path / f"{MARKUP}.nrrd"
    scan.write_bytes(f"{header}encoding: raw\n\n".encode() + bytes(240))
    page.drop(".stage", scan)
    page.wait_for(".facts", "4 × 5 × 6")
    page.wait_for(".warnings", "taken as LPS")
    assert page.read("[name=resource]", "it.value").startswith("img-src-x")

    scan.write_text(f"{header}encoding: {MARKUP}\n\n")
    page.drop(".stage", scan)
    assert "<img" in page.wait_for(
        ".message", server.curl.put("/v1/volumes/x", body=scan).json["detail"]
    )
    page.click(".message .dismiss")
    page.wait_for(".message", gone=True)


def test_the_sample_has_labels(page):
    page.wait_until_idle()  # the button moves when a stored volume appears
    page.click(".sample")
    page.wait_for(".facts", "2 × 2 × 2 mm")
    page.wait_for("[name=label_6]")
    page.wait_until_idle()
    assert page.pixels().std() > 20


def test_tab_and_enter_reach_the_picture_and_save_it(chest, tmp_path):
    def tab_to(selector):
        for _ in range(40):
            chest.press("Tab")
            if chest.read(f"{selector}:focus") is not None:
                return
        pytest.fail(f"Tab does not reach {selector}")

    tab_to(".picture")
    chest.press("ArrowLeft")
    chest.wait_for(".caption", "LAO 3°")
    tab_to(".modes input")
    chest.press("ArrowRight")
    assert chest.read(".modes :checked", "it.value") == "window"
    chest.call("Page.setDownloadBehavior", behavior="allow", downloadPath=str(tmp_path))
    tab_to(".download summary")
    for key in ("Enter", "Tab", "Enter"):
        chest.press(key)
    chest.wait_until((tmp_path / "xray.png").exists, "the download")
    assert chest.read(".download summary:focus") and not chest.read(".download button")


def test_another_clients_changes_are_shown(page, server):
    """Both blocks have the same description, so only the version tells them apart."""

    def put(voxels):
        server.curl.put(
            "/v1/volumes/block", {"spacing": [9, 9, 9], "replace": True}, body=voxels
        ).ok()

    block = np.zeros((8, 8, 8), "i2")
    block[:, :, :4] = 1000
    put(block)
    page.wait_for("[name=resource]", "block")
    page.fill("[name=resource]", "block")
    page.wait_for(".command", "volumes/block/")
    page.wait_until_idle()
    before = page.pixels()
    put(block[:, :, ::-1].copy())
    page.wait_until(lambda: np.abs(page.pixels() - before).mean() > 5, "the other block")
    server.curl.delete("/v1/volumes/block").ok()
    page.wait_for(".warning", "The volume block is no longer on the server")


def test_a_picture_that_the_server_was_away_for_is_drawn_when_it_is_back(chest):
    chest.evaluate("window.real = fetch, fetch = async () => { throw new TypeError(); }, 0")
    chest.fill("[name=primary]", 40)
    chest.wait_for(".message", "does not answer")
    chest.evaluate("fetch = real, 0")
    chest.wait_for(".caption", "LAO 40°")
    chest.wait_until_idle()
