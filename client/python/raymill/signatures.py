"""Shows help() and notebooks the parameters that type checkers find in parameters.py.

That module's text is read, since Python keeps no docstring of a field. It is also much quicker
than building its classes."""

import inspect
import re
import textwrap
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from keyword import iskeyword
from pathlib import Path
from typing import Any, TypeVar

Class = TypeVar("Class", bound=type)
Field = tuple[str, str, str]  # its name, type and help

_FIELD = re.compile(r'^    (?:# )?(\w+): (.*)\n    (?:# )?"""((?s:.*?))"""', re.M)
_CLASSES: dict[str, str] = {}
with suppress(OSError):  # a frozen program has no source, and needs no help
    for _text in (Path(__file__).parent / "parameters.py").read_text("utf-8").split("\nclass "):
        _CLASSES[_text.partition("(")[0]] = _text


@cache
def _fields(name: str) -> list[Field]:
    return [
        (key, re.sub(r" \| (None|AnyDict)", "", kind), text.replace("\n    ", "\n"))
        for key, kind, text in _FIELD.findall(_CLASSES.get(name, ""))
    ]


@cache
def _describe(name: str) -> str:
    """In numpy's style, with the keys of a dict under it."""
    lines = []
    for key, kind, text in _fields(name):
        inner = [_describe(word) for word in re.findall(r"\w+", kind) if word in _CLASSES]
        lines += [f"{key} : {kind}", textwrap.indent("\n".join([text, *inner[:1]]), "    ")]
    return "\n".join(lines)


def _document(method: Callable[..., Any], name: str) -> None:
    signature = inspect.signature(method)
    keywords = [
        inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=None)
        for key, _, _ in _fields(name) + _fields("Common")
        if not iskeyword(key)
    ]
    # An input's type would fill three lines.
    own = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    vars(method)["__signature__"] = inspect.Signature(own[:-1] + keywords)
    method.__annotations__["params"] = Any  # the names in the text are not there at run time
    listed = "\n".join(filter(None, [_describe(name), _describe("Common")]))
    method.__doc__ = f"{inspect.getdoc(method) or ''}\n\nParameters\n----------\n{listed}".lstrip()


def documented(cls: Class) -> Class:
    """Spells out each `**params: "Unpack[p.NAME]"` in its method's signature and docstring."""
    for method in filter(inspect.isfunction, vars(cls).values()):
        found = re.fullmatch(r"Unpack\[p\.(\w+)\]", str(method.__annotations__.get("params")))
        if found and found[1] in _CLASSES:
            _document(method, found[1])
    return cls
