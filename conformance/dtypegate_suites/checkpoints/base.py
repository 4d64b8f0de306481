"""The weights from which a checkpoint was made: finding each layer's own among them."""

from __future__ import annotations

import math
from typing import NamedTuple

from dtypegate.authoring import UsageError
from dtypegate_suites.checkpoints import names, reading
from dtypegate_suites.checkpoints.files import Tensor
from dtypegate_suites.checkpoints.layers import Layer, split
from dtypegate_suites.checkpoints.matrix import matrix_of
from dtypegate_suites.checkpoints.model import Model, open_model
from dtypegate_suites.checkpoints.reading import Rows
from dtypegate_suites.oracle.layouts import Shape

# One expert's layer, as a part of a stack: the stack's name, and which half of its outputs.
_IN_STACKS = {"gate_proj": ("gate_up_proj", 0), "up_proj": ("gate_up_proj", 1)}
# GPT-2's Conv1D holds inputs by outputs.
_CONV1D = ("c_attn", "c_fc", "c_proj")


class Source(NamedTuple):
    """Where a layer's weights lie in the base."""

    weights: Tensor | Layer
    #: The matrix in a stack, if the layer is one expert of it, and the layer's first row there.
    first_matrix: int = 0
    first_row: int = 0
    #: Each way in which the stored matrix may be meant: its shape, and whether it is transposed.
    readings: tuple[tuple[Shape, bool], ...] = ()

    def rows(self, index: int) -> list[Rows]:
        """As float32, for each of the `readings`."""
        return [self._rows(self.first_matrix + index, *each) for each in self.readings]

    def _rows(self, index: int, shape: Shape, transposed: bool) -> Rows:
        if isinstance(weights := self.weights, Layer):
            return matrix_of(weights, index).rows
        stored = reading.stored_rows(
            weights, index * math.prod(shape), shape, transposed=transposed
        )
        first = self.first_row
        return lambda a, b: reading.floats(stored(first + a, first + b), weights.dtype)


class Base:
    def __init__(self, target: str) -> None:
        self.model: Model = open_model(target)
        if unread := self.model.files.unread:
            text = next(
                each.text for each in self.model.files.faults if each.text.startswith(unread[0])
            )
            raise UsageError(f"in the base {target}, {text}.")
        self._weights: dict[str, Tensor | Layer] = {
            **{name.removesuffix(".weight"): each for name, each in self.model.plain.items()},
            **self.model.layers,
        }
        self._unwrapped = {names.unwrapped(name): each for name, each in self._weights.items()}
        tensors = self.model.files.tensors
        self._tensors = {names.unwrapped(name): each for name, each in tensors.items()}

    def source_of(self, layer: Layer) -> Source | str:
        """Or what the base has instead."""
        index, half, stack, shape = 0, 0, layer.stack, layer.shape
        weights = self._weights.get(layer.name) or self._unwrapped.get(names.unwrapped(layer.name))
        if not weights and names.leaf(layer.name) == "lm_head":  # tied to the embedding
            tied = (
                w for name, w in self._weights.items() if name.endswith(("embed_tokens", "wte"))
            )
            weights = next(tied, None)
        if not weights and (expert := names.expert(names.unwrapped(layer.name))):
            module, index, own = expert
            name, half = _IN_STACKS.get(own, (own, 0))
            weights = self._unwrapped.get(f"{module}.{name}")
            if isinstance(weights, Tensor) and weights.shape[:1] > (index,):
                stack, shape = weights.shape[:1], (shape[0] * (1 + (own in _IN_STACKS)), shape[1])
        if not weights:
            return f"it has no {layer.name}"
        if isinstance(weights, Layer):
            if weights.is_readable and (weights.stack, weights.shape) == (stack, shape):
                return Source(weights, readings=((shape, False),))
            return f"its {weights.name} is quantized, and has another shape or cannot be read"
        may_turn = bool(stack) or names.leaf(layer.name) in _CONV1D
        ways = [(shape, False), *([(shape[::-1], True)] if may_turn else [])]
        readings = tuple((shape, turned) for own, turned in ways if weights.shape == (*stack, *own))
        if not readings or weights.dtype not in reading.FLOATS:
            found = f"{weights.dtype} {list(weights.shape)}"
            return f"its {weights.name} is {found}, where the checkpoint has {[*stack, *shape]}"
        return Source(weights, index, half * layer.shape[0], readings)

    def twin(self, tensor: Tensor) -> Tensor | None:
        """Of an unquantized tensor. It may have another shape."""
        own = self.model.files.tensors.get(tensor.name)
        own = own or self._tensors.get(names.unwrapped(tensor.name))
        return own if own and {own.dtype, tensor.dtype} <= {*reading.FLOATS} else None

    def lost_in(self, model: Model) -> list[str]:
        """The base's layers of which the checkpoint has nothing."""
        held = {names.unwrapped(split(name)[0]) for name in model.files.tensors}
        # Experts may be stacked on one side only, and a head that is tied need not be saved.
        stacks = {expert[0] for name in held if (expert := names.expert(name))}
        layers = (split(name) for name in self.model.files.tensors)
        is_tied = model.config.get("tie_word_embeddings") is not False
        wanted = dict.fromkeys(layer for layer, part in layers if part == "weight")
        return [
            name
            for name in wanted
            if (bare := names.unwrapped(name)) not in held
            and bare.rpartition(".")[0] not in stacks
            and names.leaf(name) != "lm_head"
            and not (bare == "embed_tokens" and is_tied and "lm_head" in held)
        ]

    def biases_lost_in(self, model: Model) -> list[Tensor]:
        """Of the layers that the checkpoint has."""
        held = {split(names.unwrapped(name)) for name in model.files.tensors}
        layers = {names.unwrapped(name) for name in model.layers}
        layers |= {layer for layer, part in held if part == "weight"}
        return [
            tensor
            for name, tensor in self._tensors.items()
            if name.endswith("bias") and split(name)[0] in layers and split(name) not in held
        ]
