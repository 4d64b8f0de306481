"""What the host and its workers both speak of: specs, check records and results."""
