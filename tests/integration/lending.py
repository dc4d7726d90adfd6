"""For the tests of the local path: its protocol spoken by hand, and jobs large enough for it."""

import collections
import fcntl
import mmap
import os
import socket
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import raymill
from harness import Server

from tests.integration import tiny
from tests.integration.calls import Call, Client, eventually, read_reply

MIB = 1 << 20
CAMERA = {
    "width": 320,
    "height": 240,
    "K": [[280, 0, 159.5], [0, 280, 119.5], [0, 0, 1]],
    "camera_from_lidar": tiny.shifted(0),
}
POINTS = tiny.cloud(20_000)


@contextmanager
def local_server(*flags, **settings):
    """It has a `socket`, beside its `url`."""
    with TemporaryDirectory() as folder:
        with Server("--listen", f"unix:{folder}/socket", *flags, **settings) as server:
            server.socket = f"{folder}/socket"
            yield server


def put_volume(client, name="ct"):
    voxels = (2000 * tiny.noise(0, 8, 8, 8) - 1000).astype(np.int16)
    return client.put_volume(name, voxels, (voxels // 700 % 3).astype(np.uint8), spacing=[30] * 3)


def view(angle, side=300):
    return {"width": side, "height": side, "views": [{"carm": {"primary": angle}}]}


def lent_bytes(server):
    return Client(server).gauge("shared_memory_bytes")


def descriptors(pid="self"):
    return len(os.listdir(f"/proc/{pid}/fd"))


def blocks(pid="self"):
    """How many of the clients' blocks that process has mapped."""
    return Path(f"/proc/{pid}/maps").read_text().count("/memfd:raymill")


def sealed_memory(size, seals=fcntl.F_SEAL_SHRINK):
    descriptor = os.memfd_create("test", os.MFD_ALLOW_SEALING)
    os.ftruncate(descriptor, size)
    fcntl.fcntl(descriptor, fcntl.F_ADD_SEALS, seals)
    return descriptor


class Lender:
    """One connection. Calling it sends a Call, with these further headers."""

    def __init__(self, server, token=None):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(server.socket)
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}
        self.descriptors = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()
        for descriptor in self.descriptors:
            os.close(descriptor)

    def send(self, request, splices=None, answer=None):
        headers = {"Raymill-Splices": splices, "Raymill-Answer-Memory": answer, **self.headers}
        self.socket.sendall(request.with_headers(headers).head() + request.body)

    def __call__(self, request, splices=None, answer=None):
        self.send(request, splices, answer)
        return read_reply(self.socket)

    def offer(self, number, size, *descriptors):
        self.send(Call("PUT", f"/v1/memory/{number}?size={size}"))
        interim = b"HTTP/1.1 100 Continue\r\n\r\n"
        if self.socket.recv(len(interim), socket.MSG_PEEK | socket.MSG_WAITALL) == interim:
            self.socket.recv(len(interim))
            socket.send_fds(self.socket, [b"\0"], descriptors)
        return read_reply(self.socket)

    def lend(self, number, size=MIB):
        self.descriptors.append(sealed_memory(size))
        assert self.offer(number, size, self.descriptors[-1]).status == 204
        return mmap.mmap(self.descriptors[-1], size)


def whole_body(reply, memory):
    body, taken = b"", 0
    for splice in filter(None, reply.headers.get("raymill-splices", "").split(",")):
        position, _, offset, length = map(int, splice.split(":"))
        body += reply.body[taken:position] + memory[offset : offset + length]
        taken = position
    return body + reply.body[taken:]


def assert_no_leak(server, calls):
    """On a server that has the rig "rig". Results are held for a while, and clients replaced.
    Gives the growth of the server's and this process's resident bytes."""

    def run(count):
        for _ in range(0, count, 100):
            with raymill.Client(server.url) as client:
                held = collections.deque(maxlen=3)
                for _ in range(100):
                    held.append(client.rig("rig").project(POINTS, outputs="depth,pixels"))
                assert blocks(server.process.pid)

    def measure():
        eventually(lambda: not lent_bytes(server))
        pids = server.process.pid, "self"
        pages = [int(Path(f"/proc/{pid}/statm").read_text().split()[1]) for pid in pids]
        return np.array(pages) * mmap.PAGESIZE, [(descriptors(pid), blocks(pid)) for pid in pids]

    run(calls // 10)
    resident, counts = measure()
    run(calls)
    eventually(lambda: np.all(np.less_equal(measure()[1], counts)))
    return measure()[0] - resident
