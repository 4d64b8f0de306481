"""The base, which is the model that was quantized, and finding each layer's weights in it."""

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
from dtypegate_suites.oracle.elements import Array
from dtypegate_suites.oracle.layouts import Shape

# For an expert's layer in a stack: the stack's name, and which half of its outputs it is.
_IN_STACKS = {"gate_proj": ("gate_up_proj", 0), "up_proj": ("gate_up_proj", 1)}
# An expert's layers, as Mixtral's files name them.
_NUMBERED = {"gate_proj": "w1", "down_proj": "w2", "up_proj": "w3"}
# In these architectures, the stack's outputs alternate between the gate and the up layer.
_INTERLEAVED = ("gpt_oss",)
# Early BERT files use these names for a norm's weight and bias.
_OLD_PARTS = {"gamma": "weight", "beta": "bias"}
# Learned tensors of a module that holds layers. Others there are buffers, which need not be saved.
_PARAMETERS = ("sinks", "A_log", "D", "dt_bias")


class Source(NamedTuple):
    """Where a layer's weights lie in the base."""

    weights: Tensor | Layer
    #: The matrix in a stack, if the layer is one expert of it, and the layer's rows there.
    first_matrix: int = 0
    first_row: int = 0
    step: int = 1
    #: Each possible orientation of the stored matrix: its shape, and whether it is transposed.
    readings: tuple[tuple[Shape, bool], ...] = ()

    def rows(self, index: int) -> list[Rows]:
        """As float32, for each of the `readings`."""
        return [self._rows(self.first_matrix + index, *each) for each in self.readings]

    def _rows(self, index: int, shape: Shape, transposed: bool) -> Rows:
        weights, first, step = self.weights, self.first_row, self.step
        rows: Rows
        if isinstance(weights, Layer):
            rows = matrix_of(weights, index).rows
        else:
            start = index * math.prod(shape)
            stored = reading.stored_rows(weights, start, shape, transposed=transposed)

            def rows(a: int, b: int) -> Array:
                return reading.floats(stored(a, b), weights.dtype)

        return lambda a, b: rows(first + a * step, first + (b - 1) * step + 1)[::step]


def _stack_of(layer: str) -> str | None:
    """The name of the stack that would hold an expert's layer."""
    if not (expert := names.expert(layer)):
        return None
    module, _, own = expert
    own = next((name for name, number in _NUMBERED.items() if number == own), own)
    return f"{module}.{_IN_STACKS.get(own, (own,))[0]}"


class Base:
    def __init__(self, target: str) -> None:
        self.model: Model = open_model(target)
        if why := self.model.files.why_unread():
            raise UsageError(f"in the base {target}, {why}.")
        self._weights: dict[str, Tensor | Layer] = {
            **{name.removesuffix(".weight"): each for name, each in self.model.plain.items()},
            **self.model.layers,
        }
        self._type = str(self.model.config.get("model_type"))
        self._unwrapped = {self._bare(name): each for name, each in self._weights.items()}
        self._tensors = {self._key(name): each for name, each in self.model.files.tensors.items()}

    def _bare(self, name: str) -> str:
        """The name without wrappers, or the architecture's name that a head class puts first."""
        return names.unwrapped(name).removeprefix(f"{self._type.rpartition('-')[2]}.")

    def _key(self, tensor: str) -> tuple[str, str]:
        layer, part = split(self._bare(tensor))
        return layer, _OLD_PARTS.get(part, part) if names.is_norm(f"{layer}.weight") else part

    def other_name(self, layer: str) -> str | None:
        """The Mixtral-style name of an expert's layer, if the base has it only under that name."""
        parent, _, own = self._bare(layer).rpartition(".")
        other = f"{parent}.{_NUMBERED.get(own)}"
        return (
            other if other in self._unwrapped and self._bare(layer) not in self._unwrapped else None
        )

    def source_of(self, layer: Layer) -> Source | str:
        """Where the layer's weights are in the base, or a message that says why they are not."""
        index, half, stack, shape = 0, 0, layer.stack, layer.shape
        weights = self._weights.get(layer.name) or self._unwrapped.get(self._bare(layer.name))
        weights = weights or self._unwrapped.get(self.other_name(layer.name) or "")
        if not weights and names.leaf(layer.name) == "lm_head":  # tied to the embedding
            tied = (
                w for name, w in self._weights.items() if name.endswith(("embed_tokens", "wte"))
            )
            weights = next(tied, None)
        if not weights and (expert := names.expert(self._bare(layer.name))):
            module, index, own = expert
            name, half = _IN_STACKS.get(own, (own, 0))
            weights = self._unwrapped.get(f"{module}.{name}")
            held = weights.stack if isinstance(weights, Layer) else weights and weights.shape[:1]
            if held and held > (index,):
                stack, shape = held, (shape[0] * (1 + (own in _IN_STACKS)), shape[1])
        is_interleaved = shape != layer.shape and self._type in _INTERLEAVED
        place = (index, half, 2) if is_interleaved else (index, half * layer.shape[0], 1)
        if not weights:
            return f"it has no {layer.name}"
        if isinstance(weights, Layer):
            if weights.is_readable and (weights.stack, weights.shape) == (stack, shape):
                return Source(weights, *place, ((shape, False),))
            return f"its {weights.name} is quantized, and has another shape or cannot be read"
        may_turn = bool(stack) or names.may_be_conv1d(layer.name)
        ways = [(shape, False), *([(shape[::-1], True)] if may_turn else [])]
        readings = tuple((shape, turned) for own, turned in ways if weights.shape == (*stack, *own))
        if not readings or weights.dtype not in reading.FLOATS:
            found = f"{weights.dtype} {list(weights.shape)}"
            return f"its {weights.name} is {found}, where the checkpoint has {[*stack, *shape]}"
        return Source(weights, *place, readings)

    def twin(self, tensor: Tensor) -> Tensor | None:
        """The base's copy of an unquantized tensor, if both hold floats. Its shape may differ."""
        own = self.float_for(tensor)
        return own if tensor.dtype in (*reading.FLOATS, *reading.FP8) else None

    def float_for(self, tensor: Tensor) -> Tensor | None:
        own = self.model.files.tensors.get(tensor.name) or self._tensors.get(self._key(tensor.name))
        return own if own and own.dtype in reading.FLOATS else None

    def lost_in(self, model: Model) -> list[str]:
        """The base's layers that are missing from the checkpoint."""
        held = {self._key(name)[0] for name in model.files.tensors}
        held.update(filter(None, map(self.other_name, model.layers)))
        # Experts may be stacked on one side only, and a head that is tied need not be saved.
        stacks = {expert[0] for name in held if (expert := names.expert(name))}
        is_tied = model.config.get("tie_word_embeddings") is not False
        has_head = any(map(names.is_head, held))
        return [
            split(tensor.name)[0]
            for (layer, part), tensor in self._tensors.items()
            if part == "weight" and layer not in held
            if layer.rpartition(".")[0] not in stacks and _stack_of(layer) not in held
            if not (names.is_head(layer) and (is_tied or has_head))
            if not (layer == "embed_tokens" and is_tied and has_head)
            # Old T5 files have a table of positions there, which nothing reads.
            if not (names.is_cross_attention(layer) and names.is_embedding(layer))
        ]

    def restacked_in(self, model: Model) -> list[str]:
        """The checkpoint's unquantized stacks of experts that the base stores one by one."""
        stacks = {_stack_of(layer) for layer, _ in self._tensors}
        return [name for name in model.plain if self._bare(name) in stacks]

    def parts_lost_in(self, model: Model) -> list[Tensor]:
        """The base's biases and other parameters that are missing from the checkpoint's modules."""
        held = set(map(self._key, model.files.tensors))
        layers = set(map(self._bare, model.layers))
        layers |= {layer for layer, part in held if part == "weight"}
        parents = {layer.rpartition(".")[0] for layer in layers}
        return [
            tensor
            for (layer, part), tensor in self._tensors.items()
            if (layer, part) not in held
            if (part.endswith("bias") and layer in layers)
            or (part in _PARAMETERS and layer in parents)
        ]
