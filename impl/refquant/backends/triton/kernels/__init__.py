"""Triton source. A branch on a constant that returns needs its `else`, or both sides compile."""
