"""An include that is not installed costs only the enums that it could change."""

import pytest

from dtypegate.headers import HeaderError, read_enum, read_enums

UNRESOLVED = {
    "constant": "enum Constant { A1 = CONFIG_BASE, A2 };",
    "through another enum": "enum Second { B1 = A2 };",
    "list macro": "enum ListMacro { CONFIG_TYPES(ENTRY) };",
    "body": 'enum Body { C1,\n#include "types.def"\nC2 };',
    "member under #if": "enum Optional { D1,\n#if CONFIG_VERSION > 2\nD2,\n#endif\nD3 };",
    "default": "#ifndef FIRST\n#define FIRST 1\n#endif\nenum Defaulted { E1 = FIRST };",
    "derived": "#define NEXT (FIRST + 1)\nenum Derived { F1 = NEXT };",
    "rivals": "#ifdef WIDE\nenum Rival { G1 = 1 };\n#else\nenum Rival { G1 = 2 };\n#endif",
    "chosen constant": "#if BIG\nconst int k = 1;\n#else\nconst int k = 2;\n#endif\n"
    "enum Chosen { H1 = k };",
    "shadowed": "const int s = 1;\nnamespace n { const config_t s = 2; enum Shadowed { I1 = s }; }",
    "size of a class": "struct Pair { config_t a; int b; };\nenum Size { J1 = sizeof(Pair) };",
    "inherited": "const int t = 1; struct Base { static const int t = 2; };\n"
    "struct Child : Base { enum Inherited { K1 = t }; };",
    "parameter": "const int N = 1; template <int N> struct Array { enum Length { L1 = N }; };",
    "macro call": "#define MAKE(...) enum Made { __VA_ARGS__ };\n"
    "MAKE(M1,\n#ifdef MORE\nM2,\n#endif\nM3)",
}
RESOLVED = """
#ifdef BUILDING
#define API __attribute__((visibility("default")))
#else
#define API
#endif
#if CONFIG_VERSION < 2 || CONFIG_AT_LEAST(1, 2)
#error too old
#endif
enum API Exported { N1 = 1 };
enum __device_builtin__ cudaKind { O1 = 2 };
CONFIG_BEGIN(lib) enum class CONFIG_API Small : uint8_t { P1 = 3 };
class Tensor : public config::Base { config::Type field; enum Inner { Q1 = 4 }; };
enum Platform { R1 = 5,
#ifdef _WIN32
R2
#endif
};
"""


def test_only_what_the_include_could_change_is_unresolved(write):
    body = "\n".join([*UNRESOLVED.values(), RESOLVED])
    header = write(f'#ifndef GUARD\n#define GUARD\n#include "../config.h"\n{body}\n#endif\n')
    enums = read_enums(header)
    assert len(enums) == len(UNRESOLVED) + 5
    assert {enum.name: enum.members for enum in enums if not enum.unresolved} == {
        "Exported": {"N1": 1},
        "cudaKind": {"O1": 2},
        "Small": {"P1": 3},
        "Tensor::Inner": {"Q1": 4},
        "Platform": {"R1": 5},
    }
    assert enums[0].missing_includes == ("../config.h", "types.def")


def test_the_error_names_the_macro_and_the_include_and_a_definition_settles_it(write):
    header = write('#include "config.h"\n' + UNRESOLVED["member under #if"])
    with pytest.raises(HeaderError, match=r"unresolved.*CONFIG_VERSION.*config\.h.*-I.*-D"):
        read_enum(header, "Optional")
    assert read_enum(header, "Optional", defines=["CONFIG_VERSION=3"]).members["D3"] == 2


def test_an_include_guard_decides_nothing(write):
    guarded = "#ifndef KIND_H_\n#define KIND_H_\n#define BASE 2\nenum Kind { A = BASE };\n#endif\n"
    assert read_enum(write('#include "config.h"\n' + guarded), "Kind").members == {"A": 2}


def test_a_condition_before_the_missing_include_is_settled(write):
    header = write(UNRESOLVED["member under #if"] + '\n#include "config.h"\n')
    assert read_enum(header, "Optional").members == {"D1": 0, "D3": 1}
