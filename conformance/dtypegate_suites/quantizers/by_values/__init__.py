"""Judging a quantizer by what its results mean, whatever conventions it follows."""
