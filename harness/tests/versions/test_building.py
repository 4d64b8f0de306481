"""Projects that reach beyond their folder, hosts that are untidy, and runs that are killed."""

import fcntl
import os
import shutil
import subprocess
import time

import pytest

from dtypegate.environments import InstallError
from dtypegate.environments.digests import digest_of
from dtypegate.model.errors import UsageError


@pytest.fixture
def seen(shop):
    """What a source holds under a name, in an interpreter of the test's own."""
    shop.own_python()
    return lambda source, name: shop.value(shop.ready(source, python=shop.project.python), name)


def test_a_workspaces_members_are_built_and_never_fetched(shop, seen, monkeypatch):
    for name in ("core", "base"):
        shop.release(name, "99", {f"{name}.py": "WHO = 'a stranger'"})
    root = '[tool.uv.workspace]\nmembers = ["libs/*"]\n[tool.uv.sources]\ncore = {workspace = true}'
    shop.commit(
        {"pyproject.toml": root, "libs/app/app.py": "from core import WHO"}
        | {"libs/core/core.py": "from base import WHO", "libs/base/base.py": "WHO = 'commit'"}
        | shop.buildable("app", "libs/app", ["core[fast]"])
        | shop.buildable("core", "libs/core", ["base; extra == 'fast'"])
        | shop.buildable("base", "libs/base", ["app"])
    )
    monkeypatch.chdir("libs/app")
    shop.write("libs/base/base.py", "WHO = 'now'")
    assert (seen("git:HEAD", "app:WHO"), seen(".", "app:WHO")) == ("commit", "now")


def test_a_path_source_is_built_and_rebuilt(shop, seen):
    shop.release("core", "99", {"core.py": "WHO = 'a stranger'"})
    choices = (("../no", "=="), ("../core", "!="))
    entries = ", ".join(f"{{path = '{p}', marker = 'os_name {op} \"nt\"'}}" for p, op in choices)
    shop.write_all(shop.buildable("app", "app", ["core"], f"[tool.uv.sources]\nCore = [{entries}]"))
    with pytest.raises(InstallError, match=r"takes core from .* which is not there"):
        seen("app", "core:WHO")
    for number in (1, 2):
        shop.write_all(shop.buildable("core", "core") | {"core/core.py": f"WHO = {number}"})
        assert seen("app", "core:WHO") == number


def test_a_refs_sources_may_lie_beside_the_repository_or_in_another(shop, seen, monkeypatch):
    shop.commit(shop.buildable("far") | {"far.py": "WHO = 'git'"})
    shop.write_all(shop.buildable("near", "near") | {"near/near.py": "WHO = 'path'"})
    address = shop.project.folder.as_uri()
    sources = f'[tool.uv.sources]\nnear = {{path = "../near"}}\nfar = {{git = "{address}"}}'
    shop.project.folder /= "app"
    files = {"app.py": "import near, far; WHO = [near.WHO, far.WHO]"}
    shop.commit(shop.buildable("app", ".", ["near", "far"], sources) | files)
    monkeypatch.chdir("app")
    assert seen("git:HEAD", "app:WHO") == ["path", "git"]


@pytest.mark.parametrize(
    ("setup", "ignored"),
    [
        ("", ""),
        ("", "new.h"),
        ("include_dirs=['../include']", "include/"),
        ("include_dirs=['../include']", None),
        ("Path(__file__).parent.parent / 'include'", None),
    ],
)
def test_a_header_beside_the_project_counts_as_a_change(shop, setup, ignored):
    files = {"pkg/setup.py": setup, ".gitignore": ignored or ""}
    shop.write_all(files) if ignored is None else shop.commit(files)
    digests = []
    for text in ("enum {A, B};", "enum {B, A};"):
        shop.write("include/new.h", text)
        digests.append(digest_of(shop.project.folder / "pkg"))
    assert digests[0] != digests[1]
    for clutter in ("build/made.h", "env/pyvenv.cfg", "env/some.h", "include/__pycache__/x.pyc"):
        shop.write(clutter, "")
    assert digest_of(shop.project.folder / "pkg") == digests[1]


def test_a_host_package_with_no_record_is_lent_or_else_installed(shop, seen):
    shop.install("torch", "1", {"torch/__init__.py": "from odd import WHO"}, requires=["unlike"])
    shop.install("unlike", "1", {"odd.py": "WHO = 'host'"})
    shop.install("triton", "1", {"other_name.py": "WHO = 'lent'"})
    (shop.site / "triton-1.dist-info/top_level.txt").write_text("other_name\n")
    for record in shop.site.glob("*/RECORD"):
        record.unlink()
    shop.release("unlike", "1", {"odd.py": "WHO = 'index'"})
    shop.release("mylib", "1", {"mylib.py": "import numpy"}, requires=["torch"])
    environment = shop.ready("mylib==1", python=shop.project.python)
    names = ("mylib:numpy.__name__", "torch:WHO", "other_name:WHO")
    assert [shop.value(environment, name) for name in names] == ["numpy", "index", "lent"]
    assert environment.describe()["packages"]["numpy"] == "0.1"


@pytest.mark.parametrize("metadata", [None, b"", b"Name: numpy\n", b"\xff\xfe"])
def test_a_half_removed_package_is_passed_over(shop, metadata):
    site = shop.own_python()
    shop.install("mylib", "2", {"mylib.py": shop.enum("A B")})
    for name in ("mylib-0", "numpy-0", "torch-0", "~umpy-0"):
        (folder := site / f"{name}.dist-info").mkdir()
        (folder / "RECORD").write_text("mylib.py,,\n")
        if metadata is not None:
            (folder / "METADATA").write_bytes(metadata)
    shop.release("mylib", "1", {"mylib.py": shop.enum("A B")})
    sides = ("mylib==1", f"python:{shop.project.python}")
    status, report = shop.report("diff", *sides, "mylib:Kind", "--suite", "members")
    expected = {"mylib": "2", "numpy": "0.1", "hypothesis": "0.1"}
    assert (status, report["environment"]["packages"]) == (0, expected)


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="git-lfs is not on PATH")
def test_git_lfs_set_up_for_one_repository(shop, seen, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    shop.git("init")
    shop.git("lfs", "install", "--local")
    attributes = {".gitattributes": "*.py filter=lfs -text"}
    for who in ("lost", "commit", "now"):
        shop.commit(attributes | {"mylib.py": f"WHO = '{who}'", "empty.py": ""})
    assert shop.git("show", "HEAD:mylib.py").startswith("version ")
    assert seen("git:HEAD~1", "mylib:WHO") == "commit"
    shutil.rmtree(".git/lfs/objects")
    with pytest.raises(UsageError, match=r"Git LFS cannot supply mylib\.py"):
        seen("git:HEAD~2", "mylib:WHO")


def test_a_build_ends_with_a_killed_run(shop):
    lock = shop.write("lock", "")
    backend = f"""
        import fcntl, time
        fcntl.flock(held := open({str(lock)!r}, "w"), fcntl.LOCK_EX)
        print("building", file=held, flush=True)
        time.sleep(30)
    """
    shop.write_all(shop.buildable("mylib", "new") | {"new/backend.py": backend})
    with subprocess.Popen(shop.project.command("diff", "new", "new", "mylib")) as run:
        while not lock.read_text():
            assert run.poll() is None
            time.sleep(0.05)
        run.kill()
    started = time.monotonic()
    with lock.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
    assert time.monotonic() - started < 10
