"""The unpickler for snapshots reaches the subject's types and reducers, and nothing else."""

import pickle
import sys

import pytest

from dtypegate.authoring import SubjectSpec, subjects_of
from dtypegate_suites.suites.pickle.restricted import Refused, RestrictedLoader

LIBRARY = """
import enum, os

calls = []

def helper(*arguments):
    calls.append(arguments)

class Tool:
    def __init__(self, *arguments):
        calls.append(arguments)

    class Kind(enum.IntEnum):
        A, B = 0, 1

        def describe(self):
            calls.append(self)

def rebuild(value):
    return Tool.Kind(value)

Tool.Kind.__reduce_ex__ = lambda self, protocol: (rebuild, (self.value,))
"""


def named(module, name):
    """The opcodes that push a global, in the protocol that allows dots in its name."""
    return b"".join(b"V" + part.encode() + b"\n" for part in (module, name)) + pickle.STACK_GLOBAL


def call(function, *arguments):
    return function + pickle.MARK + b"".join(arguments) + pickle.TUPLE + pickle.REDUCE


def attribute(holder, name):
    return call(named("builtins", "getattr"), holder, b"V" + name.encode() + b"\n")


TOOL, KIND, ONE = named("guarded", "Tool"), named("guarded", "Tool.Kind"), b"K\x01"


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    (folder / "guarded.py").write_text(LIBRARY)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        (subject,) = subjects_of(SubjectSpec(target="guarded:Tool.Kind").to_json()).values()
    module = sys.modules["guarded"]
    loader = RestrictedLoader(
        subject, [pickle.dumps(module.Tool.Kind.A, protocol) for protocol in (2, 4)]
    )
    module.load = lambda opcodes: loader.loads(b"\x80\x04" + opcodes + pickle.STOP)
    return module


@pytest.mark.parametrize(
    "opcodes",
    [
        call(KIND, ONE),
        call(named("guarded", "rebuild"), ONE),
        named("guarded", "Tool.Kind.B"),
        attribute(KIND, "B"),
        call(attribute(TOOL, "Kind"), ONE),
        call(named("copyreg", "__newobj__"), KIND, ONE),
    ],
)
def test_loads_the_ways_that_enums_are_pickled(library, opcodes):
    assert library.load(opcodes) is library.Tool.Kind.B


@pytest.mark.parametrize(
    "opcodes",
    [
        call(named("os", "getcwd")),
        call(named("builtins", "len"), b"]"),
        call(named("guarded", "os.getcwd")),
        named("guarded", "os"),
        call(named("guarded", "helper")),
        call(TOOL),
        call(named("copyreg", "__newobj__"), TOOL),
        named("guarded", "rebuild.__globals__"),
        named("guarded.__main__", "main"),
        named("guarded", "Tool.Kind.describe"),
        attribute(KIND, "__class__"),
        attribute(KIND, "describe"),
        attribute(named("guarded", "rebuild"), "__globals__"),
        attribute(call(KIND, ONE), "describe"),
    ],
)
def test_refuses_everything_else(library, opcodes):
    with pytest.raises(Refused):
        library.load(opcodes)
    assert library.calls == []
