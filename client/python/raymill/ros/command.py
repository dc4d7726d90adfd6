"""The entry of `raymill-ros`. Each half is imported only when it is asked for, since a robot may
lack rosbags and a workstation rclpy."""

import sys
from collections.abc import Sequence
from importlib import import_module


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    if words[:1] == ["node"]:
        return import_module("raymill.ros.node").main(words[1:])
    try:
        from raymill.ros.tasks import run
    except ModuleNotFoundError as error:
        print(f"raymill-ros: {error}; bags need pip install 'raymill[ros]'", file=sys.stderr)
        return 2
    return run(words)
