"""plastimatch, nanodrr and DiffDRR as peers. Each geometry is converted as docs/drr.md says."""

import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from raymill import Result

from bench.peers._rows import Peer, Timed, require
from bench.peers._scans import CHANNELS, DETECTOR_MM, MIRROR, PIXEL_MM, SID, SIDE, Scan, pinholes
from demo.drr_files import metaimage

Render = Callable[[list[dict[str, Any]]], Result]  # raymill's images of these views


def on_host(array: Any) -> np.ndarray:
    if isinstance(array, np.ndarray):
        return array
    import torch

    return torch.from_dlpack(array).cpu().numpy()


def agreement(ours: Any, theirs: Any, mean_limit: float) -> str:
    ours = on_host(ours)
    error = np.abs(on_host(theirs).reshape(ours.shape) - ours) / ours.max()
    finding = f"mean {error.mean():.1e}, worst {error.max():.1e} of the largest integral"
    return require(error.mean() < mean_limit, finding)


def to_numpy(images: Any) -> np.ndarray:
    """By way of pinned memory, which is PyTorch's quickest."""
    import torch

    copy = images.to("cpu", non_blocking=True)
    if images.is_cuda:
        torch.cuda.synchronize()
    return copy.numpy()


def plastimatch(scan: Scan, count: int, render: Render) -> Iterator[Peer]:
    """Its time is that of one view more, less that of one view, which takes out reading the CT."""
    temporary = tempfile.TemporaryDirectory()
    # It drops the last voxel of each ray, so it gets a margin of empty ones.
    affine = scan.affine.copy()
    affine[:3, 3] -= scan.spacing
    Path(temporary.name, "mu.mha").write_bytes(metaimage(np.pad(scan.mu, 1), affine))

    def ms(views: int) -> float:
        command = f"plastimatch drr -i exact -P none -t raw -y 20 -N {360 / count} -a {views}"
        sizes = ["-r", f"{SIDE} {SIDE}", "-z", f"{DETECTOR_MM} {DETECTOR_MM}"]
        arguments = [*command.split(), *sizes, "-O", "view", "mu.mha"]
        start = time.perf_counter()
        subprocess.run(arguments, cwd=temporary.name, check=True, capture_output=True)
        return 1e3 * (time.perf_counter() - start)

    def compare(*_: object) -> str:
        images, views = [], []
        for index in range(count):
            path = Path(temporary.name, f"view{index:04}.txt")
            u, v, *matrix = map(float, path.read_text().split()[:14])
            views.append({"P": [[1, 0, u], [0, 1, v], [0, 0, 1]] @ np.reshape(matrix, (3, 4))})
            # Its lengths are centimetres.
            images.append(10 * np.fromfile(path.with_suffix(".raw"), np.float32))
        return agreement(render(views)["image"], np.array(images), 1e-5)

    yield Peer("plastimatch, exact", lambda: Timed(None, ms(count + 1) - ms(1)), compare)


def diffdrr(scan: Scan, poses: np.ndarray, device: str, render: Render) -> Iterator[Peer]:
    import torch
    from diffdrr.drr import DRR
    from diffdrr.pose import RigidTransform

    image = SimpleNamespace(data=torch.tensor(scan.mu.T.copy()), affine=scan.affine)
    subject = SimpleNamespace(volume=image, density=image, mask=None, reorient=torch.eye(4))
    pose = RigidTransform(torch.tensor(poses, dtype=torch.float32, device=device))
    drr = torch.no_grad()(DRR(subject, SID, SIDE, PIXEL_MM).to(device).forward)

    def compare(_: Result, theirs: np.ndarray) -> str:
        return agreement(render(pinholes(poses, -1))["image"], theirs, 1e-5)

    yield Peer("DiffDRR, exact", lambda: to_numpy(drr(pose)), compare)


class Nanodrr:
    """It spreads its samples over a ray's part in the volume: 120 are about 3 mm apart."""

    def __init__(self, scan: Scan, device: str, compile: bool, side: int = SIDE):
        import torch
        from nanodrr.drr import DRR

        self.scan, self.device = scan, device
        pixel_mm = DETECTOR_MM / side
        drr = DRR.from_carm_intrinsics(SID, pixel_mm, pixel_mm, 0, 0, side, side).to(device)
        self.forms = {"": drr}
        if compile:
            torch.compiler.reset()
            self.forms[", compiled"] = torch.compile(drr, mode="reduce-overhead", dynamic=False)

    def _subject(self, channels: int) -> Any:
        import torch
        from nanodrr.data import Subject

        image, label = (
            SimpleNamespace(
                data=torch.from_numpy(values).to(self.device).permute(2, 1, 0)[None],
                affine=self.scan.affine,
                get_center=lambda: [0] * 3,
            )
            for values in (self.scan.mu, self.scan.channel)
        )
        label = label if channels else None  # type: ignore[assignment]
        return Subject.from_images(image, label, channels, convert_to_mu=False).to(self.device)

    @cached_property
    def plain(self) -> Any:
        return self._subject(0)

    def peers(
        self, poses: np.ndarray, samples: int, deliver: Callable[[Any], Any], labelled: bool = False
    ) -> Iterator[Peer]:
        import torch

        subject = self._subject(CHANNELS) if labelled else self.plain
        rt_inv = torch.tensor(poses @ MIRROR, dtype=torch.float32, device=self.device)

        def compare(ours: Result, theirs: Any) -> str:
            if labelled:
                return agreement(ours["channels"], theirs[:, 1:], 0.01)
            return agreement(ours["image"], theirs, 0.01)

        for form, drr in self.forms.items():

            @torch.no_grad()
            def call(drr: Any = drr) -> Any:
                return deliver(drr(subject, rt_inv, samples))

            yield Peer(f"nanodrr, {samples} samples{form}", call, compare)
