"""Kernels that take more than `x`. Each is made a function of `x`, so that every check applies."""
