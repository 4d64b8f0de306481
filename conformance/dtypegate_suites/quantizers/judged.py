"""A quantizer and what it is judged by: the laws on values, and perhaps a recipe's bytes."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

from dtypegate.authoring import Finding, Status
from dtypegate_suites.oracle.formats import FloatFormat
from dtypegate_suites.oracle.layouts import Shape, round_up
from dtypegate_suites.oracle.recipe import Recipe
from dtypegate_suites.oracle.recipes import parse_recipe
from dtypegate_suites.oracle.storage import BlockFormat
from dtypegate_suites.quantizers import draws
from dtypegate_suites.quantizers.by_bytes import judge as by_bytes
from dtypegate_suites.quantizers.by_bytes.pinned import Pinned
from dtypegate_suites.quantizers.by_values import inputs, laws
from dtypegate_suites.quantizers.by_values import judge as by_values
from dtypegate_suites.quantizers.by_values.reading import DetectedFormat, Reading
from dtypegate_suites.quantizers.calling import Quantizer
from dtypegate_suites.quantizers.cases import Case, Draw, Position, drawn, noise
from dtypegate_suites.quantizers.errors import Malformed, OffGrid, Raised, SizeMismatch
from dtypegate_suites.quantizers.ops.binding import Binding
from dtypegate_suites.quantizers.records import AUTO, pins_bytes


class Judged:
    """The constructor raises `Malformed` if no format fits what the quantizer returns."""

    def __init__(self, quantizer: Quantizer, pinned: Pinned | None = None) -> None:
        self.quantizer = quantizer
        if pinned is None and pins_bytes(quantizer.subject.spec):
            pinned = Pinned(quantizer)
        self.pinned = pinned
        self.format: BlockFormat = (
            self.pinned.recipe.format if self.pinned else self.detected.format
        )

    @cached_property
    def declared(self) -> Recipe | None:
        text = self.quantizer.subject.spec.recipe
        return parse_recipe(text) if text and text != AUTO else None

    @cached_property
    def detected(self) -> DetectedFormat:
        """The detected format or, if none was detected, the declared one."""
        detected, quantizer = self.quantizer.detected, self.quantizer
        recipe = self.pinned.recipe if self.pinned else self.declared
        if detected and (
            not self.pinned or detected.format.block == self.pinned.recipe.format.block
        ):
            return detected
        output = quantizer(quantizer.plain)
        if recipe and not output.size_mismatch(output.tiling(recipe.format, quantizer.plain.shape)):
            return replace(
                DetectedFormat.declared(recipe.format),
                is_stochastic=bool(detected and detected.is_stochastic),
            )
        kind = OffGrid if output.values else Malformed
        raise kind(f"{output} for {quantizer.plain}, which fits no known format")

    @cached_property
    def shape(self) -> Shape:
        """A plain shape of whole blocks."""
        (rows, columns), (height, width) = self.quantizer.plain.shape, self.format.block.on((1, 1))
        return round_up(rows, height), columns if self.format.block.flat else round_up(
            columns, width
        )

    @cached_property
    def unit(self) -> Shape:
        """The smallest shape of whole blocks that it takes. Regular inputs are multiples of it."""
        return (
            self.pinned.unit
            if self.pinned
            else self.quantizer.smallest_shape(self.format.block.on((1, 16)))
        )

    def fitted(self, shape: Shape) -> Shape:
        return round_up(shape[0], self.unit[0]), round_up(shape[1], self.unit[1])

    def everyday(
        self, shape: Shape, dtype: FloatFormat | None = None, outlier: Position | None = None
    ) -> Case:
        """Typical data.

        Any outlier is exact in every dtype, and in range for the laws on values.
        """
        dtype = dtype or self.quantizer.plain.dtype
        if self.pinned:
            case = noise(shape, dtype)
            return case.edited(outlier, -40960.0) if outlier else case
        return self.varied(shape, dtype, outlier)

    def varied(self, shape: Shape, dtype: FloatFormat, outlier: Position | None = None) -> Case:
        case = drawn(Draw(draws.varied, 0, 1 / 8 if outlier else 1), shape, dtype)
        return case.edited(outlier, -8192.0) if outlier else case

    def bound_to(self, binding: Binding) -> Judged:
        """The same kernel in the same format, called with other arguments."""
        other = copy.copy(self)
        other.quantizer = self.quantizer.bound_to(binding)
        return other

    def read(self, case: Case) -> Reading:
        """Raises `Raised`, `Malformed` or `SizeMismatch`."""
        return self.detected.read(case, self.quantizer(case))

    def breaks(self, case: Case, cause: str | None = None) -> bool:
        """Whether the result breaks a law on values: with this cause, or else with any failure."""
        try:
            return any(
                each.cause == cause if cause else each.status is Status.FAIL
                for each in laws.violations(self.read(case))
            )
        except (Raised, Malformed, SizeMismatch):
            return False

    @cached_property
    def causes_on_plain_input(self) -> set[str]:
        """The causes that plain input shows, which other checks need not report again."""
        causes = set()
        for case in (*inputs.ordinary(self), *inputs.extreme(self)):
            with contextlib.suppress(Raised, Malformed, SizeMismatch):
                causes |= {violation.cause for violation in laws.violations(self.read(case))}
        return causes

    def judge(self, cases: Iterable[Case]) -> Iterator[Finding]:
        if self.pinned:
            return by_bytes.judge(self.pinned, self.quantizer.in_both_modes(cases))
        return by_values.judge_conditions(self, cases)
