"""What the suites share for checking enums: the control, sampling and compiler probes."""
