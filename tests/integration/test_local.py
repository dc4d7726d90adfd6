"""Unix sockets, how clients find them, and shared memory as the clients use it."""

import os
import pickle
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import raymill
from harness import BIN, ROOT, Curl
from raymill.message import Batch

from deploy.cluster import free_ports
from tests.integration import tiny
from tests.integration.calls import eventually
from tests.integration.client_support import (
    EMPTY_JSON,
    compile_against_library,
    scripted_server,
    user_environment,
)
from tests.integration.lending import (
    CAMERA,
    POINTS,
    assert_no_leak,
    blocks,
    descriptors,
    lent_bytes,
    local_server,
    put_volume,
    view,
)

TOKEN = "lab-0123456789abcdef"
NOBODY = 65534
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs to act as another user")


@pytest.fixture(scope="module")
def server():
    with local_server() as server:
        with raymill.Client(server.url, local=False) as client:
            put_volume(client)
            client.put_rig("rig", camera=CAMERA)
        yield server


@pytest.fixture
def client(server):
    with raymill.Client(f"unix:{server.socket}") as client:
        yield client
    eventually(lambda: not lent_bytes(server))


@pytest.fixture
def far(server):
    with raymill.Client(server.url, local=False) as client:
        yield client


def start(tmp_path, *flags, **settings):
    command = [BIN / "raymilld", "--data", tmp_path / "data", "--no-warm", *flags]
    environment = user_environment(**settings)
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment)


@contextmanager
def serving(tmp_path, *flags, **settings):
    with start(tmp_path, *flags, **settings) as process:
        try:
            assert any("listening on" in line for line in process.stderr)
            yield process
        finally:
            process.terminate()


def run_command(*words, **settings):
    command, environment = [BIN / "raymill", *words], user_environment(**settings)
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_curl_and_the_command_use_the_socket(server):
    curl = Curl("http://localhost", ["--unix-socket", server.socket])
    assert curl.get("/v1/volumes").json == server.curl.get("/v1/volumes").json
    assert "ct" in run_command("volumes", "--url", f"unix:{server.socket}").stdout
    assert f"listening on unix:{server.socket}" in server.log
    assert "no server answers at unix:none" in run_command("volumes", "--url", "unix:none").stderr


def test_a_socket_alone_is_found_through_the_environment(tmp_path, monkeypatch):
    listen = f"unix:{tmp_path}/a, unix:{tmp_path}/b"
    monkeypatch.delenv("RAYMILL_URL", raising=False)
    monkeypatch.setenv("RAYMILL_LISTEN", listen)
    with serving(tmp_path, RAYMILL_LISTEN=listen):
        put_volume(raymill.Client())
        assert raymill.Client(f"unix:{tmp_path}/b").volume("ct").describe().status == 200
        assert "ct" in run_command("volumes", RAYMILL_LISTEN=listen).stdout
        subprocess.run(ROOT / "deploy/raymill-health", check=True)
    assert not list(tmp_path.glob("[ab]"))


@pytest.mark.parametrize(
    "first, last", [("127.0.0.1:{port}", "localhost:{port}"), 2 * ["unix:{folder}/s"]]
)
def test_a_later_address_replaces_one_that_it_collides_with(tmp_path, first, last):
    port = free_ports(1)[0]
    first, last = (text.format(port=port, folder=tmp_path) for text in (first, last))
    with serving(tmp_path, "--listen", first, "--listen", last):
        assert raymill.Client(last).info()


def test_a_path_is_taken_only_from_a_dead_server(tmp_path, server):
    (tmp_path / "notes").write_text("kept")
    refusals = {server.socket: "in use", tmp_path / "notes": "in use", "x" * 108: "1 to 107 bytes"}
    for path, cause in refusals.items():
        assert cause in start(tmp_path, "--listen", f"unix:{path}").communicate()[1]
    assert (tmp_path / "notes").read_text() == "kept" and Path(server.socket).is_socket()
    with socket.socket(socket.AF_UNIX) as dead:
        dead.bind(f"{tmp_path}/a,b")
    with serving(tmp_path, "--listen", f"unix:{tmp_path}/a,b"):
        assert raymill.Client(f"unix:{tmp_path}/a,b").info()


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_a_loopback_port_leads_to_shared_memory(server, far, host):
    expected = far.rig("rig").project(POINTS).content
    assert not lent_bytes(server)
    with raymill.Client(server.url.replace("127.0.0.1", host)) as client:
        assert client.rig("rig").project(POINTS).content == expected
        assert lent_bytes(server)
    eventually(lambda: not lent_bytes(server))


def test_a_port_is_not_left_for_another_server(server):
    with scripted_server(EMPTY_JSON) as named:
        assert raymill.Client(named.url).info() == {}
        run_command("volumes", "--url", named.url)
        assert len(named.seen) == 2


@contextmanager
def acting_as(user):
    """A socket keeps the user who made it listen or connect."""
    os.seteuid(user)
    try:
        yield
    finally:
        os.seteuid(0)


@as_root
def test_clients_pass_over_another_users_shortcut():
    with scripted_server(EMPTY_JSON) as named, socket.socket(socket.AF_UNIX) as squatter:
        with acting_as(NOBODY):
            squatter.bind(f"\0raymill/127.0.0.1/{named.server_port}")
            squatter.listen()
        assert raymill.Client(named.url, TOKEN, timeout=10).info() == {}
        run_command("volumes", "--url", named.url, RAYMILL_TOKEN=TOKEN)
        assert [squatter.accept()[0].recv(99) for _ in named.seen] == [b"", b""]


@as_root
def test_a_shortcut_serves_no_other_user(server):
    with socket.socket(socket.AF_UNIX) as stranger:
        with acting_as(NOBODY):
            stranger.connect(f"\0raymill/127.0.0.1/{server.url.rpartition(':')[2]}")
        stranger.sendall(b"GET /v1/info HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert stranger.recv(99) == b""


def test_tokens_and_limits_hold(tmp_path):
    (tmp_path / "tokens").write_text(f"lab {TOKEN}")
    flags = "--token-file", str(tmp_path / "tokens"), "--max-body", "400K", "--shared-memory", "2M"
    with local_server(*flags) as server:
        with pytest.raises(raymill.Unauthorized):
            raymill.Client(f"unix:{server.socket}", "").project(POINTS, camera=CAMERA)
        first, second = (raymill.Client(f"unix:{server.socket}", TOKEN) for _ in range(2))
        with pytest.raises(raymill.InvalidRequest, match="--max-body"):
            first.project(POINTS.astype(float)[:15000], camera=CAMERA)
        # The first has all the memory that there is, so the rest goes through the socket.
        results = [each.project(POINTS, camera=CAMERA).content for each in [first, second] * 2]
        assert len(set(results)) == 1 and blocks(server.process.pid) == 1


@pytest.mark.parametrize(
    "call",
    [
        lambda client: client.volume("ct").drr(labels=[[1], [2]], **view(3, 301)),
        lambda client: client.volume("ct").drr(dtype="uint16", **view(3)),
        lambda client: client.volume("ct").drr(pack="delta", **view(3)),
        lambda client: client.volume("ct").drr(format="npy", **view(3)),
        lambda client: client.volume("ct").drr(format="tiff", **view(3)),
        lambda client: client.submit.rig("rig").project(POINTS).result(),
        lambda client: client.rig("rig").project(POINTS, outputs="visible,depth,pixels,uv"),
        lambda client: client.rig("rig").project(POINTS.astype(">f8")[::-1]),
        lambda client: client.rig("rig").project(POINTS.tobytes(), layout="kitti"),
        lambda client: client.rig("rig").project(b"0.5 0.5 4\n" * 9000),
        lambda client: client.rig("rig").project([POINTS, POINTS[:9]], poses=[np.eye(4)] * 2),
        lambda client: client.birdseye(POINTS),
    ],
)
def test_answers_are_those_of_tcp(client, far, call):
    expected = call(far)
    for _ in range(3):
        result = call(client)
        assert result.content == expected.content and result.summary == expected.summary
        for name, values in expected.items():
            np.testing.assert_array_equal(result[name], values, strict=True)
            assert result[name].flags.aligned and result[name].flags.writeable


def test_matrices_as_bytes_are_the_same_numbers(client, far):
    turn = np.linalg.qr(np.eye(3) + tiny.noise(0, 3, 3).astype(float) / 9)[0] * [-1, -1, 1]
    pose = np.asfortranarray(np.block([turn, np.ones((3, 1)) / 7]))
    camera = {**CAMERA, "K": np.float32(CAMERA["K"]) ** 1.01, "camera_from_lidar": pose}
    client.info()
    rigs = [each.put_rig("m", camera=camera, replace=True).export() for each in (client, far)]
    assert rigs[0].content == rigs[1].content
    digits = np.eye(3).tobytes().hex()
    assert far.put_rig("m", camera={**CAMERA, "K": f"matrix:3:{digits}"}, replace=True)
    for wrong in (
        np.eye(3) * np.nan,
        f"matrix:3:{digits[:-1]}",
        f"matrix:3:{digits[:-1]}g",
        "matrix:",
    ):
        with pytest.raises(raymill.InvalidRequest, match="camera.K"):
            client.put_rig("m", camera={**CAMERA, "K": wrong}, replace=True)


def test_a_batch_of_matrices_is_its_list_of_views(client, far):
    client.put_volume(
        "batch", np.linspace(-1000, 900, 64).reshape(4, 4, 4), spacing=9, replace=True
    )
    K, poses = np.diag([9.0, 8, 1]), np.stack([np.eye(4)] * 3)
    poses[:, :3, 3] = [[0, 0, 90], [1 / 3, 2, 80], [-4, 1, 70]]
    batch = Batch({"sid": 200}, {"K": K[None], "camera_from_world": poses})
    listed = [{"sid": 200, "K": K.tolist(), "camera_from_world": x} for x in poses.tolist()]
    expected = far.volume("batch").drr(views=listed, width=4, height=4)
    for each in client, far:
        found = each.volume("batch").drr(views=batch, width=4, height=4)
        assert found.summary == expected.summary
        assert np.array_equal(found["image"], expected["image"])
    client.volume("batch").delete()


def test_long_parameters_beside_files_go_through_shared_memory(client, far):
    scans = [tiny.cloud(8)] * 800
    poses = np.column_stack([tiny.noise(1, 800, 3) / 7, np.tile([0.6, 0, 0, 0.8], (800, 1))])
    near, expected = (each.range_image(scans, poses=poses)["range"] for each in (client, far))
    assert expected.any() and np.array_equal(near, expected)


def test_a_file_goes_through_shared_memory(server, client, far, tmp_path):
    POINTS.tofile(tmp_path / "scan.bin")
    results = [each.rig("rig").project(tmp_path / "scan.bin").content for each in (far, client)]
    assert results[0] == results[1] and lent_bytes(server)


def is_shared(array):
    for line in Path("/proc/self/maps").read_text().splitlines():
        first, end = (int(address, 16) for address in line.split()[0].split("-"))
        if first <= array.ctypes.data < end:
            return "rw-s" in line and "memfd:raymill" in line


def test_images_are_written_into_one_block_again_and_again(server, client):
    params = {"labels": [[1], [2]], **view(0, 600)}
    assert not is_shared(client.volume("ct").drr(**params)["image"])
    addresses = set()
    for _ in range(3):
        result = client.volume("ct").drr(**params)
        assert is_shared(result["image"]) and is_shared(result["channels"])
        addresses.add(result["image"].ctypes.data)
        del result
    assert len(addresses) == 1 == blocks(server.process.pid)


def test_one_large_result_does_not_keep_its_memory(server, client, far, monkeypatch):
    drr, expected = client.volume("ct").drr, far.volume("ct").drr(**view(0))["image"]
    drr(**view(0, 1600))
    held = [drr(**view(0))["image"] for _ in range(4)]
    assert lent_bytes(server) == 16 << 20
    monkeypatch.setattr(raymill.loans, "_LONGEST_UNUSED_SECONDS", 0)
    held += [drr(**view(0))["image"] for _ in range(3)]
    assert lent_bytes(server) <= 4 << 20
    np.testing.assert_array_equal(held, [expected] * 7)


def test_results_outlive_later_calls_the_client_and_the_server(far):
    expected = [far.rig("rig").project(POINTS + shift / 20)["depth"] for shift in range(30)]
    before = descriptors(), blocks()
    with local_server() as server, raymill.Client(server.url) as client:
        rig = client.put_rig("rig", camera=CAMERA)
        held = [rig.project(POINTS + shift / 20)["depth"][1:] for shift in range(30)]
        assert blocks() > before[1] + 8 and blocks(server.process.pid) <= 11
        server.kill()
    np.testing.assert_array_equal(held, [image[1:] for image in expected])
    assert descriptors() <= before[0]
    del held
    assert blocks() <= before[1]


def test_calls_are_shared_again_after_many_results_are_kept(client):
    project = client.rig("rig").project
    held = [project(POINTS)["depth"] for _ in range(12)]
    eventually(lambda: is_shared(project(POINTS + 1)["depth"]))
    assert all(np.array_equal(image, held[0]) for image in held)


def test_a_pickled_client_has_its_own_connections_and_request_ids(client, name):
    expected = client.rig("rig").project(POINTS).content
    pickled = pickle.dumps(client)
    assert b"itertools" not in pickled  # Python 3.14 cannot pickle its counters
    ids = set()
    for _ in range(2):
        with pickle.loads(pickled) as copy:
            assert copy.rig("rig").project(POINTS).content == expected
            ids.add(copy.rig(name).put(camera=CAMERA).request_id)
    assert len(ids) == 2


ENDING = """
import gc, sys, numpy, raymill
from tests.integration.lending import POINTS
def used_client(age):
    client = raymill.Client(sys.argv[1])
    client.info()
    gc.collect(age)  # an older owner is finalised after its blocks
    client.held = [client.rig("rig").project(POINTS) for _ in range(3)]
    return client
for age in range(3):
    used_client(age)
    gc.collect()
numpy.late, sys.later, raymill.loans.last = map(used_client, range(3))
sys.modules_that_linger = raymill.memory, raymill.loans
"""


def test_a_client_that_is_never_closed_ends_quietly(server):
    environment = user_environment(PYTHONPATH=f"{ROOT}:{ROOT}/tools:{ROOT}/client/python")
    command = [sys.executable, "-c", ENDING, server.url]
    assert subprocess.run(command, env=environment, capture_output=True).stderr == b""


def test_threads_share_a_client(client, far):
    expected = [far.rig("rig").project(POINTS + shift / 20)["depth"] for shift in range(8)]
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(
            lambda i: client.rig("rig").project(POINTS + i % 8 / 20)["depth"], range(48)
        )
        np.testing.assert_array_equal(list(results), expected * 6)


FORKING = """
import os, sys, raymill
from tests.integration.lending import POINTS
project = raymill.Client(sys.argv[1]).rig("rig").project
for _ in range(2):
    mine, shared = (project(POINTS)["depth"] for _ in range(2))
expected = mine.copy()
parent_is_done = os.pipe()
if not os.fork():
    mine[:] = -1
    os.read(parent_is_done[0], 1)
    os._exit(not ((shared == expected).all() and (project(POINTS)["depth"] == expected).all()))
del shared
later = [project(POINTS + 1)["depth"] for _ in range(3)]
os.write(parent_is_done[1], b"x")
assert os.wait()[1] == 0 and (mine == expected).all()
assert all((image == project(POINTS + 1)["depth"]).all() for image in later)
"""


def test_after_a_fork_each_process_has_its_own_results(server):
    environment = user_environment(PYTHONPATH=f"{ROOT}:{ROOT}/tools:{ROOT}/client/python")
    subprocess.run([sys.executable, "-c", FORKING, server.url], env=environment, check=True)


def test_a_client_follows_a_restart():
    with local_server() as server, raymill.Client(f"unix:{server.socket}") as client:
        rig = client.put_rig("rig", camera=CAMERA)
        results = [rig.project(POINTS) for _ in range(2)]
        server.kill()
        server.start()
        results += [rig.project(POINTS) for _ in range(2)]
        assert len({result.content for result in results}) == 1 and is_shared(results[3]["depth"])


def test_calls_leak_nothing(server):
    assert_no_leak(server, calls=300)


@pytest.fixture(scope="module")
def c_program(tmp_path_factory):
    program = tmp_path_factory.mktemp("c") / "program"
    compile_against_library(Path(__file__).with_name("client_local.c"), program)

    @contextmanager
    def running(url, **settings):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        environment = user_environment(RAYMILL_URL=url, **settings)
        with subprocess.Popen([program], env=environment, **pipes) as process:

            def ask(*lines):
                process.stdin.write("".join(f"{line}\n" for line in lines))
                return [word for _ in lines for word in process.stdout.readline().split()]

            process.ask = ask
            yield process
        assert process.returncode == 0

    return running


@pytest.mark.parametrize("by_path", [False, True])
def test_the_c_library_shares_memory(server, c_program, by_path):
    lines = [f"{step} {shift % 10}" for step in ("call", "form", "hold") for shift in range(12)]
    with c_program(server.url, RAYMILL_LOCAL="0") as far:
        expected = far.ask(*lines, "held")
        assert len(expected) == 48 and not blocks(far.pid)
    with c_program(f"unix:{server.socket}" if by_path else server.url) as near:
        checksums = near.ask(*lines)
        assert blocks(server.process.pid) == 10
        assert checksums + near.ask("close", "held") == expected
        assert not blocks(near.pid)
    eventually(lambda: not lent_bytes(server))


@pytest.mark.parametrize("by_path", [False, True])
def test_the_c_library_survives_a_restart_and_a_fork(c_program, tmp_path, by_path):
    (tmp_path / "tokens").write_text(f"lab {TOKEN}")
    port = f"127.0.0.1:{free_ports(1)[0]}"
    with local_server("--token-file", str(tmp_path / "tokens"), "--listen", port) as server:
        url = f"unix:{server.socket}" if by_path else port
        raymill.Client(url, TOKEN).put_rig("rig", camera=CAMERA)
        with c_program(url, RAYMILL_TOKEN=TOKEN) as program:
            first, other, held = program.ask("call 1", "call 2", "hold 1")
            assert first == held != other and blocks(server.process.pid)
            assert program.ask("fork", "held", "call 2", "call 2") == [first, other, other]
            server.kill()
            server.start()
            assert program.ask("call 2", "call 2") == [other] * 2 and blocks(server.process.pid)
            assert program.communicate()[0].split() == [first]
