"""All of a node's workers: starting them, reporting on them, and stopping them."""

import threading
import time

from raymill import errors
from raymill.ros.node import outgoing
from raymill.ros.node.context import Context
from raymill.ros.node.fusion import DepthFusion, LidarFusion
from raymill.ros.node.heightmap import Heightmapping, Heights
from raymill.ros.node.ports import Fields
from raymill.ros.node.projection import Projection
from raymill.ros.node.scene_views import Costmap, Mesh
from raymill.ros.node.workers import Job, Worker

_OK, _WARN, _ERROR = b"\0", b"\1", b"\2"  # a DiagnosticStatus's level
_SILENT_SECONDS = 5
_STOP_SECONDS = 2


def workers_for(context: Context) -> list[Worker]:
    settings, workers = context.settings, list[Worker]()
    if "project" in settings.jobs:
        workers.append(Projection(context))
    if "fuse" in settings.jobs:
        fusion = (DepthFusion if settings.fuse_from == "depth" else LidarFusion)(context)
        workers += fusion, Mesh(context, fusion), Costmap(context, fusion)
    if "heightmap" in settings.jobs:
        mapping = Heightmapping(context)
        workers += mapping, Heights(context, mapping)
    return workers


def _status(worker: Worker, node: str) -> Fields:
    counts = {"done": worker.done, "failed": worker.failed}
    level, message = (_ERROR, worker.problem) if worker.problem else (_OK, "working")
    if isinstance(worker, Job):
        counts |= {"received": worker.inbox.received, "dropped": worker.inbox.dropped}
        if not worker.problem and (worker.doubt or not worker.inbox.received):
            level, message = _WARN, worker.doubt or "no message has come"
    values = [{"key": key, "value": str(count)} for key, count in counts.items()]
    return {"level": level, "name": f"{node}: {worker.name}", "message": message, "values": values}


class Crew:
    def __init__(self, context: Context, node: str):
        self._context, self._node = context, node
        self.workers = workers_for(context)
        self._diagnostics = context.ports.output("/diagnostics", "diagnostic_msgs/DiagnosticArray")
        self._stop = threading.Event()
        # A thread that waits for a silent server must not keep the process alive.
        self._threads = [
            threading.Thread(target=each.run, args=[self._stop], name=each.name, daemon=True)
            for each in self.workers
        ]
        self._started = time.monotonic()
        self._advised: set[str] = set()

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def report(self, stamp: int) -> None:
        """Call it about once a second."""
        context = self._context
        context.seek_latched_infos()
        statuses = [_status(worker, self._node) for worker in self.workers]
        self._diagnostics.publish({"header": outgoing.header(stamp, ""), "status": statuses})
        if time.monotonic() - self._started < _SILENT_SECONDS:
            return
        for job in self.workers:
            if isinstance(job, Job) and not job.inbox.received:
                topic = context.ports.resolve(job.topic)
                line = f"no message has come on {topic}; {context.advice(job.topic)}"
                if line not in self._advised:
                    self._advised.add(line)
                    context.log.warning(line)

    def _close(self, worker: Worker) -> None:
        try:
            worker.close()
        except errors.Error as error:
            self._context.log.warning(f"{worker.name}: its map stays on the server: {error}")

    def stop(self) -> bool:
        """False if a thread still waits for the server."""
        self._stop.set()
        closers = [
            threading.Thread(target=self._close, args=[each], daemon=True) for each in self.workers
        ]
        _join(self._threads)
        for thread in closers:
            thread.start()
        _join(closers)
        return not any(thread.is_alive() for thread in self._threads + closers)


def _join(threads: list[threading.Thread]) -> None:
    deadline = time.monotonic() + _STOP_SECONDS
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))
