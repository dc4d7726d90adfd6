"""An SVG chart of times on a logarithmic axis, each beside its target and its floor."""

import math
from dataclasses import dataclass
from html import escape

WIDTH, LEFT, RIGHT, TOP, PITCH = 860, 250, 770, 76, 24
INK, MUTED, GRID = "#1c2430", "#66707f", "#e4e8ee"
COLORS = {"engine": "#1769c2", "http": "#d1680f"}


@dataclass
class Bar:
    name: str
    mode: str
    ms: float
    target_ms: float
    transport_ms: float | None


def figure(value: float) -> str:
    """Three significant digits, and never an exponent."""
    decimals = max(0, 2 - math.floor(math.log10(value))) if value > 0 else 0
    return f"{value:,.{decimals}f}"


def _text(x: float, y: float, words: str, color: str = INK, more: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y + 4:.1f}" fill="{color}" {more}>{escape(words)}</text>'


def _line(x1: float, y1: float, x2: float, y2: float, color: str, width: float = 1) -> str:
    return (
        f'<path d="M{x1:.1f} {y1:.1f}L{x2:.1f} {y2:.1f}" stroke="{color}" stroke-width="{width}"/>'
    )


def _dot(x: float, y: float, color: str) -> str:
    return f'<circle cx="{x:.1f}" cy="{y}" r="5.5" fill="{color}"/>'


def _ring(x: float, y: float) -> str:
    return f'<circle cx="{x:.1f}" cy="{y}" r="4" fill="white" stroke="{MUTED}" stroke-width="1.5"/>'


def _tick(x: float, y: float) -> str:
    return _line(x, y - 8, x, y + 8, INK, 2)


def _legend(y: int) -> list[str]:
    marks = [_dot(26, y, COLORS["engine"]), _dot(126, y, COLORS["http"])]
    marks += [_tick(246, y), _ring(336, y)]
    words = {38: "engine", 138: "over HTTP", 256: "target", 348: "bare transport of the same bytes"}
    return marks + [_text(x, y, word, MUTED) for x, word in words.items()]


def chart(title: str, bars: list[Bar]) -> str:
    values = [ms for bar in bars for ms in (bar.ms, bar.target_ms, bar.transport_ms) if ms]
    low = math.floor(math.log10(min(values)))
    high = math.floor(math.log10(max(values))) + 1
    bottom = TOP + PITCH * len(bars)

    def x_of(ms: float) -> float:
        return LEFT + (RIGHT - LEFT) * (math.log10(ms) - low) / (high - low)

    shapes = [_text(20, 24, title, more='font-size="16" font-weight="600"'), *_legend(52)]
    for power in range(low, high + 1):
        x = x_of(10**power)
        shapes += [_line(x, TOP, x, bottom, GRID)]
        shapes += [_text(x, bottom + 14, f"{10**power:g} ms", MUTED, 'text-anchor="middle"')]
    for index, bar in enumerate(bars):
        y, color = TOP + PITCH * index + PITCH // 2, COLORS[bar.mode]
        shapes += [_text(20, y, bar.name), _line(LEFT, y, RIGHT, y, GRID)]
        shapes += [_line(x_of(bar.ms), y, x_of(bar.target_ms), y, color, 2)]
        shapes += [_ring(x_of(bar.transport_ms), y)] if bar.transport_ms else []
        shapes += [_dot(x_of(bar.ms), y, color), _tick(x_of(bar.target_ms), y)]
        shapes += [_text(WIDTH - 16, y, f"{figure(bar.ms)} ms", color, 'text-anchor="end"')]
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 36}" '
        f'width="{WIDTH}" font-family="system-ui, sans-serif" font-size="13">'
    )
    paper = '<rect width="100%" height="100%" rx="8" fill="white"/>'
    return "\n".join([opening, f"<title>{escape(title)}</title>", paper, *shapes, "</svg>", ""])
