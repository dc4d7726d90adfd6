"""X-rays as they come: DICOM's geometry, polarity and shutters, and pictures that are turned."""

import io
import json

import numpy as np
import pytest
from PIL import Image, ImageOps

from demo.drr_files import DEFLATED, dicom, nifti
from demo.drr_phantom import chest
from tests.integration.test_drr_dicom import jpeg_2000, run_length
from tests.reference.drr.siddon import motion, project, target_error

PATH = "/v1/volumes/drr-xrays"
HEIGHT, WIDTH = 56, 64
MIDDLE = np.array([WIDTH - 1, HEIGHT - 1]) / 2
NOISE = np.random.default_rng(0).integers(1, 4000, (HEIGHT, WIDTH)).astype(np.uint16)
CLASSES = {"XA": "12.1", "RF": "12.2", "DX": "1.1", "CR": "1", "RTIMAGE": "481.1"}
DISTANCES = {"DistanceSourceToDetector": 1200, "DistanceSourceToPatient": 800}
CARM = {**DISTANCES, "ImagerPixelSpacing": [11, 11], "PositionerPrimaryAngle": 0}
RT = {"RadiationMachineSAD": 800, "RTImageSID": 1200, "ImagePlanePixelSpacing": [11, 11]}
LEFT, BACK, HEAD = np.eye(3)


def xray(pixels=NOISE, modality="XA", **tags):
    frames = {"NumberOfFrames": len(pixels)} if pixels.ndim == 3 else {}
    storage = "1.2.840.10008.5.1.4.1.1." + CLASSES[modality]
    return dicom(pixels.astype(np.uint16), SOPClassUID=storage, Modality=modality, **frames, **tags)


@pytest.fixture(scope="module")
def volume(curl):
    hu, _, affine = chest(6.0)
    yield curl.put(PATH, body=nifti(hu, affine)).ok().json
    curl.delete(PATH)


def render(curl, views):
    params = {"width": WIDTH, "height": HEIGHT, "views": views, "mu_water": 0.01}
    return curl.post(f"{PATH}/drr", params).arrays["image"]


@pytest.fixture(scope="module")
def counts(curl, volume):
    return np.round(60000 * render(curl, [{"carm": {"pixel": 11}}])[0])


def score(curl, *files, **params):
    params = {"poses": [np.eye(4)], "format": "json", "mu_water": 0.01, "metric": "ncc", **params}
    return curl.post(f"{PATH}/score", params, parts=[("image", file) for file in files])


def check_view(P, isocenter, beam, right, down, middle=MIDDLE, pixel=(11, 11), sid=1200, sod=800):
    """Follows rays from the source through some points to the detector."""
    offsets = np.random.default_rng(1).uniform(-100, 100, (6, 3))
    landed = (
        sid / (sod + offsets @ beam)[:, None] * np.column_stack([offsets @ right, offsets @ down])
    )
    found = [project(P, isocenter + offset) for offset in offsets]
    np.testing.assert_allclose(found, middle + landed / pixel, atol=1e-3)


SLANT = np.sqrt(0.5)
# The tags, then the directions of the beam, of a row and of a column.
DIRECTIONS = {
    "frontal": ("XA", {}, -BACK, LEFT, -HEAD),
    "LAO 90": ("XA", {"PositionerPrimaryAngle": 90}, LEFT, BACK, -HEAD),
    "cranial": (
        "RF",
        {"PositionerSecondaryAngle": 45},
        SLANT * (HEAD - BACK),
        LEFT,
        -SLANT * (HEAD + BACK),
    ),
    "mirrored": ("XA", {"PatientOrientation": "R\\F"}, -BACK, -LEFT, -HEAD),
    "on its side": ("XA", {"PatientOrientation": "H\\L"}, -BACK, HEAD, LEFT),
    "oblique, upside down": (
        "XA",
        {"PositionerPrimaryAngle": -45, "PatientOrientation": "RP\\H"},
        -SLANT * (LEFT + BACK),
        SLANT * (BACK - LEFT),
        HEAD,
    ),
    "no angles": (
        "XA",
        {"PositionerPrimaryAngle": None, "PatientOrientation": "A\\F"},
        -LEFT,
        -BACK,
        -HEAD,
    ),
    "gantry 0": ("RTIMAGE", {"GantryAngle": 0}, BACK, LEFT, -HEAD),
    "gantry 90": ("RTIMAGE", {"GantryAngle": 90, "PatientPosition": "HFS"}, -LEFT, BACK, -HEAD),
    "prone": ("RTIMAGE", {"GantryAngle": 0, "PatientPosition": "HFP"}, -BACK, -LEFT, -HEAD),
    "feet first": ("RTIMAGE", {"GantryAngle": 90, "PatientPosition": "FFS"}, LEFT, BACK, HEAD),
    "on the left side": (
        "RTIMAGE",
        {"GantryAngle": 0, "PatientPosition": "HFDL"},
        LEFT,
        -BACK,
        -HEAD,
    ),
    "vertex": ("RTIMAGE", {"GantryAngle": 90, "PatientSupportAngle": 270}, -HEAD, BACK, LEFT),
    "receptor turned": (
        "RTIMAGE",
        {"GantryAngle": 0, "XRayImageReceptorAngle": 90},
        BACK,
        HEAD,
        LEFT,
    ),
}


@pytest.mark.parametrize("case", DIRECTIONS)
def test_the_tags_aim_the_view(curl, volume, case):
    modality, tags, *directions = DIRECTIONS[case]
    base = RT if modality == "RTIMAGE" else CARM
    found = score(curl, xray(NOISE, modality, **{**base, **tags})).ok().json
    check_view(found["geometry"][0]["P"], volume["center"], *directions)
    assert not found["warnings"] and "isocentre is at the volume's centre" in found["assumed"][0]


@pytest.mark.parametrize(
    "position, orientation, beam, right",
    [
        ("PA", "L\\F", -BACK, LEFT),
        ("AP", "L\\F", BACK, LEFT),
        ("AP", None, BACK, LEFT),
        ("LL", "A\\F", LEFT, -BACK),
    ],
)
def test_a_radiographs_patient_rests_against_the_cover(
    curl, volume, position, orientation, beam, right
):
    tags = {**CARM, "DistanceSourceToPatient": 1150, "ImagerPixelSpacing": [7, 9]}
    found = (
        score(
            curl, xray(NOISE, "DX", ViewPosition=position, PatientOrientation=orientation, **tags)
        )
        .ok()
        .json
    )
    sod = 1150 - np.abs(beam) @ np.multiply(volume["size"], volume["spacing"]) / 2
    check_view(
        found["geometry"][0]["P"], volume["center"], beam, right, -HEAD, pixel=(9, 7), sod=sod
    )


def test_an_rt_image_has_its_own_isocentre_and_offsets(curl, volume):
    isocenter = np.add(volume["center"], [20, -10, 30])
    tags = {
        **RT,
        "GantryAngle": 0,
        "RTImagePosition": [-220, 330],
        "XRayImageReceptorTranslation": [-110, 55, -400],
    }
    found = score(curl, xray(NOISE, "RTIMAGE", IsocenterPosition=isocenter, **tags)).ok().json
    check_view(found["geometry"][0]["P"], isocenter, BACK, LEFT, -HEAD, middle=[30, 35])
    found = score(curl, xray(NOISE, "RTIMAGE", IsocenterPosition=[0, 0, 9000], **tags)).ok().json
    assert "outside the volume" in found["warnings"][0]


@pytest.mark.parametrize(
    "tags",
    [
        {"ImagerPixelSpacing": [0, 0], "PixelSpacing": [11, 11]},
        {"PixelSpacing": [5, 5], "PixelSpacingCalibrationType": "GEOMETRY"},
        {
            "ImagerPixelSpacing": None,
            "PixelSpacing": [22 / 3] * 2,
            "PixelSpacingCalibrationType": "FIDUCIAL",
        },
        {"ImagerPixelSpacing": None, "FieldOfViewDimensions": [11 * HEIGHT, 11 * WIDTH]},
        {
            "DistanceSourceToPatient": None,
            "DistanceSourceToDetector": 1200,
            "EstimatedRadiographicMagnificationFactor": 1.5,
        },
        {
            **dict.fromkeys(DISTANCES),
            "SharedFunctionalGroupsSequence": [{"XRayGeometrySequence": [DISTANCES]}],
        },
    ],
    ids=lambda tags: "-".join(tags),
)
def test_the_scale_comes_from_whichever_tags_give_it(curl, volume, tags):
    found = score(curl, xray(**{**CARM, **tags})).ok().json
    check_view(found["geometry"][0]["P"], volume["center"], -BACK, LEFT, -HEAD)
    assert not found["warnings"]


@pytest.mark.parametrize(
    "tags, words, cure",
    [
        ({"ImagerPixelSpacing": None}, "no pixel size", {"pixel": 11}),
        ({"DistanceSourceToDetector": 0}, "give sid", {"sid": 1200}),
        ({"PositionerPrimaryAngle": None}, "assumed to be frontal", {"primary": 0}),
        ({"PatientOrientation": "A\\F"}, "does not fit the beam", None),
        ({"DetectorPrimaryAngle": 10}, "not square to the beam", None),
    ],
)
def test_what_the_tags_lack_is_named_and_the_request_completes_them(
    curl, volume, tags, words, cure
):
    file = xray(**{**CARM, **tags})
    assert words in score(curl, file).ok().json["warnings"][0]
    if cure:
        found = score(curl, file, views=[{"carm": cure}]).ok().json
        check_view(found["geometry"][0]["P"], volume["center"], -BACK, LEFT, -HEAD)
        assert not found["warnings"]


def relation(kind, sign=None):
    return {"PixelIntensityRelationship": kind, "PixelIntensityRelationshipSign": sign}


NEGATIVE = {"PhotometricInterpretation": "MONOCHROME1"}
STORED_FORMS = {
    "linear": (lambda counts: counts, relation("LIN")),
    "linear, shown as a negative": (lambda counts: counts, {**relation("LIN", 1), **NEGATIVE}),
    "linear, falling": (lambda counts: 65535 - counts, relation("LIN", -1)),
    "logarithmic": (lambda counts: 5000 * np.log(counts), relation("LOG", 1)),
    "logarithmic, falling": (lambda counts: 60000 - 5000 * np.log(counts), relation("LOG", -1)),
    "a negative": (lambda counts: 65535 - counts, NEGATIVE),
    "a negative slope": (
        lambda counts: 61000 - counts,
        {**relation("LIN", -1), "RescaleSlope": -1, "RescaleIntercept": 61000},
    ),
    "RLE": (lambda counts: counts, {"syntax": "1.2.840.10008.1.2.5", "compress": run_length}),
    "JPEG 2000": (
        lambda counts: counts,
        {"syntax": "1.2.840.10008.1.2.4.90", "compress": jpeg_2000},
    ),
    "deflated": (lambda counts: counts, {"syntax": DEFLATED}),
}


@pytest.mark.parametrize("form", STORED_FORMS)
def test_every_stored_form_gives_the_integrals(curl, counts, form):
    stored, tags = STORED_FORMS[form]
    assert score(curl, xray(stored(counts), **CARM, **tags)).ok().json["scores"][0][0] > 0.9999


def test_quantity_overrides_the_tags(curl, counts):
    file = xray(60000 - 5000 * np.log(counts), **CARM, **relation("LIN"))
    assert score(curl, file, quantity="attenuation").ok().json["scores"][0][0] > 0.9999


ROWS, COLUMNS = np.indices((HEIGHT, WIDTH)) + 1  # as DICOM counts them


def collimator(left, right, upper, lower):
    edges = {
        "LeftVertical": left,
        "RightVertical": right,
        "UpperHorizontal": upper,
        "LowerHorizontal": lower,
    }
    return {
        "CollimatorShape": "RECTANGULAR",
        **{f"Collimator{key}Edge": at for key, at in edges.items()},
    }


FIELDS = {
    "collimator": (
        collimator(9, 50, 5, 40),
        (COLUMNS > 9) & (COLUMNS < 50) & (ROWS > 5) & (ROWS < 40),
    ),
    "circle": (
        {
            "ShutterShape": "CIRCULAR",
            "CenterOfCircularShutter": [25, 36],
            "RadiusOfCircularShutter": 20,
        },
        np.hypot(ROWS - 25, COLUMNS - 36) <= 20,
    ),
    "polygon": (
        {"ShutterShape": "POLYGONAL", "VerticesOfThePolygonalShutter": [0, 0, 0, 61, 50, 0]},
        ROWS / 50 + COLUMNS / 61 < 1,
    ),
    "padding": ({"PixelPaddingValue": 65535}, ROWS > 20),
}


@pytest.mark.parametrize("field", FIELDS)
def test_a_shutter_is_a_mask(curl, counts, field):
    tags, shown = FIELDS[field]
    noisy = counts + NOISE // 8
    found = score(curl, xray(np.where(shown, noisy, 65535), **CARM, **tags)).ok().json
    params = {
        "poses": [np.eye(4)],
        "mu_water": 0.01,
        "metric": "ncc",
        "views": [{"carm": {"pixel": 11}}],
    }
    masked = curl.post(f"{PATH}/score", params, parts={"image": noisy, "mask": shown})
    assert found["scores"] == pytest.approx(masked.arrays["scores"], abs=1e-5)


def test_the_xrays_and_their_views_are_given_as_read(curl, volume):
    signed = NOISE[8:].astype(np.float32) - 2000
    views = [{"carm": {}}, {"carm": {"primary": 90, "sid": 1100}}]
    reply = score(curl, xray(**CARM), signed, views=views, outputs="xrays", format="safetensors")
    assert list(reply.arrays) == ["xrays/0", "xrays/1"]
    assert np.array_equal(reply.arrays["xrays/0"], NOISE)
    assert np.corrcoef(reply.arrays["xrays/1"].ravel(), signed.ravel())[0, 1] > 0.9999
    tagged, typed = reply.summary["views"]
    check_view(tagged["P"], np.array(volume["center"]), -BACK, LEFT, -HEAD)
    assert typed["sid"] == 1100
    assert "geometry of view 1 is assumed" in reply.summary["warnings"][0]


def test_a_collimator_in_units_of_its_own_is_ignored(curl, counts):
    found = score(curl, xray(counts, **CARM, **collimator(-6, 6, 25, 36))).ok().json
    assert "does not fit its pixels" in found["warnings"][0] and found["scores"][0][0] > 0.9999


def test_the_frames_of_a_rotational_run_are_views(curl, volume):
    angles = np.arange(20) * 9.0 - 90
    frames = np.round(60000 * render(curl, [{"carm": {"primary": a, "pixel": 11}} for a in angles]))
    groups = [{"PositionerPositionSequence": [{"PositionerPrimaryAngle": a}]} for a in angles[:3]]
    start = {**CARM, "PositionerPrimaryAngle": -90}
    for file, views in [
        (xray(frames[:3], **start, PositionerPrimaryAngleIncrement=9), 3),
        (xray(frames[:3], **CARM, PerFrameFunctionalGroupsSequence=groups), 3),
        (xray(frames, **CARM, PositionerPrimaryAngleIncrement=angles), 8),
    ]:
        found = score(curl, file).ok().json
        assert len(found["scores"][0]) == views and min(found["scores"][0]) > 0.9999
        assert [view["primary"] for view in found["geometry"]] == [
            angles[view["frame"]] for view in found["geometry"]
        ]
    assert "rotational run of 20 frames" in found["warnings"][0]
    score(curl, file, views=[{"carm": {"primary": 5}}]).refused(422, "rotational run")


def test_two_files_register_with_no_parameter(curl, volume):
    truth, tags = motion([3, -2, 2], [5, -4, 6]), [CARM, {**CARM, "PositionerPrimaryAngle": 90}]
    still = score(curl, *(xray(**each) for each in tags)).ok().json["geometry"]
    images = 60000 * render(curl, [{"P": view["P"] @ truth} for view in still])
    parts = [("image", xray(image, **each)) for image, each in zip(images, tags, strict=True)]
    found = curl.post(f"{PATH}/register", parts=parts).ok().json
    assert found["converged"] and target_error(found["world_from_volume"], truth, volume) < 1.5


def test_the_frames_of_a_still_c_arm_are_a_sequence_with_an_overlay_each(curl, volume):
    truths = [motion([0, 0, 0], [4 * i, 0, -3 * i]) for i in range(3)]
    parts = []
    for primary in 0, 90:
        tags = {**CARM, "PositionerPrimaryAngle": primary}
        P = score(curl, xray(**tags)).ok().json["geometry"][0]["P"]
        frames = 60000 * render(curl, [{"P": P @ truth} for truth in truths])
        parts.append(("image", xray(frames, **tags, PositionerPrimaryAngleIncrement=[0, 0.01, 0])))
    reply = curl.post(f"{PATH}/register", {"outputs": "overlay", "search": "off"}, parts=parts)
    for frame, truth in zip(reply.summary["frames"], truths, strict=True):
        assert target_error(frame["world_from_volume"], truth, volume) < 1.5
    overlay = reply.arrays["overlay"]
    assert overlay.shape == (3, 2, HEIGHT, WIDTH, 3)
    sheet = curl.post(f"{PATH}/register", {"format": "png", "search": "off"}, parts=parts).ok().body
    rows = [np.hstack([*overlay[0], *overlay[1]]), np.hstack([*overlay[2], *0 * overlay[2]])]
    assert np.array_equal(Image.open(io.BytesIO(sheet)), np.vstack(rows))
    assert json.loads(Image.open(io.BytesIO(sheet)).text["Raymill-Summary"]) == reply.summary


def test_bad_files_name_their_cause(curl, volume):
    file = xray(**CARM)
    score(curl, file[:-100]).refused(422, "cut short")
    report = dicom(NOISE, SOPClassUID="1.2.840.10008.5.1.4.1.1.88.11", PixelData=None, Rows=None)
    score(curl, report).refused(422, "holds no image")
    score(curl, file, NOISE).refused(422, "1 views and 2 image parts")
    score(curl, *[NOISE] * 17).refused(422, "17 image parts")


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["TIFF", "JPEG"])
def test_a_picture_is_turned_as_a_viewer_shows_it(curl, volume, kind, orientation):
    picture = Image.fromarray((NOISE // 16 + 1).astype(np.uint8))
    picture.getexif()[274] = orientation
    picture.save(file := io.BytesIO(), kind, exif=picture.getexif())
    upright = np.array(ImageOps.exif_transpose(Image.open(file) if kind == "JPEG" else picture))
    assert (
        score(curl, file.getvalue()).ok().json["scores"] == score(curl, upright).ok().json["scores"]
    )


@pytest.mark.parametrize("zero", [2000, 5000])
def test_signed_grey_levels_register_as_unsigned_ones(curl, counts, zero):
    levels = np.round(4000 * np.log(counts / counts.min()) / np.log(counts.max() / counts.min()))
    params = {"views": [{"carm": {"pixel": 11}}], "search": "off"}
    params["initial"] = motion([1, 0, 2], [3, 0, -2])
    unsigned, signed = (
        curl.post(f"{PATH}/register", params, parts=[("image", np.int16(image))]).ok().json
        for image in (levels, levels - zero)
    )
    assert signed["converged"] and signed["world_from_volume"] == unsigned["world_from_volume"]


def test_the_frames_of_a_sequence_may_be_files(curl, volume):
    def register(files, **params):
        parts = [("image", file) for file in files]
        return curl.post(f"{PATH}/register", {"search": "off", **params}, parts=parts)

    stacks, files = [], []
    for primary in 0, 90:
        carm = {"primary": primary, "pixel": 11}
        places = [np.add(volume["center"], [0, 0, 3 * frame]) for frame in range(3)]
        frames = 60000 * render(curl, [{"carm": {**carm, "isocenter": at}} for at in places])
        tags = {**CARM, "PositionerPrimaryAngle": primary}
        stacks.append(xray(frames, **tags))
        files += [xray(frame, **tags) for frame in frames]
    found = register(files, frames=3).ok().json
    assert found["converged"] and found["frames"] == register(stacks).json["frames"]
    register(files[::3] * 3, frames=3).refused(422, "images 0 and 1", "angle")
    register(files[:5], frames=3).refused(422, "need 3 image parts")
    register([NOISE, NOISE[:9]], frames=2).refused(422, "differ in size")
    register(stacks, frames=2).refused(422, "one picture")
    register([NOISE] * 2).refused(422, "give frames")
    register([NOISE, NOISE * 0], frames=2).refused(422, "frame 1 of view 0", "blank")
