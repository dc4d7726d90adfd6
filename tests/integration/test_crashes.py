import itertools
import select
from contextlib import ExitStack

import pytest
from harness import Server

from tests.integration import tiny
from tests.integration.calls import ASYNC, Call, Client, connect, eventually, read_reply
from tests.integration.crashes import survive_kills
from tests.integration.faulty import STALLED_WRITES, faulty_server


def test_jobs_results_and_keys_outlast_a_kill():
    with Server("--workers=1") as server:
        client = Client(server)
        client(tiny.volume("big", side=64)).ok()
        client(tiny.scene("a")).ok()
        keyed = tiny.frame("a", 0).with_headers({"Idempotency-Key": "first frame"})
        answer = client(keyed).ok().body
        done = client.submit(tiny.drr("big"))
        image = client.result(done).ok().body
        running, cancelled = (client.submit(tiny.endless("big")) for _ in range(2))
        client(Call("DELETE", cancelled)).ok()
        frames = [client.submit(tiny.frame("a", seed)) for seed in range(1, 6)]
        server.kill()

        server.start()
        eventually(lambda: client.get(running).json["status"] == "running")
        client(Call("DELETE", running)).ok()
        assert client.get(cancelled).json["status"] == "cancelled"
        assert client.result(done).body == image
        assert [client.result(job).json["frames"][0]["index"] for job in frames] == [1, 2, 3, 4, 5]
        assert client(keyed).body == answer
        client(tiny.frame("a", 1).with_headers(keyed.headers)).refused(422, "Idempotency-Key")
        assert client.get("/v1/scenes/a").json["frames"] == 6


def test_kills_at_random_moments_lose_nothing_and_half_apply_nothing():
    assert survive_kills(rounds=3, seed=1)["acknowledged"]


def kills_before_each_store_write(faulty, request, cancel=False, before_kill=lambda: None):
    """Yields the job's record, or None, after each restart, until the job ends before its kill."""
    server, client, switches = faulty.server, faulty.client, faulty.switches

    def the_job():
        listed = client.get("/v1/jobs").json["jobs"]
        return client.get(f"/v1/jobs/{listed[0]['id']}").json if listed else None

    for step in itertools.count(1):
        switches[:3] = STALLED_WRITES, step, 0
        with ExitStack() as stack:
            stack.enter_context(connect(server)).sendall(request.head() + request.body)
            eventually(lambda: switches[1] <= 0)
            job = the_job()
            if cancel and job and "finished" not in job:
                stack.enter_context(connect(server)).sendall(
                    Call("DELETE", f"/v1/jobs/{job['id']}").head()
                )
                eventually(lambda: the_job().get("cancelling"))
            before_kill()
            server.kill()
        switches[0] = 0
        server.start()
        eventually(lambda: client.gauge("jobs_admitted") == 0)
        yield the_job()
        if after := the_job():
            client(Call("DELETE", f"/v1/jobs/{after['id']}")).ok()
        if job and "finished" in job:
            return


@pytest.mark.parametrize(
    "write", [tiny.observation("a", 1), tiny.heightmap("b")], ids=["add", "new"]
)
def test_a_job_cancelled_around_a_crash_tells_whether_it_happened(tmp_path, write):
    with faulty_server(tmp_path) as faulty:
        client, statuses = faulty.client, set()
        client(tiny.heightmap("a")).ok()
        for job in kills_before_each_store_write(faulty, write.with_headers(ASYNC), cancel=True):
            happened = client(Call("DELETE", write.path)).status < 300
            statuses.add(status := job and job["status"])
            assert happened == (status == "succeeded")
        assert statuses == {None, "cancelled", "succeeded"}


def test_a_keyed_write_that_a_crash_interrupted_is_settled_at_the_start(tmp_path):
    """So its retry depends neither on how many changes come first, nor on room in the quota."""
    with faulty_server(tmp_path) as faulty:
        client, outcomes = faulty.client, set()
        keyed = tiny.frame("a", 0).with_headers({"Idempotency-Key": "one frame"})
        client(tiny.scene("a")).ok()
        for job in kills_before_each_store_write(faulty, keyed):
            frames = client.get("/v1/scenes/a").json["frames"]
            outcomes.add((frames, job and job["status"]))
            assert client(keyed).ok().json["frames"][0]["index"] == 0
            assert client.get("/v1/scenes/a").json["frames"] == 1
            client(tiny.scene("a").with_query("replace=true")).ok()
        assert outcomes == {(0, None), (1, "succeeded")}


def test_a_retried_deletion_spares_what_was_made_after_it(tmp_path):
    with faulty_server(tmp_path) as faulty, ExitStack() as connections:
        client, create, statuses, outcomes = faulty.client, tiny.rig("a"), [], set()
        keyed = tiny.RIGS.delete("a").with_headers({"Idempotency-Key": "once"})

        def create_unless_kept_waiting():
            other = connections.enter_context(connect(faulty.server))
            other.sendall(create.head() + create.body)
            if select.select([other], [], [], 0.2)[0]:
                statuses.append(read_reply(other).status)

        client(create).ok()
        for _ in kills_before_each_store_write(
            faulty, keyed, before_kill=create_unless_kept_waiting
        ):
            statuses.append(client(create).ok().status)
            was_made_again = 201 in statuses
            client(keyed).ok()
            assert (client.get(create.path).status == 200) == was_made_again
            outcomes.add(was_made_again)
            statuses.clear()
            client(create).ok()
        assert outcomes == {False, True}
