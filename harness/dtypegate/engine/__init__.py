"""From subjects to (subject, check) pairs to results, for every command and for pytest."""
