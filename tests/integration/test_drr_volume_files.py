"""Volumes and labels as other tools save them: in two files, in layers, or among other series."""

import gzip
import io
import json

import numpy as np
import pytest
from PIL import Image

from demo.drr_files import SCREEN_STORAGE, dicom, dicom_series, metaimage, nifti, nrrd
from tests.reference.drr.siddon import motion

HU = np.random.default_rng(0).integers(-1024, 2000, (6, 9, 11)).astype(np.int16)
AFFINE = motion([5, 10, 15], [-40, 25, 300]) @ np.diag([0.5, 0.75, 2, 1])
RAW = HU.tobytes()


def put(curl, name, volume, labels=(), **params):
    parts = [("volume", file) for file in volume] + [("labels", file) for file in labels]
    return curl.put(f"/v1/volumes/{name}", {"replace": True, **params}, parts=parts)


def stored(curl, name):
    return curl.get(f"/v1/volumes/{name}/export").arrays


def header(write, **fields):
    return write(HU, AFFINE, **fields).removesuffix(RAW)


PAIRS = {
    "mhd": [header(metaimage, ElementDataFile="a b.raw"), RAW],
    "mhd, second": [RAW, header(metaimage, ElementDataFile="a.raw")],
    "mhd, with a skip": [
        b"HeaderSize = -1\n" + header(metaimage, ElementDataFile="a.raw"),
        b"notes" + RAW,
    ],
    "nhdr": [header(nrrd, data_file="a.raw").rstrip(), RAW],
    "nhdr, gzip": [
        header(nrrd, data_file="a.raw.gz").replace(b": raw", b": gzip"),
        gzip.compress(RAW),
    ],
}


@pytest.mark.parametrize("pair", PAIRS)
def test_a_header_and_its_data_are_two_parts(curl, name, pair):
    made = put(curl, name, PAIRS[pair]).ok().json
    assert np.allclose(made["world_from_voxel"], AFFINE) and not made.get("warnings")
    assert np.array_equal(stored(curl, name)["values"], HU)


def test_the_path_in_a_header_is_never_opened(curl, name, tmp_path):
    (path := tmp_path / "a.raw").write_bytes(RAW)
    for file in header(metaimage, ElementDataFile=path), header(nrrd, data_file=path):
        put(curl, name, [file]).refused(422, "another file", "second part")
        put(curl, name, [file, RAW[:-2]]).refused(422, "cut short")
    put(curl, name, [header(nrrd, data_file="%03d.raw 1 6 1"), RAW]).refused(422, "many files")
    put(curl, name, [nrrd(HU, AFFINE), RAW]).refused(422, "send it alone")


def test_nrrd_spacings_have_units(curl, name):
    file = nrrd(HU, AFFINE, space_directions=None, spacings="0.2 0.2 0.3", units='"cm" "cm" "cm"')
    assert np.allclose(put(curl, name, [file]).ok().json["spacing"], [2, 2, 3])


def test_a_qform_that_mirrors_the_sform_is_named(curl, name):
    for sign, count in (1, 0), (-1, 1):
        file = nifti(HU, AFFINE, codes=[1, 1], pixdim=[sign, 1, 1, 1, 0, 0, 0, 0])
        made = put(curl, name, [file]).ok().json
        assert str(made.get("warnings")).count("mirror each other") == count
        assert np.allclose(made["world_from_voxel"], AFFINE, atol=1e-4)


def pages(*arrays):
    first, *rest = map(Image.fromarray, arrays)
    first.save(file := io.BytesIO(), "TIFF", save_all=True, append_images=rest)
    return file.getvalue()


def test_a_tiff_stack_is_an_array_without_units(curl, name):
    slices = HU.astype(np.float32)
    made = put(curl, name, [pages(*slices)], spacing=2).ok().json
    assert "units" in made["warnings"][0] and np.array_equal(stored(curl, name)["values"], HU)
    put(curl, name, [pages(*slices)]).refused(422, "needs spacing")
    put(curl, name, [pages(slices[0])], spacing=2).refused(422, "one picture")
    put(curl, name, [pages(slices[0], slices[1, :5])], spacing=2).refused(422, "page 2")


def test_a_cone_beam_series_is_read_with_a_warning(curl, name):
    made = put(curl, name, dicom_series(HU, AFFINE, Modality="XA")).ok().json
    assert "Hounsfield units" in made["warnings"][0]
    assert np.array_equal(stored(curl, name)["values"], HU)


def test_summary_pages_are_no_series(curl, name):
    tags = {"SOPClassUID": SCREEN_STORAGE, "SeriesInstanceUID": "2.25.0", "SeriesNumber": 401}
    summary = dicom_series(HU[:2], AFFINE, **tags)
    made = put(curl, name, summary + dicom_series(HU, AFFINE)).ok().json
    assert made["size"][2] == 6 and "2 slices were skipped" in made["warnings"][0]
    assert put(curl, name, summary).ok().json["size"][2] == 2


def test_padding_may_be_a_range(curl, name):
    values = np.where(HU > 1500, HU + 3000, HU + 1024).astype(np.uint16)
    tags = {"RescaleIntercept": -1024, "PixelPaddingValue": 5000, "PixelPaddingRangeLimit": 4500}
    put(curl, name, dicom_series(values, AFFINE, **tags)).ok()
    assert np.array_equal(stored(curl, name)["values"], np.where(HU > 1500, -1024, HU))


@pytest.mark.parametrize(
    "tag, depth", [("AcquisitionNumber", 6), ("InstanceNumber", 6), ("AcquisitionNumber", 4)]
)
def test_a_phase_is_chosen(curl, name, tag, depth):
    phases = [HU, HU[:depth] + 7]
    files = dicom_series(phases[1], AFFINE, **{tag: 12}) + dicom_series(HU, AFFINE, **{tag: 3})
    put(curl, name, files).refused(422, "2 phases", "phase=1")
    put(curl, name, files, phase=3).refused(422, "phase=2")
    for number, values in enumerate(phases, 1):
        assert not put(curl, name, files, phase=number).ok().json.get("warnings")
        assert np.array_equal(stored(curl, name)["values"], values)


SEGMENTS = np.zeros((3, *HU.shape), bool)
SEGMENTS[0, 1:3, 2:5, 1:4] = SEGMENTS[1, 5, 6:, 7:] = SEGMENTS[2, 2, 4:7, 3:9] = True


def check_segments(curl, name):
    """Each label's channel is the X-ray of its own segment, with the voxel that it shares."""
    assert curl.get(f"/v1/volumes/{name}").json["label_values"] == [1, 2, 3]
    params = {"width": 24, "height": 24, "quantity": "attenuation", "labels": [[1], [2], [3]]}
    channels = curl.post(f"/v1/volumes/{name}/drr", params).arrays["channels"][0]
    scored = {"poses": [np.eye(4)], "quantity": "attenuation", "metric": "ncc"}
    for label, channel in enumerate(channels, 1):
        reply = curl.post(f"/v1/volumes/{name}/score", {**scored, "labels": label}, body=channel)
        assert reply.arrays["scores"].item() > 0.99999
    for channel, segment in zip(channels, SEGMENTS, strict=True):
        put(curl, name, [nifti(HU, AFFINE)], [segment]).ok()
        alone = curl.post(f"/v1/volumes/{name}/drr", params).arrays["channels"][0, 0]
        assert alone.any() and np.allclose(channel, alone, atol=1e-4)


def test_the_layers_of_a_segmentation_are_merged(curl, name):
    layers = np.stack([SEGMENTS[0] + 2 * SEGMENTS[1], SEGMENTS[2]], -1).astype(np.uint8)
    axes = " ".join("({},{},{})".format(*AFFINE[:3, axis]) for axis in range(3))
    file = nrrd(layers, AFFINE, dimension=4, space_directions=f"none {axes}", encoding="gzip")
    (warning,) = put(curl, name, [nifti(HU, AFFINE)], [file]).ok().json["warnings"]
    assert "value 1 of layer 1 is label 3" in warning
    check_segments(curl, name)
    put(curl, name, [file]).refused(422, "only labels")


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL"])
def test_a_dicom_segmentation_gives_labels(curl, name, kind):
    """It leaves out empty frames, and its frames are no whole number of bytes."""
    kept = np.argwhere(SEGMENTS.any((2, 3)))[::-1]
    frames = SEGMENTS[tuple(kept.T)]
    bits = 1 if kind == "BINARY" else 8
    packed = (
        np.packbits(frames, bitorder="little")
        if bits == 1
        else np.where(frames, 200, 60).astype("u1")
    )
    shared = {
        "PlaneOrientationSequence": [{"ImageOrientationPatient": (AFFINE[:3, :2] / [0.5, 0.75]).T}],
        "PixelMeasuresSequence": [{"PixelSpacing": [0.75, 0.5], "SliceThickness": 2}],
    }
    each = [
        {
            "PlanePositionSequence": [{"ImagePositionPatient": AFFINE[:3] @ [0, 0, z, 1]}],
            "SegmentIdentificationSequence": [{"ReferencedSegmentNumber": segment + 1}],
        }
        for segment, z in kept
    ]
    tags = {
        "SOPClassUID": "1.2.840.10008.5.1.4.1.1.66.4",
        "Modality": "SEG",
        "SeriesNumber": 300,
        "SegmentationType": kind,
        "NumberOfFrames": len(frames),
        "BitsAllocated": bits,
        "BitsStored": bits,
        "HighBit": bits - 1,
        "SharedFunctionalGroupsSequence": [shared],
        "PerFrameFunctionalGroupsSequence": each,
    }
    file, series = dicom(frames, PixelData=packed.tobytes(), **tags), dicom_series(HU, AFFINE)
    assert not put(curl, name, series, [file], series=1).ok().json.get("warnings")
    check_segments(curl, name)
    short = dicom(frames, PixelData=packed.tobytes()[:-20], **tags)
    put(curl, name, series, [short]).refused(422, "fewer pixels")


@pytest.mark.parametrize(
    "carm, params, words",
    [
        ({"sid": 1800, "sod": 1798, "pixel": 1}, {}, "detector is inside"),
        ({"sid": 1.2, "sod": 0.8, "pixel": 1}, {}, "source is inside"),
        ({"pixel": 0.05}, {}, "method=linear"),
        ({"pixel": 0.05}, {"method": "linear"}, None),
        ({"sid": 1800, "sod": 1746, "pixel": 1}, {}, None),
    ],
)
def test_a_doubtful_render_gets_a_warning(curl, name, carm, params, words):
    put(curl, name, [nifti(HU, AFFINE)]).ok()
    params = {"width": 16, "height": 16, "views": [{"carm": carm}], **params}
    reply = curl.post(f"/v1/volumes/{name}/drr", {**params, "format": "png"}).ok()
    warnings = json.loads(reply.headers["raymill-summary"])["warnings"]
    assert [words in warning for warning in warnings] == [True] * bool(words)


def test_a_dicom_label_map_has_a_background_of_its_own(curl, name):
    frame = np.array([[5, 5, 300], [5, 2, 5]], np.uint16)
    tags = {"Modality": "SEG", "SegmentationType": "LABELMAP", "PixelPaddingValue": 5}
    files = dicom_series(frame[None], AFFINE, SOPClassUID="1.2.840.10008.5.1.4.1.1.66.7", **tags)
    put(curl, name, [nifti(HU, AFFINE)], files).ok()
    assert np.array_equal(stored(curl, name)["labels"][0], np.where(frame == 5, 0, frame))
