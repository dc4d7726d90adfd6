"""Calibration from many starts, and on wrong input, against published calibrations.

With `pytest -s`, each test prints a row of the manual. RAYMILL_TRIALS makes it longer or shorter.
RAYMILL_RECORDINGS names a folder with these checkouts of repositories on github.com:

    kitti-sample   cherifsid/3D-scene-reconstruction-using-camera-and-Lidar-from-KITTI-dataset
    sfnd           williamhyin/SFND_3D_Object_Tracking
    opencalib      PJLab-ADG/SensorsCalibration
    sustechpoints  naurril/SUSTechPOINTS
"""

import os
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import raymill
from harness import Server
from PIL import Image

from demo.lidar_street import make_camera, make_street
from tests.acceptance.calibration_rigs import (
    Frames,
    kitti_drives,
    kitti_object,
    opencalib,
    sustechpoints,
    with_fewer_lasers,
)
from tests.reference.calibration import axis_errors, disturbed, pose_error

pytestmark = pytest.mark.filterwarnings("ignore::raymill.RaymillWarning")

TRIALS = int(os.environ.get("RAYMILL_TRIALS", 10))
DRIVES = ["raw 0009", "braking car", "odometry 04"]


@pytest.fixture(scope="module")
def root(data):
    if "RAYMILL_RECORDINGS" not in os.environ:
        pytest.skip("needs RAYMILL_RECORDINGS; see the top of this file")
    return Path(os.environ["RAYMILL_RECORDINGS"])


@pytest.fixture(scope="module")
def calibrate():
    with Server() as server, raymill.Client(server.url) as client:

        def calibrate(frames, seed, degrees=2, metres=0.1, **params):
            start = disturbed(frames.published, degrees, metres, seed)
            found = client.calibrate(
                frames.sweeps, frames.photos, **frames.camera, camera_from_lidar=start, **params
            ).summary
            pose, truth = found["camera_from_lidar"], frames.published
            return {**found, "error": pose_error(pose, truth), "axes": axis_errors(pose, truth)}

        yield calibrate


def seeded(trials=TRIALS):
    return ((seed, np.random.default_rng([7, seed])) for seed in range(trials))


def report(name, results):
    """Gives the errors, in degrees and metres."""
    errors = np.array([found["error"] for found in results])
    (degrees, cm), (worst_degrees, worst_cm) = np.percentile(errors * [1, 100], [50, 100], axis=0)
    units = ("rotation_degrees", "translation_m")
    deviations = [np.ravel([found["uncertainty"][unit] for unit in units]) for found in results]
    within = np.abs([found["axes"] for found in results]) < 2 * np.array(deviations)
    print(
        f"\n| {name} | {degrees:.2f} ({worst_degrees:.2f}) | {cm:.1f} ({worst_cm:.1f}) "
        f"| {sum(found['converged'] for found in results)} of {len(results)} |",
        f"{within.mean():.0%} of the axes are within two deviations; mean errors:",
        np.mean([found["axes"] for found in results], 0).round(3),
    )
    return errors


# These hold what is reached. The aim is 3 cm, and docs/calibration.md says why one drive misses it.
@pytest.mark.parametrize(
    "drive, degrees, metres",
    [("raw 0009", 0.2, 0.05), ("braking car", 0.2, 0.03), ("odometry 04", 0.2, 0.03)],
)
def test_ten_frames_of_a_drive(calibrate, root, drive, degrees, metres):
    frames = kitti_drives(root)[drive]
    results = [calibrate(frames.spread(10, random), seed) for seed, random in seeded()]
    assert (np.median(report(f"{drive}, ten frames", results), 0) < (degrees, metres)).all()
    assert np.mean([found["converged"] for found in results]) >= 0.9


def test_two_or_three_frames_of_different_streets(calibrate, root):
    drives, results = kitti_drives(root), []
    for seed, random in seeded(3 * TRIALS):
        streets = [drives["raw 0009"], drives["braking car"], kitti_object()]
        chosen = [streets[i].spread(1, random) for i in random.permutation(3)[: 2 + seed % 2]]
        results.append(calibrate(sum(chosen[1:], chosen[0]), seed))
    is_near = (report("two or three streets", results) < (0.45, 0.08)).all(1)
    print(f"{is_near.sum()} are within 0.45 degrees and 8 cm")
    assert is_near.mean() >= 0.85
    assert all(found["error"][0] < 0.5 for found in results if found["converged"])


def test_generated_streets(calibrate):
    camera = make_camera((0.27, 0.06, -0.08))
    streets = [make_street(seed) for seed in range(3)]
    sweeps, photos = [each.scan() for each in streets], [each.photo(camera) for each in streets]
    frames = Frames(sweeps, photos, {"K": camera["K"]}, camera["camera_from_lidar"])
    results = [calibrate(frames, seed) for seed in range(TRIALS)]
    assert (report("three generated streets", results) < (0.1, 0.015)).all()


@pytest.mark.parametrize("lasers", [32, 16])
def test_coarser_lidars_are_near_or_not_good(calibrate, root, lasers):
    results = [
        calibrate(with_fewer_lasers(frames.spread(10, random), lasers), seed)
        for frames in kitti_drives(root).values()
        for seed, random in seeded(TRIALS // 2)
    ]
    report(f"KITTI with {lasers} of its lasers, ten frames", results)
    assert all(found["error"][0] < 0.5 for found in results if found["converged"])


def test_other_rigs_are_near_or_not_good(calibrate, root):
    far_and_good = []
    for name, frames in {**opencalib(root), **sustechpoints(root)}.items():
        results = [calibrate(frames, seed) for seed in range(TRIALS)]
        report(name, results)
        far_and_good += [found["converged"] and found["error"][0] > 0.5 for found in results]
    assert not any(far_and_good)


def test_a_wrong_focal_length_is_not_good(calibrate, root):
    results = []
    for frames in kitti_drives(root).values():
        for seed, random in seeded():
            scale = 1.02 if seed % 2 else 0.98
            camera = {"K": (frames.camera["K"] * np.array([scale, scale, 1])).tolist()}
            results.append(calibrate(replace(frames.spread(5, random), camera=camera), seed))
    report("a focal length that is 2% off, five frames", results)
    print(sum("focal length" in str(found["reasons"]) for found in results), "name it")
    assert np.mean([found["converged"] for found in results]) <= 0.1


@pytest.mark.parametrize("degrees", [0, 1])
def test_a_check_of_five_frames(calibrate, root, degrees):
    outcomes = Counter()
    for frames in kitti_drives(root).values():
        for seed, random in seeded(2 * TRIALS):
            found = calibrate(frames.spread(5, random), seed, degrees, 0, check_only=True)
            outcomes[found["verdict"], found["moved"]] += 1
    print(f"\n{degrees} degrees off, by verdict and `moved`: {dict(outcomes)}")
    if degrees:
        assert outcomes["good", False] == 0
    else:
        assert outcomes["good", False] > 0.95 * outcomes.total()


@pytest.mark.parametrize("mistake", ["of another place", "half a second late", "mirrored"])
def test_wrong_photos_are_never_good(calibrate, root, mistake):
    drives, verdicts = kitti_drives(root), Counter()
    for seed, random in seeded(3 * TRIALS):
        count, order = 2 + seed % 4, random.permutation(DRIVES)
        frames = drives[order[0]].spread(count, random)
        if mistake == "of another place":
            # The drives' photos differ in size, so the camera takes its size from them.
            frames = replace(frames, photos=drives[order[1]].spread(count, random).photos)
        elif mistake == "mirrored":
            photos = [np.asarray(Image.open(path))[:, ::-1] for path in frames.photos]
            frames = replace(frames, photos=photos)
        else:
            moving = drives[DRIVES[seed % 2 * 2]]
            frames = replace(moving[:-5], photos=moving.photos[5:]).spread(count, random)
        verdicts[calibrate(frames, seed)["verdict"]] += 1
    print(f"\nphotos {mistake}: {dict(verdicts)}")
    assert verdicts["good"] == 0
