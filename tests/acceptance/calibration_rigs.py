"""Real rigs with their published calibrations. test_calibration.py says where they come from."""

import json
from dataclasses import dataclass, replace

import numpy as np
from harness import DATA

from tests.reference.calibration import as_pose, kitti_camera, labelled_numbers


@dataclass(frozen=True)
class Frames:
    sweeps: list
    photos: list
    camera: dict
    published: np.ndarray

    def __len__(self):
        return len(self.sweeps)

    def __getitem__(self, chosen):
        indices = np.arange(len(self))[chosen]
        sweeps, photos = ([files[i] for i in indices] for files in (self.sweeps, self.photos))
        return replace(self, sweeps=sweeps, photos=photos)

    def __add__(self, other):
        return replace(self, sweeps=self.sweeps + other.sweeps, photos=self.photos + other.photos)

    def spread(self, count, rng):
        """That many frames at even steps, from a random one on."""
        step = len(self) // count
        return self[rng.integers(len(self) - step * (count - 1)) + step * np.arange(count)]


def kitti(sweeps, photos, calibration=DATA / "lidar/kitti/000001.txt"):
    intrinsics, published = kitti_camera(calibration)
    return Frames(sweeps, photos, {"K": intrinsics.tolist()}, published)


def kitti_drives(root):
    """The two raw drives are of the day of the object frame 000001, and share its calibration."""

    def drive(folder, sweeps, photos, *calibration):
        scans = sorted((folder / sweeps).glob("*.bin"))
        return kitti(scans, [folder / photos / f"{scan.stem}.png" for scan in scans], *calibration)

    sample, raw = root / "kitti-sample/KITTI_SAMPLE", ("velodyne_points/data", "image_02/data")
    odometry = sample / "ODOMETRY/sequences/04"
    return {
        "raw 0009": drive(sample / "RAW/2011_09_26/2011_09_26_drive_0009_sync", *raw),
        "braking car": drive(root / "sfnd/images/KITTI/2011_09_26", *raw),
        "odometry 04": drive(odometry, "velodyne", "image_2", odometry / "calib.txt"),
    }


def kitti_object():
    return kitti([DATA / "lidar/kitti/000001.bin"], [DATA / "lidar/kitti/000001.jpg"])


def with_fewer_lasers(frames, lasers):
    """KITTI's files hold one laser after another, each from straight ahead."""

    def thinned(path):
        points = np.fromfile(path, np.float32).reshape(-1, 4)
        azimuth = np.arctan2(points[:, 1], points[:, 0])
        starts = (azimuth[:-1] < 0) & (azimuth[1:] >= 0) & (azimuth[1:] < 1)
        return points[np.r_[0, np.cumsum(starts)] % (64 // lasers) == 0]

    return replace(frames, sweeps=[thinned(path) for path in frames.sweeps])


def opencalib(root):
    def rig(*names):
        ours = root / "opencalib/lidar2camera/auto_calib_v2.0/data/ours"
        file = labelled_numbers(ours / names[0] / "calib.txt")
        return Frames(
            [ours / name / "calib.pcd" for name in names],
            [next((ours / name).glob("calib.[jp][pn]g")) for name in names],
            {"K": file["K"].tolist(), "distortion": file["D"].tolist()},
            as_pose(file["T"]),
        )

    return {"OpenCalib 1 and 2": rig("1", "2"), "OpenCalib 3": rig("3")}


def sustechpoints(root):
    def rig(camera):
        example = root / "sustechpoints/data/example"
        file = json.loads((example / f"calib/camera/{camera}.json").read_text())
        photos = sorted((example / "camera" / camera).glob("*.jpg"))
        sweeps = [example / f"lidar/{photo.stem}.pcd" for photo in photos]
        return Frames(sweeps, photos, {"K": file["intrinsic"]}, as_pose(file["extrinsic"]))

    return {f"SUSTechPOINTS {camera}": rig(camera) for camera in ("front", "left", "right")}
