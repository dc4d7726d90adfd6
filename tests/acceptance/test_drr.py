"""Long runs, by hand: pytest -s tests/acceptance/test_drr.py. They print what they measure."""

import gzip
import io
import shutil
import subprocess
import time
import zipfile

import numpy as np
import pytest
from harness import DATA, Server

from demo.drr_files import dicom_series, nifti
from tests.reference.drr.siddon import attenuation, motion

MIB = 1 << 20
PATH = "/v1/volumes/ct"


@pytest.fixture
def server():
    with Server() as server:
        yield server


@pytest.fixture
def torso(server, data):
    return server.curl.put(PATH, body=DATA / "ct/torso_3mm.nii.gz").ok().json


def test_ten_thousand_views_are_one_flat_job(server, torso, tmp_path):
    curl, small = server.curl, {"width": 32, "height": 32}
    curl.post(f"{PATH}/drr", small).ok()
    params = {"width": 200, "height": 200, "orbit": {"count": 10000}, "format": "npy"}
    job = curl.post(f"{PATH}/drr", params, headers={"Prefer": "respond-async"}).headers["location"]
    progress, waits = [], []
    while (state := curl.get(job).json)["status"] in ("queued", "running"):
        progress.append(state["progress"])
        start = time.perf_counter()
        curl.post(f"{PATH}/drr", small).ok()
        waits.append(time.perf_counter() - start)
        time.sleep(0.05)
    assert (
        state["status"] == "succeeded" and progress == sorted(progress) and len(set(progress)) > 2
    )
    subprocess.run(
        ["curl", "-fsS", f"{server.url}{job}/result", "-o", tmp_path / "out"], check=True
    )
    images = np.load(tmp_path / "out", mmap_mode="r")
    alone = {"width": 200, "height": 200, "views": [{"carm": {"primary": 360 * 9999 / 10000}}]}
    assert np.array_equal(images[-1], curl.post(f"{PATH}/drr", alone).arrays["image"][0])
    print(
        f"\n{images.nbytes // MIB} MiB of images in {server.memory() // MIB} MiB; short jobs "
        f"took {np.median(waits) * 1e3:.0f} ms, at worst {max(waits) * 1e3:.0f}, with curl's start"
    )
    (tmp_path / "out").unlink()
    assert server.memory() < 1024 * MIB and max(waits) < 2


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for index, file in enumerate(files):
            archive.writestr(f"{index}.dcm", file)
    return buffer.getvalue()


@pytest.mark.parametrize("form", ["nii", "nii.gz", "dicom"])
def test_a_long_scan_uploads_in_little_memory(server, form):
    hu = np.zeros((1200, 512, 512), np.int16)
    hu += (np.arange(1200, dtype=np.int16) - 200)[:, None, None]
    affine = np.diag([0.5, 0.5, 1, 1])
    file = zipped(dicom_series(hu, affine)) if form == "dicom" else nifti(hu, affine)
    file = gzip.compress(file, 1) if form == "nii.gz" else file
    curl = server.curl
    curl.put("/v1/volumes/warm", body=nifti(hu[:2], affine)).ok()
    before = server.memory("VmRSS")
    curl.put(PATH, body=file).ok()
    on_host = curl.get("/v1/info").json["devices"][0]["type"] == "cpu"
    grown = server.memory() - before - on_host * hu.nbytes
    print(f"\n{form}: {grown // MIB} MiB, the device's copy aside, for {hu.nbytes // MIB} MiB")
    assert grown < hu.nbytes + 256 * MIB
    view = {"parallel": {"pixel": 1}}
    params = {"width": 8, "height": 1200, "views": [view], "quantity": "attenuation"}
    expected = 256 * (0.037 + hu[::-1, :1, 0] * 0.03654e-3)
    assert np.allclose(curl.post(f"{PATH}/drr", params).arrays["image"][0], expected, rtol=1e-4)


@pytest.mark.parametrize("codec", ["--jpeg", "--jpegls", "--j2k", "--rle", "--deflated"])
def test_the_head_is_the_same_in_any_compression(server, torso, tmp_path, codec):
    if not shutil.which("gdcmconv"):
        pytest.skip("needs gdcmconv, from libgdcm-tools")
    shutil.unpack_archive(DATA / "ct/head_ge_dicom.tar.xz", tmp_path)
    plain = sorted(tmp_path.rglob("*.dcm"))[:14]
    for file in plain:
        subprocess.run(["gdcmconv", codec, file, file.with_suffix(".packed")], check=True)
    exports = []
    for suffix in ".dcm", ".packed":
        parts = [("volume", file.with_suffix(suffix)) for file in plain]
        assert server.curl.put(PATH, {"replace": True}, parts=parts).ok().json["size"][2] == 14
        exports.append(server.curl.get(f"{PATH}/export").arrays["values"])
    assert np.array_equal(*exports)


@pytest.mark.parametrize("method", ["exact", "linear"])
def test_the_adjoint_identity_on_random_volumes_and_views(server, method):
    """Images of both signs have a small product, so that is compared with its terms' size."""
    worst = np.zeros(2)
    for seed in range(20):
        random = np.random.default_rng(seed)
        hu = random.uniform(-1000, 2000, random.integers(8, 100, 3)).astype(np.float32)
        grid = motion(*random.uniform(-180, 180, (2, 3))) @ np.diag([*random.uniform(0.5, 3, 3), 1])
        server.curl.put(PATH, {"world_from_voxel": grid, "replace": True}, body=hu).ok()
        views = [
            {"carm": {"primary": a, "secondary": b / 2, "sod": random.uniform(20, 900)}}
            for a, b in random.uniform(-180, 180, (random.integers(1, 9), 2))
        ]
        size = dict(zip(("width", "height"), random.integers(16, 128, 2).tolist(), strict=True))
        params = {"views": views, "method": method, "quantity": "attenuation", **size}
        xrays = server.curl.post(f"{PATH}/drr", params).arrays["image"].astype(float)
        for signed, draw in enumerate([random.random, random.standard_normal]):
            images = draw(xrays.shape).astype(np.float32)
            sums = server.curl.post(f"{PATH}/backproject", params, parts={"image": images})
            terms = xrays * images
            error = abs(np.sum(sums.arrays["volume"] * attenuation(hu)) - terms.sum())
            scale = np.linalg.norm(terms) if signed else terms.sum()
            worst[signed] = max(worst[signed], error / scale)
    print(f"\n{method}: at worst {worst[0]:.1e}, and {worst[1]:.1e} with images of both signs")
    assert worst.max() < 1e-5
