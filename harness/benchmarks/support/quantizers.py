"""One quantizer for each recipe."""

from dtypegate.worker.subjects.references import resolve

_CALLS = {
    "fp8-delayed": "Float8DelayedScalingQuantizer(DType.kFloat8E4M3, {})",
    "fp8-current": "Float8CurrentScalingQuantizer(DType.kFloat8E4M3, {})",
    "fp8-block": "Float8BlockQuantizer(DType.kFloat8E4M3, {})",
    "mxfp8": "MXQuantizer(DType.kFloat8E4M3, {})",
    "mxfp4": "MXQuantizer(DType.kFloat4E2M1, {})",
    "nvfp4": "NVFP4Quantizer(DType.kFloat4E2M1, {})",
}
RECIPES = list(_CALLS)


def target(recipe, backend="auto"):
    return "refquant:" + _CALLS[recipe].format(f"backend={backend!r}")


def build(recipe, backend="auto"):
    return resolve(target(recipe, backend)).obj
