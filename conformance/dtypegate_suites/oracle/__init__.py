"""What each quantization recipe means, written to be read rather than to be fast.

`formats` and `recipe` are data and need only the standard library. `elements`, `scaling`, `layout`
and `reference` need NumPy, and work on values (tables, logarithms) rather than on bit patterns, so
that they share no trick with the kernels that they judge.
"""
