"""What the suites share for checking quantizers: inputs, calling, shrinking and repros."""
