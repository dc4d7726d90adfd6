import json
import os
import pty
import re
import shutil
import signal
import subprocess
import time
import zipfile
from contextlib import suppress

import numpy as np
import pytest
from harness import BIN, Server, read_safetensors
from PIL import Image

from demo.drr_files import SCREEN_STORAGE, dicom, metaimage, nrrd
from tests.integration.client_support import (
    EMPTY_JSON,
    closed_port,
    problem,
    samples,
    scripted_server,
    token_of,
    user_environment,
)

VIEW = {"width": 48, "height": 40, "views": [{"carm": {"primary": 30}}]}
DRR = "drr ct.nii.gz --size 48x40 --primary 30"
FUSE = "fuse room --voxel-size 0.04 --frames 2 --json"


class Shell:
    """Runs the command in a copy of the samples."""

    def __init__(self, folder, **settings):
        self.folder = folder
        self.environment = user_environment(TMPDIR=str(folder / "tmp"), **settings)

    def start(self, line, **streams):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams}
        command = [BIN / "raymill", *line.split()]
        return subprocess.Popen(command, cwd=self.folder, env=self.environment, **streams)

    def __call__(self, line):
        process = self.start(line)
        output, errors = process.communicate(timeout=300)
        assert process.returncode == 0, errors
        return json.loads(output) if "--json" in line else output

    def fails(self, line, code, *words):
        """Checks for that exit code, one line that has the words, and no file left behind."""
        before = set(self.folder.rglob("*"))
        process = self.start(line)
        output, errors = process.communicate(timeout=300)
        assert (process.returncode, output, errors.count(b"\n")) == (code, b"", 1), errors
        assert all(word in errors.decode() for word in words), errors
        assert set(self.folder.rglob("*")) == before


@pytest.fixture
def folder(tmp_path):
    shutil.copytree(samples(), tmp_path, dirs_exist_ok=True)
    (tmp_path / "tmp").mkdir()
    return tmp_path


@pytest.fixture
def raymill(curl, folder):
    return Shell(folder, RAYMILL_URL=curl.url, RAYMILL_TOKEN=token_of(curl))


def leftovers(curl, collection):
    listed = curl.get(f"/v1/{collection}", {"limit": 1000}).json[collection]
    return [item["name"] for item in listed if item["name"].startswith("task-")]


def test_drr_gives_what_curl_gives(raymill, curl, folder, name):
    curl.put(f"/v1/volumes/{name}", body=folder / "ct.nii.gz").ok()
    reply = curl.post(f"/v1/volumes/{name}/drr", VIEW)
    assert raymill(f"{DRR} -o a.npy --json") == reply.summary
    raymill(f"{DRR} -o b.npy --compress always")
    for file in ("a.npy", "b.npy"):
        np.testing.assert_array_equal(np.load(folder / file), reply.arrays["image"])
    arrays, metadata = read_safetensors(
        raymill(f"{DRR} -o - --format safetensors --compress always")
    )
    assert np.array_equal(arrays["image"], reply.arrays["image"]) and "pack" not in metadata
    zipfile.ZipFile(folder / "ct_dicom.zip").extractall(folder / "dicom/series")
    raymill("drr dicom --size 48x40 --primary 30 -o c.npy")
    np.testing.assert_allclose(np.load(folder / "c.npy"), reply.arrays["image"], atol=1e-3)
    raymill(f"drr --name {name} --size 32 -o xray.PNG")
    assert Image.open(folder / "xray.PNG").size == (32, 32)
    assert not leftovers(curl, "volumes")


def test_drr_takes_a_tube_meshes_and_a_detector(raymill, curl, folder, name):
    flags = "--kvp 80 --filtration Al=2 --filtration Cu=0.1 --blur 1 --scatter 2 --photons 1e6"
    flags += ' --labels ct_labels.nii.gz --materials {"3":"contrast"} --mesh screw.stl'
    raymill(f"{DRR} {flags} --material steel --name {name} -o a.npy")
    params = {"spectrum": {"kvp": 80, "filtration": {"Al": 2, "Cu": 0.1}}, "photons": 1e6}
    params |= {"blur": 1, "scatter": {"ratio": 2}, "materials": {"3": "contrast"}}
    params |= {**VIEW, "meshes": [{"material": "steel"}]}
    reply = curl.post(f"/v1/volumes/{name}/drr", params, parts={"mesh": folder / "screw.stl"})
    np.testing.assert_array_equal(np.load(folder / "a.npy"), reply.arrays["image"])
    curl.delete(f"/v1/volumes/{name}")
    raymill.fails(f"{DRR} --mesh screw.stl -o b.npy", 2, "--material")
    raymill.fails(f"{DRR} --filtration 2.5 -o b.npy", 2, "Cu=0.1")


def test_register_finds_a_shift(raymill, folder):
    views = "--pixel 12 --quantity attenuation"
    for angle in (0, 90):
        raymill(f"drr ct.nii.gz {views} --size 48 --primary {angle} -o {angle}.npy")
    found = raymill(
        f"register ct.nii.gz 0.npy 90.npy {views} --primary 0,90 --initial 6,-5,4,0,0,0,1 --json"
    )
    assert np.abs(np.reshape(found["world_from_volume"], (4, 4)) - np.eye(4)).max() < 1


def test_register_takes_folders_and_saved_json(raymill, folder):
    raymill("drr ct.nii.gz --pixel 10 --size 64 --primary 0,0,90,90 -o run.npy")
    for index, image in enumerate(np.load(folder / "run.npy")):
        (folder / f"cam{index // 2}").mkdir(exist_ok=True)
        np.save(folder / f"cam{index // 2}/{index}.npy", image)
    views = [{"carm": {"primary": primary, "pixel": 10}} for primary in (0, 90)]
    (folder / "rig.json").write_text(json.dumps({"views": views, "maker": "unknown"}))
    line = "register ct.nii.gz --views rig.json --search off"
    found = raymill(f"{line} cam0 cam1 --frames 2 --json")
    assert [frame["verdict"] for frame in found["frames"]] == ["good", "good"]
    (folder / "far.json").write_text(json.dumps({"world_from_volume": [0, 0, 1e4, 0, 0, 0, 1]}))
    far = raymill.start(f"{line} cam0/0.npy cam1/2.npy --initial far.json")
    assert b"not in these views" in far.communicate(timeout=300)[1] and far.returncode == 1


def test_register_draws_on_a_dicom_xray_with_no_flag(raymill, folder):
    raymill("drr ct.nii.gz --pixel 10 --size 64 --set mu_water=0.01 -o a.npy")
    tags = {"Modality": "XA", "ImagerPixelSpacing": [10, 10], "PositionerPrimaryAngle": 0}
    tags |= {"DistanceSourceToDetector": 1200, "DistanceSourceToPatient": 800}
    counts = (60000 * np.load(folder / "a.npy")[0]).astype(np.uint16)
    (folder / "a.dcm").write_bytes(dicom(counts, SOPClassUID=SCREEN_STORAGE, **tags))
    shown = raymill("register ct.nii.gz a.dcm -o overlay.png").decode()
    assert (
        shown.startswith("verdict: good\nreason: depth is weak") and " mm along x, y, z;" in shown
    )
    assert "world_from_volume: [[" in shown and "assumed: the isocentre" in shown
    assert np.ptp(np.array(Image.open(folder / "overlay.png")), axis=-1).max() > 100
    run = dicom(np.stack([counts] * 7), SOPClassUID=SCREEN_STORAGE, NumberOfFrames=7, **tags)
    (folder / "run.dcm").write_bytes(run)
    shown = raymill("register ct.nii.gz run.dcm --search off -o overlay.png").decode()
    assert "frame 6:\n  verdict: good" in shown  # more than a header holds


@pytest.mark.parametrize(
    "ending, write, key", [("mhd", metaimage, "ElementDataFile"), ("NHDR", nrrd, "data_file")]
)
def test_a_header_brings_only_the_data_file_beside_it(raymill, folder, ending, write, key):
    hu = np.arange(-1000, 200, 50, np.int16).reshape(2, 3, 4)
    (folder / "whole").write_bytes(write(hu, np.eye(4)))
    (folder / "room/a b.raw").write_bytes(hu.tobytes())
    for stem, named in ("near", "a b.raw"), ("up", "../whole"), ("far", folder / "whole"):
        header = write(hu, np.eye(4), **{key: named}).removesuffix(hu.tobytes())
        (folder / f"room/{stem}.{ending}").write_bytes(header.replace(b"\n", b"\r\n"))
    line = "drr {} --size 8 --format npy -o -"
    assert raymill(line.format(f"room/near.{ending}")) == raymill(line.format("whole"))
    assert raymill(f"volumes put pair room/near.{ending} --json")["size"] == [4, 3, 2]
    raymill("volumes delete pair")
    for stem in "up", "far":
        raymill.fails(line.format(f"room/{stem}.{ending}"), 1, "outside its own folder")


def test_fuse_reads_both_layouts_alike(raymill, curl, folder):
    tum = raymill(f"{FUSE} -o tum.ply --trajectory path.txt")
    assert [frame["status"] for frame in tum["trajectory"]][1:] == ["tracked"]
    assert np.loadtxt(folder / "path.txt").shape == (2, 8)
    assert (folder / "tum.ply").stat().st_size > 10000

    sequence = folder / "chess/seq-01"
    sequence.mkdir(parents=True)
    shutil.copy(folder / "room/camera-intrinsics.txt", folder / "chess")
    poses = [np.reshape(frame["world_from_camera"], (4, 4)) for frame in tum["trajectory"]]
    for index, file in enumerate(sorted((folder / "room/depth").iterdir())[:2]):
        shutil.copy(file, sequence / f"frame-{index:06}.depth.png")
        Image.new("RGB", Image.open(file).size, "red").save(
            sequence / f"frame-{index:06}.color.png"
        )
        np.savetxt(sequence / f"frame-{index:06}.pose.txt", poses[index], newline="\t\r\n")
    given = raymill(
        "fuse chess --poses --depth-scale 5000 --voxel-size 0.04 --json -o a.safetensors"
    )
    assert [frame["status"] for frame in given["trajectory"]] == ["given"] * 2
    np.testing.assert_allclose(
        np.reshape(given["trajectory"][1]["world_from_camera"], (4, 4)), poses[1], atol=1e-5
    )
    colors = read_safetensors((folder / "a.safetensors").read_bytes())[0]["colors"]
    assert np.median(colors, axis=0).tolist() == [255, 0, 0]
    assert not leftovers(curl, "scenes")


def test_fuse_takes_lists_as_people_save_them(raymill, folder):
    lines = ["\ufeffMy recording", "", "10;depth\\0.png", "11;depth\\1.png", ""]
    (folder / "room/depth.txt").write_text("\r\n".join(lines))
    (folder / "room/groundtruth.txt").write_text("9.75 0 0 0 0 0 0 1\n11.25 0.06 0 0 0 0 0 -1\n")
    frames = raymill(f"{FUSE} --poses")["trajectory"]
    moved = [np.reshape(frame["world_from_camera"], (4, 4))[0, 3] for frame in frames]
    np.testing.assert_allclose(moved, [0.01, 0.05], atol=1e-6)
    (folder / "room/depth.txt").write_text("10.0 depth/0.png\n10,5 depth/1.png\n")
    raymill.fails("fuse room -o a.ply", 1, "depth.txt, line 2")


def test_fuse_takes_tiff_frames_and_a_calibration_file(raymill, folder):
    (folder / "plain").mkdir()
    for index in range(2):
        depth = np.array(Image.open(folder / f"room/depth/{index}.png")).astype(np.uint16)
        Image.fromarray(depth).save(folder / f"plain/{index}.tif")
    line = "fuse plain --voxel-size 0.04 --depth-scale 5000 --json"
    raymill.fails(line, 1, "--intrinsics", "--calibration")
    plain = raymill(f"{line} --calibration room/camera-intrinsics.txt")["trajectory"]
    assert plain[1]["world_from_camera"] == raymill(FUSE)["trajectory"][1]["world_from_camera"]


def test_drr_takes_its_camera_from_a_calibration_file(raymill, folder):
    K, pose = [60, 0, 19.5, 0, 60, 14.5, 0, 0, 1], [0, 0, 900, 0, 0, 0, 1]
    (folder / "camera.yaml").write_text(f"width: 40\nheight: 30\nK: {K}\n")
    (folder / "posed.json").write_text(json.dumps([{"camera_from_world": pose}]))
    (folder / "whole.json").write_text(json.dumps([{"camera_from_world": pose, "K": K}]))
    raymill("drr ct.nii.gz --views posed.json --calibration camera.yaml -o a.npy")
    raymill("drr ct.nii.gz --views whole.json --size 40x30 -o b.npy")
    image = np.load(folder / "a.npy")
    assert image.std() > 0 and np.array_equal(image, np.load(folder / "b.npy"))
    raymill.fails("drr ct.nii.gz --calibration camera.yaml -o c.npy", 1, "no view uses")


def test_project_draws_on_the_photo(raymill, curl, folder):
    files = "scan.pcd --calibration calibration.yaml --photo photo.jpg"
    raymill(f"project {files} -o overlay.png")
    overlay = Image.open(folder / "overlay.png")
    assert (overlay.mode, overlay.size) == ("RGB", Image.open(folder / "photo.jpg").size)
    raymill(f"project {files} --min-depth 3 --compress always -o depth.npy")
    parts = {"points": "scan.pcd", "calibration": "calibration.yaml", "photo": "photo.jpg"}
    parts = {part: folder / file for part, file in parts.items()}
    wanted = curl.post("/v1/lidar/project", {"min_depth": 3}, parts=parts).arrays["depth"]
    np.testing.assert_array_equal(np.load(folder / "depth.npy"), wanted)


def test_project_paints_the_points(raymill, folder):
    width, height = Image.open(folder / "photo.jpg").size
    np.save(folder / "scores.npy", np.full((height, width, 2), [3, 4], np.int16))
    raymill("project scan.pcd --calibration calibration.yaml --paint scores.npy -o painted.npy")
    assert np.unique(np.load(folder / "painted.npy"), axis=0).tolist() == [[0, 0], [3, 4]]


def test_heightmap_covers_all_its_files(raymill, curl, folder, name):
    for file, origin, height in [("west.tif", [100, 50], 10), ("east.tif", [104, 52], 300)]:
        grid = {"width": 4, "height": 2, "origin": origin, "z_min": 0, "z_max": 400}
        path = f"/v1/heightmaps/{name}"
        curl.put(path, {**grid, "crs": "EPSG:2154", "replace": True}).ok()
        curl.put(f"{path}/observations/a", body=np.full((2, 4), height, np.float32)).ok()
        (folder / file).write_bytes(curl.get(f"{path}/estimate", {"format": "tiff"}).ok().body)
    summary = raymill("heightmap west.tif east.tif -o both.npy --json")
    assert list(summary["added"]) == ["west.tif", "east.tif"]
    wanted = np.kron([[np.nan, 300], [10, np.nan]], np.ones((2, 4)))
    np.testing.assert_allclose(np.load(folder / "both.npy"), wanted, atol=0.5)
    assert not leftovers(curl, "heightmaps")


def test_manages_resources_and_jobs(raymill, folder, name):
    size = raymill(f"volumes put {name} ct.nii.gz --json")["size"]
    raymill(f"volumes export {name} -o saved")
    raymill(f"volumes delete {name}")
    raymill.fails(f"volumes show {name}", 1, name)
    assert raymill(f"--json volumes put {name} saved")["size"] == size
    assert name.encode() in raymill("volumes --set limit=1").split()
    (folder / "view.json").write_text(json.dumps(VIEW))
    request = f"call post /v1/volumes/{name}/drr --params view.json -s width=9 --format png"
    job = raymill(f"{request} --async").decode().strip()
    raymill(f"jobs wait {job} -o late.png")
    assert (folder / "late.png").read_bytes() == raymill(request)
    assert Image.open(folder / "late.png").size == (9, 40)
    assert raymill(f"jobs show {job} --json")["status"] == "succeeded"
    raymill(f"jobs cancel {job}")
    raymill.fails(f"jobs wait {job}", 1, job)


def test_each_slip_gets_one_line(raymill, curl):
    raymill.fails("drr missing.nii -o a.png", 1, "missing.nii", "No such file")
    raymill.fails("drr photo.jpg -o a.png", 1, "photo.jpg", "NIfTI")
    raymill.fails("drr ct.nii.gz -o nowhere/a.png", 1, "nowhere/a.png")
    raymill.fails("drr ct.nii.gz --primary 0,90 -o a.png", 1, "PNG")
    raymill.fails("heightmap dsm1.tif photo.jpg -o a.tif", 1, "photo.jpg", "GeoTIFF")
    raymill.fails("heightmap dsm1.tif dsm2.tif -o dsm2.tif", 2, "both an input and the output")
    for photo in ("photo.jpg", "front=photo.jpg"):
        raymill.fails(f"project scan.pcd --photo {photo} --format png -o photo.jpg", 2, "an input")
    raymill.fails("fuse ct.nii.gz -o a.ply", 1, "folder")
    raymill.fails("project scan.pcd --calibration photo.jpg -o a.png", 1, "calibration")
    raymill.fails("drr ct.nii.gz", 2, "-o FILE")
    raymill.fails("drr ct.nii.gz -o a.jpg", 2, "png")
    raymill.fails("drr ct.nii.gz --sise 3", 2, "--sise")
    raymill.fails("volumes delete ../jobs", 2, "not a name")
    raymill.fails("render", 2, "'render'")
    with closed_port() as address:
        raymill.fails(f"drr ct.nii.gz -o a.png --url {address}", 3, "no server", address)
    assert not leftovers(curl, "volumes")


def test_every_command_has_help(raymill):
    lines = raymill("--help").decode().split("Tasks")[1].split("Options")[0].splitlines()
    names = [line.split()[0] for line in lines if line.startswith("  ")]
    assert len(names) >= 19
    assert all(
        raymill(f"{name} -h").startswith(f"Usage: raymill {name}".encode()) for name in names
    )


def test_finds_a_local_server_and_needs_its_token(folder):
    (folder / "tokens").write_text("alice a-long-enough-secret-token\n")
    with Server("--token-file", str(folder / "tokens")) as server:
        raymill = Shell(folder, RAYMILL_LISTEN=server.url.removeprefix("http://"))
        raymill.fails(f"{DRR} -o a.png --token wrong", 4, "token")
        assert raymill("info --token a-long-enough-secret-token --json")["tenant"] == "alice"


def test_starts_a_private_server_and_tells_a_stranger_nothing(folder):
    with scripted_server(EMPTY_JSON) as stranger:
        address = stranger.url.removeprefix("http://")
        Shell(folder, RAYMILL_LISTEN=address, RAYMILL_TOKEN="secret")(f"{DRR} -o a.png")
    assert Image.open(folder / "a.png").size == (48, 40)
    assert [(seen["headers"]["Authorization"], seen["body"]) for seen in stranger.seen] == [
        (None, b"")
    ]
    assert not list((folder / "tmp").iterdir())
    with closed_port() as address:
        Shell(folder, RAYMILL_LISTEN=address).fails("volumes", 3, "no server")
        Shell(folder, RAYMILL_LISTEN=address, RAYMILL_DEVICE="99").fails(
            f"{DRR} -o b.png", 3, "private server", "device"
        )


def test_retries_and_compresses_over_a_network(folder):
    busy = [problem(429, "full", Retry_After="0"), problem(503, "starting")]
    with scripted_server(*busy, EMPTY_JSON) as server:
        for url in (server.url, server.remote_url):
            Shell(folder, RAYMILL_URL=url)(f"{DRR} -o a.safetensors")
    uploads = [seen["body"] for seen in server.seen[:3]]
    assert uploads == [(folder / "ct.nii.gz").read_bytes()] * 3
    near, far = (seen for seen in server.seen if seen["path"].endswith("/drr"))
    assert not near["headers"]["Accept-Encoding"] and "pack" not in json.loads(near["body"])
    assert (
        "zstd" in far["headers"]["Accept-Encoding"] and json.loads(far["body"])["pack"] == "delta"
    )
    with scripted_server(problem(429, "the queue is full", Retry_After="100")) as server:
        Shell(folder, RAYMILL_URL=server.url).fails("info", 3, "the queue is full")


def on_a_terminal(shell, line):
    """What the command shows there, and each percentage in that."""
    screen, terminal = pty.openpty()
    shell.environment["TERM"] = "xterm"
    process, shown = shell.start(line, stderr=terminal), b""
    os.close(terminal)
    with suppress(OSError):  # which is how a terminal ends
        while more := os.read(screen, 1 << 16):
            shown += more
    os.close(screen)
    process.communicate(timeout=300)
    assert process.returncode == 0, shown
    return shown.decode(), [int(number) for number in re.findall(rb"\] +(\d+)%", shown)]


def test_a_terminal_gets_one_bar_that_rises(raymill, folder):
    shown, shares = on_a_terminal(raymill, f"{DRR} -o a.png")
    assert "rendering" in shown and shares == sorted(shares)
    assert Image.open(folder / "a.png").size == (48, 40)
    shown, shares = on_a_terminal(raymill, "heightmap dsm1.tif dsm2.tif dsm3.tif -o a.tif")
    assert "estimating" in shown and shares == sorted(shares) and len(set(shares)) > 4


def test_a_long_job_shows_its_time_left(folder):
    def job(status, progress):
        described = {"id": "a", "status": status, "progress": progress}
        return *EMPTY_JSON[:2], json.dumps(described).encode()

    script = [job("running", share / 20) for share in range(1, 14)] + [job("succeeded", 1)]
    with scripted_server(*script, pause=0.1) as server:
        shell = Shell(folder, RAYMILL_URL=server.url)
        shown, shares = on_a_terminal(shell, "drr --name a --json")
    assert re.search(r"% running, \d+ s left", shown) and shares == sorted(shares)


def test_errors_name_options_and_verbs(raymill, folder, name):
    raymill.fails(f"drr --name {name} -o a.png", 1, f"with raymill volumes put {name}")
    raymill.fails("drr ct.nii.gz --size 99999 -o a.png", 1, "raymill: --size must be")
    raymill.fails("drr ct.nii.gz --sid -3 -o a.png", 1, "raymill: --sid must be")
    raymill.fails("drr ct.npy -o a.png", 1, "needs --spacing")
    raymill.fails("fuse room --voxel-size -1 -o a.ply", 1, "raymill: --voxel-size must be")
    raymill.fails("heightmap dsm1.tif --cell-size 1e-5 -o a.tif", 1, "raise --cell-size")
    raymill.fails("project scan.pcd -o a.png", 1, "with --set", "a --calibration file")
    raymill(f"volumes put {name} ct.nii.gz")
    raymill.fails(f"volumes put {name} ct.npy --set spacing=1,1,1", 1, "add --replace,")
    raymill.fails(f"drr ct.npy --spacing 1,1,1 --name {name} --json", 1, "--create replace=true")
    raymill.fails("drr --name sid --json", 1, "no volume 'sid'")
    raymill.fails(f"call GET /v1/volumes/{name}-b", 1, "PUT /v1/volumes/")


def test_a_wildcard_after_o_does_not_cost_the_first_input(raymill, folder):
    survey = (folder / "dsm1.tif").read_bytes()
    for line in "heightmap -o dsm1.tif dsm2.tif dsm3.tif", "change dsm2.tif dsm3.tif -o dsm1.tif":
        raymill.fails(line, 2, "dsm1.tif looks like one of the inputs")
    assert (folder / "dsm1.tif").read_bytes() == survey
    (folder / "dsm0.tif").touch()
    for outputs in "", "--outputs slope", "":  # over an empty file, and then over each result
        raymill(f"heightmap -o dsm0.tif dsm2.tif {outputs}")
    for number in 9, 10:
        np.save(folder / f"{number}.npy", np.ones((4, 4), np.float32))
    raymill.fails("heightmap -o 10.npy 9.npy --cell-size 1", 2, "looks like one of the inputs")
    raymill("heightmap 9.npy --cell-size 1 -o 10.npy")


def test_an_interrupt_leaves_nothing_behind(folder):
    with scripted_server(EMPTY_JSON, problem(429, "full", Retry_After="30"), EMPTY_JSON) as server:
        process = Shell(folder, RAYMILL_URL=server.url).start(f"{DRR} -o a.png")
        while len(server.seen) < 2 and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=300)[1] == b"raymill: interrupted\n"
    assert process.returncode == 130 and not list(folder.glob("a.png*"))
    assert server.seen[2]["path"] == server.seen[0]["path"]  # the volume's removal
