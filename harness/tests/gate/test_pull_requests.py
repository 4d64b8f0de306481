"""A small pybind11 library adopts the gate, and four bad changes are each stopped by it."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib

import pytest

pybind11 = pytest.importorskip("pybind11")
pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="g++ is not on PATH")

BINDING = """
#include <pybind11/pybind11.h>
namespace py = pybind11;

enum class DType { kByte, kFloat32, kFloat8E4M3, kFloat8E5M2 };

PYBIND11_MODULE(_C, module) {
  py::enum_<DType> type(module, "DType", py::arithmetic());
  type.value("kByte", DType::kByte)
      .value("kFloat32", DType::kFloat32)
      .value("kFloat8E4M3", DType::kFloat8E4M3)
      .value("kFloat8E5M2", DType::kFloat8E5M2);
  // Compared as its integer, so that it equals the member of the Python twin.
  type.attr("__eq__") = py::cpp_function(
      [](DType self, py::object other) { return py::int_(int(self)).equal(other); },
      py::is_method(type));
  type.attr("__ne__") = py::cpp_function(
      [](DType self, py::object other) { return !py::int_(int(self)).equal(other); },
      py::is_method(type));
}
"""
LIBRARY = """
import enum

from tinylib import _C


class DType(enum.IntEnum):
    kByte, kFloat32, kFloat8E4M3, kFloat8E5M2 = range(4)
"""
SWAP = ("kFloat8E4M3, kFloat8E5M2", "kFloat8E5M2, kFloat8E4M3")


class Repository:
    """The extension is committed beside its source, so a commit can be imported as it is."""

    def __init__(self, folder, python):
        self.folder, self.python = folder, python
        self._binding = None
        (folder / "tinylib").mkdir()
        self.git("init")

    def git(self, *arguments):
        settings = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        isolated = {**os.environ, "GIT_CONFIG_GLOBAL": os.devnull}
        command = ["git", *settings, *arguments]
        subprocess.run(command, cwd=self.folder, env=isolated, check=True, capture_output=True)

    def commit(self, *, binding=None, library=None):
        if binding:
            self._build(binding)
        if library:
            (self.folder / "tinylib" / "__init__.py").write_text(library)
        self.git("add", "--all")
        self.git("commit", "--message", "A change")

    def _build(self, binding):
        (self.folder / "binding.cpp").write_text(binding)
        includes = [f"-I{pybind11.get_include()}", f"-I{sysconfig.get_path('include')}"]
        module = f"tinylib/_C{sysconfig.get_config_var('EXT_SUFFIX')}"
        command = ["g++", "-std=c++17", "-shared", "-fPIC", "-s", *includes, "binding.cpp"]
        subprocess.run([*command, "-o", module], cwd=self.folder, check=True)

    def dtypegate(self, *arguments, torch=False):
        python = [] if torch else ["--python", self.python]
        return subprocess.run(
            [sys.executable, "-m", "dtypegate", *arguments, *python],
            cwd=self.folder,
            env={**os.environ, "DTYPEGATE_CACHE_DIR": str(self.folder / ".git" / "dtypegate")},
            capture_output=True,
            text=True,
        )

    def failures(self, command, *options, torch=False):
        """The gate's failures by check; `diff` and `bench` hold HEAD against the base."""
        sides = [] if command == "check" else ["git:base", "git:HEAD"]
        done = self.dtypegate(command, *sides, *options, "--format", "json", torch=torch)
        assert done.returncode in (0, 1), done.stdout + done.stderr
        results = json.loads(done.stdout)["results"]
        failed = {each["check"]: each for each in results if each["status"] == "fail"}
        assert done.returncode == bool(failed)
        return failed


@pytest.fixture(scope="module")
def adopted(tmp_path_factory, bare_python):
    repository = Repository(tmp_path_factory.mktemp("tinylib"), bare_python)
    repository.commit(binding=BINDING, library=LIBRARY)
    done = repository.dtypegate("init", "tinylib")
    assert done.returncode == 0, done.stderr
    repository.commit()
    repository.git("tag", "base")
    return repository


@pytest.fixture
def branch(adopted):
    adopted.git("checkout", "--detach", "base")
    return adopted


def test_init_pairs_the_twins_and_a_harmless_change_passes(branch):
    config = tomllib.loads((branch.folder / "pyproject.toml").read_text())["tool"]["dtypegate"]
    assert config["subject"] == [{"target": "tinylib:DType", "mirror": "tinylib._C:DType"}]
    branch.commit(library=LIBRARY + "\nDEFAULT = DType.kFloat32\n")
    assert branch.failures("check", torch=True) == {}
    assert branch.failures("diff") == {}
    assert branch.failures("bench", "--threshold", "100") == {}


def test_a_renumbering_fails_first_against_the_mirror_then_against_the_base(branch):
    branch.commit(binding=BINDING.replace(*SWAP))
    failed = branch.failures("check", "--suite", "sync")
    assert list(failed) == ["sync.values"]

    branch.commit(library=LIBRARY.replace(*SWAP))
    assert branch.failures("check") == {}
    failed = branch.failures("diff")
    assert {check.partition(".")[0] for check in failed} == {"members", "pickle"}
    assert {name for each in failed.values() for name in each["members"]} == {
        "kFloat8E4M3",
        "kFloat8E5M2",
    }


def test_a_broken_hash_fails_equality(branch):
    branch.commit(library=LIBRARY + "    def __hash__(self): return hash(self.name)\n")
    failed = branch.failures("check")
    assert "equality.hash" in failed
    assert {each["suite"] for each in failed.values()} == {"equality"}


def test_a_graph_break_fails_compile(branch):
    pytest.importorskip("torch")
    methods = "    def __eq__(self, other): return int.__eq__(self, other)\n"
    branch.commit(library=LIBRARY + methods + "    __hash__ = int.__hash__\n")
    failed = branch.failures("check", "--suite", "compile", torch=True)
    assert failed
    assert all("breaks the graph" in each["message"] for each in failed.values())


def test_a_slowdown_fails_bench(branch):
    branch.commit(library=LIBRARY + "    def __int__(self): return sorted([self.value] * 200)[0]\n")
    failed = branch.failures("bench", "--threshold", "100")
    assert list(failed) == ["overhead.int"]
    assert failed["overhead.int"]["interval"][0] > 2
