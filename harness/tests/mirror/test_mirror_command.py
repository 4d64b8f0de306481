"""What `dtypegate mirror` prints runs, holds the same members, and passes its own config."""

import enum
import runpy
import shutil
import subprocess
import sys
import textwrap

import pytest
from typer.testing import CliRunner

import dtypegate
from dtypegate.cli import app
from dtypegate.model.errors import UsageError

FOREIGN = r'''
import enum

class Meta(type):
    def __init__(cls, name, bases, namespace):
        cls.__members__ = {}
        for key, value in namespace.get("values", {}).items():
            cls.__members__[key] = member = int.__new__(cls, value)
            member.value = value
            if key.isidentifier() and not key.startswith("__"):
                setattr(cls, key, member)

class Base(int, metaclass=Meta):
    def __new__(cls, value):
        return next(each for each in cls.__members__.values() if each == value)

class Round(Base):
    values = {"kNearest": 0, "kZero": 1, "kAlsoZero": 1, "kNone": -2, "k8Bit": 3}

class Hostile(Base):
    values = {
        "None": 0, "mro": 1, "_sunder_": 2, "__dunder__": 3, "": 4, "name": 5, "__private": 6,
        "a b": 7, '"""\nraise SystemExit(3)\n': 8, "\ufb01": 9, "_\nimport os\x00_": 10,
    }

Text = enum.Enum("Text", {"A": "a"})
'''
USE_IN_NUMBA = """
import numba
{setup}
ZERO = R.{zero}

def function(mode):
    return (mode == R.{zero}) + ZERO.value * 10 + (mode + 1) * 100, mode

total, mode = numba.njit(function)(ZERO)
assert total == 211 and mode == ZERO and type(mode) is R
"""
USE_IN_A_KERNEL = """
from numba import cuda

def kernel(out, mode):
    out[0] = (mode == R.{zero}) + ZERO.value

assert ".entry" in cuda.compile_ptx(kernel, (numba.int64[:], numba.int64), cc=(9, 0))[0]
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "foreign.py").write_text(FOREIGN)
    (tmp_path / "pyproject.toml").touch()
    monkeypatch.chdir(tmp_path)
    return tmp_path


def mirror(*arguments):
    return CliRunner().invoke(app, ["mirror", *arguments], catch_exceptions=False).stdout


def twin_that_stays_in_sync(project, name, *arguments):
    mirror(*arguments, "-o", "twin.py")
    text = (project / "twin.py").read_text()
    config = text.partition("pyproject.toml:\n")[2].split("\n")
    (project / "pyproject.toml").write_text("\n".join(line[2:] for line in config))
    results = dtypegate.check(suites=["sync"], jobs=1)
    assert [r.check for r in results if r.status != "skip"] == ["sync.names", "sync.values"]
    assert {r.status for r in results} == {"pass", "skip"}
    twin = runpy.run_path("twin.py")[name]
    assert twin.__bases__ == (enum.IntEnum,)
    return {name: member.value for name, member in twin.__members__.items()}


def test_a_twin_without_the_prefix(project):
    members = twin_that_stays_in_sync(project, "Round", "foreign:Round", "--strip-prefix", "k")
    assert members == {"Nearest": 0, "Zero": 1, "AlsoZero": 1, "None_": -2, "k8Bit": 3}


def test_hostile_names_stay_text(project):
    members = twin_that_stays_in_sync(project, "Hostile", "foreign:Hostile")
    assert list(members.values()) == list(range(11))
    assert {"None", "a b", '"""\nraise SystemExit(3)\n', "\ufb01", "Xmro"} <= set(members)


@pytest.mark.skipif(not shutil.which("c++"), reason="no C++ compiler")
def test_a_twin_of_a_header(project):
    (project / 'my "types".h').write_text("namespace n { enum class from { None, B = BASE }; }")
    arguments = ["--header", 'my "types".h', "--enum", "n::from", "-D", "BASE=1<<4"]
    assert twin_that_stays_in_sync(project, "from_", *arguments) == {"None": 0, "B": 16}


def test_a_module_gets_a_twin_for_each_enum_of_integers():
    namespace = {"__name__": "twins"}
    exec(mirror("foreign"), namespace)
    assert [name for name in namespace if name.istitle()] == ["Hostile", "Round"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "name one thing"),
        (["--header", "a.h"], "with --enum"),
        (["foreign:Round", "--header", "a.h", "--enum", "E"], "name one thing"),
        (["--header", "a.h", "--enum", "E"], "does not exist"),
        (["--header", "a.h", "--enum", "E", "--numba"], "only a TARGET"),
        (["foreign:Text"], "not integers"),
        (["foreign:Hostile", "--numba"], "Leave out --numba"),
        (["foreign:Rond"], "Did you mean 'Round'"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(UsageError, match=message):
        mirror(*arguments)


def run(python, *programs, **names):
    code = textwrap.dedent("".join(programs)).format(**names)
    return subprocess.run([python, "-B", "-c", code], capture_output=True, text=True)


def test_registering_makes_a_custom_enum_compile():
    pytest.importorskip("numba")
    mirror("foreign:Round", "--numba", "-o", "fix.py")
    setup = "from foreign import Round as R"
    assert "TypingError" in run(sys.executable, USE_IN_NUMBA, setup=setup, zero="kZero").stderr
    fixed = run(sys.executable, USE_IN_NUMBA, setup=f"import fix; {setup}", zero="kZero")
    assert fixed.returncode == 0, fixed.stderr


@pytest.mark.registry
def test_both_fixes_on_cuda_bindings_13_2(project):
    find_uv_bin = pytest.importorskip("uv").find_uv_bin
    python = str(project / "env/bin/python")
    packages = ["cuda-bindings==13.2.0", "cuda-core==0.7.0", "numba-cuda[cu13]==0.30.4"]
    subprocess.run([find_uv_bin(), "venv", "-q", "-p", sys.executable, "env"], check=True)
    subprocess.run([find_uv_bin(), "pip", "install", "-q", "-p", python, *packages], check=True)
    target = "cuda.bindings.runtime:cudaRoundMode"
    mirror(target, "--python", python, "-o", "twin.py")
    mirror(target, "--python", python, "-o", "fix.py", "--numba")

    original = "from cuda.bindings.runtime import cudaRoundMode as R"
    assert "TypingError" in run(python, USE_IN_NUMBA, setup=original, zero="cudaRoundZero").stderr
    for setup in ("from twin import cudaRoundMode as R", f"import fix; {original}"):
        fixed = run(python, USE_IN_NUMBA, USE_IN_A_KERNEL, setup=setup, zero="cudaRoundZero")
        assert fixed.returncode == 0, fixed.stderr
