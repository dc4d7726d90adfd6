"""Generated RGB-D recordings with exact truth: textured solids, seen through a stereo camera."""

import numpy as np

from demo.fusion_shapes import Ball, Box, look_at, photograph, pinhole, pixel_rays

CAMERA = pinhole(160, 120, 131.25)
LATTICE = np.random.default_rng(0).random((61, 59, 53)).astype(np.float32)


def texture(points, cell):
    """Smooth noise in space, from 0 to 1."""
    places = points / cell + 0.37
    low = np.floor(places).astype(int)
    shares = (places - low).astype(np.float32)
    total = 0
    for corner in np.ndindex(2, 2, 2):
        weight = np.prod(np.where(corner, shares, 1 - shares), axis=-1)
        total = total + weight * LATTICE[tuple(((low + corner) % LATTICE.shape).T)].T
    return total


def stereo_noise(depth, random):
    """2.5 mm times the depth squared, smooth over a few pixels."""
    field = random.normal(size=np.add(depth.shape, 2))
    field = field[:-2] + field[1:-1] + field[2:]
    field = (field[:, :-2] + field[:, 1:-1] + field[:, 2:]) / 3
    return depth + field * 0.0025 * depth**2


def record(solids, poses, camera=CAMERA, noisy=True, seed=0):
    """Depths in metres, and pictures. `solids` may be a function of the frame's number."""
    rays, random = pixel_rays(camera), np.random.default_rng(seed)
    depths, pictures = [], []
    for number, pose in enumerate(poses):
        depth = photograph(solids(number) if callable(solids) else solids, rays, pose)[0]
        points = (rays * depth[..., None]) @ pose[:3, :3].T + pose[:3, 3]
        grey = 20 + 220 * texture(points, 0.12) + random.normal(size=depth.shape)
        pictures.append(np.repeat(grey.clip(0, 255).astype(np.uint8)[..., None], 3, -1))
        depths.append(stereo_noise(depth, random) if noisy else depth)
    return np.array(depths, np.float32), np.array(pictures)


def room(width, depth, height=2.6):
    """Floor, ceiling and four walls round the origin."""
    x, y = width / 2, depth / 2
    return [
        Box((-x - 1, -y - 1, -1), (x + 1, y + 1, 0)),
        Box((-x - 1, -y - 1, height), (x + 1, y + 1, height + 1)),
        *(Box((low, -y - 1, 0), (low + 1, y + 1, height)) for low in (-x - 1, x)),
        *(Box((-x - 1, low, 0), (x + 1, low + 1, height)) for low in (-y - 1, y)),
    ]


def clutter(places, seed=0):
    """A box or a ball of some size at each place on the floor."""
    solids = []
    for number, (x, y) in enumerate(places):
        a, b, c = np.random.default_rng([seed, number]).random(3)
        box = Box((x - 0.1 - a / 4, y - 0.1 - b / 4, 0), (x + 0.2, y + 0.2, 0.4 + 1.2 * c))
        solids.append(box if number % 3 else Ball((x, y, 0.3 + c), 0.2 + a / 5))
    return solids


def ring(radius, count):
    angles = np.arange(count) * 2 * np.pi / count
    return np.column_stack([np.cos(angles), np.sin(angles)]) * radius


def facing(degrees, radius=0.0, height=1.3):
    """Poses on a circle, that look outwards and a little down."""
    ways = np.column_stack([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
    return np.array(
        [look_at((*radius * way, height), (*(radius + 2) * way, height - 0.5)) for way in ways]
    )


def misses(frames, true):
    """Each frame's distance in metres and angle in degrees from its true pose."""
    gaps = np.linalg.inv(true) @ np.array([frame["world_from_camera"] for frame in frames])
    cosines = (np.trace(gaps[:, :3, :3], axis1=1, axis2=2) - 1) / 2
    return np.linalg.norm(gaps[:, :3, 3], axis=1), np.degrees(np.arccos(cosines.clip(-1, 1)))
