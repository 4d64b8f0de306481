"""The dashboard of this repository's results, in a browser that has no network."""

import json
import os
import shutil
import threading
from pathlib import Path

import pytest

pytest.importorskip("asv")

from dtypegate.dashboard import documents
from dtypegate.dashboard.project import Project
from dtypegate.dashboard.series import Run, Series
from dtypegate.dashboard.server import listen
from dtypegate.dashboard.site import publish

ROOT = Path(__file__).parents[3]
PLOT = "$('#main-graph').data('plot')"
MARKUP = "<img src=x onerror=console.error(1)>"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Published from a copy of the results, with no git repository around it."""
    project = tmp_path_factory.mktemp("project")
    shutil.copytree(ROOT / "results", project / "results")
    shutil.copy(ROOT / "asv.conf.json", project)
    publish(Project(project, project / "results").series(), project / "site")
    return project / "site"


@pytest.fixture
def served(site):
    with listen(site, 0) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield "http://{}:{}".format(*server.server_address)
        server.shutdown()


def assert_sound(browser, home):
    assert browser.errors == []
    assert [url for url in browser.requests if not url.startswith((home, "data:"))] == []


def test_the_overview_leads_to_the_step_in_cuda_bindings(browser, served):
    browser.open(f"{served}/", width=1180, height=800)
    titles = browser.evaluate("[...document.querySelectorAll('h2')].map(h => h.textContent)")
    assert titles[:2] == ["cuda-bindings", "dtypegate"]
    browser.click("a[href*='cudaRoundMode.lookup_by_value']")
    browser.wait_for(f"window.$ && {PLOT}")

    labels = browser.evaluate("$.asv.main_json.revision_to_hash")
    seconds = {labels[str(x)]: y for x, y in browser.evaluate(f"{PLOT}.getData()[0].data")}
    releases, line = list(seconds), list(seconds.values())
    assert (releases[0], releases[-1][:4]) == ("13.0.0", "13.5")
    step = releases.index("13.2.0")
    assert max(line[step:]) < 0.7 * min(line[:step])
    assert_sound(browser, served)
    if picture := os.environ.get("DASHBOARD_SCREENSHOT"):
        Path(picture).write_bytes(browser.screenshot())


def test_every_page_renders_from_plain_files(browser, site):
    home = site.as_uri()
    folders = [index.parent for index in site.glob("*/index.json")]
    assert len(folders) == 2 + len(list(ROOT.glob("results/gpu/*.json")))
    for folder in folders:
        benchmark = next(iter(json.loads((folder / "index.json").read_text())["benchmarks"]))
        browser.open((folder / "index.html").as_uri())
        browser.wait_for("document.querySelector('.benchmark-plot canvas')")
        for page, drawn in [
            ("/summarylist", "$('#summarylist-body tbody tr').length"),
            ("/regressions", "$('#regressions-body table').length"),
            (benchmark, f"{PLOT} && {PLOT}.getData().length"),
        ]:
            browser.evaluate(f"location.hash = {json.dumps(page)}")
            browser.wait_for(drawn)
        assert_sound(browser, home)


def test_a_subjects_text_stays_text(browser, tmp_path):
    machine = {"machine": "box", "cpu": MARKUP}
    entry = {**documents.benchmark_entry("lib.eq", MARKUP, MARKUP), "group": MARKUP}
    document = documents.result_document(
        commit="0" * 40,
        date=0,
        machine=machine,
        python="3.11",
        requirements={},
        results={"lib.eq": [[1e-8], []]},
    )
    document["dtypegate"] = {"kind": "local", "label": MARKUP}
    machines = {"box": documents.machine_document(machine)}
    publish([Series(MARKUP, {"lib.eq": entry}, machines, [Run(document)])], tmp_path)

    browser.open((tmp_path / "index.html").as_uri())
    assert browser.evaluate("document.querySelector('tbody a').textContent") == MARKUP
    browser.click("tbody a")
    browser.wait_for(f"window.$ && {PLOT}")
    for page in ("/summarylist", "/"):
        browser.evaluate(f"location.hash = '{page}'")
    browser.wait_for("$('.benchmark-plot canvas').length")
    browser.evaluate(
        "void $('a, li, div').filter((_, e) => $(e).data('bs.tooltip')).tooltip('show')"
    )
    assert browser.evaluate("$('.benchmark-text').text()") == MARKUP
    assert browser.evaluate("$('img[src=x]').length") == 0
    assert_sound(browser, tmp_path.as_uri())
