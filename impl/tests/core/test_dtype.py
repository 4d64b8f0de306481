import copy
import enum
import itertools
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import refquant as rq
from refquant import DType, native

FOREIGN = enum.IntEnum("FOREIGN", {"SEVEN": 7})
NOT_TAGS = [None, True, False, 7.0, "7", "kByte", FOREIGN.SEVEN, np.int64(7), torch.float32]


def test_names_values_and_widths_never_change():
    names = "Byte Int16 Int32 Int64 Float32 Float16 BFloat16 Float8E4M3 Float8E5M2 Float8E8M0"
    names += " Float4E2M1 Float6E2M3 Float6E3M2 Int8 Int4"
    assert [(m.value, m.name) for m in DType] == list(enumerate(f"k{n}" for n in names.split()))
    assert [m.bits for m in DType] == [8, 16, 32, 64, 32, 16, 16, 8, 8, 8, 4, 6, 6, 8, 4]


def test_it_is_a_plain_int_enum_where_speed_and_compilers_need_one():
    assert issubclass(DType, enum.IntEnum)
    assert DType.__eq__ is int.__eq__
    assert DType.__hash__ is int.__hash__
    assert DType(7) is DType["kFloat8E4M3"]
    for value in (15, [], None):
        with pytest.raises(ValueError, match="not a valid DType"):
            DType(value)


@pytest.mark.parametrize("attribute", ["name", "value", "bits"])
def test_members_cannot_be_changed(attribute):
    with pytest.raises(AttributeError):
        setattr(DType.kByte, attribute, 1)


def test_the_enums_compare_and_hash_alike():
    for a, b in itertools.product(DType, repeat=2):
        for left, right in [
            (a, native.DType(b)),
            *itertools.product([native.DType(a)], (b, int(b), native.DType(b))),
        ]:
            assert (left == right, left != right, left < right) == (a is b, a is not b, a < b)
        assert (hash(native.DType(a)), bool(native.DType(a))) == (hash(a), bool(a))


@pytest.mark.parametrize("other", [None, "kByte", 0.5, torch.uint8, 1 << 80, object()])
def test_foreign_operands_are_unequal(other):
    tag = native.DType.kByte
    assert (tag == other, other == tag, tag != other) == (False, False, True)


@pytest.mark.parametrize("convert", [DType.cast, native.identity])
def test_conversion_gives_the_canonical_member(convert):
    for member in DType:
        for value in (member, native.DType(member), int(member)):
            assert convert(value) is member
    for value in NOT_TAGS:
        with pytest.raises(TypeError):
            convert(value)


@pytest.mark.parametrize("value", [-1, 15, 1 << 32, 1 << 80])
def test_unknown_values(value):
    with pytest.raises(ValueError, match=r"kFloat8E4M3 \(7\)"):
        DType.cast(value)
    with pytest.raises(ValueError, match="not a valid DType"):
        native.DType(value)
    with pytest.raises(TypeError):
        native.identity(value)


@pytest.mark.parametrize("kind", [DType, native.DType])
def test_members_pickle_and_copy_to_themselves(kind):
    for member in kind.__members__.values():
        assert all(pickle.loads(pickle.dumps(member, protocol)) is member for protocol in range(6))
        assert copy.deepcopy(member) is member


def test_torch_dtypes():
    for member in DType:
        if member.bits >= 8:
            assert DType.from_torch(member.to_torch()) is member
            assert member.to_torch().itemsize == member.itemsize
    assert {DType.from_torch(dtype): dtype for dtype in rq.FROM_TORCH} == rq.TO_TORCH
    with pytest.raises(ValueError, match=r"torch\.bfloat16"):
        DType.from_torch(torch.float64)


@pytest.mark.parametrize("member", [DType.kFloat4E2M1, DType.kFloat6E2M3])
def test_sub_byte_types_have_only_bits(member):
    with pytest.raises(ValueError, match=r"DType\.bits"):
        _ = member.itemsize
    with pytest.raises(ValueError, match="uint8"):
        member.to_torch()
    assert rq.cast_precision_bits(torch.bfloat16, native.DType(member)) == (16, member.bits)


IMPORT_FAULTS = """
import sys, torch
for folder in sys.argv[1:]:
    sys.path.insert(0, folder)
    if folder.endswith("bare"):
        sys.modules["torch"] = None
    try:
        import refquant
    except ImportError as error:
        print(error)
    for name in [name for name in sys.modules if name.startswith("refquant")]:
        del sys.modules[name]
"""


def test_import_says_what_is_wrong_even_under_dash_o(tmp_path, python):
    drifted, bare = tmp_path / "drifted", tmp_path / "bare"
    for folder in (drifted, bare):
        ignore = shutil.ignore_patterns("*.so", "__pycache__")
        shutil.copytree(Path(rq.__file__).parent, folder / "refquant", ignore=ignore)
    shutil.copy(native.__file__, drifted / "refquant")
    source = drifted / "refquant" / "dtype.py"
    source.write_text(source.read_text().replace("kInt16 = 1\n", "kInt16 = 13\n"))

    # -S keeps an editable install's import hook from finding the real package.
    env = os.environ | {"PYTHONPATH": str(Path(torch.__file__).parents[1])}
    lines = python("-S", "-O", "-c", IMPORT_FAULTS, drifted, bare, env=env).splitlines()
    assert "kInt16 is 13 in Python and 1 in C++" in lines[0]
    assert "needs PyTorch" in lines[1]
    assert "C++17 compiler" in lines[1]
