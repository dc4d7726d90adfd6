"""`Ports`, on rclpy."""

import copy
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data

from raymill.ros.node.context import TF
from raymill.ros.node.ports import Delivery, Fields

# All are reliable, which suits subscribers of both kinds. tf2 keeps 100 transforms too.
_PUBLISHING = {
    "stream": QoSProfile(depth=2),
    "latched": QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL),
    "patches": QoSProfile(depth=100),
}
_LATCHED = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def message_type(kind: str) -> Any:
    package, name = kind.split("/")
    return getattr(import_module(f"{package}.msg"), name)


def filled(message: Any, fields: Fields) -> Any:
    """Sets the fields of a message whose sequences are still empty."""
    for name, value in fields.items():
        if isinstance(value, dict):
            filled(getattr(message, name), value)
        elif isinstance(value, np.ndarray):  # the field's setter may check each byte in Python
            getattr(message, name).frombytes(
                np.ascontiguousarray(value).reshape(-1).view("u1").data
            )
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            item = message_type(message.get_fields_and_field_types()[name][len("sequence<") : -1])
            setattr(message, name, [filled(item(), each) for each in value])
        else:
            setattr(message, name, value)
    return message


class Publisher:
    def __init__(self, node: Node, topic: str, kind: str, delivery: Delivery):
        self._node, self._type = node, message_type(kind)
        self._publisher = node.create_publisher(self._type, topic, _PUBLISHING[delivery])
        self._known: set[bytes] = set()
        self._matched = 0

    def is_wanted(self) -> bool:
        return bool(self._publisher.get_subscription_count())

    def has_newcomer(self) -> bool:
        """The count alone misses one that leaves as another comes, as at RViz's reset. The ids
        alone may show a subscriber before messages reach it."""
        found = self._node.get_subscriptions_info_by_topic(self._publisher.topic_name)
        known, matched = self._known, self._matched
        self._known = {bytes(each.endpoint_gid) for each in found}
        self._matched = self._publisher.get_subscription_count()
        return self._matched > matched or not self._known <= known

    def publish(self, message: Fields | bytes, like: Any = None) -> None:
        if isinstance(message, bytes):
            self._publisher.publish(message)
        else:
            self._publisher.publish(filled(copy.deepcopy(like) or self._type(), message))


class Graph:
    def __init__(self, node: Node, is_reliable: bool):
        self._node = node
        self._sensor_qos = QoSProfile(depth=5) if is_reliable else qos_profile_sensor_data

    def resolve(self, topic: str) -> str:
        return str(self._node.resolve_topic_name(topic))

    def subscribe(
        self, topic: str, kind: str, take: Callable[[Any], None], latched: bool = False
    ) -> None:
        qos = _LATCHED if latched else _PUBLISHING["patches"] if kind == TF else self._sensor_qos
        self._node.create_subscription(
            message_type(kind), topic, lambda message: take(message), qos
        )

    def output(self, topic: str, kind: str, delivery: Delivery = "stream") -> Publisher:
        return Publisher(self._node, topic, kind, delivery)

    def is_latched(self, topic: str) -> bool:
        found = self._node.get_publishers_info_by_topic(self.resolve(topic))
        return any(each.qos_profile.durability == _LATCHED.durability for each in found)

    def published(self, kind: str) -> list[str]:
        node, full = self._node, kind.replace("/", "/msg/")
        own = node.get_publisher_names_and_types_by_node(node.get_name(), node.get_namespace())
        return [
            name
            for name, kinds in node.get_topic_names_and_types()
            if full in kinds and node.count_publishers(name) and name not in dict(own)
        ]
