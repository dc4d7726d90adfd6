"""Persistent connections to one server, shared among threads, and the retries that are safe."""

import io
import itertools
import json
import os
import random
import re
import secrets
import shutil
import time
from functools import partial
from typing import Any

from raymill import errors
from raymill.address import Address
from raymill.connection import Answer, BadAnswer, Connection
from raymill.message import Message
from raymill.progress import Bar

_FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 5.0
_is_request_line = re.compile(r"(GET|PUT|POST|PATCH|DELETE) /[!-~]*").fullmatch


def _header_line(name: str, value: str) -> str:
    if not (value.isascii() and value.isprintable()):
        raise ValueError(f"the value of {name} must be printable ASCII")
    return f"{name}: {value}\r\n"


def _decompress(packed: memoryview) -> memoryview:
    import zstandard  # only remote clients pay for loading it

    plain = io.BytesIO()
    try:
        with zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True) as reader:
            shutil.copyfileobj(reader, plain, 1 << 20)
    except zstandard.ZstdError as error:
        raise BadAnswer(str(error)) from error
    return plain.getbuffer()


def _unknown_outcome(cause: errors.Error, message: Message) -> errors.Error:
    kind = errors.ChangeTimedOut if isinstance(cause, errors.Timeout) else errors.OutcomeUnknown
    keyed = "Idempotency-Key" in message.headers
    advice = "send it again with the same key" if keyed else "check before sending it again"
    detail = f"{cause.detail}; the change may have been applied, so {advice}"
    return kind(detail, cause.status, None, "outcome_unknown", message.headers["X-Request-Id"])


class Transport:
    def __init__(self, address: Address, token: str, timeout: float | None, retry_seconds: float):
        self.address = address
        self.url = address.url
        self._headers = _header_line("Host", address.authority)
        self._headers += _header_line("Authorization", f"Bearer {token}") if token else ""
        self._timeout = timeout
        self._retry_seconds = retry_seconds
        self._idle: list[Connection] = []
        self._start_in_this_process()

    def _start_in_this_process(self) -> None:
        self._process = os.getpid()
        self._id_prefix, self._id_numbers = secrets.token_hex(8), itertools.count(1)

    def __getstate__(self) -> dict[str, Any]:
        """A copy, as for a pool's worker, has its own connections and request ids."""
        return {**vars(self), "_idle": [], "_id_numbers": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._start_in_this_process()

    def close(self) -> None:
        idle, self._idle = self._idle, []
        for connection in idle:
            connection.close()

    def _idle_connection(self) -> Connection | None:
        try:
            while (connection := self._idle.pop()).was_dropped():
                connection.close()
            return connection
        except IndexError:
            return None

    def _connect(self) -> Connection:
        try:
            return self.address.connect(self._timeout, self._headers)
        except OSError as error:
            raise errors.Unreachable(
                f"cannot reach a server at {self.url} ({error.strerror or error}); start raymilld "
                "there, or give another URL"
            ) from None

    def _head(self, message: Message) -> str:
        line = f"{message.method} {self.address.prefix}{message.target}"
        if not _is_request_line(line):
            raise ValueError(f"{line!r} is not a method and a percent-encoded path")
        more = "".join([_header_line(name, value) for name, value in message.headers.items()])
        return f"{line} HTTP/1.1\r\n{self._headers}{more}"

    def _send_on(self, connection: Connection, head: str, message: Message) -> Answer:
        connection.watch = message.watch
        try:
            answer = connection.exchange(head, message)
            if answer.headers.get("content-encoding") == "zstd":
                answer.body = _decompress(answer.body)
        except BaseException as error:
            connection.close()
            if isinstance(error, TimeoutError):
                raise errors.Timeout(f"{self.url} was silent for {self._timeout} s") from None
            if isinstance(error, OSError) and not error.filename:
                raise errors.Unreachable(f"no complete answer from {self.url}: {error}") from None
            raise
        if connection.reusable:
            self._idle.append(connection)
        else:
            connection.close()
        return answer

    def _attempt(self, head: str, message: Message, changes: bool) -> Answer:
        connection = self._idle_connection() or self._connect()
        while True:
            try:
                answer = self._send_on(connection, head, message)
                break
            except errors.Error as error:
                if changes and connection.sent_whole:
                    raise _unknown_outcome(error, message) from None
                if not isinstance(error, errors.Unreachable) or not connection.reused:
                    raise
            connection = self._connect()  # the server may have closed the old one just now
        if 200 <= answer.status < 300 or answer.status == 304:
            return answer
        refusal = errors.from_answer(self.url, answer.status, answer.headers, answer.body)
        by_gateway = refusal.code not in ("outcome_unknown", "timed_out")
        if changes and answer.status in (502, 504) and by_gateway:
            raise _unknown_outcome(refusal, message)
        asked = answer.headers.get("retry-after", "")
        refusal.retry_after = int(asked) if asked.isdecimal() else 0
        raise refusal

    def _report(self, bar: Bar, request_id: str, sent: float) -> None:
        """Once the request is sent, asks for its progress on another connection."""
        if sent < 1:
            return bar.update("sending", sent)
        question = Message("GET", f"/v1/jobs/{request_id}", {}, [])
        try:
            job = json.loads(bytes(self._attempt(self._head(question), question, False).whole()))
            bar.update("running", job["progress"])
        except (errors.Error, ValueError, KeyError):  # as while it is decoded, or on another node
            bar.update("running", 0)

    def exchange(self, message: Message, bar: Bar | None = None) -> Answer:
        """A successful answer. 429 and 503 did no work, so they are tried again. A change whose
        outcome is unknown is tried again only if it has a key."""
        if self._process != os.getpid():  # a forked child must not talk on its parent's sockets
            self.close()
            self._start_in_this_process()
        changes, keyed = message.changes_something(), "Idempotency-Key" in message.headers
        if changes or bar:  # so that it can be found before it is answered, or if that is lost
            message.headers["X-Request-Id"] = f"{self._id_prefix}-{next(self._id_numbers)}"
        if bar:
            message.watch = partial(self._report, bar, message.headers["X-Request-Id"])
        head, deadline, least = self._head(message), None, _FIRST_PAUSE
        doubt: errors.Error | None = None
        while True:
            try:
                return self._attempt(head, message, changes)
            except errors.Error as error:
                unknown = isinstance(error, errors.OutcomeUnknown)
                passing = isinstance(error, errors.Busy) or (unknown and keyed)
                deadline = deadline or time.monotonic() + self._retry_seconds
                # Clients that were refused together should not come back together.
                pause = max(least, error.retry_after) * random.SystemRandom().uniform(1, 1.25)
                late = isinstance(error, errors.Timeout) or time.monotonic() + pause > deadline
                if late or not passing:
                    # These failures say nothing of what an earlier attempt did.
                    if doubt and not unknown and error.status in (None, 401, 429, 503):
                        raise doubt from error
                    raise
                doubt = error if unknown else doubt
            time.sleep(pause)
            least = min(2 * least, _LONGEST_PAUSE)
