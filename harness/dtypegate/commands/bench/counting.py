"""Instruction counts under callgrind, which other work on the machine cannot disturb."""

from __future__ import annotations

import dataclasses
import re
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from dtypegate.commands.bench import statistics
from dtypegate.commands.bench.method import Block, Method, prepare, read, record
from dtypegate.commands.bench.processes import Bench, Group
from dtypegate.model.errors import UsageError
from dtypegate.worker.timing import meters

# Time limits are multiplied by this under callgrind. The dry run has already caught real hangs.
_SLOWDOWN = 50
# What the allocator spends depends on the state of the heap, far more than on the statement.
_ALLOCATOR = re.compile(
    r"(__libc_|__GI___libc_|_int_|_mid_|sys|__)?"
    r"(malloc|calloc|realloc|c?free|memalign|posix_memalign|aligned_alloc)(_\w+)?"
    r"|unlink_chunk|tcache_\w+|alloc_perturb|systrim|heap_trim"
)
_SYMBOL_SUFFIX = re.compile(r"[.'@]")


class Counting(Method):
    most_pairs = 8
    import_allowance = 1e6
    advice = "The count moves with the hash seed or the heap; try --method time."

    def __init__(self) -> None:
        valgrind, vgdb = shutil.which("valgrind"), shutil.which("vgdb")
        if not (valgrind and vgdb):
            raise UsageError(
                "--method instructions needs valgrind and its vgdb, which are not on PATH. "
                "Install them (`apt-get install valgrind`), or use --method time."
            )
        self._valgrind, self._vgdb = valgrind, vgdb

    def _sample(self, bench: Bench, stages: list[list[list[Block]]], number: int) -> None:
        with (
            tempfile.TemporaryDirectory(dir=bench.scratch) as name,
            Group(self._under_callgrind(bench, name), hash_seed=number + 1) as group,
        ):
            for place, stage in enumerate(filter(None, stages)):
                if place:
                    self._instrument(group, name, on=False)
                prepare(group, [block for blocks in stage for block in blocks])
                self._instrument(group, name, on=True)
                for blocks in stage:
                    record(blocks, [_count(group, blocks, Path(name))])

    def _under_callgrind(self, bench: Bench, folder: str) -> Bench:
        launcher = (
            self._valgrind,
            "--tool=callgrind",
            "--quiet",
            "--instr-atstart=no",
            "--compress-strings=no",
            f"--dump-before={meters.MARKER}",
            f"--callgrind-out-file={folder.replace('%', '%%')}/counts.%p",
            f"--vgdb-prefix={folder}/pipe",
        )
        # Send Python's own allocations through malloc, so that they are left out of the count too.
        allocator = {"PYTHONMALLOC": "malloc"}
        interpreters = [
            dataclasses.replace(each, launcher=launcher, variables={**each.variables, **allocator})
            for each in bench.interpreters
        ]
        return dataclasses.replace(
            bench, interpreters=interpreters, timeout=_SLOWDOWN * bench.timeout
        )

    def _instrument(self, group: Group, folder: str, *, on: bool) -> None:
        # Without --max-invoke-ms=0 it would use ptrace, which containers often forbid.
        vgdb = [self._vgdb, f"--vgdb-prefix={folder}/pipe", "--max-invoke-ms=0"]
        group.at_once(lambda side: group.tell(side, meters.instrument, {"on": on, "vgdb": vgdb}))

    def bounds(self, ratios: Sequence[float], operations: int) -> statistics.Bounds:
        return statistics.counting_bounds(ratios, operations)

    def show(self, cost: float) -> str:
        return f"{cost:,.0f} instr"


def _count(group: Group, blocks: Sequence[Block], folder: Path) -> list[float]:
    def count(block: Block) -> float:
        share, pid = read(group, block, "instructions")
        return share * _take_dumps(folder, pid)

    by_side = group.at_once(lambda side: [count(each) for each in blocks if each.side == side])
    return [cost for costs in by_side for cost in costs]


def _take_dumps(folder: Path, pid: int) -> int:
    """The instructions counted between a process's markers. The first dump precedes them."""
    dumps = sorted(folder.glob(f"counts.{pid}.*"), key=lambda dump: int(dump.suffix[1:]))
    total = sum(instructions(dump.read_text(errors="replace").split("\n")) for dump in dumps[1:])
    for dump in dumps:
        dump.unlink()
    if not total:
        raise UsageError(
            "callgrind counted nothing, as happens where python is a wrapper script or is linked "
            "statically. Name the real interpreter, or use --method time."
        )
    return total


def instructions(lines: Iterable[str]) -> int:
    """Add up each function's own cost in a callgrind file, leaving out the allocator."""
    total, is_counted, is_callee = 0, True, False
    for line in lines:
        if line.startswith("fn="):
            is_counted = not _ALLOCATOR.fullmatch(_SYMBOL_SUFFIX.split(line[3:])[0])
        elif line.startswith("calls="):
            is_callee = True  # the next cost is the callee's, which is listed under its own name
        elif line and line[0] in "0123456789+-*":
            _position, *costs = line.split()
            total += int(costs[0]) if costs and is_counted and not is_callee else 0
            is_callee = False
    return total
