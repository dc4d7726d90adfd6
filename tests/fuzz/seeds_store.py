def seeds() -> dict[str, list[bytes]]:
    return {
        "nats_address": [
            b"nats://localhost",
            b"nats://me:p%2Cw@a.example:4222,nats://[::1]:4223/?replicas=3&prefix=x",
            b"nats://a,b,c?credentials=/run/login&ca=/run/ca.pem",
        ]
    }
