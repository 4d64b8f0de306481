"""Comparing two versions of a library: `snapshot`, `diff` and `bisect`."""
