"""The commands `drive`, `calibrate` and `project` on generated folders in KITTI's layouts."""

import datetime
import json

import numpy as np
import pytest
from PIL import Image

from demo import lidar_files as files
from tests.integration import drives
from tests.integration.client_support import token_of
from tests.integration.drives import CAMERA, SPEED, TIMES
from tests.integration.test_client_command import Shell, leftovers
from tests.integration.test_cloud_writers import columns, read_ply

FRAMES, START = 3, datetime.datetime(2011, 9, 26, 13, 8, 59, 950000)
PROJECTION = np.column_stack([CAMERA["K"], np.zeros(3)])
MOUNT = CAMERA["camera_from_lidar"]
HEADING, LIDAR_ON_IMU, OXTS_DELAY = 2.0, np.array([0.8, -0.3, 0.8]), 0.012


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)


def write_frames(sweeps, photos, digits, turn_seconds=0.0):
    photos.mkdir(parents=True)
    for i in range(FRAMES):
        write(sweeps / f"{i:0{digits}}.bin", drives.records(drives.sweep(i, turn_seconds)))
        Image.fromarray(drives.photo(i)).save(photos / f"{i:0{digits}}.png")


def stamps(delay):
    times = (START + datetime.timedelta(seconds=0.1 * i + delay) for i in range(FRAMES + 2))
    return "".join(f"{time:%Y-%m-%d %H:%M:%S.%f}000\n" for time in times)


def write_raw(day):
    """At 49 degrees north, where a degree is 111,210 m of latitude and 73,172 m of longitude."""
    drive = day / "drive_sync"
    write_frames(drive / "velodyne_points/data", drive / "image_02/data", 10, 0.1)
    write(drive / "velodyne_points/timestamps.txt", stamps(0))
    write(drive / "oxts/timestamps.txt", stamps(OXTS_DELAY))
    east, north = SPEED * np.cos(HEADING), SPEED * np.sin(HEADING)
    for i in range(FRAMES):
        time = 0.1 * i + OXTS_DELAY
        place = [49 + north * time / 111210, 8 + east * time / 73172, 110]
        reading = [*place, 0, 0, HEADING, north, east, SPEED] + [0] * 21
        write(drive / f"oxts/data/{i:010}.txt", files.numbers(reading, " "))
    write(day / "calib_imu_to_velo.txt", files.kitti_text({"R": np.eye(3), "T": -LIDAR_ON_IMU}))
    write(day / "calib_velo_to_cam.txt", files.kitti_text({"R": MOUNT[:3, :3], "T": MOUNT[:3, 3]}))
    size = [CAMERA["width"], CAMERA["height"]]
    rectified = {"R_rect_00": np.eye(3), "S_rect_02": size, "P_rect_02": PROJECTION}
    write(day / "calib_cam_to_cam.txt", files.kitti_text(rectified))


def write_odometry(root):
    sequence = root / "sequences/04"
    write_frames(sequence / "velodyne", sequence / "image_2", 6)
    write(sequence / "times.txt", "".join(f"{0.1 * i:e}\n" for i in range(FRAMES)))
    write(sequence / "calib.txt", files.kitti_text({"P2": PROJECTION, "Tr": MOUNT[:3]}))
    poses = [np.column_stack([np.eye(3), [0, 0, SPEED * 0.1 * i]]) for i in range(FRAMES + 2)]
    write(root / "poses/04.txt", "".join(files.numbers(pose, " ") + "\n" for pose in poses))


@pytest.fixture
def raymill(curl, tmp_path):
    (tmp_path / "tmp").mkdir()
    write_raw(tmp_path / "day")
    write_odometry(tmp_path / "odometry")
    return Shell(tmp_path, RAYMILL_URL=curl.url, RAYMILL_TOKEN=token_of(curl))


@pytest.mark.parametrize("folder", ["day/drive_sync", "odometry/sequences/04/"])
def test_a_folder_gives_a_depth_image_for_each_frame(raymill, curl, tmp_path, folder):
    assert raymill(f"drive {folder} --occlusion -o depth --json") == {"frames": FRAMES}
    images = sorted((tmp_path / "depth").iterdir())
    assert [image.name for image in images] == sorted(
        path.stem + ".png" for path in (tmp_path / folder).rglob("*.bin")
    )
    for image, time in zip(images, TIMES, strict=False):
        depth, truth = np.array(Image.open(image)) / 256, drives.true_depth(time)
        upright = (depth > 0) & np.isclose(truth, np.roll(truth, 1, 0))
        assert upright.sum() > 1500 and (abs(depth - truth)[upright] < 0.005).mean() > 0.97
    assert not leftovers(curl, "drives")


def test_a_raw_drive_is_placed_east_and_north_and_can_be_used_again(raymill, curl, tmp_path, name):
    raymill(f"drive day/drive_sync --name {name}")
    last = curl.get(f"/v1/drives/{name}/sweeps").json["sweeps"][-1]
    cos, sin = np.cos(HEADING), np.sin(HEADING)
    turn = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
    place = turn @ (LIDAR_ON_IMU + [SPEED * (0.2 - OXTS_DELAY), 0, 0])
    np.testing.assert_allclose(last["world_from_lidar"][:3], np.c_[turn, place], atol=1e-4)
    assert last["timestamp"] == pytest.approx(1317042540.15, abs=1e-6)
    files_of_day = "--calibration day/calib_cam_to_cam.txt --calibration day/calib_velo_to_cam.txt"
    summary = raymill(f"drive --name {name} {files_of_day} --colored-only -o map.ply --json")
    assert len(read_ply((tmp_path / "map.ply").read_bytes())) == summary["colored"] > 5000
    raymill(f"drives delete {name}")


def test_text_files_as_an_editor_saves_them_give_the_same(raymill, tmp_path):
    def maps():
        for folder in "day/drive_sync", "odometry/sequences/04":
            yield raymill(f"drive {folder} --before 0 --after 0 --format pcd -o -")

    clean = list(maps())
    for path in tmp_path.rglob("*.txt"):
        text = path.read_text().replace(" ", "\t").replace("\n", " \r\n\r\n")
        write(path, "\ufeff# saved again\r\n" + text)
    assert list(maps()) == clean


def test_what_a_folder_lacks_is_named(raymill, tmp_path):
    scans = "odometry/sequences/04/velodyne"
    raymill.fails("drive day -o depth", 1, "no sweeps")
    raymill.fails(f"drive {scans} -o depth", 1, "--poses")
    raymill.fails(f"drive {scans} --poses odometry/poses/04.txt -o depth", 1, "--calibration")
    raymill.fails("drive day/drive_sync -o depth.png", 2, "give a folder")
    raymill.fails("drive day/drive_sync -o map.laz", 2, "a map's file")
    raymill.fails("drive day/drive_sync --outputs depth,overlay -o depth", 2, "one name")
    raymill.fails("drive day/drive_sync -o day/drive_sync/image_02/data", 2, "is an input")
    write(tmp_path / "odometry/poses/04.txt", "1 0 0 0 0 1 0 0 0 0 1 0\n")
    raymill.fails("drive odometry/sequences/04 -o depth", 1, "1 lines for 3 sweeps")
    write(tmp_path / "day/drive_sync/oxts/timestamps.txt", stamps(3))
    raymill.fails("drive day/drive_sync -o depth", 1, "_sync")
    (tmp_path / "day/calib_imu_to_velo.txt").unlink()
    raymill.fails("drive day/drive_sync -o depth", 1, "calib_imu_to_velo.txt")


def test_poses_are_needed_only_for_the_frames_that_are_taken(raymill, tmp_path):
    for i in range(FRAMES):
        write(tmp_path / f"scans/{3000 + i}.xyz", "10 0 0\n10 1 0\n")
    write(tmp_path / "two.txt", "1 0 0 0 0 1 0 0 0 0 1 0\n" * 2)
    assert raymill("drive scans --poses two.txt --frames 2 --json")["points"] == 4
    raymill.fails("drive scans --poses two.txt --json", 1, "2 lines for 3 sweeps")


def test_calibrate_finds_the_frames_that_a_drive_would(raymill, tmp_path):
    def edges(line):
        process = raymill.start(f"calibrate {line} --search-degrees 1 --frames 1 --json")
        return json.loads(process.communicate()[0])["edges"]

    sequence = tmp_path / "odometry/sequences/04"
    write(sequence / "poses.txt", "calibration needs no poses")
    write(sequence / "calib.txt", files.kitti_text({"P3": PROJECTION, "Tr": MOUNT[:3]}))
    (sequence / "image_2").rename(sequence / "image_3")
    write_frames(tmp_path / "mixed", tmp_path / "mixed", 6)
    write(tmp_path / "mixed/times.txt", "0\n0.1\n0.2\n")
    mixed = edges(f"mixed --calibration {sequence}/calib.txt --select P3")
    assert edges(f"{sequence} --select P3") == mixed and mixed[0] > 0


def test_project_writes_the_coloured_cloud_with_its_intensity(raymill, tmp_path):
    inputs = "{0}/velodyne/000000.bin --calibration {0}/calib.txt --photo {0}/image_2/000000.png"
    raymill(f"project {inputs.format('odometry/sequences/04')} -o x.ply")
    cloud, sent = read_ply((tmp_path / "x.ply").read_bytes()), drives.sweep(0)
    cloud, sent = cloud[cloud["x"] != 0], sent[sent["x"] != 0]
    assert np.array_equal(columns(cloud, *"xyz", "intensity"), columns(sent, *"xyz", "intensity"))
    van = cloud[cloud["intensity"] == 0.75]
    assert np.median(van["blue"]) > 3 * np.median(van["red"]) > 0
