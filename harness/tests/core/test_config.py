import codecs

import pytest

from dtypegate.config.gather import gather_settings
from dtypegate.model.errors import UsageError

CONFIG = """\
# naïve
[tool.dtypegate]
suites = ["sync", "equality"]
timeout = 5
path = "src"

[[tool.dtypegate.subject]]
target = "mylib:DType"
header = "csrc/dtype.h"
strip-prefix = "k"

[[tool.dtypegate.waiver]]
check = "pickle.roundtrip"
subject = "mylib:DType"
reason = "We never write protocol 0."
"""


@pytest.fixture
def file(project):
    project.write("a b/модуль/src/x", "")
    return project.write("a b/модуль/gate.toml", CONFIG)


def test_paths_are_relative_to_the_file(file):
    settings = gather_settings(config=file)
    assert settings.path[0] == str(file.parent / "src")
    assert settings.subjects[0].header == (str(file.parent / "csrc/dtype.h"),)
    assert (settings.timeout, settings.subjects[0].strip_prefix) == (5.0, ("k",))


def test_a_target_replaces_the_subjects_and_keeps_the_waivers(file):
    settings = gather_settings(["other:Kind"], config=file, timeout=9)
    assert [spec.target for spec in settings.subjects] == ["other:Kind"]
    assert (len(settings.waivers), settings.timeout, settings.required_suites) == (1, 9, ())


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + CONFIG.encode(),
        CONFIG.replace("\n", "\r\n").encode(),
        CONFIG.encode("latin-1"),
        CONFIG.encode("utf-16"),
    ],
    ids=["byte-order mark", "CRLF", "Latin-1 comment", "UTF-16"],
)
def test_a_config_reads_the_same_however_it_was_saved(file, saved):
    clean = gather_settings(config=file)
    file.write_bytes(saved)
    assert gather_settings(config=file) == clean


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("suites", "suits", "Did you mean 'suites'"),
        ('"equality"', '"equalty"', "Did you mean 'equality'"),
        ("header", "heder", r"subject\[0\]: unknown key 'heder'. Did you mean 'header'"),
        ("timeout = 5", "timeout = '5'", "timeout must be a number"),
        ("timeout = 5", "strict = 1", "strict must be true or false"),
        ("timeout = 5", "timeout = ", "not valid TOML"),
        ('target = "mylib:DType"', "", "needs a target"),
        ('"We never write protocol 0."', '" "', "needs a reason"),
        ("pickle.roundtrip", "pickle.rountrip", "Did you mean 'pickle.roundtrip'"),
        ("reason", "versions = 'two'\nreason", "not a version range"),
    ],
)
def test_a_mistake_is_named_even_when_a_target_is_given(file, old, new, expected):
    file.write_text(CONFIG.replace(old, new))
    with pytest.raises(UsageError, match=expected):
        gather_settings(["other:Kind"], config=file)


def test_one_target_can_be_held_to_two_recipes(project):
    entry = "[[tool.dtypegate.subject]]\ntarget = 'mylib:f'\nrecipe = '{}'\n"
    project.write("pyproject.toml", entry.format("mxfp8") + entry.format("mxfp4"))
    labels = [spec.label for spec in gather_settings().subjects]
    assert labels == ["mylib:f[mxfp8]", "mylib:f[mxfp4]"]
