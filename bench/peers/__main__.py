"""Times what a Python caller waits for, beside other tools on the same input in the same run.

Each module beside this one has `rows(bench)`, which yields the rows whose names start with the
module's, and `PACKAGES`, the Python peers that it needs as {import name: pip requirement}. A peer
that is not there is skipped. _rows.py says what a row is.
"""

import argparse
import importlib
import json
import os
import pkgutil
import subprocess
import sys
import tempfile
import traceback
import venv
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import raymill
from harness import Server

from bench.chart import figure
from bench.peers._rows import Bench, installed, measure


def jobs() -> dict[str, ModuleType]:
    names = [found.name for found in pkgutil.iter_modules([str(Path(__file__).parent)])]
    return {
        name: importlib.import_module(f"bench.peers.{name}") for name in names if name[0] != "_"
    }


def continue_in(folder: Path, packages: list[str]) -> None:
    """Installs the packages in a virtual environment and starts this program again there."""
    python = str(folder / "bin/python")
    if not Path(python).exists():
        venv.create(folder, with_pip=True)
    # One at a time, so that a peer with no build for this machine does not hold up the others.
    for package in ["numpy", "pillow", "zstandard", *packages]:
        print(f"Installing {package} in {folder}", file=sys.stderr, flush=True)
        pip = [python, "-m", "pip", "install", "--quiet", package]
        if subprocess.run(pip, stdout=sys.stderr).returncode != 0:
            print(f"{package} did not install, so its rows are skipped", file=sys.stderr)
    os.execv(python, [python, "-m", "bench.peers", *sys.argv[1:], "--no-install"])


def lines(row: dict[str, Any]) -> str:
    if "error" in row:
        return f"{row['name']:<24} FAILED: {row['error']}"
    ms, target_ms = row["median_ms"], row["target_ms"]
    stages = ", ".join(f"{stage} {figure(t)}" for stage, t in row["server_timing_ms"].items())
    target = f"target {target_ms:g}{' MISSED' * (ms > target_ms)}; " if target_ms else ""
    found = [f"{row['name']:<24}{figure(ms):>8}  {target}{stages}; {row['bytes']:,} bytes"]
    for peer in row["peers"]:
        ratio = f"{figure(peer['median_ms'] / ms)} times as long"
        found += [f"{figure(peer['median_ms']):>32}  {peer['name']}, {ratio}: {peer['check']}"]
    return "\n".join(found)


@contextmanager
def own_server(device: str, tcp: bool) -> Iterator[raymill.Client]:
    with tempfile.TemporaryDirectory() as folder:
        socket = f"unix:{folder}/socket"
        with (
            Server("--device", device, *([] if tcp else ["--listen", socket])) as server,
            raymill.Client(server.url if tcp else socket, "", local=not tcp) as client,
        ):
            yield client


def measured(bench: Bench, modules: list[ModuleType], seconds: float) -> Iterator[dict[str, Any]]:
    for module in modules:
        for row in module.rows(bench):
            if not bench.wants(row.name):
                continue
            row.target_ms = row.target_ms if bench.on_gpu else None
            try:
                yield {"name": row.name, **measure(row, seconds)}
            except Exception as error:  # of a peer too, which must not cost the other rows
                traceback.print_exc(limit=-2)
                yield {"name": row.name, "error": f"{type(error).__name__}: {error}"}


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench.peers", description=__doc__.splitlines()[0])
    parser.add_argument("rows", nargs="*", help="only the rows whose names start so")
    parser.add_argument("--device", default="auto", help="raymill's: auto, gpu, cpu or a number")
    parser.add_argument("--seconds", type=float, default=0.2, help="for each side of a row (0.2)")
    parser.add_argument("--ct", type=Path, help="a folder with DiffDRR's cxr.nii and mask.nii")
    parser.add_argument("--tcp", action="store_true", help="call over loopback TCP")
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile")
    parser.add_argument("--json", action="store_true", help="write JSON, and the table to stderr")
    parser.add_argument("--venv", type=Path, default=Path("build/peers"), help="for missing peers")
    parser.add_argument("--no-install", action="store_true", help="skip missing peers instead")
    return parser.parse_args()


def main() -> None:
    options, known = read_options(), jobs()
    chosen = [prefix.partition("/")[0] for prefix in options.rows] or list(known)
    if unknown := [job for job in chosen if job not in known]:
        sys.exit(f"no row starts with {unknown[0]}; choose from {', '.join(known)}")
    modules = [known[job] for job in dict.fromkeys(chosen)]
    wanted = {key: item for module in modules for key, item in module.PACKAGES.items()}
    if not options.no_install and not all(map(installed, wanted)):
        continue_in(options.venv, list(wanted.values()))

    # Peers print as they please, some from C: keep all that out of the results.
    results = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    table, rows = sys.stderr if options.json else results, []
    with results, own_server(options.device, options.tcp) as client:
        device = client.info()["devices"][0]
        bench = Bench(
            client, device["type"] == "gpu", options.rows, options.ct, not options.no_compile
        )
        link = "a Unix socket" if client.url.startswith("unix:") else "loopback TCP"
        print(f"Milliseconds an image, frame or call, on {device['name']} by {link}:", file=table)
        for row in measured(bench, modules, options.seconds):
            rows.append(row)
            print(lines(row), file=table)
        if options.json:
            host = {"host_cores": len(os.sched_getaffinity(0)), "link": link}
            report = {"device": device["name"], "type": device["type"], **host, "callers": rows}
            print(json.dumps(report, indent=1), file=results)
    if not rows:
        sys.exit("no row was selected")
    if failed := [row["name"] for row in rows if "error" in row]:
        sys.exit(f"these rows failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
