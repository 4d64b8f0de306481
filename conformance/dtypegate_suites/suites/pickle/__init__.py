"""The `pickle` suite: what is saved or copied comes back unchanged."""

from dtypegate.authoring import Suite
from dtypegate_suites.suites.pickle import (
    checkpoints,
    processes,
    quantizer_versions,
    quantizers,
    roundtrip,
    versions,
)

SUITE = Suite(
    "pickle",
    "Pickles, copies and `torch.save` checkpoints give back what was put in.",
    (
        *roundtrip.CHECKS,
        *processes.CHECKS,
        *checkpoints.CHECKS,
        *quantizers.CHECKS,
        *versions.CHECKS,
        *quantizer_versions.CHECKS,
    ),
)
