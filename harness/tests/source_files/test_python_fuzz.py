"""Random Python enums: reading gives what running gives, or says that it is unresolved."""

import enum
import random

import pytest

from dtypegate.model.errors import UsageError
from dtypegate.source_files import Borrowed, Unresolved
from dtypegate.source_files.python import python_enums

HEAD = """\
import enum, os
from enum import Enum, Flag, IntEnum, IntFlag, auto
N, NAMES, TABLE = 3, ["X", "Y"], {"x": 7}
class Base(IntEnum):
    P = 4
    Q = auto()
class Bits(IntFlag):
    R = 1
    S = 2
class Plain(Enum):
    def describe(self): return 1
class Limits:
    TOP = 40
def call(): return 50
def same(cls): return cls
"""
BEFORE = [
    *("N = 8", "N += 1", "N: int = 9", "N: int", "M = N = 11", "N, M = 12, 13", "*M, N = 1, 14"),
    *("if call():\n    N = 15", "for N in range(17): pass", "[N for N in range(5)]", "(N := 18)"),
    *("def f():\n    global N\n    N = 19\nf()", "def g():\n    N = 20", "globals()['N'] = 21"),
    *("try:\n    N = 22\nexcept Exception:\n    pass", "from errno import EPERM as N"),
    *("NAMES.append('Z')", "NAMES += ['Z']", "NAMES = NAMES + ['W']", "M = NAMES; M.pop()"),
    *("TABLE['x'] = 23", "TABLE.update(x=24)", "M = [TABLE]; M[0]['x'] = 25", "len(NAMES)"),
    *("M = {'t': TABLE}; M['t']['x'] = 28", "Limits.TOP = 26", "setattr(Limits, 'TOP', 27)"),
    *("M = Limits; M.TOP = 29", "auto = call", "int = lambda x: 31", "from os import *"),
    "try:\n    from enum import auto\nexcept ImportError:\n    auto = call",
    "try:\n    from enum import absent as auto\nexcept ImportError:\n    auto = call",
]
AFTER = ["", "", "", "", "N = 99", "Kind = Base", "if call():\n    Kind = Base", "Kind.extra = 1"]
VALUES = [
    *("{n}", "{n}", "{n}", "{n}", "auto()", "auto()", "auto()", "enum.auto()", "0x{n}", "-{n}"),
    *("1 << {n}", "N", "N * {n}", "N // 2", "{p}", "{p} + 1", "{p} | 64", "True", "{n}.0", "{n},"),
    *("'t{n}'", "({n}, 'x')", "None", "Base.Q", "Base.P.value + {n}", "int(Base.P)", "~Bits.R"),
    *("Bits.R | Bits.S", "Base['P']", "Limits.TOP", "TABLE['x']", "len(NAMES)", "ord('a')"),
    *("call()", "os.O_RDWR", "int('{n}')", "lambda self: 1", "property(call)", "call"),
    *("(auto(), 1)", "{n} if N else 0", "enum.nonmember({n})", "enum.member({n})", "[{n}]"),
]
LINES = [
    *["{a} = {v}"] * 24,
    *("{a}: int = {v}", "{a}: int", "{a} = {a}2 = {v}", "{a}, {a}2 = {v}, {n}", "_{a} = {v}"),
    *("{a}, {a}2 = range(2)", "__{a} = {v}", "__{a}__ = {v}", "N = {n}", "'''Text.'''"),
    *("def {a}(self): pass", "if N: {a} = {v}", "class {a}: pass", "vars()['{a}'] = {n}"),
    "_ignore_ = ['{a}']; {a} = 1",
    "def _generate_next_value_(name, *rest): return len(name)",
    "def __new__(cls, v, *rest):\n     m = object.__new__(cls)\n     m._value_ = v\n     return m",
    "def __new__(cls, v):\n     m = int.__new__(cls, v)\n     m._value_ = v + 1\n     return m",
    "def __init__(self, *v): self._value_ = 0",
]
BASES = ["IntEnum"] * 4 + ["Enum", "enum.Enum", "Flag", "IntFlag", "int, Enum", "str, Enum"]
BASES += ["Plain", "int, Plain", "enum.StrEnum"]
CALLS = [
    *("'A B, C'", "NAMES", "NAMES, start=N", "{{'A': {v}, 'B': auto()}}", "[('A', {v}), ('B', 2)]"),
    *("{{k: i * N for i, k in enumerate(NAMES)}}", "names=TABLE", "'A B', type=int", "[*NAMES]"),
]


def program(rng):
    def filled(text, at):
        fields = {"a": f"A{at}", "p": f"A{rng.randrange(at or 1)}", "n": rng.randrange(1, 9)}
        return text.format(v=rng.choice(VALUES).format(**fields), **fields)

    base = rng.choice(BASES)
    if rng.random() < 0.15 and "," not in base:
        definition = f"Kind = {base}('Kind', {filled(rng.choice(CALLS), 0)})"
    else:
        body = [f"    {filled(rng.choice(LINES), at)}" for at in range(rng.randrange(1, 6))]
        decorator = rng.choice([""] * 10 + ["@enum.unique\n", "@same\n"])
        definition = "\n".join([f"{decorator}class Kind({base}):", *body])
    before = rng.sample(BEFORE, rng.randrange(3))
    return "\n".join([HEAD, *before, definition, rng.choice(AFTER), ""])


def run(source):
    namespace = {}
    exec(source, namespace)
    values = {name: each.value for name, each in namespace["Kind"].__members__.items()}
    return {name: int(each) if isinstance(each, int) else each for name, each in values.items()}


def compare(seed, path):
    """How the reading went; None for a program that does not run."""
    path.write_text(source := program(random.Random(seed)))
    try:
        expected = run(source)
    except Exception:
        return None
    try:
        (read,) = python_enums(path, "Kind")
    except UsageError as error:
        assert "unresolved" in str(error) or not expected, source
        return "unresolved"
    if read.problem:
        return "unresolved"
    known = {n: v for n, v in read.values.items() if not isinstance(v, (Unresolved, Borrowed))}
    assert expected.keys() <= read.values.keys(), source
    assert known == {name: expected.get(name, enum) for name in known}, source
    return "right" if known == expected else "unresolved"


@pytest.mark.filterwarnings("ignore")
def test_right_or_unresolved(tmp_path):
    outcomes = [compare(seed, tmp_path / "kinds.py") for seed in range(1000)]
    assert outcomes.count("right") > 150
    assert outcomes.count("unresolved") > 150


def test_constants_of_the_package_are_followed(tmp_path):
    (package := tmp_path / "lib").mkdir()
    (package / "__init__.py").write_text("from .base import FIRST\nraise SystemExit")
    (package / "base.py").write_text("from enum import IntEnum as Int\nFIRST = 4")
    (package / "shim.py").write_text("globals().update(load_extension())")
    (package / "kinds.py").write_text(
        "from lib.base import Int\nfrom . import FIRST, _C, base, shim\n"
        "class Kind(Int):\n    A = FIRST\n    B = base.FIRST + 1\n    C = _C.Kind.C\n"
        "    D = int(shim.Kind.D)\n"
    )
    (read,) = python_enums(package / "kinds.py", "")
    assert read.values == {
        "A": 4,
        "B": 5,
        "C": Borrowed("._C.Kind", "C"),
        "D": Borrowed(".shim.Kind", "D"),
    }
