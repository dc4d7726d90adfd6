"""Small clouds and calibrations in every form that is read."""

import struct

import numpy as np
import zstandard
from harness import npy_bytes

from demo import lidar_files as files
from demo.feather_files import feather
from demo.lidar_street import make_camera
from tests.integration.test_calibration_files import CHAIN, LAYOUTS


def seeds() -> dict[str, list[bytes]]:
    layout = [(name, "f4") for name in "xyz"] + [("intensity", "u2"), ("time", "f8")]
    cloud = np.array([(1, 2, 3, 4, 0.5), (-5, 6, 7, 8, 0.75)], layout)
    padded = np.ones(2, [*layout, ("_0", "u1", 3), ("normal", "f4", 2)])
    geo_keys = struct.pack("<12H", 1, 1, 0, 2, 3072, 0, 1, 2903, 3076, 0, 1, 9003)
    wkt = b'PROJCS["a",UNIT["US survey foot",0.3048]],VERT_CS["b",UNIT["metre",1]]'
    clouds = [npy_bytes(np.ones((2, 5))), np.ones((70, 5), "f4").tobytes()]
    for encoding in "ascii", "binary", "binary_compressed":
        clouds += [files.pcd(cloud, encoding), files.pcd(padded, encoding, rows=2)]
    for encoding in "ascii", "binary_little_endian", "binary_big_endian":
        clouds.append(files.ply(cloud, encoding))
    clouds += [files.las(cloud, record) for record in (None, (34735, geo_keys), (2112, wkt))]
    clouds += [files.las(cloud, (2112, wkt), extended=True), files.text_rows(cloud)]
    clouds.append(b"A title\r\nEasting;Northing;Height\r\n1,5;2;3\r\n2,5;2;4\r\n")

    clouds += [npy_bytes(cloud), npy_bytes(padded)]
    columns = {name: cloud[name] for name in cloud.dtype.names} | {"label": ["a", "bc"]}
    clouds += [feather(columns), feather(columns, None, 2), feather(columns, zstandard.compress)]

    camera = make_camera((0, 0, 0), 8, 6)
    projection, pose = camera["K"] @ np.eye(3, 4), camera["camera_from_lidar"][:3]
    calibrations = [
        b"# K\n500 0 320\n0 500 240\n0 0 1\n",
        files.autoware_yaml({**camera, "distortion": [-0.3, 0.1, 0, 0, 0.01]}),
        files.ros_yaml(camera, np.eye(3), projection) + b"T: [1,0,0,0,0,1,0,0,0,0,1,0]\n",
        files.kitti_text(
            {"P2": projection, "R0_rect": np.eye(3), "Tr_velo_to_cam": pose, "S_rect_02": [8, 6]}
        ),
        files.kitti_text({"R": np.eye(3), "T": [0, 0, 1]}),
    ]
    calibrations += [b"\nNEXT FILE\n".join(parts) for parts, _, _ in LAYOUTS.values()]
    calibrations.append(b"a: &a [1, 2]\nb: *a\n" + CHAIN)
    return {"cloud": clouds, "calibration": calibrations}
