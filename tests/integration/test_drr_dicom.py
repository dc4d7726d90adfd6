"""DICOM series, generated and real."""

import io
import os
import re
import resource
import struct
import subprocess
import tarfile
import zipfile

import numpy as np
import pytest
from harness.server import BIN
from PIL import Image, features

from demo.drr_files import CT_STORAGE, DEFLATED, IMPLICIT, dicom, dicom_series
from tests.reference.drr.siddon import centroid, motion, project

HU = np.random.default_rng(0).integers(-1024, 2000, (4, 40, 36)).astype(np.int16)
STORED = (HU + 1024).astype(np.uint16)
AFFINE = motion([5, 10, 15], [-40, 25, 300]) @ np.diag([0.5, 0.75, 2, 1])
SERIES = dicom_series(HU, AFFINE)


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for index, file in enumerate(files):
            archive.writestr(f"scan/{index}.dcm", file)
    return buffer.getvalue()


def tarred(files, compression):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=f"w:{compression}") as archive:
        for index, file in enumerate(files):
            member = tarfile.TarInfo(str(index))
            member.size = len(file)
            archive.addfile(member, io.BytesIO(file))
    return buffer.getvalue()


def run_length(pixels):
    """A segment for each byte of a pixel, high first, of one literal run a row."""
    planes = [(pixels >> shift).astype(np.uint8) for shift in (8, 0)]
    high, low = (b"".join(bytes([len(row) - 1, *row]) for row in plane) for plane in planes)
    return struct.pack("<3I52x", 2, 64, 64 + len(high)) + high + low


def jpeg_2000(pixels):
    if not features.check("jpg_2000"):
        pytest.skip("this Pillow writes no JPEG 2000")
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG2000")
    return buffer.getvalue()[buffer.getvalue().index(b"\xff\x4f\xff\x51") :]


def multi_frame():
    shared = {
        "PlaneOrientationSequence": [{"ImageOrientationPatient": (AFFINE[:3, :2] / [0.5, 0.75]).T}],
        "PixelMeasuresSequence": [{"PixelSpacing": [0.75, 0.5]}],
        "PixelValueTransformationSequence": [{"RescaleIntercept": -1024, "RescaleSlope": 1}],
    }
    places = [{"ImagePositionPatient": AFFINE[:3] @ [0, 0, index, 1]} for index in range(4)]
    return dicom(
        STORED,
        SOPClassUID=CT_STORAGE + ".1",
        NumberOfFrames=4,
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=[{"PlanePositionSequence": [place]} for place in places],
    )


def rescaled(**options):
    return dicom_series(STORED, AFFINE, RescaleIntercept=-1024, RescaleSlope=1, **options)


SCOUT = dicom_series(HU[:1], np.eye(4), ImageType="ORIGINAL\\PRIMARY\\LOCALIZER")
REPORT = dicom(
    HU[0], SOPClassUID="1.2.840.10008.5.1.4.1.1.88.11", Modality="SR", PixelData=None, Rows=None
)
UPLOADS = {
    "zip with strays": lambda: [zipped([b"", b"Read me", REPORT, *SCOUT, *SERIES, SERIES[1]])],
    "parts": lambda: [SERIES[2], b"Read me", SERIES[0], SERIES[3], SERIES[1]],
    "tar.gz": lambda: [tarred(SERIES[::-1], "gz")],
    "tar.xz": lambda: [tarred(SERIES, "xz")],
    "tar.bz2 implicit": lambda: [tarred(rescaled(syntax=IMPLICIT), "bz2")],
    "12 bits": lambda: rescaled(BitsStored=12, HighBit=11),
    "deflated": lambda: rescaled(syntax=DEFLATED),
    "RLE": lambda: rescaled(syntax="1.2.840.10008.1.2.5", compress=run_length),
    "JPEG 2000": lambda: rescaled(syntax="1.2.840.10008.1.2.4.90", compress=jpeg_2000),
    "multi-frame": lambda: [multi_frame()],
}


def put(curl, name, files, **params):
    return curl.put(f"/v1/volumes/{name}", params, parts=[("volume", file) for file in files])


@pytest.mark.parametrize("kind", UPLOADS)
def test_every_form_gives_the_same_volume(curl, name, kind):
    made = put(curl, name, UPLOADS[kind]()).ok().json
    assert np.allclose(made["world_from_voxel"], AFFINE, atol=1e-4)
    assert np.array_equal(curl.get(f"/v1/volumes/{name}/export").arrays["values"], HU)


def test_skipped_files_are_counted(curl, name):
    warnings = put(curl, name, UPLOADS["zip with strays"]()).ok().json["warnings"]
    counts = [warning.split(" were skipped")[0] for warning in warnings]
    assert counts == ["2 files", "1 slices", "2 DICOM files"]


def test_a_wrong_length_costs_the_decoder_little_memory():
    length = struct.pack("<I", HU[0].nbytes)
    file = SERIES[0].replace(b"OW\0\0" + length, b"OW\0\0" + struct.pack("<I", 1 << 30))
    command = [BIN / "raymill-dicom", str(1 << 30)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdin.write(struct.pack("<Q", len(file)) + file)
        child.stdin.close()
        assert re.search(b"damaged|cut short", child.stdout.read())
        peak_kib = os.wait4(child.pid, 0)[2].ru_maxrss
    # A child's peak starts from its parent's.
    assert peak_kib < resource.getrusage(resource.RUSAGE_SELF).ru_maxrss + 256 * 1024


def test_padding_is_air_whatever_its_value(curl, name):
    stored = np.where(HU > 1500, 60000, STORED).astype(np.uint16)
    files = dicom_series(stored, AFFINE, RescaleIntercept=-1024, PixelPaddingValue=60000)
    assert put(curl, name, files).ok().json["range"] == [-1024, HU[HU <= 1500].max()]


STEPS = {"even": [1.5] * 40, "uneven": [1.0] * 19 + [0.4] + [2.5] * 5 + [3.0] * 10}


@pytest.mark.parametrize(
    "tilt, steps, sway", [(20, "even", 0), (-25, "even", 0), (-18, "uneven", 0), (15, "uneven", 2)]
)
def test_beads_land_where_they_are(curl, name, tilt, steps, sway):
    random = np.random.default_rng(1)
    beads = np.array([[14, 16, 16], [30, 24, 41]])
    plane = motion([tilt, 0, 0], [0, 0, 0])[:3, :2] * [1.0, 0.9]
    files = []
    for z in np.cumsum(STEPS[steps]):
        corner = np.array([*random.uniform(-sway, sway, 2), z - 20 * plane[2, 1]])
        points = corner + np.stack(np.meshgrid(range(46), range(48)), -1) @ plane.T
        glow = sum(np.exp(-((points - bead) ** 2).sum(-1) / 14) for bead in beads)
        geometry = {"ImageOrientationPatient": (plane / [1.0, 0.9]).T, "PixelSpacing": [0.9, 1.0]}
        files.append(
            dicom((3000 * glow - 1000).astype("i2"), ImagePositionPatient=corner, **geometry)
        )
    made = put(curl, name, [zipped(files[i] for i in random.permutation(len(files)))]).ok().json
    assert (made["size"][2] == len(files)) == (steps == "even") == (not made.get("warnings"))
    for bead in beads:
        views = [{"parallel": {"primary": p, "pixel": 0.5, "isocenter": bead + 1}} for p in (0, 90)]
        params = {"width": 44, "height": 44, "views": views, "quantity": "attenuation", "mu_air": 0}
        reply = curl.post(f"/v1/volumes/{name}/drr", params)
        for image, view in zip(reply.arrays["image"], reply.summary["views"], strict=True):
            assert np.linalg.norm(centroid(image) - project(view["P"], bead)) * 0.5 < 0.2


def test_the_tilted_uneven_head_uploads_as_it_is(curl, name, data):
    made = curl.put(f"/v1/volumes/{name}", body=data / "ct/head_ge_dicom.tar.xz").ok().json
    affine = np.array(made["world_from_voxel"])
    assert made["size"][:2] == [512, 512] and "uneven" in made["warnings"][0]
    assert np.allclose(affine[:3, 1], np.array([0, 0.9483237, -0.3173047]) * 0.4882812)
    extent = affine[:3, 2] * (made["size"][2] - 1)
    assert np.allclose(extent, [0, 0, 13 * 4.22 + 1.14 + 13 * 7.38], atol=0.05)
    params = {"width": 64, "height": 64, "quantity": "attenuation"}
    image = curl.post(f"/v1/volumes/{name}/drr", params).arrays["image"]
    assert image.min() == 0 and 6 < image.max() < 14
    curl.delete(f"/v1/volumes/{name}")


def test_one_of_several_series_is_chosen(curl, name):
    files = SERIES + dicom_series(HU[:2], AFFINE, SeriesInstanceUID="2.25.7", SeriesNumber=7)
    put(curl, name, files).refused(422, "series=", "1 (4 slices", "7 (2 slices")
    assert put(curl, name, files, series=7).ok().json["size"][2] == 2
    assert put(curl, name, files, series_uid="2.25.1", replace=True).ok().json["size"][2] == 4


@pytest.mark.parametrize("kind", ["parts", "RLE", "deflated"])
def test_a_file_cut_anywhere_is_named(curl, name, kind):
    *whole, last = UPLOADS[kind]()
    for size in 140, 200, 330, len(last) // 2, len(last) - 9:
        reply = put(curl, name, [zipped([*whole, last[:size]])])
        reply.refused(422, f"scan/{len(whole)}.dcm")


@pytest.mark.parametrize(
    "files, status, words",
    [
        (dicom_series(HU, AFFINE, Modality="MR"), 422, "modality MR"),
        ([dicom(HU[0])], 422, "no position"),
        (dicom_series(HU, AFFINE, Rows=50), 422, "fewer pixels"),
        (dicom_series(HU, AFFINE, ImageOrientationPatient=[1, 0, 0, 1, 0, 0]), 422, "singular"),
        (SERIES + dicom_series(HU[:1], AFFINE, SOPInstanceUID="2.25.9"), 422, "same position"),
        (SERIES + dicom_series(HU[:1, :8], AFFINE), 422, "differ in size"),
        (dicom_series(HU, AFFINE, BitsAllocated=1, BitsStored=1, HighBit=0), 422, "DICOM file"),
        ([zipped([b"Read me"])], 415, "DICOM"),
        ([tarred(SERIES, "xz")[:-2000]], 422, "archive"),
        ([zipped(SERIES)[:-2000]], 422, "archive"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_series_name_their_cause(curl, name, files, status, words):
    put(curl, name, files).refused(status, words)
