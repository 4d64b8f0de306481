"""Holding a quantizer to a recipe's bytes, and naming the mistake where they differ."""
