"""Every rule, on a table of old code, new code and exactly what should be found."""

import pytest

HEAD = """
import enum

def ints(names, name="Kind", base=enum.IntEnum):
    return base(name, names, module=__name__, start=0)

class Registry(type):
    def __call__(cls, value):
        return [each for each in cls.__members__.values() if each.value == value][-1]

    def __iter__(cls):
        return iter(cls.__members__.values())

class Fast(int, metaclass=Registry):
    __str__ = __format__ = __repr__ = lambda self, *spec: f"<Kind.{self.name}: {self.value}>"
    __reduce_ex__ = lambda self, protocol: (type(self), (self.value,))

def fast(**values):
    cls = Registry("Kind", (Fast,), {"__members__": {}, "__module__": __name__})
    for name, value in values.items():
        member = cls.__members__[name] = int.__new__(cls, value)
        member.name, member.value = name, value
        setattr(cls, name, member)
    return cls

"""
ABC = "Kind = ints('A B C')"
BY_NAME = "\nKind.__reduce_ex__ = lambda self, protocol: (getattr, (Kind, self.name))"
BY_VALUE = "\nKind.__reduce_ex__ = lambda self, protocol: (Kind, (self.value,))"
REBUILD = "\ndef rebuild(value): return Kind(value)"
BY_REBUILD = REBUILD + "\nKind.__reduce_ex__ = lambda self, protocol: (rebuild, (self.value,))"
OLD_FILES = {"pickle.old_pickles": "fail", "pickle.old_checkpoints": "fail"}
NEW_FILES = {"pickle.new_pickles": "warn", "pickle.new_checkpoints": "warn"}
FILES = OLD_FILES | NEW_FILES

CASES = {
    "unchanged": (ABC, ABC, {}),
    "same_set_in_another_order": (
        "Kind = ints({'A': frozenset([0, 8])}, base=enum.Enum)",
        "Kind = ints({'A': frozenset([8, 0])}, base=enum.Enum)",
        {},
    ),
    "appended": (ABC, "Kind = ints('A B C D')", {}),
    "reordered": (ABC, "Kind = ints({'C': 2, 'A': 0, 'B': 1})", {}),
    "alias_added": (ABC, "Kind = ints({'A': 0, 'B': 1, 'C': 2, 'D': 2})", {}),
    "type_added": (ABC, ABC + "\nMore = ints('X Y', 'More')", {}),
    "inserted": (
        ABC + BY_VALUE,
        "Kind = ints('A X B C')" + BY_VALUE,
        {"members.renumbered": "fail", **FILES},
    ),
    "swapped": (
        ABC + BY_VALUE,
        "Kind = ints('A C B')" + BY_VALUE,
        {"members.renumbered": "fail", **FILES},
    ),
    "inserted_by_name": (
        ABC + BY_NAME,
        "Kind = ints('A X B C')" + BY_NAME,
        {"members.renumbered": "fail"},
    ),
    "removed": (ABC, "Kind = ints('A B')", {"members.removed": "fail", **OLD_FILES}),
    "renamed": (
        ABC + BY_VALUE,
        "Kind = ints('A X C')" + BY_VALUE,
        {"members.renamed": "fail", **dict.fromkeys(FILES, "warn")},
    ),
    "renamed_with_alias": (
        ABC + BY_VALUE,
        "Kind = ints({'A': 0, 'X': 1, 'B': 1, 'C': 2})" + BY_VALUE,
        {"members.aliases": "warn"},
    ),
    "alias_split": (
        "Kind = ints({'A': 0, 'B': 1, 'C': 1})" + BY_NAME,
        ABC + BY_NAME,
        {"members.aliases": "fail", "members.renumbered": "fail", **OLD_FILES},
    ),
    "sentinel": (
        "Kind = ints('A B COUNT')" + BY_VALUE,
        "Kind = ints('A B C COUNT')" + BY_VALUE,
        {"members.renumbered": "warn"},
    ),
    "reduction": (
        "Kind = ints('SUM MEAN MAX')" + BY_NAME,
        "Kind = ints('SUM MEAN PROD MAX')" + BY_NAME,
        {"members.renumbered": "fail"},
    ),
    "text_value": (
        "Kind = ints({'A': 'a', 'B': 'b'}, base=enum.Enum)" + BY_VALUE,
        "Kind = ints({'A': 'a', 'B': 'c'}, base=enum.Enum)" + BY_VALUE,
        {"members.renumbered": "fail", **FILES},
    ),
    "truth": (ABC, ABC + "\nKind.__bool__ = lambda self: True", {"members.behaviour": "fail"}),
    "text": (ABC, ABC + "\nKind.__str__ = lambda self: self.name", {"members.text": "warn"}),
    "no_longer_int": (
        "Kind = ints({'A': 1, 'B': 2})",
        "Kind = ints({'A': 1, 'B': 2}, base=enum.Enum)",
        {"members.integer": "fail", "members.text": "warn", "members.base": "warn"},
    ),
    "own_metaclass": (
        "Kind = ints({'A': 0, 'B': 1, 'C': 1})" + BY_VALUE,
        "Kind = fast(A=0, B=1, C=1)",
        {
            "members.lookup": "fail",
            "members.aliases": "fail",
            "members.text": "warn",
            "members.base": "warn",
        },
    ),
    "type_removed": (ABC + "\nMore = ints('X Y', 'More')", ABC, {"members.types": "fail"}),
    "type_renamed": (ABC, "Tag = ints('A B C', 'Tag')", {"members.types": "fail"}),
    "type_aliased": (
        ABC,
        "Kind = Tag = ints('A B C', 'Tag')",
        {"members.text": "warn", **NEW_FILES},
    ),
    "reducer_removed": (ABC + BY_REBUILD, ABC + BY_VALUE, OLD_FILES),
    "reducer_kept": (ABC + BY_REBUILD, ABC + REBUILD + BY_VALUE, {}),
    "crashes": (
        ABC + BY_REBUILD,
        ABC + BY_VALUE + "\ndef rebuild(value): __import__('os').abort()",
        OLD_FILES,
    ),
    "allow_list_lost": (
        ABC + BY_VALUE + "\nimport torch; torch.serialization.add_safe_globals([Kind])",
        ABC + BY_VALUE,
        {"pickle.old_checkpoints": "fail"},
    ),
}
SUITES = ["members", "pickle"]
TARGETS = [f"case_{name}" for name in CASES]


@pytest.fixture(scope="module")
def table(versions):
    table = versions()
    for name, (old, new, _) in CASES.items():
        table.write(f"case_{name}", old, new, HEAD)
    return table


@pytest.fixture(scope="module")
def results(table):
    return table.diff(*TARGETS, suites=SUITES)


@pytest.fixture(scope="module")
def from_snapshot(table):
    table.record(*TARGETS, suites=SUITES)
    return table.diff(*TARGETS, suites=SUITES, old=table.snapshot)


def changes(results, name):
    """The gravest status of each check that compares, and that found something."""
    own = [r for r in results if r.subject.partition(":")[0] == f"case_{name}"]
    assert own
    found = [r for r in own if r.status in ("warn", "fail", "error") and r.preexisting is None]
    return {r.check: r.status for r in sorted(found, key=lambda r: r.status != "warn")}


def said(results, name, check):
    return next(r for r in results if r.subject == f"case_{name}:Kind" and r.check == check)


@pytest.mark.parametrize("name", CASES)
def test_finds_exactly_what_changed(results, name):
    assert changes(results, name) == CASES[name][2]


def test_ceasing_to_be_an_int_is_one_finding(results):
    key = ("case_no_longer_int:Kind", "members.integer")
    (result,) = (each for each in results if (each.subject, each.check) == key)
    assert (result.members, "`int(m)`" in result.sides["also lost"]) == (("A", "B"), True)


@pytest.mark.parametrize("name", sorted(CASES.keys() - {"reducer_kept", "crashes"}))
def test_a_snapshot_finds_the_same(from_snapshot, name):
    expected = {check: s for check, s in CASES[name][2].items() if check not in NEW_FILES}
    assert changes(from_snapshot, name) == expected


def test_a_reducer_that_only_a_snapshot_names_is_not_called(from_snapshot):
    assert changes(from_snapshot, "crashes") == dict.fromkeys(OLD_FILES, "warn")


def test_a_silent_change_names_both_members(results):
    result = said(results, "inserted", "pickle.old_pickles")
    assert "of B from OLD silently changes meaning: it loads as X" in result.message
    assert result.members == ("B", "C")


def test_additions_and_renames_are_named(results):
    assert said(results, "appended", "members.added").members == ("D",)
    assert said(results, "appended", "pickle.new_pickles").members == ("D",)
    assert "B = 1 was renamed to X" in said(results, "renamed", "members.renamed").message
    assert "case_type_renamed:Tag" in said(results, "type_renamed", "members.types").message


def test_what_is_unchanged_passes(results):
    own = [r for r in results if r.subject == "case_unchanged:Kind" and r.suite == "members"]
    assert len(own) == 11
    assert {(r.status, r.message) for r in own} == {("pass", "")}


def test_every_fault_has_an_id(results, from_snapshot, malformed_causes):
    assert not malformed_causes([*results, *from_snapshot])


def test_a_released_waiver_covers_its_fault_alone(results, from_snapshot, mismatched_waivers):
    assert not mismatched_waivers("versions", [*results, *from_snapshot])
