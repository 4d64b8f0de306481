"""The records that the host and its workers share: specs, checks and results."""
