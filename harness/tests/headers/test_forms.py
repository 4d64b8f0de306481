"""The ways in which real headers spell an enum."""

import importlib.util
from pathlib import Path

import pytest

from dtypegate.headers import HeaderError, read_enum, read_enums

FORMS = r"""
#include <stdint.h>
#define LIST(X) X(Byte, 1) X(Half, 2)
#define ENTRY(name, size) k##name = size * 8,
constexpr int kBase = 100;
template <int A, int B> struct Sum { static constexpr int value = A + B; };
const char *text = R"x(
# 1 "elsewhere.h"
enum Fake { Z }; }
)x";
typedef enum { ANON_A, ANON_B } anonymous_t;
typedef enum tag_e { TAG_A = -1, TAG_B, } tagged_t, *tagged_p;
enum class Narrow : int8_t;
enum class Narrow : int8_t { Low = -128, High = 127 };
enum class Wide : uint64_t { Top = ~0ull, Quote = '\'', Comma = ',', Big = 1'000'000 };
enum Shifted { SIGN = 1 << 31 };
enum Compared { LESS = kBase < 2, MORE = kBase > 2 };
enum class __attribute__((packed)) Marked { Old [[deprecated("a, b")]] = 3, New };
enum Listed { LIST(ENTRY) };
enum Borrowed { FROM_OTHER = static_cast<int>(Narrow::High) + TAG_A, ALIAS = FROM_OTHER };
extern "C" { enum Linked { LINKED = kBase }; }
inline enum Linked function() { enum Local { LOCAL }; return LINKED; }
enum Linked variable{LINKED};
namespace a::b { constexpr int kBase = 7; enum class Kind { X = kBase, Y = ::kBase }; }
namespace c { inline namespace v2 { enum class Kind { X = 1 }; } using Other = a::b::Kind; }
namespace { enum Hidden { HIDDEN = 4 }; }
class Tensor {
  Tensor() : size{1} {}
  bool operator==(const Tensor &) const { return true; }
  static constexpr int kBase = 20;
 private:
  enum class Layout { Dense = kBase, Sparse };
  int size;
};
template <class T> struct Box { enum class Mode { On = 2, Off }; };
typedef struct { enum { IN_STRUCT = 9 } field; } record_t;
struct { enum Nameless { IN_NAMELESS = 3 } field; } instance;
enum class Größe { Groß = 1 };
"""
EXPECTED = {
    "anonymous_t": {"ANON_A": 0, "ANON_B": 1},
    "tagged_t": {"TAG_A": -1, "TAG_B": 0},
    "Narrow": {"Low": -128, "High": 127},
    "Wide": {"Top": 2**64 - 1, "Quote": 39, "Comma": 44, "Big": 10**6},
    "Shifted": {"SIGN": -(2**31)},
    "Compared": {"LESS": 0, "MORE": 1},
    "Marked": {"Old": 3, "New": 4},
    "Listed": {"kByte": 8, "kHalf": 16},
    "Borrowed": {"FROM_OTHER": 126, "ALIAS": 126},
    "Linked": {"LINKED": 100},
    "a::b::Kind": {"X": 7, "Y": 100},
    "c::Kind": {"X": 1},
    "Hidden": {"HIDDEN": 4},
    "Tensor::Layout": {"Dense": 20, "Sparse": 21},
    "Box::Mode": {"On": 2, "Off": 3},
    "(anonymous)": {"IN_STRUCT": 9},
    "Nameless": {"IN_NAMELESS": 3},
    "Größe": {"Groß": 1},
}
DOES_NOT_COMPILE = "#include <absent/base.h>\n__global__ void kernel(absent::Pointer p) {}\n"


@pytest.mark.parametrize("prefix", ["", DOES_NOT_COMPILE], ids=["whole", "excerpts"])
def test_every_form(write, prefix):
    enums = read_enums(write(prefix + FORMS, "forms.cuh"))
    assert {enum.name: enum.members for enum in enums} == EXPECTED


@pytest.mark.parametrize(
    ("name", "first"),
    [
        ("tag_e", "TAG_A"),
        ("b::Kind", "X"),
        ("c::v2::Kind", "X"),
        ("Other", "X"),
        ("Layout", "Dense"),
        ("IN_STRUCT", "IN_STRUCT"),
    ],
)
def test_an_enum_goes_by_any_of_its_names(write, name, first):
    assert read_enum(write(FORMS), name).enumerators[0] == first


def test_an_ambiguous_name_lists_the_choices(write):
    header = write("enum Kind { A }; namespace n { enum Kind { A = 1 }; }")
    with pytest.raises(HeaderError, match=r"ambiguous.*::Kind \(.*:1\), ::n::Kind"):
        read_enum(header, "Kind")
    assert read_enum(header, "::Kind").members == {"A": 0}


def test_commas_between_template_arguments(write):
    header = write(FORMS + "enum Summed { S = Sum<1, 2>::value, T };")
    assert read_enum(header, "Summed").members == {"S": 3, "T": 4}


def test_a_header_that_is_only_c_gets_the_values_of_c(write):
    header = write("struct s { int class; enum op { new = sizeof('a'), delete, and } o; };")
    assert read_enum(header, "op").members == {"new": 4, "delete": 5, "and": 6}


def test_include_folders_and_definitions(write):
    header = write('#include "base.h"\nenum E { A = BASE,\n#ifdef FP4\nB = FP4\n#endif\n};')
    folder = write("#define BASE 5", "other/base.h").parent
    assert read_enum(header, "E", include_dirs=[folder]).members == {"A": 5}
    assert read_enum(header, "E", include_dirs=[folder], defines=["FP4=9"]).members["B"] == 9


def test_an_enum_of_a_system_header_is_found_by_name_only(write):
    header = write("#include <sys/wait.h>\nenum Own { OWN };")
    assert [enum.name for enum in read_enums(header)] == ["Own"]
    assert read_enum(header, "idtype_t").members["P_PID"] == 1


def installed(package, path):
    found = importlib.util.find_spec(package)
    paths = [Path(folder, path) for folder in found.submodule_search_locations] if found else []
    return next((p for p in paths if p.exists()), None) or pytest.skip(f"no {package}/{path}")


def test_cuda_headers():
    types = read_enum(installed("nvidia", "cu13/include/library_types.h"), "cudaDataType_t").members
    assert (types["CUDA_R_16F"], types["CUDA_R_8F_UE4M3"], types["CUDA_R_4F_E2M1"]) == (2, 28, 33)
    driver = {
        enum.name: enum.members for enum in read_enums(installed("nvidia", "cu13/include/cuda.h"))
    }
    assert driver["CUresult"]["CUDA_ERROR_UNKNOWN"] == 999
    assert driver["CUjit_target"]["CU_TARGET_COMPUTE_90A"] == 0x10000 + 90


def test_torch_scalar_type_needs_no_include_folder():
    header = installed("torch", "include/torch/headeronly/core/ScalarType.h")
    members = read_enum(header, "c10::ScalarType").members
    assert (members["Byte"], members["BFloat16"], members["Float8_e4m3fn"]) == (0, 15, 24)
    assert members["NumOptions"] == len(members) - 1
