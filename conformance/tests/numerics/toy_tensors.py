"""A tensor subclass, quantizer modules and custom ops: sound, or with the one fault named."""

import os

import torch
from torch import distributed as dist
from torch.utils._pytree import tree_map_only

aten = torch.ops.aten


def encode(x, rounding=torch.round, top=127):
    scales = x.float().abs().amax(-1, keepdim=True).clamp(min=1e-20) / top
    return rounding(x / scales).clamp(-top, top).to(torch.int8), scales


class Rows(torch.Tensor):
    """INT8 with a scale for each row. What would cut a row raises."""

    __torch_function__ = torch._C._disabled_torch_function_impl
    BOOK = torch.arange(4.0)

    def __new__(cls, codes, scales, trait, dtype=torch.float32):
        self = torch.Tensor._make_wrapper_subclass(cls, codes.shape, dtype=dtype)
        self.codes, self.scales, self.trait, self.book = codes, scales, trait, cls.BOOK
        return self

    def dequantize(self):
        return (self.codes * self.scales).to(self.dtype)

    def __reduce_ex__(self, protocol):
        scales = self.scales.half().float() if self.trait == "saves_half_scales" else self.scales
        return Rows, (self.codes, scales, self.trait, self.dtype)

    def __deepcopy__(self, memo):
        return self.clone()

    def like(self, function, dtype=None):
        return Rows(function(self.codes), function(self.scales), self.trait, dtype or self.dtype)

    def store(self, values):
        codes, scales = encode(
            values,
            torch.trunc if self.trait == "truncates_writes" else torch.round,
            63 if self.trait == "wastes_a_bit_on_writes" else 127,
        )
        if self.trait in ("keeps_scales_that_fit", "keeps_scales"):
            fits = self.trait == "keeps_scales_that_fit"
            scales = self.scales.maximum(scales) if fits else self.scales
            codes = (values / scales).round().clamp(-127, 127)
        self.codes.copy_(codes)
        self.scales.copy_(scales)

    @classmethod
    def __torch_dispatch__(cls, op, types, args, kwargs=None):
        kwargs, t = kwargs or {}, args[0]
        if op.namespace == "c10d":
            return collective(op, args)
        if op is aten.cat.default and len(args) == 1:
            parts = (torch.cat([getattr(each, name) for each in t]) for name in ("codes", "scales"))
            return Rows(*parts, t[0].trait, t[0].dtype)
        if op is aten.copy_.default and isinstance(t, cls) and t.trait == "ignores_copy":
            return t
        if isinstance(t, cls) and (result := t.keeping_rows(op, args[1:], kwargs)) is not None:
            return result
        if op.is_view:
            raise NotImplementedError(op)
        plain_args, plain_kwargs = tree_map_only(cls, cls.dequantize, (args, kwargs))
        result = op(*plain_args, **plain_kwargs)
        target = kwargs.get("out", t)
        if op._schema.is_mutable and isinstance(target, cls):
            if (target.trait, op) != ("ignores_mul", aten.mul_.Tensor):
                target.store(result)
            return target
        return result

    def keeping_rows(self, op, args, kwargs):
        trait = self.trait
        if op is aten.detach.default:
            return self.like(torch.clone if trait == "detach_copies" else torch.detach)
        if op is aten.clone.default:
            clone = self.like(torch.clone)
            if trait == "clone_shares_scales":
                clone.scales = self.scales
            if trait == "clone_drops_scales":
                clone.scales = None
            if trait == "clone_forgets_the_offset":
                clone.scales = self.scales.as_strided(self.scales.shape, (1, 1), 0).clone()
            return clone
        if op is aten._to_copy.default:
            copy = self.like(torch.clone, kwargs.get("dtype"))
            if trait == "cast_narrows_scales":
                copy.scales = copy.scales.to(copy.dtype)
            return copy
        if op is aten.new_empty.default and trait != "new_empty_is_plain":
            return Rows(*encode(torch.zeros(args[0])), trait)
        if op is aten.slice.Tensor and args[0] == 0:
            view = self.like(lambda part: op(part, *args))
            if trait == "slice_keeps_first_scales":
                view.scales = self.scales[: len(view)]
            return view.clone() if trait == "slice_copies" else view
        return None


def collective(op, args):
    if op not in (torch.ops.c10d.broadcast_.default, torch.ops.c10d.allreduce_.default):
        raise NotImplementedError(op)
    (t,) = args[0]
    if t.trait == "crashes_a_rank" and dist.get_rank():
        os._exit(3)
    _, work = op([values := t.dequantize()], *args[1:])
    dist.Work.unbox(work).wait()
    if t.trait != "ignores_collectives":
        t.store(values)
    return [t], work


def rows(trait=""):
    def quantize(x):
        if trait == "after_a_norm":
            x = torch.nn.functional.rms_norm(x, x.shape[-1:])
        return Rows(*encode(x), trait)

    return quantize


class Rounded(torch.Tensor):
    """It holds the values themselves."""


def rounded(x):
    codes, scales = encode(x)
    return (codes * scales).as_subclass(Rounded)


def unsaveable(x):
    class Record:
        codes, scales = encode(x)

    return Record()


class Delayed(torch.nn.Module):
    """Scales by the largest amax so far, after a weight that a cast may narrow."""

    def __init__(self, trait=""):
        super().__init__()
        self.trait = trait
        self.weight = torch.nn.Parameter(torch.tensor(1.001))
        self.register_buffer("amax", torch.tensor(1e-3), persistent=trait != "saves_no_amax")

    def forward(self, x):
        x = x.float() * self.weight.detach()
        self.amax.copy_(self.amax.float().maximum(x.abs().max()))
        scale = self.amax.float() / 127
        return (x / scale).round().clamp(-127, 127).to(torch.int8), scale

    def _apply(self, fn, recurse=True):
        amax = self.amax
        super()._apply(fn, recurse)
        if self.trait != "cast_narrows_amax":
            self.amax = amax.to(self.amax.device)
        return self

    def __deepcopy__(self, memo):
        twin = Delayed(self.trait)
        twin.amax = self.amax if self.trait == "copy_shares_amax" else self.amax.clone()
        return twin


class SavesOnceUsed(Delayed):
    """A new one has no amax to save, and so cannot load its own state."""

    def state_dict(self):
        return {name: each for name, each in super().state_dict().items() if each != 1e-3}


NARROWING = Delayed("cast_narrows_amax")


def _kernel(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    return tuple(part.contiguous() for part in encode(x))


def _fake(x, codes=None, scales=None):
    shape = (*x.shape[:-1], 1)
    return (
        x.new_empty(x.shape, dtype=torch.int8) if codes is None else codes,
        x.new_empty(shape, dtype=torch.float32) if scales is None else scales,
    )


_FAKES = {
    "sound": _fake,
    "other_stride_of_size_one": lambda x: _fake(
        x, scales=x.new_empty((1, *x.shape[:-1]), dtype=torch.float32).movedim(0, -1)
    ),
    "input_strides": lambda x: _fake(x, codes=torch.empty_like(x, dtype=torch.int8)),
    "input_dtype": lambda x: _fake(x, scales=x.new_empty((*x.shape[:-1], 1))),
    "whole_blocks": lambda x: _fake(x[..., : x.shape[-1] // 32 * 32]),
    "reads_data": lambda x: _fake(x if x.max() > 0 else -x),
    "none": None,
}
OPS = {}
for _name, _function in _FAKES.items():
    OPS[_name] = torch.library.custom_op(f"toy::{_name}", _kernel, mutates_args=())
    if _function:
        OPS[_name].register_fake(_function)


def op(name, only_compiled=False):
    custom = OPS[name]
    return lambda x: encode(x) if only_compiled and not torch.compiler.is_compiling() else custom(x)
