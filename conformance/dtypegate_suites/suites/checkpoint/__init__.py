"""The `checkpoint` suite: a quantized checkpoint matches its config, and its values are valid."""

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
    "A quantized checkpoint matches its config, and decodes to the weights that it was made from.",
    (*structure.CHECKS, *config.CHECKS, *values.CHECKS, *accuracy.CHECKS, *versions.CHECKS),
    validate=_validate,
    kinds=[CHECKPOINT],
)
