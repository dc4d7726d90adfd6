"""The Python client as a notebook uses it: other libraries' objects in, pictures and files out."""

import io
import json
import os
import pickle
import re
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import raymill
from harness import BIN
from PIL import Image
from raymill import connection, progress

from demo.drr_files import nifti
from tests.integration import tiny
from tests.integration.calls import eventually
from tests.integration.client_support import EMPTY_JSON, samples, scripted_server, token_of

VIEW = {"width": 90, "height": 70, "views": [{"carm": {"primary": 30}}]}
MOUNTED = {"camera": {**tiny.CAMERA, "camera_from_lidar": tiny.shifted(0)}}


@pytest.fixture(scope="module")
def client(curl):
    with raymill.Client(curl.url, token_of(curl)) as client:
        yield client


@pytest.fixture(scope="module")
def chest(client):
    volume = client.put_volume("notebook", samples() / "ct.nii.gz", replace=True)
    yield volume
    volume.delete()


@pytest.fixture(scope="module")
def wall(client):
    scene = client.put_scene("notebook", camera=tiny.CAMERA, voxel_size=0.05, replace=True)
    scene.add_frames(tiny.depth(0), np.tile(np.uint8([200, 0, 0]), (12, 16, 1)))
    yield scene
    scene.delete()


def pixels(png):
    with Image.open(io.BytesIO(png), formats=["PNG"]) as picture:
        return np.array(picture).astype(int)


@pytest.mark.filterwarnings("ignore:a voxel is")
@pytest.mark.parametrize(
    "params", [{}, {"quantity": "attenuation", "dtype": "uint16"}, {"quantity": "mip"}], ids=str
)
def test_an_x_ray_is_saved_and_shown_as_the_server_draws_it(chest, tmp_path, params):
    result = chest.drr(**VIEW, **params)
    result.save(tmp_path / "xray.PNG")
    drawn = chest.drr(**VIEW, format="png", quantity=params.get("quantity"))
    assert np.abs(pixels((tmp_path / "xray.PNG").read_bytes()) - pixels(drawn.content)).max() <= 3
    assert result._repr_png_() == (tmp_path / "xray.PNG").read_bytes()
    assert drawn._repr_png_() == drawn.content


def test_a_notebook_shows_some_of_an_orbit_and_save_all(chest, tmp_path):
    orbit = chest.drr(width=10, height=8, orbit={"count": 34})
    orbit.save(tmp_path / "orbit.png")
    assert pixels((tmp_path / "orbit.png").read_bytes()).shape == (6 * 8, 6 * 10)
    assert pixels(orbit._repr_png_()).shape == (3 * 8, 4 * 10)


def test_each_job_has_a_picture_and_a_list_has_none(client, wall, name):
    photo = np.full((12, 16, 3), 90, np.uint8)
    seen = client.project(tiny.cloud(), photo=photo, outputs="depth,overlay", **MOUNTED)
    np.testing.assert_array_equal(pixels(seen._repr_png_()), seen["overlay"])
    town = client.put_heightmap(name, like=samples() / "dsm1.tif")
    town.add("a", samples() / "dsm1.tif")
    shown, drawn = town.estimate()._repr_png_(), town.estimate(format="png").content
    assert np.abs(pixels(shown) - pixels(drawn)).max() <= 1
    mesh = pixels(wall.mesh()._repr_png_())
    assert (mesh[..., 0] > 60).mean() > 0.7 and not mesh[..., 1:].any()
    assert mesh.shape[1] > mesh.shape[0] > 200  # as wide as the camera saw it
    assert pixels(wall.render(outputs="normal")._repr_png_()).shape == (12, 16, 3)
    for result in wall.describe(), wall.query(tiny.cloud()), wall.mesh(format="ply"):
        assert result._repr_png_() is None
    assert wall.describe()._repr_json_()["frames"] == 1


def test_the_ending_chooses_what_is_saved(wall, tmp_path):
    mesh = wall.mesh()
    for ending in "ply", "npz", "json", "safetensors":
        mesh.save(tmp_path / f"mesh.{ending}")
    assert (tmp_path / "mesh.safetensors").read_bytes() == mesh.content
    assert json.loads((tmp_path / "mesh.json").read_text()) == mesh.summary
    np.testing.assert_array_equal(np.load(tmp_path / "mesh.npz")["normals"], mesh["normals"])
    files = (tmp_path / "mesh.ply").read_bytes(), wall.mesh(format="ply").content
    assert files[0].split(b"end_header\n")[1] == files[1].split(b"end_header\n")[1]
    assert len(wall.query(files[0])["distance"]) == len(mesh["vertices"])
    with pytest.warns(raymill.RaymillWarning, match="holds only vertices"):
        mesh.save(tmp_path / "mesh.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "mesh.npy"), mesh["vertices"])
    with pytest.warns(raymill.RaymillWarning, match='format="tiff"'):
        wall.render().save(tmp_path / "depth.tif")


def test_a_cell_that_is_run_again_hears_of_the_old_frames(client, name):
    def cell(**more):
        return client.put_scene(name, camera=tiny.CAMERA, voxel_size=0.05, **more)

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        cell()
        cell().add_frames(tiny.depth(0))
    with pytest.warns(
        raymill.RaymillWarning, match="keeps its 1 frame; pass replace=True"
    ) as heard:
        assert cell().describe().summary["frames"] == 1
    assert heard[0].filename == __file__
    assert cell(replace=True).describe().summary["frames"] == 0
    grid = {"width": 2, "height": 2, "z_min": 0, "z_max": 4}
    client.put_heightmap(name, **grid).add("a", np.ones((2, 2)))
    with pytest.warns(raymill.RaymillWarning, match="keeps its 1 observation"):
        client.put_heightmap(name, **grid)


def test_handles_jobs_and_results_are_pickled(client, chest):
    def copy(original):
        return pickle.loads(pickle.dumps(original))

    view = {**VIEW, "width": 400, "height": 300}  # large enough for shared memory
    result = [chest.drr(**view) for _ in range(2)][1]
    with raymill.Client(client.url, compress=True) as remote:
        packed = remote.volume(chest.name).drr(**view)
    job = client.submit.volume(chest.name).drr(**view)
    for other in copy(result), copy(packed), copy(chest).drr(**view), copy(job).result():
        np.testing.assert_array_equal(other["image"], result["image"], strict=True)
        assert other.summary == result.summary and other["image"].flags.writeable
    assert copy(result).etag == result.etag and copy(chest.describe()).summary["name"] == chest.name


def test_a_private_servers_handle_is_pickled(monkeypatch):
    monkeypatch.setenv("PATH", f"{BIN}:{os.environ['PATH']}")
    with raymill.serve() as client:
        copy = pickle.loads(pickle.dumps(client.put_drive("a")))
        assert copy.describe().summary["sweeps"] == 0


def test_takes_open_files_buffers_and_images(client, tmp_path):
    def filtered(depth, calibration=None):
        params = {} if calibration else {"camera": tiny.CAMERA}
        return client.filter_depth(depth, calibration, **params)["level0/depth"]

    path, wanted = tmp_path / "depth.png", filtered(tiny.depth(0))
    Image.fromarray(tiny.depth(0)).save(path)
    with path.open("rb") as file, Image.open(path) as image:
        for given in file, io.BytesIO(path.read_bytes()), np.fromfile(path, np.uint8), image:
            np.testing.assert_array_equal(filtered(given), wanted)
        with pytest.raises(ValueError, match="read to its end"):
            filtered(file)
    np.testing.assert_array_equal(filtered(path, io.StringIO("14 0 7.5\n0 14 5.5\n0 0 1")), wanted)
    photo = Image.fromarray((255 * tiny.noise(0, 12, 16, 3)).astype(np.uint8)).quantize(9)
    colors = [
        client.project(tiny.cloud(), photo=given, outputs="colors", **MOUNTED)["colors"]
        for given in (np.array(photo.convert("RGB")), photo, photo.convert("RGBA"))
    ]
    assert colors[0].any() and all(np.array_equal(colors[0], other) for other in colors[1:])


def test_takes_a_structured_array_and_a_choice_of_its_fields(client):
    cloud = tiny.cloud()
    fields = [
        ("t", "f8"),
        ("z", ">f4"),
        ("y", "f4"),
        ("ring", "u1"),
        ("x", "f4"),
        ("intensity", "f4"),
    ]
    records = np.zeros(len(cloud), np.dtype(fields, align=True))
    records["x"], records["y"], records["z"], records["intensity"] = cloud.T
    wanted = client.project(cloud, **MOUNTED)
    for given in records, records[["x", "y", "z", "intensity"]][::-1], records.view(np.recarray):
        result = client.project(given, **MOUNTED)
        assert all(np.array_equal(result[key], wanted[key]) for key in ("depth", "intensity"))
    with pytest.raises(TypeError, match="plain numbers"):
        client.project(np.zeros(3, [("x", "O")]), **MOUNTED)


def test_takes_a_nibabel_image_with_its_place_and_scale(client, name):
    nibabel = pytest.importorskip("nibabel")
    affine = np.array([[0, -2, 0, 9], [1.5, 0, 0, -4], [0, 0, 3, 7], [0, 0, 0, 1]])
    plain = nibabel.Nifti1Image.from_bytes(
        nifti((999 * tiny.noise(0, 4, 5, 6)).astype("i2"), affine)
    )
    plain.header.set_slope_inter(1, -1024)
    file = plain.to_bytes()
    image = nibabel.Nifti1Image.from_bytes(file)
    other = nibabel.MGHImage(image.get_fdata(dtype=np.float32), image.affine)
    wanted, *others = (
        client.put_volume(f"{name}-{number}", given)
        for number, given in enumerate((file, image, other))
    )
    assert wanted.export()["values"].min() < -900
    for volume in others:
        np.testing.assert_array_equal(volume.export()["values"], wanted.export()["values"])
        np.testing.assert_allclose(
            *(each.describe().summary["world_from_voxel"] for each in (volume, wanted))
        )


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(progress, "_REDRAW_SECONDS", 0)
    monkeypatch.setattr(connection, "_WATCHED_SECONDS", 0.02)


def test_a_long_call_shows_the_servers_progress(curl, chest, impatient, capsys, monkeypatch):
    drawn, draw = [], progress.Bar._draw
    monkeypatch.setattr(progress.Bar, "_draw", lambda *both: drawn.append(both[1]) or draw(*both))

    def cancel_once_it_has_risen():
        try:
            eventually(lambda: sum("left" in words for words in drawn) > 1)
        finally:
            curl.delete(f"/v1/jobs/{watched._transport._id_prefix}-1").ok()

    endless = {"width": 4096, "height": 4096, "orbit": {"count": 4000}, "format": "json"}
    with raymill.Client(curl.url, token_of(curl), progress=True) as watched:
        with ThreadPoolExecutor(1) as pool, pytest.raises(raymill.Error, match="cancelled"):
            cancelling = pool.submit(cancel_once_it_has_risen)
            watched.volume(chest.name).drr(**endless)
    cancelling.result()
    shown = capsys.readouterr().err
    assert re.search(r"\rdrr \[-+\] +\d+% running, \d+ (s|min) left", shown)
    assert shown.endswith(" \r")


def test_a_notebook_gets_the_bar_of_an_upload_and_of_a_job(impatient, monkeypatch):
    shown = []
    handle = SimpleNamespace(update=lambda bundle, **_: shown.append(bundle) or handle)
    shell = SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=None))
    monkeypatch.setitem(sys.modules, "IPython", shell)
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=handle.update))
    described = [{"status": "running", "progress": share} for share in (0.25, 0.5)]
    script = [(*EMPTY_JSON[:2], json.dumps(job).encode()) for job in described]
    script += [(*EMPTY_JSON[:2], b'{"status": "succeeded", "progress": 1}')]
    voxels = np.arange(3 << 20, dtype=np.float32).reshape(3, 1024, 1024)
    monkeypatch.setattr(connection, "_WATCHED_SECONDS", 60)
    with scripted_server(EMPTY_JSON, *script) as server, raymill.Client(server.url) as client:
        client.put_volume("a", voxels)
        client.job("a").result()
    assert server.seen[0]["body"].endswith(voxels.tobytes())
    bars = "\n".join(bundle.get("text/html", "") for bundle in shown)
    assert "67% sending" in bars and '<progress value="0.5">' in bars and "50% running" in bars
    assert shown[-1] == {"text/plain": ""}


def test_a_watched_call_still_times_out_and_a_script_shows_nothing(impatient, capsys):
    with scripted_server(EMPTY_JSON, pause=0.2) as server:
        raymill.Client(server.url).info()
        assert not capsys.readouterr().err and len(server.seen) == 1
        with pytest.raises(raymill.Timeout):
            raymill.Client(server.url, timeout=0.05, progress=True).info()
