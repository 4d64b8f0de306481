"""Published libraries. A file that no wheel holds is looked for in the folders of `sys.path`."""

import importlib.metadata
import sys
from pathlib import Path

import pytest

import dtypegate

pytestmark = pytest.mark.usefixtures("compiler")
LACKING = ("kInt16", "kInt64", "kFloat8E8M0")


def require(name, version):
    if version not in [each.version for each in importlib.metadata.distributions(name=name)]:
        pytest.skip(f"needs {name} {version}")


def find(file):
    found = (Path(folder, file) for folder in sys.path)
    return next(filter(Path.exists, found), None) or pytest.skip(f"needs {file}")


def check(*targets, **options):
    return dtypegate.check(*targets, suites=["sync"], jobs=1, **options)


def faults(results):
    return [(r.status, r.check, r.members) for r in results if r.status not in ("pass", "skip")]


def test_ggufs_size_table_need_not_be_one_to_one():
    require("gguf", "0.19.0")
    results = check("gguf:GGMLQuantizationType", maps=["gguf:GGML_QUANT_SIZES"])
    assert not faults(results)
    assert [each.check for each in results if each.status == "pass"] == ["sync.map_complete"]


def test_ggufs_q8_1_is_four_bytes_too_long():
    require("gguf", "0.19.0")
    results = check(
        "gguf:GGMLQuantizationType",
        header=[find("ggml/include/ggml.h"), find("ggml/src/ggml-common.h")],
        define=["GGML_COMMON_DECL_CPP"],
        subset=True,
        facts=["gguf:GGML_QUANT_SIZES[1]=sizeof(block_{lower})"],
        unmapped=["F32", "F16", "BF16", "F64", "I8", "I16", "I32", "I64"],
    )
    assert faults(results) == [("fail", "sync.facts", ("Q8_1",))]


@pytest.mark.parametrize("declared", [[], ["GGML_"]])
def test_gguf_pairs_with_ggml_h_without_its_prefix(declared):
    require("gguf", "0.19.0")
    options = {"subset": True, "strip_prefix": declared, "must_pair": ["*Quant*", "TokenType"]}
    results = check("gguf", header=find("ggml/include/ggml.h"), **options)
    passed = {each.subject for each in results if each.status == "pass"}
    assert "gguf:GGMLQuantizationType" in passed
    assert any("the prefix GGML_TYPE_" in each.message for each in results)
    assert {r.subject for r in results if r.status in ("error", "fail")} == {"gguf:TokenType"}


def test_cutlass_pairs_whatever_the_case():
    require("nvidia-cutlass", "4.2.0.0")
    header = "pkg:cutlass_library/source/tools/library/include/cutlass/library/types.h"
    results = check(
        "cutlass_library:DataType", header=header, enum="NumericTypeID", ignore_case=True
    )
    lone = next(each for each in results if each.status == "fail")
    assert lone.members == ("e4m3", "e5m2", "e3m2", "e2m3", "e2m1", "ue8m0", "ue4m3")
    assert 'e2m3 = "kFE2M3"' in lone.sides["hint"]
    assert 'ue4m3 = "kFUE4M3"' in lone.sides["hint"]


def test_transformer_engine_is_gated_without_a_gpu():
    require("transformer_engine", "2.20.2")
    assert faults(check(profile="transformer-engine")) == [("fail", "sync.names", LACKING)]


def test_transformer_engines_binding_lacks_the_same_members():
    require("transformer_engine", "2.20.2")
    binding = find("common_headers/common/util/pybind_helper.h")
    include = ["pkg:transformer_engine/common/include"]
    assert faults(check(f"{binding}:DType", include=include)) == [("fail", "sync.names", LACKING)]
    python = "pkg:transformer_engine/pytorch/constants.py:DType"
    assert not faults(check(python, mirror=f"{binding}:DType", include=include))
