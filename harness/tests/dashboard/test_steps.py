"""What the pages call a change. The overview and asv's pages must agree on every one."""

import json
import re
import shutil
from pathlib import Path

import pytest

pytest.importorskip("asv")

from dtypegate.dashboard import documents
from dtypegate.dashboard.project import Project
from dtypegate.dashboard.steps import THRESHOLD, lines_of

RELEASED = Path(__file__).parents[1] / "project/release-0.1.0/results"
DRIFT = [1.0, 1.9, 1.8, 1.0, 1.4, 2.0]


def load(path):
    return json.loads(path.read_text())


@pytest.fixture
def publish(dtypegate, folder):
    """Gives the overview's red cells, and asv's regressions as a name and a label each."""

    def run(site="lib"):
        assert dtypegate("dashboard", "-o", "site").status == 0
        red = re.findall(
            '<td class="worse"><small>(.*?)<', (folder / "site/index.html").read_text()
        )
        labels = load(folder / "site" / site / "index.json")["revision_to_hash"]
        listed = load(folder / "site" / site / "regressions.json")["regressions"]
        return red, [(each[0], labels[str(jump[1])]) for each in listed for jump in each[-1]]

    return run


def only_line():
    (series,) = Project.here().recorded()
    (line,) = lines_of(series, series.runs)
    return line


def test_a_drifting_machine_is_no_regression(record, publish, folder):
    for minor, drift in enumerate(DRIFT):
        record(f"1.{minor}", drift=drift)
    assert publish() == ([], [])
    (graph,) = folder.glob("site/lib/graphs/arch*/**/lib_Kind.eq.json")
    assert [seconds for _, seconds in load(graph)] == pytest.approx([1e-8] * len(DRIFT))
    (row,) = load(graph.with_name("summary.json"))
    assert row["prev_value"] is None


@pytest.mark.parametrize("margin", [-0.01, 0.01])
def test_a_slowdown_is_seen_through_drift_from_one_threshold(record, publish, margin):
    slowdown = THRESHOLD + margin
    for minor, drift in enumerate(DRIFT):  # at 1.3 the machine speeds up by more than that
        record(f"1.{minor}", 1e-8 * (1 + slowdown * (minor >= 3)), drift=drift)
    found = [f"+{slowdown:.0%}"], [("lib_Kind.eq", "1.3")]
    assert publish() == (found if margin > 0 else ([], []))


@pytest.mark.parametrize(
    ("nanoseconds", "steps", "regressions"),
    [
        ([10, 20], ["1.1"], ["1.1"]),
        ([10, 20, 10], ["1.1", "1.2"], []),
        ([10, 12.1, 11.9], ["1.1"], ["1.1"]),
        ([10, 40, 20], ["1.1", "1.2"], ["1.1"]),
        ([10, 20, 10, 20], ["1.1", "1.2", "1.3"], ["1.3"]),
        ([20, 10, 15], ["1.1", "1.2"], ["1.2"]),
        ([10, 11, 9.5, 11.5, 10], [], []),
        ([10, 11, 11.8, 13, 15], ["1.4"], ["1.4"]),  # no two neighbours are far apart
        ([10, 11.8, 12.8, 13.3, 14], ["1.3"], ["1.3"]),  # nor is any far from the median
        ([10, 11, 11, 12.5, 11], [], []),
        ([10, 10, 12.2, 10.3, 10.3], ["1.2"], []),
    ],
)
def test_steps(record, nanoseconds, steps, regressions):
    for minor, each in enumerate(nanoseconds):
        record(f"1.{minor}", each * 1e-9)
    line = only_line()
    assert [step.run.label for step in line.steps] == steps
    assert [step.run.label for step in line.regressions] == regressions


def test_a_regression_spans_the_release_that_did_most_of_it(record, publish, folder):
    for minor, each in enumerate([10, 10, 11.9, 12.1]):
        record(f"1.{minor}", each * 1e-9)
    assert publish() == (["+21%"], [("lib_Kind.eq", "1.3")])
    assert "between 1.1 and 1.3" in (folder / "site/index.html").read_text()


def test_the_largest_regression_is_listed_first(record, publish, folder):
    for number in range(10):
        record("1.0", 1, op=f"op{number}")
        record("1.1", 2 + number, op=f"op{number}")
    publish()
    listed = re.findall('<li><span class="worse">(.*?)<', (folder / "site/index.html").read_text())
    assert listed[:2] == ["+1000%", "+900%"]


def test_an_operation_that_stops_working_is_listed(record, publish, folder):
    record("1.0", op="int")
    record("1.0", subject="lib:NotAskedForAgain")
    for release in ("1.0", "1.1", "1.2"):
        record(release)
    publish()
    page = (folder / "site/index.html").read_text()
    assert "1 operation no longer timed" in page
    assert "lib:Kind: int</a> <small>since 1.1<" in page


def test_released_results_alone_say_that_they_hold_drift(publish, folder):
    shutil.copytree(RELEASED, folder / "results")
    publish("oldlib")
    assert "Recorded without a control" in (folder / "site/index.html").read_text()


def test_asvs_own_benchmarks_are_coloured_and_a_peer_never_is(publish, folder):
    params = [["'eq'", "'hash'"], ["'Ours'", "'IntEnum'"]]
    entry = documents.benchmark_entry("enums.time", "enums", "")
    entry |= {"params": params, "param_names": ["operation", "enum"]}
    files = {
        "asv.conf.json": {"project": "lib", "regressions_first_commits": {".*'IntEnum'": None}},
        "results/benchmarks.json": documents.benchmarks_document({"enums.time": entry}),
        "results/box/machine.json": documents.machine_document({"machine": "box"}),
    }
    for date, (commit, figures) in enumerate({"a": [1, 1, 1, 1], "b": [1, 3, 2, 3]}.items()):
        files[f"results/box/{commit}.json"] = documents.result_document(
            commit=commit * 40,
            date=date,
            machine={"machine": "box"},
            python="3.11",
            requirements={},
            results={"enums.time": [figures, params]},
        )
    (folder / "results/box").mkdir(parents=True)
    for name, document in files.items():
        (folder / name).write_text(json.dumps(document))
    assert publish() == (["+100%"], [("enums.time('hash', 'Ours')", "b" * 8)])
    feed = (folder / "site/lib/regressions.xml").read_text()
    assert "in commit bbbbbbbb." in feed
    assert "IntEnum" not in feed


def test_a_slowdown_on_one_machine_is_not_blamed_on_another(record, publish, folder):
    for machine, seconds in {"box": [1, 1], "other": [3, 5]}.items():
        for minor, each in enumerate(seconds):
            record(f"1.{minor}", each, machine=machine)
    assert publish() == (["+67%"], [("lib_Kind.eq", "1.1")])
    (regression,) = load(folder / "site/lib/regressions.json")["regressions"]
    assert regression[2] == {"machine": "other"}


@pytest.mark.parametrize(("factor", "red"), [(1.6, []), (4, ["+300%"])])
def test_released_results_stay_as_they_are_beside_new_ones(publish, folder, factor, red):
    shutil.copytree(RELEASED, folder / "results")
    (path,) = folder.glob("results/history/oldlib/test/*-py3.11.json")
    old, name = load(path), "oldlib_Rehashed.eq"
    ((seconds,), _) = old["results"][name]
    for label, drift in {"gx": 1, "hx": 2}.items():
        new = {**old, "commit_hash": label, "results": {name: [[seconds * factor * drift], []]}}
        new["dtypegate"] = {**old["dtypegate"], "label": label, "controls": {name: drift * 1e-8}}
        path.with_name(f"{label}.json").write_text(json.dumps(new))

    assert publish("oldlib") == (red, [(name, "gx")] * len(red))
    assert "Recorded without a control" in (folder / "site/index.html").read_text()
    for each, ((stored,), _) in old["results"].items():
        (graph,) = folder.glob(f"site/oldlib/graphs/arch*/**/{each}.json")
        assert load(graph)[0] == [0, stored]
