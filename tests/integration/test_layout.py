"""The rules for folders that docs/architecture.md states."""

import re
from collections import Counter

from harness import ROOT

FOLDERS = "api", "bench", "client", "compute", "kernels", "server", "tests"
FILES = [path.relative_to(ROOT) for folder in FOLDERS for path in (ROOT / folder).rglob("*.[ch]")]
# A file may include those of its own layer and of the layers before it.
LAYERS = [
    "kernels/",
    "compute/",
    "api/",
    "server/base/",
    "server/auth/",
    "server/store/",
    "server/queue/",
    "server/state/",
    "server/jobs/",
    "server/backup/",
    "server/http/",
    "server/doctor.",
    "server/upkeep.",
    "server/server.",
    "server/main.c",
]


def layer_of(path):
    """The layer's place in LAYERS, or None."""
    return next((index for index, layer in enumerate(LAYERS) if str(path).startswith(layer)), None)


def test_no_folder_has_more_than_20_c_files():
    counts = Counter(str(path.parent) for path in FILES if path.suffix == ".c")
    assert counts and not {folder: count for folder, count in counts.items() if count > 20}


def test_includes_point_one_way():
    layered = [path for path in FILES if path.parts[0] in ("kernels", "compute", "api", "server")]
    assert not [str(path) for path in layered if layer_of(path) is None]
    backward = [
        f"{path} includes {header}"
        for path in layered
        for header in re.findall(r'^#\s*include "(.+)"', (ROOT / path).read_text(), re.MULTILINE)
        if (layer_of(header) or 0) > layer_of(path)
    ]
    assert not backward
