from urllib.parse import unquote

from harness import Server

from tests.integration import tiny
from tests.integration.calls import Call, Client


def exports():
    with Server() as server:
        client = Client(server)
        for kind in tiny.KINDS:
            client(kind.create("new")).ok()
            kind.build(client, "used")
            for name in ("new", "used"):
                export = client.get(f"{kind.path(name)}/export").ok().body
                yield kind, export
                # Or every mutation would stop at the checksum.
                yield kind, export.replace(b'"checksum"', b'"a remark"')


def as_request(call):
    path, _, query = call.path.partition("?")
    lines = [call.method, path, unquote(query), call.headers.get("Content-Type", "")]
    return "\n".join([*lines, "image/png;q=0.1, */*, gzip", ""]).encode() + call.body


def seeds() -> dict[str, list[bytes]]:
    exported = list(exports())
    calls = tiny.other_reads("a")
    calls += [
        Call("PUT", kind.path("a"), export) for kind, export in exported if len(export) < 4096
    ]
    for kind in tiny.KINDS:
        calls += [kind.create("a"), kind.read("a"), kind.delete("a")]
        calls += [Call("GET", f"/v1/{kind}?limit=2&after=a")]
        calls += [kind.change("a", 1)] if kind.change else []
    forms = [call for call in calls if "Content-Type" in call.headers]
    return {
        "request": [as_request(call) for call in calls],
        "multipart": [f"{form.headers['Content-Type']}\n".encode() + form.body for form in forms],
        "import": [export for _, export in exported],
        "flags": [
            b"--max-body=1.5GiB\n--job-timeout\n10min\n--queue=8\n--no-warm=off",
            b"--allow-host=a\n--allow-host\nb,c\n--tls-cert=c\n--tls-key=k\n--no-auth\n-h",
        ],
        "tokens": [
            b"\xef\xbb\xbf# robots\r\ntenant,token\r\narm;0123456789abcdef # left\r\n",
            b"Bearer 0123456789abcdef\nlab 0123456789abcdeg\n",
            b"lab \0\n",
            b"http://[::1]:8080",
            b"https://gpu.example",
        ],
    }
