"""The server's results, as the fields of ROS messages."""

from typing import Any

import numpy as np

from raymill.result import Result
from raymill.ros.headers import SECOND
from raymill.ros.messages import StampedPose
from raymill.ros.node.ports import Fields
from raymill.ros.poses import Pose, pose_from

_FLOAT32 = 7  # as a PointField's datatype


def header(stamp: int, frame: str) -> Fields:
    return {"stamp": {"sec": stamp // SECOND, "nanosec": stamp % SECOND}, "frame_id": frame}


def _axes(numbers: Any) -> Fields:
    return dict(zip("xyzw", map(float, numbers), strict=False))


def pose(numbers: Pose) -> Fields:
    return {"position": _axes(numbers[:3]), "orientation": _axes(numbers[3:])}


def transform(link: StampedPose) -> Fields:
    """A TFMessage."""
    motion = {"translation": _axes(link.pose[:3]), "rotation": _axes(link.pose[3:])}
    head = header(link.stamp, link.parent)
    return {"transforms": [{"header": head, "child_frame_id": link.child, "transform": motion}]}


def _image(head: Fields, pixels: np.ndarray, encoding: str) -> Fields:
    size = {"height": pixels.shape[0], "width": pixels.shape[1], "step": pixels[0].nbytes}
    return {"header": head, **size, "encoding": encoding, "data": pixels}


def depth_image(head: Fields, depth: np.ndarray) -> Fields:
    """A pixel without a reading is NaN (REP 117 and 118), where the server has 0."""
    return _image(head, np.where(depth > 0, depth, np.float32(np.nan)), "32FC1")


def color_image(head: Fields, pixels: np.ndarray) -> Fields:
    return _image(head, pixels, "rgb8")


def occupancy_grid(head: Fields, costmap: Result, output: str) -> Fields:
    """The grid is laid in the plane through the world's origin, where planners and RViz expect it,
    and not at the bottom of its band of heights."""
    world_from_grid = np.array(costmap.summary["world_from_grid"])
    up = world_from_grid[:3, 2]
    world_from_grid[:3, 3] -= up * (up @ world_from_grid[:3, 3])
    height, width = costmap[output].shape
    info = {"map_load_time": head["stamp"], "resolution": float(costmap.summary["cell_size"])}
    info |= {"width": width, "height": height, "origin": pose(pose_from(world_from_grid))}
    return {"header": head, "info": info, "data": costmap[output]}


def heightmap_cloud(head: Fields, estimate: Result) -> Fields:
    """A point at the middle of each cell that has a height. The other outputs are its fields."""
    rows, columns = np.nonzero(np.isfinite(estimate["height"]))
    (left, top), (wide, deep) = estimate.summary["origin"], estimate.summary["cell_size"]
    values = {"x": left + (columns + 0.5) * wide, "y": top - (rows + 0.5) * deep}
    values["z"] = estimate["height"][rows, columns]
    values |= {name: estimate[name][rows, columns] for name in estimate if name != "height"}
    points = np.stack(list(values.values()), axis=1).astype(np.float32)
    fields = [
        {"name": name, "offset": 4 * index, "datatype": _FLOAT32, "count": 1}
        for index, name in enumerate(values)
    ]
    size = {"height": 1, "width": len(points), "point_step": 4 * len(values)}
    rest = {"row_step": points.nbytes, "is_dense": True, "data": points}
    return {"header": head, "fields": fields, **size, **rest}
