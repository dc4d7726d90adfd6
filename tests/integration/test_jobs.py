"""Asynchronous jobs, idempotency keys, the queue and draining."""

import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import Server

from tests.integration import tiny
from tests.integration.calls import ASYNC, Client, eventually

CUBE = np.random.default_rng(0).integers(-1000, 1000, (96, 96, 96), np.int16)
SHORT = {"width": 16, "height": 16, "views": [{"carm": {}}]}
ENDLESS = {"width": 2048, "height": 2048, "orbit": {"count": 10000}, "format": "json"}
MAP = {"width": 4, "height": 4, "origin": [0, 4], "cell_size": 1, "z_min": 0, "z_max": 10}


def put_cube(curl, name="cube"):
    curl.put(f"/v1/volumes/{name}", {"spacing": [2, 2, 2]}, body=CUBE).ok()
    return f"/v1/volumes/{name}/drr"


def submit(curl, path, params):
    reply = curl.post(path, params, headers=ASYNC)
    assert reply.status == 202 and reply.headers["location"] == f"/v1/jobs/{reply.json['id']}"
    return reply.headers["location"]


def test_an_async_job_answers_what_the_direct_call_does(curl, name):
    drr = put_cube(curl, name)
    job = submit(curl, drr, SHORT)
    ended = curl.get(job, {"wait": 100}).json
    assert (ended["status"], ended["progress"]) == ("succeeded", 1)
    assert curl.get(job + "/result").body == curl.post(drr, SHORT).body
    assert curl.delete(job).status == 204
    curl.get(job).refused(404, "no job")


def test_a_failed_job_keeps_its_error(curl, name):
    job = curl.put(f"/v1/volumes/{name}", body=b"no volume", headers=ASYNC).headers["location"]
    assert curl.get(job, {"wait": 100}).json["status"] == "failed"
    direct = curl.put(f"/v1/volumes/{name}", body=b"no volume")
    assert curl.get(job + "/result").refused(415).json == direct.json
    curl.post(f"/v1/volumes/{name}/drr", SHORT, headers=ASYNC).refused(404, name)


def test_changes_apply_in_the_order_they_were_accepted(curl, name):
    path = f"/v1/heightmaps/{name}"
    curl.put(path, {**MAP, "window": 1}, headers=ASYNC).ok()
    for height in range(1, 7):
        last = height == 6
        heights = np.full((4, 4), height, np.float32)
        curl.put(f"{path}/observations/o{height}", body=heights, headers={} if last else ASYNC).ok()
    np.testing.assert_allclose(curl.get(path + "/estimate").arrays["height"], 6, atol=0.05)


def test_a_repeated_key_gets_the_first_answer(curl, name):
    path, key = f"/v1/heightmaps/{name}", {"Idempotency-Key": name}
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda _: curl.put(path, MAP, headers=key), range(4)))
    assert {(reply.status, reply.body) for reply in replies} == {(201, replies[0].body)}
    curl.delete(path).ok()
    assert curl.put(path, MAP, headers=key).status == 201
    curl.get(path).refused(404)
    curl.put(path, {**MAP, "dz": 1}, headers=key).refused(422, "Idempotency-Key")


def test_resources_are_created_once_and_listed_in_pages(curl, name):
    path = f"/v1/heightmaps/{name}"
    assert [curl.put(f"{path}-{i}", MAP).status for i in (2, 0, 1, 0)] == [201, 201, 201, 200]
    curl.put(f"{path}-0", {**MAP, "dz": 1}).refused(409, "replace=true")
    assert curl.put(f"{path}-0", {**MAP, "dz": 1, "replace": True}).json["dz"] == 1
    first = curl.get("/v1/heightmaps", {"after": name, "limit": 2}).json
    second = curl.get("/v1/heightmaps", {"after": first["next"], "limit": 1}).json
    names = [item["name"] for item in first["heightmaps"] + second["heightmaps"]]
    assert names == [f"{name}-{i}" for i in range(3)]
    assert [curl.delete(f"{path}-0").status for _ in range(2)] == [204, 404]


def test_a_long_job_reports_progress_lets_others_by_and_can_be_cancelled():
    with Server("--workers", "1", "--queue", "1") as server:
        curl, drr = server.curl, put_cube(server.curl)
        job = submit(curl, drr, ENDLESS)
        eventually(lambda: curl.get(job).json["progress"] > 0)
        curl.get(job + "/result").refused(409, "not ended")
        assert curl.post(drr, SHORT).arrays["image"].min() < 1
        second = submit(curl, drr, ENDLESS)
        assert curl.post(drr, SHORT).refused(429, "queue").headers["retry-after"] == "1"
        assert [each["status"] for each in curl.get("/v1/jobs").json["jobs"]][0] == "running"
        for each in (job, second):
            assert curl.delete(each).status == 204
            assert curl.get(each, {"wait": 100}).json["status"] == "cancelled"
        curl.post(drr, SHORT).ok()


def test_results_expire():
    with Server("--result-ttl", "200ms") as server:
        job = submit(server.curl, put_cube(server.curl), SHORT)
        eventually(lambda: server.curl.get(job).status == 404)


def test_a_drain_refuses_new_jobs_and_keeps_accepted_ones():
    with Server("--drain-timeout", "2s") as server:
        drr = put_cube(server.curl)
        job = submit(server.curl, drr, ENDLESS)
        server.process.send_signal(signal.SIGTERM)
        eventually(lambda: server.curl.get("/readyz").status == 503)
        server.curl.post(drr, SHORT).refused(503, "draining")
        server.stop()
        server.start()
        eventually(lambda: server.curl.get(job).json["progress"] > 0)
        server.curl.delete(job).ok()


def test_it_is_ready_once_warm_and_logs_a_line_a_request():
    with Server(warm=True) as server:
        server.wait_until_ready()
        server.curl.get("/v1/volumes/a%0Ab?secret=1")
        eventually(lambda: "GET /v1/volumes/a\\x0ab 422" in server.log)
        assert "secret" not in server.log


@pytest.mark.parametrize(
    "flags, words",
    [
        (["--worker", "2"], "--workers"),
        (["--max-body", "lots"], "512M"),
        (["--device", "99"], "99"),
    ],
)
def test_a_wrong_flag_is_named(flags, words):
    with pytest.raises(RuntimeError, match=words):
        Server(*flags).start()


def test_a_key_that_has_expired_does_its_work_again():
    with Server("--result-ttl=0.2") as server:
        client = Client(server)
        reset = tiny.scene("a").with_query("replace=true").with_headers({"Idempotency-Key": "a"})
        frame = tiny.frame("a", 0).with_headers({"Idempotency-Key": "b"})
        for request, frames in [(reset, 0), (frame, 1), (frame, 2), (reset, 0)]:
            client(request).ok()
            assert client.get("/v1/scenes/a").json["frames"] == frames
            eventually(lambda: not client.get("/v1/jobs").json["jobs"])
