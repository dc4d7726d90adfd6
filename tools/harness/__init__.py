"""Starts raymilld and calls it through curl, for the demo, the tests and the benchmarks."""

from harness.curl import Curl, Reply, npy_bytes, read_safetensors
from harness.server import BIN, DATA, ROOT, Server

__all__ = ["BIN", "DATA", "ROOT", "Curl", "Reply", "Server", "npy_bytes", "read_safetensors"]
