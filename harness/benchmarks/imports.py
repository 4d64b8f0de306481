"""The CPU time of an import, over that of `import asyncio`."""

import contextlib
import subprocess
import sys

from .support import timing

#: What is imported beforehand, and so left out of the figure.
_GIVEN = {"refquant": "torch", "dtypegate": "sys", "dtypegate.cli": "sys"}
# Each line of input gets an import in a fork, so torch is imported only once.
_PROGRAM = """
import os, sys, time, {given}
if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
for _ in sys.stdin:
    if os.fork() == 0:
        start = time.thread_time()
        import {module}
        print(time.thread_time() - start, flush=True)
        os._exit(0)
    if os.wait()[1]:
        sys.exit(1)
"""


@contextlib.contextmanager
def _timer(module, given="sys"):
    command = [sys.executable, "-c", _PROGRAM.format(given=given, module=module)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:

        def seconds():
            print(file=process.stdin, flush=True)
            return float(process.stdout.readline())

        seconds()  # The first import may have to compile bytecode.
        yield seconds


class Import:
    params = (list(_GIVEN),)
    param_names = ("module",)

    @timing.benchmark("import time", timing.times("import asyncio"))
    def track_time(self, module):
        with _timer(module, _GIVEN[module]) as subject, _timer("asyncio") as control:
            return timing.ratios(subject, control, turns=2)
