"""Real recordings as bags, against what their folders give. With `pytest -s`, each test prints its
figures. RAYMILL_RECORDINGS names a folder with kitti-sample (see test_calibration.py), fr1_rpy (see
rgbd_recordings.py) and ouster/test.mcap, which is tests/testdata/test.mcap of the repository
virtual-vehicle/pointcloudset on github.com."""

import json
import os
import shutil
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest
import raymill
from harness import BIN, Server, read_safetensors
from harness.bags import FORMATS, BagWriter, png_of
from PIL import Image
from raymill.ros.bag.reader import Bag
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from tests.integration.ros_support import environment_of, pictures_in, raymill_ros

pytestmark = pytest.mark.filterwarnings("ignore::raymill.RaymillWarning")

LEFT = "/kitti/left/image_rect_color"


@pytest.fixture(scope="module")
def root():
    if "RAYMILL_RECORDINGS" not in os.environ:
        pytest.skip("needs RAYMILL_RECORDINGS; see the top of this file")
    return Path(os.environ["RAYMILL_RECORDINGS"])


@pytest.fixture(scope="module")
def url():
    with Server() as server:
        yield server.url


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    """The bags are large, and pytest would keep them."""
    monkeypatch.chdir(tmp_path)
    yield
    shutil.rmtree(tmp_path)


def command(url, *words):
    subprocess.run([BIN / "raymill", *map(str, words), "--url", url, "-q"], check=True)


def seven(matrix):
    return [*matrix[:3, 3], *Rotation.from_matrix(matrix[:3, :3]).as_quat()]


class Kitti:
    """Raw drive 0009, and what the commands make of its folder."""

    def __init__(self, root, url, out):
        day = root / "kitti-sample/KITTI_SAMPLE/RAW/2011_09_26"
        self.folder, self.out = day / "2011_09_26_drive_0009_sync", out
        self.files = [day / "calib_cam_to_cam.txt", day / "calib_velo_to_cam.txt"]
        self.scans = sorted(self.folder.glob("velodyne_points/data/*.bin"))
        self.stamps = self.times("velodyne_points")
        command(url, "drive", self.folder, "--name", "kitti", "-o", out / "depth")
        sweeps = raymill.Client(url).drive("kitti").sweeps().summary["sweeps"]
        self.poses = [np.array(sweep["world_from_lidar"]) for sweep in sweeps]
        self.turn = (self.stamps[-1] - self.stamps[0]) / 1e9 / (len(self.stamps) - 1)
        command(url, "fuse", self.folder, "--voxel-size", 0.2, "-o", out / "mesh.safetensors")
        command(url, "calibrate", self.folder, "-o", out / "calibration.json")

    def times(self, sensor):
        lines = (self.folder / sensor / "timestamps.txt").read_text().splitlines()
        return np.array(lines[: len(self.scans)], "datetime64[ns]").astype(np.int64)

    def numbers(self, file, key):
        lines = dict(line.split(":", 1) for line in (self.folder.parent / file).open())
        return np.array(lines[key].split(), float)

    def extrinsic(self, file):
        turn, shift = self.numbers(file, "R").reshape(3, 3), self.numbers(file, "T")
        return np.vstack([np.column_stack([turn, shift]), [0, 0, 0, 1]])

    def write(self, path, format, laps=1, photo_times=False):
        """By ROS's convention for a stereo rig: both cameras have camera 0's frame. Each further
        lap drives the same street the other way."""
        lidar_from_imu = self.extrinsic("calib_imu_to_velo.txt")
        links = [
            ("base_link", "velodyne", seven(np.linalg.inv(lidar_from_imu))),
            ("velodyne", "stereo", seven(np.linalg.inv(self.extrinsic("calib_velo_to_cam.txt")))),
        ]
        sides = {"left": "02", "right": "03"}
        delays = {side: self.times(f"image_{n}") - self.stamps for side, n in sides.items()}
        with BagWriter(path, format) as bag:
            bag.write("/tf_static", self.stamps[0], bag.tf(0, links))
            for side, n in sides.items():
                k, d, r, p = (
                    self.numbers("calib_cam_to_cam.txt", key)
                    for key in (f"K_{n}", f"D_{n}", "R_rect_00", f"P_rect_{n}")
                )
                camera = {"width": 1242, "height": 375, "K": k, "distortion": d}
                info = bag.camera_info(0, "stereo", camera, R=r, P=p)
                bag.write(f"/kitti/{side}/camera_info", self.stamps[0], info)
            for lap, step in np.ndindex(laps, len(self.scans)):
                i = -1 - step if lap % 2 else step
                stamp = self.stamps[step] + lap * round(self.turn * len(self.scans) * 1e9)
                pose = seven(self.poses[i] @ lidar_from_imu)
                bag.write("/tf", stamp, bag.tf(stamp, [("odom", "base_link", pose)]))
                points = np.fromfile(self.scans[i], "f4").reshape(-1, 4)
                bag.write("/kitti/points", stamp, bag.cloud(stamp, "velodyne", points))
                for side, n in sides.items():
                    file = self.folder / f"image_{n}/data/{self.scans[i].stem}.png"
                    taken = stamp + photo_times * delays[side][i]
                    if side == "left":
                        image = bag.image(taken, "stereo", np.asarray(Image.open(file)), "rgb8")
                        bag.write(LEFT, stamp, image)
                    else:
                        image = bag.compressed(taken, "stereo", "png", file.read_bytes())
                        bag.write("/kitti/right/image_rect_color/compressed", stamp, image)
        return path


@pytest.fixture(scope="module")
def kitti(root, url, tmp_path_factory):
    return Kitti(root, url, tmp_path_factory.mktemp("kitti"))


def share_unlike(ours, theirs):
    """Of the filled pixels, those that differ by more than the PNG's last unit."""
    assert ours.shape == theirs.shape
    return (abs(ours.astype(int) - theirs) > 1).sum() / (theirs > 0).sum()


def compare_meshes(ours, theirs):
    """The share of vertices within a millimetre of the other mesh's, the lesser of both ways, and
    the mean difference in colour."""
    meshes = [read_safetensors(Path(path).read_bytes())[0] for path in (ours, theirs)]
    near = []
    for one, other in (meshes, meshes[::-1]):
        distance, index = cKDTree(other["vertices"]).query(one["vertices"])
        near.append((distance < 1e-3).mean())
    return min(near), abs(one["colors"].astype(int) - other["colors"][index]).mean()


@pytest.mark.parametrize("format", FORMATS)
def test_kitti_gives_what_its_folder_gives(kitti, url, format):
    bag, client = kitti.write(Path(f"kitti.{format}"), format), raymill.Client(url)

    raymill_ros(url, "project", bag, "-o", "one")
    for side, select in (("left", "P2"), ("right", "P3")):
        for number, scan in enumerate(kitti.scans):
            client.project(scan, kitti.files, select=select, outputs="depth", format="png").save(
                f"{number:03}.png"
            )
        ours = pictures_in(Path(f"one/kitti_{side}_rect_color/depth"))
        unlike = share_unlike(ours, pictures_in(Path()))
        print(f"\n{format}: {unlike:.4%} of the {side} camera's pixels differ", end="")
        assert unlike < 1e-3

    spin = "--create", "spin=clockwise", "--create", f"sweep_duration={kitti.turn}"
    neighbours = "--before", 5, "--after", 5
    raymill_ros(url, "project", bag, "--camera", LEFT, *neighbours, *spin, "-o", "many")
    ours = pictures_in(Path("many/kitti_left_rect_color/depth"))
    unlike = share_unlike(ours, pictures_in(kitti.out / "depth"))
    print(f"; {unlike:.4%} from eleven sweeps", end="")
    assert unlike < 1e-3

    spin = [word if word == "--create" else f"lidar.{word}" for word in spin]
    options = "--camera", LEFT, "--voxel-size", 0.2, "--create", "min_depth=2.5", *spin
    raymill_ros(url, "fuse", bag, *options, "-o", "mesh.safetensors")
    near, color = compare_meshes("mesh.safetensors", kitti.out / "mesh.safetensors")
    print(f"; {near:.3%} of the mesh within 1 mm, colours within {color:.3f}", end="")
    assert near > 0.995 and color < 0.5

    found = json.loads(raymill_ros(url, "calibrate", bag, "--camera", LEFT, "--json").stdout)
    theirs = json.loads((kitti.out / "calibration.json").read_text())
    change = np.array(found["camera_from_lidar"]) @ np.linalg.inv(theirs["camera_from_lidar"])
    degrees = np.degrees(Rotation.from_matrix(change[:3, :3]).magnitude())
    metres = np.linalg.norm(change[:3, 3])
    print(f"; calibration within {degrees:.4f} degrees and {1000 * metres:.1f} mm", end="")
    assert found["verdict"] == theirs["verdict"] == "good" and degrees < 0.05 and metres < 0.01

    options = "--bounds", "-40,-40,80,80", "--cell-size", 0.2, "--min-range", 3
    options += "--create", "z_min=-10", "--create", "z_max=20"
    raymill_ros(url, "heightmap", bag, *options, "-o", "height.npy")
    grid = {"width": 600, "height": 600, "cell_size": 0.2, "origin": [-40, 80], "dz": 0.05}
    own = client.put_heightmap("own", mode="robot", z_min=-10, z_max=20, replace=True, **grid)
    for scan, pose in zip(kitti.scans, kitti.poses, strict=True):
        own.add(scan.stem, scan, world_from_sensor=pose, min_range=3)
    theirs = own.estimate(outputs="height")["height"]
    unlike = (~np.isclose(np.load("height.npy"), theirs, 0, 1e-3, True)).sum()
    print(f"; {unlike} of {np.isfinite(theirs).sum()} heights differ")
    assert unlike < 1e-3 * np.isfinite(theirs).sum()


def test_kitti_with_the_photos_own_stamps(kitti, url):
    """They are 10.5 ms after the sweeps, though the lidar triggers the cameras."""
    bag = kitti.write(Path("kitti"), "mcap", photo_times=True)
    errors, nearly = {}, ["--time-offset", f"{LEFT}=-0.009"]
    for name, flags in {"stamps": [], "synchronized": ["--synchronized"], "nearly": nearly}.items():
        found = raymill_ros(url, "calibrate", bag, "--camera", LEFT, "--json", *flags)
        assert ("depends on the stamps" in found.stderr) == (name == "stamps")
        change = json.loads(found.stdout)["change"]
        errors[name] = [
            np.linalg.norm(change[key]) for key in ("rotation_degrees", "translation_m")
        ]
        print(f"\n{name}: {{:.2f}} degrees and {{:.3f}} m".format(*errors[name]), change)
    for name, (degrees, metres) in errors.items():
        assert degrees < 0.2 and metres < (0.1 if name == "stamps" else 0.06)


def write_tum(folder, path, format):
    """Depth is raw in one format, compressedDepth in the second, and PNG in the third."""
    lists = [(folder / f"{name}.txt").read_text() for name in ("depth", "rgb", "groundtruth")]
    rows = [
        (int(Decimal(line.split()[0]) * 10**9), kind, line.split()[1:])
        for kind, text in enumerate(lists)
        for line in text.splitlines()
        if line[:1] != "#"
    ]
    camera = {"width": 640, "height": 480, "K": [517.3, 0, 318.6, 0, 516.5, 255.3, 0, 0, 1]}
    frame = "/openni_rgb_optical_frame"
    with BagWriter(path, format) as bag:
        for stamp, kind, words in sorted(rows, key=lambda row: row[0]):
            if kind == 2:
                bag.write("/tf", stamp, bag.tf(stamp, [("/world", frame, [*map(float, words)])]))
                continue
            file, name = folder / words[0], "/camera/rgb" if kind else "/camera/depth"
            bag.write(f"{name}/camera_info", stamp, bag.camera_info(stamp, frame, camera))
            if format == "bag":
                pixels = np.asarray(Image.open(file)).astype("u1" if kind else "u2")
                image = bag.image(stamp, frame, pixels, "rgb8" if kind else "16UC1")
                bag.write(f"{name}/image", stamp, image)
            elif kind or format == "mcap":
                image = bag.compressed(stamp, frame, "png", file.read_bytes())
                bag.write(f"{name}/image/compressed", stamp, image)
            else:
                content = bytes(12) + png_of(np.asarray(Image.open(file)).astype("u2"))
                image = bag.compressed(stamp, frame, "16UC1; compressedDepth png", content)
                bag.write(f"{name}/image/compressedDepth", stamp, image)
    return path


FUSIONS = {"tracked": ["--create", "downsample=2"], "given": ["--poses"]}


def fusion_words(name, out):
    files = "-o", out / f"{name}.safetensors", "--trajectory", out / f"{name}.txt"
    return *FUSIONS[name], "--voxel-size", 0.02, *files


@pytest.fixture(scope="module")
def tum_results(root, url, tmp_path_factory):
    out = tmp_path_factory.mktemp("tum")
    for name in FUSIONS:
        command(url, "fuse", root / "fr1_rpy", *fusion_words(name, out))
    return out


@pytest.mark.parametrize("format", FORMATS)
def test_fr1_rpy_gives_what_its_folder_gives(root, url, tum_results, format):
    bag = write_tum(root / "fr1_rpy", Path(f"rpy.{format}"), format)
    for name in FUSIONS:
        done = raymill_ros(url, "fuse", bag, "--depth-scale", 5000, *fusion_words(name, Path()))
        ours, theirs = (np.loadtxt(out / f"{name}.txt") for out in (Path(), tum_results))
        assert ours.shape == theirs.shape and len(ours) > 700, done.stderr
        apart = abs(ours - theirs).max()
        near, color = compare_meshes(f"{name}.safetensors", tum_results / f"{name}.safetensors")
        print(
            f"\n{format}, {name}: {len(ours)} poses within {apart:.1g}; {near:.3%} of the mesh "
            f"within 1 mm, colours within {color:.3f}"
        )
        assert near > 0.995 and color < 0.5
        # Between two poses, tf goes along a line and the server along a screw. That shows only
        # where the ground truth has a gap.
        truth = np.loadtxt(root / "fr1_rpy/groundtruth.txt")[:, 0]
        in_gap = np.diff(truth)[np.searchsorted(truth, ours[:, 0]) - 1] > 0.015
        assert abs(ours - theirs)[~in_gap].max() < 2e-5 and apart < 1.5e-4


def test_the_real_ouster_recording_makes_a_heightmap(root, url):
    """It is an MCAP of ROS 1 messages, of a lidar that stands still."""
    path, bounds = root / "ouster/test.mcap", ("--bounds", "-15,-15,15,15", "--cell-size", 0.1)
    raymill_ros(url, "heightmap", path, "-o", "room.tif")
    summary = json.loads(
        raymill_ros(url, "heightmap", path, *bounds, "--json", "-o", "h.npy").stdout
    )
    assert (summary["frames"], summary["world_frame"]) == (2, "os1_sensor")

    # The scan's own highest returns, with the half turn and 36 mm that its tf has.
    with Bag([path], pytest.fail) as bag:
        *_, (_, message) = bag.messages("/os1_cloud_node/points")
    x, y, z = message.data.view("f4").reshape(-1, message.point_step // 4)[:, :3].T
    real = np.hypot(x, y) > 0.5
    highest = np.full((300, 300), np.nan)
    cells = ((15 + y[real]) / 0.1).astype(int), ((15 - x[real]) / 0.1).astype(int)
    np.fmax.at(highest, cells, z[real] + 0.03618)
    heights = np.load("h.npy")
    near = (abs(heights - highest) < 0.05)[np.isfinite(highest)]
    print(f"\n{near.mean():.1%} of {len(near)} cells are within 5 cm of their highest return")
    assert len(near) > 1000 and near.mean() > 0.85  # some of the others are overhangs


def peak_megabytes(url, *words):
    """By the process's own account, since ru_maxrss would start at this process's size."""
    script = (
        "from raymill.ros.command import main; code = main(); "
        "print(open('/proc/self/status').read()); raise SystemExit(code)"
    )
    environment = environment_of(url, PYTHONPATH=os.pathsep.join(sys.path))
    command = [sys.executable, "-c", script, *map(str, words), "-q"]
    status = subprocess.check_output(command, env=environment, text=True)
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


@pytest.mark.parametrize("format", FORMATS)
def test_a_bag_ten_times_as_long_takes_no_more_memory(kitti, url, format):
    bags = [kitti.write(Path(f"{laps}.{format}"), format, laps) for laps in (1, 10)]
    tasks = {
        "project": ["project", "-o", "depth"],
        "neighbours": ["project", "--camera", LEFT, "--before", 1, "--after", 1, "-o", "depth"],
        "heightmap": ["heightmap", "--cell-size", 0.5, "-o", "map.tif"],
        "fuse": ["fuse", "--camera", LEFT, "--voxel-size", 0.5, "-o", "mesh.ply"],
        "calibrate": ["calibrate", "--camera", LEFT, "--frames", 7],
    }
    for name, words in tasks.items() if format == "mcap" else [("project", tasks["project"])]:
        short, long = (peak_megabytes(url, *words, bag) for bag in bags)
        print(f"\n{format}, {name}: {short:.0f} MiB for 51 scans, {long:.0f} MiB for 510", end="")
        assert long < short + 25  # the allocator alone varies by 15, and the bag grows by 1,900
