"""Listing a subject's operations, and reading what they cost."""
