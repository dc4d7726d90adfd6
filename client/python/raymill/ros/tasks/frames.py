"""Where a bag's sensors are: on the robot by tf, and in the world by tf or odometry."""

import math
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from raymill.ros.bag.reader import TF_TYPES
from raymill.ros.errors import NoLink, NoPose
from raymill.ros.headers import SECOND, frame_of, plain_frame
from raymill.ros.messages import StampedPose, pose_of, transforms_of
from raymill.ros.poses import inverse, pose_from
from raymill.ros.sweeps import twist_of
from raymill.ros.tasks import realsense
from raymill.ros.tasks.options import UsageError
from raymill.ros.tasks.report import Report
from raymill.ros.tasks.topics import Clock, Topics
from raymill.ros.transforms import TransformTree

ODOMETRY_TYPES = (
    "nav_msgs/Odometry",
    "geometry_msgs/PoseStamped",
    "geometry_msgs/PoseWithCovarianceStamped",
    "geometry_msgs/TransformStamped",
)
NO_POSE = "there is no pose for their time"
_NOT_ODOMETRY = ("goal", "initial", "target", "setpoint")
_AHEAD = 10  # seconds of tf that are read past the time in question, for its slowest publisher
_OVERHANG = 0.02  # seconds before the first pose or after the last, in which that one still holds


class _Feed:
    """A tree that is filled from a topic as far as it is needed."""

    def __init__(self, poses: Iterator[tuple[int, StampedPose]], tree: TransformTree):
        self.tree, self._poses = tree, poses
        self._next = next(poses, None)
        self.firsts: dict[str, tuple[int, int]] = {}  # a child's first stamp and time of recording

    @property
    def has_ended(self) -> bool:
        return self._next is None

    def step(self) -> None:
        if self._next:
            recorded, pose = self._next
            self.firsts.setdefault(pose.child, (pose.stamp, recorded))
            self.tree.add_pose(pose)
            self._next = next(self._poses, None)

    def reach(self, stamp: int, lag: int) -> None:
        """`lag` is from a stamp to its time of recording. By that, a link whose clock runs far
        ahead does not hold up the others."""
        while self._next:
            recorded, pose = self._next
            ahead = (pose.stamp - stamp) / SECOND - _AHEAD
            if ahead > 0 and (ahead < _AHEAD or recorded > stamp + lag + _AHEAD * SECOND):
                return
            self.step()


@dataclass
class Trajectory:
    world: str
    source: str  # for the user
    at: Callable[[int], np.ndarray]  # world_from_sensor. Raises NoPose
    readings: Callable[[], Iterable[tuple[int, StampedPose]]] = tuple  # that it is made of

    def motion(self, stamp: int, seconds: float) -> np.ndarray:
        """The sensor's pose `seconds` after `stamp`, in its frame at `stamp`. At the ends of the
        trajectory, the motion on the other side goes on."""
        start, step = inverse(self.at(stamp)), round(seconds * SECOND)
        margin = round(math.copysign(_OVERHANG * SECOND, step))  # in which poses only seem known
        for side in (1, -1):
            try:
                self.at(stamp + side * (step + margin))
                moved = start @ self.at(stamp + side * step)
                return moved if side > 0 else inverse(moved)
            except NoPose:
                pass
        return np.eye(4)

    def twist(self, stamp: int, first: float = -0.05, last: float = 0.05) -> np.ndarray:
        """The mean velocity between those seconds from `stamp`, as requests take it: in the
        sensor's frame, in metres and then degrees a second."""
        last = max(last, first + 1e-3)
        return twist_of(inverse(self.motion(stamp, first)) @ self.motion(stamp, last), last - first)


class Frames:
    def __init__(self, topics: Topics, options: Namespace, report: Report):
        self._topics, self._options, self._report = topics, options, report
        self._lag = 0
        names = {name.removesuffix("_static") for name in topics.bag.of_type(*TF_TYPES)}
        self._topic = "/tf"
        if options.tf or (names and "/tf" not in names):
            self._topic = topics.choose(options.tf, "--tf", sorted(names), "tf topics")
        self._fixed = self._read_fixed()
        self._given: set[str] = set()
        # This one runs ahead, as far as it takes to learn which links there are and which move.
        self._survey = self._start_feed()
        self._survey_until(lambda: True)
        for frames, parent_from_child in options.transform:
            self._add_given(frames, parent_from_child)
        self._feed = self._start_feed()

    def _read_fixed(self) -> dict[str, StampedPose]:
        """They hold for the whole bag, wherever in it they are."""
        fixed = {pose.child: pose for pose in realsense.links(self._topics.bag)}
        if (topic := self._topic + "_static") in self._topics.bag.of_type(*TF_TYPES):
            for _, message in self._topics.bag.messages(topic):
                for pose in transforms_of(message):
                    old, fixed[pose.child] = fixed.get(pose.child, pose), pose
                    if old.parent != pose.parent or not np.allclose(old.pose, pose.pose, 0, 1e-4):
                        self._report.warn(f"{topic} changes {pose.child}; its last value is used")
        return fixed

    def _moving(self) -> Iterator[tuple[int, StampedPose]]:
        if self._topic in self._topics.bag.of_type(*TF_TYPES):
            for recorded, message in self._topics.bag.messages(self._topic):
                for pose in transforms_of(message):
                    pose.stamp = self._topics.corrected(self._topic, pose.stamp, recorded)
                    if pose.child not in self._given:
                        yield recorded, pose

    def _start_feed(self) -> _Feed:
        tree = TransformTree()
        for pose in self._fixed.values():
            tree.add_pose(pose, static=True)
        return _Feed(self._moving(), tree)

    def _add_given(self, frames: str, parent_from_child: np.ndarray) -> None:
        if len(names := [plain_frame(name) for name in frames.split(",")]) != 2 or "" in names:
            raise UsageError(f"--transform takes PARENT,CHILD=POSE, not {frames!r} as the frames")
        (parent, child), tree = names, self._survey.tree
        # A frame has one parent, so a child that has one already keeps it if that can be done.
        if tree.ancestors(parent) == [parent] and tree.ancestors(child)[-1] not in names:
            parent, child, parent_from_child = child, parent, inverse(parent_from_child)
        self._given.add(child)
        self._fixed[child] = StampedPose(0, parent, child, pose_from(parent_from_child))
        tree.add_pose(self._fixed[child], static=True)

    def _survey_until(self, is_known: Callable[[], object]) -> bool:
        """Reads the first seconds of tf, and then on until something is known."""
        feed = self._survey
        if not feed.firsts:
            feed.step()
            for stamp, recorded in list(feed.firsts.values()):
                feed.reach(stamp, recorded - stamp)
        while not is_known():
            if feed.has_ended:
                return False
            self._report.step("reading tf")
            for _ in range(100):
                feed.step()
        return True

    def knows(self, frame: str) -> bool:
        return frame in self._survey.tree.frames()

    def check_link(self, target: str, source: str, clock: Clock, cure: str = "") -> None:
        """Refuses frames that tf never joins, or joins only on another clock."""
        tree, self._lag = self._survey.tree, clock.lag
        self._survey_until(lambda: tree.ancestors(target)[-1] == tree.ancestors(source)[-1])
        try:
            moved = tree.moved(target, source)
        except NoLink as error:
            link = f"--transform {source},{target}=tx,ty,tz,qx,qy,qz,qw"
            raise NoLink(f"{error}; give {cure}{link}") from error
        for child in moved:
            self._topics.compare_clocks(clock, Clock(self._topic, *self._survey.firsts[child]))

    def mounting(self, target: str, source: str, stamp: int) -> np.ndarray:
        """target_from_source, for two frames on the robot. Raises NoPose."""
        return self._lookup(target, source, stamp, math.inf)

    def first_mounting(self, target: str, source: str) -> np.ndarray:
        """Some value that it has early in the bag."""
        return self._survey.tree.lookup(target, source, 0, math.inf)

    def places_around(self, frame: str) -> list[np.ndarray]:
        """Where the other frames of its tree are, in this one."""
        return [
            self.first_mounting(frame, other)[:3, 3]
            for other in self._survey.tree.frames()
            if other != frame and self.root(other) == self.root(frame)
        ]

    def _lookup(self, target: str, source: str, stamp: int, still_slack: float) -> np.ndarray:
        self._feed.reach(stamp, self._lag)
        still_slack = math.inf if self._feed.has_ended else still_slack
        try:
            return self._feed.tree.lookup(target, source, stamp, _OVERHANG, still_slack)
        except NoLink as error:  # which a later message makes
            raise NoPose(str(error)) from error

    def root(self, frame: str) -> str:
        return self._survey.tree.ancestors(frame)[-1]

    def _worlds(self, frame: str) -> list[str]:
        """The frames above it that it moves in, the highest first."""
        tree = self._survey.tree
        return [above for above in reversed(tree.ancestors(frame)) if tree.moved(above, frame)]

    def trajectory(self, topic: str, frame: str, preferred: Sequence[str]) -> Trajectory | None:
        """Of a topic's frame, if the bag has one. The world is the first of `preferred` that tf
        moves it in, or else the root."""
        options, clock = self._options, self._topics.clock(topic)
        self._lag = clock.lag
        if options.no_poses:
            return None
        if options.odometry:
            return self._from_odometry(frame, clock)
        if options.world_frame:
            world = plain_frame(options.world_frame)
        elif self._survey_until(lambda: self._worlds(frame)):
            worlds = self._worlds(frame)
            world = next((name for name in preferred if name in worlds), worlds[0])
            # Such a root is the robot, and what moves is a joint.
            robots = {pose_of(self._topics.first(name)).child for name in self._odometry_topics()}
            if robots and (world.startswith("base") or world in robots):
                return self._from_odometry(frame, clock)
        else:
            return self._from_odometry(frame, clock) if self._odometry_topics() else None
        self.check_link(world, frame, clock, "--odometry TOPIC, or ")
        return Trajectory(
            world, "tf", lambda stamp: self._lookup(world, frame, stamp, _AHEAD), self._moving
        )

    def _odometry_topics(self) -> list[str]:
        bag = self._topics.bag
        return bag.of_type(ODOMETRY_TYPES[0]) or [
            name
            for name in bag.of_type(*ODOMETRY_TYPES)
            if bag.topics[name].count > 1 and not any(word in name for word in _NOT_ODOMETRY)
        ]

    def _from_odometry(self, frame: str, clock: Clock) -> Trajectory:
        topics, options = self._topics, self._options
        among = topics.bag.of_type(*ODOMETRY_TYPES) if options.odometry else self._odometry_topics()
        topic = topics.choose(options.odometry, "--odometry (or --no-poses)", among, "pose topics")
        topics.compare_clocks(clock, topics.clock(topic), ", or --no-poses")
        first = topics.first(topic)
        world, child = frame_of(first) or "world", pose_of(first).child
        if options.odometry_frame or not child:
            assumed = "base_link" if self.knows("base_link") else frame
            child = plain_frame(options.odometry_frame or assumed)
            if not options.odometry_frame:
                self._report.warn(
                    f"{topic} does not say whose poses it has, so they are taken to be {child}'s; "
                    "see --odometry-frame"
                )
        if child != frame:
            self.check_link(frame, child, clock, f"--odometry-frame {frame}, --no-poses, or ")

        moving = f"{child} in {topic}"  # never the world's name

        def poses() -> Iterator[tuple[int, StampedPose]]:
            for recorded, message in topics.bag.messages(topic):
                pose = pose_of(message)
                stamp = topics.corrected(topic, pose.stamp, recorded)
                yield recorded, replace(pose, stamp=stamp, parent=world, child=moving)

        feed = _Feed(poses(), TransformTree())

        def at(stamp: int) -> np.ndarray:
            feed.reach(stamp, clock.lag)
            try:
                world_from_child = feed.tree.lookup(world, moving, stamp, _OVERHANG)
            except NoLink as error:
                raise NoPose(f"{topic} has no valid pose yet") from error
            return world_from_child @ self.mounting(child, frame, stamp)

        return Trajectory(world, topic, at, poses)

    def needed_trajectory(self, topic: str, frame: str, preferred: Sequence[str]) -> Trajectory:
        """For a task that joins scans. A robot with no poses is taken to stand still."""
        if trajectory := self.trajectory(topic, frame, preferred):
            self._report.note(f"poses in {trajectory.world}, from {trajectory.source}")
            return trajectory
        root = self.root(frame)
        if not self._options.no_poses:
            self._report.warn(
                f"neither tf nor odometry moves {frame}, so it is taken to stand still in {root}"
            )
        self.check_link(root, frame, self._topics.clock(topic))
        return Trajectory(root, "tf", lambda stamp: self.mounting(root, frame, stamp))
