"""Random `.value` lists: reading gives what the compiled code binds, or is unresolved."""

import random
import shutil
import subprocess
from collections import defaultdict

import pytest

from dtypegate.model.spec import SubjectSpec
from dtypegate.source_files.bound import bound_enums

pytestmark = pytest.mark.skipif(not shutil.which("c++"), reason="no C++ compiler")

# Stands in for pybind11, and prints what is bound. The reader is not told where it is.
BINDER = """
#include <cstdio>
#define FROM_THE_BINDER 1
#define HIDDEN(n, v) .value(n, v)
namespace py {
template <class T> struct enum_ {
  const char* name;
  enum_(int, const char* name, int = 0) : name(name) {}
  enum_& value(const char* n, T v, const char* = "") {
    return std::printf("%s %s %d\\n", name, n, int(v)), *this;
  }
  template <class F> enum_& def(const char*, F) { return *this; }
  enum_& export_values() { return *this; }
  void finalize() {}
};
template <class T> using native_enum = enum_<T>;
}
"""
HEAD = """
#include <binder.h>
namespace lib {
enum class Kind { A = 3, B, C = -2, D = B };
enum Loose { A = 10, B, C, D };
constexpr Kind kFirst = Kind::A;
namespace crossed { constexpr Kind A = Kind::B, B = Kind::C, C = Kind::A, D = Kind::A; }
}
#define QUOTED(n, v) .value("k" #n, v)
template <class E, class T> void add(E& e, T v) { e.value("added", v); }
"""
VALUES = [*["{t}::{e}"] * 8, "static_cast<{t}>(7)", "({t}::{e})", "{t}(int({t}::{e}) + 1)"]
ONLY_FOR = {"Kind": ["lib::kFirst", "lib::crossed::{e}", "::lib::Kind::{e}"], "Loose": ["lib::{e}"]}
ITEMS = [
    *['.value("{n}", {v})'] * 14,
    *('.value("{n}", {v}, "a, (b")', '.value("{n}" "x", {v})', "QUOTED({n}, {v})"),
    *('/* .value("{n}", {v}) */', '.def("f", [](auto s) {{ return s.value("{n}", 1); }})'),
    *(".export_values()", 'HIDDEN("{n}", {v})', '.value(&"x{n}"[1], {v})'),
]
GUARDS = ["#if 0", "#if 1", "#ifdef FROM_THE_BINDER", "#ifdef __cplusplus"]
STATEMENTS = ["e {};"] * 8 + ["if (m) e {};", "if (m) {{ e {}; }}", "add(e, T{{}}); e {};"]


def function(rng, at):
    enum = rng.choice(list(ONLY_FOR))
    written = rng.choice([f"lib::{enum}", f"lib::{enum}", "T"])
    items = []
    for name in rng.sample("PQRSUVW", rng.randrange(1, 5)):
        value = rng.choice(VALUES + ONLY_FOR[enum]).format(t=written, e=rng.choice("ABCD"))
        items.append(rng.choice(ITEMS).format(n=name, v=value))
    binder = f"py::{rng.choice(['enum_', 'native_enum'])}<{written}>"
    end = ".finalize()" if "native_enum" in binder else ""
    form, before = rng.randrange(5), ""
    if form == 0:
        before = f'#define BIND{at}(m) {binder}(m, "E{at}") \\\n' + " \\\n".join(items) + "\n"
        body = f"BIND{at}(m){end};"
    elif form == 1:
        head = rng.choice([f'{binder} e(m, "E{at}");', f'auto e = {binder}(m, "E{at}", 0);'])
        body = "\n".join([head, *(rng.choice(STATEMENTS).format(each) for each in items)])
        body += end and f"\ne{end};"
    else:
        if rng.random() < 0.3:
            items[0] = f"{rng.choice(GUARDS)}\n{items[0]}\n#endif"
        body = "\n".join([f'{binder}(m, "E{at}")', *items, f"{end};"])
    alias = rng.choice([f"using T = lib::{enum};", f"typedef lib::{enum} T;"])
    return f"{before}void bind{at}(int m) {{\n{alias}\n{body}\n}}\n"


def compare(seed, folder, size):
    rng = random.Random(seed)
    functions = [function(rng, at) for at in range(size)]
    main = f"int main() {{ {' '.join(f'bind{at}(0);' for at in range(size))} }}"
    (folder / "hidden").mkdir(exist_ok=True)
    (folder / "hidden/binder.h").write_text(BINDER)
    (source := folder / f"module{seed}.cpp").write_text("\n".join([HEAD, *functions, main]))
    subprocess.run(["c++", "-w", "-Ihidden", source, "-o", "module"], cwd=folder, check=True)
    expected = defaultdict(dict)
    for line in subprocess.check_output(folder / "module", text=True).splitlines():
        enum, name, value = line.split()
        expected[enum][name] = int(value)
    enums = bound_enums(source, "", SubjectSpec(target=""))
    assert [each.name for each in enums] == [f"E{at}" for at in range(size)]
    for enum, text in zip(enums, functions, strict=True):
        known = {name: value for name, value in enum.values.items() if isinstance(value, int)}
        if not enum.problem:
            assert enum.values.keys() == expected[enum.name].keys(), text
            assert known.items() <= expected[enum.name].items(), text
        yield not enum.problem and known == expected[enum.name]


def test_right_or_unresolved(tmp_path):
    assert 30 < sum(compare(0, tmp_path, 60)) < 60
