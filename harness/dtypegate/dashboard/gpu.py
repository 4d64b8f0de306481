"""Reading the output of refquant's GPU benchmark."""

from __future__ import annotations

import datetime
import math
from dataclasses import dataclass, field
from pathlib import Path

from dtypegate.dashboard.series import Json, damaged, read_json
from dtypegate.model.wording import describe

#: refquant's backends. Every other implementation is a peer.
BACKENDS = ("cuda", "triton")

_SCHEMA = 1


@dataclass
class Case:
    """One recipe on one shape. Times are in seconds."""

    name: str
    shape: str
    #: What moving its bytes takes. The host's time has no floor.
    floor: float | None = None
    #: By implementation.
    times: dict[str, float] = field(default_factory=dict)

    def share_of_floor(self, backend: str) -> float | None:
        return self.floor / self.times[backend] if self.floor and backend in self.times else None

    def speedup_over(self, peer: str) -> float | None:
        """How many times as fast as a peer refquant's faster backend is."""
        own = [self.times[each] for each in BACKENDS if each in self.times]
        return self.times[peer] / min(own) if own and peer in self.times else None


@dataclass(frozen=True)
class GpuRun:
    #: The GPU's.
    name: str
    commit: str | None
    date: datetime.date
    versions: dict[str, str]
    device_time: list[Case]
    host_time: list[Case]
    commit_url: str = ""


def read_gpu_run(path: Path, commit_url: str = "") -> GpuRun:
    figures = read_json(path, "schema", _SCHEMA)
    try:
        versions = {key: str(value) for key, value in figures["environment"].items() if value}
        return GpuRun(
            name=versions.pop("device"),
            commit=str(figures["commit"]) if figures["commit"] else None,
            date=datetime.datetime.fromisoformat(figures["date"]).date(),
            versions=versions,
            device_time=_cases(figures["device_time"]),
            host_time=_cases(figures["host_time"]),
            commit_url=commit_url,
        )
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise damaged(path, f"it is not a GPU benchmark's output ({describe(error)})") from None


def _cases(rows: list[Json]) -> list[Case]:
    cases: dict[tuple[str, str], Case] = {}
    for row in rows:
        key = str(row["case"]), "x".join(str(int(size)) for size in row["shape"])
        case = cases.setdefault(key, Case(*key))
        case.times[str(row["implementation"])] = _seconds(row["median_us"])
        if row.get("floor_us"):  # that of a single row can round to zero
            case.floor = _seconds(row["floor_us"])
    return list(cases.values())


def _seconds(microseconds: float) -> float:
    if not 0 < microseconds < math.inf:
        raise ValueError(f"{microseconds} is not a time")
    return microseconds * 1e-6
