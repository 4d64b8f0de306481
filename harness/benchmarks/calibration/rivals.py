"""The verdicts of pytest-benchmark and asv, each with its defaults and a threshold of 5%."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path


def _run(folder: str, version: Path, *command: str) -> subprocess.CompletedProcess[str]:
    variables = {
        **os.environ,
        "HOME": folder,
        "PYTHONPATH": str(version),
        "ASV_PYTHONPATH": str(version),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    return subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)


def _require(done: subprocess.CompletedProcess[str]) -> str:
    if done.returncode:
        raise RuntimeError(f"{done.args} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def pytest_benchmark_alarms(name: str, old: Path, news: list[Path]) -> list[bool]:
    pytest = (sys.executable, "-m", "pytest", "-p", "pytest_benchmark.plugin")
    compare = ("--benchmark-compare", "--benchmark-compare-fail=min:5%")
    with tempfile.TemporaryDirectory() as folder:
        test = f"import work\n\ndef test_it(benchmark):\n    benchmark(work.{name})\n"
        Path(folder, "test_work.py").write_text(test)
        _require(_run(folder, old, *pytest, "--benchmark-save=old"))
        alarms = []
        for new in news:
            done = _run(folder, new, *pytest, *compare)
            alarms.append("Performance has regressed" in done.stdout + done.stderr)
            if not alarms[-1]:
                _require(done)
        return alarms


def asv_alarms(name: str, old: Path, news: list[Path]) -> list[bool]:
    asv = (sys.executable, "-m", "asv")
    git = ("git", "-c", "user.name=calibration", "-c", "user.email=calibration@example.invalid")
    with tempfile.TemporaryDirectory() as folder:
        config = {"version": 1, "project": "work", "repo": ".", "branches": ["HEAD"]}
        config["environment_type"] = "existing"
        Path(folder, "asv.conf.json").write_text(json.dumps(config))
        Path(folder, "benchmarks").mkdir()
        Path(folder, "benchmarks", "__init__.py").touch()
        benchmark = f"import work\n\ndef time_it():\n    work.{name}()\n"
        Path(folder, "benchmarks", "one.py").write_text(benchmark)
        _require(_run(folder, old, *git, "init"))
        _require(_run(folder, old, *asv, "machine", "--yes"))
        commits = []
        for place, version in enumerate((old, *news)):
            _require(_run(folder, old, *git, "commit", "--allow-empty", "-m", str(place)))
            commits.append(_require(_run(folder, old, *git, "rev-parse", "HEAD")).strip())
            here = ("--python=same", f"--set-commit-hash={commits[-1]}")
            _require(_run(folder, version, *asv, "run", *here))
        compare = (*asv, "compare", "--factor=1.05", "--split", commits[0])
        return ["got worse" in _require(_run(folder, old, *compare, new)) for new in commits[1:]]
