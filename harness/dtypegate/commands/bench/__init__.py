"""Measuring what operations cost, and whether one version is slower than another."""
