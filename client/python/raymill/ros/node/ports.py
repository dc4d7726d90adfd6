"""What the jobs need of ROS. A message that goes out is a dict of its fields, in which a sequence
of numbers is an array. A type is named as in "sensor_msgs/Image"."""

from collections.abc import Callable
from typing import Any, Literal, Protocol

Fields = dict[str, Any]
# stream: only the newest matters. latched: late subscribers get the last. patches: all matter.
Delivery = Literal["stream", "latched", "patches"]


class Output(Protocol):
    def is_wanted(self) -> bool:
        """Whether anything subscribes."""

    def has_newcomer(self) -> bool:
        """Whether something has subscribed since this was last asked."""

    def publish(self, message: Fields | bytes, like: Any = None) -> None:
        """Bytes are a message in CDR. Fields that are left out are those of `like`, or zero."""


class Ports(Protocol):
    def resolve(self, topic: str) -> str:
        """The full name, after remapping."""

    def subscribe(
        self, topic: str, kind: str, take: Callable[[Any], None], latched: bool = False
    ) -> None: ...

    def output(self, topic: str, kind: str, delivery: Delivery = "stream") -> Output: ...

    def is_latched(self, topic: str) -> bool:
        """Whether a publisher keeps its last message for late subscribers."""

    def published(self, kind: str) -> list[str]:
        """The topics of this type that other nodes publish."""
