"""Comparing a quantizer's bytes with a recipe's, and diagnosing the differences."""
