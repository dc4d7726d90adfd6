"""What comes out of a scene: meshes, renders and distances, against solids of known shape."""

import io
import json
import struct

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


def read_glb(body):
    """The document, and its accessors' arrays."""
    magic, version, size, length, kind = struct.unpack_from("<4sIII4s", body)
    assert (magic, version, size, length % 4, kind) == (b"glTF", 2, len(body), 0, b"JSON")
    document, binary = json.loads(body[20 : 20 + length]), body[28 + length :]
    assert not binary or body[20 + length : 28 + length] == struct.pack("<I4s", len(binary), b"BIN")
    arrays = []
    for accessor in document.get("accessors", []):
        view = document["bufferViews"][accessor["bufferView"]]
        dtype = {5125: "<u4", 5126: "<f4"}[accessor["componentType"]]
        values = np.frombuffer(binary, dtype, view["byteLength"] // 4, view["byteOffset"])
        assert values.size == accessor["count"] * {"SCALAR": 1, "VEC3": 3}[accessor["type"]]
        arrays.append(values.reshape(-1, 3))
    return document, arrays


def test_glb_holds_the_mesh(curl, scene):
    mesh, reply = curl.get(f"{scene}/mesh").arrays, curl.get(f"{scene}/mesh?format=glb").ok()
    assert reply.headers["content-type"] == "model/gltf-binary"
    document, arrays = read_glb(reply.body)
    (primitive,) = document["meshes"][0]["primitives"]
    found = {name: arrays[number] for name, number in primitive["attributes"].items()}
    assert np.array_equal(arrays[primitive["indices"]], mesh["triangles"])
    assert np.array_equal(found["POSITION"], mesh["vertices"])
    assert np.array_equal(found["NORMAL"], mesh["normals"])
    assert found["COLOR_0"][np.all(mesh["colors"] == RED, 1)][0] == pytest.approx(
        [0.7157, 0.0212, 0.0130], abs=1e-4
    )
    box = document["accessors"][primitive["attributes"]["POSITION"]]
    assert [box["min"], box["max"]] == [f(mesh["vertices"], 0).tolist() for f in (np.min, np.max)]
    empty, _ = read_glb(curl.get(f"{scene}/mesh?format=glb&bounds=5,5,5,6,6,6").ok().body)
    assert empty["scenes"] == [{}] and "buffers" not in empty
    curl.get(f"{scene}/mesh?format=glb&outputs=vertices").refused(422, "triangles")


def test_small_pieces_are_dropped(curl, scene):
    whole, area = curl.get(f"{scene}/mesh").arrays, 4 * np.pi * BALL.radius**2
    assert curl.get(f"{scene}/mesh", {"min_area": 0.9 * area}).summary["pieces"] == 2
    reply = curl.get(f"{scene}/mesh", {"min_area": 1.1 * area})
    assert (reply.summary["pieces"], reply.summary["dropped_pieces"]) == (1, 1)
    of_box = whole["vertices"][whole["triangles"][:, 0], 1] < -0.05
    for part in "vertices", "normals", "colors":
        corners = reply.arrays[part][reply.arrays["triangles"]]
        assert np.array_equal(corners, whole[part][whole["triangles"][of_box]])
    assert reply.summary["vertices"] == len(np.unique(reply.arrays["triangles"]))
    assert "min_area" in curl.get(f"{scene}/mesh?min_area=9&format=json").json["warnings"][0]


def test_weak_surface_is_dropped(curl, name):
    left = np.where(np.arange(163) < 81, WALL, 0)
    scene = fuse(curl, name, np.array([WALL, left, left]), STILL)
    for weight, reach in (1, 0.53), (2.5, 0):
        vertices = curl.get(f"{scene}/mesh", {"min_weight": weight}).arrays["vertices"]
        assert vertices[:, 0].max() == pytest.approx(reach, abs=1.5 * VOXEL)


def test_colour_comes_from_the_best_views(curl, name):
    """Near and square on, the wall is red; from afar or at a slant it is blue."""
    places = [(0, -1, 0), (0, -3, 0), (0.95, -0.3, 0), (0, -3, 0), (-0.95, -0.3, 0)]
    poses = np.array([look_at(place, (0, 0, 0)) for place in places])
    depth = next(shoot([Box((-9, 0, -9), (9, 1, 9))], poses))
    color = np.broadcast_to(np.uint8([RED] + 4 * [BLUE])[:, None, None], (*depth.shape, 3))
    scene = fuse(curl, name, depth, poses, color)
    middle = curl.get(f"{scene}/mesh", {"bounds": "-0.1,-1,-0.1,0.1,1,0.1"}).arrays["colors"]
    assert np.abs(middle - np.array(RED)).max() < 50, "an even mean is 160 off"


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
    document, arrays = read_glb(curl.get(f"{scene}/mesh?format=glb").ok().body)
    assert np.abs(arrays[1] + document["nodes"][0]["translation"] - vertices).max() < 1e-6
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
