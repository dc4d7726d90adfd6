import gzip
import io
import struct
import tarfile
import zipfile

import numpy as np
from harness import npy_bytes

from demo import mesh_files
from demo.drr_files import dicom_series, metaimage, nifti, nrrd

CUBE = mesh_files.box([0, 0, 0], [1, 2, 3])


def _record(kind, z_mm=0, pixel_bytes=2, series=1, source=1):
    """A struct dicom_record; a slice's has 2 x 4 pixels after it."""
    reals = [0, z_mm / 8, z_mm, 1, 0, 0, 0, 1, 0, 0.5, 0.5, 1, 1, -1024, 3, 5, 0, 0, 0, series, 0]
    names = [b"1.%d" % series, b"1.2.%d" % z_mm, b"is a localizer"]
    counts = [kind, source, 2, 4, pixel_bytes, 1, 0, 0, series, z_mm]
    record = struct.pack("<21d8I2i72s72s120s", *reals, *counts, *names)
    return record + (bytes(range(8 * pixel_bytes)) if kind == 1 else b"")


def _frame(modality, shapes):
    """A frame's record, a struct dicom_xray with some tags of each kind, and its pixels."""
    texts = [modality, b"MONOCHROME1", b"LIN", b"", b"LP\\F", b"AP", b"HFDL", b"", b"", b""]
    outline = struct.pack(
        "<40s135d", shapes, 1, 3, 1, 2, 1, 2, 2, 0, 0, 0, 5, 3, 0, *[np.nan] * 122
    )
    tags = b"".join(text.ljust(40, b"\0") for text in texts) + np.arange(1.0, 46).tobytes()
    return _record(4) + tags + 2 * outline + bytes(range(16))


def _archives(files):
    for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        with zipfile.ZipFile(packed := io.BytesIO(), "w", method) as archive:
            for index, file in enumerate(files):
                archive.writestr(zipfile.ZipInfo(f"series/{index}"), file, method)
        yield packed.getvalue()
    for mode in ("w", "w:xz", "w:bz2"):
        with tarfile.open(fileobj=(packed := io.BytesIO()), mode=mode) as archive:
            member = tarfile.TarInfo("slice")
            member.size = len(files[0])
            archive.addfile(member, io.BytesIO(files[0]))
        yield packed.getvalue()[:4096]


def seeds() -> dict[str, list[bytes]]:
    values, affine = np.arange(24).reshape(2, 3, 4), np.diag([0.5, -0.75, 2, 1])
    arrays = [values.astype(dtype) for dtype in ("<i2", ">f4", "u1")]
    qform = {"codes": [1, 0], "quatern": [0, 0.6, 0, 1, 2, 3], "scaling": [2, -5]}
    nrrd_forms: list[dict] = [
        {"byte_skip": -1, "line_skip": 0},
        {"encoding": "gzip", "space": "RAS", "space_units": '"m" "m" "m"'},
        {"encoding": "text", "space_directions": None, "spacings": "1 2 3"},
    ]
    layered = "none (1,0,0) (0,1,0) (0,0,1)"
    return {
        "dicom_archive": list(_archives([*dicom_series(arrays[0], affine), b"notes"])),
        "dicom_records": [
            b"".join(_record(0) + _record(1, z_mm, size, source=source) for z_mm in heights) + last
            for heights, size in (([0], 1), ([0, 1, 2], 2), ([0, 1, 5], 4), ([0, 0, 1, 1], 2))
            for source in (0, 1)
            for last in (b"", _record(2), _record(1, series=2) + b"\0")
        ]
        + [
            2 * _frame(modality, shapes)
            for modality in (b"XA", b"DX", b"RTIMAGE")
            for shapes in (b"RECTANGULAR\\CIRCULAR", b"POLYGONAL")
        ],
        "cloud": [mesh_files.stl(CUBE), mesh_files.text_stl(CUBE)]
        + [mesh_files.ply(CUBE, encoding) for encoding in ("ascii", "binary_big_endian")],
        "volume": [
            nifti(array, affine, version, **fields)
            for array in arrays
            for version in (1, 2)
            for fields in ({}, qform)
        ]
        + [nrrd(array, affine, **form) for array in arrays for form in nrrd_forms]
        + [nrrd(arrays[2], affine, dimension=4, sizes="2 2 3 2", space_directions=layered)]
        + [npy_bytes(arrays[0]), gzip.compress(nifti(arrays[0], affine))]
        + [
            metaimage(array, affine, CompressedData=packed)
            for array in arrays
            for packed in (False, True)
        ],
    }
