"""A run that is stopped reports what it has finished, and is never green."""

import json
import signal
import subprocess
import sys
import time

import pytest

from dtypegate.commands.bench.command import run_bench
from dtypegate.commands.bench.timing import Timing
from dtypegate.config.gather import gather_settings
from dtypegate.engine.interrupts import Interrupted

PLUGIN = """
import pathlib, time
from dtypegate.authoring import Finding, Status, Suite, check

def passes(subject, context):
    yield from ()

def fails(subject, context):
    yield Finding(Status.FAIL, "wrong", cause="wrong")

def hangs(subject, context):
    pathlib.Path({started!r}).touch()
    time.sleep(600)
    yield from ()

def waits(subject, context):
    yield from ()

steps = (passes, fails, hangs, waits)
SUITE = Suite("own", "", [check(f"own.{{f.__name__}}", why="", remedy="")(f) for f in steps])
"""


@pytest.fixture
def stopped(project, plugin):
    """Runs a command until it hangs, and then sends it the signals."""
    started = project.folder / "started"
    plugin(PLUGIN.format(started=str(started)))

    def run(*arguments, sent=(signal.SIGTERM,)):
        options = ["--suite", "own", "--jobs", "1", "--python", project.python]
        with subprocess.Popen(
            [sys.executable, "-m", "dtypegate", *arguments, *options],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as host:
            while not started.exists():
                assert host.poll() is None, host.communicate()
                time.sleep(0.02)
            for each in sent:
                host.send_signal(each)
            output, errors = host.communicate(timeout=60)
        assert (host.returncode, "Traceback" in errors) == (130, False)
        return output

    return run


def verdicts(text):
    return {each["check"]: each["status"] for each in json.loads(text)["results"]}


@pytest.mark.parametrize("sent", [[signal.SIGINT], [signal.SIGTERM, signal.SIGINT, signal.SIGTERM]])
def test_check_reports_what_it_finished_and_what_it_did_not(project, stopped, sent):
    stopped("check", "mylib", "--format", "json", "-o", "run.json", sent=sent)
    assert verdicts((project.folder / "run.json").read_text()) == {
        "own.passes": "pass",
        "own.fails": "fail",
        "own.hangs": "error",
        "own.waits": "error",
    }


def test_no_format_is_green_though_all_that_finished_is_waived(project, stopped):
    project.write(
        "pyproject.toml", '[[tool.dtypegate.waiver]]\ncheck="own"\nsubject="*"\nreason="Known."'
    )
    project.write("run.json", stopped("check", "mylib", "--format", "json"))
    for format in ("text", "junit", "github", "markdown", "html"):
        done = project.run("report", "run.json", "--format", format)
        assert (done.returncode, "interrupted with 2 checks" in done.stdout) == (2, True)
        assert "stale" not in done.stdout


def test_a_stop_during_an_import_names_the_subjects(project, stopped):
    project.write("slow.py", "import time\nopen('started', 'w')\ntime.sleep(600)")
    results = json.loads(stopped("check", "mylib", "slow", "--format", "json"))["results"]
    assert [(each["subject"], each["cause"]) for each in results] == [
        ("mylib", "interrupted"),
        ("slow", "interrupted"),
    ]


def test_diff_judges_no_fault_that_old_was_not_asked_about(project, stopped):
    for side in ("old", "new"):
        project.write(f"{side}/lib.py", "import enum\nKind = enum.IntEnum('Kind', 'A B')")
    assert verdicts(stopped("diff", "old", "new", "lib", "--format", "json")) == {
        "own.passes": "pass",
        "own.fails": "error",
        "own.hangs": "error",
        "own.waits": "error",
    }


@pytest.mark.parametrize("command", [["init", "--baseline"], ["snapshot", "-o", "kept.json"]])
def test_half_a_run_makes_no_baseline_and_no_snapshot(project, stopped, command):
    config = '[[tool.dtypegate.subject]]\ntarget = "mylib"\n'
    files = project.write("pyproject.toml", config), project.write("kept.json", "{}")
    stopped(*command)
    assert [file.read_text() for file in files] == [config, "{}"]


def test_bench_keeps_the_operations_that_had_their_answer(project, monkeypatch):
    def sample(method, bench, cases, number):
        for case in cases:
            case.samples += [(1.0, 2.0)] * 40 if case.operation.statement == "1 + 1" else []
        raise KeyboardInterrupt

    monkeypatch.setattr(Timing, "sample", sample)
    source = f"python:{project.python}"
    with pytest.raises(Interrupted) as stop:
        run_bench(source, source, gather_settings(stmt=["1 + 1", "2 + 2"]))
    found = {each.operation: each.cause for each in stop.value.report.results}
    assert found == {"1 + 1": "slower", "2 + 2": "interrupted"}
