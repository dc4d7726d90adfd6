"""Makes the server's wheel: pack.py VERSION LIBRARIES PROGRAMS OUT

pip puts the programs in bin/ of its prefix, where they run without Python, and the rest in
lib/raymill: every library but glibc's, under lib/, and PROJ's data, under share/proj, which PROJ
looks for beside its library's folder.
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
GLIBC = (2, 28)
TAG = "py3-none-manylinux_{}_{}_x86_64".format(*GLIBC)
# glibc loads libgcc_s by name to unwind a thread, and a process must have only one.
OF_THE_SYSTEM = re.compile(r"(ld-linux-x86-64|lib(c|m|dl|rt|pthread|resolv|util|gcc_s))\.so\.\d")
# What get-libraries compiles: each one's source package, and its licence.
FROM_SOURCE = {
    "gdcm": "BSD-3-Clause",
    "libspng": "BSD-2-Clause",
    "nats.c": "Apache-2.0",
    "nifticlib": "public domain",
    "xxhash": "BSD-2-Clause",
}
# Debian's packages whose files raymilld holds for its console, and their licences.
EMBEDDED = {"libjs-three": "MIT", "libjs-leaflet": "BSD-2-Clause"}
# conda-forge's libraries look for settings under the folder where they were installed.
SYSTEM_PATHS = {
    "/ssl/cacert.pem": "/etc/ssl/certs/ca-certificates.crt",
    "/ssl": "/etc/ssl",
    "/etc": "/etc",
    "": "/usr",
}
DEBIAN_GRIDS = Path("/usr/share/proj")


@dataclass
class Component:
    name: str
    version: str
    licence: str
    origin: str
    texts: list[Path]


def run(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def needed(file: Path) -> list[str]:
    names = run("patchelf", "--print-needed", file).split()
    return [name for name in names if not OF_THE_SYSTEM.fullmatch(name)]


def private_name(library: str) -> str:
    """An OpenCL driver that asks for libstdc++.so.6 must get the system's, which may be newer."""
    return library.replace(".so", "-raymill.so", 1)


def with_system_paths(content: bytes, prefix: Path) -> bytes:
    """Each string keeps its place, and is padded with zeros."""

    def moved(found: re.Match[bytes]) -> bytes:
        text = found[0]
        for ending, path in SYSTEM_PATHS.items():
            text = text.replace(f"{prefix}{ending}".encode(), path.encode())
        if len(text) > len(found[0]):
            sys.exit(f"{text!r} does not fit in a library: build in a folder with a longer name")
        return text.ljust(len(found[0]), b"\0")

    return re.sub(re.escape(bytes(prefix)) + rb"[^\0]*", moved, content)


def bundle(source: Path, target: Path, search: str, prefix: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(with_system_paths(source.read_bytes(), prefix))
    target.chmod(0o755)
    run(prefix / "bin/x86_64-conda-linux-gnu-strip", target)
    for name in needed(source):
        run("patchelf", "--replace-needed", name, private_name(name), target)
    if ".so" in target.name:
        run("patchelf", "--set-soname", target.name, target)
    # An RPATH, unlike a RUNPATH, comes before LD_LIBRARY_PATH.
    run("patchelf", "--force-rpath", "--set-rpath", search, target)
    versions = re.findall(r"\bGLIBC_(\d+)\.(\d+)", run("objdump", "-p", target))
    if max(((int(major), int(minor)) for major, minor in versions), default=GLIBC) > GLIBC:
        sys.exit(f"{source.name} needs a newer glibc than the wheel's tag allows")


def bundle_programs(programs: Path, prefix: Path, data: Path) -> set[Path]:
    """Gives the libraries that went in."""
    waiting, libraries = [], set()
    for program in sorted(programs.iterdir()):
        bundle(program, data / "scripts" / program.name, "$ORIGIN/../lib/raymill/lib", prefix)
        waiting += needed(program)
    while waiting:
        name = waiting.pop()
        if (library := (prefix / "lib" / name).resolve()) not in libraries:
            libraries.add(library)
            bundle(library, data / "data/lib/raymill/lib" / private_name(name), "$ORIGIN", prefix)
            waiting += needed(library)
    return libraries


def bundle_proj_data(prefix: Path, folder: Path) -> Component:
    """conda-forge's PROJ has no grids, so those that a build from source uses come from Debian."""
    shutil.copytree(prefix / "share/proj", folder)
    for grid in [DEBIAN_GRIDS / "egm96_15.gtx", *DEBIAN_GRIDS.glob("*.gsb")]:
        shutil.copy(grid, folder)
    return debian_component("proj-data", "each grid's own")


def debian_component(package: str, licence: str) -> Component:
    version = run("dpkg-query", "--show", "--showformat=${Version}", package)
    terms = Path("/usr/share/doc", package, "copyright")
    return Component(package, version, licence, "Debian", [terms])


def conda_components(prefix: Path, libraries: set[Path]) -> list[Component]:
    components = []
    for file in sorted(prefix.glob("conda-meta/*.json")):
        record = json.loads(file.read_text())
        if libraries & {prefix / name for name in record["files"]}:
            folder = Path(record["extracted_package_dir"]) / "info/licenses"
            texts = sorted(path for path in folder.rglob("*") if path.is_file())
            texts += [prefix / name for name in record["files"] if "share/licenses/" in name]
            version = f"{record['version']} ({record['build']})"
            components.append(
                Component(record["name"], version, record["license"], "conda-forge", texts)
            )
    return components


def source_components(prefix: Path) -> list[Component]:
    components = []
    for name, licence in FROM_SOURCE.items():
        [folder] = prefix.glob(f"sources/{name}-*")
        texts = [folder / "debian/copyright", *folder.glob("LICENSE*")]
        components.append(Component(name, folder.name[len(name) + 1 :], licence, "Debian", texts))
    return components


def is_copyleft(licence: str) -> bool:
    """Whether every choice that it offers would put the programs themselves under the GPL."""
    return all(re.search(r"\bA?GPL(?!.*exception)", choice) for choice in licence.split(" OR "))


def write_licences(components: list[Component], folder: Path) -> None:
    lines = [(ROOT / "deploy/wheel/notice.txt").read_text()]
    for each in components:
        # SQLite's blessing puts it in the public domain.
        if is_copyleft(each.licence) or not (each.texts or each.licence == "blessing"):
            sys.exit(f"{each.name} cannot be bundled: {each.licence}, with {len(each.texts)} texts")
        (folder / each.name).mkdir(parents=True)
        for text in each.texts:
            with (folder / each.name / text.name).open("ab") as file:
                file.write(text.read_bytes())
        lines.append(f"{each.name} {each.version}, from {each.origin}: {each.licence}")
    (folder / "NOTICE").write_text("\n".join(lines) + "\n")
    shutil.copy(ROOT / "LICENSE", folder)


def write_metadata(version: str, folder: Path) -> None:
    (folder / "METADATA").write_text(
        f"Metadata-Version: 2.1\nName: raymill-server\nVersion: {version}\n"
        "Summary: The raymill geometry server and command, with their libraries\n"
        "License: MIT; licenses/NOTICE lists the libraries and their own licences\n"
    )
    (folder / "WHEEL").write_text(
        f"Wheel-Version: 1.0\nGenerator: raymill\nRoot-Is-Purelib: false\nTag: {TAG}\n"
    )


def main() -> None:
    version, (prefix, programs, out) = sys.argv[1], (Path(path).resolve() for path in sys.argv[2:])
    with tempfile.TemporaryDirectory() as name:
        data, info = (
            Path(name, f"raymill_server-{version}.{end}") for end in ("data", "dist-info")
        )
        components = conda_components(prefix, bundle_programs(programs, prefix, data))
        components += source_components(prefix)
        components += [debian_component(*each) for each in EMBEDDED.items()]
        components.append(bundle_proj_data(prefix, data / "data/lib/raymill/share/proj"))
        write_licences(components, info / "licenses")
        write_metadata(version, info)
        out.mkdir(parents=True, exist_ok=True)
        print(run(sys.executable, "-m", "wheel", "pack", "--dest-dir", out, name), end="")


if __name__ == "__main__":
    main()
