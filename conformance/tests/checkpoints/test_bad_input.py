"""Bad files get a message that names the file and the cause, and never a pass."""

import copy
import json
import random

import numpy as np
import pytest
from toy_checkpoints import FORMATS, Toy, decoder, quantized

from dtypegate.authoring import UsageError
from dtypegate_suites.checkpoints import files

SHARD, INDEX = "model-00002-of-00003.safetensors", "model.safetensors.index.json"
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 4096\n"


@pytest.fixture
def folder(base, saved):
    return saved(quantized(base, "ct-nvfp4"), shards=3)


def in_header(change):
    def damage(data):
        end = 8 + int.from_bytes(data[:8], "little")
        header = json.loads(data[8:end])
        change(next(iter(header.values())))
        text = json.dumps(header).encode()
        return len(text).to_bytes(8, "little") + text + data[end:]

    return damage


@pytest.mark.parametrize(
    ("damage", "cause", "status"),
    [
        (lambda data: data[:-1], "truncated", "fail"),
        (lambda data: data[:100], "truncated", "fail"),
        (lambda data: b"", "truncated", "fail"),
        (lambda data: POINTER, "lfs-pointer", "error"),
        (lambda data: data + b"more", "bad-header", "fail"),
        (lambda data: b"\xff" * 8 + data[8:], "bad-header", "fail"),
        (lambda data: data[:8] + b"[" + data[9:], "bad-header", "fail"),
        (in_header(lambda it: it.update(shape=[2**40, 2**40])), "bad-header", "fail"),
        (in_header(lambda it: it.update(shape=[-1])), "bad-header", "fail"),
        (in_header(lambda it: it.update(dtype="F7")), "bad-header", "fail"),
        (in_header(lambda it: it.update(data_offsets=[0, 2**50])), "truncated", "fail"),
        (in_header(lambda it: it.update(data_offsets="ab")), "bad-header", "fail"),
    ],
)
def test_a_damaged_shard(damage, cause, status, folder, findings):
    (folder / SHARD).write_bytes(damage((folder / SHARD).read_bytes()))
    found = findings(folder)
    assert [key for key, each in found.items() if each.status in ("fail", "error")] == [
        f"files/{cause}"
    ]
    assert found[f"files/{cause}"].status == status
    assert found[f"files/{cause}"].message.startswith(SHARD)
    assert found["scales/unread-files"].status == "skip"


def test_a_missing_shard_and_index(folder, findings):
    (folder / SHARD).unlink()
    assert findings(folder)["files/missing-file"].message == f"{SHARD} is missing"
    (folder / INDEX).unlink()
    assert {"files/missing-file", "files/no-index"} <= findings(folder).keys()


@pytest.mark.parametrize("is_absolute", [False, True])
def test_an_index_that_points_outside(is_absolute, folder, findings):
    moved = (folder / SHARD).rename(folder.parent / SHARD)
    place = str(moved) if is_absolute else f"../{SHARD}"
    (folder / INDEX).write_text((folder / INDEX).read_text().replace(SHARD, place))
    assert findings(folder)["files/outside"].message.startswith(place)


def test_links_as_in_the_hubs_cache(folder, faults):
    (folder / SHARD).symlink_to((folder / SHARD).rename(folder.parent / "blob"))
    assert faults(folder) == {}


def test_an_index_that_disagrees(folder, faults):
    places = json.loads((folder / INDEX).read_text())["weight_map"]
    del places["lm_head.weight"]
    places["model.embed_tokens.weight"] = SHARD
    (folder / INDEX).write_text(json.dumps({"weight_map": places}))
    assert faults(folder) == {
        "files/not-in-index": ("fail", "lm_head.weight"),
        "files/not-in-shard": ("fail", "model.embed_tokens.weight"),
    }


def test_one_shard_alone(folder, findings):
    found = findings(folder / SHARD)
    assert found["files/one-shard"].status == "skip"
    assert {each.status for each in found.values()} <= {"pass", "skip"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_and_crlf(encoding, folder, findings):
    clean = findings(folder)
    for file in (folder / "config.json", folder / INDEX):
        file.write_bytes(file.read_text().replace("\n", "\r\n").encode(encoding))
    assert findings(folder) == clean


def test_the_limit_on_tensors(folder, findings, monkeypatch):
    monkeypatch.setattr(files, "TENSORS", 20)
    with pytest.raises(UsageError, match=rf"{INDEX}.*limit of 20 tensors"):
        findings(folder)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"quant_method": "bitsandbytes"}, "'bitsandbytes', a format that dtypegate does not know"),
        ({"format": "lut-b"}, "'lut-b', a format that dtypegate does not know"),
        ({"ignore": "lm_head"}, "config.json are wrong: `ignore` must be a list"),
        ({"ignore": ["re:("]}, "config.json are wrong: missing \\)"),
    ],
)
def test_settings_that_cannot_be_used(settings, words, base, findings):
    toy = quantized(base, "ct-int4")
    toy.settings.update(settings)
    with pytest.raises(UsageError, match=words):
        findings(toy)


def test_what_is_no_quantized_checkpoint(base, findings, tmp_path):
    (tmp_path / "model.bin").write_bytes(b"")
    for target, words in (
        (base, "has nothing quantized in it"),
        (tmp_path, "holds no .safetensors file"),
        (tmp_path / "model.bin", "nothing is unpickled"),
        (tmp_path / "absent", "does not exist"),
    ):
        with pytest.raises(UsageError, match=words):
            findings(target)


def test_a_wrong_base(base, folder, saved, faults):
    assert faults(folder, decoder(blocks=2)) == {"accuracy/other-architecture": ("error",)}
    narrow = Toy({name: each[..., :64] for name, each in base.tensors.items()}, {})
    assert faults(folder, narrow) == {"accuracy/other-architecture": ("error",)}
    others = Toy({name: np.flip(each) for name, each in base.tensors.items()}, base.config)
    assert faults(folder, others) == {"accuracy/other-weights": ("error",)}
    (cut := saved(base, shards=3) / SHARD).write_bytes(POINTER)
    with pytest.raises(UsageError, match=f"in the base .*{SHARD} is a Git LFS pointer"):
        faults(folder, cut.parent)


def test_a_base_that_is_the_checkpoint(folder, findings, tmp_path):
    (tmp_path / "link").symlink_to(folder)
    with pytest.raises(UsageError, match="the checkpoint itself"):
        findings(folder, tmp_path / "link")


def test_two_configs_that_disagree(base, saved, faults):
    folder = saved(toy := quantized(base, "gptq"))
    (folder / "quantize_config.json").write_text(json.dumps(toy.settings))
    assert faults(folder) == {}
    (folder / "quantize_config.json").write_text(json.dumps(toy.settings | {"bits": 8}))
    assert faults(folder) == {"config/conflict": ("fail",)}


def test_damage_at_random_raises_only_usage_errors(saved, findings):
    choose, small = random.Random(0), decoder(blocks=1)
    base = saved(small)
    toys = [quantized(small, format) for format in FORMATS]
    odd = [None, -1, 0, 3, 2**70, 1.5, "", "x", [], [0], [[]], {}, {"a": 1}, True]
    for sound in toys * 6:
        toy = Toy(dict(sound.tensors), copy.deepcopy(sound.config))
        name = choose.choice([name for name in toy.tensors if "down_proj" in name])
        tensor, table = toy.tensors[name], toy.config
        if choose.random() < 0.5:
            while isinstance(table[key := choose.choice(list(table))], dict) or table is toy.config:
                table = table[key] if isinstance(table[key], dict) else toy.settings
            table[key] = choose.choice(odd)
        else:
            noise = np.frombuffer(choose.randbytes(tensor.nbytes), tensor.dtype)
            forms = [noise, noise[:0], tensor[None], tensor.T, noise.view(np.uint8), noise[0]]
            toy.tensors[name] = np.array(
                choose.choice([*forms, *[noise.reshape(tensor.shape)] * 3])
            )
        try:
            assert findings(toy, base)
        except UsageError as error:
            assert "model" in str(error)
