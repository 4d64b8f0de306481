"""Recorded results in asv's format, and the site that shows them."""
