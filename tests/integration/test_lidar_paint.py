"""Arrays of labels and scores, painted onto the points."""

import io

import numpy as np
import pytest
from PIL import Image

from demo import heightmap_geotiff
from tests.integration.test_cloud_writers import columns, read_las, read_pcd, read_ply

PROJECT = "/v1/lidar/project"
CAMERA = {"width": 32, "height": 24, "K": [[10, 0, 15.5], [0, 10, 11.5], [0, 0, 1]]}
MOUNTED = {"camera": CAMERA, "camera_from_lidar": np.eye(4)}
ROWS, COLUMNS = np.indices((24, 32)).reshape(2, -1)
# A point on each pixel, and then one behind the camera and one that the first hides.
SEEN = np.column_stack([(COLUMNS - 15.5) / 10, (ROWS - 11.5) / 10, np.ones(ROWS.size)])
POINTS = np.float32([*SEEN, (0, 0, -1), 3 * SEEN[0]])


def values(*shape, dtype="f4", most=200):
    return np.random.default_rng(1).uniform(1, most, shape).astype(dtype)


def paint(curl, array, **params):
    return curl.post(PROJECT, {**MOUNTED, **params}, parts={"points": POINTS, "paint": array})


@pytest.mark.parametrize(
    "channels, dtype", [((), "u2"), ((1,), "i8"), ((2,), "f8"), ((3,), "u1"), ((21,), "f2")]
)
def test_each_point_gets_its_pixels_values_in_their_type(curl, channels, dtype):
    array = values(24, 32, *channels, dtype=dtype)
    (painted,) = paint(curl, array).arrays.values()
    assert painted.dtype == array.dtype and np.array_equal(painted[:-2], array[ROWS, COLUMNS])
    assert not painted[-2:].any()


def test_unseen_points_get_the_fill(curl):
    labels, scores = values(24, 32, dtype="u1"), values(24, 32, 2, dtype="f2")
    assert paint(curl, labels, paint_fill=255).arrays["painted"][-2:].tolist() == [255, 255]
    assert np.isnan(paint(curl, scores, paint_fill="nan").arrays["painted"][-2:]).all()
    paint(curl, labels, paint_fill=-1).refused(422, "uint8 cannot hold")


def test_a_smaller_array_covers_the_whole_image(curl):
    array = values(6, 8, 5)
    assert np.array_equal(paint(curl, array).arrays["painted"][:-2], array[ROWS // 4, COLUMNS // 4])


@pytest.mark.parametrize(
    "format, read", [("ply", read_ply), ("pcd", read_pcd), ("las", lambda file: read_las(file)[0])]
)
def test_a_clouds_file_has_the_paint_as_fields(curl, format, read):
    labels, scores = values(24, 32, dtype="u2", most=65535), values(24, 32, 40, dtype="f2")
    for array in labels, labels > 30000:
        cloud = read(paint(curl, array, format=format).ok().body)
        assert np.array_equal(cloud["painted"][:-2], array.ravel())
    cloud = read(paint(curl, scores, format=format).ok().body)
    painted = columns(cloud, *(f"painted_{i}" for i in range(40)))
    assert painted.dtype == "f4" and np.array_equal(painted[:-2], scores[ROWS, COLUMNS])
    too_many = paint(curl, values(24, 32, 41), format=format).ok()
    assert "41 channels" in too_many.headers["raymill-summary"]


def test_channels_first_are_refused(curl):
    paint(curl, values(5, 24, 32)).refused(422, "[5, 24, 32]", "channels last")


def saved(image, format, **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


@pytest.mark.parametrize("format, bits", [("PNG", 8), ("PNG", 4), ("PNG", 2), ("TIFF", 8)])
def test_a_palette_gives_its_indices(curl, format, bits):
    labels = values(24, 32, dtype="u1", most=4)
    image = Image.fromarray(labels).convert("P")
    image.putpalette([9, 9, 9, 128, 0, 0, 0, 128, 0, 0, 0, 128])
    painted = paint(curl, saved(image, format, bits=bits)).arrays["painted"]
    assert np.array_equal(painted[:-2], labels.ravel())


def test_files_keep_their_bits_and_bands(curl):
    labels, scores = values(24, 32, dtype="u2", most=65535), values(24, 32, 5)
    painted = paint(curl, saved(Image.fromarray(labels), "PNG")).arrays["painted"]
    assert np.array_equal(painted[:-2], labels.ravel())
    painted = paint(curl, heightmap_geotiff.write(scores, {})).arrays["painted"]
    assert np.array_equal(painted[:-2], scores[ROWS, COLUMNS])


def test_a_rig_paints_from_the_camera_that_faces_a_point_most_directly(curl, name):
    turned = [0, 0, 0, 0, -np.sin(0.4), 0, np.cos(0.4)]  # it looks 0.8 radians to the right
    poses = {"ahead": np.eye(4), "right": turned, "blank": np.eye(4)}
    cameras = {key: {**CAMERA, "camera_from_lidar": pose} for key, pose in poses.items()}
    curl.put(f"/v1/rigs/{name}", {"cameras": cameras}).ok()
    angles = np.array([-0.5, 0.35, 0.45, 1.5, 3])
    points = np.float32(np.column_stack([np.sin(angles), 0 * angles, np.cos(angles)]))

    def send(**arrays):
        parts = {f"paint.{key}": array for key, array in arrays.items()}
        return curl.post(f"/v1/rigs/{name}/project", parts={"points": points, **parts})

    ones = np.ones((24, 32), "i4")
    assert send(ahead=ones, right=2 * ones[::2, ::2]).arrays["painted"].tolist() == [1, 1, 2, 2, 0]
    send(ahead=ones, right=ones.astype("f4")).refused(422, "float32", "int32")
    send(ahead=ones, left=ones).refused(422, "paint.left", "no camera")


def test_painted_needs_an_array(curl):
    curl.post(PROJECT, {**MOUNTED, "outputs": "painted"}, body=POINTS).refused(422, "paint part")
