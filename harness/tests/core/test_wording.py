"""An exception in one line."""

import pytest

from dtypegate.authoring import describe

BUILD = """C++ compile error

Command:
g++ /tmp/a.cpp -Werror=return-type

Output:
/tmp/a.cpp: In function 'void kernel()':
/tmp/a.cpp:19:25: error: 'vec' has not been declared
/tmp/a.cpp:20:1: error: expected ';'
"""
IN_A_SUBPROCESS = """An exception occurred in a subprocess:

Traceback (most recent call last):
  File "pool.py", line 3, in run
    raise KeyError(name)
KeyError: 'e2m1'

Set VERBOSE=1 for more.
"""


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("backend='x' raised:\nOSError: disk full\n\nSet VERBOSE=1", "raised: OSError: disk full"),
        ("backend='x' raised:\nOops: no kernel\n\nSet VERBOSE=1", "raised: Oops: no kernel"),
        (f"backend='x' raised:\nCppError: {BUILD}", "raised: error: 'vec' has not been declared"),
        (BUILD, "C++ compile error (error: 'vec' has not been declared)"),
        ("no link\n/usr/bin/ld: cannot find -lm\ncollect2: error: ld", "(ld: cannot find -lm)"),
        (IN_A_SUBPROCESS, "subprocess: KeyError: 'e2m1'"),
        ("at 2:8:\ndef kernel():\n    y = z\n        ^\nNameError('z')", "at 2:8: NameError('z')"),
        ("a fake call failed\n  Explanation: sizes differ\n  Hint: no", "failed (sizes differ)"),
        ("a plain reason\nand some advice", "RuntimeError: a plain reason"),
        ("AssertionError: \n\nSet VERBOSE=1", "RuntimeError: AssertionError:"),
        ("nothing follows:", "RuntimeError: nothing follows:"),
        ("", "RuntimeError"),
    ],
)
def test_the_reason_is_found_below_a_first_line_that_only_announces_it(message, expected):
    line = describe(RuntimeError(message))
    assert line.strip().endswith(expected)
    assert "\n" not in line


def caused(error, cause):
    error.__cause__ = cause
    return error


def test_the_first_cause_is_named_unless_the_message_has_it():
    missing = OSError("no libfoo.so")
    wrapped = caused(ImportError("cannot start"), caused(RuntimeError("no backend"), missing))
    assert describe(wrapped) == "ImportError: cannot start (OSError: no libfoo.so)"
    assert describe(caused(ImportError(f"failed: {missing}"), missing)).count("libfoo") == 1


def test_a_long_first_line_leaves_room_for_the_reason():
    line = describe(caused(RuntimeError("x" * 5000), OSError("disk full" + "y" * 5000)))
    assert "disk full" in line
    assert len(line) < 700


def test_odd_exceptions_are_described_too():
    class Mute(Exception):
        def __str__(self):
            raise ValueError

    first, second = KeyError("first"), OSError("second")
    assert describe(caused(first, caused(second, first))).startswith("KeyError: 'first'")
    assert describe(caused(Mute(), Mute())) == "Mute"


def test_a_reason_never_comes_before_the_first_colon():
    error = caused(LookupError(), KeyError("A"))
    assert describe(error) == "LookupError: caused by KeyError: 'A'"
