import functools
import subprocess
import sys

import pytest
import torch

import refquant as rq
from refquant import DType

MAKERS = {
    "delayed": functools.partial(rq.Float8DelayedScalingQuantizer, DType.kFloat8E4M3),
    "current": functools.partial(rq.Float8CurrentScalingQuantizer, DType.kFloat8E5M2),
    "1x128": functools.partial(rq.Float8BlockQuantizer, DType.kFloat8E4M3),
    "128x128": functools.partial(rq.Float8BlockQuantizer, DType.kFloat8E4M3, block=(128, 128)),
    "mxfp6": functools.partial(rq.MXQuantizer, DType.kFloat6E3M2, scale_rule="floor"),
    "mxfp4-swizzled": functools.partial(rq.MXQuantizer, DType.kFloat4E2M1, scale_layout="swizzled"),
    "nvfp4": functools.partial(rq.NVFP4Quantizer, DType.kFloat4E2M1),
    "nvfp4-16x16": functools.partial(rq.NVFP4Quantizer, DType.kFloat4E2M1, block=(16, 16)),
    "row": functools.partial(rq.Float8BlockQuantizer, DType.kFloat8E4M3, block="row"),
    "1x32-column": functools.partial(
        rq.Float8BlockQuantizer, DType.kFloat8E4M3, block=(1, 32), scale_layout="column"
    ),
    "int8": functools.partial(rq.IntQuantizer, DType.kInt8),
    "int4-zero-points": functools.partial(
        rq.IntQuantizer, DType.kInt4, block=(1, 32), symmetric=False
    ),
}


@pytest.fixture(scope="session")
def makers():
    """By name, a quantizer of each kind, waiting for its `backend` and `columnwise`."""
    return MAKERS


@pytest.fixture(params=MAKERS)
def make(request):
    return MAKERS[request.param]


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def _stored_bytes(tensor):
    if tensor is None:
        return None
    if isinstance(tensor, rq.QuantizedTensor):
        parts = tensor.codes, tensor.scales, tensor.amax, tensor.zero_points, tensor.columnwise
        return [tuple(tensor.shape), *map(_stored_bytes, parts)]
    if tensor.is_floating_point():
        tensor = tensor.where(~tensor.isnan(), torch.nan)
    flat = torch.empty(tensor.numel(), dtype=tensor.dtype).copy_(tensor.detach().flatten())
    return tuple(tensor.shape), tensor.dtype, flat.view(torch.uint8).numpy().tobytes()


@pytest.fixture(scope="session")
def stored():
    """All that a tensor stores, for `==`: the sign of zero counts, and every NaN is alike."""
    return _stored_bytes


@pytest.fixture(scope="session")
def python():
    """Runs a program in a fresh interpreter, and returns what it printed."""

    def run(*arguments, env=None):
        done = subprocess.run(
            [sys.executable, *map(str, arguments)], capture_output=True, text=True, env=env
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run
