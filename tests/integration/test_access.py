import re
import signal
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from harness import BIN, Server

from tests.integration import tiny
from tests.integration.calls import ASYNC, Call, Client, connect, eventually

ALICE, BOB = "alice-0123456789abcdef", "bob-0123456789abcdef"
TOKENS = f"alice {ALICE}\nbob {BOB}\n"


@pytest.fixture
def token_file(tmp_path):
    path = tmp_path / "tokens"
    path.write_text(TOKENS)
    return path


def guarded(token_file, *flags):
    return Server("--token-file", str(token_file), *flags)


def reload(server, token_file, content):
    """Whether the server took the new file."""
    seen = server.log.count(" the tokens ")
    token_file.write_bytes(content)
    server.process.send_signal(signal.SIGHUP)
    eventually(lambda: server.log.count(" the tokens ") > seen)
    return server.log.split(" the tokens ")[-1].startswith("were read")


def tenant(server, token):
    reply = Client(server, token).get("/v1/info")
    return None if reply.status == 401 else reply.ok().json["tenant"]


def refusal_to_start(tmp_path, *flags):
    command = [BIN / "raymilld", "--data", tmp_path / "data", "--listen", "127.0.0.1:0", *flags]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert ended.returncode in (1, 2) and "listening" not in ended.stderr
    return ended.stderr


def test_an_outside_address_needs_tokens_or_no_auth(tmp_path):
    message = refusal_to_start(tmp_path, "--listen", "0.0.0.0:0")
    assert "--token-file" in message and "--no-auth" in message
    assert not (tmp_path / "data").exists()


def test_a_bad_token_file_stops_the_start(tmp_path, token_file):
    assert "cannot read" in refusal_to_start(tmp_path, "--token-file", tmp_path / "absent")
    assert "contradict" in refusal_to_start(tmp_path, "--token-file", token_file, "--no-auth")
    token_file.write_text("# nobody yet\n")
    assert "no line" in refusal_to_start(tmp_path, "--token-file", token_file)


def test_only_four_routes_need_no_token_and_none_is_logged(token_file):
    with guarded(token_file) as server:
        stranger = Client(server)
        for path in ("/healthz", "/readyz", "/openapi.json", "/", "/docs"):
            stranger.get(path).ok()
        paths = stranger.get("/openapi.json").json["paths"]
        for path in set(paths) - {"/healthz", "/readyz", "/openapi.json", "/"} | {"/absent"}:
            for method in ("GET", "PUT", "POST", "PATCH", "DELETE"):
                if method != "GET" or not path.startswith("/console"):
                    reply = stranger(Call(method, re.sub("{.*?}", "1", path), b"{}"))
                    assert reply.refused(401, "token").headers["www-authenticate"]
        for wrong in (ALICE[:-1], ALICE + "0", ALICE.upper(), "alice", " ", ALICE * 40):
            assert tenant(server, wrong) is None
        stranger(Call("GET", "/v1/info", headers={"Authorization": f"Basic {ALICE}"})).refused(401)
        stranger.get(f"/v1/info?access_token={ALICE}").refused(401)
        Client(server, ALICE).get(f"/v1/rigs?token={BOB}").refused(422)
        assert (tenant(server, ALICE), tenant(server, BOB)) == ("alice", "bob")
        assert not reload(server, token_file, f"{ALICE}\n".encode())
        server.stop()
        assert "tenant=alice" in server.log and "0123456789" not in server.log


def test_sighup_rereads_the_tokens_as_people_save_them(token_file):
    rows = f"carol {ALICE}\nbob {BOB}\n"
    saved = [
        rows.replace("\n", "\r\n"),
        rows.replace("\n", "\r"),
        "\ufeff" + rows,
        rows.rstrip(),
        "# who may call\n\n" + rows.replace("\n", "  # since May\n\n"),
        "Tenant,Token\n" + rows.replace(" ", ","),
        "API tokens\n" + rows.replace(" ", "\t"),
        rows.replace(" ", " ; "),
        f'"tenant","token"\n"carol","{ALICE}"\nbob \'{BOB}\'\n',
    ]
    ambiguous = [
        rows.encode("utf-16"),
        rows.encode("utf-16-le"),
        b"Our list of robots\n" + rows.encode(),
        b"Access list\n" + rows.encode(),
        b"name,key\n" + rows.encode(),
        f"{ALICE} carol\n".encode(),
        f"carol {ALICE}\ndave {ALICE}\n".encode(),
        b"carol \0\n",
    ]
    with guarded(token_file) as server:
        for text in saved:
            assert reload(server, token_file, b"") and tenant(server, ALICE) is None
            assert reload(server, token_file, text.encode()), text
            found = [tenant(server, token) for token in (ALICE, BOB, "Token", "tokens")]
            assert found == ["carol", "bob", None, None], text
        for content in ambiguous:
            assert not reload(server, token_file, content), content
            assert server.log.split(" the tokens ")[-1].startswith("stay as they were: line ")
            assert tenant(server, ALICE) == "carol"


def test_tenants_neither_see_nor_touch_each_other(token_file):
    token_file.write_text(TOKENS.replace("bob ", "alice.b "))
    with guarded(token_file) as server:
        alice, bob = Client(server, ALICE), Client(server, BOB)
        for kind in tiny.KINDS:
            alice(kind.create("a")).ok()
            path = kind.path("a")
            tries = [Call("GET", path), Call("GET", f"{path}/export"), kind.read("a")]
            for attempt in [
                *tries,
                kind.delete("a"),
                *([kind.change("a", 0)] if kind.change else []),
            ]:
                bob(attempt).refused(404)
            assert bob.get(kind.path(f"..%2F..%2Falice%2F{kind}%2Fa")).status == 404
            assert bob.get(f"/v1/{kind}").json[kind.collection] == []
            described = alice.get(path).ok().body
            assert bob(kind.create("a", 1)).status == 201
            bob(kind.delete("a")).ok()
            assert alice.get(path).body == described

        key = {"Idempotency-Key": "the same"}
        job = alice.submit(tiny.rig("b").with_headers(key))
        alice.result(job).ok()
        for attempt in (Call("GET", job), Call("GET", f"{job}/result"), Call("DELETE", job)):
            bob(attempt).refused(404)
        assert bob.get("/v1/jobs").json["jobs"] == []
        assert bob(tiny.rig("c", 1).with_headers(key)).json["name"] == "c"
        assert alice.result(job).json["name"] == "b"


def test_a_tenant_that_fills_the_queue_keeps_no_other_out(token_file):
    with guarded(token_file, "--workers=1", "--queue=3", "--drain-timeout=0") as server:
        alice, bob = Client(server, ALICE), Client(server, BOB)
        alice(tiny.volume("big", side=64)).ok()
        jobs = [alice.submit(tiny.endless("big")) for _ in range(4)]
        refused = alice(tiny.endless("big").with_headers(ASYNC)).refused(429, "queue")
        assert refused.headers["retry-after"]
        bob(tiny.rig("a")).ok()
        assert {alice.get(job).json["status"] for job in jobs} <= {"queued", "running"}


def test_a_tenant_that_stalls_uploads_keeps_no_other_out(token_file):
    stalled = Call("PUT", "/v1/volumes/a", headers={"Content-Length": 32 << 20})
    with guarded(token_file) as server, ExitStack() as connections:
        alice, bob = Client(server, ALICE), Client(server, BOB)
        for _ in range(16):
            connections.enter_context(connect(server)).sendall(
                stalled.with_headers(alice.headers).head()
            )
        eventually(lambda: alice.gauge("job_memory_bytes") >= 512 << 20)
        alice(tiny.rig("a")).refused(429, "uploads")
        bob(tiny.rig("a")).ok()


def test_neither_a_tenant_nor_strangers_can_hold_all_connections(token_file):
    stalled = Call("PUT", "/v1/volumes/a", headers={"Content-Length": 1000})
    with guarded(token_file, "--max-connections=4") as server, ExitStack() as connections:
        alice = Client(server, ALICE)
        for _ in range(400):
            connections.enter_context(connect(server)).sendall(stalled.head())
        for _ in range(4):
            busy = connections.enter_context(connect(server))
            busy.sendall(stalled.with_headers({**alice.headers, "Expect": "100-continue"}).head())
            assert busy.recv(12) == b"HTTP/1.1 100"
        alice.get("/v1/info").refused(429, "connections")
        Client(server, BOB)(tiny.rig("a")).ok()
        Client(server).get("/healthz").ok()


@pytest.mark.parametrize("quota", ["--quota-resources=3", "--quota-bytes=100K"])
@pytest.mark.parametrize("headers", [{}, ASYNC], ids=["direct", "asynchronous"])
def test_writes_under_way_together_cannot_pass_a_quota(quota, headers):
    with Server(quota) as server, ThreadPoolExecutor(16) as pool:

        def create(number):
            client = Client(server)
            reply = client(tiny.volume(f"v{number}", side=24).with_headers(headers))
            return client.result(reply.headers["location"]) if reply.status == 202 else reply

        statuses = [reply.status for reply in pool.map(create, range(16))]
        assert set(statuses) == {201, 403} and statuses.count(201) <= 3
        for number in range(16, 19):
            create(number)
        assert len(Client(server).get("/v1/volumes").json["volumes"]) == 3


def test_a_log_counts_towards_the_quota_after_a_restart():
    with Server("--quota-bytes=8K") as server:
        client = Client(server)
        client(tiny.scene("a")).ok()
        kept = next(seed for seed in range(30) if client(tiny.frame("a", seed)).status != 200)
        server.kill()
        server.start()
        client(tiny.frame("a", kept)).refused(403, "quota")
        assert client.get("/v1/scenes/a").json["frames"] == kept > 0


def test_quotas_are_each_tenants_own_and_outlast_a_restart(token_file):
    with guarded(token_file, "--quota-resources=2", "--quota-bytes=40K") as server:
        alice, bob = Client(server, ALICE), Client(server, BOB)
        alice(tiny.rig("a")).ok()
        alice(tiny.volume("a", side=24)).ok()
        server.kill()
        server.start()
        alice(tiny.rig("b")).refused(403, "quota", "2 of 2")
        alice(tiny.rig("a", 1).with_query("replace=true")).ok()
        bob(tiny.volume("a", side=24)).ok()
        alice(tiny.RIGS.delete("a")).ok()
        alice(tiny.volume("b", side=24)).refused(403, "quota", "bytes")
        alice.get("/v1/volumes/b").refused(404)
        alice(tiny.VOLUMES.delete("a")).ok()
        alice(tiny.volume("b", side=24)).ok()


def test_a_foreign_page_cannot_drive_a_server_without_tokens():
    own = "localhost:8080"
    welcome = [
        {"Host": own, "Origin": f"http://{own}", "Sec-Fetch-Site": "same-origin"},
        {"Host": "[::1]:8080", "Sec-Fetch-Site": "none"},
        {"Host": "GPU.example:8080"},
        {"Host": own, "Origin": "https://gpu.example", "Sec-Fetch-Site": "cross-site"},
    ]
    foreign = [
        {"Host": own, "Origin": "https://other.example"},
        {"Host": own, "Origin": "null"},
        {"Host": own, "Origin": "http://localhost:3000"},
        {"Host": own, "Origin": "https://gpu.example.other.example"},
        {"Host": own, "Sec-Fetch-Site": "cross-site"},
        {"Host": "rebound.example", "Origin": "http://rebound.example"},
        {"Host": "localhost.other.example"},
    ]
    with Server("--allow-host", "gpu.example") as server:
        client = Client(server)
        for headers in foreign:
            reply = client(tiny.rig("a").with_headers(headers)).refused(403)
            assert "access-control-allow-origin" not in reply.headers
        client.get("/v1/rigs/a").refused(404)
        for headers in welcome:
            client(tiny.rig("a").with_headers(headers)).ok()


def test_a_path_stays_text_in_the_log():
    with Server() as server:
        Client(server).get("/v1/a%0A2030-01-01%20forged%1B[2J").refused(404)
        server.stop()
        assert "/v1/a\\x0a2030-01-01 forged\\x1b[2J 404" in server.log


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def make_certificate(folder):
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    files = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*command.split(), *files], check=True, capture_output=True)
    return certificate, key


def test_sighup_renews_the_certificate_or_keeps_the_old_one(tmp_path):
    certificate, key = make_certificate(tmp_path)

    def reread():
        seen = len(server.log)
        server.process.send_signal(signal.SIGHUP)
        return eventually(lambda: " the certificate " in server.log[seen:] and server.log[seen:])

    def trusting(pem):
        context = ssl.create_default_context(cadata=pem)
        return context.wrap_socket(connect(server), server_hostname="127.0.0.1")

    with Server("--tls-cert", str(certificate), "--tls-key", str(key)) as server:
        for _ in range(2):
            old = certificate.read_text()
            with trusting(old) as earlier:
                make_certificate(tmp_path)
                assert "read again" in reread()
                trusting(new := certificate.read_text()).close()
                earlier.sendall(Call("GET", "/healthz").head())
                assert earlier.recv(12) == b"HTTP/1.1 200"
        for wrong in old, "":  # another key's certificate, and a file that is not written yet
            certificate.write_text(wrong)
            assert "stays as it was" in reread()
            trusting(new).close()


def test_tls(tmp_path):
    certificate, key = make_certificate(tmp_path)
    assert "PEM" in refusal_to_start(tmp_path, "--tls-cert", key, "--tls-key", key)
    assert "both" in refusal_to_start(tmp_path, "--tls-cert", certificate)
    with Server("--tls-cert", str(certificate), "--tls-key", str(key)) as server:
        assert server.url.startswith("https://")
        server.curl.options = ["--cacert", str(certificate)]
        voxels = tiny.noise(0, 64, 64, 64)
        server.curl.put("/v1/volumes/a", {"spacing": [1, 1, 1]}, body=voxels).ok()
        assert voxels.tobytes() in server.curl.get("/v1/volumes/a/export").body

        old = ssl.create_default_context(cafile=certificate)
        old.set_ciphers("DEFAULT:@SECLEVEL=0")
        old.minimum_version = old.maximum_version = ssl.TLSVersion.TLSv1_1
        with connect(server) as plain, pytest.raises(OSError):
            old.wrap_socket(plain, server_hostname="127.0.0.1")
