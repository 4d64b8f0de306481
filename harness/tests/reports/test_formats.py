import json
import re
from urllib.parse import unquote
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from dtypegate.model.results import Report, Result, Status
from dtypegate.reports import render

FORMATS = ["text", "junit", "github", "markdown", "html"]
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def result(status, check="pickle.roundtrip", subject="lib:Kind", **fields):
    suite = check.partition(".")[0]
    return Result(check=check, suite=suite, subject=subject, status=Status(status), **fields)


def report_of(*results):
    return Report("check", results, {"python": "3.12.0", "packages": {"lib": "1.0"}})


MIXED = report_of(
    result("fail", message="E4M3 comes back as BYTE", repro="assert 100 % 7\n", cause="swapped"),
    result("fail", message="it aborts"),
    result("fail", subject="lib:Other", message="X comes back as Y", cause="swapped"),
    result("error", "run.load", "lib:Gone", message="no such name"),
    result("warn", "equality.foreign", message="equal to a string"),
    result("waived", "pickle.copy", message="a copy differs", waiver="We never copy."),
    result("pass", "equality.hash"),
    result("skip", "sync.*", message="no mirror is declared"),
    result("pass", "overhead.eq", operation="eq", ratio=0.5, interval=(0.45, 0.55)),
)


def test_junit_has_a_uniquely_named_case_for_each_result_and_true_counts():
    root = ElementTree.fromstring(render(MIXED, "junit"))
    cases = {(case.get("classname"), case.get("name")): case for case in root.iter("testcase")}
    assert len(cases) == len(MIXED.results)
    for element in root:
        for count, tag in {"failures": "failure", "errors": "error", "skipped": "skipped"}.items():
            assert int(element.get(count)) == len(list(element.iter(tag)))
    assert [root.get(key) for key in ("tests", "failures", "errors")] == list("931")
    assert "assert 100 % 7" in cases["lib:Kind", "pickle.roundtrip"].find("failure").text
    assert "We never copy." in cases["lib:Kind", "pickle.copy"].find("skipped").get("message")
    assert "equal to a string" in cases["lib:Kind", "equality.foreign"].find("system-out").text
    assert "0.500x [0.450, 0.550]" in cases["lib:Kind", "overhead.eq[eq]"].find("system-out").text


OUTCOME = (set(), {"type", "message"}, set())
COUNTS = {"tests", "failures", "errors"}
#: What junit-10.xsd says of each element: its required attributes, its others, and its children.
JUNIT_10 = {
    "testsuites": (set(), {"name", "time", *COUNTS}, {"testsuite"}),
    "testsuite": ({"name", *COUNTS}, {"skipped", "time"}, {"properties", "testcase"}),
    "properties": (set(), set(), {"property"}),
    "property": ({"name", "value"}, set(), set()),
    "testcase": ({"name"}, {"classname", "time"}, {"failure", "error", "skipped", "system-out"}),
    "system-out": (set(), set(), set()),
    **dict.fromkeys(("failure", "error", "skipped"), OUTCOME),
}


def test_junit_keeps_to_the_schema_that_jenkins_enforces(hostile_report):
    for report in (MIXED, hostile_report, report_of()):
        root = ElementTree.fromstring(render(report, "junit"))
        assert re.fullmatch(r"\d+\.\d{3}", root.get("time"))
        for element in root.iter():
            required, optional, children = JUNIT_10[element.tag]
            assert required <= set(element.attrib) <= required | optional
            assert {child.tag for child in element} <= children


def test_github_has_one_annotation_for_each_cause():
    commands = re.findall(r"^::(\w+) title=([^:,]*)::(.*)$", render(MIXED, "github"), re.M)
    assert [level for level, _, _ in commands] == ["error", "error", "error", "warning"]
    _, title, message = map(unquote, commands[0])
    assert title == "pickle.roundtrip on lib:Kind"
    assert "lib:Other" in message
    assert "\n      assert 100 % 7" in message


def test_markdown_has_findings_repros_ratios_and_reasons():
    page = MARKDOWN.render(render(MIXED, "markdown"))
    assert "dtypegate check: failed" in page
    assert '<code class="language-python">assert 100 % 7\n</code>' in page
    assert "<td>0.500x [0.450, 0.550]</td>" in page
    assert "<td><code>We never copy.</code></td>" in page
    assert "<td><code>no mirror is declared</code></td>" in page


@pytest.mark.parametrize("format", ["text", "junit", "markdown", "html"])
def test_a_results_own_remedy_takes_the_place_of_its_checks(format):
    text = render(report_of(result("fail", message="m", sides={"remedy": "Rename it."})), format)
    assert "Rename it." in text
    assert "__reduce_ex__" not in text


def test_markdown_fits_a_job_summary_and_says_what_it_left_out():
    many = report_of(*(result("fail", message=f"{n} " + "型" * 9000) for n in range(60)))
    summary = render(many, "markdown")
    assert len(summary.encode()) < 2**20
    assert "60 failed" in summary
    assert "does not fit" in summary


@pytest.mark.parametrize("results", [[], [result("skip", message="torch is not installed")]])
def test_a_run_in_which_no_check_ran_is_not_green(results):
    report = report_of(*results)
    assert ElementTree.fromstring(render(report, "junit")).get("errors") == "1"
    assert "::error title=dtypegate check::No check ran." in render(report, "github")
    assert "incomplete" in render(report, "markdown")
    assert "incomplete" in render(report, "html")


@pytest.mark.parametrize("format", FORMATS)
def test_a_subject_cannot_steer_a_terminal_or_a_ci_runner(hostile_report, format):
    text = render(hostile_report, format)
    text.encode()
    assert not re.search("[\x00-\x08\x0b-\x1f\x85\u2028\u202e]", text)
    assert "##[" not in text
    commands = [line for line in text.splitlines() if line.lstrip().startswith("::")]
    own = [line for line in commands if re.match(r"::(error|warning) title=[^:,]*::", line)]
    assert commands == own
    assert len(own) == (18 if format == "github" else 0)


def test_a_subjects_text_stays_text_in_junit(hostile_report, hostile_texts):
    root = ElementTree.fromstring(render(hostile_report, "junit").encode())
    messages = [failure.get("message") for failure in root.iter("failure")]
    assert messages[:2] == hostile_texts[:2]
    assert messages[4].endswith(r"\ufffe \udc80 \ud800 größe 型")
    assert "[[ATTACHMENT|" not in "".join(root.itertext())


def test_a_subjects_text_stays_code_in_markdown(hostile_report):
    page = MARKDOWN.render(render(hostile_report, "markdown"))
    assert "&lt;img src=x onerror=alert(1)&gt;" in page
    prose = re.sub(r"<code.*?</code>", "", page, flags=re.S)
    assert not re.search(r"alert|forged|heading|tick|cell|link|@name|<img|<a |<h1", prose)
    assert prose.count("<details>") == prose.count("</details>")
    # No cell has moved: each ratio is still in the fourth column.
    assert prose.count("<td></td>\n<td></td>\n<td>1.500x [1.250, 1.750]</td>") == 36


def test_a_run_records_the_members_that_the_page_filters_by(project):
    run = project.run("check", "uuid:SafeUUID", "--suite", "equality", "--format", "json")
    assert json.loads(run.stdout)["members"] == {"uuid:SafeUUID": ["safe", "unsafe", "unknown"]}


def test_a_saved_run_is_shown_again_in_any_format(project):
    project.write("run.json", "").write_text(render(MIXED, "json"))
    shown = project.run("report", "run.json", "--format", "markdown")
    assert (shown.returncode, shown.stdout) == (1, render(MIXED, "markdown"))


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda text: text[:200], "not a whole dtypegate report"),
        (lambda text: text.replace('"it aborts"', "[7]"), "not a whole dtypegate report"),
        (lambda text: text.replace('"schema": 1', '"schema": 2'), "Upgrade dtypegate"),
    ],
)
def test_a_damaged_or_newer_run_is_refused(project, damage, complaint):
    project.write("run.json", damage(render(MIXED, "json")))
    shown = project.run("report", "run.json", "--format", "html")
    assert (shown.returncode, shown.stdout) == (2, "")
    assert complaint in shown.stderr
