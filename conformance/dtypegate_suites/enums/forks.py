"""Running a step in a fork, because it may abort the process or alter a type."""

from __future__ import annotations

import os
import signal
from collections.abc import Callable

_SECONDS = 20


def status_in_fork(step: Callable[[], object]) -> int:
    """0 if the step gives a true value, 1 if it does not or raises, or minus a signal's number."""
    if (child := os.fork()) == 0:
        status = 1
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(_SECONDS)  # another thread may have held a lock
            status = int(not step())
        finally:
            os._exit(status)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
