"""Small requests that stand for a great deal of memory, disk or time."""

import bz2
import gzip
import io
import lzma
import struct
import tarfile
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from harness import Server
from PIL import Image

from demo.drr_files import dicom_series, nifti
from tests.integration import tiny
from tests.integration.calls import Call, Client, call

MIB, GIB = 1 << 20, 1 << 30


@pytest.fixture(scope="module")
def server():
    with Server() as server:
        for kind in tiny.KINDS:
            kind.build(Client(server), "a")
        yield server


def zstd_zeros(size, head=b"", declared=False):
    """One frame: `head` as a raw block, then blocks of a repeated byte."""
    frame = b"\xc0\x38" + struct.pack("<Q", len(head) + size) if declared else b"\x00\x38"
    raw = (len(head) << 3).to_bytes(3, "little") + head
    run = (1 << 20 | 2).to_bytes(3, "little") + b"\0"
    return b"\x28\xb5\x2f\xfd" + frame + raw + run * (size >> 17) + b"\1\0\0"


def black_png(side, bits):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, bits, 0, 0, 0, 0))
    pixels = zlib.compress(bytes(side * (1 + side * bits // 8)), 1)
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")


def saved(picture, kind, **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def huge_progressive_jpeg():
    file = saved(Image.new("RGB", (8, 8)), "JPEG", progressive=True)
    sides = file.index(b"\xff\xc2") + 5
    return file[:sides] + struct.pack(">HH", 16384, 16384) + file[sides + 4 :]


def sparse_tiff(side):
    tags = {256: side, 257: side, 258: 32, 259: 8, 262: 1, 273: 0, 278: side, 279: 0, 339: 3}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    return b"II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4)


def huge_nifti():
    header = bytearray(nifti(np.zeros((1, 1, 1), np.int16), np.eye(4)))
    struct.pack_into("<3h", header, 42, 30000, 30000, 30000)
    return zstd_zeros(GIB, bytes(header))


def tar_header(name, **fields):
    member = tarfile.TarInfo(name)
    for field, value in fields.items():
        setattr(member, field, value)
    return member.tobuf(tarfile.GNU_FORMAT)


def zip_declaring_9_gib():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in "abc":
            archive.writestr(name, bytes(1001))
    return file.getvalue().replace(struct.pack("<I", 1001), struct.pack("<I", 3 * GIB))


def export_with(metadata):
    header = b'{"__metadata__":{"raymill_export":"1","kind":"rig",%s}}' % metadata
    return Call("PUT", "/v1/rigs/b", struct.pack("<Q", len(header)) + header)


def volume(file):
    return Call("PUT", "/v1/volumes/b", file)


def frames(*parts):
    return call("POST", "/v1/scenes/a/frames", parts=parts)


def overlay(photo):
    parts = [("points", tiny.cloud()), ("photo", photo)]
    return call("POST", "/v1/rigs/a/project", {"outputs": ["overlay"]}, parts=parts)


def registration(image):
    return call(
        "POST", "/v1/volumes/a/register", {"views": [{"carm": {}}]}, parts=[("image", image)]
    )


BOMB_AT_FIRST = gzip.compress(bytes(32 * MIB)) + b"\x1f" * (10 * MIB)
FOLDERS = bz2.compress(tar_header("d/", type=tarfile.DIRTYPE) * 700) * 100
OBJECTS = b"[" + b"{}," * 2_000_000 + b"{}]"
REFUSED = {
    "zstd": (lambda: volume(zstd_zeros(9 * GIB, b"NRRD0004\n")), 413, "once decompressed"),
    # Measuring these would find them damaged, well under the limit.
    "gzip of no format": (lambda: volume(BOMB_AT_FIRST), 413, "once decompressed"),
    "gzip past its header": (
        lambda: volume(gzip.compress(tiny.volume("b").body) + BOMB_AT_FIRST),
        413,
        "once decompressed",
    ),
    "zstd with its size": (lambda: volume(zstd_zeros(9 * GIB, declared=True)), 413, "decompressed"),
    "NIfTI header": (lambda: volume(huge_nifti()), 413, "8192 voxels"),
    "tar member": (lambda: volume(tar_header("a", size=9 * GIB) + bytes(1024)), 413, "8 GiB"),
    "zip members": (lambda: volume(zip_declaring_9_gib()), 413, "8 GiB"),
    "folders": (lambda: volume(FOLDERS), 413, "65536 folders"),
    "layers of compression": (lambda: volume(lzma.compress(FOLDERS)), 422, "archive"),
    "depth frames": (lambda: frames(*[("depth", black_png(4096, 16))] * 9), 422, "wrong size"),
    "color frame": (
        lambda: frames(("depth", tiny.depth(0)), ("color", black_png(16384, 1))),
        413,
        "past the limit",
    ),
    "lone frame": (
        lambda: call("POST", "/v1/depth/filter", {"camera": tiny.CAMERA}, black_png(16384, 1)),
        422,
        "wrong size",
    ),
    "photo": (lambda: overlay(black_png(16384, 1)), 422, "16 by 12"),
    "X-ray PNG": (lambda: registration(black_png(16384, 1)), 422, "4096 pixels"),
    "X-ray TIFF": (lambda: registration(sparse_tiff(16384)), 422, "4096 pixels"),
    "export header": (lambda: export_with(b'"x":' + OBJECTS), 413, "values"),
    "export summary": (lambda: export_with(b'"summary":"%s"' % OBJECTS), 413, "values"),
}


def bytes_written(server):
    return int(Path(f"/proc/{server.process.pid}/io").read_text().split("wchar:")[1].split()[0])


@pytest.mark.parametrize("case", REFUSED)
def test_it_is_refused_before_memory_or_disk_is_taken(server, case):
    request, status, words = REFUSED[case]
    Path(f"/proc/{server.process.pid}/clear_refs").write_text("5")  # forgets the earlier peak
    peak, written = server.memory(), bytes_written(server)
    Client(server)(request()).refused(status, words)
    assert server.memory() - peak < 200 * MIB
    assert bytes_written(server) - written < 16 * MIB


def test_a_progressive_jpeg_has_a_memory_limit(server):
    parts = [("depth", tiny.depth(0)), ("color", huge_progressive_jpeg() + bytes(8 * MIB))]
    Client(server)(frames(*parts)).refused(413, "progressive", "512 MiB")


def test_a_file_that_only_starts_like_a_bomb_is_read_whole():
    voxels = np.zeros((80, 512, 256), np.int16)
    voxels[-8:] = 2000 * tiny.noise(0, 8, 512, 256)
    upload = call("PUT", "/v1/volumes/a", {"spacing": 1}, voxels)
    packed = Call("PUT", upload.path, gzip.compress(upload.body, 1), {"Content-Encoding": "gzip"})
    with Server("--max-body=21M") as server:
        Client(server)(packed).ok()
        assert voxels.tobytes() in Client(server).get("/v1/volumes/a/export").body


def test_flat_pictures_of_the_right_size_are_decoded_late(server):
    client, side = Client(server), 1024
    camera = {"width": side, "height": side, "K": [900, 0, 512, 0, 900, 512, 0, 0, 1]}
    wall = saved(Image.fromarray(np.full((side, side), 1000, np.uint16)), "PNG")
    red = saved(Image.new("RGB", (side, side), (200, 0, 0)), "PNG")
    settings = {"camera": camera, "downsample": 16, "voxel_size": 0.05}
    client(call("PUT", "/v1/scenes/flat", settings)).ok()
    parts = [("depth", wall), ("color", red)] * 18
    pose = {"world_from_camera": tiny.shifted(0)}
    answer = client(call("POST", "/v1/scenes/flat/frames", pose, parts=parts)).ok().json
    assert [frame["valid_pixels"] for frame in answer["frames"]] == [64 * 64] * 18
    assert (client(tiny.mesh("flat")).arrays["colors"] == (200, 0, 0)).all()

    cameras = {
        f"c{i}": {**camera, "camera_from_lidar": tiny.shifted(99 * (i < 17))} for i in range(18)
    }
    parts = [("points", tiny.cloud()), *[(f"photo.{name}", red) for name in cameras]]
    params = {"cameras": cameras, "outputs": ["colors"]}
    colors = client(call("POST", "/v1/lidar/project", params, parts=parts)).arrays["colors"]
    assert colors.max(axis=0).tolist() == [200, 0, 0]


SLOW_TO_DECODE = {
    "zstd": lambda: volume(zstd_zeros(GIB)),
    "archive": lambda: volume(
        bz2.compress(tar_header("a", size=GIB)) + bz2.compress(bytes(MIB)) * 1025
    ),
    "TIFF": lambda: Call("PUT", "/v1/heightmaps/b", sparse_tiff(8192)),
    "DICOM": lambda: call(
        "PUT",
        "/v1/volumes/b",
        parts=[("volume", file) for file in dicom_series(np.zeros((1, 8, 8), np.int16), np.eye(4))],
    ),
}


def test_decoding_stops_at_the_time_limit():
    with Server("--job-timeout=1ms") as server:
        for request in SLOW_TO_DECODE.values():
            Client(server)(request()).refused(504, "--job-timeout")


def far_view(side, max_depth, turned):
    camera = {
        "width": side,
        "height": side,
        "K": [2 * side, 0, side / 2, 0, 2 * side, side / 2, 0, 0, 1],
    }
    pose = [0, 0, 0, 0, turned, 0, 1 - turned]
    params = {"camera": camera, "max_depth": max_depth, "world_from_camera": pose}
    return call("POST", "/v1/scenes/a/render", {**params, "outputs": ["depth"]})


def test_long_rays_stop_at_the_time_limit():
    """On a CPU this view has too few pixels to be cut by their number alone."""
    with Server() as server:
        tiny.SCENES.build(client := Client(server), "a")
        export = client.get("/v1/scenes/a/export").ok().body
        device = client.get("/v1/info").json["devices"][0]
    if device["type"] != "cpu":
        pytest.skip("a GPU casts this view in one slice")
    with Server("--job-timeout=0.2") as server:
        client = Client(server)
        client(Call("PUT", "/v1/scenes/a", export)).ok()
        client(far_view(360, 9000, 1)).refused(504, "--job-timeout")


def test_a_view_cast_in_slices_is_the_same(server):
    client = Client(server)
    near, far = (client(far_view(300, depth, 0)).arrays["depth"] for depth in (4, 9000))
    assert near.all() and np.array_equal(near, far)


def test_an_estimate_in_slices_is_the_same(server):
    client = Client(server)
    grid = {"width": 80, "height": 50, "z_min": 0, "z_max": 2000}
    client(call("PUT", "/v1/heightmaps/deep", grid)).ok()
    client(call("PUT", "/v1/heightmaps/deep/observations/o", body=900 + tiny.noise(0, 50, 80))).ok()
    slow = tiny.estimate("deep").with_query("beta=1&radius=16&mode_radius=1e6")
    whole = client(slow.with_query("bounds=0,-40,70,0")).arrays["height"]
    corner = slow.with_query("bounds=66,-40,70,-37")
    assert np.isfinite(whole).all()
    assert np.array_equal(whole[-3:, -4:], client(corner).arrays["height"])
