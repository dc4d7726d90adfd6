"""Real RGB-D recordings, and how a trajectory through each is judged.

RAYMILL_RECORDINGS names a folder with these folders of repositories on github.com:

    fr1_rpy         jmstark/gpu_odometry: data
    realsense_loop  tronphan/3D-Rendering: T265 Registration/dataset/realsense
    desk_loop       Taeyoung96/Make-ORB-SLAM2-RGBD-dataset
    ovni            antunsz/projeto-ovni: dataset/realsense
"""

import json
from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation, Slerp


@dataclass
class Recording:
    settings: dict
    depth: list
    color: list
    reference: np.ndarray | None = None  # world_from_camera, [n, 4, 4]


def camera(fx, fy, cx, cy):
    return {"width": 640, "height": 480, "K": [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]}


def matrices(positions, rotations):
    poses = np.tile(np.eye(4), (len(positions), 1, 1))
    poses[:, :3, :3], poses[:, :3, 3] = rotations.as_matrix(), positions
    return poses


def fr1_rpy(folder):
    """Each depth frame gets the photo that is nearest in time."""
    depth, color = (np.genfromtxt(folder / name, str) for name in ("depth.txt", "rgb.txt"))
    times, truth = depth[:, 0].astype(float), np.loadtxt(folder / "groundtruth.txt")
    nearest = np.abs(times[:, None] - color[:, 0].astype(float)).argmin(1)
    truth = truth[np.unique(truth[:, 0], return_index=True)[1]]
    times = times.clip(truth[0, 0], truth[-1, 0])
    positions = np.transpose([np.interp(times, truth[:, 0], truth[:, axis]) for axis in (1, 2, 3)])
    return Recording(
        {"camera": camera(517.3, 516.5, 318.6, 255.3), "depth_scale": 5000},
        [folder / name for name in depth[:, 1]],
        [folder / name for name in color[nearest, 1]],
        matrices(positions, Slerp(truth[:, 0], Rotation.from_quat(truth[:, 4:]))(times)),
    )


def ovni(folder):
    matrix = json.loads((folder / "camera_intrinsic.json").read_text())["intrinsic_matrix"]
    return Recording(
        {"camera": camera(*np.take(matrix, [0, 4, 6, 7]))},
        *(sorted((folder / name).iterdir()) for name in ("depth", "color")),
    )


def realsense_loop(folder):
    """The reference is a T265 beside the camera, whose y and z point the other way."""
    recording, rows = (
        ovni(folder),
        np.loadtxt(folder / "camera_pose.csv", skiprows=1, delimiter=","),
    )
    poses = matrices(rows[:, 1:4], Rotation.from_quat(rows[:, 4:8]))[: len(recording.depth)]
    recording.reference = poses @ np.diag([1, -1, -1, 1])
    return recording


def desk_loop(folder):
    """It has no intrinsics, so these are a typical D435's."""
    depth = sorted((folder / "depths").iterdir())
    color = [folder / "rgb" / path.name.replace("depth", "rgb") for path in depth]
    return Recording({"camera": camera(615, 615, 320, 240)}, depth, color)


def track(curl, scene, recording, colored=True, **settings):
    """The frames' answers as they came, and as the trajectory has them in the end."""
    curl.put(scene, recording.settings | {"durable": False, "replace": True} | settings).ok()
    live = []
    for first in range(0, len(recording.depth), 50):
        parts = [("depth", path) for path in recording.depth[first : first + 50]]
        parts += [("color", path) for path in recording.color[first : first + 50] if colored]
        live += curl.post(f"{scene}/frames", parts=parts).ok().json["frames"]
    return live, curl.get(f"{scene}/trajectory").ok().json["frames"]


def placed(frames):
    """Which frames have a pose, and all the poses."""
    poses = np.array([frame["world_from_camera"] for frame in frames])
    return np.array([frame["status"] != "lost" for frame in frames]), poses


def turns_apart(poses, reference):
    """In degrees, with both started at their first pose."""
    own, other = (np.linalg.inv(path[0]) @ path for path in (poses, reference))
    return np.degrees(Rotation.from_matrix((np.linalg.inv(other) @ own)[:, :3, :3]).magnitude())


def ends_apart(recording, poses):
    """The median distance between what the first and last photos both show, by OpenCV's SIFT."""
    import cv2

    inverse, found = np.linalg.inv(recording.settings["camera"]["K"]), []
    for end in 0, -1:
        grey = np.array(Image.open(recording.color[end]).convert("L"))
        corners, descriptors = cv2.SIFT_create().detectAndCompute(grey, None)
        pixels = np.array([(*corner.pt, 1) for corner in corners])
        columns, rows, _ = pixels.round().astype(int).T
        depth = np.array(Image.open(recording.depth[end]))[rows, columns] / 1000
        points = (pixels @ inverse.T * depth[:, None]) @ poses[end, :3, :3].T + poses[end, :3, 3]
        usable = (depth > 0.2) & (depth < 4)
        found.append((points[usable], descriptors[usable]))
    (first, firsts), (last, lasts) = found
    pairs = cv2.BFMatcher().knnMatch(firsts, lasts, k=2)
    sure = [best for best, second in pairs if best.distance < 0.7 * second.distance]
    return np.median([np.linalg.norm(first[one.queryIdx] - last[one.trainIdx]) for one in sure])
