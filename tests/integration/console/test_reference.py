"""/docs: what it shows of the OpenAPI document, and its examples, run as the page gives them."""

import json
import re
import subprocess

import manual_tables
import pytest
from harness import BIN, ROOT, Server
from harness.console import DESKTOP, MARKUP, PHONE

from tests.integration.client_support import user_environment
from tests.integration.test_manual import empty

# For each route: its text, the links of its fields, and each language's preparation and example.
EVERY_ROUTE = """(async () => {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const routes = {};
  for (const link of all("aside a")) {
    link.click();
    await new Promise((shown) => addEventListener("hashchange", shown, {once: true}));
    const code = {};
    for (const {value} of all(".languages button")) {
      document.querySelector(`.languages [value=${value}]`).click();
      code[value] = all("#route pre").map((box) => box.textContent).join("\\n");
    }
    const links = all("#route .head a").map((field) => field.hash.slice(1));
    routes[link.hash.slice(1)] = {code, links, text: document.querySelector("#route").textContent};
  }
  return routes;
})()"""


def visit(browser, url, size=DESKTOP):
    browser.open("about:blank")
    browser.wait_for("header", gone=True)
    browser.resize(*size)
    browser.open(url)
    # A heading can show before the script has run, while only one style sheet has arrived.
    browser.wait_until(lambda: browser.evaluate("!!document.querySelector('aside a')"), "routes")


@pytest.fixture
def page(browser, server, request):
    """On a server that wants a token, which the page must not need."""
    visit(browser, f"{server.url}/docs")
    yield browser
    browser.keep_screenshot(request.node.name)
    browser.check_page()


@pytest.fixture(scope="module")
def open_server():
    with Server() as server:
        yield server


@pytest.fixture(scope="module")
def routes(browser, open_server):
    visit(browser, f"{open_server.url}/docs")
    return browser.evaluate(EVERY_ROUTE)


def test_every_route_parameter_and_output_is_shown(routes, server):
    document = server.curl.get("/openapi.json").json
    lists = manual_tables.parameter_lists(document)

    def paths(parameters):
        for name, schema, _ in parameters:
            yield name
            for nested in set(manual_tables.nested_names(schema)) - {"Pose"}:
                yield from (f"{name}.{inner}" for inner in paths(lists[nested]))

    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            name = operation["operationId"]
            shown = routes[name]
            assert shown["code"], f"{name} has no example in reference-examples.md"
            assert len(set(shown["links"])) == len(shown["links"]), name
            links = {link.replace("/file/", "/") for link in shown["links"]}
            wanted = {f"{name}/{it}" for it in paths(lists[f"{method.upper()} {path}"])}
            assert sorted(wanted - links) == []
            for output in re.findall(r"- `(.+?)`", json.dumps(operation["responses"])):
                assert f"{name}/output/{output}" in links
            assert not re.search(r"undefined|\[object", shown["text"]), name
    assert "render_drr/views.carm.primary" in routes["render_drr"]["links"]


def test_every_error_of_the_server_is_listed(page):
    source = (ROOT / "server/base/problem.c").read_text()
    raised = set(re.findall(r'\b([45]\d\d), "(\w+)"', source))
    rows = page.evaluate(
        "[...document.querySelectorAll('[id^=\"at:/errors/\"]')].map(it => it.innerText)"
    )
    assert {re.match(r"(\w+)\s+status (\d+)", row).group(2, 1) for row in rows} == raised


@pytest.mark.filterwarnings("ignore::raymill.RaymillWarning")
@pytest.mark.parametrize("language", ["sh", "python"])
def test_every_example_runs_on_an_empty_server(
    language, routes, open_server, tmp_path, monkeypatch
):
    subprocess.run([BIN / "raymill", "samples", "--quiet", tmp_path], check=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RAYMILL_TOKEN", raising=False)
    (tmp_path / ".curlrc").write_text("fail-with-body\nsilent\n")
    environment = user_environment(CURL_HOME=str(tmp_path))
    examples = {name: it["code"][language] for name, it in routes.items() if language in it["code"]}
    assert len(examples) > 55
    open_server.wait_until_ready()
    for name, code in examples.items():
        empty(open_server)
        if language == "python":
            exec(compile(code, name, "exec"), {})
        else:
            shell = ["bash", "-eo", "pipefail", "-c", code]
            done = subprocess.run(shell, env=environment, capture_output=True, text=True)
            assert done.returncode == 0, (code, done.stdout[-500:], done.stderr)


def test_a_search_leads_to_a_nested_parameter(page):
    page.press("/")
    page.type("DRR carm primary")
    page.wait_for("#results a", "views.carm.primary")
    page.press("Enter")
    page.wait_for(".linked", "degrees")
    page.keep_screenshot("reference-parameter")
    assert page.evaluate("location.hash") == "#render_drr/views.carm.primary"

    page.click("#search")
    page.type(MARKUP)
    page.wait_for("#results", f"0 results for “{MARKUP}”")


def test_links_lead_into_the_page_on_a_phone(page, server):
    in_sight = "(box => box.top >= 0 && box.top < innerHeight)(it.getBoundingClientRect())"
    visit(page, f"{server.url}/docs#create_scene/tracker.momentum", PHONE)
    assert "default: 0.8" in page.read(".linked") and page.read(".linked", in_sight)
    page.check_page()
    page.click("#route [href='#/errors']")
    page.wait_for("#overview", "outcome_unknown")
    assert page.read(".linked", in_sight)
    visit(page, f"{server.url}/docs#{MARKUP}", PHONE)
    page.wait_for(".message", "nothing called")
