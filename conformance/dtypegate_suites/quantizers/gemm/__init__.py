"""Scaled GEMMs: operands in a recipe's format, and the product that they must give."""
