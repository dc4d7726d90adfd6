"""A data folder of each format version opens whole. stores/N.sql is a dump of version N after
`build`, killed with WAITING accepted as an asynchronous job, and with expiry put off."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from harness import Server

from tests.integration import tiny
from tests.integration.calls import Client

DUMPS = sorted((Path(__file__).parent / "stores").glob("*.sql"))
KEYED = tiny.frame("a", 2).with_headers({"Idempotency-Key": "third frame"})
WAITING = tiny.observation("a", 2).with_headers({"Idempotency-Key": "waiting"})


def build(client):
    for kind in tiny.KINDS:
        kind.build(client, "a")
    client(KEYED).ok()


@pytest.mark.parametrize("dump", DUMPS, ids=lambda dump: dump.stem)
def test_an_earlier_store_holds_what_the_same_requests_make_today(dump):
    reopened = Server()
    reopened.data.mkdir()
    with closing(sqlite3.connect(reopened.data / "store.db")) as database:
        database.executescript(dump.read_text())
    with reopened, Server() as fresh:
        old, new = Client(reopened), Client(fresh)
        build(new)
        new(WAITING).ok()
        jobs = old.get("/v1/jobs").json["jobs"]
        assert [old.result(f"/v1/jobs/{job['id']}").status for job in jobs] == [200, 201]
        assert old(KEYED).json["frames"][0]["index"] == 2
        for kind in tiny.KINDS:
            assert kind.content(old, "a") == kind.content(new, "a") is not None


def test_the_current_format_has_a_dump():
    with Server() as server, closing(sqlite3.connect(server.data / "store.db")) as database:
        (version,) = database.execute("PRAGMA user_version").fetchone()
    assert str(version) in [dump.stem for dump in DUMPS]
