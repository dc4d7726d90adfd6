"""Where jobs and data go on a host with two devices."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import Server

from tests.integration import tiny
from tests.integration.calls import Client, call, eventually

SIZE = {"width": 256, "height": 256}
VIEW = tiny.drr("ct", side=256)
# One thread each, so that a slice is three of those views on any host.
TWO_DEVICES = {"POCL_DEVICES": "pthread pthread", "POCL_MAX_PTHREAD_COUNT": "1"}


@pytest.fixture
def client():
    with Server("--device", "cpu", env=TWO_DEVICES) as server:
        client = Client(server)
        client(tiny.volume("ct", side=64)).ok()
        yield client


def per_device(client, metric):
    lines = client.get("/metrics").body.decode().splitlines()
    return [int(line.split()[1]) for line in lines if line.startswith(f"raymill_{metric}{{")]


def orbit(count):
    return call("POST", VIEW.path, {**SIZE, "orbit": {"count": count}})


def crowd_in(client):
    """Asks for single views, six at a time, until the second device has rendered some."""
    wanted = tiny.bits(client(VIEW))
    crowd = [Client(client.server) for _ in range(6)]

    def both_have_rendered():
        assert all(pool.map(lambda each: tiny.bits(each(VIEW)) == wanted, crowd))
        return per_device(client, "device_turns_total")[1] >= 3

    with ThreadPoolExecutor(len(crowd)) as pool:
        eventually(both_have_rendered)


def test_a_volume_is_copied_only_when_it_is_in_demand(client):
    for _ in range(4):
        client(VIEW).ok()
    assert per_device(client, "device_resources") == [1, 0]
    crowd_in(client)
    assert per_device(client, "device_resources") == [1, 1]
    client(tiny.VOLUMES.delete("ct")).ok()
    assert per_device(client, "device_resources") == [0, 0]


def test_a_batch_is_spread_over_devices(client):
    chosen = [0, 17, 39]
    views = [{**SIZE, "views": [{"carm": {"primary": 9 * i}}]} for i in chosen]
    alone = [client(call("POST", VIEW.path, view)).arrays["image"][0] for view in views]
    assert per_device(client, "device_resources") == [1, 0]
    np.testing.assert_array_equal(client(orbit(40)).arrays["image"][chosen], alone)
    assert per_device(client, "device_resources") == [1, 1]


def test_a_batch_does_without_a_device_that_has_no_room_to_work(client):
    ballast = tiny.scene("ballast", durable=False)  # which cannot be evicted
    client(ballast).ok()
    budget = client.gauge("device_memory_bytes") + 65536
    wanted = tiny.bits(client(orbit(6)))
    client.server.stop()
    client.server.flags.append(f"--device-memory={budget:.0f}")
    client.server.start()
    crowd_in(client)
    client(ballast).ok()
    assert per_device(client, "device_resources") == [2, 1]
    assert tiny.bits(client(orbit(6))) == wanted
