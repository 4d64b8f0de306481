"""The quantizers that keep no state, and what all quantizers share."""

from __future__ import annotations

from numbers import Real
from typing import Any, ClassVar

import torch
from torch import Tensor, is_grad_enabled

from refquant import checkpoint, executor
from refquant._torch_internals import constant_under_compile
from refquant.backends import BACKENDS
from refquant.dtype import DType, DTypeSupported
from refquant.kernel import MAX_ALIGNMENT
from refquant.ops import is_eager
from refquant.recipe import Recipe, require_choice
from refquant.tensor import QuantizedTensor, quantize_tensor, wrap


@constant_under_compile
def _recipe_text(family: str, element: str, backend: str, columnwise: bool, **options: Any) -> str:
    require_choice("backend", backend, ("auto", *BACKENDS))
    require_choice("columnwise", columnwise, (False, True))
    return Recipe(family, DType[element], **options).text


@constant_under_compile
def _read_option(recipe: str, name: str) -> Any:
    return getattr(Recipe.from_text(recipe), name)


def _recipe_option(name: str) -> Any:
    return property(lambda self: _read_option(self._recipe, name))


class Quantizer:
    """The base of all quantizers. Call one on a float32, float16 or bfloat16 tensor."""

    _OPTIONS: ClassVar[tuple[str, ...]]  # The keywords of the subclass's own.

    # Dynamo hashes a quantizer that is built in a compiled function before `__init__` has run.
    _recipe, _backend, _columnwise = "", "auto", False

    def _configure(
        self, family: str, dtype: DTypeSupported, backend: str, columnwise: bool, **options: Any
    ) -> None:
        # Only strings are kept. Dynamo guards those by value, while from torch 2.13 on it can reuse
        # a graph for another member of an enum, and it makes a symbol of an int that varies.
        self._dtype_name = DType.cast(dtype).name
        self._recipe = _recipe_text(family, self._dtype_name, backend, columnwise, **options)
        self._backend = backend
        self._columnwise = columnwise

    @property
    def dtype(self) -> DType:
        return DType[self._dtype_name]

    @property
    def backend(self) -> str:
        return self._backend

    @property
    def columnwise(self) -> bool:
        return self._columnwise

    def __call__(self, x: Tensor) -> QuantizedTensor:
        return self._quantize(x, None, None)

    def _quantize(self, x: Tensor, given: Tensor | None, history: Tensor | None) -> QuantizedTensor:
        recipe, backend, columnwise = self._recipe, self._backend, self._columnwise
        if is_eager(x) and not (x.requires_grad and is_grad_enabled()):
            # The hot path. Each attribute of a tensor costs 1% of the call, so each is read once.
            shape, strides, dtype, device = x.shape, x.stride(), x.dtype, x.device
            has_given, offset = given is not None, x.data_ptr() % MAX_ALIGNMENT
            launch = executor.quantize_launch(
                backend, recipe, columnwise, has_given, shape, strides, dtype, device, offset
            )
            return wrap(launch(x, given, history), shape, dtype, device, recipe, backend)
        require_tensor(x)
        traced = torch.compiler.is_dynamo_compiling()
        run: Any = torch.ops.refquant.quantize_tensor.default if traced else quantize_tensor
        results = run(x, given, recipe, backend, columnwise)
        if history is not None:
            history[:1] = history[:1].fmax(results[1])
        tensor: QuantizedTensor = results[0]
        return tensor

    def explain(self, x: Tensor) -> executor.Explanation:
        """Which kernel would quantize `x`, and why each other one would not."""
        return self._explain(x, given=False)

    def _explain(self, x: Tensor, given: bool) -> executor.Explanation:
        require_tensor(x)
        address = x.data_ptr() if is_eager(x) else x.storage_offset() * x.element_size()
        layout = x.shape, x.stride(), x.dtype, x.device, int(address) % MAX_ALIGNMENT
        request = executor.quantize_request(self._recipe, self._columnwise, given, *layout)
        return executor.select(request, self._backend)[1]

    def _keywords(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in (*self._OPTIONS, "backend", "columnwise")}

    def __repr__(self) -> str:
        keywords = "".join(f", {name}={value!r}" for name, value in self._keywords().items())
        return f"{type(self).__name__}(DType.{self.dtype.name}{keywords})"

    def __getstate__(self) -> dict[str, Any]:
        version = checkpoint.FORMAT_VERSION
        return {"version": version, "dtype": self.dtype.value, "keywords": self._keywords()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        checkpoint.require_known_version(state.get("version"))
        self.__init__(state["dtype"], **state["keywords"])  # type: ignore[misc]


def require_tensor(x: object) -> None:
    if not isinstance(x, Tensor):
        raise TypeError(f"a quantizer takes a torch.Tensor, not {type(x).__name__}")


class _StatelessQuantizer(Quantizer):
    """A value: it cannot change, and it equals any other with its configuration."""

    def _key(self) -> tuple[str, str, bool]:
        return self._recipe, self._backend, self._columnwise

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _StatelessQuantizer):
            return NotImplemented
        return self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())


class Float8CurrentScalingQuantizer(_StatelessQuantizer):
    """FP8 with one float32 scale, from the tensor's own amax."""

    _OPTIONS = ("pow2_scales", "amax_epsilon")
    pow2_scales: bool = _recipe_option("pow2_scales")
    amax_epsilon: float = _recipe_option("amax_epsilon")

    def __init__(
        self,
        dtype: DTypeSupported,
        *,
        pow2_scales: bool = False,
        amax_epsilon: float = 0.0,
        backend: str = "auto",
        columnwise: bool = False,
    ) -> None:
        options = {"pow2_scales": pow2_scales, "amax_epsilon": amax_epsilon}
        self._configure("current", dtype, backend, columnwise, **options)


class Float8BlockQuantizer(_StatelessQuantizer):
    """FP8 with a float32 scale for each 1x128 or 128x128 block."""

    _OPTIONS = ("block", "pow2_scales", "amax_epsilon")
    block: tuple[int, int] = _recipe_option("block")
    pow2_scales: bool = _recipe_option("pow2_scales")
    amax_epsilon: float = _recipe_option("amax_epsilon")

    def __init__(
        self,
        dtype: DTypeSupported,
        *,
        block: tuple[int, int] = (1, 128),
        pow2_scales: bool = False,
        amax_epsilon: float = 0.0,
        backend: str = "auto",
        columnwise: bool = False,
    ) -> None:
        options = {"block": block, "pow2_scales": pow2_scales, "amax_epsilon": amax_epsilon}
        self._configure("block", dtype, backend, columnwise, **options)


class MXQuantizer(_StatelessQuantizer):
    """MXFP8, MXFP6 or MXFP4: 32 elements share a power of two, stored as an E8M0 byte."""

    _OPTIONS = ("scale_rule", "scale_layout")
    scale_rule: str = _recipe_option("scale_rule")
    scale_layout: str = _recipe_option("scale_layout")

    def __init__(
        self,
        dtype: DTypeSupported,
        *,
        scale_rule: str = "rceil",
        scale_layout: str = "linear",
        backend: str = "auto",
        columnwise: bool = False,
    ) -> None:
        options = {"block": (1, 32), "scale_rule": scale_rule, "scale_layout": scale_layout}
        self._configure("mx", dtype, backend, columnwise, **options)


class NVFP4Quantizer(_StatelessQuantizer):
    """E2M1 with an E4M3 scale for each 1x16 or 16x16 block, under one float32 amax."""

    _OPTIONS = ("block", "scale_layout")
    block: tuple[int, int] = _recipe_option("block")
    scale_layout: str = _recipe_option("scale_layout")

    def __init__(
        self,
        dtype: DTypeSupported = DType.kFloat4E2M1,
        *,
        block: tuple[int, int] = (1, 16),
        scale_layout: str = "linear",
        backend: str = "auto",
        columnwise: bool = False,
    ) -> None:
        self._configure("nvfp4", dtype, backend, columnwise, block=block, scale_layout=scale_layout)

    def __call__(self, x: Tensor, amax: Tensor | float | None = None) -> QuantizedTensor:
        """Quantize. Giving the tensor's `amax`, or an estimate of it, saves one pass over `x`."""
        return self._quantize(x, None if amax is None else _given_amax(amax, x), None)

    def explain(self, x: Tensor, amax: Tensor | float | None = None) -> executor.Explanation:
        return self._explain(x, given=amax is not None)


def _given_amax(amax: Tensor | float, x: Tensor) -> Tensor:
    require_tensor(x)
    if not isinstance(amax, Tensor):
        if not isinstance(amax, (float, Real)) or not amax >= 0:
            raise ValueError(f"amax must be a tensor or a number, 0 or more; got {amax!r}")
        return x.new_full((1,), amax, dtype=torch.float32)
    if type(amax) is not Tensor and isinstance(amax, QuantizedTensor):  # The first test is quick.
        amax = amax.dequantize(torch.float32)  # Kernels read the amax by its address.
    if amax.shape != (1,):
        if amax.numel() != 1:
            raise ValueError(f"amax must have one element; got shape {tuple(amax.shape)}")
        amax = amax.view(1)
    if amax.requires_grad or amax.dtype is not torch.float32 or amax.device != x.device:
        amax = amax.detach().to(x.device, torch.float32)
    return amax
