"""Writes docs/python.md from the Python client's signatures and docstrings."""

import ast
import copy
import re
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path

from harness import ROOT
from python_parameters import PACKAGE, Schema, class_name

TARGET = ROOT / "docs/python.md"
HEAD = """\
# Python reference

<!-- Generated from the client's source by `make manual-tables`. -->

This page lists every public class and function of the `raymill` package. For an introduction with
examples, read [the Python guide](python-guide.md).

- An input, such as `volume`, `points` or `photo`, may be a path, bytes, an open file or an array.
  Its type is `raymill.Input`. Where a route takes several files, give a list or a folder.
- `**params` stands for the parameters of the method's HTTP route, as keyword arguments. The link
  under a method leads to the page that describes them, and `help()` on the method lists them all.
- Every call to the server also takes `idempotency_key`, `if_match`, `if_none_match` and `device`.
"""
# In the order of the page: a file, and the classes or functions of it that users call.
PUBLIC = {
    "server.py": ["serve", "PrivateServer"],
    "client.py": ["Client"],
    "operations.py": ["Resource", "Volume", "Scene", "Heightmap", "Rig", "Drive"],
    "result.py": ["Result"],
    "job.py": ["Job"],
    "dlpack.py": ["CudaArray"],
    "torch.py": ["DRR", "motion"],
}
MADE_BY_USERS = ("Client", "DRR")
# A route whose parameters are spread over several pages is linked to its job's main page.
MAIN_PAGES = ("drr", "fusion", "lidar", "heightmap")

Definition = ast.ClassDef | ast.FunctionDef


def definitions(body: list[ast.stmt]) -> dict[str, Definition]:
    return {node.name: node for node in body if isinstance(node, Definition)}


def module(file: str) -> dict[str, Definition]:
    return definitions(ast.parse((PACKAGE / file).read_text()).body)


def anchor(heading: str) -> str:
    """As GitHub makes it."""
    return re.sub(r"[^\w\- ]", "", heading.strip().lower()).replace(" ", "-")


def route_links(document: Schema, pages: Mapping[Path, str]) -> dict[str, str]:
    """For the class of each route's parameters: the route, linked to its table if it has one."""
    tables: dict[str, str] = {}
    for page, text in sorted(pages.items(), key=lambda item: item[0].stem not in MAIN_PAGES):
        heading = ""
        prose = re.sub(r"(?ms)^ *```.*?```$", "", text)
        for title, route, part in re.findall(
            r"(?m)^#+ (.*)|<!-- parameters: (\w+ /\S+) ?(only)?", prose
        ):
            heading = title or heading
            if route and (route not in tables or not part):
                tables[route] = f"{page.name}#{anchor(heading)}"
    links = {}
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            route = f"{method.upper()} {path}"
            link = f"[`{route}`]({tables[route]})" if route in tables else f"`{route}`"
            links[class_name(operation["operationId"])] = link
    return links


def signature(name: str, function: ast.FunctionDef) -> str:
    arguments = copy.deepcopy(function.args)
    for node in ast.walk(arguments):
        if isinstance(node, ast.arg):
            node.annotation = None
    call = f"{name}({re.sub('^self(, )?', '', ast.unparse(arguments))})"
    return "\n".join(textwrap.wrap(call, 100, subsequent_indent="    "))


def prose_of(node: Definition) -> str:
    """Without the examples, which the guide has."""
    return re.sub(r"(?m)(^(>>>|\.\.\.) .*\n)+\n", "", ast.get_docstring(node) or "")


def entry(owner: str, function: ast.FunctionDef, links: Mapping[str, str]) -> Iterator[str]:
    yield f"### {owner}.{function.name}"
    if function.decorator_list:
        yield f"An attribute. {prose_of(function)}"
        return
    yield f"```text\n{signature(function.name, function)}\n```"
    yield prose_of(function)
    unpacked = re.search(r"Unpack\[p\.(\w+)\]", ast.unparse(function.args))
    if unpacked and unpacked[1] in links and owner != "Resource":
        yield f"Route: {links[unpacked[1]]}."


def section(name: str, node: Definition, links: Mapping[str, str]) -> Iterator[str]:
    yield f"## {name}"
    members = definitions(node.body)
    if node.name == "Client":
        members |= definitions(module("operations.py")["Operations"].body)
    called = members.get("__init__") if node.name in MADE_BY_USERS else node
    if isinstance(called, ast.FunctionDef):
        yield f"```text\n{signature(name, called)}\n```"
    yield prose_of(node)
    for member in members.values():
        if isinstance(member, ast.FunctionDef) and member.name[0] != "_" and prose_of(member):
            yield from entry(node.name, member, links)


def errors() -> Iterator[str]:
    rows = ["| error | is also | meaning |", "|---|---|---|"]
    for node in module("errors.py").values():
        if isinstance(node, ast.ClassDef):
            bases = ", ".join(f"`{ast.unparse(base)}`" for base in node.bases)
            rows.append(f"| `{node.name}` | {bases} | {' '.join(prose_of(node).split())} |")
    yield "## Errors and warnings"
    yield "\n".join(rows)


def generate(document: Schema, pages: Mapping[Path, str]) -> str:
    links, blocks = route_links(document, pages), [HEAD.rstrip()]
    for file, names in PUBLIC.items():
        package = "raymill.torch" if file == "torch.py" else "raymill"
        for name in names:
            title = name if name == "Resource" else f"{package}.{name}"
            blocks += section(title, module(file)[name], links)
    return "\n\n".join([*blocks, *errors()]) + "\n"
