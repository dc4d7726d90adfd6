"""Three NATS servers, three nodes and HAProxy on loopback, from the files that are deployed."""

import argparse
import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from harness import BIN, Curl

HERE = Path(__file__).resolve().parent


def find_program(name: str) -> str | None:
    """Debian keeps nats-server and haproxy in /usr/sbin, which is off a user's PATH."""
    return shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin")


def free_ports(count: int) -> list[int]:
    """Below the ports that the kernel hands out, so that one is still free after a restart."""
    ports: set[int] = set()
    while len(ports) < count:
        port = 12000 + secrets.randbelow(18000)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        ports.add(port)
    return list(ports)


class Member:
    """A process of the cluster. It starts again on the same port and files."""

    def __init__(self, log: Path, port: int, command: Sequence[str], env: Mapping[str, str]):
        self.log = log
        self.port = port
        self.url = f"http://127.0.0.1:{port}"
        self.curl = Curl(self.url)
        self._command = [find_program(command[0]) or command[0], *command[1:]]
        self._env = {**os.environ, **env}

    def start(self) -> None:
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self._command, stdout=log, stderr=log, env=self._env, start_new_session=True
            )

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def stop(self) -> None:
        """Drains it, and checks that it ended well: a sanitizer's report shows here."""
        self.process.terminate()
        if self.process.wait(timeout=120) != 0:
            raise RuntimeError(f"{self.log.stem} ended badly:\n{self.log.read_text()[-8000:]}")

    def is_ready(self) -> bool:
        command = ["curl", "-fs", "-m", "5", "-o", os.devnull, f"{self.url}/readyz"]
        return subprocess.run(command).returncode == 0

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + 600
        while not self.is_ready():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{self.log.stem} did not start:\n{self.log.read_text()}")
            time.sleep(0.1)


class NatsMember(Member):
    def is_ready(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class Cluster:
    """Use it in a `with`. Its files are removed at the end. `flags` go to every node."""

    def __init__(self, *flags: str, port: int | None = None):
        self._folder = tempfile.TemporaryDirectory(prefix="raymill-cluster-")
        self.folder = Path(self._folder.name)
        ports = free_ports(13)
        self.password = "p" + secrets.token_hex(16)
        self.monitor_ports = ports[10:]
        self.nats = [self._nats(i, ports[i], ports[3:6]) for i in range(3)]
        servers = ",".join(f"127.0.0.1:{server.port}" for server in self.nats)
        self.store_url = f"nats://raymill:{self.password}@{servers}"
        self.nodes = [self._node(i, ports[6 + i], flags) for i in range(3)]
        self.haproxy = self._haproxy(port or ports[9])
        self.url, self.curl = self.haproxy.url, self.haproxy.curl

    def _nats(self, index: int, port: int, route_ports: list[int]) -> Member:
        name = f"nats{index + 1}"
        routes = [f"nats://route:{self.password}@127.0.0.1:{port}" for port in route_ports]
        env = {
            "NATS_NAME": name,
            "NATS_LISTEN": f"127.0.0.1:{port}",
            "NATS_CLUSTER_LISTEN": f"127.0.0.1:{route_ports[index]}",
            "NATS_STORE": json.dumps(str(self.folder / name)),
            "NATS_PASSWORD": self.password,
            "NATS_ROUTES": json.dumps(routes),
        }
        command = ["nats-server", "--config", str(HERE / "nats.conf")]
        command += ["--http_port", str(self.monitor_ports[index])]
        return NatsMember(self.folder / f"{name}.log", port, command, env)

    def _node(self, index: int, port: int, flags: Sequence[str]) -> Member:
        data = self.folder / f"node{index + 1}"
        command = [str(BIN / "raymilld"), "--listen", f"127.0.0.1:{port}", "--data", str(data)]
        env = {"RAYMILL_STORE": f"{self.store_url}?replicas=3"}
        return Member(data.with_suffix(".log"), port, [*command, *flags], env)

    def _haproxy(self, port: int) -> Member:
        env = {f"RAYMILL_NODE_{i + 1}": f"127.0.0.1:{n.port}" for i, n in enumerate(self.nodes)}
        env["RAYMILL_FRONT"] = f"127.0.0.1:{port}"
        # -dR: a port that is taken is an error, and is not shared.
        command = ["haproxy", "-db", "-dR", "-f", str(HERE / "haproxy.cfg")]
        return Member(self.folder / "haproxy.log", port, command, env)

    def __enter__(self) -> "Cluster":
        with ExitStack() as stack:
            stack.enter_context(self._folder)
            # The first node makes the streams, and fills the host's cache of compiled kernels.
            for members in self.nats, self.nodes[:1], self.nodes[1:], [self.haproxy]:
                for member in members:
                    member.start()
                    stack.callback(member.kill)
                for member in members:
                    member.wait_until_ready()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to the nodes.")
    parser.add_argument("--port", type=int, default=8080, help="HAProxy's (default 8080)")
    options, flags = parser.parse_known_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with Cluster(*flags, port=options.port) as cluster:
            for member in *cluster.nats, *cluster.nodes, cluster.haproxy:
                print(f"{member.log.stem:8} 127.0.0.1:{member.port:<6} pid {member.process.pid}")
            print(f"The cluster is ready at {cluster.url}, with logs in {cluster.folder}.")
            print("Ctrl-C stops it and removes its data.", flush=True)
            signal.pause()
    except KeyboardInterrupt:
        pass


if __name__ == "__main__":
    main()
