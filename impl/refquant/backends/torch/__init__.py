"""The torch backend: every recipe on any device, written as plain arithmetic."""

from __future__ import annotations

import functools

from torch import Tensor

from refquant import producers
from refquant.backends.torch import matrices
from refquant.formats import E2M1, E4M3, E8M0, FLOAT32, FORMATS, FP8, INTEGERS
from refquant.granularity import PER_TENSOR
from refquant.kernel import (
    DequantizeLaunch,
    FusedLaunch,
    Kernel,
    Outputs,
    QuantizeLaunch,
    Request,
    Support,
)

SUPPORTS = {
    "given": Support(FP8, [FLOAT32], [PER_TENSOR]),
    "fixed": Support(FP8, [FLOAT32], [PER_TENSOR]),
    "amax": Support([*FP8, *INTEGERS], [FLOAT32], None, ["linear", "column"]),
    "range": Support(INTEGERS, [FLOAT32], None, outputs=[("codes", "scales", "zero_points")]),
    "exponent": Support(FORMATS, [E8M0], None, ["linear", "swizzled"]),
    "two_level": Support(
        [E2M1], [E4M3], None, ["linear", "swizzled"], outputs=[("codes", "scales", "amax")]
    ),
}


class TorchKernel(Kernel):
    name = "torch"
    supports = SUPPORTS

    def prepare_quantize(self, request: Request) -> QuantizeLaunch:
        return functools.partial(matrices.quantize, request)

    def prepare_fused(self, request: Request) -> FusedLaunch:
        assert request.producer is not None
        name, eps = request.producer.name, request.producer.eps

        def launch(
            x: Tensor,
            given: Tensor | None,
            history: Tensor | None,
            weight: Tensor | None,
            residual: Tensor | None,
        ) -> Outputs:
            # Contiguous, since the order of a sum follows the strides.
            produced = producers.produce(name, x.contiguous(), weight, residual, eps)
            return matrices.quantize(request, produced, given, history)

        return launch

    def prepare_dequantize(self, request: Request) -> DequantizeLaunch:
        return functools.partial(matrices.dequantize, request)


KERNELS = (TorchKernel(),)
