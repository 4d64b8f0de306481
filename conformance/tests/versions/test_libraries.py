"""Real bindings and real releases."""

import subprocess
import sysconfig

import pytest

from dtypegate.reports.digest import entries

BINDING = """
#include <pybind11/pybind11.h>
enum class DType { kByte, INSERTED kBFloat16, kFloat8E4M3 };
PYBIND11_MODULE(native, module) {
  pybind11::enum_<DType>(module, "DType")
      .value("kByte", DType::kByte) BOUND
      .value("kBFloat16", DType::kBFloat16)
      .value("kFloat8E4M3", DType::kFloat8E4M3);
}
"""


def test_an_insertion_in_a_pybind11_enum_changes_what_checkpoints_mean(versions):
    pybind11 = pytest.importorskip("pybind11")
    table = versions()
    includes = [f"-I{folder}" for folder in (pybind11.get_include(), sysconfig.get_path("include"))]
    additions = {table.old: ("", ""), table.new: ("kInt16,", '.value("kInt16", DType::kInt16)')}
    for folder, (inserted, bound) in additions.items():
        command = ["g++", "-shared", "-fPIC", "-std=c++17", *includes, "-x", "c++", "-"]
        source = BINDING.replace("INSERTED", inserted).replace("BOUND", bound)
        subprocess.run([*command, "-o", folder / "native.so"], input=source.encode(), check=True)

    checks = ["pickle.old_pickles", "members.renumbered", "pickle.roundtrip"]
    saved, renumbered, *roundtrips = table.compare(checks, "native:DType")
    assert (saved.status, saved.members) == ("fail", ("kBFloat16", "kFloat8E4M3"))
    assert "kBFloat16 from OLD silently changes meaning: it loads as kInt16" in saved.message
    assert renumbered.status == "fail"
    # Protocols 0 and 1 abort the process on both sides.
    assert {(each.status, each.preexisting) for each in roundtrips} == {("warn", True)}


@pytest.mark.registry
def test_cuda_bindings_13_2(versions, tmp_path, monkeypatch):
    pytest.importorskip("numba")
    pytest.importorskip("uv")
    monkeypatch.setenv("DTYPEGATE_CACHE_DIR", str(tmp_path))
    results = versions().diff(
        "cuda.bindings.runtime",
        old="cuda-bindings==13.1.1",
        new="cuda-bindings==13.2.0",
        suites=["members", "numba"],
    )
    found = [each for each in entries(results) if each.needs_attention]
    (numba,) = (each for each in found if each.example.suite == "numba")
    assert numba.example.status == "fail"
    assert len(numba.subjects) > 80
    assert {each.example.cause for each in found} >= {
        'now-raises:T["NAME"]',
        "changed:str(m)",
        "now-alias:T(value)",
    }
