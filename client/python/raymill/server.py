"""A server of one's own, for as long as a `with` block or the program lasts."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import weakref
from importlib import metadata
from pathlib import Path

from raymill.client import Client
from raymill.errors import Unreachable

# These describe a shared server: its address, its store and its credentials.
_SHARED_SETTINGS = {
    f"RAYMILL_{name}" for name in ("LISTEN", "STORE", "TOKEN_FILE", "TLS_CERT", "TLS_KEY")
}


def _find_program() -> str:
    """The wheel's comes first, since a notebook's environment is often not on its PATH."""
    for wheel in metadata.distributions(name="raymill-server"):
        for file in wheel.files or []:
            if file.name == "raymilld" and os.access(path := str(file.locate()), os.X_OK):
                return path
    if on_path := shutil.which("raymilld"):
        return on_path
    raise Unreachable(
        "there is no raymilld to start: install the raymill-server wheel, as "
        "`pip install 'raymill[server]'` does, or put raymilld on the PATH"
    )


def _as_flags(settings: dict[str, object]) -> list[str]:
    return [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
        for name, value in settings.items()
        if value is not None and value is not False
    ]


def _stop(keeper: "subprocess.Popen[bytes]", owner: int) -> None:
    if os.getpid() == owner:  # and not a process forked from it
        keeper.terminate()
        keeper.wait()


class PrivateServer(Client):
    """The `Client` that `serve` returns. Closing it ends its server."""

    def __init__(self, token: str, settings: dict[str, object]):
        program = _find_program()
        folder = Path(tempfile.mkdtemp(prefix="raymill-"))
        lasting = settings.get("data") is not None
        settings = {"listen": "127.0.0.1:0", "no_warm": True, **settings}
        if not lasting:
            settings["data"] = folder / "data"
        if token:
            settings["token_file"] = folder / "tokens"
            (folder / "tokens").write_text(f"default {token}\n")
        self._log = (folder / "log").open("a+b")
        keeper = [sys.executable, "-I", "-S", str(Path(__file__).with_name("keeper.py"))]
        keeper += [str(os.getpid()), str(folder), "drain" if lasting else "kill"]
        process = subprocess.Popen(
            [*keeper, program, *_as_flags(settings)],
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=self._log,
            env={key: value for key, value in os.environ.items() if key not in _SHARED_SETTINGS},
            start_new_session=True,  # Ctrl-C and a notebook's interrupt are the owner's to handle
        )
        self._stop = weakref.finalize(self, _stop, process, os.getpid())
        try:
            super().__init__(self._await_address(process), token)
        except BaseException:
            self._stop()
            self._log.close()
            raise

    def _await_address(self, keeper: "subprocess.Popen[bytes]") -> str:
        while not (found := re.search(r'listening on ([^\s"]+)[\s"]', self.log)):
            if keeper.poll() is not None:
                reason = self.log.strip().rpartition("\n")[2] or "it gave no reason"
                raise Unreachable(f"cannot start a private server: {reason}")
            time.sleep(0.01)
        return found[1]

    @property
    def log(self) -> str:
        """What the server has logged so far."""
        log = self._log.fileno()
        return os.pread(log, os.fstat(log).st_size, 0).decode(errors="replace")

    def __reduce__(self) -> tuple[object, ...]:
        """A copy, as for a pool's worker, is a plain client of the same server."""
        state = {key: value for key, value in vars(self).items() if key not in ("_log", "_stop")}
        return object.__new__, (Client,), state

    def __enter__(self) -> "PrivateServer":
        return self

    def close(self) -> None:
        """Ends the server. Its data is deleted, unless `serve` was given a `data` folder."""
        super().close()
        self._stop()
        self._log.close()


def serve(*, token: str = "", **flags: object) -> PrivateServer:
    """Starts a server on a free loopback port, and gives its client.

    >>> with raymill.serve() as client:
    ...     chest = client.put_volume("chest", "ct.nii.gz")

    The server ends when the client is closed or the program ends, however it does, and its data
    goes with it unless `data` names a folder. Keywords are raymilld's flags, such as `device="cpu"`
    or `max_body="8G"`. A `token` keeps out the machine's other users.
    """
    return PrivateServer(token, flags)
