"""No output replaces an input, and the state of a standard stream changes no verdict."""

import json
import os
import py_compile
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

FROM_DATA = """
import enum, json, pathlib
Kind = enum.IntEnum("Kind", json.loads(pathlib.Path("kinds.json").read_text()))
"""
SAVED = {"schema": 1, "command": "check", "environment": {}, "results": []}
needs_compiler = pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")


def run(project, command):
    python = [] if command.startswith("report") else ["--python", project.python]
    return project.run(*command.split(), *python)


@pytest.mark.parametrize(
    ("command", "file"),
    [
        ("check --config gate.conf", "gate.conf"),
        ("check --config gate.conf", "link"),
        ("check mylib", "mylib.py"),
        ("check broken", "broken.py"),
        ("check data --suite equality", "kinds.json"),
        ("snapshot data --suite members", "kinds.json"),
        ("report run.json", "run.json"),
        ("mirror mylib:Kind", "mylib.py"),
        ("mirror front:Kind", "mylib.py"),
        ("check mylib --header kinds", "kinds"),
        pytest.param("check mylib --suite sync --header kinds", "list.txt", marks=needs_compiler),
        pytest.param("mirror --header kinds --enum Kind", "list.txt", marks=needs_compiler),
    ],
)
def test_an_input_is_never_replaced(project, command, file):
    project.write("gate.conf", '[[tool.dtypegate.subject]]\ntarget = "mylib"')
    project.write("broken.py", "def (")
    project.write("front.py", "from mylib import Kind")
    project.write("data.py", FROM_DATA)
    project.write("kinds.json", '{"A": 0}')
    project.write("run.json", json.dumps(SAVED))
    project.write("kinds", 'enum Kind {\n#include "list.txt"\n};')
    project.write("list.txt", "BYTE, E4M3")
    Path("link").symlink_to("gate.conf")
    py_compile.compile("mylib.py")  # so that an import does not open the source
    before = Path(file).read_bytes()
    done = run(project, f"{command} -o {file}")
    assert (done.returncode, Path(file).read_bytes()) == (2, before)
    assert f"cannot write {file}" in done.stderr.replace(f"{project.folder}/", "")


def test_a_snapshot_is_taken_again_but_not_replaced_by_its_diff(project):
    for _ in range(2):
        assert run(project, "snapshot mylib --suite members -o old.json").returncode == 0
    before = Path("old.json").read_text()
    done = run(project, "diff old.json . --suite members -o old.json")
    assert (done.returncode, Path("old.json").read_text()) == (2, before)


def test_the_configs_output_is_replaced_run_after_run(project):
    project.write("pyproject.toml", '[tool.dtypegate]\noutput = "run.json"\nformat = "json"')
    for suite in ("pickle", "equality"):
        assert run(project, f"check mylib --suite {suite}").returncode == 0
        assert json.loads(Path("run.json").read_text())["results"][0]["suite"] == suite


def test_a_twin_that_its_package_imports_is_written_again(project):
    project.write("pkg/__init__.py", "")
    for members in ("A B", "A B C"):
        project.write("pkg/native.py", f"import enum\nKind = enum.IntEnum('Kind', {members!r})")
        assert run(project, "mirror pkg.native:Kind -o pkg/twin.py").returncode == 0
        project.write("pkg/__init__.py", "from pkg.twin import Kind")
    assert "C = 3" in Path("pkg/twin.py").read_text()
    assert run(project, "mirror pkg.twin:Kind -o pkg/twin.py").returncode == 2


def in_shell(project, redirection, *arguments):
    command = project.command("check", "mylib", "--suite", "equality", *arguments)
    script = ["sh", "-c", f'exec "$@" {redirection}', "sh"]
    return subprocess.run([*script, *command], capture_output=True, text=True)


@pytest.mark.parametrize("redirection", [">&-", "2>&-", "<&- >&- 2>&-", "2>/dev/full"])
def test_a_closed_or_full_stream_loses_neither_the_report_nor_the_verdict(project, redirection):
    if "full" in redirection and not Path("/dev/full").exists():
        pytest.skip("needs /dev/full")
    assert in_shell(project, redirection, "-o", "out.txt").returncode == 0
    assert "passed" in Path("out.txt").read_text()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("format", ["text", "json"])
def test_a_report_that_cannot_be_printed_is_a_plain_error(project, format):
    done = in_shell(project, ">/dev/full", "--format", format)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2
    assert line.startswith("dtypegate: error: cannot write to standard output: No space")


def test_a_reader_that_has_left_changes_no_verdict(project):
    reading, writing = os.pipe()
    os.close(reading)
    command = project.command("check", "mylib", "--suite", "equality")
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_config_names_the_same_files_under_an_ascii_locale(project):
    project.write("größe/lib.py", "from mylib import Kind")
    project.write("pyproject.toml", '[tool.dtypegate]\npath = "größe"\noutput = "größe/ü.txt"')
    ascii_only = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert project.run("check", "lib", "--suite", "equality", env=ascii_only).returncode == 0
    assert "passed" in Path("größe/ü.txt").read_text()
    call = "import dtypegate; assert dtypegate.check('lib', suites='sync')"
    subprocess.run([sys.executable, "-c", call], env=ascii_only, check=True)


def test_a_repository_in_a_non_ascii_folder_is_compared_under_an_ascii_locale(project):
    project.folder = project.write("größe/lib.py", Path("mylib.py").read_text()).parent
    git = ["git", "-C", project.folder, "-c", "user.name=a", "-c", "user.email=a@example.org"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "First"]):
        subprocess.run([*git, *arguments], check=True)
    ascii_only = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    ascii_only["DTYPEGATE_CACHE_DIR"] = str(Path("çache").absolute())
    done = project.run("diff", "git:HEAD", ".", "lib", "--suite", "members", env=ascii_only)
    assert done.returncode == 0, done.text
