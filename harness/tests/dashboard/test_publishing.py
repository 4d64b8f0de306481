import html
import http.client
import json
import re
import socket
import sys
import threading

import pytest

pytest.importorskip("asv")

from dtypegate.dashboard import site
from dtypegate.dashboard.server import listen


def row(case, implementation, median):
    return {"case": case, "shape": [16, 32], "implementation": implementation, "median_us": median}


GPU_FIGURES = {
    "schema": 1,
    "commit": None,
    "date": "2024-01-01T00:00:00+00:00",
    "environment": {"device": "Some GPU", "python": "3.12.1", "torch": "2.13.0", "torchao": None},
    "device_time": [
        row("mxfp4", "cuda", 5) | {"floor_us": 3},
        row("mxfp4", "triton", 4),
        row("mxfp4", "vllm", 10),
        row("mxfp4", "<newcomer>", 40),
        row("rmsnorm", "cuda", 8),
        row("rmsnorm", "vllm", 6),
    ],
    "host_time": [row("mxfp4", "cuda", 12)],
}


def write_gpu_figures(folder, figures):
    (folder / "results/gpu").mkdir(parents=True)
    (folder / "results/gpu/some.json").write_text(json.dumps(figures))


def text_of(page):
    text = html.unescape(re.sub("<[^>]*>", " ", page.read_text()))
    return " ".join(text.split()).replace("\N{MULTIPLICATION SIGN}", "x")


def load(path):
    return json.loads(path.read_text())


def test_releases_are_the_x_axis_and_a_slowdown_is_a_regression(dtypegate, record, folder):
    for minor in (12, 9, 11, 8, 10, 7):
        record(f"1.{minor}", seconds=3e-8 if minor >= 10 else 1e-8)
    run = dtypegate("dashboard")
    assert (run.status, run.out.splitlines()[0]) == (0, "lib: 1 benchmark, 6 versions")

    pages = folder / ".asv/html"
    assert load(pages / "lib/index.json")["tags"] == {f"1.{7 + n}": n for n in range(6)}
    (regression,) = load(pages / "lib/regressions.json")["regressions"]
    assert regression[-1] == [[None, 3, 1e-8, 3e-8]]
    overview = text_of(pages / "index.html")
    assert "+200% lib:Kind: eq between 1.9 and 1.10, from 10.0 ns to 30.0 ns" in overview


def test_results_that_asv_drops_are_named(dtypegate, record, folder):
    record("1.0")
    assert "left out" not in dtypegate("dashboard").out
    (path,) = folder.glob("results/history/lib/box/*-py3.11.json")
    document = load(path)
    document["result_columns"].append("version")
    document["results"]["lib_Kind.eq"].append("of other code")
    path.write_text(json.dumps(document))
    assert "a change to the code of lib_Kind.eq" in dtypegate("dashboard").out


@pytest.mark.parametrize(
    ("files", "name"),
    [
        ({}, "benchmarks"),
        ({"pyproject.toml": "[project]\nname = 'theirs'"}, "theirs"),
        ({"asv.conf.json": '{"project": "theirs"}'}, "theirs"),
    ],
)
def test_asvs_results_are_named_by_their_own_project(dtypegate, record, folder, files, name):
    record("1.0")
    (folder / "asv.conf.json").write_text('{"project": "ours"}')
    (other := folder.with_name("other")).mkdir()
    (folder / "results/history/lib").rename(other / "results")
    for path, text in files.items():
        (other / path).write_text(text)
    assert dtypegate("dashboard", "--results", other / "results").out.startswith(f"{name}: ")


def test_a_gpus_page_has_whatever_cases_and_peers_were_measured(dtypegate, folder):
    write_gpu_figures(folder, GPU_FIGURES)
    assert dtypegate("dashboard", "-o", "site").out.startswith("Some GPU: 2 cases\n")
    overview, page = (text_of(folder / "site" / each / "index.html") for each in ("", "some_gpu"))
    assert "vLLM 1.62x 0.750 to 2.50x; ahead in 1, behind in 1" in overview
    assert "<newcomer> 10.0x " in overview
    assert "case floor refquant cuda refquant triton <newcomer> vLLM" in page
    assert "mxfp4 3.00 µs 5.00 µs 60% 4.00 µs 75% 40.0 µs 10.0x 10.0 µs 2.50x" in page


@pytest.mark.parametrize("median", [0, None, "fast"])
def test_damaged_gpu_figures_are_named(dtypegate, folder, median):
    write_gpu_figures(folder, {**GPU_FIGURES, "host_time": [row("mxfp4", "cuda", median)]})
    run = dtypegate("dashboard")
    assert run.status == 2
    assert "some.json: it is not a GPU benchmark's output" in run.err


def test_an_interrupted_publishing_leaves_the_old_site(dtypegate, record, folder, monkeypatch):
    record("1.0")
    assert dtypegate("dashboard").status == 0
    record("1.1")

    def interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(site, "adapt_pages", interrupt)
        assert dtypegate("dashboard").status != 0
    assert [path.name for path in (folder / ".asv").iterdir()] == ["html"]
    assert list(load(folder / ".asv/html/lib/index.json")["tags"]) == ["1.0"]
    assert dtypegate("dashboard").status == 0
    assert list(load(folder / ".asv/html/lib/index.json")["tags"]) == ["1.0", "1.1"]


@pytest.mark.parametrize("output", ["results", ".", "results/history/lib/benchmarks.json"])
def test_only_a_site_is_replaced(dtypegate, record, folder, output):
    record("1.0")
    before = sorted(folder.rglob("*"))
    run = dtypegate("dashboard", "-o", output)
    assert run.status == 2
    assert "with -o" in run.err
    assert sorted(folder.rglob("*")) == before


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:100], "not valid JSON"),
        (lambda text: "[]", "not a JSON object"),
        (lambda text: text.replace('"date"', '"day"'), "no valid 'date'"),
        (lambda text: text.replace('"machine"', '"host"'), "names no machine"),
        (lambda text: text.replace("1e-08", '"fast"'), "not a number"),
        (lambda text: text.replace("2e-08", "0"), "not a positive number"),
        (lambda text: text.replace('"version": 2', '"version": 3'), "Upgrade dtypegate"),
        (lambda text: text.replace('"schema": 1', '"schema": 2'), "Upgrade dtypegate"),
    ],
)
def test_a_damaged_result_is_named(dtypegate, record, folder, damage, message):
    record("1.0")
    (path,) = folder.glob("results/history/lib/box/*-py3.11.json")
    path.write_text(damage(path.read_text()))
    run = dtypegate("dashboard")
    assert run.status == 2
    assert path.name in run.err
    assert message in run.err


def test_no_results_is_an_error(dtypegate):
    run = dtypegate("dashboard")
    assert run.status == 2
    assert "dtypegate history" in run.err


def test_without_asv_the_error_says_how_to_get_it(dtypegate, monkeypatch):
    monkeypatch.setitem(sys.modules, "asv", None)
    for name in ("asv_bridge", "site"):
        monkeypatch.delitem(sys.modules, f"dtypegate.dashboard.{name}")
    run = dtypegate("dashboard")
    assert run.status == 2
    assert "pip install asv" in run.err


def test_the_server_answers_only_on_loopback(tmp_path):
    (tmp_path / "index.html").write_text("page")

    def status(headers):
        connection = http.client.HTTPConnection(*server.server_address)
        connection.request("GET", "/", headers=headers)
        with connection.getresponse() as response:
            return response.status

    with listen(tmp_path, 0) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        assert server.socket.getsockname()[0] == "127.0.0.1"
        assert [status({}), status({"Host": "example.invalid"})] == [200, 403]
        server.shutdown()


def test_a_port_in_use_is_an_error(dtypegate, record):
    record("1.0")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        run = dtypegate("dashboard", "--port", taken.getsockname()[1])
    assert run.status == 2
    assert "Name another with --port" in run.err


def test_a_site_does_not_replace_the_results_that_it_holds(dtypegate, record, folder):
    record("1.0")
    assert dtypegate("dashboard", "-o", "site").status == 0
    (folder / "results").rename(folder / "site" / "results")
    assert dtypegate("dashboard", "-o", "site", "--results", "site/results").status == 2
    assert (folder / "site/results/history/lib").is_dir()
