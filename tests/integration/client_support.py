"""What the tests of the clients and of the manual share."""

import atexit
import functools
import json
import os
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from harness import BIN, ROOT

from demo.samples import write_small


def _lasting_folder():
    folder = Path(tempfile.mkdtemp(prefix="raymill-test-"))
    atexit.register(shutil.rmtree, folder)
    return folder


@functools.cache
def samples():
    """A folder of small generated input files, for every job. Do not alter it."""
    folder = _lasting_folder()
    write_small(folder)
    return folder


def user_environment(**settings):
    """Without the settings by which a client finds a server."""
    hidden = {"RAYMILL_URL", "RAYMILL_TOKEN", "RAYMILL_LISTEN", "MAKEFLAGS"}
    kept = {key: value for key, value in os.environ.items() if key not in hidden}
    return {**kept, "no_proxy": "*", **settings}


def token_of(curl):
    return curl.options[1] if curl.options else ""


@functools.cache
def _installed_library():
    if not shutil.which("cc") or not (BIN.parent / "lib/libraymill-client.so").exists():
        pytest.skip("needs a C compiler and the built client library")
    prefix = _lasting_folder()
    command = ["make", "-s", "install-client", f"PREFIX={prefix}"]
    command += [f"BUILD={os.path.relpath(BIN.parent, ROOT)}"]
    subprocess.run(command, cwd=ROOT, env=user_environment(RAYMILL_NO_INSTALL="1"), check=True)
    return prefix


def compile_against_library(source, program):
    """As a user would: with pkg-config, from an installed prefix."""
    environment = user_environment(PKG_CONFIG_PATH=str(_installed_library() / "lib/pkgconfig"))
    query = ["pkg-config", "--cflags", "--libs", "raymill"]
    flags = subprocess.check_output(query, env=environment, text=True).split()
    if sanitizers := os.environ.get("SANITIZE"):
        flags.append(f"-fsanitize={sanitizers}")
    subprocess.run(["cc", "-Wall", "-Werror", source, "-o", program, *flags], check=True)


@contextmanager
def closed_port():
    """The address of a port that is ours, and on which nothing listens."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{holder.getsockname()[1]}"


def problem(status, detail, **headers):
    headers = {key.replace("_", "-"): value for key, value in headers.items()}
    body = json.dumps({"status": status, "detail": detail}).encode()
    return status, {"Content-Type": "application/problem+json", **headers}, body


EMPTY_JSON = 200, {"Content-Type": "application/json"}, b"{}"


class _Scripted(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        seen, script = self.server.seen, self.server.script
        seen.append({"path": self.path, "headers": self.headers, "body": body})
        seen[-1]["port"] = self.client_address[1]
        status, headers, content = script[min(len(seen), len(script)) - 1]
        time.sleep(self.server.pause)
        self.send_response(status)
        for name, value in {"Content-Length": str(len(content)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_DELETE = answer

    def log_message(self, *_):
        pass


@contextmanager
def scripted_server(*script, pause=0):
    """Gives each (status, headers, body) in turn, then the last for ever; keeps what it has `seen`.
    Its `remote_url` reaches the same loopback socket by an address that is not called loopback.
    Each answer takes `pause` seconds."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Scripted) as server:
        server.script, server.seen, server.pause = script, [], pause
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.remote_url = f"http://0.0.0.0:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
