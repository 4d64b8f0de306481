"""An enum agrees with its mirror, its header, its native functions and its maps."""

from dtypegate.authoring import FileTarget, SubjectSpec, Suite, UsageError
from dtypegate_suites.suites.sync import facts, maps, members, native, source


def _validate(spec: SubjectSpec) -> None:
    file = FileTarget.of(spec.target, spec)
    has_files = any(FileTarget.of(each, spec) for each in (spec.mirror, *spec.maps))
    if file and any((spec.recipe, spec.match, spec.op, spec.array, spec.values, spec.roundtrip)):
        raise UsageError(
            f"the target {spec.target!r} names a file, which is read and never run. Name the "
            "module as you would import it, and give its folder with --path."
        )
    comparing = "strip_prefix ignore_case subset omit rename sentinels must_pair"
    for key in comparing.split():
        # A binding needs no mirror or header: it is compared with the enum that it binds.
        if getattr(spec, key) and not (spec.mirror or spec.header or file):
            raise UsageError(f"{spec.label}: `{key}` needs a mirror or a header to compare with.")
    if (spec.include or spec.define) and not (spec.header or file or has_files):
        raise UsageError(f"{spec.label}: -I and -D are for a header, so add --header FILE.")
    for fact in spec.facts:
        facts.Fact.parse(fact)
    if spec.facts and not spec.header:
        raise UsageError(f"{spec.label}: the compiler computes a fact from a --header. Add one.")
    if spec.unmapped and not (spec.maps or spec.facts):
        raise UsageError(f"{spec.label}: `unmapped` needs `maps` or `facts`.")
    if undeclared := set(spec.one_to_one) - set(spec.maps):
        raise UsageError(f"{spec.label}: `one_to_one` names {min(undeclared)}, which `maps` lacks.")
    is_one_type = file.name if file else ":" in spec.target
    if (spec.roundtrip or spec.maps or spec.facts) and not is_one_type:
        raise UsageError(
            f"{spec.label}: `roundtrip`, `maps` and `facts` are for one type. "
            f"Name it as {spec.target}:Name."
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
        facts.facts,
    ),
    validate=_validate,
    kinds=(source.KIND,),
)
