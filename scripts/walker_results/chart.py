"""The transfer figure, as SVG: a panel for each target domain and a line for each method."""

import math

COLOURS = ["#0072b2", "#d55e00", "#009e73", "#777777"]
PANEL, LEFT, TOP, WIDTH, HEIGHT = 380, 56, 36, 290, 220

# By panel and line: the recall at each share.
Curves = dict[str, dict[str, list[float]]]


def text(x: float, y: float, words: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{words}</text>'


def panel(title: str, shares: list[float], lines: dict[str, list[float]]) -> list[str]:
    values = [100 * value for line in lines.values() for value in line]
    low, high = (
        10 * math.floor(min(values) / 10),
        10 * math.floor(max(values) / 10) + 10,
    )
    xs = [
        LEFT + WIDTH * (1 - math.log(share) / math.log(shares[0])) for share in shares
    ]

    def y(percent: float) -> float:
        return TOP + HEIGHT * (high - percent) / (high - low)

    parts = [text(LEFT + WIDTH / 2, 20, title)]
    for tick in range(low, high + 1, 10):
        parts.append(f'<path d="M{LEFT} {y(tick):.1f}h{WIDTH}" stroke="#ddd"/>')
        parts.append(text(LEFT - 10, y(tick) + 4, str(tick), "end"))
    parts += [
        text(x, TOP + HEIGHT + 18, f"{it:.0%}")
        for x, it in zip(xs, shares, strict=True)
    ]
    parts.append(
        text(LEFT + WIDTH / 2, TOP + HEIGHT + 38, "share of the target's dialogs")
    )
    for colour, line in zip(COLOURS, lines.values(), strict=True):
        points = [(x, y(100 * value)) for x, value in zip(xs, line, strict=True)]
        path = " ".join(f"{x:.1f},{height:.1f}" for x, height in points)
        parts.append(
            f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>'
        )
        parts += [
            f'<circle cx="{x:.1f}" cy="{h:.1f}" r="3.5" fill="{colour}"/>'
            for x, h in points
        ]
    return parts


def svg(shares: list[float], curves: Curves) -> str:
    width, height = PANEL * len(curves), TOP + HEIGHT + 80
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}"',
        ' font-family="sans-serif" font-size="13" fill="#222">',
        f'<rect width="{width}" height="{height}" fill="white"/>',
        f'<g transform="rotate(-90)">{text(-TOP - HEIGHT / 2, 16, "target recall@5, %")}</g>',
    ]
    for place, (title, lines) in enumerate(curves.items()):
        shifted = f'<g transform="translate({place * PANEL} 0)">'
        parts += [shifted, *panel(title, shares, lines), "</g>"]
    for place, name in enumerate(next(iter(curves.values()))):
        x = LEFT + place * 175
        parts.append(
            f'<circle cx="{x}" cy="{height - 16}" r="5" fill="{COLOURS[place]}"/>'
        )
        parts.append(text(x + 10, height - 12, name, "start"))
    return "\n".join([*parts, "</svg>\n"])
