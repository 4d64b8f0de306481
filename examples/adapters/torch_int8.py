"""torch's INT8 weight-only GEMM, in the signature of `--op gemm`."""

import torch


def int8pack_mm(a_codes, a_scales, b_codes, b_scales):
    activations = a_codes.float() * a_scales
    return torch._weight_int8pack_mm(activations, b_codes, b_scales[:, 0])
