import enum

from dtypegate.authoring import Context, subject_named
from dtypegate_suites.enums.sampling import sample


class Base(enum.Enum):
    def __hash__(self):
        return id(self) if self._name_ == "M137" else self._value_


Even = enum.IntEnum("Even", [f"M{i}" for i in range(300)])
Uneven = Base("Uneven", [f"M{i}" for i in range(300)])


def sampled(cls, monkeypatch):
    monkeypatch.setattr(enum, cls.__name__, cls, raising=False)
    target = f"enum:{cls.__name__}"
    return [each.name for each in sample(subject_named({"target": target}, target), Context(), 4)]


def test_members_that_behave_alike_are_spread_evenly(monkeypatch):
    assert sampled(Even, monkeypatch) == ["M0", "M1", "M150", "M299"]


def test_a_member_that_takes_a_path_of_its_own_is_in_the_sample(monkeypatch):
    assert sampled(Uneven, monkeypatch)[4:] == ["M137"]
