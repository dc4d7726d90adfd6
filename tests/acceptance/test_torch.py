"""raymill.torch, on the CPU and on a GPU where there is one. Importing PyTorch is too slow for
`make test`. The comparisons need DiffDRR, and are skipped without it."""

import gc
import re
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import raymill
from harness import ROOT, Server

from demo.drr_files import RAS_FROM_LPS
from tests.integration.client_support import samples
from tests.reference.drr import siddon

torch = pytest.importorskip("torch")
from raymill.torch import DRR, motion  # noqa: E402

DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]
SID, SOD = 1200.0, 800.0
HU = np.random.default_rng(0).uniform(-1200, 2000, (9, 11, 10)).astype(np.float32)
AFFINE = siddon.motion([20, -30, 50], [40, -25, 70]) @ np.diag([-2.0, 2.5, 3, 1])
CENTER = (AFFINE @ [4.5, 5, 4, 1])[:3]
K = np.array([[60, 1.5, 7.2], [0, 55, 5.9], [0, 0, 1]])
POSE = siddon.motion([0, 0, 0], [1, -2, 150]) @ np.linalg.inv(siddon.motion([70, 20, -35], CENTER))
SMALL = {"width": 15, "height": 13, "sid": 300}
WEIGHTS = np.random.default_rng(1).standard_normal((2, 13, 15))
MOTIONS = np.array([[1.0, -2, 0.5, 10, -20, 5], [0, 0, 0, 0, 0, 0]])


@pytest.fixture(scope="module")
def client():
    with Server() as server, raymill.Client(server.url) as client:
        yield client


@pytest.fixture(scope="module")
def noise(client):
    return client.put_volume("torch-noise", HU, world_from_voxel=AFFINE)


@pytest.fixture(scope="module")
def slab(client, data):
    volume = client.put_volume("torch-slab", data / "ct/slab.nii.gz")
    stored = raymill.safetensors.read([memoryview(volume.export().content)])[0]
    hu = np.maximum(stored["values"], -1000).astype(np.float32)
    center = np.array(volume.describe().summary["center"])
    return SimpleNamespace(volume=volume, hu=hu, affine=stored["world_from_voxel"], center=center)


def copies(client):
    return [item for item in client.each("volumes") if not item["durable"]]


def relative(found, expected):
    found, expected = (np.asarray(torch.as_tensor(x).detach().cpu()) for x in (found, expected))
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def twin_loss(motions, K, hu):
    poses = POSE @ motion(torch.tensor(motions), CENTER).numpy()
    mu = siddon.attenuation(hu, mu_water=0.01, threshold=-500)
    images = [siddon.integrals(mu, AFFINE, K @ pose[:3], **SMALL) for pose in poses]
    return np.sum(WEIGHTS * np.exp(-np.array(images)))


def twin_gradient(which, entries):
    def loss(entry, step):
        given = [MOTIONS.copy(), K.copy(), HU.astype(float)]
        given[which].flat[entry] += step
        return twin_loss(*given)

    step = 1e-2 if which == 2 else 1e-6
    return np.array([(loss(entry, step) - loss(entry, -step)) / (2 * step) for entry in entries])


def test_motion_takes_whole_numbers_and_a_centre_each_and_ignores_autocast():
    six, centers = (
        torch.tensor([[1, 2, 3, 40, 5, 6], [0, 0, 9, 0, -70, 1]]),
        [[9, -50, 300], [1, 2, 3]],
    )
    each = torch.stack([motion(six[i].float(), centers[i]) for i in range(2)])
    with torch.autocast("cpu"):
        assert torch.allclose(motion(six, centers), each)
    with pytest.raises(ValueError, match=r"not \[4\]"):
        motion(torch.ones(4))


@pytest.mark.parametrize("device", DEVICES)
def test_a_shared_K_gets_the_sum_of_its_views_gradients(noise, device):
    poses = motion(torch.tensor([[0.0] * 6, [1, 0, 2, 0, 3, 1]])) @ torch.tensor(POSE).float()
    shared, each = (
        torch.tensor(x, device=device, requires_grad=True) for x in (K, np.stack([K, K]))
    )
    for given in shared, each:
        DRR(noise, **SMALL)(poses.to(device), K=given).square().sum().backward()
    assert each.grad[:, 0, 0].all() and torch.allclose(shared.grad, each.grad.sum(0), rtol=1e-4)


def test_motion_is_a_shift_and_a_turn_about_a_centre():
    six = torch.tensor([1.0, 2, 3, 0, 130, 0], dtype=torch.float64)
    np.testing.assert_allclose(motion(six, CENTER), siddon.motion([0, 130, 0], [1, 2, 3], CENTER))
    for at in six, 0 * six:
        assert torch.autograd.gradcheck(motion, at.clone().requires_grad_())


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("way", ["jacobian", "product", "inverted", "RAS", "everything"])
def test_gradients_are_the_twins(noise, device, way):
    motions, intrinsics, hu = (torch.tensor(x, device=device) for x in (MOTIONS, K, HU))
    wanted = [motions, intrinsics, hu] if way == "everything" else [motions]
    for tensor in wanted:
        tensor.requires_grad_()
    options = {"keep_jacobian": way != "product", "frame": "RAS" if way == "RAS" else "LPS"}
    drr = DRR(noise, intrinsics, mu_water=0.01, threshold=-500, **SMALL, **options)
    poses = motions.new_tensor(POSE) @ motion(motions, CENTER)
    poses = poses @ poses.new_tensor(RAS_FROM_LPS) if way == "RAS" else poses
    given = (
        {"world_from_camera": poses.inverse()}
        if way == "inverted"
        else {"camera_from_world": poses}
    )
    loss = (drr(**given, hu=hu if way == "everything" else None) * poses.new_tensor(WEIGHTS)).sum()
    assert loss.item() == pytest.approx(twin_loss(MOTIONS, K, HU), abs=1e-4)
    drr(poses.detach(), hu=hu.detach() * 0)  # a later call's voxels must not matter
    loss.backward()
    for which, tensor in enumerate(wanted):
        entries = [range(12), range(6), range(400, 440)][which]
        assert tensor.grad.device.type == device
        assert relative(tensor.grad.flatten()[entries], twin_gradient(which, entries)) < 1e-3


@pytest.mark.parametrize("device", DEVICES)
def test_shapes_overflows_and_mistakes(noise, device):
    drr = DRR(noise, torch.nn.Parameter(torch.tensor(K)), **SMALL).to(device)
    pose = torch.tensor(POSE, dtype=torch.float32, device=device)
    assert drr(pose).shape == (13, 15) and drr(pose.expand(2, 1, 4, 4)).shape == (2, 1, 13, 15)
    assert drr(pose, K=drr.K.expand(3, 3, 3)).shape == (3, 13, 15)
    (drr(pose).sum() * torch.inf).backward()
    assert drr.K.grad.isnan().all()
    for arguments, words in [
        ({}, "both poses and K"),
        ({"camera_from_world": pose[:3]}, r"not \[3, 4\]"),
        ({"camera_from_world": pose.bfloat16()}, "outside autocast"),
        ({"camera_from_world": pose.expand(0, 4, 4)}, "batch is empty"),
        ({"camera_from_world": 2 * pose}, "camera_from_world"),
        ({"camera_from_world": pose, "hu": pose}, r"hu must be \[9, 11, 10\]"),
    ]:
        with pytest.raises(ValueError, match=words):
            drr(**arguments)
    assert torch.equal(drr(pose, K=K), drr(pose.cpu().numpy(), K=np.array(K)).to(device))
    with pytest.raises(ValueError, match="leave out dtype"):
        DRR(noise, K, dtype="uint16")
    with pytest.raises(ValueError, match="or neither"):
        DRR(noise, K, views=[{}])(pose)
    noisy = DRR(noise, K, photons=100, **SMALL)
    assert noisy(pose).device.type == device
    with pytest.raises(raymill.InvalidRequest, match="leave out photons"):
        noisy(pose.requires_grad_())


def test_the_copy_of_the_voxels_is_replaced_if_lost_and_goes_with_its_module(client, noise):
    gc.collect()
    drr, hu = DRR(noise, orbit={"count": 2}, width=8, height=8), torch.tensor(HU)
    assert torch.allclose(drr(hu=hu), drr())
    (copy,) = copies(client)
    client.volume(copy["name"]).delete()
    assert torch.allclose(drr(hu=hu), drr())
    del drr
    gc.collect()
    assert not copies(client)


class Augmented(torch.utils.data.Dataset):
    def __init__(self, drr):
        self.drr = drr

    def __len__(self):
        return 4

    def __getitem__(self, index):
        return self.drr(torch.tensor(POSE), hu=torch.tensor(HU) + 100 * index)


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_workers_render_their_own_voxels(client, noise, start, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    gc.collect()
    dataset = Augmented(DRR(noise, K, **SMALL))
    expected = torch.stack([dataset[index] for index in range(4)])
    loader = torch.utils.data.DataLoader(dataset, num_workers=2, multiprocessing_context=start)
    assert torch.equal(torch.cat(list(loader)), expected)
    assert len(copies(client)) == 1


def world_from_cameras(center, degrees):
    level = np.array([[1.0, 0, 0, 0], [0, 0, 1, -SOD], [0, -1, 0, 0], [0, 0, 0, 1]])
    return torch.tensor(
        np.array([siddon.motion([0, 0, a], center) @ level for a in degrees])
    ).float()


def renderers(slab, width, height, pixel_mm, device, dtype=torch.float32):
    """raymill and DiffDRR, as functions of world_from_camera and mu over water's."""
    diffdrr, pose = (pytest.importorskip(f"diffdrr.{name}") for name in ("drr", "pose"))
    focal = -SID / pixel_mm
    K = [[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]]
    beam = {"quantity": "attenuation", "mu_water": 0.02, "mu_air": 0}
    ours = DRR(slab.volume, K, sid=SID, width=width, height=height, **beam)
    image = SimpleNamespace(data=torch.tensor(slab.hu.T.copy()), affine=slab.affine.copy())
    subject = SimpleNamespace(volume=image, density=image, mask=None, reorient=torch.eye(4))
    peer = diffdrr.DRR(subject, SID, height, pixel_mm, width).to(device, dtype)

    def theirs(poses, density):
        peer.density = 0.02 * density.permute(2, 1, 0)
        return peer(pose.RigidTransform(poses))[:, 0]

    return lambda poses, density: ours(world_from_camera=poses, hu=1000 * (density - 1)), theirs


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_gradients_are_diffdrrs(slab, dtype):
    found = []
    for render in renderers(slab, 96, 32, 6.0, "cpu", dtype):
        motions = torch.tensor([[3.0, -5, 2, 4, -3, 7]] * 3, dtype=dtype, requires_grad=True)
        density = torch.tensor(1 + slab.hu / 1000, dtype=dtype, requires_grad=True)
        poses = world_from_cameras(slab.center, [10, 75, 140]).to(dtype)
        target = render(poses, density).detach()
        (render(motion(motions, slab.center) @ poses, density) - target).square().sum().backward()
        found.append((motions.grad[:, :3], motions.grad[:, 3:], density.grad))
    errors = [relative(ours, theirs) for ours, theirs in zip(*found, strict=True)]
    print("shifts, turns and voxels differ from DiffDRR's by", *(f"{x:.1e}" for x in errors), dtype)
    assert max(errors) < 0.01


@pytest.mark.parametrize("method", ["exact", "linear"])
def test_descent_recovers_a_pose(slab, method):
    device = DEVICES[-1]
    K = [[200, 0, 47.5], [0, 200, 15.5], [0, 0, 1]]
    drr = DRR(slab.volume, K, width=96, height=32, quantity="attenuation", method=method)
    camera = world_from_cameras(slab.center, [20]).inverse().to(device)
    truth = motion(torch.tensor([12.0, -15, 8, 4, -5, 7], device=device), slab.center)
    xray, six = drr(camera @ truth), torch.zeros(6, device=device, requires_grad=True)
    optimiser = torch.optim.Adam([six], 1.0)
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimiser, 0.99)
    for _ in range(300):
        optimiser.zero_grad()
        (drr(camera @ motion(six, slab.center)) - xray).square().mean().backward()
        optimiser.step(), schedule.step()
    found = motion(six.detach(), slab.center).cpu().numpy()
    error = siddon.target_error(found, truth.cpu().numpy(), slab.volume.describe().summary)
    print(f"{method}: the pose is {error:.3f} mm from the truth")
    assert error < 0.3


def sirt(render, xrays, poses, shape, steps):
    density = torch.zeros(shape, device=xrays.device, requires_grad=True)
    lengths = render(poses, density + 1)
    (coverage,) = torch.autograd.grad(lengths.sum(), density)
    for _ in range(steps):
        misfit = (render(poses, density) - xrays).square() / lengths.detach().clamp(min=1e-6)
        (gradient,) = torch.autograd.grad(misfit.sum() / 2, density)
        density = (density - 1.9 * gradient / coverage.clamp(min=1e-6)).clamp(min=0)
        density = density.detach().requires_grad_()
    return density.detach()


@pytest.mark.parametrize("with_peer", [False, True])
def test_60_views_reconstruct_the_slab(slab, with_peer):
    """DiffDRR's loop takes ten minutes of a CPU, so it is left to a GPU."""
    device = DEVICES[-1]
    if with_peer and device == "cpu":
        pytest.skip("needs a GPU")
    render = renderers(slab, 192, 56, 3.6, device)[with_peer]
    poses = world_from_cameras(slab.center, 1 + 6 * np.arange(60)).to(device)
    truth = torch.tensor(1 + slab.hu / 1000, device=device)
    found = sirt(render, render(poses, truth).detach(), poses, truth.shape, 100)
    error = 1000 * (found - truth).square().mean().sqrt().item()
    print(f"{'DiffDRR' if with_peer else 'raymill'}: {error:.2f} HU in the root mean square")
    assert error < 60


def test_the_manuals_examples_work(client, tmp_path, monkeypatch):
    """They are marked `py`, which tests/integration/test_manual.py leaves to this test."""
    shutil.copytree(samples(), tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RAYMILL_URL", client.url)
    found = {}
    for code in re.findall(r"(?ms)^```py\n(.*?)^```$", (ROOT / "docs/gradients.md").read_text()):
        exec(code, found)
    assert (found["six"] - found["truth"]).abs().max() < 0.5
    assert relative(found["scanner"](hu=1000 * (found["density"] - 1)), found["xrays"]) < 0.02
