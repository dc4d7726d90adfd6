# Generated from the server's tables by `make python-parameters`. Run that rather than edit this
# file, also to settle a merge conflict in it.
# fmt: off
# ruff: noqa: E501
"""The keyword arguments of each call, and the dicts within them, for type checkers and editors."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

import numpy as np
from numpy.typing import ArrayLike

Integer = int | np.integer
Number = float | np.floating | np.integer
# A dict that was put in a variable first is no TypedDict to a type checker.
AnyDict = Mapping[str, Any]


class Common(TypedDict, total=False):
    idempotency_key: str | None
    """A repeat with the same key gets the first answer, and does no work."""
    if_match: str | None
    """An `etag`. Nothing is done unless the resource is at that version."""
    if_none_match: str | None
    """An `etag`. If the resource is at that version, a read is `not_modified`."""
    device: object
    """With "cuda" or "cuda:N", the result's arrays stay on the GPU."""


class Restore(Common, total=False):
    replace: bool | None
    """Replace what has this name, if it is different."""


class CreateSceneCamera(TypedDict, total=False):
    width: Integer | None
    """The width of the image (pixels). From 1 to 16384."""
    height: Integer | None
    """The height of the image (pixels). From 1 to 16384."""
    K: ArrayLike | None
    """The 3x3 intrinsic matrix, as in OpenCV: [[fx, 0, cx], [0, fy, cy], [0, 0, 1]] (pixels)."""
    model: Literal["plumb_bob", "rational_polynomial", "equidistant", "spherical", "orthographic", "omnidirectional", "fov", "equirectangular"] | None
    """The lens model. The default is plumb_bob, or rational_polynomial if there are more than five
    distortion coefficients."""
    distortion: ArrayLike | None
    """The model's distortion coefficients, in OpenCV's order. The default is no distortion."""
    depth_measure: Literal["z", "range"] | None
    """What a depth value measures: z, the distance along the optical axis, which is the default, or
    range, the distance from the camera. A field of view over 180 degrees needs range."""
    xi: Number | None
    """For the omnidirectional model: xi of the unified or double sphere model. The default is 0."""
    alpha: Number | None
    """For the omnidirectional model: alpha of the double sphere or extended unified model. The
    default is 0. From 0 to 1."""
    beta: Number | None
    """For the omnidirectional model: beta of the extended unified model. The default is 1."""


class ColorCamera(TypedDict, total=False):
    width: Integer | None
    """The width of the image (pixels). From 1 to 16384."""
    height: Integer | None
    """The height of the image (pixels). From 1 to 16384."""
    K: ArrayLike | None
    """The 3x3 intrinsic matrix, as in OpenCV: [[fx, 0, cx], [0, fy, cy], [0, 0, 1]] (pixels)."""
    model: Literal["plumb_bob", "rational_polynomial", "equidistant", "spherical", "orthographic", "omnidirectional", "fov", "equirectangular"] | None
    """The lens model. The default is plumb_bob, or rational_polynomial if there are more than five
    distortion coefficients."""
    distortion: ArrayLike | None
    """The model's distortion coefficients, in OpenCV's order. The default is no distortion."""
    depth_measure: Literal["z", "range"] | None
    """What a depth value measures: z, the distance along the optical axis, which is the default, or
    range, the distance from the camera. A field of view over 180 degrees needs range."""
    xi: Number | None
    """For the omnidirectional model: xi of the unified or double sphere model. The default is 0."""
    alpha: Number | None
    """For the omnidirectional model: alpha of the double sphere or extended unified model. The
    default is 0. From 0 to 1."""
    beta: Number | None
    """For the omnidirectional model: beta of the extended unified model. The default is 1."""
    color_from_depth: ArrayLike | None
    """The transform from the depth camera's frame to the colour camera's. The default is the
    identity (m)."""
    depth_from_color: ArrayLike | None
    """The inverse of color_from_depth."""
    camera_from_lidar: ArrayLike | None
    """For lidar scans, in place of color_from_depth: the transform from the lidar's frame to the
    colour camera's (m)."""
    lidar_from_camera: ArrayLike | None
    """The inverse of camera_from_lidar."""


class FieldsItem(TypedDict, total=False):
    offset: Integer | None
    """Where the field starts, from the start of the point's record (bytes). From 0 to 65535.
    Required."""
    name: str | None
    """The field's name. It is needed when `fields` is a list."""
    datatype: Integer | None
    """In place of `type`: the code of ROS's PointField, such as 7 for float32. From 1 to 8."""
    count: Integer | None
    """The number of values in the field. Only the first is read. From 0 to 65535."""
    type: Literal["float32", "float64", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"] | None
    """The type of number that is stored. By default 'float32'."""


class Layout(TypedDict, total=False):
    point_step: Integer | None
    """The size of one point's record (bytes). From 3 to 65536. Required."""
    fields: Mapping[str, FieldsItem | AnyDict] | Sequence[FieldsItem | AnyDict] | None
    """The fields of a record, as an object keyed by name or as PointCloud2's list. Unless you list
    them, x, y and z are float32 at offsets 0, 4 and 8."""
    height: Integer | None
    """The number of rows in an organised cloud. By default 1."""
    width: Integer | None
    """The number of points in a row. If you give it, the cloud's length is checked against it."""
    row_step: Integer | None
    """The size of one row, including any padding after its records (bytes)."""
    is_dense: bool | None
    """Has no effect. Points that are not finite are always dropped."""
    is_bigendian: bool | None
    """Whether the values are big-endian. By default False."""


class AddFrames(Common, total=False):
    world_from_camera: ArrayLike | None
    """The camera's pose: a single one, one for each frame, or one for each of pose_times. Without
    it, the frames are tracked (m)."""
    camera_from_world: ArrayLike | None
    """The inverse of world_from_camera."""
    pose_times: ArrayLike | None
    """The time of each pose, in rising order. The poses are then interpolated to the timestamps
    (s)."""
    max_pose_gap: Number | None
    """With pose_times: the longest time allowed between a timestamp and the nearest pose. The
    default is 0.5 (s)."""
    track: bool | None
    """Treat the poses as first guesses, and track from them. A single pose is the first frame's. By
    default False."""
    timestamps: ArrayLike | None
    """The time of each frame. The default is the frame's index (s)."""
    index: Integer | None
    """The number of the request's first frame, counted from 0. It makes the request safe to
    repeat."""
    camera: CreateSceneCamera | AnyDict | None
    """The camera of this request's depth frames, in place of the scene's. Its size defaults to that
    of the frames."""
    frame_cameras: Sequence[CreateSceneCamera | AnyDict] | CreateSceneCamera | AnyDict | None
    """One camera for each frame, in place of camera."""
    color_camera: ColorCamera | AnyDict | None
    """The camera of the colour images, if they are not registered to the depth frames."""
    rig: str | None
    """The name of a stored rig. The parts are then called after its cameras: depth.NAME, color.NAME
    and mask.NAME."""
    world_from_lidar: ArrayLike | None
    """In place of world_from_camera: the poses of the lidar, or of the frame that a rig's
    extrinsics start from (m)."""
    lidar_from_world: ArrayLike | None
    """The inverse of world_from_lidar."""
    twist: ArrayLike | None
    """The lidar's velocity in its own frame: vx vy vz wx wy wz. By default it is derived from the
    poses (m/s, degrees/s)."""
    layout: Layout | AnyDict | Literal["kitti", "nuscenes", "waymo", "xyz"] | None
    """How a cloud with no header is laid out. `kitti`, the default, is float32 x, y, z and
    intensity. `nuscenes` adds the ring, `waymo` adds elongation and time, and `xyz` has no
    intensity. An object describes the records as ROS's PointCloud2 does."""
    time_field: str | None
    """The name of the field that has each point's time. It turns on the correction for motion
    during a sweep."""
    time_scale: Number | None
    """The seconds in one unit of time_field. The default is 1 (s)."""
    point_times: Literal["relative", "absolute"] | None
    """Whether time_field counts from the sweep's timestamp (relative) or uses the same clock as it
    (absolute). The default is relative if timestamps are given, and otherwise absolute."""
    format: Literal["json"] | None
    """The file format of the answer. If it is not given, the Accept header decides."""


class AddObservation(Common, total=False):
    sigma: Number | None
    """The standard deviation of the heights' noise, if you send no variance. By default a survey
    measures it, and a robot map takes a quarter of a cell or dz, whichever is less (m)."""
    outlier_rate: Number | None
    """The fraction of the heights that are outliers, unrelated to the true surface. From 1e-06 to
    0.999999. By default 0.1."""
    offset: Number | Literal["auto"] | None
    """A number to add to every height. With auto, the server removes the median difference from the
    map (m). By default 0."""
    dry_run: bool | None
    """Returns the summary without adding the observation. By default False."""
    replace: bool | None
    """Replaces the observation that has this id, if there is one. By default False."""
    highest: bool | None
    """Always takes the highest point in a cell. By default, a cell with many points on one surface
    takes their mean."""
    clearance: Number | None
    """A robot map ignores whatever hangs more than this above the ground. The default is 2, and 0
    ignores nothing (m)."""
    min_range: Number | None
    """A robot map drops points that are nearer than this to the sensor, such as those on the robot
    itself. The default is 0 (m)."""
    align: bool | None
    """Measures the shift in x, y and z against the map, removes it, and gives a verdict."""
    tilt: bool | None
    """Does what align does, and also removes a tilt."""
    max_shift: Integer | None
    """The largest horizontal shift that align searches for. The default is 64 (cells). From 1 to
    10000."""
    scale: Number | None
    """Multiplies a raster's values, after the file's own scale, to give heights in the map's unit.
    It replaces the automatic conversion of units."""
    nodata: Number | None
    """The stored value that marks holes in a raster. By default, the one that the file declares."""
    crs: str | None
    """The file's coordinate system, as EPSG:CODE or EPSG:CODE+VERTICAL. By default, the one that
    the file declares, or else the map's."""
    classes: ArrayLike | None
    """The classes to use from a LAS or LAZ file, such as 2 for the ground. By default, all except
    the noise classes 7 and 18."""
    world_from_sensor: ArrayLike | None
    """The pose that takes a point cloud from its sensor's frame to the map's. With it, an npy body
    is always read as points."""
    sensor_from_world: ArrayLike | None
    """The inverse of world_from_sensor."""
    layout: Layout | AnyDict | Literal["kitti", "nuscenes", "waymo", "xyz"] | None
    """How a cloud with no header is laid out. `kitti`, the default, is float32 x, y, z and
    intensity. `nuscenes` adds the ring, `waymo` adds elongation and time, and `xyz` has no
    intensity. An object describes the records as ROS's PointCloud2 does."""
    intensity_field: str | None
    """The name of the field to read as intensity. By default it is the field with a usual name,
    such as `intensity` or `reflectance`."""
    format: Literal["json"] | None
    """The file format of the answer. If it is not given, the Accept header decides."""


class AddPhotos(Common, total=False):
    timestamps: ArrayLike | None
    """The time of each photo, on the same clock as the sweeps (s)."""
    world_from_lidar: ArrayLike | None
    """The lidar's pose when each photo was taken. By default it is the drive's pose at that time
    (m)."""
    lidar_from_world: ArrayLike | None
    """The inverse of world_from_lidar."""
    pose_times: ArrayLike | None
    """The time of each pose, in rising order. The poses are then interpolated to the timestamps
    (s)."""
    max_pose_gap: Number | None
    """With pose_times: the longest time allowed between a timestamp and the nearest pose. The
    default is 0.5 (s)."""
    format: Literal["json"] | None
    """The file format of the answer. If it is not given, the Accept header decides."""


class AddSweeps(Common, total=False):
    world_from_lidar: ArrayLike | None
    """The lidar's pose at each sweep's timestamp, or at each of pose_times (m)."""
    lidar_from_world: ArrayLike | None
    """The inverse of world_from_lidar."""
    timestamps: ArrayLike | None
    """The time of each sweep, in rising order. The default is the time of its last point, or else
    sweep_duration after the previous sweep (s)."""
    pose_times: ArrayLike | None
    """The time of each pose, in rising order. The poses are then interpolated to the timestamps
    (s)."""
    max_pose_gap: Number | None
    """With pose_times: the longest time allowed between a timestamp and the nearest pose. The
    default is 0.5 (s)."""
    index: Integer | None
    """The number of the request's first sweep, counted from 0. It makes the request safe to
    repeat."""
    layout: Layout | AnyDict | Literal["kitti", "nuscenes", "waymo", "xyz"] | None
    """How a cloud with no header is laid out. `kitti`, the default, is float32 x, y, z and
    intensity. `nuscenes` adds the ring, `waymo` adds elongation and time, and `xyz` has no
    intensity. An object describes the records as ROS's PointCloud2 does."""
    intensity_field: str | None
    """The name of the field to read as intensity. By default it is the field with a usual name,
    such as `intensity` or `reflectance`."""
    time_field: str | None
    """The name of the field that has each point's time. It turns on the correction for motion
    during a sweep."""
    time_scale: Number | None
    """The seconds in one unit of time_field. The default is 1 (s)."""
    point_times: Literal["relative", "absolute"] | None
    """Whether time_field counts from the sweep's timestamp (relative) or uses the same clock as it
    (absolute). The default is relative if timestamps are given, and otherwise absolute."""
    format: Literal["json"] | None
    """The file format of the answer. If it is not given, the Accept header decides."""


class Filter(TypedDict, total=False):
    radius: Integer | None
    """The radius of the bilateral filter's window. 0 turns the filter off (pixels). From 0 to 8. By
    default 2."""
    sigma_space: Number | None
    """The filter's standard deviation across the image (pixels). From 0.01 to 1000. By default
    4."""
    sigma_range: Number | None
    """The filter's standard deviation in depth (m). From 1e-06 to 1000. By default 0.1."""
    levels: Integer | None
    """The number of pyramid levels. Each has half the width and height of the one before. From 1 to
    5. By default 3."""
    pyramid_range: Number | None
    """When 2 x 2 pixels are merged into one, only those within this depth of the first are averaged
    (m). From 1e-06 to 1000. By default 0.3."""


class AlignDepthTracker(TypedDict, total=False):
    iterations: ArrayLike | None
    """The most steps at each pyramid level, from coarse to fine. The first number also applies to
    any coarser levels. By default [6, 5, 4]."""
    min_step: Number | None
    """A level ends when a step is smaller than this. A shift of half the typical_depth, or of a
    metre for matched points, counts as one radian (rad). From 0 to 1. By default 1e-05."""
    max_distance: Number | None
    """Points that are farther apart than this do not match (m). From 1e-06 to 1000. By default
    0.1."""
    min_normal_dot: Number | None
    """Points do not match if the dot product of their normals is below this. From -1 to 1. By
    default 0.8."""
    max_rmse: Number | None
    """A frame is lost if its RMS residual is above this (m). From 0 to 1000. By default 0.02."""
    min_inlier_share: Number | None
    """A frame is lost if less than this share of its valid pixels match. From 0 to 1. By default
    0.15."""
    min_conditioning: Number | None
    """A direction of motion counts as unconstrained if its eigenvalue in the scaled normal
    equations is below this. From 0 to 1. By default 5e-05."""
    min_structure: Number | None
    """A direction of motion counts as unconstrained if less than this share of the surface faces
    it. From 0 to 1. By default 0.0003."""
    noise_floor: Number | None
    """The standard deviation of a reading at close range. Tracking starts from this value, and then
    measures the noise (m). From 1e-06 to 10. By default 0.003."""
    noise_growth: Number | None
    """How the noise grows with depth: this times the depth squared is a standard deviation (1/m).
    From 0 to 10. By default 0.0015."""
    typical_depth: Number | None
    """The scale of the scene. Farther readings count less. The default is sqrt(2 noise_floor /
    noise_growth), kept within min_depth and max_depth (m). From 0.0001 to 10000."""
    robust_width: Number | None
    """The width of the robust loss. A residual of three times this has a quarter of the weight, and
    larger ones have hardly any (deviations). By default 1."""
    prior: Number | None
    """How strongly the pose is pulled towards the first guess, as a share of the weight of all
    pixels. From 0 to 1000. By default 1e-05."""


class AlignDepth(Common, total=False):
    camera: CreateSceneCamera | AnyDict | None
    """The depth camera's intrinsics. It may come from a calibration file instead, and a scene with
    `lidar` needs none."""
    depth_scale: Number | None
    """How many units of an integer depth image make a metre: 1000 for millimetres, 5000 for TUM.
    Float images are always in metres (units/m). By default 1000."""
    min_depth: Number | None
    """Readings nearer than this are ignored (m). From 0 to 10000. By default 0.2."""
    max_depth: Number | None
    """Readings beyond this make no surface. In a scene they still clear the space up to this depth
    (m). From 0.001 to 10000. By default 4."""
    downsample: Integer | None
    """Shrink each frame by this factor in width and height. From 1 to 16. By default 1."""
    filter: Filter | AnyDict | None
    """How frames are smoothed for normals and shrunk for tracking. The map is made from the
    unsmoothed frames."""
    select: str | None
    """Which camera to read from a calibration file that has several, such as P3, cam1 or CAM_BACK.
    For KITTI the default is P2."""
    rectified: bool | None
    """Whether the images are rectified. The default is true for KITTI and Argoverse. It is false
    for a ROS file, whose K and D are then used in place of P and R."""
    layout: Layout | AnyDict | Literal["kitti", "nuscenes", "waymo", "xyz"] | None
    """How a cloud with no header is laid out. `kitti`, the default, is float32 x, y, z and
    intensity. `nuscenes` adds the ring, `waymo` adds elongation and time, and `xyz` has no
    intensity. An object describes the records as ROS's PointCloud2 does."""
    tracker: AlignDepthTracker | AnyDict | None
    """The ICP settings, as in a scene's tracker. With iterations of 0, the first guess is only
    evaluated."""
    target_from_source: ArrayLike | None
    """The first guess. The default is the identity (m)."""
    source_from_target: ArrayLike | None
    """The inverse of target_from_source."""
    evaluate_at: Literal["guess", "result"] | None
    """The pose at which the returned residuals and Jacobians are evaluated. The default is result
    for frames, and guess for matched points."""
    jacobian_at: Literal["source", "target"] | None
    """Which point of a pair is crossed with the normal in the returned Jacobians. By default
    'source'."""
    source_points: ArrayLike | None
    """The points to move, as numbers [n, 3] in place of a file (m)."""
    target_points: ArrayLike | None
    """The partner of each source point, as numbers [n, 3] in place of a file (m)."""
    target_normals: ArrayLike | None
    """The unit normal at each target point, as numbers [n, 3] in place of a file."""
    format: Literal["safetensors", "json", "npy", "png"] | None
    """The file format of the answer. If it is not given, the Accept header decides."""
    outputs: Sequence[str] | str | None
    """The names of the arrays to return. Only these are computed. Any of target_from_source, JtJ,
    Jtr, jacobian, residual, status."""
    dtype: Literal["float32", "float16", "uint16"] | None
    """The number type of floating-point images. The default is float32. With uint16, the summary
    gives the scale and offset that restore the values."""
    pack: Literal["none", "delta"] | None
    """Set to delta to rearrange the arrays, without loss, so that they compress better. Needs the
    safetensors format."""


class Carm(TypedDict, total=False):
    primary: Number | None
    """DICOM's primary angle. At 0, the default, the detector is in front of the patient. A positive
    angle moves it to the patient's left (LAO) (degrees)."""
    secondary: Number | None
    """DICOM's secondary angle. A positive angle moves the detector towards the head (cranial). The
    default is 0 (degrees)."""
    pixel: ArrayLike | None
    """The size of a pixel at the detector: one number, or its width and height. By default it is
    chosen so that the whole volume fits at any primary angle (mm)."""
    isocenter: ArrayLike | None
    """The world point that the beam turns about, which appears at the middle of the image. The
    default is the volume's centre (mm)."""
    sid: Number | None
    """The distance from the source to the detector. The default is 1200 (mm)."""
    sod: Number | None
    """The distance from the source to the isocentre. The default is 800 (mm)."""


class Parallel(TypedDict, total=False):
    primary: Number | None
    """DICOM's primary angle. At 0, the default, the detector is in front of the patient. A positive
    angle moves it to the patient's left (LAO) (degrees)."""
    secondary: Number | None
    """DICOM's secondary angle. A positive angle moves the detector towards the head (cranial). The
    default is 0 (degrees)."""
    pixel: ArrayLike | None
    """The size of a pixel at the detector: one number, or its width and height. By default it is
    chosen so that the whole volume fits at any primary angle (mm)."""
    isocenter: ArrayLike | None
    """The world point that the beam turns about, which appears at the middle of the image. The
    default is the volume's centre (mm)."""


class ViewsItem(TypedDict, total=False):
    carm: Carm | AnyDict | None
    """A C-arm, placed by its angles and distances. An empty object gives a frontal view of the
    whole volume."""
    parallel: Parallel | AnyDict | None
    """A parallel beam, aimed by the same angles as a C-arm."""
    P: ArrayLike | None
    """A 3x4 projection matrix from world points to pixels, of any scale and sign. An affine matrix
    gives a parallel beam."""
    K: ArrayLike | None
    """A pinhole camera's 3x3 intrinsic matrix. Its focal lengths may be negative (pixels)."""
    camera_from_world: ArrayLike | None
    """The extrinsic matrix that goes with `K`. The camera's centre is the X-ray source (mm)."""
    world_from_camera: ArrayLike | None
    """The inverse of camera_from_world."""
    sid: Number | None
    """With `K` or `P`: the distance from the source to the detector's plane, where rays stop.
    Without it, they do not stop (mm)."""
    z_sign: Integer | None
    """With `K`: 1, the default, if the camera looks along +z, or -1 if it looks along -z. From -1
    to 1."""
    swap_axes: bool | None
    """With `K`: true if `K` was made for pixels in the order (row, column), and not (column,
    row)."""
    hit_fraction: Number | None
    """Has no effect. It is accepted so that you can send an answer's views back unchanged."""


_Orbit = TypedDict("_Orbit", {"from": Number | None}, total=False)


class Orbit(_Orbit, TypedDict, total=False):
    # This key is declared above, since it is a reserved word.
    # from: Number | None
    # """The primary angle of the first view (degrees). By default 0."""
    to: Number | None
    """The primary angle at which the orbit ends. That angle itself is not rendered (degrees). By
    default 360."""
    count: Integer | None
    """The number of views. They are evenly spaced. Required."""
    secondary: Number | None
    """DICOM's secondary angle. A positive angle moves the detector towards the head (cranial). The
    default is 0 (degrees)."""
    pixel: ArrayLike | None
    """The size of a pixel at the detector: one number, or its width and height. By default it is
    chosen so that the whole volume fits at any primary angle (mm)."""
    isocenter: ArrayLike | None
    """The world point that the beam turns about, which appears at the middle of the image. The
    default is the volume's centre (mm)."""
    sid: Number | None
    """The distance from the source to the detector. The default is 1200 (mm)."""
    sod: Number | None
    """The distance from the source to the isocentre. The default is 800 (mm)."""


class Spectrum(TypedDict, total=False):
    energies: ArrayLike | None
    """The photon energy of each bin of the spectrum (keV)."""
    weights: ArrayLike | None
    """Each bin's share of the detected signal. The shares need not add up to 1."""
    kvp: Number | None
    """The voltage of an X-ray tube with a tungsten anode. Give it in place of `energies` and
    `weights` (kV). From 30 to 150."""
    filtration: Mapping[str, Number] | None
    """Millimetres of each filter material, including the tube's inherent filtration. The default is
    {"Al": 2.5}."""
    anode_angle: Number | None
    """The angle between the anode's face and the central ray. The default is 12 (degrees). From 6
    to 30."""
    detector: Literal["integrating", "counting"] | None
    """`integrating`, the default, weights each photon by its energy. `counting` weights all photons
    equally."""


class Backproject(Common, total=False):
    quantity: Literal["attenuation"] | None
    """Accepted so that you can send a render's parameters unchanged. On this route, `mu_water`,
    `mu_air` and `threshold` affect only the summary. By default 'attenuation'."""
    width: Integer | None
    """If you give it, the images must have this width (pixels). From 1 to 16384."""
    height: Integer | None
    """If you give it, the images must have this height (pixels). From 1 to 16384."""
    views: Sequence[ViewsItem | AnyDict] | ViewsItem | AnyDict | None
    """The views, one for each image. With neither `views` nor `orbit`, there is one frontal
    view."""
    orbit: Orbit | AnyDict | None
    """In place of `views`: evenly spaced views from a C-arm that turns about the patient."""
    method: Literal["exact", "linear"] | None
    """How a ray is integrated. `exact` treats each voxel as a box of constant attenuation. `linear`
    interpolates trilinearly, which is smoother and slower. By default 'exact'."""
    mu_water: Number | None
    """The linear attenuation coefficient at 0 HU. The default is that of water at about 30 keV. For
    a diagnostic beam it is nearer 0.02 (1/mm). By default 0.037."""
    mu_air: Number | None
    """The linear attenuation coefficient at -1000 HU (1/mm). By default 0.00046."""
    threshold: Number | None
    """Voxels below this value do not attenuate. About 200 leaves only bone (HU). By default
    -1000."""
    spectrum: Spectrum | AnyDict | None
    """The beam's spectrum, which adds beam hardening. Give `energies` and `weights`, or a tube's
    `kvp`. By default the beam has one energy."""
    frame: Literal["LPS", "RAS"] | None
    """The world's axes in this request and its answer. DICOM and ITK use `LPS`. NIfTI and 3D Slicer
    use `RAS`. By default 'LPS'."""
    select: str | None
    """Which camera to read from a calibration file that has several, such as P3, cam1 or CAM_BACK.
    For KITTI the default is P2."""
    rectified: bool | None
    """Whether the images are rectified. The default is true for KITTI and Argoverse. It is false
    for a ROS file, whose K and D are then used in place of P and R."""
    format: Literal["safetensors", "json", "npy"] | None
    """The file format of the answer. If it is not given, the Accept header decides."""
    outputs: Sequence[str] | str | None
    """The names of the arrays to return. Only these are computed. Any of volume."""
    dtype: Literal["float32", "float16", "uint16"] | None
    """The number type of floating-point images. The default is float32. With uint16, the summary
    gives the scale and offset that restore the values."""
    pack: Literal["none", "delta"] | None
    """Set to delta to rearrange the arrays, without loss, so that they compress better. Needs the
    safetensors format."""


class Camera(TypedDict, total=False):
    width: Integer | None
    """The width of the image (pixels). From 1 to 16384."""
    height: Integer | None
    """The height of the image (pixels). From 1 to 16384."""
    K: ArrayLike | None
    """The 3x3 intrinsic matrix, as in OpenCV: [[fx, 0, cx], [0, fy, cy], [0, 0, 1]] (pixels)."""
    model: Literal["plumb_bob", "rational_polynomial", "equidistant", "spherical", "orthographic", "omnidirectional", "fov", "equirectangular"] | None
    """The lens model. The default is plumb_bob, or rational_polynomial if there are more than five
    distortion coefficients."""
    distortion: ArrayLike | None
    """The model's distortion coefficients, in OpenCV's order. The default is no distortion."""
    depth_measure: Literal["z", "range"] | None
    """What a depth value measures: z, the distance along the optical axis, which is the default, or
    range, the distance from the camera. A field of view over 180 degrees needs range."""
    xi: Number | None
    """For the omnidirectional model: xi of the unified or double sphere model. The default is 0."""
    alpha: Number | None
    """For the omnidirectional model: alpha of the double sphere or extended unified model. The
    default is 0. From 0 to 1."""
    beta: Number | None
    """For the omnidirectional model: beta of the extended unified model. The default is 1."""
    camera_from_lidar: ArrayLike | None
    """The extrinsic: the transform from the lidar's frame to the camera's (m)."""
    lidar_from_camera: ArrayLike | None
    """The inverse of camera_from_lidar."""
    nearest_rigid: bool | None
    """Replace an extrinsic that is not quite a rigid motion by the nearest rigid one."""
    source_frame: str | None
    """For a calibration file with several sensors: the sensor whose frame the points are in, or
    that the extrinsic leads to, such as LIDAR_FRONT, vehicle, imu or cam0."""
    select: str | None
    """Which camera to read from a calibration file that has several, such as P3, cam1 or CAM_BACK.
    For KITTI the default is P2."""
    rectified: bool | None
    """Whether the images are rectified. The default is true for KITTI and Argoverse. It is false
    for a ROS file, whose K and D are then used in place of P and R."""


class CalibrateDrive(Common, total=False):
    rig: str | None
    """The name of a stored rig, in place of camera parameters or calibration files."""
    camera: Camera | AnyDict | None
    """One camera with its extrinsic. Its fields complete and override those of calibration
    files."""
    cameras: Mapping[str, Camera | AnyDict] | None
    """Several cameras, as an object that maps each name to a camera."""
    width: Integer | None
    """The width of the image (pixels). From 1 to 16384."""
    height: Integer | None
    """The height of the image (pixels). From 1 to 16384."""
    K: ArrayLike | None
    """The 3x3 intrinsic matrix, as in OpenCV: [[fx, 0, cx], [0, fy, cy], [0, 0, 1]] (pixels)."""
    model: Literal["plumb_bob", "rational_polynomial", "equidistant", "spherical", "orthographic", "omnidirectional", "fov", "equirectangular"] | None
    """The lens model. The default is plumb_bob, or rational_polynomial if there are more than five
    distortion coefficients."""
    distortion: ArrayLike | None
    """The model's distortion coefficients, in OpenCV's order. The default is no distortion."""
    depth_measure: Literal["z", "range"] | None
    """What a depth value measures: z, the distance along the optical axis, which is the default, or
    range, the distance from the camera. A field of view over 180 degrees needs range."""
    xi: Number | None
    """For the omnidirectional model: xi of the unified or double sphere model. The default is 0."""
    alpha: Number | None
    """For the omnidirectional model: alpha of the double sphere or extended unified model. The
    default is 0. From 0 to 1."""
    beta: Number | None
    """For the omnidirectional model: beta of the extended unified model. The default is 1."""
    camera_from_lidar: ArrayLike | None
    """The extrinsic: the transform from the lidar's frame to the camera's (m)."""
    lidar_from_camera: ArrayLike | None
    """The inverse of camera_from_lidar."""
    nearest_rigid: bool | None
    """Replace an extrinsic that is not quite a rigid motion by the nearest rigid one."""
    source_frame: str | None
    """For a calibration file with several sensors: the sensor whose frame the points are in, or
    that the extrinsic leads to, such as LIDAR_FRONT, vehicle, imu or cam0."""
    select: str | None
    """Which camera to read from a calibration file that has several, such as P3, cam1 or CAM_BACK.
    For KITTI the default is P2."""
    rectified: bool | None
    """Whether the images are rectified. The default is true for KITTI and Argoverse. It is false
    for a ROS file, whose K and D are then used in place of P and R."""
    camera_name: str | None
    """Which camera to calibrate, if there are several."""
    frames: Integer | None
    """How many of the camera's photos to use. They are spread evenly over the drive. From 1 to 64.
    By default 10."""
    time_range: ArrayLike | None
    """Use only the photos taken between these two times (s)."""
    check_only: bool | None
    """Only check the given extrinsic. It is returned unchanged, and the verdict says whether it is
    still right. By default False."""
    tolerance_degrees: Number | None
    """The rig counts as moved if the camera has turned by more than this (degrees). By default
    0.5."""
    tolerance_m: Number | None
    """The rig counts as moved if the camera has shifted by more than this (m). By default 0.15."""
    search_degrees: Number | None
    """How far the given extrinsic may be turned from the true one (degrees). From 0.1 to 20. By
    default 5."""
    search_m: Number | None
    """How far the given extrinsic may be shifted from the true one (m). From 0.001 to 2. By default
    0.2."""
    seed: Integer | None
    """The seed of the random search. The same seed gives the same answer on the same device. By
    default 0."""
    lidar_position: ArrayLike | None
    """The lidar's position in the clouds' frame, if that is another frame, such as the vehicle's.
    The default is the origin (m)."""
    estimate_skew: bool | None
    """If no motion is given, estimate how the lidar's travel has skewed its sweeps. By default
    True."""
    overlay_frame: Integer | None
    """The frame that the overlays show, counted from 0. From 0 to 63. By default 0."""
    format: Literal["safetensors", "json", "npy", "png", "calibration"] | None
    """The file format of the answer. If it is not given, the Accept header decides."""
    outputs: Sequence[str] | str | None
    """The names of the arrays to return. Only these are computed. Any of overlay, overlay_before,
    overlay_after."""
    dtype: Literal["float32", "float16", "uint16"] | None
    """The number type of floating-point images. The default is float32. With uint16, the summary
    gives the scale and offset that restore the values."""
    pack: Literal["none", "delta"] | None
    """Set to delta to rearrange the arrays, without loss, so that they compress better. Needs the
    safetensors format."""


class CalibrateLidar(Common, total=False):
    camera: Camera | AnyDict | None
    """One camera with its extrinsic. Its fields complete and override those of calibration
    files."""
    cameras: Mapping[str, Camera | AnyDict] | None
    """Several cameras, as an object that maps each name to a camera."""
    width: Integer | None
    """The width of the image (pixels). From 1 to 16384."""
    height: Integer | None
    """The height of the image (pixels). From 1 to 16384."""
    K: ArrayLike | None
    """The 3x3 intrinsic matrix, as in OpenCV: [[fx, 0, cx], [0, fy, cy], [0, 0, 1]] (pixels)."""
    model: Literal["plumb_bob", "rational_polynomial", "equidistant", "spherical", "orthographic", "omnidirectional", "fov", "equirectangular"] | None
    """The lens model. The default is plumb_bob, or rational_polynomial if there are more than five
    distortion coefficients."""
    distortion: ArrayLike | None
    """The model's distortion coefficients, in OpenCV's order. The default is no distortion."""
    depth_measure: Literal["z", "range"] | None
    """What a depth value measures: z, the distance along the optical axis, which is the default, or
    range, the distance from the camera. A field of view over 180 degrees needs range."""
    xi: Number | None
    """For the omnidirectional model: xi of the unified or double sphere model. The default is 0."""
    alpha: Number | None
    """For the omnidirectional model: alpha of the double sphere or extended unified model. The
    default is 0. From 0 to 1."""
    beta: Number | None
    """For the omnidirectional model: beta of the extended unified model. The default is 1."""
    camera_from_lidar: ArrayLike | None
    """The extrinsic: the transform from the lidar's frame to the camera's (m)."""
    lidar_from_camera: ArrayLike | None
    """The inverse of camera_from_lidar."""
    nearest_rigid: bool | None
    """Replace an extrinsic that is not quite a rigid motion by the nearest rigid one."""
    source_frame: str | None
    """For a calibration file with several sensors: the sensor whose frame the points are in, or
    that the extrinsic leads to, such as LIDAR_FRONT, vehicle, imu or cam0."""
    select: str | None
    """Which camera to read from a calibration file that has several, such as P3, cam1 or CAM_BACK.
    For KITTI the default is P2."""
    rectified: bool | None
    """Whether the images are rectified. The default is true for KITTI and Argoverse. It is false
    for a ROS file, whose K and D are then used in place of P and R."""
    check_only: bool | None
    """Only check the given extrinsic. It is returned unchanged, and the verdict says whether it is
    still right. By default False."""
    tolerance_degrees: Number | None
    """The rig counts as moved if the camera has turned by more than this (degrees). By default
    0.5."""
    tolerance_m: Number | None
    """The rig counts as moved if the camera has shifted by more than this (m). By default 0.15."""
    search_degrees: Number | None
    """How far the given extrinsic may be turned from the true one (degrees). From 0.1 to 20. By
    default 5."""
    search_m: Number | None
    """How far the given extrinsic may be shifted from the true one (m). From 0.001 to 2. By default
    0.2."""
    seed: Integer | None
    """The seed of the random search. The same seed gives the same answer on the same device. By
    default 0."""
    lidar_position: ArrayLike | None
    """The lidar's position in the clouds' frame, if that is another frame, such as the vehicle's.
    The default is the origin (m)."""
    estimate_skew: bool | None
    """If no motion is given, estimate how the lidar's travel has skewed its sweeps. By default
    True."""
    overlay_frame: Integer | None
    """The frame that the overlays show, counted from 0. From 0 to 63. By default 0."""
    layout: Layout | AnyDict | Literal["kitti", "nuscenes", "waymo", "xyz"] | None
    """How a cloud with no header is laid out. `kitti`, the default, is float32 x, y, z and
    intensity. `nuscenes` adds the ring, `waymo` adds elongation and time, and `xyz` has no
    intensity. An object describes the records as ROS's PointCloud2 does."""
    intensity_field: str | None
    """The name of the field to read as intensity. By default it is the field with a usual name,
    such as `intensity` or `reflectance`."""
    twist: ArrayLike | None
    """The lidar's velocity in its own frame, vx vy vz wx wy wz. Give one for all frames, or one for
    each (m/s, degrees/s)."""
    time_field: str | None
    """With twist: the name of the field that has each point's time."""
    time_scale: Number | None
    """The seconds in one unit of time_field. The default is 1 (s)."""
    photo_time: ArrayLike | None
    """With time_field: when the photo was taken, on its sweep's clock. Give one for all frames, or
    one for each. The default is the last point's time (s)."""
    spin: Literal["clockwise", "counterclockwise"] | None
    """With twist, for points without times: which way the lidar turns, seen from above. The default
    is clockwise."""
    sweep_duration: Number | None
    """With twist, for points without times: how long one turn takes. The default is 0.1 (s)."""
    format: Literal["safetensors", "json", "npy", "png", "calibration"] | None
    """The file format of the answer. If it is not given, the Accept header decides."""
    outputs: Sequence[str] | str | None
    """The names of the arrays to return. Only these are computed. Any of overlay, overlay_before,
    overlay_after."""
    dtype: Literal["float32", "float16", "uint16"] | None
    """The number type of floating-point images. The default is float32. With uint16, the summary
    gives the scale and offset that restore the values."""
    pack: Literal["none", "delta"] | None
    """Set to delta to rearrange the arrays, without loss, so that they compress better. Needs the
    safetensors format."""


class CalibrateRig(Common, total=False):
    check_only: bool | None
    """Only check the given extrinsic. It is returned unchanged, and the verdict says whether it is
    still right. By default False."""
    tolerance_degrees: Number | None
    """The rig counts as moved if the camera has turned by more than this (degrees). By default
    0.5."""
    tolerance_m: Number | None
    """The rig counts as moved if the camera has shifted by more than this (m). By default 0.15."""
    search_degrees: Number | None
    """How far the given extrinsic may be turned from the true one (degrees). From 0.1 to 20. By
    default 5."""
    search_m: Number | None
    """How far the given extrinsic may be shifted from the true one (m). From 0.001 to 2. By default
    0.2."""
    seed: Integer | None
    """The seed of the random search. The same seed gives the same answer on the same device. By
    default 0."""
    lidar_position: ArrayLike | None
    """The lidar's position in the clouds' frame, if that is another frame, such as the vehicle's.
    The default is the origin (m)."""
    estimate_skew: bool | None
    """If no motion is given, estimate how the lidar's travel has skewed its sweeps. By default
    True."""
    overlay_frame: Integer | None
    """The frame that the overlays show, counted from 0. From 0 to 63. By default 0."""
    layout: Layout | AnyDict | Literal["kitti", "nuscenes", "waymo", "xyz"] | None
    """How a cloud with no header is laid out. `kitti`, the default, is float32 x, y, z and
    intensity. `nuscenes` adds the ring, `waymo` adds elongation and time, and `xyz` has no
    intensity. An object describes the records as ROS's PointCloud2 does."""
    intensity_field: str | None
    """The name of the field to read as intensity. By default it is the field with a usual name,
    such as `intensity` or `reflectance`."""
    twist: ArrayLike | None
    """The lidar's velocity in its own frame, vx vy vz wx wy wz. Give one for all frames, or one for
    each (m/s, degrees/s)."""
    time_field: str | None
    """With twist: the name of the field that has each point's time."""
    time_scale: Number | None
    """The seconds in one unit of time_field. The default is 1 (s)."""
    photo_time: ArrayLike | None
    """With time_field: when the photo was taken, on its sweep's clock. Give one for all frames, or
    one for each. The default is the last point's time (s)."""
    spin: Literal["clockwise", "counterclockwise"] | None
    """With twist, for points without times: which way the lidar turns, seen from above. The default
    is clockwise."""
    sweep_duration: Number | None
    """With twist, for points without times: how long one turn takes. The default is 0.1 (s)."""
    format: Literal["safetensors", "json", "npy", "png", "calibration"] | None
    """The file format of the answer. If it is not given, the Accept header decides."""
    outputs: Sequence[str] | str | None
    """The names of the arrays to return. Only these are computed. Any of overlay, overlay_before,
    overlay_after."""
    dtype: Literal["float32", "float16", "uint16"] | None
    """The number type of floating-point images. The default is float32. With uint16, the summary
    gives the scale and offset that restore the values."""
    pack: Literal["none", "delta"] | None
    """Set to delta to rearrange the arrays, without loss, so that they compress better. Needs the
    safetensors format."""


class CreateDrive(Common, total=False):
    spin: Literal["none", "clockwise", "counterclockwise"] | None
    """Which way the lidar turns, seen from above. Points without a time_field then get a time from
    their bearing, and a sweep's timestamp is when the lidar faced +x. By default 'none'."""
    sweep_duration: Number | None
    """How long one turn takes. In a drive it is also the step between sweeps that come without
    times (s). From 0.001 to 2. By default 0.1."""
    format: Literal["json"] | None
    """The file format of the answer. If it is not given, the Accept header decides."""
    replace: bool | None
    """If something different is stored under this name, replace it. Otherwise the request gets 409.
    By default False."""


class Observation(TypedDict, total=False):
    offset: Number | Literal["auto"] | None
    """A number to add to every height of the templates (m)."""
    scale: Number | None
    """Multiplies a raster's values, after the file's own scale, to give heights in the map's unit.
    It replaces the automatic conversion of units."""
    nodata: Number | None
    """The stored value that marks holes in a raster. By default, the one that the file declares."""
    crs: str | None
    """The file's coordinate system, as EPSG:CODE or EPSG:CODE+VERTICAL. By default, the one that
    the file declares, or else the map's."""
    classes: ArrayLike | None
    """The classes to use from a LAS or LAZ file, such as 2 for the ground. By default, all except
    the noise classes 7 and 18."""
    world_from_sensor: ArrayLike | None
    """The pose that takes a point cloud from its sensor's frame to the map's. With it, an npy body
    is always read as points."""
    sensor_from_world: ArrayLike | None
    """The inverse of world_from_sensor."""
    layout: Layout | AnyDict | Literal["kitti", "nuscenes", "waymo", "xyz"] | None
    """How a cloud with no header is laid out. `kitti`, the default, is float32 x, y, z and
    intensity. `nuscenes` adds the ring, `waymo` adds elongation and time, and `xyz` has no
    intensity. An object describes the records as ROS's PointCloud2 does."""
    intensity_field: str | None
    """The name of the field to read as intensity. By default it is the field with a usual name,
    such as `intensity` or `reflectance`."""


class CreateHeightmap(Common, total=False):
    width: Integer | None
    """The number of columns. By default, enough to cover the templates (cells)."""
    height: Integer | None
    """The number of rows, which run toward -y. By default, enough to cover the templates
    (cells)."""
    origin: ArrayLike | None
    """The x and y of the map's top-left corner. By default it comes from the templates, or is 0, 0
    (m)."""
    cell_size: ArrayLike | None
    """The size of a cell: one number, or one for x and one for y. By default the first template's,
    or 1 (m)."""
    z_min: Number | None
    """The lowest height that the map can store. By default the templates' lowest, less a margin
    (m)."""
    z_max: Number | None
    """The highest height that the map can store. By default the templates' highest, plus a margin
    (m)."""
    dz: Number | None
    """The thickness of the layers that divide the range of heights. For occupancy, or if you give
    sigma, choose it near the noise (m). From 1e-06 to 10000. By default 0.5."""
    window: Integer | None
    """The map keeps only this many of the newest observations. The default is 0, which keeps all,
    or 20 with mode=robot. From 0 to 65535."""
    mode: Literal["survey", "robot"] | None
    """A survey gives old and new observations the same weight. A robot map prefers newer scans. The
    default is survey, unless the map has a window and its first observation is a point cloud."""
    nodata: str | None
    """The value that marks holes in GeoTIFF results: a number, nan, or none, which declares nan
    only if there are holes. By default the template's, or nan."""
    crs: str | None
    """The coordinate system: EPSG:CODE, EPSG:CODE+VERTICAL, or any name for a local frame. By
    default the first template's."""
    observation: Observation | AnyDict | None
    """How to read the templates. Give the same parameters here that you will add those files
    with."""
    cover: ArrayLike | None
    """Further boxes that the map must cover. Each is six numbers: the smallest x, y and z, then the
    largest (m)."""
    durable: bool | None
    """With false, the map is not stored. Changes are quicker, but the map is lost if the server
    restarts or its device fails. By default True."""
    format: Literal["json"] | None
    """The file format of the answer. If it is not given, the Accept header decides."""
    replace: bool | None
    """If something different is stored under this name, replace it. Otherwise the request gets 409.
    By default False."""


class CreateRig(Common, total=False):
    camera: Camera | AnyDict | None
    """One camera with its extrinsic. Its fields complete and override those of calibration
    files."""
    cameras: Mapping[str, Camera | AnyDict] | None
    """Several cameras, as an object that maps each name to a camera."""
    width: Integer | None
    """The width of the image (pixels). From 1 to 16384."""
    height: Integer | None
    """The height of the image (pixels). From 1 to 16384."""
    K: ArrayLike | None
    """The 3x3 intrinsic matrix, as in OpenCV: [[fx, 0, cx], [0, fy, cy], [0, 0, 1]] (pixels)."""
    model: Literal["plumb_bob", "rational_polynomial", "equidistant", "spherical", "orthographic", "omnidirectional", "fov", "equirectangular"] | None
    """The lens model. The default is plumb_bob, or rational_polynomial if there are more than five
    distortion coefficients."""
    distortion: ArrayLike | None
    """The model's distortion coefficients, in OpenCV's order. The default is no distortion."""
    depth_measure: Literal["z", "range"] | None
    """What a depth value measures: z, the distance along the optical axis, which is the default, or
    range, the distance from the camera. A field of view over 180 degrees needs range."""
    xi: Number | None
    """For the omnidirectional model: xi of the unified or double sphere model. The default is 0."""
    alpha: Number | None
    """For the omnidirectional model: alpha of the double sphere or extended unified model. The
    default is 0. From 0 to 1."""
    beta: Number | None
    """For the omnidirectional model: beta of the extended unified model. The default is 1."""
    camera_from_lidar: ArrayLike | None
    """The extrinsic: the transform from the lidar's frame to the camera's (m)."""
    lidar_from_camera: ArrayLike | None
    """The inverse of camera_from_lidar."""
    nearest_rigid: bool | None
    """Replace an extrinsic that is not quite a rigid motion by the nearest rigid one."""
    source_frame: str | None
    """For a calibration file with several sensors: the sensor whose frame the points are in, or
    that the extrinsic leads to, such as LIDAR_FRONT, vehicle, imu or cam0."""
    select: str | None
    """Which camera to read from a calibration file that has several, such as P3, cam1 or CAM_BACK.
    For KITTI the default is P2."""
    rectified: bool | None
    """Whether the images are rectified. The default is true for KITTI and Argoverse. It is false
    for a ROS file, whose K and D are then used in place of P and R."""
    format: Literal["json"] | None
    """The file format of the answer. If it is not given, the Accept header decides."""
    replace: bool | None
    """If something different is stored under this name, replace it. Otherwise the request gets 409.
    By default False."""


class Lidar(TypedDict, total=False):
    width: Integer | None
    """The number of columns in a full turn of the range image that a scan becomes. Its pixels are
    square (pixels). From 64 to 8192. By default 2048."""
    max_gap: Number | None
    """The widest gap between two returns on one surface that is filled in (degrees). From 0 to 10.
    By default 3."""
    spin: Literal["none", "clockwise", "counterclockwise"] | None
    """Which way the lidar turns, seen from above. Points without a time_field then get a time from
    their bearing, and a sweep's timestamp is when the lidar faced +x. By default 'none'."""
    sweep_duration: Number | None
    """How long one turn takes. In a drive it is also the step between sweeps that come without
    times (s). From 0.001 to 2. By default 0.1."""


class Tracker(TypedDict, total=False):
    iterations: ArrayLike | None
    """The most steps at each pyramid level, from coarse to fine. The first number also applies to
    any coarser levels. By default [6, 5, 4]."""
    min_step: Number | None
    """A level ends when a step is smaller than this. A shift of half the typical_depth, or of a
    metre for matched points, counts as one radian (rad). From 0 to 1. By default 1e-05."""
    max_distance: Number | None
    """Points that are farther apart than this do not match (m). From 1e-06 to 1000. By default
    0.1."""
    min_normal_dot: Number | None
    """Points do not match if the dot product of their normals is below this. From -1 to 1. By
    default 0.8."""
    max_rmse: Number | None
    """A frame is lost if its RMS residual is above this (m). From 0 to 1000. By default 0.02."""
    min_inlier_share: Number | None
    """A frame is lost if less than this share of its valid pixels match. From 0 to 1. By default
    0.15."""
    min_conditioning: Number | None
    """A direction of motion counts as unconstrained if its eigenvalue in the scaled normal
    equations is below this. From 0 to 1. By default 5e-05."""
    min_structure: Number | None
    """A direction of motion counts as unconstrained if less than this share of the surface faces
    it. From 0 to 1. By default 0.0003."""
    noise_floor: Number | None
    """The standard deviation of a reading at close range. Tracking starts from this value, and then
    measures the noise (m). From 1e-06 to 10. By default 0.003."""
    noise_growth: Number | None
    """How the noise grows with depth: this times the depth squared is a standard deviation (1/m).
    From 0 to 10. By default 0.0015."""
    typical_depth: Number | None
    """The scale of the scene. Farther readings count less. The default is sqrt(2 noise_floor /
    noise_growth), kept within min_depth and max_depth (m). From 0.0001 to 10000."""
    robust_width: Number | None
    """The width of the robust loss. A residual of three times this has a quarter of the weight, and
    larger ones have hardly any (deviations). By default 1."""
    prior: Number | None
    """How strongly the pose is pulled towards the first guess, as a share of the weight of all
    pixels. From 0 to 1000. By default 1e-05."""
    momentum: Number | None
    """The share of the previous frame's motion that the first guess repeats. From 0 to 1. By
    default 0.8."""
    rolling_shutter: Number | Literal["auto"] | None
    """The share of the time between frames that reading out the rows takes, or auto to estimate it.
    It is negative if rows are read upwards. From -1 to 1. By default 'auto'."""
    keyframe_distance: Number | None
    """A frame becomes a keyframe if it is this far from every keyframe (m). From 0.001 to 1000. By
    default 0.15."""
    keyframe_angle: Number | None
    """A frame also becomes a keyframe if it is turned this far from every nearby keyframe
    (degrees). From 1 to 180. By default 12."""
    recovery_tries: Integer | None
    """How many keyframes are tried to find a lost frame, or to close a loop. From 0 to 16. By
    default 3."""
    color: bool | None
    """Use colour for tracking. The default is true. With false, only depth is used, but colour
    still paints the map."""
    loop_closure: bool | None
    """Look for loops. The default is true. With false, past poses and the map move little."""
    max_keyframes: Integer | None
    """Beyond this many keyframes, a new one replaces one whose view a neighbour covers. The default
    is 1000."""


class CreateScene(Common, total=False):
    camera: CreateSceneCamera | AnyDict | None
    """The depth camera's intrinsics. It may come from a calibration file instead, and a scene with
    `lidar` needs none."""
    depth_scale: Number | None
    """How many units of an integer depth image make a metre: 1000 for millimetres, 5000 for TUM.
    Float images are always in metres (units/m). By default 1000."""
    min_depth: Number | None
    """Readings nearer than this are ignored (m). From 0 to 10000. By default 0.2."""
    max_depth: Number | None
    """Readings beyond this make no surface. In a scene they still clear the space up to this depth
    (m). From 0.001 to 10000. By default 4."""
    downsample: Integer | None
    """Shrink each frame by this factor in width and height. From 1 to 16. By default 1."""
    filter: Filter | AnyDict | None
    """How frames are smoothed for normals and shrunk for tracking. The map is made from the
    unsmoothed frames."""
    lidar: Lidar | AnyDict | None
    """Settings for fusing lidar scans. An empty object gives the defaults."""
    voxel_size: Number | None
    """The side of a voxel (m). From 1e-05 to 100. By default 0.01."""
    truncation: Number | None
    """How far from a surface distances are stored. It may span 1 to 64 voxels, and the default is 4
    voxels (m). From 1e-05 to 10000."""
    max_weight: Number | None
    """How many frames a voxel's running mean spans. A lower value follows small changes sooner
    (frames). From 1 to 1000. By default 100."""
    decay: Number | None
    """What no frame has seen for this long, by the frames' timestamps, becomes unknown again. By
    default nothing decays (s)."""
    tracker: Tracker | AnyDict | None
    """Settings for tracking the frames that come without a pose."""
    select: str | None
    """Which camera to read from a calibration file that has several, such as P3, cam1 or CAM_BACK.
    For KITTI the default is P2."""
    rectified: bool | None
    """Whether the images are rectified. The default is true for KITTI and Argoverse. It is false
    for a ROS file, whose K and D are then used in place of P and R."""
    durable: bool | None
    """Store the scene. With false nothing is written to the store, and the scene is lost with its
    device or server. By default True."""
    format: Literal["json"] | None
    """The file format of the answer. If it is not given, the Accept header decides."""
    replace: bool | None
    """If something different is stored under this name, replace it. Otherwise the request gets 409.
    By default False."""


class DeleteVolume(Common, total=False):
    format: Literal["json"] | None
    """The file format of the answer. If it is not given, the Accept header decides."""


class DescribeScene(Common, total=False):
    format: Literal["json"] | None
    """The file format of the answer. If it is not given, the Accept header decides."""


class DescribeVolume(Common, total=False):
    frame: Literal["LPS", "RAS"] | None
    """The world's axes in this request and its answer. DICOM and ITK use `LPS`. NIfTI and 3D Slicer
    use `RAS`. By default 'LPS'."""
    format: Literal["json"] | None
    """The file format of the answer. If it is not given, the Accept header decides."""


class DrrGradient(Common, total=False):
    quantity: Literal["transmission", "attenuation"] | None
    """The `quantity` with which the loss's images were rendered. By default 'transmission'."""
    width: Integer | None
    """If you give it, the images must have this width (pixels). From 1 to 16384."""
    height: Integer | None
    """If you give it, the images must have this height (pixels). From 1 to 16384."""
    views: Sequence[ViewsItem | AnyDict] | ViewsItem | AnyDict | None
    """The views, one for each image. With neither `views` nor `orbit`, there is one frontal
    view."""
    orbit: Orbit | AnyDict | None
    """In place of `views`: evenly spaced views from a C-arm that turns about the patient."""
    method: Literal["exact", "linear"] | None
    """How a ray is integrated. `exact` treats each voxel as a box of constant attenuation. `linear`
    interpolates trilinearly, which is smoother and slower. By default 'exact'."""
    mu_water: Number | None
    """The linear attenuation coefficient at 0 HU. The default is that of water at about 30 keV. For
    a diagnostic beam it is nearer 0.02 (1/mm). By default 0.037."""
    mu_air: Number | None
    """The linear attenuation coefficient at -1000 HU (1/mm). By default 0.00046."""
    threshold: Number | None
    """Voxels below this value do not attenuate. About 200 leaves only bone (HU). By default
    -1000."""
    spectrum: Spectrum | AnyDict | None
    """The beam's spectrum, which adds beam hardening. Give `energies` and `weights`, or a tube's
    `kvp`. By default the beam has one energy."""
    frame: Literal["LPS", "RAS"] | None
    """The world's axes in this request and its answer. DICOM and ITK use `LPS`. NIfTI and 3D Slicer
    use `RAS`. By default 'LPS'."""
    select: str | None
    """Which camera to read from a calibration file that has several, such as P3, cam1 or CAM_BACK.
    For KITTI the default is P2."""
    rectified: bool | None
    """Whether the images are rectified. The default is true for KITTI and Argoverse. It is false
    for a ROS file, whose K and D are then used in place of P and R."""
    format: Literal["safetensors", "json", "npy"] | None
    """The file format of the answer. If it is not given, the Accept header decides."""
    outputs: Sequence[str] | str | None
    """The names of the arrays to return. Only these are computed. Any of pose, K."""
    dtype: Literal["float32", "float16", "uint16"] | None
    """The number type of floating-point images. The default is float32. With uint16, the summary
    gives the scale and offset that restore the values."""
    pack: Literal["none", "delta"] | None
    """Set to delta to rearrange the arrays, without loss, so that they compress better. Needs the
    safetensors format."""


class EstimateHeightmap(Common, total=False):
    bounds: ArrayLike | None
    """Limits the result to the cells that this rectangle touches: the smallest x and y, then the
    largest. By default, the whole map (m)."""
    without: str | None
    """Ids of observations to leave out of this answer, separated by commas. An id that ends in *
    matches all that start so. The map keeps them. Not for a robot map."""
    observation: str | None
    """The id of the observation whose heights the output observed gives."""
    stride: Integer | None
    """Gives a quick preview on cells this many times as wide, fused from the middle cell of each.
    Its values can differ from those at full resolution. Not for a robot map (cells). By default
    1."""
    footprint: Number | None
    """The side of the square in which step, roughness and traversability are measured. The default
    is three cells, which is also the smallest (m)."""
    max_slope: Number | None
    """The steepest slope that the robot can climb. Traversability is 0 from there on (degrees).
    From 0.01 to 89. By default 30."""
    max_step: Number | None
    """The highest step that the robot can climb. The default is 0.2 m (m)."""
    max_roughness: Number | None
    """The roughest ground that the robot can cross. The default is 0.1 m (m)."""
    compression: Literal["deflate", "zstd", "none"] | None
    """The lossless compression of a GeoTIFF. zstd is smaller than deflate, but fewer programs read
    it. none gives plain strips without overviews. By default 'deflate'."""
    fill: bool | None
    """Fills holes by interpolating from the heights around them. By default False."""
    fill_distance: Integer | None
    """How far fill reaches into a hole, beyond the cells that lie directly beside data (cells).
    From 0 to 250. By default 100."""
    beta: Number | None
    """The strength of smoothing, or 0 for none. In the given model the default is 0.5, or 0 if the
    map has one observation. From 0 to 100."""
    tau: Number | None
    """How much the heights of neighbouring cells are expected to differ. In the given model the
    default is 1 (m)."""
    rho: Number | None
    """The probability of a step between neighbouring cells, which keeps edges sharp. In the given
    model the default is 0.1. From 1e-09 to 1."""
    radius: Integer | None
    """The distance within which cells count as neighbours. The default is 1, the eight cells around
    (cells). From 1 to 16."""
    mode_radius: Number | None
    """The largest error that still counts as right for confidence. The default is 2 dz. The given
    model raises that to 6 sigma, but not past 1 m (m)."""
    format: Literal["safetensors", "json", "npy", "png", "tiff"] | None
    """The file format of the answer. If it is not given, the Accept header decides."""
    outputs: Sequence[str] | str | None
    """The names of the arrays to return. Only these are computed. Any of height, variance,
    confidence, count, median, low, high, observed, slope, hillshade, step, roughness,
    traversability."""
    dtype: Literal["float32", "float16", "uint16"] | None
    """The number type of floating-point images. The default is float32. With uint16, the summary
    gives the scale and offset that restore the values."""
    pack: Literal["none", "delta"] | None
    """Set to delta to rearrange the arrays, without loss, so that they compress better. Needs the
    safetensors format."""


class ExportVolume(Common, total=False):
    format: Literal["safetensors"] | None
    """The file format of the answer. If it is not given, the Accept header decides."""


class FilterDepth(Common, total=False):
    camera: CreateSceneCamera | AnyDict | None
    """The depth camera's intrinsics. It may come from a calibration file instead, and a scene with
    `lidar` needs none."""
    depth_scale: Number | None
    """How many units of an integer depth image make a metre: 1000 for millimetres, 5000 for TUM.
    Float images are always in metres (units/m). By default 1000."""
    min_depth: Number | None
    """Readings nearer than this are ignored (m). From 0 to 10000. By default 0.2."""
    max_depth: Number | None
    """Readings beyond this make no surface. In a scene they still clear the space up to this depth
    (m). From 0.001 to 10000. By default 4."""
    downsample: Integer | None
    """Shrink each frame by this factor in width and height. From 1 to 16. By default 1."""
    filter: Filter | AnyDict | None
    """How frames are smoothed for normals and shrunk for tracking. The map is made from the
    unsmoothed frames."""
    select: str | None
    """Which camera to read from a calibration file that has several, such as P3, cam1 or CAM_BACK.
    For KITTI the default is P2."""
    rectified: bool | None
    """Whether the images are rectified. The default is true for KITTI and Argoverse. It is false
    for a ROS file, whose K and D are then used in place of P and R."""
    format: Literal["safetensors", "json", "npy", "png", "tiff"] | None
    """The file format of the answer. If it is not given, the Accept header decides."""
    outputs: Sequence[str] | str | None
    """The names of the arrays to return. Only these are computed. Any of depth, vertex, normal."""
    dtype: Literal["float32", "float16", "uint16"] | None
    """The number type of floating-point images. The default is float32. With uint16, the summary
    gives the scale and offset that restore the values."""
    pack: Literal["none", "delta"] | None
    """Set to delta to rearrange the arrays, without loss, so that they compress better. Needs the
    safetensors format."""


class GetMesh(Common, total=False):
    bounds: ArrayLike | None
    """Keep only the surface in this box: least x, y and z, then greatest x, y and z (m)."""
    min_weight: Number | None
    """Leave out surface whose weight is below this. A near reading adds 1 to the weight, and a far
    one less (frames). From 0 to 1000. By default 0."""
    min_area: Number | None
    """Leave out connected pieces with a smaller area than this (m^2). By default 0."""
    since: Integer | None
    """The version of an earlier mesh, or 0. Only the blocks that changed since then are returned,
    unless the summary says whole."""
    format: Literal["safetensors", "json", "npy", "ply", "glb"] | None
    """The file format of the answer. If it is not given, the Accept header decides."""
    outputs: Sequence[str] | str | None
    """The names of the arrays to return. Only these are computed. Any of vertices, triangles,
    normals, colors, blocks, block_triangles, removed_blocks."""
    dtype: Literal["float32", "float16", "uint16"] | None
    """The number type of floating-point images. The default is float32. With uint16, the summary
    gives the scale and offset that restore the values."""
    pack: Literal["none", "delta"] | None
    """Set to delta to rearrange the arrays, without loss, so that they compress better. Needs the
    safetensors format."""


class GetTile(Common, total=False):
    nodata_height: Number | None
    """The height to encode where the map has none. By default such pixels are transparent. The
    hillshade layer ignores it (m). From -10000 to 10000."""
    format: Literal["png"] | None
    """The file format of the answer. If it is not given, the Accept header decides."""
    outputs: Sequence[str] | str | None
    """The names of the arrays to return. Only these are computed. Any of tile."""
    dtype: Literal["float32", "float16", "uint16"] | None
    """The number type of floating-point images. The default is float32. With uint16, the summary
    gives the scale and offset that restore the values."""
    pack: Literal["none", "delta"] | None
    """Set to delta to rearrange the arrays, without loss, so that they compress better. Needs the
    safetensors format."""


class GetTrajectory(Common, total=False):
    first: Integer | None
    """The index of the first frame to return. By default 0."""
    count: Integer | None
    """The most frames to return. The default is all of them."""
    loops: bool | None
    """Adds loops to a JSON answer: for each closed loop, the indices of two frames that were found
    to see the same place. By default False."""
    format: Literal["json", "tum"] | None
    """The file format of the answer. If it is not given, the Accept header decides."""


class LidarBirdseye(Common, total=False):
    bounds: ArrayLike | None
    """The area to cover: least x and y, then greatest x and y. With six numbers, each group ends
    with z (m). By default [-50, -50, 50, 50]."""
    cell_size: Number | None
    """The side of a cell (m). By default 0.1."""
    layout: Layout | AnyDict | Literal["kitti", "nuscenes", "waymo", "xyz"] | None
    """How a cloud with no header is laid out. `kitti`, the default, is float32 x, y, z and
    intensity. `nuscenes` adds the ring, `waymo` adds elongation and time, and `xyz` has no
    intensity. An object describes the records as ROS's PointCloud2 does."""
    intensity_field: str | None
    """The name of the field to read as intensity. By default it is the field with a usual name,
    such as `intensity` or `reflectance`."""
    time_field: str | None
    """The name of the field that has each point's time, to correct for motion. In npy it is a
    column number, counted from 0, or time for the fifth column."""
    time_scale: Number | None
    """The seconds in one unit of time_field. The default is 1 (s)."""
    photo_time: Number | None
    """The instant that points are moved to, on the points' clock. The default is the last point's
    time (s)."""
    twist: ArrayLike | None
    """The lidar's velocity in its own frame: vx vy vz wx wy wz (m/s, degrees/s)."""
    motion_poses: ArrayLike | None
    """In place of twist: world_from_lidar at two instants (m)."""
    motion_times: ArrayLike | None
    """The two instants of motion_poses. The defaults are the times of the first and last point
    (s)."""
    poses: ArrayLike | None
    """One world_from_lidar for each points part, to accumulate sweeps. Two poses for a single cloud
    with times act as motion_poses (m)."""
    pose_times: ArrayLike | None
    """With time_field: the instant of each of poses. The default is the time of that sweep's last
    point (s)."""
    photo_pose: ArrayLike | None
    """The lidar's pose, world_from_lidar, when the photo was taken. The default is the identity
    (m)."""
    format: Literal["safetensors", "json", "npy", "png", "tiff"] | None
    """The file format of the answer. If it is not given, the Accept header decides."""
    outputs: Sequence[str] | str | None
    """The names of the arrays to return. Only these are computed. Any of height, intensity,
    density, index."""
    dtype: Literal["float32", "float16", "uint16"] | None
    """The number type of floating-point images. The default is float32. With uint16, the summary
    gives the scale and offset that restore the values."""
    pack: Literal["none", "delta"] | None
    """Set to delta to rearrange the arrays, without loss, so that they compress better. Needs the
    safetensors format."""


class LidarRange(Common, total=False):
    width: Integer | None
    """The number of columns in a full turn. They run clockwise from straight behind (pixels). From
    1 to 16384. By default 2048."""
    height: Integer | None
    """The number of rows. They run from the top down (pixels). From 1 to 16384. By default 64."""
    fov_up: Number | None
    """The elevation of the image's top edge (degrees). From -90 to 90. By default 3."""
    fov_down: Number | None
    """The elevation of the image's bottom edge (degrees). From -90 to 90. By default -25."""
    min_range: Number | None
    """Points at this range or nearer are dropped (m). By default 0.1."""
    max_range: Number | None
    """Points beyond this range are dropped (m)."""
    layout: Layout | AnyDict | Literal["kitti", "nuscenes", "waymo", "xyz"] | None
    """How a cloud with no header is laid out. `kitti`, the default, is float32 x, y, z and
    intensity. `nuscenes` adds the ring, `waymo` adds elongation and time, and `xyz` has no
    intensity. An object describes the records as ROS's PointCloud2 does."""
    intensity_field: str | None
    """The name of the field to read as intensity. By default it is the field with a usual name,
    such as `intensity` or `reflectance`."""
    time_field: str | None
    """The name of the field that has each point's time, to correct for motion. In npy it is a
    column number, counted from 0, or time for the fifth column."""
    time_scale: Number | None
    """The seconds in one unit of time_field. The default is 1 (s)."""
    photo_time: Number | None
    """The instant that points are moved to, on the points' clock. The default is the last point's
    time (s)."""
    twist: ArrayLike | None
    """The lidar's velocity in its own frame: vx vy vz wx wy wz (m/s, degrees/s)."""
    motion_poses: ArrayLike | None
    """In place of twist: world_from_lidar at two instants (m)."""
    motion_times: ArrayLike | None
    """The two instants of motion_poses. The defaults are the times of the first and last point
    (s)."""
    poses: ArrayLike | None
    """One world_from_lidar for each points part, to accumulate sweeps. Two poses for a single cloud
    with times act as motion_poses (m)."""
    pose_times: ArrayLike | None
    """With time_field: the instant of each of poses. The default is the time of that sweep's last
    point (s)."""
    photo_pose: ArrayLike | None
    """The lidar's pose, world_from_lidar, when the photo was taken. The default is the identity
    (m)."""
    format: Literal["safetensors", "json", "npy", "png", "tiff"] | None
    """The file format of the answer. If it is not given, the Accept header decides."""
    outputs: Sequence[str] | str | None
    """The names of the arrays to return. Only these are computed. Any of range, intensity,
    index."""
    dtype: Literal["float32", "float16", "uint16"] | None
    """The number type of floating-point images. The default is float32. With uint16, the summary
    gives the scale and offset that restore the values."""
    pack: Literal["none", "delta"] | None
    """Set to delta to rearrange the arrays, without loss, so that they compress better. Needs the
    safetensors format."""


class ListObservations(Common, total=False):
    limit: Integer | None
    """The largest number of observations to list. From 1 to 10000. By default 1000."""
    after: str | None
    """The `next` of the previous page."""
    format: Literal["json"] | None
    """The file format of the answer. If it is not given, the Accept header decides."""


class ListPhotos(Common, total=False):
    format: Literal["json"] | None
    """The file format of the answer. If it is not given, the Accept header decides."""


class ListSweeps(Common, total=False):
    format: Literal["json"] | None
    """The file format of the answer. If it is not given, the Accept header decides."""


class MapDrive(Common, total=False):
    rig: str | None
    """The name of a stored rig, in place of camera parameters or calibration files."""
    camera: Camera | AnyDict | None
    """One camera with its extrinsic. Its fields complete and override those of calibration
    files."""
    cameras: Mapping[str, Camera | AnyDict] | None
    """Several cameras, as an object that maps each name to a camera."""
    width: Integer | None
    """The width of the image (pixels). From 1 to 16384."""
    height: Integer | None
    """The height of the image (pixels). From 1 to 16384."""
    K: ArrayLike | None
    """The 3x3 intrinsic matrix, as in OpenCV: [[fx, 0, cx], [0, fy, cy], [0, 0, 1]] (pixels)."""
    model: Literal["plumb_bob", "rational_polynomial", "equidistant", "spherical", "orthographic", "omnidirectional", "fov", "equirectangular"] | None
    """The lens model. The default is plumb_bob, or rational_polynomial if there are more than five
    distortion coefficients."""
    distortion: ArrayLike | None
    """The model's distortion coefficients, in OpenCV's order. The default is no distortion."""
    depth_measure: Literal["z", "range"] | None
    """What a depth value measures: z, the distance along the optical axis, which is the default, or
    range, the distance from the camera. A field of view over 180 degrees needs range."""
    xi: Number | None
    """For the omnidirectional model: xi of the unified or double sphere model. The default is 0."""
    alpha: Number | None
    """For the omnidirectional model: alpha of the double sphere or extended unified model. The
    default is 0. From 0 to 1."""
    beta: Number | None
    """For the omnidirectional model: beta of the extended unified model. The default is 1."""
    camera_from_lidar: ArrayLike | None
    """The extrinsic: the transform from the lidar's frame to the camera's (m)."""
    lidar_from_camera: ArrayLike | None
    """The inverse of camera_from_lidar."""
    nearest_rigid: bool | None
    """Replace an extrinsic that is not quite a rigid motion by the nearest rigid one."""
    source_frame: str | None
    """For a calibration file with several sensors: the sensor whose frame the points are in, or
    that the extrinsic leads to, such as LIDAR_FRONT, vehicle, imu or cam0."""
    select: str | None
    """Which camera to read from a calibration file that has several, such as P3, cam1 or CAM_BACK.
    For KITTI the default is P2."""
    rectified: bool | None
    """Whether the images are rectified. The default is true for KITTI and Argoverse. It is false
    for a ROS file, whose K and D are then used in place of P and R."""
    first_sweep: Integer | None
    """The first sweep to use, counted from 0. By default 0."""
    last_sweep: Integer | None
    """The last sweep to use. The default is the drive's last."""
    every: Integer | None
    """Use every nth sweep: 5 takes one in five. By default 1."""
    min_range: Number | None
    """Leave out points nearer than this to the lidar, such as those on the vehicle (m). By default
    0."""
    max_range: Number | None
    """Leave out points farther than this from the lidar (m)."""
    voxel_size: Number | None
    """Thin the map: in each cube of this size, keep only the first point and the first coloured
    point (m)."""
    colored_only: bool | None
    """Leave out the points that no photo shows. Otherwise they are black. By default False."""
    max_photo_gap: Number | None
    """The longest time between a sweep and a photo that colours it (s). By default 0.25."""
    before: Integer | None
    """How many earlier sweeps to use with each sweep. From 0 to 50. By default 5."""
    after: Integer | None
    """How many later sweeps to use with each sweep. From 0 to 50. By default 5."""
    occlusion_margin: Number | None
    """A surface hides the points that lie more than this far behind it, as a share of the surface's
    depth. From 0.001 to 100. By default 0.03."""
    motion_margin: Number | None
    """A point counts as moved if another sweep sees this far past it, as a share of its range. The
    default is 0.01, or 0.03 for a drive's map."""
    max_gap: Number | None
    """The widest gap between points that still counts as one surface (degrees). By default 3."""
    format: Literal["safetensors", "json", "npy", "ply", "pcd", "las"] | None
    """The file format of the answer. If it is not given, the Accept header decides."""
    outputs: Sequence[str] | str | None
    """The names of the arrays to return. Only these are computed. Any of vertices, colors,
    fields."""
    dtype: Literal["float32", "float16", "uint16"] | None
    """The number type of floating-point images. The default is float32. With uint16, the summary
    gives the scale and offset that restore the values."""
    pack: Literal["none", "delta"] | None
    """Set to delta to rearrange the arrays, without loss, so that they compress better. Needs the
    safetensors format."""


class MeasureChangeToFile(Common, total=False):
    min_change: Number | None
    """Counts the cells that changed by more than this, and detects no regions. With 0, every rise
    is fill and every fall is cut (m)."""
    polygon: ArrayLike | None
    """The x and y of each corner of a polygon, in the map's CRS. Only cells inside it count toward
    the volumes."""
    offset: Literal["auto"] | None
    """With auto, the server removes the difference in height that it measures on unchanged
    ground."""
    bounds: ArrayLike | None
    """Limits the result to the cells that this rectangle touches: the smallest x and y, then the
    largest. By default, the whole map (m)."""
    compression: Literal["deflate", "zstd", "none"] | None
    """The lossless compression of a GeoTIFF. zstd is smaller than deflate, but fewer programs read
    it. none gives plain strips without overviews. By default 'deflate'."""
    align: bool | None
    """Measures the shift in x, y and z against the map, removes it, and gives a verdict."""
    tilt: bool | None
    """Does what align does, and also removes a tilt."""
    max_shift: Integer | None
    """The largest horizontal shift that align searches for. The default is 64 (cells). From 1 to
    10000."""
    scale: Number | None
    """Multiplies a raster's values, after the file's own scale, to give heights in the map's unit.
    It replaces the automatic conversion of units."""
    nodata: Number | None
    """The stored value that marks holes in a raster. By default, the one that the file declares."""
    crs: str | None
    """The file's coordinate system, as EPSG:CODE or EPSG:CODE+VERTICAL. By default, the one that
    the file declares, or else the map's."""
    classes: ArrayLike | None
    """The classes to use from a LAS or LAZ file, such as 2 for the ground. By default, all except
    the noise classes 7 and 18."""
    world_from_sensor: ArrayLike | None
    """The pose that takes a point cloud from its sensor's frame to the map's. With it, an npy body
    is always read as points."""
    sensor_from_world: ArrayLike | None
    """The inverse of world_from_sensor."""
    layout: Layout | AnyDict | Literal["kitti", "nuscenes", "waymo", "xyz"] | None
    """How a cloud with no header is laid out. `kitti`, the default, is float32 x, y, z and
    intensity. `nuscenes` adds the ring, `waymo` adds elongation and time, and `xyz` has no
    intensity. An object describes the records as ROS's PointCloud2 does."""
    intensity_field: str | None
    """The name of the field to read as intensity. By default it is the field with a usual name,
    such as `intensity` or `reflectance`."""
    format: Literal["safetensors", "json", "npy", "png", "tiff"] | None
    """The file format of the answer. If it is not given, the Accept header decides."""
    outputs: Sequence[str] | str | None
    """The names of the arrays to return. Only these are computed. Any of change, significant."""
    dtype: Literal["float32", "float16", "uint16"] | None
    """The number type of floating-point images. The default is float32. With uint16, the summary
    gives the scale and offset that restore the values."""
    pack: Literal["none", "delta"] | None
    """Set to delta to rearrange the arrays, without loss, so that they compress better. Needs the
    safetensors format."""


class MoveHeightmap(Common, total=False):
    origin: ArrayLike | None
    """The x and y of the map's new top-left corner (m). Required."""
    snap: bool | None
    """Rounds the move to whole cells. Without it, the server refuses a move by part of a cell. By
    default False."""
    format: Literal["json"] | None
    """The file format of the answer. If it is not given, the Accept header decides."""


class ProjectLidar(Common, total=False):
    camera: Camera | AnyDict | None
    """One camera with its extrinsic. Its fields complete and override those of calibration
    files."""
    cameras: Mapping[str, Camera | AnyDict] | None
    """Several cameras, as an object that maps each name to a camera."""
    width: Integer | None
    """The width of the image (pixels). From 1 to 16384."""
    height: Integer | None
    """The height of the image (pixels). From 1 to 16384."""
    K: ArrayLike | None
    """The 3x3 intrinsic matrix, as in OpenCV: [[fx, 0, cx], [0, fy, cy], [0, 0, 1]] (pixels)."""
    model: Literal["plumb_bob", "rational_polynomial", "equidistant", "spherical", "orthographic", "omnidirectional", "fov", "equirectangular"] | None
    """The lens model. The default is plumb_bob, or rational_polynomial if there are more than five
    distortion coefficients."""
    distortion: ArrayLike | None
    """The model's distortion coefficients, in OpenCV's order. The default is no distortion."""
    depth_measure: Literal["z", "range"] | None
    """What a depth value measures: z, the distance along the optical axis, which is the default, or
    range, the distance from the camera. A field of view over 180 degrees needs range."""
    xi: Number | None
    """For the omnidirectional model: xi of the unified or double sphere model. The default is 0."""
    alpha: Number | None
    """For the omnidirectional model: alpha of the double sphere or extended unified model. The
    default is 0. From 0 to 1."""
    beta: Number | None
    """For the omnidirectional model: beta of the extended unified model. The default is 1."""
    camera_from_lidar: ArrayLike | None
    """The extrinsic: the transform from the lidar's frame to the camera's (m)."""
    lidar_from_camera: ArrayLike | None
    """The inverse of camera_from_lidar."""
    nearest_rigid: bool | None
    """Replace an extrinsic that is not quite a rigid motion by the nearest rigid one."""
    source_frame: str | None
    """For a calibration file with several sensors: the sensor whose frame the points are in, or
    that the extrinsic leads to, such as LIDAR_FRONT, vehicle, imu or cam0."""
    select: str | None
    """Which camera to read from a calibration file that has several, such as P3, cam1 or CAM_BACK.
    For KITTI the default is P2."""
    rectified: bool | None
    """Whether the images are rectified. The default is true for KITTI and Argoverse. It is false
    for a ROS file, whose K and D are then used in place of P and R."""
    min_depth: Number | None
    """Points at this depth or nearer are dropped. The default is 0.1, or 2.5 with the preset
    autoware (m)."""
    max_depth: Number | None
    """Points beyond this depth are dropped (m)."""
    preset: Literal["autoware"] | None
    """Reproduce Autoware's points2image, with its min_depth and its four outputs."""
    occlusion: bool | None
    """Remove background points that show through the gaps between the points of a nearer surface.
    By default False."""
    occlusion_margin: Number | None
    """A surface hides the points that lie more than this far behind it, as a share of the surface's
    depth. From 0.001 to 100. By default 0.03."""
    motion_margin: Number | None
    """A point counts as moved if another sweep sees this far past it, as a share of its range. The
    default is 0.01, or 0.03 for a drive's map."""
    max_gap: Number | None
    """The widest gap between points that still counts as one surface (degrees). By default 3."""
    min_camera_height: Number | None
    """For dense_depth: ground that lies at least this far below the camera counts as one surface
    (m). By default 1."""
    photo_sweep: Integer | None
    """With poses and occlusion: which points part, counted from 0, was taken with the photo. The
    default is the one nearest to photo_pose, or the last of several that are equally near. From 0
    to 1023."""
    overlay_radius: Integer | None
    """The radius of a point in the overlay. The default is 1, or 2 for images at least 1,500 pixels
    wide (pixels). From 0 to 8."""
    overlay_depths: ArrayLike | None
    """The depths that the overlay draws red and blue. The defaults are 3 and 60 (m)."""
    paint_fill: Number | Literal["nan"] | None
    """The value in painted of a point that no camera sees. The default is 0, and floats may take
    nan."""
    layout: Layout | AnyDict | Literal["kitti", "nuscenes", "waymo", "xyz"] | None
    """How a cloud with no header is laid out. `kitti`, the default, is float32 x, y, z and
    intensity. `nuscenes` adds the ring, `waymo` adds elongation and time, and `xyz` has no
    intensity. An object describes the records as ROS's PointCloud2 does."""
    intensity_field: str | None
    """The name of the field to read as intensity. By default it is the field with a usual name,
    such as `intensity` or `reflectance`."""
    time_field: str | None
    """The name of the field that has each point's time, to correct for motion. In npy it is a
    column number, counted from 0, or time for the fifth column."""
    time_scale: Number | None
    """The seconds in one unit of time_field. The default is 1 (s)."""
    photo_time: Number | None
    """The instant that points are moved to, on the points' clock. The default is the last point's
    time (s)."""
    twist: ArrayLike | None
    """The lidar's velocity in its own frame: vx vy vz wx wy wz (m/s, degrees/s)."""
    motion_poses: ArrayLike | None
    """In place of twist: world_from_lidar at two instants (m)."""
    motion_times: ArrayLike | None
    """The two instants of motion_poses. The defaults are the times of the first and last point
    (s)."""
    poses: ArrayLike | None
    """One world_from_lidar for each points part, to accumulate sweeps. Two poses for a single cloud
    with times act as motion_poses (m)."""
    pose_times: ArrayLike | None
    """With time_field: the instant of each of poses. The default is the time of that sweep's last
    point (s)."""
    photo_pose: ArrayLike | None
    """The lidar's pose, world_from_lidar, when the photo was taken. The default is the identity
    (m)."""
    format: Literal["safetensors", "json", "npy", "png", "tiff", "ply", "pcd", "las"] | None
    """The file format of the answer. If it is not given, the Accept header decides."""
    outputs: Sequence[str] | str | None
    """The names of the arrays to return. Only these are computed. Any of depth, intensity, index,
    pixels, pixel_depth, pixel_intensity, pixel_index, uv, visible, colors, painted, vertices,
    fields, overlay, dense_depth, distance, min_height, max_height."""
    dtype: Literal["float32", "float16", "uint16"] | None
    """The number type of floating-point images. The default is float32. With uint16, the summary
    gives the scale and offset that restore the values."""
    pack: Literal["none", "delta"] | None
    """Set to delta to rearrange the arrays, without loss, so that they compress better. Needs the
    safetensors format."""


class ProjectRig(Common, total=False):
    min_depth: Number | None
    """Points at this depth or nearer are dropped. The default is 0.1, or 2.5 with the preset
    autoware (m)."""
    max_depth: Number | None
    """Points beyond this depth are dropped (m)."""
    preset: Literal["autoware"] | None
    """Reproduce Autoware's points2image, with its min_depth and its four outputs."""
    occlusion: bool | None
    """Remove background points that show through the gaps between the points of a nearer surface.
    By default False."""
    occlusion_margin: Number | None
    """A surface hides the points that lie more than this far behind it, as a share of the surface's
    depth. From 0.001 to 100. By default 0.03."""
    motion_margin: Number | None
    """A point counts as moved if another sweep sees this far past it, as a share of its range. The
    default is 0.01, or 0.03 for a drive's map."""
    max_gap: Number | None
    """The widest gap between points that still counts as one surface (degrees). By default 3."""
    min_camera_height: Number | None
    """For dense_depth: ground that lies at least this far below the camera counts as one surface
    (m). By default 1."""
    photo_sweep: Integer | None
    """With poses and occlusion: which points part, counted from 0, was taken with the photo. The
    default is the one nearest to photo_pose, or the last of several that are equally near. From 0
    to 1023."""
    overlay_radius: Integer | None
    """The radius of a point in the overlay. The default is 1, or 2 for images at least 1,500 pixels
    wide (pixels). From 0 to 8."""
    overlay_depths: ArrayLike | None
    """The depths that the overlay draws red and blue. The defaults are 3 and 60 (m)."""
    paint_fill: Number | Literal["nan"] | None
    """The value in painted of a point that no camera sees. The default is 0, and floats may take
    nan."""
    layout: Layout | AnyDict | Literal["kitti", "nuscenes", "waymo", "xyz"] | None
    """How a cloud with no header is laid out. `kitti`, the default, is float32 x, y, z and
    intensity. `nuscenes` adds the ring, `waymo` adds elongation and time, and `xyz` has no
    intensity. An object describes the records as ROS's PointCloud2 does."""
    intensity_field: str | None
    """The name of the field to read as intensity. By default it is the field with a usual name,
    such as `intensity` or `reflectance`."""
    time_field: str | None
    """The name of the field that has each point's time, to correct for motion. In npy it is a
    column number, counted from 0, or time for the fifth column."""
    time_scale: Number | None
    """The seconds in one unit of time_field. The default is 1 (s)."""
    photo_time: Number | None
    """The instant that points are moved to, on the points' clock. The default is the last point's
    time (s)."""
    twist: ArrayLike | None
    """The lidar's velocity in its own frame: vx vy vz wx wy wz (m/s, degrees/s)."""
    motion_poses: ArrayLike | None
    """In place of twist: world_from_lidar at two instants (m)."""
    motion_times: ArrayLike | None
    """The two instants of motion_poses. The defaults are the times of the first and last point
    (s)."""
    poses: ArrayLike | None
    """One world_from_lidar for each points part, to accumulate sweeps. Two poses for a single cloud
    with times act as motion_poses (m)."""
    pose_times: ArrayLike | None
    """With time_field: the instant of each of poses. The default is the time of that sweep's last
    point (s)."""
    photo_pose: ArrayLike | None
    """The lidar's pose, world_from_lidar, when the photo was taken. The default is the identity
    (m)."""
    format: Literal["safetensors", "json", "npy", "png", "tiff", "ply", "pcd", "las"] | None
    """The file format of the answer. If it is not given, the Accept header decides."""
    outputs: Sequence[str] | str | None
    """The names of the arrays to return. Only these are computed. Any of depth, intensity, index,
    pixels, pixel_depth, pixel_intensity, pixel_index, uv, visible, colors, painted, vertices,
    fields, overlay, dense_depth, distance, min_height, max_height."""
    dtype: Literal["float32", "float16", "uint16"] | None
    """The number type of floating-point images. The default is float32. With uint16, the summary
    gives the scale and offset that restore the values."""
    pack: Literal["none", "delta"] | None
    """Set to delta to rearrange the arrays, without loss, so that they compress better. Needs the
    safetensors format."""


class PutVolume(Common, total=False):
    spacing: ArrayLike | None
    """For npy and TIFF only: a voxel's size along x, y and z, or one number for all three (mm)."""
    origin: ArrayLike | None
    """For npy and TIFF only: the world position of the first voxel's centre. The default is 0, 0, 0
    (mm)."""
    world_from_voxel: ArrayLike | None
    """For npy and TIFF only, in place of `spacing` and `origin`: a 4x4 or 3x4 matrix that takes (x,
    y, z) voxel indices to the world. Any invertible affine will do (mm)."""
    durable: bool | None
    """Whether the volume is saved to disk, as it is by default. If false, its voxels can be
    changed, but it is lost if its device fails or its server stops."""
    series: Integer | None
    """For DICOM files of several series: the SeriesNumber of the one to read."""
    series_uid: str | None
    """For DICOM files of several series: the SeriesInstanceUID of the one to read."""
    phase: Integer | None
    """For a DICOM series with several phases, such as a cardiac or 4D CT: the phase to read,
    counted from 1. From 1 to 65536."""
    frame: Literal["LPS", "RAS"] | None
    """The world's axes in this request and its answer. DICOM and ITK use `LPS`. NIfTI and 3D Slicer
    use `RAS`. By default 'LPS'."""
    format: Literal["json"] | None
    """The file format of the answer. If it is not given, the Accept header decides."""
    replace: bool | None
    """If something different is stored under this name, replace it. Otherwise the request gets 409.
    By default False."""


class PutVoxels(Common, total=False):
    series: Integer | None
    """For DICOM files of several series: the SeriesNumber of the one to read."""
    series_uid: str | None
    """For DICOM files of several series: the SeriesInstanceUID of the one to read."""
    phase: Integer | None
    """For a DICOM series with several phases, such as a cardiac or 4D CT: the phase to read,
    counted from 1. From 1 to 65536."""
    format: Literal["json"] | None
    """The file format of the answer. If it is not given, the Accept header decides."""


class QueryScene(Common, total=False):
    layout: Layout | AnyDict | Literal["kitti", "nuscenes", "waymo", "xyz"] | None
    """How a cloud with no header is laid out. `kitti`, the default, is float32 x, y, z and
    intensity. `nuscenes` adds the ring, `waymo` adds elongation and time, and `xyz` has no
    intensity. An object describes the records as ROS's PointCloud2 does."""
    format: Literal["safetensors", "json", "npy"] | None
    """The file format of the answer. If it is not given, the Accept header decides."""
    outputs: Sequence[str] | str | None
    """The names of the arrays to return. Only these are computed. Any of distance, gradient,
    weight."""
    dtype: Literal["float32", "float16", "uint16"] | None
    """The number type of floating-point images. The default is float32. With uint16, the summary
    gives the scale and offset that restore the values."""
    pack: Literal["none", "delta"] | None
    """Set to delta to rearrange the arrays, without loss, so that they compress better. Needs the
    safetensors format."""


class ReadOccupancy(Common, total=False):
    bounds: ArrayLike | None
    """Limits the result to the cells that this rectangle touches: the smallest x and y, then the
    largest. By default, the whole map (m)."""
    format: Literal["safetensors", "json", "npy"] | None
    """The file format of the answer. If it is not given, the Accept header decides."""
    outputs: Sequence[str] | str | None
    """The names of the arrays to return. Only these are computed. Any of log_odds, message, pre,
    visibility, post, evidence."""
    dtype: Literal["float32", "float16", "uint16"] | None
    """The number type of floating-point images. The default is float32. With uint16, the summary
    gives the scale and offset that restore the values."""
    pack: Literal["none", "delta"] | None
    """Set to delta to rearrange the arrays, without loss, so that they compress better. Needs the
    safetensors format."""


class LandmarksItem(TypedDict, total=False):
    point: ArrayLike | None
    """A point in the CT, in the coordinates of the request's `frame`, as a CT viewer shows them
    (mm). Required."""
    pixel: ArrayLike | None
    """Where the X-rays show that point: a [column, row] pair for each view, or one pair for the
    view that `view` names (pixels). Required."""
    view: Integer | None
    """The view that a single `pixel` pair belongs to, counted from 0. It is needed if there are
    several views. From 0 to 15."""


class BodiesItem(TypedDict, total=False):
    labels: ArrayLike | None
    """The labels of the voxels that make up this rigid body. Required."""
    initial: ArrayLike | None
    """This body's starting pose. The default is the starting pose of the whole request (mm)."""
    landmarks: Sequence[LandmarksItem | AnyDict] | LandmarksItem | AnyDict | None
    """Points in the CT, with the pixels where the X-rays show them. They give the starting pose. In
    a sequence, mark them in the first frame."""


class RegisterVolume(Common, total=False):
    initial: ArrayLike | None
    """The starting pose, as a `world_from_volume`. The default is the identity, which leaves the
    volume where its file puts it (mm)."""
    landmarks: Sequence[LandmarksItem | AnyDict] | LandmarksItem | AnyDict | None
    """Points in the CT, with the pixels where the X-rays show them. They give the starting pose. In
    a sequence, mark them in the first frame."""
    search: Number | Literal["off", "default", "wide"] | None
    """How far from the starting pose to search, on each axis. `default` is 40 mm and 40 degrees.
    `wide` is 60 mm and any orientation. A number is that many millimetres and degrees. `off` only
    refines the starting pose. From 0 to 10000. By default 'default'."""
    search_mm: Number | None
    """How far to search along each axis. It overrides that part of `search` (mm). From 0 to
    10000."""
    search_degrees: Number | None
    """How far to search about each axis. It overrides that part of `search` (degrees). From 0 to
    180."""
    seed: Integer | None
    """Chooses which rotations the search tries. The same request on the same device gives the same
    answer. By default 0."""
    auto_mask: bool | None
    """Whether to ignore burnt-in text, and whatever lies outside a collimator, a round field or a
    shutter. By default True."""
    bodies: Sequence[BodiesItem | AnyDict] | BodiesItem | AnyDict | None
    """Parts of the volume, such as bones, that each get a pose of their own. Give this or `labels`,
    but not both."""
    views: Sequence[ViewsItem | AnyDict] | ViewsItem | AnyDict | None
    """The view from which each X-ray was taken. A DICOM X-ray needs none. If you give it a `carm`,
    each setting in that overrides the file's."""
    frames: Integer | None
    """The number of frames, for a sequence that is sent as separate files. Send all the frames of
    the first view, then all those of the second, and so on. From 1 to 1000."""
    quantity: Literal["transmission", "attenuation"] | None
    """The X-rays' polarity: `transmission` if bone is dark, or `attenuation` if it is white. The
    grey levels may have any scale."""
    width: Integer | None
    """If you give it, the images must have this width (pixels). From 1 to 4096."""
    height: Integer | None
    """If you give it, the images must have this height (pixels). From 1 to 4096."""
    select: str | None
    """Which camera to read from a calibration file that has several, such as P3, cam1 or CAM_BACK.
    For KITTI the default is P2."""
    rectified: bool | None
    """Whether the images are rectified. The default is true for KITTI and Argoverse. It is false
    for a ROS file, whose K and D are then used in place of P and R."""
    labels: ArrayLike | None
    """Compare only the voxels that have these labels, such as those of one bone."""
    metric: Literal["both", "ncc", "gradient_ncc"] | None
    """What the scores measure. `ncc` is the normalised cross-correlation of the line integrals,
    `gradient_ncc` is that of their image gradients, and `both` is the mean of the two. By default
    'both'."""
    method: Literal["exact", "linear"] | None
    """How a ray is integrated. `exact` treats each voxel as a box of constant attenuation. `linear`
    interpolates trilinearly, which is smoother and slower. By default 'exact'."""
    mu_water: Number | None
    """The linear attenuation coefficient at 0 HU. The default is that of water at about 30 keV. For
    a diagnostic beam it is nearer 0.02 (1/mm). By default 0.037."""
    mu_air: Number | None
    """The linear attenuation coefficient at -1000 HU (1/mm). By default 0.00046."""
    threshold: Number | None
    """Voxels below this value do not attenuate. About 200 leaves only bone (HU). By default
    -1000."""
    spectrum: Spectrum | AnyDict | None
    """The beam's spectrum, which adds beam hardening. Give `energies` and `weights`, or a tube's
    `kvp`. By default the beam has one energy."""
    frame: Literal["LPS", "RAS"] | None
    """The world's axes in this request and its answer. DICOM and ITK use `LPS`. NIfTI and 3D Slicer
    use `RAS`. By default 'LPS'."""
    format: Literal["safetensors", "json", "npy", "png"] | None
    """The file format of the answer. If it is not given, the Accept header decides."""
    outputs: Sequence[str] | str | None
    """The names of the arrays to return. Only these are computed. Any of overlay."""
    dtype: Literal["float32", "float16", "uint16"] | None
    """The number type of floating-point images. The default is float32. With uint16, the summary
    gives the scale and offset that restore the values."""
    pack: Literal["none", "delta"] | None
    """Set to delta to rearrange the arrays, without loss, so that they compress better. Needs the
    safetensors format."""


class PerCameraItem(TypedDict, total=False):
    sweeps: ArrayLike | None
    """Make a frame at the time of each of these sweeps, counted from 0. The default is the drive's
    last sweep."""
    timestamps: ArrayLike | None
    """Make a frame at each of these times, in place of sweeps (s)."""
    time_offset: Number | None
    """An offset that is added to each frame's time (s)."""
    world_from_lidar: ArrayLike | None
    """The lidar's pose: one for all frames, or one for each. By default it is the drive's pose at
    the frame's time (m)."""
    lidar_from_world: ArrayLike | None
    """The inverse of world_from_lidar."""
    world_from_camera: ArrayLike | None
    """The camera's pose, in place of world_from_lidar (m)."""
    camera_from_world: ArrayLike | None
    """The inverse of world_from_camera."""


class RenderDriveDepth(Common, total=False):
    rig: str | None
    """The name of a stored rig, in place of camera parameters or calibration files."""
    camera: Camera | AnyDict | None
    """One camera with its extrinsic. Its fields complete and override those of calibration
    files."""
    cameras: Mapping[str, Camera | AnyDict] | None
    """Several cameras, as an object that maps each name to a camera."""
    width: Integer | None
    """The width of the image (pixels). From 1 to 16384."""
    height: Integer | None
    """The height of the image (pixels). From 1 to 16384."""
    K: ArrayLike | None
    """The 3x3 intrinsic matrix, as in OpenCV: [[fx, 0, cx], [0, fy, cy], [0, 0, 1]] (pixels)."""
    model: Literal["plumb_bob", "rational_polynomial", "equidistant", "spherical", "orthographic", "omnidirectional", "fov", "equirectangular"] | None
    """The lens model. The default is plumb_bob, or rational_polynomial if there are more than five
    distortion coefficients."""
    distortion: ArrayLike | None
    """The model's distortion coefficients, in OpenCV's order. The default is no distortion."""
    depth_measure: Literal["z", "range"] | None
    """What a depth value measures: z, the distance along the optical axis, which is the default, or
    range, the distance from the camera. A field of view over 180 degrees needs range."""
    xi: Number | None
    """For the omnidirectional model: xi of the unified or double sphere model. The default is 0."""
    alpha: Number | None
    """For the omnidirectional model: alpha of the double sphere or extended unified model. The
    default is 0. From 0 to 1."""
    beta: Number | None
    """For the omnidirectional model: beta of the extended unified model. The default is 1."""
    camera_from_lidar: ArrayLike | None
    """The extrinsic: the transform from the lidar's frame to the camera's (m)."""
    lidar_from_camera: ArrayLike | None
    """The inverse of camera_from_lidar."""
    nearest_rigid: bool | None
    """Replace an extrinsic that is not quite a rigid motion by the nearest rigid one."""
    source_frame: str | None
    """For a calibration file with several sensors: the sensor whose frame the points are in, or
    that the extrinsic leads to, such as LIDAR_FRONT, vehicle, imu or cam0."""
    select: str | None
    """Which camera to read from a calibration file that has several, such as P3, cam1 or CAM_BACK.
    For KITTI the default is P2."""
    rectified: bool | None
    """Whether the images are rectified. The default is true for KITTI and Argoverse. It is false
    for a ROS file, whose K and D are then used in place of P and R."""
    sweeps: ArrayLike | None
    """Make a frame at the time of each of these sweeps, counted from 0. The default is the drive's
    last sweep."""
    timestamps: ArrayLike | None
    """Make a frame at each of these times, in place of sweeps (s)."""
    time_offset: Number | None
    """An offset that is added to each frame's time (s)."""
    world_from_lidar: ArrayLike | None
    """The lidar's pose: one for all frames, or one for each. By default it is the drive's pose at
    the frame's time (m)."""
    lidar_from_world: ArrayLike | None
    """The inverse of world_from_lidar."""
    world_from_camera: ArrayLike | None
    """The camera's pose, in place of world_from_lidar (m)."""
    camera_from_world: ArrayLike | None
    """The inverse of world_from_camera."""
    per_camera: Mapping[str, PerCameraItem | AnyDict] | None
    """Times and poses for single cameras, by camera name. They override those at the top level."""
    max_pose_gap: Number | None
    """The longest time allowed between a frame and the nearest sweep (s). By default 0.5."""
    before: Integer | None
    """How many earlier sweeps to use with each sweep. From 0 to 50. By default 5."""
    after: Integer | None
    """How many later sweeps to use with each sweep. From 0 to 50. By default 5."""
    occlusion_margin: Number | None
    """A surface hides the points that lie more than this far behind it, as a share of the surface's
    depth. From 0.001 to 100. By default 0.03."""
    motion_margin: Number | None
    """A point counts as moved if another sweep sees this far past it, as a share of its range. The
    default is 0.01, or 0.03 for a drive's map."""
    max_gap: Number | None
    """The widest gap between points that still counts as one surface (degrees). By default 3."""
    min_camera_height: Number | None
    """For dense_depth: ground that lies at least this far below the camera counts as one surface
    (m). By default 1."""
    occlusion: bool | None
    """Also remove the hidden points of the frame's own sweep. Hidden points of other sweeps are
    always removed. By default False."""
    min_depth: Number | None
    """Points at this depth or nearer are dropped (m). By default 0.1."""
    max_depth: Number | None
    """Points beyond this depth are dropped (m)."""
    format: Literal["safetensors", "json", "npy", "png", "tiff"] | None
    """The file format of the answer. If it is not given, the Accept header decides."""
    outputs: Sequence[str] | str | None
    """The names of the arrays to return. Only these are computed. Any of depth, dense_depth,
    intensity, overlay."""
    dtype: Literal["float32", "float16", "uint16"] | None
    """The number type of floating-point images. The default is float32. With uint16, the summary
    gives the scale and offset that restore the values."""
    pack: Literal["none", "delta"] | None
    """Set to delta to rearrange the arrays, without loss, so that they compress better. Needs the
    safetensors format."""


class MaterialsItem(TypedDict, total=False):
    name: str | None
    """The name of a built-in material, or an element's name or symbol."""
    mixture: Mapping[str, Number] | None
    """In place of `name`: several such names, each with its share of the mass. The shares need not
    add up to 1."""
    density: Number | None
    """The density. By default, a named material has its usual density, and the parts of a mixture
    keep their volumes (g/cm3). From 0 to 30."""


class MeshesItem(TypedDict, total=False):
    material: MaterialsItem | AnyDict | Literal["air", "water", "fat", "muscle", "blood", "lung", "bone", "contrast", "barium_sulfate", "titanium", "ti6al4v", "steel", "cobalt_chrome", "nitinol", "alumina", "zirconia", "pmma", "peek", "polyethylene", "ptfe", "aluminium", "aluminum", "barium", "calcium", "copper", "gadolinium", "gold", "iodine", "iron", "lead", "platinum", "silver", "tantalum", "tin", "tungsten"] | None
    """The material that fills the mesh: a name such as `titanium`, or an object with a mixture or a
    density. Required."""
    world_from_mesh: ArrayLike | None
    """The mesh's rigid pose in the request's `frame`, or a list with a pose for each view. By
    default, the file's coordinates are world coordinates (mm)."""
    mesh_from_world: ArrayLike | None
    """The inverse of world_from_mesh."""
    scale: Number | None
    """The length of one unit of the file: 1000 for metres, or 25.4 for inches. It applies before
    the pose (mm). By default 1."""


class Scatter(TypedDict, total=False):
    ratio: Number | None
    """The scatter-to-primary ratio behind a wide slab of water that is 200 mm thick. From 0 to 100.
    By default 1."""
    width: Number | None
    """How far scatter spreads: the standard deviation of a Gaussian, measured at the depth of the
    volume's centre (mm). By default 50."""


class RenderDrr(Common, total=False):
    width: Integer | None
    """The image's width. The default is that of the `calibration` file, or else 512 (pixels). From
    1 to 16384."""
    height: Integer | None
    """The image's height. The default is that of the `calibration` file, or else 512 (pixels). From
    1 to 16384."""
    views: Sequence[ViewsItem | AnyDict] | ViewsItem | AnyDict | None
    """The views, one for each image. With neither `views` nor `orbit`, there is one frontal
    view."""
    orbit: Orbit | AnyDict | None
    """In place of `views`: evenly spaced views from a C-arm that turns about the patient."""
    quantity: Literal["transmission", "attenuation", "mip"] | None
    """What a pixel holds. `attenuation` is the line integral of mu, `transmission` is
    exp(-integral), and `mip` is the largest HU on the ray. By default 'transmission'."""
    labels: ArrayLike | None
    """Lists of label values, such as [[1, 2], [3]]. Each list gives one image in the output
    `channels`, which shows only the voxels with those labels."""
    photons: Number | None
    """Adds Poisson noise. This is the mean number of photons that reach a pixel with nothing in the
    way."""
    seed: Integer | None
    """The seed of the noise. The same seed gives the same noise. By default 0."""
    method: Literal["exact", "linear"] | None
    """How a ray is integrated. `exact` treats each voxel as a box of constant attenuation. `linear`
    interpolates trilinearly, which is smoother and slower. By default 'exact'."""
    mu_water: Number | None
    """The linear attenuation coefficient at 0 HU. The default is that of water at about 30 keV. For
    a diagnostic beam it is nearer 0.02 (1/mm). By default 0.037."""
    mu_air: Number | None
    """The linear attenuation coefficient at -1000 HU (1/mm). By default 0.00046."""
    threshold: Number | None
    """Voxels below this value do not attenuate. About 200 leaves only bone (HU). By default
    -1000."""
    spectrum: Spectrum | AnyDict | None
    """The beam's spectrum, which adds beam hardening. Give `energies` and `weights`, or a tube's
    `kvp`. By default the beam has one energy."""
    materials: Mapping[str, MaterialsItem | AnyDict | Literal["air", "water", "fat", "muscle", "blood", "lung", "bone", "contrast", "barium_sulfate", "titanium", "ti6al4v", "steel", "cobalt_chrome", "nitinol", "alumina", "zirconia", "pmma", "peek", "polyethylene", "ptfe", "aluminium", "aluminum", "barium", "calcium", "copper", "gadolinium", "gold", "iodine", "iron", "lead", "platinum", "silver", "tantalum", "tin", "tungsten"]] | None
    """Maps label values to materials, such as {"5": "titanium"}. The material replaces the HU of
    those voxels."""
    meshes: Sequence[MeshesItem | AnyDict] | MeshesItem | AnyDict | None
    """The material and pose of each `mesh` part, in order. A mesh replaces whatever it encloses,
    including earlier meshes."""
    blur: Number | None
    """The standard deviation of the detector's Gaussian blur (pixels). From 0 to 32."""
    scatter: Scatter | AnyDict | None
    """Adds an approximation of scatter. It is a Gaussian haze, and not a simulation of photons."""
    frame: Literal["LPS", "RAS"] | None
    """The world's axes in this request and its answer. DICOM and ITK use `LPS`. NIfTI and 3D Slicer
    use `RAS`. By default 'LPS'."""
    select: str | None
    """Which camera to read from a calibration file that has several, such as P3, cam1 or CAM_BACK.
    For KITTI the default is P2."""
    rectified: bool | None
    """Whether the images are rectified. The default is true for KITTI and Argoverse. It is false
    for a ROS file, whose K and D are then used in place of P and R."""
    format: Literal["safetensors", "json", "npy", "png", "tiff"] | None
    """The file format of the answer. If it is not given, the Accept header decides."""
    outputs: Sequence[str] | str | None
    """The names of the arrays to return. Only these are computed. Any of image, channels, jacobian,
    image_and_jacobian."""
    dtype: Literal["float32", "float16", "uint16"] | None
    """The number type of floating-point images. The default is float32. With uint16, the summary
    gives the scale and offset that restore the values."""
    pack: Literal["none", "delta"] | None
    """Set to delta to rearrange the arrays, without loss, so that they compress better. Needs the
    safetensors format."""


class RenderScene(Common, total=False):
    world_from_camera: ArrayLike | None
    """The camera's pose. The default is the last known pose (m)."""
    camera_from_world: ArrayLike | None
    """The inverse of world_from_camera."""
    camera: CreateSceneCamera | AnyDict | None
    """The camera to render with. It and its image size default to the scene's."""
    select: str | None
    """Which camera to read from a calibration file that has several, such as P3, cam1 or CAM_BACK.
    For KITTI the default is P2."""
    rectified: bool | None
    """Whether the images are rectified. The default is true for KITTI and Argoverse. It is false
    for a ROS file, whose K and D are then used in place of P and R."""
    min_depth: Number | None
    """The nearest depth to render. The default is the scene's min_depth (m). From 0 to 10000."""
    max_depth: Number | None
    """The farthest depth to render. The default is the scene's max_depth (m). From 0.001 to
    10000."""
    format: Literal["safetensors", "json", "npy", "png", "tiff", "ply"] | None
    """The file format of the answer. If it is not given, the Accept header decides."""
    outputs: Sequence[str] | str | None
    """The names of the arrays to return. Only these are computed. Any of depth, vertex, normal,
    color, shaded, depth_map, normal_map, tracking."""
    dtype: Literal["float32", "float16", "uint16"] | None
    """The number type of floating-point images. The default is float32. With uint16, the summary
    gives the scale and offset that restore the values."""
    pack: Literal["none", "delta"] | None
    """Set to delta to rearrange the arrays, without loss, so that they compress better. Needs the
    safetensors format."""


class ReplacePoses(Common, total=False):
    world_from_camera: ArrayLike | None
    """The new poses. They belong to consecutive frames from `first` on, to `indices`, or to
    pose_times (m)."""
    camera_from_world: ArrayLike | None
    """The inverse of world_from_camera."""
    first: Integer | None
    """The index of the frame that gets the first pose. The default is 0."""
    indices: ArrayLike | None
    """The index of each pose's frame, in rising order."""
    pose_times: ArrayLike | None
    """The time of each pose, in rising order. The poses are then interpolated to the timestamps
    (s)."""
    max_pose_gap: Number | None
    """With pose_times: the longest time allowed between a timestamp and the nearest pose. The
    default is 0.5 (s)."""
    format: Literal["json"] | None
    """The file format of the answer. If it is not given, the Accept header decides."""


class SceneCostmap(Common, total=False):
    up: ArrayLike | Literal["x", "y", "z", "-x", "-y", "-z"] | None
    """Which way is up in the world, as an axis such as z or -y, or as a vector. It is -y if a level
    camera was tracked from the identity. Required."""
    min_height: Number | None
    """The bottom of the band, measured along up from the world's origin. Keep it above the floor
    and its noise (m). Required."""
    max_height: Number | None
    """The top of the band, measured in the same way (m). Required."""
    bounds: ArrayLike | None
    """The area to cover: least x, least y, greatest x, greatest y, in the grid's axes. The default
    is the whole map (m)."""
    cell_size: Number | None
    """The side of a cell. The default is the scene's free_cell_size (m). From 1e-05 to 1000."""
    robot_radius: Number | None
    """Cells within this distance of an obstacle cost 99 (m). From 0 to 1000. By default 0."""
    inflation_radius: Number | None
    """The cost falls to 0 at this distance from the nearest obstacle (m). From 0 to 1000. By
    default 0.5."""
    max_distance: Number | None
    """Clearances are capped at this distance (m). From 1e-05 to 1000. By default 2."""
    min_seen: Number | None
    """A cell is free only if at least this share of the band above it was seen to be free. From 0
    to 1. By default 0.25."""
    min_weight: Number | None
    """Leave out surface whose weight is below this. A near reading adds 1 to the weight, and a far
    one less (frames). From 0 to 1000. By default 0."""
    format: Literal["safetensors", "json", "npy", "png"] | None
    """The file format of the answer. If it is not given, the Accept header decides."""
    outputs: Sequence[str] | str | None
    """The names of the arrays to return. Only these are computed. Any of occupancy, clearance,
    cost, picture, map_image."""
    dtype: Literal["float32", "float16", "uint16"] | None
    """The number type of floating-point images. The default is float32. With uint16, the summary
    gives the scale and offset that restore the values."""
    pack: Literal["none", "delta"] | None
    """Set to delta to rearrange the arrays, without loss, so that they compress better. Needs the
    safetensors format."""


class SceneEsdf(Common, total=False):
    bounds: ArrayLike | None
    """The box that the grid fills: least x, y and z, then greatest x, y and z. Surfaces outside it
    count too (m). Required."""
    voxel_size: Number | None
    """The side of a grid cell. The default is the scene's voxel_size (m). From 1e-05 to 100."""
    max_distance: Number | None
    """Distances are capped at this value (m). From 1e-05 to 1000. By default 10."""
    format: Literal["safetensors", "json", "npy"] | None
    """The file format of the answer. If it is not given, the Accept header decides."""
    outputs: Sequence[str] | str | None
    """The names of the arrays to return. Only these are computed. Any of distance, observed."""
    dtype: Literal["float32", "float16", "uint16"] | None
    """The number type of floating-point images. The default is float32. With uint16, the summary
    gives the scale and offset that restore the values."""
    pack: Literal["none", "delta"] | None
    """Set to delta to rearrange the arrays, without loss, so that they compress better. Needs the
    safetensors format."""


class ScorePoses(Common, total=False):
    poses: ArrayLike | None
    """The poses to score. Each is a `world_from_volume` (mm)."""
    views: Sequence[ViewsItem | AnyDict] | ViewsItem | AnyDict | None
    """The view from which each X-ray was taken. A DICOM X-ray needs none. If you give it a `carm`,
    each setting in that overrides the file's."""
    frames: Integer | None
    """The number of frames, for a sequence that is sent as separate files. Send all the frames of
    the first view, then all those of the second, and so on. From 1 to 1000."""
    quantity: Literal["transmission", "attenuation"] | None
    """The X-rays' polarity: `transmission` if bone is dark, or `attenuation` if it is white. The
    grey levels may have any scale."""
    width: Integer | None
    """If you give it, the images must have this width (pixels). From 1 to 4096."""
    height: Integer | None
    """If you give it, the images must have this height (pixels). From 1 to 4096."""
    select: str | None
    """Which camera to read from a calibration file that has several, such as P3, cam1 or CAM_BACK.
    For KITTI the default is P2."""
    rectified: bool | None
    """Whether the images are rectified. The default is true for KITTI and Argoverse. It is false
    for a ROS file, whose K and D are then used in place of P and R."""
    labels: ArrayLike | None
    """Compare only the voxels that have these labels, such as those of one bone."""
    metric: Literal["both", "ncc", "gradient_ncc"] | None
    """What the scores measure. `ncc` is the normalised cross-correlation of the line integrals,
    `gradient_ncc` is that of their image gradients, and `both` is the mean of the two. By default
    'both'."""
    method: Literal["exact", "linear"] | None
    """How a ray is integrated. `exact` treats each voxel as a box of constant attenuation. `linear`
    interpolates trilinearly, which is smoother and slower. By default 'exact'."""
    mu_water: Number | None
    """The linear attenuation coefficient at 0 HU. The default is that of water at about 30 keV. For
    a diagnostic beam it is nearer 0.02 (1/mm). By default 0.037."""
    mu_air: Number | None
    """The linear attenuation coefficient at -1000 HU (1/mm). By default 0.00046."""
    threshold: Number | None
    """Voxels below this value do not attenuate. About 200 leaves only bone (HU). By default
    -1000."""
    spectrum: Spectrum | AnyDict | None
    """The beam's spectrum, which adds beam hardening. Give `energies` and `weights`, or a tube's
    `kvp`. By default the beam has one energy."""
    frame: Literal["LPS", "RAS"] | None
    """The world's axes in this request and its answer. DICOM and ITK use `LPS`. NIfTI and 3D Slicer
    use `RAS`. By default 'LPS'."""
    format: Literal["safetensors", "json", "npy"] | None
    """The file format of the answer. If it is not given, the Accept header decides."""
    outputs: Sequence[str] | str | None
    """The names of the arrays to return. Only these are computed. Any of scores, xrays."""
    dtype: Literal["float32", "float16", "uint16"] | None
    """The number type of floating-point images. The default is float32. With uint16, the summary
    gives the scale and offset that restore the values."""
    pack: Literal["none", "delta"] | None
    """Set to delta to rearrange the arrays, without loss, so that they compress better. Needs the
    safetensors format."""


class SubtractObservation(Common, total=False):
    format: Literal["json"] | None
    """The file format of the answer. If it is not given, the Accept header decides."""
