"""List a bag's topics, their clocks, and the tree of its frames."""

from itertools import islice

from raymill.ros.bag.reader import TF_TYPES
from raymill.ros.headers import SECOND, frame_of, stamp_of
from raymill.ros.messages import transforms_of
from raymill.ros.tasks.cameras import IMAGES, INFO
from raymill.ros.tasks.frames import ODOMETRY_TYPES
from raymill.ros.tasks.report import printable
from raymill.ros.tasks.session import Session
from raymill.ros.tasks.topics import CLOUD
from raymill.ros.transforms import TransformTree

_TF_MESSAGES = 10_000  # are looked at, of each topic


def _topic_rows(session: Session) -> list[list[str]]:
    bag = session.bag
    readable = bag.of_type(CLOUD, INFO, *IMAGES, *ODOMETRY_TYPES)
    rows = [["topic", "type", "messages", "frame", "first stamp", "holds"]]
    for name, topic in sorted(bag.topics.items()):
        rows.append([name, topic.type, str(topic.count), "", "", ""])
        for _, first in islice(bag.messages(name), int(name in readable)):
            fields = " ".join(field.name for field in getattr(first, "fields", ()))
            keys = "encoding", "format", "distortion_model"
            holds = next((getattr(first, key) for key in keys if hasattr(first, key)), fields)
            rows[-1][3:] = frame_of(first), f"{stamp_of(first) / SECOND:.3f}", holds
    return [[printable(cell) for cell in row] for row in rows]


def _tree_lines(session: Session) -> list[str]:
    tree = TransformTree()
    for topic in session.bag.of_type(*TF_TYPES):
        for _, message in islice(session.bag.messages(topic), _TF_MESSAGES):
            for pose in transforms_of(message):
                tree.add_pose(pose, static=topic.endswith("_static"))
    lines = []
    for *above, frame in sorted(tree.ancestors(frame)[::-1] for frame in tree.frames()):
        moves = " (moves)" if above and tree.moved(above[-1], frame) else ""
        lines.append("  " * (len(above) + 1) + printable(frame) + moves)
    return lines


def run(session: Session) -> None:
    bag = session.bag
    for fault in bag.faults:
        session.report.warn(fault)
    rows, lines = _topic_rows(session), _tree_lines(session)
    session.report.clear()
    print(f"{(bag.end - bag.start) / SECOND:.1f} s, recorded from {bag.start / SECOND:.3f}\n")
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    print("\nframes in tf:", *lines or ["  none"], sep="\n")
