"""KITTI's scans through the node, against direct calls."""

import signal
import time

import numpy as np
from harness import ros_messages as sent
from harness.ros_peer import message, wait_until
from raymill.ros.headers import SECOND, stamp_of
from raymill.ros.node.context import CLOUD, IMAGE, INFO, TF
from raymill.ros.poses import matrix_of

from tests.ros.robot import START, Car, Status, await_line, pixels_of, start_node

PHOTOS = "camera/image:=camera/image/compressed"


def drive(data):
    folder = data / "lidar/kitti-drive"
    scans = [np.fromfile(path, np.float32).reshape(-1, 4) for path in sorted(folder.glob("*.bin"))]
    return list(zip(scans, sorted(folder.glob("*.jpg")), strict=True))


def warm_up(car, depths):
    """Until the node knows of its subscribers, and so does any work."""
    stamps = iter(range(START - 1000 * SECOND, START, SECOND // 10))

    def is_answered():
        car.send(next(stamps), car.kitti.scan[::100])
        time.sleep(0.2)
        return depths.so_far()

    wait_until(is_answered)


def answer_to(stamp, received):
    while stamp_of(found := received.next()) != stamp:
        assert stamp_of(found) < stamp
    return found


def test_depth_and_overlays_are_those_of_a_direct_call(server, client, peer, data):
    with start_node(server.url, PHOTOS, jobs="project", project__occlusion=True) as node:
        car = Car(peer, data)
        car.introduce()
        infos = peer.subscribe("/raymill/camera/camera_info", INFO)
        overlays = peer.subscribe("/raymill/camera/overlay", IMAGE)
        depths = peer.subscribe("/raymill/camera/depth", IMAGE)
        warm_up(car, depths)
        for number, (scan, photo) in enumerate([(car.kitti.scan, car.kitti.photo), *drive(data)]):
            stamp = START + number * SECOND // 10
            car.send_photo(sent.compressed(stamp, "camera_optical", photo))
            time.sleep(0.1 * (not number))  # the camera has been silent, so it is not waited for
            car.send_scan(sent.cloud(stamp, "lidar", scan))
            depth, overlay, info = (answer_to(stamp, each) for each in (depths, overlays, infos))
            direct = client.project(
                scan,
                photo=photo,
                camera=car.kitti.camera,
                camera_from_lidar=car.kitti.camera_from_lidar,
                occlusion=True,
                outputs=["depth", "overlay"],
            )
            assert np.count_nonzero(direct["depth"]) > 3000
            assert np.array_equal(np.isnan(pixels_of(depth)), direct["depth"] == 0)
            assert np.array_equal(np.nan_to_num(pixels_of(depth)), direct["depth"])
            assert np.array_equal(pixels_of(overlay), direct["overlay"])
            assert depth.header == info.header and depth.header.frame_id == "camera_optical"
            assert info.k.tolist() == np.ravel(car.kitti.camera["K"]).tolist()
        assert node.interrupt() == 0 and "ERROR" not in node.log and "Traceback" not in node.log


def test_a_missing_camera_info_and_a_missing_link_each_get_one_line(server, peer, data):
    with start_node(server.url, jobs="project") as node:
        car = Car(peer, data, None)
        peer.publisher("/left/camera_info", INFO, is_heard=False)
        depths = peer.subscribe("/raymill/camera/depth", IMAGE)

        def send():
            car.send(START, car.kitti.scan[::100])

        assert "no CameraInfo on /camera/camera_info" in await_line(node, "CameraInfo", send)
        car.introduce(link=False)
        line = await_line(node, "tf has no link", send)
        assert "camera_optical" in line and "lidar" in line and "/tf_static" in line
        assert not depths.so_far() and node.log.count("tf has no link") == 1
        car.introduce()
        warm_up(car, depths)


def test_a_camera_info_that_was_published_once_before_the_node_began_is_found(server, peer, data):
    info = sent.camera_info("camera_optical", sent.kitti(data).camera)
    peer.publisher("/camera/camera_info", INFO, is_heard=False, is_latched=True)(info)
    with start_node(server.url, jobs="project", reliable=False):
        car = Car(peer, data, None)
        car.introduce(info=False)
        warm_up(car, peer.subscribe("/raymill/camera/depth", IMAGE))


def test_a_silent_topic_is_named_with_those_that_could_serve(server, peer):
    peer.publisher("/ouster/points", CLOUD, is_heard=False)
    with start_node(server.url, jobs="heightmap") as node:
        assert "-r points:=TOPIC, such as /ouster/points" in await_line(node, "no message has come")


def test_a_stalled_server_gets_the_newest_scan_next(server, peer, data):
    """With sensor QoS, as by default. The server is stopped, so that no speed decides the test."""
    with start_node(server.url, jobs="project", reliable=False):
        car, status = Car(peer, data, None), Status(peer)
        (subscriber,) = peer.node.get_subscriptions_info_by_topic("/points")
        assert subscriber.qos_profile.reliability.name == "BEST_EFFORT"
        depths = peer.subscribe("/raymill/camera/depth", IMAGE)
        time.sleep(1)  # a best-effort subscriber may yet have to learn of the publishers
        car.introduce()
        warm_up(car, depths)
        before = status.counts("project")
        stamps = [START + number * SECOND // 10 for number in range(100)]
        server.process.send_signal(signal.SIGSTOP)
        try:
            for stamp in stamps:
                car.send(stamp, car.kitti.scan[::20])
                time.sleep(0.03)
            received = status.counts("project")["received"] - before["received"]
        finally:
            server.process.send_signal(signal.SIGCONT)
        answered = [stamp_of(depths.next())]
        while answered[-1] != stamps[-1]:
            answered.append(stamp_of(depths.next()))
        assert received > 50 and len([each for each in answered if each >= START]) <= 2
        assert status.counts("project")["dropped"] - before["dropped"] >= received - 2


def test_under_overload_the_rate_falls_and_the_last_scan_is_answered(server, peer, data):
    with start_node(server.url, jobs="project", dense=True, project__occlusion=True):
        car = Car(peer, data, None)
        car.introduce()
        depths = peer.subscribe("/raymill/camera/depth", IMAGE)
        warm_up(car, depths)
        scan, times = message(CLOUD, sent.cloud(START, "lidar", car.kitti.scan)), []
        for number in range(300):
            scan.header.stamp.nanosec = number
            times.append(time.perf_counter())
            car.send_scan(scan)
            time.sleep(0.002)
        ages, number = [], -1
        while number != 299:
            if (number := stamp_of(depths.next()) - START) >= 0:
                ages.append(1e3 * (depths.arrival - times[number]))
        print(
            f"\n300 scans in {times[-1] - times[0]:.1f} s gave {len(ages)} depth images, "
            f"{ages[0]:.0f} ms old at first, {max(ages):.0f} at most and {ages[-1]:.0f} at last"
        )
        assert len(ages) < 250


def test_the_heightmap_is_that_of_direct_calls(server, client, peer, data):
    grid = {"width": 300, "height": 200, "cell_size": 0.2, "z_min": -20, "z_max": 20, "dz": 0.05}
    given = {f"heightmap__{name}": value for name, value in grid.items()}
    direct = client.put_heightmap("direct", mode="robot", origin=[970, 520], replace=True, **grid)
    with start_node(server.url, jobs="heightmap", odom_frame="odom", heightmap_period=0, **given):
        send, tf = peer.publisher("/points", CLOUD), peer.publisher("/tf", TF)
        clouds = peer.subscribe("/raymill/heightmap", CLOUD)
        for number, (scan, _) in enumerate(drive(data)):
            stamp = START + number * SECOND // 10
            pose = matrix_of((1000 + 2 * number, 500, 1.7, 0, 0, 0, 1))
            send(sent.cloud(stamp, "lidar", scan))
            tf(sent.links(stamp, ("odom", "lidar", pose)))
            cloud = answer_to(stamp, clouds)
            if number == 4:  # over an eighth of the map from its middle
                direct.move(origin=[978, 520])
            direct.add(str(number), scan, world_from_sensor=pose, min_range=0.5)
    estimate = direct.estimate(outputs=["height", "traversability"])
    assert [field.name for field in cloud.fields] == ["x", "y", "z", "traversability"]
    x, y, z, drivable = np.frombuffer(cloud.data, np.float32).reshape(cloud.width, 4).T
    cells = ((520 - y) // 0.2).astype(int), ((x - 978) // 0.2).astype(int)
    assert (
        cloud.header.frame_id == "odom" and len(z) == np.isfinite(estimate["height"]).sum() > 1000
    )
    assert np.array_equal(z, estimate["height"][cells])
    assert np.array_equal(drivable, estimate["traversability"][cells], equal_nan=True)
    assert [each["name"] for each in client.each("heightmaps")] == ["direct"]
