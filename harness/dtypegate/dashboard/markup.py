"""The pieces of HTML that our own pages share. Arguments are HTML, unless they are called text."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape

TIMES = "\N{MULTIPLICATION SIGN}"
VIEWPORT = '<meta name="viewport" content="width=device-width, initial-scale=1">'

_TIME_UNITS = (("ns", 1e-9), ("µs", 1e-6), ("ms", 1e-3))


def page(title_text: str, parts: Iterable[str], root: str = "") -> str:
    """`root` leads from the page to the top of the site."""
    body = "\n".join(parts)
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
{VIEWPORT}
<title>{escape(title_text)}</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="{root}assets/pages.css">
{body}
</html>
"""


def link(address: str | None, text: str) -> str:
    """Plain text, if there is nowhere to go."""
    return f'<a href="{escape(address)}">{escape(text)}</a>' if address else escape(text)


def table(heads: Iterable[str], rows: Iterable[tuple[str, Iterable[str]]], kind: str = "") -> str:
    """A row is its name and its `<td>` cells. The names stay in view as the rest scrolls."""
    head = "".join(f'<th scope="col">{each}</th>' for each in heads)
    body = "\n".join(f'<tr><th scope="row">{name}</th>{"".join(row)}</tr>' for name, row in rows)
    return (
        f'<div class="scroller {kind}" tabindex="0"><table><thead><tr>{head}</tr></thead>'
        f"<tbody>\n{body}</tbody></table></div>"
    )


def folded(title_text: str, content: str, *, is_open: bool, note_text: str = "") -> str:
    summary = f"<summary>{escape(title_text)} <small>{escape(note_text)}</small></summary>"
    return f"<details{' open' if is_open else ''}>{summary}{content}</details>"


def digits(value: float) -> str:
    """Three significant digits, and no exponent for a large number."""
    return f"{value:.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"


def duration(seconds: float) -> str:
    name, size = next((each for each in _TIME_UNITS if seconds < 999.5 * each[1]), ("s", 1))
    return f"{digits(seconds / size)}&nbsp;{name}"
