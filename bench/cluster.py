"""What the cluster adds to each job: PYTHONPATH=.:tools python3 -m bench.cluster

The same requests go in turn to one server with the embedded store and through HAProxy to a cluster,
and their answers must be equal. A request's overhead is its time at the client less the server's
own decode, run and encode, so it does not depend on the device.
"""

import json
import os
import re
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from http.client import HTTPConnection as Connection
from pathlib import Path
from urllib.parse import quote, urlsplit

import numpy as np
from harness import Curl, Server, npy_bytes

from deploy.cluster import Cluster, Member

CAMERA = {"width": 640, "height": 480, "K": [[525, 0, 319.5], [0, 525, 239.5], [0, 0, 1]]}
RIG = {"camera": {**CAMERA, "camera_from_lidar": np.eye(4).tolist()}}
SCENE = {"camera": CAMERA, "voxel_size": 0.04}
RANDOM = np.random.default_rng(0)


@dataclass
class Row:
    name: str
    method: str
    path: str  # {} is the request's number
    body: Callable[[int], bytes]
    count: int = 100
    headers: dict[str, str] = field(default_factory=dict)


def depth_frame(index: int) -> bytes:
    """A bumpy wall with a millimetre or two of noise."""
    v, u = np.mgrid[:480, :640]
    wall = 1500 + 150 * np.sin((u + index) / 50) * np.cos(v / 40)
    return npy_bytes((wall + RANDOM.normal(0, 1.5, wall.shape)).astype(np.uint16))


def heights(_: int) -> bytes:
    return npy_bytes(RANDOM.uniform(1, 15, (512, 512)).astype(np.float32))


def volume(_: int, shape: tuple[int, ...] = (133, 512, 512)) -> bytes:
    return npy_bytes(RANDOM.integers(-100, 100, shape, dtype=np.int16))


def rows() -> list[Row]:
    view = {"width": 512, "height": 512, "views": [{"carm": {}}], "format": "safetensors"}
    views = json.dumps(view).encode()
    scan = npy_bytes(RANDOM.uniform(-20, 20, (120_000, 4)).astype(np.float32))
    project = "/v1/lidar/project?camera=" + quote(json.dumps(RIG["camera"]))
    drr, key = "/v1/volumes/ct/drr", {"Idempotency-Key": "key-{}"}
    upload = "/v1/volumes/big{}?spacing=1,1,1&origin=0,0,0"
    return [
        Row("lidar, 120,000 points", "POST", project, lambda _: scan),
        Row("the same, by a rig", "POST", "/v1/rigs/rig/project", lambda _: scan),
        Row("DRR, 512²", "POST", drr, lambda _: views),
        Row("the same, with an idempotency key", "POST", drr, lambda _: views, headers=key),
        Row("depth frame, 640 x 480", "POST", "/v1/scenes/scene/frames", depth_frame),
        Row("observation, 512²", "PUT", "/v1/heightmaps/map/observations/o{}", heights, 30),
        Row("CT upload, 70 MB", "PUT", upload, volume, 3),
    ]


def prepare(curl: Curl, ct: bytes) -> Connection:
    curl.put("/v1/rigs/rig", RIG).ok()
    curl.put("/v1/volumes/ct", {"spacing": [20] * 3, "origin": [-150] * 3}, body=ct).ok()
    curl.put("/v1/scenes/scene", SCENE).ok()
    grid = {"width": 512, "height": 512, "origin": [0, 512], "cell_size": 1}
    curl.put("/v1/heightmaps/map", {**grid, "z_min": 0, "z_max": 16}).ok()
    return Connection(urlsplit(curl.url).netloc)


def send(connection: Connection, row: Row, index: int, body: bytes) -> tuple[float, float, bytes]:
    """Milliseconds of the job's own work and of overhead, and the answer."""
    headers = {name: value.format(index) for name, value in row.headers.items()}
    started = time.perf_counter()
    connection.request(row.method, row.path.format(index), body, headers)
    reply = connection.getresponse()
    answer = reply.read()
    total = 1e3 * (time.perf_counter() - started)
    if reply.status >= 300:
        raise RuntimeError(f"{row.name}: {answer[:500]!r}")
    phases = re.findall(r"(?:decode|run|encode);dur=([\d.]+)", reply.headers["Server-Timing"])
    own = sum(map(float, phases))
    return own, total - own, answer


def cpu_ms(members: Iterable[Member]) -> float:
    stats = (Path(f"/proc/{member.process.pid}/stat").read_text().split() for member in members)
    return 1e3 * sum(int(stat[13]) + int(stat[14]) for stat in stats) / os.sysconf("SC_CLK_TCK")


def measure(row: Row, cluster: Cluster, connections: list[Connection]) -> str:
    groups = cluster.nats, [cluster.haproxy]
    bodies = [row.body(index) for index in range(row.count)]
    before, times = [cpu_ms(group) for group in groups], []
    for index, body in enumerate(bodies):
        own, alone, expected = send(connections[0], row, index, body)
        _, clustered, answer = send(connections[1], row, index, body)
        if answer != expected:
            raise RuntimeError(f"{row.name}: the answers differ")
        times.append((own, alone, clustered))
    used = (np.array([cpu_ms(group) for group in groups]) - before) / row.count
    figures = [*np.median(times, axis=0), *used]
    return f"| {row.name} | " + " | ".join(f"{figure:.1f}" for figure in figures) + " |"


def frames_a_second(cluster: Cluster, scenes: int = 12, seconds: float = 3) -> float:
    """With a client for each scene, all sending as fast as they are answered."""
    frames = [depth_frame(index) for index in range(4)]
    for scene in range(scenes):
        cluster.curl.put(f"/v1/scenes/s{scene}", SCENE).ok()
    started = time.perf_counter()

    def stream(scene: int) -> int:
        connection, sent = Connection(urlsplit(cluster.url).netloc), 0
        row = Row("frames", "POST", f"/v1/scenes/s{scene}/frames", depth_frame)
        while time.perf_counter() - started < seconds:
            send(connection, row, sent, frames[sent % len(frames)])
            sent += 1
        return sent

    with ThreadPoolExecutor(scenes) as pool:
        return sum(pool.map(stream, range(scenes))) / (time.perf_counter() - started)


def main() -> None:
    with Server() as alone, Cluster("--no-warm") as cluster:
        ct = volume(0, (16, 16, 16))
        connections = [prepare(alone.curl, ct), prepare(cluster.curl, ct)]
        print("| job, ms | own work | overhead alone | in the cluster | NATS CPU | HAProxy CPU |")
        print("|---|---|---|---|---|---|")
        for row in rows():
            print(measure(row, cluster, connections), flush=True)
        print(f"\n12 scenes at once took {frames_a_second(cluster):.0f} frames a second in all.")


if __name__ == "__main__":
    main()
