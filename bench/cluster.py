"""What the cluster adds to each job: PYTHONPATH=.:tools python3 -m bench.cluster

The same requests go in turn to one server with the embedded store and through HAProxy to a cluster,
and their answers must be equal. A request's overhead is its time at the client less the server's
own decode, run and encode, so it does not depend on the device.
"""

import http.client
import json
import re
import statistics
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, urlsplit

import numpy as np
from harness import Curl, Server, npy_bytes

from deploy.cluster import Cluster, Member

CAMERA = {"width": 640, "height": 480, "K": [[525, 0, 319.5], [0, 525, 239.5], [0, 0, 1]]}
RIG = {"camera": {**CAMERA, "camera_from_lidar": np.eye(4).tolist()}}
RANDOM = np.random.default_rng(0)


@dataclass
class Row:
    name: str
    method: str
    path: str  # {} is the request's number
    body: Callable[[int], bytes]
    count: int = 60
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


def prepare(curl: Curl, ct: bytes) -> http.client.HTTPConnection:
    curl.put("/v1/rigs/rig", RIG).ok()
    curl.put("/v1/volumes/ct", {"spacing": [20] * 3, "origin": [-150] * 3}, body=ct).ok()
    curl.put("/v1/scenes/scene", {"camera": CAMERA, "voxel_size": 0.04}).ok()
    grid = {"width": 512, "height": 512, "origin": [0, 512], "cell_size": 1}
    curl.put("/v1/heightmaps/map", {**grid, "z_min": 0, "z_max": 16}).ok()
    return http.client.HTTPConnection(urlsplit(curl.url).netloc)


def overhead_ms(
    connection: http.client.HTTPConnection, row: Row, index: int, body: bytes
) -> tuple[float, bytes]:
    headers = {name: value.format(index) for name, value in row.headers.items()}
    started = time.perf_counter()
    connection.request(row.method, row.path.format(index), body, headers)
    reply = connection.getresponse()
    answer = reply.read()
    total = 1e3 * (time.perf_counter() - started)
    if reply.status >= 300:
        raise RuntimeError(f"{row.name}: {answer[:500]!r}")
    own = re.findall(r"(?:decode|run|encode);dur=([\d.]+)", reply.headers["Server-Timing"])
    return total - sum(map(float, own)), answer


def cpu_ms(members: Iterable[Member]) -> float:
    threads = (t for m in members for t in Path(f"/proc/{m.process.pid}/task").iterdir())
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e6


def measure(row: Row, cluster: Cluster, connections: list[http.client.HTTPConnection]) -> str:
    overheads: list[list[float]] = [[], []]
    groups, used = (cluster.nats, [cluster.haproxy]), np.zeros(2)
    for index in range(row.count):
        body = row.body(index)
        alone, expected = overhead_ms(connections[0], row, index, body)
        used -= [cpu_ms(group) for group in groups]
        clustered, answer = overhead_ms(connections[1], row, index, body)
        time.sleep(0.01)  # the third replica finishes after the answer
        used += [cpu_ms(group) for group in groups]
        if answer != expected:
            raise RuntimeError(f"{row.name}: the answers differ")
        overheads[0].append(alone)
        overheads[1].append(clustered)
    figures = [*map(statistics.median, overheads), *(used / row.count)]
    return f"| {row.name} | " + " | ".join(f"{figure:.1f}" for figure in figures) + " |"


def main() -> None:
    with Server() as alone, Cluster("--no-warm") as cluster:
        ct = volume(0, (16, 16, 16))
        connections = [prepare(alone.curl, ct), prepare(cluster.curl, ct)]
        print("| job | alone, ms | cluster, ms | NATS CPU, ms | HAProxy CPU, ms |")
        print("|---|---|---|---|---|")
        for row in rows():
            print(measure(row, cluster, connections), flush=True)


if __name__ == "__main__":
    main()
