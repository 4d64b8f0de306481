"""What is measured: each recipe through refquant's public call, and the shapes it is run on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import torch

import refquant as rq

E4M3, E2M1 = rq.DType.kFloat8E4M3, rq.DType.kFloat4E2M1
LARGE, MEDIUM, RAGGED, TINY = (16384, 8192), (4096, 4096), (16383, 8191), (16, 4096)
# The hidden sizes of common models, and the batches of decoding.
WIDTHS = (16384, 5120), (16384, 7168)
WIDE = (2048, 65536)  # A row that no thread block can hold.
FEW_ROWS = (1, 8192), (32, 8192), (256, 8192)
EPS = 1e-6
# What delayed scaling and "amax given" know in advance about Gaussian input.
KNOWN_AMAX = 7.0


def _delayed(**options):
    quantizer = rq.Float8DelayedScalingQuantizer(E4M3, **options).cuda()
    quantizer.scale.fill_(448 / KNOWN_AMAX)
    return quantizer


def _nvfp4_given(**options):
    return partial(rq.NVFP4Quantizer(**options), amax=torch.tensor([KNOWN_AMAX], device="cuda"))


@cache
def static_scale(device):
    return torch.tensor([KNOWN_AMAX / 448], device=device)


@cache
def norm_weight(width, device):
    return torch.linspace(0.5, 1.5, width, device=device).bfloat16()


def _static(**options):
    return partial(rq.Float8StaticQuantizer(E4M3, **options), scale=static_scale("cuda"))


def _fused(producer, make):
    """From `backend` to a function of x, or of x and the residual."""

    def build(backend):
        quantizer = make(backend=backend)
        scale = None
        if isinstance(quantizer, partial):
            quantizer, scale = quantizer.func, quantizer.keywords["scale"]
        if producer == "silu_mul":
            return lambda x: rq.silu_mul(x, quantizer=quantizer, scale=scale)
        return lambda x, weight, residual=None: rq.rms_norm(
            x, weight, EPS, quantizer=quantizer, residual=residual, scale=scale
        )

    return build


@dataclass(frozen=True)
class Case:
    make: Callable  # From `backend` to something that quantizes.
    shapes: tuple[tuple[int, int], ...] = (LARGE, MEDIUM, RAGGED, *FEW_ROWS)  # Of the input.
    reads: int = 1  # Two where the tensor's amax must be known first.
    dequantize: bool = False
    producer: str | None = None

    def prepare(self, backend, matrices):
        """The function to time, and its arguments for each matrix."""
        quantize = self.make(backend=backend)
        if self.dequantize:
            return rq.QuantizedTensor.dequantize, [(quantize(x),) for x in matrices]
        if self.producer in ("rms_norm", "residual"):
            weight = norm_weight(matrices[0].shape[1], matrices[0].device)
            if self.producer == "residual":
                return quantize, [(x, weight, x.roll(1, 1)) for x in matrices]
            return quantize, [(x, weight) for x in matrices]
        return quantize, [(x,) for x in matrices]

    def plain_arguments(self, arguments):
        """What a peer gets in place of refquant's arguments."""
        first = arguments[0]
        return (first.codes, first.scales, first.amax) if self.dequantize else arguments

    def least_bytes(self, x):
        function, (arguments,) = self.prepare("auto", [x])
        moved = stored_parts(arguments[0] if self.dequantize else function(*arguments))
        # A residual is read and written.
        passes = self.reads + 2 * (self.producer == "residual")
        return passes * x.nbytes + sum(part.nbytes for part in moved)


def stored_parts(result):
    """The plain tensors of a result, codes first."""
    if not isinstance(result, rq.QuantizedTensor):
        return [result]
    columns = [] if result.columnwise is None else stored_parts(result.columnwise)
    zero_points = [] if result.zero_points is None else [result.zero_points]
    return [result.codes, result.scales, *zero_points, *columns]


_block = partial(rq.Float8BlockQuantizer, E4M3)
_mxfp8, _mxfp4 = partial(rq.MXQuantizer, E4M3), partial(rq.MXQuantizer, E2M1)
_row, _int8 = partial(_block, block="row"), partial(rq.IntQuantizer, rq.DType.kInt8)
_INFERENCE = (LARGE, *WIDTHS, WIDE, RAGGED, *FEW_ROWS)


def _dequantizing(make):
    return Case(make, (LARGE, MEDIUM, RAGGED), dequantize=True)


def _fused_case(producer, make, shapes=_INFERENCE):
    if producer == "silu_mul":  # The width of its input is even, and that of its output a model's.
        shapes = [(rows, cols - cols % 2) for rows, cols in shapes]
        shapes += [(rows, 2 * cols) for rows, cols in WIDTHS if (rows, cols) in shapes]
    return Case(_fused(producer, make), tuple(shapes), producer=producer)


CASES = {
    "fp8-delayed": Case(_delayed),
    "fp8-current": Case(partial(rq.Float8CurrentScalingQuantizer, E4M3), reads=2),
    "fp8-1x128": Case(_block),
    "fp8-128x128": Case(partial(_block, block=(128, 128))),
    "fp8-static": Case(_static, (LARGE, *FEW_ROWS)),
    "fp8-row": Case(_row, _INFERENCE),
    "fp8-1x128-column": Case(partial(_block, scale_layout="column"), (LARGE,)),
    "int8-row": Case(_int8, _INFERENCE),
    "int8-row-zero-points": Case(partial(_int8, symmetric=False), (LARGE, *FEW_ROWS)),
    "rmsnorm-fp8-row": _fused_case("rms_norm", _row),
    "rmsnorm-fp8-1x128": _fused_case("rms_norm", _block),
    "rmsnorm-fp8-static": _fused_case("rms_norm", _static, (LARGE, *FEW_ROWS)),
    "rmsnorm-int8-row": _fused_case("rms_norm", _int8, (LARGE, *FEW_ROWS)),
    "add-rmsnorm-fp8-row": _fused_case("residual", _row),
    "silu-mul-fp8-row": _fused_case("silu_mul", _row),
    "silu-mul-fp8-1x128": _fused_case("silu_mul", _block),
    "silu-mul-fp8-static": _fused_case("silu_mul", _static, (LARGE, *FEW_ROWS)),
    "mxfp8": Case(_mxfp8),
    "mxfp4": Case(_mxfp4),
    "nvfp4-amax-given": Case(_nvfp4_given),
    "nvfp4": Case(rq.NVFP4Quantizer, reads=2),
    "nvfp4-16x16": Case(
        partial(rq.NVFP4Quantizer, block=(16, 16)), (LARGE, MEDIUM, RAGGED), reads=2
    ),
    "dequantize-fp8": _dequantizing(_delayed),
    "dequantize-fp8-1x128": _dequantizing(_block),
    "dequantize-fp8-128x128": _dequantizing(partial(_block, block=(128, 128))),
    "dequantize-mxfp8": _dequantizing(_mxfp8),
    "dequantize-mxfp4": _dequantizing(_mxfp4),
    "dequantize-nvfp4": _dequantizing(rq.NVFP4Quantizer),
    "fp8-delayed+columns": Case(partial(_delayed, columnwise=True), (LARGE, RAGGED)),
    "fp8-1x128+columns": Case(partial(_block, columnwise=True), (LARGE, RAGGED)),
    "mxfp8+columns": Case(partial(_mxfp8, columnwise=True), (LARGE, RAGGED)),
    "nvfp4+columns": Case(partial(rq.NVFP4Quantizer, columnwise=True), (LARGE, RAGGED), reads=2),
    "mxfp8-swizzled": Case(partial(_mxfp8, scale_layout="swizzled"), (LARGE,)),
    "mxfp4-swizzled": Case(partial(_mxfp4, scale_layout="swizzled"), (LARGE,)),
    "nvfp4-swizzled": Case(partial(rq.NVFP4Quantizer, scale_layout="swizzled"), (LARGE,), reads=2),
}
