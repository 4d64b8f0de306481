import json
import os
import shutil
import subprocess
import venv
import zipfile

import pytest

from dtypegate.config.gather import gather_settings
from dtypegate.environments import prepare
from dtypegate.worker.client import TaskFailed, Worker

# A build backend with no dependencies. It packs the modules in `src`, or else beside it.
BACKEND = """
import pathlib, tomllib, zipfile

def build_wheel(folder, *arguments, **options):
    project = tomllib.loads(pathlib.Path("pyproject.toml").read_text())["project"]
    name, root = project["name"], pathlib.Path("src" if pathlib.Path("src").is_dir() else ".")
    found = [*root.glob(f"{name}.py"), *root.glob(f"{name}/**/*.py")]
    files = {str(each.relative_to(root)): each.read_text() for each in found}
    lines = ["Metadata-Version: 2.1", f"Name: {name}", "Version: 1"]
    lines += [f"Requires-Dist: {each}" for each in project["dependencies"]]
    files[f"{name}-1.dist-info/METADATA"] = "\\n".join(lines)
    files[f"{name}-1.dist-info/WHEEL"] = "Wheel-Version: 1.0\\nRoot-Is-Purelib: true"
    files[f"{name}-1.dist-info/RECORD"] = "".join(f"{path},,\\n" for path in files)
    with zipfile.ZipFile(f"{folder}/{name}-1-py3-none-any.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)
    return f"{name}-1-py3-none-any.whl"
"""


class Workshop:
    """A user's folder with a git repository, and a local index of wheels beside it."""

    def __init__(self, project, index):
        self.project, self.index = project, index
        self.write = project.write

    @staticmethod
    def enum(names, more=""):
        return (
            f"import enum\nKind = enum.IntEnum('Kind', {names!r}, module=__name__, start=0)\n"
            f"Kind.__reduce_ex__ = lambda self, protocol: (Kind, (self.value,))\n{more}\n"
        )

    @staticmethod
    def buildable(name, folder=".", needs=(), more=""):
        """The files that make a folder a project."""
        text = (
            f'[project]\nname = "{name}"\nversion = "1"\ndependencies = {list(needs)}\n'
            '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
        )
        return {f"{folder}/pyproject.toml": text + more, f"{folder}/backend.py": BACKEND}

    @staticmethod
    def ready(source, **options):
        return prepare(source, gather_settings(**options))

    @staticmethod
    def value(environment, name):
        """`module:attribute` as a worker of the environment sees it, or None if it cannot."""
        with Worker(environment.interpreter) as worker:
            try:
                return worker.ask("pkgutil:resolve_name", {"name": name}, timeout=60)
            except TaskFailed:
                return None

    def write_all(self, files):
        for name, text in files.items():
            self.write(name, text)

    def own_python(self):
        """Run in a new interpreter, with stand-ins for what is lent. Gives its site-packages."""
        folder = self.index.with_name(f"{self.index.name}-python")
        venv.create(folder, symlinks=True)
        self.project.python = str(folder / "bin" / "python")
        (self.site,) = folder.glob("lib/*/site-packages")
        for name in ("numpy", "hypothesis"):
            self.install(name, "0.1", {f"{name}/__init__.py": ""})
        return self.site

    def install(self, name, version, files, requires=()):
        """Into the interpreter of `own_python`, and not onto the index."""
        wheel = self.release(name, version, files, requires)
        shutil.unpack_archive(wheel, self.site, "zip")
        wheel.unlink()

    def contents(self):
        files = (each for each in self.project.folder.rglob("*") if each.is_file())
        return {each: each.read_bytes() for each in files}

    def run(self, *arguments, **options):
        return self.project.run(*arguments, "--python", self.project.python, **options)

    def report(self, *arguments):
        done = self.run(*arguments, "--format", "json")
        assert done.stdout, done.stderr
        return done.returncode, json.loads(done.stdout)

    def faults(self, *arguments):
        """The exit status, and the status of each check that did not pass or skip."""
        status, report = self.report(*arguments)
        found = [each for each in report["results"] if each["status"] not in ("pass", "skip")]
        return status, {each["check"]: each["status"] for each in found}

    def git(self, *arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
        command = ["git", "-C", self.project.folder, *identity, *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    def commit(self, files):
        self.write_all(files)
        self.git("init", "--quiet")
        self.git("add", *files)
        self.git("commit", "--quiet", "--allow-empty", "--no-gpg-sign", "-m", "A change")
        return self.git("rev-parse", "HEAD")

    def release(self, name, version, files, requires=()):
        wheel = self.index / f"{name}-{version}-py3-none-any.whl"
        metadata = [f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}"]
        info = {
            "METADATA": "\n".join([*metadata, *(f"Requires-Dist: {each}" for each in requires)]),
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any",
        }
        files = files | {f"{name}-{version}.dist-info/{key}": text for key, text in info.items()}
        record = f"{name}-{version}.dist-info/RECORD"
        files[record] = "".join(f"{path},,\n" for path in (*files, record))
        with zipfile.ZipFile(wheel, "w") as archive:
            for path, text in files.items():
                archive.writestr(path, text)
        return wheel


@pytest.fixture
def shop(project, tmp_path_factory, monkeypatch):
    """Nothing here reaches the network, or the user's own caches."""
    pytest.importorskip("uv")
    home = tmp_path_factory.mktemp("with space")
    index = tmp_path_factory.mktemp("index")
    monkeypatch.setenv("DTYPEGATE_CACHE_DIR", str(home / "cache"))
    monkeypatch.setenv("UV_CACHE_DIR", str(home / "uv"))
    monkeypatch.setenv("UV_FIND_LINKS", str(index))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / "config"))
    (project.folder / "mylib.py").unlink()
    return Workshop(project, index)
