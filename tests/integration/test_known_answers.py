"""What a server and `raymill doctor` do about devices that give wrong answers."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import harness.server
import pytest
from harness import BIN, Server

from tests.integration import tiny
from tests.integration.calls import ASYNC, Client, eventually
from tests.integration.client_support import user_environment

POCL_NAMES = "pthread-", "cpu-"
# Each keeps its length, so that it can be made in the built program.
BREAKAGES = {
    b"return depth_of(key >> 32);": b"return depth_of(key >> 33);",
    b"    totals[pose] = sum;": b"    totals[1L<<50]=sum;",
}


@pytest.fixture
def forgetful(tmp_path):
    """Settings under which no test has passed yet, and PoCL keeps what it has compiled."""
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    pocl = os.environ.get("POCL_CACHE_DIR", str(cache / "pocl/kcache"))
    return {"XDG_CACHE_HOME": str(tmp_path / "cache"), "POCL_CACHE_DIR": pocl}


@pytest.fixture
def broken(tmp_path, monkeypatch):
    """A folder of programs in which lidar's kernels are wrong, and one of calibration's crashes."""
    program = (BIN / "raymilld").read_bytes()
    for right, wrong in BREAKAGES.items():
        assert right in program
        program = program.replace(right, wrong)
    shutil.copy(BIN / "raymill", tmp_path)
    (tmp_path / "raymilld").write_bytes(program)
    (tmp_path / "raymilld").chmod(0o755)
    monkeypatch.setattr(harness.server, "BIN", tmp_path)
    return tmp_path


def statuses(client):
    return {job: test["status"] for job, test in client.get("/v1/info").json["jobs"].items()}


def doctor(folder, *words, **settings):
    command = [folder / "raymill", "doctor", *words]
    return subprocess.run(command, env=user_environment(**settings), capture_output=True, text=True)


def findings(done):
    return {each["topic"]: each for each in json.loads(done.stdout)["findings"]}


def test_a_job_is_tested_before_its_first_answer_and_once_for_a_setup(forgetful):
    with Server(env=forgetful) as server:
        assert set(statuses(Client(server)).values()) == {"untested"}
        Client(server)(tiny.project_once()).ok()
        assert "lidar gave its known answer" in server.log
        server.stop()
        client = Client(server.start())
        assert (statuses(client)["lidar"], statuses(client)["drr"]) == ("on", "untested")
        client(tiny.project_once()).ok()
        assert "known answer" not in server.log
        server.stop()
        server.env["POCL_AFFINITY"] = "0"
        assert statuses(Client(server.start()))["lidar"] == "untested"


def test_a_wrong_kernel_turns_off_its_job_and_no_other(broken, forgetful):
    with Server(env=forgetful) as server:
        client = Client(server)
        for request in tiny.project_once(), tiny.rig("car"), tiny.drive("tour"):
            reply = client(request)
            assert (reply.status, reply.json["code"]) == (501, "turned_off")
            assert "lidar is turned off" in reply.json["detail"]
        info = client.get("/v1/info").json
        assert info["jobs"] == info["devices"][0]["jobs"]
        assert "a pixel's depth is" in info["jobs"]["lidar"]["reason"]
        assert info["jobs"]["lidar"]["reason"] in reply.json["detail"]
        job = client(tiny.project_once().with_headers(ASYNC)).json["id"]
        assert eventually(lambda: client.get(f"/v1/jobs/{job}").json.get("error"))["status"] == 501
        client(tiny.volume("ct")).ok()
        client(tiny.drr("ct")).ok()
        client.get("/readyz").ok()
        server.stop()
        assert statuses(Client(server.start()))["lidar"] == "untested"


def test_the_doctor_names_what_is_wrong_crashes_or_is_missing(broken, forgetful):
    done = doctor(broken, "--json", **forgetful)
    found = findings(done)
    assert done.returncode == 1 and "found 2 problems" in done.stderr
    assert "should be" in found["lidar"]["found"]
    assert "the driver crashed" in found["calibration"]["found"]
    assert {found[job]["status"] for job in ("drr", "fusion", "heightmap")} == {"ok"}
    assert found["dicom"]["status"] == "note" and found["dicom"]["cure"]


def test_the_doctor_says_how_to_get_a_driver(tmp_path):
    (tmp_path / "gone.icd").write_text("libgone.so.1\r\n")
    done = doctor(BIN, OCL_ICD_VENDORS=str(tmp_path))
    assert done.returncode == 1
    assert "gone.icd does not load: libgone.so.1: cannot open" in done.stdout
    assert "apt install pocl-opencl-icd" in done.stdout


def test_a_pass_does_not_outlive_the_linker(forgetful, tmp_path):
    """PoCL still has the tests' kernels in its cache, and could link no other."""
    with Server(env=forgetful) as server:
        Client(server)(tiny.project_once()).ok()
        if not Client(server).get("/v1/info").json["devices"][0]["name"].startswith(POCL_NAMES):
            pytest.skip("only PoCL runs a linker")
        server.stop()
        (tmp_path / "ld").symlink_to(shutil.which("false"))
        server.env.update(PATH=str(tmp_path), COMPILER_PATH=str(tmp_path))
        server.flags.remove("--no-warm")
        client = Client(server.start())
        assert client(tiny.project_once()).status == 501
        eventually(lambda: set(statuses(client).values()) == {"off"}, 60)
        assert "every job is turned off" in eventually(
            lambda: "starting" not in (why := client.get("/readyz").json["detail"]) and why
        )
