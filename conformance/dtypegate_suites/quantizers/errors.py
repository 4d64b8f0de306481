"""The ways in which a call to a quantizer can fail to give a usable result."""

from __future__ import annotations

from dtypegate.authoring import CUDA_FAULT, Context, Finding, Status, describe
from dtypegate_suites.quantizers.lazy import torch


class Raised(Exception):
    """The subject raised for an input."""

    def __init__(self, error: BaseException | None = None) -> None:
        super().__init__("it crashed" if error is None else describe(error))
        self.error = self if error is None else error

    @property
    def is_out_of_memory(self) -> bool:
        return type(self.error).__name__ in ("MemoryError", "OutOfMemoryError")


class Crashed(Raised):
    """The subject crashed an earlier worker on this input."""


class Malformed(Exception):
    """The result is neither codes and scales nor values."""


class OffGrid(Malformed):
    """The result is values, but on the grid of no known format."""


class SizeMismatch(Exception):
    """The result's sizes do not fit the format that was detected on other input."""


class StopCheck(BaseException):
    """Ends the check with this finding. `except Exception` does not catch it."""

    def __init__(self, finding: Finding) -> None:
        self.finding = finding


def require_device(context: Context, error: BaseException, doing: str, repro: str) -> None:
    """End the check if the GPU has faulted, since every later CUDA call would raise."""
    try:
        if context.device == "cuda":
            torch.cuda.synchronize()
    except RuntimeError:
        finding = Finding(
            Status.FAIL,
            f"{doing} faults on the GPU, which ends the CUDA context: {describe(error)}",
            cause=CUDA_FAULT,
            repro=repro,
            law="No input makes a kernel fault.",
            remedy="Check sizes and alignment before the launch, and raise or fall back.",
        )
        raise StopCheck(finding) from None
