"""Check what compressed-tensors and ModelOpt really write on a CPU, in each of their formats.

    python conformance/benchmarks/real_writers.py FOLDER [--model NAME]

Each export is kept in FOLDER, and used again if it is there. It must have no failure against its
base, and decode to the values that its own library gives.
"""

from __future__ import annotations

import argparse
import copy
import json
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, CompressedTensorsConfig

import dtypegate
from dtypegate_suites.checkpoints.matrix import matrix_of
from dtypegate_suites.checkpoints.model import open_model

#: Presets, with what is changed in their weights. SmolLM2's width of 576 holds no groups of 128.
COMPRESSED_TENSORS: dict[str, dict[str, Any]] = {
    **{name: {} for name in ("FP8", "FP8_DYNAMIC", "FP8_BLOCK", "W8A8", "NVFP4", "NVFP4A16")},
    **{name: {} for name in ("MXFP4", "MXFP6A16", "MXFP8")},
    **{name: {"group_size": 64} for name in ("W3A16", "W4A16", "W4A16_ASYM", "W8A16")},
}
#: `NAME_CFG` of `modelopt.torch.quantization`.
MODELOPT = (
    *("FP8_DEFAULT", "FP8_PER_CHANNEL_PER_TOKEN", "FP8_2D_BLOCKWISE_WEIGHT_ONLY"),
    *("INT8_WEIGHT_ONLY", "INT8_SMOOTHQUANT", "INT4_AWQ", "W4A8_AWQ_BETA"),
    *("NVFP4_DEFAULT", "W4A16_NVFP4", "NVFP4_MLP_ONLY", "W4A8_NVFP4_FP8"),
    *("MXFP8_DEFAULT", "MXFP4_DEFAULT", "W4A8_MXFP4_FP8"),
)
_FUSED = (("q_proj", "k_proj", "v_proj"), ("gate_proj", "up_proj"))


def _calibrate(model: Any) -> None:
    generator = torch.Generator().manual_seed(0)
    model(torch.randint(model.config.vocab_size, (1, 16), generator=generator))


@torch.no_grad()
def write_compressed_tensors(base: Path, preset: str, folder: Path) -> None:
    """Scales come from each block's least and greatest value, as llm-compressor's observers do."""
    from compressed_tensors import ModelCompressor
    from compressed_tensors import quantization as ct
    from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

    model = AutoModelForCausalLM.from_pretrained(base)
    layers = {n: m for n, m in model.named_modules() if n.endswith("_proj")}
    inputs: dict[Any, torch.Tensor] = {}
    for layer in layers.values():
        layer.register_forward_pre_hook(lambda m, x: inputs.update({m: x[0].abs().max()}))
    _calibrate(model)
    scheme = ct.preset_name_to_scheme(preset, ["Linear"])
    args = scheme.weights = scheme.weights.model_copy(update=COMPRESSED_TENSORS[preset])
    config = ct.QuantizationConfig(config_groups={"group_0": scheme}, ignore=["lm_head"])
    ct.apply_quantization_config(model, config)
    for name, layer in layers.items():
        parent, _, leaf = name.rpartition(".")
        global_scale, seen = None, inputs[layer].float()
        if hasattr(layer, "weight_global_scale"):
            fused = next((group for group in _FUSED if leaf in group), (leaf,))
            amax = max(layers[f"{parent}.{each}"].weight.abs().max() for each in fused).float()
            global_scale = layer.weight_global_scale.data = generate_gparam(-amax, amax)
        rows, columns = layer.weight.shape
        height = rows if args.strategy == "tensor" else 1
        height, width = args.block_structure or (height, args.group_size or columns)
        padded = torch.nn.functional.pad(layer.weight, (0, -columns % width, 0, -rows % height))
        blocks = padded.unflatten(1, (-1, width)).unflatten(0, (-1, height))
        scale, zero = calculate_qparams(
            blocks.amin((1, 3)), blocks.amax((1, 3)), args, global_scale
        )
        layer.weight_scale.copy_(scale.reshape(layer.weight_scale.shape))
        if not args.symmetric:
            layer.weight_zero_point.copy_(zero)
        if hasattr(layer, "input_global_scale"):
            layer.input_global_scale.copy_(generate_gparam(-seen, seen))
        if hasattr(layer, "input_scale"):
            layer.input_scale.copy_(calculate_qparams(-seen, seen, scheme.input_activations)[0])
        layer.quantization_status = ct.QuantizationStatus.FROZEN
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.save_pretrained(folder, max_shard_size="80MB")
    compressor.update_config(folder)


def read_compressed_tensors(folder: Path) -> dict[str, torch.Tensor]:
    """Each layer's weight as transformers loads it."""
    config = CompressedTensorsConfig(dequantize=True)
    model = AutoModelForCausalLM.from_pretrained(folder, quantization_config=config)
    return {n: m.weight.detach() for n, m in model.named_modules() if n.endswith("_proj")}


@torch.no_grad()
def write_modelopt(base: Path, preset: str, folder: Path) -> None:
    import modelopt.torch.quantization as mtq
    from modelopt.torch.export import export_hf_checkpoint

    model = AutoModelForCausalLM.from_pretrained(base)
    config = copy.deepcopy(getattr(mtq, f"{preset}_CFG"))
    _halve_blocks(config)
    export_hf_checkpoint(mtq.quantize(model, config, _calibrate), export_dir=folder)


def _halve_blocks(config: Any) -> None:
    """SmolLM2's width of 576 holds no blocks of 128."""
    if isinstance(config, dict):
        config.update({axis: 64 for axis in (-1, -2) if config.get(axis) == 128})
        config = list(config.values())
    for each in config if isinstance(config, list) else ():
        _halve_blocks(each)


def read_modelopt(folder: Path) -> dict[str, torch.Tensor]:
    """Each layer's weight from ModelOpt's `dequantize`. It has none for its exported INT4."""
    from modelopt.torch.export.quant_utils import from_quantized_weight
    from modelopt.torch.quantization import qtensor

    config = json.loads((folder / "hf_quant_config.json").read_text())["quantization"]
    algorithm, size = config["quant_algo"], config.get("group_size")
    tensors = {k: v for file in folder.glob("*.safetensors") for k, v in load_file(file).items()}

    def decode(name: str) -> torch.Tensor:
        codes, scale = tensors[f"{name}.weight"], tensors[f"{name}.weight_scale"]
        if codes.dtype == torch.int8:
            return from_quantized_weight(codes, scale, "int8_wo", torch.float32)
        shape = (codes.shape[0], codes.shape[1] * (2 if codes.dtype == torch.uint8 else 1))
        kind = next(each for each in ("NVFP4", "MXFP4", "MXFP8", "FP8") if each in algorithm)
        given = {"scale": scale, "double_scale": tensors.get(f"{name}.weight_scale_2")}
        if algorithm == "FP8_PB_WO":
            given.update(scale=scale[:, 0, :, 0], block_sizes={-1: size, -2: size})
        elif kind == "FP8":
            given.update(scale=scale.reshape(-1, 1))
        else:
            given.update(block_sizes={-1: size})
        tensor = getattr(qtensor, f"{kind}QTensor")(shape, torch.float32, codes)
        return tensor.dequantize(torch.float32, **given)

    if algorithm in ("W4A16_AWQ", "W4A8_AWQ"):
        return {}
    names = [key.removesuffix(".weight_scale") for key in tensors if key.endswith(".weight_scale")]
    return {name: decode(name) for name in names}


WRITERS = {
    **{f"ct-{p}": (write_compressed_tensors, read_compressed_tensors) for p in COMPRESSED_TENSORS},
    **{f"mo-{p}": (write_modelopt, read_modelopt) for p in MODELOPT},
}


def export(base: Path, name: str, folder: Path) -> Path:
    if not (folder / name / "config.json").exists():
        WRITERS[name][0](base, name.partition("-")[2], folder / name)
    return folder / name


def largest_difference(folder: Path) -> float | None:
    """Between our values and the library's, relative to each. None if the library gives none."""
    layers, differences = open_model(str(folder)).layers, []
    for name, theirs in WRITERS[folder.name][1](folder).items():
        ours = torch.from_numpy(matrix_of(layers[name]).rows(0, len(theirs)))
        apart = (ours.to(theirs.dtype).float() - theirs.float()).abs() / ours.abs().clamp(1e-30)
        differences.append(apart.max().item())
    return max(differences, default=None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    given = parser.parse_args()
    base = Path(snapshot_download(given.model, allow_patterns=["*.json", "model*.safetensors"]))
    print("| export | failures and warnings | largest error over the least | from the loader |")
    print("|---|---|---|---|")
    for name in WRITERS:
        folder = export(base, name, given.folder)
        results = [*dtypegate.check(str(folder)), *dtypegate.check(str(folder), base=base)]
        faults = {each.check for each in results if each.status not in ("pass", "skip")}
        errors = (pair for each in results for pair in (each.layer_errors or {}).values())
        ratio = max(error / least for error, least in errors)
        difference = largest_difference(folder)
        cells = [name, ", ".join(faults) or "none", f"{ratio:.2f}"]
        cells.append("no loader" if difference is None else f"{difference:.1e}")
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
