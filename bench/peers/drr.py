"""X-rays of 512 x 512 pixels, of a real chest CT and of a noise phantom.

A GPU's peers are nanodrr and DiffDRR, and a CPU's is plastimatch.
"""

import io
import shutil
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from PIL import Image
from raymill import Result

from bench.peers import _scans as scans
from bench.peers._renderers import Nanodrr, diffdrr, on_host, plastimatch, to_numpy
from bench.peers._rows import Bench, Peer, Row, installed, require

PACKAGES = {"nanodrr": "nanodrr", "diffdrr": "diffdrr", "nibabel": "nibabel"}
SPECTRUM = {"energies": [40, 60, 80, 100], "weights": [3, 4, 2, 1]}
PHOTONS = 1e5


def has_cuda() -> bool:
    if not installed("torch"):
        return False
    import torch

    return torch.cuda.is_available()


def as_tensor(images: Any) -> Any:
    import torch

    tensor = torch.from_dlpack(images)
    torch.cuda.synchronize()
    return tensor


def as_used_tensor(images: Any) -> Any:
    """CUDA work between calls, as in training, makes the GPU change from one process to another."""
    tensor = as_tensor(images)
    tensor.sum().item()
    return tensor


class Shots:
    """The rows of one scan."""

    def __init__(self, bench: Bench, scan: scans.Scan):
        self.bench, self.scan = bench, scan
        self.poses = scans.world_from_cameras(32 if bench.on_gpu else 8)
        self.views = scans.pinholes(self.poses)
        self.volume = bench.client.put_volume(
            "bench", scan.hu, scan.labels, world_from_voxel=scan.affine
        )

    @cached_property
    def cuda(self) -> bool:
        """Importing PyTorch takes seconds, so it waits for a row that needs it."""
        return self.bench.on_gpu and has_cuda()

    def render(self, views: list[dict[str, Any]] | None = None, **params: Any) -> Result:
        params = {"width": scans.SIDE, "height": scans.SIDE, "quantity": "attenuation", **params}
        orbit = None if views else scans.orbit(len(self.views))
        return self.volume.drr(views=views, orbit=orbit, **params)

    def render_to_cuda(
        self, deliver: Callable[[Any], Any], views: list[dict[str, Any]] | None = None
    ) -> Result:
        result = self.render(views, device="cuda")
        deliver(result["image"])
        return result

    def check(self, result: Result, mean_limit: float = 2e-4) -> str:
        images = on_host(result["image"])[:, None]
        images = np.hstack([images, result["channels"]]) if "channels" in result else images
        rays = np.random.default_rng(0).integers(0, [len(images), scans.SIDE, scans.SIDE], (30, 3))
        wanted = np.array([scans.integrals(self.scan, self.poses[i], u, v) for i, u, v in rays])
        found = np.array([images[i, :, v, u] for i, u, v in rays])
        error = np.abs(found - wanted[:, : found.shape[1]]).mean() / wanted.max()
        return require(error < mean_limit, f"30 rays are {error:.1e} from sums in small steps")

    def check_noise(self, result: Result) -> str:
        expected = PHOTONS * self.render(spectrum=SPECTRUM, quantity="transmission")["image"][0]
        deviations = (PHOTONS * np.exp(-result["image"][0]) - expected) / np.sqrt(expected)
        spread = np.sqrt(np.mean(deviations**2))
        return require(abs(spread - 1) < 0.02, f"the noise is {spread:.3f} times Poisson's")

    def check_picture(self, result: Result) -> str:
        greys = np.array(Image.open(io.BytesIO(result.content)), int).ravel()
        steps = np.diff(greys[np.argsort(self.render(self.views[:1])["image"].ravel())])
        return require(steps.min() >= 0 and steps.sum() > 200, "greys rise with the integral")

    def check_summary(self, result: Result) -> str:
        same = result.summary["views"] == self.render().summary["views"]
        return require(same, "the views are those that come with the images")

    @cached_property
    def nanodrr(self) -> Nanodrr:
        return Nanodrr(self.scan, "cuda", self.bench.compile)

    def sampled(
        self, samples: int, deliver: Callable[[Any], Any], count: int = 32, labelled: bool = False
    ) -> Iterator[Peer]:
        if self.cuda and installed("nanodrr"):
            yield from self.nanodrr.peers(self.poses[:count], samples, deliver, labelled)

    def exact(self, count: int) -> Iterator[Peer]:
        if self.cuda and count == 1 and installed("diffdrr"):
            yield from diffdrr(self.scan, self.poses[:1], "cuda", self.render)
        if not self.bench.on_gpu and count > 1 and shutil.which("plastimatch"):
            yield from plastimatch(self.scan, count, self.render)

    def rows(self) -> Iterator[Row]:
        count, first = len(self.views), self.views[:1]

        def row(
            name: str,
            title: str,
            call: Callable[[], Result],
            target_ms: float | None = None,
            peers: Iterable[Peer] = (),
            check: Callable[[Result], str] = self.check,
            items: int = count,
        ) -> Row:
            return Row(f"drr/{self.scan.name}/{name}", title, call, check, peers, items, target_ms)

        names = (f"drr/{self.scan.name}/{name}" for name in ("cuda", "training"))
        if any(map(self.bench.wants, names)) and self.cuda:
            yield row(
                "cuda",
                f"{count} exact X-rays into a CUDA tensor",
                lambda: self.render_to_cuda(as_tensor),
                0.10,
                self.sampled(120, as_tensor),
            )
            yield row(
                "training",
                "the same from a list of poses, with CUDA work between calls",
                lambda: self.render_to_cuda(as_used_tensor, self.views),
                peers=self.sampled(120, as_used_tensor),
            )
        yield row(
            "numpy",
            f"{count} exact X-rays into numpy",
            self.render,
            0.15,
            chain(self.sampled(120, to_numpy), self.exact(count)),
        )
        yield row(
            "linear",
            f"{count} linear X-rays into numpy",
            lambda: self.render(method="linear"),
            0.5,
            self.sampled(500, to_numpy),
            lambda result: self.check(result, 0.01),
        )
        yield row(
            "labels",
            f"{count} X-rays with four label channels",
            lambda: self.render(labels=self.scan.lists),
            0.9,
            self.sampled(120, to_numpy, labelled=True),
        )
        yield row(
            "spectrum",
            f"{count} X-rays with a spectrum and noise",
            lambda: self.render(spectrum=SPECTRUM, photons=PHOTONS, seed=1),
            0.3,
            check=self.check_noise,
        )
        yield row(
            "summary",
            f"the summary alone of {count} X-rays",
            lambda: self.render(format="json"),
            check=self.check_summary,
        )
        yield row(
            "single",
            "one exact X-ray into numpy",
            lambda: self.render(first),
            peers=chain(self.sampled(120, to_numpy, 1), self.exact(1)),
            items=1,
        )
        yield row(
            "png",
            "one X-ray as PNG",
            lambda: self.render(first, format="png"),
            2.5,
            check=self.check_picture,
            items=1,
        )
        self.volume.delete()


def rows(bench: Bench) -> Iterator[Row]:
    if bench.wants("drr/chest") and (folder := scans.chest_folder(bench.ct)):
        yield from Shots(bench, scans.chest(folder)).rows()
    if bench.wants("drr/phantom"):
        yield from Shots(bench, scans.phantom()).rows()
