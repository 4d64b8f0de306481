"""A kernel made of the entry points below, whoever compiles them.

amax(x, amax, rows, cols, row_stride, col_stride, tiles)
    `amax` must start at zero unless a single thread block runs.
quantize(x, codes, scales, codes_t, scales_t, given, amax, rows, cols, row_stride, col_stride)
    Reads `given`: the caller's scale, or the tensor's amax. The "given" rule raises `amax` to that
    of x; a caller's amax is copied there.
rowwise(x, weight, residual, codes, scales, zero_points, given, amax, rows, cols, row_stride,
        col_stride, eps_bits)
    The same without the transpose, for producers, integers and a scale for each row. `cols` counts
    the codes, and `eps_bits` are those of a float32.
dequantize(codes, scales, third, out, rows, cols)
    `third` is the tensor's amax, or the zero points.
"""

from __future__ import annotations

import abc
from collections.abc import Callable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from refquant import _torch_internals, cache, native
from refquant.backends.gpu.variant import (
    NARROWEST_TILE,
    Entry,
    Plan,
    RowTuning,
    Tuning,
    Variant,
    access,
    plan,
)
from refquant.formats import E2M1, E4M3, E8M0, FLOAT32, FP8, INT8
from refquant.granularity import PER_TENSOR, ROW_WISE, Granularity
from refquant.kernel import (
    BuildError,
    DequantizeLaunch,
    FusedLaunch,
    Kernel,
    Outputs,
    QuantizeLaunch,
    Request,
    Support,
)
from refquant.recipe import Part, Recipe

Launch = Callable[..., None]  # Takes a tensor or None for each operand.

FIRST_WITH_FP8 = 89
# From this architecture on, a kernel may start before the previous one ends. It must then wait
# before it touches memory.
FIRST_TO_OVERLAP = 90
# Up to this many tiles, one thread block takes the amax, which saves the launch that zeroes it.
SINGLE_BLOCK_TILES = 8
AMAX_BLOCKS_PER_SM = 4  # They loop over the tiles, so all must fit at once.

SUPPORTS = {
    "given": Support(FP8, [FLOAT32], [PER_TENSOR]),
    "fixed": Support(FP8, [FLOAT32], [PER_TENSOR]),
    "amax": Support(
        [*FP8, INT8],
        [FLOAT32],
        [PER_TENSOR, *ROW_WISE.values(), Granularity(128, 128)],
        ["linear", "column"],
    ),
    "range": Support(
        [INT8], [FLOAT32], ROW_WISE.values(), outputs=[("codes", "scales", "zero_points")]
    ),
    "exponent": Support([*FP8, E2M1], [E8M0], [Granularity(1, 32)], ["linear", "swizzled"]),
    "two_level": Support(
        [E2M1],
        [E4M3],
        [Granularity(1, 16), Granularity(16, 16, repeated=True)],
        ["linear", "swizzled"],
        outputs=[("codes", "scales", "amax")],
    ),
}


class Binary(NamedTuple):
    cubin: bytes
    shared_bytes: int


def architecture(device: torch.device) -> int:
    """90 for sm_90."""
    major, minor = torch.cuda.get_device_capability(device)
    return 10 * major + minor


def job(entry: Entry, request: Request) -> str:
    """The kind of work, as the backends' tuning tables name it."""
    recipe, how = request.recipe, access(request)
    if entry == "dequantize" and how == "aligned" and recipe.packed:
        return "dequantize aligned fp4"
    if entry in ("amax", "dequantize"):
        return entry
    if request.producer is not None and request.producer.name == "silu_mul":
        return "silu_mul"
    if request.columnwise:
        return "rows and columns"
    if recipe.granularity.rows not in (None, 1):
        return f"{recipe.granularity.rows}x{recipe.granularity.columns}"
    if how != "aligned":
        return how
    if recipe.swizzled:
        return "swizzled"
    if recipe.rule.kind == "two_level":
        return "two-level"
    return "fp4" if recipe.packed else "fp8"


class TiledKernel(Kernel):
    supports = SUPPORTS
    oldest_architecture: int
    tunings: Mapping[str, Tuning]
    row_tunings: Mapping[str, RowTuning]  # By producer.

    @abc.abstractmethod
    def compile(self, plan: Plan, architecture: int) -> Binary:
        """Needs no GPU."""

    def recipe_reason(self, recipe: Recipe) -> str | None:
        element = recipe.element
        if element.bits == 6:
            return f"{element.name} is a sub-byte type of 6 bits, which do not pack"
        return super().recipe_reason(recipe)

    def reject_reason(self, request: Request) -> str | None:
        device = request.device
        if device.type != "cuda":
            return f"the tensor is on {device.type}, not on a CUDA device"
        if torch.version.hip:
            return "the device is not an NVIDIA GPU"
        if (found := architecture(device)) < self.oldest_architecture:
            return f"the architecture is sm_{found}; sm_{self.oldest_architecture} is the oldest"
        return None

    def plan(self, entry: Entry, request: Request) -> Plan:
        rows = self.row_tunings[request.producer.name if request.producer else "none"]
        return plan(entry, request, self.tunings[job(entry, request)], rows)

    def bind(self, plan: Plan, device: torch.device) -> Launch:
        variant: Variant = plan.variant

        def load() -> native._GpuFunction:
            target = architecture(device)
            try:
                cubin, shared_bytes = self.compile(plan, target)
            except Exception as error:  # A compiler fails in many ways: no ptxas, a full disk.
                message = f"{self.name} cannot compile its {variant.entry} kernel: {error!r}"
                raise BuildError(message) from error
            threads, overlaps = 32 * variant.warps, target >= FIRST_TO_OVERLAP
            return native._GpuFunction(
                cubin, variant.entry, device.index, threads, shared_bytes, overlaps
            )

        function = cache.compiled((self.name, variant, device.index), load)
        processors = torch.cuda.get_device_properties(device).multi_processor_count
        blocks, zeroed = grid(plan, processors)
        stream = _torch_internals.raw_stream_getter()
        return native._GpuLaunch(function, blocks, plan.operands, plan.sizes, stream, zeroed).run

    def prepare_quantize(self, request: Request) -> QuantizeLaunch:
        recipe, device = request.recipe, request.device
        fits_square_tiles = (recipe.granularity.columns or 1) <= NARROWEST_TILE
        if request.columnwise and (entry_of(request) == "rowwise" or not fits_square_tiles):
            return self._rows_then_columns(request)
        if entry_of(request) == "rowwise":
            return self._prepare_rowwise(request)
        quantize = self.bind(self.plan("quantize", request), device)
        measure = None
        if recipe.needs_tensor_amax and not request.amax_given:
            measure = self.bind(self.plan("amax", _in_memory_order(request)), device)
        keeps_amax, per_tensor = "amax" in recipe.outputs, recipe.per_tensor
        columnwise = request.columnwise
        new_codes, new_scales, new_codes_t, new_scales_t = (
            _torch_internals.allocator(*recipe.output_specs(shape)[name], device)
            for shape in (request.shape, (request.columns, request.rows))
            for name in ("codes", "scales")
        )
        new_amax = _torch_internals.allocator((1,), torch.float32, (1,), device)

        def launch(x: Tensor, given: Tensor | None, history: Tensor | None) -> Outputs:
            rows, amax = {}, history
            if keeps_amax:
                amax = rows["amax"] = new_amax()
            if measure is not None:
                given = amax if keeps_amax else new_amax()
                measure(x, given)
            codes = rows["codes"] = new_codes()
            scales = rows["scales"] = new_scales()
            if not columnwise:
                quantize(x, codes, scales, None, None, given, amax)
                return rows, None
            codes_t, scales_t = new_codes_t(), scales if per_tensor else new_scales_t()
            quantize(x, codes, scales, codes_t, scales_t, given, amax)
            return rows, {**rows, "codes": codes_t, "scales": scales_t}

        return launch

    def _rows_then_columns(self, request: Request) -> QuantizeLaunch:
        request, matrix = request._replace(columnwise=False), (request.rows, request.columns)
        rows = self.prepare_quantize(request)
        # Assume unaligned rows: alignment depends on the row count, which must not cause a
        # recompile.
        columns = self.prepare_quantize(
            request._replace(shape=matrix[::-1], strides=request.strides[::-1], alignment=1)
        )
        return lambda x, *rest: (rows(x, *rest)[0], columns(x, *rest)[0])

    def prepare_fused(self, request: Request) -> FusedLaunch:
        return self._prepare_rowwise(request)

    def _prepare_rowwise(self, request: Request) -> Callable[..., Outputs]:
        rowwise = self.bind(self.plan("rowwise", request), request.device)
        new_codes, new_scales, *new_zero_points = (
            _torch_internals.allocator(*spec, request.device)
            for spec in request.recipe.output_specs(request.shape).values()
        )

        def launch(
            x: Tensor,
            given: Tensor | None,
            history: Tensor | None,
            weight: Tensor | None = None,
            residual: Tensor | None = None,
        ) -> Outputs:
            codes, scales, zero_points = new_codes(), new_scales(), None
            parts = {"codes": codes, "scales": scales}
            if new_zero_points:
                zero_points = parts["zero_points"] = new_zero_points[0]()
            rowwise(x, weight, residual, codes, scales, zero_points, given, history)
            return parts, None

        return launch

    def prepare_dequantize(self, request: Request) -> DequantizeLaunch:
        dequantize = self.bind(self.plan("dequantize", request), request.device)
        spec = Part.dense(request.shape, request.dtype)
        new_values = _torch_internals.allocator(*spec, request.device)

        def launch(codes: Tensor, scales: Tensor, third: Tensor | None) -> Tensor:
            values = new_values()
            dequantize(codes, scales, third, values)
            return values

        return launch


def entry_of(request: Request) -> Entry:
    """The entry point that quantizes."""
    recipe = request.recipe
    return "rowwise" if request.producer or recipe.integer or recipe.per_row else "quantize"


def _in_memory_order(request: Request) -> Request:
    """The request with a transposed view read in memory order, which does not change the amax."""
    row_stride, col_stride = request.strides
    if row_stride != 1 or col_stride == 1:
        return request
    # Assume unaligned rows: alignment depends on the row count, which must not cause a recompile.
    shape = request.columns, request.rows
    return request._replace(shape=shape, strides=(col_stride, 1), alignment=1)


def grid(plan: Plan, processors: int) -> tuple[int, int | None]:
    """How many thread blocks to launch, and which operand to zero first, if any."""
    if plan.variant.entry != "amax":
        return plan.tiles, None
    if plan.tiles <= SINGLE_BLOCK_TILES:
        return 1, None
    return min(plan.tiles, AMAX_BLOCKS_PER_SM * processors), 1
