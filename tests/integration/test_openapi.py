"""The OpenAPI document, and the Python client's parameters, which are generated from it.
tests/typing has what mypy must say of those, and tests/acceptance a generated client."""

import inspect
import pydoc
import re
import typing

import pytest
import python_parameters
import raymill
from harness import Server
from raymill import operations, parameters

from tests.integration import tiny
from tests.integration.calls import Client


@pytest.fixture(scope="module")
def document(curl):
    return curl.get("/openapi.json").json


def operation_of(document, method, path):
    for pattern, methods in document["paths"].items():
        if re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", pattern), path.partition("?")[0]):
            return methods.get(method.lower())


def test_the_python_parameters_are_the_servers(document):
    is_current = python_parameters.generate(document) == python_parameters.TARGET.read_text()
    assert is_current, "parameters.py is out of date: run `make python-parameters`"


def test_each_method_has_the_parameters_of_its_route(document):
    calls, checked = [], 0
    kinds = [kind(calls.append, "a") for kind in operations.Resource.__subclasses__()]
    for handle in [*kinds, operations.Operations(calls.append)]:
        for name, method in vars(type(handle)).items():
            spec = inspect.getfullargspec(method) if inspect.isfunction(method) else None
            source = inspect.getsource(method) if spec else ""
            if "**params" not in source or "self._ask(" not in source:
                continue
            samples = {str: "a", int: 0}
            needed = spec.args[1 : len(spec.args) - len(spec.defaults or ())]
            types = method.__annotations__
            method(handle, *[samples.get(types[argument], b"file") for argument in needed])
            routes = [operation_of(document, verb, calls[-1].path) for verb in ("GET", "POST")]
            routes.insert(0, operation_of(document, calls[-1].method, calls[-1].path))
            fitting = [python_parameters.class_name(each["operationId"]) for each in routes if each]
            assert any(f"Unpack[p.{each}]" in source for each in fitting), (
                f'give {name} `**params: "Unpack[p.{fitting[0]}]"`; run `make python-parameters`'
            )
            checked += 1
    assert checked > 30


def test_help_shows_each_parameter(document):
    text = pydoc.render_doc(raymill.Client().volume("a").drr, renderer=pydoc.plaintext)
    wanted = document["components"]["schemas"]["render_drr"]["properties"].keys()
    assert all(f"\n    {name} : " in text for name in wanted)
    words = " ".join(text.split())
    assert "source to the detector" in words and "from : Number" in words
    assert "From 1 to 16384" in words
    assert wanted < inspect.signature(raymill.Volume.drr).parameters.keys()
    assert wanted < typing.get_type_hints(parameters.RenderDrr).keys()
    assert "voxel_size" in inspect.signature(raymill.Client.put_scene).parameters
    assert "calibration" in typing.get_type_hints(raymill.Volume.drr)


JSON_TYPES = {"integer": int, "number": int | float, "string": str, "boolean": bool}
JSON_TYPES |= {"array": list, "object": dict, "null": type(None)}


def assert_described(value, schema, schemas, where):
    """Everything that the schema declares is there, and is of its type."""
    schema = schemas[schema["$ref"].split("/")[-1]] if "$ref" in schema else schema
    types = [schema["type"]] if isinstance(schema["type"], str) else schema["type"]
    assert any(isinstance(value, JSON_TYPES[name]) for name in types), where
    for item in value if "items" in schema else ():
        assert_described(item, schema["items"], schemas, where)
    for key, inner in schema.get("properties", {}).items():
        if key != "warnings":  # which the items of a page lack
            assert key in value, f"{where} lacks {key}"
            assert_described(value[key], inner, schemas, f"{where} {key}")


def test_summaries_are_as_described(document):
    schemas = document["components"]["schemas"]
    unseen = {name for name, schema in schemas.items() if "x-operations" in schema}
    views = {"views": [{"carm": {}}], "search": "off"}
    requests = [kind.create("a") for kind in tiny.KINDS]
    requests += [kind.change("a", 0) for kind in tiny.KINDS if kind.change]
    requests += [kind.read("a") for kind in tiny.KINDS] + tiny.other_reads("a")
    requests += [tiny.call("GET", f"/v1/{kind}") for kind in tiny.KINDS]
    requests += [tiny.call("POST", "/v1/volumes/a/register", views, tiny.noise(1, 16, 16))]
    requests += [
        tiny.call("PUT", "/v1/scenes/a/trajectory", {"world_from_camera": tiny.shifted(1)})
    ]
    with Server() as server:
        for request in requests:
            if "format=" in request.path or "pack=" in request.path:
                continue
            name = operation_of(document, request.method, request.path)["operationId"]
            summary = Client(server)(request).summary
            for known, schema in schemas.items():
                if name in schema.get("x-operations", ()):
                    assert_described(summary, schema, schemas, name)
                    unseen.discard(known)
    assert not unseen
