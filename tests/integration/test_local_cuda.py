"""device="cuda", on a real GPU where there is one, and else on the drivers of tests/shims."""

import ctypes
import gc
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import raymill
from harness import BIN, ROOT, Server
from raymill import dlpack

from tests.integration import tiny
from tests.integration.calls import Client, eventually
from tests.integration.lending import (
    CAMERA,
    POINTS,
    descriptors,
    lent_bytes,
    local_server,
    put_volume,
    view,
)
from tests.integration.stored import preloading

REAL = os.path.exists("/dev/nvidiactl")
SHIMS = BIN.parent / "tests"
pytestmark = pytest.mark.skipif(
    not REAL and not (SHIMS / "cuda_driver.so").exists(), reason=f"needs a GPU, or {SHIMS}"
)
real = pytest.mark.skipif(not REAL, reason="needs an NVIDIA GPU")
shimmed = pytest.mark.skipif(REAL, reason="asks the shim what it saw")


def drivers(**settings):
    return None if REAL else preloading(SHIMS / "cuda_import.so", **settings)


@pytest.fixture(scope="module", autouse=True)
def shim():
    """Once loaded, it is what the name libcuda.so.1 stands for."""
    return None if REAL else ctypes.CDLL(str(SHIMS / "cuda_driver.so"))


@pytest.fixture(scope="module")
def server():
    with local_server(env=drivers()) as server:
        with raymill.Client(server.url) as client:
            put_volume(client)
        yield server


@pytest.fixture
def client(server):
    with raymill.Client(server.url) as client:
        yield client


def assert_same(on_gpu, on_host):
    assert list(on_gpu) == list(on_host) and on_gpu.summary == on_host.summary
    for name, array in on_gpu.items():
        assert array.__dlpack_device__() == (2, 0) and array.span.address % 256 == 0
        np.testing.assert_array_equal(np.asarray(array), on_host[name], strict=True)


@pytest.mark.parametrize("more", [{}, {"dtype": "float16"}, {"labels": [[1], [0, 2]]}])
def test_x_rays_are_those_that_the_host_gets(client, more):
    params = {"width": 301, "height": 299, "orbit": {"count": 7}, **more}
    on_gpu, on_host = (client.volume("ct").drr(device=to, **params) for to in ("cuda", "cpu"))
    assert_same(on_gpu, on_host)
    assert on_gpu.content == on_host.content


@pytest.mark.filterwarnings("ignore::raymill.RaymillWarning")
@pytest.mark.parametrize(
    "points", [POINTS, POINTS[:5], POINTS.astype(float), POINTS * -1, POINTS + 5e6]
)
def test_points_go_in_and_every_type_comes_out(client, points):
    params = {"camera": CAMERA, "outputs": "depth,index,pixels,visible,uv"}
    on_gpu = client.project(dlpack.upload(points, 0), device="cuda", **params)
    assert_same(on_gpu, client.project(points, **params))


@pytest.mark.filterwarnings("ignore::raymill.RaymillWarning")
def test_every_output_of_every_job_reaches_the_gpu(server, client):
    """A job that touches, on the host, an array that is on the GPU would end the server."""
    setup, name = Client(server), "every"
    for request in tiny.scene(name), tiny.frame(name, 0), tiny.heightmap(name), tiny.rig(name):
        setup(request).ok()
    for seed in 0, 1:
        setup(tiny.observation(name, seed)).ok()
    points, photo = dlpack.upload(POINTS, 0), np.full((12, 16, 3), 99, np.uint8)
    calls = {
        ("POST", "/v1/rigs/{name}/project"): ({}, {"points": points, "photo": photo}),
        ("POST", "/v1/lidar/range"): ({}, {"points": points}),
        ("POST", "/v1/lidar/birdseye"): ({}, {"points": points}),
        ("POST", "/v1/depth/filter"): ({"camera": tiny.CAMERA}, {"depth": tiny.depth(0)}),
        ("POST", "/v1/scenes/{name}/render"): ({}, {}),
        ("POST", "/v1/scenes/{name}/esdf"): ({"bounds": [-0.2, -0.2, 0.8, 0.2, 0.2, 1.2]}, {}),
        ("GET", "/v1/heightmaps/{name}/estimate"): ({}, {}),
        ("GET", "/v1/heightmaps/{name}/change"): ({"before": "o0", "after": "o1"}, {}),
        ("GET", "/v1/heightmaps/{name}/occupancy"): ({}, {}),
    }
    routes = setup.get("/openapi.json").json["paths"]
    for (method, path), (params, parts) in calls.items():
        described = routes[path][method.lower()]["responses"]["200"]["description"]
        compared = 0
        for output in re.findall(r"\n- `(\w+)`", described):
            asked = method, path.format(name=name), {**params, "outputs": output}
            try:
                on_host = client.request(*asked, parts=parts)
            except raymill.InvalidRequest:  # it needs more than this request gives
                continue
            asked[2]["device"] = "cuda"
            assert_same(client.request(*asked, parts=parts), on_host)
            compared += len(on_host)
        assert compared > 1, path


def test_a_stored_input_may_come_from_the_gpu(client, name):
    voxels = (2000 * tiny.noise(1, 40, 40, 40) - 1000).astype(np.int16)
    exports = [
        client.put_volume(name + suffix, given, spacing=[2, 2, 2]).export()
        for suffix, given in (("-host", voxels), ("-gpu", dlpack.upload(voxels, 0)))
    ]
    assert exports[0].content == exports[1].content


def test_stored_results_reach_the_gpu_too(client, name):
    expected = client.volume("ct").drr(**view(5))
    assert_same(client.submit.volume("ct").drr(device="cuda", **view(5)).result(), expected)
    for _ in range(2):
        keyed = client.volume("ct").drr(device="cuda", idempotency_key=name, **view(5))
        assert_same(keyed, expected)


def test_results_outlive_later_calls_the_client_and_the_server():
    with local_server(env=drivers()) as server, raymill.Client(server.url) as client:
        volume = put_volume(client)
        expected = [volume.drr(**view(angle, 40))["image"] for angle in range(20)]
        before = descriptors()
        held = [volume.drr(device="cuda", **view(angle, 40))["image"] for angle in range(20)]
        assert descriptors() - before < (60 if REAL else 12)
        server.kill()
    np.testing.assert_array_equal([np.asarray(image) for image in held], expected)


def test_memory_is_used_again_and_given_back(server):
    with raymill.Client(server.url) as client:
        drr = client.volume("ct").drr
        assert len({drr(device="cuda", **view(0))["image"].span.address for _ in range(5)}) == 1
        assert lent_bytes(server)
    eventually(lambda: not lent_bytes(server))


def test_a_capsule_holds_the_memory(client):
    drr = client.volume("ct").drr
    taken = dlpack.take(drr(device="cuda", **view(0))["image"])
    gc.collect()
    drr(device="cuda", **view(90))
    np.testing.assert_array_equal(np.asarray(taken), drr(**view(0))["image"], strict=True)


def test_threads_share_a_client(client):
    def render(angle):
        return np.asarray(client.volume("ct").drr(device="cuda", **view(angle, 40))["image"])

    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_array_equal(list(pool.map(render, range(12))), [*map(render, range(12))])


@shimmed
def test_neither_points_nor_images_cross_the_host(client, shim):
    points = dlpack.upload(POINTS, 0)
    before = shim.shim_host_bytes()
    client.project(points, camera=CAMERA, outputs="depth,index,uv", device="cuda")
    assert client.volume("ct").drr(device="cuda", **view(0, 1100)).wire_size > 4 << 20
    assert shim.shim_host_bytes() == before


@shimmed
@pytest.mark.parametrize("closed", [False, True])
def test_work_that_is_queued_on_a_dropped_result_sees_that_result(client, shim, closed):
    drr = client.volume("ct").drr
    expected = drr(**view(0))["image"]
    image, read = drr(device="cuda", **view(0))["image"], np.zeros_like(expected)
    shim.shim_queue_copy(*map(ctypes.c_size_t, (read.ctypes.data, image.span.address, read.nbytes)))
    del image
    client.close() if closed else drr(device="cuda", **view(90))
    np.testing.assert_array_equal(read, expected)


@shimmed
def test_a_job_on_another_device_reaches_the_memory_through_the_host():
    with local_server(env=drivers(POCL_DEVICES="pthread pthread")) as server:
        client = raymill.Client(server.url)
        frame, camera = np.full((120, 160), 1.5, np.float32), {**tiny.CAMERA}
        camera |= {"width": 160, "height": 120}
        scenes = [client.put_scene(name, camera=camera, voxel_size=0.2) for name in "ab"]
        for scene in scenes:
            scene.add_frames(dlpack.upload(frame, 0), world_from_camera=np.eye(4))
        assert all(device["memory_used"] for device in client.info()["devices"])
        for scene in scenes:
            assert_same(scene.render(device="cuda"), scene.render())


@shimmed
def test_what_cannot_be_done_says_why(server, client):
    with pytest.raises(raymill.NoCuda, match="a1a1a1a1-.* is not one that the server runs on"):
        client.volume("ct").drr(device="cuda:1")
    with pytest.raises(raymill.NoCuda, match="invalid device ordinal"):
        client.volume("ct").drr(device="cuda:2")
    with pytest.raises(ValueError, match="'cuda', 'cuda:N' or 'cpu'"):
        client.volume("ct").drr(device="gpu")
    far = raymill.Client(server.url, local=False)
    with pytest.raises(raymill.NoCuda, match="needs a server on this machine"):
        far.volume("ct").drr(device="cuda")
    with Server(env=drivers(SHIM_OLD_DRIVER="1")) as old:
        with pytest.raises(raymill.NoCuda, match="cl_khr_external_memory_opaque_fd"):
            raymill.Client(old.url).project(POINTS, camera=CAMERA, device="cuda")
        expected = client.project(POINTS, camera=CAMERA).content
        for other in far, raymill.Client(old.url):  # an input can go through the host instead
            assert other.project(dlpack.upload(POINTS, 0), camera=CAMERA).content == expected


@shimmed
def test_a_machine_without_the_driver_says_so():
    code = "import raymill; raymill.Client('unix:none').volume('ct').drr(device='cuda')"
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "client/python")}
    ended = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert b"NoCuda: device='cuda' needs NVIDIA's driver" in ended.stderr


def library(name):
    """How it takes an array by DLPack, and how one of its own comes to the host."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    module = pytest.importorskip(name)
    if name == "jax.numpy" and module.zeros(1).device.platform == "cpu":
        pytest.skip("JAX has no GPU")
    on_host = {"torch": lambda x: x.cpu().numpy(), "cupy": lambda x: x.get()}
    return module.from_dlpack, on_host.get(name, np.asarray)


@real
@pytest.mark.parametrize("name", ["torch", "cupy", "jax.numpy"])
def test_libraries_take_and_give_arrays(client, name):
    take, on_host = library(name)
    params = {"camera": CAMERA, "outputs": "depth,index,visible"}
    wide = take(dlpack.upload(np.hstack([POINTS, POINTS]) / 2, 0))
    for points in (2 * wide)[:, :4], 2 * wide[:, :4]:
        result = client.project(points, device="cuda", **params)
        taken = {output: take(array) for output, array in result.items()}
        del result
        client.project(POINTS[:9], device="cuda", **params)
        for output, values in client.project(POINTS, **params).items():
            np.testing.assert_array_equal(on_host(taken[output]), values, strict=True)


@real
def test_slow_work_on_another_stream_is_waited_for(client):
    torch = pytest.importorskip("torch")
    drr, points = client.volume("ct").drr, torch.tensor(POINTS, device="cuda", requires_grad=True)
    with torch.cuda.stream(torch.cuda.Stream()):
        for angle in 0, 40:  # the first round loads PyTorch's kernels, which waits for the stream
            image = torch.from_dlpack(drr(device="cuda", **view(angle))["image"])
            torch.cuda._sleep(100_000_000)
            kept = image.clone()
            del image
            drr(device="cuda", **view(90))
            np.testing.assert_array_equal(kept.cpu(), drr(**view(angle))["image"])
            torch.cuda._sleep(100_000_000)
            depth = client.project(points * (1 + angle), camera=CAMERA)["depth"]
            expected = client.project(POINTS * (1 + angle), camera=CAMERA)["depth"]
            np.testing.assert_array_equal(depth, expected)
