"""A subject as the user declares it, and as the host sees it once a worker has loaded it."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

Device = Literal["cpu", "cuda"]

#: Marks a file inside an installed package, as in `pkg:torch/include/c10/core/ScalarType.h`.
PACKAGE_PATH = "pkg:"


@dataclass(frozen=True, kw_only=True)
class SubjectSpec:
    """One `[[tool.dtypegate.subject]]` table, or a target with its command-line options."""

    target: str
    #: What results call the subject, where one target is declared twice.
    name: str | None = None
    #: The only suites that run on this subject; empty means all.
    suites: tuple[str, ...] = ()
    #: The subject is skipped unless the run is on this device.
    device: Device | None = None

    #: The resolved path of each file that a target names, in the config's folder or in a version.
    files: Mapping[str, str] = field(default_factory=dict, metadata={"key": None})

    #: Expressions over the target's module, each of which makes a value of the type.
    values: tuple[str, ...] = ()
    #: Patterns for the members whose values may change between versions, as `NAME` or `Type.NAME`.
    unstable_values: tuple[str, ...] = ()
    #: For a module: the targets that discovery chose in it and below it. No config sets it.
    found: tuple[str, ...] = field(default=(), metadata={"key": None})

    mirror: str | None = None
    header: tuple[str, ...] = ()
    enum: str | None = None
    include: tuple[str, ...] = ()
    define: tuple[str, ...] = ()
    strip_prefix: tuple[str, ...] = ()
    ignore_case: bool = False
    subset: bool = False
    #: The members that the subject leaves out on purpose.
    omit: tuple[str, ...] = ()
    #: `TABLE=C_EXPRESSION`: a Python table or function, and what the compiler must compute for it.
    facts: tuple[str, ...] = ()
    #: The subject's name for a member -> the mirror's or the header's.
    rename: Mapping[str, str] = field(default_factory=dict)
    #: Patterns for the types of a module that must have a counterpart.
    must_pair: tuple[str, ...] = ()
    sentinels: tuple[str, ...] = ()
    #: Native functions that take a member and return it.
    roundtrip: tuple[str, ...] = ()
    #: Mappings and functions from members or to them, and C++ switches over them.
    maps: tuple[str, ...] = ()
    #: The maps in which no two members may share an entry.
    one_to_one: tuple[str, ...] = ()
    #: Members that the maps and facts may leave out.
    unmapped: tuple[str, ...] = ()

    #: What a kernel computes and how it is called, where that is more than `f(x)`.
    op: str | None = None
    recipe: str | None = None
    #: How a GEMM's second operand is stored, where that differs from the first.
    recipe_b: str | None = None
    #: What a quantizer's output is compared by. The default is `bytes` with a recipe, else
    #: `values`.
    match: Literal["bytes", "values"] | None = None
    #: The kind of array that it takes. The default is `torch`.
    array: Literal["torch", "numpy", "jax", "mlx"] | None = None
    dequantize: str | None = None
    tolerance: float = 0.0

    #: The weights from which a checkpoint was made.
    base: str | None = None

    #: Free-form settings for third-party checks.
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return self.name or self.target

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> SubjectSpec:
        typed: dict[str, Any] = {k: tuple(v) for k, v in data.items() if isinstance(v, list)}
        return cls(**{**data, **typed})


@dataclass(frozen=True, kw_only=True)
class SubjectInfo:
    """What the host knows of a loaded subject: enough to plan, with no live object."""

    name: str
    #: The name of its `SubjectKind`.
    kind: str
    spec: SubjectSpec
    #: For an enum, how it is built (see `Family`); for a quantizer, `function` or `object`.
    family: str = ""
    #: Equal for types that share their code, so that a costly probe can run on one of them.
    implementation: str | None = None
    #: It may behave differently from other types of its implementation, so it never shares a probe.
    is_bespoke: bool = False
    member_count: int = 0
    member_names: Sequence[str] = ()
    has_mirror: bool = False
    #: The file and the line of its definition.
    place: tuple[str, int] | None = None
    #: For a type that discovery found: the other targets under which its package offers it.
    other_names: Sequence[str] = ()
    #: The distribution that holds the subject, and its version.
    package: str | None = None
    version: str | None = None

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> SubjectInfo:
        return cls(**{**data, "spec": SubjectSpec.from_json(data["spec"])})
