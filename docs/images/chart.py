"""Draws the README's chart from the tables of docs/internals/benchmarks.md, which alone hold the figures.

Usage: python3 docs/images/chart.py > docs/images/speed.svg
"""

import math
import statistics
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Series:
    section: str  # the heading above its table
    column: str  # the one with weft's time over the peer's
    subject: str
    peer: str


SERIES = [
    Series("Workloads", "weft / best peer", "workloads", "best of Halide, Numba, NumPy,\nOpenMP and par_unseq"),
    Series("Array programs", "Ratio", "array programs", "NumPy with OpenBLAS"),
    Series("Gradients", "weft / JAX", "gradients", "jitted JAX"),
    Series("Applications", "Time", "applications", "plain OpenMP"),
]

WIDTH, LEFT, RIGHT, TOP, ROW = 640, 215, 615, 52, 54
TICKS = {1 / 8: "1/8", 1 / 4: "1/4", 1 / 2: "1/2", 1.0: "1", 2.0: "2", 4.0: "4"}
INK, FAINT, FASTER, SLOWER = "#1f2328", "#59636e", "#0969da", "#bc4c00"


def read_ratios(page: str, series: Series) -> dict[str, float]:
    """Gives the series' column of the first table in its section, by the name of each row."""
    section = page.split(f"\n## {series.section}\n")[1]
    table = section[section.index("\n|") + 1 :].split("\n\n")[0]
    header, _, *rows = ([cell.strip(" `*") for cell in line.strip("|").split("|")] for line in table.splitlines())
    return {row[0]: float(row[header.index(series.column)]) for row in rows}


def position(ratio: float) -> float:
    low, high = min(TICKS), max(TICKS)
    if not low <= ratio <= high:
        raise ValueError(f"the ratio {ratio} is off the axis; add to TICKS")
    return round(LEFT + (RIGHT - LEFT) * math.log(ratio / low) / math.log(high / low), 1)


def text(x: float, y: float, words: str, anchor: str = "middle", size: int = 11, bold: bool = False) -> str:
    style = f'fill="{INK}" font-weight="bold"' if bold else f'fill="{FAINT}"'
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}" font-size="{size}" {style}>{words}</text>'


def line(x: float, top: float, bottom: float, colour: str, width: int = 1) -> str:
    return f'<path d="M{x:g} {top:g}V{bottom:g}" stroke="{colour}" stroke-width="{width}"/>'


def draw_series(series: Series, ratios: dict[str, float], y: int) -> list[str]:
    """A dot for each row, the names of the best and the worst, and a bar at the geometric mean."""
    shapes = [text(12, y - 5, f"{len(ratios)} {series.subject}", "start", 13, bold=True)]
    shapes += [text(12, y + 9 + 12 * k, part, "start") for k, part in enumerate(f"vs {series.peer}".splitlines())]
    ranked = sorted(ratios, key=ratios.__getitem__)
    for k, name in enumerate(ranked):
        colour = FASTER if ratios[name] <= 1 else SLOWER
        # Neighbours take turns at three heights, so that equal ratios do not hide each other.
        place = f'cx="{position(ratios[name]):g}" cy="{y + 5 * (k % 3 - 1)}"'
        shapes.append(f'<circle {place} r="3.5" fill="{colour}" fill-opacity="0.7"/>')
    shapes += [text(position(ratios[name]), y + 21, name, size=10) for name in (ranked[0], ranked[-1])]
    mean = statistics.geometric_mean(ratios.values())
    label = text(position(mean), y - 14, f"{mean:.2f}", "end" if mean < 1 else "start", 12, bold=True)
    return [*shapes, line(position(mean), y - 11, y + 11, INK, 2), label]


def draw(page: str) -> str:
    bottom = TOP + ROW * len(SERIES)
    height = bottom + 38
    shapes = [
        f'<rect width="{WIDTH}" height="{height}" rx="6" fill="white"/>',
        text(12, 22, "weft's time over its peer's, on two CPU cores", "start", 14, bold=True),
        text(12, 38, "Each dot is a program, and each bar a geometric mean.", "start"),
        text(position(1) - 8, bottom + 30, "← weft is faster", "end"),
        text(position(1) + 8, bottom + 30, "weft is slower →", "start"),
    ]
    for ratio, label in TICKS.items():
        shapes.append(line(position(ratio), TOP, bottom, FAINT if ratio == 1 else "#e6e9ec"))
        shapes.append(text(position(ratio), bottom + 14, label))
    for k, series in enumerate(SERIES):
        shapes += draw_series(series, read_ratios(page, series), TOP + ROW * k + ROW // 2)
    size = f'width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif">', *shapes, "</svg>"])


if __name__ == "__main__":
    print(draw((Path(__file__).parent.parent / "internals/benchmarks.md").read_text(encoding="utf-8")))
