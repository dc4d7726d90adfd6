"""raymill.serve(): a private server that never outlives its owner."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import raymill
from harness import BIN, ROOT


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    """The folder of private servers' folders."""
    folder = tmp_path / "temporary"
    folder.mkdir()
    monkeypatch.setenv("PATH", f"{BIN}:{os.environ['PATH']}")
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def processes_using(folder, program=b""):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            command = (process / "cmdline").read_bytes()
            if bytes(folder) in command and program in command:
                found.append(int(process.name))
        except OSError:
            pass
    return found


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_it_lasts_as_long_as_the_block_whatever_the_environment_names(temporary, monkeypatch):
    for name in "URL", "STORE", "TOKEN_FILE", "LISTEN":
        monkeypatch.setenv(f"RAYMILL_{name}", "unix:/nonexistent")
    with ThreadPoolExecutor(1) as thread:  # which ends long before the server
        starting = thread.submit(raymill.serve, token="a-token-of-some-length", workers=1)
    with starting.result() as client:
        time.sleep(0.3)
        assert client.info()["version"] == raymill.__version__ and client.url in client.log
        with pytest.raises(raymill.Unauthorized):
            raymill.Client(client.url, "").info()
        assert processes_using(temporary)
    assert not processes_using(temporary) and not any(temporary.iterdir())


def test_named_data_is_kept(tmp_path):
    with raymill.serve(data=tmp_path / "kept") as client:
        town = client.put_drive("town")
        pickle.loads(pickle.dumps(client)).close()
        assert pickle.loads(pickle.dumps(town)).describe().summary["name"] == "town"
    with raymill.serve(data=tmp_path / "kept") as client:
        assert [drive["name"] for drive in client.each("drives")] == ["town"]


OWNER = """
import os, raymill, sys
client = raymill.serve()
if os.fork() == 0:
    sys.exit()
os.wait()
if os.fork() == 0:
    os.read(0, 1)
    os._exit(0)
print(client.info()["version"], flush=True)
os.read(0, 1)
"""


@pytest.mark.parametrize("with_keeper", [False, True])
def test_it_outlives_a_fork_but_not_a_killed_owner(temporary, with_keeper):
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "client/python")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", OWNER], env=environment, **pipes) as owner:
        assert owner.stdout.readline().decode().strip() == raymill.__version__
        if with_keeper:
            (keeper,) = processes_using(temporary, b"keeper.py")
            os.kill(keeper, signal.SIGKILL)
        owner.kill()
        eventually(lambda: not processes_using(temporary))
        assert with_keeper or not any(temporary.iterdir())


def test_a_failed_start_says_why_and_leaves_nothing(temporary, tmp_path, monkeypatch):
    with pytest.raises(raymill.Unreachable, match="--wokers"):
        raymill.serve(wokers=2)
    (tmp_path / "vendors").mkdir()
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path / "vendors"))
    with pytest.raises(raymill.Unreachable, match="install.* pocl-opencl-icd") as caught:
        raymill.serve()
    assert "\n" not in str(caught.value)
    monkeypatch.setenv("PATH", "")
    with pytest.raises(raymill.Unreachable, match=r"raymill\[server\]"):
        raymill.serve()
    assert not any(temporary.iterdir())
