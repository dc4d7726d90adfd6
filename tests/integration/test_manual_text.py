"""The manual's links, and the parts of it that are generated."""

import re
import subprocess
from collections import Counter
from functools import cache

import manual_tables
import pytest
import python_reference
import raymill
from harness import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def prose(page):
    return re.sub(r"(?ms)^ *```.*?```$", "", page.read_text())


@cache
def anchors(page):
    names = Counter(map(python_reference.anchor, re.findall(r"(?m)^#+ (.*)", prose(page))))
    return {f"{name}-{i}" if i else name for name, count in names.items() for i in range(count)}


def links(page):
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    found = re.findall(r'\]\(([^)\s]+)\)|src="([^"]+)"', text)
    return [link for link in map("".join, found) if "://" not in link]


def target(page, link):
    name = link.partition("#")[0]
    return (page.parent / name).resolve() if name else page


def resolves(page, link):
    file, anchor = target(page, link), link.partition("#")[2]
    return file.exists() and (not anchor or anchor in anchors(file))


def test_every_link_resolves():
    assert not resolves(PAGES[0], "docs/api.md#no-such-heading")
    broken = [
        (page.name, link) for page in PAGES for link in links(page) if not resolves(page, link)
    ]
    assert broken == []


def test_the_sources_name_only_pages_that_exist():
    folders = ["api", "client", "compute", "deploy", "kernels", "mk", "server"]
    grep = ["grep", "-rIohE", r"\bdocs/[a-z-]+\.md(#[a-z0-9-]+)?", *folders]
    named = set(subprocess.check_output(grep, cwd=ROOT, text=True).split())
    assert [link for link in named if not resolves(PAGES[0], link)] == []


def test_every_page_and_picture_is_linked_to():
    linked = {target(page, link) for page in PAGES for link in links(page)}
    files = {file for file in ROOT.glob("docs/**/*") if file.is_file()}
    assert files - linked == set()
    assert set(PAGES[1:]) <= {target(PAGES[0], link) for link in links(PAGES[0])}


@pytest.fixture(scope="module")
def generated(shared_curl):
    return manual_tables.generate(shared_curl.get("/openapi.json").json)


def test_the_generated_text_is_current(generated):
    stale = [page.name for page, text in generated[0].items() if text != page.read_text()]
    assert stale == [], "run `make manual-tables`"


def test_every_parameter_is_in_a_table(generated):
    assert generated[1] == []


def test_the_python_reference_has_every_public_name():
    text = python_reference.TARGET.read_text()
    assert [name for name in raymill.__all__ if not re.search(rf"[.`]{name}\b", text)] == []
    for kind in raymill.Client, raymill.Volume, raymill.Scene, raymill.Job, raymill.Result:
        public = [name for name in vars(kind) if name[0] != "_" and name != "collection"]
        assert [name for name in public if f"### {kind.__name__}.{name}\n" not in text] == []


def test_troubleshooting_quotes_messages_that_exist():
    sources = [
        file
        for folder in ("api", "client", "compute", "server")
        for file in ROOT.glob(f"{folder}/**/*.c")
    ]
    code = re.sub(r'"\s+"', "", "".join(file.read_text() for file in sources))
    page = re.sub(r"`[^`]*`", "", (ROOT / "docs/troubleshooting.md").read_text())
    quotes = re.findall(r'"([^"]+)"', page)
    assert len(quotes) > 10 and [quote for quote in quotes if quote not in code] == []
