"""Every format is offered to every input of its kind, and must give the same result.

The server's OpenAPI document lists the inputs and the formats, so a new format fails here until it
has a row in WRITERS, and a new input until it has a place in USES."""

import gzip
import io
import json
import zipfile
from dataclasses import dataclass, field

import numpy as np
import pytest
import zstandard
from harness import npy_bytes
from PIL import Image

from demo import drr_files, heightmap_geotiff, lidar_files, mesh_files
from demo.feather_files import feather
from tests.integration.tiny import noise, shifted

SIDES = 24, 32
ROWS, COLUMNS = np.indices(SIDES)
AFFINE = np.diag([4.0, 4, 4, 1])


def picture(format, **options):
    def write(pixels):
        file = io.BytesIO()
        Image.fromarray(pixels).save(file, format, **options)
        return file.getvalue()

    return write


def dicom(values):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for index, content in enumerate(drr_files.dicom_series(values, AFFINE)):
            archive.writestr(f"{index}.dcm", content)
    return file.getvalue()


def dicom_image(pixels):
    colour = {"SamplesPerPixel": 3, "PhotometricInterpretation": "RGB"} if pixels.ndim == 3 else {}
    size = {"Rows": pixels.shape[0], "Columns": pixels.shape[1]}
    bits = {"BitsAllocated": 8, "BitsStored": 8, "HighBit": 7}
    return drr_files.dicom(pixels, SOPClassUID=drr_files.SCREEN_STORAGE, **size, **bits, **colour)


def tiff_stack(values):
    first, *rest = [Image.fromarray(page.astype(np.float32)) for page in values]
    first.save(file := io.BytesIO(), "TIFF", save_all=True, append_images=rest)
    return file.getvalue()


def ascii_grid(pixels):
    rows = pixels.reshape(*SIDES, -1)[..., 0].tolist()
    lines = [f"ncols {SIDES[1]}", f"nrows {SIDES[0]}", *(" ".join(map(str, row)) for row in rows)]
    return "\n".join(lines).encode()


def of_records(write):
    return lambda points: write(lidar_files.as_records(points))


# An image is [h, w] or [h, w, 3], a cloud [n, 4], a volume [z, y, x] at AFFINE, a mesh [n, 3, 3],
# and a camera its K. The others of a kind are compared with its first.
WRITERS = {
    "image": {
        "npy": npy_bytes,
        "PNG": picture("PNG"),
        "TIFF": picture("TIFF"),
        "JPEG": picture("JPEG", quality=100),
        "DICOM": dicom_image,
        "ASCII grid": ascii_grid,
    },
    "cloud": {
        "npy": npy_bytes,
        "PCD": of_records(lidar_files.pcd),
        "PLY": of_records(lidar_files.ply),
        "LAS": of_records(lidar_files.las),
        "XYZ": of_records(lidar_files.text_rows),
        "Feather": lambda points: feather(dict(zip([*"xyz", "intensity"], points.T, strict=True))),
        "bare records": np.ndarray.tobytes,
    },
    "volume": {
        "npy": npy_bytes,
        "NIfTI": lambda values: drr_files.nifti(values, AFFINE),
        "NRRD": lambda values: drr_files.nrrd(values, AFFINE),
        "MetaImage": lambda values: drr_files.metaimage(values, AFFINE),
        "DICOM": dicom,
        "TIFF": tiff_stack,
    },
    "mesh": {"PLY": mesh_files.ply, "STL": mesh_files.stl},
    "camera": {
        "KITTI text": lambda K: lidar_files.kitti_text({"P2": np.column_stack([K, np.zeros(3)])}),
        "YAML": lambda K: lidar_files.yaml_matrices({"camera_matrix": K}).encode(),
        "JSON": lambda K: json.dumps({"camera": {"K": K.tolist()}}).encode(),
        "XML": lambda K: lidar_files.opencv_xml({"camera_matrix": K}),
        "Feather": lambda K: feather(
            {"fx": K[:1, 0], "fy": K[1:2, 1], "cx": K[:1, 2], "cy": K[1:2, 2]}
        ),
        "a 3x3 matrix": lambda K: "\n".join(lidar_files.numbers(row, " ") for row in K).encode(),
    },
}
# What a format's writer keeps of a sample, if not all: a grey format would keep one channel.
KEPT = {
    ("image", "JPEG"): lambda pixels: np.array(
        Image.open(io.BytesIO(WRITERS["image"]["JPEG"](pixels)))
    ),
    ("image", "DICOM"): lambda pixels: np.atleast_3d(pixels).mean(-1).astype(np.uint8),
    ("image", "ASCII grid"): lambda pixels: np.atleast_3d(pixels)[..., 0].copy(),
}
# A format of fixed sizes, and inputs that are of no kind. test_heightmap_files.py has them.
UNTRIED = {"HGT", "sidecar", "crs_file"}
# Another sample of the kind, which must give another result.
ALTERED = {
    "image": lambda pixels: pixels[::-1].copy(),
    "cloud": lambda points: points[:, [1, 0, 2, 3]].copy(),
    "volume": lambda values: values[:, :, ::-1].copy(),
    "mesh": lambda triangles: triangles + 3,
    "camera": lambda K: K * [[1.2], [1.2], [1]],
}

GREY = (120 + 12 * np.sin(ROWS / 4) + 12 * np.cos(COLUMNS / 5) + ROWS / 2).astype(np.uint8)
PHOTO = np.stack([GREY, 8 * ROWS, 7 * COLUMNS], -1).astype(np.uint8)
MASK = np.where((ROWS < 16) & (COLUMNS >= 8), 255, 0).astype(np.uint8)  # in JPEG's 8 x 8 blocks
CT = (2000 * noise(0, 6, 7, 8) - 1000).astype(np.int16)
CUBE = mesh_files.box([5, 6, 7], [15, 16, 17])
K = np.array([[30, 0, 15.5], [0, 31, 11.5], [0, 0, 1]])


def cloud(seed, low, size):
    """In whole millimetres, as LAS holds them, and never on the edge of a cell."""
    points = np.round(low + size * noise(seed, 60, 3), 2) + 0.003
    return np.column_stack([points, np.arange(60)]).astype(np.float32)


POINTS = cloud(1, (-0.6, -0.6, 1.15), (1.2, 1.2, 0.3))
NORMALS = cloud(2, (-0.5, -0.5, 0.7), (1, 1, 0.2))

SIZE = {"width": SIDES[1], "height": SIDES[0]}
CAMERA = {**SIZE, "K": K.tolist()}
WALL = np.float32([(1.5, y, z, 0) for y in np.arange(-8, 8) / 8 for z in np.arange(-4, 4) / 8])
DEPTH = {"camera": CAMERA, "depth_scale": 100}
GIVEN = {"world_from_camera": shifted(0)}
MOUNTED = {"camera": {**CAMERA, "camera_from_lidar": shifted(0)}}
UNCALIBRATED = {"camera": {**SIZE, "camera_from_lidar": shifted(0)}}
GRID = {**SIZE, "origin": [0, 0], "cell_size": 1, "z_min": 0, "z_max": 256, "dz": 2}
NEAR_GRID = {**SIZE, "origin": [-1, 1], "cell_size": 0.1, "z_min": 0, "z_max": 2, "dz": 0.05}
CARM = {"views": [{"carm": {"primary": 20, "pixel": 2}}]}
POSED = {"views": [{"camera_from_world": [-14, -12, 30, 0, 0, 0, 1]}]}
REFINED = {**POSED, "search": "off"}
FILLED = {"meshes": [{"material": "peek"}]}
SCORED = {"poses": [shifted(0), shifted(2)]}
PAINTED = {"outputs": ["depth", "intensity", "overlay", "colors"]}
ALIGNED = {"outputs": ["JtJ", "Jtr"], "evaluate_at": "guess"}


@dataclass(frozen=True)
class Step:
    """One request. Its method and path are those of the operation with that id."""

    operation: str
    params: dict = field(default_factory=dict)
    parts: dict = field(default_factory=dict)


VOLUME = Step("put_volume", parts={"volume": CT})
DRR = Step("render_drr", {**SIZE, **CARM})
SCENE = Step("create_scene", {**DEPTH, "voxel_size": 0.05})
FRAME = Step("add_frames", GIVEN, {"depth": GREY, "color": PHOTO})
MESH = Step("get_mesh")
MAP = Step("create_heightmap", GRID)
ESTIMATE = Step("estimate_heightmap")
RIG = Step("create_rig", MOUNTED)
DRIVE = Step("create_drive")
SWEEP = Step("add_sweeps", {"world_from_lidar": shifted(0)}, {"points": POINTS})
DRIVE_PHOTO = Step("add_photos", {"timestamps": [0]}, {"photo": PHOTO})
PHOTOGRAPHED = [DRIVE, SWEEP, DRIVE_PHOTO]
PAIRED = {"points": POINTS, "photo": PHOTO}
COMPARED = {"outputs": ["overlay_before"], "search_degrees": 1}
DRIVE_DEPTH = Step("render_drive_depth", {**MOUNTED, "outputs": ["depth", "intensity", "overlay"]})
SIZELESS = {"camera": {"K": K.tolist(), "camera_from_lidar": shifted(0)}}
FRAMES = {"source": GREY + 1, "target": GREY}
XRAY = {"image": GREY, "mask": MASK}


@dataclass(frozen=True)
class Use:
    """A request whose parts are tried in each format, those that prepare for it, and one that
    shows its effect."""

    step: Step
    before: tuple = ()
    after: tuple = ()
    only: str = ""  # the one part to try, where another use has the rest
    size_only: bool = False  # the pixels do not count


USES = [
    Use(
        Step("put_volume", parts={"volume": CT, "labels": (CT > 0).astype(np.int16)}),
        after=[Step("render_drr", {**DRR.params, "labels": [[1]]})],
    ),
    Use(Step("render_drr", {**SIZE, **POSED}, {"calibration": K}), [VOLUME]),
    Use(Step("render_drr", {**DRR.params, **FILLED}, {"mesh": CUBE}), [VOLUME]),
    Use(Step("drr_gradient", POSED, {"image": GREY, "calibration": K}), [VOLUME]),
    Use(Step("backproject", POSED, {"image": GREY, "calibration": K}), [VOLUME]),
    Use(
        Step("put_voxels", parts={"volume": CT // 2}),
        [Step("put_volume", {"durable": False}, VOLUME.parts)],
        [DRR],
    ),
    Use(Step("register_volume", REFINED, {**XRAY, "calibration": K}), [VOLUME]),
    Use(Step("score_poses", {**POSED, **SCORED}, {**XRAY, "calibration": K}), [VOLUME]),
    Use(
        Step("create_scene", {**SCENE.params, "camera": SIZE}, {"calibration": K}),
        after=[FRAME, MESH],
    ),
    Use(
        Step("create_scene", {**SCENE.params, "camera": {"K": K.tolist()}}, {"depth": GREY}),
        after=[FRAME, MESH],
        size_only=True,
    ),
    Use(FRAME, [SCENE], [MESH]),
    Use(Step("add_frames", GIVEN, {"depth": GREY, "mask": MASK}), [SCENE], [MESH], only="mask"),
    Use(
        Step("add_frames", {"world_from_lidar": shifted(0)}, {"points": WALL}),
        [Step("create_scene", {"lidar": {"width": 64}, "voxel_size": 0.2})],
        [MESH],
    ),
    Use(Step("render_scene", {"camera": SIZE}, {"calibration": K}), [SCENE, FRAME]),
    Use(Step("query_scene", parts={"points": POINTS}), [SCENE, FRAME]),
    Use(Step("filter_depth", {"depth_scale": 100}, {"depth": GREY, "calibration": K})),
    Use(Step("align_depth", {"depth_scale": 100, **ALIGNED}, {**FRAMES, "calibration": K})),
    Use(
        Step(
            "align_depth",
            {**ALIGNED, "tracker": {"max_distance": 10}},
            {"source_points": POINTS, "target_points": POINTS[::-1], "target_normals": NORMALS},
        )
    ),
    Use(
        Step("create_heightmap", {"cell_size": 2}, {"template": GREY}),
        after=[Step("add_observation", parts={"height": GREY}), ESTIMATE],
        size_only=True,
    ),
    Use(Step("add_observation", parts={"height": GREY, "variance": GREY // 8}), [MAP], [ESTIMATE]),
    Use(
        Step("add_observation", parts={"height": GREY, "x": GREY, "y": PHOTO[..., 1].copy()}),
        [Step("create_heightmap", {**GRID, "origin": [0.5, 190.5], "cell_size": 8})],
        [ESTIMATE],
    ),
    Use(
        Step("add_observation", {"sigma": 0.05}, {"points": POINTS}),
        [Step("create_heightmap", NEAR_GRID)],
        [ESTIMATE],
    ),
    Use(
        Step("measure_change_to_file", parts={"height": GREY}),
        [MAP, Step("add_observation", parts={"height": GREY // 2})],
    ),
    Use(
        Step("read_occupancy_with_prior", parts={"prior": CT // 300}),
        [Step("create_heightmap", {"width": 8, "height": 7, "z_min": 0, "z_max": 3})],
    ),
    Use(
        Step(
            "project_lidar",
            {**UNCALIBRATED, **PAINTED},
            {"points": POINTS, "calibration": K, "photo": PHOTO},
        )
    ),
    Use(
        Step("create_rig", UNCALIBRATED, {"calibration": K}),
        after=[Step("project_rig", parts={"points": POINTS})],
    ),
    Use(
        Step("create_rig", SIZELESS, {"photo": PHOTO}),
        after=[Step("project_rig", parts={"points": POINTS})],
        size_only=True,
    ),
    Use(Step("project_lidar", MOUNTED, {"points": POINTS, "paint": GREY})),
    Use(Step("project_rig", parts={"points": POINTS, "paint": GREY}), [RIG]),
    Use(Step("project_rig", PAINTED, {"points": POINTS, "photo": PHOTO}), [RIG]),
    Use(Step("calibrate_lidar", {**UNCALIBRATED, **COMPARED}, {**PAIRED, "calibration": K})),
    Use(Step("calibrate_rig", COMPARED, PAIRED), [RIG]),
    Use(Step("calibrate_drive", {**UNCALIBRATED, **COMPARED}, {"calibration": K}), PHOTOGRAPHED),
    Use(
        Step("calibrate_drive", {**SIZELESS, **COMPARED}, {"photo": PHOTO}),
        PHOTOGRAPHED,
        size_only=True,
    ),
    Use(SWEEP, [DRIVE], [DRIVE_DEPTH]),
    Use(DRIVE_PHOTO, [DRIVE, SWEEP], [DRIVE_DEPTH]),
    Use(Step("render_drive_depth", UNCALIBRATED, {"calibration": K}), [DRIVE, SWEEP]),
    Use(Step("render_drive_depth", SIZELESS, {"photo": PHOTO}), [DRIVE, SWEEP], size_only=True),
    Use(Step("map_drive", UNCALIBRATED, {"calibration": K}), [DRIVE, SWEEP, DRIVE_PHOTO]),
    Use(Step("map_drive", SIZELESS, {"photo": PHOTO}), [DRIVE, SWEEP, DRIVE_PHOTO], size_only=True),
    Use(Step("lidar_range", {**SIZE, "fov_up": 89, "fov_down": 40}, {"points": POINTS})),
    Use(Step("lidar_birdseye", {"bounds": [-1, -1, 0, 1, 1, 2]}, {"points": POINTS})),
]
INPUTS = [
    pytest.param(use, part, id=f"{use.step.operation}-{part}")
    for use in USES
    for part in use.step.parts
]


class Api:
    """Sends steps to the routes that the server's document gives for them."""

    def __init__(self, curl):
        self.curl = curl
        self.routes, self.inputs = {}, {}
        for path, methods in curl.get("/openapi.json").json["paths"].items():
            for method, operation in methods.items():
                if isinstance(operation, dict) and "operationId" in operation:
                    self.routes[operation["operationId"]] = method.upper(), path
                    self.add_inputs(operation)

    def add_inputs(self, operation):
        form = operation.get("requestBody", {}).get("content", {}).get("multipart/form-data")
        for part, schema in form["schema"]["properties"].items() if form else ():
            if part != "params" and part not in UNTRIED:
                self.inputs[operation["operationId"], part] = schema.get("anyOf", [schema])[0]

    def send(self, name, step, **files):
        method, path = self.routes[step.operation]
        params = dict(step.params)
        for part, sample in step.parts.items():
            kind = self.inputs[step.operation, part]["x-kind"]
            files.setdefault(part, next(iter(WRITERS[kind].values()))(sample))
        is_array = files.get("volume", b"").startswith((b"\x93NUMPY", b"II*"))
        if is_array and step.operation == "put_volume":
            params["world_from_voxel"] = AFFINE.tolist()
        return self.curl.request(method, path.format(name=name, id="a"), params, parts=files).ok()

    def result(self, name, use, part, file):
        """The numbers that the use gives with that file, by name."""
        try:
            for step in use.before:
                self.send(name, step)
            reply = self.send(name, use.step, **{part: file})
            for step in use.after:
                reply = self.send(name, step)
        finally:
            path = self.routes[use.step.operation][1]
            if "{name}" in path:
                self.curl.delete(path.split("{name}")[0] + name)
        if "json" in reply.headers["content-type"]:
            return {
                "pose": np.array(reply.json["world_from_volume"]),
                "score": np.array(reply.json["score"]),
            }
        return reply.arrays


@pytest.fixture(scope="module")
def api(curl):
    return Api(curl)


def are_equal(one, other, tolerance=0):
    return one.keys() == other.keys() and all(
        one[key].shape == other[key].shape
        and np.allclose(one[key], other[key], tolerance, tolerance, equal_nan=True)
        for key in one
    )


def test_no_input_or_format_is_left_out(api):
    assert {(use.step.operation, part) for use in USES for part in use.step.parts} == set(
        api.inputs
    )
    for schema in api.inputs.values():
        assert set(schema["x-formats"]) - UNTRIED == set(WRITERS[schema["x-kind"]])


@pytest.mark.parametrize("use, part", INPUTS)
def test_every_format_gives_the_same_result(api, name, use, part):
    kind, sample = api.inputs[use.step.operation, part]["x-kind"], use.step.parts[part]
    (_, plain), *others = WRITERS[kind].items()

    def result(file):
        return api.result(name, use, part, file)

    expected = result(plain(sample))
    # LAS's coordinates are whole millimetres, which float32 only comes near.
    tolerance = 1e-5 if kind == "cloud" else 0
    assert use.size_only or not are_equal(result(plain(ALTERED[kind](sample))), expected, tolerance)
    for format, write in others:
        kept = KEPT.get((kind, format))
        wanted = result(plain(kept(sample))) if kept else expected
        assert are_equal(result(write(sample)), wanted, tolerance), format
    if kind in ("cloud", "volume", "mesh"):
        file = others[0][1](sample)
        for compress in (gzip.compress, zstandard.compress):
            assert are_equal(result(compress(file)), expected, tolerance), compress


@pytest.mark.parametrize("use, part", INPUTS)
def test_a_file_of_another_kind_is_refused_by_name(api, name, use, part):
    schema = api.inputs[use.step.operation, part]
    wrong = (
        WRITERS["image"]["PNG"](GREY)
        if schema["x-kind"] == "volume"
        else drr_files.nifti(CT, AFFINE)
    )
    with pytest.raises(AssertionError, match=f"^4(15|22).*{schema['x-formats'][0]}"):
        api.result(name, use, part, wrong)


MILLIMETRES = (10 * GREY.astype(np.uint16) + COLUMNS % 7).astype(np.uint16)
HOLED = np.where(ROWS == 5, 0, MILLIMETRES).astype(np.uint16)
DEPTH_FILES = {
    "16-bit PNG": picture("PNG")(HOLED),
    "16-bit TIFF": picture("TIFF", compression="tiff_lzw")(HOLED),
    "big-endian TIFF": heightmap_geotiff.write(HOLED, {}, order=">", tile=16, predictor=2),
    "16-bit RGB TIFF": heightmap_geotiff.write(np.dstack([HOLED] * 3), {262: np.array([2], "u2")}),
    "float TIFF in metres": picture("TIFF")(HOLED / np.float32(1000)),
    "TIFF with nodata": heightmap_geotiff.write(
        np.where(HOLED, HOLED, 999).astype(np.uint16), {heightmap_geotiff.NODATA: "999"}
    ),
}


@pytest.mark.parametrize("file", DEPTH_FILES.values(), ids=DEPTH_FILES)
def test_a_depth_frame_keeps_its_precision_and_holes(curl, file):
    params = {"camera": CAMERA, "filter": {"radius": 0}}
    depth = curl.post("/v1/depth/filter", params, body=file).arrays["level0/depth"]
    np.testing.assert_allclose(depth, HOLED / 1000, atol=1e-6)


def test_a_picture_of_depth_is_not_taken_for_depth(curl):
    for format in ("PNG", "JPEG", "TIFF"):
        for pixels, words in ((GREY, "8-bit"), (PHOTO, "colour picture")):
            file = WRITERS["image"][format](pixels)
            curl.post("/v1/depth/filter", {"camera": CAMERA}, body=file).refused(422, words)
    lossy = curl.post("/v1/depth/filter", DEPTH, body=WRITERS["image"]["JPEG"](GREY))
    assert "lossy" in str(lossy.summary["warnings"])


@pytest.mark.parametrize(
    "options, words",
    [
        ({"tiffinfo": {274: 3}}, "Orientation"),
        ({"save_all": True, "append_images": [Image.fromarray(GREY)]}, "several pages"),
    ],
)
def test_what_is_left_out_of_a_tiff_is_named(curl, options, words):
    file = picture("TIFF", **options)(MILLIMETRES)
    reply = curl.post("/v1/depth/filter", {"camera": CAMERA}, body=file)
    assert words in str(reply.summary["warnings"])


def test_heights_come_as_a_png_with_a_scale(curl, name):
    path = f"/v1/heightmaps/{name}"
    curl.put(path, NEAR_GRID).ok()
    params = {"scale": 0.001, "nodata": 0, "sigma": 0.05}
    curl.put(f"{path}/observations/a", params, body=DEPTH_FILES["16-bit PNG"]).ok()
    height = curl.get(f"{path}/estimate", {"mode_radius": 0.2}).arrays["height"]
    np.testing.assert_allclose(height, np.where(HOLED, HOLED / 1000, np.nan), atol=0.005)


def test_a_scene_takes_a_rigs_calibration_and_is_queried_at_its_own_mesh(curl, name):
    camera = {**CAMERA, "camera_from_lidar": np.eye(4), "distortion": [-0.1, 0.02, 0, 0, 0]}
    parts = {"calibration": lidar_files.autoware_yaml(camera)}
    curl.put(f"/v1/rigs/{name}", parts=parts).ok()
    path = f"/v1/scenes/{name}"
    made = curl.put(path, {"voxel_size": 0.05}, parts=parts).ok().json
    for key in ("width", "height", "K", "distortion"):
        assert np.array_equal(np.ravel(made["camera"][key]), np.ravel(camera[key]))
    curl.post(f"{path}/frames", GIVEN, body=MILLIMETRES).ok()
    mesh = curl.get(f"{path}/mesh", {"format": "ply"}).ok().body
    distance = curl.post(f"{path}/query", body=mesh).arrays["distance"]
    assert len(distance) == len(curl.get(f"{path}/mesh").arrays["vertices"]) > 100
    assert np.nanmax(np.abs(distance)) < 1e-3 and np.isfinite(distance).mean() > 0.7
