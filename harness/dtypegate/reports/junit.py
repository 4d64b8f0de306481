"""JUnit XML: a test suite for each suite, a class for each subject, a test case for each result."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from dtypegate.model.results import NOTHING_RAN, Report, Result, Status, all_skipped, by_suite
from dtypegate.model.wording import log_line
from dtypegate.reports.digest import Entry, environment_lines
from dtypegate.reports.text import entry_text

_OUTCOMES = {
    Status.FAIL: "failure",
    Status.ERROR: "error",
    Status.WAIVED: "skipped",
    Status.SKIP: "skipped",
}


def render(report: Report) -> str:
    results = list(report.results)
    if all_skipped(results):
        results.append(NOTHING_RAN)

    name, time = log_line(f"dtypegate {report.command}"), f"{report.seconds:.3f}"
    root = Element("testsuites", {"name": name, **_counts(results), "time": time})
    del root.attrib["skipped"]  # junit-10.xsd allows it only on a test suite
    environment = log_line("; ".join(environment_lines(report.environment)))
    for suite_name, own in by_suite(results).items():
        suite = SubElement(root, "testsuite", {"name": log_line(suite_name), **_counts(own)})
        properties = SubElement(suite, "properties")
        SubElement(properties, "property", name="environment", value=environment)
        if report.conclusion:
            SubElement(properties, "property", name="conclusion", value=log_line(report.conclusion))
        suite.extend(map(_test_case, own, _unique_names(own)))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _counts(results: Sequence[Result]) -> dict[str, str]:
    outcomes = Counter(_OUTCOMES.get(result.status) for result in results)
    return {
        "tests": str(len(results)),
        "failures": str(outcomes["failure"]),
        "errors": str(outcomes["error"]),
        "skipped": str(outcomes["skipped"]),
    }


def _unique_names(results: Sequence[Result]) -> list[str]:
    """CI servers keep one test case of each name, and a check may find several faults."""
    uses: Counter[tuple[str, str]] = Counter()
    names = []
    for result in results:
        name = f"{result.check}[{result.operation}]" if result.operation else result.check
        uses[key := (result.subject, name)] += 1
        names.append(name if uses[key] == 1 else f"{name} #{uses[key]}")
    return names


def _test_case(result: Result, name: str) -> Element:
    case = Element("testcase", classname=log_line(result.subject), name=log_line(name))
    # Jenkins and GitLab upload any file that a test's output names in this way.
    details = entry_text(Entry([result])).replace("[[ATTACHMENT|", r"[\x5bATTACHMENT|")
    if outcome := _OUTCOMES.get(result.status):
        message = f"waived: {result.waiver}" if result.waiver else result.message
        element = SubElement(case, outcome, message=log_line(message), type=result.status.value)
        element.text = None if result.status is Status.SKIP else details
    elif result.status is Status.WARN or result.message or result.operation:
        SubElement(case, "system-out").text = details
    return case
