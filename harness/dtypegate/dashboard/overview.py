"""The site's first page: each series' latest figures, with links into its asv pages."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from urllib.parse import quote, urlencode

from dtypegate.dashboard.series import Json, Run, Series
from dtypegate.model.wording import count

#: Stored timings drift from run to run, so only a large change is marked.
MARKED_RATIO = 1.3
_MOST_COLUMNS = 8
_MOST_OPEN_TABLES = 8
_SPARK_WIDTH, _SPARK_HEIGHT = 90, 16


def overview_page(sites: Mapping[str, Series]) -> str:
    """`sites` has each series under the name of its folder."""
    sections = "\n".join(part for each in sites.items() for part in _section(*each))
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Benchmark dashboard</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="assets/overview.css">
<h1>Benchmark dashboard</h1>
<p>Lower is better. A coloured figure differs from the previous result by a factor of
{MARKED_RATIO} or more. Each name opens its graph.</p>
{sections}
</html>
"""


def _section(folder: str, series: Series) -> Iterator[str]:
    site = f"{quote(folder)}/index.html"
    yield f'<h2><a href="{site}">{escape(series.name)}</a></h2>'
    by_place = defaultdict(list)
    for run in series.runs:
        by_place[run.place].append(run)
    for (machine, environment), runs in by_place.items():
        span = " to ".join(dict.fromkeys([runs[0].label, runs[-1].label]))
        facts = f"{count(len(runs), series.axis)}, {span} · {machine} · {environment}"
        yield f'<p>{escape(facts)} · <a href="{site}#/regressions">regressions</a></p>'
        for number, (title, table) in enumerate(_tables(site, series, runs)):
            state = " open" if number < _MOST_OPEN_TABLES else ""
            yield f"<details{state}><summary>{escape(title)}</summary>{table}</details>"


def _tables(site: str, series: Series, runs: Sequence[Run]) -> Iterator[tuple[str, str]]:
    groups = defaultdict(list)
    for name, benchmark in series.benchmarks.items():
        measured = [run for run in runs if run.values(benchmark)]
        if measured and len(benchmark.get("params", ())) > 1:
            yield benchmark.get("pretty_name") or name, _side_by_side(site, benchmark, measured[-1])
        elif measured:
            groups[benchmark.get("group") or name.rpartition(".")[0]].append(benchmark)
    for group, benchmarks in groups.items():
        yield group, _over_time(site, benchmarks, runs)


def _side_by_side(site: str, benchmark: Json, run: Run) -> str:
    """One run, with a column for each value of the last parameter."""
    values, columns = run.values(benchmark), benchmark["params"][-1]
    rows = []
    for key in dict.fromkeys(each[:-1] for each in values):
        cells = (_cell(values.get((*key, column)), None, benchmark) for column in columns)
        link = _link(site, benchmark, key, x_axis=benchmark["param_names"][-1])
        rows.append(f'<th><a href="{link}">{escape(_words(key))}</a></th>{"".join(cells)}')
    return _table([f"at {run.label}", *(_words([column]) for column in columns)], rows)


def _over_time(site: str, benchmarks: Sequence[Json], runs: Sequence[Run]) -> str:
    lines = []
    for benchmark in benchmarks:
        history = [run.values(benchmark) for run in runs]
        for key in dict.fromkeys(key for values in history for key in values):
            lines.append((benchmark, key, [values.get(key) for values in history]))
    shown = _columns([line for *_, line in lines])
    rows = []
    for benchmark, key, line in lines:
        title = benchmark.get("pretty_name") or benchmark["name"].rpartition(".")[2]
        name = escape(f"{title}: {_words(key)}" if key else title)
        cells = (_cell(line[at], line[at - 1] if at else None, benchmark) for at in shown)
        head = f'<th><a href="{_link(site, benchmark, key)}">{name}</a></th>'
        rows.append(f"{head}<td>{_sparkline(line)}</td>{''.join(cells)}")
    return _table(["", "", *(runs[at].label for at in shown)], rows)


def _columns(lines: Sequence[Sequence[float | None]]) -> list[int]:
    """The runs that fit: both ends, both sides of each marked step, then the latest."""
    latest_first = range(len(lines[0]) - 1, 0, -1)
    steps = (at for at in latest_first if any(_is_step(line[at - 1], line[at]) for line in lines))
    wanted = [0, len(lines[0]) - 1, *(side for at in steps for side in (at, at - 1)), *latest_first]
    return sorted(list(dict.fromkeys(wanted))[:_MOST_COLUMNS])


def _is_step(before: float | None, after: float | None) -> bool:
    if before is None or after is None or before == after:
        return False
    return max(before, after) >= MARKED_RATIO * min(before, after)


def _table(heads: Sequence[str], rows: Sequence[str]) -> str:
    head = "".join(f"<th>{escape(each)}</th>" for each in heads)
    body = "\n".join(f"<tr>{row}</tr>" for row in rows)
    return f"<table><thead><tr>{head}</tr></thead><tbody>\n{body}</tbody></table>"


def _link(site: str, benchmark: Json, key: Sequence[str], x_axis: str = "commit") -> str:
    names = benchmark.get("param_names", ())
    chosen = {f"p-{name}": value for name, value in zip(names, key, strict=False)}
    query = urlencode({**chosen, "x-axis": x_axis})
    return escape(f"{site}#{quote(benchmark['name'])}?{query}")


def _words(params: Sequence[str]) -> str:
    return ", ".join(param.strip("'") for param in params)


def _cell(value: float | None, before: float | None, benchmark: Json) -> str:
    if value is None:
        return "<td></td>"
    text = _figure(value, benchmark.get("unit"))
    if before is None or not _is_step(before, value):
        return f"<td>{text}</td>"
    ratio = f"<small>{value / before:.2f}&times;</small>" if before else ""
    return f'<td class="{"better" if value < before else "worse"}">{ratio}{text}</td>'


def _figure(value: float, unit: str | None) -> str:
    if unit != "seconds":
        return f"{value:g}"
    scales = (("ns", 1e-9), ("µs", 1e-6), ("ms", 1e-3))
    name, size = next((each for each in scales if value < 999.5 * each[1]), ("s", 1))
    return f"{f'{value / size:#.3g}'.rstrip('.')} {name}"


def _sparkline(line: Sequence[float | None]) -> str:
    """The whole line, on a scale that starts at zero."""
    known = [(place, value) for place, value in enumerate(line) if value is not None]
    if len(known) < 2:
        return ""
    across, top = _SPARK_WIDTH / (len(line) - 1), max(value for _, value in known) or 1
    points = (f"{x * across:.1f},{_SPARK_HEIGHT * (1 - y / top):.1f}" for x, y in known)
    size = f'width="{_SPARK_WIDTH}" height="{_SPARK_HEIGHT}"'
    return f'<svg {size}><polyline points="{" ".join(points)}"/></svg>'
