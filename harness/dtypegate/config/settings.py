"""The settings of a run. A field's name is its config key and, in most cases, its option."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from dtypegate.config.waivers import Waiver, WaiverIndex
from dtypegate.model.spec import Device, SubjectSpec

Format = Literal["text", "json", "junit", "github", "markdown", "html"]

# Each worker imports torch for itself, so more than this costs memory and gains little.
_MOST_DEFAULT_JOBS = 8


def _default_jobs() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    # pytest-xdist's workers each start a run of their own.
    runs = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT") or 1)
    return max(1, min((cores or 1) // runs, _MOST_DEFAULT_JOBS))


@dataclass(frozen=True, kw_only=True)
class Settings:
    subjects: tuple[SubjectSpec, ...] = field(default=(), metadata={"key": "subject"})
    waivers: tuple[Waiver, ...] = field(default=(), metadata={"key": "waiver"})
    #: Empty means the default suites.
    suites: tuple[str, ...] = ()
    #: The suites that the user named for these subjects: it is an error if one cannot run.
    required_suites: tuple[str, ...] = field(default=(), metadata={"key": None})
    #: Whether options chose the subjects or the suites, so that only part of the config may run.
    narrows_subjects: bool = field(default=False, metadata={"key": None})
    narrows_suites: bool = field(default=False, metadata={"key": None})
    path: tuple[str, ...] = ()
    python: str | None = None
    #: Packages added to every source.
    extras: tuple[str, ...] = field(default=(), metadata={"key": "with"})
    timeout: float = 120.0
    device: Device = "cpu"
    jobs: int = field(default_factory=_default_jobs)
    strict: bool = False
    format: Format = "text"
    output: str | None = None

    #: The user's own statements for `bench`, and the lines that run once before each.
    stmt: tuple[str, ...] = ()
    setup: tuple[str, ...] = ()
    #: How many percent slower an operation may become, unless `thresholds` names it.
    threshold: float = 5.0
    thresholds: Mapping[str, float] = field(default_factory=dict)
    method: Literal["time", "instructions"] = "time"

    @functools.cached_property
    def waiver_index(self) -> WaiverIndex:
        return WaiverIndex(self.waivers)
