"""A checkpoint as its checks see it. Each pass over its bytes is made once, on demand."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field
from pathlib import Path

from dtypegate.authoring import SubjectSpec, UsageError
from dtypegate_suites.checkpoints import architecture, reading
from dtypegate_suites.checkpoints.base import Base
from dtypegate_suites.checkpoints.comparison import BaseComparison, compare_models
from dtypegate_suites.checkpoints.faults import Fault
from dtypegate_suites.checkpoints.files import Tensor
from dtypegate_suites.checkpoints.formats import unknown_format
from dtypegate_suites.checkpoints.layers import Layer, has_codes
from dtypegate_suites.checkpoints.matrix import global_scale, input_range
from dtypegate_suites.checkpoints.model import Model, open_model
from dtypegate_suites.checkpoints.parallel import each_of
from dtypegate_suites.checkpoints.values import Profile, Scan, scan_matrix, scan_tensor


@dataclass
class Values:
    scale_faults: list[Fault] = field(default_factory=list)
    code_faults: list[Fault] = field(default_factory=list)
    #: A profile for each matrix of a layer. Layers with invalid scales or codes are left out.
    profiles: dict[str, list[Profile]] = field(default_factory=dict)


def _paths(model: Model) -> set[Path]:
    return {(model.files.folder / name).resolve() for name in model.files.read}


class Checkpoint:
    def __init__(self, spec: SubjectSpec) -> None:
        self.name, self.spec = spec.label, spec
        self.model = open_model(spec.target)
        self._require_quantized()
        self.base = Base(spec.base) if spec.base else None
        if self.base and _paths(self.model) == _paths(self.base.model):
            raise UsageError(
                f"the base {spec.base} is the checkpoint itself. Give the weights that it was "
                "made from."
            )
        self._values: Values | None = None
        self._comparison: BaseComparison | None = None

    def _require_quantized(self) -> None:
        model = self.model
        if model.files.unread or any(has_codes(layer.parts) for layer in model.layers.values()):
            return
        if model.unknown:
            raise unknown_format(self.name, next(iter(model.unknown.values())))
        if model.partial:
            raise UsageError(f"{self.name} holds no whole quantized layer. Name its folder.")
        said = f", though its config says {model.declaration.writer}" if model.declaration else ""
        raise UsageError(
            f"{self.name} has nothing quantized in it{said}. To check a checkpoint against "
            "these weights, give them as --base."
        )

    def architecture_faults(self) -> list[Fault]:
        return list(architecture.faults_of(self.model))

    def values(self, jobs: int) -> Values:
        if self._values is None:
            self._values = self._scan(jobs)
        return self._values

    def _scan(self, jobs: int) -> Values:
        layers = self.model.layers.values()
        items: list[tuple[Layer | Tensor, int]] = [
            *(
                (layer, n)
                for layer in layers
                for n in range(layer.matrices if layer.is_readable else 1)
            ),
            *((tensor, 0) for tensor in self.model.plain.values()),
        ]

        def work(item: tuple[Layer | Tensor, int]) -> Scan:
            own, index = item
            return scan_matrix(own, index) if isinstance(own, Layer) else scan_tensor(own, own.name)

        def size(item: tuple[Layer | Tensor, int]) -> int:
            return item[0].size // (item[0].matrices if isinstance(item[0], Layer) else 1)

        values = Values()
        scans = each_of(items, work, size, jobs=jobs, doing="reading values")
        for (own, _), scan in zip(items, scans, strict=True):
            values.scale_faults += scan.scale_faults
            values.code_faults += scan.code_faults
            if scan.profile:
                values.profiles.setdefault(own.name, []).append(scan.profile)
        for layer in layers:
            if len(values.profiles.get(layer.name, ())) != layer.matrices:
                values.profiles.pop(layer.name, None)
        return values

    def comparison(self, jobs: int) -> BaseComparison:
        """The comparison with the base. Empty if there is no base."""
        if self._comparison is None and self.base:
            corrupt = self.model.layers.keys() - self.values(jobs).profiles.keys()
            label = self.spec.base or ""
            self._comparison = compare_models(self.model, self.base, label, corrupt, jobs)
        return self._comparison or BaseComparison()

    def tensor_scale(self, layer: str) -> float:
        """The global scale of a layer that has one, or its only scale."""
        return global_scale(self.model.layers[layer], 0)

    def input_ranges(self) -> dict[str, float]:
        """The largest input that each layer with a static input scale was calibrated for."""
        found = ((name, input_range(layer)) for name, layer in self.model.layers.items())
        return {name: size for name, size in found if size}

    def digests(self, jobs: int) -> dict[str, str]:
        """A digest of each tensor's bytes."""
        tensors = list(self.model.files.tensors.values())
        found = each_of(tensors, _digest, lambda it: it.size, jobs=jobs, doing="hashing tensors")
        return dict(zip(self.model.files.tensors, found, strict=True))


def _digest(tensor: Tensor) -> str:
    digest = hashlib.sha256()
    for _, piece in reading.pieces(tensor):
        digest.update(piece.data)
    return digest.hexdigest()[:16]
