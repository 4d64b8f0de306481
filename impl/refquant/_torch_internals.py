"""Every private torch name that refquant's core relies on."""

from __future__ import annotations

import functools
import importlib
import traceback
from collections.abc import Callable
from operator import attrgetter
from typing import Any, TypeAlias, TypeVar

import torch

F = TypeVar("F", bound=Callable[..., Any])

Operator: TypeAlias = "torch._ops.OpOverload[..., Any]"


def _find(module: str, path: str) -> Any:
    try:
        return attrgetter(path)(importlib.import_module(module))
    except (ImportError, AttributeError) as error:
        raise ImportError(
            f"refquant needs {module}.{path}, which torch {torch.__version__} lacks; "
            "install a version of torch that docs/refquant.md lists as tested"
        ) from error


make_subclass = _find("torch", "Tensor._make_subclass")
make_wrapper_subclass = _find("torch", "Tensor._make_wrapper_subclass")
no_torch_function = _find("torch", "_C._disabled_torch_function_impl")
active_dispatch_modes: Callable[[], int] = _find("torch", "_C._len_torch_dispatch_stack")
correct_aliasing = _find("torch.utils._python_dispatch", "return_and_correct_aliasing")
scaled_mm, int_mm = _find("torch", "_scaled_mm"), _find("torch", "_int_mm")
infer_size = _find("torch._prims_common", "infer_size")
tree_map_only = _find("torch.utils._pytree", "tree_map_only")


def written_arguments(operator: Operator, args: Any, kwargs: dict[str, Any]) -> list[Any]:
    """The arguments that an operator writes to."""
    schema = operator._schema
    given = dict(zip((each.name for each in schema.arguments), args, strict=False)) | kwargs
    # Batch norm updates its statistics without declaring it.
    updates = given.get("training", "_stats" in schema.name)
    return [
        given.get(each.name)
        for each in schema.arguments
        if (each.alias_info is not None and each.alias_info.is_write)
        or (each.name in ("running_mean", "running_var") and updates)
    ]


def version_of(tensor: torch.Tensor) -> int:
    """Autograd's count of the writes to a tensor and its views. Inference tensors have none."""
    return 0 if tensor.is_inference() else tensor._version


def is_coalescing() -> bool:
    """Whether collectives are being gathered into a batch, and so start only at its end."""
    return bool(_find("torch.distributed.distributed_c10d", "_world").pg_coalesce_state)


def wait_tensor(tensor: torch.Tensor) -> None:
    """Wait for the functional collective that writes to this tensor."""
    torch.ops._c10d_functional.wait_tensor(tensor)


def is_called_by_fully_shard() -> bool:
    """Whether FSDP is cutting a parameter into shards. It has no hook for that."""
    frames = (frame for frame, _ in traceback.walk_stack(None))
    return any(frame.f_code.co_name == "_init_sharded_param" for frame in frames)


def never_compiled(function: F) -> F:
    """`torch.compiler.disable` for code that only torch calls, without importing Dynamo."""
    frames = _find("torch", "_C._dynamo.eval_frame")
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
    return function


def constant_under_compile(function: F) -> F:
    """`torch.compiler.assume_constant_result`, without the second it takes to import Dynamo."""
    vars(function)["_dynamo_marked_constant"] = True
    return function


def raw_stream_getter() -> Callable[[int], int]:
    """A function from a device's index to its current stream's handle, making no Stream object."""
    fast = getattr(torch._C, "_cuda_getCurrentRawStream", None)
    return fast or (lambda index: torch.cuda.current_stream(index).cuda_stream)


def allocator(
    shape: tuple[int, ...], dtype: torch.dtype, strides: tuple[int, ...], device: torch.device
) -> Callable[[], torch.Tensor]:
    """`torch.empty_strided`. On a GPU it skips the dispatcher, as Inductor does."""
    public = functools.partial(torch.empty_strided, shape, strides, dtype=dtype, device=device)
    if device.type != "cuda":
        return public
    try:
        fast = _find("torch", "_C._dynamo.guards._empty_strided_cuda")
        current_device = _find("torch", "_C._cuda_getDevice")
    except ImportError:
        return public
    index = device.index
    if torch.cuda.device_count() == 1:
        return functools.partial(fast, shape, strides, dtype)
    return lambda: fast(shape, strides, dtype) if current_device() == index else public()
