"""The ROS node's jobs without ROS: topics are lists, and a test runs each worker's steps itself."""

from collections import defaultdict
from types import SimpleNamespace

from raymill.ros.node import settings
from raymill.ros.node.context import Context
from raymill.ros.node.crew import workers_for
from raymill.ros.node.log import Log


def as_message(fields):
    if isinstance(fields, dict):
        return SimpleNamespace(**{name: as_message(value) for name, value in fields.items()})
    return [as_message(each) for each in fields] if isinstance(fields, list) else fields


class Topic(list):
    """What was published on it."""

    subscribers, newcomer = 1, False

    def is_wanted(self):
        return self.subscribers > 0

    def has_newcomer(self):
        came, self.newcomer = self.newcomer, False
        return came

    def publish(self, message, like=None):
        self.append(as_message(message))


class Bench:
    """It is the jobs' `Ports`. In a parameter's name, two underscores stand for a dot."""

    def __init__(self, client, name, **parameters):
        self.topics, self.takers, self.lines = defaultdict(Topic), {}, []
        given = {key.replace("__", "."): value for key, value in parameters.items()}
        quick = dict.fromkeys(["max_wait", "mesh_period", "costmap_period", "heightmap_period"], 0)
        chosen = settings.read(quick | given, self.lines.append)
        log = Log(lambda _, line: self.lines.append(line))
        self.workers = {w.name: w for w in workers_for(Context(chosen, self, log, client, name))}

    def resolve(self, topic):
        return "/" + topic

    def subscribe(self, topic, kind, take, latched=False):
        self.takers[topic] = take

    def output(self, topic, kind, delivery="stream"):
        return self.topics[topic]

    def published(self, kind):
        return []

    def send(self, topic, fields):
        self.takers[topic](as_message(fields))

    def step(self, worker):
        """Gives the problem that it met, if any."""
        self.workers[worker].step()
        return self.workers[worker].problem

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self.workers.values():
            worker.close()
