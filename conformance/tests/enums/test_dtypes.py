"""Aliases, conversions, made values and remedies: what fails, and what must not."""

import pytest

from dtypegate.reports.digest import entries

NAMED = """IntAliases PlainAliases LostValues Synonyms Converts EqualsNone ByWidth CachesOnFirstUse
RebuiltFromName Opaque Kind Truncates Sized Signed Packed"""
WITH_VALUES = "Caseless HashesItsCase ByIdentity"


@pytest.fixture(scope="module")
def checked(run, tmp_path_factory):
    tables = [f'{{ target = "dtypes:{name}" }}' for name in NAMED.split()]
    tables += [
        f"""{{ target = "dtypes:{name}", values = ["{name}('a')", "{name}('A')"] }}"""
        for name in WITH_VALUES.split()
    ]
    config = tmp_path_factory.mktemp("config") / "gate.toml"
    config.write_text(f"[tool.dtypegate]\nsubject = [{', '.join(tables)}]")
    return run(config=config, suites=["equality", "pickle"])


@pytest.mark.parametrize("name", ["IntAliases", "Synonyms", "Caseless", "Sized"])
def test_equal_objects_that_are_sound_raise_no_alarm(checked, name):
    assert {result.status for result in checked.of(f"dtypes:{name}")} <= {"pass", "skip"}


@pytest.mark.parametrize(
    ("name", "check", "cause"),
    [
        ("PlainAliases", "pickle.roundtrip", "pickling-gives:another-member"),
        ("Converts", "equality.foreign", "equals-unrelated"),
        ("Kind", "equality.foreign", "equals-other-enum"),
    ],
)
def test_a_convention_that_can_bite_only_warns(checked, exit_status, name, check, cause):
    (result,) = (r for r in checked.of(f"dtypes:{name}", check, "warn") if r.cause == cause)
    assert not checked.failing(f"dtypes:{name}")
    assert exit_status(result.repro) != 0


@pytest.mark.parametrize(
    ("name", "check"),
    [
        ("LostValues", "pickle.roundtrip"),
        ("Signed", "pickle.copy"),
        ("Packed", "pickle.copy"),
        ("EqualsNone", "equality.foreign"),
        ("Truncates", "equality.foreign"),
        ("ByWidth", "equality.distinct"),
        ("CachesOnFirstUse", "pickle.fresh_process"),
        ("HashesItsCase", "equality.hash"),
        ("HashesItsCase", "equality.container_sequences"),
        ("ByIdentity", "equality.reflexive"),
    ],
)
def test_a_fault_fails_with_a_repro(checked, exit_status, name, check):
    first, *_ = checked.of(f"dtypes:{name}", check, "fail")
    assert exit_status(first.repro) != 0


@pytest.mark.parametrize(
    ("name", "check", "words"),
    [
        ("RebuiltFromName", "pickle.roundtrip", "(self.name,))` at every protocol. This was tried"),
        ("Opaque", "pickle.copy", "Pickle each member by name"),
        ("ByWidth", "equality.distinct", "In general: "),
    ],
)
def test_a_remedy_was_tried_or_says_that_it_is_general(checked, name, check, words):
    first, *_ = entries(checked.of(f"dtypes:{name}", check, "fail"))
    assert words in first.remedy


def test_torch_refusing_a_discovered_type_fails_only_where_torch_matters(run, tmp_path):
    nested = "import enum\nclass Outer:\n    class Kind(enum.Enum):\n        A, B = 0, 1\n"
    requirements = {
        "tables": "torch; extra == 'test'",
        "kernels": "torch",
        "bridge": "bridge-native; extra == 'pytorch'",
    }
    for name, requires in requirements.items():
        files = {
            f"{name}/__init__.py": nested,
            f"{name}/side.py": nested,
            f"{name}-1.dist-info/METADATA": f"Name: {name}\nVersion: 1\nRequires-Dist: {requires}",
            f"{name}-1.dist-info/RECORD": f"{name}/__init__.py,,\n",
        }
        for path, text in files.items():
            (tmp_path / path).parent.mkdir(exist_ok=True)
            (tmp_path / path).write_text(text)
    checked = run(*requirements, "tables.side:Outer.Kind", path=tmp_path, suites=["pickle"])
    found = (each for each in checked.results if each.check == "pickle.weights_only")
    assert {each.subject.partition(":")[0]: each.status for each in found} == {
        "tables": "warn",
        "tables.side": "fail",
        "kernels": "fail",
        "kernels.side": "warn",
        "bridge": "fail",
        "bridge.side": "warn",
    }


def test_a_namespace_package_is_judged_by_the_distribution_of_its_modules(run, tmp_path):
    files = {
        "spread/core.py": REFUSES.format("Tag", "int8", "int16"),
        "spread-1.dist-info/METADATA": "Name: spread\nVersion: 1\n",
        "spread-1.dist-info/RECORD": "spread/core.py,,\n",
    }
    for path, text in files.items():
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text(text)
    checked = run("spread", path=tmp_path, suites=["pickle"])
    assert checked.failing("spread.core:Tag") == {"pickle.roundtrip", "pickle.copy"}
    assert checked.of("spread.core:Tag", "pickle.weights_only", "warn")


REFUSES = """
class {0}:
    __hash__ = None
    def __reduce_ex__(self, protocol): raise TypeError("cannot pickle")
{0}.{1}, {0}.{2} = {0}(), {0}()
{0}.{1}.value, {0}.{2}.value = 0, 1
"""


def test_a_refusal_to_hash_or_pickle_only_warns_for_an_internal_enum(run, tmp_path):
    types = [(name, "A", "B") for name in ("Used", "Listed", "Lifted", "Named")]
    files = {
        "__init__": "",
        "_core": "".join(REFUSES.format(*each) for each in [*types, ("Tag", "int8", "int16")]),
        "api": "from lib._core import Listed, Named, Tag, Used\n__all__ = ['Listed']",
        "sub/__init__": "from lib._core import Lifted",
    }
    for name, text in files.items():
        (tmp_path / "lib" / name).parent.mkdir(exist_ok=True)
        (tmp_path / "lib" / f"{name}.py").write_text(text)
    checked = run("lib", "lib.api:Named", path=tmp_path, suites=["equality", "pickle"])
    refused = {"equality.hashable", "pickle.roundtrip", "pickle.copy"}
    assert not checked.failing("lib.api:Used")
    assert refused <= {each.check for each in checked.of("lib.api:Used", status="warn")}
    for name in ("api:Listed", "sub:Lifted", "api:Named", "api:Tag"):
        assert refused <= checked.failing(f"lib.{name}")
