"""The command's options. Each task adds its own, and the groups here that it shares."""

import argparse
import json
import math
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from raymill import __version__
from raymill.ros.poses import is_valid, matrix_of

Parser = argparse.ArgumentParser


class UsageError(Exception):
    """The options contradict each other or the task."""


def number(least: float = -math.inf, kind: type = float) -> Callable[[str], Any]:
    def read(text: str) -> Any:
        try:
            if least <= (value := kind(text)) and abs(value) < 1e15:
                return value
        except ValueError:
            pass
        bound = f" of at least {least:g}" if least > -math.inf else ""
        raise argparse.ArgumentTypeError(f"{text!r} is no {'whole ' * (kind is int)}number{bound}")

    return read


def numbers(text: str) -> list[float]:
    return [number()(word) for word in re.split(r"[][,;\s]+", text) if word]


def rigid_motion(text: str) -> np.ndarray:
    values = numbers(text)
    if len(values) == 7 and is_valid(tuple(values)):
        return matrix_of(tuple(values))
    if len(values) in (12, 16):
        matrix = np.vstack([np.reshape(values[:12], (3, 4)), [0, 0, 0, 1]])
        turn = matrix[:3, :3]
        if np.allclose(turn @ turn.T, np.eye(3), atol=0.01) and np.linalg.det(turn) > 0:
            return matrix
    raise argparse.ArgumentTypeError(
        f"{text!r} is no pose: give tx,ty,tz,qx,qy,qz,qw, or a rigid motion's 12 or 16 numbers"
    )


def _intrinsics(text: str) -> list[float]:
    if len(values := numbers(text)) != 4:
        raise argparse.ArgumentTypeError(f"{text!r} is not fx,fy,cx,cy")
    return [values[0], 0, values[2], 0, values[1], values[3], 0, 0, 1]


def _named(read: Callable[[str], Any], optional: bool = True) -> Callable[[str], tuple[str, Any]]:
    """NAME=VALUE, as a pair."""

    def pair(text: str) -> tuple[str, Any]:
        if "=" in text and not (optional and Path(text).exists()):
            name, text = text.split("=", 1)
            return name, read(text)
        if not optional:
            raise argparse.ArgumentTypeError(f"{text!r} lacks a name and =")
        return "", read(text)

    return pair


def _value(text: str) -> Any:
    try:
        return json.loads(text, parse_constant=str)
    except ValueError:
        return text


class _Setting(argparse.Action):
    """Puts a value in a request's parameters: the option's own, or that of KEY=VALUE."""

    def __call__(self, _: Any, options: Any, given: Any, __: Any = None) -> None:
        key, value = (self.const, True if given == [] else given) if self.const else given
        *outer, last = key.split(".")
        place = getattr(options, self.dest)
        for name in outer:
            if not isinstance(place.get(name), dict):
                place[name] = {}
            place = place[name]
        place[last] = value


def add_setting(
    parser: Parser, flag: str, value: str | None, help: str, to: str = "params", type: Any = None
) -> None:
    """An option that is the parameter of the same name. With no `value`, it is a switch."""
    how: dict[str, Any] = {"metavar": value, "type": type or number()} if value else {"nargs": 0}
    key = flag[2:].replace("-", "_")
    parser.add_argument(flag, action=_Setting, dest=to, const=key, default={}, help=help, **how)


def add_settings(parser: Parser, flags: str, to: str, help: str) -> None:
    how: dict[str, Any] = {"metavar": "KEY=VALUE", "type": _named(_value, optional=False)}
    parser.add_argument(*flags.split(), action=_Setting, dest=to, default={}, help=help, **how)


def add_resource(parser: Parser, kind: str) -> None:
    parser.add_argument("--name", help=f"keep the {kind} on the server under this name")
    add_settings(parser, "--create", "creation", f"any parameter of the {kind}'s creation")


def add_cameras(parser: Parser) -> None:
    add = parser.add_argument_group("cameras").add_argument
    add("--camera", action="append", default=[], metavar="TOPIC", help="its images")
    rows: list[tuple[str, str, Callable[[str], Any], str]] = [
        ("--camera-info", "TOPIC", str, "its CameraInfo, if the names do not tell"),
        ("--calibration", "FILE", Path, "or its calibration file, which may have an extrinsic"),
        ("--intrinsics", "FX,FY,CX,CY", _intrinsics, "or these, in pixels"),
        ("--camera-from-lidar", "POSE", rigid_motion, "its extrinsic, instead of tf's"),
        ("--lidar-from-camera", "POSE", rigid_motion, "or the inverse"),
    ]
    for flag, value, read, help in rows:
        add(flag, action="append", default=[], type=_named(read), help=help, metavar=value)
    add(
        "--rectified",
        action=argparse.BooleanOptionalAction,
        help="whether the images are; by default, if the topic's name says so",
    )
    add("--camera-axes", choices=["optical", "body"], help="of its frame in tf (found out)")
    add(
        "--stereo-frame",
        choices=["shared", "own"],
        help="whether a stereo camera has the first camera's frame, or its own (found out)",
    )
    add("--synchronized", action="store_true", help="take each photo to be of its scan's time")
    add(
        "--max-delay",
        type=number(0),
        default=0.06,
        metavar="SECONDS",
        help="between a scan or depth frame and its photo (0.06)",
    )


def _add_shared(parser: Parser) -> None:
    add = parser.add_argument_group("the bag").add_argument
    add("--lidar", metavar="TOPIC", help="the PointCloud2 topic, where there is a choice")
    add("--intensity-field", metavar="NAME", help="of the clouds, or none (found by name)")
    add("--time-field", metavar="NAME", help="with the points' times, or none (found by name)")
    add("--start", type=number(0), default=0, metavar="SECONDS", help="skip so much of the bag")
    add("--duration", type=number(0), default=math.inf, metavar="SECONDS", help="use so much")
    add("--every", type=number(1, int), default=1, metavar="COUNT", help="use one frame in so many")
    add("--partial", action="store_true", help="use what can be read of a cut-off bag")

    add = parser.add_argument_group("poses and clocks").add_argument
    add("--tf", metavar="TOPIC", help="where there is a choice; TOPIC_static goes with it")
    add(
        "--transform",
        action="append",
        default=[],
        type=_named(rigid_motion, optional=False),
        metavar="PARENT,CHILD=POSE",
        help="a fixed link that tf lacks, as tx,ty,tz,qx,qy,qz,qw",
    )
    add("--world-frame", metavar="FRAME", help="the frame that stands still, such as map or odom")
    add("--odometry", metavar="TOPIC", help="take poses from it instead of tf")
    add("--odometry-frame", metavar="FRAME", help="the frame whose poses those are")
    add("--no-poses", action="store_true", help="take the robot to stand still")
    add(
        "--time-offset",
        action="append",
        default=[],
        type=_named(number(), optional=False),
        metavar="TOPIC=SECONDS",
        help="add this to a topic's stamps",
    )
    add("--recorded-time", action="store_true", help="use the times of recording as stamps")

    add = parser.add_argument_group("the server").add_argument
    add("--url", help="the server, or unix:PATH; else $RAYMILL_URL, else one on this host")
    add("--token", help="its token; else $RAYMILL_TOKEN, which other users cannot see")
    add("--private", action="store_true", help="start a server, even if one is running")
    parser.add_argument("--json", action="store_true", help="print the summary as JSON")


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any):
        super().__init__(allow_abbrev=False, **settings)
        # So that a pose may start with a minus.
        self._negative_number_matcher = re.compile(r"-\.?\d")

    def error(self, message: str) -> Any:
        self.exit(2, f"raymill-ros: {message}; see {self.prog} --help\n")


def parser_of(tasks: Mapping[str, ModuleType]) -> Parser:
    parser = _Parser(prog="raymill-ros", description="Runs raymill on ROS bags and live topics.")
    parser.add_argument("--version", action="version", version=f"raymill-ros {__version__}")
    choices = parser.add_subparsers(dest="task", metavar="TASK", required=True)
    for name, task in tasks.items():
        about = task.__doc__ or ""
        own = choices.add_parser(
            name,
            help=about.partition("\n")[0],
            description=about,
            usage=f"raymill-ros {name} BAG... [options]",
            prog=f"raymill-ros {name}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        own.add_argument(
            "bags", nargs="+", type=Path, metavar="BAG", help="a .bag, .db3, .mcap, or their folder"
        )
        own.add_argument("-q", "--quiet", action="store_true", help="print only what matters")
        if hasattr(task, "add_options"):
            task.add_options(own)
            add_settings(own, "-s --set", "params", "any parameter of the request, such as a.b=2")
            _add_shared(own)
    choices.add_parser("node", help="Do the same live, as a ROS 2 node.")
    return parser
