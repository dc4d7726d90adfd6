import numpy as np

from demo.drr_files import metaimage, nifti, nrrd


def seeds() -> dict[str, list[bytes]]:
    values, affine = np.arange(24).reshape(2, 3, 4), np.diag([0.5, -0.75, 2, 1])
    arrays = [values.astype(dtype) for dtype in ("<i2", ">f4", "u1")]
    qform = {"codes": [1, 0], "quatern": [0, 0.6, 0, 1, 2, 3], "scaling": [2, -5]}
    nrrd_forms: list[dict] = [
        {"byte_skip": -1, "line_skip": 0},
        {"encoding": "gzip", "space": "RAS", "space_units": '"m" "m" "m"'},
        {"encoding": "text", "space_directions": None, "spacings": "1 2 3"},
    ]
    return {
        "nifti": [
            nifti(array, affine, version, **fields)
            for array in arrays
            for version in (1, 2)
            for fields in ({}, qform)
        ],
        "nrrd": [nrrd(array, affine, **form) for array in arrays for form in nrrd_forms],
        "metaimage": [
            metaimage(array, affine, CompressedData=packed)
            for array in arrays
            for packed in (False, True)
        ],
    }
