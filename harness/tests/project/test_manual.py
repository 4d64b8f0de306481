"""The manual's commands and examples work as they are printed."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest
import typer.main

from dtypegate.cli import app
from dtypegate.config.gather import gather_settings

ROOT = Path(__file__).parents[3]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These show a real fault, or need what a test run lacks: a GPU, or other releases of a package.
FINDS_A_FAULT = re.compile(r"SDPBackend")
ONLY_PARSED = re.compile(r"--device cuda|==|^dtypegate bisect|--profile")
NEEDS = {"dashboard.md": ("asv", ""), "sync.md": ("cuda-bindings", "13.1.")}


def is_installed(name, version):
    return any(each.version.startswith(version) for each in metadata.distributions(name=name))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    return re.findall(r"^(?:\.venv/bin/)?(dtypegate .*)", "".join(blocks(page, "sh")), re.MULTILINE)


def pages_with(find):
    return pytest.mark.parametrize("page", list(filter(find, PAGES)), ids=lambda page: page.name)


@pytest.fixture
def run(tmp_path):
    """Run a command in a copy of the example library, which has a git history."""
    folder = shutil.copytree(ROOT / "examples" / "mylib", tmp_path / "mylib")
    config = folder / "pyproject.toml"
    # Without the compile suite, which is most of a run's time and has its own tests.
    quick = '[tool.dtypegate]\nsuites = ["sync", "pickle", "numerics"]\n'
    env = {
        **os.environ,
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "DTYPEGATE_CACHE_DIR": str(tmp_path / "cache"),
    }

    def run(*words, status=0):
        done = subprocess.run(words, cwd=folder, env=env, capture_output=True, text=True)
        assert done.returncode == status, f"{shlex.join(words)}\n{done.stdout}{done.stderr}"

    config.write_text(config.read_text().replace("[tool.dtypegate]\n", quick))
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (
        "init -b main",
        "add .",
        "commit -m First",
        "tag v1.4",
        "commit --allow-empty -m Next",
    ):
        run(*git, *step.split())
    return run


@pages_with(commands)
def test_commands(page, run):
    if page.name in NEEDS and not is_installed(*NEEDS[page.name]):
        pytest.skip(f"its commands need {' '.join(NEEDS[page.name])}")
    known = typer.main.get_command(app).commands
    for line in commands(page):
        words = shlex.split(line, comments=True)
        known[words[1]].make_context(words[1], words[2:])
        if "--method instructions" in line and not shutil.which("valgrind"):
            continue
        if not ONLY_PARSED.search(line):
            run(*words, status=1 if FINDS_A_FAULT.search(line) else 0)


@pages_with(lambda page: blocks(page, "python"))
def test_python_examples(page, run):
    run(sys.executable, "-c", "\n".join(blocks(page, "python")))


@pages_with(lambda page: blocks(page, "toml"))
def test_config_examples(page, tmp_path):
    for block in filter(lambda block: "tool.dtypegate" in block, blocks(page, "toml")):
        (file := tmp_path / "example.toml").write_text(block)
        settings = gather_settings(config=file)
        assert settings.subjects or settings.waivers or settings.stmt


@pages_with(Path.exists)
def test_links(page):
    for link in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
        assert (page.parent / link).exists(), link


def test_the_catalogue_is_current():
    command = [sys.executable, "-m", "dtypegate", "list", "--format", "markdown"]
    generated = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert (ROOT / "docs" / "checks.md").read_text() == generated, "run `make catalogue`"
