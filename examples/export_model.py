"""Quantize a language model, save it as safetensors, and load that in transformers.

pip install '.[all]' transformers compressed-tensors
python examples/export_model.py FOLDER [--model NAME] [--recipe nvfp4]
dtypegate check FOLDER
"""

import argparse
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import refquant as rq
from refquant import DType

RECIPES = {
    "fp8-row": rq.Float8BlockQuantizer(DType.kFloat8E4M3, block="row"),
    "int8": rq.IntQuantizer(DType.kInt8),
    "int4": rq.IntQuantizer(DType.kInt4, block=(1, 64), symmetric=False),
    "mxfp8": rq.MXQuantizer(DType.kFloat8E4M3),
    "mxfp4": rq.MXQuantizer(DType.kFloat4E2M1),
    "nvfp4": rq.NVFP4Quantizer(),
}
# Engines join these into one layer, which has one global scale.
FUSED = ("q_proj", "k_proj", "v_proj"), ("gate_proj", "up_proj")
TEXT = Path(__file__).parents[1] / "LICENSE"


def quantize(model: torch.nn.Module, quantizer: rq.Quantizer) -> None:
    """Every linear layer but the head."""
    layers = {
        name: layer
        for name, layer in model.named_modules()
        if isinstance(layer, torch.nn.Linear) and layer is not model.get_output_embeddings()
    }
    amaxes = {name: layer.weight.abs().max() for name, layer in layers.items()}
    for name, layer in layers.items():
        parent, _, own = name.rpartition(".")
        siblings = next((names for names in FUSED if own in names), [own])
        amax = max(amaxes.get(f"{parent}.{sibling}", amaxes[name]) for sibling in siblings)
        given = {"amax": amax} if isinstance(quantizer, rq.NVFP4Quantizer) else {}
        layer.weight = torch.nn.Parameter(quantizer(layer.weight, **given), requires_grad=False)


def perplexity(model: torch.nn.Module, tokens: torch.Tensor) -> float:
    return float(model(tokens, labels=tokens).loss.exp())


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--recipe", choices=RECIPES, default="fp8-row")
    arguments = parser.parse_args()

    # compressed-tensors decodes byte scales to bfloat16, and rounds others to the model's dtype.
    has_byte_scales = isinstance(RECIPES[arguments.recipe], rq.MXQuantizer | rq.NVFP4Quantizer)
    dtype = torch.bfloat16 if has_byte_scales else torch.float32
    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    text = " ".join(TEXT.read_text(encoding="utf-8").split())
    tokens = tokenizer(text, return_tensors="pt").input_ids[:, :512]
    model = AutoModelForCausalLM.from_pretrained(arguments.model, dtype=dtype)
    print(f"perplexity of the original:     {perplexity(model, tokens):.3f}")

    quantize(model, RECIPES[arguments.recipe])
    print(f"with refquant's weights:        {perplexity(model, tokens):.3f}")

    rq.save_safetensors(model.state_dict(), arguments.folder, model.config)
    tokenizer.save_pretrained(arguments.folder)
    loaded = AutoModelForCausalLM.from_pretrained(arguments.folder, dtype=dtype)
    print(f"as transformers loads the file: {perplexity(loaded, tokens):.3f}")


if __name__ == "__main__":
    main()
