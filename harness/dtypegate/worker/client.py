"""The caller's end of a worker: start it, call into it, and notice when it dies or hangs."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import selectors
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from dtypegate.model import limits
from dtypegate.model.errors import UsageError
from dtypegate.worker import reads
from dtypegate.worker.interpreter import Interpreter

#: A module-level function, or its name as `module:function`.
Task = Callable[..., Any] | str

#: For work that is ours rather than a subject's, which a short `--timeout` must not cut off.
SETUP_TIMEOUT = 300.0

_BOOTSTRAP = str(Path(__file__).with_name("bootstrap.py"))
_OUTPUT_TAIL_BYTES = 4096
_POLL_SECONDS = 0.2


class CallFailed(Exception):
    """A call failed.

    The message is a predicate, such as "aborts the process", to follow a subject.
    """


class WorkerDied(CallFailed):
    """The process ended, or was ended, during the call."""

    def __init__(
        self, how: str, output: str, *, killed: bool = False, status: int | None = None
    ) -> None:
        super().__init__(how)
        #: The end of what the process printed.
        self.output = output
        #: True where we stopped it for passing a limit.
        self.killed = killed
        #: Its exit status, where it ended by itself.
        self.status = status

    def cause_for(self, step: str) -> str:
        return f"{'hang' if self.killed else 'crash'}:{step}"


class TaskFailed(CallFailed):
    """The called function raised something other than a `UsageError`."""

    def __str__(self) -> str:
        return f"raises {self.args[0]}"


@contextlib.contextmanager
def while_doing(doing: str) -> Iterator[None]:
    """Turn a failed call into a `UsageError` whose message starts with `doing`."""
    try:
        yield
    except CallFailed as failure:
        raise UsageError(f"{doing} {failure}") from None


def error_in(ending: Mapping[str, Any]) -> UsageError | TaskFailed | None:
    """What a call raised, given its last message."""
    if "usage" in ending:
        return UsageError(ending["usage"])
    return TaskFailed(ending["raised"], ending["traceback"]) if "raised" in ending else None


class Worker:
    """One worker process. Only `kill` may be called from a second thread."""

    def __init__(self, interpreter: Interpreter, *, hash_seed: int = 0) -> None:
        #: Whether the last call ran in a fork, and so left the worker as it was.
        self.forked = False
        #: Called with what a task passes to `report_progress`.
        self.on_progress: Callable[[int, int, str], None] | None = None
        self._executable = interpreter.executable
        self._ready = False
        self._closed = False
        self._pending = bytearray()
        self._tail = b""
        self._printed = 0
        self._start(interpreter, hash_seed)

    def _start(self, interpreter: Interpreter, hash_seed: int) -> None:
        their_requests, self._requests = os.pipe()
        self._replies, their_replies = os.pipe()
        self._output, their_output = os.pipe()
        their_lifeline, self._lifeline = os.pipe()
        pipes = {"requests": their_requests, "replies": their_replies, "lifeline": their_lifeline}
        lent = dataclasses.replace(interpreter, packages=interpreter.lent_packages())
        start = json.dumps({**pipes, "interpreter": dataclasses.asdict(lent)})
        try:
            self._process = subprocess.Popen(
                [*interpreter.launcher, interpreter.executable, "-B", _BOOTSTRAP, start],
                stdin=subprocess.DEVNULL,
                stdout=their_output,
                stderr=their_output,
                pass_fds=list(pipes.values()),
                cwd=interpreter.cwd,
                env=interpreter.environment(hash_seed),
                start_new_session=True,
            )
        except OSError as error:
            self._close_pipes()
            raise UsageError(f"cannot run {interpreter.executable}: {error.strerror}.") from None
        finally:
            for descriptor in (*pipes.values(), their_output):
                os.close(descriptor)
        self._selector = selectors.PollSelector()
        for descriptor in (self._replies, self._output):
            self._selector.register(descriptor, selectors.EVENT_READ)

    @property
    def alive(self) -> bool:
        return not self._closed and self._process.poll() is None

    def ask(
        self, task: Task, arguments: Mapping[str, Any], *, timeout: float, fork: bool = False
    ) -> Any:
        """Call a function in the worker. Raises `CallFailed`, or the task's own `UsageError`."""
        *items, ending = self.call_each(task, [arguments], timeout=timeout, fork=fork)
        if error := error_in(ending):
            raise error
        (answer,) = (each["item"] for each in items if "item" in each)
        return answer

    def call_each(
        self, task: Task, calls: Sequence[Mapping[str, Any]], *, timeout: float, fork: bool = False
    ) -> Iterator[dict[str, Any]]:
        """Make the calls in turn and yield their messages, waiting `timeout` for each.

        A call sends an `item` for what it returns or for each thing that it yields, any number of
        `attempt`s, and a last message for `error_in`. With `fork`, the calls run in a fork of the
        worker where that is safe, so that a crash costs no second import. Raises `WorkerDied`.
        """
        name = task if isinstance(task, str) else f"{task.__module__}:{task.__qualname__}"
        unfinished = len(calls)
        try:
            self._await_start()
            self._send({"function": name, "calls": calls, "fork": fork})
            while "idle" not in (message := self._receive(timeout)):
                if "item" not in message and "attempt" not in message:
                    unfinished -= 1
                yield message
        except BaseException:
            self.close()  # it is dead, or in the middle of a call that nobody will read
            raise
        self.forked = message["forked"]
        if unfinished:
            raise self._death(message["idle"])

    def kill(self) -> None:
        """End the worker and everything that it started."""
        if not self._closed:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def close(self) -> None:
        if not self._closed:
            self.kill()
            self._closed = True
            self._process.wait()
            self._close_pipes()

    def __enter__(self) -> Worker:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _close_pipes(self) -> None:
        for descriptor in (self._requests, self._replies, self._output, self._lifeline):
            os.close(descriptor)

    def _await_start(self) -> None:
        if self._closed:
            raise WorkerDied("finds the worker gone", self._tail.decode(errors="replace"))
        if not self._ready:
            try:
                self._ready = "ready" in self._receive(SETUP_TIMEOUT)
            except WorkerDied as death:
                reason = death.output.strip().rpartition("\n")[2] or f"it {death}"
                raise UsageError(f"cannot start a worker in {self._executable}: {reason}") from None

    def _send(self, request: dict[str, Any]) -> None:
        self._tail, self._printed = b"", 0
        data = memoryview(f"{json.dumps(request)}\n".encode())
        with contextlib.suppress(BrokenPipeError):  # the next read says how it died
            while data:
                data = data[os.write(self._requests, data) :]

    def _receive(self, timeout: float) -> dict[str, Any]:
        deadline = time.monotonic() + timeout
        searched = 0
        while True:
            while (end := self._pending.find(b"\n", searched)) >= 0:
                line, searched = self._pending[:end], 0
                del self._pending[: end + 1]
                with contextlib.suppress(ValueError):  # empty, or cut short by a crash
                    if isinstance(message := json.loads(line), dict):
                        if "read" in message:
                            reads.note(message["read"])
                        elif "progress" in message:
                            deadline = time.monotonic() + timeout
                            if self.on_progress:
                                self.on_progress(*message["progress"])
                        else:
                            return message
            searched = len(self._pending)
            self._enforce_limits(deadline, timeout)
            if not self._selector.get_map():
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self._process.wait(_POLL_SECONDS)
            status = self._process.poll()
            busy = status is None and self._selector.get_map()
            self._read(_POLL_SECONDS if busy else 0)
            if status is not None and len(self._pending) == searched:
                raise self._death(status)

    def _read(self, wait: float) -> None:
        for key, _ in self._selector.select(wait):
            data = os.read(key.fd, limits.MIB)
            if not data:
                self._selector.unregister(key.fd)
            elif key.fd == self._replies:
                self._pending += data
            else:
                self._printed += len(data)
                self._tail = (self._tail + data)[-_OUTPUT_TAIL_BYTES:]

    def _enforce_limits(self, deadline: float, timeout: float) -> None:
        if self._printed > limits.WORKER_OUTPUT_BYTES:
            how = f"prints more than the limit of {limits.WORKER_OUTPUT_BYTES // limits.MIB} MiB"
        elif len(self._pending) > limits.WORKER_MESSAGE_BYTES:
            how = f"answers with more than {limits.WORKER_MESSAGE_BYTES // limits.MIB} MiB"
        elif time.monotonic() > deadline:
            how = f"hangs: it timed out after {timeout:g} s (--timeout sets the limit)"
        else:
            return
        raise WorkerDied(how, self._last_output(), killed=True)

    def _death(self, status: int) -> WorkerDied:
        return WorkerDied(_describe_exit(status), self._last_output(), status=status)

    def _last_output(self) -> str:
        self._read(0)
        return self._tail.decode(errors="replace")


def _describe_exit(status: int) -> str:
    if status >= 0:
        return f"exits the process with status {status}"
    if -status == signal.SIGABRT:
        return "aborts the process (SIGABRT)"
    if -status == signal.SIGSEGV:
        return "crashes the process with a segmentation fault (SIGSEGV)"
    return f"crashes the process (signal {-status}, {signal.strsignal(-status)})"
