"""What release 0.1.0 offered and stored. That release wrote the files in `release-0.1.0`."""

import json
import shutil
from pathlib import Path

import pytest
import typer.main

from dtypegate.cli import app
from dtypegate.dashboard.series import read_series

STORED = Path(__file__).with_name("release-0.1.0")
FAULTS = {
    ("equality.foreign", "oldlib:Rehashed"),
    ("pickle.copy", "oldlib:Aborts"),
    ("pickle.roundtrip", "oldlib:Swaps"),
    ("pickle.side_effects", "oldlib:Aborts"),
}


@pytest.fixture
def stored(project):
    shutil.copytree(STORED, project.folder, dirs_exist_ok=True)
    return project


def having(results, **fields):
    return {(r["check"], r["subject"]) for r in results if fields.items() <= r.items()}


def test_each_command_has_the_flags_that_it_had():
    def flags(command):
        return sorted(
            " ".join(each.opts) if each.param_type_name == "option" else each.name.upper()
            for each in command.params
        )

    commands = typer.main.get_command(app).commands
    released = json.loads((STORED / "flags.json").read_text())
    for name, had in released.items():
        assert [each for each in flags(commands[name]) if each in had] == had


def test_its_baseline_waives_the_same_faults_and_is_not_stale(stored):
    status, results = stored.results("--config", "baseline.toml")
    assert (status, having(results, status="waived")) == (0, FAULTS)
    assert not having(results, suite="run")


@pytest.mark.parametrize("order", [1, -1], ids=["as OLD", "as NEW"])
def test_the_faults_in_its_snapshot_are_not_new(stored, order):
    sources = ["snapshot.json", f"python:{stored.python}"][::order]
    done = stored.run("diff", *sources, "--python", stored.python, "--format", "json")
    results = json.loads(done.stdout)["results"]
    assert having(results, preexisting=True) >= FAULTS
    assert (done.returncode, having(results, preexisting=False)) == (0, set())


def test_its_report_is_shown_again(stored):
    shown = stored.run("report", "report.json")
    assert shown.returncode == 1
    assert "copy.deepcopy aborts the process" in shown.stdout
    again = stored.run("report", "report.json", "--format", "json")
    assert json.loads(again.stdout) == json.loads((STORED / "report.json").read_text())


def test_its_history_is_extended_under_the_same_names(stored):
    stored.write("next/oldlib.py", (STORED / "oldlib.py").read_text())
    options = ("--name", "oldlib", "--machine", "test", "--samples", "1", "--python", stored.python)
    assert stored.run("history", "next", "--target", "oldlib:Rehashed", *options).returncode == 0
    released, extended = (
        read_series(folder / "results/history/oldlib", "oldlib")
        for folder in (STORED, stored.folder)
    )
    assert extended.benchmarks == released.benchmarks
    assert len(extended.runs) == 2
    assert all(run.values(each) for run in extended.runs for each in extended.benchmarks.values())
