from concurrent.futures import ThreadPoolExecutor

from harness import Server

from tests.integration import tiny
from tests.integration.calls import Call, Client, eventually

MIB = 1 << 20


def test_the_oldest_leave_first_and_concurrent_reads_stay_right():
    with Server("--device-memory=4M") as server:
        client = Client(server)
        for kind in tiny.KINDS:
            kind.build(client, "a")
        wanted = [kind.content(client, "a") for kind in tiny.KINDS]
        names = [f"filler{number}" for number in range(16)]
        for seed, name in enumerate(names):
            client(tiny.volume(name, seed, side=52)).ok()
        resident = int(client.gauge("device_resources"))
        assert 2 <= resident < len(names)

        # Deleting one that is still on the device would give its memory back.
        used = client.gauge("device_memory_bytes")
        client(tiny.VOLUMES.delete(names[-resident - 1])).ok()
        assert client.gauge("device_memory_bytes") == used
        assert [kind.content(client, "a") for kind in tiny.KINDS] == wanted

        def churn(name):
            own = Client(server)
            return [tiny.VOLUMES.content(own, name) for _ in range(5)]

        with ThreadPoolExecutor(6) as pool:
            for seen in pool.map(churn, names[:2] + names[-resident:]):
                assert seen[0] and all(each == seen[0] for each in seen)
        assert client.get("/v1/info").json["devices"][0]["memory_peak"] <= 4 * MIB
        client(tiny.volume("huge", side=130)).refused(507, "--device-memory")


def test_a_job_waits_for_the_memory_that_a_long_one_holds():
    with Server("--workers=1") as server:
        client = Client(server)
        client(tiny.volume("a", side=200)).ok()
        server.flags.append(f"--device-memory={1.9 * client.gauge('device_memory_bytes'):.0f}")
        wanted = tiny.VOLUMES.content(client, "a")
        server.kill()
        server.start()
        client(tiny.volume("b", side=200)).ok()
        long = client.submit(tiny.endless("b"))
        eventually(lambda: client.get(long).json["progress"])
        waiting = client.submit(tiny.drr("a"))
        eventually(lambda: client.get(waiting).json["status"] != "queued")
        assert client.get(f"{waiting}?wait=0.3").json["status"] == "running"
        client(Call("DELETE", long)).ok()
        assert tiny.bits(client.result(waiting)) == wanted
