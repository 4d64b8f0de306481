"""The quantizers that keep no state, and what all quantizers share."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, ClassVar

import torch
from torch import Tensor, is_grad_enabled

from refquant import checkpoint, executor
from refquant._torch_internals import constant_under_compile
from refquant.arguments import given_amax, given_scale, require_tensor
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
def _stacked_text(recipe: str, columnwise: bool) -> str:
    """The recipe for a stack.

    It is unchanged if stacking affects no byte, so views keep working.
    """
    parsed = Recipe.from_text(recipe)
    same = parsed.can_join_matrices(1) and not columnwise
    return recipe if same else replace(parsed, stacked=True).text


@constant_under_compile
def _read_option(recipe: str, name: str) -> Any:
    return getattr(Recipe.from_text(recipe), name)


def _recipe_option(name: str) -> Any:
    return property(lambda self: _read_option(self._recipe, name))


class Quantizer:
    """The base of all quantizers. Call one on a float32, float16 or bfloat16 tensor."""

    _OPTIONS: ClassVar[tuple[str, ...]]  # The keywords that the subclass adds.

    # Dynamo hashes a quantizer that is built in a compiled function before `__init__` has run.
    _recipe, _backend, _columnwise = "", "auto", False

    def _configure(
        self, family: str, dtype: DTypeSupported, backend: str, columnwise: bool, **options: Any
    ) -> None:
        # Only strings are kept, because Dynamo guards those by value. From torch 2.13 on it may
        # reuse a graph for another member of an enum, and it turns an int that varies into a
        # symbol.
        self._dtype_name = DType.cast(dtype).name
        self._recipe = _recipe_text(family, self._dtype_name, backend, columnwise, **options)
        self._row_by_row = not columnwise and _read_option(self._recipe, "row_by_row")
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

    def __call__(self, x: Tensor, *, stacked: bool = False) -> QuantizedTensor:
        """Quantize.

        With `stacked`, each matrix in the last two dimensions is quantized separately.
        """
        return self._quantize(x, None, None, stacked)

    def _recipe_for(self, dimensions: int, stacked: bool) -> str:
        if type(stacked) is not bool:
            raise ValueError(f"stacked must be True or False; got {stacked!r}")
        if stacked and dimensions > 2:
            return _stacked_text(self._recipe, self._columnwise)
        return self._recipe

    def _scale_and_history(self, x: Tensor, scale: Any) -> tuple[Tensor | None, Tensor | None]:
        """The `given` and `history` arguments of a fused kernel, from the caller's `scale`."""
        if scale is not None:
            raise TypeError(f"only a Float8StaticQuantizer takes a scale, not {self!r}")
        return None, None

    def _quantize(
        self, x: Tensor, given: Tensor | None, history: Tensor | None, stacked: bool = False
    ) -> QuantizedTensor:
        recipe, backend, columnwise = self._recipe, self._backend, self._columnwise
        if stacked is not False:
            require_tensor(x)
            recipe = self._recipe_for(x.ndim, stacked)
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


class _StatelessQuantizer(Quantizer):
    """An immutable quantizer, equal to any other with the same configuration."""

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


class Float8StaticQuantizer(_StatelessQuantizer):
    """FP8 with one float32 scale, which each call gives. Values past its range saturate."""

    _OPTIONS = ()

    def __init__(
        self, dtype: DTypeSupported, *, backend: str = "auto", columnwise: bool = False
    ) -> None:
        self._configure("static", dtype, backend, columnwise)

    def __call__(  # type: ignore[override]
        self, x: Tensor, scale: Tensor | float, *, stacked: bool = False
    ) -> QuantizedTensor:
        """Quantize. `scale` is what the codes are multiplied by to dequantize them."""
        return self._quantize(x, given_scale(scale, x, stacked), None, stacked)

    def _scale_and_history(self, x: Tensor, scale: Any) -> tuple[Tensor, None]:
        return given_scale(scale, x, False), None


class Float8BlockQuantizer(_StatelessQuantizer):
    """FP8 with a float32 scale for each row, each group in a row, or each 128x128 block."""

    _OPTIONS = ("block", "pow2_scales", "amax_epsilon")
    block: tuple[int, int] | str = _recipe_option("block")
    scale_layout: str = _recipe_option("scale_layout")
    pow2_scales: bool = _recipe_option("pow2_scales")
    amax_epsilon: float = _recipe_option("amax_epsilon")

    def __init__(
        self,
        dtype: DTypeSupported,
        *,
        block: tuple[int, int] | str = (1, 128),
        pow2_scales: bool = False,
        amax_epsilon: float = 0.0,
        scale_layout: str = "linear",
        backend: str = "auto",
        columnwise: bool = False,
    ) -> None:
        options = {"block": block, "pow2_scales": pow2_scales, "amax_epsilon": amax_epsilon}
        self._configure("block", dtype, backend, columnwise, scale_layout=scale_layout, **options)

    def _keywords(self) -> dict[str, Any]:
        # The default is left out, so that releases without this keyword can read the pickle.
        layout = {} if self.scale_layout == "linear" else {"scale_layout": self.scale_layout}
        return layout | super()._keywords()


class IntQuantizer(_StatelessQuantizer):
    """INT8 or INT4 with a float32 scale for each row or group, and a zero point if asymmetric."""

    _OPTIONS = ("block", "symmetric")
    block: tuple[int, int] | str = _recipe_option("block")

    def __init__(
        self,
        dtype: DTypeSupported,
        *,
        block: tuple[int, int] | str = "row",
        symmetric: bool = True,
        backend: str = "auto",
        columnwise: bool = False,
    ) -> None:
        if type(symmetric) is not bool:
            raise ValueError(f"symmetric must be one of False, True; got {symmetric!r}")
        family = "int" if symmetric else "int-asymmetric"
        self._configure(family, dtype, backend, columnwise, block=block)

    @property
    def symmetric(self) -> bool:
        return "zero_points" not in _read_option(self._recipe, "outputs")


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

    def __call__(
        self, x: Tensor, amax: Tensor | float | None = None, *, stacked: bool = False
    ) -> QuantizedTensor:
        """Quantize. Giving the tensor's `amax`, or an estimate of it, saves one pass over `x`."""
        given = None if amax is None else given_amax(amax, x, stacked)
        return self._quantize(x, given, None, stacked)

    def explain(self, x: Tensor, amax: Tensor | float | None = None) -> executor.Explanation:
        return self._explain(x, given=amax is not None)
