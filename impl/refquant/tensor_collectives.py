"""Collectives on quantized tensors. They do not declare their outputs, and write asynchronously."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch import distributed as dist

from refquant._torch_internals import (
    Operator,
    is_coalescing,
    tree_map_only,
    wait_tensor,
    written_arguments,
)

# torch holds only the C++ half of a Work, so the Python half stays here until it is waited for.
_receiving: set[object] = set()


def is_collective(func: Operator) -> bool:
    return func.namespace in ("c10d", "_c10d_functional")


def outputs(func: Operator, args: Any, kwargs: dict[str, Any]) -> list[Any]:
    """The arguments that a collective writes to."""
    if func.namespace == "c10d":
        return [args[0]] if func.overloadpacket.__name__.endswith("_") else []
    return written_arguments(func, args, kwargs)


def run(func: Operator, args: Any, kwargs: dict[str, Any], then: Callable[[], None]) -> Any:
    """Run a collective on plain tensors, and call `then` once its outputs have arrived."""
    if is_coalescing():
        raise NotImplementedError(
            f"{func} cannot write to a QuantizedTensor in a batch of collectives; receive into a "
            "plain tensor, and pass that to quantize_()"
        )
    result = func(*args, **kwargs)
    if func.namespace != "c10d":
        tree_map_only(Tensor, wait_tensor, outputs(func, args, kwargs))
    elif (boxed := result[-1] if isinstance(result, tuple) else result) is not None:
        work = dist.Work.unbox(boxed)
        if func.overloadpacket.__name__.startswith("recv"):
            # Waiting now would deadlock two ranks that each post a receive before they send.
            return _when_waited_for(work, then)
        if work is not None:
            work.wait()
    then()
    return result


def _when_waited_for(work: Any, then: Callable[[], None]) -> Any:
    class Receive(dist.Work):
        def wait(self, *args: Any, **kwargs: Any) -> bool:
            if self in _receiving:
                _receiving.remove(self)
                work.wait(*args, **kwargs)
                with torch.no_grad():
                    then()
            return True

        def is_completed(self) -> bool:
            return self not in _receiving or (work.is_completed() and self.wait())

        def _source_rank(self) -> Any:
            return work._source_rank()

    _receiving.add(receive := Receive())
    return receive.boxed()
