"""An enum agrees with its mirror, its header, its native functions and its maps."""

from dtypegate.authoring import SubjectSpec, Suite, UsageError
from dtypegate_suites.suites.sync import maps, members, native


def _validate(spec: SubjectSpec) -> None:
    comparing = {
        "strip_prefix": spec.strip_prefix,
        "subset": spec.subset,
        "rename": spec.rename,
        "sentinels": spec.sentinels,
    }
    for key, value in comparing.items():
        if value and not (spec.mirror or spec.header):
            raise UsageError(f"{spec.label}: `{key}` needs a mirror or a header to compare with.")
    if (spec.include or spec.define) and not spec.header:
        raise UsageError(f"{spec.label}: -I and -D are for a header, so add --header FILE.")
    if spec.unmapped and not spec.maps:
        raise UsageError(f"{spec.label}: `unmapped` needs `maps`.")
    if (spec.roundtrip or spec.maps) and ":" not in spec.target:
        raise UsageError(
            f"{spec.label}: `roundtrip` and `maps` are for one type. Name it as {spec.target}:Name."
        )


SUITE = Suite(
    "sync",
    "An enum agrees with its mirror, its header, its native functions and its maps.",
    (
        members.names,
        members.values,
        native.roundtrip,
        native.refusal,
        maps.complete,
        maps.invertible,
    ),
    validate=_validate,
)
