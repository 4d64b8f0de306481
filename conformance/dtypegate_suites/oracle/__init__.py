"""What each quantization recipe means, written to be read rather than to be fast.

It works on values (tables, logarithms) rather than on bit patterns, so that it shares no trick with
the kernels that it judges. Only `formats` can be imported without NumPy.
"""
