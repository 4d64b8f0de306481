"""Write a small random model, its NVFP4 checkpoint, and a copy of that with a planted mistake.

python examples/plant_fault.py FOLDER
dtypegate check FOLDER/faulty --base FOLDER/original
"""

import argparse
from pathlib import Path

import torch
from safetensors.torch import save_file

import refquant as rq

QUANTIZER = rq.NVFP4Quantizer()


def swap_nibbles(weight: rq.QuantizedTensor) -> rq.QuantizedTensor:
    """What a writer stores if it packs each pair of four-bit codes in the wrong order."""
    codes = weight.codes << 4 | weight.codes >> 4
    return rq.QuantizedTensor.from_parts(QUANTIZER, codes, weight.scales, amax=weight.amax)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder

    torch.manual_seed(0)
    names = [f"model.layers.{index}.mlp.down_proj.weight" for index in range(4)]
    original = {name: torch.randn(128, 256, dtype=torch.bfloat16) / 50 for name in names}
    sound = {name: QUANTIZER(weight) for name, weight in original.items()}
    faulty = sound | {name: swap_nibbles(sound[name]) for name in names[2:]}

    (folder / "original").mkdir(parents=True, exist_ok=True)
    save_file(original, folder / "original" / "model.safetensors")
    rq.save_safetensors(sound, folder / "sound")
    rq.save_safetensors(faulty, folder / "faulty")


if __name__ == "__main__":
    main()
