"""Ctrl-C and SIGTERM interrupt the run once; repeats are ignored while it writes its report."""

from __future__ import annotations

import signal
import time

#: What a shell reports for Ctrl-C.
INTERRUPTED = 130

_GRACE_SECONDS = 5.0
_ignore_until = 0.0


def unwind_on_signals() -> None:
    signal.signal(signal.SIGTERM, _interrupt)  # how a CI job is cancelled
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:  # it is ignored in a background job
        signal.signal(signal.SIGINT, _interrupt)


def hold_signals() -> None:
    """Ignore signals briefly: `timeout` and CI runners send a second right after the first."""
    global _ignore_until
    _ignore_until = time.monotonic() + _GRACE_SECONDS


def _interrupt(number: int, frame: object) -> None:
    if time.monotonic() >= _ignore_until:
        hold_signals()
        raise KeyboardInterrupt
