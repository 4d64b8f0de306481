"""Whatever a subject does to its process, the run goes on and the report is whole."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

import dtypegate
from dtypegate.worker import server

CRASHES_WHEN_PICKLED = """
import enum, os, threading, time
{setup}
class Kind(enum.IntEnum):
    A = 0
    def __reduce_ex__(self, protocol):
        if protocol == 3:
            {crash}
        return Kind, (0,)
"""
THREAD = "threading.Thread(target=time.sleep, args=[600]).start()"


@pytest.fixture
def project(project):
    project.jobs = 2
    return project


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("import sys; sys.exit(0)", "exits the interpreter (status 0)"),
        ("import os; os._exit(0)", "exits the process with status 0"),
        ("import os; os.abort()", "aborts the process"),
        ("import ctypes; ctypes.string_at(0)", "segmentation fault"),
        ("import time; time.sleep(600)", "timed out after 3 s"),
        ("import os\nwhile True: os.write(1, b'x' * 2**20)", "prints more than the limit"),
        ("raise KeyboardInterrupt", "raises KeyboardInterrupt"),
        ("input()", "raises EOFError"),
    ],
)
def test_a_bad_import_is_an_error_and_other_subjects_still_run(project, source, expected):
    project.write("bad.py", source)
    timeout = "3" if "sleep" in source else "60"
    options = ["--suite", "equality", "--timeout", timeout]
    status, results = project.results("mylib", "bad", "http:HTTPStatus", *options)
    (error,) = [each for each in results if each["status"] == "error"]
    assert (status, error["subject"]) == (2, "bad")
    assert expected in error["message"]
    passed = {each["subject"] for each in results if each["status"] == "pass"}
    assert passed == {"mylib:Kind", "http:HTTPStatus"}


@pytest.mark.parametrize("setup", ["", THREAD], ids=["forked", "with a thread"])
@pytest.mark.parametrize(
    ("crash", "expected"),
    [
        ("os.abort()", "aborts"),
        ("os._exit(0)", "exits"),
        ("raise SystemExit", "exits"),
        ("time.sleep(600)", "hangs"),
    ],
)
def test_a_crash_in_a_check_fails_that_check_alone(project, setup, crash, expected):
    project.write("bad.py", CRASHES_WHEN_PICKLED.format(setup=setup, crash=crash))
    status, results = project.results("bad", "mylib", "--suite", "pickle", "--timeout", "3")
    (failure,) = [each for each in results if each["status"] not in ("pass", "skip")]
    assert (status, failure["subject"], failure["check"]) == (1, "bad:Kind", "pickle.roundtrip")
    assert f"protocol 3 {expected}" in failure["message"]
    assert "pickle.dumps(member, 3)" in failure["repro"]
    if not setup:
        assert subprocess.run([project.python, "-c", failure["repro"]], check=False).returncode
        project.write("bad.py", "from mylib import Kind")
        subprocess.run([project.python, "-c", failure["repro"]], check=True)


def test_printing_threads_forks_and_a_new_folder_do_not_disturb_the_report(project):
    project.write(
        "noisy.py",
        f"""
        import os, sys, threading, time
        from mylib import Kind
        print("hello")
        os.write(1, b'{{"item": 1}}\\n\\xff')
        os.fork()
        {THREAD}
        os.chdir("/")
        sys.stdout = None
        """,
    )
    status, noisy = project.results("noisy")
    _, quiet = project.results("mylib")
    assert status == 0
    assert [(r["check"], r["status"]) for r in noisy] == [(r["check"], r["status"]) for r in quiet]


def test_the_working_folder_cannot_shadow_the_workers_own_imports(project):
    project.write("dtypegate_suites.py", "raise SystemExit('shadowed')")
    project.write("server.py", "from mylib import Kind")
    results = dtypegate.check("server", python=project.python)
    assert {result.status for result in results} == {"pass", "skip"}


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_running(pid):
    stat = Path(f"/proc/{pid}/stat")
    try:
        return stat.read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.skipif(not Path("/proc/self").exists(), reason="needs /proc")
@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupt_leaves_no_worker_and_no_half_written_file(project, sent, request):
    pids = project.folder / "pids"
    hang = f"print(os.getpid(), os.getppid(), file=open({str(pids)!r}, 'w')); time.sleep(600)"
    project.write("bad.py", CRASHES_WHEN_PICKLED.format(setup="", crash=hang))
    report = project.write("report.txt", "the last report")
    command = project.command("check", "bad", "-o", "report.txt")
    # A shell's background jobs ignore SIGINT, and their children would inherit that.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as host:
        wait_for(lambda: pids.exists() and pids.read_text())
        os.kill(host.pid, sent)
        assert "Traceback" not in host.communicate(timeout=60)[1]
    assert host.returncode != 0
    wait_for(lambda: not any(map(is_running, pids.read_text().split())))
    if sent == signal.SIGKILL:
        assert report.read_text() == "the last report"
    else:
        assert report.read_text().endswith("still to do.\n")


def test_bytecode_is_cached_for_installed_packages_but_not_in_the_working_tree(
    project, monkeypatch
):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    project.write("site-packages/installed.py", "from mylib import Kind")
    project.run("check", "installed", "--path", "site-packages")
    assert [file.name.split(".")[0] for file in project.folder.rglob("*.pyc")] == ["installed"]


def test_a_worker_that_cannot_count_its_threads_does_not_fork(monkeypatch, tmp_path):
    monkeypatch.setattr(server, "_THREADS", tmp_path / "task")
    monkeypatch.setattr(server.threading, "active_count", lambda: 1)
    assert not server._can_fork()
    (tmp_path / "task" / "1").mkdir(parents=True)
    assert server._can_fork()


@pytest.mark.parametrize("target", ["pkg.kinds:Kind", "pkg.kinds"])
def test_a_module_of_a_package_that_fails_to_import_does_not_load(project, target):
    project.write("pkg/kinds.py", "import enum\nKind = enum.IntEnum('Kind', 'A B')")
    project.write("pkg/__init__.py", "from .kinds import Kind\nimport an_absent_dependency")
    (result,) = dtypegate.check(target, suites=["equality"], python=project.python)
    assert result.status == "error"
    assert "an_absent_dependency" in result.message
