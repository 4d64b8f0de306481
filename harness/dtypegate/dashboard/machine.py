"""This machine, described by its hardware alone: results are made to be committed."""

from __future__ import annotations

import contextlib
import os
import platform
import re
from pathlib import Path

from dtypegate.dashboard.series import plain_name


def describe_machine(name: str | None = None) -> dict[str, str]:
    """asv's fields. The default name is the processor's and its core count, as in `amd-epyc-2`."""
    cpu, cores = _processor(), str(os.cpu_count() or 1)
    words = re.findall(r"[a-z0-9]+", re.sub(r"\(\w+\)|@.*", "", cpu.lower()))
    return {
        "machine": plain_name(name or "-".join([*words, cores])),
        "os": platform.system(),
        "arch": platform.machine(),
        "cpu": cpu,
        "num_cpu": cores,
    }


def _processor() -> str:
    with contextlib.suppress(OSError):
        if model := re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.M):
            return model[1].strip()
    return platform.processor() or platform.machine()
