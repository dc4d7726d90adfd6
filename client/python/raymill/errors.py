"""What a call raises. The text of each is the server's own message, where there was an answer."""

import json


class Error(Exception):
    """Where known: the HTTP `status`, the problem's `code` and the `param` at fault."""

    def __init__(
        self,
        detail: str,
        status: int | None = None,
        param: str | None = None,
        code: str | None = None,
    ):
        super().__init__(detail)
        self.detail = detail
        self.status = status
        self.param = param
        self.code = code


class Unreachable(Error, ConnectionError):
    """No answer, or one cut short."""


class Timeout(Error, TimeoutError):
    """The client stopped waiting; the job may still be running."""


class InvalidRequest(Error, ValueError):
    """A wrong value, a damaged or unknown file, or a size past a limit."""


class Unauthorized(Error):
    """No valid token, or not allowed."""


class NotFound(Error, LookupError):
    """No such resource, job or route."""


class Conflict(Error):
    """At odds with what is stored."""


class Busy(Error):
    """The queue stayed full, or the server unready, through all retries."""


class ServerError(Error):
    """The server ran out of room or failed, or what answered is not raymill."""


class RaymillWarning(UserWarning):
    """One of a result's `warnings`."""


_BY_STATUS = {401: Unauthorized, 403: Unauthorized, 404: NotFound, 409: Conflict}
_BY_STATUS |= {429: Busy, 503: Busy}


def from_answer(url: str, status: int, body: memoryview) -> Error:
    try:
        problem = json.loads(bytes(body))
        detail, param, code = problem["detail"], problem.get("param"), problem.get("code")
        otherwise: type[Error] = InvalidRequest if status < 500 else ServerError
    except (ValueError, KeyError, TypeError):
        detail, param, code = f"{url} answered {status}, and not as raymill does", None, None
        otherwise = ServerError
    return _BY_STATUS.get(status, otherwise)(detail, status, param, code)
