"""Writes the --json outputs of bench.peers into the manual, the README and the chart.

    python3 -m bench.report gpu.json cpu.json

Each file replaces the marked part for its type of device, and the rest is kept. A GPU's also goes
into the README, and into the chart beside the page.
"""

import argparse
import json
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from bench.chart import Bar, chart, figure

# The ends of the names of the README's rows.
HEADLINES = (
    *("/cuda", "/numpy", "/linear", "/labels", "/png"),
    *("fusion/tracked", "fusion/batch", "lidar/scan", "lidar/overlay", "heightmap/estimate"),
)
SCANS = {"drr/chest/": "a real chest CT", "drr/phantom/": "a generated phantom"}

Row = dict[str, Any]


def markers(kind: str) -> tuple[str, str]:
    return f"<!-- {kind} figures: written by bench/report.py -->", f"<!-- end of {kind} figures -->"


def rewrite(page: Path, kind: str, lines: list[str]) -> None:
    start, end = markers(kind)
    before, _, rest = page.read_text().partition(start)
    if end not in rest:
        sys.exit(f"{page} needs the line {start} and, below it, {end}")
    page.write_text("\n".join([before + start, "", *lines, "", end + rest.partition(end)[2]]))


def table(heading: list[str], lines: Iterable[list[str]]) -> list[str]:
    cells = [heading, ["---"] * len(heading), *lines]
    return ["| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in cells]


def grouped(rows: Iterable[Row], key: str) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(row[key], []).append(row)
    return groups


def medians(rows: list[Row]) -> str:
    return " / ".join(figure(row["median_ms"]) for row in rows)


def target(rows: list[Row]) -> str:
    missed = [row["median_ms"] > row["target_ms"] for row in rows if row["target_ms"]]
    note = "" if not any(missed) else " (missed)" if all(missed) else " (missed by one)"
    return f"{rows[0]['target_ms']:g}{note}" if missed else ""


def setting(report: Row, rows: list[Row]) -> str:
    names = [row["name"] for row in rows]
    scans = [scan for start, scan in SCANS.items() if any(name.startswith(start) for name in names)]
    host = f"{report['device']}, with {report['host_cores']} host cores, through {report['link']}"
    return f"On {host}." + f" X-rays are 512 x 512, of {' / '.join(scans)}." * bool(scans)


def section(report: Row) -> list[str]:
    """Rows of one title are the same work on different data, and share a line."""
    on_gpu, lines = report["type"] == "gpu", []
    for title, rows in grouped(report["callers"], "title").items():
        peers = grouped((peer for row in rows for peer in row["peers"]), "name")
        stages = [row["server_timing_ms"] for row in rows]
        running = " / ".join(figure(times["run"]) for times in stages if times)
        beside = "; ".join(f"{name}: {medians(times)}" for name, times in peers.items())
        lines.append([title, medians(rows), *[target(rows)] * on_gpu, running, beside])
    heading = ["work", "raymill", *["target"] * on_gpu, "running", "beside"]
    return [setting(report, report["callers"]), "", *table(heading, lines)]


def headline(row: Row) -> Bar:
    if not row["peers"]:
        return Bar(row["title"], row["median_ms"])
    peer = min(row["peers"], key=lambda peer: peer["median_ms"])
    return Bar(row["title"], row["median_ms"], peer["name"], peer["median_ms"])


def write_headlines(report: Row, readme: Path, picture: Path) -> None:
    firsts = (rows[0] for rows in grouped(report["callers"], "title").values())
    rows = [row for row in firsts if row["name"].endswith(HEADLINES)]
    if not (bars := [headline(row) for row in rows]):
        return
    picture.write_text(
        chart(f"Milliseconds an image, frame or call, from Python on {report['device']}", bars)
    )
    lines = (
        [bar.name, figure(bar.ms), f"{bar.peer}: {figure(bar.peer_ms)}" if bar.peer_ms else ""]
        for bar in bars
    )
    shown = f"![The table's times on a logarithmic axis]({os.path.relpath(picture, readme.parent)})"
    times = table(["work", "raymill, ms each", "the quickest other tool, ms each"], lines)
    rewrite(readme, "gpu", [setting(report, rows), "", *times, "", shown])


def read(file: Path) -> Row:
    report = json.loads(file.read_text())
    if "callers" not in report:
        sys.exit(f"{file} is not from bench.peers --json, whose figures alone the manual keeps")
    if failed := [row["name"] for row in report["callers"] if "error" in row]:
        sys.exit(f"{file}: {failed[0]} failed its check, so its time means nothing")
    return report


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench.report", description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--page", type=Path, default=Path("docs/performance.md"))
    parser.add_argument("--readme", type=Path, default=Path("README.md"))
    options = parser.parse_args()
    for report in [read(file) for file in options.files]:
        rewrite(options.page, report["type"], section(report))
        if report["type"] == "gpu":
            write_headlines(report, options.readme, options.page.with_suffix(".svg"))


if __name__ == "__main__":
    main()
