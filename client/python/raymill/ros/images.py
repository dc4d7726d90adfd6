"""Image and CompressedImage, as photos and as depth. Files go to the server undecoded."""

import io
import re
import struct
from typing import Any

import numpy as np

from raymill.ros.errors import BadMessage

DEPTH_SCALE = 1000  # integer depth is in millimetres, and float depth in metres (REP 118)

_PNG = b"\x89PNG\r\n\x1a\n"
_DEPTH_HEADER = struct.Struct("<iff")  # of compressedDepth: a format, and two quantisation terms
_DEPTHS = {"16uc1": "u2", "mono16": "u2", "32fc1": "f4", "64fc1": "f8"}
# OpenCV's names for colour mean its own order.
_ALIASES = {"8uc1": "mono8", "16uc1": "mono16", "8uc3": "bgr8", "8uc4": "bgra8", "16uc3": "bgr16"}
# Where Y, U and V lie in the four bytes of two pixels.
_YUV_422 = {"yuv422": (1, 0, 2), "uyvy": (1, 0, 2), "yuv422_yuy2": (0, 1, 3), "yuyv": (0, 1, 3)}


def _pixels(message: Any, sample: str, channels: int) -> np.ndarray:
    """[height, width, channels], in this machine's byte order."""
    dtype = np.dtype((">" if message.is_bigendian else "<") + sample)
    data = np.frombuffer(message.data, np.uint8)
    height, width, pixel = int(message.height), int(message.width), channels * dtype.itemsize
    step = max(int(message.step), width * pixel)
    if not height * width or (height - 1) * step + width * pixel > len(data):
        raise BadMessage(
            f"an image of {width} x {height} {message.encoding} pixels has {len(data)} bytes"
        )
    view = np.ndarray((height, width, channels), dtype, data, 0, (step, pixel, dtype.itemsize))
    return view.astype(sample, copy=False)


def _decoded(file: bytes) -> np.ndarray:
    from PIL import Image

    try:
        return np.asarray(Image.open(io.BytesIO(file)))
    except (OSError, SyntaxError) as error:
        raise BadMessage("a compressed image is damaged") from error


def _demosaiced(mosaic: np.ndarray, pattern: str) -> np.ndarray:
    """Bilinear. `pattern` names the colours of the first two pixels of the first two rows."""
    planes = np.zeros((*mosaic.shape, 3), np.float32)
    for index, colour in enumerate(pattern):
        row, column = divmod(index, 2)
        planes[row::2, column::2, "rgb".index(colour)] = mosaic[row::2, column::2]
    padded = np.pad(planes, ((1, 1), (1, 1), (0, 0)), "reflect")
    above, below = padded[:-2], padded[2:]
    green = (above[:, 1:-1] + below[:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:])[..., 1] / 4
    rows = padded[1:-1] + (above + below) / 2
    colours = rows[:, 1:-1] + (rows[:, :-2] + rows[:, 2:]) / 2
    colours[..., 1] = planes[..., 1] + green
    return (colours + 0.5).astype(mosaic.dtype)


def _from_yuv(pixels: np.ndarray, places: tuple[int, int, int]) -> np.ndarray:
    """BT.601 with video's range, as cv_bridge has it."""
    height, width = pixels.shape[:2]
    if width % 2:
        raise BadMessage(f"a YUV 4:2:2 image cannot be {width} pixels wide")
    pairs = pixels.reshape(height, width // 2, 4).astype(np.float32)
    y = 1.164 * (pairs[..., places[0] :: 2] - 16)
    u, v = (pairs[..., place, None] - 128 for place in places[1:])
    rgb = np.stack([y + 1.596 * v, y - 0.392 * u - 0.813 * v, y + 2.017 * u], axis=-1)
    return (rgb.clip(0, 255) + 0.5).astype(np.uint8).reshape(height, width, 3)


def _compressed_photo(message: Any) -> bytes | np.ndarray:
    file, form = bytes(message.data), message.format.lower()
    if not file.startswith((_PNG, b"\xff\xd8", b"II*\0", b"MM\0*")):
        raise BadMessage(f"the image's format is {message.format!r}, not JPEG, PNG or TIFF")
    if bayer := re.match("bayer_([rgb]{4})", form):
        mosaic = _decoded(file)
        return _demosaiced(mosaic, bayer[1]) if mosaic.ndim == 2 else file
    if "compressed rgb" in form:  # OpenCV's encoder took red for blue
        return _decoded(file)[..., 2::-1]
    return file


def photo_of(message: Any) -> bytes | np.ndarray:
    """A file's content, or an array of RGB or grey."""
    if hasattr(message, "format"):
        return _compressed_photo(message)
    encoding = _ALIASES.get(message.encoding.lower(), message.encoding.lower())
    if encoding in _YUV_422:
        return _from_yuv(_pixels(message, "u1", 2), _YUV_422[encoding])
    if not (found := re.fullmatch("(mono|rgba?|bgra?|bayer_[rgb]{4})(8|16)", encoding)):
        raise BadMessage(
            f"a photo's encoding is {message.encoding!r}, not RGB, BGR, mono, Bayer or YUV 4:2:2"
        )
    order, sample = found[1], "u1" if found[2] == "8" else "u2"
    if order.startswith(("rgb", "bgr")):
        pixels = _pixels(message, sample, len(order))
        if order == "rgb":
            return pixels
        return np.stack([pixels[..., order.index(colour)] for colour in "rgb"], axis=-1)
    grey = _pixels(message, sample, 1)[..., 0]
    return grey if order == "mono" else _demosaiced(grey, order[-4:])


def _from_rvl(file: bytes) -> np.ndarray:
    """Wilson's RVL: runs of zeros and of differences, as numbers of three bits a nibble."""
    try:
        width, height = struct.unpack_from("<II", file)
        words = np.frombuffer(file, "<u4", (len(file) - 8) // 4, 8)
        nibbles = ((words[:, None] >> np.arange(28, -1, -4, dtype=np.uint32)) & 15).ravel()
        starts = np.concatenate([[0], np.flatnonzero(nibbles < 8)[:-1] + 1])
        place = np.arange(len(nibbles)) - np.repeat(starts, np.diff(starts, append=len(nibbles)))
        numbers = np.add.reduceat((nibbles & 7).astype(np.int64) << (3 * place), starts)
        if max(width, height) > 16384:
            raise ValueError
        is_step, is_read = np.zeros(len(numbers), bool), np.zeros(width * height, bool)
        at = pixel = 0
        while pixel < len(is_read):
            zeros, count = numbers[at : at + 2].tolist()
            if min(zeros, count) < 0:
                raise ValueError
            is_step[at + 2 : at + 2 + count] = True
            is_read[pixel + zeros : pixel + zeros + count] = True
            at, pixel = at + 2 + count, pixel + zeros + count
        steps, depth = numbers[is_step], np.zeros(len(is_read), np.uint16)
        depth[is_read] = np.cumsum((steps >> 1) ^ -(steps & 1))
    except (ValueError, IndexError, struct.error) as error:
        raise BadMessage("a compressedDepth image is damaged, or neither PNG nor RVL") from error
    return depth.reshape(height, width)


def _compressed_depth(message: Any) -> bytes | np.ndarray:
    data, form = bytes(message.data), message.format.lower()
    if data.startswith(_PNG):
        return data
    if "compresseddepth" not in form:
        raise BadMessage(f"the format {message.format!r} holds no depth")
    file = data[_DEPTH_HEADER.size :]
    if not form.startswith("32f"):
        return file if file.startswith(_PNG) else _from_rvl(file)
    inverse = (_decoded(file) if file.startswith(_PNG) else _from_rvl(file)).astype(np.float32)
    _, scale, shift = _DEPTH_HEADER.unpack_from(data)
    return np.divide(scale, inverse - shift, out=np.zeros_like(inverse), where=inverse != 0)


def depth_of(message: Any) -> bytes | np.ndarray:
    """A 16-bit PNG's content, an array of uint16 in the same units, or one of float32 metres."""
    if hasattr(message, "format"):
        return _compressed_depth(message)
    if (sample := _DEPTHS.get(message.encoding.lower())) is None:
        raise BadMessage(f"a depth image's encoding is {message.encoding!r}, not 16UC1 or 32FC1")
    depth = _pixels(message, sample, 1)[..., 0]
    return depth.astype(np.float32) if sample == "f8" else depth


def is_depth(message: Any, topic: str = "") -> bool:
    """mono16 is as often infrared or thermal, so it counts only if the topic says depth."""
    form = (message.format if hasattr(message, "format") else message.encoding).lower()
    if "compresseddepth" in form or form.startswith(("16uc1", "32fc1", "64fc1")):
        return True
    return "depth" in topic.lower() and (form.startswith("mono16") or form == "png")
