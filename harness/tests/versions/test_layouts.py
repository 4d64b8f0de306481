"""However a project is laid out and named, a renumbering never passes, and no file is touched."""

import itertools
import json
import random
import shutil
import sys

import pytest

from dtypegate.commands.versions.diff import run_diff
from dtypegate.commands.versions.provenance import WrongCode
from dtypegate.config.gather import gather_settings

SEED = 20240
LAYOUTS = ("flat", "src", "namespace", "editable", "hook", "copy", "workspace", "path", "subfolder")
SOURCES = ("ref and tree", "two refs", "two folders", "ref and python")
# As setuptools writes one for an editable install.
HOOK = """
import importlib.machinery, sys

class Finder:
    def find_spec(name, path, target=None):
        return importlib.machinery.PathFinder.find_spec(name, [%r]) if name == "impl" else None

sys.meta_path.append(Finder)
"""


def lay_out(shop, layout, chance, monkeypatch):
    """The project's files, the one that defines the enum, the target, and where to run."""
    module, here, files = "impl", ".", {}
    deep = chance.choice(["lib", "python", "pkg/src"])
    folder = {"flat": ".", "src": "src", "namespace": chance.choice([".", "src"])}.get(layout, deep)
    working = shop.project.folder / folder
    if layout == "namespace":
        module = "company.impl"
    elif layout in ("flat", "src") and chance.random() < 0.5:
        files = shop.buildable("impl")
    elif layout == "editable":
        (shop.site / "impl.pth").write_text(str(working))
    elif layout == "hook":
        origin = {"url": working.as_uri(), "dir_info": {"editable": True}}
        info = {"impl-1.dist-info/direct_url.json": json.dumps(origin)}
        shop.install("impl", "1", {"hook.py": HOOK % str(working), "h.pth": "import hook", **info})
    elif layout == "path":
        monkeypatch.setenv("PYTHONPATH", str(working))
        shop.project.python = None  # `--python` would not pass it on
    elif layout == "subfolder":
        here, folder, files = "pkg", "pkg/src", shop.buildable("impl", "pkg")
    elif layout == "workspace":
        here, folder = chance.choice([".", "libs/api"]), "libs/impl/src"
        shop.release("impl", "99", {"impl.py": shop.enum("A B C")})
        files = {"pyproject.toml": '[tool.uv.workspace]\nmembers = ["libs/*"]'}
        files |= shop.buildable("impl", "libs/impl") | shop.buildable("api", "libs/api", ["impl"])
        files["pyproject.toml"] += "\n[tool.uv.sources]\nimpl = {workspace = true}"
        files["libs/api/api.py"] = "from impl import Kind"
    inner = module.replace(".", "/") + chance.choice([".py", "/__init__.py"])
    if layout == "copy":
        shop.install("impl", "1", {inner: shop.enum("A B C")})
    if layout == "workspace":
        module = "api"
    elif chance.random() < 0.5:
        files[f"{here}/api.py"] = f"from {module} import Kind"
        module = "api"
    return files, f"{folder}/{inner}", f"{module}:Kind", here


@pytest.mark.parametrize(("layout", "sources"), [*itertools.product(LAYOUTS, SOURCES)])
def test_a_renumbering_never_passes(shop, monkeypatch, tmp_path_factory, layout, sources):
    chance = random.Random(f"{SEED} {layout} {sources}")
    shop.own_python()
    files, definition, target, here = lay_out(shop, layout, chance, monkeypatch)
    old = "git:" + shop.commit(files | {definition: shop.enum("A B C")})
    if sources == "two folders":
        copy = tmp_path_factory.mktemp("old") / "project"
        old = str(shutil.copytree(shop.project.folder, copy) / here)
    planted = {definition: shop.enum(chance.choice(["B A C", "A C B", "A X B C"]))}
    shop.write_all(planted)
    new = f"git:{shop.commit(planted)}" if sources == "two refs" else "."
    if sources == "ref and python":
        new = f"python:{shop.project.python or sys.executable}"
    monkeypatch.chdir(here)

    before = shop.contents()
    settings = gather_settings(targets=[target], python=shop.project.python, jobs=2)
    try:
        report = run_diff(old, new, settings, named_suites=["members"])
        failed = {each.check for each in report.results if each.status == "fail"}
        status = report.exit_status
    except WrongCode:
        failed, status = set(), 2
    assert status != 0
    assert shop.contents() == before
    # Refusing is right only where a side has no way to run its own code.
    if layout != "copy" and sources != "ref and python":
        assert (status, failed) == (1, {"members.renumbered"})
