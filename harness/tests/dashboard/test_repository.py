"""This repository's asv config, benchmarks and recorded results."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from dtypegate.dashboard.project import Project
from dtypegate.dashboard.series import Series, read_series
from dtypegate.dashboard.steps import THRESHOLD, lines_of

pytest.importorskip("asv")

ROOT = Path(__file__).parents[3]
BENCHMARKS = {
    "compiling.Dynamo.track_graph_breaks",
    "compiling.Dynamo.track_recompiles",
    "dtype.Enums.track_operation",
    "dtype.Native.track_round_trip",
    "imports.Import.track_time",
    "quantize.Gpu.track_kernels",
    "quantize.Host.track_call",
}
PATH_OR_ADDRESS = re.compile(r"""["'\s=](/\w|~/|[A-Z]:\\)|_(home|root|usr|tmp)_|://""")


def run(*command, cwd=ROOT):
    done = subprocess.run(
        command, cwd=cwd, capture_output=True, text=True, stdin=subprocess.DEVNULL
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def committed_results():
    """Not what a developer's own `asv run` has left there."""
    if (ROOT / ".git").exists():
        return [ROOT / name for name in run("git", "ls-files", "results").splitlines()]
    return list(ROOT.glob("results/**/*.json"))


def test_no_result_holds_a_host_name_or_a_local_path():
    files = committed_results()
    assert files
    for path in files:
        assert not PATH_OR_ADDRESS.search(f"{path.name} {path.read_text()}"), path
    # asv's default name for a machine is its host name; ours are made from the processor's.
    machines = [json.loads(path.read_text()) for path in files if path.name == "machine.json"]
    for machine in machines:
        *words, cores = machine["machine"].split("-")
        assert cores == machine["num_cpu"]
        assert all(word in machine["cpu"].lower() for word in words)


def test_every_benchmark_has_a_current_result():
    series = read_series(ROOT / "results", "dtypegate")
    assert series.benchmarks.keys() == BENCHMARKS
    for name in BENCHMARKS - {"quantize.Gpu.track_kernels"}:
        assert any(each.values(series.benchmarks[name]) for each in series.runs), name


def test_asv_and_the_dashboard_have_one_threshold():
    config = json.loads((ROOT / "asv.conf.json").read_text())
    assert config["regressions_thresholds"] == {".*": THRESHOLD}


def recorded_lines(name):
    found = Project(ROOT, ROOT / "results").recorded()
    (series,) = (each for each in found if isinstance(each, Series) and each.name == name)
    return [line for runs in series.by_place().values() for line in lines_of(series, runs)]


def test_only_other_peoples_enums_are_peers():
    peers = {line.key[-1] for line in recorded_lines("dtypegate") if line.is_peer}
    assert peers == {"'Python __eq__'", "'py::enum_'", "'py::native_enum'"}


def test_the_enum_of_cuda_bindings_steps_only_where_it_was_rewritten():
    lines = [line for line in recorded_lines("cuda-bindings") if "Round" in line.benchmark["name"]]
    assert {step.run.label for line in lines for step in line.steps} == {"13.2.0"}


def test_asv_runs_and_publishes_in_a_clone_that_lacks_the_recorded_commits(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setenv("HOME", str(tmp_path))
    for folder in ("results", "harness/benchmarks"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "asv.conf.json", tmp_path)
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid")
    run(*git, "init", "--quiet", cwd=tmp_path)
    run(*git, "commit", "--quiet", "--allow-empty", "--message", "Start", cwd=tmp_path)

    def asv(*arguments):
        return run(sys.executable, "-m", "asv", *arguments, cwd=tmp_path)

    asv("machine", "--machine", "box")
    chosen = r"'eq', 'DType'|round_trip\('DType|call\('mxfp4|track_kernels\('mxfp4', 'cuda"
    asv("run", "--python=same", "--set-commit-hash=HEAD", "--quick", "--bench", chosen)
    found = read_series(tmp_path / "results", "dtypegate")
    (fresh,) = (each for each in found.runs if each.place[0] == "box")
    measured = {name for name, benchmark in found.benchmarks.items() if fresh.values(benchmark)}
    assert measured - {"quantize.Gpu.track_kernels"} == {
        "dtype.Enums.track_operation",
        "dtype.Native.track_round_trip",
        "quantize.Host.track_call",
    }
    # asv drops, in silence, the results of a benchmark whose version has changed.
    recorded = read_series(ROOT / "results", "dtypegate").benchmarks
    assert {name: each["version"] for name, each in found.benchmarks.items()} == {
        name: each["version"] for name, each in recorded.items()
    }

    assert "Skipping results" not in asv("publish")
    index = json.loads((tmp_path / ".asv/html/index.json").read_text())
    assert list(index["revision_to_hash"].values()) == [fresh.document["commit_hash"]]


def test_the_counts_see_breaks_and_recompiles():
    pytest.importorskip("torch")
    program = """if True:
        import torch
        from harness.benchmarks import compiling

        def breaking(x):
            torch._dynamo.graph_break()
            return x + 1

        class Restless:
            step = "0"

        def restless(x, state):
            state.step += "0"
            return x + len(state.step)

        x, dynamo = torch.ones(2), compiling.Dynamo()
        print(compiling.count_graph_breaks(breaking, [x]), dynamo.track_graph_breaks("DType"))
        print(compiling.count_recompiles(restless, [(x, Restless())]))
        print(dynamo.track_recompiles("DType"))
    """
    assert run(sys.executable, "-c", program).split() == ["1", "0", "2", "0"]
