"""The server that is built with tests/faults/switches.c, and its switches."""

import itertools
import mmap
import os
from collections import Counter
from contextlib import contextmanager

import harness.server
import numpy as np
import pytest
from harness import BIN, Server

from tests.integration import tiny
from tests.integration.calls import NO_ANSWER, Client, eventually

SEAM, HEAP, STALLED_WRITES, HELD_WAITS, HELD_SAVINGS = 1, 2, 3, 4, 5
# What is counted, whether the steps after it fail too, and the stride. Most of the heap's steps are
# jansson's, whose failures are all waited out in one way.
MODES = {"once": (SEAM, False, 1), "lasting": (SEAM, True, 5), "heap": (HEAP, False, 101)}
EVERY_STEP = "FAULT_EVERY_STEP" in os.environ


class Faulty:
    def __init__(self, server, switches):
        self.server, self.switches, self.client = server, switches, Client(server)
        self.steps_failed = Counter()
        self.held_at_start = eventually(lambda: (now := self.held()) == self.held() and now)

    def sweep(self, mode, request, sparser=1):
        """Yields each reply to `request()`, or None where it was refused, as is checked here."""
        counted, lasting, stride = MODES[mode]
        stride = 1 if EVERY_STEP else stride * sparser
        refusals = 0
        for step in itertools.count(1, stride):
            call = request()
            self.switches[1:3] = step, lasting
            self.switches[0] = counted
            try:
                reply = self.client(call)
            except NO_ANSWER:
                assert step <= 3, "only a request that cannot be set up goes unanswered"
                reply = None
            if reply and reply.status == 202 and not lasting:
                self.await_fault_or_end(reply.json["id"])
            self.switches[0] = 0
            reached = self.switches[1] <= 0
            if reply and reply.status == 202:
                reply = self.client.result(reply.headers["location"])
            if reply and reply.status >= 300:
                assert reached and reply.status in (503, 507), f"step {step}: {reply.body}"
                assert reply.json["detail"]
                reply = None
            refusals += reply is None
            yield reply
            if not reached:
                break
            self.steps_failed[mode] += 1
        assert refusals, "no fault was felt"

    def await_fault_or_end(self, job):
        """By the log, since a request would use up steps."""
        eventually(lambda: self.switches[1] <= 0 or f"job {job} " in self.server.log)

    def assert_nothing_held(self):
        for kind in tiny.KINDS:
            for item in self.client.get(f"/v1/{kind}").json[kind.collection]:
                self.client(kind.delete(item["name"])).ok()
        eventually(lambda: self.held() == self.held_at_start)

    def held(self):
        gauges = ("jobs_admitted", "jobs_running", "device_memory_bytes", "job_memory_bytes")
        return [self.client.gauge(name) for name in gauges]


@contextmanager
def faulty_server(folder, *flags, env=None):
    (folder / "switches").write_bytes(bytes(16))
    with (folder / "switches").open("r+b") as file, pytest.MonkeyPatch.context() as patch:
        switches = np.frombuffer(mmap.mmap(file.fileno(), 0), np.int32)
        patch.setattr(harness.server, "BIN", BIN.parent / "tests/faulty")
        with Server(*flags, env={"FAULT_SWITCHES": file.name, **(env or {})}) as server:
            yield Faulty(server, switches)
