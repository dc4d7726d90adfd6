"""Runs raymill-ros as a user does, and reads what it writes."""

import importlib.util
import io
import os
import signal
import subprocess
from contextlib import redirect_stderr, redirect_stdout
from types import SimpleNamespace

import numpy as np
import pytest
from harness import BIN, ROOT
from PIL import Image
from raymill.ros.command import main

from tests.integration.client_support import token_of, user_environment

if not importlib.util.find_spec("rosbags") and not os.environ.get("CI"):
    pytest.skip("needs rosbags; run `make test-packages`", allow_module_level=True)

COMMAND = ROOT / "tools/raymill-ros"


def environment_of(url, **settings):
    return user_environment(RAYMILL_URL=url, PATH=f"{BIN}:{os.environ['PATH']}", **settings)


def raymill_ros(url, *words, code=0, **settings):
    command, environment = [COMMAND, *map(str, words)], environment_of(url, **settings)
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=3000)
    assert done.returncode == code and "Traceback" not in done.stderr, done.stderr
    return done


@pytest.fixture
def ros(curl, tmp_path, monkeypatch):
    """Runs the command in this process, which saves its start. It must leave nothing stored."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RAYMILL_URL", curl.url)
    monkeypatch.setenv("RAYMILL_TOKEN", token_of(curl))
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def run(*words, code=0):
        with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as errors:
            try:
                status = main([*map(str, words)])
            except SystemExit as exit:
                status = exit.code
        assert status == code, errors.getvalue()
        return SimpleNamespace(stdout=out.getvalue(), stderr=errors.getvalue())

    yield run
    for kind in ("drives", "scenes", "heightmaps"):
        assert not [each for each in curl.get(f"/v1/{kind}").json[kind] if "ros-" in each["name"]]


def pictures_in(folder):
    """As one array, in the order of their names."""
    return np.array([np.asarray(Image.open(path)) for path in sorted(folder.glob("*.png"))])
