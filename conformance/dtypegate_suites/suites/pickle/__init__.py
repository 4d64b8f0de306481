"""The `pickle` suite: what is saved or copied comes back as what it was."""

from dtypegate.authoring import Suite
from dtypegate_suites.suites.numerics.versions import CHECKPOINT_CHECKS
from dtypegate_suites.suites.pickle import checkpoints, processes, quantizers, roundtrip, versions

SUITE = Suite(
    "pickle",
    "Pickles, copies and `torch.save` checkpoints give back what was put in.",
    (
        *roundtrip.CHECKS,
        *processes.CHECKS,
        *checkpoints.CHECKS,
        *quantizers.CHECKS,
        *versions.CHECKS,
        *CHECKPOINT_CHECKS,
    ),
)
