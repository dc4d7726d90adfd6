"""kill -9 under mixed writes. A second server, never killed, is sent what the first acknowledged,
and after each restart the two must give the same bits."""

import random
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from harness import Server

from tests.integration import tiny
from tests.integration.calls import ASYNC, NO_ANSWER, Call, Client, eventually

PLAIN = {"Prefer": None, "Idempotency-Key": None}


class Writer:
    """The one client of a resource, so that the order of its writes is known."""

    def __init__(self, kind, name, seed, victim, witness):
        self.kind, self.name, self.random = kind, name, random.Random(seed)
        self.victim, self.witness = Client(victim), Client(witness)
        self.answered, self.in_doubt = [], None
        self.exists = False

    def next_write(self):
        kind, name, seed = self.kind, self.name, self.random.randrange(40)
        # Histories are left to grow long, so that kills also meet snapshots.
        restart = self.random.random() < (0.01 if kind.change else 1)
        if not self.exists or restart:
            self.exists = not self.exists or self.random.random() < 0.6
            create = kind.create(name, seed).with_query("replace=true")
            write = create if self.exists else kind.delete(name)
        elif kind is tiny.HEIGHTMAPS and self.random.random() < 0.45:
            write = Call("DELETE", kind.change(name, seed).path)
        else:
            write = kind.change(name, seed)
        ways = [{}, {}, ASYNC, {"Idempotency-Key": uuid.uuid4()}]
        return write.with_headers(self.random.choice(ways))

    def write_until_killed(self):
        while True:
            self.in_doubt = self.next_write()
            try:
                self.answered.append((self.in_doubt, self.victim(self.in_doubt)))
            except NO_ANSWER:
                return

    def state(self, client):
        description = client.get(self.kind.path(self.name)).json
        counts = [description.get(key) for key in ("frames", "observations")]
        return counts, self.kind.content(client, self.name)

    def check(self, tally):
        for write, reply in self.answered:
            if "Idempotency-Key" in write.headers and reply.status < 300:
                again = self.victim(write)
                assert (again.status, again.body) == (reply.status, reply.body), write.path
            if reply.status == 202:
                reply = self.victim.result(reply.headers["location"])
            assert reply.status == self.witness(write.with_headers(PLAIN)).status, write.path
            tally["acknowledged"] += reply.status < 300
        self.answered = []

        if "Idempotency-Key" in self.in_doubt.headers:
            self.victim(self.in_doubt)
            self.witness(self.in_doubt.with_headers(PLAIN))
            tally["sent again by key"] += 1
        elif self.state(self.victim) != self.state(self.witness):
            self.witness(self.in_doubt.with_headers(PLAIN))
            tally["unanswered, and done"] += 1
        state = self.state(self.victim)
        assert state == self.state(self.witness), f"{self.kind} {self.name} differs"
        self.exists = state[1] is not None


def survive_kills(rounds, seed):
    """Counts of what happened."""
    chance, tally = random.Random(seed), Counter()
    with Server("--queue=4096") as victim, Server() as witness:
        kinds = tiny.KINDS + [tiny.SCENES, tiny.HEIGHTMAPS]
        writers = [
            Writer(kind, f"r{index}", chance.random(), victim, witness)
            for index, kind in enumerate(kinds)
        ]
        for kind in tiny.KINDS:
            kind.build(Client(victim), "warm")
        for _ in range(rounds):
            with ThreadPoolExecutor(len(writers)) as pool:
                running = [pool.submit(writer.write_until_killed) for writer in writers]
                time.sleep(chance.uniform(0.02, 0.25))
                victim.kill()
            for each in running:
                each.result()
            victim.start()
            if chance.random() < 0.15:
                time.sleep(chance.uniform(0, 0.2))
                victim.kill()
                victim.start()
                tally["kills during recovery"] += 1
            tally["jobs resumed"] += victim.log.count("is resumed")
            eventually(lambda: Client(victim).gauge("jobs_admitted") == 0)
            for writer in writers:
                writer.check(tally)
            tally["rounds"] += 1
    return tally
