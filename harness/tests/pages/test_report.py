"""The HTML report under real key presses and clicks, on a laptop and on a phone."""

import pytest

from dtypegate.model.results import IDENTITY, Report, Result, Status
from dtypegate.reports import render

expect = pytest.importorskip("playwright.sync_api").expect

PHONE = 390
REPRO = "import lib\nassert lib.Kind77.A == 1\n"
LONG_NAME = "lib.bindings.driver:CUgraphInstantiateWithParameters_flags_enum"
LONG_LAYER = "model.language_model.layers.1.mlp.experts.2.down_proj"


def result(status, check, subject, **fields):
    suite = check.partition(".")[0]
    return Result(check=check, suite=suite, subject=subject, status=Status(status), **fields)


def enums(subjects=16):
    """Seven suites of ten checks, with the faults in columns far to the right."""
    members = tuple(f"CODE_{number}" for number in range(900))
    faults = [
        result("fail", "s5.c8", "lib:Kind7", message="`A` is 2", repro=REPRO),
        result("fail", "s6.c9", LONG_NAME, message="it is unhashable", members=members),
        result("warn", "s4.c7", "lib:Kind9", message="it is slow", sides={"remedy": "Intern it."}),
    ]
    taken = {(each.subject, each.check) for each in faults}
    names = [*(f"lib:Kind{number}" for number in range(subjects)), LONG_NAME]
    checks = [f"s{suite}.c{number}" for suite in range(7) for number in range(10)]
    passes = [result("pass", c, s) for s in names for c in checks if (s, c) not in taken]
    return Report("check", [*passes, *faults], {}, details={"members": {"lib:Kind3": ["SOUND"]}})


def ratios():
    timed = {
        "compare_with_a_member_of_another_enum": ("fail", 1.3, (1.2, 1.4)),
        "faster": ("pass", 0.25, (0.2, 0.3)),
        "same": ("pass", 1.0, (0.98, 1.02)),
        "unbounded": ("pass", 2.0, (0.0, float("inf"))),
    }
    results = [
        result(status, "overhead.eq", LONG_NAME, operation=name, ratio=ratio, interval=interval)
        for name, (status, ratio, interval) in timed.items()
    ]
    return Report("bench", results, {})


def checkpoint():
    errors = {f"model.layers.{number}.proj": [0.1, 0.095] for number in range(5000)}
    errors |= {LONG_LAYER: [1.21e8, 0.1], "z<b>9</b>": [None, 0.0]}
    where = ("checkpoint.accuracy", "./model")
    results = [
        result("pass", "checkpoint.structure", "./model", message="NVFP4", cause=IDENTITY),
        result("pass", *where, message="the median error is 0.1", layer_errors=errors),
        result("fail", *where, message="the scale is inverted", members=(LONG_LAYER, "z<b>9</b>")),
    ]
    return Report("check", results, {})


@pytest.fixture
def show(visit, tmp_path):
    def show(report, **window):
        page = tmp_path / "report.html"
        page.write_text(render(report, "html"), encoding="utf-8")
        return visit(page.as_uri(), **window)

    return show


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def search(page, words):
    page.click("#search")
    page.keyboard.press("Control+a")
    page.keyboard.type(words)


def assert_focus_shows(page):
    """Nothing covers the focused element, be it a panel or a sticky header."""
    assert page.evaluate(
        """() => {
            const { x, y, width, height } = document.activeElement.getBoundingClientRect();
            const top = document.elementFromPoint(x + width / 2, y + height / 2);
            return document.activeElement !== document.body && document.activeElement.contains(top);
        }"""
    )


def test_keys_type_tab_and_copy(show, width):
    page = show(enums(), width=width)
    page.keyboard.press("/")
    page.keyboard.type("kind12/")
    page.keyboard.press("Backspace")
    assert texts(page, "tr.results th") == ["lib:Kind12"]
    for key in ("Control+a", "Control+c", "End", "Control+v"):
        page.keyboard.press(key)
    expect(page.locator("#search")).to_have_value("kind12kind12")
    expect(page.locator("#matches")).to_have_text("No result matches the filter.")
    page.keyboard.press("Escape")
    page.keyboard.press("Tab")
    page.keyboard.press("Space")
    assert texts(page, ".finding .badge") == ["fail", "fail"]

    page.click(".finding")
    page.click(".copy")
    expect(page.locator(".copy")).to_have_text("Copied")
    page.click("#close")
    search(page, "")
    page.keyboard.press("Control+v")
    assert page.input_value("#search").split() == REPRO.split()


def test_the_filter_finds_members_dotted_names_and_words_and_the_details_follow(show):
    page = show(enums())
    dotted = LONG_NAME.replace(":", ".")
    for words, subject in [
        ("code_899", LONG_NAME),
        ("lib.Kind9", "lib:Kind9"),
        ("flags_enum.CODE_899", LONG_NAME),
        ("A is 2", "lib:Kind7"),
        ("driver.code_899", LONG_NAME),
        ("Kind3.SOUND", "lib:Kind3"),
        ("intern", "lib:Kind9"),
        ("lib.Kind13", "lib:Kind13"),
        (f"{dotted}.CODE_899", LONG_NAME),
    ]:
        search(page, words)
        assert texts(page, "tr.results th") == [subject], words
        assert texts(page, "#details .subject") == [subject], words
    assert texts(page, "mark") == ["CODE_899", "CODE_899"]

    search(page, "nothing")
    expect(page.locator("#details")).to_be_hidden()
    page.click("#clear")
    assert len(texts(page, ".finding")) == 3
    assert texts(page, "#details .subject") == ["lib:Kind7"]


def test_the_filter_and_the_details_survive_back_and_reload(show, width):
    page = show(enums(), width=width)
    search(page, "it is")
    page.click(".chip.warn")
    page.click(".finding")
    page.goto("about:blank")
    for come_back in (page.go_back, page.reload):
        come_back()
        expect(page.locator("#search")).to_have_value("it is")
        assert texts(page, ".chip[aria-pressed=true]") == ["!1 warn"]
        assert texts(page, "tr.results th") == ["lib:Kind9"]
        expect(page.locator("#details .message")).to_have_text("it is slow")
        expect(page.locator("#details")).to_be_visible()


def test_back_closes_the_details_on_a_phone(show):
    page = show(enums(), width=PHONE)
    page.tap("td.cell.warn")
    expect(page.locator("#details .message")).to_be_in_viewport()
    page.go_back()
    expect(page.locator("#details")).to_be_hidden()
    expect(page.locator("td.cell.warn")).to_be_focused()
    assert_focus_shows(page)


def test_the_focus_stays_in_view_and_returns(show, width):
    page = show(enums(), width=width, height=400)
    page.click("#suite-s0")
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    expect(page.locator("#suite-s0")).to_be_focused()
    while not page.locator("td:focus").count():
        page.keyboard.press("Tab")
        assert_focus_shows(page)
    for key, times in [("ArrowDown", 16), ("End", 1), ("ArrowUp", 15), ("Home", 1)]:
        for _ in range(times):
            page.keyboard.press(key)
        assert_focus_shows(page)

    cell = page.locator("td:focus").get_attribute("title")
    page.keyboard.press("Enter")
    assert texts(page, "#details .subject")[0] == cell.rpartition(" on ")[2]
    page.keyboard.press("Tab")
    expect(page.locator("#close")).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.locator("td:focus")).to_have_attribute("title", cell)
    assert_focus_shows(page)


@pytest.mark.parametrize("report", [enums, ratios, checkpoint])
def test_no_name_is_cut_off_and_every_fault_is_on_screen(show, width, report):
    page = show(report(), width=width, scheme="dark")
    assert page.evaluate("document.documentElement.scrollWidth") == width
    shown = page.locator(".name, tbody th, .figure, .cell.fail, .cell.warn, .dot, .layer.fail")
    assert shown.count() > 5
    astray = shown.evaluate_all(
        """all => all.filter(each => {
            const [own, card] = [each, each.closest('.card')].map(e => e.getBoundingClientRect());
            const isClipped = each.scrollWidth > each.clientWidth + 1;
            return isClipped || own.left < card.left || own.right > card.right;
        }).map(each => each.outerHTML)"""
    )
    assert astray == []


def test_failing_checks_have_the_first_columns_and_a_suite_unfolds(show):
    page = show(enums(), width=PHONE)
    assert texts(page, "th.suite")[:3] == ["s5", "s6", "s4"]
    assert texts(page, "th.check")[:2] == ["c8", "9 others"]
    page.tap("#suite-s5")
    assert texts(page, "th.check")[:10] == [f"c{number}" for number in range(10)]


def test_skipped_checks_share_a_column_where_there_is_no_room_for_all(show):
    results = [result("skip" if n % 20 else "pass", f"s.c{n}", "lib:f") for n in range(60)]
    page = show(Report("check", results, {}))
    assert texts(page, "th.check") == ["c0", "c20", "c40", "57 skipped"]
    page.click("td.skip")
    assert texts(page, "#details .badge") == ["skip"] * 57


def test_ratios_are_drawn_with_their_intervals_on_either_side_of_one(show, width):
    page = show(ratios(), width=width)
    one = page.locator(".rule.one").first.bounding_box()["x"]
    boxes = [each.bounding_box() for each in page.locator(".interval").all()]
    slower, faster, same, unbounded = ((box["x"], box["x"] + box["width"]) for box in boxes)
    assert unbounded[0] < faster[1] < same[0] < one < same[1] < slower[0] < unbounded[1]
    assert texts(page, ".figure")[::3] == ["1.300x [1.200, 1.400]", "2.000x [0.000, inf]"]


def test_the_layer_chart_shows_the_worst_and_finds_any_layer(show, width):
    page = show(checkpoint(), width=width)
    assert texts(page, "#identities .what") == ["NVFP4"]
    assert texts(page, ".worst .name")[:2] == ["z<b>9</b>", LONG_LAYER]
    high, low = (page.locator(f".{s} > .error-bar").first.bounding_box() for s in ("fail", "pass"))
    assert high["height"] > low["height"] > 0

    page.locator(".layer").first.focus()
    page.keyboard.press("End")
    expect(page.locator(".caption")).to_contain_text("z<b>9</b>: not finite")
    page.keyboard.press("Enter")
    assert texts(page, "#details .message") == ["the scale is inverted"]
    page.keyboard.press("Escape")
    expect(page.locator(".layer").last).to_be_focused()

    search(page, "layers.4321.")
    assert texts(page, ".worst .name") == ["model.layers.4321.proj"]
    assert page.locator(".layer:not(.faded)").count() == 1


def test_a_tensors_name_finds_its_layer(show):
    page = show(checkpoint())
    search(page, f"{LONG_LAYER}.weight_scale")
    assert texts(page, ".worst .name") == [LONG_LAYER]
    assert texts(page, "#details .message") == ["the scale is inverted"]
    search(page, "model.layers.4321.proj.qweight")
    assert texts(page, ".worst .name") == ["model.layers.4321.proj"]
    search(page, "model.layers.4321.other.weight")
    expect(page.locator("#matches")).to_have_text("No result matches the filter.")


def test_a_sound_layer_shows_no_other_layers_failure(show):
    errors = {"blocks.0.up": [0.1, 0.1], "blocks.1.up": [9.0, 0.1]}
    fault = {"message": "it is inverted", "members": ("blocks.1.up",), "layer_errors": errors}
    results = [
        result("pass", "checkpoint.structure", "./model"),
        result("fail", "checkpoint.accuracy", "./model", **fault),
    ]
    page = show(Report("check", results, {}, details={"members": {"./model": list(errors)}}))
    page.keyboard.press("Escape")
    page.click(".worst:has-text('blocks.0.up')")
    expect(page.locator("#details")).to_be_hidden()
    for name in ("blocks.0.up", "blocks.0.up.weight_scale"):
        search(page, name)
        assert texts(page, ".worst .name") == ["blocks.0.up"]
        expect(page.locator("#matches")).to_have_text("1 of 2 results")
        expect(page.locator(".finding")).to_have_count(0)


def test_thousands_of_subjects_are_drawn_in_part_and_all_found(show):
    results = [result("fail", "a.b", f"lib:Kind{n}", message=f"fault {n}") for n in range(3000)]
    page = show(Report("check", results, {}))
    assert page.locator("*").count() < 2000
    page.click("#findings .more")
    expect(page.locator(".finding:focus .what")).to_have_text("fault 6")
    search(page, "kind2999")
    assert texts(page, "#details .message") == ["fault 2999"]


def test_backticks_mark_code_but_not_in_names_or_repros(show):
    fields = {"members": ("`M`",), "repro": "`r`", "sides": {"hint": "try `f(x)`"}}
    fault = result("fail", "a.b", "`s`", message="`T[<i>]` breaks `", **fields)
    page = show(Report("bisect", [fault], {}, conclusion="Run `git show`."))
    assert texts(page, "#tally code, .what code, dd code") == ["git show", "T[<i>]", "f(x)"]
    assert texts(page, "#details :is(.subject, .message, dd, pre)") == [
        "`s`",
        "T[<i>] breaks `",
        "try f(x)",
        "`M`",
        "`r`",
    ]


def test_a_subjects_text_stays_text(show, hostile_report, hostile_texts):
    page = show(hostile_report)
    assert texts(page, "#details .message") == [hostile_texts[0]]
    assert len(texts(page, "tr.results")) == len(hostile_texts)
    for cell in page.locator("td.cell").all():
        cell.click()
        assert texts(page, "img, a") == []
    assert texts(page, "#details .subject") == ["__proto__"] * len(Status)
    assert len(texts(page, "script")) == 2


@pytest.mark.parametrize(
    ("results", "verdict", "sections"),
    [
        ([], "incomplete", []),
        ([result("pass", "a.b", "s")], "passed", ["matrix"]),
        ([result("skip", "a.*", "s", message="no torch")], "incomplete", ["matrix", "notes"]),
    ],
)
def test_a_run_without_findings(show, results, verdict, sections):
    page = show(Report("check", results, {}))
    assert texts(page, ".verdict") == [verdict]
    assert [card.get_attribute("id") for card in page.locator(".card:visible").all()] == sections
    expect(page.locator("#details")).to_be_hidden()
