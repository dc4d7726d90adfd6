"""`raymill-ros node`: projection, fusion and heightmaps, live in ROS 2.

Only `graph` and `running` import rclpy. The jobs see ROS through `ports`, so they can be tested
without it. One thread takes messages from ROS and never waits for the server. Each job and each
view of a map has a thread of its own, which waits for nothing but its input and the server.
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from raymill.ros.node import settings

_SHARE = Path(__file__).with_name("share")
LAUNCH_FILE, RVIZ_LAYOUT = _SHARE / "raymill_launch.py", _SHARE / "raymill.rviz"


def main(arguments: Sequence[str]) -> int:
    words = list(arguments)
    own = words.index("--ros-args") if "--ros-args" in words else len(words)
    parser = argparse.ArgumentParser(
        "raymill-ros node",
        usage="%(prog)s [--launch-file | --rviz-layout | --ros-args -p NAME:=VALUE -r FROM:=TO]",
        description="Publishes depth, overlays, the pose, a mesh, a cost map and a heightmap.",
        epilog=settings.help_text(),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    for flag, path in ("--launch-file", LAUNCH_FILE), ("--rviz-layout", RVIZ_LAYOUT):
        text = f"print the path of {path.name}"
        parser.add_argument(flag, dest="path", action="store_const", const=path, help=text)
    if path := parser.parse_args(words[:own]).path:
        print(path)
        return 0
    try:
        from raymill.ros.node.running import run
    except ImportError as error:
        cure = "source your ROS 2 setup.bash, and install raymill for the Python that ROS uses"
        print(f"raymill-ros: the node needs ROS 2 ({error}): {cure}", file=sys.stderr)
        return 1
    return run(words[own:])
