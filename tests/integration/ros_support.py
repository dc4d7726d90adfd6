"""Runs raymill-ros as a user does, and reads what it writes."""

import importlib.util
import os
import subprocess

import numpy as np
import pytest
from harness import BIN, ROOT
from PIL import Image

from tests.integration.client_support import user_environment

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


def pictures_in(folder):
    """As one array, in the order of their names."""
    return np.array([np.asarray(Image.open(path)) for path in sorted(folder.glob("*.png"))])
