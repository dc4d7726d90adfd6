"""What comes out of a scene: meshes, renders and distances, against solids of known shape."""

import io

import numpy as np
import pytest
from PIL import Image

from demo.fusion_shapes import Ball, Box, distance, look_at, photograph, pinhole, pixel_rays

VOXEL = 0.02
CAMERA = pinhole(163, 141, 150)
RED, BLUE = (220, 40, 30), (20, 60, 200)
BALL, BOX = Ball((0.01, 0.23, 0), 0.2, RED), Box((-0.2, -0.41, -0.15), (0.17, -0.13, 0.2), BLUE)
SOLIDS = [BALL, BOX]
WALL = np.full((141, 163), 1000, np.uint16)
STILL = np.eye(4)


def all_round(count, radius=1.2):
    heights, angles = np.linspace(-0.97, 0.97, count), 2.4 * np.arange(count)
    rims = np.sqrt(1 - heights**2)
    eyes = radius * np.column_stack([rims * np.cos(angles), rims * np.sin(angles), heights])
    return np.array([look_at(eye, (0, 0, 0)) for eye in eyes])


def fuse(curl, name, depth, poses, color=None, **settings):
    scene = f"/v1/scenes/{name}"
    curl.put(scene, {"camera": CAMERA, "voxel_size": VOXEL, "replace": True, **settings}).ok()
    parts = {"depth": depth} | ({} if color is None else {"color": color})
    curl.post(f"{scene}/frames", {"world_from_camera": poses}, parts=parts).ok()
    return scene


def shoot(solids, poses, rays=None):
    rays = pixel_rays(CAMERA) if rays is None else rays
    return map(np.array, zip(*(photograph(solids, rays, pose) for pose in poses), strict=True))


def cells_of(esdf):
    z, y, x = np.indices(esdf.summary["shape"])
    world_from_voxel = np.array(esdf.summary["world_from_voxel"])
    return np.stack([x, y, z, np.ones_like(x)], -1) @ world_from_voxel[:3].T


@pytest.fixture(scope="module")
def scene(curl):
    poses = all_round(40)
    depth, color = shoot(SOLIDS, poses)
    return fuse(curl, "test-fusion-solids", depth, poses, color)


def test_the_mesh_is_true_closed_and_single(curl, scene):
    mesh = curl.get(f"{scene}/mesh").arrays
    vertices, triangles = mesh["vertices"].astype(float), mesh["triangles"]
    miss = np.abs(distance(SOLIDS, vertices))
    assert miss.mean() < 0.15 * VOXEL and miss.max() < 1.5 * VOXEL
    edges = {(a, b) for t in triangles.tolist() for a, b in zip(t, t[1:] + t[:1], strict=True)}
    assert len(edges) == triangles.size and all((b, a) in edges for a, b in edges)
    assert len(vertices) - len(edges) / 2 + len(triangles) == 4, "two bodies without handles"
    volume = np.linalg.det(vertices[triangles]).sum() / 6
    assert volume == pytest.approx(4 / 3 * np.pi * 0.2**3 + 0.37 * 0.28 * 0.35, rel=0.05)

    on_ball = vertices[:, 1] > -0.05
    outward = (vertices[on_ball] - BALL.centre) / BALL.radius
    assert np.sum(mesh["normals"][on_ball] * outward, 1).min() > 0.95
    assert np.all(np.median(mesh["colors"][on_ball], 0) == RED)
    assert np.all(np.median(mesh["colors"][~on_ball], 0) == BLUE)


def test_bounds_cut_the_mesh_and_ply_holds_it(curl, scene):
    whole = curl.get(f"{scene}/mesh").arrays
    part = curl.get(f"{scene}/mesh", {"bounds": "-1,-0.05,-1,1,1,1"}).arrays
    assert np.array_equal(part["vertices"], whole["vertices"][whole["vertices"][:, 1] > -0.05])
    assert len(np.unique(part["triangles"])) == len(part["vertices"])
    header = curl.get(f"{scene}/mesh?format=ply").ok().body.split(b"end_header")[0].decode()
    assert f"element face {len(whole['triangles'])}" in header and "red" in header
    curl.get(f"{scene}/mesh", {"bounds": "0,0,0,1,-1,1"}).refused(422, "minima")


def test_an_empty_scene_gives_empty_answers(curl, name):
    scene = f"/v1/scenes/{name}"
    curl.put(scene, {"camera": CAMERA}).ok()
    mesh, view = curl.get(f"{scene}/mesh"), curl.post(f"{scene}/render", {})
    assert mesh.arrays["vertices"].shape == mesh.arrays["triangles"].shape == (0, 3)
    assert "empty" in mesh.summary["warnings"][0] and "empty" in view.summary["warnings"][0]
    assert b"element vertex 0" in curl.get(f"{scene}/mesh?format=ply").ok().body
    assert not view.arrays["depth"].any() and np.isnan(view.arrays["vertex"]).all()
    assert not curl.post(f"{scene}/render", {"outputs": "tracking"}).arrays["tracking"].any()
    assert (
        not curl.post(f"{scene}/esdf", {"bounds": [0, 0, 0, 0.1, 0.1, 0.1]})
        .arrays["observed"]
        .any()
    )
    assert curl.get(f"{scene}/trajectory").json["frames"] == []


def test_renders_show_the_solids(curl, scene):
    camera, pose = pinhole(203, 97, 170), look_at((1.0, 0.3, 0.5), (0, 0, 0))
    view = curl.post(f"{scene}/render", {"camera": camera, "world_from_camera": pose}).arrays
    depth, color = photograph(SOLIDS, pixel_rays(camera), pose)
    hit, both = view["depth"] > 0, (view["depth"] > 0) & (depth > 0)
    assert np.mean(hit == (depth > 0)) > 0.96
    assert np.median(np.abs(view["depth"] - depth)[both]) < 0.15 * VOXEL
    assert np.array_equal(np.isfinite(view["vertex"]).all(-1), hit)
    assert np.abs(distance(SOLIDS, view["vertex"][hit])).mean() < 0.15 * VOXEL
    on_ball = hit & (view["vertex"][..., 1] > -0.05)
    outward = (view["vertex"][on_ball] - BALL.centre) / BALL.radius
    assert np.sum(view["normal"][on_ball] * outward, 1).min() > 0.95
    assert np.mean(np.all(view["color"] == color, -1)[both]) > 0.85


@pytest.mark.parametrize("output", ["shaded", "depth_map", "normal_map", "tracking"])
def test_pictures_default_to_the_last_view(curl, scene, output):
    reply = curl.post(f"{scene}/render", {"outputs": output, "format": "png"}).ok()
    picture = np.array(Image.open(io.BytesIO(reply.body)))
    depth, _ = photograph(SOLIDS, pixel_rays(CAMERA), all_round(40)[-1])
    assert np.mean(picture.any(-1) == (depth > 0)) > 0.96
    if output == "tracking":
        assert np.mean(np.all(picture[depth > 0] == 128, -1)) > 0.75


def test_a_wall_has_no_back_and_an_exact_field(curl, name):
    scene = fuse(curl, name, np.array([WALL] * 5), STILL, max_weight=3)
    mesh = curl.get(f"{scene}/mesh").arrays
    assert np.abs(mesh["vertices"][:, 2] - 1).max() < 1e-4 and "colors" not in mesh
    assert mesh["normals"][:, 2].max() < -0.99
    behind = curl.post(f"{scene}/render", {"world_from_camera": [0, 0, 2, 0, 1, 0, 0]})
    assert not behind.arrays["depth"].any() and "empty" in behind.summary["warnings"][0]
    points = np.array([[0, 0, z] for z in (0.97, 1, 1.02, 1.2, np.nan, 1e30)])
    field = curl.post(f"{scene}/query", body=points).arrays
    assert np.allclose(field["distance"], [0.03, 0, -0.02] + [np.nan] * 3, 0, 1e-4, equal_nan=True)
    assert np.allclose(field["gradient"][:3], [0, 0, -1], atol=0.01)
    assert np.allclose(field["weight"], [3, 3, 3, 0, 0, 0])
    curl.post(f"{scene}/query", body=points[:, :2]).refused(422, "[n, 3]")


def test_what_has_moved_away_fades(curl, name):
    scene = fuse(curl, name, np.array([WALL] + [2 * WALL] * 40), STILL)
    assert np.mean(curl.get(f"{scene}/mesh").arrays["vertices"][:, 2] < 1.5) < 0.01


def test_the_esdf_is_within_a_voxel_and_marks_the_unseen(curl, name):
    solids = [*SOLIDS, Box((-3, -3, -1), (3, 3, -0.31))]
    poses = all_round(60)[28:]
    scene = fuse(curl, name, next(shoot(solids, poses)), poses)
    bounds = [-0.5, 0.1, -0.6, 0.55, 0.7, 0.5]
    reply = curl.post(f"{scene}/esdf", {"bounds": bounds, "voxel_size": 0.03})
    found, seen = reply.arrays["distance"], reply.arrays["observed"]
    cells = cells_of(reply)
    true = distance(solids, cells)
    assert found.shape == (37, 20, 35) and np.array_equal(seen, np.isfinite(found))
    upper = seen & (cells[..., 2] > 0)
    assert np.abs(found - true)[upper].max() < VOXEL and found[upper].min() < -VOXEL
    assert np.percentile(np.abs(found - true)[seen], 99) < VOXEL
    assert seen[true > 0].mean() > 0.9 and not seen[true < -6 * VOXEL].any()
    capped = curl.post(f"{scene}/esdf", {"bounds": bounds, "voxel_size": 0.1, "max_distance": 0.2})
    assert np.nanmax(capped.arrays["distance"]) == pytest.approx(0.2)
    curl.post(f"{scene}/esdf", {"bounds": [0, 0, 0, 900, 900, 900]}).refused(413, "cells")


def test_the_esdf_holds_round_the_corners_of_a_lone_box(curl, name):
    poses = all_round(60)
    scene = fuse(curl, name, next(shoot([BOX], poses)), poses)
    reply = curl.post(f"{scene}/esdf", {"bounds": [-0.4, -0.6, -0.4, 0.4, 0.1, 0.4]})
    seen = reply.arrays["observed"]
    miss = np.abs(reply.arrays["distance"] - BOX.distance(cells_of(reply)))
    assert seen.mean() > 0.8 and miss[seen].max() < VOXEL


def test_noise_of_a_voxel_does_not_move_a_wall(curl, name):
    depth = 1.503 + VOXEL * np.random.default_rng(0).normal(size=(20, *WALL.shape))
    mesh = curl.get(f"{fuse(curl, name, depth, STILL)}/mesh").arrays
    assert abs(mesh["vertices"][:, 2].mean() - 1.503) < 0.06 * VOXEL


def test_a_large_mesh_and_render_have_no_seams(curl, name):
    scene = fuse(curl, name, 3 * WALL, STILL, voxel_size=0.007)
    assert curl.get(scene).json["blocks"] > 2048, "more than a CPU's slice"
    mesh = curl.get(f"{scene}/mesh").arrays
    a, b, c = mesh["vertices"][mesh["triangles"]].transpose(1, 0, 2)
    assert np.cross(c - a, b - a)[:, 2].sum() / 2 == pytest.approx(WALL.size / 50**2, rel=0.02)
    large = {"camera": pinhole(601, 523, 700), "min_depth": 2.8, "outputs": "depth"}
    assert np.allclose(curl.post(f"{scene}/render", large).arrays["depth"], 3, atol=1e-3)
    zoomed = curl.post(f"{scene}/render", {"camera": {"K": pinhole(163, 141, 300)["K"]}}).arrays
    assert zoomed["depth"].shape == WALL.shape and np.allclose(zoomed["depth"], 3, atol=1e-3)


def test_utm_coordinates_keep_their_precision(curl, name):
    offset, poses = np.array([512345.678, 5412345.678, 250]), all_round(12)
    depth = next(shoot([BALL], poses))
    poses[:, :3, 3] += offset
    scene = fuse(curl, name, depth, poses)
    vertices = curl.get(f"{scene}/mesh").arrays["vertices"]
    seen = curl.post(f"{scene}/render", {}).arrays["vertex"]
    assert np.abs(BALL.distance(vertices - offset)).mean() < 0.15 * VOXEL
    assert np.nanmean(np.abs(BALL.distance(seen - offset))) < 0.15 * VOXEL
    assert (
        np.nanmedian(np.abs(curl.post(f"{scene}/query", body=vertices).arrays["distance"])) < 1e-4
    )


@pytest.mark.parametrize("model, downsample", [("plumb_bob", 1), ("equidistant", 2)])
def test_lens_distortion_is_undone(curl, name, model, downsample):
    shown = pixel_rays(CAMERA)
    radii = np.linspace(0, 1.2, 2000)
    bent = radii * (1 - 0.2 * radii**2) if model == "plumb_bob" else np.arctan(radii)
    radius = np.hypot(shown[..., :1], shown[..., 1:2]) + 1e-12
    rays = shown * np.where([True, True, False], np.interp(radius, bent, radii) / radius, 1)
    slope, pose = [Box((-9, -9, -1), (9, 9, 0))], look_at((0, -0.5, 1), (0, 0, 0))
    depth = next(shoot(slope, [pose], rays))
    lens = {"model": model, "distortion": [-0.2 * (model == "plumb_bob"), 0, 0, 0]}
    scene = fuse(curl, name, depth, pose, camera=CAMERA | lens, downsample=downsample)
    assert np.abs(curl.get(f"{scene}/mesh").arrays["vertices"][:, 2]).mean() < 0.15 * VOXEL
    view = curl.post(f"{scene}/render", {}).arrays["depth"]
    assert np.mean(view > 0) > 0.6 and np.abs(view - depth[0])[view > 0].mean() < 0.2 * VOXEL
