"""Run these with `make test-ros`, which gives them rclpy and a network with only loopback."""

import pytest
import raymill
from harness import Server
from harness.ros_peer import Peer


@pytest.fixture(scope="session")
def server():
    with Server("--device-memory", "2G") as running:
        yield running


@pytest.fixture(scope="session")
def client(server):
    with raymill.Client(server.url) as direct:
        yield direct


@pytest.fixture
def peer():
    with Peer() as running:
        yield running
