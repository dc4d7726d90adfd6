"""Writes client/python/raymill/parameters.py, from a new server's OpenAPI document."""

import ast
import json
import keyword
import re
import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

from harness import ROOT, Server

Schema = Mapping[str, Any]

PACKAGE = ROOT / "client/python/raymill"
TARGET = PACKAGE / "parameters.py"
HEAD = '''\
# Generated from the server's tables by `make python-parameters`. Run that rather than edit this
# file, also to settle a merge conflict in it.
# fmt: off
# ruff: noqa: E501
"""The keyword arguments of each call, and the dicts within them, for type checkers and editors."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

import numpy as np
from numpy.typing import ArrayLike

Integer = int | np.integer
Number = float | np.floating | np.integer
# A dict that was put in a variable first is no TypedDict to a type checker.
AnyDict = Mapping[str, Any]


class Common(TypedDict, total=False):
    idempotency_key: str | None
    """A repeat with the same key gets the first answer, and does no work."""
    if_match: str | None
    """An `etag`. Nothing is done unless the resource is at that version."""
    if_none_match: str | None
    """An `etag`. If the resource is at that version, a read is `not_modified`."""
    device: object
    """With "cuda" or "cuda:N", the result's arrays stay on the GPU."""


class Restore(Common, total=False):
    replace: bool | None
    """Replace what has this name, if it is different."""
'''
SCALARS = {"boolean": "bool", "integer": "Integer", "number": "Number", "string": "str"}


def class_name(name: str) -> str:
    return "".join(word[0].upper() + word[1:] for word in name.split("_"))


def own_arguments() -> dict[str, set[str]]:
    """For each class that methods unpack, the arguments that they declare themselves."""
    found: dict[str, set[str]] = {}
    for file in "operations.py", "client.py":
        for node in ast.walk(ast.parse((PACKAGE / file).read_text())):
            if isinstance(node, ast.arguments) and node.kwarg:
                for name in re.findall(r"Unpack\[p\.(\w+)\]", ast.unparse(node.kwarg)):
                    found.setdefault(name, set()).update(a.arg for a in node.args + node.kwonlyargs)
    return found


def forms_of(schema: Schema) -> list[Schema]:
    if "anyOf" in schema:
        return [form for each in schema["anyOf"] for form in forms_of(each)]
    return [] if schema.get("type") == "null" else [schema]


def is_numeric(form: Schema) -> bool:
    """A number, a pose, or lists of them."""
    if "items" in form:
        return is_numeric(forms_of(form["items"])[0])
    return form.get("type") in ("integer", "number") or form.get("$ref", "").endswith("/Pose")


def help_of(schema: Schema, required: bool) -> str:
    form = forms_of(schema)[0]
    words = [re.sub(r"\.? (\([^()]*\))$", r" \1.", schema["description"])]
    if "enum" in form.get("items", {}):
        words.append(f"Any of {', '.join(form['items']['enum'])}.")
    if "minimum" in form and "maximum" in form and form["maximum"] < 1e5:
        words.append(f"From {form['minimum']:g} to {form['maximum']:g}.")
    if "default" in schema:
        words.append(f"By default {schema['default']!r}.")
    return " ".join([*words, *["Required."] * required]).replace("\\", "\\\\")


class Writer:
    def __init__(self, schemas: Mapping[str, Schema]):
        self.schemas = schemas
        self.classes: dict[str, str] = {}  # each after those that it uses

    def types_of_form(self, form: Schema) -> list[str]:
        if form.get("type") not in SCALARS and is_numeric(form):
            return ["ArrayLike"]
        if "$ref" in form:
            name = form["$ref"].rpartition("/")[2]
            self.add_class(name, "TypedDict")
            return [class_name(name), "AnyDict"]
        if "enum" in form:
            return [f"Literal{json.dumps(form['enum'])}"]
        if "items" in form:
            return [f"Sequence[{self.type_of(form['items'])}]"]
        if "additionalProperties" in form:
            return [f"Mapping[str, {self.type_of(form['additionalProperties'])}]"]
        return [] if "pattern" in form else [SCALARS[form["type"]]]  # "a,b" is for URLs

    def type_of(self, schema: Schema) -> str:
        if "enum" in forms_of(schema)[0].get("items", {}):
            return "Sequence[str] | str"  # a list of Literal would refuse list[str], and "a,b"
        types = dict.fromkeys(
            each for form in forms_of(schema) for each in self.types_of_form(form)
        )
        if "ArrayLike" in types:  # which takes single numbers too
            types = {each: None for each in types if each not in ("Integer", "Number")}
        return " | ".join(types)

    def add_class(self, name: str, base: str, without: Iterable[str] = ()) -> None:
        schema, name = self.schemas[name], class_name(name)
        lines, reserved = [], []
        for key, field in schema["properties"].items():
            if key in without:
                continue
            annotation = f"{self.type_of(field)} | None"
            text = help_of(field, key in schema.get("required", ()))
            if keyword.iskeyword(key):
                reserved.append(f'"{key}": {annotation}')
                lines += ["    # This key is declared above, since it is a reserved word."]
                lines += [f"    # {key}: {annotation}", f'    # """{text}"""']
            else:
                lines.append(f"    {key}: {annotation}")
                lines += [f"    {line}" for line in textwrap.wrap(f'"""{text}"""', 96)]
        before, bases = "", [base]
        if reserved:  # only this form of TypedDict takes a key such as "from"
            before = f'_{name} = TypedDict("_{name}", {{{", ".join(reserved)}}}, total=False)\n\n\n'
            bases.insert(0, f"_{name}")
        head = f"{before}class {name}({', '.join(bases)}, total=False):"
        self.classes[name] = "\n".join([head, *lines, ""])


def generate(document: Schema) -> str:
    writer, arguments = Writer(document["components"]["schemas"]), own_arguments()
    for name in sorted(writer.schemas):
        if name.islower() and class_name(name) in arguments:
            writer.add_class(name, "Common", arguments[class_name(name)])
    return "\n\n".join([HEAD, *writer.classes.values()])


if __name__ == "__main__":
    with Server() as server:
        TARGET.write_text(generate(server.curl.get("/openapi.json").json))
