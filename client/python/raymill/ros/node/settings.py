"""The node's ROS parameters."""

import difflib
import math
import re
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from raymill.ros.headers import plain_frame

JOBS = ("project", "fuse", "heightmap")
# A parameter GROUP.NAME goes to the server as NAME, in the request of its group.
GROUPS = {
    "project": "POST /v1/lidar/project",
    "scene": "PUT /v1/scenes/{name}",
    "mesh": "GET /v1/scenes/{name}/mesh",
    "costmap": "POST /v1/scenes/{name}/costmap",
    "heightmap": "PUT /v1/heightmaps/{name}",
    "scan": "PUT /v1/heightmaps/{name}/observations/{id}",
    "estimate": "GET /v1/heightmaps/{name}/estimate",
}
_OF_ROS = ("use_sim_time", "start_type_description_service", "qos_overrides")


class BadSetting(ValueError):
    pass


def _one(default: Any, meaning: str, choices: tuple[str, ...] = ()) -> Any:
    return field(default=default, metadata={"meaning": meaning, "choices": choices})


@dataclass(frozen=True)
class Settings:
    url: str = _one("", "The server. By default $RAYMILL_URL, or else port 8080 of this host.")
    jobs: tuple[str, ...] = _one(JOBS, "The jobs to run.", JOBS)
    cameras: tuple[str, ...] = _one(("camera",), "The cameras to project the lidar into.")
    rectified: str = _one(
        "auto",
        "Whether images are rectified. With auto, they are if their topic's name says so.",
        ("auto", "true", "false"),
    )
    stereo_frame: str = _one(
        "auto",
        "Whether each camera of a stereo pair has its own frame in tf, or they share one.",
        ("auto", "own", "shared"),
    )
    camera_axes: str = _one(
        "auto",
        "Whether cameras' frames have z forward, as optical frames do, or x, as bodies do.",
        ("auto", "optical", "body"),
    )
    dense: bool = _one(False, "Fill the gaps between lidar points in the depth images.")
    fuse_from: str = _one("depth", "Fuse depth images or lidar scans.", ("depth", "points"))
    track: bool = _one(True, "Track the depth camera. With false, its poses come from tf.")
    map_frame: str = _one("map", "The frame of the mesh, the cost map and the tracked pose.")
    odom_frame: str = _one("", "The frame of the robot's odometry, if it has any.")
    transform_tolerance: float = _one(0.0, "How far ahead the published tf is dated (s).")
    scene_name: str = _one("", "A scene to continue and keep. By default one is made and deleted.")
    heightmap_name: str = _one("", "The same for the heightmap.")
    mesh_period: float = _one(1.0, "The least time between two updates of the mesh (s).")
    costmap_period: float = _one(0.5, "The same for the cost map (s).")
    heightmap_period: float = _one(0.5, "The same for the heightmap (s).")
    max_offset: float = _one(0.05, "How far a photo's stamp may be from its scan's or depth's (s).")
    max_wait: float = _one(0.5, "How long a frame waits for its photo and its tf (s).")
    timeout: float = _one(30.0, "How long the server may stay silent in a call (s).")
    reliable: bool = _one(False, "Subscribe to sensors reliably, not with best effort.")
    groups: Mapping[str, dict[str, Any]] = field(default_factory=dict)

    def group(self, name: str) -> dict[str, Any]:
        return dict(self.groups.get(name, {}))

    @property
    def smooth_frame(self) -> str:
        """Where poses do not jump, if there is such a frame."""
        return self.odom_frame or self.map_frame


OWN = {each.name: each for each in fields(Settings) if each.metadata}


def _checked(name: str, given: Any) -> Any:
    """ROS gives a value the type that it looks like, so 1 is no float, and a name no list."""
    default, choices = OWN[name].default, OWN[name].metadata["choices"]
    if isinstance(default, bool):
        if not isinstance(given, bool):
            raise BadSetting(f"{name} must be true or false, not {given!r}")
        return given
    if isinstance(default, float):
        if type(given) not in (int, float) or not 0 <= given < math.inf:
            raise BadSetting(f"{name} must be a number of seconds, not {given!r}")
        return float(given)
    is_list = isinstance(default, tuple)
    items = given if is_list and isinstance(given, list | tuple) else [given]
    words = [str(item).lower() if choices else str(item) for item in items]
    if is_list:
        words = list(dict.fromkeys(re.findall(r"[^,\s\[\]]+", ",".join(words))))
    for word in words:
        if choices and word not in choices:
            raise BadSetting(f"{name} takes {', '.join(choices)}, not {word!r}")
    if is_list:
        return tuple(words)
    return plain_frame(words[0]) if name.endswith("_frame") else words[0]


def _put(group: dict[str, Any], name: str, value: Any) -> None:
    *path, last = name.split(".")[1:]
    for key in path:
        if not isinstance(group := group.setdefault(key, {}), dict):
            raise BadSetting(f"{name} is given, and so is a value for {key} as a whole")
    group[last] = value


def read(given: Mapping[str, Any], warn: Callable[[str], object]) -> Settings:
    """An unknown name is no error, since one file's /** section serves every node."""
    own, groups = {}, dict[str, dict[str, Any]]()
    for name, value in given.items():
        first, dot, _ = name.partition(".")
        if name in OWN:
            own[name] = _checked(name, value)
        elif dot and first in GROUPS:
            _put(groups.setdefault(first, {}), name, value)
        elif first not in _OF_ROS:
            near = difflib.get_close_matches(first, [*OWN, *GROUPS], 1)
            hint = f"did you mean {near[0]}?" if near else "see raymill-ros node --help"
            warn(f"the parameter {name} is unknown, and ignored; {hint}")
    settings = Settings(**own, groups=groups)
    if settings.map_frame in ("", settings.odom_frame):
        raise BadSetting("map_frame must name a frame, and another one than odom_frame")
    return settings


def help_text() -> str:
    lines = ["parameters:"]
    for name, each in OWN.items():
        shown = ",".join(each.default) if isinstance(each.default, tuple) else each.default
        text = each.metadata["meaning"] + (f" Default: {str(shown).lower()}." * (shown != ""))
        first = f"  {name:<21}"
        lines += textwrap.wrap(text, 100, initial_indent=first, subsequent_indent=" " * len(first))
    lines += [f"  {name + '.*':<21}Parameters of {route}" for name, route in GROUPS.items()]
    return "\n".join(lines)
