"""The sample files, made from the demo's scenes: python3 -m demo.samples samples.tar

The build puts the archive in raymilld and in the command. At its top are the small files that the
manual's examples name. Under large/ are the same four scenes in more detail, for the console.
"""

import gzip
import json
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image

from demo import example_files, fusion, heightmap, heightmap_geotiff, lidar, mesh_files, ros_bags
from demo.drr_files import dicom_series, nifti
from demo.drr_phantom import chest
from demo.heightmap_scene import observe, town
from demo.lidar_street import LASERS_64, LASERS_128, make_street


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(content, mtime=0) if path.suffix == ".gz" else content)


def _write_room(folder: Path, poses: np.ndarray, units_per_metre: int) -> None:
    """Laid out as the TUM RGB-D recordings are."""
    for part in ("depth", "rgb"):
        (folder / part).mkdir(parents=True)
    lines = ["# timestamp filename"]
    for number, (depth, color) in enumerate(zip(*fusion.record(poses), strict=True)):
        units = (depth * units_per_metre).round().astype(np.uint16)
        Image.fromarray(units).save(folder / f"depth/{number}.png")
        Image.fromarray(color).save(folder / f"rgb/{number}.png")
        lines.append(f"{100 + number / 30:.6f} depth/{number}.png")
    (folder / "depth.txt").write_text("\n".join(lines) + "\n")
    np.savetxt(folder / "camera-intrinsics.txt", fusion.CAMERA["K"], "%g")


def _write_street(folder: Path, parts: dict[str, bytes]) -> None:
    names = {"points": "scan.pcd", "calibration": "calibration.yaml", "photo": "photo.jpg"}
    for part, name in names.items():
        _write(folder / name, parts[part])


def write_small(folder: Path) -> None:
    hu, labels, affine = chest(6.0)
    _write(folder / "ct.nii.gz", nifti(hu, affine))
    _write(folder / "ct_labels.nii.gz", nifti(labels, affine))
    np.save(folder / "ct.npy", hu)
    _write(folder / "screw.stl", mesh_files.stl(mesh_files.screw(40, 9)))
    with zipfile.ZipFile(folder / "ct_dicom.zip", "w") as archive:
        for index, file in enumerate(dicom_series(hu, affine)):
            archive.writestr(zipfile.ZipInfo(f"{index}.dcm"), file)

    _write_room(folder / "room", fusion.walk(4, 0.03), 5000)

    # Three models of one place, the last on another datum, and a robot's scan of a box.
    truth, random = town(96, 128), np.random.default_rng(1)
    for number, datum in enumerate([0, 0, 2.5], 1):
        model = observe(truth, random, outliers=0.05) + np.float32(datum)
        _write(folder / f"dsm{number}.tif", heightmap_geotiff.write(model, heightmap.PLACE))
    points = random.uniform([-4, -4, -0.52], [4, 4, -0.48], (20000, 3)).astype(np.float32)
    points[np.abs(points[:, :2] - [2, 0]).max(axis=1) < 0.5, 2] += 0.8
    np.save(folder / "yard.npy", points)

    _write_street(folder, lidar.make_files(160, 60, LASERS_64[::2], 360))
    make_street().scan(LASERS_64[::2], 360).tofile(folder / "scan.bin")


def write_examples(folder: Path) -> None:
    hu, _, affine = chest(6.0)
    files = {
        **example_files.for_registration(hu, affine),
        **example_files.for_calibration(),
        **example_files.for_motion(make_street().scan(LASERS_64[::2], 360)),
        **example_files.for_coordinates(town(96, 128)),
    }
    for name, content in files.items():
        _write(folder / name, content)


def write_large(folder: Path) -> None:
    hu, labels, affine = chest(2.0)
    _write(folder / "chest.nii.gz", nifti(hu, affine))
    _write(folder / "chest_labels.nii.gz", nifti(labels, affine))
    for name, content in example_files.of_moved_patient(hu, affine).items():
        _write(folder / name, content)

    # Along the arc and halfway back, so that the last frame looks into the room's corner.
    poses = fusion.walk(21)[[*range(0, 21, 2), *range(19, 10, -2)]]
    _write_room(folder / "room", poses, 1000)
    (folder / "room/depth.txt").unlink()  # the command would take it for TUM's 5000 units a metre
    settings = {"camera": fusion.CAMERA, "depth_scale": 1000, "voxel_size": 0.02, "max_depth": 6}
    scene = {"settings": settings, "world_from_camera": poses.round(6).tolist()}
    _write(folder / "room/scene.json", json.dumps(scene).encode())

    truth, random = town(), np.random.default_rng(0)
    for number in range(1, 6):
        model = np.round(16 * observe(truth, random)) / 16  # round numbers compress
        _write(
            folder / f"town/survey-{number}.tif", heightmap_geotiff.write(model, heightmap.PLACE)
        )

    _write_street(folder / "street", lidar.make_files(960, 400, LASERS_128[::3], 800))


def _without_owner_or_time(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid = entry.gid = entry.mtime = 0
    entry.uname = entry.gname = ""
    entry.mode = 0o755 if entry.isdir() else 0o644
    return entry


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_small(folder)
        write_examples(folder)
        _write(folder / "street.mcap", ros_bags.street_bag())
        _write(folder / "room.mcap", ros_bags.room_bag(folder / "room", 5000))
        write_large(folder / "large")
        with tarfile.open(sys.argv[1], "w", format=tarfile.USTAR_FORMAT) as archive:
            for path in sorted(folder.iterdir()):
                archive.add(path, path.name, filter=_without_owner_or_time)


if __name__ == "__main__":
    main()
