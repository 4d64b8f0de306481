"""Generated headers against a program that g++ compiles and runs: right, or unresolved."""

import os
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from dtypegate.headers import read_enums

EXAMPLES = int(os.environ.get("DTYPEGATE_FUZZ_EXAMPLES", "10"))
CONFIG = "#define CONFIG_ON 1\n#define CONFIG_BASE 40\n#define TUNABLE 9\n"
PREAMBLE = """#include <stdint.h>
#include "config.h"
#ifndef TUNABLE
#define TUNABLE 3
#endif
#define TWICE(x) ((x) * 2)
#define ENTRY(name, value) name = value
constexpr int K = 11;
"""
LITERALS = [
    "0",
    "7",
    "-3",
    "010",
    "0x1F",
    "0b101",
    "1'000",
    "'}'",
    "5u",
    "9LL",
    "sizeof(long)",
    "K",
]
EXTREMES = ["1 << 31", "1u << 31", "-2147483647 - 1", "0xFFFFFFFF", "1LL << 40", "~0u >> 1"]
# (opening, closing, qualifier); some scopes shadow K.
SCOPES = [
    ("", "", ""),
    ('extern "C" {', "}", ""),
    ("namespace n@ { constexpr int K = 2@;", "}", "n@::"),
    ("namespace n@::inner { inline namespace v1 {", "}}", "n@::inner::"),
    ("struct S@ { static const int K = 3@; int f() { return 1; }", "};", "S@::"),
]
HEADS = [
    ("enum E@ {", "};"),
    ("enum class E@ : int64_t {", "};"),
    ("enum struct [[nodiscard]] E@ : long long {", "};"),
    ("typedef enum {", "} E@;"),
    ("typedef enum tag@ {", "} __attribute__((packed)) E@;"),
]
DECORATIONS = ["{}", "{} /* a, b }} */", "// c = 1,\n{}", "\n#if 1\n{}\n#else\nNEVER,\n#endif\n"]


def expressions(earlier, configured):
    leaves = LITERALS + earlier + (["CONFIG_BASE", "TUNABLE"] if configured else [])
    operators = st.sampled_from(["+", "-", "|", "&", "^", "<", ">", "==", "&&"])
    return st.recursive(
        st.sampled_from(leaves),
        lambda inner: st.one_of(
            st.builds("({} {} {})".format, inner, operators, inner),
            st.builds("({} ? {} : {})".format, inner, inner, inner),
            st.builds(str.format, st.sampled_from(["~{}", "TWICE({})", "({} % 5)"]), inner),
        ),
        max_leaves=4,
    )


@st.composite
def headers(draw):
    """Source text, and for each enum its enumerators and whether it leans on config.h."""
    text, enums, earlier = PREAMBLE, {}, []
    for number in range(8):
        opening, closing, scope, head, tail = (
            part.replace("@", str(number))
            for part in draw(st.sampled_from(SCOPES)) + draw(st.sampled_from(HEADS))
        )
        configured = draw(st.booleans())
        names = [f"M{number}_{index}" for index in range(draw(st.integers(1, 5)))]
        known = list(earlier) if configured else [e for e in earlier if "/*free*/" in e]
        lines = []
        for name in names:
            value = draw(st.none() | expressions(known, configured))
            form = draw(st.sampled_from(["{} = {},", "ENTRY({}, {}),", "{} [[deprecated]] = {},"]))
            line = f"{name}," if value is None else form.format(name, f"(int16_t)({value})")
            if configured and name != names[0] and draw(st.booleans()):
                line = f"\n#if CONFIG_ON\n{line}\n#endif\n"
            else:
                known.append(f"(int8_t){name}")
            lines.append(draw(st.sampled_from(DECORATIONS)).format(line))
        names.append(f"M{number}_last")
        lines.append(f"{names[-1]} = {draw(st.sampled_from(EXTREMES))}")
        text += "\n".join([opening, head, *lines, tail, closing, ""])
        enums[f"{scope}E{number}"] = (names, configured)
        earlier.append(f"(int8_t){scope}E{number}::{names[0]}" + "/*free*/" * (not configured))
    return text, enums


def values_printed_by_gxx(folder, enums):
    prints = [
        f'printf("{enum} {name} %lld\\n", (long long){enum}::{name});'
        for enum, (names, _) in enums.items()
        for name in names
    ]
    program = '#include <stdio.h>\n#include "types.h"\nint main() {' + "\n".join(prints) + "}"
    command = ["c++", "-std=c++20", "-w", "-x", "c++", "-", "-o", "truth"]
    subprocess.run(command, input=program, text=True, cwd=folder, check=True)
    truth = defaultdict(dict)
    for line in subprocess.check_output([folder / "truth"], text=True).splitlines():
        enum, name, value = line.split()
        truth[enum][name] = int(value)
    return truth


@settings(
    max_examples=EXAMPLES,
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
@given(headers())
def test_right_or_unresolved(generated):
    text, enums = generated
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        header = folder / "types.h"
        header.write_text(text)
        (folder / "config.h").write_text(CONFIG)
        truth = values_printed_by_gxx(folder, enums)
        assert {enum.name: enum.members for enum in read_enums(header)} == truth

        (folder / "config.h").unlink()
        header.write_text(text + "config_t stops_it_compiling;\n")
        found = read_enums(header)
    assert [enum.name for enum in found] == list(truth)
    for enum in found:
        _, configured = enums[enum.name]
        if not (configured and enum.unresolved):
            assert enum.members == truth[enum.name]
