"""The node's life in rclpy, from its parameters to Ctrl-C."""

import array
import hashlib
import os
import re
import signal
import socket
import sys
import threading
import time
import warnings
from collections.abc import Sequence
from typing import Any

import rclpy
from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.exceptions import InvalidTopicNameException
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from raymill.client import Client
from raymill.errors import RaymillWarning
from raymill.ros.node import settings
from raymill.ros.node.context import Context
from raymill.ros.node.crew import Crew
from raymill.ros.node.graph import Graph
from raymill.ros.node.log import Log

_WRONG_USAGE = 2


def _log_of(node: Node) -> Log:
    logger = node.get_logger()

    def write(level: str, text: str) -> None:
        """rclpy ties a level to each line of source that logs."""
        if level == "info":
            logger.info(text)
        elif level == "warning":
            logger.warning(text)
        else:
            logger.error(text)

    def show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
        log.warning(f"{threading.current_thread().name}: {message}")

    log = Log(write)
    warnings.simplefilter("always", RaymillWarning)
    warnings.showwarning = show_warning
    return log


def _read_settings(node: Node, log: Log) -> settings.Settings:
    """Declares those that were not given too, for `ros2 param`."""
    given = {
        name: list(each.value) if isinstance(each.value, array.array) else each.value
        for name, each in node.get_parameters_by_prefix("").items()
    }
    chosen = settings.read(given, log.warning)
    for name, each in settings.OWN.items():
        if name not in given:
            default = list(each.default) if isinstance(each.default, tuple) else each.default
            descriptor = ParameterDescriptor(description=each.metadata["meaning"])
            node.declare_parameter(name, default, descriptor)

    def refuse(changes: list[Any]) -> SetParametersResult:
        if all(change.name == "use_sim_time" for change in changes):
            return SetParametersResult(successful=True)
        return SetParametersResult(successful=False, reason="it is read only when the node starts")

    node.add_on_set_parameters_callback(refuse)
    return chosen


def _identity(node: Node) -> str:
    """The same after a crash, so that the next run replaces what this one left on the server."""
    name = node.get_fully_qualified_name()
    whole = f"{socket.gethostname()} {node.context.get_domain_id()} {name}"
    readable = re.sub("[^A-Za-z0-9]+", "-", name)[:48]
    return f"ros{readable}-{hashlib.sha256(whole.encode()).hexdigest()[:8]}"


def _crew_of(node: Node, log: Log) -> Crew:
    chosen = _read_settings(node, log)
    # A frame that would need a retry is stale by then.
    client = Client(chosen.url, timeout=chosen.timeout or None, retry_seconds=0, progress=False)
    context = Context(chosen, Graph(node, chosen.reliable), log, client, _identity(node))
    crew = Crew(context, node.get_name())
    log.info(f"running {', '.join(chosen.jobs)} on the server at {client.url}")
    return crew


def _spin(node: Node, crew: Crew, signals: list[int]) -> None:
    """Reports go by the wall's clock, since a simulated one may stand still."""
    executor, reported = SingleThreadedExecutor(), time.monotonic()
    executor.add_node(node)
    while not signals:
        executor.spin_once(timeout_sec=0.1)
        if time.monotonic() - reported >= 1:
            reported = time.monotonic()
            crew.report(node.get_clock().now().nanoseconds)


def run(ros_arguments: Sequence[str]) -> int:
    # rclpy's own handlers would close the publishers under the threads that use them.
    signals: list[int] = []
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda number, _: signals.append(number))
    try:
        rclpy.init(args=["raymill", *ros_arguments], signal_handler_options=SignalHandlerOptions.NO)
        node = Node("raymill", automatically_declare_parameters_from_overrides=True)
    except RuntimeError as error:
        print(f"raymill-ros: {error}", file=sys.stderr)
        return _WRONG_USAGE
    log = _log_of(node)
    try:
        crew = _crew_of(node, log)
    except (ValueError, InvalidTopicNameException) as error:
        log.error(str(error))
        return _WRONG_USAGE
    crew.start()
    try:
        _spin(node, crew, signals)
    finally:
        has_stopped = crew.stop()
    if not has_stopped:
        log.warning("ending without the server's last answer")
        os._exit(0)  # since that thread may yet publish, while ROS is being taken down
    node.destroy_node()
    rclpy.shutdown()
    return 0
