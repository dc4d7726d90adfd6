"""The tasks that `raymill-ros` does on a bag."""

import signal
import sys
import warnings
from collections.abc import Sequence
from contextlib import ExitStack

import raymill
from raymill.ros.errors import DataError
from raymill.ros.tasks import calibrate, fuse, heightmap, info, project
from raymill.ros.tasks.options import UsageError, parser_of
from raymill.ros.tasks.report import Report
from raymill.ros.tasks.session import Session

_TASKS = {
    "info": info,
    "project": project,
    "calibrate": calibrate,
    "fuse": fuse,
    "heightmap": heightmap,
}
# As the command raymill has them. The first that fits counts.
_EXIT_CODES: list[tuple[type[Exception], int]] = [
    (UsageError, 2),
    (raymill.Unreachable, 3),
    (raymill.Busy, 3),
    (raymill.Timeout, 3),
    (raymill.Unauthorized, 4),
    (raymill.ServerError, 5),
    (raymill.Error, 1),
    (DataError, 1),
    (OSError, 1),
]


def run(words: Sequence[str]) -> int:
    options = parser_of(_TASKS).parse_args(words)
    report = Report(options.quiet)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with warnings.catch_warnings(), report, ExitStack() as stack:
            warnings.simplefilter("always", raymill.RaymillWarning)
            warnings.showwarning = lambda message, *_, **__: report.warn(str(message))
            _TASKS[options.task].run(Session(options, report, stack))
    except KeyboardInterrupt:
        return 130
    except tuple(kind for kind, _ in _EXIT_CODES) as error:
        name = getattr(error, "filename", None)
        report.say(f"{name}: {getattr(error, 'strerror', '')}" if name else str(error))
        return next(code for kind, code in _EXIT_CODES if isinstance(error, kind))
    return 0
