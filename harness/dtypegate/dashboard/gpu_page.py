"""refquant beside its peers on one GPU: a section of the overview, and a page of every case."""

from __future__ import annotations

import math
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from html import escape

from dtypegate.dashboard import markup
from dtypegate.dashboard.gpu import BACKENDS, Case, GpuRun
from dtypegate.dashboard.markup import TIMES, digits, duration, link
from dtypegate.model.wording import count

_NAMES = {
    "cuda": "refquant cuda",
    "triton": "refquant triton",
    "eager": "eager PyTorch",
    "vllm": "vLLM",
    "transformer-engine": "Transformer Engine",
}
_TERMS = (
    "<p><b>cuda</b> and <b>triton</b> are refquant's two GPU backends; the rest are its peers. "
    "The <b>floor</b> is the time that this GPU needs just to copy the bytes that a case must "
    "read and write.</p>"
)
_MOST_TICKS = 6
#: Times that are closer than this count as level.
_TIE = 0.03
#: Below this share of the floor, a case's time is that of its launch, so the share is left out.
_LEAST_SHARE = 0.1


def gpu_section(run: GpuRun, address: str) -> Iterator[str]:
    """`address` is that of the run's own page."""
    yield f"<h2>{link(address, title_of(run))}</h2>"
    yield _facts(run)
    yield _TERMS
    yield from _against_peers(run.device_time)
    yield from _against_floor(run.device_time)
    yield f"<p>{link(address, 'See every case and shape')}</p>"


def gpu_page(run: GpuRun) -> str:
    return markup.page(title_of(run), _page_parts(run), root="../")


def title_of(run: GpuRun) -> str:
    return f"refquant on {run.name}"


def _page_parts(run: GpuRun) -> Iterator[str]:
    yield f"<nav>{link('../index.html', 'Overview')}</nav>"
    yield f"<h1>{escape(title_of(run))}</h1>"
    yield _facts(run)
    yield _TERMS
    for title, cases, meaning in [
        ("Time on the GPU", run.device_time, "A percentage is the floor over refquant's time."),
        ("Time on the host", run.host_time, "This is how long an eager call takes to return."),
    ]:
        if not cases:
            continue
        yield f"<h2>{title}</h2>"
        yield from _against_peers(cases)
        yield "<h3>Every case, by shape</h3>"
        yield (
            f"<p>{meaning} Beside a peer's time is how many times as fast refquant is. "
            "The fastest of each case has a full bar, and half a bar is half its speed.</p>"
        )
        for number, (shape, rows) in enumerate(_by_shape(cases).items()):
            note = count(len(rows), "case")
            yield markup.folded(shape, _times(rows), is_open=number == 0, note_text=note)


def _facts(run: GpuRun) -> str:
    facts = [str(run.date), *(escape(" ".join(each)) for each in run.versions.items())]
    if run.commit:
        address = run.commit_url and run.commit_url + run.commit
        facts.insert(0, f"commit {link(address, run.commit[:8])}")
    return f'<p class="facts">{" · ".join(facts)}</p>'


def _by_shape(cases: Sequence[Case]) -> dict[str, list[Case]]:
    """The shape with the most cases comes first."""
    shapes: dict[str, list[Case]] = {}
    for case in cases:
        shapes.setdefault(case.shape, []).append(case)
    return dict(sorted(shapes.items(), key=lambda each: -len(each[1])))


def _implementations(cases: Sequence[Case]) -> list[str]:
    found = dict.fromkeys(name for case in cases for name in case.times)
    return sorted(found, key=lambda name: (name not in BACKENDS, name))


def _name(implementation: str) -> str:
    return escape(_NAMES.get(implementation, implementation))


def _standing(speedup: float) -> str:
    return "level" if abs(speedup - 1) < _TIE else "ahead" if speedup > 1 else "behind"


def _against_peers(cases: Sequence[Case]) -> Iterator[str]:
    """A row for each peer, with a dot for each case. The axis is logarithmic: no peer fills it."""
    speedups = {
        peer: found
        for peer in _implementations(cases)
        if peer not in BACKENDS
        and (found := [(ratio, case) for case in cases if (ratio := case.speedup_over(peer))])
    }
    if not speedups:
        return
    powers = [math.log2(ratio) for found in speedups.values() for ratio, _ in found]
    low, high = math.floor(min(*powers, -1)), math.ceil(max(*powers, 1))

    def left(ratio: float) -> str:
        return f'style="left: {(math.log2(ratio) - low) / (high - low):.1%}"'

    stride = math.ceil((high - low) / _MOST_TICKS)
    ticks = [2.0**power for power in range(low, high + 1) if power % stride == 0]
    grid = "".join(f'<hr class="{"even" if each == 1 else ""}" {left(each)}>' for each in ticks)
    yield "<h3>How many times as fast refquant is</h3>"
    yield '<div class="peers">'
    for peer, found in speedups.items():
        ratios = [ratio for ratio, _ in found]
        tally = Counter(map(_standing, sorted(ratios, reverse=True)))
        standings = ", ".join(f"{standing} in {number}" for standing, number in tally.items())
        dots = "".join(
            f'<i class="{_standing(ratio)}" {left(ratio)} '
            f'title="{escape(case.name)}, {case.shape}: {digits(ratio)}{TIMES}"></i>'
            for ratio, case in found
        )
        yield (
            f'<div class="peer"><b>{_name(peer)}</b>'
            f"<strong>{digits(statistics.median(ratios))}{TIMES}</strong>"
            f"<small>{digits(min(ratios))} to {digits(max(ratios))}{TIMES}; {standings}</small>"
            f'<div class="strip">{grid}{dots}</div></div>'
        )
    labels = "".join(f"<small {left(each)}>{each:g}{TIMES}</small>" for each in ticks)
    yield f'<div class="peer"><div class="strip axis">{labels}</div></div></div>'
    yield (
        '<p class="facts">The large figure is the median; a dot is one case on one shape. '
        f"The faster backend counts. Level is within {_TIE:.0%}.</p>"
    )


def _against_floor(cases: Sequence[Case]) -> Iterator[str]:
    """Only for the main shape: on a few rows, the launch takes far longer than the bytes do."""
    shape, rows = next(iter(_by_shape(cases).items()), ("", []))
    medians = [
        f"<b>{statistics.median(shares):.0%}</b> on {backend}"
        for backend in BACKENDS
        if (shares := [share for case in rows if (share := case.share_of_floor(backend))])
    ]
    if medians:
        yield (
            f"<p>At {shape}, the median case reaches this share of the floor's speed: "
            f"{' and '.join(medians)}.</p>"
        )


def _times(cases: Sequence[Case]) -> str:
    columns = _implementations(cases)
    has_floor = any(case.floor for case in cases)
    rows = []
    for case in cases:
        floor = f'<td data-name="floor">{duration(case.floor) if case.floor else ""}</td>'
        cells = [_cell(case, each) for each in columns]
        rows.append((escape(case.name), [floor, *cells] if has_floor else cells))
    heads = ["case", "floor"] if has_floor else ["case"]
    return markup.table([*heads, *map(_name, columns)], rows, kind="bars")


def _cell(case: Case, implementation: str) -> str:
    if (seconds := case.times.get(implementation)) is None:
        return "<td></td>"
    kind = note = ""
    if implementation in BACKENDS:
        share = case.share_of_floor(implementation)
        kind, note = "own", f"{share:.0%}" if share and share >= _LEAST_SHARE else ""
    elif ratio := case.speedup_over(implementation):
        kind, note = _standing(ratio), f"{digits(ratio)}{TIMES}"
    bar = f'<div class="bar"><i style="width: {min(case.times.values()) / seconds:.1%}"></i></div>'
    return (
        f'<td class="{kind}" data-name="{_name(implementation)}">'
        f"{duration(seconds)} <small>{note}</small>{bar}</td>"
    )
