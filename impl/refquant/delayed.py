"""FP8 with delayed scaling: the one quantizer that has state."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch import distributed as dist

from refquant.arguments import require_tensor
from refquant.checkpoint import FORMAT_VERSION, require_known_version
from refquant.dtype import DTypeSupported
from refquant.formats import FORMATS
from refquant.quantizers import Quantizer
from refquant.recipe import require_choice
from refquant.tensor import QuantizedTensor

_MAX_MARGIN = 100


class Float8DelayedScalingQuantizer(Quantizer, torch.nn.Module):
    """FP8 with one float32 scale, chosen from the amaxes of earlier steps.

    A call uses `scale` and folds the tensor's amax into `amax_history[0]`; `update()` ends the
    step. Both are float32 buffers that follow the input's device. With `reduce_amax`, `update()`
    first takes the largest amax over `process_group`, by default over all ranks.
    """

    _OPTIONS = ("history_len", "margin", "amax_algo", "reduce_amax")
    _version = FORMAT_VERSION

    scale: Tensor
    amax_history: Tensor

    def __init__(
        self,
        dtype: DTypeSupported,
        *,
        history_len: int = 1024,
        margin: int = 0,
        amax_algo: str = "max",
        reduce_amax: bool = False,
        process_group: dist.ProcessGroup | None = None,
        backend: str = "auto",
        columnwise: bool = False,
    ) -> None:
        torch.nn.Module.__init__(self)
        self._configure("delayed", dtype, backend, columnwise)
        if type(history_len) is not int or history_len < 1:
            raise ValueError(f"history_len must be an int, 1 or more; got {history_len!r}")
        if type(margin) is not int or not 0 <= margin <= _MAX_MARGIN:
            raise ValueError(f"margin must be an int from 0 to {_MAX_MARGIN}; got {margin!r}")
        require_choice("amax_algo", amax_algo, ("max", "most_recent"))
        require_choice("reduce_amax", reduce_amax, (False, True))
        self._margin, self._amax_algo = margin, amax_algo
        self._limit = FORMATS[self.dtype].max * 2.0**-margin
        self.reduce_amax = reduce_amax or process_group is not None
        self.process_group = process_group
        self.register_buffer("scale", torch.ones(1, dtype=torch.float32))
        self.register_buffer("amax_history", torch.zeros(history_len, dtype=torch.float32))

    @property
    def history_len(self) -> int:
        return len(self.amax_history)

    @property
    def margin(self) -> int:
        return self._margin

    @property
    def amax_algo(self) -> str:
        return self._amax_algo

    # So that hooks run; torch.compile skips them behind a wrapper.
    __call__ = torch.nn.Module.__call__

    def forward(self, x: Tensor, *, stacked: bool = False) -> QuantizedTensor:
        require_tensor(x)
        scale, history = self._scale_and_history(x, None)
        return self._quantize(x, scale, history, stacked)

    def _scale_and_history(self, x: Tensor, scale: Any) -> tuple[Tensor | None, Tensor | None]:
        if scale is not None:
            return super()._scale_and_history(x, scale)
        # Module.__getattr__ would cost a tenth of the whole call.
        buffers: dict[str, Any] = self._buffers
        scale, history, device = buffers["scale"], buffers["amax_history"], x.device
        if not (
            scale.device == history.device == device
            and scale.dtype == history.dtype == torch.float32
        ):
            scale, history = _moved(scale, device), _moved(history, device)
            if not x.is_meta:  # Moving the state to the meta device would lose its values.
                self.scale, self.amax_history = scale, history
        return scale, history

    def update(self) -> None:
        """End a step: rotate the history and choose the next scale, without waiting for the GPU."""
        if self.reduce_amax:
            if not (dist.is_available() and dist.is_initialized()):
                raise RuntimeError(
                    "reduce_amax=True needs torch.distributed.init_process_group(); "
                    "set the quantizer's reduce_amax to False to run alone"
                )
            dist.all_reduce(self.amax_history[:1], dist.ReduceOp.MAX, self.process_group)
        history, scale = torch.ops.refquant.delayed_step.default(
            self.amax_history, self.scale, self._limit, self._amax_algo == "most_recent"
        )
        self.amax_history.copy_(history)
        self.scale.copy_(scale)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        def keep_float32(state: Tensor) -> Tensor:  # Through `model.bfloat16()` and the like.
            converted = fn(state)
            return converted if converted.dtype == state.dtype else state.to(converted.device)

        return super()._apply(keep_float32, recurse)  # type: ignore[no-untyped-call]

    def _load_from_state_dict(  # type: ignore[override]
        self, state: Any, prefix: str, metadata: dict[str, Any], *args: Any, **kwargs: Any
    ) -> None:
        require_known_version(metadata.get("version", FORMAT_VERSION))
        super()._load_from_state_dict(state, prefix, metadata, *args, **kwargs)

    def __getstate__(self) -> dict[str, Any]:
        # A process group means nothing to another process, so it is left out.
        return Quantizer.__getstate__(self) | {"buffers": dict(self._buffers)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Quantizer.__setstate__(self, state)
        self.load_state_dict(state["buffers"], assign=True)

    def __deepcopy__(self, memo: dict[int, Any]) -> Float8DelayedScalingQuantizer:
        twin = type(self).__new__(type(self))
        memo[id(self)], memo[id(self.process_group)] = twin, self.process_group
        vars(twin).update(copy.deepcopy(vars(self), memo))
        return twin


def _moved(state: Tensor, device: torch.device) -> Tensor:
    if torch.compiler.is_dynamo_compiling():
        return state.to(device, torch.float32)
    with torch.inference_mode(False):  # Training may go on to update it.
        return state.to(device, torch.float32)
