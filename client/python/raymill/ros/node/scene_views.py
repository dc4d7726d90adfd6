"""What is published of a scene: its mesh and its cost map."""

from typing import Any

from raymill.ros.node import outgoing
from raymill.ros.node.context import Context
from raymill.ros.node.fusion import Fusion
from raymill.ros.node.markers import Markers
from raymill.ros.node.workers import View

_GRID = "nav_msgs/OccupancyGrid"
_COSTMAP = {"up": "z", "min_height": 0.15, "max_height": 1.0}


class Mesh(View):
    name = "mesh"

    def __init__(self, context: Context, fusion: Fusion):
        self._output = context.ports.output("~/mesh", "visualization_msgs/MarkerArray", "patches")
        super().__init__(context, fusion.stored, [self._output], context.settings.mesh_period)
        self._scene, self._markers, self._version = fusion.scene, Markers(), 0

    def show(self, stamp: int, is_anew: bool) -> None:
        settings = self.context.settings
        params: dict[str, Any] = settings.group("mesh") | {"since": 0 if is_anew else self._version}
        mesh = self._scene.mesh(**params)
        is_whole = is_anew or mesh.summary["whole"]
        if patch := self._markers.patch(mesh, is_whole, stamp, settings.map_frame):
            self._output.publish(patch)
        self._version = mesh.summary["version"]


class Costmap(View):
    name = "costmap"

    def __init__(self, context: Context, fusion: Fusion):
        self._grids = {
            "cost": context.ports.output("~/costmap", _GRID, "latched"),
            "occupancy": context.ports.output("~/occupancy", _GRID, "latched"),
        }
        period = context.settings.costmap_period
        super().__init__(context, fusion.stored, list(self._grids.values()), period)
        self._scene = fusion.scene

    def show(self, stamp: int, is_anew: bool) -> None:
        settings = self.context.settings
        params: dict[str, Any] = _COSTMAP | settings.group("costmap") | {"outputs": [*self._grids]}
        costmap = self._scene.costmap(**params)
        header = outgoing.header(stamp, settings.map_frame)
        for name, output in self._grids.items():
            output.publish(outgoing.occupancy_grid(header, costmap, name))
