from harness import Server

from tests.integration import tiny
from tests.integration.calls import Call, Client, eventually
from tests.integration.crashes import survive_kills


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
