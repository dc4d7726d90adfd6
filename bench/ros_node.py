"""The latency that `raymill-ros node` adds to a direct call. Run it with `make bench-ros`.

Each frame makes three trips, in turn: to the server from the Python client; through the node; and
through a relay, which is a bare rclpy node that answers at once with a message of the same size. A
trip through ROS runs from `publish` until this process has the answer as a message object. The
results of the first two must be equal."""

import argparse
import contextlib
import multiprocessing
import os
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from harness import DATA, Server
from harness import ros_messages as sent
from harness.ros_peer import NodeProcess, Peer, Received, message
from raymill import Client
from raymill.ros.headers import SECOND
from raymill.ros.messages import pose_of
from raymill.ros.node.context import CLOUD, IMAGE, INFO, TF
from raymill.ros.node.graph import message_type
from raymill.ros.node.ports import Fields
from raymill.ros.poses import OPTICAL_FROM_BODY, inverse

WARM_UP = 5  # frames
REST = 0.05  # seconds before each trip, as between a sensor's frames
# Fast DDS as it comes, and as docs/ros-node.md advises for messages of megabytes.
TRANSPORTS = "DEFAULT", "LARGE_DATA?max_msg_size=4MB&sockets_size=16MB"
Times = Iterator[tuple[float, float, float]]  # each frame's seconds: direct, node and relay
Trip = Callable[[Any], tuple[Any, float]]


def node_for(client: Client, job: str) -> NodeProcess:
    given = f"url:={client.url}", f"jobs:={job}", "reliable:=true"
    return NodeProcess(*(word for each in given for word in ("-p", each)))


def timed(call: Callable[..., Any], *inputs: Any, **params: Any) -> tuple[Any, float]:
    time.sleep(REST)
    start = time.perf_counter()
    return call(*inputs, **params), time.perf_counter() - start


def trip(send: Callable[[Any], None], answers: Received) -> Trip:
    def run(sending: Any) -> tuple[Any, float]:
        time.sleep(REST)
        start = time.perf_counter()
        send(sending)
        return answers.next(), answers.arrival - start

    return run


def run_relay(kind: str, answer_kind: str, fields: Fields) -> None:
    with Peer() as peer:
        send, answer = peer.publisher("/out", answer_kind, False), message(answer_kind, fields)
        peer.node.create_subscription(message_type(kind), "/in", lambda _: send(answer), 5)
        time.sleep(1e6)


@contextlib.contextmanager
def relay(peer: Peer, kind: str, answer_kind: str, answer: Fields) -> Iterator[Trip]:
    spawn = multiprocessing.get_context("spawn")
    process = spawn.Process(target=run_relay, args=(kind, answer_kind, answer))
    process.start()
    try:
        yield trip(peer.publisher("/in", kind), peer.subscribe("/out", answer_kind))
    finally:
        process.kill()


def projection(client: Client, frames: int, output: str) -> Times:
    """The photo is published ahead of its scan, and its trip is not timed."""
    kitti = sent.kitti(DATA)
    photo = sent.pixels(kitti.photo) if output == "overlay" else None
    camera = kitti.camera | {"camera_from_lidar": kitti.camera_from_lidar}
    params: dict[str, Any] = {"photo": photo, "camera": camera, "outputs": output}
    answer = sent.image(0, "optical", client.project(kitti.scan, **params)[output])
    with Peer() as peer, node_for(client, "project"), relay(peer, CLOUD, IMAGE, answer) as bare:
        peer.publisher("/camera/camera_info", INFO)(sent.camera_info("optical", kitti.camera))
        mount = "lidar", "optical", inverse(kitti.camera_from_lidar)
        peer.publisher("/tf_static", TF)(sent.links(0, mount))
        photos, answers = peer.publisher("/camera/image", IMAGE), f"/raymill/camera/{output}"
        through_node = trip(peer.publisher("/points", CLOUD), peer.subscribe(answers, IMAGE))
        time.sleep(2)
        for stamp in range(SECOND, (frames + 1) * SECOND, SECOND):
            direct, own = timed(client.project, kitti.scan, **params)
            if photo is not None:
                photos(sent.image(stamp, "optical", photo))
                time.sleep(REST if stamp > SECOND else 1)
            scan = message(CLOUD, sent.cloud(stamp, "lidar", kitti.scan))
            image, node = through_node(scan)
            pixels = np.nan_to_num(np.frombuffer(image.data, direct[output].dtype))
            np.testing.assert_array_equal(pixels, direct[output].ravel())
            yield own, node, bare(scan)[1]


def tracking(client: Client, frames: int) -> Times:
    first, *files = sent.tum_files(DATA / "depth/tum_fr1_xyz", "depth.txt")[: frames + 1]
    camera = {"width": 640, "height": 480, "K": [517.3, 0, 318.6, 0, 516.5, 255.3, 0, 0, 1]}
    scene = client.put_scene("direct", camera=camera, voxel_size=0.05, replace=True)
    answer = sent.links(0, ("map", "optical", np.eye(4)))
    with Peer() as peer, node_for(client, "fuse"), relay(peer, IMAGE, TF, answer) as bare:
        peer.publisher("/depth/camera_info", INFO)(sent.camera_info("optical", camera))
        send = peer.publisher("/depth/image", IMAGE)
        through_node = trip(send, peer.subscribe("/tf", TF))
        for stamp, file in first, *files:
            depth, seconds = (sent.pixels(file) // 5).astype(np.uint16), stamp / SECOND  # in mm
            image = message(IMAGE, sent.image(stamp, "optical", depth))
            if file == first[1]:
                level = inverse(OPTICAL_FROM_BODY)
                scene.add_frames(depth, timestamps=seconds, world_from_camera=level, track=True)
                send(image)
                time.sleep(3)
                continue
            direct, own = timed(scene.add_frames, depth, timestamps=seconds)
            links, node = through_node(image)
            expected = direct.summary["frames"][0]["world_from_camera"]
            np.testing.assert_allclose(pose_of(links.transforms[0]).matrix, expected, atol=1e-6)
            yield own, node, bare(image)[1]


def print_table(client: Client, frames: int) -> None:
    print("| | direct call | through the node | added | added, 95th percentile | bare relay |")
    print("|---|---:|---:|---:|---:|---:|")
    for title, times in (
        ("scan to depth image", projection(client, frames, "depth")),
        ("scan to overlay", projection(client, frames, "overlay")),
        ("depth image to tf", tracking(client, frames)),
    ):
        direct, node, bare = 1e3 * np.array(list(times))[WARM_UP:].T
        added = np.percentile(node - direct, [50, 95])
        cells = np.median(direct), np.median(node), *added, np.median(bare)
        print(f"| {title} | {' | '.join(f'{cell:.1f}' for cell in cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("bench-ros", description=__doc__)
    parser.add_argument("--frames", type=int, default=50, help="of each row; tracking has 114")
    frames = parser.parse_args().frames + WARM_UP
    with Server() as server, Client(server.url, progress=False) as client:
        print(f"On {client.info()['devices'][0]['name']}, medians in milliseconds.")
        for transport in TRANSPORTS:
            os.environ["FASTDDS_BUILTIN_TRANSPORTS"] = transport
            print(f"\nFASTDDS_BUILTIN_TRANSPORTS={transport}\n")
            print_table(client, frames)
        print(f"\nThe load average at the end was {os.getloadavg()[0]:.1f}.")


if __name__ == "__main__":
    main()
