"""Draws the device times of a result file as an SVG bar chart."""

from cases import LARGE

SERIES = {
    "cuda": "#0072b2",
    "triton": "#56b4e9",
    "torch.compile": "#e69f00",
    "torchao": "#999999",
    "vllm": "#cc79a7",
    "transformer-engine": "#009e73",
}
LEFT, WIDTH, BAR, GAP = 160, 800, 11, 12


def _text(x, y, words, anchor="start", size=11):
    return f'<text x="{x:.0f}" y="{y}" text-anchor="{anchor}" font-size="{size}">{words}</text>'


def _bar(x, y, width, color):
    return f'<rect x="{x}" y="{y}" width="{width:.1f}" height="{BAR - 1}" fill="{color}"/>'


def svg(results):
    """One group of bars for each case that a peer has too, and a line at its floor."""
    groups = {}
    for row in results["device_time"]:
        if tuple(row["shape"]) == LARGE and row["implementation"] in SERIES:
            groups.setdefault(row["case"], []).append(row)
    groups = {case: rows for case, rows in groups.items() if len(rows) > 2} or groups
    longest = max((row["median_us"] for rows in groups.values() for row in rows), default=1)
    scale = (WIDTH - LEFT - 50) / longest

    device = results["environment"]["device"]
    title = f"Microseconds for bfloat16 {LARGE[0]}x{LARGE[1]} on {device}; the line is the floor"
    parts = [_text(12, 22, title, size=14)]
    drawn = {row["implementation"] for rows in groups.values() for row in rows}
    for place, (name, color) in enumerate(item for item in SERIES.items() if item[0] in drawn):
        x, label = (
            LEFT + min(130, 600 // len(drawn)) * place,
            f"refquant {name}" if place < 2 else name,
        )
        parts += [_bar(x, 36, BAR, color), _text(x + BAR + 5, 45, label)]
    y = 62
    for case, rows in groups.items():
        top = y
        for row in rows:
            length = row["median_us"] * scale
            parts.append(_bar(LEFT, y, length, SERIES[row["implementation"]]))
            parts.append(_text(LEFT + length + 8, y + 9, f"{row['median_us']:.0f}", size=10))
            y += BAR
        floor = LEFT + rows[0]["floor_us"] * scale
        parts.append(f'<path d="M{floor:.1f} {top - 3}V{y + 2}" stroke="black"/>')
        parts.append(_text(LEFT - 8, (top + y) // 2 + 4, case, anchor="end", size=12))
        y += GAP
    canvas = f'viewBox="0 0 {WIDTH} {y}" font-family="sans-serif"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {canvas}>'
    background = f'<rect width="{WIDTH}" height="{y}" fill="white"/>'
    return "\n".join([head, background, *parts, "</svg>", ""])
