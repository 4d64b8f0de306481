"""The site's first page: each series' slowdowns and figures, with links into its asv pages."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from urllib.parse import quote, urlencode

from dtypegate.dashboard import markup
from dtypegate.dashboard.gpu import GpuRun
from dtypegate.dashboard.gpu_page import gpu_section, title_of
from dtypegate.dashboard.markup import TIMES, digits, link
from dtypegate.dashboard.series import Json, Run, Series
from dtypegate.dashboard.steps import MOST_DRIFT, THRESHOLD, Line, Step, lines_of
from dtypegate.model.wording import count

_TITLE = "Benchmark dashboard"
_COLUMNS = 8
_MOST_OPEN_TABLES = 8
_MOST_LISTED = 8
_SPARK_WIDTH, _SPARK_HEIGHT = 64, 16


def overview_page(sections: Mapping[str, GpuRun | Series]) -> str:
    """`sections` has each under the name of its folder in the site."""
    contents, parts = [], []
    for folder, each in sections.items():
        site = f"{quote(folder)}/index.html"
        title = title_of(each) if isinstance(each, GpuRun) else each.name
        body = gpu_section(each, site) if isinstance(each, GpuRun) else _section(each, site)
        contents.append(link(f"#{quote(folder)}", title))
        parts += [f'<section id="{escape(folder)}">', *body, "</section>"]
    nav = f"<nav>{''.join(contents)}</nav>" if len(contents) > 1 else ""
    return markup.page(_TITLE, [f"<h1>{_TITLE}</h1>", nav, *parts])


def _section(series: Series, site: str) -> Iterator[str]:
    yield f"<h2>{link(site, series.name)}</h2>"
    yield (
        "<p>Lower is better. Against the figures before it, a figure is "
        f'<span class="worse">red</span> from {THRESHOLD:+.0%} and <span class="better">green'
        f"</span> from {1 / (1 + THRESHOLD) - 1:+.0%}. Each name opens its graph.</p>"
    )
    for (machine, environment), runs in series.by_place().items():
        span = " to ".join(dict.fromkeys([runs[0].label, runs[-1].label]))
        facts = f"{count(len(runs), series.axis)}, {span} · {machine} · {environment}"
        yield f'<p class="facts">{escape(facts)}</p>'
        lines = list(lines_of(series, runs))
        if len(runs) > 1:
            yield from _regressions(series, site, lines)
            yield from _ended(series, site, runs, lines)
        yield from _tables(series, site, runs, lines)


def _regressions(series: Series, site: str, lines: Sequence[Line]) -> Iterator[str]:
    found = [(line, step) for line in lines for step in line.regressions]
    if not found:
        yield "<h3>No regressions</h3>"
        return
    found.sort(key=lambda each: -_factor(each[1]))
    page = f"{site}#/regressions"
    yield f'<h3>{link(page, count(len(found), "regression"))}</h3><ul class="regressions">'
    for line, step in found[:_MOST_LISTED]:
        before, after = (_figure(each, line.benchmark) for each in (step.before, step.after))
        yield (
            f'<li><span class="worse">{_change(step)}</span> {_titled(site, line)} '
            f"<small>between {_label(series, step.previous)} and {_label(series, step.run)}, "
            f"from {before} to {after}</small>"
        )
    if len(found) > _MOST_LISTED:
        yield f"<li>{link(page, f'{len(found) - _MOST_LISTED} more')}"
    yield "</ul>"


def _ended(series: Series, site: str, runs: Sequence[Run], lines: Sequence[Line]) -> Iterator[str]:
    """An operation that starts to raise has no time, so it could never be a regression."""
    groups: dict[str, set[Run]] = defaultdict(set)
    for line in lines:
        groups[_group(line.benchmark)].update(line.values)
    ended = []
    for line in lines:
        # A run that has nothing of the group was not asked to time it.
        tried = [run for run in runs if run in groups[_group(line.benchmark)]]
        if tried[-1] not in line.values and not line.is_peer:
            last = tried.index(next(reversed(line.values)))
            ended.append((line, tried[last + 1]))
    if not ended:
        return
    items = "".join(
        f"<li>{_titled(site, line)} <small>since {_label(series, run)}</small>"
        for line, run in ended
    )
    yield markup.folded(
        f"{count(len(ended), 'operation')} no longer timed",
        f'<ul class="regressions">{items}</ul>',
        is_open=len(ended) <= _MOST_LISTED,
        note_text="each raises, or was left out",
    )


def _titled(site: str, line: Line) -> str:
    title = ": ".join(dict.fromkeys([_group(line.benchmark), _name(line)]))
    return link(_graph(site, line), title)


def _factor(step: Step) -> float:
    return step.after / step.before if step.before > 0 else math.inf


def _tables(series: Series, site: str, runs: Sequence[Run], lines: Sequence[Line]) -> Iterator[str]:
    groups = defaultdict(list)
    for line in lines:
        groups[_group(line.benchmark)].append(line)
    for number, (title, group) in enumerate(groups.items()):
        own = [line for line in group if not line.is_peer]
        content = _over_time(series, site, runs, own) if own else ""
        if len(own) < len(group):
            content += _beside_peers(group)
        is_zero = not any(line.latest for line in group)  # as a count of faults should be
        is_open = any(line.steps for line in own) or (number < _MOST_OPEN_TABLES and not is_zero)
        note = "all 0" if is_zero else _unit(group)
        yield markup.folded(title, content, is_open=is_open, note_text=note)


def _unit(lines: Sequence[Line]) -> str:
    units = {line.benchmark.get("unit") or "unit" for line in lines} - {"seconds", "unit"}
    return ", ".join(sorted(each.replace(TIMES, "relative to") for each in units))


def _group(benchmark: Json) -> str:
    """A benchmark with parameters has a table to itself."""
    if benchmark.get("params"):
        return str(benchmark.get("pretty_name") or benchmark["name"])
    return str(benchmark.get("group") or benchmark["name"].rpartition(".")[0])


def _over_time(series: Series, site: str, runs: Sequence[Run], lines: Sequence[Line]) -> str:
    shown = _columns(runs, lines)
    names = {line.benchmark["name"] for line in lines}
    uncontrolled = {run for run in shown if run.origin and not names & run.controls.keys()}
    heads = [_label(series, run) + ("*" if run in uncontrolled else "") for run in shown]
    rows = [
        (
            link(_graph(site, line), _name(line)),
            [*(_cell(line, run) for run in shown), f"<td>{_sparkline(line, runs)}</td>"],
        )
        for line in lines
    ]
    table = markup.table(["", *heads, "trend"], rows, kind="latest-in-view")
    if uncontrolled:
        table += (
            '<p class="facts">* Recorded without a control, so the machine\'s drift is in it. '
            f"Beside a result that has one, a factor of {MOST_DRIFT} is allowed for that.</p>"
        )
    return table


def _columns(runs: Sequence[Run], lines: Sequence[Line]) -> list[Run]:
    """Both ends, both sides of every step, and as many of the latest as there is room for."""
    measured = [run for run in runs if any(run in line.values for line in lines)]
    steps = [step for line in lines for step in line.steps]
    shown = {measured[0], measured[-1], *(run for s in steps for run in (s.previous, s.run))}
    for run in reversed(measured):
        if len(shown) < _COLUMNS:
            shown.add(run)
    return [run for run in measured if run in shown]


def _beside_peers(lines: Sequence[Line]) -> str:
    """The latest figures, with a column for each value of the last parameter."""
    rows: dict[str, dict[str, Line]] = defaultdict(dict)
    for line in lines:
        rows[_words(line.key[:-1]) or _group(line.benchmark)][_words(line.key[-1:])] = line
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))

    def cell(line: Line | None) -> str:
        return f"<td>{_figure(line.latest, line.benchmark) if line else ''}</td>"

    return markup.table(
        ["latest, with the peers", *map(escape, columns)],
        [(escape(name), [cell(row.get(each)) for each in columns]) for name, row in rows.items()],
    )


def _name(line: Line) -> str:
    """Within its table."""
    title = line.benchmark.get("pretty_name") or line.benchmark["name"].rpartition(".")[2]
    return _words(line.key) or str(title)


def _words(params: Sequence[str]) -> str:
    return ", ".join(param.strip("'") for param in params)


def _label(series: Series, run: Run) -> str:
    return link(series.address_of(run), run.label)


def _graph(site: str, line: Line) -> str:
    names = line.benchmark.get("param_names", ())
    chosen = {f"p-{name}": value for name, value in zip(names, line.key, strict=False)}
    return f"{site}#{quote(line.benchmark['name'])}?{urlencode({**chosen, 'x-axis': 'commit'})}"


def _cell(line: Line, run: Run) -> str:
    if run not in line.values:
        return "<td></td>"
    text = _figure(line.values[run], line.benchmark)
    for step in line.steps:
        if step.run is run:
            kind = "worse" if step.is_worse else "better"
            return f'<td class="{kind}"><small>{_change(step)}</small> {text}</td>'
    return f"<td>{text}</td>"


def _change(step: Step) -> str:
    difference = step.after - step.before
    return f"{difference / step.before:+.0%}" if step.before > 0 else f"{difference:+g}"


def _figure(value: float, benchmark: Json) -> str:
    unit = benchmark.get("unit") or ""
    if unit == "seconds":
        return markup.duration(value)
    return f"{digits(value)}{TIMES}" if unit.startswith(TIMES) else f"{value:g}"


def _sparkline(line: Line, runs: Sequence[Run]) -> str:
    """The whole line, on a scale that starts at zero."""
    if len(line.values) < 2:
        return ""
    across, top = _SPARK_WIDTH / (len(runs) - 1), 1.3 * max(line.values.values()) or 1
    points = (
        f"{place * across:.1f},{_SPARK_HEIGHT * (1 - line.values[run] / top):.1f}"
        for place, run in enumerate(runs)
        if run in line.values
    )
    size = f'width="{_SPARK_WIDTH}" height="{_SPARK_HEIGHT}"'
    return f'<svg {size} aria-hidden="true"><polyline points="{" ".join(points)}"/></svg>'
