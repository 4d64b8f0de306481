import enum
import itertools
import sys
import textwrap
import types

import pytest

from dtypegate.authoring import subject_named
from dtypegate.model import limits
from dtypegate.model.errors import UsageError
from dtypegate.model.spec import SubjectSpec
from dtypegate.worker.subjects.fingerprint import implementation_of, is_bespoke
from dtypegate.worker.subjects.loaded import load

ZOO = """
import dataclasses, enum
from http import HTTPStatus

class Standard(enum.IntEnum):
    A, B, ALIAS = 0, 1, 1

Again = Standard
Twin = enum.IntEnum("Twin", {"A": 0, "B": 1, "ALIAS": 1}, module=__name__)
Odd = enum.Enum("Odd", {"not a name": 0, "class": 1, "it's": 2})
_Hidden = enum.Enum("_Hidden", "A B")

class Empty(enum.Enum):
    pass

class OwnEquality(enum.IntEnum):
    A, B = 0, 1
    def __eq__(self, other):
        return int(self) == other

class Recipe:
    class Format(enum.Flag):
        ROWS, COLUMNS = 1, 2

class OnClass:
    pass

OnClass.X, OnClass.Y = OnClass(), OnClass()

@dataclasses.dataclass(frozen=True)
class dtype:
    name: str

half, float16, single = dtype("half"), dtype("half"), dtype("single")

class Logger:
    pass

root, audit, trace = Logger(), Logger(), Logger()

class Codes:
    OK, BAD = 0, 1

MODE_UP, MODE_DOWN, MODE_NAME, MODE_ON = 0, 1, "text", True

def quantize(x): ...

class Quantizer:
    def __init__(self, dtype, block=1):
        self.dtype, self.block = dtype, block
    def __call__(self, x): ...
"""


@pytest.fixture(autouse=True)
def zoo(monkeypatch):
    module = types.ModuleType("zoo")
    monkeypatch.setitem(sys.modules, "zoo", module)
    exec(textwrap.dedent(ZOO), vars(module))
    return module


def one(target, **options):
    (subject,) = load(SubjectSpec(target=target, **options))
    return subject


def test_a_module_offers_each_of_its_own_enums_once():
    names = [subject.name.removeprefix("zoo:") for subject in load(SubjectSpec(target="zoo"))]
    assert names == ["Odd", "OnClass", "OwnEquality", "Recipe.Format", "Standard", "Twin", "dtype"]


@pytest.mark.parametrize(
    ("name", "family", "members", "distinct"),
    [
        ("Standard", "standard", ["A", "B", "ALIAS"], 2),
        ("Odd", "standard", ["not a name", "class", "it's"], 3),
        ("Recipe.Format", "flag", ["ROWS", "COLUMNS"], 2),
        ("OnClass", "instances", ["X", "Y"], 2),
        ("dtype", "instances", ["half", "float16", "single"], 2),
        ("Codes", "constants", ["OK", "BAD"], 2),
        ("MODE_*", "constants", ["MODE_UP", "MODE_DOWN"], 2),
        ("MODE_", "constants", ["MODE_UP", "MODE_DOWN"], 2),
    ],
)
def test_members_are_found_with_source_text_that_names_them(name, family, members, distinct):
    subject = one(f"zoo:{name}")
    assert (subject.family, len(subject.distinct)) == (family, distinct)
    assert [member.name for member in subject.members] == members
    for member in subject.members:
        exec(subject.program(f"found = {member.expr}"), names := {})
        assert names["found"] is member.obj


def test_a_protobuf_wrapper_has_its_values():
    pytest.importorskip("google.protobuf")
    subject = one("google.protobuf.descriptor_pb2:FieldDescriptorProto.Label")
    values = {member.name: member.value for member in subject.members}
    assert values == {"LABEL_OPTIONAL": 1, "LABEL_REQUIRED": 2, "LABEL_REPEATED": 3}


def test_only_types_with_the_same_code_share_an_implementation():
    standard, twin, own = (
        implementation_of(one(f"zoo:{name}")) for name in ("Standard", "Twin", "OwnEquality")
    )
    assert standard == twin != own


def test_a_call_builds_a_quantizer_object():
    subject = one("zoo:Quantizer(Standard.B, block=(1, -2))")
    assert (subject.family, subject.obj.dtype, subject.obj.block) == ("object", 1, (1, -2))
    assert one("zoo:quantize", recipe="mxfp8").family == "function"


def test_too_many_members_are_refused(zoo, monkeypatch):
    monkeypatch.setattr(limits, "MEMBERS", 2)
    zoo.Big = enum.Enum("Big", "A B C")
    with pytest.raises(UsageError, match="the limit is 2"):
        one("zoo:Big")


def test_a_lazy_module_offers_what_it_lists(zoo, monkeypatch):
    lazy = types.ModuleType("lazy")
    lazy.__all__ = ["Standard"]
    lazy.__getattr__ = lambda name: getattr(zoo, name)
    monkeypatch.setitem(sys.modules, "lazy", lazy)
    assert [subject.name for subject in load(SubjectSpec(target="lazy"))] == ["lazy:Standard"]


def test_a_scan_finds_the_enums_of_protobuf_messages():
    module = pytest.importorskip("google.protobuf.descriptor_pb2").__name__
    names = {subject.name for subject in load(SubjectSpec(target=module))}
    assert f"{module}:FieldDescriptorProto.Label" in names


def test_types_that_hold_their_members_in_different_ways_share_no_probe(monkeypatch):
    module = types.ModuleType("holders")
    monkeypatch.setitem(sys.modules, "holders", module)
    names = ("Plain", "Alike", "Redirected")
    for name in names:
        setattr(module, name, enum.IntEnum(name, "A B", module="holders"))
    # As the standard library builds its own enums, on some versions of Python.
    type.__setattr__(module.Redirected, "B", redirect := enum.property())
    redirect.__set_name__(module.Redirected, "B")
    redirect.member = module.Redirected["B"]
    subjects = (subject_named({"target": f"holders:{name}"}, f"holders:{name}") for name in names)
    plain, alike, redirected = map(implementation_of, subjects)
    assert plain == alike != redirected


NUMBERS = itertools.count()


class Converts(enum.Enum):
    def __int__(self):
        return {"A": 0}[self.name]


def enum_subject(monkeypatch, members, base=enum.Enum):
    module = types.ModuleType("made")
    name = f"Kind{next(NUMBERS)}"
    setattr(module, name, base(name, members, module="made"))
    monkeypatch.setitem(sys.modules, "made", module)
    return one(f"made:{name}")


@pytest.mark.parametrize(
    ("first", "second", "shares"),
    [
        ({"A": (1, 128), "B": (1, 32)}, {"C": (2, 16), "D": (4, 4)}, True),
        ({"A": "x", "B": "y"}, {"C": "long", "D": "longer"}, True),
        ({"A": (1, 128), "B": (1, 32)}, {"A": (1, 16), "B": ()}, False),
        ({"A": (1, 2), "B": (3, 4)}, {"A": (1, 2), "B": (3, 0.5)}, False),
        ({"A": (1,), "B": (2,)}, {"A": (1,), "B": (2**70,)}, False),
        ({"A": 2**63, "B": 2**63 + 1}, {"A": 2**63, "B": 2**64}, False),
        ({"A": 0.5, "B": 1.5}, {"A": 0.5, "B": float("nan")}, False),
        ({"A": [1], "B": [2]}, {"A": [1], "B": ["x"]}, False),
    ],
)
def test_types_share_a_probe_only_if_their_values_have_one_shape(
    monkeypatch, first, second, shares
):
    ours, theirs = (implementation_of(enum_subject(monkeypatch, each)) for each in (first, second))
    assert (ours is not None and ours == theirs) == shares


def test_a_base_that_converts_in_python_shares_no_probe(monkeypatch):
    assert is_bespoke(enum_subject(monkeypatch, "A B", Converts))
    assert not is_bespoke(enum_subject(monkeypatch, "A B", enum.IntEnum))
