import pytest

from dtypegate.model.results import Report, Result, Status
from dtypegate.reports import render

REPRO = "import lib\nassert lib.Kind77.A == 1\n"


@pytest.fixture
def show(browser, tmp_path):
    def show(report, **window):
        page = tmp_path / "report.html"
        page.write_text(render(report, "html"), encoding="utf-8")
        browser.open(page.as_uri(), **window)
        return browser

    yield show
    browser.evaluate("0")  # lets the last events in
    assert browser.errors == []
    assert [url for url in browser.requests if not url.startswith(("file:", "data:"))] == []


def texts(page, selector):
    return page.evaluate(f"[...document.querySelectorAll({selector!r})].map(e => e.textContent)")


def large_report():
    def result(subject, suite, number):
        where = {"check": f"{suite}.c{number}", "suite": suite, "subject": f"lib:Kind{subject}"}
        if (subject, suite, number) == (77, "s3", 4):
            return Result(**where, status=Status.FAIL, message="A is 2", repro=REPRO)
        return Result(**where, status=Status.PASS)

    cells = [(a, f"s{b}", c) for a in range(122) for b in range(7) for c in range(10)]
    return Report("check", [result(*cell) for cell in cells], {})


def test_a_large_matrix_leads_with_the_fault_and_shows_its_repro_on_a_click(show):
    page = show(large_report(), width=900)
    assert len(texts(page, "tr.results")) == 122
    assert texts(page, "tr.results th")[0] == "Kind77"
    assert len(texts(page, "th.check")) == 10  # the six sound suites are folded
    assert page.evaluate("document.getElementById('details').hidden")

    page.click("td.cell.fail")
    assert texts(page, "#details .message") == ["A is 2"]
    assert texts(page, "#details .repro") == [REPRO]

    page.call("Input.dispatchKeyEvent", type="keyDown", key="ArrowRight")
    assert texts(page, "#details h3") == ["passs3.c5"]
    page.click("#details .close")
    page.click("th.suite.folded button")
    assert len(texts(page, "th.check")) == 20

    page.click("#search")
    page.call("Input.insertText", text="kind12")
    assert texts(page, "tr.results th") == ["Kind12", "Kind120", "Kind121"]
    page.click(".chip.fail")
    assert not page.evaluate("document.getElementById('no-match').hidden")


def test_ratios_are_drawn_with_their_intervals_on_either_side_of_one(show):
    timed = {
        "slower": (1.3, (1.2, 1.4)),
        "faster": (0.25, (0.2, 0.3)),
        "same": (1.0, (0.98, 1.02)),
        "unbounded": (2.0, (0.0, float("inf"))),
    }
    where = {"check": "overhead.eq", "suite": "overhead", "subject": "lib:Kind"}
    results = [
        Result(**where, status=Status.PASS, operation=name, ratio=ratio, interval=interval)
        for name, (ratio, interval) in timed.items()
    ]
    page = show(Report("bench", results, {}), scheme="dark")
    assert page.evaluate("document.querySelector('#ratios-section').offsetHeight") > 0
    edges = "[...document.querySelectorAll('%s')].map(e => e.getBoundingClientRect().%s)"
    one = page.evaluate(edges % (".rule.one", "left"))[0]
    lows, highs = (page.evaluate(edges % (".interval", side)) for side in ("left", "right"))
    assert highs[1] < lows[2] < one < highs[2] < lows[0] < highs[0]
    assert texts(page, ".figure")[::3] == ["1.300x [1.200, 1.400]", "2.000x [0.000, inf]"]


def test_a_subjects_text_stays_text(show, hostile_report, hostile_texts):
    page = show(hostile_report)
    assert texts(page, "#details .message") == [hostile_texts[0]]
    assert len(texts(page, "tr.results")) == len(hostile_texts)
    page.evaluate("document.querySelectorAll('.finding, .ratio, .cell').forEach(e => e.click())")
    assert texts(page, "#details .subject") == ["__proto__"] * len(Status)
    assert texts(page, "img, a") == []
    assert len(texts(page, "script")) == 2


def test_an_empty_run_says_so(show):
    assert "No check ran" in texts(show(Report("check", [], {})), "header")[0]


def test_keys_type_move_the_focus_and_close_the_details(show):
    def press(key, code, **more):
        page.call(
            "Input.dispatchKeyEvent", type="keyDown", key=key, windowsVirtualKeyCode=code, **more
        )

    page = show(large_report())
    press("Escape", 27)
    assert page.evaluate("document.getElementById('details').hidden")
    page.click("#search")
    press("7", 55, text="7")
    assert page.evaluate("document.getElementById('search').value") == "7"
    press("Tab", 9)
    assert page.evaluate("document.activeElement.matches('.chip')")


def test_the_layer_chart_takes_keys_and_fits_a_phone(show):
    name = "model.layers.1.mlp.experts.2.down_proj"
    fault = Result(
        check="checkpoint.accuracy",
        suite="checkpoint",
        subject="./model",
        status=Status.FAIL,
        message="the scale is inverted",
        members=(name,),
        layer_errors={"model.layers.0.proj": [0.1, 0.1], name: [1.21e8, 0.1]},
    )
    page = show(Report("check", [fault], {}))
    page.call(
        "Emulation.setDeviceMetricsOverride",
        width=390,
        height=850,
        deviceScaleFactor=1,
        mobile=False,
    )
    where = "document.querySelector('.worst .where')"
    assert page.evaluate(f"{where}.scrollWidth <= {where}.clientWidth")
    page.click(".layer.pass")
    page.call("Input.dispatchKeyEvent", type="keyDown", key="ArrowRight")
    assert texts(page, ".caption") == [f"{name}: 1.21e+8, least 0.1"]
    page.call("Input.dispatchKeyEvent", type="keyDown", key="Enter")
    assert texts(page, "#details .message") == ["the scale is inverted"]


def test_the_error_of_each_layer_is_drawn(show):
    errors = {f"layers.{n}.proj": [0.1, 0.095] for n in range(5000)}
    errors |= {"layers.70.proj": [1.4, 0.095], "<b>layers.9</b>": [None, 0.0]}
    fault = Result(
        check="checkpoint.accuracy",
        suite="checkpoint",
        subject="./model",
        status=Status.FAIL,
        message="the nibbles are swapped",
        members=("layers.70.proj", "<b>layers.9</b>"),
        layer_errors=errors,
    )
    page = show(Report("check", [fault], {}))
    assert texts(page, ".worst .where")[:2] == ["<b>layers.9</b>", "layers.70.proj"]
    assert len(texts(page, ".layer")) <= 400
    assert len(texts(page, ".layer.fail")) == 2
    height = "document.querySelectorAll('.layer.{} .error-bar')[1].offsetHeight"
    assert page.evaluate(height.format("fail")) > page.evaluate(height.format("pass")) > 0
