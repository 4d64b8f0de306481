"""What a user gets from an sdist, a wheel or a git URL, away from this checkout."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
PACKAGES = ("harness/dtypegate", "conformance/dtypegate_suites", "impl/refquant")
# This builds sooner. The other tests use the optimized module.
UNOPTIMIZED = {
    "SKBUILD_CMAKE_BUILD_TYPE": "None",
    "SKBUILD_CMAKE_DEFINE": "CMAKE_INTERPROCEDURAL_OPTIMIZATION=OFF",
}

pytestmark = pytest.mark.registry


def run(*command, check=True, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def uv(*arguments, **options):
    return run(pytest.importorskip("uv").find_uv_bin(), *arguments, **options)


def environment_with(folder, *requirements, **options):
    uv("venv", "--python", sys.executable, folder)
    uv("pip", "install", "--python", folder, *requirements, **options)
    return folder / "bin"


@pytest.fixture(scope="module")
def tracked():
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return run("git", "ls-files", "-z", *PACKAGES, cwd=ROOT).stdout.split("\0")[:-1]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the sdist, so that it shows both to be whole."""
    if not shutil.which("c++"):
        pytest.skip("there is no C++ compiler")
    folder = tmp_path_factory.mktemp("dist")
    uv("build", "--python", sys.executable, "--out-dir", folder, ROOT, env=os.environ | UNOPTIMIZED)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_file_of_the_packages_and_no_test(wheel, tracked):
    names = set(zipfile.ZipFile(wheel).namelist())
    assert {path.partition("/")[2] for path in tracked} <= names
    assert any(name.startswith("refquant/native.") and name.endswith(".so") for name in names)
    assert not any("tests/" in name for name in names)


def test_the_installed_reference_passes(wheel, tmp_path):
    bin = environment_with(tmp_path / "env", wheel)
    # Borrowed, because torch from an index is gigabytes. The wheel's own packages come first.
    (site,) = (tmp_path / "env").glob("lib/*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    where = run(bin / "python", "-c", "import refquant; print(refquant.__file__)", cwd=tmp_path)
    assert where.stdout.startswith(str(site))
    suites = ["--suite", "sync", "--suite", "pickle"]
    run(bin / "dtypegate", "check", "--profile", "refquant", *suites, cwd=tmp_path)


@pytest.fixture(scope="module")
def checkpoints(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoints")
    run(sys.executable, ROOT / "examples" / "plant_fault.py", folder)
    return folder


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_harness_alone_needs_no_compiler_and_no_torch(
    tracked, checkpoints, tmp_path, request, source
):
    no_compiler = {**os.environ, "CXX": "/bin/false"}
    url = f"dtypegate @ git+{ROOT.as_uri()}"
    requirement = request.getfixturevalue("wheel") if source == "wheel" else url
    bin = environment_with(tmp_path / "env", requirement, "cuda-bindings==13.1.1", env=no_compiler)

    def check(*arguments):
        command = [bin / "dtypegate", "check", *arguments, "--format", "json"]
        done = run(*command, check=False, cwd=checkpoints)
        report = json.loads(done.stdout)
        assert "torch" not in report["environment"]["packages"]
        assert "pass" in {each["status"] for each in report["results"]}
        failed = {each["check"] for each in report["results"] if each["status"] == "fail"}
        return done.returncode, failed

    assert check("cuda.bindings.nvrtc") == (0, set())
    assert check("./sound", "--base", "original") == (0, set())
    assert check("./faulty", "--base", "original") == (1, {"checkpoint.accuracy"})
    refusal = run(bin / "python", "-c", "import refquant", check=False, cwd=tmp_path)
    assert "torch" in refusal.stderr.splitlines()[-1]
