"""The `checkpoint` suite: a quantized checkpoint holds what its config says, and sound values."""

from dtypegate.authoring import SubjectSpec, Suite, UsageError
from dtypegate_suites.checkpoints.kind import CHECKPOINT
from dtypegate_suites.suites.checkpoint import accuracy, config, structure, values, versions


def _validate(spec: SubjectSpec) -> None:
    if not CHECKPOINT.recognises(spec):
        if spec.base:
            raise UsageError(
                f"{spec.label}: --base is for a checkpoint. Name its folder, as in ./{spec.target}."
            )
    elif spec.recipe or spec.match or spec.mirror or spec.header:
        raise UsageError(
            f"{spec.label} is a checkpoint, whose config gives its format. It takes only --base."
        )


SUITE = Suite(
    "checkpoint",
    "A quantized checkpoint holds what its config says, and values that decode to its weights.",
    (*structure.CHECKS, *config.CHECKS, *values.CHECKS, *accuracy.CHECKS, *versions.CHECKS),
    validate=_validate,
    kinds=[CHECKPOINT],
)
