"""Where refquant's tests run: on the GPU if there is one, else Triton runs in its interpreter."""

import importlib.util
import os

import pytest
import torch

if not torch.cuda.is_available():
    # Triton reads this as it is imported.
    os.environ.setdefault("TRITON_INTERPRET", "1")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session", autouse=True)
def quick_interpreter():
    """Triton's interpreter patches its language anew for each call within a kernel.

    That takes two fifths of its time. Once for each module in a launch has the same effect.
    """
    if os.environ.get("TRITON_INTERPRET") != "1" or importlib.util.find_spec("triton") is None:
        return
    from triton.runtime import interpreter

    patch, launch, patched = interpreter._patch_lang, interpreter.GridExecutor.__call__, {}

    def patch_once(function):
        if function.__module__ not in patched:
            patched[function.__module__] = patch(function)
        return patched[function.__module__]

    def launch_afresh(*arguments, **options):
        patched.clear()
        return launch(*arguments, **options)

    interpreter._patch_lang, interpreter.GridExecutor.__call__ = patch_once, launch_afresh


@pytest.fixture(scope="session")
def device():
    return "cuda" if torch.cuda.is_available() else "cpu"


@pytest.fixture(
    params=[
        "torch-cpu",
        "triton-cpu",
        *(
            pytest.param(f"{name}-cuda", marks=pytest.mark.gpu)
            for name in ("torch", "triton", "cuda")
        ),
    ],
    scope="session",
)
def place(request):
    """A backend, and a device that it runs on."""
    backend, device = request.param.split("-")
    if backend == "triton" and importlib.util.find_spec("triton") is None:
        pytest.skip("needs Triton")
    if backend == "triton" and device == "cpu" and os.environ.get("TRITON_INTERPRET") != "1":
        pytest.skip("Triton compiles for the GPU in this process")
    return backend, device
