"""The executor cache: requests map to prepared launches, which share compiled kernels."""

from __future__ import annotations

import functools
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar, cast

MAX_LAUNCHES = 1024  # Of each operation.
MAX_KERNELS = 1024

T = TypeVar("T")

_launch_caches: list[functools._lru_cache_wrapper[Any]] = []
_kernels: OrderedDict[Hashable, Any] = OrderedDict()
_compilations = 0
_compile_lock = threading.RLock()


class CacheInfo(NamedTuple):
    hits: int
    misses: int
    compilations: int
    size: int
    max_size: int


def cached_launches(prepare: Callable[..., T]) -> Callable[..., T]:
    """Keep the launches that `prepare` returns. A hit runs no Python code and takes no lock."""
    cached = functools.lru_cache(maxsize=MAX_LAUNCHES)(prepare)
    _launch_caches.append(cached)
    return cached


def compiled(key: Hashable, build: Callable[[], T]) -> T:
    """The kernel for these compile-time parameters, built once however many threads ask."""
    global _compilations
    with _compile_lock:
        if key not in _kernels:
            _kernels[key] = build()
            _compilations += 1
            if len(_kernels) > MAX_KERNELS:
                _kernels.popitem(last=False)
        _kernels.move_to_end(key)
        return cast(T, _kernels[key])


def cache_info() -> CacheInfo:
    """Hits, misses and kernel compilations since the last `cache_clear()`, and launches held."""
    levels = [cache.cache_info() for cache in _launch_caches]
    return CacheInfo(
        hits=sum(level.hits for level in levels),
        misses=sum(level.misses for level in levels),
        compilations=_compilations,
        size=sum(level.currsize for level in levels),
        max_size=MAX_LAUNCHES * len(levels),
    )


def cache_clear() -> None:
    """Forget every launch and compiled kernel, and zero the counters."""
    global _compilations
    with _compile_lock:
        for cache in _launch_caches:
            cache.cache_clear()
        _kernels.clear()
        _compilations = 0
