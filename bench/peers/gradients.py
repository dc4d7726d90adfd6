"""A training step's render and backward pass beside nanodrr's, and back-projection beside a render.

Both are called from PyTorch, on a GPU's tensors if there is one.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from raymill import Result

from bench.peers import _scans as scans
from bench.peers._renderers import Nanodrr, agreement, on_host
from bench.peers._rows import Bench, Peer, Row, installed, require
from bench.peers.drr import PACKAGES as PACKAGES
from bench.peers.drr import has_cuda

TRAINING_SIDE = 256


def cosine(ours: Any, theirs: Any) -> float:
    return float((ours * theirs).sum() / (ours.norm() * theirs.norm()))


class Steps:
    """The rows of one scan."""

    def __init__(self, bench: Bench, scan: scans.Scan):
        self.bench, self.scan = bench, scan
        self.device = "cuda" if bench.on_gpu and has_cuda() else "cpu"
        self.poses = scans.world_from_cameras(32 if bench.on_gpu else 2)
        self.volume = bench.client.put_volume("bench", scan.hu, world_from_voxel=scan.affine)

    def tensor(self, values: Any) -> Any:
        import torch

        return torch.tensor(np.array(values), dtype=torch.float32, device=self.device)

    def wait(self) -> None:
        import torch

        if self.device == "cuda":
            torch.cuda.synchronize()

    def step(self, render: Callable[[Any], Any], poses: Any, target: Any) -> tuple[Any, Any]:
        """The images, and the gradient of their squared error by the cameras' positions."""
        poses.grad = None
        images = render(poses).view_as(target)
        (images - target).square().mean().backward()
        found = images.detach().clone(), poses.grad[:, :3, 3].clone()  # CUDA graphs reuse theirs
        self.wait()
        return found

    def sampled(self, target: Any) -> Iterator[Peer]:
        if self.device != "cuda" or not installed("nanodrr"):
            return
        nanodrr = Nanodrr(self.scan, self.device, self.bench.compile, TRAINING_SIDE)
        poses = self.tensor(self.poses @ scans.MIRROR).requires_grad_()
        for samples in 120, 500:
            for form, drr in nanodrr.forms.items():
                render = partial(drr, nanodrr.plain, n_samples=samples)
                call = partial(self.step, render, poses, target)
                yield Peer(f"nanodrr, {samples} samples{form}", call, compare_steps)

    def training(self, name: str, title: str, **options: Any) -> Row:
        from raymill.torch import DRR

        K = self.tensor(scans.pinholes(self.poses, side=TRAINING_SIDE)[0]["K"]).cpu()
        size: dict[str, Any] = {"width": TRAINING_SIDE, "height": TRAINING_SIDE}
        drr = DRR(self.volume, K, sid=scans.SID, quantity="attenuation", **size, **options)
        shift = np.zeros((4, 4))
        shift[:3, 3] = 6, -4, 8
        target = drr(world_from_camera=self.tensor(self.poses + shift)).clone()
        poses = self.tensor(self.poses).requires_grad_()

        def check(found: tuple[Any, Any]) -> str:
            aim = cosine(-found[1].mean(0), self.tensor(shift[:3, 3]))
            return require(
                aim > 0.7, f"the descent's cosine with the way to the target is {aim:.2f}"
            )

        call = partial(self.step, lambda poses: drr(world_from_camera=poses), poses, target)
        peers = () if options else self.sampled(target)
        return Row(name, title, call, check, peers, len(self.poses))

    def backprojection(self, name: str, side: int) -> Row:
        views = scans.pinholes(self.poses, side=side)
        params: dict[str, Any] = {"views": views, "device": self.device, "quantity": "attenuation"}
        images = self.tensor(np.random.default_rng(0).random((len(views), side, side)))

        def render() -> Result:
            return self.volume.drr(width=side, height=side, **params)

        def check(result: Result) -> str:
            on_images = np.sum(on_host(render()["image"]) * on_host(images), dtype=float)
            error = abs(
                np.sum(on_host(result["volume"]) * self.scan.mu, dtype=float) / on_images - 1
            )
            return require(error < 1e-5, f"the adjoint identity holds to {error:.0e}")

        title = f"back-projection of {len(views)} X-rays of {side} x {side}"
        forward = Peer("raymill's render", render, lambda result, _: check(result))
        call = partial(self.volume.backproject, images, **params)
        return Row(name, title, call, check, [forward], len(views))

    def rows(self) -> Iterator[Row]:
        title = f"forward and backward for {len(self.poses)} poses at 256 x 256"
        makers: dict[str, Callable[[str], Row]] = {
            "poses": partial(self.training, title=title),
            "product": partial(
                self.training, title="the same with keep_jacobian=False", keep_jacobian=False
            ),
            "linear": partial(self.training, title="the same with linear", method="linear"),
            "backproject": partial(self.backprojection, side=scans.SIDE),
            "backproject-256": partial(self.backprojection, side=TRAINING_SIDE),
        }
        for key, make in makers.items():
            if self.bench.wants(name := f"gradients/{self.scan.name}/{key}"):
                yield make(name)
        self.volume.delete()


def compare_steps(ours: tuple[Any, Any], theirs: tuple[Any, Any]) -> str:
    alike = cosine(ours[1], theirs[1])
    images = agreement(ours[0], theirs[0], 0.01)
    return require(alike > 0.95, f"{images}; the gradients' cosine is {alike:.3f}")


def rows(bench: Bench) -> Iterator[Row]:
    if not installed("torch"):
        return
    if bench.wants("gradients/chest") and (folder := scans.chest_folder(bench.ct)):
        yield from Steps(bench, scans.chest(folder)).rows()
    if bench.wants("gradients/phantom"):
        yield from Steps(bench, scans.phantom()).rows()
