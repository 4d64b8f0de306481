"""The flow of a run: subjects, then (subject, check) pairs, then results from workers."""
