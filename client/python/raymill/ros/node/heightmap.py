"""Lidar scans into a heightmap that follows the robot."""

import uuid
from typing import Any

import numpy as np

from raymill import errors
from raymill.ros.headers import frame_of, stamp_of
from raymill.ros.messages import Cloud, cloud_of
from raymill.ros.node import outgoing
from raymill.ros.node.context import CLOUD, Context
from raymill.ros.node.stored import Stored
from raymill.ros.node.workers import Job, View
from raymill.ros.pairing import Match
from raymill.ros.sweeps import OWN_BODY, still_points

_GRID = {"mode": "robot", "width": 400, "height": 400, "cell_size": 0.1, "dz": 0.05}
_LAYERS = 20_000  # round the first scan's height; empty ones cost next to nothing
_STRAY = 1 / 8  # of its side: how far the lidar gets from the map's middle before the map moves


class Heightmapping(Job):
    name, topic = "heightmap", "points"

    def __init__(self, context: Context):
        super().__init__(context)
        name = context.settings.heightmap_name
        self.map = context.client.heightmap(name or context.identity)
        self.stored = Stored(self.map, bool(name), context.log)
        self.inbox = context.inbox(self.topic, (), self._can_place)
        self._bounds = np.zeros((2, 2))  # the least x and y, then the greatest

    def close(self) -> None:
        self.stored.close()

    def _can_place(self, scan: Any) -> bool:
        world = self.context.settings.smooth_frame
        return self.context.frames.is_settled(world, frame_of(scan), stamp_of(scan))

    def _open(self, height: float) -> None:
        given = self.context.settings.group("heightmap")
        reach = _LAYERS / 2 * given.get("dz", _GRID["dz"])
        heights = {"z_min": round(height) - reach, "z_max": round(height) + reach}
        params: dict[str, Any] = _GRID | heights | given | {"replace": True}
        self._bounds = np.reshape(
            self.stored.open(lambda: self.map.put(**params))["bounds"], (2, 2)
        )

    def _follow(self, place: np.ndarray) -> None:
        """A map that was given an origin stays there."""
        size = self._bounds[1] - self._bounds[0]
        is_astray = (abs(place - self._bounds.mean(axis=0)) > _STRAY * size).any()
        if is_astray and "origin" not in self.context.settings.group("heightmap"):
            moved = self.map.move(origin=place + size * (-0.5, 0.5), snap=True)
            self._bounds = np.reshape(moved.summary["bounds"], (2, 2))

    def _add(self, cloud: Cloud, world_from_lidar: np.ndarray) -> None:
        if not self.stored.is_open:
            self._open(world_from_lidar[2, 3])
        self._follow(world_from_lidar[:2, 3])
        settings = self.context.settings
        points = still_points(cloud, self.context.twist(cloud, settings.smooth_frame))
        params: dict[str, Any] = {"min_range": OWN_BODY} | settings.group("scan")
        # The id is no stamp, since a bag that plays in a loop repeats those.
        self.map.add(uuid.uuid4().hex, points, world_from_sensor=world_from_lidar, **params)
        self.stored.note_change(cloud.stamp)

    def process(self, match: Match) -> bool:
        context, cloud = self.context, cloud_of(match.item)
        pose = context.lookup(context.settings.smooth_frame, cloud.frame, cloud.stamp, "odom_frame")
        try:
            self._add(cloud, pose)
        except errors.NotFound:
            self.stored.note_loss()
            self._add(cloud, pose)
        return True


class Heights(View):
    name = "heightmap cloud"

    def __init__(self, context: Context, job: Heightmapping):
        self._output = context.ports.output("~/heightmap", CLOUD, "latched")
        super().__init__(context, job.stored, [self._output], context.settings.heightmap_period)
        self._map = job.map

    def show(self, stamp: int, is_anew: bool) -> None:
        settings = self.context.settings
        params = settings.group("estimate")
        others = params.get("outputs", "traversability")
        others = others.split(",") if isinstance(others, str) else others
        params["outputs"] = list(dict.fromkeys(["height", *others]))
        header = outgoing.header(stamp, settings.smooth_frame)
        self._output.publish(outgoing.heightmap_cloud(header, self._map.estimate(**params)))
