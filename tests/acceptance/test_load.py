"""256 clients offer over ten times what the server can do. LOAD_SECONDS shortens the run."""

import os
import random
import statistics
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from harness import Server

from tests.integration import tiny
from tests.integration.calls import Client, call, connect, eventually

CLIENTS = 256
SECONDS = float(os.environ.get("LOAD_SECONDS", 300))
MIB = 1 << 20


def descriptors(server):
    return len(os.listdir(f"/proc/{server.process.pid}/fd"))


def test_overload_gives_only_answers_and_429s():
    with Server(
        "--workers=2", "--queue=8", "--client-timeout=10m", env={"POCL_MAX_PTHREAD_COUNT": "1"}
    ) as server:
        watcher = Client(server)
        watcher(tiny.volume("a", side=64)).ok()
        views = {"width": 256, "height": 256, "orbit": {"from": 0, "to": 360, "count": 6}}
        render = call("POST", "/v1/volumes/a/drr", views)
        wanted = watcher(render).ok().body
        at_rest = descriptors(server)
        start, answers = time.monotonic(), []
        while len(answers) < 10:
            answers.append(watcher(render).ok().status)
        end = time.monotonic() + SECONDS

        def capacity():
            """Answers a second so far. The load follows it, as the machine may be shared."""
            return len(answers) / (time.monotonic() - start)

        def offer(seed):
            chance, client, seen = random.Random(seed), Client(server), Counter()
            while (
                due := time.monotonic() + chance.uniform(0, 2) * CLIENTS / 12 / capacity()
            ) < end:
                time.sleep(max(0, due - time.monotonic()))
                if chance.random() < 0.03:
                    with connect(server) as opened:
                        opened.sendall(render.head() + render.body[: chance.choice([9, None])])
                    seen["vanished"] += 1
                    continue
                reply = client(render)
                assert reply.body == wanted if reply.status == 200 else reply.status == 429
                seen[reply.status] += 1
                if reply.status == 200:
                    answers.append(200)
            client.close()
            return seen

        resident, health = [], []
        with ThreadPoolExecutor(CLIENTS) as pool:
            running = [pool.submit(offer, seed) for seed in range(CLIENTS)]
            while (asked := time.monotonic()) < end:
                Client(server).get("/healthz").ok()
                health.append(time.monotonic() - asked)
                resident.append(server.memory("VmRSS") / MIB)
                time.sleep(0.25)
        seen = sum((each.result() for each in running), Counter())
        fifth = len(resident) // 5
        levels = [statistics.median(resident[i * fifth : (i + 1) * fifth]) for i in range(5)]
        print(f"{dict(seen)}; capacity {capacity():.1f}/s; resident MiB by fifths {levels}")
        print(f"/healthz median {statistics.median(health):.4f} s, worst {max(health):.3f} s")
        assert seen[429] >= 9 * seen[200] > 0
        # The allocator's arenas take the first minutes to reach their size.
        assert levels[4] < 1.05 * levels[2]
        eventually(lambda: watcher.gauge("jobs_admitted") == 0 and descriptors(server) <= at_rest)
