"""The other side of `raymill-ros node`: its process, and a real rclpy node that talks to it."""

import queue
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import rclpy
from raymill.ros.node.graph import filled, message_type
from raymill.ros.node.ports import Fields
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import DurabilityPolicy, QoSProfile

PATIENCE = 120  # seconds; a first call compiles its kernels


def wait_until(condition: Callable[[], object], what: Callable[[], str] = str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(what())
        time.sleep(0.02)


def require_isolation() -> None:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise RuntimeError(
            "DDS would reach other hosts from here: use `make test-ros` or bench-ros"
        )


class NodeProcess:
    """Use it in a `with`. `words` follow --ros-args."""

    def __init__(self, *words: str):
        require_isolation()
        self._log = tempfile.NamedTemporaryFile()
        command = [sys.executable, "-m", "raymill.ros", "node", "--ros-args", *words]
        self.process = subprocess.Popen(command, stdout=self._log, stderr=self._log)

    @property
    def log(self) -> str:
        return Path(self._log.name).read_text()

    def interrupt(self) -> int:
        self.process.send_signal(signal.SIGINT)
        return self.process.wait(PATIENCE)

    def __enter__(self) -> "NodeProcess":
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            self.interrupt()
        finally:
            self.process.kill()
            if failure:
                print(self.log, file=sys.stderr)
            self._log.close()


class Received:
    """A topic's messages, each with the `time.perf_counter()` of its arrival."""

    def __init__(self) -> None:
        self._queue: queue.SimpleQueue[tuple[float, Any]] = queue.SimpleQueue()
        self.arrival = 0.0  # of the message that was taken last
        self.subscription: Any = None

    def put(self, message: Any) -> None:
        self._queue.put((time.perf_counter(), message))

    def next(self) -> Any:
        self.arrival, message = self._queue.get(timeout=PATIENCE)
        return message

    def so_far(self) -> list[Any]:
        return [self.next() for _ in range(self._queue.qsize())]


class Peer:
    """Use it in a `with`. It stands for a robot's drivers, and for RViz."""

    def __init__(self) -> None:
        require_isolation()
        self._context = rclpy.Context()
        rclpy.init(args=[], context=self._context)
        self.node = rclpy.create_node("peer", context=self._context)
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.node)
        self._is_over = False
        self._spinner = threading.Thread(target=self._spin)
        self._spinner.start()

    def _spin(self) -> None:
        while not self._is_over:
            self._executor.spin_once(timeout_sec=0.1)

    def publisher(
        self, topic: str, kind: str, is_heard: bool = True, is_latched: bool = False
    ) -> Callable[[Any], None]:
        """Gives what sends fields, or a message. It first waits for the node to subscribe."""
        qos = QoSProfile(depth=5 if topic != "/tf" else 100)
        if is_latched or topic == "/tf_static":
            qos.durability = DurabilityPolicy.TRANSIENT_LOCAL
        publisher = self.node.create_publisher(message_type(kind), topic, qos)
        own = sum(each.topic_name == topic for each in self.node.subscriptions)
        if is_heard:
            wait_until(lambda: publisher.get_subscription_count() > own, lambda: f"{topic} unheard")
        return lambda sent: publisher.publish(message(kind, sent) if type(sent) is dict else sent)

    def subscribe(self, topic: str, kind: str) -> Received:
        received = Received()
        received.subscription = self.node.create_subscription(
            message_type(kind), topic, lambda each: received.put(each), 1000
        )
        wait_until(received.subscription.get_publisher_count, lambda: f"nothing publishes {topic}")
        return received

    def __enter__(self) -> "Peer":
        return self

    def __exit__(self, *_: object) -> None:
        self._is_over = True
        self._spinner.join()
        self._executor.shutdown()
        self.node.destroy_node()
        rclpy.shutdown(context=self._context)


def message(kind: str, fields: Fields) -> Any:
    return filled(message_type(kind)(), fields)
