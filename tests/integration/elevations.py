"""Small elevation models and clouds in many systems, and a map that gives heights back closely."""

import ctypes
import ctypes.util
import subprocess

import numpy as np
import pytest
from harness import BIN

from demo import heightmap_geotiff as geotiff
from demo import lidar_files

CORNER, UTM31, US_FOOT = (500000, 4000000), 32631, 1200 / 3937
ROWS, COLUMNS = np.mgrid[:16, :16]
FLAT = np.full((16, 16), 100, "f4")
HILL = (100 + COLUMNS / 4 - ROWS / 8).astype("f4")
CLOSELY = {"sigma": 0.01, "outlier_rate": 1e-6}


def tiff(heights, epsg=UTM31, origin=CORNER, cell=1, vertical=0, tags=None):
    place = geotiff.place(origin, (cell, cell), epsg, vertical=vertical)
    return geotiff.write(heights, place | (tags or {}))


def wkt(system, dialect="wkt1"):
    command = ["gdalsrsinfo", "--single-line", "-o", dialect, system]
    return subprocess.check_output(command).strip()


def cloud_of(heights, origin=CORNER, cell=1):
    """A point at each pixel's centre, of the class ground."""
    rows, columns = np.indices(heights.shape)
    x, y = origin[0] + (columns + 0.5) * cell, origin[1] - (rows + 0.5) * cell
    fields = [(name, "f8") for name in ("x", "y", "z", "intensity", "class", "withheld")]
    cloud = np.zeros(heights.size, fields)
    cloud["x"], cloud["y"], cloud["z"], cloud["class"] = x.ravel(), y.ravel(), heights.ravel(), 2
    return cloud


def las(cloud, keys=None, **options):
    """`keys` are GeoTIFF's, by id, or well-known text."""
    if isinstance(keys, dict):
        return lidar_files.las(cloud, (34735, geotiff.geo_keys(keys).tobytes()), **options)
    return lidar_files.las(cloud, keys and (2112, keys), **options)


def laz(file, folder):
    """The LAS file, compressed by LASzip."""
    if not (BIN / "raymill-laz").exists():
        pytest.skip("built without LASzip")
    own = next(BIN.parent.glob("lib/raymill/**/liblaszip*.so.8"), None)
    library = ctypes.CDLL(str(own) if own else ctypes.util.find_library("laszip"))

    def call(name, *arguments):
        assert getattr(library, f"laszip_{name}")(*arguments) == 0, name

    reader, writer, header, point = (ctypes.c_void_p() for _ in range(4))
    (folder / "plain.las").write_bytes(file)
    call("create", ctypes.byref(reader))
    call("create", ctypes.byref(writer))
    call("open_reader", reader, bytes(folder / "plain.las"), ctypes.byref(ctypes.c_int()))
    call("get_header_pointer", reader, ctypes.byref(header))
    call("get_point_pointer", reader, ctypes.byref(point))
    call("set_header", writer, header)
    call("request_native_extension", writer, 1)
    call("open_writer", writer, bytes(folder / "packed.laz"), 1)
    start, size = (int.from_bytes(file[a:b], "little") for a, b in ((96, 100), (105, 107)))
    for _ in range((len(file) - start) // size):
        call("read_point", reader)
        call("set_point", writer, point)
        call("write_point", writer)
    call("close_writer", writer)
    call("close_reader", reader)
    return (folder / "packed.laz").read_bytes()


class Map:
    """Its layers are 1 cm thick. A file is bytes, or a list of bytes and then their sidecars."""

    def __init__(self, curl, name):
        self.curl, self.path, self.count = curl, f"/v1/heightmaps/{name}", 0

    @staticmethod
    def parts(part, file):
        first, *sidecars = file if isinstance(file, list) else [file]
        return [(part, first), *(("sidecar", sidecar) for sidecar in sidecars)]

    def create(self, *templates, **params):
        parts = [part for file in templates for part in self.parts("template", file)]
        params = {"dz": 0.01, "replace": True, "durable": False} | params
        return self.curl.put(self.path, params, parts=parts)

    def add(self, file, **params):
        self.count += 1
        path = f"{self.path}/observations/{self.count}"
        return self.curl.put(path, CLOSELY | params, parts=self.parts("height", file))

    def read(self, output="height"):
        params = {"beta": 0, "mode_radius": 0.1, "outputs": output}
        return self.curl.get(f"{self.path}/estimate", params).ok().arrays[output]

    def merge(self, *files, grid=None, **params):
        """The heights, from a map of the files or of `grid`. `warnings` gets those of adding."""
        self.made = (
            (self.create(grid) if grid else self.create(*files, observation=params)).ok().json
        )
        self.added = [self.add(file, **params).ok().json for file in files]
        self.warnings = " ".join(text for one in self.added for text in one.get("warnings", []))
        return self.read()
