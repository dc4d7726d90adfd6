"""Fills in the manual's parameter tables from a new server's OpenAPI document, and writes the
Python reference.

A table stands between two markers:

    <!-- parameters: POST /v1/volumes/{name}/drr only width, height -->
    <!-- end of parameters -->

The first names a route, or the schema of a nested object, such as `Carm`. It may go on with
`only a, b`, which also gives the order, or with `except a, b`. A route's files are rows too. Those
in COMMON are left out unless `only` names them, since the API's page describes them.

A parameter that several routes share, with the same name and help, need be in one table only.
"""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import python_reference
from harness import ROOT, Server
from python_parameters import Schema, forms_of

COMMON = ("format", "outputs", "dtype", "pack", "limit", "after", "replace")
TABLE = re.compile(r"(<!-- parameters: (.*?) -->\n).*?(<!-- end of parameters -->)", re.DOTALL)
SELECTION = re.compile(r"(.*?)(?:\s+(only|except)\s+(.*))?", re.DOTALL)
NOUNS = {"boolean": "true or false", "integer": "integer", "number": "number", "string": "text"}
# A bound past these only guards against nonsense, and is not worth a reader's time.
LARGEST_BOUND, SMALLEST_BOUND = 1e5, 1e-4


class Parameter(NamedTuple):
    name: str
    schema: Schema
    required: bool

    @property
    def identity(self) -> tuple[str, str]:
        return self.name, self.schema.get("description", "")


def schema_name(form: Schema) -> str:
    return str(form.get("$ref", "")).rpartition("/")[2]


def fields_of(schema: Schema) -> list[Parameter]:
    required = schema.get("required") or schema.get("x-required", ())
    fields = schema.get("properties", {})
    return [Parameter(name, field, name in required) for name, field in fields.items()]


def nested_names(schema: Schema) -> Iterator[str]:
    for form in forms_of(schema):
        if schema_name(form):
            yield schema_name(form)
        for key in "items", "additionalProperties":
            if isinstance(form.get(key), Mapping):
                yield from nested_names(form[key])


def route_parameters(operation: Schema, schemas: Schema) -> list[Parameter]:
    content = operation.get("requestBody", {}).get("content", {})
    parts = fields_of(content.get("multipart/form-data", {}).get("schema", {}))
    files = [
        Parameter(part.name, forms_of(part.schema)[0], part.required)
        for part in parts
        if part.name != "params"
    ]
    if operation["operationId"] in schemas:
        return files + fields_of(schemas[operation["operationId"]])
    return files + [
        Parameter(
            each["name"],
            {**each["schema"], "description": each.get("description", "")},
            each.get("required", False),
        )
        for each in operation.get("parameters", ())
        if each.get("in") == "query"
    ]


def parameter_lists(document: Schema) -> dict[str, list[Parameter]]:
    """The parameters of each route, and the fields of each object within them."""
    schemas = document["components"]["schemas"]
    lists = {
        f"{method.upper()} {path}": route_parameters(operation, schemas)
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
    }
    waiting = [parameter for parameters in lists.values() for parameter in parameters]
    while waiting:
        for name in nested_names(waiting.pop().schema):
            if name not in lists and name != "Pose":
                lists[name] = fields_of(schemas[name])
                waiting += lists[name]
    return lists


def range_of(form: Schema) -> str:
    low, high = form.get("minimum"), form.get("maximum")
    if high is None or high >= LARGEST_BOUND:
        return ""
    if "exclusiveMinimum" in form:
        return f", above {form['exclusiveMinimum']:g} and up to {high:g}"
    if low is None or 0 < low < SMALLEST_BOUND:
        return f", up to {high:g}"
    return f", {low:g} to {high:g}"


def list_of(form: Schema) -> str:
    item = forms_of(form["items"])[0]
    if "enum" in item:
        return f"any of {words_of(item)}"
    if "items" in item:
        return "list of lists"
    noun = "poses" if schema_name(item) == "Pose" else f"{item.get('type', 'object')}s"
    least, most = form.get("minItems", 0), form.get("maxItems", 0)
    if least == most:
        return f"{most} {noun}"
    if (least, most) in ((1, 2), (12, 16)):
        return f"{least} or {most} {noun}"
    return f"{max(least, 1)} to {most} {noun}" if most <= 16 else f"list of {noun}"


def words_of(form: Schema) -> str:
    return ", ".join(f"`{choice}`" for choice in form["enum"] if choice is not None)


def values_of(schema: Schema) -> str:
    """Its main form, and the words that may stand in for that."""
    main, *others = forms_of(schema)
    words = [form for form in others if "enum" in form]
    if not words or "enum" in main.get("items", {}):
        return kind_of(main)
    return f"{kind_of(main)}, or {words_of(words[0]) if len(words[0]['enum']) < 8 else 'a name'}"


def kind_of(form: Schema) -> str:
    kind = form.get("type", "object")
    kind = kind[0] if isinstance(kind, list) else kind
    if form.get("format") == "binary":
        return "file"
    if schema_name(form) == "Pose":
        return "pose"
    if "enum" in form:
        return words_of(form)
    if kind == "array":
        return list_of(form)
    return f"{NOUNS.get(kind, kind)}{range_of(form)}"


def default_of(parameter: Parameter) -> str:
    value: Any = parameter.schema.get("default")
    if value is None or value == {}:
        return "required" if parameter.required else ""
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def row(parameter: Parameter) -> str:
    meaning, values = parameter.schema.get("description", ""), values_of(parameter.schema)
    if unit := re.search(r" \(([^()]*)\)$", meaning):
        meaning, values = (
            meaning[: unit.start()],
            re.sub("(?=, or )|$", f" ({unit[1]})", values, count=1),
        )
    cells = f"`{parameter.name}`", values, default_of(parameter), meaning
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |\n"


def is_common(parameter: Parameter) -> bool:
    """Some routes have an `after` or a `replace` of another meaning."""
    if parameter.name == "after":
        return "`next`" in parameter.identity[1]
    if parameter.name == "replace":
        return "observation" not in parameter.identity[1]
    return parameter.name in COMMON


def select(marker: str, lists: Mapping[str, list[Parameter]]) -> list[Parameter]:
    match = SELECTION.fullmatch(marker)
    assert match
    if match[1] not in lists:
        raise ValueError(f"no route or nested object is called {match[1]!r}")
    parameters, names = lists[match[1]], re.findall(r"\w+", match[3] or "")
    if unknown := set(names) - {parameter.name for parameter in parameters}:
        raise ValueError(f"{match[1]} has no {', '.join(sorted(unknown))}")
    if match[2] == "only":
        return [each for name in names for each in parameters if each.name == name]
    return [each for each in parameters if each.name not in names and not is_common(each)]


def generate(document: Schema) -> tuple[dict[Path, str], list[str]]:
    """Each page with its tables filled in, and the parameters that no table has."""
    lists = parameter_lists(document)
    shown: set[tuple[str, str]] = set()

    def table(match: re.Match[str]) -> str:
        parameters = select(match[2], lists)
        shown.update(parameter.identity for parameter in parameters)
        head = "| parameter | values | default | meaning |\n|---|---|---|---|\n"
        return f"{match[1]}\n{head}{''.join(map(row, parameters))}\n{match[3]}"

    pages = {page: TABLE.sub(table, page.read_text()) for page in sorted(ROOT.glob("docs/*.md"))}
    pages[python_reference.TARGET] = python_reference.generate(document, pages)
    absent = []
    for owner, parameters in lists.items():
        fresh = [each for each in parameters if each.identity not in shown and not is_common(each)]
        shown.update(each.identity for each in fresh)
        if fresh:
            absent.append(f"{owner}: {', '.join(each.name for each in fresh)}")
    return pages, absent


if __name__ == "__main__":
    with Server() as server:
        pages, absent = generate(server.curl.get("/openapi.json").json)
    for page, text in pages.items():
        page.write_text(text)
    for line in absent:
        print("In no table:", line)
