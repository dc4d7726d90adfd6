"""Scans as a drive on the server, for depth from several of them and for the map."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import raymill
from raymill.ros.errors import BadMessage
from raymill.ros.messages import photo_of
from raymill.ros.poses import inverse
from raymill.ros.tasks.cameras import Cameras
from raymill.ros.tasks.image_folder import Pictures
from raymill.ros.tasks.pipeline import batches, in_order
from raymill.ros.tasks.scans import Scan, Scans, View
from raymill.ros.tasks.session import Session, save

_BATCH = 8
# A drive that is not kept starts afresh after so many sweeps, so that it takes bounded space.
_MOST_SWEEPS = 256


def _world_from_camera(scan: Scan, view: View) -> Any:
    return scan.pose @ inverse(view.camera_from_scan)


class _Drive:
    def __init__(self, session: Session):
        self._session = session
        self.stored = session.client.drive(session.resource_name())
        self.sweeps = 0
        self.cameras: dict[str, Any] = {}  # each with its first extrinsic
        self._photo_stamps: dict[str, int] = {}
        session.create(self.stored)

    def empty(self) -> None:
        self.stored.delete()
        self.stored.put(**self._session.options.creation)
        self.sweeps, self._photo_stamps = 0, {}

    def add_sweeps(self, scans: Sequence[Scan]) -> None:
        for batch in batches(scans, _BATCH, lambda scan: scan.cloud.is_timed):
            params: dict[str, Any] = {
                "timestamps": [scan.seconds for scan in batch],
                "world_from_lidar": [scan.pose for scan in batch],
                **batch[0].cloud.time_params,
            }
            self.stored.add_sweeps([s.cloud.points for s in batch], index=self.sweeps, **params)
            self.sweeps += len(batch)

    def camera(self, view: View) -> dict[str, Any]:
        own = {**view.camera.params, "camera_from_lidar": view.mounting}
        return self.cameras.setdefault(view.camera.name, own)

    def add_photos(self, name: str, seen: list[tuple[Scan, View]]) -> None:
        for scan, view in seen:
            if view.image is not None and view.stamp != self._photo_stamps.get(name):
                self._photo_stamps[name] = view.stamp
                # The pose makes up for a camera that has moved on its mounting since the first.
                pose = _world_from_camera(scan, view) @ self.camera(view)["camera_from_lidar"]
                params: dict[str, Any] = {
                    "timestamps": [scan.seconds + view.delay],
                    "world_from_lidar": [pose],
                }
                try:
                    self.stored.add_photos(photo_of(view.image), name, **params)
                except (BadMessage, raymill.InvalidRequest) as error:
                    self._session.report.warn(
                        f"a photo of {view.camera.topic} is left out: {error}"
                    )


def _by_camera(scans: Sequence[Scan]) -> dict[str, list[tuple[Scan, View]]]:
    seen: dict[str, list[tuple[Scan, View]]] = {}
    for scan in scans:
        for view in scan.views:
            seen.setdefault(view.camera.name, []).append((scan, view))
    return seen


def depth_images(
    session: Session, scans: Iterator[Scan], outputs: list[str], before: int, after: int
) -> Iterator[list[Pictures]]:
    """A scan's images are made as soon as its later neighbours are stored."""
    drive, is_kept = _Drive(session), bool(session.options.name)
    # A sweep's motion comes from its neighbours, so one more is needed at each end.
    recent, waiting = deque[Scan](maxlen=before + after + 2), list[Scan]()

    def render(ready: list[Scan]) -> list[list[Pictures]]:
        made: dict[int, list[Pictures]] = {scan.number: [] for scan in ready}
        for name, seen in _by_camera(ready).items():
            if is_kept or "overlay" in outputs:
                drive.add_photos(name, seen)
            params: dict[str, Any] = {
                "cameras": {name: drive.camera(seen[0][1])},
                "timestamps": [scan.seconds + view.delay for scan, view in seen],
                "world_from_camera": [_world_from_camera(scan, view) for scan, view in seen],
                "before": before,
                "after": after,
                "outputs": outputs,
            }
            arrays = drive.stored.depth(**{**params, **session.options.params})
            for index, (scan, view) in enumerate(seen):
                own = {output: arrays[f"{name}/{output}"][index] for output in outputs}
                made[scan.number].append(Pictures(scan, view, own))
        return list(made.values())

    def advance(batch: list[Scan]) -> list[list[Pictures]]:
        if drive.sweeps >= _MOST_SWEEPS + len(recent) and not is_kept:
            drive.empty()
            drive.add_sweeps(recent)
        drive.add_sweeps(batch)
        recent.extend(batch)
        waiting.extend(batch)
        ready = waiting[: max(len(waiting) - after - 1, 0)]
        del waiting[: len(ready)]
        return render(ready)

    for made in in_order(advance, batches(scans, _BATCH)):
        yield from made
    for batch in batches(waiting, _BATCH):
        yield from render(batch)


def save_map(session: Session, format: str) -> None:
    options, scans, finder = session.options, Scans(session), Cameras(session)
    topics = [topic for topic in finder.photo_topics() if options.camera or finder.is_known(topic)]
    cameras = finder.on_lidar(topics, scans.topic)
    session.report.note(f"{scans.topic}, coloured from {', '.join(topics) or 'no camera'}")
    scans.trajectory = session.frames.needed_trajectory(scans.topic, scans.frame, ["map", "odom"])
    drive = _Drive(session)

    def store(batch: list[Scan]) -> None:
        drive.add_sweeps(batch)
        for name, seen in _by_camera(batch).items():
            drive.add_photos(name, seen)

    for _ in in_order(store, batches(scans.read(cameras, "storing", options.frames), _BATCH)):
        pass
    count = scans.conclude()
    session.report.step("joining the scans")
    result = drive.stored.map(
        **{"format": format, "cameras": drive.cameras or None, **options.params}
    )
    save(options.output, result.content)
    session.finish(result.summary, f"wrote {options.output}, from {count} scans")
