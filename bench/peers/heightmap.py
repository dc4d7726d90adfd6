"""The measured estimate of ten generated 2048 x 2048 models, beside their per-cell median.

The median is a cheaper and worse answer, so both errors against the true surface are given. Each
side starts with the models in its own memory, and ends with the heights in the caller's.
"""

import warnings
from collections.abc import Iterator

import numpy as np
from raymill import Result

from bench.peers._rows import Bench, Peer, Row, installed, require
from demo import heightmap_geotiff
from demo.heightmap_scene import observe, rmse, town

PACKAGES: dict[str, str] = {}  # CuPy's package depends on the CUDA version: install it yourself


def median(stack: np.ndarray, truth: np.ndarray, on_gpu: bool) -> Iterator[Peer]:
    def compare(ours: Result, theirs: np.ndarray) -> str:
        apart = np.nanmedian(np.abs(ours["height"] - theirs))
        errors = f"RMSE {rmse(theirs, truth):.2f} m against {rmse(ours['height'], truth):.2f} m"
        return require(apart < 0.2, f"typically {apart:.2f} m apart; {errors}")

    def in_numpy() -> np.ndarray:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)  # about cells that are all holes
            return np.nanmedian(stack, 0)

    if on_gpu and installed("cupy"):
        import cupy

        resident = cupy.asarray(stack)
        yield Peer("CuPy's median", lambda: cupy.nanmedian(resident, 0).get(), compare)
    else:
        yield Peer("NumPy's median", in_numpy, compare)


def rows(bench: Bench) -> Iterator[Row]:
    quarter, random = np.tile(town(512, 512), (2, 2)), np.random.default_rng(0)
    truth = np.tile(quarter, (2, 2))
    stack = np.tile([observe(quarter, random) for _ in range(10)], (2, 2))
    heightmap = bench.client.put_heightmap(
        "bench", width=2048, height=2048, z_min=0, z_max=128, durable=False
    )
    for index, model in enumerate(stack):
        heightmap.add(str(index), model)

    def heights() -> Result:
        return heightmap.estimate(outputs=["height"])

    def check(result: Result) -> str:
        error = rmse(result["height"], truth)
        return require(error < 0.25, f"RMSE {error:.2f} m")

    def check_file(result: Result) -> str:
        bands = heightmap_geotiff.read(result.content)[0]
        same = np.array_equal(bands[0], heights()["height"], equal_nan=True)
        return require(same, f"the first of {len(bands)} bands equals the array")

    title = "a 2048 x 2048 surface from ten models"
    yield Row("heightmap/estimate", title, heights, check, median(stack, truth, bench.on_gpu))
    yield Row(
        "heightmap/geotiff",
        "that surface's four bands as GeoTIFF",
        lambda: heightmap.estimate(format="tiff"),
        check_file,
        target_ms=30,
    )
    heightmap.delete()
