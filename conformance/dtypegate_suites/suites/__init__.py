"""The suites: each check's record stands beside its code."""
