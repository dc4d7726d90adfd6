"""`raymill samples`, and whether it has what the manual names. test_manual.py runs the sh, python
and c examples among its files; the examples that are only shown are checked here."""

import json
import re
import subprocess
import tarfile

import pytest
from harness import BIN, ROOT

from tests.integration.client_support import user_environment

SHOWN = re.compile(r"^ *```(?:console|text)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
TASK = re.compile(
    r"^(?:\$ )?(?:raymill (?!samples|backup|restore)|curl )(?:.*\\\n)*.*", re.MULTILINE
)
IN_KITTI = "cd 2011_09_26\n"
NAME = re.compile(r"(?<=[ @])(?:\w[\w*/-]*\.[a-z][a-z0-9.]*|\w[\w/-]*/)(?=\s|$)")


def raymill(*arguments, cwd=None, **settings):
    command, environment = [BIN / "raymill", *arguments], user_environment(**settings)
    return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples") / "new/er"
    assert raymill("samples", folder, OCL_ICD_VENDORS="/nonexistent").returncode == 0
    return folder


def missing_inputs(page, folder):
    written = set(re.findall(r"(?:-o|--save|--trajectory|>) *(\S+)", page))
    blocks = [block for block in SHOWN.findall(page) if not block.startswith(IN_KITTI)]
    lines = [line for block in blocks for line in TASK.findall(block)]
    names = {name for line in lines for name in NAME.findall(line.split(" #")[0])}
    return sorted(name for name in names - written if not any(folder.glob(name.rstrip("/"))))


def test_every_file_that_the_manual_shows_is_a_sample(folder):
    made_up = (
        "```text\nraymill drr a.nii.gz ct/ b/ -o c.png\ncurl -F x=@dsm1.tif \\\n -T d.ply\n```"
    )
    assert missing_inputs(made_up, folder) == ["a.nii.gz", "b/", "d.ply"]
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    missing = {page.name: missing_inputs(page.read_text(), folder) for page in pages}
    assert not {page: names for page, names in missing.items() if names}, "see demo/samples.py"


def test_the_files_are_the_consoles(folder, curl, tmp_path):
    (tmp_path / "samples.tar").write_bytes(curl.get("/console/samples.tar").ok().body)
    with tarfile.open(tmp_path / "samples.tar") as archive:
        expected = {one.name: archive.extractfile(one).read() for one in archive if one.isfile()}
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert {str(path.relative_to(folder)): path.read_bytes() for path in files} == expected
    assert json.loads(raymill("samples", folder, "--json").stdout) == {"files": len(files)}


def test_a_users_file_is_never_replaced(folder, tmp_path):
    own = bytes((folder / "scan.pcd").stat().st_size)
    (tmp_path / "scan.pcd").write_bytes(own)
    done = raymill("samples", tmp_path)
    assert done.returncode == 1 and "scan.pcd is there and differs" in done.stderr
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [own]
    assert "Not a directory" in raymill("samples", tmp_path / "scan.pcd/x").stderr
