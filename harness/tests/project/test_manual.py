"""The manual's commands and examples work as they are printed.

In a `console` block, the lines under a command are what it prints, and `...` stands for anything.
A command must exit with 1 if those lines show a failure, and with 0 otherwise.
"""

import contextlib
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import traceback
from importlib import metadata
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import pytest
import typer.main
from packaging.requirements import Requirement

from dtypegate.cli import app
from dtypegate.config.gather import gather_settings
from dtypegate.registry import registry
from dtypegate.reports.catalogue import FORMATS

ROOT = Path(__file__).parents[3]
README, FAULTS = ROOT / "README.md", ROOT / "docs" / "faults.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]
GUIDES = [page for page in PAGES if page not in (README, FAULTS)]
COMMANDS = typer.main.get_command(app).commands

# These need a GPU or other releases of a package, or are slow and have tests of their own.
ONLY_PARSED = re.compile(r"--device cuda|==|--profile torchao|--method instructions")
NEEDS = {"dashboard.md": ["asv"], "mirror.md": ["cuda-bindings"], "tensors.md": ["torchao==0.18.0"]}
README_NEEDS = ["torch==2.13.0", "torchao==0.18.0", "transformers==5.27.1"]

BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


class Command(NamedTuple):
    words: tuple[str, ...]
    shown: str = ""


def read(page):
    return page.read_text(encoding="utf-8")


def blocks(text, language):
    return [body for each, body in BLOCK.findall(text) if each == language]


def commands(text):
    for language, body in BLOCK.findall(text):
        body = body.replace("\\\n", "")
        if language == "sh":
            yield from (Command(words_of(line)) for line in body.splitlines() if words_of(line))
        if language == "console":
            for step in re.split(r"^\$ ", body, flags=re.MULTILINE)[1:]:
                line, _, shown = step.partition("\n")
                yield Command(words_of(line), shown.strip("\n"))


def words_of(line):
    return tuple(shlex.split(line, comments=True))


def shows(printed, shown):
    parts = re.split(r"\s*\.\.\.\s*", shown)
    return re.search(f"^{'.*?'.join(map(re.escape, parts))}$", printed, re.DOTALL | re.MULTILINE)


def require(requirements):
    for each in map(Requirement, requirements):
        versions = [found.version for found in metadata.distributions(name=each.name)]
        if not any(each.specifier.contains(version, prereleases=True) for version in versions):
            pytest.skip(f"it needs {each}")


def pages_with(find, pages=PAGES):
    chosen = [page for page in pages if find(read(page))]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """The part of a clone of this repository that the manual's commands use."""
    folder = tmp_path_factory.mktemp("manual")
    shutil.copytree(ROOT / "examples", folder / "examples")
    return folder


@pytest.fixture(scope="module")
def repository(checkout):
    """The example library, with the history that the manual's `git:` sources need."""
    folder = checkout / "examples" / "mylib"
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in ("init -b main", "add .", "commit -m 1", "tag v1.4", "commit --allow-empty -m 2"):
        subprocess.run([*git, *step.split()], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture
def library(repository, request):
    """A copy for one test, since commands such as `init` change it."""
    return shutil.copytree(repository, repository.with_name(request.node.name.replace("[", "-")))


@pytest.fixture(scope="module")
def run(checkout):
    """Runs the commands of a text. One that several pages show runs once."""
    env = {
        **os.environ,
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "DTYPEGATE_CACHE_DIR": str(checkout / "cache"),
        # This gives each command one worker, as under xdist, so that it imports torch once.
        "PYTEST_XDIST_WORKER_COUNT": str(os.cpu_count()),
    }
    finished = {}

    def run_dtypegate(words, shown, folder):
        COMMANDS[words[1]].make_context(words[1], list(words[2:]))
        line = shlex.join(words)
        if ONLY_PARSED.search(line):
            return
        if words not in finished:
            finished[words] = subprocess.run(
                words, cwd=folder, env=env, capture_output=True, text=True
            )
        done = finished[words]
        assert done.returncode == int("FAIL" in shown), f"{line}\n{done.stdout}{done.stderr}"
        assert not shown or shows(done.stdout, shown), f"{line}\n{done.stdout}"

    def run_script(words, folder):
        if not (folder / words[1]).exists():  # a benchmark, which takes too long
            assert (ROOT / words[1]).exists()
        elif words not in finished:
            with contextlib.chdir(folder), mock.patch.object(sys, "argv", list(words[1:])):
                finished[words] = runpy.run_path(words[1], run_name="__main__")

    def run(text, folder):
        for words, shown in commands(text):
            if words[0] == "dtypegate":
                run_dtypegate(words, shown, folder)
            elif words[0] == "python" and not words[1].startswith("-"):
                run_script(words, folder)

    return run


@pytest.mark.filterwarnings("ignore")
def test_the_readmes_findings(run, checkout):
    require(README_NEEDS)
    assert sum("FAIL" in each.shown for each in commands(read(README))) == 3
    run(read(README), checkout)


@pages_with(lambda text: any(commands(text)), GUIDES)
def test_commands(page, run, library):
    require(NEEDS.get(page.name, ()))
    if page.name == "ci.md":  # its commands run every suite, and other pages run the slow ones
        config = library / "pyproject.toml"
        config.write_text(read(config).replace("dtypegate]\n", 'dtypegate]\nsuites = ["sync"]\n'))
    run(read(page), library)


@pages_with(lambda text: blocks(text, "python"), GUIDES)
def test_python_examples(page, library):
    with contextlib.chdir(library):
        exec("\n".join(blocks(read(page), "python")), {"__name__": "example"})


def published_faults():
    """An entry names its releases as requirements, as in `torchao==0.18.0`."""
    for section in re.split(r"^(?=##+ )", read(FAULTS), flags=re.MULTILINE):
        if section.startswith("### "):
            yield pytest.param(section, id=anchor(section.partition("\n")[0]))


def anchor(heading):
    return re.sub(r"[^\w -]", "", heading.lstrip("#").strip().lower()).replace(" ", "-")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("entry", list(published_faults()))
def test_a_published_fault(entry, run, checkout):
    """A repro's last line is a comment with the error that it ends in."""
    releases = re.findall(r"`([\w-]+==[\d.]+)`", entry)
    assert releases
    assert any(each.words[0] == "dtypegate" for each in commands(entry))
    if "--device cuda" in entry:
        run(entry, checkout)
        pytest.skip("its command parses, but needs a GPU")
    require(releases)
    before, repro, after = re.split(r"^```python\n(.*?)^```", entry, flags=re.DOTALL | re.MULTILINE)
    needs_a_download = "pip download" in entry
    if not needs_a_download:
        run(before, checkout)
    with contextlib.chdir(checkout), pytest.raises(Exception) as raised:
        exec(repro, {"__name__": "repro"})
    error = traceback.format_exception_only(raised.value)[0]
    assert shows(error, repro.splitlines()[-1].removeprefix("# ")), error
    run(after, checkout)
    if needs_a_download:
        pytest.skip("its repro fails as shown, but its command needs a download")


@pages_with(lambda text: blocks(text, "toml"))
def test_config_examples(page, tmp_path):
    for block in blocks(read(page), "toml"):
        if "tool.dtypegate" in block:
            (file := tmp_path / "example.toml").write_text(block)
            settings = gather_settings(config=file)
            assert settings.subjects or settings.waivers or settings.stmt


@pages_with(bool)
def test_links(page):
    for path, fragment in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", read(page))
    ):
        target = page.parent / path if path else page
        assert target.exists(), path
        if fragment:
            headings = re.findall(r"^#+ .*", BLOCK.sub("", read(target)), re.MULTILINE)
            assert fragment in map(anchor, headings), f"{path}#{fragment}"


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in read(README)] == []


def test_every_command_and_option_is_in_the_manual():
    words = set(re.findall(r"[\w-]+", "".join(map(read, PAGES))))
    options = [each for command in COMMANDS.values() for each in command.params]
    names = [[name] for name in COMMANDS]
    names += [each.opts for each in options if each.opts[0].startswith("-") and not each.hidden]
    assert [each for each in names if words.isdisjoint(each)] == []


def test_the_catalogue_is_current():
    generated = FORMATS["markdown"]([registry().suite(name) for name in registry().suites])
    assert read(ROOT / "docs" / "checks.md") == f"{generated}\n", "run `make catalogue`"
