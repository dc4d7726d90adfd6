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
    """What every kind has. These routes take the same parameters as a volume's."""

    collection = ""

    def __init__(self, call: Callable[[Call], R], name: str):
        super().__init__(call, f"/v1/{self.collection}/{segment(name)}")
        self.name = name

    def __repr__(self) -> str:
        return f"<raymill.{type(self).__name__} {self.name}>"

    def describe(self, **params: "Unpack[p.DescribeVolume]") -> R:
        return self._ask("GET", "", params)

    def delete(self, **params: "Unpack[p.DeleteVolume]") -> R:
        return self._ask("DELETE", "", params)

    def export(self, **params: "Unpack[p.ExportVolume]") -> R:
        """One file, to `save`, that `restore` takes back."""
        return self._ask("GET", "/export", params)

    def restore(self, export: Input, **params: "Unpack[p.Restore]") -> R:
        return self._ask("PUT", "", params, [("export", export)])


@documented
class Volume(Resource[R]):
    collection = "volumes"

    def put(
        self, volume: Inputs, labels: Inputs | None = None, **params: "Unpack[p.PutVolume]"
    ) -> R:
        """A CT file, a DICOM folder, or a [z, y, x] array with `spacing` and `origin`."""
        main = parts_of(volume=with_data_file(volume))
        return self._ask("PUT", "", params, main, parts_of(labels=with_data_file(labels)))

    def drr(
        self,
        calibration: Inputs | None = None,
        mesh: Inputs | None = None,
        **params: "Unpack[p.RenderDrr]",
    ) -> R:
        """X-ray images of `width` and `height` for `views` or an `orbit`: `image`.

        `mesh` is an STL or PLY file, or a list of them, which `meshes` fills and places."""
        parts = parts_of(calibration=calibration, mesh=mesh)
        return self._ask("POST", "/drr", params, (), parts, arrays=True)

    def gradient(
        self, image: Inputs, calibration: Inputs | None = None, **params: "Unpack[p.DrrGradient]"
    ) -> R:
        """From a loss's gradient by the pixels of `drr`, its gradient by each view: `pose`, `K`."""
        parts = parts_of(image=image, calibration=calibration)
        return self._ask("POST", "/gradient", params, (), parts, arrays=True)

    def backproject(
        self, image: Inputs, calibration: Inputs | None = None, **params: "Unpack[p.Backproject]"
    ) -> R:
        """Spreads an image for each view back along its rays: `volume`, [z, y, x]."""
        parts = parts_of(image=image, calibration=calibration)
        return self._ask("POST", "/backproject", params, (), parts, arrays=True)

    def put_voxels(self, volume: Inputs, **params: "Unpack[p.PutVoxels]") -> R:
        """New values, [z, y, x], for a volume that was put with `durable=False`."""
        return self._ask("PUT", "/voxels", params, parts_of(volume=with_data_file(volume)))

    def register(
        self,
        images: Inputs,
        mask: Inputs | None = None,
        calibration: Inputs | None = None,
        **params: "Unpack[p.RegisterVolume]",
    ) -> R:
        """The motion that explains X-rays: the summary's `world_from_volume`, with its `verdict`.

        DICOM files need no `views`. `outputs="overlay"` adds that array, and `format="png"` gives
        it as a picture to `save`."""
        parts = parts_of(image=images, mask=mask, calibration=calibration)
        return self._ask("POST", "/register", params, (), parts)

    def score(
        self,
        images: Inputs,
        mask: Inputs | None = None,
        calibration: Inputs | None = None,
        **params: "Unpack[p.ScorePoses]",
    ) -> R:
        """How well each of `poses` explains the images: `scores`."""
        parts = parts_of(image=images, mask=mask, calibration=calibration)
        return self._ask("POST", "/score", params, (), parts, arrays=True)


@documented
class Scene(Resource[R]):
    collection = "scenes"

    def put(
        self,
        calibration: Inputs | None = None,
        depth: Input | None = None,
        **params: "Unpack[p.CreateScene]",
    ) -> R:
        """An empty scene for a `camera` or its calibration file. A frame can give its size."""
        return self._ask("PUT", "", params, (), parts_of(calibration=calibration, depth=depth))

    def add_frames(
        self,
        depth: PhotoSeries,
        color: PhotoSeries | None = None,
        mask: PhotoSeries | None = None,
        **params: "Unpack[p.AddFrames]",
    ) -> R:
        """Tracks and fuses one frame, a list or a stack. The summary's `frames` has the poses.
        With a `rig`, files go in dicts by camera name."""
        others = parts_of(color=color, mask=mask)
        if isinstance(depth, Mapping):
            return self._ask("POST", "/frames", params, (), [*parts_of(depth=depth), *others])
        return self._ask("POST", "/frames", params, parts_of(depth=depth), others)

    def add_scans(
        self, points: Inputs, color: PhotoSeries | None = None, **params: "Unpack[p.AddFrames]"
    ) -> R:
        """Fuses lidar scans at `world_from_lidar`, coloured from the cameras of a `rig`."""
        return self._ask("POST", "/frames", params, (), parts_of(points=points, color=color))

    def trajectory(self, **params: "Unpack[p.GetTrajectory]") -> R:
        return self._ask("GET", "/trajectory", params)

    def replace_poses(self, **params: "Unpack[p.ReplacePoses]") -> R:
        """Gives past frames a new `world_from_camera`, and fuses the map again."""
        return self._ask("PUT", "/trajectory", params)

    def mesh(self, **params: "Unpack[p.GetMesh]") -> R:
        """`vertices`, `triangles`, `normals` and `colors`, or `format="ply"` or `"glb"`."""
        return self._ask("GET", "/mesh", params, arrays=True)

    def render(self, calibration: Inputs | None = None, **params: "Unpack[p.RenderScene]") -> R:
        """The model from any pose, by default the last."""
        return self._ask(
            "POST", "/render", params, (), parts_of(calibration=calibration), arrays=True
        )

    def query(self, points: Input, **params: "Unpack[p.QueryScene]") -> R:
        """`distance`, `gradient` and `weight` at [n, 3] points, or at a cloud's or a mesh's."""
        return self._ask("POST", "/query", params, parts_of(points=points), arrays=True)

    def esdf(self, **params: "Unpack[p.SceneEsdf]") -> R:
        """The Euclidean signed distance field over `bounds`."""
        return self._ask("POST", "/esdf", params, arrays=True)

    def costmap(self, **params: "Unpack[p.SceneCostmap]") -> R:
        """`occupancy`, `clearance` and `cost` from above, over a band of heights along `up`."""
        return self._ask("POST", "/costmap", params, arrays=True)


@documented
class Heightmap(Resource[R]):
    collection = "heightmaps"

    def put(
        self,
        like: Inputs | None = None,
        *,
        sidecar: Inputs | None = None,
        crs_file: Input | None = None,
        **params: "Unpack[p.CreateHeightmap]",
    ) -> R:
        """An empty map, on a grid that covers the files `like`, or that the parameters give."""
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
        """An observation: an elevation model, an array on the map's grid, or a point cloud. A path
        brings its .aux.xml, .msk, .prj and world file; for bytes, give them as `sidecar`."""
        main = elevation_parts("height", height)
        others = [
            *parts_of(sidecar=sidecar),
            *elevation_parts("variance", variance),
            *parts_of(x=x, y=y),
        ]
        return self._ask("PUT", f"/observations/{segment(id)}", params, main, others)

    def subtract(self, id: str, **params: "Unpack[p.SubtractObservation]") -> R:
        return self._ask("DELETE", f"/observations/{segment(id)}", params)

    def observations(self, **params: "Unpack[p.ListObservations]") -> R:
        return self._ask("GET", "/observations", params)

    def move(self, **params: "Unpack[p.MoveHeightmap]") -> R:
        """Moves `origin` by whole cells."""
        return self._ask("PATCH", "", params)

    def estimate(self, **params: "Unpack[p.EstimateHeightmap]") -> R:
        """`height`, `variance`, `confidence` and `count`, or `format="tiff"`."""
        return self._ask("GET", "/estimate", params, arrays=True)

    def change(
        self,
        later: Input | None = None,
        before: str | Sequence[str] | None = None,
        after: str | Sequence[str] | None = None,
        **params: "Unpack[p.MeasureChangeToFile]",
    ) -> R:
        """`change` and `significant`, with volumes in the summary: between the observations
        `before` and `after`, or from the map to a `later` surface, such as a GeoTIFF."""
        given: dict[str, Any] = dict(params)
        for key, ids in (("before", before), ("after", after)):
            given[key] = ids if ids is None or isinstance(ids, str) else ",".join(ids)
        method = "GET" if later is None else "POST"
        return self._ask(method, "/change", given, parts_of(height=later), arrays=True)

    def tile(self, layer: str, z: int, x: int, y: int, **params: "Unpack[p.GetTile]") -> R:
        """A web map's tile as PNG, to `save`: "hillshade", "terrarium" or "terrain-rgb"."""
        return self._ask("GET", f"/tiles/{segment(layer)}/{z:d}/{x:d}/{y:d}.png", params)

    def occupancy(self, prior: Input | None = None, **params: "Unpack[p.ReadOccupancy]") -> R:
        """`log_odds` and `message` for each voxel."""
        method = "GET" if prior is None else "POST"
        return self._ask(method, "/occupancy", params, parts_of(prior=prior), arrays=True)


@documented
class Rig(Resource[R]):
    collection = "rigs"

    def put(
        self,
        calibration: PerCamera = None,
        photo: PerCamera = None,
        **params: "Unpack[p.CreateRig]",
    ) -> R:
        """Stores `camera` or `cameras`, or what calibration files say."""
        return self._ask("PUT", "", params, (), parts_of(calibration=calibration, photo=photo))

    def project(
        self,
        points: Inputs,
        photo: PerCamera = None,
        paint: PerCamera = None,
        **params: "Unpack[p.ProjectRig]",
    ) -> R:
        main, others = parts_of(points=points), parts_of(photo=photo, paint=paint)
        return self._ask("POST", "/project", params, main, others, arrays=True)

    def calibrate(
        self, points: Inputs, photo: PhotoSeries, **params: "Unpack[p.CalibrateRig]"
    ) -> R:
        """As the client's `calibrate`, from the rig's extrinsic. The rig stays as it is."""
        return self._ask("POST", "/calibrate", params, (), parts_of(points=points, photo=photo))


@documented
class Drive(Resource[R]):
    collection = "drives"

    def put(self, **params: "Unpack[p.CreateDrive]") -> R:
        """An empty drive. `spin` gives points without times of their own a time."""
        return self._ask("PUT", "", params)

    def add_sweeps(self, points: Inputs, **params: "Unpack[p.AddSweeps]") -> R:
        """One cloud or a list, with `world_from_lidar` and `timestamps`."""
        return self._ask("POST", "/sweeps", params, parts_of(points=points))

    def add_photos(
        self, photo: Inputs, camera: str | None = None, **params: "Unpack[p.AddPhotos]"
    ) -> R:
        """One photo or a list, of one camera, with `timestamps`."""
        part = "photo" if camera is None else f"photo.{camera}"
        return self._ask("POST", "/photos", params, (), parts_of(**{part: photo}))

    def sweeps(self, **params: "Unpack[p.ListSweeps]") -> R:
        return self._ask("GET", "/sweeps", params)

    def photos(self, **params: "Unpack[p.ListPhotos]") -> R:
        return self._ask("GET", "/photos", params)

    def depth(
        self,
        calibration: PerCamera = None,
        photo: PerCamera = None,
        **params: "Unpack[p.RenderDriveDepth]",
    ) -> R:
        """`depth` as [frames, h, w] at `sweeps` or `timestamps`, for a `rig` or other cameras."""
        parts = parts_of(calibration=calibration, photo=photo)
        return self._ask("POST", "/depth", params, (), parts, arrays=True)

    def map(
        self, calibration: PerCamera = None, photo: PerCamera = None, **params: "Unpack[p.MapDrive]"
    ) -> R:
        """`vertices`, `colors` and `fields/NAME`, or a `format` of "ply", "pcd" or "las"."""
        parts = parts_of(calibration=calibration, photo=photo)
        return self._ask("POST", "/map", params, (), parts, arrays=True)

    def calibrate(
        self,
        calibration: PerCamera = None,
        photo: PerCamera = None,
        **params: "Unpack[p.CalibrateDrive]",
    ) -> R:
        """As the client's `calibrate`, from the drive's photos, for a `rig` or another camera."""
        parts = parts_of(calibration=calibration, photo=photo)
        return self._ask("POST", "/calibrate", params, (), parts)


@documented
class Operations(_Routes[R]):
    def volume(self, name: str) -> Volume[R]:
        return Volume(self._call, name)

    def scene(self, name: str) -> Scene[R]:
        return Scene(self._call, name)

    def heightmap(self, name: str) -> Heightmap[R]:
        return Heightmap(self._call, name)

    def rig(self, name: str) -> Rig[R]:
        return Rig(self._call, name)

    def drive(self, name: str) -> Drive[R]:
        return Drive(self._call, name)

    def project(
        self,
        points: Inputs,
        calibration: PerCamera = None,
        photo: PerCamera = None,
        paint: PerCamera = None,
        **params: "Unpack[p.ProjectLidar]",
    ) -> R:
        """A cloud in a camera's image. With `cameras`, files go in dicts by camera name."""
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
        """A camera's `camera_from_lidar`, with its `verdict`, from sweeps and a photo for each.

        `format="calibration"` gives a calibration file to `save`, and `format="png"` the overlays.
        Among several cameras, `photo={"front": [...]}` chooses one."""
        parts = parts_of(points=points, photo=photo, calibration=calibration)
        return self._ask("POST", "/lidar/calibrate", params, (), parts)

    def range_image(self, points: Inputs, **params: "Unpack[p.LidarRange]") -> R:
        return self._ask("POST", "/lidar/range", params, parts_of(points=points), arrays=True)

    def birdseye(self, points: Inputs, **params: "Unpack[p.LidarBirdseye]") -> R:
        return self._ask("POST", "/lidar/birdseye", params, parts_of(points=points), arrays=True)

    def filter_depth(
        self, depth: Input, calibration: Inputs | None = None, **params: "Unpack[p.FilterDepth]"
    ) -> R:
        """`depth`, `vertex` and `normal` for each level of the pyramid."""
        main, others = parts_of(depth=depth), parts_of(calibration=calibration)
        return self._ask("POST", "/depth/filter", params, main, others, arrays=True)

    def align_depth(
        self,
        source: Input,
        target: Input,
        calibration: Inputs | None = None,
        **params: "Unpack[p.AlignDepth]",
    ) -> R:
        """`target_from_source` between two depth frames."""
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
        """Any route. `arrays` says that it answers with arrays, which may then travel packed."""
        if body is not None and parts:
            raise ValueError("give either body or parts")
        inputs = parts_of(**(parts or {})) if body is None else [("", body)]
        return self._call(Call(method.upper(), path, params or {}, inputs, arrays, idempotency_key))
