"""The CPU time of an import in a fresh interpreter."""

import subprocess
import sys

from .support import timing

#: What is imported beforehand, and so left out of the figure.
_GIVEN = {"refquant": "torch", "dtypegate": "sys", "dtypegate.cli": "sys"}
_PROGRAM = """
import time, {given}
start = time.thread_time()
import {module}
print(time.thread_time() - start)
"""


class Import:
    params = (list(_GIVEN),)
    param_names = ("module",)

    @timing.benchmark("import time")
    def track_time(self, module):
        command = [sys.executable, "-c", _PROGRAM.format(given=_GIVEN[module], module=module)]
        seconds = [float(subprocess.check_output(command)) for _ in range(5)]
        return timing.as_samples(seconds[1:])  # The first may have had to compile bytecode.
