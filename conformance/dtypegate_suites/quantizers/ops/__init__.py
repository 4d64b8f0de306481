"""Kernels that take more than `x`. Each is wrapped as a function of `x`, so all checks apply."""
