"""The demo's runner, the benchmark program and the report that is made of its figures."""

import json
import os
import subprocess
import sys
from xml.etree import ElementTree

from harness import BIN, ROOT
from PIL import Image

from bench.report import markers


def run_module(*arguments):
    environment = {**os.environ, "PYTHONPATH": "tools:client/python"}
    command = [sys.executable, "-m", *arguments]
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


def run_bench(*arguments):
    return subprocess.run([BIN / "raymill-bench", *arguments], capture_output=True, text=True)


def test_the_demo_leaves_a_picture_and_says_where(tmp_path):
    done = run_module("demo", "--out", tmp_path, "heightmap")
    assert done.returncode == 0, done.stderr
    assert str(tmp_path / "heightmap.png") in done.stdout
    assert Image.open(tmp_path / "heightmap.png").entropy() > 3
    assert "choose from drr, fusion, heightmap, lidar" in run_module("demo", "xray").stderr


def test_a_benchmark_row_has_its_times_and_memory():
    done = run_bench("--json", "--seconds", "0.05", "service/trivial")
    assert done.returncode == 0, done.stderr + done.stdout
    report = json.loads(done.stdout)
    [row] = report["rows"]
    assert 0 < row["server_timing_ms"]["run"] < row["median_ms"] <= row["p99_ms"]
    assert row["transport_ms"] > 0 and row["device_bytes"] > 0


def test_a_callers_row_reaches_the_report(tmp_path):
    done = run_module("bench.peers", "--json", "--no-install", "--seconds", "0.02", "lidar/scan")
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    [row] = report["callers"]
    assert 0 < row["server_timing_ms"]["run"] < row["median_ms"] and "pixels differ" in row["check"]

    page, readme, figures = (tmp_path / name for name in ("speed.md", "README.md", "figures.json"))
    gpu, cpu = ("\nstale\n".join(markers(kind)) for kind in ("gpu", "cpu"))
    page.write_text(f"before\n{gpu}\n{cpu}\nafter\n")
    readme.write_text(gpu)
    peers = [{"name": "slow", "median_ms": 1234.5}, {"name": "quick", "median_ms": 2}]
    row |= {"title": "a scan", "median_ms": 0.25, "target_ms": 0.2, "peers": peers}
    figures.write_text(json.dumps(report | {"type": "gpu"}))
    command = "bench.report", "--page", page, "--readme", readme, figures
    assert run_module(*command).returncode == 0
    text = page.read_text()
    assert text.startswith("before") and text.endswith(f"{cpu}\nafter\n")
    assert text.count("stale") == 1 and "| a scan | 0.250 | 0.2 (missed) |" in text
    assert "slow: 1,234; quick: 2.00 |" in text
    assert "| a scan | 0.250 | quick: 2.00 |" in readme.read_text()
    assert "0.250" in ElementTree.parse(tmp_path / "speed.svg").getroot().itertext()

    row["error"] = "the ray gave 0"
    figures.write_text(json.dumps(report))
    assert "failed its check" in run_module(*command).stderr


def test_two_builds_are_compared_by_the_median_of_their_runs(tmp_path):
    def run(name, device="card", **times):
        rows = [{"name": row, "mode": "http", "median_ms": ms} for row, ms in times.items()]
        (tmp_path / name).write_text(json.dumps({"device": device, "rows": rows}))
        return tmp_path / name

    def compare(*new):
        done = run_module("bench.compare", run("old", a=1, b=2), "--to", *new)
        return done.returncode, [line.split()[2:] for line in done.stdout.splitlines()[1:]]

    noisy = run("1", a=1.04, b=1), run("2", a=9, b=1), run("3", a=1, b=1)
    assert compare(*noisy) == (
        0,
        [["1.00", "1.04", "+4.0%", "769%"], ["2.00", "1.00", "-50.0%", "0%"]],
    )
    assert compare(run("1", a=1.06, b=2))[0] == 1
    assert compare(run("1", a=1)) == (1, [["1.00", "1.00", "+0.0%"], ["2.00", "MISSING"]])
    assert compare(run("1", "another card", a=1, b=2)) == (1, [])


def test_an_unknown_row_is_an_error():
    done = run_bench("xray")
    assert done.returncode == 2 and "no row was selected" in done.stderr


def test_a_failed_fetch_of_laszip_is_tried_once_and_stops_no_build(tmp_path):
    offline = tmp_path / "micromamba"
    offline.write_text(f"#!/bin/sh\necho tried >>{tmp_path}/tries\necho no network >&2\nexit 1\n")
    offline.chmod(0o755)
    environment = {**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    command = [ROOT / "tools/install-laszip", tmp_path / "build/laszip"]
    for words in "without LAZ", "":
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert (done.returncode, done.stdout) == (0, "") and words in done.stderr
    assert (tmp_path / "tries").read_text() == "tried\n"
    assert (tmp_path / "build/laszip.failed").read_text() == "no network\n"
