"""The console in Chromium, driven by mouse, keys, touch and dropped files, as a user drives it.

Each file has a server and a browser of its own. test_NAME_view.py starts each test at that view.
"""

import shutil
import subprocess

import pytest
from harness import Curl, Server
from harness.console import Console

TOKEN = "console-test-token-0123456789abcdef"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    tokens = tmp_path_factory.mktemp("console") / "tokens"
    tokens.write_text(f"lab {TOKEN}\n")
    with Server("--token-file", str(tokens)) as server:
        server.curl = Curl(server.url, ["--oauth2-bearer", TOKEN])
        yield server


@pytest.fixture(scope="module")
def browser(server):
    if not shutil.which("chromium"):
        pytest.skip("needs the package chromium")
    with Console(server.url, TOKEN) as browser:
        yield browser


@pytest.fixture(scope="module")
def samples(server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    archive = server.curl.get("/console/samples.tar").ok().body
    subprocess.run(["tar", "x"], input=archive, cwd=folder, check=True)
    return folder


@pytest.fixture
def page(browser, request):
    browser.show(request.path.stem.split("_")[1])
    yield browser
    browser.keep_screenshot(request.node.name)
    browser.check_page()
