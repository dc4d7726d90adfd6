"""TUM's fr1_rpy through the node, against direct calls and the true path."""

import socket
import time

import numpy as np
import pytest
import raymill
from harness import Server
from harness.ros_peer import wait_until
from raymill.ros.headers import SECOND, stamp_of
from raymill.ros.node.context import TF
from raymill.ros.poses import matrix_of

from tests.ros.robot import GRID, Kinect, Status, Viewer, await_line, start_node

BAND = {"min_height": 0.3, "max_height": 1.2}


def start_tracking(url, **parameters):
    parameters["max_wait"] = 5  # DDS may take seconds to send a lost transform again
    parameters |= {f"costmap__{name}": height for name, height in BAND.items()}
    return start_node(url, Kinect.REMAPPING, jobs="fuse", odom_frame="odom", **parameters)


def begin(kinect, status, index=0):
    """The frame that starts a scene gets no transform."""
    done = status.counts("fuse")["done"]
    kinect.send(index)
    wait_until(lambda: status.counts("fuse")["done"] > done)


def play(kinect, tf, indices):
    return np.array([kinect.send(index) or kinect.map_from_camera(tf, index) for index in indices])


def test_pose_mesh_and_cost_map_are_those_of_direct_calls(server, client, peer, data):
    with start_tracking(server.url, scene_name="kept", mesh_period=0.3) as node:
        kinect, status = Kinect(peer, data / "depth/tum_fr1_rpy"), Status(peer)
        tf, early = peer.subscribe("/tf", TF), Viewer(peer)
        grids = {
            name: peer.subscribe(f"/raymill/{name}", GRID) for name in ("costmap", "occupancy")
        }
        begin(kinect, status)
        poses = play(kinect, tf, range(1, 120))

        direct = client.put_scene("direct", camera=kinect.camera, voxel_size=0.05, replace=True)
        for index in range(120):
            first = {} if index else {"world_from_camera": kinect.truth[0], "track": True}
            stamp, photo = kinect.stamp(index) / SECOND, kinect.photos[index]
            added = direct.add_frames(kinect.depth(index), photo, timestamps=stamp, **first)
            if index:
                expected = added.summary["frames"][0]["world_from_camera"]
                assert np.allclose(poses[index - 1], expected, atol=1e-4)
        # The odometry has slid by 0.4 m, and the published link takes that out.
        errors = np.linalg.norm((poses - kinect.truth[1:])[:, :3, 3], axis=1)
        print(f"\nmap to camera, through tf: {1000 * errors.max():.0f} mm from the truth at most")
        assert errors.max() < 0.1

        kept = client.scene("kept")
        assert len(kept.mesh()["triangles"]) == pytest.approx(len(direct.mesh()["triangles"]), 0.01)
        early.await_mesh(kept.mesh())
        assert any(sent < shown * 0.8 for sent, shown in early.patches)
        costmap = kept.costmap(up="z", **BAND)
        for topic, output in ("costmap", "cost"), ("occupancy", "occupancy"):
            while stamp_of(grid := grids[topic].next()) != kinect.stamp(119):
                pass
            cells = np.reshape(grid.data, (grid.info.height, grid.info.width))
            assert np.array_equal(cells, costmap[output]) and {-1, 100} < set(grid.data)
            corner = grid.info.origin.position
            assert [corner.x, corner.y, corner.z] == [*costmap.summary["origin"], 0]

        # A late subscriber gets all of it, with no new frame; so does one that replaces another.
        late = Viewer(peer)
        late.await_mesh(kept.mesh())
        peer.node.destroy_subscription(late.received.subscription)
        Viewer(peer).await_mesh(kept.mesh())

        # Past poses are corrected, as at a loop closure.
        early.update()
        wholes = early.wholes
        kept.replace_poses(world_from_camera=matrix_of((1, 0, 0, 0, 0, 0, 1)) @ kinect.truth[0])
        kinect.send(119, np.zeros_like(kinect.depth(0)))
        assert "no pose is published" in await_line(node, "tracking is lost")
        early.await_mesh(kept.mesh())
        assert early.wholes > wholes
        assert not [each for each in tf.so_far() if each.transforms[0].header.frame_id == "map"]
        assert node.interrupt() == 0 and "Traceback" not in node.log
    assert kept.describe().summary["frames"] == 121


@pytest.mark.parametrize("data_survives", [True, False])
def test_the_node_outlives_its_server(peer, data, data_survives):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    server = Server("--listen", address)
    with start_tracking(address, mesh_period=0.2, scene__durable=data_survives) as node:
        kinect, status = Kinect(peer, data / "depth/tum_fr1_rpy"), Status(peer)
        tf, viewer = peer.subscribe("/tf", TF), Viewer(peer)
        kinect.send(0)
        await_line(node, "the server cannot be used")
        with server, raymill.Client(address) as client:
            begin(kinect, status)
            play(kinect, tf, range(1, 20))
            server.kill()
            failed = status.counts("fuse")["failed"]
            kinect.send(20)
            wait_until(lambda: status.counts("fuse")["failed"] > failed)
            server.start()
            begin(kinect, status, 21)
            poses = play(kinect, tf, range(22, 40))

            assert np.linalg.norm((poses - kinect.truth[22:40])[:, :3, 3], axis=1).max() < 0.08
            (scene,) = client.each("scenes")
            scene = client.scene(scene["name"])
            assert scene.describe().summary["frames"] == (39 if data_survives else 19)
            viewer.await_mesh(scene.mesh())
            assert "answers again" in node.log
            assert ("an empty one begins" in node.log) != data_survives
            assert node.interrupt() == 0 and not list(client.each("scenes"))


def test_at_the_cameras_own_rate_the_node_keeps_up_or_drops(server, peer, data):
    with start_tracking(server.url, reliable=False):
        kinect, status = Kinect(peer, data / "depth/tum_fr1_rpy"), Status(peer)
        poses = peer.subscribe("/raymill/pose", "geometry_msgs/PoseStamped")
        begin(kinect, status)
        start = time.monotonic()
        for index in range(1, 120):
            due = start + (kinect.stamp(index) - kinect.stamp(1)) / SECOND
            time.sleep(max(due - time.monotonic(), 0))
            kinect.send(index)

        def is_idle():
            counts = status.counts("fuse")
            return counts["received"] == counts["done"] + counts["dropped"] + counts["failed"]

        wait_until(is_idle)
        truth = {kinect.stamp(index): pose[:3, 3] for index, pose in enumerate(kinect.truth)}
        found = {stamp_of(each): each.pose.position for each in poses.so_far()}
        errors = [np.linalg.norm(truth[at] - (p.x, p.y, p.z)) for at, p in found.items()]
        print(f"\n{status.counts('fuse')}; {len(found)} poses, within {1000 * max(errors):.0f} mm")
        assert max(errors) < 0.15
