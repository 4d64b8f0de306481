"""Which of the user's uv and pip settings reach the installer."""

import os
import shutil

import pytest

from dtypegate.environments import InstallError, parse_source, sources_between
from dtypegate.model.errors import UsageError


@pytest.fixture
def index(shop, monkeypatch):
    """Makes an index in a folder. The default one is empty, so nothing reaches the network."""
    shop.own_python()

    def make(name, *versions):
        page = shop.write(f"{name}/mylib/index.html", "")
        for version in versions:
            wheel = shop.release("mylib", version, {"mylib.py": f"WHO = '{name} {version}'"})
            shutil.move(wheel, page.parent)
            page.write_text(f'{page.read_text()}<a href="{wheel.name}">{wheel.name}</a>')
        return page.parents[1].as_uri()

    for name in list(os.environ):
        if name.startswith(("PIP_", "UV_")) and name != "UV_CACHE_DIR":
            monkeypatch.delenv(name)
    config = shop.write("pip.conf", f"[global]\nindex-url = {make('empty')}")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(config))
    monkeypatch.setenv("UV_OFFLINE", "1")
    return make


def who(shop, source):
    return shop.value(shop.ready(source, python=shop.project.python), "mylib:WHO")


def between(old, new):
    return [each.label[7:] for each in sources_between(parse_source(old), parse_source(new))]


@pytest.mark.parametrize("file", ["pyproject.toml", "uv.toml"])
def test_a_users_output_file_is_neither_written_nor_read(shop, file):
    table = "[tool.uv.pip]" if file == "pyproject.toml" else "[pip]"
    shop.write_all({file: f'{table}\noutput-file = "requirements.txt"'})
    shop.write("requirements.txt", "mylib==1.0\nother==3\n")
    for version in ("1.0", "1.1", "1.2"):
        shop.release("mylib", version, {"mylib.py": ""})
    before = shop.contents()
    assert shop.ready("mylib<2").packages == {"mylib": "1.2"}
    assert between("mylib==1.0", "mylib==1.2") == ["1.0", "1.1", "1.2"]
    assert shop.contents() == before


def test_overrides_and_a_required_version_are_for_the_users_own_environment(shop, monkeypatch):
    shop.own_python()
    for version in ("1.0", "2.0"):
        shop.release("mylib", version, {"mylib.py": f"WHO = '{version}'"})
    settings = '[tool.uv]\noverride-dependencies = ["mylib==2.0"]\nrequired-version = "==0.0.1"'
    shop.write_all(shop.buildable("app", needs=["mylib==1.0"], more=settings) | {"app.py": ""})
    monkeypatch.setenv("UV_OVERRIDE", str(shop.write("overrides.txt", "mylib==2.0")))
    monkeypatch.setenv("UV_RESOLUTION", "lowest")
    found = [who(shop, source) for source in ("mylib==1.0", ".", "mylib<3")]
    assert found == ["1.0", "1.0", "2.0"]


def test_uvs_indexes_hold_from_a_subfolder_and_are_in_the_key(shop, index, monkeypatch):
    shop.write("docs/index.md", "")
    monkeypatch.chdir("docs")
    for name in ("first", "second"):
        index(name, "1.0")
        shop.write("pyproject.toml", f'[[tool.uv.index]]\nurl = "./{name}"\ndefault = true')
        assert who(shop, "mylib==1.0") == f"{name} 1.0"


def test_pips_config_holds_and_its_variables_win(shop, index, monkeypatch):
    shop.write("pip.conf", f"[install]\nindex_url = {index('file', '1.0')}\nfind-links = gone")
    assert who(shop, "mylib==1.0") == "file 1.0"
    monkeypatch.setenv("PIP_INDEX_URL", index("variable", "1.0"))
    assert who(shop, "mylib==1.0") == "variable 1.0"
    monkeypatch.setenv("PIP_NO_INDEX", "yes")
    with pytest.raises(InstallError, match="mylib"):
        who(shop, "mylib==1.0")


def test_pips_indexes_are_pooled(shop, index, monkeypatch):
    monkeypatch.delenv("UV_OFFLINE")
    monkeypatch.setenv("PIP_INDEX_URL", index("whole", "1.0", "1.1", "1.3", "1.4"))
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", index("partial", "1.0", "1.2", "1.4"))
    assert between("mylib==1.0", "mylib==1.4") == ["1.0", "1.1", "1.2", "1.3", "1.4"]
    assert who(shop, "mylib==1.1") == "whole 1.1"


def test_an_index_given_to_uv_keeps_its_names_to_itself(shop, index, monkeypatch):
    shop.write("uv.toml", f'[[index]]\nurl = "{index("private", "1.0")}"')
    monkeypatch.setenv("PIP_INDEX_URL", index("public", "9.0"))
    assert who(shop, "mylib>=1") == "private 1.0"
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", index("extra"))
    shutil.rmtree("extra/mylib")
    assert who(shop, "mylib>=1") == "private 1.0"


def test_a_source_pinned_to_an_index_comes_from_it(shop, index, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", index("public", "9.0"))
    index("private", "1.0")
    settings = (
        '[tool.uv.sources]\nmylib = {index = "ours"}\n'
        '[[tool.uv.index]]\nname = "ours"\nurl = "../private"\nexplicit = true'
    )
    shop.write_all(shop.buildable("app", "app", ["mylib"], settings))
    assert who(shop, "app") == "private 1.0"


@pytest.mark.parametrize(
    ("file", "text", "said"),
    [
        ("pip.conf", "index-url = x://me:secret@y", "pip.conf is not valid"),
        ("uv.toml", "[[", "uv.toml is not valid TOML"),
        ("uv.toml", "index = 3", "must be a list of tables"),
    ],
)
def test_a_broken_config(shop, index, file, text, said):
    shop.write(file, text)
    with pytest.raises(UsageError, match=said) as caught:
        who(shop, "mylib==1.0")
    assert "secret" not in str(caught.value)
