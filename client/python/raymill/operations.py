"""The service's routes as methods. Each class is generic in what a call returns: a Result, or,
under `client.submit`, a Job. A method's `params` are the class that is named after its route's
operationId, which `make python-parameters` then writes."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from raymill.message import (
    Call,
    Input,
    Inputs,
    Parts,
    can_go_raw,
    elevation_parts,
    parts_of,
    segment,
    with_data_file,
)
from raymill.signatures import documented

if TYPE_CHECKING:
    from typing_extensions import Unpack

    import raymill.parameters as p

R = TypeVar("R")
PerCamera = Inputs | Mapping[str, Input] | None
PhotoSeries = Inputs | Mapping[str, Inputs]


class _Routes(Generic[R]):
    def __init__(self, call: Callable[[Call], R], path: str = "/v1"):
        self._call = call
        self._path = path

    def _ask(
        self,
        method: str,
        route: str,
        params: Mapping[str, Any],
        main: Parts = (),
        others: Parts = (),
        arrays: bool = False,
    ) -> R:
        params = dict(params)
        key = params.pop("idempotency_key", None)
        path, alone = self._path + route, not others and can_go_raw(main)
        creates = (method, route) == ("PUT", "") and not (main and main[0][0] == "export")
        return self._call(Call(method, path, params, [*main, *others], arrays, key, alone, creates))


@documented
class Resource(_Routes[R]):
    """A handle for something that the server stores under a name. Making a handle calls nothing.

    Volumes, scenes, heightmaps, rigs and drives all have these methods.
    """

    collection = ""

    def __init__(self, call: Callable[[Call], R], name: str):
        super().__init__(call, f"/v1/{self.collection}/{segment(name)}")
        self.name = name

    def __repr__(self) -> str:
        return f"<raymill.{type(self).__name__} {self.name}>"

    def describe(self, **params: "Unpack[p.DescribeScene]") -> R:
        """Returns the resource's settings and current state in the result's `summary`."""
        return self._ask("GET", "", params)

    def delete(self, **params: "Unpack[p.DeleteVolume]") -> R:
        """Deletes the resource and everything stored for it."""
        return self._ask("DELETE", "", params)

    def export(self, **params: "Unpack[p.ExportVolume]") -> R:
        """Returns the whole resource as one file. `save` the result, and give it to `restore`
        later.
        """
        return self._ask("GET", "/export", params)

    def restore(self, export: Input, **params: "Unpack[p.Restore]") -> R:
        """Creates the resource from a file that `export` wrote, on this server or another."""
        return self._ask("PUT", "", params, [("export", export)])


@documented
class Volume(Resource[R]):
    """A stored CT, to render X-rays of and to register."""

    collection = "volumes"

    def put(
        self, volume: Inputs, labels: Inputs | None = None, **params: "Unpack[p.PutVolume]"
    ) -> R:
        """Stores a CT file, a DICOM folder, or a [z, y, x] array with `spacing` and `origin`.

        `labels` is a segmentation of it.
        """
        main = parts_of(volume=with_data_file(volume))
        return self._ask("PUT", "", params, main, parts_of(labels=with_data_file(labels)))

    def describe(self, **params: "Unpack[p.DescribeVolume]") -> R:
        """Returns the volume's size, position and range of values in the result's `summary`."""
        return self._ask("GET", "", params)

    def drr(
        self,
        calibration: Inputs | None = None,
        mesh: Inputs | None = None,
        **params: "Unpack[p.RenderDrr]",
    ) -> R:
        """Renders X-rays from `views` or an `orbit`. Returns `image`, [views, height, width].

        `mesh` is an STL or PLY file, or a list of them. `meshes` gives each a material and a
        pose.
        """
        parts = parts_of(calibration=calibration, mesh=mesh)
        return self._ask("POST", "/drr", params, (), parts, arrays=True)

    def gradient(
        self, image: Inputs, calibration: Inputs | None = None, **params: "Unpack[p.DrrGradient]"
    ) -> R:
        """Takes the gradient of a loss with respect to the pixels that `drr` rendered.

        Returns its gradient with respect to each view's pose and intrinsics, as `pose` and `K`.
        """
        parts = parts_of(image=image, calibration=calibration)
        return self._ask("POST", "/gradient", params, (), parts, arrays=True)

    def backproject(
        self, image: Inputs, calibration: Inputs | None = None, **params: "Unpack[p.Backproject]"
    ) -> R:
        """Spreads one image for each view back along its rays. Returns `volume`, [z, y, x]."""
        parts = parts_of(image=image, calibration=calibration)
        return self._ask("POST", "/backproject", params, (), parts, arrays=True)

    def put_voxels(self, volume: Inputs, **params: "Unpack[p.PutVoxels]") -> R:
        """Replaces the voxel values, [z, y, x], of a volume that was stored with
        `durable=False`.
        """
        return self._ask("PUT", "/voxels", params, parts_of(volume=with_data_file(volume)))

    def register(
        self,
        images: Inputs,
        mask: Inputs | None = None,
        calibration: Inputs | None = None,
        **params: "Unpack[p.RegisterVolume]",
    ) -> R:
        """Finds the pose of the CT that matches X-ray images.

        The summary has the pose as `world_from_volume`, and a `verdict` on whether to trust it.
        DICOM images need no `views`. `outputs="overlay"` adds an array with the CT's edges over
        the images, and `format="png"` returns it as a picture to `save`.
        """
        parts = parts_of(image=images, mask=mask, calibration=calibration)
        return self._ask("POST", "/register", params, (), parts)

    def score(
        self,
        images: Inputs,
        mask: Inputs | None = None,
        calibration: Inputs | None = None,
        **params: "Unpack[p.ScorePoses]",
    ) -> R:
        """Rates how well each of `poses` matches the images. Returns `scores`."""
        parts = parts_of(image=images, mask=mask, calibration=calibration)
        return self._ask("POST", "/score", params, (), parts, arrays=True)


@documented
class Scene(Resource[R]):
    """A 3D model that grows as depth frames or lidar scans are fused into it."""

    collection = "scenes"

    def put(
        self,
        calibration: Inputs | None = None,
        depth: Input | None = None,
        **params: "Unpack[p.CreateScene]",
    ) -> R:
        """Creates an empty scene for a `camera`, or for the camera in a calibration file.

        `depth` is a frame to take the image size from. It is not fused.
        """
        return self._ask("PUT", "", params, (), parts_of(calibration=calibration, depth=depth))

    def add_frames(
        self,
        depth: PhotoSeries,
        color: PhotoSeries | None = None,
        mask: PhotoSeries | None = None,
        **params: "Unpack[p.AddFrames]",
    ) -> R:
        """Tracks and fuses one depth frame, or a list or stack of them.

        The summary's `frames` has the status and pose of each. With a `rig`, give the files in
        dicts, by camera name.
        """
        others = parts_of(color=color, mask=mask)
        if isinstance(depth, Mapping):
            return self._ask("POST", "/frames", params, (), [*parts_of(depth=depth), *others])
        return self._ask("POST", "/frames", params, parts_of(depth=depth), others)

    def add_scans(
        self, points: Inputs, color: PhotoSeries | None = None, **params: "Unpack[p.AddFrames]"
    ) -> R:
        """Fuses lidar scans at the poses `world_from_lidar`.

        `color` holds photos from the cameras of a `rig`, which colour the surface.
        """
        return self._ask("POST", "/frames", params, (), parts_of(points=points, color=color))

    def trajectory(self, **params: "Unpack[p.GetTrajectory]") -> R:
        """Returns the camera's poses in the summary, with any corrections by loop closure.

        With `format="tum"`, the result is a text file to `save`.
        """
        return self._ask("GET", "/trajectory", params)

    def replace_poses(self, **params: "Unpack[p.ReplacePoses]") -> R:
        """Gives past frames new poses, `world_from_camera`, and fuses the map again."""
        return self._ask("PUT", "/trajectory", params)

    def mesh(self, **params: "Unpack[p.GetMesh]") -> R:
        """Returns the surface as `vertices`, `triangles`, `normals` and `colors`.

        With `format="ply"` or `format="glb"`, the result is a file to `save`.
        """
        return self._ask("GET", "/mesh", params, arrays=True)

    def render(self, calibration: Inputs | None = None, **params: "Unpack[p.RenderScene]") -> R:
        """Renders the model from any pose. The default is the last frame's."""
        return self._ask(
            "POST", "/render", params, (), parts_of(calibration=calibration), arrays=True
        )

    def query(self, points: Input, **params: "Unpack[p.QueryScene]") -> R:
        """Returns the signed `distance` to the surface, its `gradient` and its `weight` at
        points.

        `points` is an [n, 3] array, or a cloud or mesh file.
        """
        return self._ask("POST", "/query", params, parts_of(points=points), arrays=True)

    def esdf(self, **params: "Unpack[p.SceneEsdf]") -> R:
        """Returns the Euclidean signed distance field over the box `bounds`."""
        return self._ask("POST", "/esdf", params, arrays=True)

    def costmap(self, **params: "Unpack[p.SceneCostmap]") -> R:
        """Returns a 2D map for a planner: `occupancy`, `clearance` and `cost`.

        It covers the heights from `min_height` to `max_height`, measured along `up`.
        """
        return self._ask("POST", "/costmap", params, arrays=True)


@documented
class Heightmap(Resource[R]):
    """A grid that merges elevation models or point clouds into one surface."""

    collection = "heightmaps"

    def put(
        self,
        like: Inputs | None = None,
        *,
        sidecar: Inputs | None = None,
        crs_file: Input | None = None,
        **params: "Unpack[p.CreateHeightmap]",
    ) -> R:
        """Creates an empty map. Its grid covers the files in `like`, or comes from the keywords."""
        others = parts_of(sidecar=sidecar, crs_file=crs_file)
        return self._ask("PUT", "", params, elevation_parts("template", like), others)

    def add(
        self,
        id: str,
        height: Input,
        variance: Input | None = None,
        x: Input | None = None,
        y: Input | None = None,
        *,
        sidecar: Inputs | None = None,
        **params: "Unpack[p.AddObservation]",
    ) -> R:
        """Adds the observation `id`: an elevation model, a point cloud or an array on the map's
        grid.

        Given a path, it also sends the .aux.xml, .msk, .prj and world file beside it. Given
        bytes, pass those as `sidecar`.
        """
        main = elevation_parts("height", height)
        others = [
            *parts_of(sidecar=sidecar),
            *elevation_parts("variance", variance),
            *parts_of(x=x, y=y),
        ]
        return self._ask("PUT", f"/observations/{segment(id)}", params, main, others)

    def subtract(self, id: str, **params: "Unpack[p.SubtractObservation]") -> R:
        """Removes an observation from the map, for good."""
        return self._ask("DELETE", f"/observations/{segment(id)}", params)

    def observations(self, **params: "Unpack[p.ListObservations]") -> R:
        """Lists the map's observations in the summary, a page at a time."""
        return self._ask("GET", "/observations", params)

    def move(self, **params: "Unpack[p.MoveHeightmap]") -> R:
        """Moves the map's `origin` by whole cells, so that it can follow a robot."""
        return self._ask("PATCH", "", params)

    def estimate(self, **params: "Unpack[p.EstimateHeightmap]") -> R:
        """Returns the merged surface: `height`, `variance`, `confidence` and `count`.

        With `format="tiff"`, the result is a GeoTIFF to `save`.
        """
        return self._ask("GET", "/estimate", params, arrays=True)

    def change(
        self,
        later: Input | None = None,
        before: str | Sequence[str] | None = None,
        after: str | Sequence[str] | None = None,
        **params: "Unpack[p.MeasureChangeToFile]",
    ) -> R:
        """Measures how the surface changed. Returns `change` and `significant`.

        It compares the observations `before` with those `after`, or the map with a `later`
        surface, such as a GeoTIFF. The summary has the cut and fill volumes.
        """
        given: dict[str, Any] = dict(params)
        for key, ids in (("before", before), ("after", after)):
            given[key] = ids if ids is None or isinstance(ids, str) else ",".join(ids)
        method = "GET" if later is None else "POST"
        return self._ask(method, "/change", given, parts_of(height=later), arrays=True)

    def tile(self, layer: str, z: int, x: int, y: int, **params: "Unpack[p.GetTile]") -> R:
        """Returns a web map tile as a PNG to `save`.

        `layer` is "hillshade", "terrarium" or "terrain-rgb".
        """
        return self._ask("GET", f"/tiles/{segment(layer)}/{z:d}/{x:d}/{y:d}.png", params)

    def occupancy(self, prior: Input | None = None, **params: "Unpack[p.ReadOccupancy]") -> R:
        """Returns `log_odds` and `message` for each voxel above the map's cells."""
        method = "GET" if prior is None else "POST"
        return self._ask(method, "/occupancy", params, parts_of(prior=prior), arrays=True)


@documented
class Rig(Resource[R]):
    """Cameras with their calibration to a lidar, stored so that each scan need not bring them."""

    collection = "rigs"

    def put(
        self,
        calibration: PerCamera = None,
        photo: PerCamera = None,
        **params: "Unpack[p.CreateRig]",
    ) -> R:
        """Stores the cameras of calibration files, or those given as `camera` or `cameras`."""
        return self._ask("PUT", "", params, (), parts_of(calibration=calibration, photo=photo))

    def project(
        self,
        points: Inputs,
        photo: PerCamera = None,
        paint: PerCamera = None,
        **params: "Unpack[p.ProjectRig]",
    ) -> R:
        """Projects a scan into the rig's cameras, as `Client.project` does."""
        main, others = parts_of(points=points), parts_of(photo=photo, paint=paint)
        return self._ask("POST", "/project", params, main, others, arrays=True)

    def calibrate(
        self, points: Inputs, photo: PhotoSeries, **params: "Unpack[p.CalibrateRig]"
    ) -> R:
        """Calibrates as `Client.calibrate` does, starting from the rig's extrinsic.

        The stored rig does not change.
        """
        return self._ask("POST", "/calibrate", params, (), parts_of(points=points, photo=photo))


@documented
class Drive(Resource[R]):
    """A sequence of lidar sweeps with their poses, and the photos taken along the way."""

    collection = "drives"

    def put(self, **params: "Unpack[p.CreateDrive]") -> R:
        """Creates an empty drive. With `spin`, points that carry no time get one from their
        azimuth.
        """
        return self._ask("PUT", "", params)

    def add_sweeps(self, points: Inputs, **params: "Unpack[p.AddSweeps]") -> R:
        """Adds one sweep or a list of them, with `world_from_lidar` and `timestamps`."""
        return self._ask("POST", "/sweeps", params, parts_of(points=points))

    def add_photos(
        self, photo: Inputs, camera: str | None = None, **params: "Unpack[p.AddPhotos]"
    ) -> R:
        """Adds one photo or a list of them, all from one camera, with `timestamps`."""
        part = "photo" if camera is None else f"photo.{camera}"
        return self._ask("POST", "/photos", params, (), parts_of(**{part: photo}))

    def sweeps(self, **params: "Unpack[p.ListSweeps]") -> R:
        """Lists the stored sweeps in the summary."""
        return self._ask("GET", "/sweeps", params)

    def photos(self, **params: "Unpack[p.ListPhotos]") -> R:
        """Lists the stored photos in the summary."""
        return self._ask("GET", "/photos", params)

    def depth(
        self,
        calibration: PerCamera = None,
        photo: PerCamera = None,
        **params: "Unpack[p.RenderDriveDepth]",
    ) -> R:
        """Renders depth images from several sweeps each. Returns `depth`, [frames, height,
        width].

        Choose the frames by `sweeps` or `timestamps`, and the cameras by `rig` or a calibration.
        `photo` only gives the image size, if the calibration lacks it.
        """
        parts = parts_of(calibration=calibration, photo=photo)
        return self._ask("POST", "/depth", params, (), parts, arrays=True)

    def map(
        self, calibration: PerCamera = None, photo: PerCamera = None, **params: "Unpack[p.MapDrive]"
    ) -> R:
        """Joins the sweeps into one cloud: `vertices`, `colors` and `fields/NAME`.

        With a `format` of "ply", "pcd" or "las", the result is a file to `save`.
        """
        parts = parts_of(calibration=calibration, photo=photo)
        return self._ask("POST", "/map", params, (), parts, arrays=True)

    def calibrate(
        self,
        calibration: PerCamera = None,
        photo: PerCamera = None,
        **params: "Unpack[p.CalibrateDrive]",
    ) -> R:
        """Calibrates as `Client.calibrate` does, from the drive's own sweeps and photos.

        The starting point is a `rig` or a calibration. `photo` only gives the image size, if the
        calibration lacks it.
        """
        parts = parts_of(calibration=calibration, photo=photo)
        return self._ask("POST", "/calibrate", params, (), parts)


@documented
class Operations(_Routes[R]):
    def volume(self, name: str) -> Volume[R]:
        """Returns a handle for the volume of this name."""
        return Volume(self._call, name)

    def scene(self, name: str) -> Scene[R]:
        """Returns a handle for the scene of this name."""
        return Scene(self._call, name)

    def heightmap(self, name: str) -> Heightmap[R]:
        """Returns a handle for the heightmap of this name."""
        return Heightmap(self._call, name)

    def rig(self, name: str) -> Rig[R]:
        """Returns a handle for the rig of this name."""
        return Rig(self._call, name)

    def drive(self, name: str) -> Drive[R]:
        """Returns a handle for the drive of this name."""
        return Drive(self._call, name)

    def project(
        self,
        points: Inputs,
        calibration: PerCamera = None,
        photo: PerCamera = None,
        paint: PerCamera = None,
        **params: "Unpack[p.ProjectLidar]",
    ) -> R:
        """Projects a point cloud into a camera's image. `outputs` chooses the arrays.

        With several `cameras`, give the files in dicts, by camera name.
        """
        main = parts_of(points=points)
        others = parts_of(calibration=calibration, photo=photo, paint=paint)
        return self._ask("POST", "/lidar/project", params, main, others, arrays=True)

    def calibrate(
        self,
        points: Inputs,
        photo: PhotoSeries,
        calibration: PerCamera = None,
        **params: "Unpack[p.CalibrateLidar]",
    ) -> R:
        """Refines a camera's `camera_from_lidar` from sweeps and one photo for each.

        The summary has the pose and a `verdict`. `format="calibration"` returns a calibration
        file to `save`, and `format="png"` the overlays. Where there are several cameras,
        `photo={"front": [...]}` chooses one.
        """
        parts = parts_of(points=points, photo=photo, calibration=calibration)
        return self._ask("POST", "/lidar/calibrate", params, (), parts)

    def range_image(self, points: Inputs, **params: "Unpack[p.LidarRange]") -> R:
        """Unrolls a scan into a range image, by azimuth and elevation."""
        return self._ask("POST", "/lidar/range", params, parts_of(points=points), arrays=True)

    def birdseye(self, points: Inputs, **params: "Unpack[p.LidarBirdseye]") -> R:
        """Bins a scan into a grid seen from above."""
        return self._ask("POST", "/lidar/birdseye", params, parts_of(points=points), arrays=True)

    def filter_depth(
        self, depth: Input, calibration: Inputs | None = None, **params: "Unpack[p.FilterDepth]"
    ) -> R:
        """Smooths a depth frame. Returns `depth`, `vertex` and `normal` for each pyramid level."""
        main, others = parts_of(depth=depth), parts_of(calibration=calibration)
        return self._ask("POST", "/depth/filter", params, main, others, arrays=True)

    def align_depth(
        self,
        source: Input,
        target: Input,
        calibration: Inputs | None = None,
        **params: "Unpack[p.AlignDepth]",
    ) -> R:
        """Finds the motion between two depth frames. Returns `target_from_source`."""
        parts = parts_of(source=source, target=target, calibration=calibration)
        return self._ask("POST", "/depth/align", params, (), parts, arrays=True)

    def request(
        self,
        method: str,
        path: str,
        params: Mapping[str, Any] | None = None,
        *,
        body: Input | None = None,
        parts: Mapping[str, Inputs] | None = None,
        arrays: bool = False,
        idempotency_key: str | None = None,
    ) -> R:
        """Calls any route, with a `body` or with named `parts`.

        Set `arrays` if the route answers with arrays, so that they may travel packed.
        """
        if body is not None and parts:
            raise ValueError("give either body or parts")
        inputs = parts_of(**(parts or {})) if body is None else [("", body)]
        return self._call(Call(method.upper(), path, params or {}, inputs, arrays, idempotency_key))
