"""X-rays inside PyTorch's autograd. Only this module needs PyTorch."""

import os
import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.util import Finalize
from typing import Any

import numpy as np
import torch
from torch import Tensor

from raymill import errors
from raymill.message import Batch
from raymill.operations import Volume
from raymill.result import Result

__all__ = ["DRR", "motion"]

_OF_A_VIEW = ("sid", "z_sign", "swap_axes")
_NOT_TAKEN = ("outputs", "format", "dtype", "device")
_HALVES = (torch.float16, torch.bfloat16)
_AXES = np.cross(np.eye(3)[:, None], np.eye(3)).transpose(0, 2, 1)  # _AXES[i] @ p is axis i x p


def _as_tensor(values: Any) -> Any:
    return (
        values
        if values is None or isinstance(values, Tensor)
        else torch.tensor(np.array(values, float))
    )


def motion(parameters: Tensor, center: Any = (0, 0, 0)) -> Tensor:
    """Makes rigid motions, [..., 4, 4], from six numbers each, [..., 6].

    The numbers are a shift in millimetres and then a rotation vector in degrees. The rotation is
    about `center`, and is applied first.
    """
    parameters = torch.as_tensor(parameters)
    if parameters.shape[-1:] != (6,):
        raise ValueError(f"a motion is [..., 6], not {list(parameters.shape)}")
    if not parameters.is_floating_point():
        parameters = parameters.to(torch.get_default_dtype())
    shift, turn = parameters[..., :3], torch.deg2rad(parameters[..., 3:])
    cross = (turn[..., None, None] * parameters.new_tensor(_AXES)).sum(-3)
    half_turns = turn.square().sum(-1).add(1e-24).sqrt()[..., None, None] / torch.pi
    # Sums of products, since autocast would round a matrix product to 16 bits.
    squared = (cross[..., None] * cross[..., None, :, :]).sum(-2)
    change = half_turns.sinc() * cross + (half_turns / 2).sinc().square() / 2 * squared
    offset = shift - (change * _as_tensor(center).to(parameters)[..., None, :]).sum(-1)
    top = torch.cat([change, offset[..., None]], -1)
    return torch.nn.functional.pad(top, (0, 0, 0, 1)) + torch.eye(4).to(parameters)


def _duals(center: np.ndarray) -> np.ndarray:
    """[6, 4, 4]: an identity pose's gradient, given 1 by each of the volume's six motions."""
    duals = np.zeros((6, 4, 4))
    duals[:3, :3, :3] = np.tensordot(np.cross(center, np.eye(3)), _AXES, 1) / 2
    duals[:3, :3, 3] = np.eye(3)
    duals[3:, :3, :3] = np.degrees(_AXES) / 2
    return duals


def _on_host(values: Tensor) -> np.ndarray:
    return values.detach().cpu().numpy().astype(float)


def _stacked(poses: Tensor, K: Tensor) -> tuple[tuple[int, ...], Tensor, Tensor]:
    """The batch's shape, its poses as [views, 4, 4], and K as [views, 3, 3] or one [3, 3] for all.
    Each operation that is spared here is spared in the backward pass too."""
    if poses.shape[-2:] != (4, 4) or K.shape[-2:] != (3, 3):
        raise ValueError(
            "poses are [..., 4, 4] and K is [..., 3, 3], "
            f"not {list(poses.shape)} and {list(K.shape)}"
        )
    if poses.dtype in _HALVES or K.dtype in _HALVES:
        raise ValueError(
            f"poses and K need 32 bits or more, not {poses.dtype} and {K.dtype}: "
            "compose poses outside autocast"
        )
    if not poses.numel() or not K.numel():
        raise ValueError("the batch is empty: give at least one pose and one K")
    batch: tuple[int, ...] = poses.shape[:-2]
    if K.ndim > 2:
        batch = np.broadcast_shapes(batch, K.shape[:-2])
        poses, K = poses.expand(*batch, 4, 4), K.expand(*batch, 3, 3).reshape(-1, 3, 3)
    return batch, poses if poses.ndim == 3 else poses.reshape(-1, 4, 4), K


def _tensor(array: Any, device: torch.device) -> Tensor:
    if isinstance(array, np.ndarray):
        return torch.from_numpy(np.require(array, requirements="W")).to(device)
    return torch.from_dlpack(array.__dlpack__())  # a bare capsule spares the look-up of streams


def _sendable(values: Tensor) -> Any:
    values = values.detach().float()
    return values if values.is_cuda else values.cpu().numpy()


def _delete(volume: Volume[Result]) -> None:
    with suppress(errors.Error):
        volume.delete()


class _Session:
    """What a module keeps in one process: its volume's place, and a copy for a caller's voxels."""

    def __init__(self, volume: Volume[Result], frame: str):
        self.process = os.getpid()
        self._copy_lock = threading.Lock()
        self._volume = volume
        self._frame: dict[str, Any] = {"frame": frame}
        self._copy: Volume[Result] | None = None
        self._duals, self._duals_version = np.empty(0), ""
        self._shares_gpu = True

    @contextmanager
    def voxels(self, hu: Tensor | None) -> Iterator[Volume[Result]]:
        """A volume that has those values until the block ends, or for None the module's own."""
        if hu is None:
            yield self._volume
        else:
            with self._copy_lock:
                yield self._copy_with(hu)

    def _copy_with(self, hu: Tensor) -> Volume[Result]:
        if self._copy is not None:
            with suppress(errors.NotFound):  # a restart loses it
                self._copy.put_voxels(_sendable(hu))
                return self._copy
        grid = self._volume.describe().summary
        if list(hu.shape) != grid["size"][::-1]:
            raise ValueError(f"hu must be {grid['size'][::-1]}, as [z, y, x], not {list(hu.shape)}")
        copy = Volume(self._volume._call, f"torch-{secrets.token_hex(8)}")
        copy.put(_sendable(hu), world_from_voxel=grid["world_from_voxel"], durable=False)
        # Unlike weakref.finalize, this runs when a DataLoader's worker ends, and only for its own.
        Finalize(self, _delete, (copy,), exitpriority=0)
        self._copy = copy
        return copy

    def duals(self, volume: Volume[Result], version: str) -> np.ndarray:
        """Its centre is asked for again only if the name has been given to another volume."""
        version = volume.name if volume is self._copy else version
        if version != self._duals_version:
            self._duals = _duals(volume.describe(**self._frame).summary["center"])
            self._duals_version = version
        return self._duals

    def ask(self, call: Callable[..., Result], device: torch.device, **params: Any) -> Result:
        """Its arrays are on that GPU, or else on the host."""
        if device.type == "cuda" and self._shares_gpu:
            try:
                return call(device=device, **params)
            except errors.NoCuda:
                self._shares_gpu = False
        return call(**params)


@dataclass
class _Shot:
    """One call of a module."""

    session: _Session
    params: dict[str, Any]
    device: torch.device
    poses: np.ndarray
    inverted: bool  # the poses are world_from_camera
    keeps_jacobian: bool

    def render(self, hu: Tensor | None, output: str) -> tuple[Tensor, Volume[Result], str]:
        """Also gives the volume that was rendered, and its version."""
        with self.session.voxels(hu) as volume:
            result = self.session.ask(volume.drr, self.device, outputs=output, **self.params)
        return _tensor(result[output], self.device), volume, str(result.etag)

    def by_views(self, hu: Tensor | None, by_image: Tensor) -> Result:
        with self.session.voxels(hu) as volume:
            return volume.gradient(_sendable(by_image), **self.params)

    def chain(self, duals: np.ndarray, poses: Tensor) -> Tensor:
        """[views, 6, 4, 4]: each pose's gradient, given 1 by each of the volume's six motions."""
        if self.inverted:
            by_rows = np.linalg.inv(self.poses).reshape(-1, 4) @ -duals.reshape(24, 4).T
            chain = by_rows.reshape(-1, 4, 6, 4).transpose(0, 2, 3, 1)
        else:
            chain = self.poses[:, None] @ duals
        chain = chain.astype(float if poses.dtype == torch.float64 else np.float32, order="C")
        return torch.from_numpy(chain).to(poses.device, non_blocking=poses.is_cuda)

    def by_voxels(self, volume: Volume[Result], hu: Tensor, by_integral: Tensor) -> Tensor:
        params = {**self.params, "quantity": None, "image": _sendable(by_integral)}
        result = self.session.ask(volume.backproject, hu.device, **params)
        by_hu = _tensor(result["volume"], hu.device) * result.summary["mu_per_hu"]
        return by_hu.masked_fill_(hu < result.summary["least_hu"], 0).to(hu.dtype)


class _Render(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, shot: _Shot, poses: Tensor | None, K: Tensor | None, hu: Tensor | None
    ) -> Tensor:
        _, for_poses, for_K, for_hu = ctx.needs_input_grad
        jacobian = None
        if for_poses and shot.keeps_jacobian and not for_K:
            planes, ctx.volume, version = shot.render(hu, "image_and_jacobian")
            image, jacobian = planes.select(1, 0).clone(), planes.narrow(1, 1, 6)
        else:
            image, ctx.volume, version = shot.render(hu, "image")
        ctx.shot = shot
        if poses is not None and for_poses:  # here, since a GPU's backward thread wakes cold
            ctx.chain = shot.chain(shot.session.duals(ctx.volume, version), poses)
        is_integral = str(shot.params.get("quantity")).lower() == "attenuation"
        ctx.save_for_backward(poses, K, hu, jacobian, image if for_hu and not is_integral else None)
        return image

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, by_image: Tensor) -> tuple[Tensor | None, ...]:
        _, for_poses, for_K, for_hu = ctx.needs_input_grad
        poses, K, hu, jacobian, transmission = ctx.saved_tensors
        shot, by_poses, by_K, by_hu = ctx.shot, None, None, None
        try:
            if jacobian is None and (for_poses or for_K):
                result = shot.by_views(hu, by_image)
                by_motion = torch.tensor(result["pose"])[..., None, None]
                by_K = torch.tensor(result["K"]).sum_to_size(K.shape).to(K) if for_K else None
            if for_hu:
                by_integral = by_image if transmission is None else -by_image * transmission
                by_hu = shot.by_voxels(ctx.volume, hu, by_integral)
        except errors.InvalidRequest:
            if by_image.isfinite().all():
                raise
            # A GradScaler counts on an overflow reaching the parameters.
            given = zip((None, poses, K, hu), ctx.needs_input_grad, strict=True)
            return tuple(torch.full_like(x, torch.nan) if wanted else None for x, wanted in given)
        if for_poses:
            if jacobian is None:
                by_motion = by_motion.to(ctx.chain)
            else:
                by_motion = (jacobian * by_image.unsqueeze(1)).sum((2, 3), keepdim=True)
            by_poses = (by_motion * ctx.chain).sum(1)
        return None, by_poses, by_K, by_hu


class DRR(torch.nn.Module):
    """Renders a stored volume, with gradients for the poses, `K` and voxels that require them.

    `params` are those of `Volume.drr`, such as `width`, `height`, `quantity` and `method`, and a
    view's `sid`, `z_sign` and `swap_axes`. With `views` or an `orbit`, calls take no poses.
    `K` is [3, 3], or one for each view, and may be a Parameter. `keep_jacobian=False` saves six
    images' memory for each view, and walks the rays again in the backward pass.
    """

    def __init__(
        self, volume: Volume[Result], K: Any = None, *, keep_jacobian: bool = True, **params: Any
    ):
        super().__init__()
        if not isinstance(volume, Volume):
            raise TypeError(
                f"volume is what client.volume(name) gives, not a {type(volume).__name__}"
            )
        if given := [name for name in _NOT_TAKEN if name in params]:
            raise ValueError(f"leave out {given[0]}: the images are float32, on the poses' device")
        self.volume, self.keep_jacobian = volume, keep_jacobian
        self.view = {name: params.pop(name) for name in _OF_A_VIEW if name in params}
        self.params = params
        if isinstance(K, torch.nn.Parameter):
            self.K = K
        else:
            self.register_buffer("K", _as_tensor(K))
        self._session: _Session | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_session": None}

    def forward(
        self,
        camera_from_world: Tensor | None = None,
        *,
        world_from_camera: Tensor | None = None,
        K: Tensor | None = None,
        hu: Tensor | None = None,
    ) -> Tensor:
        """Returns float32 images, [..., height, width], on the device of the poses.

        The poses are rigid matrices, [..., 4, 4]. `K` replaces the module's intrinsics for this
        call, and `hu`, [z, y, x], replaces the volume's voxels.
        """
        inverted = world_from_camera is not None
        if inverted and camera_from_world is not None:
            raise ValueError("give camera_from_world or world_from_camera, but not both")
        poses, K = world_from_camera if inverted else camera_from_world, self.K if K is None else K
        poses, K, hu = _as_tensor(poses), _as_tensor(K), _as_tensor(hu)
        if (poses is None) != (K is None) or (poses is not None and "views" in self.params):
            raise ValueError("give both poses and K; or neither, for the module's views or orbit")
        params, matrices = dict(self.params), np.empty((0, 4, 4))
        batch: tuple[int, ...] = (-1,)
        if poses is not None and K is not None:
            batch, poses, K = _stacked(poses, K)
            matrices = _on_host(poses)
            name = "world_from_camera" if inverted else "camera_from_world"
            params["views"] = Batch(self.view, {"K": _on_host(K).reshape(-1, 3, 3), name: matrices})
        if self._session is None or self._session.process != os.getpid():
            self._session = _Session(self.volume, params.get("frame", "LPS"))
        device = next((x.device for x in (poses, hu) if x is not None), torch.device("cpu"))
        shot = _Shot(self._session, params, device, matrices, inverted, self.keep_jacobian)
        image = (
            _Render.apply(shot, poses, K, hu)
            if torch.is_grad_enabled()
            else shot.render(hu, "image")[0]
        )
        return image if len(batch) == 1 else image.view(*batch, *image.shape[1:])
