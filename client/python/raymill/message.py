"""Requests as lists of pieces, so that arrays reach the socket without a copy."""

import json
import os
import re
import secrets
import stat
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, Protocol
from urllib.parse import quote

import numpy as np

from raymill import cuda, dlpack
from raymill.inputs import plain


class _Tensor(Protocol):
    def __array__(self) -> Any: ...


class _Image(Protocol):
    @property
    def __array_interface__(self) -> Any: ...


class _NibabelImage(Protocol):
    @property
    def dataobj(self) -> Any: ...


_Content = bytes | bytearray | memoryview | IO[Any]
Input = str | os.PathLike[str] | _Content | np.ndarray | _Tensor | _Image | _NibabelImage
"""A file's path or content, an open file, an image of PIL or nibabel, or an array, which may be on
a GPU."""

Inputs = Input | Sequence[Input]
Parts = Sequence[tuple[str, Input]]

_LONGEST_QUERY = 4000
_MATRICES = {(3, 3), (3, 4), (4, 4)}
_is_plain_json = re.compile(r'[][{}",:A-Za-z0-9_.-]*').fullmatch
_CONDITIONS = {"if_match": "If-Match", "if_none_match": "If-None-Match"}
# Any other POST counts as a change, so a route that is missing here is never applied twice.
_is_reading_post = re.compile(
    "/v1/(lidar|depth)/[^/]+|/v1/[^/]+/[^/]+/"
    "(drr|gradient|backproject|register|score|project|render|query|esdf|costmap|occupancy|change"
    "|calibrate|depth|map)"
).fullmatch


@dataclass
class File:
    path: Path
    size: int

    def __len__(self) -> int:
        return self.size


Piece = bytes | memoryview | File | dlpack.Span


@dataclass
class Call:
    method: str
    path: str
    params: Mapping[str, Any] = field(default_factory=dict)
    parts: Parts = ()  # the route's main input first
    arrays: bool = False  # the route answers with arrays
    idempotency_key: str | None = None
    has_main_alone: bool = False  # its one part is the main input, and so may go without its name
    creates: bool = False  # an empty resource


@dataclass
class Message:
    method: str
    target: str
    headers: dict[str, str]
    body: list[Piece]
    compressed: bool = False  # the answer is to be
    gpu: int | None = None  # that is to hold the answer's arrays
    watch: Callable[[float], None] | None = None  # is told the share sent, until the answer comes

    def changes_something(self) -> bool:
        """An asynchronous request does, since it stores a job."""
        path = self.target.partition("?")[0]
        reads = self.method == "GET" or (self.method == "POST" and _is_reading_post(path))
        return not reads or "Prefer" in self.headers


@dataclass
class Batch:
    """A list of objects that differ in one matrix or more, each given as [count, rows, columns]."""

    shared: Mapping[str, Any]
    stacks: Mapping[str, np.ndarray]

    def objects(self, write: Callable[[np.ndarray], list[Any]]) -> list[dict[str, Any]]:
        """A stack of one matrix serves them all."""
        columns = {name: write(stack) for name, stack in self.stacks.items()}
        first = {**self.shared, **{name: column[0] for name, column in columns.items()}}
        objects = [first.copy() for _ in range(max(map(len, columns.values())))]
        for name, column in columns.items():
            for each, matrix in zip(objects, column, strict=False):
                each[name] = matrix
        return objects

    def tolist(self) -> list[dict[str, Any]]:
        return self.objects(np.ndarray.tolist)


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"a parameter cannot be a {type(value).__name__}")


def _matrix_texts(stack: np.ndarray) -> list[str]:
    """A matrix's bytes are many times quicker to write than its digits."""
    rows, columns = stack.shape[-2:]
    digits = stack.astype("<f8", copy=False).tobytes().hex(" ", 8 * rows * columns)
    prefix = f"matrix:{columns}:"
    return [prefix + each for each in digits.split(" ")]


def _plain_or_matrix(value: Any) -> Any:
    if type(value) is np.ndarray and value.shape in _MATRICES and value.dtype.kind == "f":
        return _matrix_texts(value)[0]
    return value.objects(_matrix_texts) if type(value) is Batch else _plain(value)


Dumps = Callable[[Any], str]
_dumps, _dumps_matrices = (
    json.JSONEncoder(
        separators=(",", ":"), allow_nan=False, check_circular=False, default=default
    ).encode
    for default in (_plain, _plain_or_matrix)
)


def segment(name: str) -> str:
    """A user's name as one segment of a path."""
    if not isinstance(name, str):
        raise TypeError(f"a name is a str, not {name!r}")
    if not name:
        raise ValueError("a name cannot be empty")
    return quote(name, safe="")


def _natural_key(path: Path) -> list[str | int]:
    """Puts 2.png before 10.png."""
    runs = re.split("([0-9]+)", str(path))
    return [int(run) if i % 2 else run for i, run in enumerate(runs)]


def _files_in(folder: Path) -> list[Path]:
    """Without the hidden ones that desktops leave."""
    files = [
        path
        for path in folder.rglob("*")
        if path.is_file() and not any(part[0] == "." for part in path.relative_to(folder).parts)
    ]
    if not files:
        raise FileNotFoundError(f"the folder {folder} holds no files")
    return sorted(files, key=_natural_key)


def _each(inputs: Inputs) -> Iterable[Input]:
    items: Sequence[Any] = inputs if isinstance(inputs, list | tuple) else [inputs]
    for item in items:
        if isinstance(item, str | os.PathLike) and os.path.isdir(item):
            yield from _files_in(Path(item))
        else:
            yield item


def parts_of(**inputs: Inputs | Mapping[str, Inputs] | None) -> Parts:
    """A list or a folder repeats its part; a mapping makes the parts `name.key`."""
    parts: list[tuple[str, Input]] = []
    for name, given in inputs.items():
        if given is None:
            continue
        if type(given) is np.ndarray:
            parts.append((name, given))
        elif isinstance(given, Mapping):
            parts += [(f"{name}.{key}", item) for key in given for item in _each(given[key])]
        else:
            parts += [(name, item) for item in _each(given)]
    return parts


_DATA_FILE = re.compile(r"^\s*(?:ElementDataFile\s*=|data ?file\s*:)\s*(.*?)\s*$", re.I | re.M)


def with_data_file(volume: Inputs | None) -> Inputs | None:
    """Adds the file that a .mhd or .nhdr header names, since the server never opens it."""
    if not isinstance(volume, str | os.PathLike):
        return volume
    header = Path(volume)
    if header.suffix.lower() not in (".mhd", ".nhdr") or not header.is_file():
        return volume
    with header.open("rb") as file:
        line = _DATA_FILE.search(os.fsdecode(file.read(1 << 20)))
    if not line or re.fullmatch(r"(?i:LOCAL)|LIST( .*)?|\S*%\S* .*", line[1]):
        return volume
    name = Path(line[1])
    # A header from a stranger must not make the client upload some other file.
    if name.anchor or ".." in name.parts:
        raise ValueError(
            f"{header} keeps its voxels outside its own folder, in {name}: "
            "if that is right, give both files, as a list"
        )
    return [header, header.parent / name]


_WORLD_FILES = {
    ".tif": [".tfw", ".tifw"],
    ".tiff": [".tfw", ".tiffw"],
    ".png": [".pgw", ".pngw"],
    ".jpg": [".jgw"],
}
_ELEVATIONS = re.compile(r".*\.(tiff?|asc|hgt|xyz|la[sz]|ply|pcd)(\.gz|\.zst)?", re.IGNORECASE)


def _sidecars_of(path: Path) -> Iterable[Path]:
    endings = [*_WORLD_FILES.get(path.suffix.lower(), []), ".wld", ".prj"]
    names = [(path.name, ".aux.xml"), (path.name, ".msk"), *((path.stem, end) for end in endings)]
    for start, ending in names:
        found = [path.with_name(start + end) for end in (ending, ending.upper())]
        yield from [file for file in found if file.is_file() and file.stat().st_size][:1]


def elevation_parts(name: str, inputs: Inputs | None) -> Parts:
    """Each file is followed by those beside it that describe it. Of a folder, only elevation
    models and clouds are taken."""
    parts: list[tuple[str, Input]] = []
    items: Sequence[Any] = inputs if isinstance(inputs, list | tuple) else [inputs]
    for item in items:
        if not isinstance(item, str | os.PathLike):
            parts += parts_of(**{name: item})
            continue
        files = [Path(item)]
        if files[0].is_dir():
            files = [file for file in _files_in(files[0]) if _ELEVATIONS.fullmatch(file.name)]
        if not files:
            raise FileNotFoundError(f"the folder {item} holds no elevation model or cloud")
        for file in files:
            parts += [(name, file), *(("sidecar", sidecar) for sidecar in _sidecars_of(file))]
    return parts


def _npy_header(dtype: np.dtype, shape: tuple[int, ...]) -> bytes:
    if any(
        each.base.kind not in "biuf" for each in [dtype[n] for n in dtype.names or ()] or [dtype]
    ):
        raise TypeError(f"cannot send an array of {dtype}; it must hold plain numbers")
    descr = dtype.descr if dtype.names else dtype.str
    text = f"{{'descr': {descr!a}, 'fortran_order': False, 'shape': {shape}}}"
    text += " " * (-(len(text) + 11) % 64) + "\n"
    return b"\x93NUMPY\x01\x00" + len(text).to_bytes(2, "little") + text.encode()


def _npy_pieces(array: np.ndarray) -> list[Piece]:
    if array.ndim == 1 and array.dtype == np.uint8:  # a file's content, as np.fromfile gives it
        return [np.ascontiguousarray(array).data]
    if names := array.dtype.names:  # in one byte order, and without the gaps of a choice of fields
        array = array.astype([(n, array.dtype[n].newbyteorder("<")) for n in names], copy=False)
    header = _npy_header(array.dtype, array.shape)
    return (
        [header, np.frombuffer(np.ascontiguousarray(array), np.uint8).data]
        if array.size
        else [header]
    )


def _pieces(given: Input) -> list[Piece]:
    if type(given) is np.ndarray:
        return _npy_pieces(given)
    given = plain(given)
    if isinstance(given, bytes | bytearray | memoryview):
        return [memoryview(given).cast("B")]
    if isinstance(given, str | os.PathLike):
        with open(given, "rb") as file:
            status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode):
            raise ValueError(f"{given} is a pipe or a device; read it, and give the bytes")
        return [File(Path(given), status.st_size)]
    if isinstance(given, np.ma.MaskedArray):
        return _npy_pieces(np.ma.filled(given.astype(np.result_type(given, np.float32)), np.nan))
    if dlpack.is_on_gpu(given):
        array = dlpack.take(given)
        return [_npy_header(array.dtype, array.shape), array.span]
    if not hasattr(given, "__array__"):
        raise TypeError(
            f"an input is a path, bytes, a file or an array, not a {type(given).__name__}"
        )
    return _npy_pieces(np.asarray(given))


def _query(params: Mapping[str, Any], dumps: Dumps) -> str:
    """Numbers and names need only three characters escaped, which is far quicker than `quote`."""
    fields = [(key, dumps(value)) for key, value in params.items()]
    if _is_plain_json("".join([key + value for key, value in fields])):
        query = "&".join([f"{key}={value}" for key, value in fields])
        return query.replace('"', "%22").replace("{", "%7B").replace("}", "%7D")
    return "&".join([f"{quote(key, safe='')}={quote(value, safe=',:[]')}" for key, value in fields])


def _file_name(given: Input) -> str:
    path = getattr(given, "name", None) if hasattr(given, "read") else given
    return Path(path).name if isinstance(path, str | os.PathLike) else ""


def _form(params: Mapping[str, Any], parts: Parts, dumps: Dumps) -> tuple[str, list[Piece]]:
    boundary = secrets.token_hex(16)
    opening = f"--{boundary}\r\nContent-Disposition: form-data; name="
    # A large piece may go through shared memory, which must hold none of the form's framing.
    body: list[Piece] = [f'{opening}"params"\r\n\r\n'.encode(), dumps(params).encode()]
    for name, given in parts:
        filename = quote(os.fsencode(_file_name(given) or name))
        body.append(f'\r\n{opening}"{quote(name)}"; filename="{filename}"\r\n\r\n'.encode())
        body += _pieces(given)
    body.append(f"\r\n--{boundary}--\r\n".encode())
    return f"multipart/form-data; boundary={boundary}", body


def _encode(
    call: Call, params: Mapping[str, Any], dumps: Dumps
) -> tuple[str, str | None, list[Piece]]:
    """The query, the content type and the body. A lone input goes raw: no form to parse."""
    if not call.parts:
        if call.method in ("GET", "DELETE"):
            return _query(params, _dumps), None, []
        return "", "application/json", [dumps(params).encode()]
    if len(call.parts) == 1 and not call.parts[0][0]:
        return _query(params, dumps), "application/octet-stream", _pieces(call.parts[0][1])
    if call.has_main_alone and len(query := _query(params, dumps)) < _LONGEST_QUERY:
        return query, "application/octet-stream", _pieces(call.parts[0][1])
    return "", *_form(params, call.parts, dumps)


def can_go_raw(parts: Parts) -> bool:
    """An SRTM tile is placed by its file name, which only a part has."""
    return len(parts) == 1 and ".hgt" not in _file_name(parts[0][1]).lower()


def build(call: Call, compress: bool, local: bool = False) -> Message:
    """A server that is reached by a Unix socket is new enough to take matrices as bytes."""
    params = {key: value for key, value in call.params.items() if value is not None}
    gpu = cuda.number_of(params.pop("device", None))
    compress = compress and gpu is None
    if compress and call.arrays and str(params.get("format", "safetensors")) == "safetensors":
        params.setdefault("pack", "delta")
    headers = {}
    for key, name in _CONDITIONS.items():
        if key in params:
            headers[name] = str(params.pop(key))
    query, content_type, body = _encode(call, params, _dumps_matrices if local else _dumps)
    if compress:
        headers |= {"Accept-Encoding": "zstd", "Raymill-Zstd": "frames"}
    if content_type:
        headers["Content-Type"] = content_type
    if call.idempotency_key:
        headers["Idempotency-Key"] = call.idempotency_key
    joint = "" if not query else "&" if "?" in call.path else "?"
    return Message(call.method, call.path + joint + query, headers, body, compress, gpu)
