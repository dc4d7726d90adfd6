"""The folders that `raymill fuse` reads, as their makers lay them out and as they go wrong."""

import json

import numpy as np
import pytest
from harness import read_safetensors
from PIL import Image

from demo import fusion as furnished
from demo.fusion_shapes import distance, photograph, pinhole, pixel_rays
from tests.integration.client_support import token_of
from tests.integration.test_client_command import Shell
from tests.integration.test_fusion_sensors import AHEAD, CAMERA, GREEN, ROOM, moved, share_of, sweep

POSES = [moved(0.02 * i, 0.01 * i) @ AHEAD for i in range(3)]
K = np.array(CAMERA["K"])
LARGE = pinhole(160, 120, 140)


class Folder:
    def __init__(self, curl, path):
        self.path, self.solids, self.poses = path / "take", ROOM, POSES
        self.shell = Shell(path, RAYMILL_URL=curl.url, RAYMILL_TOKEN=token_of(curl))

    def furnish(self):
        """The bare room cannot be tracked in."""
        self.solids, self.poses = furnished.ROOM, furnished.walk(3, 0.01)

    def file(self, name):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        return self.path / name

    def frames(self, depth, color, scale=1000, color_camera=CAMERA):
        """Writes the frames under those patterns of their number."""
        for number, pose in enumerate(self.poses):
            metres = photograph(self.solids, pixel_rays(CAMERA), pose)[0]
            units = (metres * scale).round().astype(np.uint16)
            Image.fromarray(units).save(self.file(depth.format(number)))
            picture = photograph(self.solids, pixel_rays(color_camera), pose)[1]
            Image.fromarray(picture).save(self.file(color.format(number)), quality=95)

    def tum(self, times=(0, 0.1, 0.2), color_times=None, **looks):
        self.frames("depth/{}.png", "rgb/{}.png", **{"scale": 5000, **looks})
        for name, stamps in ("depth", times), ("rgb", color_times or times):
            lines = [f"{time} {name}/{number}.png\n" for number, time in enumerate(stamps)]
            self.file(f"{name}.txt").write_text("".join(lines))
        np.savetxt(self.file("camera-intrinsics.txt"), K)
        self.truth(-1, *sorted(times), 1)

    def truth(self, *times):
        np.savetxt(
            self.file("groundtruth.txt"), [[t, 0, 0, 0, -0.5, 0.5, -0.5, 0.5] for t in times]
        )

    def fuse(self, options="--poses"):
        process = self.shell.start(f"fuse take --voxel-size .04 --json -o a.safetensors {options}")
        output, errors = process.communicate(timeout=300)
        assert process.returncode == 0, errors
        self.trajectory = json.loads(output)["trajectory"]
        self.mesh = read_safetensors((self.path.parent / "a.safetensors").read_bytes())[0]
        return "".join(line for line in errors.decode().splitlines() if "warning" in line)

    def check_room(self, poses=POSES):
        assert np.allclose([frame["world_from_camera"] for frame in self.trajectory], poses)
        assert np.percentile(np.abs(distance(ROOM, self.mesh["vertices"])), 90) < 0.01
        self.check_colors()

    def check_colors(self):
        wall = (np.abs(self.mesh["vertices"] - [2, 0, 0]) < [0.05, 0.8, 0.5]).all(1)
        assert share_of(self.mesh["colors"][wall].astype(int), GREEN) > 0.9


@pytest.fixture
def folder(curl, tmp_path):
    return Folder(curl, tmp_path)


def test_open3ds_layout(folder):
    folder.frames("depth/{:06}.png", "image/{:06}.jpg")
    camera = {"width": 80, "height": 60, "intrinsic_matrix": K.T.ravel().tolist()}
    folder.file("camera_intrinsic.json").write_text(json.dumps(camera))
    folder.shell.fails("fuse take --poses -o a.ply", 1, "trajectory.log")
    lines = [f"{i} {i} {i + 1}\n" + "\n".join(map(row_text, pose)) for i, pose in enumerate(POSES)]
    folder.file("scene/trajectory.log").write_text("\n".join(lines[:2]))
    folder.shell.fails("fuse take --poses -o a.ply", 1, "2 poses for 3 frames")
    folder.file("scene/trajectory.log").write_text("\n".join(lines))
    assert not folder.fuse()
    folder.check_room()


def row_text(row):
    return " ".join(map(str, row))


@pytest.mark.parametrize("color_camera", [LARGE, pinhole(160, 100, 90)])
def test_scannets_layout(folder, color_camera):
    folder.frames("depth/{}.png", "color/{}.jpg", color_camera=color_camera)
    for name, camera in ("depth", CAMERA), ("color", color_camera):
        matrix = np.eye(4)
        np.savetxt(folder.file(f"intrinsic/extrinsic_{name}.txt"), matrix)
        matrix[:3, :3] = camera["K"]
        np.savetxt(folder.file(f"intrinsic/intrinsic_{name}.txt"), matrix)
    for number, pose in enumerate([POSES[0], np.full((4, 4), -np.inf), POSES[2]]):
        np.savetxt(folder.file(f"pose/{number}.txt"), pose)
    assert "1 of 3 frames have no pose" in folder.fuse()
    folder.check_room(POSES[::2])


def test_replicas_layout(folder):
    folder.frames("results/depth{:06}.png", "results/frame{:06}.jpg", 6553.5)
    camera = {"w": 80.0, "h": 60, "fx": 70, "fy": 70.0, "cx": 39.5, "cy": 29.5, "scale": 6553.5}
    folder.file("../cam_params.json").write_text(json.dumps({"camera": camera}))
    np.savetxt(folder.file("traj.txt"), np.reshape(POSES, (-1, 16)))
    assert not folder.fuse()
    folder.check_room()
    folder.file("results/depth000001.png").unlink()
    folder.fuse()
    folder.check_room(POSES[::2])


def test_seven_scenes_with_a_lost_pose_and_a_4x4_camera(folder):
    folder.frames("frame-{:06}.depth.png", "frame-{:06}.color.png")
    np.savetxt(folder.file("camera-intrinsics.txt"), np.pad(K, (0, 1)) + np.diag([0, 0, 0, 1]))
    for number, pose in enumerate([np.full((4, 4), np.inf), *POSES[1:]]):
        np.savetxt(folder.file(f"frame-{number:06}.pose.txt"), pose)
    assert "1 of 3 frames have no pose" in folder.fuse()
    folder.check_room(POSES[1:])


def test_pictures_of_any_size(folder):
    folder.tum(color_camera=LARGE)
    assert not folder.fuse("--poses --frames 1")
    folder.check_room(POSES[:1])
    folder.tum(color_camera=pinhole(160, 90, 80))
    assert "--color-camera" in folder.fuse() and "colors" not in folder.mesh
    assert not folder.fuse('--poses --frames 1 --color-camera {"K":[80,0,79.5,0,80,44.5,0,0,1]}')
    folder.check_colors()


def test_late_pictures_get_a_warning(folder):
    folder.tum(color_times=(5, 5.1, 5.2))
    assert "3 of 3 frames get no colour" in folder.fuse() and "colors" not in folder.mesh


def test_stamps_that_go_back_get_a_warning(folder):
    folder.furnish()
    folder.tum(times=(0.017, 0.005, 0.016))
    assert "line 2: the timestamps go back" in folder.fuse("")
    assert np.allclose([frame["timestamp"] for frame in folder.trajectory], np.arange(3) / 30)
    folder.file("depth.txt").write_text("0.017 depth/2.png\n0.005 depth/0.png\n0.016 depth/1.png")
    assert "sorted" in folder.fuse("")
    assert [frame["timestamp"] for frame in folder.trajectory] == [0.005, 0.016, 0.017]


def test_millimetres_in_tums_layout_get_a_warning(folder):
    folder.tum(scale=1000)
    assert "--depth-scale 1000" in folder.fuse()
    assert not folder.fuse("--poses --depth-scale 1000")


def test_intrinsics_for_another_size_get_a_warning(folder):
    folder.tum()
    np.savetxt(folder.file("camera-intrinsics.txt"), LARGE["K"])
    assert "K is for about 160 x 120" in folder.fuse()


def test_frames_outside_the_true_path_are_left_out(folder):
    folder.tum()
    folder.truth(0.09, 0.15)
    assert "2 of 3 frames have no pose" in folder.fuse()
    assert [frame["timestamp"] for frame in folder.trajectory] == [0.1]


def test_a_bare_wall_is_named_as_degenerate(folder):
    for number in range(3):
        Image.fromarray(np.full((60, 80), 1500, np.uint16)).save(folder.file(f"{number}.png"))
    line = "fuse take --intrinsics 70,70,39.5,29.5 --voxel-size .04 -q -o a.ply"
    folder.shell.fails(line, 1, "degenerate", "bare wall")


def test_a_run_of_lost_frames_ends_nothing(folder):
    folder.furnish()
    folder.frames("depth/{:02}.png", "unused/{}.png")
    folder.file("depth/02.png").rename(folder.file("depth/40.png"))
    for number in range(2, 30):
        Image.fromarray(np.zeros((60, 80), np.uint16)).save(folder.file(f"depth/{number:02}.png"))
    warnings = folder.fuse("--intrinsics 70,70,39.5,29.5")
    lost = sum(frame["status"] == "lost" for frame in folder.trajectory)
    assert len(folder.trajectory) == 31 and lost >= 28
    assert f"lost on {lost} of 31 frames (mostly no_depth)" in warnings


def test_a_folder_of_scans(folder):
    poses = [moved(0.1 * i) for i in range(2)]
    for number, pose in enumerate(poses):
        sweep(lambda _, pose=pose: pose)[:, :4].tofile(folder.file(f"{number}.bin"))
        picture = photograph(ROOM, pixel_rays(LARGE), pose @ AHEAD)[1]
        Image.fromarray(picture).save(folder.file(f"{number}.png"))
    np.savetxt(folder.file("poses.txt"), [pose[:3].ravel() for pose in poses])
    camera = {**LARGE, "camera_from_lidar": np.linalg.inv(AHEAD).tolist()}
    folder.file("camera.json").write_text(json.dumps(camera))
    assert not folder.fuse("--create lidar.width=512 --calibration take/camera.json")
    assert np.allclose(folder.trajectory[1]["world_from_camera"], poses[1] @ AHEAD)
    folder.check_colors()


def test_folders_in_any_case_and_a_camera_by_columns(folder):
    folder.furnish()
    folder.frames("Depths/{}.png", "RGB/{}.png")
    np.savetxt(folder.file("camera-intrinsics.txt"), K.T)
    assert not folder.fuse("") and "colors" in folder.mesh
    by_matrix = folder.mesh["vertices"]
    folder.file("camera-intrinsics.txt").unlink()
    camera = {"width": 80, "height": 60, "intrinsic_matrix": K.T.ravel().tolist()}
    folder.file("open3d.json").write_text(json.dumps(camera))
    assert not folder.fuse("--calibration take/open3d.json")
    assert np.array_equal(folder.mesh["vertices"], by_matrix)
    folder.file("Depths").rename(folder.file("range"))
    folder.shell.fails("fuse take -o a.ply", 1, "holds no depth frames")


def test_a_damaged_file_is_named(folder):
    folder.tum()
    path = folder.file("depth/2.png")
    path.write_bytes(path.read_bytes()[:100])
    folder.shell.fails(
        "fuse take --poses -q --voxel-size .04 -o a.ply", 1, "depth/2.png", "cut short"
    )


def test_poses_in_other_units_are_named(folder):
    folder.tum()
    folder.truth(1e9, 2e9)
    folder.shell.fails("fuse take --poses -o a.ply", 1, "1000000000 to 2000000000", "seconds")
    rows = [[t, 50 * t, 0, 0, 0, 0, 0, 1] for t in (0, 0.1, 0.2)]
    np.savetxt(folder.file("groundtruth.txt"), rows)
    assert "poses are in metres" in folder.fuse()
