import os
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata

import pytest

from dtypegate.config.gather import gather_settings
from dtypegate.environments import (
    InstallError,
    cache,
    parse_source,
    prepare_pair,
    sources_between,
)
from dtypegate.model.errors import UsageError

# A build backend with no dependencies, which packs the folder's `mylib.py`.
BACKEND = """
import pathlib, zipfile

METADATA = "Metadata-Version: 2.1\\nName: mylib\\nVersion: 1"

def build_wheel(folder, *arguments, **options):
    with zipfile.ZipFile(f"{folder}/mylib-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("mylib.py", pathlib.Path("mylib.py").read_text() + "\\nBUILT = True")
        wheel.writestr("mylib-1.dist-info/METADATA", METADATA)
        wheel.writestr("mylib-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
        wheel.writestr("mylib-1.dist-info/RECORD", "mylib.py,,\\n")
    return "mylib-1-py3-none-any.whl"
"""
BUILD_SYSTEM = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]'
PROJECT = {"backend.py": BACKEND, "pyproject.toml": BUILD_SYSTEM}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("requests", "needs a version"),
        ("../nowhere", "is not a file or folder"),
        ("", "is not a file or folder"),
        ("python:nowhere", "not a Python executable"),
        ("git:main", "only inside a git repository"),
    ],
)
def test_a_typo_installs_nothing(shop, text, said):
    with pytest.raises(UsageError, match=said):
        parse_source(text)


def test_an_existing_path_wins(shop):
    shop.write("mylib==1.0/mylib.py", "")
    assert parse_source("mylib==1.0").kind == "folder"


def test_a_release_gets_the_hosts_large_packages_and_no_others(shop):
    shop.release("mylib", "1.0", {"mylib.py": "WHO = 'release'"}, requires=["torch>=2", "numpy"])
    shop.write("mylib.py", "WHO = 'working folder'")
    shop.write("consumer.py", "from mylib import WHO")
    environment = shop.ready("mylib==1.0")
    assert shop.value(environment, "consumer:WHO") == "release"
    assert shop.value(environment, "typer:__name__") is None
    assert shop.value(environment, "refquant:__name__") is None
    packages = environment.describe()["packages"]
    assert packages["mylib"] == "1.0"
    for name in ("torch", "numpy", "hypothesis"):
        assert packages[name] == metadata.version(name)


def test_a_sources_own_pins_win(shop):
    shop.release("torch", "0.1", {"torch.py": "__version__ = 'own'"})
    shop.release("numpy", "0.1", {"numpy.py": ""})
    shop.release("middle", "1", {}, requires=["torch<1; extra == 'gpu'"])
    shop.release("mylib", "1.0", {"mylib.py": ""}, requires=["middle[gpu]", "numpy==0.1"])
    environment = shop.ready("mylib==1.0")
    assert shop.value(environment, "torch:__version__") == "own"
    packages = environment.describe()["packages"]
    assert (packages["torch"], packages["numpy"]) == ("0.1", "0.1")
    assert "numba" not in packages  # it would not import beside that NumPy


def test_extras_reach_every_kind_of_source(shop, bare_python):
    shop.release("helper", "2", {"helper.py": "WHO = 'helper'"})
    wheel = shop.release("mylib", "1.0", {"mylib.py": ""})
    shop.write("loose/mylib.py", "")
    for source in (str(wheel), "loose", f"python:{bare_python}"):
        environment = shop.ready(source, with_=["helper"])
        assert shop.value(environment, "helper:WHO") == "helper"
        assert environment.packages["helper"] == "2"


def test_a_range_is_resolved_anew(shop):
    shop.release("mylib", "1.0", {"mylib.py": ""})
    assert shop.ready("mylib<2").packages == {"mylib": "1.0"}
    shop.release("mylib", "1.1", {"mylib.py": ""})
    assert shop.ready("mylib<2").packages == {"mylib": "1.1"}


def test_a_failed_install_gives_the_reason_and_leaves_nothing(shop):
    shop.release("mylib", "1.0", {"mylib.py": ""}, requires=["unheard-of==3"])
    with pytest.raises(InstallError, match=r"(?s)mylib==1\.0 does not install.*unheard-of"):
        shop.ready("mylib==1.0")
    assert not [each for each in cache.folder().glob("*/*") if each.is_dir()]


def test_a_project_is_installed_and_rebuilt_when_it_changes(shop):
    for name, text in {**PROJECT, "mylib.py": "WHO = 1"}.items():
        module = shop.write(f"project/{name}", text)
    first = shop.ready("project")
    assert shop.value(first, "mylib:BUILT")
    assert shop.ready("project").interpreter == first.interpreter
    facts = module.stat()
    module.write_text("WHO = 2")
    os.utime(module, ns=(facts.st_atime_ns, facts.st_mtime_ns))
    assert shop.value(shop.ready("project"), "mylib:WHO") == 2


def test_a_ref_is_installed_from_a_subfolder_and_leaves_the_repository_alone(shop, monkeypatch):
    shop.commit({**PROJECT, "mylib.py": "WHO = 'commit'", "docs/index.md": ""})
    shop.write("mylib.py", "WHO = 'working tree'")

    def files():
        return {f: f.stat().st_mtime_ns for f in shop.project.folder.rglob("*") if f.is_file()}

    before = files()
    monkeypatch.chdir("docs")
    environment = shop.ready("git:HEAD")
    assert (shop.value(environment, "mylib:WHO"), shop.value(environment, "mylib:BUILT")) == (
        "commit",
        True,
    )
    assert files() == before


@pytest.mark.parametrize("option", ["--depth=1", "--filter=blob:none"])
def test_a_ref_of_a_clone_as_ci_makes_it(shop, tmp_path_factory, monkeypatch, option):
    shop.commit({"mylib.py": "WHO = 'base'"})
    shop.git("branch", "base")
    shop.git("config", "uploadpack.allowFilter", "true")
    shop.commit({"mylib.py": "WHO = 'change'"})
    clone = tmp_path_factory.mktemp("clone")
    shop.git("clone", option, "--no-single-branch", shop.project.folder.as_uri(), clone)
    monkeypatch.chdir(clone)
    assert shop.value(shop.ready("git:origin/base"), "mylib:WHO") == "base"


def test_paths_and_headers_follow_each_side(shop):
    config = '[tool.dtypegate]\npath = ["py"]\nsubject = [{target = "mylib", header = "kind.h"}]'
    shop.commit({"pyproject.toml": config, "py/mylib.py": "WHO = 'commit'", "kind.h": "// commit"})
    shop.commit({"py/mylib.py": "WHO = 'now'", "py/later.py": "", "kind.h": "// now"})
    shop.write("untracked.py", "from mylib import WHO")
    old, new = (shop.ready(source) for source in ("git:HEAD~1", "."))
    for environment, who in ((old, "commit"), (new, "now")):
        assert shop.value(environment, "untracked:WHO") == who
        with open(environment.settings.subjects[0].header[0]) as header:  # noqa: PTH123
            assert header.read() == f"// {who}"
    assert shop.value(old, "later:__name__") is None


def test_no_other_copy_stands_in_for_what_one_source_lacks(shop):
    shop.write("old/other.py", "")
    for module in ("mylib", "typer"):  # one in the working folder, one that the host has
        shop.write(f"new/{module}.py", "")
    shop.write("mylib.py", "")
    shop.release("other", "1", {"other.py": ""})
    for source in ("old", "other==1"):
        old, _ = prepare_pair(source, "new", gather_settings())
        assert shop.value(old, "other:__name__") == "other"
        assert shop.value(old, "mylib:__name__") is shop.value(old, "typer:__name__") is None


def test_releases_between(shop):
    for version in ("0.9", "1.0", "1.0.post1", "1.1rc1", "1.2", "1.10", "2.0", "2.1"):
        shop.release("mylib", version, {}, requires=["unheard-of"])
    line = sources_between(parse_source("mylib==1.0"), parse_source("mylib==2.0"))
    assert [each.label[7:] for each in line] == ["1.0", "1.0.post1", "1.2", "1.10", "2.0"]
    with pytest.raises(UsageError, match="older one first"):
        sources_between(line[-1], line[0])


def test_an_entry_is_built_once_and_never_by_halves(shop):
    builds = []

    def interrupted(draft):
        (draft / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cache.entry("environments", "key", interrupted)
    with ThreadPoolExecutor(4) as threads:
        places = set(
            threads.map(cache.entry, ["environments"] * 4, ["key"] * 4, [builds.append] * 4)
        )
    assert len(builds) == 1
    assert [list(place.iterdir()) for place in places] == [[]]


def test_clearing_spares_what_is_in_use_or_not_ours(shop):
    place = cache.entry("environments", "key", lambda draft: None)
    (foreign := place.with_name("notes.txt")).touch()
    refused = shop.project.run("cache", "clear")
    assert (refused.returncode, place.exists()) == (2, True)
    assert cache.clear() == 1
    assert list(place.parent.iterdir()) == [foreign]
