"""Runs the manual's sh, python and c examples: a page at a time, in order, among the sample files.

A C example without `main` is only compiled. An example that is meant to be refused names the
status in a comment, such as `# 422`; any other refusal fails the page, although curl exits with 0.
A Python example that gets a warning says `# warns`.
A picture at pictures/PAGE/NAME is the file NAME that the page's examples write.
"""

import os
import re
import shutil
import subprocess
import time
import warnings

import pytest
from harness import BIN, ROOT, Server
from raymill import RaymillWarning

from tests.integration.client_support import compile_against_library, user_environment

EXAMPLE = re.compile(r"^( *)```(sh|python|c)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = [page for page in PAGES if page.exists() and EXAMPLE.search(page.read_text())]


@pytest.fixture(scope="module")
def server():
    with Server() as server:
        yield server


class Reader:
    """Keeps shell and Python variables from one example to the next."""

    def __init__(self, folder, url):
        self.folder = folder
        self.environment = user_environment(RAYMILL_URL=url)
        self.variables = {}

    def run(self, command):
        done = subprocess.run(
            command,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=600,
        )
        assert done.returncode == 0, (command[-1], done.stdout[-2000:], done.stderr[-2000:])

    def sh(self, code):
        self.run(["bash", "-aeo", "pipefail", "-c", f"{code}\nenv -0 >{self.folder}/.environment"])
        entries = (self.folder / ".environment").read_text().rstrip("\0").split("\0")
        self.environment = dict(entry.split("=", 1) for entry in entries)

    def python(self, code):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore" if "# warns" in code else "error", RaymillWarning)
            exec(code, self.variables)

    def c(self, code):
        source = self.folder / "example.c"
        source.write_text(code)
        if "main(" in code:
            compile_against_library(source, self.folder / "example")
            self.run([self.folder / "example"])
        else:
            self.run(["cc", "-fsyntax-only", "-Werror", f"-I{ROOT}", source])


def refusals(server, start):
    """Statuses and lines of the log from `start` on. The last request is one made to be refused,
    which shows that the log has caught up and still has the form read here."""
    server.curl.get("/v1/volumes/end-of-example").refused(404)
    for _ in range(1000):
        found = re.findall(r"(?m)^\S+ ([A-Z]+ /\S* ([45]\d\d) .*)$", server.log[start:])
        if others := [line for line, _ in found if "end-of-example" in line]:
            return [(status, line) for line, status in found if line not in others]
        time.sleep(0.01)
    raise AssertionError(f"the log shows no refusal:\n{server.log[start:]}")


def empty(server):
    for collection in ("volumes", "scenes", "heightmaps", "rigs", "drives"):
        for item in server.curl.get(f"/v1/{collection}").json[collection]:
            server.curl.delete(f"/v1/{collection}/{item['name']}").ok()


def check_pictures(page, folder):
    for name in re.findall(rf"\]\(pictures/{page.stem}/([^)]+)\)", page.read_text()):
        assert (folder / name).is_file(), f"no example writes {name}"
        if "KEEP_PICTURES" in os.environ:
            kept = page.parent / "pictures" / page.stem
            kept.mkdir(exist_ok=True)
            shutil.copy(folder / name, kept)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, server, tmp_path, monkeypatch):
    subprocess.run([BIN / "raymill", "samples", "--quiet", tmp_path], check=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RAYMILL_URL", server.url)
    monkeypatch.setenv("PATH", f"{BIN}:{ROOT}/tools", prepend=":")  # tools has raymill-ros
    monkeypatch.delenv("RAYMILL_TOKEN", raising=False)
    reader = Reader(tmp_path, server.url)
    try:
        for indent, language, code in EXAMPLE.findall(page.read_text()):
            code = re.sub(f"(?m)^{indent}", "", code)
            code = re.sub(r"(localhost|127\.0\.0\.1):8080", server.url.split("//")[1], code)
            start = len(server.log)
            getattr(reader, language)(code)
            meant = set(re.findall(r"# .*?\b([45]\d\d)\b", code))
            assert not [line for status, line in refusals(server, start) if status not in meant], (
                code
            )
    finally:
        empty(server)
    if page.stem != "console":  # whose pictures are screenshots
        check_pictures(page, tmp_path)
