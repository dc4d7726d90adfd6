"""Where a server is, and the quickest way to it."""

import ipaddress
import socket
import ssl
import sys
from urllib.parse import urlsplit

from raymill.connection import Connection
from raymill.local import LocalConnection, open_shortcut

_CONNECT_TIMEOUT = 10.0


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Address:
    """Unless `local`, it takes no shortcut and lends no memory."""

    def __init__(self, url: str, local: bool):
        self._local = local and sys.platform == "linux"
        self._path = None
        self.is_local = False  # its latest connection is a LocalConnection
        # The second test tells a path from the port of a host that is called unix.
        if url.startswith("unix:") and not url[5:].partition("/")[0].isdecimal():
            self.url, self._path, url = url, url[5:], "http://localhost"
        else:
            self.url = url = (url if "://" in url else "http://" + url).rstrip("/")
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or self._path == "":
            raise ValueError(f"{self.url!r} is not an http or https URL, nor unix:PATH")
        self.is_near = _is_loopback(parts.hostname)
        self.authority = parts.netloc.rpartition("@")[2]
        self.prefix = parts.path
        self._secure = parts.scheme == "https"
        self._host, self._port = parts.hostname, parts.port or (443 if self._secure else 80)

    def _open_path(self, path: str, timeout: float) -> socket.socket:
        opened = socket.socket(socket.AF_UNIX)
        try:
            opened.settimeout(timeout)
            opened.connect(path)
        except OSError:
            opened.close()
            raise
        return opened

    def _open_port(self, timeout: float) -> socket.socket:
        opened = socket.create_connection((self._host, self._port), timeout)
        opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        opened.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        if self._secure:
            return ssl.create_default_context().wrap_socket(opened, server_hostname=self._host)
        # By the address that answered, since localhost may be two servers.
        if self._local and self.is_near and (shortcut := open_shortcut(*opened.getpeername()[:2])):
            opened.close()
            return shortcut
        return opened

    def connect(self, timeout: float | None, headers: str) -> Connection:
        """`headers` are those of every request."""
        patience = timeout or _CONNECT_TIMEOUT
        opened = self._open_path(self._path, patience) if self._path else self._open_port(patience)
        self.is_local = self._local and opened.family == socket.AF_UNIX
        if self.is_local:
            return LocalConnection(opened, timeout, self.url, headers)
        return Connection(opened, timeout)
