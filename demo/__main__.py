"""Starts a server, runs each job over HTTP on a generated scene and leaves the pictures."""

import argparse
import importlib
import pkgutil
import time
from pathlib import Path
from types import ModuleType

from harness import Server


def demos() -> dict[str, ModuleType]:
    """The modules beside this one that have a `run`; the others make their scenes."""
    names = [found.name for found in pkgutil.iter_modules([str(Path(__file__).parent)])]
    modules = {name: importlib.import_module(f"demo.{name}") for name in names if name[0] != "_"}
    return {name: module for name, module in modules.items() if hasattr(module, "run")}


def main() -> None:
    known = demos()
    parser = argparse.ArgumentParser(prog="demo", description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"any of {', '.join(known)}; all by default")
    parser.add_argument("--out", type=Path, default=Path("build/demo"), help="where pictures go")
    options = parser.parse_args()
    if unknown := [job for job in options.jobs if job not in known]:
        parser.error(f"there is no demo of {unknown[0]}; choose from {', '.join(known)}")

    options.out.mkdir(parents=True, exist_ok=True)
    with Server() as server:
        devices = server.curl.get("/v1/info").ok().json["devices"]
        print(f"raymilld is at {server.url}, on {', '.join(one['name'] for one in devices)}.")
        print("The times below include making each scene and compiling its kernels.")
        for job in options.jobs or known:
            about = (known[job].__doc__ or "").split("\n\n")[0]
            print(f"\n{job}: {' '.join(about.split())}", flush=True)
            start = time.monotonic()
            files = known[job].run(server.curl, options.out)
            print(f"  {time.monotonic() - start:.1f} s: {', '.join(map(str, files))}", flush=True)
    print(f"\nThe pictures are in {options.out}.")
    print("`make run` starts a server for your own data, with a console at http://localhost:8080.")


if __name__ == "__main__":
    main()
