"""raymill-ros on small generated bags, whose right results are known."""

import json
import os
import re
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import raymill
from harness import read_safetensors
from PIL import Image
from raymill.ros.poses import matrix_of, pose_from

from tests.integration.client_support import EMPTY_JSON, closed_port, scripted_server, token_of
from tests.integration.ros_support import COMMAND, environment_of, pictures_in, raymill_ros
from tests.integration.ros_support import ros as ros

# isort: split
from harness.bags import FORMATS, BagWriter, png_of
from raymill.ros.tasks import drive

from demo.ros_bags import street_bag
from tests.integration import ros_robot as robot
from tests.integration.ros_robot import CAMERA, START, Robot


def bag_of(**differences):
    return Robot(**differences).write(Path("bag"))


def agreement(folder="out/eye/depth", numbers=range(4), delay=robot.PHOTO_DELAY):
    """The share of the pixels that are right to a centimetre, in the worst frame."""
    assert [int(path.stem) for path in sorted(Path(folder).iterdir())] == [*numbers]
    truths = [robot.true_depth(number / 10 + delay) for number in numbers]
    pairs = zip(pictures_in(Path(folder)), truths, strict=True)
    return min((abs(ours - truth) < 2.56)[(ours + truth) > 0].mean() for ours, truth in pairs)


def text_of(matrix):
    return ",".join(map(str, pose_from(matrix)))


@pytest.mark.parametrize("format", FORMATS)
def test_depth_is_what_the_camera_saw_at_its_photos_time(ros, format):
    done = ros("project", Robot().write(Path("bag"), format), "--outputs", "depth", "-o", "out")
    assert agreement() > 0.95 and "warning" not in done.stderr
    table = Path("out/eye/frames.csv").read_text().splitlines()
    assert table[2] == "0000000001,1700000000.100000000,1700000000.130000000" and len(table) == 5


def test_the_motion_matters(ros):
    ros("project", bag_of(), "--no-poses", "-o", "out")
    assert agreement() < 0.2
    ros("project", "bag", "--synchronized", "-o", "out")
    assert agreement(delay=0) > 0.95


@pytest.mark.parametrize(
    "differences, warning",
    [
        ({"poses": "odometry"}, None),
        ({"poses": "odometry", "mounting": "on tf"}, None),
        ({"poses": "pose"}, "taken to be base_link's"),
        ({"mounting": "late"}, None),
        ({"mounting": "repeated"}, None),
        ({"mounting": "on tf"}, None),
        ({"mounting": "body"}, "look along its x"),
        ({"late": {"/tf": 0.7, "/eye/image": 0.5}}, None),
        ({"late": {"/tf": 100, "/eye/image": 50}}, "unless one was only late"),
        ({"copies": {"/eye/image/compressed": "/eye/image"}}, None),
        (
            {
                "copies": {"/r/tf": "/tf", "/r/tf_static": "/tf_static"},
                "without": ("/tf", "/tf_static"),
            },
            None,
        ),
    ],
    ids=str,
)
def test_bags_as_robots_record_them(ros, differences, warning):
    done = ros("project", bag_of(**differences), "-o", "out")
    assert agreement() > 0.95
    assert warning in done.stderr if warning else "warning" not in done.stderr


@pytest.mark.parametrize(
    "differences, cause, cures",
    [
        (
            {"mounting": "none"},
            "tf has no link from lidar to eye_optical",
            [
                ["--camera-from-lidar", text_of(robot.CAMERA_FROM_LIDAR)],
                [
                    "--transform",
                    f"lidar,eye_optical={text_of(np.linalg.inv(robot.CAMERA_FROM_LIDAR))}",
                ],
                ["--transform", f"eye_optical,lidar={text_of(robot.CAMERA_FROM_LIDAR)}"],
            ],
        ),
        (
            {"clocks": {"/eye/image": -5000}},
            "clocks of /points .* and /eye/image .* do not overlap.*/eye/image=5000.000",
            [["--time-offset", "/eye/image=5000"], ["--recorded-time"]],
        ),
        (
            {"clocks": {"/tf": 60}},
            "clocks of /points .* and /tf .* do not overlap.*/tf=-60.000",
            [["--time-offset", "tf=-60"], ["--recorded-time"]],
        ),
        (
            {"poses": "odometry", "clocks": {"/odom": 60}},
            "and /odom .* do not overlap",
            [["--time-offset", "/odom=-60"]],
        ),
        (
            {"clocks": {"/eye/image": 0.8}},
            "none of the scans can be used: /eye/image has no image within 0.06 s",
            [["--time-offset", "/eye/image=-0.8"]],
        ),
        (
            {"without": ("/eye/camera_info",)},
            "/eye/image has no CameraInfo",
            [["--intrinsics", "80,80,47.5,31.5"], ["--calibration", "k.txt"]],
        ),
        (
            {"copies": {"/rear": "/points"}},
            "several PointCloud2 topics: /points, /rear",
            [["--lidar", "rear"]],
        ),
        (
            {"poses": "odometry", "copies": {"/wheels": "/odom"}},
            "several pose topics: /odom, /wheels",
            [["--odometry", "/odom"]],
        ),
    ],
    ids=lambda value: str(value)[:40],
)
def test_one_line_names_the_cause_and_the_flag_that_cures_it(ros, differences, cause, cures):
    Path("k.txt").write_text(" ".join(map(str, CAMERA["K"])))
    quiet = ["-q"] if "none of" in cause else []  # which is found out only at the end
    done = ros("project", bag_of(**differences), *quiet, "-o", "out", code=1)
    (line,) = done.stderr.splitlines()
    assert re.search(cause, line) and not Path("out").exists()
    for number, cure in enumerate(cures):
        assert cure[0] in line
        ros("project", "bag", *cure, "-o", number)
        assert agreement(f"{number}/eye/depth") > 0.95


def test_a_cut_off_bag_is_used_on_request(ros):
    content = Robot(scans=8).write(Path("whole.bag"), "bag").read_bytes()
    Path("cut.bag").write_bytes(content[: len(content) * 6 // 10])
    (line,) = ros("project", "cut.bag", "-o", "out", code=1).stderr.splitlines()
    assert re.search("cut.bag is cut off, and 0.. s .* can be read; give --partial", line)
    ros("project", "cut.bag", "--partial", "-o", "out")
    assert agreement() > 0.95
    assert "/eye/image " in ros("info", "cut.bag").stdout


def test_calibration_files_stand_in_for_tf_or_camera_info(ros):
    extrinsic = {"camera_from_lidar": robot.CAMERA_FROM_LIDAR.tolist()}
    Path("whole.json").write_text(json.dumps(CAMERA | extrinsic))
    Path("t.txt").write_text("T: " + " ".join(map(str, robot.CAMERA_FROM_LIDAR[:3].ravel())))
    bag_of(mounting="none")
    for number, given in enumerate(["whole.json", "eye=t.txt"]):
        done = ros("project", "bag", "--calibration", given, "-o", number)
        assert agreement(f"{number}/eye/depth") > 0.95 and "warning" not in done.stderr


def test_every_camera_gets_its_folder_and_its_place_in_the_video(ros):
    import av

    copies = {"/b/image_raw": "/eye/image", "/b/camera_info": "/eye/camera_info"}
    outputs = "--outputs", "depth,overlay,photo"
    ros("project", bag_of(copies=copies), *outputs, "--every", 2, "--start", 0.05, "-o", "out")
    assert agreement("out/b/depth", [1, 3]) > 0.95 and agreement("out/eye/depth", [1, 3]) > 0.95
    assert (pictures_in(Path("out/b/photo")) == robot.COLOR).all()
    overlays, depths = (pictures_in(Path(f"out/b/{name}")) for name in ("overlay", "depth"))
    assert (overlays[depths > 0] != robot.COLOR).any(1).all() and (
        overlays[:, 0] == robot.COLOR
    ).all()

    ros("project", "bag", "-o", "video.mp4")
    with av.open("video.mp4") as video:
        frames = [(each.time, each.to_ndarray(format="rgb24")) for each in video.decode(video=0)]
    assert np.allclose([time for time, _ in frames], [0, 0.1, 0.2, 0.3])
    errors = [abs(frame - np.hstack([overlays[0]] * 2).astype(int)).mean() for _, frame in frames]
    assert np.argmin(errors) == 1 and errors[1] < 8
    line = ros("project", "bag", "--intrinsics", "1,1,1,1", "-o", "out", code=1).stderr
    assert "must start with CAMERA=" in line
    assert "several cameras: /b/image_raw, /eye/image" in ros("calibrate", "bag", code=1).stderr


def test_a_drive_that_starts_afresh_gives_the_same_depth(ros, curl, name, monkeypatch):
    words = "project", bag_of(scans=12), "--before", 1, "--after", 1, "--outputs", "depth,overlay"
    ros(*words, "--name", name, "-o", "kept")
    assert "among its drives already" in ros(*words, "--name", name, "-o", "out", code=1).stderr
    described = curl.get(f"/v1/drives/{name}").json
    curl.delete(f"/v1/drives/{name}").ok()
    assert (described["sweeps"], described["photos"]) == (12, 12)
    monkeypatch.setattr(drive, "_MOST_SWEEPS", 2)
    monkeypatch.setattr(drive, "_BATCH", 2)
    ros(*words, "-o", "out")
    assert agreement(numbers=range(12)) > 0.8
    for output in ("depth", "overlay"):
        kept, fresh = (pictures_in(Path(out, "eye", output)) for out in ("kept", "out"))
        assert np.array_equal(kept, fresh)


def test_the_map_has_the_posts_where_they_stand(ros):
    ros("project", bag_of(), "--colored-only", "--before", 0, "--after", 0, "-o", "map.ply")
    header, body = Path("map.ply").read_bytes().split(b"end_header\n")
    count = int(re.search(rb"vertex (\d+)", header)[1])
    rows = np.frombuffer(body, np.uint8).reshape(count, -1)
    distances = np.linalg.norm(rows[:, :12].copy().view("f4")[:, None] - robot.POSTS, axis=2)
    assert count > 300 and distances.min(1).max() < 0.01 and (rows[:, 12:15] == robot.COLOR).all()


def test_the_heightmap_has_the_posts_heights(ros):
    done = ros("heightmap", bag_of(), "--bounds", "10,-8,22,8", "--cell-size", 0.5, "-o", "h.npy")
    heights, (x, y, z) = np.load("h.npy"), robot.POSTS.T
    assert heights.shape == (32, 24) and np.isfinite(heights).sum() == len(z)
    assert np.allclose(heights[((8 - y) * 2).astype(int), ((x - 10) * 2).astype(int)], z, 0, 0.03)
    summary = json.loads(ros("heightmap", "bag", "--json", "-o", "h.tif").stdout)
    assert (summary["frames"], summary["world_frame"], summary["warnings"]) == (4, "odom", [])
    assert Path("h.tif").read_bytes().startswith(b"II") and "warning" not in done.stderr
    done = ros("heightmap", "bag", "--bounds", "90,90,99,99", "-o", "far.tif", code=1)
    assert "outside the map" in done.stderr and not Path("far.tif").exists()


def test_a_world_whose_z_is_not_up_is_noticed(ros):
    words = (
        "heightmap",
        bag_of(scans=8),
        "--bounds",
        "-20,-20,20,20",
        "--cell-size",
        1,
        "-o",
        "h.npy",
    )
    assert "may not be up" not in ros(*words).stderr
    sideways = "--transform", f"start,odom={text_of(robot.OPTICAL_FROM_BODY)}"
    assert "z of start may not be up" in ros(*words, *sideways, "--world-frame", "start").stderr


def test_what_a_folder_lacks_or_kept_is_named(ros):
    ros("project", bag_of(), "-o", "out")
    assert "warning" not in ros("project", "bag", "-o", "out").stderr
    assert "still has 2 files of an" in ros("project", "bag", "--every", 2, "-o", "out").stderr
    far = matrix_of((0, 0, 300, 0, 0, 0, 1)) @ robot.CAMERA_FROM_LIDAR
    done = ros("project", "bag", "--camera-from-lidar", text_of(far), "-o", "far")
    assert "256 m or more" in done.stderr and not pictures_in(Path("far/eye/depth")).any()


def test_a_calibration_that_depends_on_the_stamps_says_so(ros):
    words = "calibrate", bag_of(), "--check-only", "--frames", 2
    done = ros(*words, code=1)
    assert "30 ms from their scans, in which the robot moves 15 cm" in done.stderr
    assert "in the stamps adds 0.0050 m" in done.stdout
    assert "depends on the stamps" not in ros(*words, "--synchronized", code=1).stderr


def test_a_joint_in_tf_does_not_hide_the_odometry(ros):
    """The lidar rises on a mast, while the robot drives."""
    with BagWriter(Path("bag"), "mcap") as bag:
        for step in range(3):
            stamp, level = START + step * 10**8, (0, 0, 0, 1)
            bag.write("/tf", stamp, bag.tf(stamp, [("chassis", "top", (0, 0, step, *level))]))
            bag.write("/odom", stamp, bag.odometry(stamp, "odom", "chassis", (step, 0, 0, *level)))
            bag.write(
                "/points", stamp, bag.cloud(stamp, "top", np.array([[5 - step, 0, -step, 0]]))
            )
    ros("fuse", "bag", "--trajectory", "path.txt", "-o", "mesh.ply")
    assert np.allclose(np.loadtxt("path.txt")[:, 1:4], np.outer(range(3), [1, 0, 1]))


def test_a_recorders_clock_may_jump_by_years(ros):
    ros("heightmap", bag_of(mounting="late", late={"/tf_static": 3e8}), "-o", "h.npy")
    assert np.isfinite(np.load("h.npy")).sum() >= len(robot.POSTS)


def test_scans_before_the_first_pose_are_counted(ros):
    done = ros("heightmap", bag_of(clocks={"/tf": 0.15}), "-o", "h.npy")
    assert "2 of 4 scans are left out: there is no pose for their time" in done.stderr


def write_wall(format, encoding):
    """A depth camera backs away from a wall at x = 2, which is red where y > 0. The colour camera
    is 20 cm beside it. One depth frame has a wild stamp, and one is short of bytes."""
    eye = robot.OPTICAL_FROM_BODY.T
    with BagWriter(Path("wall"), format) as bag:
        links = [("head", "depth_optical", pose_from(eye))]
        links += [("depth_optical", "color_optical", (0.2, 0, 0, 0, 0, 0, 1))]
        bag.write("/tf_static", START, bag.tf(0, links))
        for kind in ("depth", "color"):
            bag.write(f"/{kind}/camera_info", START, bag.camera_info(0, f"{kind}_optical", CAMERA))
        for number in range(7):
            stamp, distance = START + number * 10**8, 2 + number / 20
            bag.write(
                "/tf", stamp, bag.tf(stamp, [("map", "head", (2 - distance, 0, 0, 0, 0, 0, 1))])
            )
            depth = np.full((64, 96), distance, np.float32)
            depth = depth if encoding == "32FC1" else np.rint(1000 * depth).astype(np.uint16)
            image = bag.image(stamp + (number == 3) * 10**15, "depth_optical", depth, encoding)
            image.data = image.data[: 99 if number == 5 else None]
            bag.write("/depth/image_rect", stamp, image)
            is_red = (np.arange(192) - 95.5) / 160 * distance + 0.2 < 0
            photo = np.where(is_red[:, None], (255, 0, 0), (0, 0, 255)).astype(np.uint8)
            photo = np.tile(photo, (128, 1, 1))
            bag.write("/color/image", stamp, bag.image(stamp, "color_optical", photo, "rgb8"))


@pytest.mark.parametrize("format, encoding", [("bag", "16UC1"), ("db3", "32FC1")])
def test_depth_frames_are_fused_at_the_bags_poses(ros, format, encoding):
    write_wall(format, encoding)
    words = "fuse", "wall", "--voxel-size", 0.04, "-o", "mesh.safetensors"
    done = ros(*words, "--poses", "--trajectory", "path.txt")
    mesh = read_safetensors(Path("mesh.safetensors").read_bytes())[0]
    (x, y, _), red = mesh["vertices"].T, mesh["colors"][:, 0]
    assert len(x) > 1000 and abs(x - 2).max() < 0.005
    assert red[(y > 0.06) & (y < 0.8)].min() > 200 and red[(y < -0.06) & (y > -0.8)].max() < 50
    assert np.allclose(np.loadtxt("path.txt")[:, 1], [0, -0.05, -0.1, -0.2, -0.3])
    for words_of_warning in ("stamps repeat or go back", "1 of 6 depth frames", "resized"):
        assert words_of_warning in done.stderr
    assert "no frame could be tracked" in ros(*words, code=1).stderr


def test_a_damaged_picture_costs_only_its_own_frame(ros):
    points, gray = np.float32([[0, 0, 3, 1]]), png_of(np.full((64, 96, 3), 90, np.uint8))
    wall = png_of(np.full((64, 96), 2000, np.uint16))
    with BagWriter(Path("bag"), "mcap") as bag:
        for number in range(4):
            stamp = START + number * 10**8
            bag.write(
                "/tf", stamp, bag.tf(stamp, [("map", "eye", (number / 99, 0, 0, 0, 0, 0, 1))])
            )
            bag.write("/points", stamp, bag.cloud(stamp, "eye", points))
            for name, file, cut in (("depth", wall, number == 1), ("rgb", gray, number == 2)):
                bag.write(f"/{name}/camera_info", stamp, bag.camera_info(stamp, "eye", CAMERA))
                image = bag.compressed(stamp, "eye", "png", file[: 60 if cut else None])
                bag.write(f"/{name}/image/compressed", stamp, image)
    words = "fuse", "bag", "--poses", "--voxel-size", 0.1, "-o", "mesh.ply"
    assert "--depth /depth/image/compressed or --lidar /points" in ros(*words, code=1).stderr
    said = ros(*words, "--depth", "/depth/image/compressed").stderr
    assert "1 of 4 depth frames" in said and "no colour" in said and "from 3 depth" in said
    for more in ([], ["--before", 1]):
        assert "warning" in ros("project", "bag", "--outputs", "overlay", *more, "-o", "out").stderr
        assert pictures_in(Path("out/rgb/overlay"))[:, 0, 0, 0].tolist() == [90, 90, 0, 90]


def test_the_sample_street_is_fused_and_calibrated(ros, curl):
    Path("street.mcap").write_bytes(street_bag())
    ros("fuse", "street.mcap", "--voxel-size", 0.3, "--max-depth", 15, "-o", "mesh.safetensors")
    mesh = read_safetensors(Path("mesh.safetensors").read_bytes())[0]
    x, y, z = mesh["vertices"].T
    road = (abs(y) < 1) & (x < 9)
    assert (
        road.sum() > 30 and abs(z[road]).max() < 0.05 and mesh["colors"][road].any(1).mean() > 0.3
    )

    truth = matrix_of((0, -0.3, 0, -0.5, 0.5, -0.5, 0.5))
    rough = f"lidar,front_optical={text_of(truth @ matrix_of((0.03, 0, 0, 0, 0.008, 0, 1)))}"
    words = "calibrate", "street.mcap", "--transform", rough, "--search-degrees", 2, "--frames", 3
    found = json.loads(ros(*words, "--json", "--save", "camera.json", "-o", "check.png").stdout)
    assert 0.001 < found["shift_per_millisecond_m"] < 0.02
    assert found["moved"] and np.allclose(matrix_of(found["transform"]["pose"]), truth, 0, 0.02)
    assert Image.open("check.png").size == (480, 320)
    assert json.loads(Path("camera.json").read_text()) == found["camera"]
    done = ros(*words, "--check-only", "--save", "unsaved.json", code=1)
    assert "moved: yes" in done.stdout and not Path("unsaved.json").exists()


@pytest.mark.parametrize(
    "words, code, text",
    [
        ("project missing.bag -o out", 1, "missing.bag: No such file"),
        ("project bag -o one.png", 2, "-o takes a folder"),
        ("project bag --outputs normals -o out", 2, "--outputs takes depth"),
        ("project bag --camera /points -o out", 1, "cannot use /points"),
        ("project bag --camera-from-lidar -1,2,3 -o out", 2, "is no pose"),
        ("project bag --start 9 -o out", 1, "leave no scans; the bag lasts 0.4 s"),
        ("project bag --set max_dept=3 -o out", 1, "max_dept"),
        ("project bag --time-field when -o out", 1, "no field 'when'"),
        ("project bag --world-frame earth -o out", 1, "earth is not in tf"),
        ("project bag --every 0 -o out", 2, "at least 1"),
        ("fuse bag -o nowhere/mesh.ply", 1, "cannot write"),
        ("fuse bag -o mesh.obj", 2, "must end in .ply"),
        ("fuse bag --private --name kept -o mesh.ply", 2, "--name needs a server"),
        ("heightmap bag --cell-size 0.001 -o map.tif", 1, "--bounds"),
    ],
)
def test_wrong_usage_is_named(ros, words, code, text):
    bag_of()
    (line,) = ros(*words.split(), "-q", code=code).stderr.splitlines()
    assert text in line and os.listdir() == ["bag"]


def test_a_private_server_is_started_unless_a_raymill_answers(tmp_path):
    words = "project", Robot().write(tmp_path / "bag"), "-o", tmp_path / "out"
    with scripted_server(EMPTY_JSON) as other:
        settings = {"RAYMILL_LISTEN": other.url[7:], "RAYMILL_TOKEN": "secret"}
        assert "private server" in raymill_ros("", *words, **settings).stderr
        assert len(other.seen) == 1 and "Authorization" not in other.seen[0]["headers"]
    assert agreement(tmp_path / "out/eye/depth") > 0.95
    with closed_port() as address:
        assert address in raymill_ros(address, *words, code=3).stderr


def test_an_interrupted_task_deletes_what_it_stored(curl, tmp_path):
    """It is held up by a pipe, where its table of frames would go."""
    (tmp_path / "out/eye").mkdir(parents=True)
    os.mkfifo(tmp_path / "out/eye/frames.csv")
    words = "project", Robot().write(tmp_path / "bag"), "--after", "1", "-o", tmp_path / "out"
    client = raymill.Client(curl.url, token_of(curl))
    environment = environment_of(curl.url, RAYMILL_TOKEN=token_of(curl))
    with subprocess.Popen([COMMAND, *words], env=environment) as process:
        while not any((tmp_path / "out/eye").glob("depth/0*.png")):
            assert process.poll() is None
            time.sleep(0.01)
        (stored,) = [each for each in client.each("drives") if each["name"].startswith("ros-")]
        process.terminate()
    assert process.returncode == 143
    curl.get(f"/v1/drives/{stored['name']}").refused(404)
