"""Imported first, to explain what refquant lacks if only the harness was installed."""

from importlib.util import find_spec

_REMEDIES = {
    "torch": "PyTorch 2.11 or later: run `pip install 'torch>=2.11'`",
    "refquant.native": (
        "its native module, refquant.native, which was not built: "
        "install a C++17 compiler, then reinstall dtypegate with `--no-cache-dir`"
    ),
}

if _missing := [name for name in _REMEDIES if find_spec(name) is None]:
    raise ModuleNotFoundError(
        "refquant needs " + "; and ".join(_REMEDIES[name] for name in _missing), name=_missing[0]
    )
