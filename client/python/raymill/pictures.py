"""A result's arrays as one picture, for notebooks and for `save`. The server cannot be asked for
it: the resource may have changed since, or the server may be gone."""

import math
import struct
import zlib
from collections.abc import Mapping

import numpy as np

_PREVIEW_IMAGES = 16
_PREVIEW_SIDE = 1200
_LEAST_SIDE = 8  # a narrower array is a list of points, or a matrix


def _stretch(values: np.ndarray, black: float, white: float, gamma: float = 1) -> np.ndarray:
    """What is not finite is black."""
    levels = np.nan_to_num((values - black) / (white - black or math.inf), posinf=0)
    return (255 * levels.clip(0, 1) ** gamma + 0.5).astype(np.uint8)


def _grey(image: np.ndarray, quantity: str | None) -> np.ndarray:
    """The tone curves of the server's own PNGs: compute/picture/tone.c explains the constants."""
    values = image.astype(np.float32)
    if quantity == "transmission":
        values = -np.log(np.maximum(values, 1e-30))
    finite = values[np.isfinite(values)]
    black, white = (finite.min(), finite.max()) if finite.size else (0, 0)
    if quantity is None or black == white:
        return _stretch(values, black, white)
    body = finite[finite > black + (white - black) / 8190] - black
    span = np.quantile(body, 0.997)
    if quantity == "mip" and black + span > -100:
        return _stretch(values, max(black, -200), black + span)
    typical = min(np.median(body[body >= 0.05 * span]) / span, 0.99)
    return _stretch(values, black, black + span, min(max(math.log(0.38, typical), 1), 3.5))


def _has_channels(name: str, shape: tuple[int, ...]) -> bool:
    return len(shape) > 2 and shape[-1] == 3 and name not in ("image", "channels")


def _tone(name: str, image: np.ndarray, quantity: str | None) -> np.ndarray:
    if image.dtype == np.uint8 and (image.ndim == 3 or image.max() > 1):
        return image
    if name.endswith("normal"):
        return _stretch(image, -1, 1) * np.any(image, -1, keepdims=True)
    return _grey(image, quantity)


def main_image(shapes: Mapping[str, tuple[int, ...]]) -> str | None:
    """The array that is best to look at: an overlay, or else the first image."""
    sides = {
        name: shape[: len(shape) - _has_channels(name, shape)] for name, shape in shapes.items()
    }
    images = [
        name
        for name, shape in sides.items()
        if len(shape) >= 2
        and 0 not in shape
        and (min(shape[-2:]) >= _LEAST_SIDE or name == "image")
    ]
    return min(images, key=lambda name: not name.endswith("overlay"), default=None)


def sheet(name: str, array: np.ndarray, quantity: str | None, preview: bool) -> np.ndarray:
    """Several images go side by side, in rows. A preview has only some, and may be smaller."""
    images = array.reshape(-1, *array.shape[-2 - _has_channels(name, array.shape) :])
    if preview:
        images = images[:: math.ceil(len(images) / _PREVIEW_IMAGES)]
    columns = math.ceil(math.sqrt(len(images)))
    step = math.ceil(columns * max(images.shape[1:3]) / _PREVIEW_SIDE) if preview else 1
    step = max(step - 1, 1)  # rather too large than coarse
    tiles = [_tone(name, image[::step, ::step], quantity) for image in images]
    tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % columns)
    return np.vstack([np.hstack(tiles[at : at + columns]) for at in range(0, len(tiles), columns)])


def _view_of(normals: np.ndarray | None) -> np.ndarray:
    """Rows right, down and towards the viewer, who faces a surface, or is above a cloud."""
    toward = np.zeros(3) if normals is None else np.nan_to_num(normals).mean(0)
    toward = toward / np.linalg.norm(toward) if toward.any() else np.array([0.0, 0, 1])
    # A surface that faces -z is in a camera's frame, where y is down.
    up = [0, -1, 0] if toward[2] < -0.3 else [0, 1, 0] if toward[2] > 0.9 else [0, 0, 1]
    right = np.cross(up, toward)
    right /= np.linalg.norm(right)
    return np.array([right, np.cross(right, toward), toward])


def splat(points: np.ndarray, normals: np.ndarray | None, colors: np.ndarray | None) -> np.ndarray:
    """A mesh's vertices, or a cloud, in parallel projection and without the walls in front."""
    view = _view_of(normals)
    seen = (points - points[0].astype(np.float64)) @ view.T
    light = np.ones(len(seen)) if normals is None else np.nan_to_num(normals) @ view[2]
    if colors is None or not colors.any():
        greys = np.full(len(seen), 255) if normals is not None else _grey(seen[:, 2], None)
        colors = np.repeat(80 + 0.6 * greys[:, None], 3, 1)
    order = np.flatnonzero(np.isfinite(seen).all(1) & (light > 0))
    order = order[np.argsort(seen[order, 2])]
    side = int(np.clip(1.2 * math.sqrt(len(order)), 16, 900))  # about a pixel a point
    places = seen[order, :2] - seen[order, :2].min(0, initial=math.inf)
    x, y = (places * (side / (places.max(initial=0) or 1))).astype(int).T
    picture = np.zeros((y.max(initial=0) + 2, x.max(initial=0) + 2, 3), np.uint8)
    shaded = colors[order] * (0.3 + 0.7 * light[order, None])
    # Each point covers two pixels by two. The last that is written, the nearest, stays.
    picture[y[:, None] + [0, 0, 1, 1], x[:, None] + [0, 1, 0, 1]] = shaded[:, None]
    zoom = max(600 // side, 1)
    return picture.repeat(zoom, 0).repeat(zoom, 1)


def png(picture: np.ndarray) -> bytes:
    """Of uint8 or uint16, [h, w] or [h, w, 3]."""

    def chunk(data: bytes) -> bytes:
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    height, width = picture.shape[:2]
    bits, is_color = 8 * picture.itemsize, picture.ndim == 3
    header = struct.pack(">2I5B", width, height, bits, 2 * is_color, 0, 0, 0)
    samples = np.ascontiguousarray(picture, picture.dtype.newbyteorder(">")).reshape(height, -1)
    rows = np.pad(samples.view(np.uint8), ((0, 0), (1, 0)))  # each starts with filter 0
    # Depth is mostly runs of zeros, and looking for nothing else is quicker.
    packer = zlib.compressobj(3, strategy=zlib.Z_RLE if bits == 16 else zlib.Z_DEFAULT_STRATEGY)
    chunks = b"IHDR" + header, b"IDAT" + packer.compress(rows.data) + packer.flush(), b"IEND"
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks))
