"""Which results are one entry."""

import dataclasses

import pytest

from dtypegate.config.settings import Settings
from dtypegate.engine.run import judge
from dtypegate.model.results import Report, Result, Status
from dtypegate.reports import render
from dtypegate.reports.digest import entries


def failure(subject, message, **fields):
    where = {"check": "pickle.weights_only", "suite": "pickle", "subject": subject}
    return Result(**where, status=Status.FAIL, message=message, cause="save-raises", **fields)


@pytest.mark.parametrize("format", ["text", "markdown", "github"])
def test_each_exception_is_shown(format):
    reasons = ["TypeError: cannot pickle 'module' object", "PicklingError: no such attribute"]
    results = [failure(f"lib:K{n}", f"torch.save raises {each}") for n, each in enumerate(reasons)]
    text = render(Report("check", results, {}), format)
    assert all(reason in text for reason in reasons)
    assert "also in" not in text


@pytest.mark.parametrize(
    ("template", "one", "other"),
    [
        ("saving raises {}", "KeyError", "Boom"),
        ("saving raises TypeError: cannot pickle '{}' object", "module", "_thread.lock"),
        ("finite values in 2x32 raise {}: no", "ValueError", "Unsupported"),
        ("loading fails with every global allowed: {}: no", "KeyError", "Boom"),
        ("it does not load: {}", "KeyError", "EOFError"),
        ("pickling crashes the process ({})", "SIGSEGV", "SIGBUS"),
    ],
)
def test_different_exceptions_and_crashes_are_different_entries(template, one, other):
    results = [failure("lib:A", template.format(one)), failure("lib:B", template.format(other))]
    assert len(entries(results)) == 2


@pytest.mark.parametrize(
    "fields",
    [
        {"sides": {"reason": "no such type"}},
        {"sides": {"last output": "what(): std::bad_cast"}},
        {"sides": {"law": "Another law."}},
        {"upstream": "torch"},
    ],
)
def test_what_stands_beside_the_message_counts_too(fields):
    assert len(entries([failure("lib:A", "no"), failure("lib:B", "no", **fields)])) == 2


@pytest.mark.parametrize(
    "template",
    [
        "{kind}.{member}: saving raises PicklingError: Can't pickle <{kind}.{member}: {n}>",
        "saving raises PicklingError: <class '{module}._{kind}'>: no _{kind} on {module}",
        "saving raises RuntimeError: shape [{n}, 32] is invalid for {n}.5e-3",
        "{kind}.{member} comes back as {n}",
    ],
)
def test_a_fault_that_100_enums_share_is_one_entry(template):
    results = []
    for n in range(100):
        names = {"module": f"lib.part{n % 7}", "kind": f"K{n}Error", "member": f"M{n}", "n": n}
        subject = "{module}:{kind}".format(**names)
        results.append(failure(subject, template.format(**names), members=(names["member"],)))
    assert len(entries(results)) == 1


@pytest.mark.parametrize(
    "template", ["str changed from 0 to <Level.{}: 0>", "{}: it changed", "it is not {}"]
)
def test_a_member_that_is_named_like_an_exception_is_none(template):
    names = ["Warn", "FatalError", "levelError"]
    results = [failure(f"lib:K{name}", template.format(name), members=(name,)) for name in names]
    assert len(entries(results)) == 1


def test_members_that_raise_different_exceptions_are_different_results():
    raised = {"A": "KeyError: 1", "B": "TypeError: no", "C": "KeyError: 'c'"}
    found = [failure("lib:K", f"it raises {why}", members=(name,)) for name, why in raised.items()]
    assert [each.members for each in judge(found, [], Settings())] == [("A", "C"), ("B",)]


def test_a_word_of_the_exception_may_be_one_subjects_name():
    message = "saving raises TypeError: cannot pickle 'module' object"
    assert len(entries([failure("lib:module", message), failure("lib:Kind", message)])) == 1


def test_a_shared_result_stays_with_the_one_that_was_probed():
    probed = failure("lib:A", "saving raises KeyError: RED", members=("RED",))
    copy = dataclasses.replace(
        probed, subject="lib:B", shared_with="lib:A", members=(), message=f"{probed.message} (A's)"
    )
    assert [entry.subjects for entry in entries([copy, probed])] == [["lib:A", "lib:B"]]
