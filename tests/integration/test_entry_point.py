"""The image's entry point and health check, run outside an image."""

import os
import subprocess

import pytest
from harness import BIN, ROOT

from deploy.cluster import Member, free_ports


@pytest.fixture
def start(tmp_path):
    started = []

    def start(*flags, **variables):
        for earlier in started:
            earlier.stop()
        (port,) = free_ports(1)
        env = {"PATH": f"{BIN}:{os.environ['PATH']}", "RAYMILL_LISTEN": f"127.0.0.1:{port}"}
        env |= {"RAYMILL_DATA": str(tmp_path / "data"), "RAYMILL_TOKEN": "", **variables}
        command = [str(ROOT / "deploy/raymill-start"), "--no-warm", *flags]
        server = Member(tmp_path / f"{port}.log", port, command, env)
        server.start()
        started[:] = [server]
        server.wait_until_ready()
        subprocess.run(ROOT / "deploy/raymill-health", env=env, check=True)
        return server

    yield start
    for server in started:
        server.kill()


def status(server, token=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return server.curl.get("/v1/info", headers=headers).status


def test_the_first_start_makes_a_token_and_later_ones_keep_it(start):
    first = start()
    token = first.log.read_text().split("shown only now: ")[1].split()[0]
    assert (status(first), status(first, token)) == (401, 200)
    second = start()
    assert status(second, token) == 200 and token not in second.log.read_text()
    own = "a-token-of-my-own-choosing"
    third = start(RAYMILL_TOKEN=own)
    assert (status(third, token), status(third, own)) == (401, 200)
    assert own not in third.log.read_text()


@pytest.mark.parametrize(
    "flags, variable, wanted",
    [
        (["--no-auth"], "", 200),
        (["--no-auth=true"], "", 200),
        ([], "1", 200),
        ([], "False", 401),
        (["--no-auth=0"], "yes", 401),
    ],
)
def test_only_a_true_no_auth_leaves_it_open(start, flags, variable, wanted):
    assert status(start(*flags, RAYMILL_NO_AUTH=variable)) == wanted
