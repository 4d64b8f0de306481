"""Quantize distilgpt2's weights with each recipe, then save and reload them.

pip install '.[all]' huggingface_hub safetensors
python examples/quantize_model.py [WEIGHTS.safetensors] [--device cuda]
"""

import argparse
import tempfile
from pathlib import Path

import torch
from safetensors.torch import load_file

import refquant as rq
from refquant import DType


def delayed_scaling(weight: torch.Tensor) -> rq.QuantizedTensor:
    """The scale comes from earlier steps, so each weight gets a quantizer and one step to learn."""
    quantizer = rq.Float8DelayedScalingQuantizer(DType.kFloat8E4M3)
    quantizer(weight)
    quantizer.update()
    return quantizer(weight)


RECIPES = {
    "FP8 delayed": delayed_scaling,
    "FP8 current": rq.Float8CurrentScalingQuantizer(DType.kFloat8E4M3),
    "FP8 1x128": rq.Float8BlockQuantizer(DType.kFloat8E4M3),
    "FP8 128x128": rq.Float8BlockQuantizer(DType.kFloat8E4M3, block=(128, 128)),
    "MXFP8": rq.MXQuantizer(DType.kFloat8E4M3),
    "MXFP6": rq.MXQuantizer(DType.kFloat6E2M3),
    "MXFP4": rq.MXQuantizer(DType.kFloat4E2M1),
    "NVFP4": rq.NVFP4Quantizer(DType.kFloat4E2M1),
    "NVFP4 16x16": rq.NVFP4Quantizer(DType.kFloat4E2M1, block=(16, 16)),
}


def load_matrices(path: Path | None, device: str) -> dict[str, torch.Tensor]:
    """The linear layers' weights. Embeddings, biases and norms are usually left alone."""
    if path is None:
        from huggingface_hub import hf_hub_download

        path = Path(hf_hub_download("distilbert/distilgpt2", "model.safetensors"))
    return {
        name: weight.to(device)
        for name, weight in load_file(path).items()
        if weight.ndim == 2 and not any(word in name for word in ("wte", "wpe", "embed"))
    }


def relative_error(weights: dict[str, torch.Tensor], quantized: dict[str, torch.Tensor]) -> float:
    """The root-mean-square error over the weights' root mean square."""
    error = sum((quantized[name].float() - w).square().sum() for name, w in weights.items())
    return float(error / sum(w.float().square().sum() for w in weights.values())) ** 0.5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("weights", nargs="?", type=Path, help="default: download distilgpt2")
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()

    weights = load_matrices(arguments.weights, arguments.device)
    count = sum(weight.numel() for weight in weights.values())
    megabytes = sum(weight.nbytes for weight in weights.values()) / 1e6
    print(f"{len(weights)} matrices, {count:,} weights, {megabytes:.1f} MB\n")
    print(f"{'recipe':<12} {'file, MB':>9} {'bits':>6} {'error':>7}  reloaded")

    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "weights.pt"
        for recipe, quantize in RECIPES.items():
            quantized = {name: quantize(weight) for name, weight in weights.items()}
            torch.save(quantized, file)
            reloaded = torch.load(file, weights_only=True)
            if not all(torch.equal(reloaded[name], quantized[name]) for name in weights):
                raise SystemExit(f"{recipe}: the reloaded weights differ")
            size, error = file.stat().st_size, relative_error(weights, reloaded)
            print(f"{recipe:<12} {size / 1e6:>9.1f} {8 * size / count:>6.2f} {error:>7.2%}  same")


if __name__ == "__main__":
    main()
