"""The console's registration view."""

import json

import numpy as np
import pytest
from harness.console import MARKUP, png_pixels
from PIL import Image

from demo.drr_files import RAS_FROM_LPS
from tests.reference.drr.siddon import motion, project, target_error

PATH = "/v1/volumes/ct"
TRUTH = motion([4, -3, 6], [14, -9, 11])
VIEWS = [{"carm": {"pixel": 9}}, {"carm": {"primary": 80, "pixel": 9}}]
SIZE = {"width": 80, "height": 72}


@pytest.fixture(scope="module")
def study(server, samples, tmp_path_factory):
    """The volume's description, each view's P, and PNG X-rays of the volume at TRUTH."""
    volume = server.curl.put(PATH, body=samples / "ct.nii.gz").ok().json
    still = server.curl.post(f"{PATH}/drr", {**SIZE, "views": VIEWS}).summary["views"]
    moved = {**SIZE, "views": [{"P": view["P"] @ TRUTH} for view in still], "mu_water": 0.01}
    folder = tmp_path_factory.mktemp("xrays")
    files = [folder / f"1 {MARKUP}.png", folder / "2.png"]
    for file, image in zip(
        files, server.curl.post(f"{PATH}/drr", moved).arrays["image"], strict=True
    ):
        Image.fromarray((60000 * image).astype(np.uint16)).save(file)
    return volume, [np.array(view["P"]) for view in still], files


def written(path, content):
    path.write_text(json.dumps(content, default=np.ndarray.tolist))
    return path


def saved_pose(page, folder):
    return json.loads(page.download("Pose", folder).read_text())


def edge_pixels(page, folder):
    saved = png_pixels(page.download("PNG", folder).read_bytes())
    return saved[..., 0] > saved[..., 2] + 60


def test_typed_geometry_is_registered_and_the_answer_is_the_commands(study, page, tmp_path):
    volume, _, files = study
    page.drop(".stage", *files)
    page.wait_for(".warnings", "geometry of X-ray 2 is assumed")
    assert MARKUP in page.read("#shots")
    for field, value in {"pixel_0": 9, "pixel_1": 9, "primary_1": 80}.items():
        page.fill(f"[name={field}]", value)
    page.wait_for(".warning", gone=True)
    page.click("#run-registration")
    assert "Uncertainty" in page.wait_for(".verdict.good")
    page.wait_until_idle()
    answer = saved_pose(page, tmp_path)
    assert (
        answer["verdict"] == "good" and target_error(answer["world_from_volume"], TRUTH, volume) < 1
    )
    assert float(page.read("[name=shift_x]", "it.value")) == pytest.approx(TRUTH[0, 3], abs=1)
    again = json.loads(page.run_command(files[0].parent).read_text())
    assert again["world_from_volume"] == answer["world_from_volume"]

    page.hover(".picture", 200, 10)
    level, column, row = page.readout_numbers(r"Grey level (\d+) at \((\d+), (\d+)\) of X-ray 2")
    assert level == np.asarray(Image.open(files[1]))[int(row), int(column)]

    # A verdict is about one pose.
    page.fill("[name=turn_z]", 30)
    page.wait_for(".verdict", gone=True)
    assert "verdict" not in saved_pose(page, tmp_path)


def test_drags_move_the_ct_as_they_move_its_edges(study, page, tmp_path):
    volume, projections, files = study
    page.drop(".stage", *files, written(tmp_path / "views.json", [{"P": P} for P in projections]))
    page.wait_for(".caption", "Start pose")
    page.wait_until_idle()
    before = edge_pixels(page, tmp_path)
    page.hover(".picture", 100, 0)
    start = page.readout_numbers(r"\((\d+), (\d+)\)")
    page.drag(".picture", 45, -28, start=(100, 0))
    page.wait_until_idle()
    dragged = page.readout_numbers(r"\((\d+), (\d+)\)") - start
    pose = np.array(saved_pose(page, tmp_path)["world_from_volume"])
    middle = project(projections[1], volume["center"])
    assert project(projections[1] @ pose, volume["center"]) - middle == pytest.approx(
        dragged, abs=1
    )
    after = edge_pixels(page, tmp_path)
    half = before.shape[1] // 2
    moved = np.argwhere(after[:, half:]).mean(0) - np.argwhere(before[:, half:]).mean(0)
    assert dragged[0] > 5 and moved[::-1] * 80 / half == pytest.approx(dragged, abs=2)

    # To the right is clockwise, so the head goes to the right.
    page.click("#reset-pose")
    page.click(".modes [value=turn]")
    page.drag(".picture", 100, 0, start=(-300, 0))
    pose = np.array(saved_pose(page, tmp_path)["world_from_volume"])
    right, down = project(projections[0] @ pose, [0, 0, 100]) - middle
    assert np.degrees(np.arctan2(right, -down)) == pytest.approx(30, abs=0.1)

    # A tilt to the right is about the upright axis, here z. A saved pose is a start again.
    turned = page.download("Pose", tmp_path)
    page.click("#reset-pose")
    page.click(".modes [value=tilt]")
    page.drag(".picture", 100, 0, start=(-300, 0))
    assert [page.read(f"[name=turn_{axis}]", "Math.abs(it.value)") for axis in "xyz"] == [0, 0, 30]
    page.drop(".stage", turned)
    page.wait_until(
        lambda: page.read("[name=turn_y]", "Math.abs(it.value)") == 30, "the saved pose"
    )

    page.fill("[name=shift_z]", 900)
    page.wait_for(".warnings", f"The CT is outside X-ray 1. 1 {MARKUP}")
    page.click("#center-pose")
    page.wait_for(".warning", gone=True)
    assert page.read("[name=shift_z]", "it.value") == "0"


def test_a_start_in_ras_draws_the_same_edges(study, page, tmp_path):
    _, projections, files = study
    edges = []
    for frame, change in [("LPS", np.eye(4)), ("RAS", RAS_FROM_LPS)]:
        views = [{"P": P @ change} for P in projections]
        given = {"views": views, "frame": frame, "initial": change @ TRUTH @ change, MARKUP: 1}
        page.drop(".stage", *files, written(tmp_path / "study.json", given))
        page.wait_for(".command", frame)
        page.wait_until_idle()
        assert f"Not used from study.json: {MARKUP}" in page.read(".warnings")
        edges.append(edge_pixels(page, tmp_path))
    assert edges[0].mean() > 0.005 and (edges[0] != edges[1]).mean() < 1e-4
    page.fill("[name=search]", "off")
    page.click("#run-registration")
    page.wait_for(".verdict.good")
    assert float(page.read("[name=shift_x]", "it.value")) == pytest.approx(TRUTH[0, 3], abs=1)


def test_wrong_input_is_said_to_be_wrong(study, page, tmp_path):
    noise = tmp_path / "noise.png"
    Image.fromarray(np.random.default_rng(0).integers(1, 255, (40, 40), np.uint8)).save(noise)
    page.drop(".stage", noise, written(tmp_path / "views.json", [{"carm": {"pixel": 16}}]))
    page.fill("[name=search]", "off")
    page.click("#run-registration")
    assert page.wait_for(".verdict.failed li")
    assert saved_pose(page, tmp_path)["verdict"] == "failed"

    page.drop(".stage", written(tmp_path / f"{MARKUP}.json", {"initial": 2 * np.eye(4)}))
    page.wait_for(".errors", f"The pose in {MARKUP}.json must be a rigid")
    page.fill("[name=params]", json.dumps({"views": [{MARKUP: 1}]}))
    page.wait_for(".errors", "unknown parameter")
    page.wait_for(".outdated")


def test_the_sample_shows_its_tags_and_labels_and_a_search_is_cancelled(page, server, tmp_path):
    page.click(".sample")
    page.wait_for(".caption", "Start pose")
    assert page.read("[name=primary_1]", "it.placeholder") == "60"
    assert "−ln" in page.read(".legend")
    page.wait_until_idle()
    of_all_bones = edge_pixels(page, tmp_path).sum()
    page.click("[name=label_4]")
    page.wait_for(".command", '"labels":[4]')
    assert 0.05 < edge_pixels(page, tmp_path).sum() / of_all_bones < 0.5
    page.fill("[name=params]", json.dumps({"search_mm": 300, "search_degrees": 180}))
    page.click("#run-registration")
    page.wait_for(".activity button")
    page.read(".activity button", "it.click()")  # a mouse could miss it, as the progress moves it
    page.wait_until_idle()
    assert page.read(".verdict") is None
    assert {job["status"] for job in server.curl.get("/v1/jobs").json["jobs"]} <= {
        "cancelled",
        "running",
    }
