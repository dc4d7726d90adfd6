"""How a depth camera stands to its frame and to its colour camera."""

import re
from typing import Any

import numpy as np


def is_body_name(frame: str) -> bool:
    """For a depth camera. A tracker's world may have optical axes too, so only a name can tell."""
    return re.fullmatch("(?!.*optical).*_link", frame) is not None


def color_params(
    depth: dict[str, Any], color: dict[str, Any], color_from_depth: np.ndarray
) -> dict[str, Any]:
    """What a request needs for that colour camera's photos: nothing, if they are registered. The
    pose is rounded, so that frames whose poses differ by rounding alone can share a request."""
    if color == depth and np.allclose(color_from_depth, np.eye(4)):
        return {}
    return {"color_camera": {**color, "color_from_depth": color_from_depth.round(9).tolist()}}
