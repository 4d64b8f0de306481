"""optimum-quanto's INT8 weights, as a function of one matrix."""

from optimum.quanto import AbsmaxOptimizer, qint8, quantize_weight


def quantize(x):
    scale = AbsmaxOptimizer()(x, qint8, axis=0)
    return quantize_weight(x, qint8, axis=0, scale=scale)
