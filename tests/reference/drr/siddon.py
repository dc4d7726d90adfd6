"""Siddon's method in double precision, and other geometry for the DRR's tests over HTTP."""

import numpy as np


def attenuation(hu, mu_water=0.037, mu_air=0.00046, threshold=-1000):
    mu = np.maximum(0, mu_water + hu.astype(float) * (mu_water - mu_air) / 1000)
    return np.where(hu < threshold, 0, mu)


def integrals(mu, world_from_voxel, P, width, height, sid=1e5):
    """Along the rays of a perspective P, whose third row is the depth in millimetres."""
    P, voxel_from_world = np.array(P), np.linalg.inv(world_from_voxel)
    u, v = np.meshgrid(np.arange(width), np.arange(height))
    rays = np.stack([u, v, np.ones_like(u)], -1).reshape(-1, 3) @ np.linalg.inv(P[:, :3]).T * sid
    source = voxel_from_world[:3] @ [*np.linalg.solve(P[:, :3], -P[:, 3]), 1]
    steps, size = rays @ voxel_from_world[:3, :3].T, np.array(mu.shape[::-1])
    with np.errstate(divide="ignore"):
        cuts = [(np.arange(size[i] + 1) - 0.5 - source[i]) / steps[:, [i]] for i in range(3)]
    cuts = np.sort(np.clip(np.concatenate(cuts, 1), 0, 1))
    middles = source + (cuts[:, 1:] + cuts[:, :-1])[..., None] / 2 * steps[:, None]
    voxels = np.floor(middles + 0.5).astype(int)
    inside = ((voxels >= 0) & (voxels < size)).all(-1)
    x, y, z = np.moveaxis(np.clip(voxels, 0, size - 1), -1, 0)
    sums = (mu[z, y, x] * inside * np.diff(cuts)).sum(1) * np.linalg.norm(rays, axis=1)
    return sums.reshape(height, width)


def project(P, point):
    u, v, w = np.array(P) @ [*point, 1]
    return np.array([u, v]) / w


def centroid(image):
    """(u, v)"""
    v, u = np.indices(image.shape)
    return np.array([(u * image).sum(), (v * image).sum()]) / image.sum()


def motion(degrees, shift, pivot=(0, 0, 0)):
    """Turns about x, y and z in that order, around the pivot, then shifts."""
    matrix = np.eye(4)
    for axis, angle in enumerate(np.radians(degrees)):
        turn, plane = np.eye(4), [(axis + 1) % 3, (axis + 2) % 3]
        cosine, sine = np.cos(angle), np.sin(angle)
        turn[np.ix_(plane, plane)] = [[cosine, -sine], [sine, cosine]]
        matrix = turn @ matrix
    matrix[:3, 3] = np.add(pivot, shift) - matrix[:3, :3] @ pivot
    return matrix


def target_error(found, truth, description):
    """The mean distance between the two motions of a 5x5x5 lattice that spans the volume."""
    axes = [np.linspace(0, n - 1, 5) for n in description["size"]]
    lattice = np.stack([*np.meshgrid(*axes), np.ones((5, 5, 5))]).reshape(4, -1)
    points = np.array(description["world_from_voxel"]) @ lattice
    return np.linalg.norm((np.array(found) - truth) @ points, axis=0).mean()
