"""The suites. Each check is defined beside the code that carries it out."""
