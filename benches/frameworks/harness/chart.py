"""The ratios as an SVG bar chart."""

import math
from collections.abc import Sequence
from html import escape
from statistics import median

from .tables import Line

LEFT, TOP, WIDTH, ROW = 150, 44, 520, 22


def svg(lines: Sequence[Line], title: str) -> str:
    """The scale is logarithmic, and bars start at equal speed. A whisker spans the rounds."""
    lines = [it for it in lines if it.ratios]
    powers = [0.0, *(math.log2(ratio) for it in lines for ratio in it.ratios)]
    low, high = math.floor(min(powers)), math.floor(max(powers)) + 1
    width, bottom = LEFT + WIDTH + 50, TOP + ROW * len(lines)

    def x(ratio: float) -> float:
        return round(LEFT + WIDTH * (math.log2(ratio) - low) / (high - low), 1)

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {bottom + 30}" width="{width}"',
        ' font-family="sans-serif" font-size="13" fill="#222">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{LEFT}" y="24" font-weight="bold">{escape(title)}</text>',
    ]
    for tick in (2.0**power for power in range(low, high + 1)):
        parts.append(f'<path d="M{x(tick)} {TOP}V{bottom}" stroke="#ddd"/>')
        parts.append(
            f'<text x="{x(tick)}" y="{bottom + 18}" text-anchor="middle">{tick:g}×</text>'
        )
    for place, line in enumerate(lines):
        y, ratio = TOP + ROW * place + ROW // 2, median(line.ratios)
        colour, least, most = (
            "#0072b2" if ratio >= 1 else "#d55e00",
            min(line.ratios),
            max(line.ratios),
        )
        parts += [
            f'<text x="{LEFT - 10}" y="{y + 4}" text-anchor="end">{escape(line.name)}</text>',
            f'<path d="M{x(1)} {y}H{x(ratio)}" stroke="{colour}" stroke-width="15"/>',
            f'<path d="M{x(least)} {y}H{x(most)}" stroke="#222"/>',
            f'<text x="{x(max(most, 1)) + 6:.1f}" y="{y + 4}">{ratio:.1f}×</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
