import json
import os
import subprocess
import sys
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


class Project:
    """A user's folder, and the command run inside it."""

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
        jobs = ["--jobs", "2"] if python and "--jobs" not in arguments else []
        return [sys.executable, "-m", "dtypegate", *arguments, *python, *jobs]

    def run(self, *arguments, **options):
        done = subprocess.run(
            self.command(*arguments), cwd=self.folder, capture_output=True, text=True, **options
        )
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
