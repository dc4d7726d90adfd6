"""Views, quantities and containers."""

import io

import numpy as np
import pytest
from PIL import Image

from demo.drr_files import RAS_FROM_LPS, nifti
from demo.drr_phantom import Label, chest
from tests.reference.drr.siddon import attenuation, centroid, integrals, motion, project

BEAD = np.array([112.0, -37.0, 265.0])
K = [[900, 4, 45], [0, 800, 38], [0, 0, 1]]
CAMERA_FROM_WORLD = motion([0, 0, 0], [5, -8, 600]) @ np.linalg.inv(motion([70, 20, -35], BEAD))
HALF_TURN = np.diag([1, -1, -1, 1])
SMALL = {"width": 64, "height": 56, "quantity": "attenuation"}


def volume(curl, name, **upload):
    curl.put(f"/v1/volumes/{name}", **upload).ok()
    yield lambda params=None, **more: curl.post(f"/v1/volumes/{name}/drr", params or {}, **more)
    curl.delete(f"/v1/volumes/{name}")


@pytest.fixture(scope="module")
def bead(curl):
    """A ball of 2 mm, off the centre of an oblique, sheared, mirrored grid of air."""
    affine = motion([20, -30, 50], BEAD) @ [
        [-0.8, 0, 0, 12],
        [0, 0.9, 0.2, -14],
        [0, 0, 1.1, -12],
        [0, 0, 0, 1],
    ]
    z, y, x = np.indices((36, 40, 44))
    points = np.stack([x, y, z, np.ones_like(x)], -1) @ affine[:3].T
    hu = 3000 * np.exp(-((points - BEAD) ** 2).sum(-1) / 8) - 1020
    yield from volume(curl, "drr-bead", params={"world_from_voxel": affine}, body=hu)


@pytest.fixture(scope="module")
def phantom():
    return chest(6.0)


@pytest.fixture(scope="module")
def drr(curl, phantom):
    hu, labels, affine = phantom
    # The labels are stored mirrored, and their affine says so.
    mirror = np.diag([-1.0, 1, 1, 1])
    mirror[0, 3] = hu.shape[2] - 1
    parts = {"volume": nifti(hu, affine), "labels": nifti(labels[..., ::-1], affine @ mirror)}
    yield from volume(curl, "drr-chest", parts=parts)


VIEWS = {
    "default": {"carm": {}},
    "carm": {"carm": {"primary": -50, "secondary": 25, "sid": 1000, "sod": 600, "pixel": 1.1}},
    "isocenter": {"carm": {"primary": 200, "isocenter": BEAD + 6, "pixel": [0.8, 1.2]}},
    "parallel": {"parallel": {"primary": 70, "secondary": -40}},
    "K": {"K": K, "camera_from_world": CAMERA_FROM_WORLD, "sid": 1000},
    "inverse": {"K": K, "world_from_camera": np.linalg.inv(CAMERA_FROM_WORLD)},
    "z_sign": {"K": K, "camera_from_world": HALF_TURN @ CAMERA_FROM_WORLD, "z_sign": -1},
    "swap_axes": {"K": K, "camera_from_world": CAMERA_FROM_WORLD, "swap_axes": True},
    "negative": {"K": np.multiply(K, [-1, -1, 1]), "camera_from_world": CAMERA_FROM_WORLD},
    "P": {"P": -1e-4 * (K @ CAMERA_FROM_WORLD[:3])},
}


@pytest.mark.parametrize("kind", VIEWS)
def test_a_bead_appears_where_p_says(bead, kind):
    view, size = VIEWS[kind], {**SMALL, "width": 96, "height": 80}
    reply = bead({**size, "views": [view]})
    image, P = reply.arrays["image"][0], reply.summary["views"][0]["P"]
    assert np.abs(centroid(image) - project(P, BEAD)).max() < 0.1
    if "K" in view:
        pose = view.get("camera_from_world", CAMERA_FROM_WORLD)
        expected = project(view["K"] @ pose[:3], BEAD)[:: -1 if "swap_axes" in view else 1]
        assert np.allclose(project(P, BEAD), expected)
    again = bead({**size, "views": reply.summary["views"]}).arrays["image"][0]
    assert np.abs(again - image).max() < 1e-5 * image.max()


def test_p_has_any_scale_and_sign(bead):
    views = [VIEWS["P"], VIEWS["parallel"]]
    reply = bead({**SMALL, "views": views})
    for scale in -1e-290, 1e-170, -1, 1e24:
        scaled = [{"P": np.multiply(view["P"], scale)} for view in reply.summary["views"]]
        images = bead({**SMALL, "views": scaled}).arrays["image"]
        assert np.abs(images - reply.arrays["image"]).max() < 1e-5 * images.max()


@pytest.mark.parametrize("kind", ["isocenter", "K", "P"])
def test_a_request_in_ras_gives_the_same_image(bead, kind):
    in_ras = {
        "isocenter": {
            "carm": {**VIEWS["isocenter"]["carm"], "isocenter": (BEAD + 6) * [-1, -1, 1]}
        },
        "K": {"K": K, "camera_from_world": CAMERA_FROM_WORLD @ RAS_FROM_LPS},
        "P": {"P": VIEWS["P"]["P"] @ RAS_FROM_LPS},
    }
    lps = bead({**SMALL, "views": [VIEWS[kind]]})
    ras = bead({**SMALL, "views": [in_ras[kind]], "frame": "RAS"})
    assert lps.arrays["image"].max() > 0.1
    assert np.allclose(ras.arrays["image"], lps.arrays["image"], atol=1e-6)
    assert np.allclose(ras.summary["views"][0]["P"], lps.summary["views"][0]["P"] @ RAS_FROM_LPS)


def test_angles_are_dicom_s(drr):
    views = [{"carm": {}}, {"carm": {"primary": 90}}, {"carm": {"secondary": 90}}]
    frontal, lao, cranial = (
        np.array(v["P"]) for v in drr({**SMALL, "views": views}).summary["views"]
    )
    sources = [np.linalg.solve(P[:, :3], -P[:, 3]) for P in (frontal, lao, cranial)]
    assert np.allclose(sources, [[0, 800, 0], [-800, 0, 0], [0, 0, -800]], atol=1e-6)
    u, v = project(frontal, [50, 0, 50]) - project(frontal, [0, 0, 0])
    assert u > 0 > v, "the patient's left is on the right, and the head is up"


@pytest.mark.parametrize("kind", ["carm", "parallel"])
def test_the_default_pixel_shows_the_whole_volume(drr, phantom, kind):
    half = np.array(phantom[0].shape[::-1]) * 3.0
    corners = half * (np.indices((2, 2, 2)).reshape(3, -1).T * 2 - 1)
    views = [{kind: {"primary": p, "secondary": s}} for p in (0, 40, 90) for s in (0, 30, -75)]
    for view in drr({**SMALL, "views": views, "format": "json"}).summary["views"]:
        reach = np.abs([project(view["P"], corner) - [31.5, 27.5] for corner in corners]) / [32, 28]
        assert 0.6 < reach.max() <= 1 + 1e-9 and 0.2 < view["hit_fraction"] < 1


def test_attenuation_varies_by_request(drr, phantom):
    hu, _, affine = phantom
    view = {"carm": {"primary": 31, "secondary": 17}}
    for settings in {}, {"mu_water": 0.02, "mu_air": 0, "threshold": 200}, {"mu_air": 0.037}:
        reply = drr({**SMALL, "views": [view], **settings})
        P = reply.summary["views"][0]["P"]
        expected = integrals(attenuation(hu, **settings), affine, P, 64, 56, 1200)
        assert np.abs(reply.arrays["image"][0] - expected).max() < 1e-5 * expected.max()


def test_the_torso_matches_siddon_from_any_direction(curl, name, data):
    path = f"/v1/volumes/{name}"
    affine = curl.put(path, body=data / "ct/torso_3mm.nii.gz").ok().json["world_from_voxel"]
    mu = attenuation(curl.get(f"{path}/export").arrays["values"])
    angles = [(0, 0), (90, 0), (45, 35.3), *np.random.default_rng(0).uniform(-180, 180, (5, 2))]
    views = [{"carm": {"primary": p, "secondary": s}} for p, s in angles]
    reply = curl.post(f"{path}/drr", {**SMALL, "width": 30, "height": 28, "views": views})
    for image, view in zip(reply.arrays["image"], reply.summary["views"], strict=True):
        expected = integrals(mu, affine, view["P"], 30, 28, 1200)
        assert np.abs(image - expected).max() < 1e-5 * expected.max()


def test_quantities(drr, phantom):
    integral = drr(SMALL).arrays["image"]
    transmission = drr({"width": 64, "height": 56}).arrays["image"]
    assert np.allclose(transmission, np.exp(-integral), rtol=1e-5)
    linear = drr({**SMALL, "method": "linear"}).arrays["image"]
    assert 0 < np.abs(linear - integral).mean() < 0.02 * integral.mean()
    side_on = {"parallel": {"primary": 90, "pixel": 6}}
    depth, rows, _ = phantom[0].shape
    mip = drr({"width": rows, "height": depth, "views": [side_on], "quantity": "mip"})
    assert np.array_equal(mip.arrays["image"][0], phantom[0].max(2)[::-1])


def test_an_orbit_is_its_views_and_slices_change_no_pixel(drr):
    size = {"width": 130, "height": 120}
    orbit = drr({**size, "orbit": {"from": 10, "to": 370, "count": 180, "secondary": 5}})
    assert orbit.arrays["image"].shape == (180, 120, 130)
    for index in 0, 40, 179:
        view = {"carm": {"primary": 10 + 2 * index, "secondary": 5}}
        alone = drr({**size, "views": [view]})
        assert np.array_equal(alone.arrays["image"][0], orbit.arrays["image"][index])
        assert alone.summary["views"][0] == orbit.summary["views"][index]


def test_a_tile_of_a_huge_image_is_that_part_of_it(drr):
    pose = motion([90, 0, 0], [0, 0, 900])
    views = [
        {"K": [[3000, 0, 800 - u], [0, 3000, 700 - v], [0, 0, 1]], "camera_from_world": pose}
        for u, v in [(0, 0), (900, 1340)]
    ]
    whole = drr({**SMALL, "width": 1600, "height": 1400, "views": views[:1]}).arrays["image"][0]
    tile = drr({**SMALL, "views": views[1:]}).arrays["image"][0]
    assert tile.max() > 1 and np.abs(tile - whole[1340:1396, 900:964]).max() < 2e-6 * whole.max()


def test_label_channels(drr):
    lists = [[Label.HEART], [Label.LUNGS, Label.VESSELS], [0, 4, 5, 6], [99]]
    reply = drr({**SMALL, "labels": lists, "orbit": {"count": 2}})
    image, channels = reply.arrays["image"], reply.arrays["channels"]
    assert channels.shape == (2, 4, 56, 64)
    assert np.allclose(channels.sum(1), image, atol=1e-4)
    assert centroid(channels[0, 0])[0] > 33 and centroid(channels[1, 0])[0] < 30
    assert reply.summary["warnings"] == ["channel 3 is empty: the volume has none of its labels"]


@pytest.mark.parametrize("size", [(40, 36), (300, 900)], ids=["whole", "in bands"])
def test_channels_past_one_walk_land_in_their_places(drr, size):
    lists = [[int(label)] for label in Label] * 2
    assert len(lists) > 8
    params = {"width": size[0], "height": size[1], "orbit": {"count": 2}, "outputs": "channels"}
    channels = drr({**params, "labels": lists}).arrays["channels"]
    few = drr({**params, "labels": lists[-3:]}).arrays["channels"]
    assert np.array_equal(channels[:, -3:], few) and few.min() < 0.9
    assert np.array_equal(*np.split(channels, 2, axis=1))


def test_each_channel_has_noise_of_its_own(drr):
    channels = drr({**SMALL, "labels": [[1]] * 10, "photons": 1e3}).arrays["channels"][0]
    assert len({channel.tobytes() for channel in channels}) == 10


def test_linear_has_no_steps_as_a_view_moves(drr):
    views = [{"carm": {"primary": 30 + i / 500, "secondary": 10, "pixel": 8}} for i in range(40)]
    images = drr({**SMALL, "views": views, "method": "linear"}).arrays["image"]
    assert np.abs(np.diff(images, 2, axis=0)).max() < 5e-5 * images.max()


def test_a_spectrum_hardens_the_beam(drr):
    def integral(*energies):
        spectrum = {"energies": energies, "weights": [2] * len(energies)}
        return drr({**SMALL, "spectrum": spectrum}).arrays["image"].astype(float)

    soft, hard = integral(40), integral(100)
    assert np.allclose(integral(40, 100), -np.log((np.exp(-soft) + np.exp(-hard)) / 2), atol=1e-5)
    assert (soft >= hard).all() and 3.5 < hard.max() < 6


def test_noise_follows_its_seed(drr):
    params = {"width": 64, "height": 56, "mu_water": 0.02, "views": [{"carm": {}}] * 2}
    clean = drr(params).arrays["image"]
    first, again, other = (
        drr({**params, "photons": 1e4, "seed": s}).arrays["image"] for s in (1, 1, 2)
    )
    assert np.array_equal(first, again)
    assert (first != other).mean() > 0.8 and (first[0] != first[1]).mean() > 0.8
    assert np.std((first - clean) / np.sqrt(clean / 1e4)) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    "quantity, count",
    [("attenuation", 1), ("attenuation", 600), ("transmission", 120), ("mip", 120)],
)
def test_narrow_types(drr, quantity, count):
    params = {**SMALL, "quantity": quantity, "orbit": {"count": count}}
    exact, narrow = drr(params).arrays["image"], drr({**params, "dtype": "uint16"})
    restored = narrow.arrays["image"] * narrow.summary["scale"] + narrow.summary["offset"]
    assert np.abs(restored - exact).max() <= narrow.summary["scale"] < 1e-4 * np.ptp(exact)
    if count == 1:
        half = drr({**params, "dtype": "float16"}).arrays["image"]
        assert np.array_equal(half, exact.astype(np.float16))


def test_pictures(drr):
    integral = drr(SMALL).arrays["image"][0]
    png = np.array(
        Image.open(io.BytesIO(drr({"width": 64, "height": 56, "format": "png"}).ok().body))
    )
    by_integral = png.ravel()[np.argsort(integral, axis=None)].astype(int)
    assert (np.diff(by_integral) >= 0).all() and by_integral[0] == 0 and by_integral[-1] == 255
    assert (png == 255).mean() < 0.01 and 30 < np.median(png[integral > 1]) < 160
    tiff = Image.open(io.BytesIO(drr({**SMALL, "format": "tiff"}).ok().body))
    assert np.array_equal(np.array(tiff), integral)


@pytest.mark.parametrize(
    "params, words",
    [
        ({"views": [{"K": K, "camera_from_world": motion([0, 0, 0], [0, 0, -900])}]}, "behind"),
        (
            {"views": [{"K": K, "camera_from_world": motion([0, 0, 0], [0, 0, 900]), "sid": 1.2}]},
            "beyond",
        ),
        ({"views": [{"carm": {"isocenter": [1e7, 0, 0], "pixel": 1}}]}, "out of view"),
        ({"threshold": 5000}, "nothing attenuates"),
    ],
)
def test_a_blank_image_is_explained(drr, params, words):
    reply = drr({**SMALL, **params})
    assert not reply.arrays["image"].any() and words in reply.summary["warnings"][0]


@pytest.mark.parametrize(
    "params, words",
    [
        ({"views": [{"P": np.ones((3, 4))}]}, "singular"),
        ({"views": [{"P": np.zeros((3, 4))}]}, "singular"),
        ({"views": [{"K": np.diag([0, 1, 1]), "camera_from_world": np.eye(4)}]}, "singular"),
        ({"views": [{"K": np.transpose(K), "camera_from_world": np.eye(4)}]}, "transposed"),
        ({"views": [{"K": np.diag([1e-5, 1e-5, 1]), "camera_from_world": np.eye(4)}]}, "focal"),
        ({"views": [{"K": K}]}, "camera_from_world"),
        ({"views": [{**VIEWS["K"], "z_sign": 0}]}, "1 or -1"),
        ({"views": [{**VIEWS["K"], "P": np.eye(3, 4)}]}, "disagree"),
        ({"views": [{"carm": {}, "sid": 900}]}, "inside"),
        ({"views": [{"carm": {"sid": 600}}]}, "sod"),
        ({"views": [{"carm": {}}], "orbit": {"count": 2}}, "not both"),
        ({"orbit": {"count": 2}, "format": "png"}, "one view"),
        ({"quantity": "mip", "photons": 100}, "mip"),
        ({"spectrum": {"energies": [50, 60], "weights": [1]}}, "one weight"),
        ({"spectrum": {"energies": [50], "weights": [0]}}, "zero"),
        ({"mu_air": 1}, "mu_water"),
        ({"outputs": ["channels"]}, "labels"),
    ],
)
def test_wrong_requests_name_their_cause(drr, params, words):
    drr({**SMALL, **params}).refused(422, words)


def test_channels_need_a_labelled_volume(bead):
    bead({**SMALL, "labels": [[1]]}).refused(422, "has no labels")
