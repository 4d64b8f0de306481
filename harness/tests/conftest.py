import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import textwrap
import venv

import pytest

from dtypegate.model.results import Report, Result, Status

SOUND = """
import enum

class Kind(enum.IntEnum):
    BYTE, E4M3 = 0, 1
"""


@pytest.fixture(scope="session")
def bare_python(tmp_path_factory):
    """An interpreter with no package at all, where runs are quick because torch is absent."""
    folder = tmp_path_factory.mktemp("bare")
    venv.create(folder, symlinks=True)
    return str(folder / "bin" / "python")


# Starting Python and importing the command takes longer than most of these runs, so they start
# from a process that has done both.
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(
    [
        *("pydantic.type_adapter", "annotated_types", "rich.console", "tomlkit"),
        *("dtypegate_suites", "dtypegate.cli", "dtypegate.reports.text"),
        *(f"dtypegate.commands.{name}" for name in ("check", "versions.diff", "versions.bisect")),
    ]
)
AS_THE_COMMAND = """
import os, sys
from dtypegate.cli import main

os.chdir(folder)
os.environ.clear()
os.environ.update(variables)
for descriptor, path in enumerate(outputs, 1):
    os.dup2(os.open(path, os.O_WRONLY), descriptor)
sys.argv[:] = arguments
main()
"""


def run_in_a_fork(command, folder):
    """As `subprocess.run`, for a command that starts with `python -m dtypegate`."""
    with tempfile.NamedTemporaryFile("r") as out, tempfile.NamedTemporaryFile("r") as err:
        names = {"arguments": command[2:], "folder": folder, "variables": dict(os.environ)}
        names["outputs"] = out.name, err.name
        process = FORKS.Process(target=exec, args=(AS_THE_COMMAND, names))
        process.start()
        process.join()
        return subprocess.CompletedProcess(command, process.exitcode, out.read(), err.read())


class Project:
    """A user's folder, and the command run inside it."""

    jobs = 1

    def __init__(self, folder, python):
        self.folder, self.python = folder, python
        self.write("mylib.py", SOUND)

    def write(self, name, text):
        file = self.folder / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(text))
        return file

    def command(self, *arguments):
        is_check = arguments[0] == "check" and "--python" not in arguments
        python = ["--python", self.python] if is_check else []
        jobs = ["--jobs", str(self.jobs)] if python and "--jobs" not in arguments else []
        return [sys.executable, "-m", "dtypegate", *arguments, *python, *jobs]

    def run(self, *arguments, **options):
        command = list(map(str, self.command(*arguments)))
        if options or "PYTHONPATH" in os.environ:  # these need a new interpreter
            done = subprocess.run(
                command, cwd=self.folder, capture_output=True, text=True, **options
            )
        else:
            done = run_in_a_fork(command, self.folder)
        done.text = done.stdout + done.stderr
        assert "Traceback" not in done.text
        assert "internal error" not in done.text
        return done

    def results(self, *arguments):
        done = self.run("check", *arguments, "--format", "json")
        return done.returncode, json.loads(done.stdout)["results"]


@pytest.fixture
def project(tmp_path, bare_python, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path, bare_python)


@pytest.fixture(scope="session")
def hostile_texts():
    """What a subject might say to get out of each report format."""
    return [
        "<img src=x onerror=alert(1)></script><script>alert(2)</script><!--",
        "]]> &amp; \"quoted\" 'too' $data ${x} [[ATTACHMENT|/etc/passwd]]",
        "a\n::error::forged\n::stop-commands::x\r%0A ##[error]forged, title=x",
        "```\n# heading\n</details> `tick` | cell \\| [link](http://x) ![i](x) **b** @name :+1:",
        "\x00\x08\x1b[31m \x85 \u2028 \u202e \ufffe \udc80 \ud800 größe 型",
        "__proto__",
    ]


@pytest.fixture(scope="session")
def hostile_report(hostile_texts):
    """Each of those texts in every field that a subject controls, under every status."""
    results = [
        Result(
            check="pickle.roundtrip",
            suite="pickle",
            subject=text,
            status=status,
            message=text,
            members=(text, "B"),
            repro=text,
            sides={text: text, "old": text, "remedy": text},
            waiver=text if status is Status.WAIVED else None,
            operation=text,
            ratio=1.5,
            interval=(1.25, 1.75),
        )
        for text in hostile_texts
        for status in Status
    ]
    side = {"source": hostile_texts[2], "packages": dict.fromkeys(hostile_texts, hostile_texts[0])}
    return Report("diff", results, {"old": side, "new": side}, conclusion="\n".join(hostile_texts))


@pytest.fixture
def plugin(project, monkeypatch):
    """Installs a module that publishes `SUITE`, or replaces it."""
    project.write("site/extra-1.dist-info/METADATA", "Name: extra\nVersion: 1\n")
    project.write("site/extra-1.dist-info/entry_points.txt", "[dtypegate.suites]\nx = extra:SUITE")
    monkeypatch.setenv("PYTHONPATH", str(project.folder / "site"), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    return lambda source: project.write("site/extra.py", source)
