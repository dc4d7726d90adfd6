"""A client that openapi-python-client generates from the server's document, as it comes."""

import importlib
import io
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from harness import Server, npy_bytes, read_safetensors

from tests.integration import tiny
from tests.integration.client_support import samples

PROGRAM = shutil.which("openapi-python-client", path=Path(sys.executable).parent)
pytestmark = pytest.mark.skipif(not PROGRAM, reason="needs openapi-python-client")


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    """Its `call` gives an operation's parsed answer."""
    folder = tmp_path_factory.mktemp("generated")
    with Server() as server, pytest.MonkeyPatch.context() as patch:
        (folder / "openapi.json").write_bytes(server.curl.get("/openapi.json").body)
        (folder / "config.yaml").write_text("post_hooks: []")
        command = [
            PROGRAM,
            "generate",
            "--path=openapi.json",
            "--config=config.yaml",
            "--meta=none",
        ]
        subprocess.run(
            [*command, "--output-path=made", "--fail-on-warning"], cwd=folder, check=True
        )
        patch.syspath_prepend(folder)
        client = importlib.import_module("made").Client(server.url, raise_on_unexpected_status=True)
        file = importlib.import_module("made.types").File

        def call(operation, *words, **more):
            return importlib.import_module(f"made.api.{operation}").sync(
                *words, client=client, **more
            )

        def as_file(given):
            return file(
                io.BytesIO(given.read_bytes() if isinstance(given, Path) else npy_bytes(given))
            )

        models = importlib.import_module("made.models")
        yield SimpleNamespace(
            call=call, file=as_file, models=models, curl=server.curl, folder=folder
        )


def arrays(answer):
    return read_safetensors(answer.payload.read())[0]


def test_every_operation_has_a_function(api):
    paths = api.curl.get("/openapi.json").json["paths"].values()
    described = {each["operationId"] for methods in paths for each in methods.values()}
    assert described <= {file.stem for file in api.folder.glob("made/api/*/*.py")}


def test_an_x_ray_is_rendered_and_registered(api):
    m = api.models
    volume = api.call("volumes.put_volume", "a", body=api.file(samples() / "ct.nii.gz"))
    assert volume.size == api.curl.get("/v1/volumes/a").json["size"]
    views = [m.ViewsItem(carm=m.Carm(primary=30, pixel=10))]
    request = m.RenderDrr(width=64, height=56, views=views)
    image = arrays(api.call("volumes.render_drr", "a", body=request))["image"]
    wanted = api.curl.post(
        "/v1/volumes/a/drr", {"width": 64, "height": 56, "views": [views[0].to_dict()]}
    )
    np.testing.assert_array_equal(image, wanted.arrays["image"])

    params = m.RegisterVolume(views=views, search=m.RegisterVolumeSearchType1.OFF)
    form = m.RegisterVolumeFilesBody(image=[api.file(image[0])], params=params)
    found = api.call("volumes.register_volume", "a", body=form)
    np.testing.assert_allclose(np.array(found.world_from_volume)[:3, :3], np.eye(3), atol=0.01)

    job = api.call("volumes.render_drr", "a", body=request, prefer="respond-async")
    np.testing.assert_array_equal(
        arrays(api.call("jobs.get_job_result", job.id, wait=60))["image"], image
    )
    problem = api.call("volumes.render_drr", "a", body=m.RenderDrr(width=0))
    assert (problem.status, problem.param) == (422, "width")


def test_frames_are_fused(api):
    m = api.models
    settings = m.CreateScene(camera=m.CreateSceneCamera.from_dict(tiny.CAMERA), voxel_size=0.05)
    assert api.call("scenes.create_scene", "a", body=settings).frames == 0
    frame = api.file(tiny.depth(0))
    added = api.call("scenes.add_frames", "a", body=frame, world_from_camera="1,0,0,0,0,0,1")
    assert added.frames[0].world_from_camera[0][3] == 1
    mesh = arrays(api.call("scenes.get_mesh", "a", outputs="vertices,triangles"))
    assert mesh.keys() == {"vertices", "triangles"}
    np.testing.assert_allclose(mesh["vertices"].mean(0), [1, 0, 1.03], atol=0.1)


def test_heights_are_merged(api):
    survey = samples() / "dsm1.tif"
    grid = api.call("heightmaps.create_heightmap", "a", body=api.file(survey))
    assert api.call("heightmaps.add_observation", "a", "first", body=api.file(survey)).used > 0
    height = arrays(api.call("heightmaps.estimate_heightmap", "a"))["height"]
    assert height.shape == (grid.height, grid.width)
    np.testing.assert_array_equal(
        height, api.curl.get("/v1/heightmaps/a/estimate").arrays["height"]
    )
    tiff = api.models.EstimateHeightmapFormatType0.TIFF
    assert api.call("heightmaps.estimate_heightmap", "a", format_=tiff).payload.read(2) == b"II"
    assert [each.name for each in api.call("heightmaps.list_heightmaps").heightmaps] == ["a"]


def test_a_scan_is_projected(api):
    names = {"points": "scan.pcd", "calibration": "calibration.yaml", "photo": "photo.jpg"}
    paths = {part: samples() / name for part, name in names.items()}
    form = api.models.ProjectLidarFilesBody(
        params=api.models.ProjectLidar(), **{part: api.file(path) for part, path in paths.items()}
    )
    depth = arrays(api.call("lidar.project_lidar", body=form))["depth"]
    assert depth.any()
    np.testing.assert_array_equal(
        depth, api.curl.post("/v1/lidar/project", parts=paths).arrays["depth"]
    )
