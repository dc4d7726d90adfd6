"""RAYMILL_URL (and RAYMILL_TOKEN) point the `curl` fixture at a running server, not a new one."""

import os
import re
import uuid

import pytest
from harness import Curl, Server

from tests.integration.calls import InProcessCurl
from tests.integration.faulty import EVERY_STEP

# These try thousands of files and values, on routes that each job's main file calls through curl.
# Starting curl takes longer than their requests do, so only `make long` starts it for them.
SWEEPS = re.compile(
    r"test_(formats|calibration_files|cloud_.*|heightmap_.*|lidar_(files|cases|paint)"
    r"|drr_(dicom|volume.*|xrays|realism)|drive_results)"
)
# These mostly wait on timers, so they start first and do not leave the cores idle at the end.
WAITING = ("test_cluster", "test_stored_formats", "test_nats_faults")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.stem not in WAITING)


@pytest.fixture(scope="session")
def shared_curl():
    if url := os.environ.get("RAYMILL_URL"):
        token = os.environ.get("RAYMILL_TOKEN")
        yield Curl(url, ["--oauth2-bearer", token] if token else [])
    else:
        with Server() as server:
            yield server.curl


@pytest.fixture(scope="module")
def curl(shared_curl, request):
    is_sweep = SWEEPS.fullmatch(request.path.stem) and "RAYMILL_URL" not in os.environ
    return InProcessCurl(shared_curl.url) if is_sweep and not EVERY_STEP else shared_curl


@pytest.fixture
def name():
    """A resource name that no other test uses."""
    return "test-" + uuid.uuid4().hex[:12]
