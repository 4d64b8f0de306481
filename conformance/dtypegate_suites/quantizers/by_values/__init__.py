"""Judging a quantizer by the values that its results decode to, whatever its conventions."""
