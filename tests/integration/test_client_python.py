import asyncio
import importlib.util
import json
import re
import subprocess
import sys
import time
import tracemalloc
import zipfile
from concurrent.futures import ThreadPoolExecutor
from shutil import copy, copytree

import numpy as np
import pytest
import raymill
from harness import BIN, ROOT, Server, read_safetensors

from demo.drr_files import metaimage, nrrd
from tests.integration.client_support import (
    EMPTY_JSON,
    closed_port,
    problem,
    samples,
    scripted_server,
    token_of,
)

VIEWS = {"width": 45, "height": 37, "views": [{"carm": {"primary": 30}}]}


@pytest.fixture(scope="module")
def client(curl):
    with raymill.Client(curl.url, token_of(curl), compress=False) as client:
        yield client


@pytest.fixture(scope="module")
def packing_client(curl):
    pytest.importorskip("zstandard")
    with raymill.Client(curl.url, token_of(curl), compress=True) as client:
        yield client


@pytest.fixture(scope="module")
def chest(client):
    volume = client.put_volume("python-chest", samples() / "ct.nii.gz", replace=True)
    yield volume
    volume.delete()


def test_gives_what_curl_gives(curl, chest):
    result, reply = chest.drr(**VIEWS), curl.post(f"/v1/volumes/{chest.name}/drr", VIEWS)
    np.testing.assert_array_equal(result["image"], reply.arrays["image"])
    assert result.summary == reply.summary and result["image"].flags.writeable
    assert {"decode", "queue", "run", "encode"} <= result.timing.keys()
    assert chest.drr(**VIEWS, format="png").content.startswith(b"\x89PNG")
    narrowed = chest.drr(**VIEWS, dtype="uint16")
    np.testing.assert_allclose(narrowed.floats("image"), result["image"], atol=1e-5)


def test_takes_arrays_in_any_memory_layout(client, name):
    hu = np.random.default_rng(1).integers(-1000, 1000, (6, 7, 8), np.int16)
    forms = [hu, np.asfortranarray(hu), hu.astype(">f4"), np.repeat(hu, 2, axis=2)[:, :, ::2]]
    images = [
        client.put_volume(name, form, spacing=np.array([1, 2, 3]), replace=True).drr(**VIEWS)
        for form in forms
    ]
    assert images[0]["image"].min() < 0.9
    for other in images[1:]:
        np.testing.assert_allclose(other["image"], images[0]["image"], atol=1e-5)


def test_a_header_brings_only_the_data_file_beside_it(client, name, tmp_path):
    hu = np.arange(-1000, 200, 50, np.int16).reshape(2, 3, 4)
    (tmp_path / "a b.raw").write_bytes(hu.tobytes())
    for ending, write, key in ("mhd", metaimage, "ElementDataFile"), ("NHDR", nrrd, "data_file"):
        header = tmp_path / f"ct.{ending}"
        header.write_bytes(write(hu, np.eye(4), **{key: "a b.raw"}).removesuffix(hu.tobytes()))
        volume = client.put_volume(name, header, replace=True)
        np.testing.assert_array_equal(volume.export()["values"], hu)
        for named in "../a b.raw", tmp_path / "a b.raw":
            header.write_bytes(write(hu, np.eye(4), **{key: named}).removesuffix(hu.tobytes()))
            with pytest.raises(ValueError, match="outside its own folder"):
                client.put_volume(name, header)


def test_a_registration_gives_its_overlay(chest):
    views = {"views": [{"carm": {"pixel": 10}}]}
    image = chest.drr(width=64, height=56, **views)["image"]
    views["search"] = "off"
    assert not chest.register(image, **views)
    found = chest.register(image, **views, outputs="overlay")
    assert found["overlay"].shape == (1, 56, 64, 3) and "world_from_volume" in found.summary
    frames = chest.register(np.repeat(image, 7, 0), **views, format="png")
    assert len(frames.summary["frames"]) == 7  # more than a header holds


def test_a_folder_goes_in_natural_order_without_hidden_files(tmp_path):
    for file in ("10.png", "9.png", "._9.png", ".DS_Store"):
        (tmp_path / file).write_text(file)
    with scripted_server(EMPTY_JSON) as server, raymill.Client(server.url) as client:
        client.scene("a").add_frames(tmp_path)
        with pytest.raises(ValueError, match="pipe or a device"):
            client.scene("a").add_frames("/dev/null")
    assert re.findall(b'filename="(.*)"', server.seen[0]["body"]) == [b"9.png", b"10.png"]


def test_takes_a_dicom_folder(client, chest, name, tmp_path):
    zipfile.ZipFile(samples() / "ct_dicom.zip").extractall(tmp_path / "series")
    size = client.put_volume(name, tmp_path).describe().summary["size"]
    assert size == chest.describe().summary["size"]


@pytest.mark.parametrize("dtype", ["float32", "float16", "uint16"])
def test_packing_is_unseen(packing_client, chest, dtype):
    params = {**VIEWS, "width": 300, "height": 250, "dtype": dtype}  # several zstd frames
    packed, plain = packing_client.volume(chest.name).drr(**params), chest.drr(**params)
    assert packed["image"].tobytes() == plain["image"].tobytes()
    assert packed.wire_size < 0.7 * plain.wire_size
    arrays, metadata = read_safetensors(packed.content)
    assert arrays["image"].tobytes() == plain["image"].tobytes() and "pack" not in metadata


def test_takes_calibration_files_stamped_poses_and_several_templates(client, name):
    frame, intrinsics = samples() / "room/depth/0.png", samples() / "room/camera-intrinsics.txt"
    scene = client.put_scene(
        name, calibration=intrinsics, depth=frame, depth_scale=5000, voxel_size=0.1
    )
    poses = [[0, 0, 0, 0, 0, 0, 1], [1, 0, 0, 0, 0, 0, 1]]
    added = scene.add_frames(frame, world_from_camera=poses, pose_times=[0, 1], timestamps=[0.25])
    assert np.ravel(added.summary["frames"][0]["world_from_camera"])[3] == 0.25
    assert client.filter_depth(frame, intrinsics, depth_scale=5000)["level0/depth"].any()
    models = [np.zeros((2, 5), np.float32), np.zeros((4, 3), np.float32)]
    grid = client.put_heightmap(name, models, cell_size=1).describe().summary
    assert (grid["width"], grid["height"]) == (5, 4)


def test_fuses_frames_and_unpacks_points(client, packing_client, name):
    from PIL import Image

    frames = sorted((samples() / "room/depth").iterdir())[:2]
    width, height = Image.open(frames[0]).size
    camera = {"width": width, "height": height}
    camera["K"] = np.loadtxt(samples() / "room/camera-intrinsics.txt")
    scene = client.put_scene(name, camera=camera, depth_scale=5000, voxel_size=0.04)
    scene.add_frames(frames[0])
    scene.add_frames(frames[1:], world_from_camera=np.eye(4))
    assert len(scene.trajectory().summary["frames"]) == 2
    plain, packed = scene.mesh(), packing_client.scene(name).mesh()
    assert len(plain["triangles"]) > 1000
    assert all(packed[key].tobytes() == plain[key].tobytes() for key in plain)


def test_adds_and_subtracts_heights(client, name, tmp_path):
    town = client.put_heightmap(name, width=3, height=2, z_min=0, z_max=10)
    town.add("a", np.ma.masked_equal([[4, 4, 4], [4, 4, 9]], 9))
    before = town.estimate()["height"]
    np.testing.assert_allclose(before, [[4, 4, 4], [4, 4, np.nan]], atol=0.3)
    town.export().save(tmp_path / "town")
    town.add("b", np.full((2, 3), 4.5), variance=np.full((2, 3), 0.1))
    assert town.estimate()["count"].max() == 2
    town.subtract("b")
    copy = client.heightmap(name + "-copy")
    copy.restore(tmp_path / "town")
    assert town.estimate()["height"].tobytes() == copy.estimate()["height"].tobytes()
    assert {name, copy.name} <= {item["name"] for item in client.each("heightmaps")}


def test_projects_with_files_and_rigs(client, name):
    files = {"calibration": samples() / "calibration.yaml", "photo": samples() / "photo.jpg"}
    direct = client.project(samples() / "scan.pcd", **files)["depth"]
    assert np.count_nonzero(direct) > 100
    stored = client.put_rig(name, **files).project((samples() / "scan.pcd").read_bytes())
    np.testing.assert_array_equal(stored["depth"], direct)


def test_an_empty_result_warns_at_the_callers_line(client):
    camera = {"width": 8, "height": 8, "K": [[8, 0, 4], [0, 8, 4], [0, 0, 1]]}
    behind = np.tile(np.float32([0, 0, -5]), (50, 1))
    with pytest.warns(raymill.RaymillWarning) as caught:
        client.project(behind, camera=camera, camera_from_lidar=np.eye(4), format="png")
    assert caught[0].filename == __file__


def test_jobs_give_what_direct_calls_give(client, chest):
    queued, wanted = client.submit.volume(chest.name), chest.drr(**VIEWS)["image"]
    job, told = queued.drr(**VIEWS), []
    np.testing.assert_array_equal(job.result(progress=told.append)["image"], wanted)
    assert job.done() and told[-1] == 1
    job.cancel()
    with pytest.raises(raymill.NotFound):
        job.result()

    async def both():
        return await asyncio.gather(queued.drr(**VIEWS), queued.drr(**VIEWS))

    assert all(np.array_equal(result["image"], wanted) for result in asyncio.run(both()))


def test_threads_share_a_client(chest):
    with ThreadPoolExecutor(4) as pool:
        images = list(pool.map(lambda width: chest.drr(**{**VIEWS, "width": width}), range(8, 24)))
    assert [image["image"].shape[2] for image in images] == list(range(8, 24))


def test_a_result_is_held_once(chest):
    tracemalloc.start()
    image = chest.drr(**{**VIEWS, "width": 512, "height": 512})["image"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert image.nbytes <= peak < 1.1 * image.nbytes


def test_errors_carry_the_servers_message(client, chest, name):
    with pytest.raises(raymill.InvalidRequest, match="did you mean 'width'") as caught:
        chest.drr(widht=3)
    assert (caught.value.status, caught.value.param) == (422, "widht")
    with pytest.raises(raymill.NotFound, match=name):
        client.volume(name).drr(**VIEWS)
    with pytest.raises(raymill.InvalidRequest, match="NIfTI"):
        client.put_volume(name, samples() / "photo.jpg")
    with pytest.raises(raymill.Error):
        client.volume(f"{chest.name}/export?").describe()
    with pytest.raises(FileNotFoundError, match="missing.nii"):
        client.put_volume(name, "missing.nii")
    with closed_port() as address, pytest.raises(raymill.Unreachable, match=address):
        raymill.Client(address).info()


def test_early_refusals_are_heard(tmp_path):
    (tmp_path / "tokens").write_text("alice a-long-enough-secret-token\n")
    large = np.zeros((256, 512, 512), np.uint8)
    with Server("--token-file", str(tmp_path / "tokens"), "--max-body", "1M") as server:
        with pytest.raises(raymill.Unauthorized, match="token"):
            raymill.Client(server.url, "wrong").put_volume("a", large)
        with raymill.Client(server.url, "a-long-enough-secret-token") as client:
            with pytest.raises(raymill.InvalidRequest, match="limit"):
                client.put_volume("a", large)
            assert client.info()["version"] == raymill.__version__


def test_retries_only_what_did_no_work():
    busy = [problem(429, "full", Retry_After="0"), problem(503, "starting")]
    with scripted_server(*busy, EMPTY_JSON, problem(507, "no room")) as server:
        client = raymill.Client(server.url)
        client.volume("a").put(samples() / "ct.nii.gz")
        with pytest.raises(raymill.ServerError, match="no room"):
            client.info()
        client.close()
    content = (samples() / "ct.nii.gz").read_bytes()
    assert [seen["body"] for seen in server.seen] == [content] * 3 + [b""]
    assert len({seen["port"] for seen in server.seen}) == 1
    with scripted_server(problem(429, "full", Retry_After="100")) as server:
        with raymill.Client(server.url) as client, pytest.raises(raymill.Busy, match="full"):
            client.info()
    assert len(server.seen) == 1


def test_a_cut_answer_is_an_error():
    cut = 200, {"Content-Length": "99", "Connection": "close"}, b"{}"
    with scripted_server(cut) as server, pytest.raises(raymill.Unreachable, match="cut short"):
        raymill.Client(server.url).info()


@pytest.mark.filterwarnings("ignore::raymill.RaymillWarning")
def test_large_results_come_in_chunks(packing_client, name):
    flat = packing_client.put_heightmap(name, width=2048, height=1100, z_min=0, z_max=4)
    result = flat.estimate(outputs="height,variance")
    assert result._answer.headers["transfer-encoding"] == "chunked"
    assert result["variance"].shape == (1100, 2048) and np.isnan(result["height"]).all()


def test_text_stays_out_of_the_headers():
    with scripted_server(EMPTY_JSON) as server, raymill.Client(server.url) as client:
        with pytest.raises(ValueError, match="Idempotency-Key"):
            client.request("GET", "/v1/info", idempotency_key="a\r\nX-More: 1")
        with pytest.raises(ValueError, match="path"):
            client.request("GET", "/v1/info HTTP/1.1\r\nX-More: 1")
    assert not server.seen


def test_outlives_a_connection_that_the_server_dropped():
    with Server("--client-timeout", "1s") as server, raymill.Client(server.url) as client:
        before = client.info()["version"]
        while not client._transport._idle[0].was_dropped():
            time.sleep(0.05)
        assert client.info()["version"] == before


def test_speaks_tls(tmp_path, monkeypatch):
    key, certificate = str(tmp_path / "key"), str(tmp_path / "certificate")
    command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test"
    command += f" -addext subjectAltName=IP:127.0.0.1 -keyout {key} -out {certificate}"
    subprocess.run(command.split(), check=True, capture_output=True)
    with Server("--tls-cert", certificate, "--tls-key", key) as server:
        with pytest.raises(raymill.Unreachable, match="certificate"):
            raymill.Client(server.url).info()
        monkeypatch.setenv("SSL_CERT_FILE", certificate)
        with raymill.Client(server.url) as client:
            assert client.put_volume("a", samples() / "ct.nii.gz").export().wire_size > 100000
        listing = [BIN / "raymill", "volumes", "--url", server.url]
        assert subprocess.check_output(listing) == b"a\n"


def test_compresses_only_over_a_network():
    with scripted_server(EMPTY_JSON) as server:
        for url in (server.url, server.remote_url):
            with raymill.Client(url) as client:
                client.volume("a").drr()
    asked = [(seen["headers"]["Accept-Encoding"], json.loads(seen["body"])) for seen in server.seen]
    assert asked == [(None, {}), ("zstd", {"pack": "delta"})]


def pip_install(source, site):
    """The files that it installs."""
    if not all(map(importlib.util.find_spec, ("pip", "setuptools", "wheel"))):
        pytest.skip("needs pip, setuptools and wheel")
    pip = [sys.executable, "-m", "pip", "-q", "--disable-pip-version-check", "install"]
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir", "--no-compile"]
    subprocess.run([*pip, *offline, "--target", site, source], check=True)
    files = [*site.glob("*/METADATA"), *(f for f in site.rglob("*") if "dist-info" not in str(f))]
    return {str(file.relative_to(site)): file.read_bytes() for file in files if file.is_file()}


def test_the_repository_and_the_folder_install_the_same_package(tmp_path):
    repository = tmp_path / "repository"
    copytree(ROOT / "client/python", repository / "client/python")
    copy(ROOT / "pyproject.toml", repository)
    (repository / "build/lib").mkdir(parents=True)
    (repository / "build/lib/libraymill.a").write_text("left by make")
    git = ["git", "-C", repository, "-c", "user.name=-x", "-c", "user.email=x"]
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "Add the package"]):
        subprocess.run([*git, *step], check=True)
    installed = pip_install(f"git+file://{repository}", tmp_path / "site")
    assert installed == pip_install(repository / "client/python", tmp_path / "other")
    assert "raymill/py.typed" in installed
    script = "import raymill; print(raymill.__file__)"
    found = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path / "site")
    assert found.decode().startswith(str(tmp_path))
