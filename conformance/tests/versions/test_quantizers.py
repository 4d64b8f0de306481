import pytest

LIBRARY = """
import torch

def quantize(x):
    scale = x.float().abs().nan_to_num(0, 0, 0).amax().clamp(min=1e-12).reshape(SHAPE) / LIMIT
    return (x.float() / scale).clamp(-448, 448).to(torch.float8_e4m3fn).view(torch.uint8), scale

def dequantize(codes, scale):
    return codes.view(torch.float8_e4m3fn).float() * scale * FACTOR
"""
SOUND = "LIMIT, FACTOR, SHAPE = 448, 1, (1,)"
NEW = {
    "same": SOUND,
    "rescaled": SOUND.replace("448", "224"),
    "reread": SOUND.replace("1,", "2,", 1),
    "reshaped": SOUND.replace("(1,)", "(1, 1)"),
}
CHECKS = ("numerics.same_bytes", "pickle.old_tensors", "pickle.new_tensors")


@pytest.fixture(scope="module")
def statuses(versions):
    table = versions()
    config = table.snapshot.with_name("config.toml")
    entries = []
    for name, new in NEW.items():
        table.write(name, SOUND, new, LIBRARY)
        entries.append(
            f'[[tool.dtypegate.subject]]\ntarget = "{name}:quantize"\nrecipe = "fp8-current"\n'
            f'dequantize = "{name}:dequantize"\n'
        )
    config.write_text("\n".join(entries))
    return {(r.subject, r.check): r.status for r in table.compare(CHECKS, config=config)}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("same", ["pass", "pass", "pass"]),
        ("rescaled", ["fail", "pass", "pass"]),
        ("reshaped", ["fail", "pass", "pass"]),
        ("reread", ["pass", "fail", "warn"]),
    ],
)
def test_bytes_and_checkpoints(statuses, name, expected):
    assert [statuses[f"{name}:quantize", check] for check in CHECKS] == expected
