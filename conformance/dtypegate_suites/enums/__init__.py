"""What the suites share for checking enums: members, sampling, compiler probes and repros."""
