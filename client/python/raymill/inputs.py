"""Other libraries' objects, as the bytes of a file or as an array. None of them is imported."""

import io
import sys
from typing import Any

import numpy as np

_PLAIN_PIL_MODES = ("L", "RGB", "I", "I;16", "I;16L", "I;16B", "F")


def _is_instance(given: object, module: str, name: str) -> bool:
    return isinstance(given, getattr(sys.modules.get(module), name, ()))


def _from_pil(image: Any) -> bytes | np.ndarray:
    if image.mode in _PLAIN_PIL_MODES:
        return np.asarray(image)
    # A palette's indices are labels to some routes, and its colours a photo to others.
    kept = image if image.mode in ("1", "P", "LA", "RGBA") else image.convert("RGB")
    kept.save(file := io.BytesIO(), "PNG", compress_level=1)
    return file.getvalue()


def _from_nibabel(image: Any) -> bytes:
    """As NIfTI, so that it keeps its place. Its own `to_bytes` would round scaled values anew."""
    values = np.asanyarray(image.dataobj)
    values = values.astype(np.float32) if values.dtype == np.float64 else values
    header = image.header if _is_instance(image, "nibabel", "Nifti1Pair") else None
    nifti = sys.modules["nibabel"].Nifti1Image(values, image.affine, header)
    nifti.set_data_dtype(values.dtype)
    return nifti.to_bytes()


def plain(given: Any) -> Any:
    """What it does not know, it gives back."""
    if _is_instance(given, "PIL.Image", "Image"):
        return _from_pil(given)
    if _is_instance(given, "nibabel.spatialimages", "SpatialImage"):
        return _from_nibabel(given)
    if hasattr(given, "read"):
        content = given.read()
        if not content:
            raise ValueError("the open file is empty, or has been read to its end: seek(0) first")
        return content.encode() if isinstance(content, str) else content
    return given
