"""Published libraries and real bindings, whose faults and soundness are known."""

import importlib.metadata
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

SUBJECTS = Path(__file__).with_name("subjects")
SOUND = ["torch:dtype", "torch:layout", "http:HTTPStatus", "signal:Signals", "re:RegexFlag"]
SDP_BACKEND = "torch.nn.attention:SDPBackend"


@pytest.fixture(scope="module")
def published(run):
    faulty = [SDP_BACKEND, "torch:memory_format", "triton.language:dtype"]
    return run(*SOUND, *faulty, "google.protobuf.descriptor_pb2", suites=["equality", "pickle"])


@pytest.mark.parametrize("target", [*SOUND, "google.protobuf.descriptor_pb2:Edition"])
def test_sound_types_raise_no_alarm(published, target):
    pytest.importorskip(target.partition(":")[0])
    assert {result.status for result in published.of(target)} <= {"pass", "skip"}


def test_sdp_backend_pickles_at_no_protocol_and_that_is_one_failure(published):
    refusal, abort = published.of(SDP_BACKEND, "pickle.roundtrip")
    assert (refusal.status, abort.status) == ("fail", "skip")
    assert abort.cause == "put-off:crash:old-pickling"
    assert "PicklingError" in refusal.message


def test_memory_format_cannot_be_saved(published):
    assert "pickle.weights_only" in published.failing("torch:memory_format")
    first, *_ = published.of("torch:memory_format", "pickle.roundtrip", "fail")
    assert "by name" in first.sides["remedy"]


def test_tritons_dtype_needs_getattr_and_has_an_unhashable_member(published):
    pytest.importorskip("triton")
    assert published.failing("triton.language:dtype") == {
        "pickle.weights_only",
        "equality.hashable",
    }
    (result,) = published.of("triton.language:dtype", "pickle.weights_only")
    assert "int8" in result.members
    assert "float32" not in result.members


def test_cuda_bindings_is_clean_and_shares_its_costly_probes(run):
    pytest.importorskip("cuda.bindings.driver")
    if importlib.metadata.version("cuda-bindings") != "13.1.1":
        pytest.skip("the counts are those of cuda-bindings 13.1.1")
    results = run("cuda.bindings.driver", suites=["equality", "pickle"]).results
    assert {result.status for result in results} == {"pass", "skip"}
    assert len({result.subject for result in results}) == 119
    assert len({result.subject for result in results if result.shared_with}) > 100


def build(folder, name, *arguments):
    if not shutil.which("c++"):
        pytest.skip("there is no C++ compiler")
    include = sysconfig.get_path("include")
    flags = ["-std=c++17", "-shared", "-fPIC", "-fvisibility=hidden", "-I", include]
    output = folder / f"{name}.so"
    subprocess.run(["c++", *flags, *arguments, SUBJECTS / f"{name}.cpp", "-o", output], check=True)


def test_pybind11_enums(run, exit_status, tmp_path):
    build(tmp_path, "bound", "-I", pytest.importorskip("pybind11").get_include())
    checked = run("bound", path=tmp_path, suites=["equality", "pickle"])
    assert not checked.failing("bound:Native")
    assert not checked.failing("bound:Stock")
    (abort,) = checked.of("bound:Stock", "pickle.roundtrip")
    assert (abort.status, abort.upstream, abort.cause) == ("warn", "pybind11", "crash:old-pickling")
    assert "(int(self),)" in abort.sides["remedy"]
    assert exit_status(abort.repro) < 0
    assert "== None raises" in checked.of("bound:Forcing", "equality.foreign", "fail")[0].message


def test_nanobind_enums(run, tmp_path):
    home = Path(pytest.importorskip("nanobind").__file__).parent
    includes = ["-I", home / "include", "-I", home / "ext/robin_map/include"]
    build(tmp_path, "nanobound", *includes, home / "src/nb_combined.cpp")
    checked = run("nanobound", path=tmp_path, suites=["equality", "pickle"])
    assert not checked.failing("nanobound:Plain")
    assert not checked.failing("nanobound:Arithmetic")
