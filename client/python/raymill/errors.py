"""What a call raises. The text of each is the server's own message, where there was an answer."""

import json
from collections.abc import Mapping


class Error(Exception):
    """The base of all errors. Its text is the server's message, if there was an answer.

    Where they are known, it has the HTTP `status`, the problem's `code`, the `param` at fault,
    and the `request_id` under which the server logged the request.
    """

    def __init__(
        self,
        detail: str,
        status: int | None = None,
        param: str | None = None,
        code: str | None = None,
        request_id: str | None = None,
    ):
        super().__init__(detail)
        self.detail = detail
        self.status = status
        self.param = param
        self.code = code
        self.request_id = request_id
        self.retry_after = 0  # seconds that the server asked the client to wait

    def __str__(self) -> str:
        worth_looking_up = self.request_id and (self.status is None or self.status >= 500)
        return f"{self.detail} (request {self.request_id})" if worth_looking_up else self.detail


class Unreachable(Error, ConnectionError):
    """The server gave no answer, or the answer was cut short."""


class Timeout(Error, TimeoutError):
    """The client stopped waiting; the job may still be running."""


class InvalidRequest(Error, ValueError):
    """A value is wrong, a file is damaged or unknown, or a size is past a limit."""


class Unauthorized(Error):
    """The token is missing or wrong, or does not allow this."""


class NotFound(Error, LookupError):
    """There is no such resource, job or route."""


class Conflict(Error):
    """The request does not fit what is stored, as when a name is taken."""


class PreconditionFailed(Conflict, InvalidRequest):
    """`if_match` or `if_none_match` did not hold, so nothing was done."""


class Busy(Error):
    """The queue stayed full, or the server was not ready, through all retries."""


class ServerError(Error):
    """The server ran out of room or failed, or the program that answered is not raymill."""


class Damaged(ServerError):
    """What the server has stored is damaged. Replace the resource, or restore it."""


class OutcomeUnknown(Unreachable, ServerError):
    """A change may or may not have been applied. Look at the resource before sending it again,
    unless it had an `idempotency_key`."""


class ChangeTimedOut(OutcomeUnknown, Timeout):
    """The client stopped waiting for the answer to a change."""


class NoCuda(InvalidRequest):
    """`device="cuda"` cannot be done with this driver, GPU, server or connection."""


class RaymillWarning(UserWarning):
    """The category under which a result's `warnings` are issued."""


_BY_STATUS: dict[int, type[Error]] = {401: Unauthorized, 403: Unauthorized, 404: NotFound}
_BY_STATUS |= {409: Conflict, 412: PreconditionFailed, 429: Busy, 503: Busy}
_BY_CODE: dict[str, type[Error]] = {"damaged": Damaged, "outcome_unknown": OutcomeUnknown}


def from_answer(url: str, status: int, headers: Mapping[str, str], body: memoryview) -> Error:
    try:
        problem = json.loads(bytes(body))
        detail, param, code = str(problem["detail"]), problem.get("param"), problem.get("code")
        otherwise: type[Error] = InvalidRequest if status < 500 else ServerError
    except (ValueError, KeyError, TypeError):
        detail, param, code = f"{url} answered {status}, and not as raymill does", None, None
        otherwise = ServerError
    kind = _BY_CODE.get(str(code)) or _BY_STATUS.get(status, otherwise)
    return kind(detail, status, param, code, headers.get("x-request-id"))
