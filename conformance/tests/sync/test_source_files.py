"""Targets that are files: Python, bindings, headers and .proto."""

import pytest

import dtypegate
from dtypegate.authoring import UsageError
from dtypegate.headers.proto import find_protoc
from dtypegate.model.results import Report
from dtypegate.reports import github

pytestmark = pytest.mark.usefixtures("compiler")

FILES = {
    "dtype.h": """\
        #pragma once
        namespace lib {
        enum class DType { kByte, kInt16, kHalf = 5, kBFloat16, kNumTypes };
        constexpr DType kBrain = DType::kBFloat16;
        }
        enum LibDType { kLIBByte, kLIBInt16, kLIBHalf = 5, kLIBBFloat16, kLIBNumTypes };
        enum OldDType { OLD_BYTE, OLD_INT16, OLD_BFLOAT16 = 5, OLD_HALF };
    """,
    "constants.py": """\
        import enum
        import needs_a_gpu as native
        raise SystemExit("this file is never run")

        class DType(enum.IntEnum):
            kByte = int(native.DType.kByte)
            kHalf = int(native.DType.kHalf)
            kBFloat16 = native.DType.kBFloat16.value

        class Crossed(enum.IntEnum):
            kByte = int(native.DType.kByte)
            kHalf = int(native.DType.kBFloat16)
            kBFloat16 = int(native.DType.kBFloat16)

        class Computed(enum.IntEnum):
            kByte = 0
            kHalf = native.lookup("half")
            kBFloat16 = 7

        @native.register
        class Decorated(enum.IntEnum):
            kByte = 0

        TO_TORCH = {DType.kByte: native.uint8, DType.kHalf: native.half}
        FROM_TORCH = {value: key for key, value in TO_TORCH.items()}
        FILLED_LATER = {}
        FILLED_LATER.update(native.table())
    """,
    "plain.py": """\
        import enum
        DType = enum.IntEnum("DType", {"kByte": 0, "kHalf": 5, "kBFloat16": 6})
    """,
    "macro.h": """\
        #include <pybind11/pybind11.h>
        #include "dtype.h"
        #define DECLARE(m)                                   \\
          pybind11::enum_<lib::DType>(m, "DType")            \\
              .value("kByte", lib::DType::kByte)             \\
              .value("kHalf", lib::DType::kHalf)             \\
              .value("kBFloat16", lib::kBrain);              \\
          pybind11::enum_<lib::DType>(m, "Neighbour")        \\
              .value("kByte", lib::DType::kByte)             \\
              .value("kHalf", lib::DType::kBFloat16)         \\
              .value("kBFloat16", lib::DType::kBFloat16);
    """,
    "alone.cpp": """\
        #include <nanobind/nanobind.h>
        NB_MODULE(ext, m) {
          nb::enum_<DType>(m, "DType").value("kByte", DType::kByte).value("kHalf", DType::kHalf);
          nb::enum_<DType>(m, "Guarded")
        #ifdef WITH_HALF
            .value("kHalf", DType::kHalf)
        #endif
            .value("kByte", DType::kByte);
          nb::enum_<DType>(m, "Listed").value("kByte", DType::kByte) FOR_EACH_FLOAT(BIND);
        }
    """,
    "typed.cpp": """\
        #include "dtype.h"
        #define SAME(name) .value(#name, lib::DType::name)
        void bind(py::module_ m) {
          auto tag = py::native_enum<lib::DType>(m, "Tag", "enum.IntEnum") SAME(kByte);
          tag.value("kHalf", lib::DType::kByte) SAME(kBFloat16).finalize();
        }
    """,
    "more.cpp": """\
        #include "dtype.h"
        #define BOTH .value("kByte", lib::DType::kByte).value("kHalf", lib::DType::kHalf)
        void bind(py::module_ m) {
          py::enum_<lib::DType>(m, "Aliased") BOTH.value("kFloat16", lib::DType::kHalf);
          py::enum_<lib::DType>(m, "Misspelt") BOTH.value("kInt61", lib::DType::kInt16);
          py::native_enum<lib::DType>(m, "Unfinished", "enum.Enum") BOTH;
        }
    """,
    "kinds.rs": "enum DType { Byte }",
}
HEADER = {"header": "dtype.h", "enum": "lib::DType"}
PART = {**HEADER, "omit": "kInt16"}
UNREAD = ["error run.load"]
CASES = {
    "lacking": ("constants.py:DType", HEADER, ["fail sync.names kInt16"]),
    "sound": ("constants.py:DType", PART, []),
    "crossed": ("constants.py:Crossed", PART, ["fail sync.values kHalf"]),
    "computed": (
        "constants.py:Computed",
        PART,
        ["error sync.values kHalf", "fail sync.values kBFloat16"],
    ),
    "decorated": ("constants.py:Decorated", PART, UNREAD),
    "misspelt": ("constants.py:Dtype", PART, UNREAD),
    "through its binding": ("constants.py:DType", {"mirror": "macro.h:DType"}, []),
    "through a wrong binding": (
        "constants.py:DType",
        {"mirror": "macro.h:Neighbour"},
        ["fail sync.values kHalf"],
    ),
    "against a module": (
        "constants.py:Crossed",
        {"mirror": "plain:DType"},
        ["fail sync.values kHalf"],
    ),
    "as the mirror": ("plain:DType", {"mirror": "macro.h:Neighbour"}, ["fail sync.values kHalf"]),
    "binding": ("macro.h:DType", {"omit": "kInt16"}, []),
    "neighbour": ("macro.h:Neighbour", PART, ["fail sync.values kHalf"]),
    "by its C++ name": ("typed.cpp:DType", PART, ["fail sync.values kHalf"]),
    "among the headers": (
        "constants.py:DType",
        {**PART, "header": ["dtype.h", "typed.cpp"]},
        ["fail sync.values kHalf"],
    ),
    "as the header": (
        "plain:DType",
        {"header": "typed.cpp", "enum": "Tag"},
        ["fail sync.values kHalf"],
    ),
    "second name": ("more.cpp:Aliased", {"subset": True}, ["warn sync.names kFloat16"]),
    "misspelt name": ("more.cpp:Misspelt", {"subset": True}, ["fail sync.names kInt61"]),
    "not finalized": ("more.cpp:Unfinished", {"subset": True}, UNREAD),
    "header apart": ("alone.cpp:DType", PART, ["fail sync.names kBFloat16"]),
    "no header": ("alone.cpp:DType", {}, ["error sync.names", "error sync.values"]),
    "guarded": ("alone.cpp:Guarded", PART, UNREAD),
    "defined": ("alone.cpp:Guarded", {**HEADER, "subset": True, "define": "WITH_HALF"}, []),
    "missing macro": ("alone.cpp:Listed", PART, UNREAD),
    "two headers": ("dtype.h:LibDType", HEADER, []),
    "two headers, swapped": (
        "dtype.h:OldDType",
        HEADER,
        ["fail sync.values OLD_BFLOAT16 OLD_HALF"],
    ),
    "itself": ("dtype.h:lib::DType", HEADER, ["error sync.names", "error sync.values"]),
    "tables": (
        "constants.py:DType",
        {"maps": ["constants.py:TO_TORCH", "constants.py:FROM_TORCH", "constants.py:FILLED_LATER"]},
        ["error sync.map_complete", *["fail sync.map_complete kBFloat16"] * 2],
    ),
    "rust target": ("./kinds.rs:DType", HEADER, UNREAD),
    "rust header": (
        "plain:DType",
        {"header": "kinds.rs"},
        ["error sync.names", "error sync.values"],
    ),
}


@pytest.fixture(scope="module")
def checked(library):
    for name, text in FILES.items():
        library.write(name, text)
    return library.check({name: {"target": t, **keys} for name, (t, keys, _) in CASES.items()})


@pytest.mark.parametrize("case", CASES)
def test_verdict(checked, case):
    assert sorted(set(checked.faults(case))) == sorted(set(CASES[case][2]))


@pytest.mark.parametrize("case", ["rust target", "rust header"])
def test_another_language_is_refused_by_its_extension(checked, case):
    message = checked.gravest(case).message
    assert "is Rust (.rs)" in message
    assert "-I" not in message


@pytest.mark.parametrize(
    ("case", "mend"),
    [
        ("lacking", ("dtype.h", "kByte, kInt16,", "kByte,")),
        ("crossed", ("constants.py", "kHalf = int(native.DType.kBFloat16)", "kHalf = 5")),
        ("neighbour", ("macro.h", '"kHalf", lib::DType::kBFloat16', '"kHalf", lib::DType::kHalf')),
    ],
)
def test_a_repro_fails_until_the_mend(checked, case, mend):
    repro = checked.gravest(case).repro
    assert (checked.exit_status(repro), checked.exit_status(repro, mend)) == (1, 0)


@pytest.mark.parametrize(
    ("case", "place"),
    [
        ("lacking", "constants.py,line=5"),
        ("crossed", "constants.py,line=12"),
        ("neighbour", "macro.h,line=10"),
        ("two headers, swapped", "dtype.h,line=7"),
        ("as the mirror", "plain.py,line=2"),
    ],
)
def test_an_annotation_has_a_file_and_a_line(checked, case, place, monkeypatch):
    monkeypatch.chdir(checked.folder)
    text = github.render(Report("check", [checked.gravest(case)], {}))
    assert f"::error file={place},title=" in text


def test_every_fault_has_an_id(checked, malformed_causes):
    assert not malformed_causes(checked.results)


def test_a_file_is_not_run_as_a_quantizer():
    with pytest.raises(UsageError, match="read and never run"):
        dtypegate.check("src/kernels.py:quantize", recipe="mxfp8")


def test_proto(library):
    try:
        find_protoc()
    except UsageError:
        pytest.skip("no protoc")
    library.write(
        "tensor.proto",
        """\
        syntax = "proto2";
        package lib.v1;
        import "google/protobuf/struct.proto";
        message Tensor {
          optional google.protobuf.ListValue shape = 1;
          enum DataType {
            option allow_alias = true;
            UNKNOWN = -1;
            FLOAT = 0x1;  // HALF = 9;
            HALF = 300;
            FP16 = 300;
          }
        }
        """,
    )
    library.write("broken.proto", "enum {")
    library.write(
        "wire.py",
        """
        from enum import IntEnum
        Right = IntEnum("Right", {"UNKNOWN": -1, "FLOAT": 1, "HALF": 300, "FP16": 300})
        Wrong = IntEnum("Wrong", {"UNKNOWN": -1, "FLOAT": 1, "HALF": 9, "FP16": 300})
        """,
    )
    proto = {"header": "tensor.proto", "enum": "Tensor.DataType"}
    checked = type(library)(library.folder).check(
        {
            "right": {"target": "wire:Right", **proto},
            "wrong": {"target": "tensor.proto:DataType", "mirror": "wire:Wrong"},
            "broken": {"target": "wire:Right", "header": "broken.proto"},
        }
    )
    assert checked.faults("right") == []
    assert checked.faults("wrong") == ["fail sync.values HALF"]
    assert checked.gravest("wrong").line == 10
    assert "protoc rejects it" in checked.gravest("broken").message
