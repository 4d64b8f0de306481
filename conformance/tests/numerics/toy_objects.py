"""Quantizer objects and compiled functions, sound or with the one fault that their name gives."""

import enum
import threading

import torch


class Element(enum.Enum):
    E4M3 = "float8_e4m3fn"
    E5M2 = "float8_e5m2"


def plain(x, dtype=torch.float8_e4m3fn):
    scale = x.abs().amax(1, keepdim=True).float() / 256
    return (x / scale).to(dtype).view(torch.uint8), scale


def breaks_the_graph(x):
    return plain(x if x.abs().max() > 0 else x + 1)


def differs_when_compiled(x):
    return plain(-x if torch.compiler.is_compiling() else x)


def rounds_otherwise_when_compiled(x):
    return plain((x.float() * 1.001) if torch.compiler.is_compiling() else x)


def differs_for_compiled_views(x):
    return plain(-x if torch.compiler.is_compiling() and not x.is_contiguous() else x)


def recompiles_by_rows(x):
    bands = [plain(x[start : start + 128]) for start in range(0, len(x), 128)]
    return tuple(torch.cat(parts) for parts in zip(*bands, strict=True))


class Result:
    def __init__(self, codes, scales):
        self.codes, self.scales = codes, scales


class Sound:
    def __init__(self, element, negate=False):
        self.dtype, self.negate = element.value, negate

    def __call__(self, x):
        return Result(*plain(-x if self.negate else x, getattr(torch, self.dtype)))

    def key(self):
        return self.dtype, self.negate

    def __eq__(self, other):
        return self.key() == other.key() if isinstance(other, Sound) else NotImplemented

    def __hash__(self):
        return hash(self.key())


class HashesByIdentity(Sound):
    __hash__ = object.__hash__


class TrustsTheOperand(Sound):
    __hash__ = Sound.__hash__

    def __eq__(self, other):
        return self.key() == other.key()


class IgnoresTheElement(Sound):
    def key(self):
        return self.negate


class HoldsALock(Sound):
    def __call__(self, x):
        self.lock = threading.Lock()
        return super().__call__(x)


class ForgetsAFlag(Sound):
    def __reduce__(self):
        return type(self), (Element(self.dtype),)


class StoresItsHash(Sound):
    def __init__(self, element, negate=False):
        super().__init__(element, negate)
        self.hash = hash(self.key())

    def __hash__(self):
        return self.hash


class ReducesToAMethod(Sound):
    @classmethod
    def rebuild(cls, dtype, negate):
        return cls(Element(dtype), negate)

    def __reduce__(self):
        return self.rebuild, self.key()


class LossyResult(Result):
    def __reduce__(self):
        return LossyResult, (self.codes, self.scales.half().float())


class RoundsSavedScales(Sound):
    def __call__(self, x):
        return LossyResult(*plain(x * 1e-6))


class Unhashable(torch.Tensor):
    __hash__ = None


class GivesUnhashableTensors(Sound):
    def __call__(self, x):
        result = x.clone().as_subclass(Unhashable)
        result.codes, result.scales = plain(x)
        return result


_traced = []


def _first_traced_dtype(dtype):
    _traced.append(dtype)
    return _traced[0]


class GoesStale(Sound):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        # Not as a decorator: this imports Dynamo, which would slow every user of the module.
        torch.compiler.assume_constant_result(_first_traced_dtype)

    def __call__(self, x):
        dtype = _first_traced_dtype(self.dtype) if torch.compiler.is_compiling() else self.dtype
        return Result(*plain(x, getattr(torch, dtype)))


def hides_its_reason(*arguments):
    raise RuntimeError("the backend raised:\nOSError: no kernel image")


class CannotBeSaved(Sound):
    __reduce__ = hides_its_reason


class CannotBeLoaded(Sound):
    def __setstate__(self, state):
        hides_its_reason()
