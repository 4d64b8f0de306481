"""What is measured: each recipe through refquant's public call, and the shapes it is run on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch

import refquant as rq

E4M3, E2M1 = rq.DType.kFloat8E4M3, rq.DType.kFloat4E2M1
LARGE, MEDIUM, RAGGED, TINY = (16384, 8192), (4096, 4096), (16383, 8191), (16, 4096)
# What delayed scaling and "amax given" know in advance about Gaussian input.
KNOWN_AMAX = 7.0


def _delayed(**options):
    quantizer = rq.Float8DelayedScalingQuantizer(E4M3, **options).cuda()
    quantizer.scale.fill_(448 / KNOWN_AMAX)
    return quantizer


def _nvfp4_given(**options):
    return partial(rq.NVFP4Quantizer(**options), amax=torch.tensor([KNOWN_AMAX], device="cuda"))


@dataclass(frozen=True)
class Case:
    make: Callable  # From `backend` to something that quantizes.
    shapes: tuple[tuple[int, int], ...] = (LARGE, MEDIUM, RAGGED)
    reads: int = 1  # Two where the tensor's amax must be known first.
    dequantize: bool = False

    def prepare(self, backend, matrices):
        """The function to time, and its argument for each matrix."""
        quantize = self.make(backend=backend)
        if self.dequantize:
            return rq.QuantizedTensor.dequantize, [quantize(x) for x in matrices]
        return quantize, matrices

    def plain_arguments(self, argument):
        """What a peer gets in place of refquant's argument."""
        return (argument.codes, argument.scales, argument.amax) if self.dequantize else (argument,)

    def least_bytes(self, x):
        moved = stored_parts(self.make(backend="auto")(x))
        return self.reads * x.nbytes + sum(part.nbytes for part in moved)


def stored_parts(result):
    """The plain tensors of a result, codes first."""
    if not isinstance(result, rq.QuantizedTensor):
        return [result]
    columns = [] if result.columnwise is None else stored_parts(result.columnwise)
    return [result.codes, result.scales, *columns]


_block = partial(rq.Float8BlockQuantizer, E4M3)
_mxfp8, _mxfp4 = partial(rq.MXQuantizer, E4M3), partial(rq.MXQuantizer, E2M1)

CASES = {
    "fp8-delayed": Case(_delayed),
    "fp8-current": Case(partial(rq.Float8CurrentScalingQuantizer, E4M3), reads=2),
    "fp8-1x128": Case(_block),
    "fp8-128x128": Case(partial(_block, block=(128, 128))),
    "mxfp8": Case(_mxfp8),
    "mxfp4": Case(_mxfp4),
    "nvfp4-amax-given": Case(_nvfp4_given),
    "nvfp4": Case(rq.NVFP4Quantizer, reads=2),
    "nvfp4-16x16": Case(partial(rq.NVFP4Quantizer, block=(16, 16)), reads=2),
    "dequantize-fp8": Case(_delayed, dequantize=True),
    "dequantize-fp8-1x128": Case(_block, dequantize=True),
    "dequantize-fp8-128x128": Case(partial(_block, block=(128, 128)), dequantize=True),
    "dequantize-mxfp8": Case(_mxfp8, dequantize=True),
    "dequantize-mxfp4": Case(_mxfp4, dequantize=True),
    "dequantize-nvfp4": Case(rq.NVFP4Quantizer, dequantize=True),
    "fp8-delayed+columns": Case(partial(_delayed, columnwise=True), (LARGE, RAGGED)),
    "fp8-1x128+columns": Case(partial(_block, columnwise=True), (LARGE, RAGGED)),
    "mxfp8+columns": Case(partial(_mxfp8, columnwise=True), (LARGE, RAGGED)),
    "nvfp4+columns": Case(partial(rq.NVFP4Quantizer, columnwise=True), (LARGE, RAGGED), reads=2),
    "mxfp8-swizzled": Case(partial(_mxfp8, scale_layout="swizzled"), (LARGE,)),
    "mxfp4-swizzled": Case(partial(_mxfp4, scale_layout="swizzled"), (LARGE,)),
    "nvfp4-swizzled": Case(partial(rq.NVFP4Quantizer, scale_layout="swizzled"), (LARGE,), reads=2),
}
