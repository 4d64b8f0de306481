"""Limiting the time that a check spends while a GPU kernel compiles or tunes for new shapes."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from dtypegate.authoring import Finding, Status, listing
from dtypegate_suites.oracle.formats import FloatFormat
from dtypegate_suites.oracle.layouts import Shape
from dtypegate_suites.quantizers.cases import Case

# A first call on a shape that takes longer than this has compiled or tuned something.
_SET_UP_SECONDS = 0.5
# The share of its time limit that one check may spend on such calls.
_SET_UP_SHARE = 1 / 12
# A kernel whose first calls take longer than this is autotuning.
_TUNING_SECONDS = 5.0

# How long each such kernel took. Later checks in this process find it tuned, so cannot measure it.
_tuning: dict[str, float] = {}


@dataclass
class TuningBudget:
    subject: str
    timeout: float
    on_cuda: bool
    #: The seconds that slow first calls on new shapes have taken.
    spent: float = 0.0
    #: The shapes that were not tried because the budget was used up.
    left_out: list[str] = field(default_factory=list)
    _called_on: set[tuple[Shape, FloatFormat]] = field(default_factory=set)

    def start(self) -> None:
        """Call after the quantizer's first calls, which show whether it autotunes, and are free."""
        if self.spent > _TUNING_SECONDS:
            _tuning[self.subject] = self.spent
        self.spent = 0.0

    @property
    def tunes_itself(self) -> bool:
        """Whether the kernel autotunes. Checks then try as few widths and dtypes as they can."""
        return self.subject in _tuning

    @property
    def is_out_of_time(self) -> bool:
        """Whether one more new shape would exceed the budget."""
        return self._with_tuning > _SET_UP_SHARE * self.timeout

    @property
    def _with_tuning(self) -> float:
        return self.spent + _tuning.get(self.subject, 0)

    def has_time_for(self, case: Case) -> bool:
        """Whether to try the case. If not, it is noted as left out."""
        # Kernels tune for a width far more often than for a number of rows.
        limit = _SET_UP_SHARE * self.timeout
        is_known = any(
            (shape[1], dtype) == (case.shape[1], case.dtype) for shape, dtype in self._called_on
        )
        has_time = self.spent <= 4 * limit if is_known else not self.is_out_of_time
        if not has_time:
            self.left_out.append("{}x{} {}".format(*case.shape, case.dtype.name))
        return has_time

    def shapes_left_out(self) -> Iterator[Finding]:
        if shapes := list(dict.fromkeys(self.left_out)):
            yield Finding(
                Status.WARN,
                f"it spent {self._with_tuning:.0f} s compiling or tuning for new shapes, so "
                f"these were not tried: {listing(shapes)}",
                cause="shapes-left-out",
                law="Every shape of a check is tried.",
                remedy="Raise --timeout: a check spends about a twelfth of it on new shapes.",
            )

    @contextlib.contextmanager
    def timing(self, case: Case) -> Iterator[None]:
        start = time.monotonic()
        yield
        # On a CPU, a slow call may just be slow work or a busy machine.
        is_new = self.on_cuda and (case.shape, case.dtype) not in self._called_on
        if is_new and (seconds := time.monotonic() - start) > _SET_UP_SECONDS:
            self.spent += seconds
        self._called_on.add((case.shape, case.dtype))
