"""Outputs for kernels that write into their arguments: full of junk, between guard bands."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import torch

#: Bytes on each side. A multiple of every alignment that a kernel may ask for.
_BAND = 4096
#: NaN in every float type but the FNUZ ones.
NAN_BYTE = 0xFF


class Allocation(NamedTuple):
    tensor: torch.Tensor
    #: The bytes of the tensor and of both bands.
    memory: torch.Tensor
    band: int

    def overrun(self, junk: int) -> str | None:
        """A message about a write outside the tensor, if there was one."""
        before, after = self.memory[: self.band].flip(0), self.memory[-self.band :]
        for band, where in ((after, "past the end"), (before, "before the start")):
            if len(written := (band != junk).nonzero()):
                dtype = str(self.tensor.dtype).removeprefix("torch.")
                return (
                    f"it writes up to {int(written[-1]) + 1} bytes {where} of its {dtype} output "
                    f"of shape {tuple(self.tensor.shape)}"
                )
        return None


@dataclass
class _Watch:
    junk: int = NAN_BYTE
    allocations: list[Allocation] = field(default_factory=list)


_watches: list[_Watch] = []


def guarded_empty(
    shape: Sequence[int],
    dtype: torch.dtype,
    device: torch.device | str = "cpu",
    *,
    strides: Sequence[int] | None = None,
) -> torch.Tensor:
    """As `torch.empty`, but `numerics.guards` sees what a kernel leaves unwritten or overruns."""
    import torch

    if strides is None:
        strides = torch.empty(tuple(shape), device="meta").stride()
    if torch.compiler.is_compiling():
        return torch.empty_strided(tuple(shape), tuple(strides), dtype=dtype, device=device)
    last = sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    length = (last + 1) * dtype.itemsize if all(shape) else 0
    # A kernel that rounds its rows up to a tile overruns by whole rows.
    band = _BAND * (1 + min(length // _BAND, 256))
    watch = _watches[-1] if _watches else _Watch()
    memory = torch.full((length + 2 * band,), watch.junk, dtype=torch.uint8, device=device)
    tensor = memory.new_empty(0, dtype=dtype)
    tensor.set_(memory.untyped_storage(), band // dtype.itemsize, tuple(shape), tuple(strides))
    watch.allocations.append(Allocation(tensor, memory, band))
    return tensor


@contextlib.contextmanager
def watching(junk: int) -> Iterator[list[Allocation]]:
    """Guard what `torch.empty` and similar functions return too, and list all allocations."""
    import torch

    makers = (torch.empty, torch.empty_like, torch.empty_strided)
    methods = (torch.Tensor.new_empty, torch.Tensor.new_empty_strided)

    class Guarding(torch.overrides.TorchFunctionMode):
        def __torch_function__(
            self, func: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            made = func(*args, **(kwargs or {}))
            if func not in makers + methods or type(made) is not torch.Tensor:
                return made
            if not made.numel() or made.is_meta or made.requires_grad or made.is_pinned():
                return made
            guarded = guarded_empty(made.shape, made.dtype, made.device, strides=made.stride())
            # Its caller may rely on a storage that holds just this tensor.
            start, length = guarded.storage_offset() * made.itemsize, len(made.untyped_storage())
            storage = guarded.untyped_storage()[start : start + length]
            return made.set_(storage, 0, made.shape, made.stride())

    _watches.append(watch := _Watch(junk))
    try:
        with Guarding():
            yield watch.allocations
    finally:
        _watches.pop()
