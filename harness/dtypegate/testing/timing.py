"""The overhead operations as pytest-benchmark tests, which run in pytest's own process."""

from __future__ import annotations

import os
import subprocess
import sys
import textwrap
import timeit
from collections.abc import Callable, Iterator
from typing import Any

import pytest

from dtypegate.authoring import Operation
from dtypegate.commands.bench.listing import Listed, all_operations
from dtypegate.engine.runner import Runner
from dtypegate.model.errors import UsageError
from dtypegate.model.wording import describe, printable
from dtypegate.testing.items import marked, name_for

# pytest-benchmark's own rounds can be a few microseconds, which times the clock, not the call.
_ROUND_SECONDS = 0.001
_ROUNDS = 50
_FRESH_ROUNDS = 5


def benchmark_items(parent: pytest.Collector, runner: Runner) -> Iterator[pytest.Item]:
    if not parent.config.pluginmanager.hasplugin("benchmark"):
        raise UsageError("dtypegate's benchmarks need the pytest-benchmark plugin. Install it.")
    if runner.settings.python:
        raise UsageError("benchmarks run in pytest's interpreter. Leave out `python`.")
    for error in runner.load_failures.values():
        raise UsageError(str(error))
    runner.pool.reopen()
    for listed in all_operations(runner):
        suite = listed.check.partition(".")[0]
        name = name_for(f"{suite}.{listed.operation.name}", listed.subject)
        test = _test(listed, runner.pool.interpreter.paths)
        yield marked(pytest.Function.from_parent(parent, name=name, callobj=test), suite)


def _test(listed: Listed, paths: tuple[str, ...]) -> Callable[[Any], None]:
    operation = listed.operation

    def test(benchmark: Any) -> None:
        benchmark.group = "import" if operation.once else printable(listed.subject)
        benchmark.extra_info.update(subject=listed.subject, operation=operation.name)
        if operation.once:
            call = _in_fresh_interpreter(operation, paths)
            benchmark.pedantic(call, rounds=_FRESH_ROUNDS, warmup_rounds=1)
            return
        path = list(sys.path)
        sys.path[:0] = paths
        try:
            call = _as_function(operation)
            iterations = _iterations_for(call)
            benchmark.pedantic(call, iterations=iterations, rounds=_ROUNDS, warmup_rounds=1)
        finally:
            sys.path[:] = path

    return test


def _as_function(operation: Operation) -> Callable[[], object]:
    names: dict[str, Any] = {}
    exec(operation.setup, names)
    # The statement may assign to names that the setup made.
    shared = f"global {', '.join(name for name in names if name.isidentifier())}"
    body = textwrap.indent(f"{shared}\n{operation.statement}", "    ")
    exec(f"def _operation():\n{body}", names)
    function: Callable[[], object] = names["_operation"]
    try:
        function()
    except Exception as error:
        pytest.skip(printable(f"{operation.statement} raises {describe(error)}"))
    return function


def _iterations_for(call: Callable[[], object]) -> int:
    """The number of calls in a round. Each try is the best of three, to ignore interruptions."""
    iterations = 1
    while min(timeit.repeat(call, number=iterations, repeat=3)) < _ROUND_SECONDS:
        iterations *= 2
    return iterations


def _in_fresh_interpreter(operation: Operation, paths: tuple[str, ...]) -> Callable[[], object]:
    command = [sys.executable, "-c", f"{operation.setup}\n{operation.statement}"]
    path = os.pathsep.join(filter(None, [*paths, os.environ.get("PYTHONPATH")]))
    return lambda: subprocess.run(command, env={**os.environ, "PYTHONPATH": path}, check=True)
