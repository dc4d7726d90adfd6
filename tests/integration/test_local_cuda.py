"""device="cuda", on a real GPU where there is one, and else on the drivers of tests/shims."""

import ctypes
import gc
import os
import re
import resource
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import raymill
from harness import BIN, ROOT, Server
from raymill import dlpack

from tests.integration import tiny
from tests.integration.calls import eventually
from tests.integration.faulty import faulty_server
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


def every_job():
    """By method and path: parameters and parts that are enough for all its outputs."""
    points, photo = dlpack.upload(POINTS, 0), (255 * tiny.noise(2, 12, 16, 3)).astype(np.uint8)
    painted = {"points": points, "photo": photo, "paint": photo[..., 0]}
    paired = {"points": dlpack.upload(POINTS[:64], 0), "photo": photo}
    camera = {"camera": tiny.CAMERA}
    mounted = {"camera": tiny.CAMERA | {"camera_from_lidar": tiny.shifted(0)}}
    views, x_ray = {"views": [{"carm": {"primary": 30}}]}, {"image": tiny.noise(1, 16, 16)}
    pinhole = {"views": [{"K": tiny.CAMERA["K"], "camera_from_world": [0, 0, 99, 0, 0, 0, 1]}]}
    weights = {"image": dlpack.upload(tiny.noise(1, 1, 130, 130), 0)}
    rig, check = {"rig": "every"}, {"check_only": True, "search_degrees": 1}
    surface, prior = 2 + 3 * tiny.noise(9, 8, 8), np.zeros((1, 1, 1), np.float32)
    return {
        "POST /v1/volumes/{name}/drr": ({**view(30, 16), "labels": [[1]]}, {}),
        "POST /v1/volumes/{name}/gradient": (pinhole, weights),
        "POST /v1/volumes/{name}/backproject": (views, weights),
        "POST /v1/volumes/{name}/register": ({**views, "search": "off"}, x_ray),
        "POST /v1/volumes/{name}/score": ({**views, "poses": [tiny.shifted(1)]}, x_ray),
        "POST /v1/lidar/project": (mounted, painted),
        "POST /v1/rigs/{name}/project": ({"occlusion": True}, painted),
        "POST /v1/lidar/range": ({}, {"points": points}),
        "POST /v1/lidar/birdseye": ({"cell_size": 2}, {"points": points}),
        "POST /v1/lidar/calibrate": (mounted | check, paired),
        "POST /v1/rigs/{name}/calibrate": (check, paired),
        "POST /v1/drives/{name}/calibrate": (rig | check, {}),
        "POST /v1/drives/{name}/depth": (rig, {}),
        "POST /v1/drives/{name}/map": (rig, {}),
        "POST /v1/depth/filter": (camera, {"depth": tiny.depth(0)}),
        "POST /v1/depth/align": (camera, {"source": tiny.depth(0), "target": tiny.depth(1)}),
        "GET /v1/scenes/{name}/mesh": ({"since": 0}, {}),
        "POST /v1/scenes/{name}/render": ({}, {}),
        "POST /v1/scenes/{name}/query": ({}, {"points": points}),
        "POST /v1/scenes/{name}/costmap": ({"up": "-y", "min_height": -0.2, "max_height": 0.2}, {}),
        "POST /v1/scenes/{name}/esdf": ({"bounds": [-0.2, -0.2, 0.8, 0.2, 0.2, 1.2]}, {}),
        "GET /v1/heightmaps/{name}/estimate": ({"observation": "o0"}, {}),
        "GET /v1/heightmaps/{name}/change": ({"before": "o0", "after": "o1"}, {}),
        "POST /v1/heightmaps/{name}/change": ({}, {"height": surface}),
        "GET /v1/heightmaps/{name}/occupancy": ({}, {}),
        "POST /v1/heightmaps/{name}/occupancy": ({}, {"prior": prior}),
        "GET /v1/heightmaps/{name}/tiles/{layer}/{z}/{x}/{y}.png": ({}, {}),
    }


def put_every_kind(client, name):
    photo = np.full((12, 16, 3), 99, np.uint8)
    put_volume(client, name)
    client.put_rig(name, camera=tiny.CAMERA | {"camera_from_lidar": tiny.shifted(0)})
    scene = client.put_scene(name, camera=tiny.CAMERA, voxel_size=0.05)
    for seed in 0, 1:
        scene.add_frames(tiny.depth(seed), photo)
    grid = {"width": 8, "height": 8, "origin": [5e5, 4e6], "cell_size": 1, "crs": "EPSG:32631"}
    heightmap = client.put_heightmap(name, z_min=0, z_max=8, **grid)
    drive = client.put_drive(name)
    for seed in 0, 1:
        heightmap.add(f"o{seed}", 2 + 3 * tiny.noise(seed, 8, 8))
        drive.add_sweeps(tiny.cloud(), world_from_lidar=tiny.shifted(seed / 9), timestamps=seed / 9)
        drive.add_photos(photo, timestamps=seed / 9)


def described_jobs(client):
    """The outputs and formats of each route that has outputs."""
    for path, methods in client.request("GET", "/openapi.json").summary["paths"].items():
        for method, operation in methods.items():
            answer = operation["responses"].get("200", {})
            if outputs := re.findall(r"\n- `(\w+)`", answer.get("description", "")):
                media_types = [each for each in answer["content"] if "octet" not in each]
                names = [each.replace("gltf-binary", "glb") for each in media_types]
                formats = [re.split("[-/.]", name)[-1] for name in names]
                yield f"{method.upper()} {path}", outputs, formats


@pytest.mark.filterwarnings("ignore::raymill.RaymillWarning")
def test_every_output_of_every_job_reaches_the_gpu(client):
    """A job gets 500 if it touches, on the host, an array that is on the GPU."""

    def compare(job, **more):
        (method, path), (params, parts) = job.split(), jobs[job]
        path = path.format(name="every", layer="hillshade", z=0, x=0, y=0)
        on_host = client.request(method, path, params | more, parts=parts)
        on_gpu = client.request(method, path, params | more | {"device": "cuda"}, parts=parts)
        assert_same(on_gpu, on_host)
        return {word for name in on_gpu for word in name.split("/")}

    put_every_kind(client, "every")
    jobs, described = every_job(), list(described_jobs(client))
    assert {job for job, _, _ in described} == set(jobs)
    for job, outputs, formats in described:
        if "safetensors" in formats:
            for output in outputs:  # alone, since others may bring the points to the host
                assert output in compare(job, outputs=output, format="safetensors"), job
            for more in {"dtype": "float16"}, {"dtype": "uint16"}, {"pack": "delta"}:
                compare(job, outputs=outputs, format="safetensors", **more)
        for format in formats:
            whole = {"since": None} if "since" in jobs[job][0] else {}
            one = outputs[0] if format in ("png", "tiff") else None
            compare(job, format=format, outputs=one, **whole)


@pytest.mark.skipif(not (SHIMS / "faulty").exists(), reason="needs the faulty server")
def test_a_job_that_touches_the_gpus_memory_fails_alone(tmp_path):
    with faulty_server(tmp_path, env=drivers()) as faulty:
        client, on_host = raymill.Client(faulty.server.url), np.full(1 << 17, 7, np.uint8)
        for given, device in 2 * [(on_host, "cuda"), (dlpack.upload(on_host, 0), "cpu")]:
            with pytest.raises(raymill.ServerError, match="on the host, an array that is on"):
                client.request("POST", "/v1/careless", {"device": device}, body=given)
            assert client.request("POST", "/v1/careless", body=on_host)["last"] == 7
            depths = [client.project(POINTS, camera=CAMERA, device=to) for to in ("cuda", "cpu")]
            assert_same(*depths)
        process = faulty.server.process
        resource.prlimit(process.pid, resource.RLIMIT_CORE, (0, 0))
        eventually(
            lambda: process.send_signal(signal.SIGSEGV) or process.poll()
        )  # as any other fault


def test_a_stored_input_may_come_from_the_gpu(client, name):
    voxels = (2000 * tiny.noise(1, 40, 40, 40) - 1000).astype(np.int16)
    exports = [
        client.put_volume(name + suffix, given, spacing=[2, 2, 2]).export()
        for suffix, given in (("-host", voxels), ("-gpu", dlpack.upload(voxels, 0)))
    ]
    assert exports[0].content == exports[1].content


@pytest.mark.parametrize("keyed", [False, True])
def test_voxels_and_images_go_from_the_gpu_to_the_device(client, name, shim, keyed):
    """A keyed request is stored, and so takes the way through the host."""
    hu, images = 2000 * tiny.noise(1, 30, 30, 30) - 1000, tiny.noise(2, 2, 100, 100)
    volume = client.put_volume(name, hu[::-1], spacing=2, durable=False)
    given = dlpack.upload(hu, 0), dlpack.upload(images, 0)
    before = REAL or shim.shim_host_bytes()
    volume.put_voxels(given[0], idempotency_key=name if keyed else None)
    sums = volume.backproject(given[1], orbit={"count": 2}, device="cuda")
    assert REAL or shim.shim_host_bytes() == before
    assert_same(sums, volume.backproject(images, orbit={"count": 2}))
    values = raymill.safetensors.read([memoryview(volume.export().content)])[0]["values"]
    np.testing.assert_array_equal(values, hu)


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


def test_a_small_result_does_not_hold_a_large_ones_memory(client):
    drr = client.volume("ct").drr
    drr(device="cuda", **view(0, 1600))
    small = drr(device="cuda", **view(0))
    assert small["image"].span.owner.block.size == 2 << 20
    assert_same(small, drr(**view(0)))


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
