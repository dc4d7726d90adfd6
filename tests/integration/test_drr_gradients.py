"""Jacobians, the product with an image gradient, back-projection, and voxels that change."""

import io

import numpy as np
import pytest
import raymill
from PIL import Image

from demo.drr_files import RAS_FROM_LPS, nifti
from tests.reference.drr.siddon import attenuation, integrals, motion

RANDOM = np.random.default_rng(0)
HU = RANDOM.uniform(-1200, 2000, (9, 11, 10)).astype(np.float32)
AFFINE = motion([20, -30, 50], [40, -25, 70]) @ np.diag([-2.0, 2.5, 3, 1])
CENTER = (AFFINE @ [4.5, 5, 4, 1])[:3]
K = np.array([[60, 1.5, 7.2], [0, 55, 5.9], [0, 0, 1]])
POSES = [
    motion([0, 0, 0], [1, -2, 150]) @ np.linalg.inv(motion(turn, CENTER))
    for turn in ([70, 20, -35], [-15, 130, 80])
]
SIZE = {"width": 15, "height": 13}
VIEWS = [{"K": K, "camera_from_world": pose, "sid": 300} for pose in POSES]
WEIGHTS = RANDOM.standard_normal((2, 13, 15)).astype(np.float32)


@pytest.fixture(scope="module")
def client(curl):
    with raymill.Client(curl.url) as client:
        yield client


@pytest.fixture(scope="module")
def volume(client):
    yield client.put_volume("gradients", HU, world_from_voxel=AFFINE)
    client.volume("gradients").delete()


def twin(P, hu=HU):
    return integrals(attenuation(hu), AFFINE, P, sid=300, **SIZE)


def difference(image_at, step=1e-6):
    return (image_at(step) - image_at(-step)) / (2 * step)


def twin_jacobian(pose):
    def moved(six):
        return twin(K @ (pose @ motion(six[3:], six[:3], CENTER))[:3])

    return np.array([difference(lambda step, unit=unit: moved(step * unit)) for unit in np.eye(6)])


def assert_close(found, expected, tolerance=1e-4):
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def test_the_jacobian_is_by_millimetres_and_degrees_about_the_centre(volume):
    params = {"views": VIEWS, "quantity": "attenuation", **SIZE}
    both = volume.drr(outputs=["image", "jacobian", "image_and_jacobian"], **params)
    assert_close(both["jacobian"], [twin_jacobian(pose) for pose in POSES])
    np.testing.assert_array_equal(both["image"], volume.drr(**params)["image"])
    np.testing.assert_array_equal(both["image_and_jacobian"][:, 1:], both["jacobian"])
    assert_close(both["image_and_jacobian"][:, 0], both["image"], 1e-6)
    assert volume.drr(outputs="jacobian", **params).summary == both.summary


def test_ras_turns_the_motions_axes(volume):
    views = [
        {**view, "camera_from_world": view["camera_from_world"] @ RAS_FROM_LPS} for view in VIEWS
    ]
    lps = volume.drr(views=VIEWS, outputs="jacobian", **SIZE)["jacobian"]
    ras = volume.drr(views=views, outputs="jacobian", frame="RAS", **SIZE)["jacobian"]
    assert_close(ras, lps * np.array([-1, -1, 1] * 2)[:, None, None])
    pose = volume.gradient(WEIGHTS, views=views, frame="RAS")["pose"]
    assert_close(pose, np.einsum("vkhw,vhw->vk", ras, WEIGHTS))


@pytest.mark.parametrize("turned", [False, True])
def test_the_gradient_by_K_is_the_twins(volume, turned):
    """A rig that looks along -z with swapped axes uses K's first two rows the other way round."""
    pose = np.diag([1, -1, -1, 1]) @ POSES[0] if turned else POSES[0]
    view = {**VIEWS[0], "camera_from_world": pose, "z_sign": 1 - 2 * turned, "swap_axes": turned}

    def loss(K):
        return np.sum(WEIGHTS[0] * twin((-K[[1, 0, 2]] if turned else K) @ pose[:3]))

    units = np.eye(9).reshape(9, 3, 3)[:6]
    expected = [difference(lambda step, unit=unit: loss(K + step * unit)) for unit in units]
    found = volume.gradient(WEIGHTS[0], views=[view], quantity="attenuation")["K"]
    np.testing.assert_allclose(found.ravel(), [*expected, 0, 0, 0], rtol=2e-3)


@pytest.mark.parametrize("method", ["exact", "linear"])
def test_backprojection_is_the_transpose_and_repeats_to_the_bit(volume, method):
    """There are enough views for several passes."""
    params = {"orbit": {"count": 150, "secondary": 20}, "quantity": "attenuation", "method": method}
    images = RANDOM.random((150, 13, 15), np.float32)
    result = volume.backproject(images, **params)
    on_images = np.sum(volume.drr(**params, **SIZE)["image"] * images, dtype=float)
    assert np.sum(result["volume"] * attenuation(HU)) == pytest.approx(on_images, 1e-6)
    assert result["volume"][HU < -1000].min() > 0
    assert result.content == volume.backproject(images, **params).content
    assert result.summary["mu_per_hu"] == pytest.approx(0.03654e-3)
    assert result.summary["least_hu"] == -1000


def test_images_may_come_as_a_file_for_each_view(volume):
    files = [io.BytesIO() for _ in WEIGHTS]
    for file, weights in zip(files, WEIGHTS, strict=True):
        Image.fromarray(weights).save(file, "TIFF")
    expected = volume.backproject(WEIGHTS, views=VIEWS).content
    assert volume.backproject([file.getvalue() for file in files], views=VIEWS).content == expected
    assert volume.backproject(WEIGHTS.astype(float), views=VIEWS).content == expected


@pytest.mark.parametrize("route", ["gradient", "backproject"])
@pytest.mark.parametrize(
    "images, params, words",
    [
        (WEIGHTS[:1], {}, "do not fit the views: there are 1 images of 15 x 13 pixels and 2 views"),
        (WEIGHTS[0], {}, "do not fit the views"),
        (WEIGHTS, {"width": 13}, "do not fit the views: their width is 15 pixels"),
        ([WEIGHTS[0], WEIGHTS[1].T], {}, "must be of one size"),
        (WEIGHTS[:, :0], {}, "height is 0"),
        (np.where(WEIGHTS > 2, np.nan, WEIGHTS), {}, "NaN"),
        (WEIGHTS, {"spectrum": {"energies": [60], "weights": [1]}}, "leave out spectrum"),
        (WEIGHTS, {"orbit": {"count": 2}}, "not both"),
    ],
)
def test_wrong_images_are_refused(volume, route, images, params, words):
    with pytest.raises(raymill.InvalidRequest, match=words):
        getattr(volume, route)(images, views=VIEWS, **params)


def test_what_has_no_derivative_is_refused(volume):
    for params, words in [
        ({"photons": 100}, "leave out photons"),
        ({"quantity": "mip"}, "mip has no gradients"),
        ({"format": "png"}, "a Jacobian has six"),
    ]:
        with pytest.raises(raymill.InvalidRequest, match=words):
            volume.drr(outputs="jacobian", **params)
    assert list(volume.gradient(WEIGHTS, orbit={"count": 2})) == ["pose"]
    with pytest.raises(raymill.InvalidRequest, match="view 1 has none"):
        volume.gradient(WEIGHTS, views=[VIEWS[0], {"carm": {}}], outputs="K")
    with pytest.warns(raymill.RaymillWarning, match="1 of 2 views, first in view 1"):
        volume.backproject(WEIGHTS, views=[VIEWS[0], {**VIEWS[1], "sid": 1}])


def test_voxels_change_in_place(client, name):
    """They start as whole numbers that leave nothing for a ray to meet."""
    air, labels = np.full(HU.shape, -2000, np.int16), (HU > 0).astype(np.uint8)
    volume = client.put_volume(name, air, labels, world_from_voxel=AFFINE, durable=False)
    params = {"views": VIEWS[:1], "quantity": "attenuation", "labels": [[1]], **SIZE}
    restored = client.volume(name + "-copy")
    restored.restore(volume.export().content)
    assert restored.describe().summary["range"] == [-2000, -2000]
    versions = {volume.describe().etag}
    for hu in HU[::-1], HU:
        changed = volume.put_voxels(hu)
        versions.add(changed.etag)
        assert changed.summary["range"] == [hu.min(), hu.max()] and not changed.summary["durable"]
        assert_close(volume.drr(**params)["image"][0], twin(K @ POSES[0][:3], hu), 1e-5)
    assert len(versions) == 3
    for wrong, words in [
        (HU[1:], r"must be \[9, 11, 10\]"),
        (HU * np.inf, "NaN"),
        (HU * 1e4, "beyond"),
    ]:
        with pytest.raises(raymill.InvalidRequest, match=words):
            volume.put_voxels(wrong)
    restored.restore(volume.export().content, replace=True)
    for output in "image", "channels":
        assert_close(restored.drr(**params)[output], volume.drr(**params)[output], 1e-6)
    with pytest.raises(raymill.Conflict, match="upload it with durable=false"):
        restored.put_voxels(HU)
    with pytest.warns(raymill.RaymillWarning, match="own geometry differs"):
        volume.put_voxels(nifti(HU, np.eye(4)))
    assert not volume.put_voxels(nifti(HU, AFFINE)).warnings
    restored.delete(), volume.delete()
