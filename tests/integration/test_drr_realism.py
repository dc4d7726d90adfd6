"""Materials, meshes, tubes, scatter and blur. The kernels' twins are in tests/unit/drr."""

import numpy as np
import pytest
import raymill

from demo.drr_files import nifti, nrrd
from demo.mesh_files import box, ply, ply_of_faces, screw, sphere, stl, text_stl
from tests.integration.client_support import token_of
from tests.reference.drr.siddon import motion

# Per millimetre at 60 keV, from NIST's coefficients and the manual's densities.
WATER, TITANIUM, IODINE = 0.02059, 0.766 * 0.454, 7.577 * 0.493
AT_60 = {"mu_water": WATER, "mu_air": 0, "quantity": "attenuation"}
FRONT = {"width": 9, "height": 9, "views": [{"parallel": {"pixel": 4}}], **AT_60}
CUBE = box([-5, -5, -5], [5, 5, 5])
METAL = {"material": "titanium"}
NAME = "realism"


@pytest.fixture(scope="module")
def drr(curl):
    """A 40 mm cube of water about the origin. Label 1 is its front 4 mm, and label 2 its back 8."""
    affine = np.diag([2.0, 2, 2, 1])
    affine[:3, 3] = -19
    hu, labels = np.zeros((2, 20, 20, 20), np.int16)
    labels[:, :2], labels[:, -4:] = 1, 2
    parts = {"volume": nifti(hu, affine), "labels": nifti(labels, affine)}
    curl.put(f"/v1/volumes/{NAME}", parts=parts).ok()

    def render(*files, **params):
        parts = [("mesh", file if isinstance(file, bytes) else stl(file)) for file in files]
        return curl.post(f"/v1/volumes/{NAME}/drr", {**FRONT, **params}, parts=parts)

    yield render
    curl.delete(f"/v1/volumes/{NAME}")


def image(reply):
    return reply.arrays["image"][0]


def middle(reply):
    return image(reply)[4, 4]


def near(value, share=1e-4):
    return pytest.approx(value, rel=share)


def test_a_sphere_gives_its_chords(drr):
    center, radius = np.array([3, -30, 2]), 25
    view = {"width": 96, "height": 96, "views": [{"carm": {"primary": 20, "pixel": 1.2}}]}
    mesh = {**METAL, "world_from_mesh": motion([10, 20, 30], center)}
    reply = drr(sphere(radius, 96), meshes=[mesh], threshold=500, **view)
    P = np.array(reply.summary["views"][0]["P"])
    v, u = np.indices((96, 96))
    rays = np.stack([u, v, np.ones_like(u)], -1) @ np.linalg.inv(P[:, :3]).T
    rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
    off = np.linalg.norm(np.cross(rays, center + np.linalg.solve(P[:, :3], P[:, 3])), axis=-1)
    inside = off < 0.95 * radius
    chords = 2 * np.sqrt(radius**2 - off[inside] ** 2)
    assert inside.sum() > 2500 and not image(reply)[off > radius].any()
    np.testing.assert_allclose(image(reply)[inside], TITANIUM * chords, rtol=0.005)
    assert not reply.summary["warnings"]


@pytest.mark.parametrize("beam", [{}, {"spectrum": {"kvp": 70}}, {"method": "linear"}])
def test_a_mesh_of_water_in_water_cannot_be_seen(drr, beam):
    meshes = [{"material": "water", "world_from_mesh": motion([30, 40, 0], [-5, 5, -5])}]
    seen = drr(screw(20, 9), meshes=meshes, materials={2: "water"}, **beam)
    np.testing.assert_allclose(image(seen), image(drr(**beam)), rtol=1e-5)


def test_the_last_mesh_counts_and_labels_give_way(drr):
    meshes = [METAL, {"material": "iodine", "world_from_mesh": motion([0, 0, 0], [0, 8, 0])}]
    materials = {2: {"name": "Ti", "density": 2.27}}
    reply = drr(CUBE, meshes=meshes, materials=materials, labels=[[1], [2], [0]])
    assert middle(reply) == near(15 * WATER + 8 * TITANIUM + 10 * IODINE + 7 * TITANIUM / 2)
    assert reply.arrays["channels"][0, :, 4, 4] == near([4 * WATER, 7 * TITANIUM / 2, 11 * WATER])
    assert reply.summary["energy"] == near(60)
    assert reply.summary["meshes"][0] == {"density": 4.54, "mu": near(TITANIUM)}
    assert reply.summary["materials"]["2"]["mu"] == near(TITANIUM / 2)


def test_overlapping_segments_keep_their_materials(curl, name):
    layers, path = np.zeros((2, 6, 2, 2), np.uint8), f"/v1/volumes/{name}"
    layers[:, :3, :, 0], layers[:, 2:4, :, 1] = 1, 2
    axes = "none (1,0,0) (0,1,0) (0,0,1)"
    parts = {"volume": nifti(np.zeros((2, 6, 2), np.int16), np.eye(4))}
    parts["labels"] = nrrd(layers, np.eye(4), dimension=4, space_directions=axes)
    curl.put(path, parts=parts).ok()
    for materials, expected in (
        ({1: "titanium"}, 3 * TITANIUM + 3 * WATER),
        ({1: "titanium", 2: "iodine"}, 2 * TITANIUM + 2 * IODINE + 2 * WATER),
    ):
        assert middle(curl.post(f"{path}/drr", {**FRONT, "materials": materials})) == near(expected)
    curl.delete(path)


def test_a_mixture_is_by_mass(drr):
    mixture = {"mixture": {"water": 9, "I": 1}}
    per_density = 0.9 * WATER + 0.1 * IODINE / 4.93
    for given, density in (({"density": 2}, 2), ({}, 1 / (0.9 + 0.1 / 4.93))):
        reply = drr(materials={1: mixture | given})
        assert middle(reply) == near(36 * WATER + 4 * density * per_density)


def test_iodine_has_its_k_edge_and_hardens_a_beam(drr):
    def through(*energies):
        spectrum = {"energies": energies, "weights": [1] * len(energies)}
        materials = {0: {"name": "air", "density": 0}, 1: {"name": "iodine", "density": 0.1}}
        return middle(drr(spectrum=spectrum, materials=materials, threshold=500))

    below, above = through(33.16), through(33.18)
    assert (below, above) == near((0.04 * 6.553, 0.04 * 35.82), 2e-3)
    assert through(33.16, 33.18) == near(-np.log((np.exp(-below) + np.exp(-above)) / 2))


def test_a_mesh_obeys_frame_scale_and_a_pose_for_each_view(drr):
    poses = [motion([0, 0, 0], [x, 0, 0]) for x in (12, -12)]
    meshes = [{**METAL, "scale": 1000, "world_from_mesh": poses}]
    reply = drr(CUBE / 1000, meshes=meshes, frame="RAS", views=2 * FRONT["views"])
    columns = [np.flatnonzero(view[4] > 1).tolist() for view in reply.arrays["image"]]
    assert columns == [[0, 1, 2], [6, 7, 8]]


def test_every_encoding_gives_the_same_image(drr):
    mesh = screw(20, 9).astype(np.float32) - np.float32([0, 2, 10])
    expected = image(drr(mesh, meshes=METAL))
    assert np.ptp(expected) > 0.5
    files = [stl(mesh, b"solid, though binary") + b"\0\0", stl(mesh[:, ::-1]), text_stl(mesh)]
    files += [b"\xef\xbb\xbf\r\n" + text_stl(mesh).upper().replace(b"\n", b"\r\n")]
    files += [ply(mesh, "ascii"), ply(mesh, "binary_big_endian")]
    for file in files:
        np.testing.assert_allclose(image(drr(file, meshes=METAL)), expected, rtol=1e-6)


def test_a_polygon_need_not_be_convex(drr):
    outline = [(9, 1), (1, 1), (1, 9), (-9, 9), (-9, -9), (9, -9)]
    vertices = np.array([(x, y, z) for y in (0, 3) for x, z in outline])
    faces = [range(6), range(11, 5, -1)]
    faces += [[i, i + 6, (i + 1) % 6 + 6, (i + 1) % 6] for i in range(6)]
    seen = image(drr(ply_of_faces(vertices, faces, "ascii"), meshes=METAL, threshold=500))
    expected = np.zeros((9, 9))
    expected[2:7, 2:7] = 3 * TITANIUM
    expected[2:4, 5:7] = 0
    np.testing.assert_allclose(seen, expected, atol=1e-4)


def test_shells_join_or_make_a_cavity(drr):
    def length(*shells):
        reply = drr(np.concatenate(shells), meshes=METAL, threshold=500)
        return middle(reply) / TITANIUM, reply.summary["warnings"]

    assert length(CUBE, CUBE + [1, 4, 1]) == (near(14), [])
    assert length(CUBE, CUBE[:, ::-1] / 2) == (near(5), [])
    mm, warnings = length(CUBE[:5], CUBE[5:, ::-1])
    assert mm == near(10) and "which side is out" in warnings[0]


def test_results_repeat_to_the_bit_in_any_batch(drr):
    views = [{"carm": {"primary": angle, "sod": 300 + angle}} for angle in (10, 80, 200)]
    scene = {"meshes": METAL, "materials": {1: "steel"}, "spectrum": {"kvp": 90}}
    scene |= {"blur": 1, "scatter": {}, "width": 70, "height": 33}
    together = drr(CUBE, views=views, **scene).arrays["image"]
    for view, expected in zip(views, together, strict=True):
        np.testing.assert_array_equal(image(drr(CUBE, views=[view], **scene)), expected)
    plain, placed = image(drr(photons=1e4)), image(drr(CUBE, meshes=METAL, photons=1e4))
    assert (plain != placed).sum() == 9


def test_uint16_has_room_for_metal_and_scatter(drr):
    scene = {"meshes": {"material": "gold"}, "scatter": {"ratio": 50}, "labels": [[1]]}
    scene |= {"materials": {1: "lead"}, "views": [{"parallel": {"pixel": 9}}]}
    for more in ({"quantity": "transmission", "materials": {}}, {"scatter": None}):
        exact = drr(CUBE, **scene | more).arrays["channels"]
        reply = drr(CUBE, **scene | more, dtype="uint16")
        scale, offset = (reply.summary["scaling"]["channels"][key] for key in ("scale", "offset"))
        np.testing.assert_allclose(reply.arrays["channels"] * scale + offset, exact, atol=scale)


@pytest.mark.parametrize("beam", [{}, {"spectrum": {"kvp": 100}}])
def test_scatter_has_its_ratio_behind_a_wide_slab(drr, beam):
    slab = box([-900, -100, -900], [900, 100, 900])
    scene = {"meshes": {"material": "water"}, "quantity": "transmission", **beam}
    scene |= {"views": [{"parallel": {"pixel": 100}}]}
    reply = drr(slab, scatter={"ratio": 3}, **scene)
    assert middle(reply) == near(4 * middle(drr(slab, **scene)))
    assert "approximation" in reply.summary["scatter"]


def test_blur_smooths_noise_and_survives_thick_metal(drr):
    flat = {"width": 96, "height": 96, "threshold": 500, "quantity": "transmission"}
    noisy = image(drr(blur=1.5, photons=100, **flat))[8:-8, 8:-8]
    assert (noisy.mean(), noisy.std()) == (near(1, 0.01), near(0.1 / np.sqrt(9 * np.pi), 0.15))
    lead = {"materials": {0: "lead"}}
    assert middle(drr(blur=1, **lead)) == near(middle(drr(**lead))) and middle(drr(**lead)) > 150


# SpekPy 2.5.4's first half-value layers and mean energies, at settings that were not fitted.
@pytest.mark.parametrize(
    "kvp, anode_angle, filtration, half_value_layer, mean_energy",
    [
        (50, 16, {"Al": 1.2}, 1.100, 29.26),
        (70, 11, {"Al": 3.5}, 2.918, 41.14),
        (85, 25, {"Al": 2.7, "Cu": 0.3}, 6.576, 54.75),
        (130, 7, {"Al": 2}, 4.736, 57.50),
        (145, 11, {"Al": 3, "Sn": 0.25}, 10.974, 80.81),
    ],
)
def test_a_tube_agrees_with_spekpy(
    drr, kvp, anode_angle, filtration, half_value_layer, mean_energy
):
    tube = {"kvp": kvp, "anode_angle": anode_angle, "filtration": filtration}
    reply = drr(spectrum=tube)
    made = reply.summary["spectrum"]
    assert made["half_value_layer"] == near(half_value_layer, 0.05)
    assert made["mean_energy"] == near(mean_energy, 0.02)
    energies, fluence = np.array(made["energies"]), np.array(made["fluence"])
    for detector, weights in (("integrating", fluence * energies), ("counting", fluence)):
        listed = drr(spectrum={"energies": energies, "weights": weights})
        assert middle(drr(spectrum=tube | {"detector": detector})) == near(middle(listed))


HEAP = np.concatenate([CUBE] * 600)
BAD_INDEX = ply_of_faces(np.eye(3), [[0, 1, 3]], "ascii")
REFUSED = [
    ([CUBE[1:]], {"meshes": METAL}, "is open: 3 edges"),
    ([CUBE[:2]], {"meshes": METAL}, "flat, and so open"),
    ([np.concatenate([CUBE, CUBE[:1]])], {"meshes": METAL}, "remove repeated triangles"),
    ([np.concatenate([CUBE, CUBE[:, ::-1]])], {"meshes": METAL}, "two-sided"),
    ([CUBE * np.nan], {"meshes": METAL}, "nan"),
    ([CUBE[:0]], {"meshes": METAL}, "no triangles"),
    ([stl(CUBE)[:-9]], {"meshes": METAL}, "cut short"),
    ([ply(CUBE)[:-9]], {"meshes": METAL}, "cut short or damaged, at face 12"),
    ([text_stl(CUBE).replace(b"5.0", b"five", 1)], {"meshes": METAL}, "line 4"),
    ([BAD_INDEX], {"meshes": METAL}, "has vertex 3"),
    ([ply_of_faces(np.eye(3), [], "ascii")], {"meshes": METAL}, "no faces"),
    ([HEAP], {"meshes": METAL}, "limit of 1024"),
    ([np.concatenate([HEAP] * 6)], {"meshes": METAL}, "limit of 10000"),
    ([CUBE], {}, "1 'mesh' parts and 0 items"),
    ([], {"meshes": METAL}, "0 'mesh' parts"),
    ([CUBE], {"meshes": {**METAL, "world_from_mesh": [np.eye(4)] * 2}}, "2 poses for 1 views"),
    ([CUBE], {"meshes": {"material": "unobtainium"}}, "unobtainium"),
    ([], {"materials": {1: "titanum"}}, "titanium"),
    ([], {"materials": {1: {"mixture": {"iodin": 1}}}}, "material 'iodin'; did you mean 'iodine'"),
    ([], {"materials": {1: {"mixture": {"I": 0}}}}, "all zero"),
    ([], {"materials": {1: {"density": 2}}}, "needs a name"),
    ([], {"materials": {"steel": "steel"}}, "no label"),
    ([], {"materials": {i: {"name": "Fe", "density": i} for i in range(17)}}, "16 different"),
    ([], {"materials": {1: "steel"}, "mu_water": 1e-3}, "mu_water"),
    ([], {"blur": 1, "quantity": "mip"}, "mip"),
    ([], {"blur": 1, "width": 5000, "height": 5000}, "4096"),
    ([CUBE], {"meshes": METAL, "outputs": "jacobian"}, "leave out meshes"),
    ([], {"materials": {1: "steel"}, "outputs": "jacobian"}, "leave out materials"),
    ([], {"blur": 1, "outputs": "image_and_jacobian"}, "leave out blur"),
    ([], {"scatter": {}, "outputs": "jacobian"}, "leave out scatter"),
    ([], {"spectrum": {"kvp": 80}, "outputs": "jacobian"}, "leave out spectrum"),
    ([], {"spectrum": {}}, "needs a kvp"),
    ([], {"spectrum": {"filtration": {"Al": 2}}}, "needs a kvp"),
    ([], {"spectrum": {"kvp": 80, "energies": [50], "weights": [1]}}, "no energies"),
    ([], {"spectrum": {"kvp": 80, "filtration": {"Xx": 2}}}, "unknown material 'Xx'"),
    ([], {"spectrum": {"kvp": 40, "filtration": {"Pb": 100}}}, "stops the whole beam"),
]


@pytest.mark.parametrize("files, params, words", REFUSED, ids=[row[2] for row in REFUSED])
def test_bad_input_is_named(drr, files, params, words):
    drr(*files, **params).refused(422, words)


DOUBTFUL = [
    ([CUBE + 500], {"meshes": METAL}, "no view shows mesh 0"),
    ([CUBE / 1000], {"meshes": METAL}, "scale of 1000"),
    ([stl(CUBE, b"3D Slicer output. SPACE=RAS")], {"meshes": METAL}, "it is in RAS"),
    ([], {"materials": {9: "steel"}}, "such as 9"),
    ([], {"spectrum": {"kvp": 80, "filtration": {"Be": 1}}}, "L lines"),
]


@pytest.mark.parametrize("files, params, words", DOUBTFUL, ids=[row[2] for row in DOUBTFUL])
def test_doubtful_input_gets_a_warning(drr, files, params, words):
    (warning,) = drr(*files, **params).summary["warnings"]
    assert words in warning


def test_python_sends_meshes(drr, curl):
    files, meshes = [stl(CUBE), ply(CUBE + 7)], [METAL, {"material": "steel"}]
    with raymill.Client(curl.url, token_of(curl)) as client:
        result = client.volume(NAME).drr(mesh=files, meshes=meshes, **FRONT)
        np.testing.assert_array_equal(result["image"][0], image(drr(*files, meshes=meshes)))
