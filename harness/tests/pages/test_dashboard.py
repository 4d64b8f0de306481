"""The dashboard of this repository's results, under real keys and clicks, with no network."""

import json
import shutil
import threading
from pathlib import Path

import pytest

pytest.importorskip("asv")
expect = pytest.importorskip("playwright.sync_api").expect

from dtypegate.dashboard import documents  # noqa: E402
from dtypegate.dashboard.project import Project  # noqa: E402
from dtypegate.dashboard.series import Run, Series  # noqa: E402
from dtypegate.dashboard.server import listen  # noqa: E402
from dtypegate.dashboard.site import publish  # noqa: E402

ROOT = Path(__file__).parents[3]
PLOT = "$('#main-graph').data('plot')"
MARKUP = "<img src=x onerror=console.error(1)>"
COMMITS = "https://example.invalid/commit/"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Published from a copy of the results, with no git repository around it."""
    project = tmp_path_factory.mktemp("project")
    shutil.copytree(ROOT / "results", project / "results")
    shutil.copy(ROOT / "asv.conf.json", project)
    publish(Project(project, project / "results").recorded(), project / "site")
    return project / "site"


@pytest.fixture(scope="module")
def made_up(tmp_path_factory):
    """A release, then a slower commit and a slower release. Every text in it is markup."""
    machine = {"machine": "box", "cpu": MARKUP}
    entry = {**documents.benchmark_entry("lib.eq", MARKUP, MARKUP), "group": MARKUP}
    origins = [
        {"kind": "local", "label": MARKUP},
        {"kind": "commit"},
        {"kind": "release", "label": "2.0"},
    ]
    runs = []
    for number, origin in enumerate(origins, 1):
        document = documents.result_document(
            commit=str(number) * 40,
            date=number,
            machine=machine,
            python="3.11",
            requirements={},
            results={"lib.eq": [[number * 1e-8], []]},
        )
        runs.append(Run({**document, "dtypegate": origin}))
    machines = {"box": documents.machine_document(machine)}
    folder = tmp_path_factory.mktemp("made-up")
    publish([Series(MARKUP, {"lib.eq": entry}, machines, runs, COMMITS)], folder)
    return (folder / "index.html").as_uri()


def assert_fits(page, width):
    assert page.evaluate("[innerWidth, document.documentElement.scrollWidth]") == [width, width]


def assert_names_stay(page, scroller):
    """Wherever a table is scrolled to, its first row's name is on top and in view."""
    name = scroller.locator("tbody tr > :first-child").first
    name.scroll_into_view_if_needed()
    name.hover()
    for distance in (2000, -2000, 2000):
        page.mouse.wheel(distance, 0)
        page.evaluate("new Promise(done => setTimeout(done, 100))")
        expect(name).to_be_in_viewport(ratio=0.99)


def tab_to(page, target):
    for _ in range(40):
        page.keyboard.press("Tab")
        if target.evaluate("each => each === document.activeElement"):
            return
    pytest.fail(f"Tab does not reach {target}")


def wait_for_graph(page):
    page.wait_for_function(f"Boolean(window.$ && {PLOT}?.getData().length)")


def test_refquant_is_set_beside_each_peer_at_once(visit, site, width):
    figures = json.loads((ROOT / "results/gpu/h100.json").read_text())["device_time"]
    peers = {row["implementation"] for row in figures} - {"cuda", "triton"}
    page = visit((site / "index.html").as_uri(), width=width)
    assert_fits(page, width)
    expect(page.locator(".peer strong")).to_have_count(len(peers))
    expect(page.locator(".peer strong").nth(2)).to_be_in_viewport()

    tab_to(page, page.locator("h2 a").first)
    page.keyboard.press("Enter")
    expect(page.get_by_text("are refquant's two GPU backends")).to_contain_text("The floor is")
    expect(page.locator("h1")).to_contain_text("refquant on NVIDIA H100")
    assert_fits(page, width)
    # However slow a peer is, refquant's bars fill the room that they have.
    own = page.locator(".own .bar").first
    assert own.locator("i").bounding_box()["width"] > 0.9 * own.bounding_box()["width"]

    second = page.locator("details").nth(1)
    expect(second.locator("table")).to_be_hidden()
    tab_to(page, second.locator("summary"))
    page.keyboard.press("Enter")
    expect(second.locator("table")).to_be_visible()
    assert_names_stay(page, page.locator(".scroller").first)


@pytest.fixture(scope="module")
def address(site):
    """The server outlives the windows, which may still be loading when a test ends."""
    with listen(site, 0) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield "http://{}:{}/".format(*server.server_address)
        server.shutdown()


def test_the_overview_leads_to_the_step_in_cuda_bindings(visit, address, width):
    page = visit(address, width=width)
    page.click("nav a:text-is('cuda-bindings')")
    table = page.locator("#cuda-bindings .scroller").first
    table.scroll_into_view_if_needed()
    expect(table.locator("thead th:text-is('13.5.1')")).to_be_in_viewport(ratio=0.99)
    assert_names_stay(page, table)
    table.get_by_text("lookup_by_value").click()
    wait_for_graph(page)
    assert_fits(page, width)
    expect(page.locator("#main-graph")).to_be_in_viewport(ratio=1)
    expect(page.locator("#main-graph > div:text-is('13.5.1')")).to_be_visible()
    labels = page.evaluate("$.asv.main_json.revision_to_hash")
    seconds = {labels[str(x)]: y for x, y in page.evaluate(f"{PLOT}.getData()[0].data")}
    step, line = list(seconds).index("13.2.0"), list(seconds.values())
    assert max(line[step:]) < 0.7 * min(line[:step])


def test_no_figure_is_cut_in_half_on_a_phone(visit, site):
    page = visit((site / "index.html").as_uri(), width=390)
    cut = """() => [...document.querySelectorAll("details[open] td")].filter((cell) => {
        const box = cell.getBoundingClientRect();
        const edges = [cell.parentNode.cells[0], cell.closest(".scroller")]
            .map((each) => each.getBoundingClientRect().right);
        return edges.some((edge) => box.left < edge - 2 && edge + 2 < box.right);
    }).length"""
    assert page.evaluate(cut) == 0
    page.eval_on_selector_all(".scroller", "all => all.forEach((each) => each.scrollBy(-100, 0))")
    assert page.evaluate(cut) == 0


def test_asvs_pages_work_from_plain_files(visit, site, width):
    page = visit((site / "dtypegate/index.html").as_uri(), width=width)
    expect(page.locator(".benchmark-plot canvas").first).to_be_visible()
    assert_fits(page, width)

    page.click("text=Regressions")
    expect(page.locator("#rule")).to_contain_text("20% or more")
    assert_fits(page, width)

    page.click("text=Benchmark list")
    page.locator("#summarylist-body tbody tr").first.wait_for()
    assert_fits(page, width)
    expect(page.locator("th:text-is('Recent change')")).to_be_in_viewport(ratio=0.99)
    assert_names_stay(page, page.locator("#summarylist-body"))
    page.locator("#summarylist-body a:text-is('enum operations')").first.click()
    wait_for_graph(page)
    assert page.evaluate(f"{PLOT}.getAxes().yaxis.min") == 0

    lines = page.evaluate(f"{PLOT}.getData().length")
    peer = page.locator("#graphdisplay-navigation-params a:text-is('py::enum_')")
    tab_to(page, peer)
    page.keyboard.press("Space")
    page.wait_for_function(f"{PLOT}.getData().length > {lines}")
    expect(peer).to_be_focused()

    page.click("nav >> text=Overview")
    expect(page.locator("h1")).to_have_text("Benchmark dashboard")


@pytest.mark.parametrize("name", ["Regressions", "Benchmark list"])
def test_back_leaves_a_sorted_table(visit, made_up, name):
    page = visit(made_up)
    page.click("tbody a")
    wait_for_graph(page)
    page.click(f"text={name}")
    page.wait_for_url("**sort=*")
    page.locator("th[data-sort]:visible").nth(1).click()
    page.wait_for_url("**sort=1*")
    page.go_back()
    expect(page.locator("#main-graph")).to_be_visible()


def test_a_commit_is_a_link_and_a_release_is_not(visit, made_up, width):
    page = visit(made_up, width=width)
    address = COMMITS + "2" * 40
    expect(page.locator("thead a")).to_have_attribute("href", address)
    page.click("text=2 regressions")
    commits = page.locator("#regressions-body tbody td:nth-child(3)")
    expect(commits).to_have_text(["22222222", "2.0"])
    expect(commits.locator("a")).to_have_attribute("href", address)
    assert_fits(page, width)
    expect(page.locator("#regressions-body th:text-is('After')").first).to_be_in_viewport(
        ratio=0.99
    )
    assert_names_stay(page, page.locator("#regressions-body"))

    page.locator("#regressions-body tbody a").first.click()
    wait_for_graph(page)
    opened = []
    page.context.route(f"{COMMITS}*", lambda route: route.fulfill(body=""))
    page.context.on("page", lambda each: opened.append(each))
    for x in (2, 1):
        at = page.evaluate(f"{PLOT}.pointOffset({{x: {x}, y: {x + 1}e-8}})")
        page.click("#main-graph", position={"x": at["left"] - 2, "y": at["top"]})
    expect(page.locator(".tooltip")).to_have_text("20.000ns @ 22222222")
    while not opened:
        page.context.wait_for_event("page")
    expect(opened[0]).to_have_url(address)
    assert len(opened) == 1


def test_a_subjects_text_stays_text(visit, made_up):
    page = visit(made_up)
    expect(page.locator("tbody a")).to_have_text(MARKUP)
    page.click("tbody a")
    wait_for_graph(page)
    page.hover("#graphdisplay-state-params a")
    expect(page.locator(".tooltip")).to_contain_text(MARKUP)
    page.click("text=Benchmark list")
    page.locator("#summarylist-body tbody tr").wait_for()
    page.click("text=Benchmark grid")
    page.hover(".benchmark-plot")
    expect(page.locator(".tooltip")).to_have_text(MARKUP)
    expect(page.locator(".benchmark-text")).to_have_text(MARKUP)
    expect(page.locator("img[src=x]")).to_have_count(0)
