"""Each side runs its own source's code, or the run says that it does not."""

import json
import shutil
import subprocess
import sysconfig

import pytest

MEMBERS = ("--suite", "members", "--jobs", "1")
NATIVE = """
#include <Python.h>
enum {%s};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_C", 0, -1};
PyMODINIT_FUNC PyInit__C(void) {
  PyObject *module = PyModule_Create(&definition);
  PyModule_AddIntMacro(module, A);
  PyModule_AddIntMacro(module, B);
  return module;
}
"""


@pytest.fixture(autouse=True)
def site(shop):
    return shop.own_python()


def refusal(shop, *arguments):
    done = shop.run(*arguments)
    assert done.returncode == 2, done.text
    return " ".join(done.text.split())


def test_a_reexport_follows_each_side_and_the_report_says_from_where(shop, site):
    shop.commit({"api.py": "from impl import Kind", "lib/impl/__init__.py": shop.enum("A B")})
    shop.write("lib/impl/__init__.py", shop.enum("B A"))
    (site / "editable.pth").write_text(str(shop.project.folder / "lib"))
    shop.install("dep", "3", {"dep.py": shop.enum("X Y")})
    arguments = ("diff", "git:HEAD", ".", "api:Kind", "dep:Kind", "http:HTTPMethod", *MEMBERS)
    status, report = shop.report(*arguments)
    assert status == 1
    for side in ("old", "new"):
        origins = report["environment"][side]["origins"]
        assert {name: [tuple(each.values()) for each in origins[name]] for name in origins} == {
            "api:Kind": [
                ("api", "api.py", True, None, None),
                ("impl", "lib/impl/__init__.py", True, None, None),
            ],
            "dep:Kind": [("dep", "dep.py", False, "dep", "3")],
            "http:HTTPMethod": [],
        }
    assert "old: ran api.py, lib/impl/__init__.py" in shop.run(*arguments).stdout


@pytest.mark.parametrize("api", ["from impl import Kind", "from impl import N\n{enum}"])
def test_an_installed_copy_must_not_hide_a_change(shop, api):
    impl = {"impl/__init__.py": shop.enum("A B", "N = 1")}
    shop.install("impl", "1", impl)
    api = api.format(enum=shop.enum("A B"))
    shop.commit({"api.py": api, "lib/impl/__init__.py": impl["impl/__init__.py"]})
    arguments = ("diff", "git:HEAD", ".", "api:Kind", *MEMBERS)
    assert shop.faults(*arguments) == (0, {})
    shop.write("lib/impl/__init__.py", shop.enum("B A", "N = 2"))
    assert "the sources differ in" in refusal(shop, *arguments)


def test_one_subject_does_not_excuse_another(shop):
    shop.install("mylib", "1", {"mylib.py": shop.enum("A B")})
    shop.commit({"api.py": shop.enum("A B"), "python/mylib.py": shop.enum("A B")})
    arguments = ("git:HEAD", ".", "api:Kind", "mylib:Kind")
    for command in (("diff", *arguments, *MEMBERS), ("bench", *arguments)):
        assert "mylib:Kind takes nothing from git:HEAD or ." in refusal(shop, *command)
    assert shop.faults("diff", *arguments, "--path", "python", *MEMBERS) == (0, {})


def test_every_command_refuses_the_working_tree_in_a_commits_place(shop):
    old = shop.commit({"lib/mylib.py": "def f(): return 1"})
    new = shop.commit({"lib/mylib.py": "def f(): return 2"})
    statement = ("--setup", "import sys; sys.path.append('lib'); from mylib import f")
    statement += ("--stmt", "f()")
    for command in (
        ("bench", f"git:{old}", "."),
        ("bisect", f"git:{old}", f"git:{new}", "--check", "overhead.statement"),
        ("history", f"git:{old}"),
    ):
        assert "f() takes nothing from" in refusal(shop, *command, *statement)
    assert not list(shop.project.folder.glob("**/history/**/*.json"))


def test_a_statements_origins_are_reported(shop):
    shop.commit({"mylib.py": "def f(): return 1", "unused.py": ""})
    statement = ("--setup", "import unused; from mylib import f", "--stmt", "f()")
    _, report = shop.report("bench", "git:HEAD", ".", *statement, "--threshold", "900")
    assert [each["file"] for each in report["environment"]["old"]["origins"]["f()"]] == ["mylib.py"]


def test_a_snapshot_is_held_against_the_version_named(shop):
    shop.install("mylib", "1", {"mylib.py": shop.enum("A B")})
    shop.commit({"api.py": "from mylib import Kind", "python/mylib.py": shop.enum("B A")})
    assert shop.run("snapshot", "api:Kind", "-o", "s.json", *MEMBERS).returncode == 0
    assert shop.faults("diff", "s.json", ".", *MEMBERS) == (0, {})
    assert "not the source's own mylib" in refusal(shop, "diff", "s.json", "git:HEAD", *MEMBERS)


def test_two_interpreters_with_one_editable_install(shop, site):
    shop.write("mylib.py", shop.enum("A B", "import numpy"))
    other = shutil.copytree(site.parents[2], shop.index / "other", symlinks=True)
    sides = (f"python:{shop.project.python}", str(other), "mylib:Kind", *MEMBERS)
    assert "compared with itself" in refusal(shop, "diff", *sides)
    assert shop.faults("diff", sides[0], f"{sides[0]}3", *sides[2:]) == (0, {})
    (site / "numpy-0.1.dist-info/METADATA").write_text("Name: numpy\nVersion: 0.2")
    assert shop.faults("diff", *sides) == (0, {})


def test_a_consumer_need_not_import_its_source_at_once_nor_a_tool_at_all(shop):
    for version in ("1", "2"):
        shop.release("mylib", version, {"mylib.py": ""})
        shop.release("triton", version, {"triton.py": ""})
    shop.write("apart.py", shop.enum("A B"))
    shop.write("lazy/__init__.py", shop.enum("A B", "def f():\n    from . import inner"))
    shop.write("lazy/inner.py", "import mylib")
    assert shop.faults("diff", "mylib==1", "mylib==2", "lazy:Kind", *MEMBERS) == (0, {})
    assert shop.faults("diff", "triton==1", "triton==2", "apart:Kind", *MEMBERS) == (0, {})
    said = refusal(shop, "diff", "mylib==1", "mylib==2", "lazy:Kind", "apart:Kind", *MEMBERS)
    assert "apart:Kind takes nothing" in said


def test_a_folder_named_like_a_dependency_is_no_copy_of_it(shop):
    files = {f"torch/{name}.py": "" for name in ("nn", "optim", "cuda")}
    shop.install("torch", "1", files | {"torch/__init__.py": shop.enum("X Y")})
    shop.commit({"mylib.py": shop.enum("A B", "import torch"), "tests/torch/__init__.py": ""})
    shop.write("tests/torch/test_new.py", "")
    for targets in (["mylib:Kind", "torch:Kind"], ["torch:Kind"]):
        assert shop.faults("diff", "git:HEAD", ".", *targets, *MEMBERS) == (0, {})


@pytest.mark.skipif(not shutil.which("cc"), reason="cc is not on PATH")
@pytest.mark.parametrize("built_in", ["build", "site-packages"])
def test_one_build_must_not_stand_for_two_versions_of_its_source(shop, site, built_in):
    library = "import enum, _C\nclass Kind(enum.IntEnum):\n    A, B = _C.A, _C.B\n"
    shop.commit({"mylib.py": library, "native/m.c": NATIVE % "A, B", "native/setup.py": ""})
    if built_in == "build":
        module = shop.write("build/_C.so", "")
        (site / "build.pth").write_text(str(module.parent))
    else:
        origin = json.dumps({"url": (shop.project.folder / "native").as_uri(), "dir_info": {}})
        shop.install("native", "1", {"_C.so": "", "native-1.dist-info/direct_url.json": origin})
        module = site / "_C.so"
    include = f"-I{sysconfig.get_path('include')}"
    subprocess.run(["cc", "-shared", "-fPIC", include, "native/m.c", "-o", module], check=True)
    arguments = ("diff", "git:HEAD", ".", "mylib:Kind", *MEMBERS)
    shop.write("mylib.py", f"{library}# Python alone changes")
    assert shop.faults(*arguments) == (0, {})
    shop.write("native/m.c", NATIVE % "B, A")
    assert "the files that it may be built from" in refusal(shop, *arguments)


def test_a_library_that_publishes_a_suite_is_not_taken_from_the_host(shop, plugin):
    suite = "from dtypegate.authoring import Suite\nSUITE = Suite('extra', 'None.', [])"
    plugin(shop.enum("A B", suite))
    shop.release("extra", "2", {"extra.py": shop.enum("B A", suite)})
    assert shop.run("snapshot", "extra:Kind", "-o", "s.json", *MEMBERS).returncode == 0
    assert "publishes a suite" in refusal(shop, "diff", "s.json", "extra==2", *MEMBERS)
