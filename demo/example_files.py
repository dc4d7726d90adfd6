"""Files that single examples of the manual name, made from the scenes of the other samples."""

import io

import numpy as np
from numpy.lib import recfunctions
from PIL import Image

from demo import heightmap, heightmap_geotiff, lidar, lidar_files
from demo.drr_files import dicom, dicom_series
from demo.heightmap_scene import observe
from demo.lidar_street import LASERS_64, make_camera, make_street

XA_STORAGE = "1.2.840.10008.5.1.4.1.1.12.1"
SID_MM, SOD_MM, DETECTOR_MM, RAY_STEP_MM = 1200, 800, 672, 2
WATER_PER_MM = 0.02
UTM_31_NORTH = (
    'PROJCS["WGS_1984_UTM_Zone_31N",GEOGCS["GCS_WGS_1984",DATUM["D_WGS_1984",'
    'SPHEROID["WGS_1984",6378137,298.257223563]],PRIMEM["Greenwich",0],'
    'UNIT["Degree",0.0174532925199433]],PROJECTION["Transverse_Mercator"],'
    'PARAMETER["False_Easting",500000],PARAMETER["False_Northing",0],'
    'PARAMETER["Central_Meridian",3],PARAMETER["Scale_Factor",0.9996],'
    'PARAMETER["Latitude_Of_Origin",0],UNIT["Meter",1]]'
)


def _xray(
    hu: np.ndarray,
    affine: np.ndarray,
    primary_degrees: float,
    size: int = 96,
    shift_mm: tuple = (0, 0, 0),
) -> bytes:
    """A C-arm's view, as DICOM, of a volume whose centre is `shift_mm` from the isocentre."""
    pixel_mm = DETECTOR_MM // size
    sine, cosine = np.sin(np.radians(primary_degrees)), np.cos(np.radians(primary_degrees))
    beam, right, down = np.array([[sine, -cosine, 0], [cosine, sine, 0], [0, 0, -1]])
    offsets = (np.arange(size) - (size - 1) / 2) * pixel_mm
    rays = SID_MM * beam + offsets[:, None, None] * down + offsets[:, None] * right
    rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
    shape, voxel_from_mm = np.array(hu.shape[::-1]), np.linalg.inv(affine[:3, :3])
    source = (shape - 1) / 2 - voxel_from_mm @ (SOD_MM * beam + shift_mm)
    steps = rays @ voxel_from_mm.T
    density = np.pad(np.maximum(1 + hu / 1000, 0), 1)
    water_mm = np.zeros(rays.shape[:2])
    for distance in range(SOD_MM - 300, SOD_MM + 300, RAY_STEP_MM):
        x, y, z = (np.rint(source + distance * steps).clip(-1, shape) + 1).astype(int).T
        water_mm += RAY_STEP_MM * density[z, y, x].T
    return dicom(
        np.rint(60000 * np.exp(-WATER_PER_MM * water_mm)).astype(np.uint16),
        SOPClassUID=XA_STORAGE,
        Modality="XA",
        DistanceSourceToDetector=SID_MM,
        DistanceSourceToPatient=SOD_MM,
        ImagerPixelSpacing=[pixel_mm] * 2,
        PositionerPrimaryAngle=primary_degrees,
        PositionerSecondaryAngle=0,
        PixelIntensityRelationship="LIN",
        PixelIntensityRelationshipSign=1,
    )


def for_registration(hu: np.ndarray, affine: np.ndarray) -> dict[str, bytes]:
    slices = {f"ct/{index}.dcm": file for index, file in enumerate(dicom_series(hu, affine))}
    return slices | {"frontal.dcm": _xray(hu, affine, 0), "lateral.dcm": _xray(hu, affine, 90)}


def of_moved_patient(hu: np.ndarray, affine: np.ndarray) -> dict[str, bytes]:
    """Two X-rays of a patient who lies 20 mm aside, and is turned by 6 degrees about y."""
    sine, cosine = np.sin(np.radians(6)), np.cos(np.radians(6))
    turned = np.array([[cosine, 0, sine], [0, 1, 0], [-sine, 0, cosine]]) @ affine[:3, :3]
    views = {"frontal.dcm": 0, "oblique.dcm": 60}
    return {name: _xray(hu, turned, angle, 224, (16, 0, -12)) for name, angle in views.items()}


def for_calibration() -> dict[str, bytes]:
    """Three streets, and a calibration that is turned by two degrees."""
    camera, files = make_camera(lidar.EYE, 480, 160), {}
    for seed in range(3):
        street, photo = make_street(seed), io.BytesIO()
        Image.fromarray(street.photo(camera)).save(photo, "JPEG", quality=90)
        scan = street.scan(LASERS_64, 900)
        files[f"photos/{seed}.jpg"] = photo.getvalue()
        files[f"scans/{seed}.bin"] = scan[scan[:, 0] > 0.9 * np.abs(scan[:, 1])].tobytes()
    sine, cosine = np.sin(np.radians(2)), np.cos(np.radians(2))
    camera["camera_from_lidar"][:3, :3] = camera["camera_from_lidar"][:3, :3] @ [
        [cosine, -sine, 0],
        [sine, cosine, 0],
        [0, 0, 1],
    ]
    return files | {"rough.yaml": lidar_files.autoware_yaml(camera)}


def for_motion(scan: np.ndarray) -> dict[str, bytes]:
    """The scan as a lidar sees it at 14 m/s, in a turn of 0.1 s that faces forward halfway."""
    seconds = 0.05 - 0.05 * np.arctan2(scan[:, 1], scan[:, 0]) / np.pi
    cloud = lidar_files.as_records(scan.copy())
    cloud["x"] -= 14 * (seconds - 0.05)
    timed = recfunctions.append_fields(cloud, "t", (1e9 * seconds).astype("u4"), usemask=False)
    return {"timed.pcd": lidar_files.pcd(timed)}


def for_coordinates(truth: np.ndarray) -> dict[str, bytes]:
    """The town as a cloud, and as a plain TIFF that its sidecars place."""
    random = np.random.default_rng(2)
    west, north = heightmap.PLACE[heightmap_geotiff.TIE_POINT][3:5]
    rows, columns = np.indices(truth.shape).reshape(2, -1)
    points = [west + columns + 0.5, north - rows - 0.5, truth.ravel(), np.zeros(truth.size)]
    cloud = lidar_files.as_records(np.column_stack(points))
    return {
        "survey.las": lidar_files.las(cloud, (2112, UTM_31_NORTH.encode() + b"\0")),
        "old/dsm.tif": heightmap_geotiff.write(observe(truth, random), {}),
        "old/dsm.tfw": f"1\n0\n0\n-1\n{west + 0.5}\n{north - 0.5}\n".encode(),
        "old/dsm.prj": UTM_31_NORTH.encode(),
    }
