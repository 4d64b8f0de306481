"""Worker processes: the only place where a subject's code runs.

The host sends one JSON line a call and reads JSON lines back, on two pipes of their own, so nothing
that a subject prints can disturb them. This package uses only the standard library.
"""
