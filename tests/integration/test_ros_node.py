"""The ROS node's parts, on generated data and without rclpy. tests/ros has it in real ROS."""

import subprocess
import sys
import threading

import numpy as np
import pytest
import raymill
from harness import ROOT
from harness import ros_messages as sent
from raymill.ros.headers import SECOND, stamp_of
from raymill.ros.messages import pose_of
from raymill.ros.node import outgoing, settings
from raymill.ros.node.inbox import Inbox
from raymill.ros.node.log import Log
from raymill.ros.node.markers import Markers
from raymill.ros.poses import OPTICAL_FROM_BODY, inverse, matrix_of
from rosbags.typesys import Stores, get_typestore

from tests.integration import rgbd
from tests.integration.client_support import closed_port, token_of
from tests.integration.ros_node_support import Bench, as_message

pytestmark = pytest.mark.filterwarnings("ignore::raymill.RaymillWarning")

TICK = SECOND // 10
CAMERA, BODY_FROM_OPTICAL = rgbd.CAMERA, inverse(OPTICAL_FROM_BODY)
# A wall 5 m ahead of the lidar.
WALL = np.array(
    [(5, y, z, 1) for y in np.arange(-2, 2, 0.04) for z in np.arange(-1, 1, 0.04)], "f4"
)


def shift(x=0.0, y=0.0, z=0.0):
    return matrix_of((x, y, z, 0, 0, 0, 1))


@pytest.fixture
def client(curl):
    with raymill.Client(curl.url, token_of(curl), retry_seconds=0) as opened:
        yield opened


# Parameters and the log


def test_parameters_are_taken_as_people_type_them():
    given = {"jobs": "Fuse, heightmap", "cameras": ["a", "a"], "max_wait": 1, "rectified": True}
    given |= {"odom_frame": "/odom", "scene_name": 7, "use_sim_time": True, "mesh_perod": 2}
    given |= {"scene.voxel_size": 0.1, "scene.tracker.color": False}
    lines = []
    read = settings.read(given, lines.append)
    assert (read.jobs, read.cameras, read.max_wait) == (("fuse", "heightmap"), ("a",), 1.0)
    assert (read.rectified, read.odom_frame, read.scene_name) == ("true", "odom", "7")
    assert read.group("scene") == {"voxel_size": 0.1, "tracker": {"color": False}}
    assert len(lines) == 1 and "did you mean mesh_period" in lines[0]


@pytest.mark.parametrize(
    "given", [{"jobs": "fuze"}, {"track": "no"}, {"max_wait": -1}, {"odom_frame": "map"}]
)
def test_a_wrong_parameter_is_named(given):
    with pytest.raises(settings.BadSetting, match=next(iter(given))):
        settings.read(given, print)


def test_the_manual_has_every_parameter():
    page = (ROOT / "docs/ros-node.md").read_text()
    names = [*settings.OWN, *(f"{group}.*" for group in settings.GROUPS)]
    assert not [name for name in names if f"`{name}`" not in page]


def test_the_log_says_a_repeated_fault_once_and_on_one_line():
    lines = []
    log = Log(lambda _, line: lines.append(line))
    for text in "cam1 ends at 1.5 s", "cam1 ends at 22.0 s", "cam2 ends at 1.5 s", "a\n[INFO] b":
        log.error(text)
    assert lines == ["cam1 ends at 1.5 s", "cam2 ends at 1.5 s", "a [INFO] b"]


def test_the_command_finds_its_files_and_says_what_it_lacks():
    def run(*words):
        code = "import sys; sys.modules['rclpy'] = None; import raymill.ros.__main__"
        command = [sys.executable, "-c", code, "node", *words]
        return subprocess.run(command, cwd=ROOT / "client/python", capture_output=True, text=True)

    for flag, text in ("--launch-file", "generate_launch_description"), ("--rviz-layout", "Mesh"):
        assert text in (ROOT / "client/python" / run(flag).stdout.strip()).read_text()
    done = run("--ros-args", "-p", "jobs:=fuse")
    assert done.returncode == 1 and "needs ROS 2" in done.stderr and done.stderr.count("\n") == 1


# Waiting and dropping


def stamped(milliseconds):
    return as_message({"header": outgoing.header(milliseconds * 10**6, "")})


def taken(inbox):
    """The stamps of the frame and its photos, in milliseconds."""
    match = inbox.take()
    return match and [each.stamp // 10**6 for each in (match, *match.partners.values())]


def test_the_newest_frame_that_tf_has_reached_is_taken_and_older_ones_are_dropped():
    reached = 300
    inbox = Inbox([], lambda m: stamp_of(m) <= reached * 10**6, threading.Condition(), 0.05, 600)
    for time in range(0, 600, 100):
        inbox.add(stamped(time))
    assert (taken(inbox), taken(inbox), inbox.dropped) == ([300], None, 3)
    reached = 10**6
    for time in range(600, 100_000, 100):
        inbox.add(stamped(time))
    assert (taken(inbox), taken(inbox), inbox.dropped) == ([99_900], None, 998)


@pytest.mark.parametrize(
    "photos, expected",
    [
        ([], [9000]),
        ([7000, 7033], [9000]),  # the camera has stopped
        ([8957, 8990], [9000, 8990]),  # the next will be further
        ([8937, 8970], None),  # the next will be nearer
        ([8937, 8970, 9003], [9000, 9003]),
        ([7600, 8600], [9000]),  # the next will be too late to serve
        ([1000, 8900], None),  # a pause is no period
    ],
)
def test_a_frame_waits_only_for_a_photo_that_will_be_better(photos, expected):
    inbox = Inbox(["camera"], lambda _: True, threading.Condition(), 0.05, 600)
    for time in photos:
        inbox.add_photo("camera", stamped(time))
    inbox.add(stamped(9000))
    assert taken(inbox) == expected


# Projection


def with_camera(bench, name="camera", frame="optical", mount=BODY_FROM_OPTICAL):
    bench.send(f"{name}/camera_info", sent.camera_info(frame, CAMERA))
    bench.send("/tf_static", sent.links(0, ("lidar", frame, mount)))


def project(bench, stamp=SECOND, points=WALL):
    bench.send("points", sent.cloud(stamp, "lidar", points))
    return bench.step("project")


def test_one_cameras_missing_link_or_info_is_named_and_the_others_go_on(client, name):
    bench = Bench(client, name, jobs="project", cameras="a,b,c,d", project__max_depth=9)
    with_camera(bench, "a")
    with_camera(bench, "b", "camera_link", np.eye(4))
    bench.send("c/camera_info", sent.camera_info("astray", CAMERA))
    assert not project(bench)
    for camera in "ab":
        (image,) = bench.topics[f"~/{camera}/depth"]
        assert image.encoding == "32FC1" and np.isnan(image.data[0, 0])
        assert np.nanmin(image.data) == pytest.approx(5) == np.nanmax(image.data)
    log = "\n".join(bench.lines)
    assert "camera_link seems to have z up" in log and "no CameraInfo on /d/camera_info" in log
    assert "astray is not in tf" in log


def test_nothing_is_computed_for_nobody(name):
    with closed_port() as address:
        bench = Bench(raymill.Client(address), name, jobs="project")
        with_camera(bench)
        bench.topics["~/camera/depth"].subscribers = bench.topics[
            "~/camera/overlay"
        ].subscribers = 0
        assert not project(bench)
        bench.topics["~/camera/depth"].subscribers = 1
        assert "the server cannot be used" in project(bench)


@pytest.mark.parametrize("frame, knows_both", [("right", True), ("left", True), ("left", False)])
def test_a_lone_stereo_cameras_baseline_counts_once(client, name, frame, knows_both):
    bench = Bench(client, name, jobs="project", rectified=True)
    left, right = BODY_FROM_OPTICAL, BODY_FROM_OPTICAL @ shift(0.5)
    links = [("lidar", "left", left), ("lidar", "right", right)]
    bench.send("/tf_static", sent.links(0, *links[: 1 + knows_both]))
    info = sent.camera_info(frame, CAMERA)
    info["p"][3] = -0.5 * info["p"][0]
    bench.send("camera/camera_info", info)
    assert not project(bench, points=np.float32([[5, -0.5, 0, 1]]))
    (image,) = bench.topics["~/camera/depth"]
    assert np.nanargmin(image.data) % CAMERA["width"] == pytest.approx(info["p"][2], abs=0.5)
    assert any("stereo_frame" in line for line in bench.lines) == (not knows_both)


def test_with_odometry_the_points_move_to_the_photos_time(client, name):
    """The car drives at the wall at 10 m/s, and each point is seen at a time of its own."""
    bench = Bench(client, name, jobs="project", odom_frame="odom")
    with_camera(bench)
    for tick in 10, 12:
        bench.send("/tf", sent.links(tick * TICK, ("odom", "lidar", shift(tick - 10))))
    photo_time, times = SECOND + 40_000_000, np.linspace(0, 0.1, len(WALL))
    bench.send("camera/image", sent.image(photo_time, "optical", np.full((120, 160, 3), 9, "u1")))
    assert not project(
        bench, SECOND, np.column_stack([WALL - np.outer(times, (10, 0, 0, 0)), times])
    )
    (depth,), (overlay,) = bench.topics["~/camera/depth"], bench.topics["~/camera/overlay"]
    assert stamp_of(depth) == stamp_of(overlay) == photo_time and overlay.data[0, 0, 0] == 9
    assert np.nanmin(depth.data) == pytest.approx(4.6, abs=1e-3) == np.nanmax(depth.data)


# Fusion

PATH = rgbd.facing(np.arange(6) * 2.0, 0.3)
MOUNT = shift(0.1, 0, 0.4) @ BODY_FROM_OPTICAL  # base_from_optical


@pytest.fixture(scope="module")
def film():
    return rgbd.record(rgbd.room(6, 6) + rgbd.clutter(rgbd.ring(2, 16)), PATH)


def fuser(client, name, **parameters):
    bench = Bench(client, name, jobs="fuse", scene__voxel_size=0.1, **parameters)
    for camera in "depth", "color":
        bench.send(f"{camera}/camera_info", sent.camera_info("optical", CAMERA))
    return bench


def fuse(bench, film, index, *links):
    if links:
        bench.send("/tf", sent.links(index * TICK, *links))
    bench.send("color/image", sent.image(index * TICK, "optical", film[1][index]))
    bench.send("depth/image", sent.image(index * TICK, "optical", film[0][index]))
    return bench.step("fuse")


def on_wheels(index, slide=0.0):
    odom_from_base = shift(slide * index) @ PATH[index] @ inverse(MOUNT)
    return ("odom", "base_link", odom_from_base), ("base_link", "optical", MOUNT)


def published_links(bench):
    return [pose_of(each.transforms[0]) for each in bench.topics["/tf"]]


def test_the_link_goes_to_the_top_of_the_tree_and_takes_out_the_odometrys_drift(client, name, film):
    with fuser(client, name, transform_tolerance=0.25) as bench:
        for index in range(4):
            assert not fuse(bench, film, index, *on_wheels(index, 0.1))
            for link in published_links(bench):  # they come back on /tf
                bench.send("/tf", outgoing.transform(link))
    links = published_links(bench)
    assert [(link.parent, link.child) for link in links] == [("map", "odom")] * 3
    assert links[-1].stamp == 3 * TICK + SECOND // 4
    assert np.allclose(links[-1].matrix, shift(-0.3), atol=0.02)
    assert name not in [scene["name"] for scene in client.each("scenes")]


def test_a_camera_alone_starts_level_and_a_parent_that_comes_later_gets_the_link(
    client, name, film
):
    with fuser(client, name) as bench:
        for index in range(3):
            fuse(bench, film, index, *on_wheels(index)[1:] * (index == 2))
    alone, mounted = published_links(bench)
    assert (alone.child, mounted.child) == ("optical", "base_link")
    start = BODY_FROM_OPTICAL @ inverse(PATH[0])
    assert np.allclose(alone.matrix, start @ PATH[1], atol=0.02)
    assert np.allclose(mounted.matrix @ MOUNT, start @ PATH[2], atol=0.02)


@pytest.mark.parametrize(
    "rival, odom_frame, cause",
    [
        (("map", "odom"), "", "already joins map"),
        (("map", "odom"), "odom", "already joins map"),
        (("odom", "map"), "", "already joins map"),
        (("earth", "odom"), "odom", "odom already has a parent"),
    ],
)
def test_no_frame_gets_a_second_parent(client, name, film, rival, odom_frame, cause):
    with fuser(client, name, odom_frame=odom_frame) as bench:
        for index in range(2):
            fuse(bench, film, index, (*rival, np.eye(4)), *on_wheels(index))
    assert not bench.topics["/tf"] and len(bench.topics["~/pose"]) == 1
    assert cause in bench.workers["fuse"].doubt


def test_a_lost_frame_gets_no_pose(client, name, film):
    blank = np.zeros_like(film[0]), film[1]
    with fuser(client, name) as bench:
        for index, source in enumerate([blank, film, film, blank, film]):
            fuse(bench, source, index, *on_wheels(index))
    assert [link.stamp for link in published_links(bench)] == [2 * TICK, 4 * TICK]
    assert np.allclose(published_links(bench)[-1].matrix, np.eye(4), atol=0.02)
    states = [line.split()[3] for line in bench.lines if line.startswith("fuse: tracking")]
    assert states == ["lost,", "resumed"]  # the same fault again is held back, and so is its end


def test_a_scene_that_the_server_lost_begins_again_where_the_robot_is(client, name, film):
    with fuser(client, name) as bench:
        for index in range(5):
            if index == 3:
                bench.step("mesh")
                client.scene(name).delete()
            slide = 0.2 / index if index else 0  # the wheels slip once
            assert not fuse(bench, film, index, *on_wheels(index, slide))
        bench.step("mesh")
    assert np.allclose(published_links(bench)[-1].matrix, shift(-0.2), atol=0.03)
    assert [markers_of(each)[0].action for each in bench.topics["~/mesh"]] == [3, 3]


def test_a_named_scene_is_continued_and_kept(client, name, film):
    for indices in (0, 1), (2, 3):
        with fuser(client, "unused", scene_name=name) as bench:
            for index in indices:
                fuse(bench, film, index, *on_wheels(index, index > 1))
    assert np.allclose(published_links(bench)[-1].matrix, shift(-3), atol=0.03)
    assert client.scene(name).describe().summary["frames"] == 4
    client.scene(name).delete()


def test_poses_from_tf_give_a_cost_map_and_no_link(client, name, film):
    with fuser(client, name, track=False) as bench:
        assert "or set map_frame" in fuse(bench, film, 0, *on_wheels(0))
        assert not fuse(bench, film, 1, ("map", "odom", shift(50)), *on_wheels(1))
        for _ in range(2):
            bench.step("costmap")
        direct = client.scene(name).costmap(up="z", min_height=0.15, max_height=1)
    (grid,) = bench.topics["~/costmap"]
    assert np.array_equal(grid.data, direct["cost"]) and not bench.topics["/tf"]
    corner, columns = grid.info.origin.position, np.nonzero(grid.data == 100)[1]
    assert corner.z == 0 and corner.x + columns.max() * grid.info.resolution == pytest.approx(
        53, 0.01
    )


def test_a_colour_camera_beside_the_depth_camera_is_placed_by_tf(client, name, film):
    depth, photo = film[0][0], film[1][0]
    with fuser(client, name, track=False) as bench:
        bench.send("color/camera_info", sent.camera_info("rgb_optical", CAMERA))
        fuse(bench, film, 0, ("map", "optical", PATH[0]), ("optical", "rgb_optical", shift(0.3)))
        colors = client.scene(name).mesh()["colors"]
        scene = client.put_scene(name, camera=CAMERA, voxel_size=0.1, replace=True)
        beside = CAMERA | {"depth_from_color": shift(0.3)}
        scene.add_frames(depth, photo, world_from_camera=PATH[0], color_camera=beside)
        assert np.abs(colors.astype(int) - scene.mesh()["colors"]).mean() < 0.1


def test_scans_are_fused_at_their_poses_in_tf(client, name):
    times = np.linspace(0, 0.1, len(WALL))
    timed = np.column_stack([WALL - np.outer(times, (10, 0, 0, 0)), times])
    with Bench(client, name, jobs="fuse", fuse_from="points", scene__lidar__width=512) as bench:
        for tick in 8, 10:  # short of the scan's end
            bench.send("/tf", sent.links(tick * TICK, ("map", "lidar", shift(tick))))
        bench.send("points", sent.cloud(SECOND, "lidar", timed))
        assert not bench.step("fuse")
        assert np.abs(client.scene(name).mesh()["vertices"][:, 0] - 15).mean() < 0.03


# Markers


def markers_of(data, store=Stores.ROS2_HUMBLE):
    return get_typestore(store).deserialize_cdr(data, "visualization_msgs/msg/MarkerArray").markers


@pytest.mark.parametrize("store", [Stores.ROS2_HUMBLE, Stores.ROS2_JAZZY])
def test_markers_are_added_replaced_and_deleted_by_block(store):
    def patch(blocks, removed=(), whole=False, frame="map"):
        mesh = {"vertices": np.eye(3, dtype="f4"), "colors": 255 * np.eye(3, dtype="u1")}
        mesh["triangles"] = np.tile([2, 0, 1], (len(blocks), 1))
        mesh["block_triangles"] = np.ones(len(blocks), int)
        mesh |= {
            "blocks": np.outer(blocks, [1, 1, 1]),
            "removed_blocks": np.outer(removed, [1] * 3),
        }
        data = shown.patch(mesh, whole, 5 * SECOND + 6, frame)
        return data and markers_of(data, store)

    shown = Markers()
    for frame in ("m" * length for length in range(1, 9)):  # each alignment of what follows
        clear, first, second = patch([7, 8], whole=True, frame=frame)
        assert (clear.action, first.action, second.header.frame_id) == (clear.DELETEALL, 0, frame)
        assert [(each.x, each.y, each.z) for each in second.points] == [
            (0, 0, 1),
            (1, 0, 0),
            (0, 1, 0),
        ]
        assert [(each.r, each.a) for each in second.colors] == [(0, 1), (1, 1), (0, 1)]
    assert stamp_of(first) == 5 * SECOND + 6 and len({clear.id, first.id, second.id}) == 3
    changes = [(each.id, each.action) for each in patch([8], removed=[7, 99])]
    assert changes == [(first.id, first.DELETE), (second.id, first.ADD)]
    assert patch([], removed=[7]) is None


def test_the_mesh_is_whole_for_a_newcomer_and_else_only_what_changed(client, name, film):
    with fuser(client, name, track=False) as bench:
        mesh = bench.topics["~/mesh"]
        for index, place in (0, 0), (1, 20):
            fuse(bench, film, index, ("map", "optical", shift(place) @ PATH[index]))
            for _ in range(2):
                bench.step("mesh")
        mesh.newcomer = True
        bench.step("mesh")
        triangles = len(client.scene(name).mesh()["triangles"])
    counts = [sum(len(marker.points) for marker in markers_of(each)) // 3 for each in mesh]
    assert len(counts) == 3 and counts[0] + counts[1] == counts[2] == triangles and min(counts) > 0


# The heightmap


def test_the_heightmap_follows_the_robot_and_outlives_its_loss(client, name):
    ground = np.array([(x, y, -1, 0) for x in np.arange(1.05, 2, 0.1) for y in (0.05, 0.15)])
    size = {"heightmap__width": 60, "heightmap__height": 50}
    with Bench(client, name, jobs="heightmap", odom_frame="odom", **size) as bench:
        for tick, x in enumerate([500, 600, 600]):
            if tick == 2:
                client.heightmap(name).delete()
            bench.send("/tf", sent.links(tick * TICK, ("odom", "lidar", shift(x, -40, 900))))
            bench.send("points", sent.cloud(tick * TICK, "lidar", ground))
            assert not bench.step("heightmap") and not bench.step("heightmap cloud")
            cloud = bench.topics["~/heightmap"][tick]
            points = cloud.data[np.lexsort(cloud.data[:, [1, 0]].T), :3]
            assert np.allclose(points, ground[:, :3] + (x, -40, 900), atol=0.01, rtol=0)
        bench.send("points", sent.cloud(99 * SECOND, "lidar", ground))
        assert "one clock" in bench.step("heightmap")
    assert cloud.header.frame_id == "odom" and cloud.fields[3].name == "traversability"
