"""The node as a ROS program: its parameters, its names, its clock and its end."""

import signal
import time

import pytest
from harness.ros_peer import NodeProcess, wait_until
from raymill.ros.headers import stamp_of
from raymill.ros.node.context import IMAGE
from rcl_interfaces.srv import GetParameters, SetParameters
from rclpy.parameter import Parameter

from tests.ros.robot import START, Car, await_line, start_node
from tests.ros.test_lidar import warm_up

FILE = """
/robot/mapper:
  ros__parameters:
    use_sim_time: true
    jobs: [project, fuse]
    cameras: [front, rear/left]
    max_wait: 1
    mesh_perod: 2.0
    scene:
      tracker: {iterations: [3, 2, 1]}
"""


def call(peer, kind, name, **request):
    service = peer.node.create_client(kind, f"/robot/mapper/{name}")
    assert service.wait_for_service(60)
    answer = service.call_async(kind.Request(**request))
    wait_until(answer.done)
    return answer.result()


def test_a_params_file_remapping_and_simulated_time(server, peer, tmp_path):
    (file := tmp_path / "mapper.yaml").write_text(FILE)
    names = "-r", "__ns:=/robot", "-r", "__node:=mapper", "-r", "points:=/velodyne_points"
    with NodeProcess("--params-file", str(file), "-p", f"url:={server.url}", *names) as node:
        assert "did you mean mesh_period" in await_line(node, "mesh_perod")
        peer.publisher("/velodyne_points", "sensor_msgs/PointCloud2")
        peer.publisher("/robot/rear/left/image", IMAGE)
        peer.subscribe("/robot/mapper/rear/left/depth", IMAGE)
        values = call(peer, GetParameters, "get_parameters", names=["cameras", "map_frame"]).values
        assert values[0].string_array_value == ["front", "rear/left"]
        assert values[1].string_value == "map"
        change = [Parameter("dense", value=True).to_parameter_msg()]
        (outcome,) = call(peer, SetParameters, "set_parameters", parameters=change).results
        assert not outcome.successful and "when the node starts" in outcome.reason

        reports = peer.subscribe("/diagnostics", "diagnostic_msgs/DiagnosticArray")
        assert stamp_of(reports.next()) == 0
        tick = peer.publisher("/clock", "rosgraph_msgs/Clock")
        wait_until(lambda: tick({"clock": {"sec": 42}}) or reports.next().header.stamp.sec == 42)


@pytest.mark.parametrize(
    "words, cause",
    [
        (["-p", "jobs:=fuze"], "jobs takes project, fuse, heightmap, not 'fuze'"),
        (["-p", "max_wait:=soon"], "max_wait must be a number"),
        (["-p", "cameras:=front-left"], "front-left"),
        (["-p", "url:=ftp://127.0.0.1"], "ftp://127.0.0.1"),
        (["--params-file", "absent.yaml"], "absent.yaml"),
        (["-p", "dense"], "dense"),
        (["--verbose"], "--verbose"),
    ],
)
def test_wrong_usage_is_refused(words, cause):
    with NodeProcess(*words) as node:
        assert node.process.wait(60) == 2
        assert cause in node.log and "Traceback" not in node.log


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_it_even_while_the_server_is_silent(server, peer, data, number):
    with start_node(server.url, jobs="project", timeout=1000) as node:
        car = Car(peer, data, None)
        car.introduce()
        warm_up(car, peer.subscribe("/raymill/camera/depth", IMAGE))
        server.process.send_signal(signal.SIGSTOP)
        try:
            car.send(START)
            time.sleep(1)
            node.process.send_signal(number)
            assert node.process.wait(60) == 0
        finally:
            server.process.send_signal(signal.SIGCONT)
        assert "without the server's last answer" in node.log and "Traceback" not in node.log
