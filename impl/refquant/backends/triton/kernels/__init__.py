"""Triton source. An `if` on a constant that returns needs an `else`, or both branches compile."""
