"""The worker's end of the pipes: call what the host asks for, in place or in a fork."""

from __future__ import annotations

import contextlib
import gc
import importlib
import inspect
import json
import os
import resource
import signal
import sys
import threading
import traceback
from pathlib import Path
from typing import Any, NoReturn

from dtypegate.model.errors import UsageError
from dtypegate.model.wording import describe
from dtypegate.worker import peers, reads
from dtypegate.worker.interpreter import Interpreter
from dtypegate.worker.subjects import references

_THREADS = Path("/proc/self/task")

_replies = -1
_serving_pid = -1


def serve(requests: int, replies: int, lifeline: int, interpreter: dict[str, Any]) -> NoReturn:
    global _replies, _serving_pid
    _replies, _serving_pid = replies, os.getpid()
    _die_with_host(lifeline, (requests, replies))
    for descriptor in (requests, replies):
        os.set_inheritable(descriptor, False)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # aborts are routine here
    peers.interpreter = Interpreter(**interpreter)
    sys.path[:0] = interpreter["paths"]
    references.extra_paths[:] = dict.fromkeys(
        [*interpreter["paths"], *interpreter["fallback"].values()]
    )

    if watched := interpreter["watched"]:
        reads.watch(watched, lambda: _report_read(watched))

    send({"ready": True})
    for line in os.fdopen(requests, "rb"):
        request = json.loads(line)
        if request["fork"] and _can_fork():
            _call_in_fork(request)
        else:
            _call_all(request)
            send({"idle": 0, "forked": False})
    os._exit(0)  # without waiting for a subject's threads


def send(message: dict[str, Any]) -> None:
    if os.getpid() != _serving_pid:  # a process that the subject forked has returned into our code
        os._exit(0)
    _write(message)


def report_progress(done: int, total: int, doing: str) -> None:
    """Show how far a long load or check has come, and restart its time limit."""
    if os.getpid() == _serving_pid:
        _write({"progress": [done, total, doing]})


def _report_read(path: str) -> None:
    with contextlib.suppress(OSError):  # a subject's own fork may have closed the pipe
        _write({"read": path})


def _write(message: dict[str, Any]) -> None:
    # The leading newline ends any partial line left by a fork that died.
    data = memoryview(f"\n{json.dumps(message)}\n".encode())
    while data:
        data = data[os.write(_replies, data) :]


def _call_all(request: dict[str, Any]) -> None:
    for arguments in request["calls"]:
        _call(request["function"], arguments)


def _call(function: str, arguments: dict[str, Any]) -> None:
    try:
        module, _, name = function.partition(":")
        answer = getattr(importlib.import_module(module), name)(**arguments)
        for item in answer if inspect.isgenerator(answer) else [answer]:
            send({"item": item})
    except UsageError as error:
        send({"usage": str(error)})
    except BaseException as error:
        send({"raised": describe(error), "traceback": traceback.format_exc()})
    else:
        send({"done": True})


def _call_in_fork(request: dict[str, Any]) -> None:
    global _serving_pid
    child = os.fork()
    if child == 0:
        _serving_pid = os.getpid()
        gc.freeze()  # a collection would touch, and so copy, every page that torch has filled
        try:
            _call_all(request)
        finally:
            os._exit(0)
    status = 0
    with contextlib.suppress(ChildProcessError):  # where a subject ignores SIGCHLD
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    send({"idle": status, "forked": True})


def _can_fork() -> bool:
    """Whether this process has only one thread.

    In a fork, the locks of other threads stay held for ever. CUDA starts threads too.
    """
    try:
        return len(list(_THREADS.iterdir())) == 1 and threading.active_count() == 1
    except OSError:  # as on macOS, where a library's own threads cannot be seen
        return False


def _die_with_host(lifeline: int, unused: tuple[int, ...]) -> None:
    """Fork a watchdog that kills our process group when the host exits, for any reason."""
    if os.fork() == 0:
        try:
            for descriptor in (*unused, 1, 2):
                os.close(descriptor)
            os.read(lifeline, 1)
        finally:
            os.killpg(0, signal.SIGKILL)
    os.close(lifeline)
