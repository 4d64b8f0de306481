"""Reading and measuring quantized checkpoints, with NumPy alone.

`checkpoint.py` is the place to start. The host imports `kind`, `faults` and `names`, so those need
only the standard library.
"""
