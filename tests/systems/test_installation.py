"""Each way of installing, in a fresh minimal Debian, up to the four pictures: `make test-systems`.

It needs root, and prints the times. The commands are the README's own.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import BIN, ROOT
from PIL import Image

from tests.integration.client_support import user_environment

HERE = Path(__file__).parent
DIST, ARCHIVES = BIN.parent / "dist", BIN.parent / "systems"
RELEASES = ["bookworm", "trixie"]
PICTURES = ["xray.png", "room.png", "street.png", "town.png"]
FIRST_PICTURES = re.search(r"(?s)```sh\n(.*?)```", (ROOT / "README.md").read_text())[1]
APT = "apt-get install -y -qq --no-install-recommends"
VENV = "python3 -m venv /venv; . /venv/bin/activate"
PYTHON = "raymill samples /python; cd /python; python /from_python.py"


class System:
    def __init__(self, release, folder):
        self.release, self.root = release, folder
        archive = ARCHIVES / f"{release}.tar"
        if not archive.exists():
            ARCHIVES.mkdir(exist_ok=True)
            partial = archive.with_suffix(".part.tar")
            subprocess.run(["mmdebstrap", "-q", "--variant=minbase", release, partial], check=True)
            partial.rename(archive)
        folder.mkdir()
        subprocess.run(["tar", "-xf", archive, "-C", folder], check=True)
        shutil.copytree(DIST, folder / "dist")
        shutil.copy(HERE / "from_python.py", folder)
        self.run("apt-get update -qq")

    def run(self, script, timed=None, status=0):
        start = os.times()
        command = [HERE / "in-root", self.root, "bash", "-ec", f"PATH=/venv/bin:$PATH\n{script}"]
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        assert done.returncode == status, done.stdout[-8000:]
        if timed:
            _, _, user, system, waited = np.subtract(os.times(), start)
            print(
                f"\n{self.release}: {timed}: {waited:.1f} s, {user + system:.1f} s of CPU", end=""
            )
        return done.stdout

    def clone(self):
        subprocess.run(["git", "clone", "-q", ROOT, self.root / "raymill"], check=True)

    def remove_compilers(self):
        """Debian's PoCL brings one along, and must be seen to need only the linker."""
        self.run("rm -f /usr/bin/{,*-}{cc,c++,gcc,g++,clang,clang++}{,-[0-9]*}")

    def check_pictures(self, folder, expected):
        for name in PICTURES:
            got, right = (
                np.asarray(Image.open(each / name), int) for each in (self.root / folder, expected)
            )
            assert right.std() > 10 and got.shape == right.shape, name
            assert np.mean(np.abs(got - right) > 2) < 0.01, name


@pytest.fixture
def system(request, tmp_path):
    yield System(request.param, tmp_path / "root")
    shutil.rmtree(tmp_path / "root")


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    """The pictures of this host's own build: the command's in samples/, and Python's in python/."""
    folder = tmp_path_factory.mktemp("expected")
    python = (
        f"raymill samples ../python; cd ../python; {sys.executable} {HERE}/from_python.py private"
    )
    environment = user_environment(
        PATH=f"{BIN}:{os.environ['PATH']}", PYTHONPATH=str(ROOT / "client/python")
    )
    subprocess.run(
        ["bash", "-ec", FIRST_PICTURES + python], cwd=folder, env=environment, check=True
    )
    return folder


def check_one_line_names_the_driver(system):
    system.run("command -v cc", status=1)
    system.run("raymill samples /first")
    for command, status in ("raymilld", 1), ("raymill drr /first/ct.nii.gz -o /x.png", 3):
        [line] = system.run(command, status=status).splitlines()
        assert "pocl-opencl-icd" in line


@pytest.mark.parametrize("system", RELEASES, indirect=True)
def test_the_wheels(system, expected):
    system.run(f"{APT} python3-venv")
    install = "pip install -q --no-cache-dir --find-links /dist 'raymill[server]'"
    system.run(f"{VENV}; {install}", "a virtual environment and the wheels")
    check_one_line_names_the_driver(system)
    system.run(f"{APT} pocl-opencl-icd", "PoCL")
    system.remove_compilers()
    system.run(FIRST_PICTURES, "the first four pictures")
    system.check_pictures("samples", expected / "samples")
    system.run(FIRST_PICTURES, "the same again")
    # As in a notebook, whose environment is not on the PATH.
    private = "PATH=/usr/bin /venv/bin/python /from_python.py private"
    system.run(f"raymill samples /python; cd /python; {private}")
    system.check_pictures("python", expected / "python")


@pytest.mark.parametrize("system", ["bullseye"], indirect=True)
def test_the_servers_wheel_on_an_old_system(system, expected):
    """With conda-forge's PoCL, since the system's own does not know recent CPUs."""
    place = ["--prefix", system.root / "pocl", "--relocate-prefix", "/pocl"]
    channel = ["--override-channels", "--channel", "conda-forge"]
    subprocess.run(["micromamba", "create", "-yq", *place, *channel, "pocl-cpu=7.1"], check=True)
    system.run(f"{APT} python3-venv binutils; {VENV}; pip install -q /dist/raymill_server*")
    driver = "export OCL_ICD_VENDORS=/pocl/etc/OpenCL/vendors LD_PRELOAD=/pocl/lib/libgcc_s.so.1"
    system.run(f"{driver}\n{FIRST_PICTURES}", "the first four pictures")
    system.check_pictures("samples", expected / "samples")


def test_the_wheels_libraries_do_what_the_systems_do(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path], check=True)
    subprocess.run([tmp_path / "bin/pip", "install", *DIST.glob("raymill_server*")], check=True)
    names = "access cluster drr_dicom drr_volume_files formats heightmap_crs heightmap_files"
    names += " stored_formats damage"
    files = [f"tests/integration/test_{name}.py" for name in names.split()]
    environment = user_environment(RAYMILL_BIN=str(tmp_path / "bin"))
    subprocess.run([sys.executable, "-m", "pytest", *files], cwd=ROOT, env=environment, check=True)


# As systemd would start it, but without its sandbox.
START_SERVICE = """
unit=/usr/lib/systemd/system/raymill.service
setting() { sed -n "s/^$1=//p" $unit | sed 's|%S|/var/lib|g'; }
install -d -o raymill -m 700 /var/lib/raymill
setpriv --reuid $(setting User) --regid raymill --groups $(setting SupplementaryGroups | tr ' ' ,) \
  env HOME=/var/lib/raymill $(setting Environment) \
  $(setting ExecStart) --listen 127.0.0.1:0 2>/log &
until grep -q 'listening on' /log; do kill -0 $!; sleep 0.1; done
export RAYMILL_URL=$(grep -om 1 'http://[^ ]*' /log)
"""


@pytest.mark.parametrize("system", RELEASES, indirect=True)
def test_the_deb_and_a_client_from_git(system, expected):
    system.run(f"{APT} /dist/raymill_*.deb", "the .deb")
    check_one_line_names_the_driver(system)
    system.run(f"{APT} pocl-opencl-icd", "PoCL")
    system.remove_compilers()
    system.run(FIRST_PICTURES, "the first four pictures")
    system.check_pictures("samples", expected / "samples")
    system.run("cd /samples; raymill drr ct_dicom.zip -o dicom.png")
    assert "not found" not in system.run("ldd /usr/bin/raymill-laz")

    system.clone()
    system.run(f"{APT} python3-venv git")
    install = "pip install -q --no-cache-dir git+file:///raymill"
    system.run(f"{VENV}; {install}", "a virtual environment and the client from git")
    session = f"{START_SERVICE}{PYTHON}; kill $!; wait $!"
    system.run(session, "the service's first start, and four pictures from Python")
    system.check_pictures("python", expected / "python")
    system.run("apt-get purge -y -qq raymill; test ! -e /usr/lib/raymill; test -d /var/lib/raymill")


@pytest.mark.parametrize("system", RELEASES, indirect=True)
def test_from_source(system):
    system.clone()
    system.run(f"{APT} make")
    before = system.run("dpkg-query --show")
    assert "apt-get install" in system.run("make -C /raymill", status=2)
    assert system.run("dpkg-query --show") == before
    system.run("make -C /raymill demo", "make demo")
    system.run("make -C /raymill test", "make test")
