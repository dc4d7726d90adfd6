"""One camera, written as each tool and data set would write it. The conventions are those of the
tools' own sources."""

import json

import numpy as np
import pytest

from demo import lidar_files as files
from demo.feather_files import feather

K = np.array([[500.0, 0, 322], [0, 510, 238], [0, 0, 1]])
INTRINSICS = [500, 510, 322, 238]
LENS = [-0.3, 0.1, 0.002, -0.001]
SIZE = {"width": 640, "height": 480}


class Pose:
    """From a translation and a quaternion that starts with w."""

    def __init__(self, translation, quaternion):
        self.translation = list(translation)
        self.quaternion = (quaternion / np.linalg.norm(quaternion)).tolist()
        w, *axis = self.quaternion
        cross = np.cross(np.eye(3), axis)
        self.matrix = np.eye(4)
        self.matrix[:3] = np.column_stack(
            [np.eye(3) + 2 * (w * cross + cross @ cross), translation]
        )


inverse = np.linalg.inv
# Each is vehicle_from_sensor.
FRONT = Pose((1.7, 0.1, 1.5), np.array([0.5, -0.51, 0.49, -0.5]))
BACK = Pose((0.1, 0.0, 1.6), np.array([0.5, -0.5, -0.52, 0.48]))
LIDAR = Pose((0.9, 0.0, 1.8), np.array([0.7, 0.01, 0.02, -0.7]))
RADAR = Pose((3.4, 0.0, 0.5), np.array([1.0, 0, 0, 0.01]))
POSE = inverse(FRONT.matrix) @ LIDAR.matrix
STEP = Pose((-0.5, 0.01, 0.02), np.array([1, 0.01, -0.02, 0.005])).matrix
TURN = Pose((0, 0, 0), np.array([1, -0.01, 0.01, 0.02])).matrix
GIVEN = {"camera_from_lidar": POSE}


def as_json(value):
    return json.dumps(value, indent=2, default=np.ndarray.tolist).encode()


def as_yaml(entries, indent=""):
    lines = []
    for key, value in entries.items():
        if isinstance(value, dict):
            lines += [f"{indent}{key}:", as_yaml(value, indent + "  ").decode().rstrip()]
        elif np.ndim(value) == 2:
            lines += [f"{indent}{key}:", *(f"{indent}- {row}" for row in value.tolist())]
        else:
            lines.append(f"{indent}{key}: {np.asarray(value).tolist()}")
    return "\n".join([*lines, ""]).encode()


def opencv_yaml(text="", **matrices):
    head = "%YAML:1.0\n---\nimage_width: 640\nimage_height: 480\n"
    return (head + text + files.yaml_matrices(matrices, " !!opencv-matrix")).encode()


def kalibr_camera(model="pinhole", own=(), lens="radtan", coefficients=LENS, **more):
    camera = {"camera_model": model, "intrinsics": [*own, *INTRINSICS], "resolution": [640, 480]}
    camera |= {"distortion_model": lens, "distortion_coeffs": coefficients}
    return {**camera, "rostopic": "/image_raw", **more}


def opencalib(source, target, **param):
    def matrix(values):
        rows, columns = np.atleast_2d(values).shape
        return {"rows": rows, "cols": columns, "type": 6, "data": np.atleast_2d(values)}

    param = {key: matrix(value) if np.ndim(value) else value for key, value in param.items()}
    relation = {"sensor_name": source, "target_sensor_name": target, "param": param}
    return as_json({f"{source}-to-{target}": relation})


def record(sensor, pose, intrinsic=(), scene=0):
    return {
        "token": f"{sensor}{scene}",
        "sensor_token": sensor,
        "translation": [pose.translation[0] + scene * len(sensor), *pose.translation[1:]],
        "rotation": pose.quaternion,
        "camera_intrinsic": intrinsic,
    }


def scene(number):
    sensors = [
        ("r", RADAR),
        ("b", BACK, 2 * K - np.diag([0, 0, 1])),
        ("f", FRONT, K),
        ("ll", LIDAR),
    ]
    return [record(*sensor, scene=number) for sensor in sensors]


CHANNELS = {"f": "CAM_FRONT", "b": "CAM_BACK", "ll": "LIDAR_TOP", "r": "RADAR_FRONT"}
SENSORS = as_json(
    [{"token": key, "channel": name, "modality": ""} for key, name in CHANNELS.items()]
)


def argoverse_pose(pose):
    return {"rotation": {"coefficients": pose.quaternion}, "translation": pose.translation}


def argoverse_camera(name, pose):
    keys = ["focal_length_x_px_", "focal_length_y_px_", "focal_center_x_px_", "focal_center_y_px_"]
    value = dict(zip(keys, INTRINSICS, strict=True)) | {"skew_": 0}
    value |= {"distortion_coefficients_": [-0.3, 0.1, 0.02]}
    return {
        "key": f"image_raw_{name}",
        "value": {**value, "vehicle_SE3_camera_": argoverse_pose(pose)},
    }


def table(columns, rows):
    return feather(dict(zip(columns.split(), zip(*rows, strict=True), strict=True)))


ON_ROOF = {"ring_rear_left": BACK, "ring_front_center": FRONT}
ARGOVERSE = as_json(
    {
        "camera_data_": [argoverse_camera(*camera) for camera in ON_ROOF.items()],
        "vehicle_SE3_up_lidar_": argoverse_pose(LIDAR),
    }
)
ARGOVERSE_2 = [
    table(
        "sensor_name qw qx qy qz tx_m ty_m tz_m",
        [
            (key, *at.quaternion, *at.translation)
            for key, at in {**ON_ROOF, "up_lidar": LIDAR}.items()
        ],
    ),
    table(
        "sensor_name fx_px fy_px cx_px cy_px k1 k2 k3 height_px width_px",
        [(key, *INTRINSICS, -0.3, 0.1, 0.02, 480, 640) for key in ON_ROOF],
    ),
]
FRONT_CENTER = {"select": "ring_front_center"}

ROS = {**SIZE, "distortion_model": "plumb_bob", "d": [*LENS, 0], "k": K.ravel()}
CHAIN = as_yaml(
    {
        "cam0": kalibr_camera(lens="none", coefficients=[], T_cam_imu=TURN),
        "cam1": kalibr_camera(T_cn_cnm1=STEP, T_cam_imu=STEP @ TURN),
        "cam2": kalibr_camera(T_cn_cnm1=TURN),
    }
)
VIKIT = {"cam_width": 640, "cam_height": 480, "scale": 1.0}
VIKIT |= dict(zip(["cam_fx", "cam_fy", "cam_cx", "cam_cy"], INTRINSICS, strict=True))
LIVO = {"Rcl": POSE[:3, :3].ravel(), "Pcl": POSE[:3, 3]}
P = K @ np.eye(3, 4)
KITTI_RAW = {"S_02": [700, 520], "K_02": K, "D_02": [*LENS, 0.01], "R_02": STEP[:3, :3]}
KITTI_RAW |= {"T_02": STEP[:3, 3], "R_rect_00": TURN[:3, :3], "S_rect_02": [640, 480]}
KITTI_RAW |= {"P_rect_02": 1.1 * P}
WAYMO = {f"P{camera}": P for camera in range(5)} | {"R0_rect": np.eye(3)}
WAYMO |= {f"Tr_velo_to_cam_{n}": (np.linalg.matrix_power(STEP, n) @ POSE)[:3] for n in range(5)}
AXES = np.array([[0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1]])
MEI = {"model_type": "MEI", "camera_name": "image_02", "image_width": 640, "image_height": 480}
MEI |= {
    "mirror_parameters": {"xi": 2.2},
    "distortion_parameters": dict(zip(["k1", "k2", "p1", "p2"], LENS, strict=True)),
    "projection_parameters": dict(zip(["gamma1", "gamma2", "u0", "v0"], INTRINSICS, strict=True)),
}
KITTI_360 = [
    files.numbers(inverse(POSE)[:3], " ").encode(),
    files.kitti_text({"S_rect_00": [640, 480], "R_rect_00": TURN[:3, :3], "P_rect_00": P}),
    files.kitti_text({"image_00": FRONT.matrix[:3], "image_02": BACK.matrix[:3]}),
    b"%YAML:1.0\n---\n" + as_yaml(MEI),
    as_yaml({**MEI, "camera_name": "image_03", "mirror_parameters": {"xi": 2.5}}),
]
KANNALA = ["k2", "k3", "k4", "k5", "mu", "mv", "u0", "v0"]
FOURTEEN = [*LENS, 0.01, 0.02, 0.03, 0.04, 0.01, -0.02, 0.015, 0.005, 0.03, -0.04]
OMNI = {"model": "omnidirectional", "alpha": 0, "beta": 1}
NO_LENS = {"distortion": []}
INI = "[image]\n\nwidth\n640\n\nheight\n480\n\n[narrow]\n\ncamera matrix\n"
INI += (
    "\n".join(files.numbers(row, " ") for row in K) + "\n\ndistortion\n" + files.numbers(LENS, " ")
)
BACKWARD = Pose(inverse(POSE)[:3, 3], np.array([0.5, -0.5, 0.5, -0.5]))

# The files, the parameters, and where the camera differs from SIZE, K, LENS and POSE.
LAYOUTS = {
    **{
        f"OpenCV's {key}": ([opencv_yaml(camera_matrix=K, **{key: LENS})], GIVEN, {})
        for key in ("dist_coeffs", "distCoeffs", "distortion_coeffs", "dist", "D")
    },
    "OpenCV's XML": (
        [
            files.opencv_xml(
                {"image_Width": 640, "image_Height": 480, "Camera_Matrix": K, "D": LENS}
            )
        ],
        GIVEN,
        {},
    ),
    "OpenCV's fisheye": (
        [opencv_yaml("fisheye_model: 1\n", cameraMatrix=K, distortion_coefficients=LENS)],
        GIVEN,
        {"model": "equidistant"},
    ),
    "OpenCV's omnidir": (
        [opencv_yaml(camera_matrix=K, distortion_coefficients=LENS, xi=[1.2])],
        GIVEN,
        {**OMNI, "xi": 1.2},
    ),
    "OpenCV's 14": (
        [opencv_yaml(camera_matrix=K, distortion_coefficients=FOURTEEN)],
        GIVEN,
        {"model": "rational_polynomial", "distortion": FOURTEEN},
    ),
    "ROS's binning": (
        [as_yaml({**ROS, "binning_x": 2, "binning_y": 4})],
        GIVEN,
        {"width": 320, "height": 120, "K": K / [[2], [4], [1]]},
    ),
    "ROS's region": (
        [
            as_yaml(
                {**ROS, "binning_x": 2, "binning_y": 0}
                | {"roi": {"x_offset": 160, "y_offset": 120, "height": 240, "width": 320}}
            )
        ],
        GIVEN,
        {"width": 160, "height": 240, "K": [[250, 0, 81], [0, 510, 118], [0, 0, 1]]},
    ),
    "ROS's INI": ([INI.encode()], GIVEN, {}),
    **{
        f"Kalibr's {model}-{lens}": (
            [as_yaml({"cam0": kalibr_camera(model, own, lens, coefficients)})],
            GIVEN,
            {"distortion": coefficients, **differences},
        )
        for model, own, lens, coefficients, differences in [
            ("pinhole", [], "radtan", LENS, {}),
            ("pinhole", [], "equidistant", LENS, {"model": "equidistant"}),
            ("pinhole", [], "fov", [0.9], {"model": "fov"}),
            ("pinhole", [], "none", [], {}),
            ("omni", [1.5], "radtan", LENS, {**OMNI, "xi": 1.5}),
            ("omni", [1.5], "none", [], {**OMNI, "xi": 1.5}),
            ("ds", [-0.2, 0.6], "none", [], {**OMNI, "xi": -0.2, "alpha": 0.6}),
            ("eucm", [0.6, 1.1], "none", [], {**OMNI, "xi": 0, "alpha": 0.6, "beta": 1.1}),
        ]
    },
    "Kalibr's chain": (
        [CHAIN],
        {**GIVEN, "select": "cam2", "source_frame": "cam0"},
        {"camera_from_lidar": TURN @ STEP @ POSE},
    ),
    "Kalibr's chain, with a lidar": (
        [CHAIN.replace(b"cam0:\n", as_yaml({"cam0": {"T_cam_lidar": POSE}}))],
        {"select": "cam1", "source_frame": "cam0"},
        {"camera_from_lidar": STEP @ POSE},
    ),
    "Kalibr's IMU": (
        [CHAIN],
        {"select": "cam1", "source_frame": "imu"},
        {"camera_from_lidar": STEP @ TURN},
    ),
    "OpenCalib": (
        [
            opencalib("camera", "camera", img_dist_w=640, img_dist_h=480, cam_K=K, cam_dist=LENS),
            opencalib("top_lidar", "center_camera", time_lag=0, sensor_calib=POSE),
        ],
        {},
        {},
    ),
    "OpenCalib, from the camera": (
        [as_yaml(ROS), opencalib("center_camera", "top_lidar", sensor_calib=inverse(POSE))],
        {},
        {},
    ),
    "OpenCalib's saved result": (
        [
            f"Extrinsic:\nR:\n{files.numbers(POSE[:3, :3], ' ')}\n".encode()
            + files.kitti_text({"t": POSE[:3, 3], "Intrinsic": K})
            + f"*** json format ***\nExtrinsic:\n{POSE.tolist()}\nDistortion:\n{LENS}".encode()
        ],
        SIZE,
        {},
    ),
    "SUSTechPOINTS": (
        [as_json({"extrinsic": POSE.ravel(), "intrinsic": K.ravel()})],
        SIZE,
        NO_LENS,
    ),
    "SUSTechPOINTS, from KITTI": (
        [as_json({"extrinsic": POSE.ravel(), "intrinsic": P.ravel(), "rect": TURN.ravel()})],
        SIZE,
        {**NO_LENS, "camera_from_lidar": TURN @ POSE},
    ),
    "FAST-LIVO": (
        [
            as_yaml({"cam_model": "Pinhole", **VIKIT} | {f"cam_d{i}": LENS[i] for i in range(4)}),
            as_yaml({"extrin_calib": LIVO}),
        ],
        {},
        {},
    ),
    "FAST-LIVO's fisheye": (
        [
            as_yaml({"cam_model": "EquidistantCamera", **VIKIT, **LIVO})
            + as_yaml({f"k{i + 1}": LENS[i] for i in range(4)})
        ],
        {},
        {"model": "equidistant"},
    ),
    "vikit's ATAN": (
        [
            as_yaml({"cam_model": "ATAN", "cam_width": 640, "cam_height": 480, "cam_d0": 0.9})
            + as_yaml({"cam_fx": 500 / 640, "cam_fy": 510 / 480})
            + as_yaml({"cam_cx": 322.5 / 640, "cam_cy": 238.5 / 480})
        ],
        GIVEN,
        {"model": "fov", "distortion": [0.9]},
    ),
    "CamOdoCal's fisheye": (
        [
            as_yaml(
                {"model_type": "KANNALA_BRANDT", **SIZE}
                | {"projection_parameters": dict(zip(KANNALA, LENS + INTRINSICS, strict=True))}
            )
        ],
        GIVEN,
        {"model": "equidistant"},
    ),
    "Koide's": (
        [
            as_json(
                {
                    "camera": {"camera_model": "omnidir", "intrinsics": [*INTRINSICS, 0.8]}
                    | {"distortion_coeffs": LENS},
                    "results": {"T_lidar_camera": [*BACKWARD.translation, -0.5, 0.5, -0.5, 0.5]},
                }
            )
        ],
        SIZE,
        {**OMNI, "xi": 0.8, "camera_from_lidar": inverse(BACKWARD.matrix)},
    ),
    "nuScenes' tables": ([as_json(scene(0)), SENSORS], {**SIZE, "select": "CAM_FRONT"}, NO_LENS),
    "nuScenes' records": ([as_json(scene(0)[2]), as_json(scene(0)[3])], SIZE, NO_LENS),
    "nuScenes' second scene": (
        [SENSORS, as_json(scene(1) + scene(0))],
        {**SIZE, "select": "f0"},
        NO_LENS,
    ),
    "nuScenes' radar": (
        [SENSORS, as_json(scene(0))],
        {**SIZE, "select": "CAM_FRONT", "source_frame": "RADAR_FRONT"},
        {**NO_LENS, "camera_from_lidar": inverse(FRONT.matrix) @ RADAR.matrix},
    ),
    "Argoverse": (
        [ARGOVERSE],
        FRONT_CENTER,
        {**NO_LENS, "width": 1920, "height": 1200, "camera_from_lidar": inverse(FRONT.matrix)},
    ),
    "Argoverse 2": (
        ARGOVERSE_2,
        FRONT_CENTER,
        {**NO_LENS, "camera_from_lidar": inverse(FRONT.matrix)},
    ),
    "Argoverse 2, raw": (
        ARGOVERSE_2,
        {**FRONT_CENTER, "rectified": False, "source_frame": "up_lidar"},
        {"distortion": [-0.3, 0.1, 0, 0, 0.02]},
    ),
    "KITTI, raw": (
        [files.kitti_text(KITTI_RAW), files.kitti_text({"R": POSE[:3, :3], "T": POSE[:3, 3]})],
        {"rectified": False},
        {
            "width": 700,
            "height": 520,
            "distortion": [*LENS, 0.01],
            "camera_from_lidar": STEP @ POSE,
        },
    ),
    "Waymo": ([files.kitti_text(WAYMO)], SIZE, NO_LENS),
    "Waymo, in its own axes": (
        [files.kitti_text({"P0": P @ AXES, "Tr_velo_to_cam_0": AXES.T @ POSE})],
        SIZE,
        NO_LENS,
    ),
    "Waymo's last camera": (
        [files.kitti_text(WAYMO)],
        {**SIZE, "select": "P4"},
        {**NO_LENS, "camera_from_lidar": np.linalg.matrix_power(STEP, 4) @ POSE},
    ),
    "KITTI-360": (KITTI_360[:2], {}, {**NO_LENS, "camera_from_lidar": TURN @ POSE}),
    "KITTI-360, of all files": (
        KITTI_360,
        {"select": "image_00"},
        {**NO_LENS, "camera_from_lidar": TURN @ POSE},
    ),
    "KITTI-360's fisheye": (
        KITTI_360,
        {"select": "image_02"},
        {**OMNI, "xi": 2.2, "camera_from_lidar": inverse(BACK.matrix) @ FRONT.matrix @ POSE},
    ),
    "raymill's parameters": (
        [as_json({"camera": {**SIZE, "K": K, "distortion": LENS}, **GIVEN})],
        {},
        {},
    ),
}


@pytest.fixture
def store(curl, name):
    def put(calibrations, params):
        parts = [("calibration", file) for file in calibrations]
        curl.delete(f"/v1/rigs/{name}")  # storing the same rig again gives no warnings
        return curl.put(f"/v1/rigs/{name}", params, parts=parts)

    return put


def assert_is_camera(found, differences):
    expected = {**SIZE, "K": K, "model": "plumb_bob", "distortion": LENS, **GIVEN, **differences}
    assert found.keys() == expected.keys() and found["model"] == expected.pop("model")
    unused = len(found["distortion"]) - len(expected["distortion"])
    expected["distortion"] = [*expected["distortion"], *[0] * unused]
    for key, value in expected.items():
        np.testing.assert_allclose(found[key], value, atol=1e-9, err_msg=key)


def as_an_editor_saves(file):
    if file.startswith(b"ARROW"):
        return file
    return b"\xef\xbb\xbf" + file.replace(b"\n", b" \r\n\r\n")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_its_camera(store, layout):
    calibrations, params, differences = LAYOUTS[layout]
    for saved in calibrations, [as_an_editor_saves(file) for file in calibrations[::-1]]:
        rig = store(saved, params).ok().json
        assert_is_camera(rig["camera"], differences)
        assert not rig.get("warnings")


@pytest.mark.parametrize("separator", [",", ";", "\t", '","'])
def test_a_spreadsheet_may_have_saved_the_text(store, separator):
    quote = '"' * (len(separator) > 1)
    for layout in "Waymo", "KITTI-360":
        calibrations, params, differences = LAYOUTS[layout]
        saved = [
            "".join(
                f"{quote}{separator.join([*line.split(), '', ''])}{quote}\r\n"
                for line in ["Exported calibration", "", *file.decode().splitlines()]
            ).encode()
            for file in calibrations
        ]
        rig = store(saved, params).ok().json
        assert_is_camera(rig["camera"], differences)
        assert not rig.get("warnings")


def test_comments_and_escapes_may_hold_anything(store):
    commented = b"\t# cam\xe9ra\n\t\n" + as_yaml(ROS).replace(b"\n", b" # \xb1\xea\n")
    escaped = b"// exported\n" + as_json({**ROS, "camera_name": "\U0001f4f7"})
    for file in commented, escaped:
        assert_is_camera(store([file], GIVEN).ok().json["camera"], {})


def test_a_rigs_description_is_a_calibration(curl, store, name):
    cameras = {
        "wide": {**SIZE, "K": K, **OMNI, "xi": 1.1, "depth_measure": "range"},
        "tilted": {**SIZE, "K": K, "distortion": FOURTEEN},
        "round": {**SIZE, "model": "equirectangular"},
    }
    for params in {"cameras": cameras}, {"camera": cameras["wide"]}:
        curl.put(f"/v1/rigs/{name}", {**params, **GIVEN, "replace": True}).ok()
        saved = curl.get(f"/v1/rigs/{name}")
        again = store([saved.body], {}).ok().json
        (key,) = params
        assert again[key] == saved.json[key] and not again.get("warnings")


def test_the_names_of_a_rigs_cameras_select(store):
    params = {"cameras": {"CAM_BACK": SIZE, "CAM_FRONT": SIZE}}
    cameras = store([as_json(scene(0)), SENSORS], params).ok().json["cameras"]
    assert_is_camera(cameras["CAM_FRONT"], NO_LENS)
    back = cameras["CAM_BACK"]["camera_from_lidar"]
    np.testing.assert_allclose(back, inverse(BACK.matrix) @ LIDAR.matrix, atol=1e-12)


WARNED = {
    "'lens_shift'": ([as_yaml({**ROS, "lens_shift": 3})], GIVEN),
    "'line_delay'": ([as_yaml({"cam0": kalibr_camera(line_delay=1e-5)})], GIVEN),
    "'board'": ([as_yaml({**ROS, "board": {"width": 9, "D": [1, 2]}})], GIVEN),
    "'Tr_radar'": ([files.kitti_text({**WAYMO, "Tr_radar": P})], SIZE),
    "'offset'": ([files.opencv_xml({**SIZE, "K": K, "offset": 2})], GIVEN),
    "'xi'": ([as_yaml({"cam0": kalibr_camera(xi=0.5)})], GIVEN),
    "'k1'": ([as_yaml({**ROS, "k1": 0.7})], GIVEN),
    "'scale'": ([as_yaml({**VIKIT, "scale": 0.5})], GIVEN),
    "cam0 was used": ([CHAIN], GIVEN),
    "lead to cam1 itself": ([CHAIN], {**GIVEN, "select": "cam1"}),
    "2 records of CAM_FRONT": ([as_json(scene(0) + scene(1)), SENSORS], SIZE),
    "highest sensor, ll": ([as_json(scene(0))], {**SIZE, "select": "f"}),
    "taken as camera_from_lidar": ([as_yaml(ROS), files.numbers(POSE, "\n").encode()], {}),
    "only the rectified": ([files.kitti_text(WAYMO)], {**SIZE, "rectified": False}),
}


@pytest.mark.parametrize("words", WARNED)
def test_what_is_left_out_or_assumed_is_named(store, words):
    rig = store(*WARNED[words]).ok().json
    assert words in " ".join(rig["warnings"]) and rig["camera"]["width"] == 640


BOMB = "a0: &a0 [1, 1]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(12))
REFUSED = {
    "only: cam0, cam1, cam2": (422, [CHAIN], {**GIVEN, "select": "cam3"}),
    "only: imu, cam0": (422, [CHAIN], {"source_frame": "base"}),
    "only from the IMU": (422, [CHAIN], {}),
    "source_frame needs": (422, [as_yaml(ROS)], {**GIVEN, "source_frame": "imu"}),
    "5 numbers are due": (422, [as_yaml({"cam0": kalibr_camera("omni")})], GIVEN),
    "radtan or none": (422, [as_yaml({"cam0": kalibr_camera("omni", [1], "equidistant")})], GIVEN),
    "alpha 7": (422, [as_yaml({"cam0": kalibr_camera("ds", [0, 7], "none", [])})], GIVEN),
    "but no cy": (422, [as_yaml({"fx": 1, "fy": 1, "cx": 1})], GIVEN),
    "no translation": (422, [as_yaml({**ROS, "Rcl": LIVO["Rcl"]})], {}),
    "to car_center": (422, [as_yaml(ROS), opencalib("cam", "car_center", sensor_calib=POSE)], {}),
    "lidar's record": (422, [as_json(scene(0)[2])], SIZE),
    "do not pair": (422, [as_json(scene(0) + scene(1)[3:]), SENSORS], SIZE),
    "egovehicle_SE3_sensor": (422, ARGOVERSE_2[1:], {}),
    "calib_cam_to_pose.txt": (422, KITTI_360[::3], {}),
    "cut short": (422, [ARGOVERSE_2[1][:-20]], {}),
    "damaged XML: on line": (422, [files.opencv_xml({"K": K})[:-9]], {}),
    "DTD": (422, [b'<!DOCTYPE a [<!ENTITY b "1">]><a><K>&b;</K></a>'], {}),
    "600000 values": (413, [BOMB.encode()], {}),
}


@pytest.mark.parametrize("words", REFUSED)
def test_a_calibration_that_cannot_be_meant_is_refused(store, words):
    status, calibrations, params = REFUSED[words]
    store(calibrations, params).refused(status, words)
