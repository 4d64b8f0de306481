"""Recognising quantize functions by name and signature, without calling them."""

from __future__ import annotations

import inspect
import re
from contextlib import suppress
from types import ModuleType

from dtypegate.worker.subjects.dtypes import required_parameters
from dtypegate.worker.subjects.members import public_attributes
from dtypegate.worker.subjects.ownership import is_own

_FORMAT = r"(mx|nv)?(fp|float|int|nf)[48]\w*|mx|e\dm\d\w*"
_QUANTIZES = re.compile(rf"(?i)(^|_)quant(i[sz]e)?(_|$)|(^|cast_|tensor_)to_({_FORMAT})$")
_DOES_MORE = re.compile(
    r"(?i)^(is|has|get|set|check|make|create)_|(^|_)(de_?quant\w*|model|module|config|kernel)(_|$)"
)
_TENSOR = re.compile(r"(?i)[axwt]|inputs?|inp|src|data(_hp)?|weights?|arr(ay)?|\w*tensor|[xw]_\w+")


def quantize_functions(module: ModuleType, package: str) -> list[dict[str, object]]:
    """For each: its `target`, its `origin`, and what it `needs` beside a tensor."""
    found: list[dict[str, object]] = []
    for name, function in public_attributes(module).items():
        if not _QUANTIZES.search(name) or _DOES_MORE.search(name) or type in type(function).__mro__:
            continue
        with suppress(Exception):  # it is no function, or has no signature or no parameter
            first, *_ = inspect.signature(function).parameters.values()
            is_tensor = _TENSOR.fullmatch(first.name) or "Tensor" in str(first.annotation)
            if is_tensor and is_own(function.__module__, package):
                needs = [each for each in required_parameters(function) if each != first.name]
                origin = f"{function.__module__}:{function.__name__}"
                target = f"{module.__name__}:{name}"
                found.append({"target": target, "origin": origin, "needs": needs})
    return found
